//! The choices in which schedulers differ: what is kept free for tasks, which job goes next, and who is evicted.

mod tuning;

use isotach_workflow::Span;

use crate::Eviction;

#[derive(Clone, Debug)]
pub struct Policy {
    pub(crate) protection: Protection,
    pub(crate) queueing: Queueing,
    pub(crate) victims: Victims,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Protection {
    None,
    Rectangles(Margins),
    /// The windows of the planned tasks.
    Graph(Notice),
}

/// How much larger than its burst a rectangle is drawn.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Margins {
    pub before: Span,
    /// As a share of the burst's length.
    pub after: f64,
    pub spare_nodes: u32,
}

/// Which tasks have their nodes cleared before they are ready. Clearing early leaves nodes idle, so a task
/// with slack to spare takes the delay instead.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Notice {
    /// Those with less slack than this, plus `slack_share` of the work ahead of them.
    pub slack: Span,
    pub slack_share: f64,
    /// How far from the task's earliest start (0) to its usual one (1) the nodes are to be clear.
    pub patience: f64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Queueing {
    /// No job passes another.
    Strict,
    /// A job may pass others if it does not delay the first. Borrowers ignore reservations.
    Easy {
        borrowers: Borrowers,
    },
    Packing(Packing),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Borrowers {
    None,
    Only(Eviction),
    All,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Packing {
    /// How many waiting jobs a pass looks at.
    pub depth: usize,
    /// How many of those that cannot start are given a start time that no later job may delay.
    pub promises: usize,
    /// A loan gives way to jobs that were submitted before it, or less than this much after.
    pub seniority: Span,
    /// A checkpointing job that has waited this long takes its turn like any other.
    pub patience: Span,
    pub x: [f64; 6],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Victims {
    None,
    Youngest { first: Option<Eviction> },
    LeastLoss,
}

impl Policy {
    pub const NAMES: &[&str] = &["isotach", "static", "preempt", "lend", "fcfs", "easy"];

    /// With the settings that suit it best.
    pub fn named(name: &str) -> Result<Policy, String> {
        let easy = |borrowers| Queueing::Easy { borrowers };
        let margins = Margins { before: Span::MINUTE * 2, after: 0.1, spare_nodes: 0 };
        let (protection, queueing, victims) = match name.to_ascii_lowercase().as_str() {
            "isotach" => return Ok(Policy::default()),
            "static" => (Protection::Rectangles(margins), easy(Borrowers::None), Victims::None),
            "preempt" => (Protection::None, easy(Borrowers::None), Victims::Youngest { first: None }),
            "lend" => {
                let kind = Eviction::Checkpoint;
                (
                    Protection::Rectangles(margins),
                    easy(Borrowers::Only(kind)),
                    Victims::Youngest { first: Some(kind) },
                )
            }
            "fcfs" => (Protection::None, Queueing::Strict, Victims::None),
            "easy" => (Protection::None, easy(Borrowers::None), Victims::None),
            _ => {
                return Err(format!(
                    "there is no policy named `{name}`: choose from {}",
                    Policy::NAMES.join(", ")
                ));
            }
        };
        Ok(Policy { protection, queueing, victims })
    }
}

impl Default for Policy {
    fn default() -> Policy {
        let notice = Notice { slack: Span::MINUTE * 3, slack_share: 0.6, patience: 0.0 };
        let packing =
            Packing { depth: 1000, promises: 1, seniority: Span::DAY, patience: Span::DAY, x: [0.0; 6] };
        Policy {
            protection: Protection::Graph(notice),
            queueing: Queueing::Packing(packing),
            victims: Victims::LeastLoss,
        }
    }
}

impl Borrowers {
    pub fn include(self, kind: Eviction) -> bool {
        match self {
            Borrowers::None => false,
            Borrowers::Only(only) => kind == only,
            Borrowers::All => kind != Eviction::None,
        }
    }
}
