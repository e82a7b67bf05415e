//! Readers for the values of single keys.

use std::sync::Arc;

use super::MOST_TASKS;
use super::keys::Keys;
use crate::counts::MOST_OF_ONE;
use crate::each::{Param, Params, Run, Value};
use crate::graph::{Backoff, Command, STATES};
use crate::hours::Hours;
use crate::needs::is_name_char;
use crate::pattern::Pattern;
use crate::problem::Problem;
use crate::shell::is_variable_name;
use crate::suggest::choices;
use crate::yaml::Node;
use crate::{Amount, Counts, Features, Meter, Problems, Request, Span, parse_memory_mib};

pub(super) const RESOURCES: Keys = Keys {
    what: "`resources`",
    known: &[&["nodes", "cores", "memory", "gpus", "features", "counts", "pool"]],
};
pub(super) const BACKOFF: Keys = Keys { what: "`backoff`", known: &[&["first", "factor", "max"]] };
const LONGEST_NAME: usize = 200;
const MOST_PARAMS: usize = 16;

pub(super) fn name<'d>(node: Node<'d>) -> Result<&'d str, Problem> {
    let text = node.text()?;
    match text.chars().find(|&c| !is_name_char(c)) {
        Some('/') => {
            Err(node.error("a name cannot hold `/`").hint("to make a group, give an entry its own `tasks:`"))
        }
        Some(c) => Err(node
            .error(format!("a name cannot hold {c:?}"))
            .hint("names are letters, digits, `_` and `-`")),
        None if text.len() > LONGEST_NAME => {
            Err(node.error(format!("a name has at most {LONGEST_NAME} bytes")))
        }
        None => Ok(text),
    }
}

pub(super) fn variable_name<'d>(node: Node<'d>) -> Result<&'d str, Problem> {
    let help = "it becomes a shell variable: use A to Z, a to z, digits and `_`, and no digit first";
    let text = node.text()?;
    if is_variable_name(text) {
        Ok(text)
    } else {
        Err(node.error(format!("`{text}` cannot name a variable")).hint(help))
    }
}

pub(super) fn length(node: Node) -> Result<Span, Problem> {
    Some(node.parse()?)
        .filter(|&span| span >= Span::ZERO)
        .ok_or_else(|| node.error("this cannot be negative"))
}

pub(super) fn positive_span(node: Node) -> Result<Span, Problem> {
    Some(node.parse()?)
        .filter(|&span| span > Span::ZERO)
        .ok_or_else(|| node.error("this must be more than zero"))
}

/// `[0, 12]`, `"06,18"` or `0..21/3`.
pub(super) fn hours(node: Node) -> Result<Hours, Problem> {
    let mut hours = Hours::NONE;
    for item in node.items() {
        for text in item.text()?.split(',').map(str::trim) {
            let number = text.trim_end_matches(['Z', 'z']);
            let run = Run::parse(number).or_else(|_| Run::parse(&format!("{number}..{number}"))).ok();
            let run = run.filter(|run| run.first >= 0 && run.last < 24);
            let run = run.ok_or_else(|| item.error(format!("`{text}` is not an hour from 0 to 23")))?;
            hours = hours | (0..24).filter(|&hour| run.contains(hour.into())).collect();
        }
    }
    if hours == Hours::NONE {
        Err(node.error("no hour is given").hint("write it like `[0, 12]`"))
    } else {
        Ok(hours)
    }
}

/// Adds the parameters of an `each` to those of the groups around it.
pub(super) fn each(node: Node, params: &mut Params, problems: &mut Problems) {
    problems.take(node.mapping("each: {step: 0..48/3}"));
    for (key, values) in node.pairs() {
        let param = param(key, values, params, problems);
        params.0.extend(problems.take(param).map(Arc::new));
        super::slips::in_values(values).into_iter().for_each(|slip| problems.push(slip));
    }
}

fn param(key: Node, node: Node, outer: &Params, problems: &mut Problems) -> Result<Param, Problem> {
    let name = param_name(key, outer)?;
    // Counting comes first, so that a range of a billion costs nothing.
    let mut count = 0_u64;
    for item in node.items() {
        let more = range(item)?.map_or(1, Run::count).saturating_mul(outer.count().into());
        count = count.saturating_add(more);
        if count > MOST_TASKS.into() {
            return Err(
                item.error(format!("this makes {count} instances, and the limit is {MOST_TASKS} a cycle"))
            );
        }
    }
    if count == 0 {
        return Err(key
            .error(format!("`{name}` has no values"))
            .hint("write a range like 0..48/3, or a list"));
    }
    let mut values = Vec::new();
    for item in node.items() {
        match range(item)? {
            Some(run) => values.extend(run.values()),
            None => values.push(Value::new(item.key())),
        }
    }
    let param = Param::new(name, values);
    if let Some(twice) = param.repeated() {
        let problem = node.error(format!("`{name}` takes the value {twice} twice"));
        problems.push(problem.hint("a range includes both of its ends"));
    }
    Ok(param)
}

fn param_name<'d>(key: Node<'d>, outer: &Params) -> Result<&'d str, Problem> {
    if let Some((name, values)) = key.key().split_once(':') {
        return Err(key
            .error("a space is missing after the colon")
            .help(format!("write `{name}: {values}`")));
    }
    match variable_name(key)? {
        "cycle" => Err(key.error("`cycle` always means the cycle's time").hint("choose another name")),
        name if outer.find(name).is_some() => {
            Err(key.error(format!("a group around this already has `{name}`")))
        }
        _ if outer.0.len() == MOST_PARAMS => Err(key.error(format!("the limit is {MOST_PARAMS} parameters"))),
        name => Ok(name),
    }
}

/// `None` for a single value.
fn range(item: Node) -> Result<Option<Run>, Problem> {
    let text = item.text()?;
    if text.contains("..") && !text.starts_with('.') {
        return Run::parse(text).map(Some).map_err(|cause| item.error(cause));
    }
    if text.contains(|c: char| ",[]=".contains(c) || c.is_control()) || text.trim() != text {
        let cause = "a value goes into a task's name, so it cannot hold `,`, `=`, `[`, `]` or outer spaces";
        return Err(item.error(cause).hint("write several values as a list: [a, b]"));
    }
    Ok(None)
}

/// The request with its counts, and the pool if one is named.
pub(super) fn resources(
    node: Node,
    problems: &mut Problems,
) -> (Option<(Request, Counts)>, Option<Arc<str>>) {
    problems.take(node.mapping("resources: {nodes: 4}"));
    RESOURCES.check(node, problems);
    let mut count =
        |key, least| node.get(key).and_then(|value| problems.take(value.number(least, 1_000_000)));
    let (nodes, cores, gpus) = (count("nodes", 1), count("cores", 1), count("gpus", 0));
    let memory = |value: Node| parse_memory_mib(value.text()?).map_err(|error| value.error(error.0));
    let memory_mib = node.get("memory").and_then(|value| problems.take(memory(value)));
    let pool = node.get("pool").and_then(|value| problems.take(name(value)));
    let features = node.get("features").and_then(|value| problems.take(features(value)));
    let counts = node.get("counts").and_then(|value| problems.take(counts(value)));
    let request = Request {
        nodes: nodes.unwrap_or(1),
        whole: nodes.is_some() && cores.is_none(),
        each: Amount {
            cores: cores.unwrap_or(1),
            memory_mib: memory_mib.unwrap_or(0),
            gpus: gpus.unwrap_or(0),
            features: features.unwrap_or_default(),
        },
    };
    let asks = nodes.or(cores).or(gpus).or(memory_mib).is_some() || features.is_some() || counts.is_some();
    (asks.then(|| (request, counts.unwrap_or_default())), pool.map(Arc::from))
}

fn features(node: Node) -> Result<Features, Problem> {
    node.items().try_fold(Features::NONE, |all, item| {
        let one = Features::declare(&[item.text()?]).map_err(|error| item.error(error.0))?;
        Ok(all.and(one))
    })
}

fn counts(node: Node) -> Result<Counts, Problem> {
    let pairs = node.mapping("counts: {matlab: 1}")?.pairs();
    let pairs = pairs.map(|(name, count)| Ok((name.key(), count.number(0, MOST_OF_ONE)?)));
    Counts::new(pairs.collect::<Result<Vec<_>, Problem>>()?).map_err(|error| node.error(error.0))
}

pub(super) fn backoff(node: Node, problems: &mut Problems) -> Result<Backoff, Problem> {
    if !node.is_mapping() {
        return Ok(Backoff::Pauses(node.items().map(length).collect::<Result<_, _>>()?));
    }
    BACKOFF.check(node, problems);
    let help = "write it like `{first: 30s, factor: 2, max: 10m}`";
    let first = positive_span(node.get("first").ok_or_else(|| node.error("`first` is missing").hint(help))?)?;
    let factor = node.get("factor").map(|factor| {
        let number = factor.text()?.parse().ok().filter(|number| (1.0..=1000.0).contains(number));
        number.ok_or_else(|| factor.error("the factor is a number from 1 to 1000"))
    });
    let max = node.get("max").map_or(Ok(Span::HOUR.max(first)), positive_span)?;
    Ok(Backoff::Growing { first, factor: factor.transpose()?.unwrap_or(2.0), max })
}

pub(super) fn command(node: Node) -> Result<Command, Problem> {
    if !node.is_list() {
        return Ok(Command::Script(node.text()?.into()));
    }
    let words = words(node)?;
    if words[0].starts_with(['-', '!', '$', '"']) && words.len() == 1 {
        let problem = node.error("YAML reads this as a list, which is a program and its arguments");
        return Err(problem.help(format!("a shell test needs quotes: '[ {} ]'", words[0])));
    }
    Ok(Command::Program(Arc::new(words)))
}

/// A program and its arguments, from a list or from text.
pub(super) fn words(node: Node) -> Result<Vec<String>, Problem> {
    let words: Vec<String> = match node.as_text() {
        Some(text) => text.split_whitespace().map(str::to_owned).collect(),
        None => node.items().map(|word| word.any_text().map(str::to_owned)).collect::<Result<_, _>>()?,
    };
    if words.first().is_none_or(String::is_empty) {
        Err(node.error("no program is named"))
    } else {
        Ok(words)
    }
}

/// Options for a batch system: words, or a list with one option in each item.
pub(super) fn directives(node: Node) -> Result<Vec<Arc<str>>, Problem> {
    let words = if node.is_empty() { Vec::new() } else { words(node)? };
    match words.iter().find(|word| !word.starts_with("--")) {
        Some(word) => Err(node
            .error(format!("`{word}` is not a long option"))
            .hint("write each as `--name=value`, as in `sbatch: --qos=high --constraint=ib`")),
        None => Ok(words.into_iter().map(Arc::from).collect()),
    }
}

fn signal_name(node: Node, index: usize) -> Result<Arc<str>, Problem> {
    match name(node)? {
        _ if index >= u16::MAX.into() => Err(node.error(format!("the limit is {} a task", u16::MAX))),
        name if STATES.iter().any(|&(state, _)| state == name) => {
            Err(node.error(format!("`{name}` is a state that every task has")).hint("choose another name"))
        }
        name => Ok(name.into()),
    }
}

pub(super) fn events(node: Node) -> Result<Vec<Arc<str>>, Problem> {
    let mut seen = rustc_hash::FxHashSet::default();
    let event = |(index, event): (usize, Node<'_>)| match signal_name(event, index)? {
        name if seen.insert(name.clone()) => Ok(name),
        name => Err(event.error(format!("`{name}` is given twice"))),
    };
    node.items().enumerate().map(event).collect()
}

pub(super) fn meters(node: Node) -> Result<Vec<Meter>, Problem> {
    let meter = |(index, (key, end)): (usize, (Node, Node))| {
        Ok(Meter { name: signal_name(key, index)?, end: end.number(1, 1_000_000_000_000)? })
    };
    node.mapping("meters: {step: 384}")?.pairs().enumerate().map(meter).collect()
}

pub(super) fn pattern(node: Node, text: &str) -> Result<Pattern, Problem> {
    Pattern::parse(text).map_err(|(bytes, cause)| {
        let help =
            "placeholders look like {cycle-6h:%Y%m%d%H} and {step:03}; write {{ and }} for plain braces";
        node.place_of(bytes).error(cause).hint(help)
    })
}

/// Checks that `owner` has each parameter that the pattern written at `node` uses.
pub(super) fn check_pattern(
    node: Node,
    pattern: &Pattern,
    owner: &str,
    params: &Params,
) -> Result<(), Problem> {
    for (name, must_be_number) in pattern.params() {
        match params.find(name) {
            Some(param) if must_be_number && !params.0[param].is_numeric() => {
                return Err(node.error(format!(
                    "`{name}` is counted with here, but not all its values are whole numbers"
                )));
            }
            None if name != "task" || must_be_number => {
                let help = choices(name, params.names().chain(["cycle", "task"]));
                return Err(node.error(format!("`{owner}` has no parameter `{name}`")).help(help));
            }
            _ => {}
        }
    }
    Ok(())
}
