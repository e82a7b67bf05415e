//! `isotach backup`: copy the state and the restart files, or look at the copies.

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use indicatif::HumanBytes;
use isotach_server::backup::{self, Summary, Vault};
use isotach_server::wall_time;
use isotach_workflow::counted;
use serde_json::json;

use crate::client::state_folder;
use crate::output::{self, wording};

/// Back up the scheduler's state and its workflows' restart files
///
/// The scheduler may be running. Only what has changed since the last backup is written.
/// Exits 3 if the backup was made but lacks a restart file.
#[derive(clap::Args)]
pub struct Args {
    /// The folder of backups, on another disk or a shared file system
    folder: PathBuf,
    /// The scheduler's state folder
    #[arg(long, env = "ISOTACH_STATE", value_name = "DIR")]
    state: Option<PathBuf>,
    /// How many backups to keep
    #[arg(long, value_name = "N", default_value_t = 48, value_parser = clap::value_parser!(u32).range(1..))]
    keep: u32,
    /// List the backups instead of making one
    #[arg(long)]
    list: bool,
    /// Read every backup and check it against its hashes, instead of making one
    #[arg(long, conflicts_with = "list")]
    verify: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    if args.list || args.verify {
        return list(&args);
    }
    let state = state_folder(args.state.as_deref())?;
    let taken = backup::take(state, &args.folder, args.keep as usize, wall_time())?;
    if args.json {
        output::json(&taken)?;
    } else {
        let (name, written) = (&taken.backup.name, HumanBytes(taken.bytes_written));
        output::line(format_args!("backup {name} holds {}; {written} was new", contents(&taken.backup)))?;
    }
    taken.missing.iter().for_each(|what| output::warn(format_args!("not in the backup: {what}")));
    Ok(ExitCode::from(if taken.missing.is_empty() { 0 } else { 3 }))
}

fn list(args: &Args) -> Result<ExitCode> {
    let (vault, mut sound) = (Vault::open(&args.folder)?, HashSet::new());
    let (mut backups, mut damaged) = (Vec::new(), Vec::new());
    for name in vault.names()? {
        match if args.verify { vault.verify(&name, &mut sound) } else { vault.summary(&name) } {
            Ok(backup) => backups.push(backup),
            Err(error) => {
                output::warn(format_args!("backup {name} cannot be used: {error:#}"));
                damaged.push(name);
            }
        }
    }
    if args.json {
        output::json(&json!({"backups": backups, "damaged": damaged}))?;
    } else {
        let row = |it: &Summary| vec![it.name.clone(), wording::to_second(&it.taken), contents(it)];
        output::line(output::table(&["BACKUP", "TAKEN", "HOLDS"], 0..1, backups.iter().map(row).collect()))?;
        if args.verify {
            output::line(format_args!("{} sound, {} damaged", backups.len(), damaged.len()))?;
        }
    }
    Ok(ExitCode::from(u8::from(!damaged.is_empty())))
}

fn contents(backup: &Summary) -> String {
    let (state, files) = (HumanBytes(backup.state_bytes), counted(backup.files, "file"));
    format!("{state} of state and {files} of {}", HumanBytes(backup.file_bytes))
}
