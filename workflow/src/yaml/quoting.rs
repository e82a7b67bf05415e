//! Works out where quotes are missing on a line whose `[` or `{` YAML has misread.

const LONGEST_LINE: usize = 2000;

pub(super) fn advice(quoted: &str) -> String {
    format!("YAML gives `[` and `{{` a meaning of its own, so this needs quotes: {quoted}")
}

pub(super) fn quote(text: &str) -> String {
    if text.contains(['"', '\\']) { format!("'{}'", text.replace('\'', "''")) } else { format!("\"{text}\"") }
}

/// The line with quotes around each piece of text that needs them, if there is any.
pub(super) fn mend_line(line: &str) -> Option<String> {
    if line.len() > LONGEST_LINE {
        return None;
    }
    let end = outside(line).find(|&at| line[at..].starts_with(" #")).unwrap_or(line.len());
    let content = line[..end].trim_end();
    let indented = content.trim_start_matches([' ', '-']);
    let mended =
        [&content[..content.len() - indented.len()], &mend_entry(indented, false), &line[content.len()..]];
    Some(mended.concat()).filter(|mended| mended != line)
}

/// `text` from its opening bracket to the one that closes it.
pub(super) fn bracketed(text: &str) -> Option<&str> {
    let mut ends = outside(text).skip(1);
    let inside = &text[..ends.next().unwrap_or(text.len())];
    (text.starts_with(['[', '{']) && inside.ends_with([']', '}'])).then_some(inside)
}

/// Mends `key: value` or a bare value.
fn mend_entry(entry: &str, in_brackets: bool) -> String {
    let value_at = outside(entry).find(|&at| entry[at..].starts_with(": ")).map_or(0, |colon| colon + 2);
    let value = entry[value_at..].trim();
    let before = &entry[..entry.len() - entry[value_at..].trim_start().len()];
    let after = &entry[before.len() + value.len()..];
    // A line of a list that goes on over several lines is inside brackets too.
    match value.strip_suffix(',').filter(|_| !in_brackets) {
        Some(item) => [before, &mend_value(item, true), ",", after].concat(),
        None => [before, &mend_value(value, in_brackets || value_at == 0), after].concat(),
    }
}

fn mend_value(value: &str, in_brackets: bool) -> String {
    let is_placeholder = value.starts_with('{') && !value.contains(": ") && value != "{}";
    if bracketed(value) == Some(value) && !is_placeholder {
        let inner = &value[1..value.len() - 1];
        let commas = outside(inner).filter(|&at| inner[at..].starts_with(',')).chain([inner.len()]);
        let mut start = 0;
        let entries: Vec<String> =
            commas.map(|end| mend_entry(&inner[std::mem::replace(&mut start, end + 1)..end], true)).collect();
        return [&value[..1], &entries.join(","), &value[value.len() - 1..]].concat();
    }
    let balanced = value.matches(['[', '{']).count() == value.matches([']', '}']).count();
    let misread = if in_brackets { value.contains(['[', '{']) } else { value.starts_with(['[', '{']) };
    if misread && balanced && !value.starts_with(['"', '\'', '&', '*']) {
        quote(value)
    } else {
        value.to_owned()
    }
}

/// The positions in `text` that no bracket or quote encloses. An opening bracket is outside, a closing one inside.
fn outside(text: &str) -> impl Iterator<Item = usize> {
    let (mut depth, mut quote, mut previous) = (0_usize, None, ' ');
    text.char_indices().filter_map(move |(at, c)| {
        let is_outside = depth == 0 && quote.is_none();
        match (quote, c) {
            (Some(open), _) if c == open && previous != '\\' => quote = None,
            (None, '"' | '\'') if !previous.is_alphanumeric() => quote = Some(c),
            (None, '[' | '{') => depth += 1,
            (None, ']' | '}') => depth = depth.saturating_sub(1),
            _ => {}
        }
        previous = c;
        is_outside.then_some(at)
    })
}
