//! Tasks whose last try has failed, whether the cycle then waits or falls back.

use isotach_workflow::{Step, TaskIx};

use super::{RECENT, Survey, of_cycle};
use crate::alarms::products::{dependants, products};
use crate::alarms::{Kind, Severity, Trouble, family};
use crate::{Cycle, TaskState};

impl Survey<'_> {
    pub(super) fn failures(&mut self, cycle: &Cycle) {
        if !cycle.is_open() || cycle.count(TaskState::Failed) == 0 {
            return;
        }
        for template in &cycle.graph.templates {
            let tasks = template.tasks.clone().map(TaskIx);
            let failed: Vec<_> = tasks.filter(|&task| cycle.task(task).state == TaskState::Failed).collect();
            let Some(task) = failed.first().map(|&task| cycle.task_ref(task)) else { continue };
            let text = match (failed.len(), cycle.task(task.key.task).tries) {
                (1, 0 | 1) => format!("{task} has failed"),
                (1, tries) => format!("{task} has failed, after {tries} tries"),
                (count, _) => format!("{task} and {} more have failed", count - 1),
            };
            self.add_failures(cycle, &failed, text);
        }
    }

    /// These hold no cycle open, but cost it a full product.
    pub(super) fn failures_with_fallbacks(&mut self, cycle: &Cycle) {
        let spent = cycle.marked().filter(|(_, marks)| marks.spent && cycle.is_open()).map(|(task, _)| task);
        for alike in
            Vec::from_iter(spent).chunk_by(|&a, &b| cycle.graph[a].template == cycle.graph[b].template)
        {
            let mut text = format!("{} has failed, and will fall back", cycle.task_ref(alike[0]));
            if let Some(times) = self.snapshot.plan.fallback(cycle.key.task(alike[0])) {
                text += &format!(" at {}", times.decision.nearest_second());
                if times.task_by > self.now {
                    text += &format!("; a rerun is on time only until {}", times.task_by.whole_second());
                }
            }
            self.add_failures(cycle, alike, text);
        }
        for (task, failed_try) in cycle.marked().filter_map(|(task, marks)| Some((task, marks.failed_try?))) {
            let (name, run) = (cycle.task_ref(task), cycle.task(task));
            let has_just_ended = run.ended().is_some_and(|end| self.now - end < RECENT);
            if !run.state.is_final() || run.state != TaskState::Failed && has_just_ended {
                let trouble = Trouble {
                    remedy: format!(
                        "The cycle goes on, degraded. See `isotach logs '{name}' --try {failed_try}`."
                    ),
                    parts: [part_of_try(cycle, task, failed_try)].into(),
                    ..failure(cycle, task, format!("{name} has failed, and has fallen back"))
                };
                self.add(trouble, Vec::new());
            }
        }
    }

    /// Of one or more tasks of one name.
    fn add_failures(&mut self, cycle: &Cycle, tasks: &[TaskIx], text: String) {
        let parts = tasks.iter().map(|&task| part_of_try(cycle, task, cycle.task(task).tries)).collect();
        let trouble = Trouble { parts, ..failure(cycle, tasks[0], text) };
        self.add(trouble, products(cycle, dependants(cycle, tasks.iter().copied().map(Step::Task))));
    }
}

fn failure(cycle: &Cycle, task: TaskIx, text: String) -> Trouble {
    let task = cycle.task_ref(task).to_string();
    let trouble = Trouble::new(format!("task:{}", family(&task)), Kind::Failed, Severity::Critical, text);
    let remedy = format!("Read `isotach logs '{task}'`, mend the cause, and `isotach rerun` the task.");
    Trouble { remedy, ..of_cycle(cycle, trouble) }
}

/// A rerun can fail between two looks, and is then told from the first failure only by its number.
fn part_of_try(cycle: &Cycle, task: TaskIx, try_number: u16) -> String {
    format!("{} {try_number}", cycle.graph.task_name(task))
}
