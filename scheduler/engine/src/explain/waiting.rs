//! Why a task or job is not running.

use std::fmt;
use std::sync::Arc;

use isotach_workflow::{Features, Request, Time};

use super::Unmet;
use crate::engine::accounts::too_few_take;
use crate::{Cycle, Phase, Shortage, Snapshot, TaskKey, TaskRef, TaskState};

#[derive(Clone, Debug)]
pub enum Waiting {
    ForCycle {
        opens: Time,
    },
    ForNeeds(Vec<Unmet>),
    /// By an operator.
    Held,
    /// It has `failed` or cannot be on time, and its fallback has yet to be taken.
    ForFallback {
        decision: Option<Time>,
        failed: bool,
    },
    BackOff {
        until: Time,
    },
    ForLimit {
        name: Arc<str>,
        at_once: u32,
    },
    /// No known nodes could hold it.
    NeverFits {
        request: Request,
    },
    /// Too few nodes can run work as this account.
    ForAccount(Arc<str>),
    ForCount(Shortage),
    ForFeatures {
        features: Features,
    },
    ForCapacity {
        expected_start: Option<Time>,
    },
    ToProtect {
        task: TaskRef,
    },
    /// Its workflow is on its way to this pool.
    ForSwitch(Arc<str>),
    /// Where in a batch system's queue, and why.
    InQueue(Arc<str>),
    Recovering,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobWaiting {
    NoNodes,
    ForAccount(Arc<str>),
    ForCapacity,
    ForMemory,
    ForCount(Shortage),
    ForFeatures(Features),
    ForQuota(Box<crate::fairness::Hold>),
    ForReservation {
        from: Time,
    },
    ForBooking {
        name: Arc<str>,
    },
    ForTurn,
    /// It has saved its work, and goes on in this pool.
    Moving {
        to: Arc<str>,
    },
    ForFilesHome {
        from: Arc<str>,
    },
    InQueue(Arc<str>),
    Recovering,
}

impl Snapshot {
    /// `None` if the task runs or has ended.
    pub fn waiting(&self, key: TaskKey) -> Option<Waiting> {
        let cycle = self.cycle(key.cycle)?;
        let (run, task) = (cycle.task(key.task), &cycle.graph[key.task]);
        match run.state {
            TaskState::Waiting if cycle.marks(key.task).held => Some(Waiting::Held),
            TaskState::Waiting if cycle.stands_by(key.task) => Some(Waiting::ForFallback {
                decision: self.plan.fallback(key).map(|times| times.decision),
                failed: cycle.marks(key.task).spent,
            }),
            TaskState::Waiting if cycle.phase == Phase::Ahead => {
                Some(Waiting::ForCycle { opens: key.cycle.time })
            }
            TaskState::Waiting => {
                let mut unmet = Vec::new();
                task.needs.into_iter().for_each(|gate| self.list_unmet(cycle, gate, &mut unmet));
                if let Some(gate) = task.skip_if.filter(|_| unmet.is_empty()) {
                    let detail = Some("must be decided first, as it would skip the task".to_owned());
                    unmet.push(Unmet { condition: cycle.graph.describe(gate), detail, stuck: false });
                }
                Some(Waiting::ForNeeds(unmet))
            }
            TaskState::BackOff => Some(Waiting::BackOff { until: run.ended()? }),
            TaskState::Ready => Some(self.ready_waits_for(cycle, key)),
            _ => None,
        }
    }

    fn ready_waits_for(&self, cycle: &Cycle, key: TaskKey) -> Waiting {
        let template = cycle.graph.template(key.task);
        let is_full = |name: &Arc<str>| {
            self.full_limits.iter().any(|(workflow, own)| *workflow == key.cycle.workflow && own == name)
        };
        let pool = self.pool_id(cycle.pool_name(template));
        let sizes = pool.map(|pool| &self.sizes[pool.index()]);
        let is_shut_out = |account: &&Arc<str>| {
            pool.is_some_and(|pool| too_few_take(&self.nodes, pool, account, template.request.nodes))
        };
        let has_nodes = !self.nodes.is_empty();
        if self.recovering {
            Waiting::Recovering
        } else if let Some(standby) = self
            .standbys
            .iter()
            .find(|it| it.workflow == cycle.workflow.name && it.stay.holds(key.cycle.time))
        {
            Waiting::ForSwitch(standby.there.pool.clone())
        } else if let Some(standing) = cycle.bid_standing(key.task) {
            Waiting::InQueue(standing.place.clone())
        } else if has_nodes && sizes.is_none_or(|sizes| sizes.load_of(template.request).is_none()) {
            let is_unseen = |node: &crate::Node| {
                Some(node.pool) == pool
                    && node.spec.is_bridge()
                    && node.presence != crate::Presence::Connected
            };
            match self.nodes.iter().any(is_unseen) {
                true => Waiting::ForCapacity { expected_start: None },
                false => Waiting::NeverFits { request: template.request },
            }
        } else if let Some(account) = cycle.workflow.runs_as.get().filter(is_shut_out) {
            Waiting::ForAccount(account.clone())
        } else if let Some(limit) =
            template.limits.iter().map(|&limit| &cycle.graph[limit]).find(|limit| is_full(&limit.name))
        {
            Waiting::ForLimit { name: limit.name.clone(), at_once: limit.at_once }
        } else if let Some(shortage) = self.holdings.lacks(&template.counts) {
            Waiting::ForCount(shortage)
        } else if let Some(other) = self.plan.protected_from(cycle, key, self.now, |key| self.cycle(key)) {
            Waiting::ToProtect { task: other }
        } else if !template.request.each.features.is_empty() {
            Waiting::ForFeatures { features: template.request.each.features }
        } else {
            Waiting::ForCapacity { expected_start: self.plan.task(key).map(|slot| slot.start.max(self.now)) }
        }
    }
}

impl fmt::Display for Waiting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Waiting::ForCycle { opens } => write!(f, "its cycle opens at {opens}"),
            Waiting::ForNeeds(unmet) => {
                f.write_str("needs ")?;
                unmet.iter().enumerate().try_for_each(|(nth, it)| {
                    f.write_str(if nth > 0 { ", " } else { "" })?;
                    it.fmt(f)
                })
            }
            Waiting::Held => write!(f, "is held by an operator"),
            Waiting::ForFallback { decision, failed } => {
                let why = if *failed { "has failed" } else { "can no longer be on time" };
                write!(f, "{why}, and waits for its fallback")?;
                decision
                    .map_or(Ok(()), |at| write!(f, ", which is due to be taken at {}", at.nearest_second()))
            }
            Waiting::BackOff { until } => write!(f, "is tried again at {}", until.nearest_second()),
            Waiting::ForLimit { name, at_once } => write!(f, "`{name}` runs only {at_once} at once"),
            Waiting::NeverFits { request } => write!(f, "asks for {request}, more than its pool has"),
            Waiting::ForCapacity { expected_start: Some(at) } => {
                write!(f, "waits for nodes, until about {}", at.nearest_second())
            }
            Waiting::ForCapacity { expected_start: None } => {
                write!(f, "waits for nodes, of which too few are up")
            }
            Waiting::ForCount(shortage) => shortage.fmt(f),
            Waiting::ForFeatures { features } => JobWaiting::ForFeatures(*features).fmt(f),
            Waiting::ToProtect { task } => write!(f, "would make {task} late"),
            Waiting::ForAccount(account) => JobWaiting::ForAccount(account.clone()).fmt(f),
            Waiting::ForSwitch(pool) => write!(f, "waits for its workflow to switch to {pool}"),
            Waiting::InQueue(place) => JobWaiting::InQueue(place.clone()).fmt(f),
            Waiting::Recovering => JobWaiting::Recovering.fmt(f),
        }
    }
}

impl fmt::Display for JobWaiting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            JobWaiting::NoNodes => write!(f, "too few nodes are up"),
            JobWaiting::ForAccount(account) => write!(
                f,
                "too few nodes can run work as {account}: an agent that is not root takes only its own user's"
            ),
            JobWaiting::ForCapacity => write!(f, "waits for nodes"),
            JobWaiting::ForReservation { from } => {
                write!(f, "the free nodes are reserved from {}", from.nearest_second())
            }
            JobWaiting::ForBooking { name } => write!(f, "waits for room in the booking `{name}`"),
            JobWaiting::ForMemory => write!(f, "the nodes with free cores are short of memory"),
            JobWaiting::ForCount(shortage) => shortage.fmt(f),
            JobWaiting::ForFeatures(features) => write!(f, "waits for nodes with {features}"),
            JobWaiting::ForQuota(hold) => hold.fmt(f),
            JobWaiting::Moving { to } => write!(f, "is moving to {to}"),
            JobWaiting::ForFilesHome { from } => {
                write!(f, "has ended, and its files are on their way back from {from}")
            }
            JobWaiting::ForTurn => write!(f, "would delay an earlier job"),
            JobWaiting::InQueue(place) => write!(f, "waits {place}"),
            JobWaiting::Recovering => write!(f, "waits for every known node to report, or be fenced"),
        }
    }
}
