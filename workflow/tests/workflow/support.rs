//! Short ways to load a workflow and ask about it.

use std::path::Path;
use std::sync::Arc;

use isotach_workflow::{Graph, Loaded, Problems, Span, TaskIx, Time, Workflow};

pub fn at(text: &str) -> Time {
    text.parse().unwrap()
}

pub fn span(text: &str) -> Span {
    text.parse().unwrap()
}

/// A six-hourly workflow in which `rest` starts on line 3.
pub fn try_load(rest: &str) -> Result<Loaded, Problems> {
    Workflow::parse(
        Path::new("/suite/w.yaml"),
        &format!("name: w\ncycles: {{every: 6h}}\n{}", rest.trim_start()),
    )
}

/// As [`try_load`], with each line a task that runs `x`: `post: needs: forecast, retries: 1`.
pub fn with_tasks(lines: &[&str]) -> String {
    let task = |line: &&str| match line.split_once(": ") {
        Some((name, keys)) => format!("  {name}: {{run: x, {keys}}}\n"),
        None => format!("  {line}: {{run: x}}\n"),
    };
    "tasks:\n".to_owned() + &lines.iter().map(task).collect::<String>()
}

#[track_caller]
pub fn load(rest: &str) -> Workflow {
    try_load(rest).unwrap().workflow
}

#[track_caller]
pub fn graph(lines: &[&str]) -> Arc<Graph> {
    load(&with_tasks(lines)).graph(at("2027010100"), false)
}

#[track_caller]
pub fn task(graph: &Graph, name: &str) -> TaskIx {
    graph.find_task(name).unwrap_or_else(|| panic!("no task {name}"))
}

/// The task's needs in words; empty if it has none.
#[track_caller]
pub fn needs(graph: &Graph, name: &str) -> String {
    graph[task(graph, name)].needs.map_or(String::new(), |gate| graph.describe(gate))
}

/// Checks that there is just one problem, and that it says each of `words`.
#[track_caller]
pub fn assert_one(problems: &Problems, words: &[&str]) {
    assert_eq!(problems.len(), 1, "{problems}");
    let text = problems.to_string();
    for word in words {
        assert!(text.contains(word), "no `{word}` in:\n{text}");
    }
}

#[track_caller]
pub fn assert_error(rest: &str, words: &[&str]) {
    assert_one(&try_load(rest).map(drop).unwrap_err(), words);
}
