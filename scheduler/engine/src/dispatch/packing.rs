//! The default queue. Jobs take turns in the order of `ranking`, keep clear of `promises`, and may take the nodes
//! of others (see `displacing`). What is left is lent (see `loans`).
//!
//! Time limits decide whether a job that cannot be evicted is clear of the reservations. Everything else goes by
//! likely run times, which risks only research time.

use std::collections::BinaryHeap;

use isotach_workflow::{Span, Time};

use super::Pass;
use super::displacing::Incumbents;
use super::headroom::Headroom;
use super::promises::Promises;
use super::ranking::{Ranking, Tier, Turn};
use crate::fairness::Turns;
use crate::policy::Packing;
use crate::pool::{Standing, Tenant};
use crate::queue::Queue;
use crate::{Admission, Eviction, JobId, JobState, NodeSet};

/// What one pass has worked out and done.
pub(super) struct Round<'a> {
    pub packing: Packing,
    pub ranking: Ranking,
    pub turns: Turns<'a>,
    /// For each kind, the first job that its turn did nothing for.
    pub left: Vec<Turn<'a>>,
    pub started: Vec<JobId>,
    /// The one among them for which narrower loans were evicted.
    pub repacked: Option<JobId>,
    /// The job that nodes were kept for when the pass began, if it has started or they still are.
    pub kept_for: Option<JobId>,
    pub promises: Promises<'a>,
    /// Beside the reservations and all jobs, loans too.
    pub spare: Option<Headroom>,
    pub incumbents: Option<Incumbents>,
    /// How many jobs have nodes being cleared for them.
    pub claims: u32,
    /// How often the running jobs were searched for some to displace.
    pub searches: u32,
}

impl Round<'_> {
    /// If so, the certain room is what that leaves.
    pub fn is_keeping(&self) -> bool {
        self.kept_for.is_some_and(|id| !self.started.contains(&id))
    }
}

impl Pass<'_> {
    pub(super) fn pack(&mut self, packing: Packing) {
        let unwanted = std::mem::take(&mut self.state_mut().unwanted);
        if !self.has_hope(packing.depth) {
            return;
        }
        let mut queue = std::mem::take(&mut self.state_mut().queue);
        queue.refresh(self.now, packing.depth, |job| self.engine.forecast(self.pool, job));
        for id in self.go_round(&queue, packing, &unwanted) {
            queue.remove(id);
        }
        self.state_mut().queue = queue;
    }

    /// Most passes over a busy pool end here.
    fn has_hope(&self, depth: usize) -> bool {
        let pool = self.state();
        if pool.keeping.is_some() && !pool.occupancy.is_full() {
            return true;
        }
        if !pool.graces.is_empty() {
            return !pool.queue.is_empty();
        }
        let mut firsts = pool.queue.with_precedence().map(|(_, job)| job);
        !pool.occupancy.is_full()
            && (firsts.by_ref().take(depth).any(|job| pool.occupancy.might_fit(job.request))
                || firsts.next().is_some())
    }

    /// Returns the jobs that it has started.
    fn go_round(&mut self, queue: &Queue, packing: Packing, unwanted: &[(JobId, Time)]) -> Vec<JobId> {
        let mut round = Round {
            packing,
            ranking: self.engine.ranking(self.pool, queue, packing),
            turns: self.engine.turns(self.pool, queue),
            left: Vec::new(),
            started: Vec::new(),
            repacked: None,
            kept_for: None,
            promises: Promises::default(),
            spare: None,
            incumbents: None,
            claims: 0,
            searches: 0,
        };
        self.serve_kept_job(&mut round);
        self.serve_in_turn(&mut round);
        if !self.has_started_enough(&round) {
            self.lend(&mut round);
        }
        self.sweep(&mut round, unwanted);
        self.come_back_for_the_rest(&round);
        self.state_mut().is_clearing = round.claims > 0;
        if let Some(id) = round.promises.overdue.map(|turn| turn.job.id) {
            let (now, promised) = (self.now, &mut self.state_mut().promised);
            *promised = promised.filter(|&(own, _)| own == id).or(Some((id, now)));
        }
        round.started
    }

    fn serve_in_turn(&mut self, round: &mut Round) {
        let mut waiting = BinaryHeap::from(round.ranking.first_turns(&round.turns));
        let mut gambles_seen = self.state().graces.is_empty();
        let most_holders =
            if round.ranking.is_crowded { round.packing.holders.min(1) } else { round.packing.holders };
        while let Some(turn) = waiting.pop().filter(|_| !self.has_started_enough(round)) {
            let (fills_gap, turn) = (turn.tier == Tier::Filling, round.ranking.as_usual(turn, &round.turns));
            let (job, is_overdue) = (turn.job, turn.tier == Tier::Overdue);
            if !self.engine.within_quota(self.pool, job) {
                continue;
            }
            if round.kept_for == Some(job.id) || self.is_kept_for_elsewhere(job) {
                waiting.extend(round.ranking.after(&turn, &round.turns));
                continue;
            }
            if !is_overdue && !std::mem::replace(&mut gambles_seen, true) {
                self.secure_gambles(round);
            }
            let is_served = match job.eviction {
                _ if fills_gap && !self.state().occupancy.might_fit(job.request) => false,
                Eviction::Checkpoint if !is_overdue => self.lend_in_turn(&turn, round),
                _ => self.start_for_good(&turn, round),
            };
            if is_served {
                waiting.extend(round.ranking.after(&turn, &round.turns));
            } else if fills_gap {
                waiting.push(turn);
            } else if let Some(overdue) = turn.as_overdue() {
                waiting.push(overdue);
            } else {
                if round.promises.has_place_for(&turn, most_holders)
                    && self.could_ever_start(job, job.eviction != Eviction::None)
                {
                    let weight = turn.weight * round.ranking.say_of_kind(&round.turns, job);
                    round.promises.make(Turn { weight, ..turn });
                }
                round.left.push(turn);
            }
        }
    }

    /// Returns whether the job has started, or has nodes being cleared for it.
    fn start_for_good(&mut self, turn: &Turn, round: &mut Round) -> bool {
        let (job, now, packing) = (turn.job, self.now, round.packing);
        let Some(reach) = self.reach_for(turn, round) else { return false };
        let Some(load) = self.least_load(job) else { return false };
        self.reckon_likely(&mut round.promises, &packing);
        let lasts_until = round.promises.likely.as_ref().map_or(Time::NEVER, |room| room.lasts_until(load));
        // To delay an overdue job a little is no great harm, and once it is gravely late the limits protect it.
        let needed = if self.reserved().is_empty() { turn.like.median } else { turn.like.likely };
        if lasts_until < now + needed.max(Span::from_millis(1))
            || !round.promises.may_pass_holders(turn, load, now, packing.boldness)
        {
            return false;
        }
        let stays = self.stays(job.eviction) || job.eviction == Eviction::Checkpoint && round.is_keeping();
        if stays {
            self.reckon_certain(&mut round.promises);
        }
        let nodes = match round.promises.certain.as_mut().filter(|_| stays) {
            Some(room) if !room.admits(load, job.length) => return false,
            Some(room) => self.place_securely(job, room, |tenant| self.stays(tenant.eviction)),
            None => self.find(job.request, &self.off_limits(job)),
        };
        if nodes.is_none() {
            if !self.displace(job, &self.off_limits(job), reach, round) {
                return false;
            }
            round
                .promises
                .certain
                .iter_mut()
                .filter(|_| stays)
                .for_each(|room| room.take(now, job.length, load));
        }
        round.promises.take_likely(now, turn.like.likely, load);
        if let Some(nodes) = nodes {
            let admission = self.admission(stays || lasts_until >= now + job.length, round.left.is_empty());
            self.start_in_round(turn, nodes, Standing::Secure, admission, round);
            round.spare = None;
        }
        true
    }

    pub(super) fn start_in_round(
        &mut self,
        turn: &Turn,
        nodes: NodeSet,
        standing: Standing,
        admission: Admission,
        round: &mut Round,
    ) {
        let job = turn.job;
        let stay = self.stay_of(job);
        if standing == Standing::OnLoan && stay > Span::ZERO && round.is_keeping() {
            let load = self.state().load_on(&nodes, job.request);
            round.promises.certain.iter_mut().for_each(|room| room.take(self.now, stay, load));
        }
        self.start_job(job, nodes, standing, admission);
        round.started.push(job.id);
        if job.eviction == Eviction::Checkpoint
            && let JobState::Running { attempt, .. } = self.engine.jobs[&job.id].state
        {
            let key = self.engine.attempts[&attempt].tenant_key();
            self.state_mut().tenants.entry(key).and_modify(|tenant| {
                tenant.stake.scale = turn.like.nodes_worth / turn.weight;
                tenant.stake.most = turn.lateness.map_or(f32::INFINITY, |lateness| lateness.cost);
            });
        }
    }

    /// A gamble that now looks safe keeps its room, ahead of jobs that have done no work yet.
    fn secure_gambles(&mut self, round: &mut Round) {
        let gambles =
            |tenant: &Tenant| tenant.standing == Standing::OnLoan && tenant.eviction == Eviction::Requeue;
        if !self.state().tenants.values().any(gambles) {
            return;
        }
        let (now, confidence, promises) = (self.now, round.packing.confidence, &mut round.promises);
        self.reckon_likely(promises, &round.packing);
        for (&(end, _), tenant) in self.state_mut().tenants.iter_mut().filter(|(_, tenant)| gambles(tenant)) {
            let length = tenant.likely_end(now, end, confidence) - now;
            if promises.likely.as_ref().is_none_or(|room| room.admits(tenant.load, length)) {
                promises.take_likely(now, length, tenant.load);
                tenant.standing = Standing::Secure;
            }
        }
    }
}
