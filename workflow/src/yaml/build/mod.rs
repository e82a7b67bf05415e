//! Builds the tree from the parser's events: aliases, merges, repeated keys and the limits on size.

mod halves;

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;
use std::thread::ScopedJoinHandle;

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, StructureStyle, Tag};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use self::halves::Entries;
use super::{Document, Item, Kind};
use crate::problem::{Place, Problems, Source};

const DEEPEST: usize = 100;
/// Aliases may add this many values, and `ALIAS_FACTOR` more for each one that is written out.
const ALIAS_ALLOWANCE: usize = 500_000;
const ALIAS_FACTOR: usize = 200;

/// Why the rest of the file cannot be read.
pub(super) struct Fault {
    pub at: usize,
    pub message: String,
    pub help: Option<String>,
    pub is_syntax: bool,
}

impl Fault {
    fn new(at: usize, message: impl Into<String>, help: &str) -> Fault {
        Fault { at, message: message.into(), help: Some(help.into()), is_syntax: false }
    }

    fn too_deep(at: usize) -> Fault {
        Fault::new(at, format!("this is nested deeper than the limit of {DEEPEST} levels"), "flatten it")
    }

    fn syntax(error: &ScanError, text: &str) -> Fault {
        let at = text.floor_char_boundary(error.marker().byte_offset().unwrap_or(0));
        let line = text[text[..at].rfind('\n').map_or(0, |end| end + 1)..].lines().next().unwrap_or("");
        let help = match error.kind() {
            ErrorKind::RecursionLimitExceeded => return Fault::too_deep(at),
            ErrorKind::UnknownAnchor => {
                "`*name` needs `&name` earlier in the same file; quote text that starts with `*`"
            }
            _ if text[..at].lines().rev().take(2).chain([line]).any(|line| line.contains('\u{a0}')) => {
                "this line or the one before holds a no-break space, as pasted text may: type a plain one"
            }
            _ if line.trim_start_matches(' ').starts_with('\t') => "indent with spaces, not tabs",
            _ if line.matches(": ").count() > 1 => {
                "put text that holds `: ` in quotes, or under `|` on its own line"
            }
            _ => "check the indentation, and that each quote and bracket up to here is closed",
        };
        Fault { is_syntax: true, ..Fault::new(at, format!("this is not valid YAML: {}", error.info()), help) }
    }
}

/// A list or mapping that has begun.
struct Open {
    kind: Kind,
    style: StructureStyle,
    at: usize,
    anchor: usize,
    first_pending: usize,
    weight_before: usize,
}

struct Builder<'s> {
    source: &'s Arc<Source>,
    /// The source's. The way to it may lead through cache lines that the other thread writes.
    text: &'s str,
    problems: Problems,
    deepest: usize,
    /// The entries that another thread is reading, and where the key before them starts.
    awaited: Option<(usize, ScopedJoinHandle<'s, Option<Entries>>)>,
    items: Vec<Item>,
    rewritten: String,
    open: Vec<Open>,
    /// The children so far of everything in `open`.
    pending: Vec<Item>,
    anchors: FxHashMap<usize, (Item, usize)>,
    weight: usize,
    has_merges: bool,
}

pub(super) fn document(source: &Arc<Source>, problems: &mut Problems) -> Result<Document, Fault> {
    if let Some(at) = source.text.find('\0') {
        return Err(Fault::new(
            at,
            "this is not a text file: it holds a zero byte",
            "save the file as UTF-8",
        ));
    }
    match (source.text.len() >= halves::LEAST_BYTES).then(|| halves::document(source)).flatten() {
        Some(document) => Ok(document),
        None => in_one_piece(source, problems),
    }
}

fn in_one_piece(source: &Arc<Source>, problems: &mut Problems) -> Result<Document, Fault> {
    let mut builder = Builder::new(source);
    let read = builder.read_events(&source.text, 0..0);
    problems.append(std::mem::take(&mut builder.problems));
    read.and_then(|()| builder.finish())
}

impl<'s> Builder<'s> {
    fn new(source: &'s Arc<Source>) -> Builder<'s> {
        Builder {
            source,
            text: &source.text,
            problems: Problems::default(),
            deepest: DEEPEST,
            awaited: None,
            items: Vec::with_capacity(source.text.len() / 6),
            rewritten: String::new(),
            open: Vec::new(),
            pending: Vec::new(),
            anchors: FxHashMap::default(),
            weight: 0,
            has_merges: false,
        }
    }

    fn finish(self) -> Result<Document, Fault> {
        let Builder { source, items, rewritten, pending, weight, .. } = self;
        let mut roots = pending.into_iter().filter(|root| root.kind != Kind::Empty);
        let root = roots.next().unwrap_or(Item { kind: Kind::Empty, at: 0, from: 0, len: 0 });
        match roots.next() {
            Some(second) => Err(Fault::new(
                second.at as usize,
                "a second YAML document starts here",
                "keep one workflow a file",
            )),
            None => Ok(Document { source: source.clone(), items, rewritten, root, weight }),
        }
    }

    /// The bytes `left_out` of the source are not in `text`.
    fn read_events(&mut self, text: &str, left_out: Range<usize>) -> Result<(), Fault> {
        let in_source = |at| if at < left_out.start { at } else { at + left_out.len() };
        let mut parser = Parser::new_from_str(text);
        // Events are large, so they are looked at where they lie.
        while let Some(event) = &parser.next_event() {
            let (event, span) = event.as_ref().map_err(|error| Fault::syntax(error, text))?;
            let at = in_source(span.start.byte_offset().unwrap_or(0));
            if let Some(tag) = event.tag() {
                self.refuse_tag(
                    tag,
                    span.tag_start.and_then(|start| start.byte_offset()).map_or(at, in_source),
                );
            }
            match *event {
                Event::Scalar { ref value, ref style, anchor_id, .. } => {
                    self.scalar(value, style, at, anchor_id)
                }
                Event::SequenceStart { style, anchor_id, .. } => {
                    self.begin(Kind::List, style, at, anchor_id)?
                }
                Event::MappingStart { style, anchor_id, .. } => {
                    self.begin(Kind::Mapping, style, at, anchor_id)?
                }
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => self.end()?,
                Event::Alias { anchor_id, .. } => self.alias(anchor_id, at)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Passing over a tag would turn `run: ! grep x` into its opposite.
    fn refuse_tag(&mut self, tag: &Tag, at: usize) {
        if !tag.is_yaml_core_schema() {
            let problem = Place::new(self.source, at..at + 1).error("YAML reads this `!` as a tag");
            self.problems.push(problem.hint("put the value in quotes; to read another file, use `include:`"));
        }
    }

    fn scalar(&mut self, value: &str, style: &ScalarStyle, at: usize, anchor: usize) {
        let text = self.text.as_bytes();
        let is_quoted = matches!(style, ScalarStyle::SingleQuoted { .. } | ScalarStyle::DoubleQuoted { .. });
        let from = at + usize::from(is_quoted);
        let verbatim = text.get(from..).is_some_and(|rest| rest.starts_with(value.as_bytes()));
        let is_null = matches!(style, ScalarStyle::Plain { .. }) && value == "~" && !verbatim;
        // The parser puts a missing or blank value at whatever comes next, which may be lines away.
        let at_key = || self.pending.last().map_or(at, |key| key.at as usize);
        let (kind, at, from) = if is_null || value.is_empty() && !is_quoted {
            (Kind::Empty, at_key(), 0)
        } else if verbatim {
            (Kind::Verbatim, at, from)
        } else {
            if value.contains('\0') {
                self.problems.push(Place::new(self.source, at..at).error("text cannot hold a zero byte"));
            }
            let at = if !is_quoted && value.bytes().all(|byte| byte == b'\n') { at_key() } else { at };
            self.rewritten.push_str(value);
            (Kind::Rewritten, at, self.rewritten.len() - value.len())
        };
        let weight = 1 + value.len() / 64;
        self.weight += weight;
        self.add(Item { kind, at: at as u32, from: from as u32, len: value.len() as u32 }, anchor, weight);
    }

    fn add(&mut self, item: Item, anchor: usize, weight: usize) {
        if anchor != 0 {
            self.anchors.insert(anchor, (item, weight));
        }
        self.pending.push(item);
    }

    fn alias(&mut self, anchor: usize, at: usize) -> Result<(), Fault> {
        let Some(&(item, weight)) = self.anchors.get(&anchor) else {
            return Err(Fault::new(at, "this alias is inside the value that it names", "move it out"));
        };
        self.weight += weight;
        let limit = ALIAS_ALLOWANCE + ALIAS_FACTOR * (self.items.len() + self.pending.len()).min(at / 4);
        if self.weight > limit {
            let message = format!("aliases make this file grow past its limit of {limit} values");
            return Err(Fault::new(
                at,
                message,
                "repeat tasks with `each`, and share settings through a group",
            ));
        }
        self.pending.push(item);
        Ok(())
    }

    fn begin(&mut self, kind: Kind, style: StructureStyle, at: usize, anchor: usize) -> Result<(), Fault> {
        if self.open.len() == self.deepest {
            return Err(Fault::too_deep(at));
        }
        self.open.push(Open {
            kind,
            style,
            at,
            anchor,
            first_pending: self.pending.len(),
            weight_before: self.weight,
        });
        self.weight += 1;
        Ok(())
    }

    fn end(&mut self) -> Result<(), Fault> {
        let Open { kind, style, at, anchor, first_pending, weight_before } =
            self.open.pop().expect("the parser ends only what it began");
        if let (Kind::Mapping, StructureStyle::Block, [.., key, _]) =
            (kind, style, &self.pending[first_pending..])
            && let Some((_, other)) = self.awaited.take_if(|(follows, _)| *follows == key.at as usize)
        {
            let unreadable = || Fault::new(at, "the halves of this mapping do not fit", "");
            self.take(other.join().ok().flatten().ok_or_else(unreadable)?);
        }
        let from = self.items.len();
        if kind == Kind::List || self.has_plain_keys(&self.pending[first_pending..]) {
            self.items.extend_from_slice(&self.pending[first_pending..]);
        } else {
            self.merge_pairs(first_pending);
        }
        self.pending.truncate(first_pending);
        let item = Item { kind, at: at as u32, from: from as u32, len: (self.items.len() - from) as u32 };
        self.add(item, anchor, self.weight - weight_before);
        Ok(())
    }

    /// The quick look that most mappings pass: all keys are text, all differ, and none is a merge.
    fn has_plain_keys(&self, pairs: &[Item]) -> bool {
        let mut hashes = SmallVec::<[u64; 16]>::with_capacity(pairs.len() / 2);
        for key in pairs.iter().step_by(2) {
            match key.text(self.text, &self.rewritten) {
                None | Some("<<") => return false,
                Some(key) => hashes.push(FxBuildHasher.hash_one(key)),
            }
        }
        hashes.sort_unstable();
        hashes.is_sorted_by(|a, b| a < b)
    }

    /// Adds a mapping's own pairs, each key once, and then those of its merges that it does not override.
    fn merge_pairs(&mut self, first_pending: usize) {
        let Builder { source, rewritten, pending, items, problems, has_merges, .. } = self;
        let place = |item: &Item, len| Place::new(source, item.at as usize..item.at as usize + len);
        let pairs = &pending[first_pending..];
        let mut keys = FxHashMap::with_capacity_and_hasher(pairs.len() / 2, FxBuildHasher);
        let mut merges = Vec::new();
        for pair in pairs.chunks_exact(2) {
            match pair[0].text(&source.text, rewritten) {
                None => {
                    let problem = place(&pair[0], 1).error("YAML reads this as a key, which must be text");
                    problems.push(problem.hint("put text that starts with `[` or `{` in quotes"));
                }
                Some("<<") if pair[1].kind == Kind::List => merges.extend_from_slice(&items[pair[1].range()]),
                Some("<<") => merges.push(pair[1]),
                Some(key) => match keys.insert(key, pair[0].at as usize) {
                    None => items.extend_from_slice(pair),
                    Some(earlier) => {
                        let len = if pair[0].from == pair[0].at { key.len() } else { 0 };
                        let help = format!("it is also given on line {}", source.line(earlier).0);
                        problems
                            .push(place(&pair[0], len).error(format!("`{key}` is given twice")).help(help));
                    }
                },
            }
        }
        *has_merges |= !merges.is_empty();
        for merge in merges {
            if merge.kind != Kind::Mapping {
                problems.push(place(&merge, 0).error("`<<` merges only mappings").hint("write `<<: *name`"));
                continue;
            }
            for index in merge.range().step_by(2) {
                if keys.insert(items[index].text(&source.text, rewritten).unwrap_or_default(), 0).is_none() {
                    items.extend_from_within(index..index + 2);
                }
            }
        }
    }
}
