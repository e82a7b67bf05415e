//! Conditions and names as a workflow file has them.

use isotach_workflow::Span;
use rustc_hash::FxHashMap;

use super::folds::Folds;
use crate::condition::{Condition, Reference, Signal};
use crate::suite::{Kind, Suite};

pub(super) struct Speller<'s> {
    pub suite: &'s Suite,
    pub folds: &'s Folds,
}

impl Speller<'_> {
    pub fn name(&self, node: usize) -> &str {
        self.folds.of(node).map_or(&self.suite.nodes[node].name, |(fold, _)| &fold.name)
    }

    /// `ens/post[m=01,f=006]`, as `plan` and `status` show it.
    pub fn id(&self, task: usize) -> String {
        let path = &self.path(task)[1..];
        let picks: Vec<String> = path.iter().filter_map(|&node| self.pick(node)).collect();
        if picks.is_empty() {
            self.joined(path)
        } else {
            format!("{}[{}]", self.joined(path), picks.join(","))
        }
    }

    /// The parts that must all hold.
    pub fn parts(&self, owner: usize, condition: &Condition) -> Vec<String> {
        match condition {
            Condition::All(parts) => self.all(owner, parts),
            _ => vec![self.condition(owner, condition)],
        }
    }

    fn condition(&self, owner: usize, condition: &Condition) -> String {
        let each =
            |parts: &[Condition]| parts.iter().map(|part| self.operand(owner, part)).collect::<Vec<_>>();
        match condition {
            Condition::True => "always".into(),
            Condition::False => "never".into(),
            Condition::Wait(wait) => wait.to_string(),
            Condition::WarmStart => "warm_start".into(),
            Condition::Written(text) => text.clone(),
            Condition::On(on) => self.reference(owner, on, |node| self.pick(node)),
            Condition::All(parts) => self.all(owner, parts).join(" and "),
            Condition::Any(parts) => each(parts).join(" or "),
            Condition::AtLeast(count, parts) => format!("first {count} of ({})", each(parts).join(", ")),
        }
    }

    fn operand(&self, owner: usize, condition: &Condition) -> String {
        match condition {
            Condition::All(_) | Condition::Any(_) | Condition::Written(_) => {
                format!("({})", self.condition(owner, condition))
            }
            _ => self.condition(owner, condition),
        }
    }

    /// Needs on neighbouring members of a fold become one need on their range, or on the whole fold.
    fn all(&self, owner: usize, parts: &[Condition]) -> Vec<String> {
        let folded = |part: &Condition| {
            let Condition::On(on) = part else { return None };
            let mut unshared = self.suite.upwards(on.node).filter(|&node| !self.suite.is_within(owner, node));
            let member =
                unshared.find(|&node| self.folds.of(node).is_some()).filter(|_| !self.is_about_any(on))?;
            let others = self.reference(owner, on, |node| self.pick(node).filter(|_| node != member));
            Some((others, member, self.folds.of(member)?))
        };
        let folded: Vec<_> = parts.iter().map(folded).collect();
        let mut places: FxHashMap<&str, Vec<usize>> = FxHashMap::default();
        folded
            .iter()
            .flatten()
            .for_each(|(others, _, (_, place))| places.entry(others).or_default().push(*place));
        places.values_mut().for_each(|places| places.sort_unstable());
        let runs: FxHashMap<&str, Vec<&[usize]>> = places
            .iter()
            .map(|(&others, places)| (others, places.chunk_by(|a, b| a + 1 == *b).collect()))
            .collect();

        let spell = |(part, folded): (&Condition, &Option<(String, usize, _)>)| {
            let (Condition::On(on), Some((others, member, (fold, place)))) = (part, folded) else {
                return Some(self.operand(owner, part));
            };
            let fold: &&super::folds::Fold = fold;
            let runs = &runs[others.as_str()];
            let run = runs[runs.partition_point(|run| run.last() < Some(place))];
            let (first, last) = (&fold.members[run[0]], &fold.members[run[run.len() - 1]]);
            let range = || format!("{}={}..{}", fold.param, first.written, last.written);
            let would_pair = || self.folds.params(self.suite, owner).contains(&fold.param.as_str());
            match run.len() {
                1 | 2 => Some(self.operand(owner, part)),
                _ if *place != run[0] => None,
                len if len == fold.members.len() && !would_pair() => Some(others.clone()),
                _ => Some(self.reference(owner, on, |node| {
                    if node == *member { Some(range()) } else { self.pick(node) }
                })),
            }
        };
        parts.iter().zip(&folded).filter_map(spell).collect()
    }

    fn is_about_any(&self, on: &Reference) -> bool {
        matches!(on.signal, Signal::Started | Signal::Failed) && self.suite.nodes[on.node].kind != Kind::Task
    }

    fn reference(&self, owner: usize, on: &Reference, pick: impl Fn(usize) -> Option<String>) -> String {
        let (own, path) = (self.path(owner), self.path(on.node));
        let shared = own.iter().zip(&path).take_while(|(a, b)| a == b).count();
        let mut text = String::from(if self.is_about_any(on) { "any of " } else { "" });
        if shared == 0 {
            text += &format!("{}:{}", self.name(path[0]), self.joined(&path[1..]));
        } else {
            // A name is looked for from the owner's group outwards, so a nearer one would hide it.
            let from = shared.min(path.len() - 1).min(own.len() - 1).max(1);
            let first = self.name(path[from]);
            let hides =
                |&group: &usize| self.suite.has_name(group, first) || self.folds.has_name(group, first);
            match own[..own.len() - 1].iter().skip(from).any(hides) {
                true => text += &format!("/{}", self.joined(&path[1..])),
                false => text += &self.joined(&path[from..]),
            }
        }
        let offset = (on.offset != Span::ZERO)
            .then(|| format!("{}{}", if on.offset > Span::ZERO { "+" } else { "" }, on.offset));
        let picks = path[shared..].iter().filter_map(|&node| pick(node));
        let selectors: Vec<String> = offset.into_iter().chain(picks).chain(on.pass.clone()).collect();
        if !selectors.is_empty() {
            text += &format!("[{}]", selectors.join(", "));
        }
        match &on.signal {
            Signal::Done => text,
            Signal::Started => text + ".started",
            Signal::Failed => text + ".failed",
            Signal::Skipped => text + ".skipped",
            Signal::Missing => text + ".missing",
            Signal::Event(event) => format!("{text}.{event}"),
            Signal::Meter(meter, value) => format!("{text}.{meter} >= {value}"),
        }
    }

    fn pick(&self, node: usize) -> Option<String> {
        self.folds.of(node).map(|(fold, place)| format!("{}={}", fold.param, fold.members[place].written))
    }

    /// From the workflow down.
    fn path(&self, node: usize) -> Vec<usize> {
        let mut path: Vec<usize> = self.suite.upwards(node).collect();
        path.reverse();
        path
    }

    fn joined(&self, path: &[usize]) -> String {
        path.iter().map(|&node| self.name(node)).collect::<Vec<_>>().join("/")
    }
}
