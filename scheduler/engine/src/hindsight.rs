//! Why a product was late or never made, from nothing but what its cycle recorded.

use isotach_workflow::{Fact, Gate, GateIx, InputIx, Signal, Span, TaskIx, Time};
use rustc_hash::FxHashSet;

use crate::cycle::Truth;
use crate::{Cycle, InputState, TaskState};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blame {
    /// `input`, `slow`, `failed`, `waited`, `opened_late`, `tight` or `unfinished`
    pub kind: &'static str,
    pub text: String,
}

/// For a task that succeeded: the greatest loss of time along the chain of needs that each held last.
/// For any other: the first thing upstream that went wrong.
pub fn hindsight(cycle: &Cycle, task: TaskIx) -> Blame {
    if cycle.task(task).state != TaskState::Succeeded {
        return obstacle(cycle, task);
    }
    let mut losses = vec![(cycle.opened_at - cycle.key.time, Loss::Opening)];
    let mut link = Some(task);
    while let Some(task) = link.take() {
        let run = cycle.task(task);
        let Some((started, ended)) = run.started().zip(run.ended()) else { break };
        losses.extend(
            cycle.graph.template(task).runtime.map(|usual| (ended - started - usual, Loss::Run(task))),
        );
        let last = cycle.graph[task].needs.and_then(|gate| last_fact(cycle, gate, started));
        let ready = last.map_or(cycle.opened_at, |(at, _)| at.max(cycle.opened_at));
        losses.push((started - ready, Loss::Wait(task)));
        match last {
            Some((_, Fact::Task(before, _))) => link = Some(before),
            Some((at, Fact::Input(input, _))) => {
                let expected = cycle.key.time + cycle.graph[input].expected.unwrap_or_default();
                losses.push((at - expected.max(cycle.opened_at), Loss::Input(input)));
            }
            None => {}
        }
    }
    let lateness =
        cycle.task(task).ended().zip(cycle.deadline(task)).map_or(Span::ZERO, |(end, due)| end - due);
    let total = losses.iter().fold(Span::ZERO, |total, &(loss, _)| total + loss.max(Span::ZERO));
    match losses.into_iter().max_by_key(|&(loss, _)| loss) {
        Some((loss, what)) if total * 2 >= lateness => {
            what.blame(cycle, loss.nearest_second().max(Span::SECOND))
        }
        _ => Blame { kind: "tight", text: "the declared run times do not fit the deadline".into() },
    }
}

enum Loss {
    Opening,
    Input(InputIx),
    Wait(TaskIx),
    Run(TaskIx),
}

impl Loss {
    fn blame(self, cycle: &Cycle, by: Span) -> Blame {
        let graph = &cycle.graph;
        let (kind, text) = match self {
            Loss::Opening => ("opened_late", format!("the cycle opened {by} late")),
            Loss::Input(input) => {
                let name = graph.input_name(input);
                let until = match (cycle.delivery(input), cycle.input(input)) {
                    (Some(delivery), _) if delivery.by_order => "an operator satisfied it",
                    (Some(delivery), _) if delivery.skipped => "an operator skipped it",
                    (_, InputState::CutOff { .. }) => "its cut-off",
                    _ => return Blame { kind: "input", text: format!("{name} came {by} late") },
                };
                ("input", format!("{name} was awaited for {by}, until {until}"))
            }
            Loss::Run(task) => ("slow", format!("{} took {by} longer than declared", graph.task_name(task))),
            Loss::Wait(task) if cycle.task(task).tries > 1 => {
                ("failed", format!("{} lost {by} in {} tries", graph.task_name(task), cycle.task(task).tries))
            }
            Loss::Wait(task) => {
                let name = graph.task_name(task);
                ("waited", format!("{name} waited {by} for nodes, a limit, another cycle or an operator"))
            }
        };
        Blame { kind, text }
    }
}

/// Of the facts beneath `gate` that had come about by then, the last.
fn last_fact(cycle: &Cycle, gate: GateIx, by: Time) -> Option<(Time, Fact)> {
    let Gate::Fact(fact) = cycle.graph[gate] else {
        let children = cycle.graph[gate].children().iter();
        return children.filter_map(|&child| last_fact(cycle, child, by)).max_by_key(|&(at, _)| at);
    };
    let at = match fact {
        Fact::Task(task, Signal::Started) => cycle.task(task).started()?,
        // When these were reported is not kept. It was while the task ran.
        Fact::Task(task, Signal::Event(_) | Signal::Meter { .. }) => {
            cycle.task(task).started().filter(|&started| started <= by)?;
            cycle.task(task).ended().map_or(by, |ended| ended.min(by))
        }
        Fact::Task(task, _) => cycle.task(task).ended()?,
        Fact::Input(input, _) => match cycle.input(input) {
            InputState::Arrived { at } | InputState::CutOff { at, .. } => *at,
            InputState::Awaited { .. } => return None,
        },
    };
    (at <= by).then_some((at, fact))
}

fn obstacle(cycle: &Cycle, task: TaskIx) -> Blame {
    let failure = |task: TaskIx| {
        let has_failed = matches!(cycle.task(task).state, TaskState::Failed | TaskState::Tolerated);
        has_failed.then(|| Blame { kind: "failed", text: format!("{} failed", cycle.graph.task_name(task)) })
    };
    let mut ahead: Vec<GateIx> =
        cycle.graph[task].needs.filter(|_| cycle.task(task).tries == 0).into_iter().collect();
    let (mut seen, mut found) = (FxHashSet::default(), failure(task));
    while found.is_none()
        && let Some(gate) = ahead.pop()
    {
        match cycle.graph[gate] {
            _ if !seen.insert(gate) => {}
            Gate::Fact(Fact::Input(input, _)) => {
                let has_come = matches!(cycle.input(input), InputState::Arrived { .. });
                let is_missing = !has_come && cycle.truth(gate) != Truth::Met;
                let text = || format!("{} did not come", cycle.graph.input_name(input));
                found = is_missing.then(|| Blame { kind: "input", text: text() });
            }
            Gate::Fact(Fact::Task(before, _)) => {
                found = failure(before);
                ahead.extend(cycle.graph[before].needs.filter(|_| cycle.task(before).tries == 0));
            }
            Gate::Outside(_) if cycle.truth(gate) != Truth::Met => {
                let text = format!("`{}` was not met", cycle.graph.describe(gate));
                found = Some(Blame { kind: "waited", text });
            }
            ref gate => ahead.extend(gate.children()),
        }
    }
    let state = cycle.task(task).state.name();
    found.unwrap_or_else(|| Blame { kind: "unfinished", text: format!("it is {state}") })
}
