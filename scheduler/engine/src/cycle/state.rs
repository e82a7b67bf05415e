//! The states that cycles, tasks and inputs pass through.

use isotach_workflow::Time;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// In the plan, but none of its tasks may start yet.
    Ahead,
    Open {
        since: Time,
    },
    /// Recalled unfinished from the store, only so that other cycles can read it.
    Dormant,
    Ended {
        at: Time,
        end: CycleEnd,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CycleEnd {
    Done,
    Degraded,
    Expired,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskState {
    #[default]
    Waiting,
    /// Its needs hold, and it waits for nodes.
    Ready,
    Running,
    /// It has failed, and pauses before its next try.
    BackOff,
    Succeeded,
    /// Its last try has failed, and it holds the cycle open.
    Failed,
    /// Its last try has failed, and the cycle carries on without it.
    Tolerated,
    Skipped,
    Expired,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TaskRun {
    pub state: TaskState,
    /// Every launch.
    pub tries: u16,
    /// The tries that count against `retries`.
    pub failures: u16,
    /// The tries that were lost with a node.
    pub losses: u8,
    // `Time::NEVER` stands for none: this is held for every task, so its size matters.
    started: Time,
    ended: Time,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InputState {
    Awaited {
        reason: Option<String>,
    },
    Arrived {
        at: Time,
    },
    /// `holds_cycle` if it may not be done without, and nothing tolerates that.
    CutOff {
        at: Time,
        reason: String,
        holds_cycle: bool,
    },
}

impl TaskState {
    pub const ALL: [TaskState; 9] = [
        TaskState::Waiting,
        TaskState::Ready,
        TaskState::Running,
        TaskState::BackOff,
        TaskState::Succeeded,
        TaskState::Failed,
        TaskState::Tolerated,
        TaskState::Skipped,
        TaskState::Expired,
    ];

    pub fn name(self) -> &'static str {
        match self {
            TaskState::Waiting => "waiting",
            TaskState::Ready => "ready",
            TaskState::Running => "running",
            TaskState::BackOff => "back-off",
            TaskState::Succeeded => "succeeded",
            TaskState::Failed => "failed",
            TaskState::Tolerated => "tolerated",
            TaskState::Skipped => "skipped",
            TaskState::Expired => "expired",
        }
    }

    /// Whether its product is still wanted and has not been made.
    pub fn is_owed(self) -> bool {
        !self.is_final() || self == TaskState::Failed
    }

    /// Whether only an operator can change it.
    #[inline]
    pub fn is_final(self) -> bool {
        !matches!(self, TaskState::Waiting | TaskState::Ready | TaskState::Running | TaskState::BackOff)
    }
}

impl InputState {
    pub fn name(&self) -> &'static str {
        match self {
            InputState::Awaited { .. } => "awaited",
            InputState::Arrived { .. } => "arrived",
            InputState::CutOff { .. } => "cut-off",
        }
    }
}

impl Default for TaskRun {
    fn default() -> TaskRun {
        TaskRun {
            state: TaskState::Waiting,
            tries: 0,
            failures: 0,
            losses: 0,
            started: Time::NEVER,
            ended: Time::NEVER,
        }
    }
}

impl TaskRun {
    /// When its latest try began.
    pub fn started(&self) -> Option<Time> {
        (self.started < Time::NEVER).then_some(self.started)
    }

    /// When it ended or, in back-off, when it is tried again.
    pub fn ended(&self) -> Option<Time> {
        let meaningful = self.state.is_final() || self.state == TaskState::BackOff;
        (meaningful && self.ended < Time::NEVER).then_some(self.ended)
    }

    pub(super) fn begin(&mut self, try_number: u16, at: Time) {
        self.tries = try_number;
        self.started = at;
        self.ended = Time::NEVER;
    }

    pub(super) fn unstart(&mut self) {
        (self.started, self.ended) = (Time::NEVER, Time::NEVER);
    }

    pub(super) fn set_ended(&mut self, at: Time) {
        self.ended = at;
    }
}
