//! What became of each construct in the source.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use isotach_workflow::Problem;
use isotach_workflow::source::{Place, Source};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

/// A byte in one of the files read. The default is the start of the main one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct At {
    pub file: usize,
    pub byte: usize,
}

/// One statement or element, under the source format's word for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Construct {
    pub at: At,
    pub word: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    /// It means what it did, but deserves a look.
    Kept,
    /// It is carried over with a difference.
    Changed,
    Omitted,
}

#[derive(Clone, Debug, Serialize)]
pub struct Note {
    pub file: String,
    pub line: usize,
    pub construct: &'static str,
    pub fate: Fate,
    pub message: String,
}

/// How many constructs of one kind the source has, and how many of them are not carried over as they are.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Share {
    pub construct: &'static str,
    pub total: usize,
    pub changed: usize,
    pub omitted: usize,
}

#[derive(Default)]
pub(crate) struct Findings {
    sources: Vec<Arc<Source>>,
    fates: FxHashMap<Construct, Fate>,
    notes: Vec<Note>,
    known: FxHashMap<(Construct, String), usize>,
    /// The notes to be marked beside each node of the suite.
    marks: FxHashMap<usize, FxHashSet<usize>>,
}

impl Fate {
    pub fn words(self) -> &'static str {
        match self {
            Fate::Kept => "note",
            Fate::Changed => "changed",
            Fate::Omitted => "not carried over",
        }
    }
}

impl Findings {
    pub fn add_source(&mut self, path: &Path, text: String) -> Arc<Source> {
        let source = Source::new(path, text);
        self.sources.push(source.clone());
        source
    }

    /// The number of the file added last.
    pub fn last_file(&self) -> usize {
        self.sources.len() - 1
    }

    pub fn count(&mut self, construct: Construct) {
        self.fates.entry(construct).or_insert(Fate::Kept);
    }

    pub fn note(&mut self, node: usize, construct: Construct, fate: Fate, message: impl Into<String>) {
        if let Some(worst) = self.fates.get_mut(&construct) {
            *worst = fate.max(*worst);
        }
        let source = &self.sources[construct.at.file];
        let index = *self.known.entry((construct, message.into())).or_insert_with_key(|(_, message)| {
            let (file, line) = (source.path.display().to_string(), source.line(construct.at.byte).0);
            self.notes.push(Note { file, line, construct: construct.word, fate, message: message.clone() });
            self.notes.len() - 1
        });
        self.marks.entry(node).or_default().insert(index);
    }

    /// Underlines from `at` to the end of its line.
    pub fn error(&self, at: At, message: impl Into<String>) -> Problem {
        let source = &self.sources[at.file];
        Place::new(source, at.byte..source.line(at.byte).1.end.max(at.byte)).error(message)
    }

    pub fn marks(&self, node: usize) -> impl Iterator<Item = &Note> {
        self.marks.get(&node).into_iter().flatten().map(|&index| &self.notes[index])
    }

    pub fn main_file(&self) -> &Path {
        &self.sources[0].path
    }

    pub fn shares(&self) -> Vec<Share> {
        let mut shares = BTreeMap::new();
        for (construct, fate) in &self.fates {
            let share = shares
                .entry(construct.word)
                .or_insert(Share { construct: construct.word, ..Share::default() });
            share.total += 1;
            share.changed += usize::from(*fate == Fate::Changed);
            share.omitted += usize::from(*fate == Fate::Omitted);
        }
        shares.into_values().collect()
    }

    pub fn into_notes(mut self) -> Vec<Note> {
        self.notes.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
        self.notes
    }
}
