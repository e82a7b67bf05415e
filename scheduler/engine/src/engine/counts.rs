//! Resources that are counted across all pools, such as licences.
//!
//! Research never borrows them: it takes only what no planned task needs before its time limit. It is evicted
//! for them only when a task comes that no plan foresaw.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use isotach_workflow::{Counts, Span, Time};

use super::Engine;
use crate::{AttemptId, Claimant, Owner, TaskKey};

/// The attempts that hold any.
#[derive(Clone, Default)]
pub(crate) struct Holdings {
    /// See [`Settings::counts`](crate::Settings::counts).
    site: Option<Counts>,
    by_attempt: BTreeMap<AttemptId, Counts>,
    in_use: BTreeMap<Arc<str>, u32>,
}

/// Why work cannot have so many of one thing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shortage {
    pub name: Arc<str>,
    pub asked: u32,
    pub total: u32,
    pub cause: Scarcity,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scarcity {
    /// The site has too few.
    Never,
    InUse(u32),
    Reserved {
        from: Time,
    },
}

impl Holdings {
    pub fn new(site: Option<Counts>) -> Holdings {
        Holdings { site, ..Holdings::default() }
    }

    pub fn of(&self, attempt: AttemptId) -> Counts {
        self.by_attempt.get(&attempt).cloned().unwrap_or_default()
    }

    pub fn never_meets(&self, wanted: &Counts) -> Option<Shortage> {
        self.shortage(wanted, |_, spare| (spare < 0).then_some(Scarcity::Never))
    }

    pub fn lacks(&self, wanted: &Counts) -> Option<Shortage> {
        self.never_meets(wanted).or_else(|| {
            self.shortage(wanted, |name, spare| {
                self.in_use.get(name).filter(|&&used| i64::from(used) > spare).map(|&it| Scarcity::InUse(it))
            })
        })
    }

    /// `judge` is given how many of each others may have.
    fn shortage(&self, wanted: &Counts, judge: impl Fn(&str, i64) -> Option<Scarcity>) -> Option<Shortage> {
        wanted.iter().find_map(|(name, asked)| {
            let total = self.site.as_ref()?.get(name);
            let cause = judge(name, i64::from(total) - i64::from(asked))?;
            Some(Shortage { name: name.clone(), asked, total, cause })
        })
    }

    fn release(&mut self, attempt: AttemptId) {
        for (name, count) in self.by_attempt.remove(&attempt).unwrap_or_default().iter() {
            *self.in_use.entry(name.clone()).or_default() -= count;
        }
    }
}

impl Engine {
    pub(super) fn take_counts(&mut self, attempt: AttemptId, counts: Counts) {
        if !counts.is_empty() {
            let holdings = Arc::make_mut(&mut self.holdings);
            counts
                .iter()
                .for_each(|(name, count)| *holdings.in_use.entry(name.clone()).or_default() += count);
            holdings.by_attempt.insert(attempt, counts);
        }
    }

    pub(super) fn release_counts(&mut self, attempt: AttemptId) {
        if self.holdings.by_attempt.contains_key(&attempt) {
            Arc::make_mut(&mut self.holdings).release(attempt);
            self.stir_all();
        }
    }

    pub(super) fn counts_of(&self, owner: &Owner) -> Counts {
        match owner {
            Owner::Task(task) => self.cycles[&task.cycle].graph.template(task.task).counts.clone(),
            Owner::Job(job) => self.jobs[job].spec.counts.clone(),
            Owner::Copy(_) | Owner::Unknown(_) => Counts::default(),
        }
    }

    /// Whether the site has anything to count, so that work need not be looked up where it has not.
    #[inline]
    pub(crate) fn keeps_counts(&self) -> bool {
        self.holdings.site.as_ref().is_some_and(|site| !site.is_empty())
    }

    /// What keeps research from holding `wanted` for `length` from `now`.
    pub(crate) fn research_lacks(&self, wanted: &Counts, now: Time, length: Span) -> Option<Shortage> {
        self.holdings.lacks(wanted).or_else(|| {
            self.holdings.shortage(wanted, |name, spare| {
                let held = self.holdings.by_attempt.iter().filter(|&(&id, _)| self.is_research(id));
                let mut ends: Vec<(Time, u32)> = held
                    .map(|(id, counts)| {
                        let end = self.attempts[id].must_end.unwrap_or(Time::NEVER);
                        (end.max(now + Span::SECOND), counts.get(name))
                    })
                    .collect();
                ends.sort_unstable();
                let from = self.plan.counted_above(name, &ends, now, now + length, spare)?;
                Some(Scarcity::Reserved { from })
            })
        })
    }

    /// Whether a ready task has to wait for counts. It evicts the research that stands in its way, latest first.
    pub(crate) fn waits_for_counts(&mut self, key: TaskKey) -> bool {
        let cycle = &self.cycles[&key.cycle];
        let wanted = cycle.graph.template(key.task).counts.clone();
        if wanted.is_empty() {
            return false;
        }
        if cycle.research {
            return self.research_lacks(&wanted, self.now, cycle.runtime(key.task).late).is_some();
        }
        if self.holdings.lacks(&wanted).is_none() {
            return false;
        }
        let claimant = Claimant::Task(cycle.task_ref(key.task));
        for victim in self.victims_for(&wanted).unwrap_or_default() {
            self.evict(victim, claimant.clone());
        }
        true
    }

    /// `None` if evicting would not be enough.
    fn victims_for(&self, wanted: &Counts) -> Option<Vec<AttemptId>> {
        let mut soon = (*self.holdings).clone();
        let holders = || self.holdings.by_attempt.keys().rev().map(|id| &self.attempts[id]);
        holders().filter(|it| it.is_leaving()).for_each(|it| soon.release(it.id));
        let mut victims = Vec::new();
        while let Some(Shortage { name, .. }) = soon.lacks(wanted) {
            let victim = holders().find(|it| {
                let tenant = self.pools[it.pool.index()].tenants.get(&it.tenant_key());
                soon.of(it.id).get(&name) > 0 && tenant.is_some_and(|tenant| tenant.is_evictable())
            })?;
            soon.release(victim.id);
            victims.push(victim.id);
        }
        Some(victims)
    }

    /// What other tasks hold is in the plan already.
    fn is_research(&self, attempt: AttemptId) -> bool {
        !matches!(self.attempts[&attempt].owner, Owner::Task(task) if !self.cycles[&task.cycle].research)
    }
}

impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Shortage { name, asked, total, cause } = self;
        write!(f, "needs {asked} of `{name}`, and ")?;
        match cause {
            Scarcity::Never if *total == 0 => write!(f, "the site has none (`serve --count` sets them)"),
            Scarcity::Never => write!(f, "the site has only {total}"),
            Scarcity::InUse(used) => write!(f, "other work holds {used} of the {total}"),
            Scarcity::Reserved { from } => {
                write!(f, "they are reserved for a cycle from {}", from.nearest_second())
            }
        }
    }
}
