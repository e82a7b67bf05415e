//! Starting jobs in memory that others have asked for and are not expected to use.
//!
//! This comes after the policy has done all that it can by requests, and lends only to and beside jobs that
//! can be evicted. See [`crate::memory`].

use isotach_workflow::{Amount, Span, Time};

use super::Pass;
use super::headroom::Headroom;
use crate::capacity::Load;
use crate::memory::PAUSE;
use crate::policy::Queueing;
use crate::pool::{Standing, Tenant};
use crate::queue::Queued;
use crate::{Admission, Eviction, JobId, JobState, NodeId, NodeSet};

/// How many waiting jobs are looked at.
const DEPTH: usize = 1000;
/// Overbooked nodes are closed to other work. So a job that needs them is passed only by those that came within
/// this time of it, and the nodes then drain.
const PASSING: Span = Span::from_secs(6 * 3600);
/// The same for a job that could be lent memory itself, and so is not shut out.
const PASSING_PEERS: Span = Span::from_secs(48 * 3600);
/// The least that a checkpointing job must be able to run before a reservation needs its cores.
const WORTHWHILE: Span = Span::from_secs(600);

impl Pass<'_> {
    pub(super) fn squeeze(&mut self) {
        let (settings, now) = (&self.engine.settings, self.now);
        let is_allowed =
            settings.packs_by_estimates && matches!(settings.policy.queueing, Queueing::Packing(_));
        if self.engine.memory.is_unmeasured() || self.state().queue.is_empty() {
            return;
        }
        let pool = self.state_mut();
        if let Some(next) = pool.next_squeeze.filter(|&next| next > now) {
            return pool.wake_at(next);
        }
        pool.next_squeeze = Some(now + PAUSE);
        if is_allowed {
            let mut queue = std::mem::take(&mut pool.queue);
            let turns = self.engine.turns(self.pool, &queue);
            let mut oldest: Vec<&Queued> = turns.by_wait().take(DEPTH).collect();
            oldest.sort_by_key(|job| job.waiting_since);
            for id in self.start_by_estimates(oldest.into_iter()) {
                queue.remove(id);
            }
            self.state_mut().queue = queue;
        }
    }

    fn start_by_estimates<'q>(&mut self, jobs: impl Iterator<Item = &'q Queued>) -> Vec<JobId> {
        let has_cores = |&(_, node): &(u32, NodeId)| self.unclaimed_on(node).cores > 0;
        let mut rooms: Vec<(u32, NodeId)> = self.engine.nodes_to_overbook().filter(has_cores).collect();
        let (mut started, mut spare, mut last_to_pass) = (Vec::new(), None, Time::NEVER);
        for job in jobs {
            if rooms.is_empty() || job.waiting_since > last_to_pass {
                break;
            }
            if !self.engine.within_quota(self.pool, job) {
                continue;
            }
            let takes_part = self.engine.may_overbook_with(job.id);
            let until = job.waiting_since + if takes_part { PASSING_PEERS } else { PASSING };
            if takes_part && self.squeeze_in(job, &mut rooms, &mut spare) {
                started.push(job.id);
            } else if until < last_to_pass && self.could_ever_start(job, job.eviction != Eviction::None) {
                last_to_pass = until;
            }
        }
        started
    }

    fn squeeze_in(
        &mut self,
        job: &Queued,
        rooms: &mut Vec<(u32, NodeId)>,
        spare: &mut Option<Headroom>,
    ) -> bool {
        let (each, needed_mib) = (job.request.each, self.engine.estimate_mib(job.id));
        let others = Amount { memory_mib: 0, ..each };
        let enough = rooms.partition_point(|&(room, _)| room < needed_mib);
        // A job that asks for no memory is held back by something else.
        if each.memory_mib == 0 || enough == rooms.len() {
            return false;
        }
        let avoid = self.off_limits(job);
        let sizes = self.state().occupancy.sizes();
        let fits = |&(_, node): &(u32, NodeId)| {
            let unclaimed = self.unclaimed_on(node);
            let lacks_only_memory = unclaimed.covers(others) && unclaimed.memory_mib < each.memory_mib;
            lacks_only_memory && !avoid.contains(node) && sizes.capacity_of(node).covers(each)
        };
        let Some(index) = rooms[enough..].iter().position(fits) else { return false };

        let stays = |tenant: &Tenant| matches!(tenant.standing, Standing::Secure | Standing::OnLoan);
        let spare = spare
            .get_or_insert_with(|| Headroom::new(self.engine, self.pool, self.now, self.reserved(), stays));
        let length = if job.eviction == Eviction::Checkpoint { job.grace + WORTHWHILE } else { job.length };
        if !spare.admits(Load::shares(others, 1), length.min(job.length)) {
            return false;
        }
        spare.take(self.now, job.length, Load::shares(others, 1));
        let (room, node) = rooms.remove(enough + index);
        self.overbook(job, node);
        if self.unclaimed_on(node).cores > 0 {
            let left = (room - needed_mib, node);
            rooms.insert(rooms.partition_point(|&other| other < left), left);
        }
        true
    }

    /// In the pool's totals the job counts only as the memory that was left, or it would close other nodes too.
    fn overbook(&mut self, job: &Queued, node: NodeId) {
        let left_mib = self.unclaimed_on(node).memory_mib;
        self.start_job(job, NodeSet::one(node), Standing::OnLoan, Admission::Squeezed);
        if let JobState::Running { attempt, .. } = self.engine.jobs[&job.id].state {
            let key = self.engine.attempts[&attempt].tenant_key();
            self.state_mut().tenants.entry(key).and_modify(|tenant| tenant.load.memory_mib = left_mib.into());
        }
    }

    /// Nothing on a node of another pool, or one that is being cleared.
    fn unclaimed_on(&self, node: NodeId) -> Amount {
        let (now, soon) = (&self.state().occupancy, self.room.soon.as_ref());
        let state = |it: &crate::capacity::Occupancy| (it.unasked_on(node), it.shared_on(node));
        if soon.is_none_or(|soon| state(soon) == state(now)) { now.unasked_on(node) } else { Amount::NONE }
    }
}
