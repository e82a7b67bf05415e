//! Warns of deadlines that even a machine without limits would miss.
//!
//! This is the plain critical path: inputs come when expected, tasks take their declared run time, meters
//! advance evenly, and whatever is not declared or lies outside the cycle takes no time.

use rustc_hash::FxHashMap;

use super::layout::Clauses;
use crate::{Fact, Gate, GateIx, Graph, InputSignal, Problems, Signal, Span, Step, TaskIx, Wait};

const MOST_SHOWN: usize = 8;

/// When a gate first holds, and the fact that decides it.
#[derive(Clone, Copy, Default)]
struct Moment {
    at: Span,
    cause: Option<GateIx>,
}

struct Earliest<'g> {
    graph: &'g Graph,
    gates: Vec<Moment>,
}

pub(super) fn check(graph: &Graph, clauses: &[Clauses], naming: &str, problems: &mut Problems) {
    if graph.has_loops() {
        return;
    }
    if graph.tasks.iter().all(|task| task.deadline.is_none()) {
        if let Some(fallback) =
            clauses.iter().find_map(|clauses| clauses.fallback).filter(|_| !problems.has_errors())
        {
            let problem = fallback.error(format!("no deadline here calls for this fallback{naming}"));
            let help = "give a `deadline` to the task or to what needs it, unless another workflow has one";
            problems.push(problem.hint(help).warning());
        }
        return;
    }
    let earliest = Earliest::new(graph);
    // A group's deadline is written once, and so is told once: for its latest task.
    let mut worst = FxHashMap::default();
    for template in &graph.templates {
        let lateness = |task| Some((earliest.end(task) - graph[task].deadline?, task));
        let latest = template.tasks.clone().map(TaskIx).filter_map(lateness).max();
        if let Some(latest) = latest.filter(|&(late, _)| late > Span::ZERO)
            && let Some(node) = clauses[graph.names[&template.name] as usize].deadline
        {
            let (known, _) = worst.entry(node.id()).or_insert((latest, node));
            *known = latest.max(*known);
        }
    }
    for ((late, task), node) in worst.into_values() {
        let (name, end) = (graph.task_name(task), earliest.end(task));
        let cause = format!(
            "`{name}` cannot meet its deadline: at best it ends at {end}, which is {late} late{naming}"
        );
        problems
            .push(node.error(cause).help(format!("the critical path is {}", earliest.path(task))).warning());
    }
}

impl Earliest<'_> {
    fn new(graph: &Graph) -> Earliest<'_> {
        let mut earliest = Earliest { graph, gates: vec![Moment::default(); graph.gates.len()] };
        for step in &graph.order {
            if let Step::Gate(gate) = *step {
                earliest.gates[gate.index()] = earliest.moment(gate);
            }
        }
        earliest
    }

    fn moment(&self, gate: GateIx) -> Moment {
        match &self.graph[gate] {
            Gate::Fact(fact) => Moment { at: self.time_of(*fact), cause: Some(gate) },
            Gate::Wait(Wait::After(offset)) => Moment { at: *offset, cause: Some(gate) },
            Gate::Outside(_) | Gate::Wait(_) => Moment::default(),
            Gate::Patient { quorum, .. } => self.gates[quorum.index()],
            Gate::AtLeast { of, .. } if of.is_empty() => Moment::default(),
            Gate::AtLeast { count, of } => {
                let mut moments: Vec<Moment> = of.iter().map(|child| self.gates[child.index()]).collect();
                *moments.select_nth_unstable_by_key(*count as usize - 1, |moment| moment.at).1
            }
        }
    }

    fn time_of(&self, fact: Fact) -> Span {
        match fact {
            Fact::Input(input, signal) => {
                let (expected, cutoff) =
                    (self.graph[input].expected.unwrap_or_default(), self.graph[input].cutoff);
                match (signal, cutoff) {
                    (InputSignal::Missing, Some(cutoff)) => cutoff,
                    (InputSignal::Settled, Some(cutoff)) => expected.min(cutoff),
                    _ => expected,
                }
            }
            Fact::Task(task, Signal::Succeeded | Signal::Ended) => self.end(task),
            Fact::Task(task, Signal::Meter { meter, at_least }) => {
                let share = at_least as f64 / self.graph.template(task).meters[meter as usize].end as f64;
                self.start(task).at + self.runtime(task).scaled(share.clamp(0.0, 1.0))
            }
            Fact::Task(task, _) => self.start(task).at,
        }
    }

    fn start(&self, task: TaskIx) -> Moment {
        let ready = self.graph[task].needs.map(|gate| self.gates[gate.index()]);
        ready.filter(|ready| ready.at > Span::ZERO).unwrap_or_default()
    }

    fn runtime(&self, task: TaskIx) -> Span {
        self.graph.template(task).runtime.unwrap_or_default()
    }

    fn end(&self, task: TaskIx) -> Span {
        self.start(task).at + self.runtime(task)
    }

    /// `obs at 1h -> analysis at 1h25m -> forecast at 2h25m`
    fn path(&self, last: TaskIx) -> String {
        let mut steps = vec![format!("{} at {}", self.graph.task_name(last), self.end(last))];
        let mut moment = self.start(last);
        while let Some(cause) = moment.cause {
            if steps.len() == MOST_SHOWN {
                steps.push("...".into());
                break;
            }
            steps.push(format!("{} at {}", self.graph.describe(cause), moment.at));
            moment = if let Gate::Fact(Fact::Task(task, _)) = self.graph[cause] {
                self.start(task)
            } else {
                Moment::default()
            };
        }
        steps.reverse();
        steps.join(" -> ")
    }
}
