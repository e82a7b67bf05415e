//! When each undecided fallback must be decided on, and whether the plan expects it to be taken.

use isotach_workflow::Time;

use super::urgency::Urgency;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FallbackTimes {
    /// The last start at which the task itself is on time.
    pub task_by: Time,
    /// When the fallback is taken, unless the task has started.
    pub decision: Time,
    /// The last start at which the fallback is on time, with no margin.
    pub last_chance: Time,
    /// Whether the plan has the task late and the fallback in time.
    pub expected: bool,
}

impl FallbackTimes {
    /// `None` if no deadline lies behind the task. `start` is when the task is expected to start, and
    /// `ready` when its fallback could.
    pub(crate) fn of(task: Urgency, fallback: Urgency, start: Time, ready: Time) -> Option<FallbackTimes> {
        let (task_by, last_chance) = (task.latest_start()?, fallback.latest_start()?);
        let safe = fallback.latest_safe_start()?.max(task.latest_safe_start()?);
        // A fallback that saves little time falls due while the task may yet make it. If the task looks
        // like doing so, it gets half of the margin.
        let decision = match start <= task_by {
            true => task_by.min(safe + (last_chance - safe) / 2).max(safe),
            false => safe,
        };
        Some(FallbackTimes {
            task_by,
            decision,
            last_chance,
            expected: start > task_by && ready.max(decision) <= last_chance,
        })
    }
}
