//! What `[workflow/[cycle/]]name` stands for in a snapshot.

use std::sync::Arc;

use isotach_engine::{Cycle, Snapshot};
use isotach_workflow::{InputIx, TaskIx, Time};

use super::Error;

/// What a name stands for in one cycle.
pub struct Found<'a> {
    pub cycle: &'a Cycle,
    pub tasks: Vec<TaskIx>,
    pub inputs: Vec<InputIx>,
}

pub fn is_whole(cycle: &Cycle, path: &str) -> bool {
    path.is_empty() || within(cycle, path) == Some("")
}

/// What is left of `workflow[/cycle][/name]`, if it applies to this cycle.
pub fn within<'a>(cycle: &Cycle, path: &'a str) -> Option<&'a str> {
    let (workflow, rest) = path.split_once('/').unwrap_or((path, ""));
    if *cycle.workflow.name != *workflow {
        return None;
    }
    let (time, name) = rest.split_once('/').unwrap_or((rest, ""));
    time.parse::<Time>().map_or(Some(rest), |time| (time == cycle.key.time).then_some(name))
}

/// The cycles of one workflow that have what `[workflow/[cycle/]]name` names, oldest first. Never empty.
pub fn find<'a>(snapshot: &'a Snapshot, path: &str) -> Result<Vec<Found<'a>>, Error> {
    let named = |cycle: &'a Cycle, name: &str| {
        let graph = &cycle.graph;
        let is_named =
            |own: &str| own.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        let tasks = graph.templates.iter().filter(|it| is_named(&it.name)).flat_map(|it| it.tasks.clone());
        let inputs =
            graph.input_templates.iter().filter(|it| is_named(&it.name)).flat_map(|it| it.inputs.clone());
        let tasks: Vec<_> =
            graph.find_task(name).map_or_else(|| tasks.map(TaskIx).collect(), |one| vec![one]);
        let inputs: Vec<_> =
            graph.find_input(name).map_or_else(|| inputs.map(InputIx).collect(), |one| vec![one]);
        (tasks.len() + inputs.len() > 0).then_some(Found { cycle, tasks, inputs })
    };
    let in_cycle = |cycle: &'a Arc<Cycle>| {
        within(cycle, path).and_then(|name| named(cycle, name)).or_else(|| named(cycle, path))
    };
    let found: Vec<Found> = snapshot.cycles.iter().filter_map(in_cycle).collect();
    let mut names: Vec<_> =
        found.iter().map(|found| format!("{}/{path}", found.cycle.workflow.name)).collect();
    names.dedup();
    match names.len() {
        0 => Err(Error::NotFound(format!(
            "no present or coming cycle has a task or input `{path}`; `isotach status --all` lists them, and \
             `isotach report` tells why a past cycle was late"
        ))),
        1 => Ok(found),
        _ => Err(Error::Refused(format!("`{path}` could be {}", names.join(" or ")))),
    }
}
