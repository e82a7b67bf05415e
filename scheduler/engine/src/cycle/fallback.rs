//! What an undecided fallback means for its task. When to decide is for the engine and its plan to say.

use isotach_workflow::{Fallback, TaskIx, Time};

use super::{Cycle, FallbackChoice, TaskState, Truth};

/// How an undecided fallback stands by the clock. It follows from the plan, and so is not stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Stance {
    /// The task itself can still be on time.
    #[default]
    InTime,
    /// It cannot. `expected` if the plan has the fallback's needs met in time.
    TooLate { expected: bool },
    /// The fallback would save nothing.
    Lapsed,
}

impl Cycle {
    /// The task's fallback, if that may still be taken.
    #[inline]
    pub fn open_fallback(&self, task: TaskIx) -> Option<Fallback> {
        self.undecided_fallback(task).filter(|_| self.stance(task) != Stance::Lapsed)
    }

    /// As [`Cycle::open_fallback`], whatever the time.
    #[inline]
    pub(crate) fn undecided_fallback(&self, task: TaskIx) -> Option<Fallback> {
        self.graph.fallback(task).filter(|fallback| {
            let marks = self.marks(task);
            let is_possible = fallback.needs.is_none_or(|gate| self.truth(gate) != Truth::Never);
            marks.fallback == FallbackChoice::Undecided && !marks.triggered && is_possible
        })
    }

    /// The tasks that run, or ran, as their fallbacks.
    pub fn fallbacks_taken(&self) -> impl Iterator<Item = TaskIx> {
        self.marked().map(|(task, _)| task).filter(|&task| self.graph.template(task).is_fallback)
    }

    /// Whether the task itself will not be started while its fallback is open: it has failed, what it
    /// needs will never come, or it would be late where the fallback would not.
    pub fn stands_by(&self, task: TaskIx) -> bool {
        self.open_fallback(task).is_some_and(|fallback| {
            let is_ruled_out = self.graph[task].needs.is_some_and(|gate| self.truth(gate) == Truth::Never);
            let is_outdone = match self.stance(task) {
                Stance::TooLate { expected } => expected || self.could_start(fallback),
                _ => false,
            };
            self.marks(task).spent || is_ruled_out || is_outdone
        })
    }

    pub(crate) fn could_start(&self, fallback: Fallback) -> bool {
        fallback.needs.is_none_or(|gate| self.truth(gate) == Truth::Met)
    }

    pub(crate) fn stance(&self, task: TaskIx) -> Stance {
        self.stances.get(&task).copied().unwrap_or_default()
    }

    pub(crate) fn set_stance(&mut self, task: TaskIx, stance: Stance) {
        self.stances.insert(task, stance);
        self.review_task(task);
    }

    /// Each begins afresh, with all its `retries`. None may be running.
    pub(crate) fn take_fallbacks(&mut self, tasks: &[TaskIx]) {
        for &task in tasks {
            let failed_try = self.marks(task).spent.then_some(self.task(task).tries);
            self.reset_tries(task);
            let marks = self.marks_mut(task);
            (marks.fallback, marks.failed_try) = (FallbackChoice::Taken, failed_try);
            self.mark(task, TaskState::Waiting);
        }
        self.amend_graph();
        self.review_all();
    }

    /// Puts off a final failure, so that nothing follows from it unless the fallback lapses.
    pub(crate) fn await_fallback(&mut self, task: TaskIx) {
        self.marks_mut(task).spent = true;
        self.retry(task, None);
    }

    /// The task's last try has failed, and there is no other way.
    pub(crate) fn fail(&mut self, task: TaskIx, at: Time) -> TaskState {
        if self.marks(task).spent {
            self.marks_mut(task).spent = false;
        }
        let state = if self.tolerates_task(task) { TaskState::Tolerated } else { TaskState::Failed };
        self.end(task, state, at);
        state
    }

    /// Forgets the task's failures and reports, and the members that it was told of.
    pub(crate) fn reset_tries(&mut self, task: TaskIx) {
        self.progress.remove(&task);
        let run = self.run_mut(task);
        (run.failures, run.losses) = (0, 0);
        if !self.marks(task).is_empty() {
            let marks = self.marks_mut(task);
            (marks.spent, marks.failed_try, marks.members) = (false, None, Vec::new());
        }
    }
}
