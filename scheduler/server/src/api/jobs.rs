//! Listing, changing and cancelling jobs.

use isotach_engine::{
    Amendment, Command, Dependencies, Dependency, Engine, Holder, Job, JobId, JobState, JobWaiting,
    Prospects, Terms, Tie,
};
use isotach_proto::client::{self, JobArray, JobChange, JobList, JobsRequest};
use isotach_workflow::Time;

use super::checks::{ensure_valid, parse, short_text, span};
use super::{Api, Error};
use crate::access::{Caller, Role};
use crate::batch::{Depends, JobName, output, variables};
use crate::store::Reader;
use crate::views;

const PAGE: u32 = 1000;

/// What the engine knows of a job that waits.
struct Wait {
    tie: Option<Tie>,
    /// Only for one that has no tie.
    cause: Option<JobWaiting>,
    /// The job itself, or the first of an array's elements that is queued.
    next: JobId,
}

impl Api {
    pub async fn cancel_job(&self, id: JobId) -> Result<(), Error> {
        let caller = self.caller().clone();
        if caller.role < Role::Operator {
            self.read(move |store| find(store, &caller, id)).await?;
        }
        self.command(Command::Cancel(id)).await.map(drop)
    }

    pub async fn change_job(&self, change: JobChange) -> Result<(), Error> {
        let (caller, id) = (self.caller().clone(), JobId(change.id));
        ensure_valid(change != JobChange { id: id.0, ..JobChange::default() }, "say what is to be changed")?;
        let is_own = self.read(move |store| find(store, &caller, id)).await?.spec.user == self.caller().name;
        let rank = |is_operator| if is_operator { Holder::Operator } else { Holder::Owner };
        let terms = Terms {
            hold: (change.hold == Some(true)).then(|| rank(!is_own)),
            release: (change.hold == Some(false)).then(|| rank(self.caller().role >= Role::Operator)),
            not_before: change.begin.as_deref().map(parse).transpose()?,
            dependencies: self.dependencies(change.dependency.as_deref().map(parse).transpose()?).await?,
            at_once: change.at_once,
        };
        let amendment = Amendment {
            name: change.name.map(|name| short_text("the name", name)).transpose()?,
            time_limit: change.time_limit_s.map(|limit| span("the time limit", limit)).transpose()?,
            nodes: change.nodes,
            cores: change.cores,
            memory_mib: change.memory_mib,
            gpus: change.gpus,
            pool: change.pool.map(Into::into),
            eviction: change.preemptible.as_deref().map(parse).transpose()?,
            terms,
        };
        self.command(Command::Amend(id, Box::new(amendment))).await.map(drop)
    }

    /// Anyone's job may be depended on.
    pub(super) async fn dependencies(&self, asked: Option<Depends>) -> Result<Option<Dependencies>, Error> {
        let Some(Depends { after, any }) = asked else { return Ok(None) };
        let numbered = self.read(move |store| {
            after.into_iter().map(|(on, name)| Ok(Dependency { on, job: number_of(store, name)? })).collect()
        });
        Ok(Some(Dependencies { after: numbered.await?, any, ended: Vec::new() }))
    }

    pub async fn job(&self, id: JobId) -> Result<client::Job, Error> {
        Ok(self.jobs(JobsRequest { ids: vec![id.0], ..JobsRequest::default() }).await?.jobs.swap_remove(0))
    }

    /// Below Operator, only the caller's own.
    pub async fn jobs(&self, request: JobsRequest) -> Result<JobList, Error> {
        let named = request.ids.len() + request.names.len();
        ensure_valid(named <= PAGE as usize, "at most 1,000 jobs can be asked for by id")?;
        let (caller, is_brief) = (self.caller().clone(), request.brief);
        let (mut list, waiting) = self.read(move |store| page(store, &caller, &request)).await?;
        self.note_silences(&mut list.jobs).await;
        if !is_brief {
            self.explain_waits(&mut list.jobs, &waiting).await?;
        }
        Ok(list)
    }

    /// With what keeps it in the queue, if anything does.
    pub(super) async fn job_and_cause(&self, name: &str) -> Result<(client::Job, Option<JobWaiting>), Error> {
        let (caller, request) =
            (self.caller().clone(), JobsRequest { names: vec![name.into()], ..JobsRequest::default() });
        let (mut list, waiting) = self.read(move |store| page(store, &caller, &request)).await?;
        self.note_silences(&mut list.jobs).await;
        let cause = self.explain_waits(&mut list.jobs, &waiting).await?.pop();
        Ok((list.jobs.swap_remove(0), cause))
    }

    /// The store has a job as running for as long as its node says nothing else.
    pub(super) async fn note_silences(&self, jobs: &mut [client::Job]) {
        let running: Vec<_> = jobs.iter_mut().filter(|job| job.state == "running").collect();
        if !self.is_running() || running.is_empty() {
            return;
        }
        let ids: Vec<JobId> = running.iter().map(|job| JobId(job.id)).collect();
        let silences = self.inspect(move |engine, _| {
            Vec::from_iter(ids.iter().map(|&id| engine.silent_host(id).map(views::node_silence)))
        });
        // A scheduler that is stopping can still give the rest.
        for (job, silence) in running.into_iter().zip(silences.await.unwrap_or_default()) {
            if let (Some(attempt), Some(silence)) = (&mut job.attempt, silence) {
                add_note(&mut job.note, &silence);
                attempt.silence = Some(silence);
            }
        }
    }

    /// Says why, and until when, for each of the `waiting` jobs, which come with their rows in `views`.
    /// Returns what keeps those that are in the queue there.
    pub(super) async fn explain_waits(
        &self,
        views: &mut [client::Job],
        waiting: &[(usize, Job)],
    ) -> Result<Vec<JobWaiting>, Error> {
        if !self.is_running() || waiting.is_empty() {
            return Ok(Vec::new());
        }
        let ids: Vec<JobId> = waiting.iter().map(|(_, job)| job.id).collect();
        let waits = self.inspect(move |engine, now| waits_of(engine, now, &ids)).await?;
        let is_foreseeable = |wait: &Wait| matches!(wait.tie, None | Some(Tie::Until(_)));
        let prospects =
            if waits.iter().any(is_foreseeable) { self.prospects().await? } else { Default::default() };
        for ((row, job), wait) in waiting.iter().zip(&waits) {
            explain(&mut views[*row], job, wait, &prospects);
        }
        Ok(waits.into_iter().filter_map(|wait| wait.cause).collect())
    }
}

fn waits_of(engine: &Engine, now: Time, ids: &[JobId]) -> Vec<Wait> {
    let reasons = engine.job_reasons(now);
    let wait_of = |&id: &JobId| {
        let next = engine.first_queued_of(id).unwrap_or(id);
        let tie = engine.tie_of(next);
        Wait { cause: tie.is_none().then(|| reasons.of(next)).flatten(), tie, next }
    };
    ids.iter().map(wait_of).collect()
}

fn explain(view: &mut client::Job, job: &Job, wait: &Wait, prospects: &Prospects) {
    let prospect = match wait.tie {
        Some(Tie::Until(time)) => prospects.of_newcomer(&job.spec, time),
        None if !matches!(wait.cause, None | Some(JobWaiting::ForQuota(_))) => {
            prospects.of(wait.next).unwrap_or_else(|| prospects.of_newcomer(&job.spec, Time::MIN))
        }
        _ => Default::default(),
    };
    let takes_any = job.ties.as_ref().is_some_and(|ties| ties.any);
    view.waiting = match (wait.tie, &view.awaits[..]) {
        (Some(tie @ Tie::Follows(_)), [_, other]) if takes_any => Some(format!("{tie}, or for {other}")),
        (Some(tie @ Tie::Follows(_)), [_, others @ ..]) if takes_any && !others.is_empty() => {
            Some(format!("{tie}, or for any of {} others", others.len()))
        }
        (Some(tie), _) => Some(tie.to_string()),
        (None, _) => wait.cause.as_ref().map(JobWaiting::to_string),
    };
    view.position = prospect.position;
    view.expected_start = prospect.start.map(|start| start.to_string());
    if let Some(gap) = prospect.longest_gap {
        let minutes = (gap - job.spec.grace).millis().max(0) / 60_000;
        let note = format!(
            "no gap between the reservations is long enough for it: the longest would take a time limit of {}, \
             and a job that is preemptible needs none",
            isotach_workflow::Span::MINUTE * minutes
        );
        add_note(&mut view.note, &note);
    }
}

fn add_note(notes: &mut Option<String>, note: &str) {
    *notes = Some(notes.take().map_or_else(|| note.into(), |earlier| format!("{earlier}; {note}")));
}

/// With it, the rows of the jobs that wait.
fn page(
    store: Reader,
    caller: &Caller,
    request: &JobsRequest,
) -> Result<(JobList, Vec<(usize, Job)>), Error> {
    let by_id = request.ids.iter().map(|&id| find(store, caller, JobId(id)));
    let by_name = request.names.iter().map(|name| find_named(store, caller, parse(name)?));
    let mut jobs: Vec<Job> = by_id.chain(by_name).collect::<Result<_, _>>()?;
    let (is_detailed, mut list, mut waiting) = (!jobs.is_empty(), JobList::default(), Vec::new());
    if !is_detailed {
        let array = request.array.map(|id| find(store, caller, JobId(id))).transpose()?;
        let (first, last) = array.map_or((0, u64::MAX), |array| (array.id.0 + 1, array.last_id().0));
        let most = if request.limit == 0 { PAGE } else { request.limit.min(PAGE) };
        jobs = store.jobs(JobId(request.from.max(first)), request.all, most)?;
        jobs.retain(|job| job.id.0 <= last);
        list.next = jobs.last().filter(|_| jobs.len() == most as usize).map(|job| job.id.0 + 1);
    }
    for (row, job) in jobs.into_iter().filter(|job| caller.may_act_for(&job.spec.user)).enumerate() {
        list.jobs.push(view(store, &job, is_detailed)?);
        waiting.extend((job.state == JobState::Waiting).then_some((row, job)));
    }
    Ok((list, waiting))
}

pub(super) fn view(store: Reader, job: &Job, is_detailed: bool) -> Result<client::Job, Error> {
    let attempt = if job.tries > 0 { store.attempts_of_job(job.id)?.pop() } else { None };
    let mut view = views::job(job, attempt.as_ref());
    if let Some(array) = job.array() {
        let (live, running) = store.element_counts(job)?;
        let (waiting, failed) = (array.undrawn() + live - running, array.failures());
        let done = array.indices.count().saturating_sub(waiting + running + failed);
        let (indices, at_once) = (array.indices.to_string(), array.at_once);
        view.array = Some(JobArray { indices, at_once, waiting, running, done, failed });
        if running > 0 {
            view.state = "running".into();
        }
    }
    if is_detailed {
        let setting = view.setting.insert(store.setting(job.submission())?);
        setting.tasks = variables::tasks_on(setting, job.spec.request.nodes);
        if let Some(node) = attempt.as_ref().and_then(|attempt| attempt.nodes.first()) {
            for file in [&mut setting.output, &mut setting.error, &mut setting.input] {
                *file = output::path(file, job, node);
            }
        }
    }
    Ok(view)
}

/// A job that `caller` may see and steer.
pub fn find(store: Reader, caller: &Caller, id: JobId) -> Result<Job, Error> {
    let job = store.job_or_element(id)?.ok_or_else(|| Error::NotFound(format!("there is no job {id}")))?;
    match caller.may_act_for(&job.spec.user) {
        true => Ok(job),
        false => Err(Error::Denied(format!("job {id} is another user's"))),
    }
}

pub fn find_named(store: Reader, caller: &Caller, name: JobName) -> Result<Job, Error> {
    find(store, caller, number_of(store, name)?)
}

fn number_of(store: Reader, JobName { id, index }: JobName) -> Result<JobId, Error> {
    let Some(index) = index else { return Ok(id) };
    let element = store.job(id)?.and_then(|array| array.id_of_element(index));
    element.ok_or_else(|| Error::NotFound(format!("there is no job {id}_{index}")))
}
