//! From text to a checked workflow, in stages that each go on past errors so that all are told at once.
//!
//! 1. `outline` finds every name, through groups and included files, and the hours by which cycles differ.
//! 2. `layout` reads the settings for one class of hours, and expands `each`.
//! 3. `wire` turns conditions into gates.
//! 4. `loops` and `deadlines` check the finished graph.

mod bind;
mod circuit;
mod deadlines;
mod fallback;
mod header;
mod keys;
mod layout;
mod loops;
mod outline;
pub(crate) mod pools;
pub(crate) mod schema;
mod settings;
mod shapes;
mod slips;
mod sources;
mod spread;
mod values;
mod wire;

use std::path::{Path, PathBuf};

use self::header::Header;
use self::outline::{Outline, Shelf};
use crate::problem::Place;
use crate::texts::{Includes, Packed};
use crate::yaml::{Document, read_text};
use crate::{Loaded, Problems, Workflow};

/// The most tasks and inputs in one cycle.
const MOST_TASKS: u32 = 2_000_000;

/// A load's result, and the files that it included, which are known even if it fails.
pub(crate) type Outcome = (Result<Loaded, Problems>, Vec<PathBuf>);

pub(crate) fn file(path: &Path) -> Outcome {
    match read_text(path) {
        Ok(content) => text(path, content, Includes::on_disk()),
        Err(problem) => (Err(problem.into()), Vec::new()),
    }
}

pub(crate) fn text(path: &Path, text: String, files: Includes) -> Outcome {
    let (mut problems, mut includes) = (Problems::default(), Vec::new());
    let workflow = workflow(path, text, files, &mut includes, &mut problems);
    problems.sort();
    match workflow {
        Some(workflow) if !problems.has_errors() => (Ok(Loaded { workflow, warnings: problems }), includes),
        _ => (Err(problems), includes),
    }
}

fn workflow(
    path: &Path,
    text: String,
    mut files: Includes,
    includes: &mut Vec<PathBuf>,
    problems: &mut Problems,
) -> Option<Workflow> {
    let main_text = Packed::new(&text);
    let document = Document::parse(path, text, problems)?;
    let root = problems.take(document.root().mapping("name: global"))?;
    let header = Header::read(root, problems);
    let shelf = Shelf::default();
    let outline = Outline::read(root, &shelf, &mut files, includes, problems)?;
    let (shapes, reach) = shapes::build(&header, &outline, problems)?;
    let dir = problems.take(folder_of(path).map_err(|error| Place::file(path).error(error.to_string())))?;
    let path = dir.join(path.file_name().unwrap_or_default());
    let workflow = Workflow {
        texts: files.into_texts(&path, main_text),
        name: header.name,
        path,
        dir,
        priority: header.priority,
        cycles: header.cycles,
        expiry: header.expiry,
        missed: header.missed,
        max_active: header.max_active,
        account: header.account,
        runs_as: Default::default(),
        secrets: header.secrets,
        restart_files: header.restart_files,
        backup: root.get("backup").and_then(|node| pools::backup(node, &shapes, problems)),
        includes: includes.clone(),
        shapes,
        reach,
    };
    if !problems.has_errors() {
        loops::check_across_cycles(&workflow, &outline, problems);
    }
    Some(workflow)
}

fn folder_of(path: &Path) -> std::io::Result<PathBuf> {
    let mut dir = std::path::absolute(path)?;
    dir.pop();
    Ok(dir.canonicalize().unwrap_or(dir))
}
