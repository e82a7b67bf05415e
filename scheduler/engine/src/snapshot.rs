//! The engine's state at one moment, for the planner and for readers. It shares whatever has not changed.

use std::sync::Arc;

use isotach_workflow::{DEFAULT_POOL, Span, Time};

use crate::capacity::{Change, Load, Sizes};
use crate::policy::Protection;
use crate::{Booking, Cycle, CycleKey, Node, NodeId, Plan, PoolId, Presence, TaskKey};

#[derive(Clone)]
pub struct Snapshot {
    pub now: Time,
    /// By key: those ahead, those open and those lately ended.
    pub cycles: Vec<Arc<Cycle>>,
    /// By [`NodeId`](crate::NodeId).
    pub nodes: Arc<Vec<Node>>,
    pub bookings: Arc<Vec<Booking>>,
    pub plan: Arc<Plan>,
    /// Of the workflows that have a backup pool.
    pub standbys: Vec<crate::Standby>,
    /// Nothing launches until every known node has reported or been fenced.
    pub recovering: bool,
    pub(crate) serial: u64,
    /// Rises whenever a reservation may be missing from earlier plans. Jobs start only on a plan of this epoch.
    pub(crate) epoch: u64,
    pub(crate) revision: u64,
    /// Empty if every pool is the one machine.
    pub(crate) pool_names: Arc<Vec<Arc<str>>>,
    pub(crate) sizes: Vec<Arc<Sizes>>,
    pub(crate) sizes_version: u64,
    /// For each pool, the jobs that no task can move.
    pub(crate) unevictable: Vec<Vec<Change>>,
    /// The pools whose bridge makes no reservations, so that what the plan wants there is not kept.
    pub unreserved: Vec<PoolId>,
    /// For each booking, what it holds.
    pub(crate) booked: Vec<(PoolId, Load)>,
    /// The limits that have no place free.
    pub(crate) full_limits: Vec<(crate::WorkflowId, Arc<str>)>,
    pub(crate) holdings: Arc<crate::engine::counts::Holdings>,
    /// The running tasks whose node is silent, by key.
    pub(crate) unheard: Vec<(TaskKey, NodeId)>,
    pub(crate) protection: Protection,
    /// The time of the first scheduled cycle that is not in `cycles` yet.
    pub(crate) horizon: Option<Time>,
    pub(crate) longest_job: Span,
    pub(crate) longest_grace: Span,
    /// Whether any task takes less than whole nodes.
    pub(crate) tasks_share_nodes: bool,
}

impl Snapshot {
    pub fn cycle(&self, key: CycleKey) -> Option<&Cycle> {
        self.cycles.binary_search_by_key(&key, |cycle| cycle.key).ok().map(|index| &*self.cycles[index])
    }

    pub fn pools(&self) -> impl Iterator<Item = (PoolId, &str)> {
        let name = |index: usize| self.pool_names.get(index).map_or(DEFAULT_POOL, |name| name);
        (0..self.sizes.len()).map(move |index| (PoolId(index as u16), name(index)))
    }

    /// The nodes that would take work but for a fault in their shared file systems.
    pub fn unfit_nodes(&self) -> impl Iterator<Item = &Node> {
        let is_up = |node: &&Node| node.presence == Presence::Connected && node.drained.is_none();
        self.nodes.iter().filter(|node| node.fault.is_some()).filter(is_up)
    }

    /// The first of a running task's nodes that is silent, and since when.
    pub fn silent_host(&self, task: TaskKey) -> Option<(&Node, Time)> {
        let index = self.unheard.binary_search_by_key(&task, |&(own, _)| own).ok()?;
        let node = &self.nodes[self.unheard[index].1.index()];
        Some((node, node.presence.silent_since()?))
    }

    pub(crate) fn pool_id(&self, name: Option<&str>) -> Option<PoolId> {
        match name {
            Some(name) if !self.pool_names.is_empty() => {
                self.pools().find(|&(_, own)| own == name).map(|(pool, _)| pool)
            }
            _ => Some(PoolId::DEFAULT),
        }
    }

    pub(crate) fn of_one_machine(now: Time, cycles: Vec<Arc<Cycle>>, sizes: Sizes) -> Snapshot {
        Snapshot {
            now,
            cycles,
            nodes: Arc::default(),
            bookings: Arc::default(),
            plan: Arc::default(),
            standbys: Vec::new(),
            recovering: false,
            serial: 0,
            epoch: 0,
            revision: 0,
            pool_names: Arc::default(),
            sizes: vec![Arc::new(sizes)],
            sizes_version: 0,
            unevictable: vec![Vec::new()],
            unreserved: Vec::new(),
            booked: Vec::new(),
            full_limits: Vec::new(),
            holdings: Arc::default(),
            unheard: Vec::new(),
            protection: Protection::None,
            horizon: None,
            longest_job: Span::ZERO,
            longest_grace: Span::ZERO,
            tasks_share_nodes: false,
        }
    }
}
