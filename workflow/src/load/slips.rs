//! Warnings of what is valid, but is written as a shell or another tool would have it.

use crate::each::Params;
use crate::problem::Problem;
use crate::yaml::Node;

/// Of a file or a working folder.
pub(super) fn in_path(node: Node) -> Option<Problem> {
    let text = node.key();
    let outside_braces = || text.split('{').map(|part| part.rsplit('}').next().unwrap_or(part));
    let (cause, help) = if text.starts_with("~/") || text.starts_with('$') && !text.starts_with("${cycle") {
        (
            "no shell reads this path, so `~` and `$` stay as they are",
            "write it out, or from this file's folder",
        )
    } else if outside_braces().any(|part| part.contains("%Y") || part.contains("%H")) {
        ("a date is filled in only between braces", "write it like {cycle:%Y%m%d%H}")
    } else {
        return None;
    };
    Some(node.error(cause).hint(help).warning())
}

/// Of the values of a parameter.
pub(super) fn in_values(node: Node) -> Option<Problem> {
    let (first, last) = node.as_text()?.split_once('-')?;
    (first.parse::<u32>().ok()? < last.parse().ok()?).then(|| {
        let help = format!("a range is {first}..{last}; for the one value, write [{first}-{last}]");
        node.error("this is one value, and not a range").help(help).warning()
    })
}

/// Of a script for a shell. One that also uses the variable knows of it, and means its braces.
pub(super) fn in_script(node: Node, params: &Params) -> Option<Problem> {
    let script = node.as_text()?;
    let used = || script.split('$').skip(1).map(|rest| name_at(rest.trim_start_matches('{')));
    let slip = |(at, _): (usize, &str)| {
        let (before, name) = (&script[..at], name_at(&script[at + 1..]));
        let after = &script[at + 1 + name.len()..];
        let is_placeholder = ["}", ":%", ":0"].iter().any(|end| after.starts_with(end));
        if !is_placeholder || before.ends_with(['$', '{']) || before.rsplit('\n').next()?.contains('#') {
            return None;
        }
        let variable = match name {
            "cycle" if !used().any(|own| own.starts_with("ISOTACH_")) => "ISOTACH_YMDH",
            _ if params.find(name).is_some() && !used().any(|own| own == name) => name,
            _ => return None,
        };
        let place = node.place_of(at..at + 1 + name.len());
        let help = format!("use `${variable}`, or put the placeholder in `env`");
        Some(place.error("placeholders are not filled in within `run`").help(help).warning())
    };
    script.match_indices('{').find_map(slip)
}

fn name_at(text: &str) -> &str {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap_or_default()
}
