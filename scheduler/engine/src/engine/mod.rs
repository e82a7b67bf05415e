//! The engine's state, and its three doors: events, commands and `decide`.

pub(crate) mod accounts;
mod adoption;
mod amendments;
mod arrays;
mod attempts;
pub(crate) mod batch;
mod bookings;
pub(crate) mod branches;
mod calendar;
pub(crate) mod counts;
mod cycles;
mod dependencies;
mod editions;
mod fairness;
mod fallbacks;
mod fencing;
pub(crate) mod group;
mod health;
mod inputs;
mod jobs;
mod limits;
mod links;
mod members;
mod nodes;
mod orders;
mod planning;
mod restore;
mod submissions;
mod tasks;
mod whereabouts;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::sync::Arc;

use isotach_workflow::{DEFAULT_POOL, GateIx, Span, Time};
use rustc_hash::FxHashMap;

use calendar::Calendar;
use fallbacks::Fallbacks;
use fencing::Silence;
use health::Health;
use limits::Limits;
use links::Links;
use planning::Planning;

use crate::dispatch::Jobs;
use crate::fairness::Ledger;
use crate::history::History;
use crate::pool::Pool;
use crate::{
    Attempt, AttemptId, Booking, Command, Cycle, CycleKey, Effect, Event, InputKey, Job, JobId, Node, NodeId,
    NodeSet, Note, Plan, PoolId, Record, Refusal, Reply, Settings, Start, TaskKey,
};

pub struct Engine {
    pub(crate) settings: Settings,
    pub(crate) now: Time,
    effects: Vec<Effect>,
    timers: BinaryHeap<Reverse<(Time, Timer)>>,

    calendars: Vec<Calendar>,
    calendars_due: Time,
    pub(crate) cycles: BTreeMap<CycleKey, Arc<Cycle>>,
    /// Cycles with changes that have not been acted on.
    unsettled: Vec<CycleKey>,
    versions: u64,
    links: Links,
    pub(crate) limits: Limits,
    holdings: Arc<counts::Holdings>,
    /// `N of` needs that have their quorum and wait for the rest.
    quorums: Vec<(CycleKey, GateIx)>,
    quorums_due: Time,
    fallbacks: Fallbacks,

    pub(crate) nodes: Arc<Vec<Node>>,
    /// The nodes that run only one account's work, by that account.
    pub(crate) confined: BTreeMap<Arc<str>, crate::NodeSet>,
    node_ids: FxHashMap<Arc<str>, NodeId>,
    connected: usize,
    silences: BTreeMap<NodeId, Silence>,
    next_silence: u64,
    health: Health,
    moves: group::Moves,
    pub(crate) pools: Vec<Pool>,
    pub(crate) pool_names: Arc<Vec<Arc<str>>>,
    pub(crate) bookings: Arc<Vec<Booking>>,
    /// For each booking, the nodes that it has.
    pub(crate) booked: Vec<(PoolId, NodeSet)>,

    pub(crate) attempts: BTreeMap<AttemptId, Attempt>,
    whereabouts: whereabouts::Whereabouts,
    /// Attempts that no longer count, but may still have processes. Their work is not tried again beside them.
    lingering: BTreeSet<AttemptId>,
    /// Of the attempts that have spread beyond their first node.
    branches: BTreeMap<AttemptId, branches::Branches>,
    next_attempt: AttemptId,
    pub(crate) jobs: BTreeMap<JobId, Job>,
    next_job: JobId,

    ledger: Ledger,
    /// A job has started or ended under quotas since the last pass.
    quotas_moved: bool,
    followers: dependencies::Followers,
    arrays: arrays::Arrays,

    pub(crate) memory: crate::memory::Memory,
    pub(crate) history: History,
    history_saved: Time,
    pub(crate) plan: Arc<Plan>,
    pub(crate) planning: Planning,
    recovering: bool,
    halted: bool,
}

/// A timer is not cancelled: when it fires, it checks that it still applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    CutOff(InputKey),
    Retry(TaskKey),
    Expiry(CycleKey),
    Clock(CycleKey),
    Silence(NodeId),
    Job(JobId),
}

/// Learned times are written at most this often.
const HISTORY_PAUSE: Span = Span::SECOND;

impl Engine {
    pub fn new(settings: Settings, start: Start) -> Engine {
        let mut engine = Engine {
            holdings: Arc::new(counts::Holdings::new(settings.counts.clone())),
            settings,
            now: Time::MIN,
            effects: Vec::new(),
            timers: BinaryHeap::new(),
            calendars: Vec::new(),
            calendars_due: Time::NEVER,
            cycles: BTreeMap::new(),
            unsettled: Vec::new(),
            versions: 0,
            links: Links::default(),
            limits: Limits::default(),
            quorums: Vec::new(),
            quorums_due: Time::NEVER,
            fallbacks: Fallbacks::default(),
            nodes: Arc::default(),
            confined: BTreeMap::new(),
            node_ids: FxHashMap::default(),
            connected: 0,
            silences: BTreeMap::new(),
            next_silence: 0,
            health: Health::default(),
            moves: group::Moves::default(),
            pools: vec![Pool::default()],
            pool_names: Arc::new(vec![DEFAULT_POOL.into()]),
            bookings: Arc::default(),
            booked: Vec::new(),
            attempts: BTreeMap::new(),
            whereabouts: Default::default(),
            lingering: BTreeSet::new(),
            branches: BTreeMap::new(),
            next_attempt: AttemptId { incarnation: start.incarnation, serial: 1 },
            jobs: BTreeMap::new(),
            next_job: start.next_job,
            ledger: Ledger::default(),
            quotas_moved: false,
            followers: Default::default(),
            arrays: Default::default(),
            memory: Default::default(),
            history: History::default(),
            history_saved: Time::MIN,
            plan: Arc::default(),
            planning: Planning::default(),
            recovering: start.may_have_lost_writes,
            halted: false,
        };
        // Jobs that wait before a pool's first node joins must know of it.
        for pool in &engine.settings.group.clone().pools {
            engine.pool_or_new(Some(&pool.name));
        }
        engine
    }

    /// Takes in one fact. `now` never runs backwards.
    pub fn handle(&mut self, now: Time, event: Event) {
        self.now = now;
        match event {
            Event::NodeJoined { node, holds } => self.node_joined(node, holds),
            Event::NodeConfined { node, account } => self.confine(node, account),
            Event::NodeChecked { node, fault } => self.node_checked(node, fault),
            Event::Measured { node, reading } => self.measured(node, reading),
            Event::NodeSilent { node } => self.node_silent(node),
            Event::FenceEnded { node, silence, result } => self.fence_ended(node, silence, result),
            Event::ClockJumped { by } => self.clock_jumped(by),
            Event::Reported { node, attempt, report } => self.reported(node, attempt, report),
            Event::Sighted { input, sighting } => self.sighted(input, sighting),
            Event::Recalled { cycle, records } => self.recalled(cycle, &records),
            Event::Surveyed { node, survey } => self.surveyed(node, *survey),
            Event::BidsStand { node, standings } => self.bids_stand(node, standings),
            Event::Planned(plan) => self.accept_plan(plan),
        }
    }

    pub fn command(&mut self, now: Time, command: Command) -> Result<Reply, Refusal> {
        self.now = now;
        match command {
            Command::Load { workflow, scheduled } => self.load(workflow, scheduled),
            Command::StartCycle { workflow, time, cold_start } => {
                return self.start_cycle(workflow, time, cold_start).map(Reply::Cycle);
            }
            Command::Operate(order) => return self.operate(&order).map(Reply::Touched),
            Command::Announce { workflow, time, input, correction } => {
                return self.announce(workflow, time, input, correction).map(|it| Reply::Touched(vec![it]));
            }
            Command::Submit(spec) => return self.submit(spec).map(Reply::Job),
            Command::SubmitTied(asked) => return self.submit_tied(*asked).map(Reply::Job),
            Command::Amend(job, amendment) => self.amend(job, &amendment)?,
            Command::Cancel(job) => self.cancel(job)?,
            Command::Drain { node, reason } => self.set_drained(&node, Some(reason))?,
            Command::Resume { node } => self.set_drained(&node, None)?,
            Command::Fence { node } => self.fence_named(&node)?,
            Command::PoweredOff { node, asked } => self.powered_off(&node, asked)?,
            Command::Switch(order) => self.order_switch(&order)?,
            Command::Book(booking) => self.book(booking)?,
            Command::Unbook { name } => self.unbook(name)?,
            Command::SetRules(rules) => self.set_rules(rules)?,
            Command::SetUrgency { job, percent } => self.set_urgency(job, percent)?,
            Command::Halt => self.halt(),
        }
        Ok(Reply::Done)
    }

    /// Acts once on everything handled since the last call.
    pub fn decide(&mut self, now: Time) -> Vec<Effect> {
        self.advance(now);
        self.dispatch(Jobs::Paced);
        self.balance();
        self.finish()
    }

    /// For drivers on a virtual clock: as [`decide`](Self::decide), making each plan as soon as it is wanted.
    pub fn decide_and_plan(&mut self, now: Time) -> Vec<Effect> {
        loop {
            self.advance(now);
            self.dispatch(Jobs::Never);
            if !self.wants_plan() {
                break;
            }
            let plan = crate::plan(&self.snapshot_for_plan(now));
            self.accept_plan(Arc::new(plan));
        }
        self.dispatch(Jobs::Always);
        self.balance();
        self.finish()
    }

    /// When `decide` is due even if nothing else happens.
    pub fn next_wake(&self) -> Option<Time> {
        let unsaved = self.settings.keeps_records && self.history.has_unsaved();
        let wakes = [
            self.timers.peek().map(|&Reverse((at, _))| at),
            Some(self.calendars_due),
            Some(self.quorums_due),
            Some(self.fallbacks.due),
            self.quotas_due(),
            self.moves.due(),
            Some(self.planning.due).filter(|&due| due > self.now),
            unsaved.then(|| self.history_saved + HISTORY_PAUSE),
        ];
        let pools = self.pools.iter().map(|pool| pool.wake);
        wakes.into_iter().chain(pools).flatten().min().filter(|&wake| wake < Time::NEVER)
    }

    /// An ended cycle stays for a while, and is then only in the store.
    pub fn cycle(&self, key: CycleKey) -> Option<&Cycle> {
        self.cycles.get(&key).map(|cycle| &**cycle)
    }

    pub fn cycles(&self) -> impl Iterator<Item = &Cycle> {
        self.cycles.values().map(|cycle| &**cycle)
    }

    /// Those whose nodes are not yet free.
    pub fn attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts.values()
    }

    pub fn attempt(&self, id: AttemptId) -> Option<&Attempt> {
        self.attempts.get(&id)
    }

    /// Whether launches wait for every known node to report or be fenced.
    pub fn is_recovering(&self) -> bool {
        self.recovering
    }

    fn may_launch(&self) -> bool {
        !self.halted && !self.recovering
    }

    /// Brings cycles and tasks up to `now`.
    fn advance(&mut self, now: Time) {
        self.now = now;
        while let Some(&Reverse((at, timer))) = self.timers.peek().filter(|next| next.0.0 <= now) {
            self.timers.pop();
            match timer {
                Timer::CutOff(input) => self.cutoff_due(input),
                Timer::Retry(task) => self.retry_due(task),
                Timer::Expiry(cycle) => self.expiry_due(cycle),
                Timer::Clock(cycle) => self.clock_due(cycle, at),
                Timer::Silence(node) => self.review_silence(node),
                Timer::Job(job) => self.queue_if_waiting(job),
            }
        }
        self.end_recovery_if_complete();
        self.settle_jobs();
        self.settle();
        while self.calendars_due <= now || self.quorums_due <= now {
            self.follow_calendars();
            self.review_quorums();
            self.settle();
        }
        self.review_moves();
        self.review_fallbacks();
    }

    /// A task's start can make others ready, so this goes round until nothing more changes.
    fn dispatch(&mut self, jobs: Jobs) {
        if !self.may_launch() {
            return self.pools.iter_mut().for_each(|pool| pool.wake = None);
        }
        for pool in (0..self.pools.len() as u16).map(PoolId) {
            let state = &mut self.pools[pool.index()];
            state.stirred |= state.wake.is_some_and(|wake| wake <= self.now);
            state.queue.keep_lanes(self.ledger.steers());
        }
        self.review_quotas();
        let mut again = true;
        while again {
            again = false;
            self.release_from_limits();
            for pool in (0..self.pools.len() as u16).map(PoolId) {
                if self.pools[pool.index()].stirred {
                    again |= match self.pools[pool.index()].batch {
                        Some(_) => self.bid(pool),
                        None => crate::dispatch::pass(self, pool, jobs),
                    };
                }
            }
            self.settle();
            again |= self.review_quotas();
            again |= self.settle_jobs();
        }
    }

    fn finish(&mut self) -> Vec<Effect> {
        if self.now >= self.history_saved + HISTORY_PAUSE {
            self.save_history();
        }
        std::mem::take(&mut self.effects)
    }

    fn save_history(&mut self) {
        if self.settings.keeps_records && self.history.has_unsaved() {
            self.history_saved = self.now;
            let learned = self.history.take_unsaved().into_iter();
            self.effects
                .extend(learned.map(|(subject, samples)| Effect::Save(Record::Learned { subject, samples })));
        }
    }

    /// `record` is called only if records are kept.
    fn save(&mut self, record: impl FnOnce(&Engine) -> Record) {
        if self.settings.keeps_records {
            let record = record(self);
            self.effects.push(Effect::Save(record));
        }
    }

    fn note(&mut self, note: Note) {
        self.effects.push(Effect::Note(note));
    }

    fn stir_all(&mut self) {
        self.pools.iter_mut().for_each(|pool| pool.stirred = true);
    }

    fn set_timer(&mut self, at: Time, timer: Timer) {
        self.timers.push(Reverse((at, timer)));
    }

    fn pool_id(&self, name: Option<&str>) -> Option<PoolId> {
        let Some(name) = name else { return Some(PoolId::DEFAULT) };
        self.pool_names.iter().position(|own| **own == *name).map(|index| PoolId(index as u16))
    }

    /// Work may name a pool before any node has joined it.
    pub(crate) fn pool_or_new(&mut self, name: Option<&Arc<str>>) -> PoolId {
        self.pool_id(name.map(|name| &**name)).unwrap_or_else(|| {
            Arc::make_mut(&mut self.pool_names).extend(name.cloned());
            self.pools.push(Pool::default());
            self.planning.sizes_changed();
            PoolId(self.pools.len() as u16 - 1)
        })
    }
}
