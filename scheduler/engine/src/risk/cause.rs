//! What lies at the root of a threat to a deadline: as data, and in words.

use std::fmt;
use std::sync::Arc;

use isotach_workflow::{Span, Time};

use super::trace::{Chain, Fault};
use crate::{InputRef, InputState, Phase, Snapshot, TaskKey, TaskRef, TaskState};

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
    /// Nothing has gone wrong yet, but it often does.
    UnreliableTask { task: TaskRef, failed: u32, tries: u32 },
    /// It starts, or has `started`, only on an operator's word.
    HeldTask { task: TaskRef, started: bool },
    /// It was skipped, or expired with its cycle.
    DroppedTask { task: TaskRef },
    /// That cycle is needed and cannot deliver, or began late.
    Cycle { workflow: Arc<str>, time: Time, trouble: Arc<str> },
    /// `task` is the one that waits longest for them.
    TooFewNodes { pool: Arc<str>, task: TaskRef },
    /// `task` waits, or will, for a batch system to give it nodes.
    BatchQueue { pool: Arc<str>, task: TaskRef },
    /// `task` waits for a place.
    Limit { name: Arc<str>, at_once: u32, task: TaskRef },
    /// `task` was running there, or cannot start until the node is accounted for.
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
            | RootCause::HeldTask { task, .. }
            | RootCause::DroppedTask { task } => format!("task:{task}"),
            RootCause::UnreliableTask { task, .. } => format!("task:{}", in_any_cycle(task)),
            RootCause::Cycle { workflow, time, .. } => format!("cycle:{workflow}/{}", time.compact()),
            RootCause::TooFewNodes { pool, .. } | RootCause::BatchQueue { pool, .. } => {
                format!("nodes:{pool}")
            }
            RootCause::Limit { name, task, .. } => format!("limit:{}/{name}", task.workflow),
            RootCause::SilentNode { node, .. } => format!("node:{node}"),
            RootCause::TightDeadline { task, .. } => {
                format!("tight:{}/{}", task.workflow, task.key.cycle.time.compact())
            }
        }
    }
}

fn in_any_cycle(task: &TaskRef) -> String {
    format!("{}/{}", task.workflow, task.graph.template(task.key.task).name)
}

/// Puts names to what a trace has found.
pub(super) struct Namer<'a> {
    pub snapshot: &'a Snapshot,
    /// Whether tasks compete for nodes.
    pub contested: bool,
}

impl Namer<'_> {
    /// The greatest loss of time is the cause, unless it is small beside what usual times leave or lack.
    pub fn cause(&self, task: &TaskRef, due: Time, chain: &Chain, chance_late: f64) -> RootCause {
        let spare = if chain.at < Time::NEVER { due - (chain.at - chain.lost) } else { Span::ZERO };
        let worst = chain.worst.filter(|&(loss, _)| {
            chain.is_blocked() || chain.doubts.falls_back || loss * 4 >= spare.max(-spare)
        });
        let unreliable = chain.doubts.unreliable.filter(|&(share, _)| f64::from(share) * 2.0 >= chance_late);
        let blocked = worst.filter(|_| chain.is_blocked() && !self.snapshot.recovering);
        (blocked.and_then(|(_, fault)| self.fault(fault)))
            .or_else(|| self.silence(task.key, chain))
            .or_else(|| self.fault(worst?.1))
            .or_else(|| self.unreliable(unreliable?.1))
            .unwrap_or_else(|| RootCause::TightDeadline { task: task.clone(), spare })
    }

    /// Why the way to this task cannot be seen just now.
    pub fn silence(&self, task: TaskKey, chain: &Chain) -> Option<RootCause> {
        let ((node, since), task) = match chain.doubts.unheard {
            Some(unheard) => (self.snapshot.silent_host(unheard)?, unheard),
            None if self.snapshot.recovering => {
                let mut nodes = self.snapshot.nodes.iter();
                (nodes.find_map(|node| Some((node, node.presence.silent_since()?)))?, task)
            }
            None => return None,
        };
        Some(RootCause::SilentNode { node: node.spec.name.clone(), since, task: self.task(task)? })
    }

    pub fn fault(&self, fault: Fault) -> Option<RootCause> {
        let snapshot = self.snapshot;
        Some(match fault {
            Fault::Input(key) => {
                let cycle = snapshot.cycle(key.cycle)?;
                let input = cycle.input_ref(key.input);
                let expected = key.cycle.time + cycle.graph[key.input].expected.unwrap_or_default();
                match cycle.input(key.input) {
                    InputState::CutOff { .. } => RootCause::MissingInput { input },
                    InputState::Arrived { at } => {
                        RootCause::LateInput { input, expected, arrived: Some(*at) }
                    }
                    InputState::Awaited { .. } => RootCause::LateInput { input, expected, arrived: None },
                }
            }
            Fault::Slow(key, takes) => {
                let cycle = snapshot.cycle(key.cycle)?;
                let (usual, ended) = (cycle.runtime(key.task).usual, cycle.task(key.task).state.is_final());
                RootCause::SlowTask { task: self.task(key)?, takes, usual, ended }
            }
            Fault::Failed(key) => {
                let cycle = snapshot.cycle(key.cycle)?;
                let is_over = matches!(cycle.task(key.task).state, TaskState::Failed | TaskState::Tolerated);
                let retried = !is_over && !cycle.marks(key.task).spent;
                RootCause::FailedTask { task: self.task(key)?, retried }
            }
            Fault::Dropped(key) => RootCause::DroppedTask { task: self.task(key)? },
            Fault::Held(key) => {
                let task = self.task(key?)?;
                let started = snapshot.cycle(task.key.cycle)?.task(task.key.task).state != TaskState::Waiting;
                RootCause::HeldTask { task, started }
            }
            Fault::Queued(key) => self.queue(self.task(key)?),
            Fault::Link(key, outside) => {
                let cycle = snapshot.cycle(key)?;
                let (link, need) = (&cycle.links[outside.index()], &cycle.graph[outside]);
                let time = link.target().map_or(key.time + need.offset, |target| target.time);
                let described = cycle.graph.describe(cycle.graph.outside_gate(outside));
                let trouble = format!("`{described}` cannot be met ({})", link.obstacle()?).into();
                RootCause::Cycle { workflow: need.workflow.clone(), time, trouble }
            }
            Fault::OpenedLate(key) => {
                let cycle = snapshot.cycle(key)?;
                let trouble = match cycle.phase {
                    Phase::Ahead => "it cannot open while `max_active` earlier cycles are".into(),
                    _ => format!("it opened {} late", (cycle.opened_at - key.time).nearest_second()).into(),
                };
                RootCause::Cycle { workflow: cycle.workflow.name.clone(), time: key.time, trouble }
            }
        })
    }

    fn queue(&self, task: TaskRef) -> RootCause {
        let template = task.graph.template(task.key.task);
        let is_full =
            |name: &Arc<str>| self.snapshot.full_limits.contains(&(task.key.cycle.workflow, name.clone()));
        let mut limits = template.limits.iter().map(|&limit| &task.graph[limit]);
        let is_queued =
            self.snapshot.cycle(task.key.cycle).is_some_and(|it| it.lane(task.key.task).is_some());
        match limits.find(|limit| !self.contested && !is_queued || is_full(&limit.name)) {
            Some(limit) => {
                RootCause::Limit { name: limit.name.clone(), at_once: limit.at_once, task: task.clone() }
            }
            None => {
                let pool =
                    self.snapshot.cycle(task.key.cycle).and_then(|cycle| cycle.pool_of(template).cloned());
                let pool = pool.unwrap_or(isotach_workflow::DEFAULT_POOL.into());
                if is_queued {
                    RootCause::BatchQueue { pool, task }
                } else {
                    RootCause::TooFewNodes { pool, task }
                }
            }
        }
    }

    fn unreliable(&self, key: TaskKey) -> Option<RootCause> {
        let cycle = self.snapshot.cycle(key.cycle)?;
        let seen = &cycle.lore.runtimes[cycle.graph[key.task].template.index()];
        Some(RootCause::UnreliableTask { task: self.task(key)?, failed: seen.failed.all, tries: seen.tries })
    }

    fn task(&self, key: TaskKey) -> Option<TaskRef> {
        Some(self.snapshot.cycle(key.cycle)?.task_ref(key.task))
    }
}

impl fmt::Display for RootCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            RootCause::LateInput { input, expected, arrived: None } => {
                write!(f, "{input} has not come (expected at {})", expected.nearest_second())
            }
            RootCause::LateInput { input, expected, arrived: Some(at) } => {
                write!(f, "{input} came {} late", (*at - *expected).nearest_second())
            }
            RootCause::MissingInput { input } => write!(f, "{input} had not come by its cut-off"),
            RootCause::SlowTask { task, takes, usual, ended } => {
                let verb = if *ended { "took" } else { "will take about" };
                write!(f, "{task} {verb} {} instead of {}", takes.nearest_second(), usual.nearest_second())
            }
            RootCause::FailedTask { task, retried: false } => write!(f, "{task} has failed"),
            RootCause::FailedTask { task, retried: true } => write!(f, "{task} has had to be tried again"),
            RootCause::UnreliableTask { task, failed, tries } => {
                write!(f, "{} has failed in {failed} of its last {tries} tries", in_any_cycle(task))
            }
            RootCause::HeldTask { task, started: true } => write!(f, "{task} had to wait for an operator"),
            RootCause::HeldTask { task, .. } => write!(f, "{task} waits for an operator"),
            RootCause::DroppedTask { task } => write!(f, "{task} was skipped or has expired"),
            RootCause::Cycle { workflow, time, trouble } => {
                write!(f, "{workflow}/{}: {trouble}", time.compact())
            }
            RootCause::TooFewNodes { pool, task } => write!(f, "pool `{pool}` has too few nodes for {task}"),
            RootCause::BatchQueue { pool, task } => {
                write!(f, "{task} has to wait in the batch queue of pool `{pool}`")
            }
            RootCause::Limit { name, at_once, task } => {
                write!(f, "{task} waits because `{name}` runs only {at_once} at once")
            }
            RootCause::SilentNode { node, since, task } => {
                write!(
                    f,
                    "node {node} has been silent since {}, and {task} depends on it",
                    since.whole_second()
                )
            }
            RootCause::TightDeadline { spare, .. } if *spare < Span::ZERO => {
                write!(f, "usual times miss the deadline by {}", (-*spare).nearest_second())
            }
            RootCause::TightDeadline { spare, .. } => {
                write!(f, "usual times leave only {} to spare", spare.nearest_second())
            }
        }
    }
}
