//! The `N of` conditions in a task's needs, and what their members are called.

use std::sync::Arc;

use super::{Fact, Gate, GateIx, Graph, TaskIx};

impl Graph {
    /// Each `AtLeast` or `Outside` gate that was written with `of`, and the name that it counts.
    pub fn quorums(&self, task: TaskIx) -> Vec<(GateIx, Arc<str>)> {
        let (mut found, mut open) = (Vec::new(), Vec::new());
        if !self.counted.is_empty() || !self.outside.is_empty() {
            open.extend(self[task].needs);
        }
        while let Some(gate) = open.pop() {
            match (&self[gate], self.counted.get(&gate)) {
                (_, Some(name)) => found.push((gate, name.clone())),
                (&Gate::Outside(outside), _) if self[outside].quorum.is_some() => {
                    found.push((gate, self[outside].name.clone()));
                }
                _ if self.subjects.contains_key(&gate) => {}
                (other, _) => open.extend(other.children().iter().rev()),
            }
        }
        found
    }

    /// A fact that stands for one member of a quorum, which may be a whole instance of a group.
    pub fn member_fact(&self, member: GateIx) -> Option<Fact> {
        match &self[member] {
            Gate::Fact(fact) => Some(*fact),
            other => self.member_fact(*other.children().first()?),
        }
    }

    /// What tells these members apart: the values of the parameters that differ, or else their names.
    pub fn member_labels(&self, members: &[Fact]) -> Vec<String> {
        let values = |fact: &Fact| -> Vec<String> {
            let (params, instance) = match *fact {
                Fact::Task(task, _) => {
                    (self.template(task).params(), task.0 - self.template(task).tasks.start)
                }
                Fact::Input(input, _) => {
                    let template = self.input_template(input);
                    (&template.params, input.0 - template.inputs.start)
                }
            };
            params.values(instance).map(|(_, value)| value.to_string()).collect()
        };
        let rows: Vec<Vec<String>> = members.iter().map(values).collect();
        let columns = 0..rows.iter().map(Vec::len).min().unwrap_or(0);
        let differing: Vec<usize> =
            columns.filter(|&at| rows.iter().any(|row| row[at] != rows[0][at])).collect();
        let label = |(row, fact): (&Vec<String>, &Fact)| match *fact {
            _ if !differing.is_empty() => differing.iter().map(|&at| &*row[at]).collect::<Vec<_>>().join(","),
            Fact::Task(task, _) => self.task_name(task),
            Fact::Input(input, _) => self.input_name(input),
        };
        rows.iter().zip(members).map(label).collect()
    }
}
