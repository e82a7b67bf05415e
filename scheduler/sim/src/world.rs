//! What the engine cannot know ahead: how long tasks take, when data comes and which nodes break.

use isotach_engine::{InputRef, TaskRef};
use isotach_workflow::{Span, Time};

/// Each answer must depend on its arguments alone, so that every policy meets the same world.
/// The provided methods are a world in which everything goes as declared.
pub trait World {
    /// How an attempt goes. `try_number` counts from 1.
    fn course(&self, task: &TaskRef, _try_number: u32) -> Course {
        Course::declared(task)
    }

    /// When an input arrives, if it ever does.
    fn arrival(&self, input: &InputRef) -> Option<Time> {
        Some(input.key.cycle.time + input.graph[input.key.input].expected.unwrap_or(Span::ZERO))
    }

    /// A node's next failure, after it has had `so_far` of them. Nodes are numbered from 0.
    fn outage(&self, _node: u32, _so_far: u32) -> Option<Outage> {
        None
    }
}

/// Tasks take their `runtime`, inputs come when `expected`, and nothing fails.
pub struct AsDeclared;

impl World for AsDeclared {}

/// How an attempt at a task goes. Its meters advance evenly, and its events are evenly spaced.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Course {
    pub takes: Span,
    /// It exits with an error this long after its start, which must be no later than `takes`.
    pub fails_after: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outage {
    /// Counted from time zero, or from the last repair.
    pub after: Span,
    pub lasts: Span,
}

impl Course {
    /// What a task takes if it declares no `runtime`.
    pub const UNDECLARED: Span = Span::MINUTE;

    pub fn declared(task: &TaskRef) -> Course {
        let takes = task.graph.template(task.key.task).runtime.unwrap_or(Course::UNDECLARED);
        Course { takes, fails_after: None }
    }
}
