//! Connects the inputs' sources to the driver, and tells scripts what those have delivered.

use std::sync::Arc;

use anyhow::{Context, Result};
use isotach_engine::{Cycle, Delivery, Event, TaskRef};

use super::{Inbox, Message, launch};
use crate::api::Shared;
use crate::config::Config;
use crate::inputs::{Arrivals, Setting};

pub fn arrivals(config: &Config, inbox: Inbox, shared: Arc<Shared>) -> Result<Arrivals> {
    let env =
        config.task_env.clone().map(|env| launch::variables(env).map(|it| (it.name, it.value)).collect());
    let secret = Arc::new(move |account: &str, name: &str| shared.secret(account, name));
    let setting = Setting { state: config.state.clone(), secret, env };
    let report = move |input, sighting| drop(inbox.send(Message::Event(Event::Sighted { input, sighting })));
    let mut arrivals = Arrivals::new(setting, report);
    for workflow in &config.workflows {
        arrivals.subscribe(workflow).context("cannot watch for inputs")?;
    }
    Ok(arrivals)
}

/// These come after the workflow's own, and so replace the path of an input whose alternative was taken.
pub fn variables(cycle: &Cycle, task: &TaskRef) -> Vec<(String, String)> {
    let mut variables = Vec::new();
    if !cycle.has_deliveries() {
        return variables;
    }
    for input in task.graph.inputs_told(task.key.task) {
        // By name, as the workflow may have been reloaded while the launch waited for the disk.
        let delivery =
            cycle.graph.find_input(&task.graph.input_name(input)).and_then(|it| cycle.delivery(it));
        let Some(Delivery { alternative, path, files, missing, .. }) = delivery else { continue };
        let name = task.graph.input_variable(input);
        variables.extend(path.clone().map(|path| (name.clone(), path)));
        variables.push((format!("{name}_ALTERNATIVE"), alternative.to_string()));
        let Some(files) = files else { continue };
        variables.push((format!("{name}_COUNT"), files.len().to_string()));
        for (suffix, paths) in [("FILES", files), ("MISSING", missing)] {
            match &pieces(paths)[..] {
                [whole] => variables.push((format!("{name}_{suffix}"), whole.clone())),
                // The whole environment has a limit too, so only a task that needs the set gets these.
                pieces if task.graph.inputs_needed(task.key.task).contains(&input) => {
                    variables.extend(
                        (1..)
                            .zip(pieces)
                            .map(|(nth, piece)| (format!("{name}_{suffix}_{nth:02}"), piece.clone())),
                    );
                }
                _ => {}
            }
        }
    }
    variables
}

/// One path a line, in as few variables as will hold them.
fn pieces(paths: &[String]) -> Vec<String> {
    let (mut pieces, mut piece) = (Vec::new(), String::new());
    for path in paths {
        if piece.len() + path.len() >= launch::LONGEST_VARIABLE {
            pieces.push(std::mem::take(&mut piece));
        }
        piece.extend([if piece.is_empty() { "" } else { "\n" }, path]);
    }
    pieces.push(piece);
    pieces
}
