//! Folds any number of named things into few enough lanes to read.

use std::collections::HashMap;

/// Up to this many things get a lane each.
const MOST_UNFOLDED: usize = 40;
/// Fewer lanes than this say too little, so families are then taken in runs and not by group.
const FEWEST_GROUPS: usize = 8;

pub(super) struct Lane<'a, T> {
    pub label: String,
    pub members: Vec<&'a T>,
}

/// `names` gives a thing's own name and its family's, in which `/` separates groups. Lanes hold single
/// things, families, groups or runs of families: the finest of these that needs no more than `most`.
/// Lanes and their members keep the order of `things`.
pub(super) fn fold<'a, T>(things: &[&'a T], most: usize, names: fn(&T) -> (&str, &str)) -> Vec<Lane<'a, T>> {
    let lane = |label: &str, members: Vec<&'a T>| match members[..] {
        [only] => Lane { label: names(only).0.into(), members },
        _ => Lane { label: format!("{label} ×{}", members.len()), members },
    };
    if things.len() <= MOST_UNFOLDED.min(most) {
        return things.iter().map(|&thing| lane("", vec![thing])).collect();
    }
    let deepest = things.iter().map(|thing| names(thing).1.split('/').count()).max().unwrap_or(1);
    let at_depth = |depth| gather(things, |thing| prefix(names(thing).1, depth));
    let fitting =
        (1..=deepest).rev().map(|depth| (depth, at_depth(depth))).find(|(_, groups)| groups.len() <= most);
    match fitting {
        Some((depth, groups)) if depth == deepest || groups.len() >= FEWEST_GROUPS => {
            groups.into_iter().map(|(label, members)| lane(label, members)).collect()
        }
        _ => {
            let families = at_depth(deepest);
            let runs = families.chunks(families.len().div_ceil(most));
            runs.map(|run| {
                let members = run.iter().flat_map(|(_, members)| members).copied().collect();
                lane(&format!("{} …", run[0].0), members)
            })
            .collect()
        }
    }
}

/// The first `depth` parts of a name.
fn prefix(name: &str, depth: usize) -> &str {
    name.match_indices('/').nth(depth - 1).map_or(name, |(at, _)| &name[..at])
}

fn gather<'a, T>(things: &[&'a T], key: impl Fn(&'a T) -> &'a str) -> Vec<(&'a str, Vec<&'a T>)> {
    let mut places = HashMap::new();
    let mut groups = Vec::new();
    for &thing in things {
        let place = *places.entry(key(thing)).or_insert_with(|| {
            groups.push((key(thing), Vec::new()));
            groups.len() - 1
        });
        groups[place].1.push(thing);
    }
    groups
}
