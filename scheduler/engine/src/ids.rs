//! The names by which the engine and its drivers refer to things.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use isotach_workflow::{Graph, InputIx, TaskIx, Time};
use serde::{Deserialize, Serialize};

/// One try at a task or job. No two starts of the scheduler share an incarnation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AttemptId {
    pub incarnation: u64,
    pub serial: u64,
}

/// Jobs are numbered in the order of their submission.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobId(pub u64);

/// Nodes are numbered from 0 as they become known. The number holds until the engine ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub u32);

/// Holds until the engine ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PoolId(pub u16);

/// Holds until the engine ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkflowId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CycleKey {
    pub workflow: WorkflowId,
    pub time: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskKey {
    pub cycle: CycleKey,
    pub task: TaskIx,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InputKey {
    pub cycle: CycleKey,
    pub input: InputIx,
    /// A reload renumbers inputs, and what was seen of the old ones must not count for the new.
    pub(crate) edition: u32,
}

/// A task together with what names it, so that it can be shown after its cycle has left memory.
#[derive(Clone)]
pub struct TaskRef {
    pub key: TaskKey,
    pub workflow: Arc<str>,
    pub graph: Arc<Graph>,
}

/// As [`TaskRef`], for an input.
#[derive(Clone)]
pub struct InputRef {
    pub key: InputKey,
    pub workflow: Arc<str>,
    pub graph: Arc<Graph>,
}

impl NodeId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl PoolId {
    /// The pool of work that names none.
    pub const DEFAULT: PoolId = PoolId(0);

    pub fn index(self) -> usize {
        usize::from(self.0)
    }
}

impl WorkflowId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl CycleKey {
    pub fn task(self, task: TaskIx) -> TaskKey {
        TaskKey { cycle: self, task }
    }
}

impl TaskRef {
    pub fn name(&self) -> String {
        self.graph.task_name(self.key.task)
    }

    /// When its product is due, if it declares that.
    pub fn deadline(&self) -> Option<Time> {
        self.graph[self.key.task].deadline.map(|offset| self.key.cycle.time + offset)
    }
}

impl InputRef {
    pub fn name(&self) -> String {
        self.graph.input_name(self.key.input)
    }
}

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.incarnation, self.serial)
    }
}

impl FromStr for AttemptId {
    type Err = String;

    fn from_str(text: &str) -> Result<AttemptId, String> {
        text.split_once('.')
            .and_then(|(incarnation, serial)| {
                Some(AttemptId { incarnation: incarnation.parse().ok()?, serial: serial.parse().ok()? })
            })
            .ok_or_else(|| format!("`{text}` is not an attempt id, which looks like 1798761600.12"))
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// `workflow/cycle/task`
impl fmt::Display for TaskRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.workflow, self.key.cycle.time.compact(), self.name())
    }
}

/// `workflow/cycle/input`
impl fmt::Display for InputRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.workflow, self.key.cycle.time.compact(), self.name())
    }
}

impl fmt::Debug for TaskRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Debug for InputRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
