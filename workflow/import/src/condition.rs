//! Conditions between the nodes of a suite, before they have a spelling.

use isotach_workflow::{Span, Wait};
use rustc_hash::FxHashSet;

/// Built through [`Condition::all`] and its kin, so that `True` and `False` only ever stand alone.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Condition {
    True,
    False,
    Wait(Wait),
    WarmStart,
    On(Reference),
    /// The user's own text, from the overlay.
    Written(String),
    All(Vec<Condition>),
    Any(Vec<Condition>),
    AtLeast(usize, Vec<Condition>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Reference {
    pub node: usize,
    pub signal: Signal,
    pub offset: Span,
    /// One pass of a repeat: `VALUE=6`, or `VALUE-1` for the one before.
    pub pass: Option<String>,
}

/// Of a group, `Started` and `Failed` are about any of its tasks, and the others about all.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Signal {
    Done,
    Started,
    Failed,
    Skipped,
    Missing,
    Event(String),
    Meter(String, i64),
}

impl Condition {
    /// Stands for whatever cannot be carried over, so that its task is held and not released.
    pub const HELD: Condition = Condition::Wait(Wait::Operator);

    pub fn on(node: usize, signal: Signal) -> Condition {
        Condition::On(Reference { node, signal, offset: Span::ZERO, pass: None })
    }

    pub fn constant(holds: bool) -> Condition {
        if holds { Condition::True } else { Condition::False }
    }

    pub fn all(parts: impl IntoIterator<Item = Condition>) -> Condition {
        let mut flat = Vec::new();
        for part in parts {
            match part {
                Condition::True => {}
                Condition::All(inner) => flat.extend(inner),
                part => flat.push(part),
            }
        }
        if flat.contains(&Condition::False) {
            Condition::False
        } else {
            join(flat, Condition::True, Condition::All)
        }
    }

    pub fn any(parts: impl IntoIterator<Item = Condition>) -> Condition {
        let mut flat = Vec::new();
        for part in parts {
            match part {
                Condition::False => {}
                Condition::Any(inner) => flat.extend(inner),
                part => flat.push(part),
            }
        }
        // What has succeeded has started.
        let plain = |part: &Condition, signal| match part {
            Condition::On(on) if on.signal == signal => Some((on.node, on.offset, on.pass.clone())),
            _ => None,
        };
        let started: FxHashSet<_> = flat.iter().filter_map(|part| plain(part, Signal::Started)).collect();
        flat.retain(|part| plain(part, Signal::Done).is_none_or(|done| !started.contains(&done)));
        if flat.contains(&Condition::True) {
            Condition::True
        } else {
            join(flat, Condition::False, Condition::Any)
        }
    }

    pub fn at_least(count: usize, mut parts: Vec<Condition>) -> Condition {
        let count = count.saturating_sub(parts.iter().filter(|part| **part == Condition::True).count());
        parts.retain(|part| !matches!(part, Condition::True | Condition::False));
        match count {
            0 => Condition::True,
            1 => Condition::any(parts),
            _ if count > parts.len() => Condition::False,
            _ if count == parts.len() => Condition::all(parts),
            _ => Condition::AtLeast(count, parts),
        }
    }

    /// Every condition in it that has no parts.
    pub fn leaves(&self) -> Vec<&Condition> {
        match self {
            Condition::All(parts) | Condition::Any(parts) | Condition::AtLeast(_, parts) => {
                parts.iter().flat_map(Condition::leaves).collect()
            }
            leaf => vec![leaf],
        }
    }

    pub fn references(&self) -> impl Iterator<Item = &Reference> {
        self.leaves()
            .into_iter()
            .filter_map(|leaf| if let Condition::On(on) = leaf { Some(on) } else { None })
    }

    /// A cold start waives a need on an earlier cycle, which would meet any `or` around it. Where the source
    /// offers another way, such as a file to start from, that has to be waited for instead.
    pub fn keeping_alternatives(&self) -> Condition {
        let looks_back = |part: &Condition| part.references().any(|on| on.offset < Span::ZERO);
        let is_other_way = |part: &Condition| {
            let is_dated =
                |leaf: &&Condition| matches!(leaf, Condition::Wait(Wait::From(_) | Wait::Until(_)));
            !looks_back(part) && !part.leaves().iter().any(is_dated)
        };
        match self {
            Condition::Any(parts) if parts.iter().any(is_other_way) => {
                Condition::any(parts.iter().map(|part| match looks_back(part) {
                    true => Condition::all([Condition::WarmStart, part.clone()]),
                    false => part.clone(),
                }))
            }
            Condition::Any(parts) => Condition::any(parts.iter().map(Condition::keeping_alternatives)),
            Condition::All(parts) => Condition::all(parts.iter().map(Condition::keeping_alternatives)),
            other => other.clone(),
        }
    }

    /// Puts in place of each leaf what `change` gives for it, if anything.
    pub fn replace(&self, change: &mut impl FnMut(&Condition) -> Option<Condition>) -> Condition {
        let mut each =
            |parts: &[Condition]| parts.iter().map(|part| part.replace(change)).collect::<Vec<_>>();
        match self {
            Condition::All(parts) => Condition::all(each(parts)),
            Condition::Any(parts) => Condition::any(each(parts)),
            Condition::AtLeast(count, parts) => Condition::at_least(*count, each(parts)),
            leaf => change(leaf).unwrap_or_else(|| leaf.clone()),
        }
    }
}

fn join(mut parts: Vec<Condition>, empty: Condition, several: fn(Vec<Condition>) -> Condition) -> Condition {
    if parts.len() > 1 {
        let mut seen = FxHashSet::default();
        parts.retain(|part| seen.insert(part.clone()));
    }
    if parts.len() > 1 { several(parts) } else { parts.pop().unwrap_or(empty) }
}
