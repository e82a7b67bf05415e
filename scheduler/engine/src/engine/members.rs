//! Which members a task goes ahead with. The answer is kept, so that every retry does the same work.

use isotach_workflow::{Fact, Gate, GateIx};

use super::Engine;
use crate::cycle::{Link, Truth};
use crate::{Cycle, Members, TaskKey};

impl Engine {
    pub(super) fn fix_members(&mut self, key: TaskKey) -> Vec<Members> {
        let cycle = &self.cycles[&key.cycle];
        let mut members = cycle.marks(key.task).members.clone();
        if members.is_empty() {
            for (gate, of) in cycle.graph.quorums(key.task) {
                if let Some((present, missing)) = self.roll_call(cycle, gate)
                    && members.iter().all(|known| known.of != of)
                {
                    members.push(Members { of, present, missing });
                }
            }
            if !members.is_empty() {
                self.cycle_mut(key.cycle).marks_mut(key.task).members.clone_from(&members);
            }
        }
        members
    }

    fn roll_call(&self, cycle: &Cycle, gate: GateIx) -> Option<(Vec<String>, Vec<String>)> {
        let (theirs, (facts, truths)): (&Cycle, (Vec<Fact>, Vec<Truth>)) = match &cycle.graph[gate] {
            Gate::Outside(outside) => {
                let Link::Bound { target, selection, .. } = &cycle.links[outside.index()] else {
                    return None;
                };
                let theirs = self.cycle(*target)?;
                (theirs, selection.facts.iter().map(|&fact| (fact, theirs.truth_of(fact))).unzip())
            }
            own => {
                let member = |&gate: &GateIx| Some((cycle.graph.member_fact(gate)?, cycle.truth(gate)));
                (cycle, own.children().iter().filter_map(member).unzip())
            }
        };
        let (mut present, mut missing) = (Vec::new(), Vec::new());
        for (label, truth) in theirs.graph.member_labels(&facts).into_iter().zip(truths) {
            if truth == Truth::Met { present.push(label) } else { missing.push(label) }
        }
        Some((present, missing))
    }
}
