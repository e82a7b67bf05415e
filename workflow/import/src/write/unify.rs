//! Finds the one entry that, with a parameter in place of some numbers, stands for all members of a fold.

use std::hash::Hash;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::draft::{Entry, Role};
use super::folds::{Fold, Member};

/// What may replace a number, given where it stands.
#[derive(Clone, Copy, PartialEq)]
enum Spot {
    Fixed,
    /// `{f+1:03}`
    Placeholder,
    /// `f+1`
    Sum,
    /// `{f}`
    Event,
    /// `${f}`
    Shell,
}

/// How a number that differs between members follows the parameter.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Tie<'t> {
    Shift(i64),
    /// It does not.
    Own(&'t str),
}

pub(super) fn digit_runs(text: &str) -> impl Iterator<Item = Range<usize>> + '_ {
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = at + text[at..].bytes().position(|byte| byte.is_ascii_digit())?;
        at = start + text[start..].bytes().take_while(u8::is_ascii_digit).count();
        Some(start..at)
    })
}

/// The result is right only if nothing is added to `misfits`, where all but the largest set of like members go.
pub(super) fn unify(fold: &Fold, mut entries: Vec<Entry>, misfits: &mut FxHashSet<usize>) -> Entry {
    let taken_apart: Vec<(String, Vec<&str>)> = entries.iter().map(take_apart).collect();
    let alike = most_alike(taken_apart.iter().map(|(frame, _)| frame));
    let numbers = |member: usize| &taken_apart[member].1;
    let mut spots = Vec::new();
    find_spots(&entries[alike[0]], &mut spots);

    // A number that most members share is a constant, from which the others deviate.
    let varies = |place: &usize| {
        most_alike(alike.iter().map(|&member| numbers(member)[*place])).len() * 2 <= alike.len()
    };
    let differs =
        |place: &usize| alike.iter().any(|&member| numbers(member)[*place] != numbers(alike[0])[*place]);
    let width = |place: usize| alike.iter().map(|&member| numbers(member)[place].len()).min().unwrap_or(0);
    let places: Vec<(usize, Spot, usize)> = (0..spots.len())
        .filter(differs)
        .map(|place| (place, if varies(&place) { spots[place] } else { Spot::Fixed }, width(place)))
        .collect();
    let ties = |member: usize| -> Vec<Tie> {
        places
            .iter()
            .map(|&(place, spot, width)| tie(spot, numbers(member)[place], width, &fold.members[member]))
            .collect()
    };
    let fitting: FxHashSet<usize> =
        most_alike(alike.iter().map(|&member| ties(member))).into_iter().map(|n| alike[n]).collect();
    misfits.extend(
        (0..entries.len()).filter(|member| !fitting.contains(member)).map(|member| fold.members[member].node),
    );
    if fitting.len() < entries.len() {
        return entries.swap_remove(0);
    }

    let mut replacements = FxHashMap::default();
    for (&(place, spot, width), tie) in places.iter().zip(ties(0)) {
        let is_as_written =
            (0..entries.len()).all(|member| numbers(member)[place] == fold.members[member].written);
        if let Tie::Shift(shift) = tie {
            replacements.insert(place, spell(spot, &fold.param, shift, (!is_as_written).then_some(width)));
        }
    }
    let mut entry = entries.swap_remove(0);
    substitute(&mut entry, &fold.param, &replacements, &mut 0);
    entries.iter().for_each(|other| add_nodes(&mut entry, other));
    entry
}

/// The positions of the largest set of equal values; of several, the earliest.
fn most_alike<T: Hash + Eq>(values: impl Iterator<Item = T>) -> Vec<usize> {
    let mut sets: FxHashMap<T, Vec<usize>> = FxHashMap::default();
    values.enumerate().for_each(|(position, value)| sets.entry(value).or_default().push(position));
    sets.into_values().max_by_key(|set| (set.len(), std::cmp::Reverse(set[0]))).unwrap_or_default()
}

/// All that is not a number in a field's text, and those numbers.
fn take_apart(entry: &Entry) -> (String, Vec<&str>) {
    fn add<'e>(entry: &'e Entry, frame: &mut String, numbers: &mut Vec<&'e str>) {
        for field in &entry.fields {
            frame.extend(["\0", &field.key, "\0"]);
            frame.push(char::from(field.role as u8));
            let mut done = 0;
            for run in digit_runs(&field.text) {
                frame.extend([&field.text[done..run.start], "0"]);
                done = run.end;
                numbers.push(&field.text[run]);
            }
            frame.push_str(&field.text[done..]);
        }
        for child in &entry.children {
            frame.extend(["\0(", &child.name]);
            add(child, frame, numbers);
            frame.push_str("\0)");
        }
    }
    let (mut frame, mut numbers) = (String::new(), Vec::new());
    add(entry, &mut frame, &mut numbers);
    (frame, numbers)
}

fn find_spots(entry: &Entry, spots: &mut Vec<Spot>) {
    for field in &entry.fields {
        spots.extend(
            digit_runs(&field.text)
                .map(|run| spot(field.role, &field.text[..run.start], &field.text[run.end..])),
        );
    }
    entry.children.iter().for_each(|child| find_spots(child, spots));
}

fn spot(role: Role, before: &str, after: &str) -> Spot {
    let is_open = |open, close| before.rfind([open, close]).is_some_and(|at| before[at..].starts_with(open));
    let is_name_char = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    match role {
        Role::Yaml => Spot::Fixed,
        Role::Script | Role::Path | Role::Variable if is_open('{', '}') || before.ends_with('$') => {
            Spot::Fixed
        }
        Role::Path | Role::Variable => Spot::Placeholder,
        Role::Script if before.contains(['\'', '\\', '$', '<', '>']) || after.starts_with(['<', '>']) => {
            Spot::Fixed
        }
        Role::Script => Spot::Shell,
        _ if is_open('[', ']') && before.ends_with('=') && after.starts_with([']', ',']) => Spot::Sum,
        _ if is_open('[', ']') => Spot::Fixed,
        _ if before.ends_with(">= ") => Spot::Sum,
        // An event's name takes one parameter, so it must not have an inner fold's already.
        _ if before.trim_end_matches(is_name_char).ends_with('.')
            && !after.trim_start_matches(is_name_char).starts_with('{') =>
        {
            Spot::Event
        }
        _ => Spot::Fixed,
    }
}

fn tie<'t>(spot: Spot, text: &'t str, width: usize, member: &Member) -> Tie<'t> {
    match (spot, text.parse::<i64>().ok().filter(|_| text.len() < 13)) {
        (Spot::Event | Spot::Shell, _) if text == member.written => Tie::Shift(0),
        (Spot::Placeholder, Some(number)) if format!("{number:0width$}") == text => {
            Tie::Shift(number - member.value)
        }
        (Spot::Sum, Some(number)) => Tie::Shift(number - member.value),
        _ => Tie::Own(text),
    }
}

fn spell(spot: Spot, param: &str, shift: i64, width: Option<usize>) -> String {
    let sum = if shift == 0 { param.to_owned() } else { format!("{param}{shift:+}") };
    match (spot, width) {
        (Spot::Sum, _) => sum,
        (Spot::Shell, _) => format!("${{{sum}}}"),
        (_, Some(1)) if shift != 0 => format!("{{{sum}}}"),
        (_, Some(width)) => format!("{{{sum}:0{width}}}"),
        (_, None) => format!("{{{sum}}}"),
    }
}

fn substitute(entry: &mut Entry, param: &str, replacements: &FxHashMap<usize, String>, place: &mut usize) {
    for field in &mut entry.fields {
        let (mut text, mut done) = (String::new(), 0);
        for run in digit_runs(&field.text) {
            if let Some(replacement) = replacements.get(place) {
                text += &field.text[done..run.start];
                // `post[f=f+3]` is shorter as `post[f+3]`.
                let is_condition = matches!(field.role, Role::Condition | Role::NeedsByHour);
                let bare = text.strip_suffix('=').and_then(|text| text.strip_suffix(param));
                if let Some(bare) = bare.filter(|bare| is_condition && bare.ends_with(['[', ' '])) {
                    text.truncate(bare.len());
                }
                text += replacement;
                done = run.end;
            }
            *place += 1;
        }
        field.text = text + &field.text[done..];
    }
    entry.children.iter_mut().for_each(|child| substitute(child, param, replacements, place));
}

fn add_nodes(entry: &mut Entry, other: &Entry) {
    entry.nodes.extend(&other.nodes);
    entry.children.iter_mut().zip(&other.children).for_each(|(own, other)| add_nodes(own, other));
}
