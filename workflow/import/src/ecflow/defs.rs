//! The statements of an ecFlow definition, as a tree of suites, families and tasks.

use isotach_workflow::Problem;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::findings::{At, Construct, Findings};
use crate::suite::{DEEPEST, Kind, MOST_TASKS};

const ATTRIBUTES: [&str; 27] = [
    "edit",
    "trigger",
    "complete",
    "event",
    "meter",
    "label",
    "limit",
    "inlimit",
    "defstatus",
    "repeat",
    "time",
    "today",
    "cron",
    "day",
    "date",
    "late",
    "clock",
    "endclock",
    "autocancel",
    "autoarchive",
    "autorestore",
    "zombie",
    "queue",
    "verify",
    "generic",
    "aviso",
    "mirror",
];
const STRUCTURE: [&str; 12] = [
    "suite",
    "family",
    "task",
    "endsuite",
    "endfamily",
    "endtask",
    "extern",
    "alias",
    "endalias",
    "defs_state",
    "history",
    "calendar",
];

pub(super) struct Attribute {
    pub construct: Construct,
    /// What follows the keyword, without a comment.
    pub text: String,
}

pub(super) struct Node {
    pub kind: Kind,
    pub name: String,
    pub construct: Construct,
    pub parent: Option<usize>,
    pub attributes: Vec<Attribute>,
    pub variables: Vec<(String, String, Construct)>,
}

#[derive(Default)]
pub(super) struct Defs {
    /// Each after its parent.
    pub nodes: Vec<Node>,
    pub externs: FxHashSet<String>,
    by_name: FxHashMap<(Option<usize>, String), usize>,
    /// The innermost node that is still open.
    open: Option<usize>,
    in_alias: bool,
    /// In a checkpoint, the server's variables, with which each suite starts.
    server_variables: Option<Vec<(String, String, Construct)>>,
}

impl Node {
    pub fn all<'n>(&'n self, word: &'n str) -> impl Iterator<Item = &'n Attribute> {
        self.attributes.iter().filter(move |attribute| attribute.construct.word == word)
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.iter().find(|(known, ..)| known == name).map(|(_, value, _)| value.as_str())
    }
}

impl Attribute {
    pub fn words(&self) -> Vec<&str> {
        let (mut words, mut rest) = (Vec::new(), self.text.trim());
        while let Some(first) = rest.chars().next() {
            let quoted = matches!(first, '"' | '\'').then(|| rest[1..].split_once(first)).flatten();
            let (word, after) = quoted.or(rest.split_once(char::is_whitespace)).unwrap_or((rest, ""));
            words.push(word);
            rest = after.trim_start();
        }
        words
    }
}

impl Defs {
    pub fn parse(text: &str, findings: &mut Findings) -> Result<Defs, Problem> {
        let mut defs = Defs::default();
        let mut lines = text.split_inclusive(['\n', '\r']).filter(|line| !line.trim().is_empty());
        while let Some(line) = lines.next() {
            let line = line.trim();
            let at = At { file: 0, byte: line.as_ptr() as usize - text.as_ptr() as usize };
            let mut whole = line.to_owned();
            while (line.starts_with("trigger") || line.starts_with("complete")) && whole.ends_with('\\') {
                whole.pop();
                whole.extend([" ", lines.next().unwrap_or_default().trim()]);
            }
            defs.line(&whole, at, findings).map_err(|cause| findings.error(at, cause))?;
        }
        match defs.nodes.iter().any(|node| node.kind == Kind::Task) {
            true => Ok(defs),
            false => Err(findings
                .error(At::default(), "this has no task: expected an ecFlow definition or Rocoto XML")),
        }
    }

    pub fn child(&self, parent: Option<usize>, name: &str) -> Option<usize> {
        self.by_name.get(&(parent, name.to_owned())).copied()
    }

    /// The node that a path in an expression of `owner` names.
    pub fn find(&self, owner: usize, path: &str) -> Option<usize> {
        let walk = |from: Option<usize>| {
            let step = |node: Option<usize>, part| match part {
                "" | "." => Some(node),
                ".." => Some(self.nodes[node?].parent),
                name => self.child(node, name).map(Some),
            };
            path.split('/').try_fold(from, step)?
        };
        if path.starts_with('/') {
            walk(None)
        } else {
            walk(self.nodes[owner].parent)
                .or_else(|| walk(Some(owner)).filter(|&node| node > owner && !path.starts_with("..")))
        }
    }

    fn line(&mut self, mut line: &str, at: At, findings: &mut Findings) -> Result<(), String> {
        // ecFlow splits a line at `;`, unless it begins with a value, which may hold one.
        let is_split = !line.starts_with("edit") && !line.starts_with("label");
        while !line.is_empty() && !line.starts_with('#') {
            let (word, rest) = line
                .split_at(line.find(|c: char| c.is_whitespace() || "#;".contains(c)).unwrap_or(line.len()));
            let known = ATTRIBUTES.iter().chain(&STRUCTURE).find(|known| **known == word);
            let word = known.ok_or_else(|| {
                format!("`{}` is not an ecFlow keyword", word.chars().take(40).collect::<String>())
            })?;
            let (text, after) = rest.split_at(statement_end(rest, word, is_split));
            self.statement(Construct { at, word }, text.trim(), findings)?;
            line = after.trim_start_matches([';', ' ', '\t']);
        }
        Ok(())
    }

    fn statement(&mut self, construct: Construct, text: &str, findings: &mut Findings) -> Result<(), String> {
        let open_is = |defs: &Defs, kind| defs.open.is_some_and(|open| defs.nodes[open].kind == kind);
        if matches!(construct.word, "task" | "family" | "endtask" | "endfamily" | "endsuite") {
            self.in_alias = false;
            if open_is(self, Kind::Task) {
                self.close();
            }
        }
        match construct.word {
            "suite" if self.open.is_some() => {
                return Err("a suite cannot be inside another: is an `endsuite` missing?".into());
            }
            "suite" => self.add(Kind::Workflow, construct, text)?,
            "family" | "task" if self.open.is_none() => {
                return Err(format!("this {} is not inside a suite", construct.word));
            }
            "family" => self.add(Kind::Group, construct, text)?,
            "task" => self.add(Kind::Task, construct, text)?,
            "endfamily" if !open_is(self, Kind::Group) => return Err("there is no family to end here".into()),
            "endsuite" if self.open.is_none() => return Err("there is no suite to end here".into()),
            "endfamily" => self.close(),
            "endsuite" => self.open = None,
            "extern" => _ = self.externs.insert(text.to_owned()),
            // These come from a server's checkpoint, and hold its state.
            "endtask" | "history" | "calendar" => {}
            "defs_state" => self.server_variables = Some(Vec::new()),
            "edit" if let (None, Some(variables)) = (self.open, &mut self.server_variables) => {
                edit(variables, construct, text)?;
            }
            "endalias" => self.in_alias = false,
            _ if self.in_alias => return Ok(()),
            word => {
                let open = self.open.ok_or_else(|| format!("`{word}` is not inside a suite"))?;
                self.in_alias = word == "alias";
                let node = &mut self.nodes[open];
                if word == "edit" {
                    edit(&mut node.variables, construct, text)?;
                } else if matches!(word, "repeat" | "defstatus" | "late") && node.all(word).next().is_some() {
                    return Err(format!("`{}` has a `{word}` already", node.name));
                } else {
                    node.attributes.push(Attribute { construct, text: text.to_owned() });
                }
            }
        }
        if !construct.word.starts_with("end") {
            findings.count(construct);
        }
        Ok(())
    }

    fn add(&mut self, kind: Kind, construct: Construct, text: &str) -> Result<(), String> {
        let name =
            text.split_whitespace().next().ok_or_else(|| format!("this {} has no name", construct.word))?;
        if name.starts_with('.') || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c)) {
            return Err(format!("`{name}` cannot name a node: ecFlow takes letters, digits, `_` and `.`"));
        }
        if self.nodes.len() >= MOST_TASKS
            || std::iter::successors(self.open, |&node| self.nodes[node].parent).count() > DEEPEST
        {
            return Err(format!("the limits are {MOST_TASKS} nodes, nested {DEEPEST} deep"));
        }
        if self.by_name.insert((self.open, name.to_owned()), self.nodes.len()).is_some() {
            return Err(format!("the name `{name}` is used twice in the same place"));
        }
        let parent = self.open.replace(self.nodes.len());
        self.nodes.push(Node {
            kind,
            name: name.to_owned(),
            construct,
            parent,
            attributes: Vec::new(),
            variables: self.server_variables.iter().flatten().filter(|_| parent.is_none()).cloned().collect(),
        });
        Ok(())
    }

    fn close(&mut self) {
        self.open = self.open.and_then(|open| self.nodes[open].parent);
    }
}

fn edit(variables: &mut Vec<(String, String, Construct)>, at: Construct, text: &str) -> Result<(), String> {
    let (name, value) = text.split_once(char::is_whitespace).ok_or("`edit` needs a name and a value")?;
    variables.retain(|(known, ..)| known != name);
    variables.push((name.to_owned(), unquoted(value.trim()).to_owned(), at));
    Ok(())
}

/// Where a comment or the next statement on the line begins. A value runs to its last quote, whatever it holds.
fn statement_end(text: &str, word: &str, is_split: bool) -> usize {
    let has_value = matches!(word, "edit" | "label" | "repeat");
    let opening = text.find(['\'', '"', '#']).filter(|&at| has_value && !text[at..].starts_with('#'));
    let closing = opening.and_then(|opening| {
        let closes = |&(at, quote): &(usize, &str)| {
            let after = text[at + quote.len()..].trim_start();
            at > opening && (after.is_empty() || after.starts_with(['#', ';']))
        };
        text.match_indices(&text[opening..=opening]).find(closes)
    });
    let from = closing.map_or(0, |(at, _)| at);
    let ends = |&(at, mark): &(usize, &str)| {
        !has_value
            || mark == "#" && text[..from + at].ends_with([' ', '\t', '\'', '"'])
            || mark == ";" && (is_split || closing.is_some())
    };
    text[from..].match_indices(['#', ';']).find(ends).map_or(text.len(), |(at, _)| from + at)
}

fn unquoted(value: &str) -> &str {
    ['\'', '"'].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(value)
}
