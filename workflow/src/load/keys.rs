//! Which keys may stand where, and what to say about one that may not.

use super::values::RESOURCES;
use crate::Problems;
use crate::suggest::{choices, nearest};
use crate::yaml::Node;

/// The keys of one kind of mapping.
pub(super) struct Keys {
    /// For messages: `a task`.
    pub what: &'static str,
    pub known: &'static [&'static [&'static str]],
}

const HEADER: &[&str] = &[
    "name",
    "cycles",
    "priority",
    "expiry",
    "missed",
    "max_active",
    "account",
    "secrets",
    "restart_files",
    "backup",
];
const MEMBERS: &[&str] = &["tasks", "include"];
const DECLARATIONS: &[&str] = &["inputs", "limits"];
const DEFAULTS: &[&str] =
    &["setup", "shell", "env", "workdir", "resources", "time_limit", "grace", "retries", "backoff", "sbatch"];
const METHOD: &[&str] = &["run", "needs", "runtime", "meters"];
const WORK: &[&str] = &["each", "deadline", "events", "skip_if", "limit", "expiry", "fallback"];
const PRESENCE: &[&str] = &["hours", "only", "by_hour"];
const ARRIVAL: &[&str] = &["expected", "cutoff", "on_cutoff", "each", "else"];
const FILES: &[&str] =
    &["file", "files", "at_least", "at_cutoff", "marker", "messages", "settle", "min_size"];
const MEANS: &[&str] = &["url", "poll", "auth", "rate", "wis2", "probe", "time_limit", "push"];

pub(super) const WORKFLOW: Keys =
    Keys { what: "a workflow", known: &[HEADER, MEMBERS, DECLARATIONS, DEFAULTS] };
pub(super) const INCLUDED: Keys =
    Keys { what: "an included file", known: &[MEMBERS, DECLARATIONS, DEFAULTS] };
pub(super) const TASK: Keys =
    Keys { what: "a task or group", known: &[METHOD, WORK, DEFAULTS, PRESENCE, MEMBERS] };
pub(super) const TASK_BY_HOUR: Keys = Keys { what: "a task's `by_hour`", known: &[METHOD, WORK, DEFAULTS] };
pub(super) const FALLBACK: Keys = Keys { what: "a fallback", known: &[METHOD, DEFAULTS] };
pub(super) const INPUT: Keys = Keys { what: "an input", known: &[FILES, MEANS, ARRIVAL, PRESENCE] };
pub(super) const INPUT_BY_HOUR: Keys = Keys { what: "an input's `by_hour`", known: &[FILES, MEANS, ARRIVAL] };
pub(super) const ALTERNATIVE: Keys =
    Keys { what: "an alternative", known: &[FILES, MEANS, &["after", "degrades"]] };

/// What other tools call our keys.
const HABITS: [(&str, &str); 12] = [
    ("script", "run"),
    ("command", "run"),
    ("depends_on", "needs"),
    ("depends", "needs"),
    ("after", "needs"),
    ("trigger", "needs"),
    ("walltime", "time_limit"),
    ("timeout", "time_limit"),
    ("environment", "env"),
    ("schedule", "cycles"),
    ("path", "file"),
    ("cpus", "cores"),
];

impl Keys {
    fn has(&self, key: &str) -> bool {
        self.known.iter().any(|keys| keys.contains(&key))
    }

    /// Reports each key of `mapping` that does not belong, and says whether all do.
    pub fn check(&self, mapping: Node, problems: &mut Problems) -> bool {
        let holds_anchors = |key: &str| key.starts_with("x-") && self.has("inputs");
        let mut all_known = true;
        for (key, _) in mapping.pairs().filter(|(key, _)| !self.has(key.key()) && !holds_anchors(key.key())) {
            all_known = false;
            let word = key.key();
            problems.push(key.error(format!("`{word}` is not a key of {}", self.what)).help(self.help(word)));
        }
        all_known
    }

    fn help(&self, word: &str) -> Option<String> {
        let known = || self.known.iter().flat_map(|keys| keys.iter().copied());
        let habit =
            HABITS.iter().find(|&&(habit, ours)| habit == word && self.has(ours)).map(|&(_, ours)| ours);
        if let Some(meant) = habit.or_else(|| nearest(word, known())) {
            return Some(format!("did you mean `{meant}`?"));
        }
        match word.split_once(':') {
            Some((key, value)) if self.has(key) => {
                Some(format!("put a space after the colon: `{key}: {value}`"))
            }
            _ if RESOURCES.has(word) && self.has("resources") => {
                Some(format!("write `resources: {{{word}: ...}}`"))
            }
            _ => match [WORKFLOW, TASK, INPUT].iter().find(|other| other.has(word)) {
                Some(other) => Some(format!("it is a key of {}: is the indentation right?", other.what)),
                None => choices(word, known()),
            },
        }
    }
}
