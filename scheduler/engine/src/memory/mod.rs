//! Memory as it is measured: estimates of coming peaks, and moving a job before its node runs out.
//!
//! Requests stay the currency of [`Occupancy`](crate::capacity::Occupancy), in which a node that is overbooked
//! is full. Only `dispatch/squeeze.rs` overbooks one, and only where all that runs there can be evicted. So a
//! task, or a job that cannot be evicted, is never on a node whose requests add up to more than it has.

mod holder;
mod node;
mod trend;

use std::collections::{BTreeMap, BTreeSet};

use isotach_workflow::{Span, Time};
use rustc_hash::FxHashMap;

use self::holder::{Holder, above_confirmed};
use self::node::NodeMemory;
use crate::capacity::{Strain, percent};
use crate::{
    Attempt, AttemptId, Claimant, Engine, Eviction, JobId, JobSpec, NodeId, NodeSet, Outcome, Owner,
    StopReason,
};

/// Readings lead to at most one pass over a pool in this time.
pub(crate) const PAUSE: Span = Span::SECOND;
/// A job that is killed time after time is likely over its own limit.
const KILLS_FORGIVEN: u32 = 3;
const SIGKILL: i32 = 9;

/// What an agent has just measured.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// The share of the node's cores that was in use, by anything.
    pub busy_percent: u32,
    /// What the node could still give out.
    pub available_mib: u32,
    pub attempts: Vec<(AttemptId, u32)>,
}

#[derive(Default)]
pub(crate) struct Memory {
    /// The nodes that hold shares.
    nodes: BTreeMap<NodeId, NodeMemory>,
    /// Those that have been measured, by their room, and whether each is overdrawn.
    rooms: BTreeSet<(u32, NodeId, bool)>,
    /// The jobs that a node has proved too small for, with what they may need. They are not gambled on again.
    moved: FxHashMap<JobId, u32>,
}

impl Memory {
    fn change<T>(&mut self, id: NodeId, change: impl FnOnce(&mut NodeMemory) -> T) -> T {
        let node = self.nodes.entry(id).or_default();
        let entry = |node: &NodeMemory| node.room_mib().map(|room| (room, id, node.is_overdrawn()));
        entry(node).map(|old| self.rooms.remove(&old));
        let result = change(node);
        if node.holders.is_empty() {
            self.nodes.remove(&id);
        } else {
            self.rooms.extend(entry(node));
            if node.outside_mib.is_some() && node.is_overbooked() {
                node.holders.iter_mut().for_each(|holder| holder.is_exposed |= holder.is_movable);
            }
        }
        result
    }

    pub fn is_unmeasured(&self) -> bool {
        self.rooms.is_empty()
    }

    /// The nodes where requests leave room that is not there. Work that has `declared` nothing is also kept
    /// out of what others have.
    pub fn short_of(&self, needed_mib: u32, declared: bool) -> NodeSet {
        let short = self.rooms.range(..(needed_mib.max(1), NodeId(0), false));
        short.filter(|&&(.., overdrawn)| overdrawn || !declared).map(|&(_, node, _)| node).collect()
    }
}

impl Engine {
    pub(crate) fn watch_memory(&mut self, attempt: &Attempt) {
        let each = attempt.request.each;
        let job = match attempt.owner {
            Owner::Job(id) => self.jobs.get(&id).map(|job| (id, job.spec.clone())),
            _ => None,
        };
        let is_movable = job.as_ref().is_some_and(|(_, spec)| is_movable(spec));
        let prior_mib = job.as_ref().filter(|_| is_movable).and_then(|(id, spec)| self.prior_mib(*id, spec));
        for node in attempt.nodes.iter() {
            let capacity = self.node(node).spec.capacity;
            // Until the next reading, so that a burst of launches does not all go to one node.
            if let Some(strain) = self.pools[attempt.pool.index()].strains.get_mut(&node) {
                strain.cores += percent(each.cores, capacity.cores);
            }
            let holder = Holder {
                attempt: attempt.id,
                job: job.clone(),
                started: attempt.started,
                must_end: attempt.must_end.unwrap_or(Time::NEVER),
                declared_mib: each.memory_mib,
                is_movable,
                is_exposed: false,
                prior_mib,
                trend: None,
                expected_mib: prior_mib.unwrap_or(each.memory_mib),
                soon_mib: if is_movable { 0 } else { each.memory_mib },
            };
            self.memory.change(node, |node| {
                node.capacity_mib = capacity.memory_mib;
                node.holders.push(holder);
            });
        }
    }

    /// Learns from a job that has run its course.
    pub(crate) fn unwatch_memory(&mut self, attempt: &Attempt) {
        for node in attempt.nodes.iter() {
            if let Some(strain) = self.pools[attempt.pool.index()].strains.get_mut(&node) {
                let all = self.memory.nodes.get(&node).map_or(0, |node| node.holders.len() as u32);
                strain.cores -= strain.cores / all.max(1);
            }
            let holder = self.memory.change(node, |node| {
                let index = node.holders.iter().position(|holder| holder.attempt == attempt.id)?;
                Some(node.holders.remove(index))
            });
            let Some(Holder { job: Some((job, spec)), trend, is_movable: true, .. }) = holder else {
                continue;
            };
            if !self.jobs.contains_key(&job) {
                self.memory.moved.remove(&job);
            }
            let peak_mib = match (&attempt.ended, trend) {
                (Some((_, Outcome::OutOfMemory)), _) => spec.request.each.memory_mib,
                (Some((_, Outcome::SUCCESS | Outcome::TimeLimit)), Some(trend)) => trend.peak_mib,
                _ => continue,
            };
            self.history.record_peak(&spec, peak_mib, self.now - attempt.started);
        }
    }

    /// The coming peak by which a running attempt is counted. `None` on whole nodes.
    pub fn expected_memory_mib(&self, id: AttemptId) -> Option<u32> {
        let node = self.memory.nodes.get(&self.attempts.get(&id)?.head)?;
        node.holders.iter().find(|holder| holder.attempt == id).map(|holder| holder.expected_mib)
    }

    /// What a job that is about to start is expected to need at its peak.
    pub(crate) fn estimate_mib(&self, id: JobId) -> u32 {
        let spec = &self.jobs[&id].spec;
        let prior_mib = is_movable(spec).then(|| self.prior_mib(id, spec)).flatten();
        prior_mib.unwrap_or(spec.request.each.memory_mib)
    }

    fn prior_mib(&self, id: JobId, spec: &JobSpec) -> Option<u32> {
        let declared = Some(spec.request.each.memory_mib).filter(|&declared| declared > 0);
        match self.memory.moved.get(&id) {
            Some(&needed_mib) => Some(declared.unwrap_or(needed_mib)),
            None => {
                Some(above_confirmed(self.history.usual_peak_mib(spec)?).min(declared.unwrap_or(u32::MAX)))
            }
        }
    }

    /// Adds to `avoid` the nodes that are known to lack the memory for a job.
    pub(crate) fn bar_short_nodes(&self, id: JobId, mut avoid: NodeSet) -> NodeSet {
        if !self.memory.is_unmeasured() && !self.jobs[&id].spec.request.whole {
            let declared = self.jobs[&id].spec.request.each.memory_mib;
            let needed_mib = if declared > 0 { declared } else { self.estimate_mib(id) };
            avoid.add(&self.memory.short_of(needed_mib, declared > 0));
        }
        avoid
    }

    /// The nodes that may be overbooked, each with its room, tightest first.
    pub(crate) fn nodes_to_overbook(&self) -> impl Iterator<Item = (u32, NodeId)> {
        let rooms = self.memory.rooms.range((1, NodeId(0), false)..).map(|&(room, node, _)| (room, node));
        rooms.filter(move |(_, node)| {
            self.memory.nodes[node].holders.iter().all(|it| it.is_movable && !self.is_leaving(it))
        })
    }

    pub(crate) fn measured(&mut self, id: NodeId, reading: Reading) {
        let (now, pool, capacity_mib) =
            (self.now, self.node(id).pool, self.node(id).spec.capacity.memory_mib);
        let lacking_mib = capacity_mib.saturating_sub(reading.available_mib);
        let pool = &mut self.pools[pool.index()];
        let strain =
            Strain { cores: reading.busy_percent.min(100), memory: percent(lacking_mib, capacity_mib) };
        pool.strains.insert(id, strain);
        if capacity_mib == 0 || !self.memory.nodes.contains_key(&id) {
            return;
        }
        if !pool.queue.is_empty() {
            pool.wake_at(now + PAUSE);
        }
        self.memory.change(id, |node| {
            for &(attempt, mib) in &reading.attempts {
                let holder = node.holders.iter_mut().find(|holder| holder.attempt == attempt);
                holder.into_iter().for_each(|holder| holder.measure(now, mib));
            }
            node.capacity_mib = capacity_mib;
            node.outside_mib = Some(lacking_mib.saturating_sub(node.total(Holder::now_mib)));
        });
        while let Some((attempt, job, needed_mib)) = self.next_to_move(id) {
            self.distrust(job, needed_mib);
            self.evict(attempt, Claimant::Memory(self.node(id).spec.name.clone()));
        }
        while let Some(attempt) = self.memory.nodes[&id].next_to_stop(|holder| self.is_leaving(holder)) {
            self.stop(attempt, StopReason::Overdrawn);
        }
    }

    fn is_leaving(&self, holder: &Holder) -> bool {
        self.attempts.get(&holder.attempt).is_none_or(Attempt::is_leaving)
    }

    /// The job that loses least for what it frees. The last one stays, since it would have no more elsewhere.
    fn next_to_move(&self, id: NodeId) -> Option<(AttemptId, JobId, u32)> {
        let node = &self.memory.nodes[&id];
        let leaving = |holder: &Holder| self.is_leaving(holder);
        let excess = node.excess_mib(leaving);
        let staying = || node.holders.iter().filter(|holder| !leaving(holder));
        if excess == 0 || staying().count() < 2 {
            return None;
        }
        let candidates = staying().filter(|it| it.is_movable && it.soon_mib >= node.trifle_mib().min(excess));
        let costs = candidates.filter_map(|holder| {
            let (job, spec) = holder.job.as_ref()?;
            let lost = match spec.eviction {
                Eviction::Checkpoint => self.settings.restart_cost,
                _ => self.now - holder.started,
            };
            let cost = (lost + spec.grace).as_secs_f64() * f64::from(spec.request.each.cores);
            Some((cost / f64::from(holder.soon_mib.clamp(1, excess)), holder, *job))
        });
        let (_, holder, job) =
            costs.min_by(|a, b| a.0.total_cmp(&b.0).then(b.1.soon_mib.cmp(&a.1.soon_mib)))?;
        Some((holder.attempt, job, holder.next_time_mib()))
    }

    /// A job that the kernel kills on a node that we overbooked has not failed: the fault is ours. One that was
    /// stopped for taking a task's memory has.
    pub(crate) fn allow_for_memory(&mut self, attempt: AttemptId, outcome: Outcome) -> Outcome {
        let stop = self.attempts.get(&attempt).and_then(|attempt| attempt.stop);
        if outcome.is_by_our_stop() && matches!(stop, Some((_, StopReason::Overdrawn))) {
            return Outcome::Overdrawn;
        }
        let was_killed = matches!(outcome, Outcome::OutOfMemory | Outcome::Signalled(SIGKILL))
            || outcome == Outcome::Exited(128 + SIGKILL);
        let node = self.attempts.get(&attempt).filter(|it| was_killed && it.ended.is_none());
        let node = node.and_then(|attempt| self.memory.nodes.get(&attempt.head));
        let holder = node.and_then(|node| node.holders.iter().find(|holder| holder.attempt == attempt));
        match holder {
            Some(holder @ &Holder { job: Some((job, _)), is_exposed: true, .. })
                if self.jobs.get(&job).is_some_and(|job| job.tries - job.evictions <= KILLS_FORGIVEN) =>
            {
                self.distrust(job, holder.next_time_mib());
                Outcome::CrowdedOut
            }
            _ => outcome,
        }
    }

    /// A job that has been moved once keeps out of overbooked nodes, so that it is not moved again and again.
    pub(crate) fn may_overbook_with(&self, id: JobId) -> bool {
        let spec = &self.jobs[&id].spec;
        is_movable(spec) && !self.memory.moved.contains_key(&id)
    }

    fn distrust(&mut self, job: JobId, needed_mib: u32) {
        self.memory.moved.insert(job, needed_mib);
        // A job that is cancelled while it waits leaves its entry behind.
        if self.memory.moved.len().is_power_of_two() {
            self.memory.moved.retain(|job, _| self.jobs.contains_key(job));
        }
    }
}

fn is_movable(spec: &JobSpec) -> bool {
    spec.eviction != Eviction::None
        && !spec.request.whole
        && spec.request.nodes == 1
        && spec.booking.is_none()
}
