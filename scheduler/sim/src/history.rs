//! What happened in a simulation, as seen from the nodes and not from the engine.

use std::sync::Arc;

use isotach_engine::{InputRef, NodeSet, TaskRef};
use isotach_workflow::{Request, Span, Time};

#[derive(Debug, Default)]
pub struct History {
    /// Of the period.
    pub end: Time,
    /// In the order of their launch.
    pub stretches: Vec<Stretch>,
    /// Of the scenario's first jobs: those that entered in the period.
    pub jobs: Vec<JobFate>,
    /// How often a job's files were sent to another file system.
    pub copies: usize,
    pub inputs: Vec<Settled>,
    /// Tasks on branches that were not taken.
    pub skipped: Vec<(TaskRef, Time)>,
    /// Workflow, cycle and whether it was a cold start, for each cycle that opened.
    pub opened: Vec<(Arc<str>, Time, bool)>,
    pub cycles_ended: usize,
    /// Cycles that came to need an operator, whom a simulation lacks.
    pub cycles_stalled: usize,
    /// Node, failure and repair.
    pub outages: Vec<(u32, Time, Time)>,
    /// In the order of time, and only if the scenario asks for them.
    pub readings: Vec<Reading>,
}

/// A time for which a task or job held nodes.
#[derive(Clone, Debug)]
pub struct Stretch {
    pub who: Who,
    pub start: Time,
    pub end: Time,
    pub request: Request,
    /// Its index among the site's.
    pub pool: u8,
    /// Only if the scenario asks for it.
    pub placement: Option<NodeSet>,
    pub ending: Ending,
    /// When it was told to stop.
    pub notice: Option<Time>,
    /// Spent at its start on picking up saved work.
    pub restarting: Span,
    /// Spent at its end on saving work.
    pub saving: Span,
    /// The part that was neither lost nor spent on a checkpoint.
    pub useful: Span,
}

#[derive(Clone, Debug)]
pub enum Who {
    Task(TaskRef),
    /// `index` is its place among the scenario's jobs.
    Job {
        index: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Finished,
    Failed,
    Evicted,
    NodeFailed,
    /// The period ended first.
    StillRunning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JobFate {
    pub entered: Time,
    /// When it left the system.
    pub left: Option<Time>,
    /// The length of all its stretches.
    pub ran: Span,
    /// The work that it has kept.
    pub done: Span,
    /// Whether it has a checkpoint to start from.
    pub has_checkpoint: bool,
}

/// The end of the wait for an input.
#[derive(Clone, Debug)]
pub struct Settled {
    pub input: InputRef,
    pub at: Time,
    /// Otherwise it was cut off.
    pub arrived: bool,
}

/// How one unfinished task's deadline stood at one time.
#[derive(Clone, Debug)]
pub struct Reading {
    pub task: TaskRef,
    pub at: Time,
    pub deadline: Time,
    pub chance_late: f64,
    /// Whether its slack by mean run times was negative.
    pub late_by_means: bool,
}

impl Stretch {
    pub fn length(&self) -> Span {
        self.end - self.start
    }

    pub fn checkpoint_cost(&self) -> Span {
        self.restarting + self.saving
    }

    pub fn lost(&self) -> Span {
        self.length() - self.useful - self.checkpoint_cost()
    }

    pub fn job(&self) -> Option<usize> {
        if let Who::Job { index } = self.who { Some(index) } else { None }
    }

    pub fn task(&self) -> Option<&TaskRef> {
        match &self.who {
            Who::Task(task) => Some(task),
            Who::Job { .. } => None,
        }
    }
}

impl JobFate {
    /// All its time not running, up to `end` if it is still there then.
    pub fn wait(&self, end: Time) -> Span {
        self.left.unwrap_or(end) - self.entered - self.ran
    }
}
