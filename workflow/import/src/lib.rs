//! Converts other schedulers' suite definitions into workflow files.
//!
//! A reader for each format (`ecflow`, `rocoto`) builds a `Suite` and notes in `Findings` whatever it cannot
//! carry over. The rest is shared: `loops` cuts what our graph cannot hold, `history` and `overlay` add what the
//! source does not say, and `write` folds repetition and prints YAML. Nothing here runs code or writes a file.

mod condition;
mod ecflow;
mod findings;
mod folders;
mod history;
mod loops;
mod overlay;
mod rocoto;
mod suite;
mod write;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use isotach_workflow::source::read_text;
use isotach_workflow::{Problems, Workflow};

use crate::findings::Findings;
pub use crate::findings::{Fate, Note, Share};
use crate::folders::Folders;
use crate::overlay::Overlay;
pub use crate::write::HEADING;

/// The user's overlay in the output folder. It is not named `.yaml`, since it is no workflow.
pub const OVERLAY: &str = "import.overlay";
/// Where run times from a log or database are kept for later imports.
const LEARNED: &str = "learned.overlay";

pub struct Request<'a> {
    pub source: &'a Path,
    pub output: &'a Path,
    /// Folders, beside the source's own, from which scripts, includes and entities may be read.
    pub folders: &'a [PathBuf],
    pub overlay: Option<&'a Path>,
    /// An ecFlow log or a Rocoto database.
    pub history: Option<&'a Path>,
    pub folds: bool,
}

pub struct Imported {
    pub format: &'static str,
    /// The source's count.
    pub tasks: usize,
    /// File name and text. Each has been loaded without error.
    pub workflows: Vec<(String, String)>,
    /// Scripts and the like, by path within the output folder. Those under `bin/` are programs.
    pub files: BTreeMap<String, String>,
    /// Each task's name in the source, its workflow and its name there.
    pub names: Vec<[String; 3]>,
    pub notes: Vec<Note>,
    pub shares: Vec<Share>,
    /// How many tasks got a run time from the history.
    pub learned: usize,
}

pub fn import(request: &Request) -> Result<Imported, Problems> {
    let mut findings = Findings::default();
    let source = findings.add_source(request.source, read_text(request.source)?);
    let folders = Folders::new(request.source, request.folders)?;
    let kept = Some(request.output.join(OVERLAY)).filter(|path| path.exists());
    let overlay = request.overlay.or(kept.as_deref()).map(Overlay::read).transpose()?.unwrap_or_default();

    let (format, mut suite) = match source.text.trim_start().starts_with('<') {
        true => ("rocoto", rocoto::read(&source, &folders, &overlay, &mut findings)?),
        false => ("ecflow", ecflow::read(&source, &folders, &overlay, &mut findings)?),
    };
    loops::cut(&mut suite, &mut findings);

    let earlier = request.output.join(LEARNED);
    let learned = match request.history {
        Some(history) => {
            let text = history::learn(history, &suite)?;
            suite.files.insert(LEARNED.into(), text.clone());
            Overlay::parse(&earlier, text)?.apply(&mut suite, None)
        }
        None if earlier.exists() => Overlay::read(&earlier)?.apply(&mut suite, None),
        None => 0,
    };
    overlay.apply(&mut suite, Some(&mut findings));

    let written = write::write(&suite, &findings, request.folds);
    for (name, text) in &written.workflows {
        Workflow::parse(&request.output.join(name), text)?;
    }
    Ok(Imported {
        format,
        tasks: suite.tasks().count(),
        workflows: written.workflows,
        names: written.names,
        files: suite.files,
        shares: findings.shares(),
        notes: findings.into_notes(),
        learned,
    })
}
