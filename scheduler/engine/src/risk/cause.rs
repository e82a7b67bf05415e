//! What lies at the root of a threat to a deadline: as data, and in words.

use std::fmt;
use std::sync::Arc;

use isotach_workflow::{Span, Time};

use crate::explain::{rounded, to_second};
use crate::{InputRef, TaskRef};

/// Its task or input may belong to an earlier cycle, or to another workflow.
#[derive(Clone, Debug)]
pub enum RootCause {
    /// It has not come, or came late.
    LateInput { input: InputRef, expected: Time, arrived: Option<Time> },
    /// It was cut off, and may not be done without.
    MissingInput { input: InputRef },
    /// It has taken, or at its present pace will take, longer than usual.
    SlowTask { task: TaskRef, takes: Span, usual: Span, ended: bool },
    /// Unless it is `retried`, it waits for an operator.
    FailedTask { task: TaskRef, retried: bool },
    /// It was skipped, or expired with its cycle.
    DroppedTask { task: TaskRef },
    /// That cycle is needed and cannot deliver, or began late.
    Cycle { workflow: Arc<str>, time: Time, trouble: Arc<str> },
    /// `task` is the one that waits longest for them.
    TooFewNodes { pool: Arc<str>, task: TaskRef },
    /// `task` waits for a place.
    Limit { name: Arc<str>, at_once: u32, task: TaskRef },
    /// `task` was running there, and nothing is known of it since.
    SilentNode { node: Arc<str>, since: Time, task: TaskRef },
    /// Nothing has gone wrong, but usual times leave too little to spare, or less than none.
    TightDeadline { task: TaskRef, spare: Span },
}

impl RootCause {
    /// The same for every deadline that one cause threatens, as time passes and after a restart.
    pub fn key(&self) -> String {
        match self {
            RootCause::LateInput { input, .. } | RootCause::MissingInput { input } => {
                let name = &input.graph.input_template(input.key.input).name;
                format!("input:{}/{}/{name}", input.workflow, input.key.cycle.time.compact())
            }
            RootCause::SlowTask { task, .. }
            | RootCause::FailedTask { task, .. }
            | RootCause::DroppedTask { task } => format!("task:{task}"),
            RootCause::Cycle { workflow, time, .. } => format!("cycle:{workflow}/{}", time.compact()),
            RootCause::TooFewNodes { pool, .. } => format!("nodes:{pool}"),
            RootCause::Limit { name, task, .. } => format!("limit:{}/{name}", task.workflow),
            RootCause::SilentNode { node, .. } => format!("node:{node}"),
            RootCause::TightDeadline { task, .. } => {
                format!("tight:{}/{}", task.workflow, task.key.cycle.time.compact())
            }
        }
    }
}

impl fmt::Display for RootCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            RootCause::LateInput { input, expected, arrived: None } => {
                write!(f, "{input} has not come (expected at {})", to_second(*expected))
            }
            RootCause::LateInput { input, expected, arrived: Some(at) } => {
                write!(f, "{input} came {} late", rounded(*at - *expected))
            }
            RootCause::MissingInput { input } => write!(f, "{input} had not come by its cut-off"),
            RootCause::SlowTask { task, takes, usual, ended } => {
                let verb = if *ended { "took" } else { "will take about" };
                write!(f, "{task} {verb} {} instead of {}", rounded(*takes), rounded(*usual))
            }
            RootCause::FailedTask { task, retried: false } => write!(f, "{task} has failed"),
            RootCause::FailedTask { task, retried: true } => write!(f, "{task} has had to be tried again"),
            RootCause::DroppedTask { task } => write!(f, "{task} was skipped or has expired"),
            RootCause::Cycle { workflow, time, trouble } => {
                write!(f, "{workflow}/{}: {trouble}", time.compact())
            }
            RootCause::TooFewNodes { pool, task } => write!(f, "pool `{pool}` has too few nodes for {task}"),
            RootCause::Limit { name, at_once, task } => {
                write!(f, "{task} waits because `{name}` runs only {at_once} at once")
            }
            RootCause::SilentNode { node, since, task } => {
                write!(f, "node {node}, which runs {task}, has been silent since {}", to_second(*since))
            }
            RootCause::TightDeadline { spare, .. } if *spare < Span::ZERO => {
                write!(f, "usual times miss the deadline by {}", rounded(-*spare))
            }
            RootCause::TightDeadline { spare, .. } => {
                write!(f, "usual times leave only {} to spare", rounded(*spare))
            }
        }
    }
}
