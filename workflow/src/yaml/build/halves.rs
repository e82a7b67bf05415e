//! Parses the later half of a large file on a second core, since parsing is half of a load.
//!
//! Where to cut is only guessed, from indentation. The half is taken if the parser shows it to continue a block
//! mapping, and the file is read in one piece if not.

use std::ops::Range;
use std::sync::Arc;

use super::{Builder, DEEPEST};
use crate::problem::Source;
use crate::yaml::{Document, Item, Kind};

/// A smaller file is parsed sooner than a thread would pay.
pub const LEAST_BYTES: usize = 256 << 10;

/// Keys and values, with what lies beneath them.
pub struct Entries {
    pairs: Vec<Item>,
    items: Vec<Item>,
    rewritten: String,
    weight: usize,
}

/// Whole lines that seem to be the last entries of a block mapping.
struct Half {
    bytes: Range<usize>,
    indent: usize,
    /// Where the key before them starts.
    follows: usize,
}

/// `None` if anything is amiss, since only a plain reading can word that.
pub fn document(source: &Arc<Source>) -> Option<Document> {
    let half = Half::of(&source.text)?;
    std::thread::scope(|scope| {
        let other = std::thread::Builder::new().spawn_scoped(scope, || Entries::read(source, &half)).ok()?;
        let mut builder = Builder { awaited: Some((half.follows, other)), ..Builder::new(source) };
        builder.read_events(&half.rest_of(&source.text), half.bytes.clone()).ok()?;
        (builder.awaited.is_none() && builder.problems.is_empty()).then(|| builder.finish().ok())?
    })
}

impl Entries {
    fn read(source: &Arc<Source>, half: &Half) -> Option<Entries> {
        // A new thread is first handed the few blocks that starting it has freed, which lie among its parent's.
        // With the parser's stack in one of them the cores fight over a cache line, and take half as long again.
        let _set_aside = std::hint::black_box([0_u8; 4].map(Box::new));
        // Each column to their left could hold a list and a mapping.
        let mut builder = Builder { deepest: DEEPEST.checked_sub(2 * half.indent)?, ..Builder::new(source) };
        builder.read_events(&source.text[half.bytes.clone()], 0..half.bytes.start).ok()?;
        let Builder { mut items, rewritten, pending, anchors, problems, weight, has_merges, .. } = builder;
        let [root @ Item { kind: Kind::Mapping, .. }] = pending[..] else { return None };
        let pairs = items.split_off(root.from as usize);
        // Merges and anchors would bear on the other half.
        let is_plain = !has_merges && anchors.is_empty();
        let is_block = pairs.first()?.at as usize == half.bytes.start + half.indent;
        (is_plain && is_block && problems.is_empty()).then(|| Entries {
            pairs,
            items,
            rewritten,
            weight: weight - 1,
        })
    }
}

impl Builder<'_> {
    pub(super) fn take(&mut self, entries: Entries) {
        let (items, rewritten) = (self.items.len() as u32, self.rewritten.len() as u32);
        let moved = |item: Item| match item.kind {
            Kind::List | Kind::Mapping => Item { from: items + item.from, ..item },
            Kind::Rewritten => Item { from: rewritten + item.from, ..item },
            Kind::Empty | Kind::Verbatim => item,
        };
        self.items.extend(entries.items.into_iter().map(moved));
        self.pending.extend(entries.pairs.into_iter().map(moved));
        self.rewritten += &entries.rewritten;
        self.weight += entries.weight;
    }
}

impl Half {
    /// The outermost entries that begin soon after the middle.
    fn of(text: &str) -> Option<Half> {
        // One half could not use the other's anchors, and to find that out by parsing would waste a pass.
        if text.contains(": &") {
            return None;
        }
        // The parser takes a lone CR for the end of a line, and `lines` does not.
        if text.match_indices('\r').any(|(at, _)| !text[at..].starts_with("\r\n")) {
            return None;
        }
        let middle = text.floor_char_boundary(text.len() / 2);
        let later = lines(text, middle + text[middle..].find('\n')? + 1);
        let soon = later.take_while(|&(at, _)| at < middle + middle / 2);
        let (start, indent) = soon.filter(|&(_, indent)| indent > 0).min_by_key(|&(_, indent)| indent)?;
        let end = lines(text, start).find(|&(_, own)| own < indent).map(|(at, _)| at);
        let (before, own) = lines(&text[..start], 0).rfind(|&(_, own)| own <= indent)?;
        (own == indent).then(|| Half {
            bytes: start..end.unwrap_or(text.len()),
            indent,
            follows: before + indent,
        })
    }

    fn rest_of(&self, text: &str) -> String {
        [&text[..self.bytes.start], &text[self.bytes.end..]].concat()
    }
}

/// The start and indent of each line that is not blank or a comment.
fn lines(text: &str, from: usize) -> impl DoubleEndedIterator<Item = (usize, usize)> {
    text[from..].split_inclusive('\n').filter_map(|line| {
        let at = line.as_ptr().addr() - text.as_ptr().addr();
        let indent = line.bytes().position(|byte| byte != b' ')?;
        line[indent..].trim_ascii_start().bytes().next().filter(|&first| first != b'#').map(|_| (at, indent))
    })
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::Problems;
    use crate::yaml::Node;

    /// Each is an entry of a mapping, with `K` for its key, or something that only looks like one.
    const PIECES: [&str; 24] = [
        "K: {run: x, needs: [a, b]}",
        "K:\n  run: \"a\\tb\"\n  needs:\n  - a\n  - b: c\n    d: e",
        "K: |+\n  a: 1\n  b: 2\n  # c: 3\n",
        "K: >\n  a: 1\n\n  b: 2",
        "K: {\n  a: 1,\n  b: 2,\n  c: 3\n  }",
        "K: [\n  a: 1,\n  b: 2,\n  c: 3\n  ]",
        "K: '\n  a: 1\n  b: 2\n  c: 3'",
        "K:",
        "K: |",
        "K: |+\n",
        "K: 1\rtop: 2",
        "'K': é\n  more",
        "K:\n- a\n- b",
        "K:\n  a:\n    b: 1\n    c: 2\n  d: 3",
        "# K: 1",
        "? K\n: v",
        "&n K:\n   a: 1\n   b: 2",
        "K: [&n K]",
        "K: *n",
        "<<: {m: K}",
        "same: K",
        "{K: 1}",
        "K: 'open",
        "\tK: 1",
    ];

    fn written(node: Node) -> String {
        let within = node.document.items.get(node.item.range()).unwrap_or_default();
        let within =
            || within.iter().map(|item| written(Node { item, ..node })).collect::<Vec<_>>().join(" ");
        format!(
            "{}@{}({})",
            node.item.kind as u8,
            node.item.at,
            node.as_text().map_or_else(within, Into::into)
        )
    }

    #[test]
    fn halves_make_the_same_tree_as_one_piece() {
        let mut halved = 0;
        for case in 0..PIECES.len().pow(3) {
            let mut text = String::from("name: w\ntasks:\n  first: 1\n");
            for place in 0..3 {
                let piece = PIECES[case / PIECES.len().pow(place) % PIECES.len()];
                text.extend(
                    piece.replace('K', &format!("k{place}")).split('\n').map(|line| format!("  {line}\n")),
                );
            }
            text += ["", "last: 1", "last: *n\n"][case % 7 % 3];
            let source = Source::new(Path::new("w.yaml"), text.replace('\n', ["\n", "\r\n"][case % 5 % 2]));
            let Some(two) = document(&source) else { continue };
            let mut problems = Problems::default();
            let one = super::super::in_one_piece(&source, &mut problems).ok().filter(|_| problems.is_empty());
            let shown = |it: Document| (written(it.root()), it.weight);
            assert_eq!(one.map(shown), Some(shown(two)), "{text}");
            halved += 1;
        }
        assert!(halved > 1000, "{halved}");
    }
}
