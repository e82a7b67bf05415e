//! One cycle's own copy of a graph, with fallbacks in place of their tasks. Every index stays as it was.

use super::{Fact, Gate, GateIx, Graph, Signal, Step, TaskIx};

impl Graph {
    /// Makes each of these tasks its fallback. Those that have none are passed over.
    pub fn fall_back(&mut self, tasks: impl IntoIterator<Item = TaskIx>) {
        let mut any = false;
        for task in tasks {
            if let Some(fallback) = self.fallback(task) {
                let task = &mut self.tasks[task.index()];
                (task.template, task.needs) = (fallback.template, fallback.needs);
                any = true;
            }
        }
        if any {
            self.leave_out_the_unreachable();
        }
    }

    /// Whether the fact is a meter's value that lies past the end of a fallback.
    pub fn is_beyond_fallback(&self, fact: Fact) -> bool {
        let Fact::Task(task, Signal::Meter { meter, at_least }) = fact else { return false };
        let template = self.template(task);
        template.is_fallback && at_least > template.meters[usize::from(meter)].end
    }

    /// A need on all of `post` becomes one on the steps that the shorter forecast has. Otherwise a
    /// fallback would skip the very product that it is there to save.
    fn leave_out_the_unreachable(&mut self) {
        let mut beyond = vec![false; self.gates.len()];
        for position in 0..self.order.len() {
            let Step::Gate(gate) = self.order[position] else { continue };
            let is_beyond = |gate: GateIx| beyond[gate.index()];
            beyond[gate.index()] = match &self[gate] {
                Gate::Fact(Fact::Task(_, Signal::Ended | Signal::Skipped | Signal::Failed)) => false,
                &Gate::Fact(fact @ Fact::Task(task, _)) => {
                    self.is_beyond_fallback(fact) || self[task].needs.is_some_and(is_beyond)
                }
                Gate::Patient { quorum, .. } => is_beyond(*quorum),
                Gate::AtLeast { count, of } => {
                    let left = of.iter().filter(|&&child| !is_beyond(child)).count() as u32;
                    let wants_all = *count as usize == of.len() && self.subjects.contains_key(&gate);
                    let shrinks = wants_all && left > 0;
                    let is_lost = !shrinks && left < *count && !of.is_empty();
                    if let (true, Gate::AtLeast { count, .. }) = (shrinks, &mut self.gates[gate.index()]) {
                        *count = left;
                    }
                    is_lost
                }
                _ => false,
            };
        }
    }
}
