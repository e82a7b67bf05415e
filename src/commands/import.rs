//! `isotach import`: writes the workflows that an importer makes, and says what it left out.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use isotach_import::{Fate, HEADING, Imported, Note, OVERLAY, Request, Share};
use isotach_workflow::counted;
use serde::Serialize;

use crate::{Usage, output};

const NOTES: &str = "import-notes.txt";
const NAMES: &str = "import-names.tsv";
const MOST_KINDS_SHOWN: usize = 25;
const MOST_LINES_SHOWN: usize = 4;

/// Convert an ecFlow definition or a Rocoto workflow into workflow files
#[derive(clap::Args)]
pub struct Args {
    /// An ecFlow .def or a Rocoto .xml
    file: PathBuf,
    /// The folder to write to
    #[arg(long, short, value_name = "DIR")]
    output: PathBuf,
    /// A further folder to read .ecf scripts, includes and entity files from; may be repeated
    #[arg(long, value_name = "DIR")]
    scripts: Vec<PathBuf>,
    /// Run times, deadlines, resources and variables to add [default: import.overlay in the output folder]
    #[arg(long, value_name = "FILE")]
    overlay: Option<PathBuf>,
    /// An ecFlow log or a Rocoto database to learn run times from
    #[arg(long, value_name = "FILE")]
    history: Option<PathBuf>,
    /// Write every task out under its own name, without `each`
    #[arg(long)]
    no_fold: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report<'a> {
    ok: bool,
    format: &'a str,
    tasks: usize,
    files: Vec<PathBuf>,
    learned_run_times: usize,
    constructs: &'a [Share],
    notes: &'a [Note],
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let request = Request {
        source: &args.file,
        output: &args.output,
        folders: &args.scripts,
        overlay: args.overlay.as_deref(),
        history: args.history.as_deref(),
        folds: !args.no_fold,
    };
    let imported = match isotach_import::import(&request) {
        Ok(imported) => imported,
        Err(problems) => {
            output::problems(&problems);
            output::warn(format_args!("{} was not imported, and nothing was written", args.file.display()));
            if args.json {
                output::json(&serde_json::json!({"ok": false, "tasks": null, "errors": problems}))?;
            }
            return Ok(ExitCode::from(2));
        }
    };
    let files = save(&imported, &args.output)?;
    let Imported { format, tasks, learned, shares, notes, .. } = &imported;
    match args.json {
        true => output::json(&Report {
            ok: true,
            format,
            tasks: *tasks,
            files,
            learned_run_times: *learned,
            constructs: shares,
            notes,
        })?,
        false => output::line(summary(&imported, &files, &args.output))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Returns the workflow files.
fn save(imported: &Imported, folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let paths: Vec<PathBuf> = imported.workflows.iter().map(|(name, _)| folder.join(name)).collect();
    if let Some(own) =
        paths.iter().find(|path| fs::read(path).is_ok_and(|old| !old.starts_with(HEADING.as_bytes())))
    {
        return Err(Usage(format!(
            "{} was not written by an import: move it, or choose another --output",
            own.display()
        ))
        .into());
    }
    let note = |note: &Note| {
        format!("{}:{}: {} {}: {}\n", note.file, note.line, note.construct, note.fate.words(), note.message)
    };
    let lists = [
        (NOTES.to_owned(), imported.notes.iter().map(note).collect::<String>()),
        (NAMES.to_owned(), imported.names.iter().map(|names| names.join("\t") + "\n").collect()),
    ];
    // Workflows come last, so that a scheduler that watches the folder finds their scripts in place.
    let files =
        imported.files.iter().chain(lists.iter().chain(&imported.workflows).map(|(name, text)| (name, text)));
    for (name, text) in files {
        let path = folder.join(name);
        replace(&path, text, name.starts_with("bin/"))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(paths)
}

/// A running script, or a reader, keeps the old file whole.
fn replace(path: &Path, text: &str, is_program: bool) -> io::Result<()> {
    let draft = path.with_added_extension("new");
    path.parent().map(fs::create_dir_all).transpose()?;
    fs::write(&draft, text)?;
    if is_program {
        fs::set_permissions(&draft, fs::Permissions::from_mode(0o755))?;
    }
    fs::rename(draft, path)
}

fn summary(imported: &Imported, files: &[PathBuf], folder: &Path) -> String {
    let mut kinds: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for note in &imported.notes {
        kinds.entry((std::cmp::Reverse(note.fate), &note.message, &note.file)).or_default().push(note.line);
    }
    let mut text = String::new();
    for ((fate, message, file), lines) in kinds.iter_mut().take(MOST_KINDS_SHOWN) {
        lines.dedup();
        let shown: Vec<String> = lines.iter().take(MOST_LINES_SHOWN).map(usize::to_string).collect();
        let more = if lines.len() > shown.len() {
            format!(" and {} more", lines.len() - shown.len())
        } else {
            String::new()
        };
        text += &format!("{file}:{}{more}: {}: {message}\n", shown.join(", "), Fate::words(fate.0));
    }
    if !kinds.is_empty() {
        text += &format!(
            "{} lists {}; each is marked in the workflow too.\n\n",
            folder.join(NOTES).display(),
            counted(imported.notes.len(), "note")
        );
    }
    let place = if let [only] = files {
        only.display().to_string()
    } else {
        format!("{} in {}", counted(files.len(), "workflow"), folder.display())
    };
    text += &format!("Imported {} into {place}.\n", counted(imported.tasks, "task"));
    if imported.learned > 0 {
        text += &format!("The history gave {} a run time.\n", counted(imported.learned, "task"));
    }
    text + &format!(
        "Run times and deadlines go in {}; then import again, and try `isotach plan`.",
        folder.join(OVERLAY).display()
    )
}
