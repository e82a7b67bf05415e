//! Deadline risk: when each product will be ready, how likely it is to be late, and why.
//!
//! [`assess`] is a pure function of a snapshot. Nothing that is dispatched waits for it.

mod cause;

use isotach_workflow::{Span, Time};

pub use cause::RootCause;

use crate::{Cycle, InputState, Snapshot, TaskKey, TaskRef, TaskState};

/// From this chance on, a deadline is worth an eye, and has a cause.
const WATCHED: f64 = 0.2;
const AT_RISK: f64 = 0.5;
/// An older assessment vouches for nothing.
const FRESH_FOR: Span = Span::MINUTE;

/// One for each unfinished or failed task that declares a deadline, in every live cycle.
#[derive(Clone, Debug, Default)]
pub struct Risks {
    pub made: Time,
    /// By key.
    risks: Vec<Risk>,
}

#[derive(Clone, Debug)]
pub struct Risk {
    pub task: TaskRef,
    pub due: Time,
    /// As likely to be beaten as not. `None` if, as things stand, it will not end.
    pub expected_end: Option<Time>,
    /// Eight times in ten it ends between these. `None` is as for `expected_end`.
    pub likely: (Option<Time>, Option<Time>),
    /// From 0 to 1. A product that is never made counts as late.
    pub chance_late: f64,
    /// There whenever the level is not [`Level::OnTrack`], unless age alone is the reason.
    pub cause: Option<RootCause>,
    /// Whether the times that decide it have been seen often enough to outweigh what was declared.
    pub enough_history: bool,
    /// It depends on work that cannot be seen just now.
    pub blind: bool,
}

/// How a deadline is shown, least worrying first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    OnTrack,
    Watch,
    /// What is known of it is stale.
    Unknown,
    /// More likely late than not.
    AtRisk,
    /// Its deadline has passed.
    Late,
}

impl Risks {
    pub fn get(&self, task: TaskKey) -> Option<&Risk> {
        self.risks.binary_search_by_key(&task, |risk| risk.task.key).ok().map(|index| &self.risks[index])
    }

    pub fn iter(&self) -> impl Iterator<Item = &Risk> {
        self.risks.iter()
    }

    /// How one of these risks stands for a reader at `now`.
    pub fn level(&self, risk: &Risk, now: Time) -> Level {
        if self.made > risk.due {
            Level::Late
        } else if risk.chance_late >= AT_RISK {
            Level::AtRisk
        } else if risk.blind || now - self.made > FRESH_FOR {
            Level::Unknown
        } else if risk.chance_late >= WATCHED {
            Level::Watch
        } else {
            Level::OnTrack
        }
    }
}

impl Level {
    pub fn name(self) -> &'static str {
        match self {
            Level::OnTrack => "on track",
            Level::Watch => "watch",
            Level::Unknown => "unknown",
            Level::AtRisk => "at risk",
            Level::Late => "late",
        }
    }
}

/// Reads each chance off the plan's window, taking the end to be spread evenly on either side of usual.
pub fn assess(snapshot: &Snapshot) -> Risks {
    let mut risks = Vec::new();
    for cycle in snapshot.cycles.iter().filter(|cycle| cycle.is_live()) {
        for (task, run) in cycle.tasks() {
            let open = !run.state.is_final() || run.state == TaskState::Failed;
            let Some(due) = cycle.deadline(task).filter(|_| open) else { continue };
            let slot = snapshot.plan.task(cycle.key.task(task));
            let chance_late = slot.map_or(1.0, |slot| {
                let spread = (slot.latest_end - slot.end).max(Span::SECOND);
                (0.5 + 0.5 * (slot.end - due).as_secs_f64() / spread.as_secs_f64()).clamp(0.0, 1.0)
            });
            let task = cycle.task_ref(task);
            let spare = slot.map_or(Span::ZERO, |slot| due - slot.end);
            let tight = || RootCause::TightDeadline { task: task.clone(), spare };
            risks.push(Risk {
                cause: (chance_late >= WATCHED).then(|| trouble(cycle, snapshot.now).unwrap_or_else(tight)),
                task,
                due,
                expected_end: slot.map(|slot| slot.end),
                likely: (slot.map(|slot| slot.end), slot.map(|slot| slot.latest_end)),
                chance_late,
                enough_history: false,
                blind: false,
            });
        }
    }
    Risks { made: snapshot.now, risks }
}

fn trouble(cycle: &Cycle, now: Time) -> Option<RootCause> {
    let failed = cycle.tasks().find(|(_, run)| run.state == TaskState::Failed);
    failed.map(|(task, _)| RootCause::FailedTask { task: cycle.task_ref(task), retried: false }).or_else(
        || {
            cycle.inputs().find_map(|(input, state)| {
                let expected = cycle.key.time + cycle.graph[input].expected.unwrap_or_default();
                let overdue = matches!(state, InputState::Awaited { .. }) && now > expected;
                overdue.then(|| RootCause::LateInput {
                    input: cycle.input_ref(input),
                    expected,
                    arrived: None,
                })
            })
        },
    )
}
