//! Taking in a job.

use isotach_engine::{Command, Holder, JobSpec, Offer, Reply, Terms, TiedJob};
use isotach_proto::client::{MAX_SCRIPT_BYTES, Submission, Submitted, TemplateList};
use isotach_workflow::{Counts, Features, Span, ValueError};
use prost::Message;

use super::checks::{ensure_valid, parse, short_text, span};
use super::{Api, Error};
use crate::batch::{self, Prepared, Templates, Wishes};
use crate::clock::wall_time;
use crate::config::JobDefaults;
use crate::store::{Filing, Key};

const LONGEST_KEY: usize = 200;
const LONGEST_COMMAND_SHOWN: usize = 1000;
const LONGEST_PATH: usize = 4096;

impl Api {
    pub async fn submit(&self, mut submission: Submission) -> Result<Submitted, Error> {
        let site = self.shared.jobs.ok_or_else(|| {
            Error::Refused(
                "this state is in use by `isotach run`, which takes no jobs: use `isotach serve`".into(),
            )
        })?;
        let explain = std::mem::take(&mut submission.explain);
        let script_bytes = submission.program.as_ref().and_then(|it| it.script.as_ref()).map_or(0, Vec::len);
        if script_bytes > MAX_SCRIPT_BYTES {
            let limit_mib = MAX_SCRIPT_BYTES >> 20;
            return Err(Error::Invalid(format!("the script is larger than the limit of {limit_mib} MiB")));
        }
        let key = self.key_of(&submission)?;
        let template = match submission.template.clone() {
            name if name.is_empty() => None,
            name => Some(self.with_templates(move |all| all.find(&name)).await?.map_err(Error::NotFound)?),
        };
        let Prepared { mut wishes, program } =
            batch::prepare(&mut submission, template, wall_time()).map_err(Error::Invalid)?;
        let spec = self.spec_of(submission, &mut wishes, site).await?;
        let command = self.submission_of(spec, &mut wishes).await?;

        let Wishes { mut setting, warnings, .. } = wishes;
        setting.command.truncate(setting.command.floor_char_boundary(LONGEST_COMMAND_SHOWN));
        setting.script_warnings.clone_from(&warnings);
        let paths =
            [&setting.workdir, &setting.submitted_from, &setting.output, &setting.error, &setting.input];
        ensure_valid(paths.iter().all(|path| path.len() <= LONGEST_PATH), "a path has at most 4,096 bytes")?;
        let (id, repeated) =
            match self.send_command(command, Some(Box::new(Filing { program, setting, key }))).await? {
                Reply::Job(job) => (job, false),
                Reply::EarlierJob(job) => (job, true),
                reply => return Err(anyhow::anyhow!("a submission was answered with {reply:?}").into()),
            };
        // The job is in, whatever becomes of the look at it.
        let job = if explain { self.job(id).await.ok() } else { None };
        Ok(Submitted { id: id.0, warnings, job, repeated })
    }

    pub async fn templates(&self) -> Result<TemplateList, Error> {
        self.inbox()?;
        self.with_templates(Templates::list).await
    }

    pub async fn template(&self, name: String) -> Result<TemplateList, Error> {
        self.inbox()?;
        let found = self.with_templates(move |templates| templates.find(&name)).await?;
        Ok(TemplateList { templates: vec![found.map_err(Error::NotFound)?.view], errors: Vec::new() })
    }

    async fn with_templates<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Templates) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let templates = self.shared.templates.clone();
        Ok(tokio::task::spawn_blocking(move || read(&templates)).await?)
    }

    fn key_of(&self, submission: &Submission) -> Result<Option<Key>, Error> {
        let key = &submission.idempotency_key;
        ensure_valid(key.len() <= LONGEST_KEY, "an idempotency key has at most 200 bytes")?;
        Ok((!key.is_empty()).then(|| {
            // The environment of a second try is rarely that of the first.
            let mut asked = submission.clone();
            asked.program.iter_mut().for_each(|program| program.env.clear());
            let digest = *blake3::hash(&asked.encode_to_vec()).as_bytes();
            Key { user: self.caller().name.clone(), key: key.clone(), digest }
        }))
    }

    async fn spec_of(
        &self,
        submission: Submission,
        wishes: &mut Wishes,
        site: JobDefaults,
    ) -> Result<JobSpec, Error> {
        let invalid = |error: ValueError| Error::Invalid(error.to_string());
        if let Some(limit) = submission.time_limit_s {
            wishes.time_limit = Some(span("the time limit", limit)?);
            ensure_valid(wishes.time_limit > Some(Span::ZERO), "the time limit must be more than zero")?;
        }
        let mut offer = match wishes.needs_offer() {
            true => self.inspect(|engine, _| engine.offer()).await?,
            false => Offer::default(),
        };
        let features = if submission.features.is_empty() { &wishes.features } else { &submission.features };
        let features = Features::look_up(features).map_err(|error| Error::NotFound(error.to_string()))?;
        offer
            .pools
            .iter_mut()
            .for_each(|(_, kinds)| kinds.retain(|(size, _)| size.features.covers(features)));
        let (pool, asked) = wishes.settle(submission.pool, &offer).map_err(Error::Invalid)?;
        let mut request = submission.resources.map_or(asked, Into::into);
        request.each.features = features;
        ensure_valid(request.nodes > 0 && request.each.cores > 0, "a job needs at least one core")?;
        wishes.counts.extend(submission.counts);
        let project = match submission.project {
            None => self.project_in_script(wishes).await?,
            given => given,
        };

        let name = short_text("the name", wishes.name.take().unwrap_or_default())?;
        let time_limit = wishes.time_limit.unwrap_or(site.time_limit);
        Ok(JobSpec {
            project: project.map(|name| short_text("the project", name)).transpose()?,
            counts: Counts::new(std::mem::take(&mut wishes.counts)).map_err(invalid)?,
            pool: pool.map(Into::into),
            eviction: submission
                .preemptible
                .as_deref()
                .map_or(Ok(wishes.eviction.unwrap_or(site.eviction)), parse)?,
            grace: submission
                .grace_s
                .map_or(Ok(wishes.grace.unwrap_or(site.grace)), |it| span("the grace", it))?,
            booking: submission.booking.or(wishes.booking.take()).map(Into::into),
            roaming: submission.roaming.map(super::moves::roaming),
            ..JobSpec::new(name, self.caller().name.clone(), request, time_limit)
        })
    }

    /// To pass over an account that the site lacks would charge the job to some other project.
    async fn project_in_script(&self, wishes: &mut Wishes) -> Result<Option<String>, Error> {
        let Some((name, place)) = wishes.account.take() else { return Ok(None) };
        let (user, asked) = (self.caller().name.clone(), short_text("the project", name.clone())?);
        let found = self.inspect(move |engine, _| engine.rules().project_for(&user, Some(&asked))).await?;
        found.map_err(|why| Error::Refused(format!("{place}: {why} (`--project` overrides the script)")))?;
        Ok(Some(name))
    }

    async fn submission_of(&self, spec: JobSpec, wishes: &mut Wishes) -> Result<Command, Error> {
        let Wishes { hold, begin, at_once, runs_once, .. } = *wishes;
        let indices = wishes.array.take().map(|(indices, _)| indices);
        if !(hold || runs_once || begin.is_some() || indices.is_some() || wishes.depends.is_some()) {
            return Ok(Command::Submit(spec));
        }
        let dependencies = self.dependencies(wishes.depends.take()).await?;
        let terms = Terms {
            hold: hold.then_some(Holder::Owner),
            release: None,
            not_before: begin,
            dependencies,
            at_once,
        };
        Ok(Command::SubmitTied(Box::new(TiedJob { spec, terms, indices, runs_once })))
    }
}
