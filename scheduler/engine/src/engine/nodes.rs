//! Nodes joining and being drained.

use std::sync::Arc;

use isotach_workflow::{Amount, Request, Time, counted};
use rustc_hash::FxHashSet;

use super::Engine;
use super::fencing::longer;
use crate::{
    Attempt, AttemptId, Held, JobId, JobState, Node, NodeId, NodeNews, NodeRecord, NodeSpec, Note, Outcome,
    Owner, PoolId, Presence, Record, Refusal, TaskKey,
};

impl Engine {
    pub fn node_id(&self, name: &str) -> Option<NodeId> {
        self.node_ids.get(name).copied()
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }

    pub(super) fn node_joined(&mut self, spec: NodeSpec, mut holds: Vec<Held>) {
        let known = self.node_id(&spec.name).map(|id| self.node(id));
        // What it holds runs on under the old terms if our welcome does not reach it.
        let old_lease = known.filter(|_| !holds.is_empty()).map(|node| node.lease);
        let lease = longer(old_lease.unwrap_or(self.settings.lease), self.settings.lease);
        let is_news = known
            .is_none_or(|node| node.spec != spec || node.presence == Presence::Fenced || node.lease != lease);
        let had_work = known.is_some();
        let id = self.register(spec);
        self.silences.remove(&id);
        self.change_node(id, |node| (node.presence, node.lease) = (Presence::Connected, lease));
        self.note_manner(id);
        if is_news {
            self.save_node(id);
        }
        let held: FxHashSet<AttemptId> = holds.iter().map(|held| held.attempt).collect();
        holds.sort_by_key(|held| held.attempt);
        holds.into_iter().for_each(|held| self.reconcile(id, held));
        if had_work {
            self.lose_attempts(id, |attempt| !held.contains(&attempt));
        }
    }

    /// The first of a running job's nodes that is silent, and since when.
    pub fn silent_host(&self, job: JobId) -> Option<(&Node, Time)> {
        let JobState::Running { attempt, .. } = self.job(job)?.state else { return None };
        let node = self.node(self.first_silent_node(self.attempt(attempt)?)?);
        Some((node, node.presence.silent_since()?))
    }

    fn first_silent_node(&self, attempt: &Attempt) -> Option<NodeId> {
        attempt.nodes.iter().find(|&node| self.node(node).presence.silent_since().is_some())
    }

    /// The running tasks that have a silent node, by key.
    pub(super) fn unheard(&self) -> Vec<(TaskKey, NodeId)> {
        let usable: u32 = self.pools.iter().map(|pool| pool.occupancy.sizes().usable().len()).sum();
        if usable as usize == self.nodes.len() {
            return Vec::new();
        }
        let tasks = self.attempts.values().filter_map(|attempt| match attempt.owner {
            Owner::Task(task) if attempt.ended.is_none() => Some((task, self.first_silent_node(attempt)?)),
            _ => None,
        });
        let mut tasks: Vec<_> = tasks.collect();
        tasks.sort_unstable();
        tasks
    }

    pub(super) fn set_drained(&mut self, name: &Arc<str>, reason: Option<String>) -> Result<(), Refusal> {
        let id = self.named_node(name)?;
        if self.node(id).behind.is_some() {
            return self.leave_to_batch_system(self.node(id).pool, "drain and resume them");
        }
        self.drain(id, reason);
        Ok(())
    }

    pub(super) fn drain(&mut self, id: NodeId, reason: Option<String>) {
        self.health.forgive(id);
        self.change_node(id, |node| node.drained = reason);
        self.save_node(id);
    }

    pub(super) fn node_checked(&mut self, id: NodeId, fault: Option<Arc<str>>) {
        if self.node(id).fault != fault {
            self.note_node(id, fault.clone().map_or(NodeNews::FitAgain, NodeNews::Unfit));
            self.change_node(id, |node| node.fault = fault);
        }
    }

    /// A node that has started an attempt of this incarnation has taken its terms.
    pub(super) fn confirm_lease(&mut self, id: NodeId, started: AttemptId) {
        let lease = self.settings.lease;
        if self.node(id).lease != lease && started.incarnation == self.next_attempt.incarnation {
            self.change_node(id, |node| node.lease = lease);
            self.save_node(id);
        }
    }

    /// Makes a node known, or notes its new size or pool.
    pub(super) fn register(&mut self, spec: NodeSpec) -> NodeId {
        let pool = self.pool_or_new(Some(&spec.pool));
        let id = match self.node_id(&spec.name) {
            Some(id) if self.node(id).spec == spec => return id,
            Some(id) => {
                let old_pool = self.node(id).pool;
                self.pools[old_pool.index()].occupancy.resize(id, |sizes| sizes.remove(id));
                let node = &mut Arc::make_mut(&mut self.nodes)[id.index()];
                (node.spec, node.pool) = (spec, pool);
                id
            }
            None => {
                let id = NodeId(self.nodes.len() as u32);
                self.node_ids.insert(spec.name.clone(), id);
                Arc::make_mut(&mut self.nodes).push(Node {
                    spec,
                    pool,
                    presence: Presence::Fenced,
                    drained: None,
                    fault: None,
                    fence_error: None,
                    only_for: None,
                    behind: None,
                    written_off: None,
                    lease: None,
                });
                id
            }
        };
        let capacity = self.node(id).spec.capacity;
        self.pools[pool.index()].occupancy.resize(id, |sizes| sizes.insert(id, capacity));
        self.planning.sizes_changed();
        self.planning.unplanned.append(&mut self.pools[pool.index()].oversized);
        id
    }

    pub(super) fn change_node(&mut self, id: NodeId, change: impl FnOnce(&mut Node)) {
        let node = &mut Arc::make_mut(&mut self.nodes)[id.index()];
        self.connected -= usize::from(node.presence == Presence::Connected && node.behind.is_none());
        change(node);
        self.connected += usize::from(node.presence == Presence::Connected && node.behind.is_none());
        let (pool, usable) = (&mut self.pools[node.pool.index()], node.is_usable());
        pool.occupancy.resize(id, |sizes| sizes.set_usable(id, usable));
        pool.stirred = true;
        self.bind_bookings();
        self.planning.want_now();
    }

    /// Refuses a job for which the pool has nodes enough, but too few with its features.
    pub(super) fn check_features(&self, pool: PoolId, request: Request) -> Result<(), Refusal> {
        let (features, sizes) = (request.each.features, self.pools[pool.index()].occupancy.sizes());
        if features.is_empty() || !self.settings.refuses_oversized_jobs || sizes.count() == 0 {
            return Ok(());
        }
        match sizes.nodes_suiting(Amount { features, ..Amount::NONE }).len() {
            have if have < request.nodes => Err(Refusal::Impossible(format!(
                "the job asks for {} with {features}, and its pool has {have}",
                counted(request.nodes as usize, "node")
            ))),
            _ => Ok(()),
        }
    }

    pub(super) fn named_node(&self, name: &Arc<str>) -> Result<NodeId, Refusal> {
        self.node_id(name).ok_or_else(|| Refusal::UnknownNode(name.clone()))
    }

    pub(super) fn lose_attempts(&mut self, node: NodeId, is_gone: impl Fn(AttemptId) -> bool) {
        for id in self.whereabouts.headed_by(node).filter(|&id| is_gone(id)).collect::<Vec<AttemptId>>() {
            self.attempt_ended(id, self.now, Outcome::Lost, true);
        }
        self.lose_branches(node, is_gone);
    }

    pub(super) fn note_node(&mut self, id: NodeId, news: NodeNews) {
        self.note(Note::Node { node: self.node(id).spec.name.clone(), news });
    }

    pub(super) fn save_node(&mut self, id: NodeId) {
        self.save(|engine| {
            let node = engine.node(id);
            let fenced = node.presence == Presence::Fenced;
            Record::Node(NodeRecord {
                spec: node.spec.clone(),
                drained: node.drained.clone(),
                fenced,
                written_off: node.written_off,
                lease: node.lease,
            })
        });
    }
}
