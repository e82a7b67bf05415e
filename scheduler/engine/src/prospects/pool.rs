//! One pool's likely future. Each job in its turn takes the first room that its quotas, the reservations, the
//! running jobs and the jobs before it leave, with learned run times. Jobs that are yet to come, and the shapes of
//! single nodes, are left out, so it is an estimate and no promise.

use std::collections::BTreeMap;
use std::sync::Arc;

use isotach_workflow::{Request, Span, Time};
use rustc_hash::FxHashMap;

use super::JobProspect;
use super::budget::Budget;
use crate::capacity::{Change, Load, Sizes, Timeline};
use crate::fairness::{AccountId, Draw};
use crate::pool::Standing;
use crate::{Engine, Eviction, JobId, PoolId};

/// The facts, as the engine copies them.
pub(crate) struct PoolQueue {
    now: Time,
    /// Jobs that fit are held back only until the next plan, or a batch system's answer, which is a moment away.
    awaits_word: bool,
    sizes: Arc<Sizes>,
    reserved: Timeline,
    likely_ends: Vec<Change>,
    /// Of other people's work in a batch system.
    backlog: Span,
    waiting: Vec<(JobId, Ask, AccountId, Draw)>,
    /// Empty while there are no quotas.
    budgets: BTreeMap<AccountId, Budget>,
}

#[derive(Clone, Copy)]
pub(crate) struct Ask {
    request: Request,
    typical: Span,
    /// For how long it must be clear of the reservations, if it cannot be evicted.
    firm: Option<Span>,
}

pub(crate) struct PoolProspects {
    pub(super) now: Time,
    sizes: Arc<Sizes>,
    pub(super) reserved: Timeline,
    /// With the running and the waiting jobs.
    pub(super) used: Timeline,
    jobs: FxHashMap<JobId, JobProspect>,
}

impl Ask {
    pub fn new(request: Request, eviction: Eviction, typical: Span, longest: Span) -> Ask {
        Ask { request, typical, firm: (eviction == Eviction::None).then_some(longest) }
    }
}

impl Engine {
    /// With the first `depth` of its waiting jobs.
    pub(crate) fn pool_queue(&self, id: PoolId, now: Time, depth: usize) -> PoolQueue {
        let pool = &self.pools[id.index()];
        let (sizes, mut budgets) = (pool.occupancy.sizes().clone(), BTreeMap::new());
        let own_ends = pool.tenants.iter().filter_map(|(&(end, _), tenant)| match tenant.standing {
            Standing::Secure | Standing::OnLoan => Some((tenant.likely_end(now, end, 0.5), tenant.load)),
            Standing::Leaving => Some((now + tenant.grace, tenant.load)),
            Standing::Booked => None,
        });
        let largest = sizes.largest();
        let waiting = self.next_in_turn(id, depth).into_iter().map(|job| {
            let account = job.payer.account;
            if let Some(left) = self.quota_left(account) {
                budgets.entry(account).or_insert_with(|| Budget::new(left));
            }
            (job.id, Ask::new(job.request, job.eviction, job.typical, job.length), account, job.draw(largest))
        });
        PoolQueue {
            now,
            awaits_word: pool.batch.is_some() || !self.planning.covers_all(&self.plan),
            sizes,
            reserved: self.plan.pools.get(id.index()).map(|it| it.reserved.clone()).unwrap_or_default(),
            likely_ends: pool.batch.as_ref().map_or_else(|| own_ends.collect(), |batch| batch.taken.clone()),
            backlog: pool.batch.as_ref().map_or(Span::ZERO, |batch| batch.backlog()),
            waiting: waiting.collect(),
            budgets,
        }
    }
}

impl PoolQueue {
    pub fn prospects(self) -> PoolProspects {
        let PoolQueue { now, sizes, reserved, mut likely_ends, mut budgets, .. } = self;
        likely_ends.sort_unstable_by_key(|&(end, _)| end);
        let mut used = reserved.with_ending(&likely_ends);
        used.add(now, now + self.backlog, sizes.usable_load());
        // What has not started waits at least until something changes.
        let next_change = used.steps().iter().map(|&(at, _)| at).find(|&at| at > now);
        let from = next_change.filter(|_| !self.awaits_word).unwrap_or(now);
        let mut pool = PoolProspects { now, sizes, reserved, used, jobs: FxHashMap::default() };
        for (position, (id, ask, account, draw)) in (1..).zip(self.waiting) {
            let mut budget = budgets.get_mut(&account);
            let allowed = budget.as_mut().map_or(Some(from), |budget| budget.allows_from(draw));
            let prospect = allowed.map(|time| pool.prospect(time.max(from), ask)).unwrap_or_default();
            if let Some(start) = prospect.start {
                pool.expect(ask.request, start, ask.typical);
                budget.into_iter().for_each(|budget| budget.spend(id, draw, start + ask.typical));
            }
            pool.jobs.insert(id, JobProspect { position: Some(position), ..prospect });
        }
        pool
    }
}

impl PoolProspects {
    pub fn of(&self, job: JobId) -> Option<JobProspect> {
        self.jobs.get(&job).copied()
    }

    /// Of the waiting jobs that have been placed.
    pub fn count(&self) -> usize {
        self.jobs.len()
    }

    /// Counts a job in, so that the next is not given the same room.
    pub fn expect(&mut self, request: Request, start: Time, length: Span) {
        if let Some(load) = self.load_of(request) {
            self.used.add(start, start + length, load);
        }
    }

    /// For a job that comes after all those that have been placed.
    pub fn prospect(&self, from: Time, ask: Ask) -> JobProspect {
        let Some(ceiling) = self.ceiling_for(ask.request) else { return JobProspect::default() };
        let from = from.max(self.now);
        let clear_from =
            |time| ask.firm.map_or(Some(time), |length| self.reserved.earliest_fit(time, length, ceiling));
        let mut start = clear_from(from);
        let longest_gap = start.is_none().then(|| self.longest_gap(from, ceiling));
        while let Some(tried) = start {
            start = self.used.earliest_fit(tried, ask.typical, ceiling).and_then(clear_from);
            if start == Some(tried) {
                break;
            }
        }
        JobProspect { position: None, start, longest_gap }
    }

    fn load_of(&self, request: Request) -> Option<Load> {
        let load = self.sizes.load_of(request)?;
        Some(if request.whole { load } else { Load { nodes: 0, ..load } })
    }

    pub(super) fn ceiling_for(&self, request: Request) -> Option<Load> {
        Some(self.load_of(request)?.ceiling(self.sizes.usable_load())).filter(|&it| Load::ZERO.within(it))
    }

    fn longest_gap(&self, from: Time, ceiling: Load) -> Span {
        let starts = self.reserved.steps().iter().map(|&(at, _)| at.max(from));
        let gaps =
            starts.filter_map(|start| Some(self.reserved.first_above(start, Time::NEVER, ceiling)? - start));
        gaps.max().unwrap_or_default()
    }
}
