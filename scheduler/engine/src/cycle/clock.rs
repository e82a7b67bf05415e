//! What the passing of time does within a cycle: it meets `after`, and ends the wait of tasks with an `expiry`.

use isotach_workflow::{TaskIx, Template, Time, Wait};

use super::{Cycle, TaskState, Truth};

impl Cycle {
    /// Each moment at which [`Cycle::tell_time`] has something to do, in order.
    pub(crate) fn wake_times(&self) -> Vec<Time> {
        let waits = self.graph.waits().iter().filter_map(|(_, wait)| wait.holds_from(self.key.time));
        let expiries = self.graph.templates.iter().filter_map(|template| self.expiry_of(template));
        let mut times: Vec<Time> =
            waits.chain(expiries).filter(|&at| Time::MIN < at && at < Time::NEVER).collect();
        times.sort_unstable();
        times.dedup();
        times
    }

    pub(crate) fn tell_time(&mut self, now: Time) {
        self.clock = self.clock.max(now);
        let graph = self.graph.clone();
        for &(gate, wait) in graph.waits() {
            if wait.holds_from(self.key.time).is_some_and(|at| at <= now) {
                self.set_truth(gate, Truth::Met);
            }
        }
        let overdue =
            graph.templates.iter().filter(|template| self.expiry_of(template).is_some_and(|at| at <= now));
        let tasks = overdue.flat_map(|template| template.tasks.clone().map(TaskIx));
        let dropped: Vec<TaskIx> =
            tasks.filter(|&task| self.task(task).state == TaskState::Waiting).collect();
        self.drop_expired(&dropped);
    }

    pub(super) fn waits_for_operator(&self) -> bool {
        self.graph.waits().iter().any(|(_, wait)| *wait == Wait::Operator)
    }

    /// A cycle that someone opens after its expiry is wanted all the same.
    pub(crate) fn expiry(&self) -> Option<Time> {
        self.workflow.expiry.map(|expiry| self.key.time + expiry).filter(|&at| at > self.opened_at)
    }

    /// In a cycle that someone opens after a task's expiry, the task is wanted all the same.
    fn expiry_of(&self, template: &Template) -> Option<Time> {
        template.expiry.map(|expiry| self.key.time + expiry).filter(|&at| at > self.opened_at)
    }
}
