//! The facts that a driver feeds to the engine.

use std::sync::Arc;

use isotach_workflow::{Amount, Span, Time};
use serde::{Deserialize, Serialize};

use crate::{AttemptId, AttemptRecord, CycleKey, Delivery, InputKey, NodeId, Plan, Record};

/// Something that has happened. A repeated or outdated event changes nothing.
#[derive(Debug)]
pub enum Event {
    /// An agent has connected. `holds` is every attempt that it has; any other that was sent there is gone.
    NodeJoined {
        node: NodeSpec,
        holds: Vec<Held>,
    },
    /// Follows its joining: the only account whose work it can run, or `None` for anyone's.
    NodeConfined {
        node: NodeId,
        account: Option<Arc<str>>,
    },
    /// Follows its joining, and each change: what is wrong with its shared file systems, if anything.
    NodeChecked {
        node: NodeId,
        fault: Option<Arc<str>>,
    },
    Measured {
        node: NodeId,
        reading: crate::Reading,
    },
    /// The agent's stream has closed or its heartbeats have stopped. Its work may well be running.
    NodeSilent {
        node: NodeId,
    },
    /// The answer to [`Effect::Fence`](crate::Effect::Fence): the node runs nothing, or why that is not known.
    FenceEnded {
        node: NodeId,
        silence: u64,
        result: Result<(), String>,
    },
    /// `now` has moved on by this much more than the time that has passed. Tell it before the next `decide`.
    ClockJumped {
        by: Span,
    },
    Reported {
        node: NodeId,
        attempt: AttemptId,
        report: Report,
    },
    Sighted {
        input: InputKey,
        sighting: Sighting,
    },
    /// The answer to [`Effect::Recall`](crate::Effect::Recall): the cycle's own record and those of its
    /// tasks and inputs, or none if it never ran.
    Recalled {
        cycle: CycleKey,
        records: Vec<Record>,
    },
    /// From a bridge, after its joining and whenever its partition has changed.
    Surveyed {
        node: NodeId,
        survey: Box<crate::Survey>,
    },
    /// Every bid that a bridge holds, by key.
    BidsStand {
        node: NodeId,
        standings: Vec<(Arc<str>, crate::BidStanding)>,
    },
    Planned(Arc<Plan>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeSpec {
    pub name: Arc<str>,
    pub pool: Arc<str>,
    pub capacity: Amount,
}

impl NodeSpec {
    /// It stands for a batch system's partition, and has no cores of its own.
    pub fn is_bridge(&self) -> bool {
        self.capacity.cores == 0
    }

    pub fn new(name: Arc<str>, pool: Arc<str>, capacity: Amount) -> NodeSpec {
        NodeSpec { name, pool, capacity }
    }
}

/// An attempt that an agent has, running or ended.
#[derive(Clone, Debug)]
pub struct Held {
    pub attempt: AttemptId,
    /// The record that was sent with its launch. It lets the engine adopt an attempt whose
    /// dispatch was lost from the store.
    pub ticket: Option<AttemptRecord>,
    /// All that has happened to it, in order.
    pub reports: Vec<Report>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Report {
    Started {
        at: Time,
    },
    Event {
        name: Arc<str>,
    },
    Meter {
        name: Arc<str>,
        value: i64,
    },
    Label {
        name: Arc<str>,
        text: Arc<str>,
    },
    /// The result is known. The nodes are free only if `cleared`, or after [`Report::Cleared`].
    Ended {
        at: Time,
        outcome: Outcome,
        cleared: bool,
    },
    Cleared,
}

/// How an attempt ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Exited(i32),
    Signalled(i32),
    TimeLimit,
    /// It went over the memory that it asked for.
    OutOfMemory,
    /// It was killed on a node whose memory the scheduler had overbooked.
    CrowdedOut,
    /// It was stopped for [`StopReason::Overdrawn`](crate::StopReason::Overdrawn).
    Overdrawn,
    /// It ended after it was told to stop. Whatever its exit code, its work is not known to be done.
    Stopped,
    /// As `Stopped`, but it outlasted its grace, and so may have saved nothing.
    Killed,
    /// A batch system took its nodes for other work.
    Preempted,
    /// Someone cancelled it in the batch system.
    Cancelled,
    CouldNotStart(String),
    /// It went down with its node or supervisor, or never got there.
    Lost,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sighting {
    /// Something is there, but has not arrived, for this reason.
    Pending(String),
    Arrived {
        at: Time,
    },
    /// The answer to [`Effect::LastLook`](crate::Effect::LastLook), with the reason.
    Absent(String),
    /// As `Arrived`, for an input that is more than a plain file.
    Delivered {
        at: Time,
        delivery: Box<Delivery>,
    },
    /// As `Absent`, for a set of which too little came.
    Short {
        reason: String,
        delivery: Box<Delivery>,
    },
    /// Its sender has changed or withdrawn it since it arrived.
    Corrected(String),
}

impl Outcome {
    pub const SUCCESS: Outcome = Outcome::Exited(0);

    pub(crate) fn is_by_our_stop(&self) -> bool {
        matches!(self, Outcome::Stopped | Outcome::Killed)
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Outcome::Exited(0) => write!(f, "succeeded"),
            Outcome::Exited(code) => write!(f, "exited with status {code}"),
            Outcome::Signalled(signal) => write!(f, "was killed by signal {signal}"),
            Outcome::TimeLimit => write!(f, "reached its time limit"),
            Outcome::OutOfMemory => write!(f, "ran out of memory"),
            Outcome::CrowdedOut => write!(f, "was killed on a node that was short of memory"),
            Outcome::Overdrawn => {
                write!(f, "was stopped for using memory that a task had asked for, and it had not")
            }
            Outcome::Stopped => write!(f, "was stopped"),
            Outcome::Killed => write!(f, "was told to stop, and killed when its grace ran out"),
            Outcome::Preempted => write!(f, "was preempted"),
            Outcome::Cancelled => write!(f, "was cancelled from outside"),
            Outcome::CouldNotStart(reason) => write!(f, "could not start: {reason}"),
            Outcome::Lost => write!(f, "was lost with its node"),
        }
    }
}
