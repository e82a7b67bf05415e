//! Alarms: one for each root cause, told once, and naming the products that the cause threatens.
//!
//! [`troubles`] says what is wrong at one moment. The [`Board`] remembers: from one list of troubles after
//! another it decides when an alarm is raised, worsens and clears, and which channel is owed which message.

mod board;
mod posts;
mod products;
mod silence;
mod survey;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use isotach_workflow::{Span, Time};
use serde::{Deserialize, Serialize};

pub use board::{Board, Unsaved};
pub use posts::{Notice, Post, Route};
pub use silence::Silence;
pub use survey::{troubles, unfit_text};

/// An alarm names at most this many products, the most threatened first.
const MOST_PRODUCTS: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    AtRisk,
    Late,
    Failed,
    InputOverdue,
    Stalled,
    NodeLost,
    /// A shared file system is missing or hung on some node.
    MountFailing,
    /// A workflow is on its backup pool, or could not go there.
    Backup,
    StoreFailing,
    /// Anything else that is wrong with the scheduler or its set-up.
    Scheduler,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    #[default]
    Warning,
    Critical,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Threat {
    /// It depends on the cause, but is still likely to be on time.
    #[default]
    Waiting,
    AtRisk,
    Late,
}

/// The tasks of one name in one cycle that declare a deadline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Product {
    /// The first that is due among the most threatened.
    pub task: String,
    /// How many more it stands for.
    pub alike: u32,
    pub due: Time,
    pub threat: Threat,
    pub expected_end: Option<Time>,
}

/// Something that is wrong just now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    /// The same for as long as the cause is, as in `input:global/20270101T0600Z/obs`.
    pub key: String,
    pub kind: Kind,
    pub severity: Severity,
    pub workflow: Option<Arc<str>>,
    pub cycle: Option<Time>,
    pub text: String,
    pub remedy: String,
    pub products: Vec<Product>,
    /// The nodes, tasks or cycles that share the cause.
    pub parts: BTreeSet<String>,
    /// Those of which it is too soon to say. After a restart, a lost node is at first only silent.
    #[serde(skip)]
    pub suspects: BTreeSet<String>,
    /// How long it must last before it raises an alarm.
    pub confirm: Span,
    /// How long it must be gone before its alarm clears.
    pub calm: Span,
    /// It keeps an alarm open, and raises none.
    pub faint: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alarm {
    pub id: u64,
    pub raised: Time,
    /// As it was last seen, under its first key and at the highest severity that it has had.
    pub trouble: Trouble,
    pub first_severity: Severity,
    pub worst_threat: Threat,
    /// The parts that its last message named, and that have been wrong ever since.
    #[serde(default)]
    pub told_parts: BTreeSet<String>,
    /// When it last needed someone's attention afresh.
    pub unheeded_since: Time,
    pub acknowledged: Option<Word>,
    pub escalated: Option<Word>,
    pub cleared: Option<Word>,
    /// An operator cleared it, and its trouble has not gone yet.
    pub dismissed: bool,
    /// The latest message for each channel that has been owed one.
    pub posts: BTreeMap<String, Post>,
}

/// Who said so, when and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Word {
    pub at: Time,
    /// `None` is the scheduler.
    pub by: Option<Arc<str>>,
    pub reason: String,
}

/// What there is to tell of an alarm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum News {
    Raised,
    Worsened,
    Escalated,
    Acknowledged,
    Repeated,
    Cleared,
}

impl Kind {
    pub const ALL: [Kind; 10] = [
        Kind::AtRisk,
        Kind::Late,
        Kind::Failed,
        Kind::InputOverdue,
        Kind::Stalled,
        Kind::NodeLost,
        Kind::Backup,
        Kind::MountFailing,
        Kind::StoreFailing,
        Kind::Scheduler,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Kind::AtRisk => "at_risk",
            Kind::Late => "late",
            Kind::Failed => "failed",
            Kind::InputOverdue => "input_overdue",
            Kind::Stalled => "stalled",
            Kind::NodeLost => "node_lost",
            Kind::MountFailing => "mount_failing",
            Kind::Backup => "backup",
            Kind::StoreFailing => "store_failing",
            Kind::Scheduler => "scheduler",
        }
    }

    /// Whether the threat to a deadline is all that is wrong. Such a cause is a judgement, and may shift.
    pub fn is_about_time(self) -> bool {
        matches!(self, Kind::AtRisk | Kind::Late)
    }
}

impl Severity {
    pub fn name(self) -> &'static str {
        ["warning", "critical"][self as usize]
    }
}

impl Threat {
    pub fn name(self) -> &'static str {
        ["waiting", "at_risk", "late"][self as usize]
    }
}

impl News {
    pub fn name(self) -> &'static str {
        ["raised", "worsened", "escalated", "acknowledged", "repeated", "cleared"][self as usize]
    }
}

impl Trouble {
    /// One that raises its alarm at once, and clears it as soon as it has gone.
    pub fn new(key: String, kind: Kind, severity: Severity, text: String) -> Trouble {
        Trouble {
            key,
            kind,
            severity,
            workflow: None,
            cycle: None,
            text,
            remedy: String::new(),
            products: Vec::new(),
            parts: BTreeSet::new(),
            suspects: BTreeSet::new(),
            confirm: Span::ZERO,
            calm: Span::ZERO,
            faint: false,
        }
    }

    fn threat(&self) -> Threat {
        self.products.iter().map(|product| product.threat).max().unwrap_or_default()
    }

    fn shares_a_product_with(&self, other: &Trouble) -> bool {
        self.products.iter().any(|own| other.products.iter().any(|theirs| own.family() == theirs.family()))
    }

    /// Adds to the products, keeping the worse account of one that is named twice.
    fn threaten(&mut self, products: impl IntoIterator<Item = Product>) {
        self.products.extend(products);
        self.products.sort_by(|a, b| (b.threat, a.due, &a.task).cmp(&(a.threat, b.due, &b.task)));
        let mut named = BTreeSet::new();
        self.products.retain(|it| named.len() < MOST_PRODUCTS && named.insert(it.family().to_owned()));
        // Nothing is known of work on a lost node, so a product that waits for it cannot be called safe.
        if self.threat() > Threat::Waiting || self.kind == Kind::NodeLost && !self.products.is_empty() {
            self.severity = Severity::Critical;
        }
    }
}

impl Product {
    fn family(&self) -> &str {
        family(&self.task)
    }
}

impl Alarm {
    pub fn new(id: u64, raised: Time, trouble: Trouble) -> Alarm {
        Alarm {
            id,
            raised,
            first_severity: trouble.severity,
            worst_threat: trouble.threat(),
            told_parts: BTreeSet::new(),
            unheeded_since: raised,
            trouble,
            acknowledged: None,
            escalated: None,
            cleared: None,
            dismissed: false,
            posts: BTreeMap::new(),
        }
    }

    pub fn is_open(&self) -> bool {
        self.cleared.is_none()
    }

    /// Whether the board has no more to do with it.
    pub fn is_past(&self) -> bool {
        !self.is_open() && !self.dismissed && self.posts.values().all(|post| post.next_try.is_none())
    }
}

/// An id without its parameters.
fn family(id: &str) -> &str {
    id.split('[').next().unwrap_or(id)
}
