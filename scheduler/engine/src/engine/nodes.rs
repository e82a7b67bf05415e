//! Nodes joining, falling silent, being drained and being fenced.

use std::sync::Arc;

use isotach_workflow::Time;
use rustc_hash::FxHashSet;

use super::{Engine, Timer};
use crate::{AttemptId, Held, Node, NodeId, NodeRecord, NodeSpec, Outcome, Presence, Record, Refusal};

impl Engine {
    pub fn node_id(&self, name: &str) -> Option<NodeId> {
        self.node_ids.get(name).copied()
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }

    pub(super) fn node_joined(&mut self, spec: NodeSpec, mut holds: Vec<Held>) {
        let known = self.node_id(&spec.name).map(|id| self.node(id));
        let is_news = known.is_none_or(|node| node.spec != spec || node.presence == Presence::Fenced);
        let had_work = known.is_some();
        let id = self.register(spec);
        self.change_node(id, |node| node.presence = Presence::Connected);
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

    pub(super) fn node_silent(&mut self, id: NodeId) {
        if self.node(id).presence == Presence::Connected {
            self.fall_silent(id);
        }
    }

    pub(super) fn fall_silent(&mut self, id: NodeId) {
        let since = self.now;
        self.change_node(id, |node| node.presence = Presence::Silent { since });
        if let Some(lease) = self.settings.lease {
            self.set_timer(since + lease, Timer::Lease(id));
        }
    }

    pub(super) fn lease_due(&mut self, id: NodeId, due: Time) {
        let lease = self.settings.lease.unwrap_or_default();
        if self.node(id).presence == (Presence::Silent { since: due - lease }) {
            self.fence(id);
        }
    }

    pub(super) fn fence_named(&mut self, name: &Arc<str>) -> Result<(), Refusal> {
        let id = self.named_node(name)?;
        if self.node(id).presence == Presence::Connected {
            return Err(Refusal::StillConnected(name.clone()));
        }
        self.fence(id);
        Ok(())
    }

    pub(super) fn set_drained(&mut self, name: &Arc<str>, reason: Option<String>) -> Result<(), Refusal> {
        let id = self.named_node(name)?;
        self.change_node(id, |node| node.drained = reason);
        self.save_node(id);
        Ok(())
    }

    pub(super) fn end_recovery_if_complete(&mut self) {
        if self.recovering && !self.nodes.iter().any(|node| matches!(node.presence, Presence::Silent { .. }))
        {
            self.recovering = false;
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
                    written_off: None,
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
        change(node);
        let (pool, usable) = (&mut self.pools[node.pool.index()], node.is_usable());
        pool.occupancy.resize(id, |sizes| sizes.set_usable(id, usable));
        pool.stirred = true;
        self.bind_bookings();
        self.planning.want_now();
    }

    pub(super) fn named_node(&self, name: &Arc<str>) -> Result<NodeId, Refusal> {
        self.node_id(name).ok_or_else(|| Refusal::UnknownNode(name.clone()))
    }

    fn fence(&mut self, id: NodeId) {
        let written_off = Some(self.next_attempt);
        self.change_node(id, |node| (node.presence, node.written_off) = (Presence::Fenced, written_off));
        self.save_node(id);
        self.lose_attempts(id, |_| true);
    }

    fn lose_attempts(&mut self, node: NodeId, is_gone: impl Fn(AttemptId) -> bool) {
        let there = self.attempts.values().filter(|attempt| attempt.head == node).map(|attempt| attempt.id);
        for id in there.filter(|&id| is_gone(id)).collect::<Vec<AttemptId>>() {
            self.attempt_ended(id, self.now, Outcome::Lost, true);
        }
    }

    fn save_node(&mut self, id: NodeId) {
        self.save(|engine| {
            let node = engine.node(id);
            let fenced = node.presence == Presence::Fenced;
            Record::Node(NodeRecord {
                spec: node.spec.clone(),
                drained: node.drained.clone(),
                fenced,
                written_off: node.written_off,
            })
        });
    }
}
