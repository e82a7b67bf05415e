//! Jobs and nodes, a screenful at a time.

use std::sync::Arc;

use isotach_engine::fairness::Holder;
use isotach_engine::{JobId, JobState, Owner, Refusal};
use isotach_proto::client::{JobSearch, JobsFound, NodeDetail, NodeSearch, NodesFound};

use super::{Api, Error, jobs};
use crate::access::Role;
use crate::store::{JobQuery, Stage};
use crate::views;

const MOST_JOBS: u32 = 200;
const MOST_ATTEMPTS: usize = 100;

impl Api {
    pub async fn find_jobs(&self, search: JobSearch) -> Result<JobsFound, Error> {
        let stage = match &*search.state {
            "" | "waiting" => Stage::Waiting,
            "running" => Stage::Running,
            "ended" => Stage::Ended,
            other => {
                return Err(Error::Invalid(format!(
                    "`{other:.40}` is not one of waiting, running and ended"
                )));
            }
        };
        let caller = self.caller();
        let user: Option<Arc<str>> = match search.user {
            Some(user) if !caller.may_act_for(&user) => {
                return Err(Error::Denied("only an operator may see another user's jobs".into()));
            }
            Some(user) => Some(user.into()),
            None => (caller.role < Role::Operator).then(|| caller.name.clone()),
        };
        let query = JobQuery {
            stage,
            user: user.clone(),
            name: search.name.trim().to_lowercase(),
            after: search.after.map(JobId),
            limit: if search.limit == 0 { MOST_JOBS } else { search.limit.min(MOST_JOBS) } as usize,
        };
        let read = self.read(move |store| {
            let (jobs, next) = store.search_jobs(&query)?;
            let views = jobs.iter().map(|job| jobs::view(store, job, false)).collect::<Result<_, _>>()?;
            let waiting = jobs.into_iter().enumerate().filter(|(_, job)| job.state == JobState::Waiting);
            let found = JobsFound { jobs: views, next: next.map(|id| id.0), ..JobsFound::default() };
            Ok((found, waiting.collect::<Vec<_>>()))
        });
        let (mut found, waiting) = read.await?;
        self.note_silences(&mut found.jobs).await;
        self.explain_waits(&mut found.jobs, &waiting).await?;
        for position in self.inspect(|engine, now| engine.positions(now)).await? {
            if matches!(&position.holder, Holder::User(name) if user.as_ref().is_none_or(|user| user == name))
            {
                found.waiting += position.waiting;
                found.running += position.drawn.jobs as u64;
            }
        }
        Ok(found)
    }

    pub async fn find_nodes(&self, search: NodeSearch) -> Result<NodesFound, Error> {
        let (scene, shared) = (self.scene().await?, self.shared.clone());
        self.read(move |_| {
            views::node_search::found(scene.nodes(&shared.measures), &search).map_err(Error::Invalid)
        })
        .await
    }

    pub async fn node_detail(&self, name: String) -> Result<NodeDetail, Error> {
        let node = self.scene().await?.node(&name, &self.shared.measures);
        let node = node.ok_or_else(|| Refusal::UnknownNode(name.as_str().into()))?;
        let (caller, has_power_control) =
            (self.caller().clone(), self.shared.power.switch_of(&name, true).is_some());
        let held = self.inspect(move |engine, _| {
            let node = engine.node_id(&name);
            let here = engine.attempts().filter(|it| node.is_some_and(|node| it.nodes.contains(node)));
            let shown = here.filter(|attempt| match attempt.owner {
                Owner::Task(_) => true,
                Owner::Job(id) if engine.job(id).is_some_and(|job| job.spec.user == caller.name) => true,
                _ => caller.role >= Role::Operator,
            });
            shown.take(MOST_ATTEMPTS).map(|attempt| attempt.id).collect::<Vec<_>>()
        });
        let held = held.await?;
        self.read(move |store| {
            let records = held.into_iter().filter_map(|id| store.attempt(id).transpose());
            let attempts =
                records.map(|record| Ok(views::attempt(&record?))).collect::<Result<_, Error>>()?;
            Ok(NodeDetail { node: Some(node), attempts, has_power_control })
        })
        .await
    }
}
