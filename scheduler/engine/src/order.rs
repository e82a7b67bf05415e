//! What an operator can order of cycles, tasks and inputs, and how they are chosen.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use isotach_workflow::{Span, Time};
use rustc_hash::FxHasher;
use wildmatch::WildMatch;

use crate::Record;

#[derive(Clone, Debug)]
pub struct Order {
    pub action: Action,
    pub workflow: Arc<str>,
    /// Each with what the store holds of it, which is used unless it is in memory. None stands for
    /// every open cycle.
    pub cycles: Vec<(Time, Vec<Record>)>,
    /// None stands for every name. See [`NamePattern`].
    pub patterns: Vec<String>,
    /// None stands for every state. See [`Order::STATES`].
    pub states: Vec<String>,
    /// The [`Touch::digest`] of a preview. The order is refused if it would now touch anything else.
    pub as_previewed: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Hold,
    Release,
    /// Run now, whatever it needs.
    Trigger,
    /// With `downstream`, also all in the cycle that depends on it. With `in_full`, not as its fallback.
    Rerun {
        downstream: bool,
        in_full: bool,
    },
    Kill,
    Skip,
    MarkDone,
    /// Count an input as arrived.
    Satisfy,
    SetDeadline(Time),
    ShiftDeadline(Span),
    SetPriority(i32),
    ForceFallback,
    ForbidFallback,
    /// Leave the decision to the engine again.
    AllowFallback,
    /// Open a cycle now.
    Start {
        cold: bool,
    },
    /// Make a cycle that is open, or still to open, a cold start.
    ColdStart,
    /// Run past cycles, again or for the first time, at research priority. `cold` is for the first.
    Backfill {
        cold: bool,
    },
}

/// One thing that an order changes, or would.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Touch {
    pub cycle: Time,
    /// Of a task or input. Empty for the cycle itself.
    pub name: String,
    /// Before the order.
    pub state: &'static str,
    pub reach: Reach,
    /// What becomes of it, in words.
    pub effect: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reach {
    Chosen,
    /// It was not chosen, but changes as a result.
    Follows,
    /// It was chosen, but the action does not apply to it.
    LeftAlone,
}

impl Order {
    /// A task in any of these is also in its plain state.
    pub const STATES: [&str; 15] = [
        "waiting",
        "ready",
        "running",
        "back-off",
        "succeeded",
        "failed",
        "tolerated",
        "skipped",
        "expired",
        "held",
        "fallback",
        "awaited",
        "arrived",
        "cut-off",
        "unfinished",
    ];
}

impl Action {
    pub fn is_on_whole_cycles(self) -> bool {
        matches!(self, Action::Start { .. } | Action::ColdStart | Action::Backfill { .. })
    }
}

/// For the audit log: `rerun global/20270101T06Z post, if failed`.
impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let with = |holds: bool, words: &'static str| if holds { words } else { "" };
        match self.action {
            Action::Hold => write!(f, "hold"),
            Action::Release => write!(f, "release"),
            Action::Trigger => write!(f, "trigger"),
            Action::Rerun { downstream, in_full } => {
                write!(f, "rerun{}{}", with(in_full, " in full"), with(downstream, " onwards from"))
            }
            Action::Kill => write!(f, "kill"),
            Action::Skip => write!(f, "skip"),
            Action::MarkDone => write!(f, "mark done"),
            Action::Satisfy => write!(f, "satisfy"),
            Action::SetDeadline(due) => write!(f, "set the deadline to {due} for"),
            Action::ShiftDeadline(by) => write!(f, "move the deadline by {by} for"),
            Action::SetPriority(priority) => write!(f, "give priority {priority} to"),
            Action::ForceFallback => write!(f, "force the fallback of"),
            Action::ForbidFallback => write!(f, "forbid the fallback of"),
            Action::AllowFallback => write!(f, "allow the fallback of"),
            Action::Start { cold } => write!(f, "{}start", with(cold, "cold-")),
            Action::ColdStart => write!(f, "make a cold start of"),
            Action::Backfill { cold } => write!(f, "backfill{}", with(cold, " from cold")),
        }?;
        write!(f, " {}", self.workflow)?;
        match &self.cycles[..] {
            [] => write!(f, " (open cycles)"),
            [(only, _)] => write!(f, "/{}", only.compact()),
            [(first, _), .., (last, _)] => write!(f, "/{}..{}", first.compact(), last.compact()),
        }?;
        self.patterns.iter().try_for_each(|pattern| write!(f, " {pattern}"))?;
        if self.states.is_empty() { Ok(()) } else { write!(f, ", if {}", self.states.join(" or ")) }
    }
}

impl Touch {
    /// Stands for what is changed, and for which of that is running.
    pub fn digest(touches: &[Touch]) -> u64 {
        let mut hasher = FxHasher::default();
        for touch in touches.iter().filter(|touch| touch.reach == Reach::Chosen) {
            (touch.cycle.millis(), &touch.name, touch.state == "running").hash(&mut hasher);
        }
        hasher.finish()
    }
}

/// `post`, `ens` (a group), `p*t`, `post[step=6]`, `post[step=0..48]` or `*[member=3]`.
pub(crate) struct NamePattern<'a> {
    name: WildMatch,
    values: Vec<(&'a str, &'a str)>,
}

impl<'a> NamePattern<'a> {
    pub fn parse(text: &'a str) -> Result<NamePattern<'a>, String> {
        let (name, values) = split(text);
        let values: Option<_> =
            values.map(|pair| pair.split_once('=').map(|(a, b)| (a.trim(), b.trim()))).collect();
        let values = values.ok_or_else(|| format!("in `{text}`, write a parameter like `post[step=6]`"))?;
        Ok(NamePattern { name: WildMatch::new(name.trim_end_matches('/')), values })
    }

    pub fn matches(&self, full_name: &str) -> bool {
        let (name, own) = split(full_name);
        let mut names = name.match_indices('/').map(|(at, _)| &name[..at]).chain([name]);
        let has = |&(param, wanted): &(&str, &str)| {
            own.clone()
                .filter_map(|pair| pair.split_once('='))
                .any(|it| it.0 == param && is_among(it.1, wanted))
        };
        names.any(|name| self.name.matches(name)) && self.values.iter().all(has)
    }
}

fn split(text: &str) -> (&str, impl Iterator<Item = &str> + Clone) {
    let (name, values) = text.strip_suffix(']').and_then(|open| open.split_once('[')).unwrap_or((text, ""));
    (name, values.split(',').map(str::trim).filter(|pair| !pair.is_empty()))
}

fn is_among(value: &str, wanted: &str) -> bool {
    let number = |text: &str| text.parse::<i64>().ok();
    let (first, last) = wanted.split_once("..").unwrap_or((wanted, wanted));
    match (number(value), number(first), number(last)) {
        (Some(value), Some(first), Some(last)) => (first..=last).contains(&value),
        _ => WildMatch::new(wanted).matches(value),
    }
}
