//! Pools whose nodes a batch system gives out. The engine plans them as it does any other, but where it would
//! start work it bids for nodes, and where it would keep nodes free it asks for a reservation.

mod ahead;
mod bids;
mod windows;

use std::collections::BTreeMap;
use std::sync::Arc;

use isotach_workflow::{Request, Span, Time};
use rustc_hash::FxHashMap;

use super::Engine;
use crate::capacity::{Change, Load};
use crate::{
    Bid, BidStanding, JobId, NodeId, NodeSpec, PoolId, Presence, Refusal, Subject, Survey, TaskKey, Wants,
    Window,
};

/// Reservations reach no further ahead than this for the sake of other people's long jobs.
const FURTHEST: Span = Span::from_secs(2 * 86_400);
const GONE: &str = "it has left the partition";

pub(crate) struct Batch {
    pub bridge: NodeId,
    /// Without its nodes. `None` until the bridge has sent one.
    survey: Option<Survey>,
    /// The partition's nodes, and how many cores are in use on each.
    nodes: BTreeMap<NodeId, u32>,
    /// What others hold, and until when, soonest first.
    pub taken: Vec<Change>,
    standings: FxHashMap<Arc<str>, BidStanding>,
    tasks: BTreeMap<TaskKey, Placed>,
    jobs: BTreeMap<JobId, Arc<Bid>>,
    /// Tasks that are not ready yet, but should be in the queue.
    early: Vec<ahead::Early>,
    /// Bids that were granted too soon, and when each may be made again.
    rested: FxHashMap<Arc<str>, Time>,
    windows: Vec<Window>,
    users: Vec<Arc<str>>,
    review: ahead::Review,
    sent: Option<Wants>,
    /// The bid of the launch that is being made.
    claimed: Option<Arc<Bid>>,
}

struct Placed {
    bid: Arc<Bid>,
    /// Our own work did not stand in its way, so its wait says something about the queue.
    is_sample: bool,
}

impl Batch {
    fn new(bridge: NodeId) -> Batch {
        Batch {
            bridge,
            survey: None,
            nodes: BTreeMap::new(),
            taken: Vec::new(),
            standings: FxHashMap::default(),
            tasks: BTreeMap::new(),
            jobs: BTreeMap::new(),
            early: Vec::new(),
            rested: FxHashMap::default(),
            windows: Vec::new(),
            users: Vec::new(),
            review: ahead::Review::default(),
            sent: None,
            claimed: None,
        }
    }

    /// How long other people's jobs have been waiting.
    pub fn backlog(&self) -> Span {
        self.survey.as_ref().map_or(Span::ZERO, |survey| survey.backlog)
    }

    pub fn is_down(&self) -> bool {
        self.survey.as_ref().is_some_and(|survey| survey.is_down)
    }

    fn reserves(&self) -> bool {
        self.survey.as_ref().is_some_and(|survey| survey.reserves)
    }
}

impl Engine {
    /// A connected node beside which this one cannot join: a bridge has its pool to itself.
    pub fn rival_of(&self, name: &str, pool: &str, is_bridge: bool) -> Option<&NodeSpec> {
        let pool = self.pool_id(Some(pool))?;
        let is_rival = |node: &&crate::Node| {
            node.pool == pool
                && node.behind.is_none()
                && node.presence == Presence::Connected
                && *node.spec.name != *name
        };
        let rival = match &self.pools[pool.index()].batch {
            _ if is_bridge => self.nodes.iter().find(is_rival),
            Some(batch) => Some(self.node(batch.bridge)).filter(is_rival),
            None => None,
        };
        rival.map(|node| &node.spec)
    }

    /// The nodes behind bridges, and how many cores anyone's work takes on each.
    pub fn batch_use(&self) -> impl Iterator<Item = (NodeId, u32)> {
        let batches = self.pools.iter().filter_map(|pool| pool.batch.as_ref());
        batches.flat_map(|batch| batch.nodes.iter().map(|(&node, &cores)| (node, cores)))
    }

    /// How long a job that was submitted now would likely wait. `None` unless the pool is a batch system's.
    pub(crate) fn batch_wait(&self, pool: PoolId, request: Request) -> Option<Span> {
        Some(self.pools[pool.index()].batch.as_ref()?.backlog().max(self.wait_for_room(pool, request)))
    }

    /// Whether the pool's nodes are out of reach for want of its bridge, however well they were when last seen.
    pub(super) fn lacks_bridge(&self, pool: PoolId) -> bool {
        self.pools[pool.index()].batch.as_ref().is_some_and(|batch| !self.node(batch.bridge).is_usable())
    }

    pub(super) fn unreserved_pools(&self) -> Vec<PoolId> {
        let lacks_rights =
            |pool: &PoolId| self.pools[pool.index()].batch.as_ref().is_some_and(|it| !it.reserves());
        (0..self.pools.len() as u16).map(PoolId).filter(lacks_rights).collect()
    }

    /// Where in a batch queue the job waits.
    pub(crate) fn place_of_job(&self, job: JobId) -> Option<Arc<str>> {
        let mut batches = self.pools.iter().filter_map(|pool| pool.batch.as_ref());
        batches.find_map(|batch| {
            let standing = batch.standings.get(&batch.jobs.get(&job)?.key);
            Some(standing.map_or_else(|| "for the batch system to queue it".into(), |it| it.place.clone()))
        })
    }

    pub(super) fn leave_to_batch_system(&self, pool: PoolId, deed: &str) -> Result<(), Refusal> {
        let Some(batch) = &self.pools[pool.index()].batch else { return Ok(()) };
        let bridge = &self.node(batch.bridge).spec.name;
        Err(Refusal::Impossible(format!(
            "those nodes belong to the batch system behind `{bridge}`: {deed} there"
        )))
    }

    /// A pool is run in the manner of whichever node joined it last.
    pub(super) fn note_manner(&mut self, id: NodeId) {
        let (pool, is_bridge) = (self.node(id).pool.index(), self.node(id).spec.is_bridge());
        for index in 0..self.pools.len() {
            let is_over = |batch: &mut Box<Batch>| match index == pool {
                true => !is_bridge || batch.bridge != id,
                false => batch.bridge == id,
            };
            for node in
                self.pools[index].batch.take_if(is_over).into_iter().flat_map(|it| it.nodes.into_keys())
            {
                self.change_node(node, |node| node.drained = Some(GONE.to_owned()));
            }
        }
        if is_bridge {
            self.pools[pool].keeping = None;
            let batch = self.pools[pool].batch.get_or_insert_with(|| Box::new(Batch::new(id)));
            batch.sent = None;
        }
    }

    pub(super) fn surveyed(&mut self, bridge: NodeId, mut survey: Survey) {
        let Some(pool) = self.pool_of_bridge(bridge) else { return };
        let own = self.node(bridge).clone();
        let mut nodes = BTreeMap::new();
        for seen in std::mem::take(&mut survey.nodes).into_iter().filter(|seen| seen.capacity.cores > 0) {
            let name = format!("{}/{}", own.spec.name, seen.name);
            let id = self.register(NodeSpec::new(name.into(), own.spec.pool.clone(), seen.capacity));
            nodes.insert(id, seen.cores_in_use);
            let node = self.node(id);
            let is_usable = self.pools[pool.index()].occupancy.sizes().usable().contains(id);
            if (node.behind, &node.drained, &node.only_for) != (Some(bridge), &seen.out, &own.only_for)
                || is_usable != seen.out.is_none()
            {
                self.change_node(id, |node| {
                    (node.behind, node.presence) = (Some(bridge), Presence::Connected);
                    (node.drained, node.only_for) = (seen.out, own.only_for.clone());
                });
            }
        }
        let before = std::mem::take(&mut self.batch_mut(pool).nodes);
        for gone in before.into_keys().filter(|id| !nodes.contains_key(id)) {
            self.change_node(gone, |node| node.drained = Some(GONE.to_owned()));
        }
        if survey.longest.min(FURTHEST) > self.planning.longest_job {
            self.planning.longest_job = survey.longest.min(FURTHEST);
            self.calendars_due = Time::MIN;
        }
        let mut taken = Vec::new();
        for held in &survey.taken {
            let load = Load { cores: held.cores as i64, ..Load::bare_nodes(held.nodes) };
            taken.push((held.until, load));
            taken.extend((held.from > self.now).then_some((held.from, -load)));
        }
        taken.sort_by_key(|&(at, _)| at);
        let batch = self.batch_mut(pool);
        (batch.survey, batch.nodes, batch.taken) = (Some(survey), nodes, taken);
        self.planning.want_now();
    }

    pub(super) fn bids_stand(&mut self, bridge: NodeId, standings: Vec<(Arc<str>, BidStanding)>) {
        let Some(pool) = self.pool_of_bridge(bridge) else { return };
        let batch = self.batch_mut(pool);
        let before = std::mem::replace(&mut batch.standings, standings.into_iter().collect());
        // The bridge drops a bid whose nodes waited in vain, and makes it again only if it is asked again.
        if before.keys().any(|key| !batch.standings.contains_key(key)) {
            batch.sent = None;
        }
        batch.review.is_owed = true;
        let mut samples = Vec::new();
        for placed in batch.tasks.values_mut().filter(|placed| placed.is_sample) {
            if let Some(waited) = batch.standings.get(&placed.bid.key).and_then(|standing| standing.waited) {
                placed.is_sample = false;
                samples.push((placed.bid.request, placed.bid.planned, waited));
            }
        }
        for (request, planned, waited) in samples {
            self.history.record(&self.queue_subject(pool, request, planned), self.now.hour().into(), waited);
        }
        self.pools[pool.index()].stirred = true;
    }

    /// Requests of about the same width wait about as long.
    fn queue_subject(&self, pool: PoolId, request: Request, planned: bool) -> Subject {
        Subject::Queue {
            pool: self.pool_names[pool.index()].clone(),
            nodes: if request.whole || request.nodes > 1 { request.nodes.next_power_of_two() } else { 0 },
            reserved: planned && self.batch(pool).reserves(),
        }
    }

    fn pool_of_bridge(&self, bridge: NodeId) -> Option<PoolId> {
        let pool = self.node(bridge).pool;
        self.pools[pool.index()].batch.as_ref().is_some_and(|batch| batch.bridge == bridge).then_some(pool)
    }

    fn batch(&self, pool: PoolId) -> &Batch {
        self.pools[pool.index()].batch.as_ref().expect("the pool has a bridge")
    }

    fn batch_mut(&mut self, pool: PoolId) -> &mut Batch {
        self.pools[pool.index()].batch.as_mut().expect("the pool has a bridge")
    }
}
