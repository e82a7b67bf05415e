//! Where an input comes from: as declared, with patterns, and as filled in for one cycle.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::script::path_in;
use super::{Graph, InputIx, InputTemplate};
use crate::pattern::{Filling, Pattern};
use crate::{Span, Time, Workflow};

/// The most files in one set.
pub const MOST_FILES: usize = 10_000;
const WILDCARDS: [char; 3] = ['*', '?', '['];

/// One file, and the signs by which it has arrived. Both paths are absolute.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InputFile {
    pub path: PathBuf,
    pub marker: Option<PathBuf>,
    pub messages: Option<u32>,
    pub settle: Span,
    /// In bytes. An empty file counts only where this is declared to be 0.
    pub min_size: Option<u64>,
    pub expected: Option<Time>,
    /// Someone has said that its writer is done, so it need not settle.
    pub vouched_for: bool,
}

/// One of an input's alternatives.
#[derive(Clone, Debug)]
pub struct Source {
    pub files: Files,
    pub means: Means,
    /// What holds for each of its files. The path is the one file's, or the set's folder.
    pub signs: InputFile,
    pub quota: Quota,
    pub poll: Span,
    /// From when it will do. `None` is the cut-off.
    pub after: Option<Time>,
    pub degrades: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Files<T = PathBuf, G = String> {
    None,
    One,
    List(Vec<T>),
    /// Relative to the set's folder.
    Glob(G),
}

/// How many files of a set will do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quota {
    /// `None` is all of them.
    pub at_least: Option<u32>,
    pub at_cutoff: Option<u32>,
}

#[derive(Clone, Debug)]
pub enum Means<T = String> {
    /// Someone else puts the files there.
    Delivered,
    /// The same, and then says so.
    Pushed,
    Http(Http<T>),
    Wis2(Wis2<T>),
    Probe(Probe),
}

#[derive(Clone, Debug)]
pub struct Http<T = String> {
    /// Mirrors of one another, the preferred first.
    pub urls: Vec<T>,
    /// A URL, or an ending to add to the file's.
    pub marker: Option<T>,
    pub auth: Option<Auth>,
    /// The least time between two requests to a host.
    pub gap: Option<Span>,
}

/// Basic with a `user`, a header of its own with a `header`, and otherwise a bearer token.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Auth {
    pub secret: Arc<str>,
    pub user: Option<Arc<str>>,
    pub header: Option<Arc<str>>,
}

#[derive(Clone, Debug)]
pub struct Wis2<T = String> {
    pub subscription: Arc<Subscription>,
    /// Where data may be fetched from: `name`, `name:port` or `*.domain`.
    pub hosts: Arc<[String]>,
    /// A glob for the notification's `data_id`.
    pub data_id: Option<T>,
    /// Offsets from the cycle between which the data's time lies. The end is left out.
    pub window: (Span, Span),
    pub gap: Option<Span>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Subscription {
    pub broker: String,
    pub topics: Vec<String>,
    pub auth: Option<Auth>,
}

#[derive(Clone, Debug)]
pub struct Probe {
    pub argv: Arc<[String]>,
    pub time_limit: Span,
}

/// A [`Source`] as declared.
#[derive(Clone, Debug)]
pub(crate) struct SourceRule {
    pub file: Option<Pattern>,
    pub files: Files<Pattern, Pattern>,
    pub means: Means<Pattern>,
    pub marker: Option<Pattern>,
    /// Without its paths and time.
    pub signs: InputFile,
    pub quota: Quota,
    pub poll: Span,
    pub after: Option<Span>,
    pub degrades: bool,
}

impl Source {
    /// Whether it is one file that merely has to be watched.
    pub fn is_plain(&self) -> bool {
        self.files == Files::One && matches!(self.means, Means::Delivered)
    }

    /// Whether its sender's word or its probe says that every file is there.
    pub fn is_complete_by_word(&self) -> bool {
        self.signs.vouched_for && !matches!(self.means, Means::Wis2(_))
    }

    pub fn path(&self) -> Option<&Path> {
        (self.files != Files::None).then_some(&self.signs.path)
    }
}

impl Graph {
    /// The input's own source, and then its alternatives in order.
    pub fn input_sources(&self, workflow: &Workflow, input: InputIx, cycle: Time) -> Vec<Source> {
        let (filling, expected) = (self.input_filling(input, cycle), self[input].expected);
        let fill = |rule: &SourceRule| rule.fill(&workflow.dir, filling, expected);
        self.input_template(input).sources.iter().map(fill).collect()
    }

    /// The file of the input's own source or, for a set, its folder.
    pub fn input_path(&self, workflow: &Workflow, input: InputIx, cycle: Time) -> Option<PathBuf> {
        self.input_template(input).sources[0].place(&workflow.dir, self.input_filling(input, cycle)).0
    }

    pub(super) fn input_filling(&self, input: InputIx, cycle: Time) -> Filling<'_> {
        let InputTemplate { name, params, inputs, .. } = self.input_template(input);
        Filling { cycle, name, params, instance: input.0 - inputs.start }
    }
}

impl Workflow {
    /// What must be listened to before a cycle opens, as its data may be announced sooner.
    pub fn subscriptions(&self) -> impl Iterator<Item = &Arc<Subscription>> {
        let templates = self.shapes.iter().flat_map(|shape| &shape.ordinary.input_templates);
        templates.flat_map(|template| &template.sources).filter_map(|source| match &source.means {
            Means::Wis2(wis2) => Some(&wis2.subscription),
            _ => None,
        })
    }
}

impl SourceRule {
    fn fill(&self, dir: &Path, filling: Filling, expected: Option<Span>) -> Source {
        let (path, files) = self.place(dir, filling);
        let fill = |pattern: &Pattern| pattern.fill(filling);
        let means = match &self.means {
            Means::Delivered => Means::Delivered,
            Means::Pushed => Means::Pushed,
            Means::Probe(probe) => Means::Probe(probe.clone()),
            Means::Http(http) => Means::Http(Http {
                urls: http.urls.iter().map(fill).collect(),
                marker: http.marker.as_ref().map(fill),
                auth: http.auth.clone(),
                gap: http.gap,
            }),
            Means::Wis2(wis2) => Means::Wis2(Wis2 {
                subscription: wis2.subscription.clone(),
                hosts: wis2.hosts.clone(),
                data_id: wis2.data_id.as_ref().map(fill),
                window: wis2.window,
                gap: wis2.gap,
            }),
        };
        let signs = InputFile {
            path: path.unwrap_or_default(),
            marker: self.marker.as_ref().map(|marker| path_in(dir, marker, filling)),
            expected: expected.map(|offset| filling.cycle + offset),
            ..self.signs.clone()
        };
        let after = self.after.map(|offset| filling.cycle + offset);
        Source { files, means, signs, quota: self.quota, poll: self.poll, after, degrades: self.degrades }
    }

    fn place(&self, dir: &Path, filling: Filling) -> (Option<PathBuf>, Files) {
        match &self.files {
            Files::None => (None, Files::None),
            Files::One => (self.file.as_ref().map(|file| path_in(dir, file, filling)), Files::One),
            Files::List(files) => {
                let paths: Vec<_> = files.iter().map(|file| path_in(dir, file, filling)).collect();
                let holds_all = |folder: &&Path| paths.iter().all(|path| path.starts_with(folder));
                (paths[0].ancestors().skip(1).find(holds_all).map(Path::to_owned), Files::List(paths))
            }
            Files::Glob(glob) => {
                let text = glob.fill(filling);
                let (folder, glob) = split_glob(&text);
                (Some(dir.join(folder).components().collect()), Files::Glob(glob.to_owned()))
            }
        }
    }
}

pub(crate) fn is_glob(text: &str) -> bool {
    text.contains(WILDCARDS)
}

/// The folders before the first wildcard, and the rest.
pub(crate) fn split_glob(text: &str) -> (&str, &str) {
    let plain = &text[..text.find(WILDCARDS).unwrap_or(text.len())];
    text.split_at(plain.rfind('/').map_or(0, |slash| slash + 1))
}
