//! Choosing which jobs go to which other pool. It looks at a bounded number of jobs, at most once a second.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use isotach_workflow::{Request, Span, Time};

use super::compare::{Outlooks, QUEUE_DEPTH};
use super::{MoveNews, Timing};
use crate::{Cargo, Engine, Eviction, JobId, JobState, PoolId, StopReason};

const PAUSE: Span = Span::SECOND;
/// How many jobs are held up to one pool's idle nodes, and how many of its running jobs are looked at.
const MOST_LOOKED_AT: usize = 2000;
/// Nodes that are kept against a job of this length will soon have served, so it is sent for them all the same.
const BRIEF: Span = Span::HOUR;

#[derive(Default)]
struct Round {
    outlooks: Outlooks,
    inbound: BTreeMap<PoolId, Inbound>,
    has_moved: bool,
}

/// What is on its way to one pool.
#[derive(Default)]
struct Inbound {
    copies: u32,
    /// What those jobs and this round's newcomers want.
    nodes: u32,
}

/// A pool that a job could go to.
struct Offer {
    pool: PoolId,
    timing: Timing,
    /// By how much it brings the job's end forward, if that is enough.
    gain: Option<Span>,
}

impl Engine {
    /// Call after dispatch, so that each pool's own jobs have had their turn.
    pub(in crate::engine) fn balance(&mut self) {
        self.moves.balance_due = None;
        if self.settings.group.pools.len() < 2 || self.jobs.is_empty() || !self.may_launch() {
            return;
        }
        let (now, patience) = (self.now, self.settings.group.patience.max(PAUSE));
        if let Some(last) = self.moves.balanced.filter(|&last| now < last + PAUSE) {
            return self.moves.balance_due = Some(last + PAUSE);
        }
        self.moves.balanced = Some(now);
        let mut round = Round { inbound: self.inbound(), ..Round::default() };
        let surveys = self.moves.surveyed.is_none_or(|last| now >= last + patience);
        if surveys {
            self.moves.surveyed = Some(now);
        }
        self.moves.balance_due = self.moves.surveyed.map(|last| last + patience);
        self.fill_idle_nodes(&mut round);
        if surveys {
            self.even_out_queues(&mut round);
            self.uproot_running_jobs(&mut round);
        }
        if round.has_moved {
            self.balance_by(now + PAUSE);
        }
        // A job that has started in one pool has also left the queues of others.
        if self.pools.iter().any(|pool| pool.stirred) {
            self.dispatch(crate::dispatch::Jobs::Always);
        }
    }

    fn balance_by(&mut self, time: Time) {
        self.moves.balance_due = Some(self.moves.balance_due.map_or(time, |due| due.min(time)));
    }

    fn inbound(&self) -> BTreeMap<PoolId, Inbound> {
        let mut inbound = BTreeMap::<PoolId, Inbound>::new();
        for cargo in &self.moves.travellers {
            let Cargo::Job(id) = cargo else { continue };
            let Some((job, journey)) = self.job(*id).and_then(|job| Some((job, job.journey.as_ref()?)))
            else {
                continue;
            };
            let to =
                journey.ferry.trip.as_ref().filter(|_| journey.ended.is_none()).map(|trip| &*trip.to.pool);
            if let Some(pool) = to.and_then(|to| self.pool_id(Some(to))) {
                let Inbound { copies, nodes } = inbound.entry(pool).or_default();
                let wanted = *nodes + job.spec.request.nodes;
                *copies += 1;
                // One that is sent ahead of its turn has no use for the nodes that are idle now.
                if wanted <= self.pools[pool.index()].occupancy.idle_count() {
                    *nodes = wanted;
                }
            }
        }
        inbound
    }

    /// Offers each pool's idle nodes to the jobs that wait elsewhere, in the order of their submission.
    fn fill_idle_nodes(&mut self, round: &mut Round) {
        let mut fitting = BTreeSet::new();
        for (&pool, outsiders) in &self.moves.outsiders {
            let occupancy = &self.pools[pool.index()].occupancy;
            if !occupancy.is_full() {
                let narrow = outsiders.range(..(occupancy.idle_count().max(1) + 1, JobId(0)));
                fitting.extend(narrow.take(MOST_LOOKED_AT).map(|&(_, job)| job));
            }
        }
        for id in fitting {
            let Some(since) = self.free_to_go(id) else { continue };
            let patient_until = since + self.settings.group.patience;
            let idle = self.other_pools_with_room(id, round);
            if idle.is_empty() {
                continue;
            }
            match self.best_offer(id, round, |pool| idle.contains(&pool)) {
                Some(offer)
                    if offer.gain.is_some() || patient_until <= self.now + offer.timing.getting_there =>
                {
                    self.take_offer(id, &offer, round)
                }
                Some(offer) => self.balance_by(patient_until - offer.timing.getting_there),
                None => {}
            }
        }
    }

    /// Sends jobs ahead to pools whose queues are shorter, so that their files are there when room comes.
    fn even_out_queues(&mut self, round: &mut Round) {
        let waiting = self.pools.iter().flat_map(|pool| pool.queue.iter().take(QUEUE_DEPTH));
        for id in waiting.map(|queued| queued.id).collect::<BTreeSet<_>>() {
            let key = (self.jobs[&id].spec.request.nodes, id);
            if self.moves.outsiders.values().any(|outsiders| outsiders.contains(&key))
                && self.free_to_go(id).is_some()
                && let Some(offer) = self.best_offer(id, round, |_| true).filter(|offer| offer.gain.is_some())
            {
                self.take_offer(id, &offer, round);
            }
        }
    }

    /// Stops checkpointing jobs that would end sooner on nodes which no waiting job has a use for.
    fn uproot_running_jobs(&mut self, round: &mut Round) {
        let tenants = self.pools.iter().flat_map(|pool| {
            let saves =
                pool.tenants.values().filter(|it| it.eviction == Eviction::Checkpoint && it.is_evictable());
            saves.filter_map(|tenant| tenant.job).take(MOST_LOOKED_AT)
        });
        for id in tenants.collect::<Vec<_>>() {
            let job = &self.jobs[&id];
            let JobState::Running { attempt, since } = job.state else { continue };
            let uprooted = job.journey.as_ref().map_or(0, |journey| journey.uprooted);
            if self.now
                < since + self.stay_after(uprooted).max(self.settling_time(job, self.attempts[&attempt].pool))
            {
                continue;
            }
            let idle = self.other_pools_with_room(id, round);
            if idle.is_empty() || !self.may_retry(&Cargo::Job(id)) {
                continue;
            }
            let offer = self.best_offer(id, round, |pool| idle.contains(&pool));
            let Some((offer, gain)) = offer.and_then(|offer| offer.gain.map(|gain| (offer, gain))) else {
                continue;
            };
            let to = self.count_in(id, &offer, round);
            let journey = self.journey_of(id);
            (journey.bound_for, journey.uprooted) = (Some(to.clone()), uprooted + 1);
            self.save_job(id);
            self.tell_of_move(Cargo::Job(id), MoveNews::Uprooted { to, gain });
            self.stop(attempt, StopReason::Evicted);
        }
    }

    /// Since when the job has waited, if it is in a queue and may begin a trip.
    fn free_to_go(&mut self, id: JobId) -> Option<Time> {
        let since = self.pools.iter().find_map(|pool| pool.queue.get(id))?.waiting_since;
        let cargo = Cargo::Job(id);
        (self.ferry(&cargo).is_none_or(|ferry| ferry.trip.is_none()) && self.may_retry(&cargo))
            .then_some(since)
    }

    /// Of those that it may go to, and where it neither runs nor waits.
    fn other_pools_with_room(&self, id: JobId, round: &Round) -> Vec<PoolId> {
        let job = &self.jobs[&id];
        let is_new = |pool: &PoolId| !job.queues_in(&self.pool_names[pool.index()]);
        self.open_to(&job.spec).filter(is_new).filter(|&pool| self.has_room(id, pool, round)).collect()
    }

    /// Whether the job could start there now, beside the reservations and the jobs that are on their way.
    fn has_room(&self, id: JobId, pool: PoolId, round: &Round) -> bool {
        let (job, occupancy) = (&self.jobs[&id], &self.pools[pool.index()].occupancy);
        let (request, spoken_for) =
            (job.spec.request, round.inbound.get(&pool).map_or(0, |inbound| inbound.nodes));
        let with_others = Request { nodes: request.nodes + spoken_for, ..request };
        let is_clear = |ceiling| self.clear_of_reservations(job, pool, self.now, ceiling) == Some(self.now);
        let spares_kept_nodes = || {
            let mut length = self.time_left(job, pool) + job.spec.grace;
            if job.spec.eviction == Eviction::Checkpoint {
                length = length.min(self.settling_time(job, pool));
            }
            let keeping = self.pools[pool.index()].keeping.as_ref().zip(occupancy.sizes().load_of(request));
            length <= BRIEF || keeping.is_none_or(|(keeping, load)| keeping.leaves(self.now, length, load))
        };
        occupancy.might_fit(with_others)
            && spares_kept_nodes()
            && self.batch_wait(pool, with_others).is_none_or(|wait| wait == Span::ZERO)
            && self.ceiling_for(job, pool).is_ok_and(is_clear)
            && occupancy.find(request, &self.bar(Some(&job.spec.user), Default::default()), None).is_some()
    }

    fn best_offer(&self, id: JobId, round: &mut Round, chosen: impl Fn(PoolId) -> bool) -> Option<Offer> {
        let (job, group) = (&self.jobs[&id], &self.settings.group);
        let rows = self.compare(self.now, job, &mut round.outlooks);
        let staying =
            rows.iter().filter(|row| row.is_there).filter_map(|row| row.timing.ok()).map(|it| it.end()).min();
        let offers = rows.iter().filter(|row| !row.is_there).filter_map(|row| {
            let (pool, timing) = (self.pool_id(Some(&row.pool))?, row.timing.ok()?);
            let is_busy =
                round.inbound.get(&pool).is_some_and(|inbound| inbound.copies >= group.copies_at_once);
            let gain = staying.map_or(Some(Span::DAY), |end| {
                Some(end - timing.end()).filter(|&gain| gain > group.least_gain.max((end - self.now) / 10))
            });
            (chosen(pool) && !is_busy).then_some(Offer { pool, timing, gain })
        });
        offers.min_by_key(|offer| offer.timing.end())
    }

    fn take_offer(&mut self, id: JobId, offer: &Offer, round: &mut Round) {
        let to = self.count_in(id, offer, round);
        self.send_to(id, to);
    }

    /// Returns the pool's name.
    fn count_in(&self, id: JobId, offer: &Offer, round: &mut Round) -> Arc<str> {
        let (job, name) = (&self.jobs[&id], &self.pool_names[offer.pool.index()]);
        let Inbound { copies, nodes } = round.inbound.entry(offer.pool).or_default();
        *copies += u32::from(self.place_in(job, name).is_none());
        *nodes += job.spec.request.nodes;
        if let Some(outlook) = round.outlooks.get_mut(&offer.pool) {
            outlook.expect(job.spec.request, offer.timing.start, offer.timing.run);
        }
        round.has_moved = true;
        name.clone()
    }
}
