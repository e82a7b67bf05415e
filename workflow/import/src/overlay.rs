//! What the user knows and the source does not say: run times, deadlines, resources and site variables.

use std::path::Path;

use isotach_workflow::source::{Document, Node, read_text};
use isotach_workflow::{Problem, Problems, Span};
use rustc_hash::FxHashMap;

use crate::condition::Condition;
use crate::findings::{At, Construct, Fate, Findings};
use crate::suite::{self, Kind, Suite};
use crate::write::scalar;

const DEFAULT_NODE_CORES: u64 = 128;
const WORKFLOW_KEYS: &str =
    "cycles priority expiry missed max_active setup shell workdir time_limit grace retries backoff";
const TASK_KEYS: &str =
    "runtime deadline resources time_limit expiry grace retries backoff run setup shell workdir release skip";
const INPUT_KEYS: &str = "expected cutoff on_cutoff file marker messages settle min_size poll";
const DURATIONS: [&str; 8] =
    ["runtime", "deadline", "time_limit", "expiry", "grace", "expected", "cutoff", "settle"];

#[derive(Default)]
pub(crate) struct Overlay {
    /// Values for what an ecFlow server would supply.
    pub variables: Vec<(String, String)>,
    node_cores: Option<u64>,
    rules: Vec<Rule>,
    file: (std::path::PathBuf, String),
}

struct Rule {
    kinds: &'static [Kind],
    pattern: String,
    line: usize,
    /// Each with its value in YAML, and as plain text.
    keys: Vec<(String, String, String)>,
}

impl Overlay {
    pub fn read(path: &Path) -> Result<Overlay, Problems> {
        Overlay::parse(path, read_text(path)?)
    }

    pub fn parse(path: &Path, text: String) -> Result<Overlay, Problems> {
        let mut overlay = Overlay { file: (path.to_owned(), text.clone()), ..Overlay::default() };
        let mut problems = Problems::default();
        let document = Document::parse(path, text, &mut problems);
        let Some(document) = document.filter(|_| !problems.has_errors()) else { return Err(problems) };
        for (key, section) in document.root().mapping("tasks: {forecast: {runtime: 1h}}")?.pairs() {
            let (kinds, known): (&[Kind], _) = match key.key() {
                "workflows" => (&[Kind::Workflow], WORKFLOW_KEYS),
                "tasks" => (&[Kind::Task, Kind::Group], TASK_KEYS),
                "inputs" => (&[Kind::Input], INPUT_KEYS),
                "node_cores" => {
                    overlay.node_cores = Some(section.number(1, 1_000_000)?);
                    continue;
                }
                "variables" => {
                    for (name, value) in section.mapping("variables: {ENVIR: prod}")?.pairs() {
                        overlay.variables.push((name.text()?.to_owned(), value.any_text()?.to_owned()));
                    }
                    continue;
                }
                _ => {
                    return Err(key
                        .error("an overlay has `workflows`, `tasks`, `inputs`, `variables` and `node_cores`")
                        .into());
                }
            };
            for (pattern, body) in section.mapping("\"post_*\": {runtime: 5m}")?.pairs() {
                overlay.rules.push(Rule::read(kinds, known, pattern, body)?);
            }
        }
        Ok(overlay)
    }

    pub fn node_cores(&self) -> u64 {
        self.node_cores.unwrap_or(DEFAULT_NODE_CORES)
    }

    /// Later rules win. Returns how many rules matched, and notes the others in `findings`.
    pub fn apply(&self, suite: &mut Suite, mut findings: Option<&mut Findings>) -> usize {
        if self.rules.is_empty() {
            return 0;
        }
        let mut by_name: FxHashMap<String, Vec<usize>> = FxHashMap::default();
        for (index, node) in suite.nodes.iter().enumerate() {
            by_name.entry(last_part(&node.original).to_owned()).or_default().push(index);
        }
        let (everything, mut used): (Vec<usize>, _) = ((0..suite.nodes.len()).collect(), 0);
        let source = findings.as_mut().map(|findings| findings.add_source(&self.file.0, self.file.1.clone()));
        for rule in &self.rules {
            let name = last_part(&rule.pattern);
            let candidates = if name.contains('*') { Some(&everything) } else { by_name.get(name) };
            let found =
                candidates.into_iter().flatten().copied().filter(|&node| rule.fits(&suite.nodes[node]));
            let found: Vec<usize> = found.collect();
            found.iter().for_each(|&node| rule.apply(&mut suite.nodes[node]));
            used += usize::from(!found.is_empty());
            if let (true, Some(findings), Some(source)) = (found.is_empty(), &mut findings, &source) {
                let byte = source.text.split_inclusive('\n').take(rule.line - 1).map(str::len).sum();
                let construct = Construct { at: At { file: findings.last_file(), byte }, word: "overlay" };
                findings.note(
                    0,
                    construct,
                    Fate::Omitted,
                    format!("nothing in the source matches `{}`", rule.pattern),
                );
            }
        }
        used
    }
}

impl Rule {
    fn read(kinds: &'static [Kind], known: &str, pattern: Node, body: Node) -> Result<Rule, Problem> {
        let mut keys = Vec::new();
        for (key, value) in body.mapping("{runtime: 5m}")?.pairs() {
            match key.key() {
                word if !known.split(' ').any(|known| known == word) => {
                    return Err(key.error(format!("`{word}` is not one of: {}", known.replace(' ', ", "))));
                }
                word if DURATIONS.contains(&word) => _ = value.parse::<Span>()?,
                "skip" => value.word(&[("yes", ()), ("no", ())])?,
                "release" | "run" | "file" => _ = value.text()?,
                _ => {}
            }
            keys.push((
                key.key().to_owned(),
                flow_yaml(value),
                value.as_text().unwrap_or_default().to_owned(),
            ));
        }
        let line = pattern.error("").line_and_column().map_or(1, |(line, _)| line);
        Ok(Rule { kinds, pattern: pattern.text()?.to_owned(), line, keys })
    }

    /// A pattern is held against as many of the last parts of the name as it has itself.
    fn fits(&self, node: &suite::Node) -> bool {
        let mut parts = node.original.rsplit('/');
        self.kinds.contains(&node.kind)
            && self.pattern.rsplit('/').all(|pattern| parts.next().is_some_and(|part| matches(pattern, part)))
    }

    fn apply(&self, node: &mut suite::Node) {
        for (key, yaml, text) in &self.keys {
            match key.as_str() {
                "run" => node.run = Some(text.clone()),
                "file" => node.file = Some(text.clone()),
                "skip" => node.skip_if = Condition::constant(text == "yes"),
                "release" => {
                    let mut release = |leaf: &Condition| {
                        (*leaf == Condition::HELD).then(|| Condition::Written(text.clone()))
                    };
                    node.replace_in_needs(&mut release);
                }
                _ => node.set(key, yaml),
            }
        }
    }
}

fn last_part(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// `*` stands for any text.
fn matches(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    between
        .and_then(|text| middle.split('*').try_fold(text, |text, piece| Some(text.split_once(piece)?.1)))
        .is_some()
}

fn flow_yaml(node: Node) -> String {
    if let Some(text) = node.as_text() {
        scalar(text)
    } else if node.is_list() {
        format!("[{}]", node.items().map(flow_yaml).collect::<Vec<_>>().join(", "))
    } else {
        let pairs = node.pairs().map(|(key, value)| format!("{}: {}", scalar(key.key()), flow_yaml(value)));
        format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
    }
}
