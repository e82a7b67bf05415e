//! Which siblings are written as one entry with `each`: `post_f000` to `post_f384` as `post[f=000]` and so on.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::unify::digit_runs;
use crate::condition::Condition;
use crate::suite::{Kind, Suite};

/// Fewer are easier to read under their own names.
pub(super) const FEWEST: usize = 5;

pub(super) struct Fold {
    pub name: String,
    pub param: String,
    /// By value.
    pub members: Vec<Member>,
}

#[derive(Clone)]
pub(super) struct Member {
    pub node: usize,
    pub value: i64,
    pub written: String,
}

#[derive(Default)]
pub(super) struct Folds {
    folds: Vec<Fold>,
    /// For a node, its fold and its position there.
    places: FxHashMap<usize, (usize, usize)>,
    /// The entries' names, with their parents.
    names: FxHashSet<(usize, String)>,
}

impl Folds {
    pub fn guess(suite: &Suite) -> Folds {
        let variables: FxHashSet<&str> =
            suite.nodes.iter().flat_map(|node| &node.env).map(|(name, _)| &**name).collect();
        let mut folds = Folds::default();
        for parent in 0..suite.nodes.len() {
            for ((before, after, _), members) in numbered_alike(suite, parent) {
                let outer = folds.params(suite, parent);
                let is_free = |param: &str| {
                    !outer.contains(&param)
                        && !variables.contains(param)
                        && !matches!(param, "cycle" | "task")
                };
                let Some((name, param)) = name_and_param(before, after, is_free) else { continue };
                if !suite.has_name(parent, &name) && folds.names.insert((parent, name.clone())) {
                    folds.add(Fold { name, param, members });
                }
            }
        }
        folds
    }

    fn add(&mut self, fold: Fold) {
        let index = self.folds.len();
        self.places
            .extend(fold.members.iter().enumerate().map(|(place, member)| (member.node, (index, place))));
        self.folds.push(fold);
    }

    pub fn take_out(&mut self, misfits: &FxHashSet<usize>) {
        self.places.clear();
        for mut fold in std::mem::take(&mut self.folds) {
            fold.members.retain(|member| !misfits.contains(&member.node));
            if fold.members.len() >= FEWEST {
                self.add(fold);
            }
        }
    }

    /// The node's fold, and its position among the members.
    pub fn of(&self, node: usize) -> Option<(&Fold, usize)> {
        self.places.get(&node).map(|&(fold, place)| (&self.folds[fold], place))
    }

    pub fn has_name(&self, parent: usize, name: &str) -> bool {
        self.names.contains(&(parent, name.to_owned()))
    }

    pub fn params(&self, suite: &Suite, node: usize) -> Vec<&str> {
        suite.upwards(node).filter_map(|above| self.of(above)).map(|(fold, _)| fold.param.as_str()).collect()
    }

    /// Members whose needs would change their meaning: those that need another member of the same fold, and
    /// those that need a whole group in which their parameter would pair them up with a part.
    pub fn entangled(&self, suite: &Suite) -> FxHashSet<usize> {
        let mut inner: FxHashSet<(usize, &str)> = FxHashSet::default();
        for fold in &self.folds {
            inner.extend(
                suite.upwards(fold.members[0].node).skip(1).map(|group| (group, fold.param.as_str())),
            );
        }
        let mut entangled = FxHashSet::default();
        for (owner, node) in suite.nodes.iter().enumerate() {
            for (own, &(fold, _)) in
                suite.upwards(owner).filter_map(|own| Some((own, self.places.get(&own)?)))
            {
                let is_fellow =
                    |other| other != own && self.places.get(&other).is_some_and(|place| place.0 == fold);
                let mut references = node.conditions().flat_map(Condition::references);
                if references.any(|on| {
                    inner.contains(&(on.node, &*self.folds[fold].param))
                        || suite.upwards(on.node).any(is_fellow)
                }) {
                    entangled.insert(own);
                }
            }
        }
        entangled
    }
}

/// The text before and after a number, and the kind of node.
type Shape<'s> = (&'s str, &'s str, u8);

/// Sets of children whose names differ in one number. A name with several goes where it has most company.
fn numbered_alike(suite: &Suite, parent: usize) -> BTreeMap<Shape<'_>, Vec<Member>> {
    let is_plain = |&child: &usize| {
        let node = &suite.nodes[child];
        node.get("each").is_none() && (node.kind == Kind::Input || suite.has_tasks(child))
    };
    let children = || suite.nodes[parent].children.iter().copied().filter(is_plain);
    let shapes = |child: usize| {
        let node = &suite.nodes[child];
        let shape = |run: Range<usize>| {
            ((&node.name[..run.start], &node.name[run.end..], node.kind as u8), &node.name[run])
        };
        digit_runs(&node.name).filter(|run| run.len() < 13).map(shape)
    };
    let mut company: FxHashMap<Shape, usize> = FxHashMap::default();
    children().flat_map(shapes).for_each(|(shape, _)| *company.entry(shape).or_default() += 1);
    let mut sets: BTreeMap<Shape, Vec<Member>> = BTreeMap::new();
    for node in children() {
        if let Some((shape, digits)) = shapes(node).max_by_key(|(shape, _)| company[shape]) {
            sets.entry(shape).or_default().push(Member {
                node,
                value: digits.parse().unwrap_or(0),
                written: digits.into(),
            });
        }
    }
    sets.retain(|_, members| {
        members.sort_by_key(|member| member.value);
        members.dedup_by_key(|member| member.value);
        members.len() >= FEWEST
    });
    sets
}

/// The letters that a name has just before its number make the best name for the parameter.
fn name_and_param(before: &str, after: &str, is_free: impl Fn(&str) -> bool) -> Option<(String, String)> {
    let (stem, letters) = before.split_at(before.trim_end_matches(|c: char| c.is_ascii_lowercase()).len());
    let (stem, param) =
        match stem.len() > 1 && stem.ends_with(['_', '-']) && !letters.is_empty() && is_free(letters) {
            true => (stem, letters),
            false => (before, ["n", "m", "k", "j"].into_iter().find(|param| is_free(param))?),
        };
    let name = match (stem.trim_end_matches(['_', '-']), after.trim_start_matches(['_', '-'])) {
        ("", "") => "no".to_owned(),
        (only, "") | ("", only) => only.to_owned(),
        (stem, rest) => format!("{stem}_{rest}"),
    };
    (!crate::suite::KEYWORDS.contains(&name.as_str())).then(|| (name, param.to_owned()))
}

impl Fold {
    /// `{f: [000..120, 123..384/3]}`
    pub fn each(&self) -> String {
        let (mut parts, mut rest) = (Vec::new(), &self.members[..]);
        while let [first, more @ ..] = rest {
            let stride = more.first().map_or(1, |second| second.value - first.value);
            let width = if first.written.starts_with('0') { first.written.len() } else { 0 };
            let follows = |&(member, step): &(&Member, i64)| {
                member.written == format!("{:0width$}", first.value + step * stride)
            };
            let len =
                Some(rest.iter().zip(0..).take_while(follows).count()).filter(|&len| len > 2).unwrap_or(1);
            let (first, last) = (&first.written, &rest[len - 1].written);
            parts.push(match (len, stride) {
                (1, _) => first.clone(),
                (_, 1) => format!("{first}..{last}"),
                _ => format!("{first}..{last}/{stride}"),
            });
            rest = &rest[len..];
        }
        match &parts[..] {
            [only] => format!("{{{}: {only}}}", self.param),
            _ => format!("{{{}: [{}]}}", self.param, parts.join(", ")),
        }
    }
}
