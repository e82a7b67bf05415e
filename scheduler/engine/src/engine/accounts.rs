//! Nodes that run only one account's work, because their agent is not root.

use std::sync::Arc;

use super::Engine;
use crate::{Node, NodeId, NodeSet, PoolId};

impl Engine {
    pub(super) fn confine(&mut self, id: NodeId, account: Option<Arc<str>>) {
        if self.node(id).only_for == account {
            return;
        }
        self.confined.values_mut().for_each(|nodes| nodes.remove(id));
        if let Some(account) = &account {
            self.confined.entry(account.clone()).or_default().insert(id);
        }
        Arc::make_mut(&mut self.nodes)[id.index()].only_for = account;
        self.stir_all();
    }

    /// Adds to `avoid` the nodes that cannot run work as `account`. Work without one runs anywhere.
    pub(crate) fn bar(&self, account: Option<&Arc<str>>, mut avoid: NodeSet) -> NodeSet {
        let others = self.confined.iter().filter(|(own, _)| account.is_some_and(|account| account != *own));
        others.for_each(|(_, nodes)| avoid.add(nodes));
        avoid
    }

    pub(crate) fn shuts_out(&self, pool: PoolId, account: &Arc<str>, needed: u32) -> bool {
        self.confined.keys().any(|own| own != account) && too_few_take(&self.nodes, pool, account, needed)
    }
}

/// Whether the pool has the nodes, but too few of them run work as `account`.
pub(crate) fn too_few_take(nodes: &[Node], pool: PoolId, account: &str, needed: u32) -> bool {
    let in_pool = || nodes.iter().filter(|node| node.pool == pool);
    let taking = in_pool().filter(|node| node.only_for.as_deref().is_none_or(|own| own == account)).count();
    (taking + 1..=in_pool().count()).contains(&(needed as usize))
}
