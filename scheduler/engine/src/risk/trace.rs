//! Where a task's delay comes from.
//!
//! One pass joins what has happened to a typical future. Each task follows the need that is the last to hold,
//! through other cycles too, and keeps the greatest loss of time on that chain.

use std::borrow::Cow;

use isotach_workflow::{
    Fact, Gate, GateIx, InputIx, InputSignal, OutsideIx, Signal, Span, Step, TaskIx, Time,
};
use rustc_hash::FxHashMap;

use crate::cycle::{Link, Truth};
use crate::plan::Played;
use crate::{Cycle, CycleKey, InputKey, InputState, Phase, Snapshot, TaskKey, TaskState};

/// The loss to something that only an operator can put right.
pub(super) const FOR_EVER: Span = Span::from_secs(1 << 32);
/// With fewer samples, chances lean on what was declared.
const ENOUGH_SAMPLES: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    Input(InputKey),
    /// With how long it takes.
    Slow(TaskKey, Span),
    Failed(TaskKey),
    Dropped(TaskKey),
    Queued(TaskKey),
    /// `None` until the pass reaches the task that has this need.
    Held(Option<TaskKey>),
    Link(CycleKey, OutsideIx),
    OpenedLate(CycleKey),
}

/// A task or an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item {
    Task(TaskKey),
    Input(InputKey),
}

#[derive(Clone, Copy)]
pub(super) struct Chain {
    pub at: Time,
    pub worst: Option<(Span, Fault)>,
    /// To all faults on the chain.
    pub lost: Span,
    /// The first thing on the chain that is still to happen.
    pub front: Option<Item>,
    pub doubts: Doubts,
}

/// Of all that is still to happen before something, on its chain or not.
#[derive(Clone, Copy, Default)]
pub(super) struct Doubts {
    pub short_history: bool,
    pub falls_back: bool,
    pub unheard: Option<TaskKey>,
    /// The task that fails most often, with the share of its tries.
    pub unreliable: Option<(f32, TaskKey)>,
}

/// For each task, up to its start.
pub(super) type Starts = FxHashMap<CycleKey, Vec<Chain>>;

pub(super) struct Tracer<'a> {
    snapshot: &'a Snapshot,
    /// The rehearsed cycles, which hold the typical draw.
    typical: FxHashMap<CycleKey, (&'a Cycle, &'a Played)>,
    starts: Cow<'a, Starts>,
}

impl Chain {
    fn at(at: Time) -> Chain {
        Chain { at, worst: None, lost: Span::ZERO, front: None, doubts: Doubts::default() }
    }

    fn losing(mut self, loss: Span, fault: Fault) -> Chain {
        let loss = loss.min(FOR_EVER);
        if loss > self.worst.map_or(Span::ZERO, |(worst, _)| worst) {
            self.worst = Some((loss, fault));
        }
        Chain { lost: (self.lost + loss.max(Span::ZERO)).min(FOR_EVER), ..self }
    }

    pub fn is_blocked(&self) -> bool {
        self.lost >= FOR_EVER
    }

    /// The one that makes `count` of them hold.
    fn deciding(count: usize, chains: &mut [Chain]) -> Chain {
        if count == 0 || count > chains.len() {
            return Chain::at(if count == 0 { Time::MIN } else { Time::NEVER });
        }
        let doubts = chains.iter().fold(Doubts::default(), |all, chain| all.join(chain.doubts));
        let (_, &mut chain, later) =
            chains.select_nth_unstable_by_key(count - 1, |chain| (chain.at, chain.lost));
        let blocked = later.iter().find(|other| chain.at >= Time::NEVER && other.is_blocked());
        Chain { doubts, ..*blocked.filter(|_| !chain.is_blocked()).unwrap_or(&chain) }
    }
}

impl Doubts {
    fn join(self, other: Doubts) -> Doubts {
        Doubts {
            short_history: self.short_history || other.short_history,
            falls_back: self.falls_back || other.falls_back,
            unheard: self.unheard.or(other.unheard),
            unreliable: if other.unreliable > self.unreliable { other.unreliable } else { self.unreliable },
        }
    }
}

impl<'a> Tracer<'a> {
    pub fn new(snapshot: &'a Snapshot, typical: impl Iterator<Item = (&'a Cycle, &'a Played)>) -> Tracer<'a> {
        let typical: FxHashMap<_, _> = typical.map(|pair| (pair.0.key, pair)).collect();
        let mut keys: Vec<CycleKey> = typical.keys().copied().collect();
        keys.sort_unstable_by_key(|key| (key.time, key.workflow));
        let mut tracer = Tracer { snapshot, typical, starts: Cow::default() };
        keys.into_iter().for_each(|key| tracer.trace(key));
        tracer
    }

    /// As it was when it gave up these `starts`.
    pub fn with_starts(
        snapshot: &'a Snapshot,
        typical: impl Iterator<Item = (&'a Cycle, &'a Played)>,
        starts: &'a Starts,
    ) -> Tracer<'a> {
        Tracer {
            snapshot,
            typical: typical.map(|pair| (pair.0.key, pair)).collect(),
            starts: Cow::Borrowed(starts),
        }
    }

    pub fn into_starts(self) -> Starts {
        self.starts.into_owned()
    }

    /// Up to the task's success.
    pub fn chain(&self, key: TaskKey) -> Option<Chain> {
        let starts = self.starts.get(&key.cycle)?;
        Some(self.fact(self.cycle(key.cycle)?, starts, Fact::Task(key.task, Signal::Succeeded)))
    }

    pub fn start(&self, key: TaskKey) -> Option<Time> {
        Some(self.starts.get(&key.cycle)?.get(key.task.index())?.at).filter(|&at| at < Time::NEVER)
    }

    fn cycle(&self, key: CycleKey) -> Option<&'a Cycle> {
        self.typical.get(&key).map(|&(cycle, _)| cycle).or_else(|| self.snapshot.cycle(key))
    }

    fn trace(&mut self, key: CycleKey) {
        let Some(cycle) = self.cycle(key).filter(|_| !self.starts.contains_key(&key)) else { return };
        // Marks it as begun, since two cycles may need each other.
        self.starts.to_mut().insert(key, Vec::new());
        if self.typical.contains_key(&key) {
            cycle.links.iter().filter_map(Link::target).for_each(|target| self.trace(target));
        }
        let mut starts = vec![Chain::at(Time::NEVER); cycle.graph.tasks.len()];
        let mut gates = vec![Chain::at(Time::NEVER); cycle.graph.gates.len()];
        for &step in &cycle.graph.order {
            match step {
                Step::Gate(gate) => gates[gate.index()] = self.gate(cycle, gate, &starts, &gates),
                Step::Task(task) => starts[task.index()] = self.task_start(cycle, task, &gates),
            }
        }
        self.starts.to_mut().insert(key, starts);
    }

    fn gate(&self, cycle: &Cycle, gate: GateIx, starts: &[Chain], gates: &[Chain]) -> Chain {
        let chain = match &cycle.graph[gate] {
            Gate::Fact(fact) => self.fact(cycle, starts, *fact),
            Gate::Outside(outside) => self.link(cycle, *outside),
            Gate::Wait(wait) => match wait.holds_from(cycle.key.time) {
                Some(Time::NEVER) => Chain::at(Time::NEVER).losing(FOR_EVER, Fault::Held(None)),
                at => Chain::at(at.unwrap_or(Time::NEVER)),
            },
            Gate::AtLeast { count, of } => {
                let mut children: Vec<Chain> = of.iter().map(|child| gates[child.index()]).collect();
                Chain::deciding(*count as usize, &mut children)
            }
            // The wait for stragglers is by choice, and never makes anything late.
            Gate::Patient { quorum, task } => {
                let start = self.start_time(cycle, *task).filter(|&start| start < Time::NEVER);
                Chain {
                    at: gates[quorum.index()].at.max(start.unwrap_or(Time::MIN)),
                    ..gates[quorum.index()]
                }
            }
        };
        match cycle.truth(gate) {
            Truth::Met => Chain { front: None, doubts: Doubts::default(), ..chain },
            _ => chain,
        }
    }

    fn link(&self, cycle: &Cycle, outside: OutsideIx) -> Chain {
        let link = &cycle.links[outside.index()];
        let traced = link.target().and_then(|target| Some((self.cycle(target)?, self.starts.get(&target)?)));
        let chain = match (link, traced) {
            (Link::Bound { selection, .. }, Some((target, starts))) if !starts.is_empty() => {
                let mut facts: Vec<Chain> =
                    selection.facts.iter().map(|&fact| self.fact(target, starts, fact)).collect();
                Chain::deciding(selection.count as usize, &mut facts)
            }
            _ => Chain::at(Time::MIN),
        };
        match cycle.truth(cycle.graph.outside_gate(outside)) {
            Truth::Never => Chain::at(Time::NEVER),
            Truth::Open if link.obstacle().is_some() => {
                Chain { at: Time::NEVER, ..chain }.losing(FOR_EVER, Fault::Link(cycle.key, outside))
            }
            _ => chain,
        }
    }

    fn falls_back(&self, key: TaskKey) -> bool {
        self.typical.get(&key.cycle).is_some_and(|(_, played)| played.falls_back(key.task))
    }

    fn start_time(&self, cycle: &Cycle, task: TaskIx) -> Option<Time> {
        match cycle.task(task) {
            run if run.state.is_final() || run.state == TaskState::Running => run.started(),
            _ => self.typical.get(&cycle.key)?.1.start(task),
        }
    }

    fn task_start(&self, cycle: &Cycle, task: TaskIx, gates: &[Chain]) -> Chain {
        let (key, run) = (cycle.key.task(task), cycle.task(task));
        let marks = cycle.marks(task);
        let mut chain = cycle.graph[task]
            .needs
            .filter(|_| !marks.triggered)
            .map_or(Chain::at(Time::MIN), |gate| gates[gate.index()]);
        if let Some((_, Fault::Held(held @ None))) = &mut chain.worst {
            *held = Some(key);
        }
        let opens =
            if cycle.phase == Phase::Ahead { cycle.key.time.max(self.snapshot.now) } else { cycle.opened_at };
        let begun = run.state != TaskState::Waiting;
        if chain.at < opens || begun && chain.at >= Time::NEVER {
            let held_up = opens - chain.at.max(cycle.key.time);
            let fresh = Chain { doubts: chain.doubts, ..Chain::at(opens) };
            chain = if held_up > Span::SECOND {
                fresh.losing(held_up, Fault::OpenedLate(cycle.key))
            } else {
                fresh
            };
        }
        if !begun && (marks.held || marks.spent) {
            let fault = if marks.held { Fault::Held(Some(key)) } else { Fault::Failed(key) };
            chain = Chain { front: None, ..chain }.losing(FOR_EVER, fault);
        }
        let falls_back = self.falls_back(key);
        let Some(start) = self.start_time(cycle, task).filter(|_| chain.at < Time::NEVER || falls_back)
        else {
            return Chain { at: Time::NEVER, ..chain };
        };
        let has_launched = run.state == TaskState::Running || run.state.is_final();
        let (wait, earlier_tries) = (start - chain.at, run.tries > u16::from(has_launched));
        let awaits_verdict = !begun && cycle.graph[task].skip_if.is_some() && start < Time::NEVER;
        let waits_by_choice = falls_back || awaits_verdict || cycle.graph.template(task).is_fallback;
        if earlier_tries && start < Time::NEVER {
            chain = chain.losing(wait, Fault::Failed(key));
        } else if wait > Span::SECOND && !waits_by_choice {
            // Why it waited is not kept. If an operator has touched it, that is the likelier reason.
            let was_held = has_launched && cycle.was_marked(task);
            chain = chain.losing(wait, if was_held { Fault::Held(Some(key)) } else { Fault::Queued(key) });
        }
        Chain { at: start, ..chain }
    }

    fn fact(&self, cycle: &Cycle, starts: &[Chain], fact: Fact) -> Chain {
        let truth = cycle.truth_of(fact);
        let to_come = match self.typical.get(&cycle.key) {
            Some((_, played)) if truth == Truth::Open => played.holds(cycle, fact, self.snapshot.now),
            _ => Time::NEVER,
        };
        match fact {
            Fact::Input(input, signal) => self.input(cycle, input, signal, truth, to_come),
            Fact::Task(task, signal) => {
                let chain = starts[task.index()];
                match truth {
                    Truth::Met => self.past(cycle, task, signal, chain),
                    _ => self.ahead(cycle, task, signal, chain, to_come),
                }
            }
        }
    }

    fn input(
        &self,
        cycle: &Cycle,
        input: InputIx,
        signal: InputSignal,
        truth: Truth,
        to_come: Time,
    ) -> Chain {
        let (key, template) = (cycle.input_key(input), cycle.graph[input].template.index());
        let estimate = cycle.expected.arrivals[template];
        let usual = cycle.key.time + cycle.graph[input].expected.unwrap_or_default() + estimate.usual;
        let mut chain = match (cycle.input(input), truth) {
            (InputState::Arrived { at } | InputState::CutOff { at, .. }, Truth::Met) => Chain::at(*at),
            (_, Truth::Open) => Chain { front: Some(Item::Input(key)), ..Chain::at(to_come) },
            _ => return Chain::at(Time::NEVER),
        };
        chain.doubts.short_history =
            truth == Truth::Open && cycle.lore.arrivals[template].values.len() < ENOUGH_SAMPLES;
        let ordinary = truth == Truth::Met && chain.at - usual <= (estimate.late - estimate.usual) / 8;
        let not_wanted = signal == InputSignal::Missing && chain.at >= Time::NEVER;
        if ordinary || not_wanted { chain } else { chain.losing(chain.at - usual, Fault::Input(key)) }
    }

    /// A fact about a task that holds already. When a meter or event was reached is not kept, and is estimated.
    fn past(&self, cycle: &Cycle, task: TaskIx, signal: Signal, start: Chain) -> Chain {
        let run = cycle.task(task);
        let Some(started) = run.started() else { return Chain::at(run.ended().unwrap_or(Time::MIN)) };
        let (until, reached) = match (signal, run.ended()) {
            (Signal::Meter { meter, .. }, None) => {
                cycle.meter_report(task, meter).map_or((started, 0.0), |(value, at)| {
                    (at, gone(cycle, task, Signal::Meter { meter, at_least: value }))
                })
            }
            (_, Some(ended)) => (ended, 1.0),
            (_, None) => (self.snapshot.now, gone(cycle, task, signal)),
        };
        let share = gone(cycle, task, signal);
        let mut at = started + (until - started).scaled((share / reached.max(1e-9)).min(1.0));
        if let Signal::Event(event) = signal {
            at = at.min(started + cycle.event_time(task, event).usual);
        }
        let chain = Chain { front: None, doubts: Doubts::default(), ..start };
        match run.state {
            TaskState::Failed | TaskState::Tolerated => Chain { at, ..chain },
            _ => self.slowed(cycle, task, share, chain, at),
        }
    }

    fn ahead(&self, cycle: &Cycle, task: TaskIx, signal: Signal, mut start: Chain, at: Time) -> Chain {
        let (key, state) = (cycle.key.task(task), cycle.task(task).state);
        let never = Chain::at(Time::NEVER);
        match state {
            _ if matches!(signal, Signal::Failed | Signal::Skipped) && at >= Time::NEVER => return never,
            TaskState::Failed | TaskState::Tolerated => {
                return Chain { front: Some(Item::Task(key)), ..never }.losing(FOR_EVER, Fault::Failed(key));
            }
            TaskState::Skipped | TaskState::Expired => return never.losing(FOR_EVER, Fault::Dropped(key)),
            TaskState::Succeeded => return never,
            _ => {}
        }
        let seen = &cycle.lore.runtimes[cycle.graph[task].template.index()];
        start.front = start.front.filter(|_| state == TaskState::Waiting).or(Some(Item::Task(key)));
        start.doubts = start.doubts.join(Doubts {
            short_history: seen.values.len() < ENOUGH_SAMPLES,
            falls_back: self.falls_back(key),
            unheard: self.snapshot.silent_host(key).map(|_| key),
            unreliable: (seen.failed.all > 0)
                .then(|| (seen.chance_of(seen.failed, cycle.graph.template(task).tasks.len()) as f32, key)),
        });
        match at < Time::NEVER && start.at < Time::NEVER {
            true => self.slowed(cycle, task, gone(cycle, task, signal), start, at),
            false => Chain { at, ..start },
        }
    }

    /// Carries a chain from a task's start to `at`, which is usually `share` of the way through its run.
    fn slowed(&self, cycle: &Cycle, task: TaskIx, share: f64, start: Chain, at: Time) -> Chain {
        let estimate = cycle.expected.runtimes[cycle.graph[task].template.index()];
        let (took, usual) = (at - start.at, estimate.usual.scaled(share));
        let chain = Chain { at, ..start };
        if start.at >= Time::NEVER || took - usual <= usual / 20 + Span::SECOND / 4 {
            return chain;
        }
        let run = cycle.task(task);
        let drawn = cycle.drawn.as_ref().map_or(took, |drawn| drawn.courses[task.index()].takes);
        let takes = run.ended().zip(run.started()).map_or(drawn, |(ended, started)| ended - started);
        chain.losing(took - usual, Fault::Slow(cycle.key.task(task), takes))
    }
}

/// The share of its run that a task usually has behind it at this signal.
fn gone(cycle: &Cycle, task: TaskIx, signal: Signal) -> f64 {
    match signal {
        Signal::Started => 0.0,
        Signal::Meter { meter, at_least } => {
            cycle.pace(task, meter).at(cycle.share_of_meter(task, meter, at_least)).0
        }
        Signal::Event(event) => {
            let share =
                cycle.event_time(task, event).usual.as_secs_f64() / cycle.runtime(task).usual.as_secs_f64();
            share.min(1.0)
        }
        _ => 1.0,
    }
}
