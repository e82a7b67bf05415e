//! A cluster, its store and its data feeds, around one engine.
//!
//! Times are written `HH:MM` or `HH:MM:SS` from midnight on New Year's Eve, and hours may pass 24. Work is
//! named `forecast` or, to pick one cycle's, `06:00 forecast`.

mod batch;
mod cluster;
mod operator;
mod store;
mod work;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

pub use isotach_engine::*;
pub use isotach_workflow::{Amount, Request, Span, Time, Workflow};
pub use operator::RERUN;
pub use work::{Act, JobPlan, Run, fails_after, job, takes};

pub use batch::BatchSystem;
use cluster::Host;
use store::Store;

const NEW_YEARS_EVE: Time = Time::from_secs(1_798_675_200);
pub const NODE: Amount = Amount { cores: 8, memory_mib: 8192, ..Amount::NONE };

pub fn span(text: &str) -> Span {
    text.parse().unwrap()
}

pub fn at(clock: &str) -> Time {
    let parts = clock.split(':').zip([3600, 60, 1]);
    NEW_YEARS_EVE + Span::from_secs(parts.map(|(part, unit)| part.parse::<i64>().unwrap() * unit).sum())
}

pub fn times<const N: usize>(clocks: [&str; N]) -> [Time; N] {
    clocks.map(at)
}

enum Happening {
    Progress(AttemptId, Report),
    Answer(Event),
    /// The batch system looks at its queue.
    Grants,
}

pub struct World {
    pub engine: Engine,
    pub now: Time,
    pub notes: Vec<Note>,
    /// Every launch, in order.
    pub runs: Vec<Run>,
    /// Every call of the fence command, for the test to answer.
    pub fence_orders: Vec<(NodeId, u64)>,
    pub settings: Settings,
    pub batch: BatchSystem,
    incarnation: u64,
    is_up: bool,
    workflows: Vec<Arc<Workflow>>,
    store: Store,
    hosts: BTreeMap<String, Host>,
    acts: BTreeMap<String, Vec<Act>>,
    arrivals: BTreeMap<String, Span>,
    agenda: BTreeMap<(Time, usize), Happening>,
    scheduled: usize,
}

impl World {
    /// The nodes are `n0`, `n1` and so on.
    pub fn with_nodes(count: u32) -> World {
        World::with_settings(count, Settings::default())
    }

    pub fn with_settings(count: u32, settings: Settings) -> World {
        let mut world = World {
            engine: Engine::new(settings.clone(), Start::default()),
            now: NEW_YEARS_EVE,
            notes: Vec::new(),
            runs: Vec::new(),
            fence_orders: Vec::new(),
            batch: BatchSystem::default(),
            settings,
            incarnation: 1,
            is_up: true,
            workflows: Vec::new(),
            store: Store::default(),
            hosts: BTreeMap::new(),
            acts: BTreeMap::new(),
            arrivals: BTreeMap::new(),
            agenda: BTreeMap::new(),
            scheduled: 0,
        };
        (0..count).for_each(|index| world.add_node(&format!("n{index}"), NODE));
        world
    }

    /// Loads a workflow, or a new edition of one. `{~` opens a task whose script does not matter.
    pub fn load(&mut self, yaml: &str) {
        let text = dedent(yaml).replace("{~", "{run: x,");
        let loaded = Workflow::parse(Path::new("test.yaml"), &text).unwrap_or_else(|why| panic!("{why}"));
        let workflow = Arc::new(loaded.workflow);
        self.workflows.retain(|other| other.name != workflow.name);
        self.workflows.push(workflow.clone());
        self.order(Command::Load { workflow, scheduled: true });
    }

    /// Loads a workflow and opens its cycle of midnight.
    pub fn start(&mut self, yaml: &str) {
        self.load(yaml);
        self.start_cycle("00:00", false);
    }

    /// Of the workflow that was loaded last.
    pub fn start_cycle(&mut self, clock: &str, cold_start: bool) {
        let workflow = self.workflows.last().unwrap().name.clone();
        self.order(Command::StartCycle { workflow, time: at(clock), cold_start });
    }

    /// What each try of a task does; the last act repeats. Otherwise it succeeds after its `runtime`.
    /// `on_n0` scripts all that runs on that node.
    pub fn script(&mut self, name: &str, acts: impl Into<Vec<Act>>) {
        self.acts.insert(name.to_owned(), acts.into());
    }

    /// How long after its cycle's time an input comes. Otherwise it never does.
    pub fn arrives(&mut self, name: &str, after: &str) {
        self.arrivals.insert(name.to_owned(), span(after));
    }

    pub fn submit(&mut self, job: JobPlan) -> JobId {
        self.script(&job.spec.name, [job.act]);
        match self.order(Command::Submit(job.spec)) {
            Reply::Job(id) => id,
            other => panic!("{other:?} names no job"),
        }
    }

    pub fn order(&mut self, command: Command) -> Reply {
        self.try_order(command).unwrap()
    }

    pub fn try_order(&mut self, command: Command) -> Result<Reply, Refusal> {
        self.store.owes_sync = true;
        self.engine.command(self.now, command)
    }

    pub fn run_until(&mut self, clock: &str) {
        let (until, mut rounds_at_this_time) = (at(clock), 0);
        loop {
            while let Some(entry) = self.agenda.first_entry().filter(|entry| entry.key().0 <= self.now) {
                match entry.remove() {
                    Happening::Progress(attempt, report) => self.progress(attempt, report),
                    Happening::Grants => self.tell_standings(),
                    Happening::Answer(event) => self.engine.handle(self.now, event),
                }
            }
            if self.is_up {
                self.take_turn();
            }
            let due = self.agenda.first_key_value().map(|(&(due, _), _)| due);
            let next = due.into_iter().chain(self.engine.next_wake().filter(|_| self.is_up)).min();
            let Some(next) = next.filter(|&next| next <= until) else { break };
            rounds_at_this_time = if next > self.now { 0 } else { rounds_at_this_time + 1 };
            assert!(rounds_at_this_time < 1000, "the engine spins at {}", self.now);
            self.now = self.now.max(next);
        }
        self.now = until;
    }

    /// Nothing that the engine asks for is answered yet.
    pub fn take_turn(&mut self) {
        let effects = self.engine.decide_and_plan(self.now);
        self.carry_out(effects);
    }

    fn carry_out(&mut self, effects: Vec<Effect>) {
        for effect in effects {
            match effect {
                Effect::Save(record) => self.store.save(record),
                Effect::Launch(launch) => self.launch(launch),
                Effect::Stop { attempt, grace, .. } => self.stop(attempt, grace),
                Effect::Forget { attempt, .. } => self.store.to_forget.push(attempt),
                Effect::Fence { node, silence, .. } => self.fence_orders.push((node, silence)),
                Effect::Watch { input, .. } => {
                    if let Some(at) = self.arrival(&input) {
                        let sighting = Sighting::Arrived { at };
                        self.schedule(at, Happening::Answer(Event::Sighted { input: input.key, sighting }));
                    }
                }
                Effect::LastLook(input) => {
                    let sighting = Sighting::Absent("no such file".to_owned());
                    self.schedule(self.now, Happening::Answer(Event::Sighted { input, sighting }));
                }
                Effect::Ask { wants, .. } => self.take_wants(*wants),
                Effect::Unwatch(_) => {}
                Effect::Recall { cycle, workflow } => {
                    let records = self.store.cycle(&workflow, cycle.time);
                    self.schedule(self.now, Happening::Answer(Event::Recalled { cycle, records }));
                }
                Effect::Note(note) => self.notes.push(note),
            }
        }
        if self.store.owes_sync {
            self.sync();
        }
    }

    fn arrival(&self, input: &InputRef) -> Option<Time> {
        let cycle = input.key.cycle.time;
        Some(cycle + *look_up(&self.arrivals, Some(cycle), &input.name())?)
    }

    fn schedule(&mut self, due: Time, happening: Happening) {
        self.scheduled += 1;
        self.agenda.insert((due.max(self.now), self.scheduled), happening);
    }

    pub fn runs_of(&self, name: &str) -> Vec<&Run> {
        let (cycle, name) = split(name);
        self.runs.iter().filter(|run| run.name == name && (cycle.is_none() || run.cycle == cycle)).collect()
    }

    pub fn starts_of(&self, name: &str) -> Vec<Time> {
        self.runs_of(name).iter().map(|run| run.start).collect()
    }

    /// The one launch of this work.
    #[track_caller]
    pub fn run_of(&self, name: &str) -> &Run {
        match self.runs_of(name)[..] {
            [run] => run,
            ref runs => panic!("`{name}` ran {} times in {:#?}", runs.len(), self.runs),
        }
    }

    #[track_caller]
    pub fn start_of(&self, name: &str) -> Time {
        self.run_of(name).start
    }

    /// The task in the earliest cycle in memory that has one of this name.
    #[track_caller]
    pub fn key_of(&self, name: &str) -> TaskKey {
        let (time, name) = split(name);
        let cycles = self.snapshot().cycles.into_iter();
        let mut cycles = cycles.filter(|cycle| time.is_none_or(|time| time == cycle.key.time));
        cycles.find_map(|cycle| Some(cycle.key.task(cycle.graph.find_task(name)?))).expect("no such task")
    }

    #[track_caller]
    pub fn cycle_of(&self, name: &str) -> &Cycle {
        self.engine.cycle(self.key_of(name).cycle).unwrap()
    }

    #[track_caller]
    pub fn state_of(&self, name: &str) -> TaskState {
        self.cycle_of(name).task(self.key_of(name).task).state
    }

    #[track_caller]
    pub fn slot_of(&self, name: &str) -> Slot {
        self.snapshot().plan.task(self.key_of(name)).expect("it is not planned")
    }

    #[track_caller]
    pub fn why(&self, name: &str) -> String {
        self.snapshot().waiting(self.key_of(name)).expect("it is not waiting").to_string()
    }

    #[track_caller]
    pub fn prospect_of(&self, name: &str) -> Prospect {
        self.snapshot().prospect(self.key_of(name)).expect("it has no deadline")
    }

    pub fn nodes_reserved_at(&self, clock: &str) -> u32 {
        let steps = self.snapshot().plan.reserved(PoolId::DEFAULT);
        steps.iter().rfind(|step| step.from <= at(clock)).map_or(0, |step| step.nodes)
    }

    pub fn snapshot(&self) -> Snapshot {
        self.engine.snapshot(self.now)
    }

    /// Each cycle that has opened, and whether as a cold start.
    pub fn openings(&self) -> Vec<(Time, bool)> {
        self.noted(|note| match note {
            Note::CycleOpened { cycle, cold_start, .. } => Some((cycle.time, *cold_start)),
            _ => None,
        })
    }

    pub fn endings(&self) -> Vec<CycleEnd> {
        self.noted(|note| if let Note::CycleEnded { end, .. } = note { Some(*end) } else { None })
    }

    pub fn stalls(&self) -> Vec<Time> {
        self.noted(|note| if let Note::CycleStalled { cycle, .. } = note { Some(cycle.time) } else { None })
    }

    pub fn news_of(&self, name: &str) -> Vec<NodeNews> {
        self.noted(|note| match note {
            Note::Node { node, news } if **node == *name => Some(news.clone()),
            _ => None,
        })
    }

    pub fn noted<T>(&self, pick: impl Fn(&Note) -> Option<T>) -> Vec<T> {
        self.notes.iter().filter_map(pick).collect()
    }
}

fn split(name: &str) -> (Option<Time>, &str) {
    name.split_once(' ').map_or((None, name), |(clock, name)| (Some(at(clock)), name))
}

/// An entry for this very cycle wins over one for all.
fn look_up<'a, T>(table: &'a BTreeMap<String, T>, cycle: Option<Time>, name: &str) -> Option<&'a T> {
    let own = table.iter().find(|(key, _)| split(key) == (cycle, name));
    own.map(|(_, value)| value).or_else(|| table.get(name))
}

fn dedent(text: &str) -> String {
    let lines = || text.lines().filter(|line| !line.trim().is_empty());
    let margin = lines().map(|line| line.len() - line.trim_start().len()).min().unwrap_or(0);
    lines().map(|line| format!("{}\n", &line[margin..])).collect()
}
