//! One pass over a batch pool: start the work whose bids are granted, and say what is wanted now.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::Bound;
use std::sync::Arc;

use isotach_workflow::{Request, Span};
use rustc_hash::FxBuildHasher;

use super::{Engine, Placed};
use crate::capacity::Load;
use crate::engine::limits::Promised;
use crate::pool::Standing;
use crate::queue::Queued;
use crate::{
    Admission, AttemptId, Bid, Effect, Eviction, JobId, NodeSet, Owner, PoolId, Presence, TaskKey, Wants,
};

/// Sites limit how many jobs one account may have in the queue. The rest wait with us.
const MOST_TASKS: usize = 500;
const MOST_JOBS: usize = 200;
/// A pass gives up after this many ready tasks that it could not bid for.
const PATIENCE: u32 = 128;
/// How long granted nodes wait for a scheduler that is restarting.
pub(super) const IDLE: Span = Span::MINUTE;
/// A batch system wants a time limit. A task that has none gets so many times its longest likely run,
/// and at least this much to spare.
const LEEWAY: (i64, Span) = (3, Span::from_secs(30 * 60));

/// The bids for tasks that a pass has made so far.
pub(super) struct Bidding {
    pub placed: Vec<(TaskKey, Placed)>,
    pub promised: Promised,
    /// What those and the running tasks take.
    pub load: Load,
}

impl Engine {
    /// Returns whether a task started, so that another pass is due.
    pub(crate) fn bid(&mut self, pool: PoolId) -> bool {
        let state = &mut self.pools[pool.index()];
        (state.stirred, state.wake) = (false, None);
        let bridge = self.node(self.batch(pool).bridge);
        if bridge.presence != Presence::Connected || self.batch(pool).survey.is_none() {
            return false;
        }
        if bridge.drained.is_some() {
            self.ask(pool, Wants::default());
            return false;
        }
        let mut bidding =
            Bidding { placed: Vec::new(), promised: Promised::default(), load: self.load_of_tasks(pool) };
        if self.bid_for_ready_tasks(pool, &mut bidding) {
            self.pools[pool.index()].stirred = true;
            return true;
        }
        self.bid_for_jobs(pool);
        // Ready tasks are listed only once a plan has seen them, and must not lose their places until then.
        if !self.planning.covers_all(&self.plan) {
            return false;
        }
        self.review_if_due(pool);
        self.bid_early(pool, &mut bidding);

        let mut bids: Vec<Arc<Bid>> = bidding.placed.iter().map(|(_, placed)| placed.bid.clone()).collect();
        let batch = self.batch_mut(pool);
        bids.extend(batch.jobs.values().cloned());
        batch.tasks = bidding.placed.into_iter().collect();
        let wants = Wants { bids, windows: batch.windows.clone(), users: batch.users.clone() };
        self.ask(pool, wants);
        false
    }

    /// Every attempt of a batch pool goes to its bridge. One that holds no grant is a copy, and needs none.
    pub(in crate::engine) fn route(
        &mut self,
        pool: PoolId,
        id: AttemptId,
        request: Request,
        length: Option<Span>,
    ) -> Option<(NodeSet, Arc<Bid>)> {
        let batch = self.pools[pool.index()].batch.as_mut()?;
        let errand = || Bid {
            key: id.to_string().into(),
            name: "isotach".into(),
            job: None,
            user: None,
            request,
            length,
            idle: IDLE,
            directives: Vec::new(),
            planned: false,
            evictable: false,
            is_errand: true,
        };
        let bid = batch.claimed.take().unwrap_or_else(|| Arc::new(errand()));
        Some(([batch.bridge].into_iter().collect(), bid))
    }

    fn ask(&mut self, pool: PoolId, wants: Wants) {
        let batch = self.batch_mut(pool);
        if batch.sent.as_ref() != Some(&wants) {
            let node = batch.bridge;
            batch.sent = Some(wants.clone());
            self.effects.push(Effect::Ask { node, wants: Box::new(wants) });
        }
    }

    fn load_of_tasks(&self, pool: PoolId) -> Load {
        let sizes = self.pools[pool.index()].occupancy.sizes();
        let own = self.attempts().filter(|it| it.pool == pool && matches!(it.owner, Owner::Task(_)));
        own.filter_map(|attempt| sizes.load_of(attempt.request)).fold(Load::ZERO, |sum, load| sum + load)
    }

    /// Bids for one wave of tasks beyond what fits, so that freed nodes are taken at once while the order of
    /// the rest stays ours. Returns whether any task started.
    fn bid_for_ready_tasks(&mut self, pool: PoolId, bidding: &mut Bidding) -> bool {
        let capacity = self.pools[pool.index()].occupancy.sizes().usable_load();
        let (mut after, mut passed_over, mut started) = (Bound::Unbounded, 0, false);
        while let Some(&entry) = self.pools[pool.index()].ready.range((after, Bound::Unbounded)).next()
            && passed_over < PATIENCE
            && !bidding.is_full()
        {
            after = Bound::Excluded(entry);
            let ((rank, key), is_lingering) = (entry, self.lingers(&Owner::Task(entry.1)));
            let state = &mut self.pools[pool.index()];
            let Some(cycle) = self.cycles.get(&key.cycle).filter(|cycle| cycle.is_ready(key.task)) else {
                state.ready.remove(&entry);
                continue;
            };
            let Some(load) = state.occupancy.sizes().load_of(cycle.graph.template(key.task).request) else {
                state.ready.remove(&entry);
                state.oversized.push(key);
                continue;
            };
            if is_lingering || self.limits.park_if_full(cycle, rank, key) {
                state.ready.remove(&entry);
                continue;
            }
            let placed = self.place(pool, key, IDLE, (bidding.load + load).within(capacity));
            let standing = self.batch(pool).standings.get(&placed.bid.key);
            let yields = self.plan.protected_from(cycle, key, self.now, |key| self.cycle(key)).is_some();
            let (is_made, is_settled) = (standing.is_some(), standing.is_some_and(|it| it.is_settled()));
            if yields || !self.takes_work_of(pool, placed.bid.user.as_ref()) || self.waits_for_counts(key) {
                passed_over += 1;
            } else if is_settled {
                self.pools[pool.index()].ready.remove(&entry);
                self.batch_mut(pool).claimed = Some(placed.bid);
                self.start_task(key, pool, NodeSet::default());
                (bidding.load, started) = (bidding.load + load, true);
            } else if (is_made || (bidding.load + load).within(capacity + capacity))
                && self.limits.promise(&self.cycles[&key.cycle], key.task, &mut bidding.promised)
            {
                bidding.load += load;
                bidding.placed.push((key, placed));
            } else {
                passed_over += 1;
            }
        }
        started
    }

    /// A bid that has been made keeps its terms. Its key changes with whatever would need other nodes.
    pub(super) fn place(&self, pool: PoolId, key: TaskKey, idle: Span, fits: bool) -> Placed {
        let cycle = &self.cycles[&key.cycle];
        let (template, user) = (cycle.graph.template(key.task), cycle.workflow.runs_as.get());
        let terms = (
            template.request.to_string(),
            template.time_limit,
            template.is_fallback,
            template.directives(),
            user,
        );
        let name = cycle.task_ref(key.task).to_string();
        let tries = cycle.task(key.task).tries;
        let bid_key = format!("{name} {tries} {:x}", FxBuildHasher.hash_one((terms, cycle.research)));
        if let Some(made) = self.batch(pool).tasks.get(&key).filter(|made| *made.bid.key == *bid_key) {
            return Placed { bid: made.bid.clone(), is_sample: made.is_sample };
        }
        let runtime = Some(cycle.runtime(key.task)).filter(|runtime| runtime.founded);
        let ample = runtime.map(|runtime| (runtime.late * LEEWAY.0).max(runtime.late + LEEWAY.1));
        let bid = Bid {
            key: bid_key.into(),
            name: name.into(),
            job: None,
            user: user.cloned(),
            request: template.request,
            length: template.time_limit.or(ample).map(|length| length + template.grace),
            idle,
            directives: template.directives().to_vec(),
            planned: !cycle.research,
            evictable: cycle.research,
            is_errand: false,
        };
        Placed { bid: Arc::new(bid), is_sample: fits }
    }

    pub(super) fn takes_work_of(&self, pool: PoolId, user: Option<&Arc<str>>) -> bool {
        self.node(self.batch(pool).bridge).only_for.as_ref().zip(user).is_none_or(|(only, user)| only == user)
    }

    /// The order among the jobs that are in the batch queue is the batch system's to decide.
    fn bid_for_jobs(&mut self, pool: PoolId) {
        let made = std::mem::take(&mut self.batch_mut(pool).jobs);
        let queue = std::mem::take(&mut self.pools[pool.index()].queue);
        let may_start = |id: JobId| queue.get(id).is_some_and(|queued| self.may_start(pool, queued));
        let is_current = |id: JobId, bid: &Bid| may_start(id) && *bid.key == self.job_key(id);
        let mut bids: BTreeMap<JobId, Arc<Bid>> =
            made.into_iter().filter(|(id, bid)| is_current(*id, bid)).collect();
        let settled = |bid: &Bid| self.batch(pool).standings.get(&bid.key).is_some_and(|it| it.is_settled());
        let mut granted: Vec<JobId> =
            bids.iter().filter(|(_, bid)| settled(bid)).map(|(&id, _)| id).collect();
        for queued in self.turns(pool, &queue).in_order().take(2 * MOST_JOBS) {
            if bids.len() >= MOST_JOBS + granted.len() {
                break;
            }
            let spec = &self.jobs[&queued.id].spec;
            if bids.contains_key(&queued.id) || !self.may_start(pool, queued) {
                continue;
            }
            let bid = Bid {
                key: self.job_key(queued.id).into(),
                name: spec.name.clone(),
                job: Some(queued.id),
                user: Some(spec.user.clone()),
                request: queued.request,
                length: Some(queued.length),
                idle: IDLE,
                directives: Vec::new(),
                planned: false,
                evictable: spec.eviction != Eviction::None,
                is_errand: false,
            };
            granted.extend(settled(&bid).then_some(queued.id));
            bids.insert(queued.id, Arc::new(bid));
        }
        self.pools[pool.index()].queue = queue;
        for id in granted {
            let bid = bids.remove(&id);
            if self.pools[pool.index()].queue.get(id).is_some_and(|queued| self.may_start(pool, queued)) {
                self.pools[pool.index()].queue.remove(id);
                self.batch_mut(pool).claimed = bid;
                self.start_job(id, pool, NodeSet::default(), Admission::InTurn, Standing::Secure);
            }
        }
        self.batch_mut(pool).jobs = bids;
    }

    fn may_start(&self, pool: PoolId, queued: &Queued) -> bool {
        let spec = &self.jobs[&queued.id].spec;
        self.takes_work_of(pool, Some(&spec.user))
            && self.within_quota(pool, queued)
            && self.research_lacks(&spec.counts, self.now, queued.length).is_none()
    }

    /// As a task's, it changes with whatever the batch system would have to be asked again.
    fn job_key(&self, id: JobId) -> String {
        let job = &self.jobs[&id];
        let terms = (job.spec.request.to_string(), job.spec.time_limit, job.spec.eviction != Eviction::None);
        format!("job {id} {} {} {:x}", job.tries, job.submitted.millis(), FxBuildHasher.hash_one(terms))
    }
}

impl Bidding {
    pub fn is_full(&self) -> bool {
        self.placed.len() >= MOST_TASKS
    }
}
