//! Whether a cycle can carry on after a failure, and whether it has come to a stop.

use isotach_workflow::{Fact, Gate, GateIx, InputIx, InputSignal, Signal, Step, TaskIx, Wait};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Cycle, InputState, TaskState, Truth};

/// What an open gate or waiting task can still do without an operator.
#[derive(Clone, Copy, Default)]
struct Hope {
    may_hold: bool,
    may_change: bool,
}

impl Cycle {
    pub(crate) fn tolerates_task(&self, task: TaskIx) -> bool {
        let gates = self.graph.task_gates(task);
        let handles = |&gate: &GateIx| {
            matches!(self.graph[gate], Gate::Fact(Fact::Task(_, Signal::Failed | Signal::Ended)))
        };
        gates.iter().any(handles) || self.absorbs(self.lost_with(task).collect())
    }

    pub(crate) fn tolerates_input(&self, input: InputIx) -> bool {
        let gates = self.graph.input_gates(input);
        let handles =
            |&gate: &GateIx| matches!(self.graph[gate], Gate::Fact(Fact::Input(_, InputSignal::Missing)));
        let needed = |&gate: &GateIx| self.is_awaited(gate);
        gates.iter().any(handles) || self.absorbs(gates.to_vec()) || !gates.iter().any(needed)
    }

    /// Whether the cycle can go on if this gate never holds.
    pub(crate) fn can_do_without(&self, gate: GateIx) -> bool {
        self.truth(gate) == Truth::Never || !self.is_awaited(gate) || self.absorbs(vec![gate])
    }

    /// Whether the gate is only ever one branch of an `or` that has another left.
    pub(crate) fn is_alternative(&self, gate: GateIx) -> bool {
        let losses = u32::from(self.truth(gate) != Truth::Never);
        self.graph
            .readers(gate)
            .iter()
            .all(|&reader| matches!(reader, Step::Gate(parent) if self.survives(parent, losses)))
    }

    /// Whether some `or` or `of` that these gates lead to, directly or through the tasks that would be
    /// skipped, can do without them.
    fn absorbs(&self, mut lost: Vec<GateIx>) -> bool {
        let mut losses: FxHashMap<GateIx, u32> = FxHashMap::default();
        let mut seen: FxHashSet<GateIx> = lost.iter().copied().collect();
        while let Some(gate) = lost.pop() {
            for &reader in self.graph.readers(gate) {
                match reader {
                    Step::Task(task) => {
                        let waits = self.task(task).state == TaskState::Waiting;
                        if waits && self.graph[task].needs == Some(gate) {
                            lost.extend(self.lost_with(task).filter(|&gate| seen.insert(gate)));
                        }
                    }
                    Step::Gate(parent) => {
                        let count = losses.entry(parent).or_default();
                        *count += 1;
                        if !self.survives(parent, *count) && seen.insert(parent) {
                            lost.push(parent);
                        }
                    }
                }
            }
        }
        losses.into_iter().any(|(gate, count)| self.survives(gate, count))
    }

    fn survives(&self, gate: GateIx, losses: u32) -> bool {
        match &self.graph[gate] {
            Gate::AtLeast { count, of } => self.gate(gate).never + losses + count <= of.len() as u32,
            _ => false,
        }
    }

    /// The open gates that can never hold if the task does no more.
    fn lost_with(&self, task: TaskIx) -> impl Iterator<Item = GateIx> + '_ {
        self.graph.task_gates(task).iter().copied().filter(|&gate| {
            let on_absence = matches!(
                self.graph[gate],
                Gate::Fact(Fact::Task(_, Signal::Failed | Signal::Ended | Signal::Skipped))
            );
            !on_absence && self.truth(gate) == Truth::Open
        })
    }

    fn is_awaited(&self, gate: GateIx) -> bool {
        self.graph.readers(gate).iter().any(|&reader| match reader {
            Step::Task(task) => {
                self.task(task).state == TaskState::Waiting && self.graph[task].needs == Some(gate)
            }
            Step::Gate(parent) => self.truth(parent) == Truth::Open && self.is_awaited(parent),
        })
    }

    /// Looks at the whole graph, but only when something is wrong and nothing runs.
    pub(crate) fn has_stalled(&self) -> bool {
        let troubled = || {
            let blocked = self.links.iter().any(|link| link.obstacle().is_some());
            self.count(TaskState::Failed) + self.holding_inputs > 0 || blocked || self.waits_for_operator()
        };
        if !self.is_open() || self.is_busy() || !troubled() {
            return false;
        }
        let mut gates = vec![Hope::default(); self.graph.gates.len()];
        for &step in &self.graph.order {
            match step {
                Step::Gate(gate) => gates[gate.index()] = self.hope(gate, &gates),
                Step::Task(task) if self.task(task).state == TaskState::Waiting => {
                    let hope = |gate: GateIx| gates[gate.index()];
                    let (needs, skip_if) = (self.graph[task].needs, self.graph[task].skip_if);
                    let unskipped = |gate| self.truth(gate) == Truth::Never || hope(gate).may_change;
                    let may_run =
                        needs.is_none_or(|gate| hope(gate).may_hold) && skip_if.is_none_or(unskipped);
                    let may_fall_back = self
                        .open_fallback(task)
                        .is_some_and(|fallback| fallback.needs.is_none_or(|gate| hope(gate).may_hold));
                    if may_run || may_fall_back || skip_if.is_some_and(|gate| hope(gate).may_hold) {
                        return false;
                    }
                }
                Step::Task(_) => {}
            }
        }
        true
    }

    /// No earlier task can move, or the search would have ended there.
    fn hope(&self, gate: GateIx, gates: &[Hope]) -> Hope {
        let either = |hope: bool| Hope { may_hold: hope, may_change: hope };
        match (self.truth(gate), &self.graph[gate]) {
            (Truth::Met, _) => Hope { may_hold: true, may_change: false },
            (Truth::Never, _) | (_, Gate::Fact(Fact::Task(..))) => either(false),
            (_, Gate::Fact(Fact::Input(input, _))) => {
                either(matches!(self.input(*input), InputState::Awaited { .. }))
            }
            (_, Gate::Wait(wait)) => either(*wait != Wait::Operator),
            (_, Gate::Outside(outside)) => either(self.links[outside.index()].obstacle().is_none()),
            (_, Gate::Patient { quorum, .. }) => gates[quorum.index()],
            (_, Gate::AtLeast { count, of }) => Hope {
                may_hold: of.iter().filter(|child| gates[child.index()].may_hold).count() >= *count as usize,
                may_change: of.iter().any(|child| gates[child.index()].may_change),
            },
        }
    }
}
