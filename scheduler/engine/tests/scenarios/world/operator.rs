//! An operator's orders, to the workflow that was loaded last.

use super::*;

pub const RERUN: Action = Action::Rerun { downstream: false, in_full: false };

impl World {
    /// `names` is patterns, after the time of a cycle if it is not to be every open one.
    pub fn an_order(&self, action: Action, names: &str) -> Order {
        let workflow = self.workflows.last().unwrap().name.clone();
        let (clocks, patterns): (Vec<&str>, Vec<&str>) =
            names.split_whitespace().partition(|word| word.contains(':'));
        Order {
            action,
            cycles: clocks
                .into_iter()
                .map(|clock| (at(clock), self.store.cycle(&workflow, at(clock))))
                .collect(),
            workflow,
            patterns: patterns.into_iter().map(String::from).collect(),
            states: Vec::new(),
            as_previewed: None,
        }
    }

    pub fn operate(&mut self, action: Action, names: &str) -> Vec<Touch> {
        self.give(self.an_order(action, names)).unwrap()
    }

    pub fn give(&mut self, order: Order) -> Result<Vec<Touch>, Refusal> {
        self.try_order(Command::Operate(Box::new(order))).map(|reply| match reply {
            Reply::Touched(touches) => touches,
            other => panic!("{other:?} lists nothing"),
        })
    }
}
