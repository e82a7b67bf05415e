//! A node's variables, and what its other lines declare: events, meters, labels and limits.

use isotach_workflow::is_variable_name;

use super::Reader;
use super::defs::Attribute;
use super::repeat::Repeat;
use crate::condition::Condition;
use crate::findings::Fate;
use crate::suite::{Kind, literal, plain_name};

/// ecFlow only pastes variables into scripts. As these would also steer a shell, they get a prefix,
/// under which `bin/ecflow-job` looks first.
const SHELL_VARIABLES: [&str; 20] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "PWD",
    "IFS",
    "ENV",
    "BASH_ENV",
    "LANG",
    "TZ",
    "TMPDIR",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "PYTHONPATH",
    "UID",
    "EUID",
    "PPID",
    "RANDOM",
    "SECONDS",
];
/// The loader refuses these as names of events and meters.
const STATES: [&str; 5] = ["succeeded", "started", "failed", "skipped", "ended"];

/// What expressions can ask of a node.
#[derive(Default)]
pub(super) struct Facts {
    pub events: Vec<Event>,
    pub meters: Vec<Meter>,
    pub repeat: Option<Repeat>,
    /// The parameter of its repeat's `each`, with its first value and its stride.
    pub param: Option<(String, i64, i64)>,
    /// The outermost node, of this one and those around it, with `defstatus complete`.
    pub switched_off_by: Option<usize>,
    /// Whether it or something in it can become complete without running.
    pub may_skip: bool,
    /// Its `complete` rule.
    pub rule: Option<Condition>,
    pub limits: Vec<String>,
}

pub(super) struct Event {
    pub name: String,
    /// Its number and its name in the source.
    pub aliases: Vec<String>,
    pub starts_set: bool,
}

pub(super) struct Meter {
    pub name: String,
    pub original: String,
    pub least: i64,
    pub most: i64,
}

impl Facts {
    fn free_name(&self, original: &str) -> String {
        let mut name = plain_name(original);
        let names =
            self.events.iter().map(|event| &*event.name).chain(self.meters.iter().map(|meter| &*meter.name));
        while names.clone().chain(STATES).any(|taken| taken == name) {
            name.push('_');
        }
        name
    }

    /// `1=ready failed=failed_`: the names by which scripts know what we call otherwise.
    pub fn renamings(&self) -> String {
        let events =
            self.events.iter().flat_map(|event| event.aliases.iter().map(|alias| (alias, &event.name)));
        let all = events.chain(self.meters.iter().map(|meter| (&meter.original, &meter.name)));
        all.filter(|(old, new)| old != new)
            .map(|(old, new)| format!("{old}={new}"))
            .collect::<Vec<_>>()
            .join(" ")
    }
}

pub(super) fn exported(name: &str) -> String {
    let is_reserved = SHELL_VARIABLES.contains(&name) || name.starts_with("ISOTACH_");
    if is_reserved { format!("ECF_VAR_{name}") } else { name.to_owned() }
}

impl Reader<'_> {
    /// Reads all that does not depend on other nodes, apart from those around this one.
    pub fn attributes(&mut self, node: usize) {
        let source = &self.defs.nodes[node];
        self.facts[node].switched_off_by =
            source.parent.and_then(|parent| self.facts[parent].switched_off_by);
        self.variables(node);
        for attribute in &source.attributes {
            let read = self.attribute(node, attribute);
            self.or_error(attribute.construct, read);
        }
        let (facts, target) = (&self.facts[node], &mut self.suite.nodes[node]);
        if source.kind == Kind::Task {
            let events: Vec<&str> = facts.events.iter().map(|event| &*event.name).collect();
            let meters: Vec<String> =
                facts.meters.iter().map(|meter| format!("{}: {}", meter.name, meter.most.max(1))).collect();
            if !events.is_empty() {
                target.set("events", format!("[{}]", events.join(", ")));
            }
            if !meters.is_empty() {
                target.set("meters", format!("{{{}}}", meters.join(", ")));
            }
        }
    }

    fn variables(&mut self, node: usize) {
        for (name, value, construct) in &self.defs.nodes[node].variables {
            let mut omit = |message| self.findings.note(node, *construct, Fate::Omitted, message);
            match (name.as_str(), value.parse::<u16>()) {
                ("ECF_TRIES", Ok(tries)) => self.suite.nodes[node].set("retries", tries.saturating_sub(1)),
                (
                    "ECF_JOB_CMD" | "ECF_KILL_CMD" | "ECF_STATUS_CMD" | "ECF_CHECK_CMD" | "ECF_URL_CMD"
                    | "ECF_FETCH" | "ECF_SCRIPT_CMD",
                    _,
                ) => {
                    omit("Isotach starts, watches and stops tasks itself, without these commands");
                }
                _ if !is_variable_name(name) => omit("a shell variable cannot have this name"),
                _ => self.suite.nodes[node].env.push((exported(name), literal(value))),
            }
        }
    }

    /// Limits belong to the whole workflow here, and to one node in ecFlow.
    fn free_limit_name(&self, node: usize, original: &str) -> String {
        let workflow = self.suite.workflow_of(node);
        let is_free =
            |name: &String| !self.limits.values().any(|(own, taken, _)| *own == workflow && taken == name);
        let qualified =
            format!("{}{node}", plain_name(&format!("{}_{original}", self.suite.nodes[node].name)));
        let numbered = (2..).map(|nth| format!("{qualified}_{nth}"));
        let mut names = [plain_name(original), qualified.clone()].into_iter().chain(numbered);
        names.find(is_free).expect("the numbers do not run out")
    }

    fn attribute(&mut self, node: usize, attribute: &Attribute) -> Result<(), String> {
        let (construct, words, kind) = (attribute.construct, attribute.words(), self.defs.nodes[node].kind);
        let number = |text: &str| {
            text.parse::<i32>().map(i64::from).map_err(|_| format!("`{text}` is not a whole number"))
        };
        let mut note = |fate, message: &str| self.findings.note(node, construct, fate, message);
        let facts = &mut self.facts[node];
        if matches!(construct.word, "event" | "meter" | "label") && kind != Kind::Task {
            note(Fate::Omitted, "only a task can report events, meters and labels");
        }
        match (construct.word, &words[..]) {
            ("trigger" | "complete" | "time" | "today" | "cron" | "day" | "date" | "inlimit", [_, ..]) => {}
            ("event", [first, rest @ ..]) => {
                let (state, aliases): (Vec<&str>, Vec<&str>) =
                    rest.iter().partition(|word| matches!(**word, "set" | "clear"));
                let name = facts.free_name(aliases.first().unwrap_or(first));
                let mut aliases: Vec<String> =
                    [first].into_iter().chain(aliases.first()).map(|alias| alias.to_string()).collect();
                // `event 01` is event number 1.
                aliases.extend(first.parse::<u32>().ok().map(|n| n.to_string()).filter(|n| n != first));
                if facts.events.iter().any(|event| event.aliases == aliases) {
                    return Err(format!("the event `{first}` is declared twice"));
                }
                facts.events.push(Event { name, aliases, starts_set: state.contains(&"set") });
                if state.contains(&"set") {
                    note(Fate::Changed, "an event starts out clear");
                }
            }
            ("meter", [name, least, most, ..]) => {
                let (least, most) = (number(least)?, number(most)?);
                if most < least {
                    return Err("a meter's least value comes before its greatest".into());
                }
                if facts.meters.iter().any(|meter| meter.original == *name) {
                    return Err(format!("the meter `{name}` is declared twice"));
                }
                facts.meters.push(Meter {
                    name: facts.free_name(name),
                    original: name.to_string(),
                    least,
                    most,
                });
            }
            ("label", [_] | [_, ""]) => {}
            ("label", [_, ..]) => note(Fate::Changed, "a label has no text until its script sets it"),
            ("limit", [name, size]) => {
                let workflow = self.suite.workflow_of(node);
                let ours = self.free_limit_name(node, name);
                if self.limits.insert((node, name.to_string()), (workflow, ours, number(size)?)).is_some() {
                    return Err(format!("the limit `{name}` is declared twice"));
                }
            }
            ("defstatus", ["complete"]) => facts.switched_off_by = facts.switched_off_by.or(Some(node)),
            ("defstatus", ["queued"]) => {}
            ("defstatus", ["suspended" | "aborted" | "unknown" | "active" | "submitted"]) => {
                note(Fate::Kept, "as in ecFlow, an operator has to release it");
            }
            ("repeat", ["file", ..]) => note(Fate::Omitted, "ecFlow ignores `repeat file` too"),
            ("repeat", _) => self.repeat(node, attribute)?,
            ("late", _) => self.late(node, attribute)?,
            ("clock", ["real"]) => {}
            ("clock" | "endclock", _) => note(Fate::Omitted, "a cycle's date is its own, in UTC"),
            ("autocancel" | "autoarchive" | "autorestore", _) => {
                note(Fate::Omitted, "ended cycles leave memory by themselves")
            }
            ("zombie", _) => {
                note(Fate::Omitted, "a replaced attempt is always stopped, and its reports are ignored")
            }
            ("aviso" | "mirror", _) => {
                note(Fate::Omitted, "it listens to another server, so an operator has to release it")
            }
            ("queue" | "verify" | "generic" | "alias", _) => note(Fate::Omitted, "there is nothing like it"),
            (word, _) => return Err(format!("these are not the values that `{word}` takes")),
        }
        Ok(())
    }
}
