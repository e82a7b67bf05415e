//! Finding a node's attempts without a look at all the others, which every node needs after a restart.

use std::collections::BTreeSet;

use super::Engine;
use crate::{Attempt, AttemptId, NodeId};

#[derive(Default)]
pub(super) struct Whereabouts {
    by_head: BTreeSet<(NodeId, AttemptId)>,
    /// Those on several nodes. To list each under all of them would cost its launch a step for every node.
    wide: BTreeSet<AttemptId>,
}

impl Whereabouts {
    /// Call again if it gains a node.
    pub fn insert(&mut self, attempt: &Attempt) {
        self.by_head.insert((attempt.head, attempt.id));
        self.wide.extend((attempt.nodes.len() > 1).then_some(attempt.id));
    }

    pub fn remove(&mut self, attempt: &Attempt) {
        self.by_head.remove(&(attempt.head, attempt.id));
        self.wide.remove(&attempt.id);
    }

    pub fn headed_by(&self, node: NodeId) -> impl Iterator<Item = AttemptId> {
        let from = self.by_head.range((node, AttemptId { incarnation: 0, serial: 0 })..);
        from.map_while(move |&(head, id)| (head == node).then_some(id))
    }
}

impl Engine {
    /// Copies too, which have a head but occupy no nodes.
    pub(super) fn attempts_on(&self, node: NodeId) -> BTreeSet<AttemptId> {
        let wide = self.whereabouts.wide.iter().copied().filter(|id| self.attempts[id].nodes.contains(node));
        self.whereabouts.headed_by(node).chain(wide).collect()
    }
}
