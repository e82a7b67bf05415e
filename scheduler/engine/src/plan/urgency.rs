//! Latest starts, from the deadlines backwards. They take no account of capacity.

use std::cmp::Reverse;

use isotach_workflow::{Fact, Gate, Missed, Signal, Span, Step, TaskIx, TemplateIx, Time};

use rustc_hash::FxHashMap;

use crate::cycle::{Cycle, Truth};
use crate::history::Estimate;

/// How soon a task must start, or a condition hold, for the sake of all that needs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Urgency {
    /// With usual run times. [`Time::NEVER`] if no deadline lies behind it.
    pub latest: Time,
    /// How much sooner it is wise to be.
    pub margin: Span,
    /// The longest chain of work from here to the end of the cycle.
    pub tail: Span,
    /// The highest among the workflows that need it.
    pub priority: i32,
}

/// The order in which tasks get nodes: least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    pub given_up: bool,
    priority: Reverse<i32>,
    latest: Time,
    age: i64,
    tail: Reverse<Span>,
}

/// One cycle's urgencies.
#[derive(Clone, Debug, Default)]
pub(super) struct Urgencies {
    pub tasks: Vec<Urgency>,
    /// What each task that has a fallback would have, as its fallback.
    pub fallbacks: FxHashMap<TaskIx, Urgency>,
    /// What this cycle asks of others, by [`OutsideIx`](isotach_workflow::OutsideIx).
    pub outside: Vec<Urgency>,
    /// What other cycles asked of this one.
    pub inherited: Vec<(Fact, Urgency)>,
    pub version: u64,
}

impl Urgency {
    pub const NONE: Urgency =
        Urgency { latest: Time::NEVER, margin: Span::ZERO, tail: Span::ZERO, priority: i32::MIN };

    pub fn latest_start(self) -> Option<Time> {
        (self.latest < Time::NEVER).then_some(self.latest)
    }

    /// The last moment at which to act, if there is a deadline.
    pub fn latest_safe_start(self) -> Option<Time> {
        self.latest_start().map(|latest| latest - self.margin - Span::SECOND)
    }

    pub fn rank(self, cycle: &Cycle) -> Rank {
        let time = cycle.key.time.millis();
        let (latest, age) = match cycle.workflow.missed {
            // Every deadline of a backlog has passed, and least slack would take the oldest first.
            Missed::NewestFirst if cycle.in_arrears => (Time::NEVER, Time::NEVER.millis() - time),
            _ => (self.latest, time),
        };
        Rank { given_up: false, priority: Reverse(self.priority), latest, age, tail: Reverse(self.tail) }
    }

    #[inline]
    fn join(self, other: Urgency) -> Urgency {
        let latest = self.latest.min(other.latest);
        let safe = (self.latest - self.margin).min(other.latest - other.margin);
        Urgency {
            latest,
            margin: latest - safe,
            tail: self.tail.max(other.tail),
            priority: self.priority.max(other.priority),
        }
    }

    /// Moved earlier by `part` of `whole` of a run time.
    #[inline]
    fn before(self, length: Estimate, part: i64, whole: i64) -> Urgency {
        let share = |span: Span| if part >= whole { span } else { span * part / whole };
        let tail = self.tail + share(length.usual);
        match self.latest_start() {
            Some(latest) => {
                let margin = self.margin + share(length.safe - length.usual);
                Urgency { latest: latest - share(length.usual), margin, tail, ..self }
            }
            None => Urgency { tail, ..self },
        }
    }
}

impl Rank {
    pub fn with_priority(self, priority: i32) -> Rank {
        Rank { priority: Reverse(priority), ..self }
    }

    pub fn given_up(self) -> Rank {
        Rank { given_up: true, ..self }
    }
}

impl Urgencies {
    /// `counts` says whether a task's own deadline is still worth working for.
    pub fn of(cycle: &Cycle, inherited: Vec<(Fact, Urgency)>, counts: impl Fn(TaskIx) -> bool) -> Urgencies {
        let graph = &cycle.graph;
        let own = Urgency { priority: cycle.usual_priority(), ..Urgency::NONE };
        let mut tasks = vec![own; graph.tasks.len()];
        cycle.marked().for_each(|(task, _)| tasks[task.index()].priority = cycle.priority(task));
        let mut fallbacks = FxHashMap::default();
        let mut gates = vec![Urgency::NONE; graph.gates.len()];
        let mut outside = vec![Urgency::NONE; graph.outside.len()];
        for &(fact, urgency) in &inherited {
            pass_to_fact(cycle, &mut tasks, &mut fallbacks, fact, Urgency { tail: Span::ZERO, ..urgency });
        }
        for &step in graph.order.iter().rev() {
            match step {
                Step::Task(task) => {
                    let due = cycle.deadline(task).filter(|_| counts(task)).unwrap_or(Time::NEVER);
                    let due = Urgency { latest: due, ..Urgency::NONE };
                    let urgency = tasks[task.index()].join(due.before(cycle.runtime(task), 1, 1));
                    if let Some(fallback) = graph.fallback(task) {
                        let own = fallbacks.entry(task).or_insert(Urgency::NONE);
                        *own = own.join(due.before(cycle.expected.runtimes[fallback.template.index()], 1, 1));
                        if let Some(gate) = fallback.needs {
                            gates[gate.index()] =
                                gates[gate.index()].join(Urgency { priority: urgency.priority, ..*own });
                        }
                    }
                    tasks[task.index()] = urgency;
                    if !cycle.task(task).state.is_final() {
                        for gate in graph[task].needs.into_iter().chain(graph[task].skip_if) {
                            gates[gate.index()] = gates[gate.index()].join(urgency);
                        }
                    }
                }
                Step::Gate(gate) => {
                    let urgency = gates[gate.index()];
                    let mut pass_on = |child: isotach_workflow::GateIx| {
                        gates[child.index()] = gates[child.index()].join(urgency)
                    };
                    match &graph[gate] {
                        _ if cycle.truth(gate) == Truth::Never => {}
                        Gate::Fact(fact) => pass_to_fact(cycle, &mut tasks, &mut fallbacks, *fact, urgency),
                        Gate::Wait(_) => {}
                        Gate::Outside(index) => outside[index.index()] = urgency,
                        Gate::AtLeast { of, .. } => of.iter().copied().for_each(pass_on),
                        Gate::Patient { quorum, .. } => pass_on(*quorum),
                    }
                }
            }
        }
        Urgencies { tasks, fallbacks, outside, inherited, version: cycle.urgency_version }
    }
}

fn pass_to_fact(
    cycle: &Cycle,
    tasks: &mut [Urgency],
    fallbacks: &mut FxHashMap<TaskIx, Urgency>,
    fact: Fact,
    urgency: Urgency,
) {
    let Fact::Task(task, signal) = fact else { return };
    let start_by = |template: TemplateIx| {
        let runtime = cycle.expected.runtimes[template.index()];
        match signal {
            Signal::Started | Signal::Skipped => urgency,
            Signal::Succeeded | Signal::Failed | Signal::Ended => urgency.before(runtime, 1, 1),
            Signal::Event(event) => urgency.before(cycle.event_time_as(template, event), 1, 1),
            Signal::Meter { meter, at_least } => match &cycle.graph[template] {
                // What lies beyond a fallback is skipped, and so cannot be late.
                own if own.is_fallback && at_least > own.meters[usize::from(meter)].end => Urgency::NONE,
                own => urgency.before(runtime, at_least.max(0), own.meters[usize::from(meter)].end),
            },
        }
    };
    tasks[task.index()] = tasks[task.index()].join(start_by(cycle.graph[task].template));
    if let Some(fallback) = cycle.graph.fallback(task) {
        let own = fallbacks.entry(task).or_insert(Urgency::NONE);
        *own = own.join(start_by(fallback.template));
    }
}
