//! The plan: when every task in the horizon will run, and what must be kept free for it.
//!
//! [`plan`] is a pure function of a snapshot, which holds the previous plan. A cycle that nothing has
//! happened to keeps its part of that plan, so a pass costs what has changed.

mod counted;
mod critical;
mod demand;
mod fallback;
mod outlook;
mod part;
mod placement;
mod rectangles;
mod rehearsal;
mod reserve;
mod sketch;
mod stays;
mod times;
mod urgency;
mod wanted;

use std::sync::Arc;

use isotach_workflow::{Amount, Span, Time};
use rustc_hash::FxHashMap;

pub(crate) use demand::Upcoming;
pub use fallback::FallbackTimes;
use part::{Outlook, Part};
use placement::Order;
pub(crate) use rehearsal::{Course, Drawn, Played, Rehearsal};
pub use sketch::{Sketch, Unplaced, sketch};
use stays::{Stay, Stays};
pub(crate) use times::Times;
pub(crate) use urgency::{Rank, Urgency};

use crate::capacity::{Load, Timeline};
use crate::cycle::Cycle;
use crate::{CycleKey, PoolId, Snapshot, TaskKey, TaskRef};

#[derive(Default)]
pub struct Plan {
    /// Which snapshot it was made from.
    pub(crate) serial: u64,
    /// See [`Snapshot::epoch`].
    pub(crate) epoch: u64,
    /// When it needs making again even if nothing happens.
    pub(crate) stale_at: Option<Time>,
    pub(crate) pools: Vec<PoolPlan>,
    counted: std::collections::BTreeMap<Arc<str>, Timeline>,
    /// By key.
    cycles: Vec<CyclePlan>,
    yields: FxHashMap<TaskKey, TaskKey>,
    sizes_version: u64,
}

#[derive(Default)]
pub(crate) struct PoolPlan {
    /// What tasks and bookings may need, running tasks included.
    pub reserved: Timeline,
    /// For each kind of node that some task cannot do without, how many.
    pub special: Vec<(Amount, Timeline)>,
    /// Soonest first.
    pub upcoming: Vec<Upcoming>,
    pub capacity: Load,
}

struct CyclePlan {
    key: CycleKey,
    kept: part::Kept,
    /// Differs from the kept outlook when tasks compete for nodes.
    outlook: Arc<Outlook>,
    /// Only if tasks are not taken in their plain order.
    ranks: Option<Vec<Rank>>,
}

/// Where a task stands in a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    pub start: Time,
    pub end: Time,
    /// `None` with no deadline, declared or inherited.
    pub latest_start: Option<Time>,
}

/// So much is reserved from this time until the next step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reserved {
    pub from: Time,
    pub nodes: u32,
    pub cores: u64,
}

pub fn plan(snapshot: &Snapshot) -> Plan {
    let mut parts = part::parts(snapshot);
    let plan = plan_parts(snapshot, &parts);
    let mut hurried = false;
    for (part, planned) in parts.iter_mut().zip(&plan.cycles) {
        hurried |= fallback::allow_for_queueing(part, &planned.outlook, snapshot);
    }
    if hurried { plan_parts(snapshot, &parts) } else { plan }
}

fn plan_parts(snapshot: &Snapshot, parts: &[Part]) -> Plan {
    let mut cycles: Vec<CyclePlan> = parts.iter().map(CyclePlan::unhindered).collect();
    let mut yields = FxHashMap::default();
    let mut pools = reserve::pools(snapshot, &cycles);

    let grounds = reserve::contested_grounds(snapshot, parts, &pools);
    if let Some(grounds) = grounds {
        let (placed, order) = placement::place(parts, &grounds, snapshot.now);
        for (((planned, part), pass), ranks) in
            cycles.iter_mut().zip(parts).zip(placed.passes).zip(placed.ranks)
        {
            if !part.free.stays.equal(&pass.stays) {
                planned.outlook = Arc::new(part.outlook(pass, part.free.outside.clone(), snapshot));
            }
            planned.ranks = (order != Order::Priority).then_some(ranks);
        }
        yields = placed.yields;
        pools = reserve::pools(snapshot, &cycles);
    }
    reserve::apply_policy(snapshot, &cycles, &mut pools);

    let stale_at = cycles.iter().map(|planned| planned.outlook.stale_at).min();
    let has_bookings = !snapshot.booked.is_empty();
    let stale_at = stale_at.into_iter().chain(has_bookings.then(|| snapshot.now + Span::HOUR)).min();
    Plan {
        serial: snapshot.serial,
        epoch: snapshot.epoch,
        stale_at,
        pools,
        counted: counted::needs(snapshot, &cycles),
        cycles,
        yields,
        sizes_version: snapshot.sizes_version,
    }
}

impl CyclePlan {
    fn unhindered(part: &Part) -> CyclePlan {
        CyclePlan { key: part.cycle.key, kept: part.kept(), outlook: part.free.clone(), ranks: None }
    }
}

impl Plan {
    /// `None` if the task has ended, cannot run, or is not in this plan.
    pub fn task(&self, task: TaskKey) -> Option<Slot> {
        let planned = self.cycle(task.cycle)?;
        let Stay { start, end, .. } = planned.outlook.stays.find(task.task)?;
        (start.usual < Time::NEVER).then(|| Slot {
            start: start.usual,
            end: end.usual,
            latest_start: planned.kept.urgencies.tasks[task.task.index()].latest_start(),
        })
    }

    /// `None` unless the task has a fallback that is undecided, and a deadline behind it.
    pub fn fallback(&self, task: TaskKey) -> Option<FallbackTimes> {
        let planned = self.cycle(task.cycle)?;
        planned.outlook.fallbacks.get(&task.task).or(planned.kept.free.fallbacks.get(&task.task)).copied()
    }

    /// Whether this plan has seen the cycle as it is now defined.
    pub(crate) fn fits(&self, cycle: &Cycle) -> bool {
        self.cycle(cycle.key).is_some_and(|planned| Arc::ptr_eq(&planned.kept.graph, &cycle.graph))
    }

    pub fn reserved(&self, pool: PoolId) -> Vec<Reserved> {
        let Some(pool) = self.pools.get(pool.index()) else { return Vec::new() };
        let steps =
            pool.reserved.steps()[1..].iter().map(|&(from, wanted)| (from, wanted.min(pool.capacity)));
        let mut reserved: Vec<Reserved> = steps
            .map(|(from, load)| Reserved { from, nodes: load.node_count(), cores: load.cores as u64 })
            .collect();
        reserved.dedup_by_key(|step| (step.nodes, step.cores));
        reserved
    }

    /// When the task would end if it never had to wait for nodes.
    pub(crate) fn unhindered_end(&self, task: TaskKey) -> Option<Time> {
        Some(self.cycle(task.cycle)?.kept.free.stays.find(task.task)?.end.usual)
    }

    pub(crate) fn urgency(&self, task: TaskKey) -> Urgency {
        let known =
            self.cycle(task.cycle).and_then(|planned| planned.kept.urgencies.tasks.get(task.task.index()));
        known.copied().unwrap_or(Urgency::NONE)
    }

    /// `None` if this plan has not seen the cycle as it is now defined.
    pub(crate) fn rank(&self, cycle: &Cycle, task: TaskKey) -> Option<Rank> {
        let planned =
            self.cycle(task.cycle).filter(|planned| Arc::ptr_eq(&planned.kept.graph, &cycle.graph))?;
        Some(match &planned.ranks {
            Some(ranks) => ranks[task.task.index()],
            None => planned.kept.urgencies.tasks[task.task.index()].rank(cycle),
        })
    }

    /// Whether tasks are taken in another order than by priority and least slack.
    pub(crate) fn is_reordered(&self) -> bool {
        self.cycles.first().is_some_and(|planned| planned.ranks.is_some())
    }

    /// The task that this one, if it started now, would keep waiting past its latest safe start.
    pub(crate) fn protected_from<'a>(
        &self,
        cycle: &Cycle,
        task: TaskKey,
        now: Time,
        find: impl FnOnce(CycleKey) -> Option<&'a Cycle>,
    ) -> Option<TaskRef> {
        // A cycle that `max_active` keeps shut may be waiting for this very task.
        let find = |key| find(key).filter(|theirs| theirs.is_open() || theirs.key.time > now);
        let other = *self.yields.get(&task)?;
        let theirs = find(other.cycle).filter(|theirs| self.rank(theirs, other).is_some())?;
        let harmed = self.urgency(other).latest_safe_start()? < now + cycle.runtime(task.task).late;
        harmed.then(|| theirs.task_ref(other.task))
    }

    /// Whether some task is held back for another. Only a new plan lets it go.
    pub(crate) fn holds_back(&self) -> bool {
        !self.yields.is_empty()
    }

    fn cycle(&self, key: CycleKey) -> Option<&CyclePlan> {
        self.cycles.binary_search_by_key(&key, |planned| planned.key).ok().map(|index| &self.cycles[index])
    }
}

impl std::fmt::Debug for Plan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "plan {} of {} cycles", self.serial, self.cycles.len())
    }
}
