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
    /// As a share of the burst's peak.
    pub height: f64,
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
    /// Jobs that will likely be over within this go first.
    pub quick: Span,
    /// A job is overdue once it has waited this long.
    pub patience: Span,
    /// Beside reservations, that grows to so many times as long as the pool would take over the whole queue,
    /// up to `most_patience`.
    pub backlog_patience: f64,
    pub most_patience: Span,
    /// The chance with which a job that is about to start must end within the room that it is given.
    pub confidence: f64,
    /// The same, for the running jobs that are counted on to make that room.
    pub running_confidence: f64,
    /// A job that would lose its work borrows idle nodes if it should keep this much for all that it loses.
    pub odds: f64,
    /// How long a loan runs before another job may take its nodes.
    pub trial: Span,
    /// A checkpointing job that will likely be over within this gets its first turn at once.
    pub trial_for: Span,
    /// How many nodes may be evicted for each idle one that is then filled.
    pub repack: f64,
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
        let margins = Margins { before: Span::ZERO, after: 0.0, height: 1.0 };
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
        let packing = Packing {
            depth: 1000,
            quick: Span::MINUTE * 10,
            patience: Span::DAY * 2,
            backlog_patience: 3.0,
            most_patience: Span::DAY * 12,
            confidence: 0.9,
            running_confidence: 0.75,
            odds: 0.3,
            trial: Span::MINUTE * 10,
            trial_for: Span::HOUR,
            repack: 3.0,
        };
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
