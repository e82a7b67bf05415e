//! The circuit's edges in the direction that news travels, and the order that follows from them.

use super::{Fact, Gate, GateIx, Graph, InputIx, OutsideIx, Step, TaskIx};
use crate::Wait;

#[derive(Clone, Debug, Default)]
pub(crate) struct Links {
    task_gates: Rows<GateIx>,
    input_gates: Rows<GateIx>,
    readers: Rows<Step>,
    outside_gates: Vec<GateIx>,
    waits: Vec<(GateIx, Wait)>,
}

/// Many short lists in two allocations.
#[derive(Clone, Debug)]
struct Rows<T> {
    starts: Vec<u32>,
    items: Vec<T>,
}

impl<T> Default for Rows<T> {
    fn default() -> Rows<T> {
        Rows { starts: Vec::new(), items: Vec::new() }
    }
}

impl<T: Copy> Rows<T> {
    fn new(rows: usize, entries: impl DoubleEndedIterator<Item = (usize, T)> + Clone) -> Rows<T> {
        let mut starts = vec![0_u32; rows + 1];
        entries.clone().for_each(|(row, _)| starts[row] += 1);
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        let mut items = entries.clone().next().map_or(Vec::new(), |(_, any)| vec![any; total as usize]);
        entries.rev().for_each(|(row, item)| {
            starts[row] -= 1;
            items[starts[row] as usize] = item;
        });
        Rows { starts, items }
    }

    #[inline]
    fn row(&self, row: usize) -> &[T] {
        &self.items[self.starts[row] as usize..self.starts[row + 1] as usize]
    }
}

impl Graph {
    /// The fact gates about this task.
    #[inline]
    pub fn task_gates(&self, task: TaskIx) -> &[GateIx] {
        self.links.task_gates.row(task.index())
    }

    #[inline]
    pub fn input_gates(&self, input: InputIx) -> &[GateIx] {
        self.links.input_gates.row(input.index())
    }

    #[inline]
    pub fn outside_gate(&self, outside: OutsideIx) -> GateIx {
        self.links.outside_gates[outside.index()]
    }

    /// The gates that wait for the clock, the calendar or an operator.
    pub fn waits(&self) -> &[(GateIx, Wait)] {
        &self.links.waits
    }

    /// The gates that have this one as child or quorum, and the tasks that have it as `needs` or `skip_if`.
    #[inline]
    pub fn readers(&self, gate: GateIx) -> &[Step] {
        self.links.readers.row(gate.index())
    }

    /// Fills in the links and the order. Steps in a loop, or after one, are left out of the order.
    pub(crate) fn link(&mut self) {
        let gates = self.gates.iter().enumerate().map(|(index, gate)| (GateIx::new(index), gate));
        let tasks = self.tasks.iter().enumerate().map(|(index, task)| (TaskIx(index as u32), task));
        let about_tasks = gates.clone().filter_map(|(index, gate)| match gate {
            Gate::Fact(Fact::Task(task, _)) => Some((task.index(), index)),
            _ => None,
        });
        let about_inputs = gates.clone().filter_map(|(index, gate)| match gate {
            Gate::Fact(Fact::Input(input, _)) => Some((input.index(), index)),
            _ => None,
        });
        let by_gates = gates.clone().flat_map(|(index, gate)| {
            gate.children().iter().map(move |child| (child.index(), Step::Gate(index)))
        });
        let by_tasks = tasks
            .flat_map(|(index, task)| task.conditions().map(move |gate| (gate.index(), Step::Task(index))));
        self.links = Links {
            task_gates: Rows::new(self.tasks.len(), about_tasks),
            input_gates: Rows::new(self.inputs.len(), about_inputs),
            readers: Rows::new(self.gates.len(), by_gates.chain(by_tasks)),
            waits: gates
                .clone()
                .filter_map(
                    |(index, gate)| if let Gate::Wait(wait) = gate { Some((index, *wait)) } else { None },
                )
                .collect(),
            outside_gates: gates
                .filter(|(_, gate)| matches!(gate, Gate::Outside(_)))
                .map(|(index, _)| index)
                .collect(),
        };
        self.order = self.sorted();
    }

    pub(crate) fn has_loops(&self) -> bool {
        self.order.len() < self.tasks.len() + self.gates.len()
    }

    /// Kahn's algorithm.
    fn sorted(&self) -> Vec<Step> {
        let mut task_waits: Vec<u32> =
            self.tasks.iter().map(|task| task.conditions().count() as u32).collect();
        let gate_waits = self.gates.iter().map(|gate| match gate {
            Gate::Fact(Fact::Task(..)) => 1,
            _ => gate.children().len() as u32,
        });
        let mut gate_waits: Vec<u32> = gate_waits.collect();
        let mut order = Vec::with_capacity(self.tasks.len() + self.gates.len());
        order.extend(
            (0..).zip(&gate_waits).filter(|(_, waits)| **waits == 0).map(|(n, _)| Step::Gate(GateIx::new(n))),
        );
        order.extend(
            (0..).zip(&task_waits).filter(|(_, waits)| **waits == 0).map(|(n, _)| Step::Task(TaskIx(n))),
        );
        let mut done = 0;
        while let Some(&step) = order.get(done) {
            done += 1;
            self.followers(step).for_each(|next| {
                let waits = match next {
                    Step::Task(task) => &mut task_waits[task.index()],
                    Step::Gate(gate) => &mut gate_waits[gate.index()],
                };
                *waits -= 1;
                if *waits == 0 {
                    order.push(next);
                }
            });
        }
        order
    }

    /// The steps that depend directly on this one.
    pub(crate) fn followers(&self, step: Step) -> impl Iterator<Item = Step> {
        let (facts, readers) = match step {
            Step::Task(task) => (self.task_gates(task), &[][..]),
            Step::Gate(gate) => (&[][..], self.readers(gate)),
        };
        facts.iter().map(|&gate| Step::Gate(gate)).chain(readers.iter().copied())
    }
}

impl super::Task {
    /// Its `needs`, its `skip_if` and its fallback's `needs`; a gate that is several of them comes once.
    pub fn conditions(&self) -> impl DoubleEndedIterator<Item = GateIx> + Clone + use<> {
        let skip_if = self.skip_if.filter(|_| self.skip_if != self.needs);
        let fallback = self.fallback_needs.filter(|&gate| ![self.needs, skip_if].contains(&Some(gate)));
        self.needs.into_iter().chain(skip_if).chain(fallback)
    }
}
