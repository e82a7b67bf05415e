//! Every task, group and input of a workflow by name, found through groups and included files.

use std::cell::{Cell, OnceCell};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::keys::{INCLUDED, INPUT, INPUT_BY_HOUR, Keys, TASK, TASK_BY_HOUR};
use super::{MOST_TASKS, values};
use crate::Problems;
use crate::hours::Hours;
use crate::problem::Problem;
use crate::suggest::nearest;
use crate::texts::Includes;
use crate::yaml::{Document, Node};

const DEEPEST_GROUP: usize = 32;
const MOST_INCLUDES: usize = 5_000;
/// How many values may come from files that were already included once.
const MOST_REPEATED: usize = 1_000_000;

/// Keeps included files while nodes borrow from them.
#[derive(Default)]
pub(super) struct Shelf {
    slots: OnceCell<Vec<OnceCell<Box<Document>>>>,
    used: Cell<usize>,
}

impl Shelf {
    fn keep(&self, document: Document) -> Option<&Document> {
        let slots = self.slots.get_or_init(|| (0..MOST_INCLUDES).map(|_| OnceCell::new()).collect());
        Some(slots.get(self.used.replace(self.used.get() + 1))?.get_or_init(|| Box::new(document)))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Task,
    Group,
    Input,
}

pub(super) struct Entry<'d> {
    /// With its groups: `ens/member`.
    pub name: Arc<str>,
    pub key: Node<'d>,
    pub body: Node<'d>,
    pub kind: Kind,
    /// The entry of the group that it is in.
    pub group: u32,
    /// Where it is present, given the groups around it.
    pub hours: Hours,
    pub only_first: bool,
    /// Whether a key was refused, so that what looks missing may only be misspelt.
    pub is_shaky: bool,
}

#[derive(Default)]
pub(super) struct Outline<'d> {
    /// The workflow itself comes first, as the outermost group. A group is followed by all that is in it.
    pub entries: Vec<Entry<'d>>,
    pub names: Arc<FxHashMap<Arc<str>, u32>>,
    /// For a group, the files that it includes, whose settings come before its own.
    pub included: FxHashMap<u32, Vec<Node<'d>>>,
    pub limits: FxHashMap<&'d str, u32>,
    /// Each `hours`, and each key of a `by_hour`.
    pub hours_named: Vec<(Node<'d>, Hours)>,
    /// Whether part of the workflow could not be read, so that an unknown name may be in it.
    pub has_gaps: bool,
}

struct Reader<'d, 'r, 'f> {
    outline: Outline<'d>,
    /// The last full name, kept for its capacity.
    spelt: String,
    shelf: &'d Shelf,
    files: &'r mut Includes<'f>,
    /// The files being read, the main one first.
    open_files: Vec<PathBuf>,
    seen_files: FxHashSet<PathBuf>,
    repeated: usize,
    is_over_limit: bool,
    problems: &'r mut Problems,
}

impl<'d> Outline<'d> {
    /// `None` if the workflow is past a limit on size.
    pub fn read(
        root: Node<'d>,
        shelf: &'d Shelf,
        files: &mut Includes,
        includes: &mut Vec<PathBuf>,
        problems: &mut Problems,
    ) -> Option<Self> {
        let mut reader = Reader {
            outline: Outline::default(),
            spelt: String::new(),
            shelf,
            files,
            open_files: root.file().canonicalize().into_iter().collect(),
            seen_files: FxHashSet::default(),
            repeated: 0,
            is_over_limit: false,
            problems,
        };
        let (name, kind, hours) = ("".into(), Kind::Group, Hours::ALL);
        let workflow =
            Entry { name, key: root, body: root, kind, group: 0, hours, only_first: false, is_shaky: false };
        reader.outline.entries.push(workflow);
        reader.members(root, 0, 0);
        let Reader { outline, seen_files, is_over_limit, problems, .. } = reader;
        let names = index_names(&outline.entries, problems);
        includes.extend(seen_files);
        includes.sort();
        if !problems.has_errors() && !outline.entries.iter().any(|entry| entry.kind == Kind::Task) {
            let problem = root.get("tasks").unwrap_or(root).error("this workflow has no tasks");
            problems.push(problem.hint("add some under `tasks:`, like `forecast: {run: ./forecast}`"));
        }
        (!is_over_limit).then(|| Outline { names: Arc::new(names), ..outline })
    }

    /// Looks for `name` beside entry `from`, and then in each group further out; after a leading `/`, only
    /// in the outermost.
    pub fn resolve(&self, name: &str, from: usize) -> Option<u32> {
        let mut group = self.entries[from].group;
        // Most needs name the task just above, which is found without a trip to a cold part of the table.
        if from > 1 && self.entries[from - 1].group == group && self.entries[from - 1].key.key() == name {
            return Some(from as u32 - 1);
        }
        while group != 0 && !name.starts_with('/') {
            let entry = &self.entries[group as usize];
            if let Some(&found) = self.names.get([&entry.name, "/", name].concat().as_str()) {
                return Some(found);
            }
            group = entry.group;
        }
        self.names.get(name.strip_prefix('/').unwrap_or(name)).copied()
    }

    /// The name most like `name`, which may be one inside a group.
    pub fn nearest(&self, name: &str) -> Option<&str> {
        let names = || self.entries[1..].iter().map(|entry| &*entry.name);
        nearest(name, names()).or_else(|| {
            let last = nearest(last_part(name), names().map(last_part))?;
            names().find(|name| last_part(name) == last)
        })
    }
}

/// Made in one go, since a table that grows as it is filled reads every name again from cold memory.
fn index_names(entries: &[Entry], problems: &mut Problems) -> FxHashMap<Arc<str>, u32> {
    let mut names = FxHashMap::with_capacity_and_hasher(entries.len(), Default::default());
    for (index, entry) in (0..).zip(entries).skip(1) {
        if let Some(first) = names.insert(entry.name.clone(), index) {
            let first = entries[first as usize].key.place();
            let help = format!("tasks, groups and inputs share one set of names; the other is at {first}");
            problems.push(entry.key.error(format!("the name `{}` is used twice", entry.name)).help(help));
        }
    }
    names
}

fn last_part(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

impl<'d> Reader<'d, '_, '_> {
    /// Reads what a workflow, a group or an included file holds.
    fn members(&mut self, body: Node<'d>, group: u32, depth: usize) {
        let is_file = body.is_root();
        for (key, value) in body.pairs() {
            match key.key() {
                "include" => value.items().for_each(|path| self.include(path, group, depth)),
                "tasks" => self.entries(value, Kind::Task, group, depth),
                "inputs" if group == 0 => self.entries(value, Kind::Input, group, depth),
                "inputs" if is_file => {
                    self.outline.has_gaps = true;
                    self.problems.push(key.error("a file that a group includes cannot have inputs"));
                }
                "limits" if is_file => self.limits(value),
                _ => {}
            }
        }
    }

    fn entries(&mut self, mapping: Node<'d>, kind: Kind, group: u32, depth: usize) {
        let example =
            if kind == Kind::Task { "forecast: {run: ./forecast}" } else { "obs: {file: obs.bufr}" };
        self.outline.has_gaps |= self.problems.take(mapping.mapping(example)).is_none();
        let count = mapping.pairs().len();
        if self.outline.entries.len() + count > MOST_TASKS as usize {
            return self.refuse(mapping.error(format!("this passes the limit of {MOST_TASKS} tasks")));
        }
        self.outline.entries.reserve(count);
        for (key, body) in mapping.pairs() {
            self.entry(key, body, kind, group, depth);
        }
    }

    fn entry(&mut self, key: Node<'d>, body: Node<'d>, kind: Kind, group: u32, depth: usize) {
        let (keys, by_hour_keys, example) = match kind {
            Kind::Input => (&INPUT, &INPUT_BY_HOUR, "{file: obs.bufr}"),
            _ => (&TASK, &TASK_BY_HOUR, "{run: ./forecast}"),
        };
        let errors_before = self.problems.errors_met();
        self.problems.take(values::name(key));
        self.problems.take(body.mapping(example));
        keys.check(body, self.problems);
        let outer = &self.outline.entries[group as usize];
        self.spelt.clear();
        self.spelt.extend([&*outer.name, if group == 0 { "" } else { "/" }, key.key()]);
        let name: Arc<str> = self.spelt.as_str().into();
        let mut entry = Entry { name, key, body, kind, group, is_shaky: false, ..*outer };
        for (key, value) in body.pairs() {
            match key.key() {
                "tasks" | "include" if kind == Kind::Task => entry.kind = Kind::Group,
                "hours" => entry.hours = entry.hours & self.hours(value).unwrap_or(Hours::ALL),
                "only" => entry.only_first = self.problems.take(value.word(&[("first", ())])).is_some(),
                "by_hour" => self.by_hour(value, by_hour_keys),
                _ => {}
            }
        }
        entry.is_shaky = self.problems.errors_met() > errors_before;

        let index = self.outline.entries.len() as u32;
        let is_group = entry.kind == Kind::Group;
        self.outline.entries.push(entry);
        match is_group {
            true if depth == DEEPEST_GROUP => {
                self.refuse(key.error(format!("groups nest at most {DEEPEST_GROUP} deep")))
            }
            true if !self.is_over_limit => self.members(body, index, depth + 1),
            _ => {}
        }
    }

    fn hours(&mut self, node: Node<'d>) -> Option<Hours> {
        let hours = self.problems.take(values::hours(node))?;
        self.outline.hours_named.push((node, hours));
        Some(hours)
    }

    fn by_hour(&mut self, node: Node<'d>, keys: &Keys) {
        self.problems.take(node.mapping("by_hour: {\"06,18\": {runtime: 30m}}"));
        let mut covered = Hours::NONE;
        for (key, overrides) in node.pairs() {
            let hours = self.hours(key).unwrap_or_default();
            if hours.overlaps(covered) {
                self.problems.push(key.error(format!("{} already has overrides here", hours & covered)));
            }
            covered = covered | hours;
            if overrides.is_empty() {
                self.problems.push(
                    key.error("these hours override nothing").hint("put several hours in quotes: \"06,18\""),
                );
            }
            self.problems.take(overrides.mapping("{runtime: 30m}"));
            keys.check(overrides, self.problems);
        }
    }

    fn limits(&mut self, node: Node<'d>) {
        self.problems.take(node.mapping("limits: {tape: 2}"));
        for (key, value) in node.pairs() {
            self.problems.take(values::name(key));
            let at_once = self.problems.take(value.number(1, u32::MAX)).unwrap_or(1);
            if self.outline.limits.insert(key.key(), at_once).is_some_and(|earlier| earlier != at_once) {
                self.problems.push(
                    key.error(format!("another file gives the limit `{}` a different size", key.key())),
                );
            }
        }
    }

    fn include(&mut self, node: Node<'d>, group: u32, depth: usize) {
        if self.is_over_limit {
            return;
        }
        let Some((root, file)) = self.open(node) else {
            self.outline.has_gaps = true;
            return;
        };
        INCLUDED.check(root, self.problems);
        self.open_files.push(file);
        self.members(root, group, depth);
        self.open_files.pop();
        self.outline.included.entry(group).or_default().push(root);
    }

    fn open(&mut self, node: Node<'d>) -> Option<(Node<'d>, PathBuf)> {
        let path = node.file().parent().unwrap_or(Path::new("")).join(self.problems.take(node.text())?);
        let file = path.canonicalize().unwrap_or_else(|_| path.clone());
        if self.open_files.contains(&file) {
            return self
                .problems
                .take(Err(node.error(format!("{} includes itself through this", path.display()))));
        }
        let is_repeat = !self.seen_files.insert(file.clone());
        let text = self.files.read(&path, node.file(), node.key()).map_err(|problem| {
            match problem.line_and_column() {
                Some(_) => problem,
                None => node.error(problem.message()).hint("the path is relative to the file that names it"),
            }
        });
        let document = Document::parse(&path, self.problems.take(text)?, self.problems)?;
        self.repeated += if is_repeat { document.weight + document.bytes() / 64 } else { 0 };
        let within_limits = self.repeated <= MOST_REPEATED && self.open_files.len() <= DEEPEST_GROUP;
        let Some(document) = self.shelf.keep(document).filter(|_| within_limits) else {
            let limits =
                format!("{MOST_INCLUDES} files, {DEEPEST_GROUP} deep, and {MOST_REPEATED} values read again");
            self.refuse(node.error(format!("includes are limited to {limits}")));
            return None;
        };
        Some((self.problems.take(document.root().mapping("tasks: ..."))?, file))
    }

    fn refuse(&mut self, problem: Problem) {
        if !std::mem::replace(&mut self.is_over_limit, true) {
            self.problems.push(problem);
        }
    }
}
