//! What has been decided about single tasks of a cycle, by an operator or by the engine.

use std::sync::Arc;

use isotach_workflow::{TaskIx, Time};
use serde::{Deserialize, Serialize};

use super::{Change, Cycle};

/// Stored with the task's record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Marks {
    /// It starts no further attempt.
    pub held: bool,
    /// It runs whatever it needs.
    pub triggered: bool,
    pub deadline: Option<Time>,
    pub priority: Option<i32>,
    pub fallback: FallbackChoice,
    /// Its last try has failed, and it waits only for the decision on its fallback.
    pub spent: bool,
    /// Its last try, if its fallback was taken because that failed.
    pub failed_try: Option<u16>,
    /// Fixed at its first launch.
    pub members: Vec<Members>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FallbackChoice {
    #[default]
    Undecided,
    Forbidden,
    Taken,
}

/// Who was in when a task went ahead with `N of` something.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Members {
    pub of: Arc<str>,
    pub present: Vec<String>,
    pub missing: Vec<String>,
}

static NONE: Marks = Marks {
    held: false,
    triggered: false,
    deadline: None,
    priority: None,
    fallback: FallbackChoice::Undecided,
    spent: false,
    failed_try: None,
    members: Vec::new(),
};

impl Marks {
    pub fn is_empty(&self) -> bool {
        *self == NONE
    }
}

impl Cycle {
    #[inline]
    pub fn marks(&self, task: TaskIx) -> &Marks {
        self.marks.get(&task).unwrap_or(&NONE)
    }

    /// Every task that has had marks, in order.
    pub fn marked(&self) -> impl Iterator<Item = (TaskIx, &Marks)> {
        self.marks.iter().map(|(&task, marks)| (task, marks))
    }

    pub(crate) fn was_marked(&self, task: TaskIx) -> bool {
        self.marks.contains_key(&task)
    }

    /// Research gives way to everything.
    pub fn priority(&self, task: TaskIx) -> i32 {
        self.marks(task).priority.unwrap_or(self.usual_priority())
    }

    pub(crate) fn usual_priority(&self) -> i32 {
        if self.research { i32::MIN } else { self.workflow.priority }
    }

    /// What follows from the change is left to the caller.
    pub(crate) fn marks_mut(&mut self, task: TaskIx) -> &mut Marks {
        self.changes.push(Change::Marks(task));
        self.marks.entry(task).or_default()
    }

    /// Gives the cycle a graph of its own, which has its fallbacks and deadlines in place of the file's.
    /// Whoever reads the graph then sees what really runs, and no earlier plan is taken to fit it.
    pub(super) fn amend_graph(&mut self) {
        let mut graph = Arc::unwrap_or_clone(self.workflow.graph(self.key.time, self.cold_start));
        if self.research {
            graph.tasks.iter_mut().for_each(|task| task.deadline = None);
        }
        for (task, marks) in self.marked().filter(|(_, marks)| marks.deadline.is_some()) {
            graph.tasks[task.index()].deadline = marks.deadline.map(|due| due - self.key.time);
        }
        let taken = self.marked().filter(|(_, marks)| marks.fallback == FallbackChoice::Taken);
        graph.fall_back(taken.map(|(task, _)| task));
        self.graph = Arc::new(graph);
        self.urgency_version = self.version;
    }
}
