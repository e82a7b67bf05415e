//! Making a backup, while the scheduler runs or not.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use isotach_workflow::Time;
use serde::Serialize;

use super::vault::names_in;
use super::{Content, FORMAT, Home, Manifest, SavedFile, Stamp, Summary, Vault, restart_files};
use crate::catalog;
use crate::owner::Owner;
use crate::store::{self, Reader, Replica};
use crate::wildcards::files_at;

/// The database changes in scattered pages, and other files as a whole.
const DATABASE_CHUNK: u64 = 256 << 10;
const FILE_CHUNK: u64 = 8 << 20;
const TRIES_AT_A_CHANGING_FILE: u32 = 3;

#[derive(Debug, Serialize)]
pub struct Taken {
    #[serde(flatten)]
    pub backup: Summary,
    pub bytes_written: u64,
    /// What the backup should hold, and does not.
    pub missing: Vec<String>,
}

/// Adds a backup of `state` to the folder `to`, and then keeps only the newest `keep` there.
pub fn take(state: &Path, to: &Path, keep: usize, now: Time) -> Result<Taken> {
    ensure!(store::database_in(state).exists(), "{} holds no scheduler's state", state.display());
    let (mut vault, _lock) = Vault::claim(to)?;
    ensure!(
        !to.canonicalize()?.starts_with(state.canonicalize()?),
        "a backup within the state folder would be lost with it: choose a folder on another disk"
    );
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    let replica = Replica::take(state, store::database_in(scratch.path()))
        .and_then(|replica| replica.reader().check().map(|()| replica))
        .map_err(|error| store::advise(state, error))
        .context("no backup was made")?;
    let (store, incarnation) = replica.identity()?;
    let previous = vault.latest()?;
    if let Some(previous) = &previous {
        // Either would push out the backups that matter.
        let to = to.display();
        ensure!(previous.store == store, "{to} holds the backups of another state: choose another folder");
        ensure!(
            previous.incarnation <= incarnation,
            "{to} holds backups of a scheduler that has replaced this one: choose another folder"
        );
    }

    let mut missing = Vec::new();
    let wanted = wanted_files(state, replica.reader(), &mut missing)?;
    let database = vault.add(File::open(replica.close()?)?, DATABASE_CHUNK)?;
    let known: HashMap<_, _> =
        previous.iter().flat_map(|it| &it.files).map(|file| ((&file.home, &file.path), file)).collect();
    let mut files = Vec::new();
    for (home, path, owner) in wanted {
        let source = match &home {
            Home::State => state.join(&path),
            Home::Workflow { folder, .. } => folder.join(&path),
        };
        match save(&mut vault, &source, owner.as_deref(), known.get(&(&home, &path)).copied())? {
            Ok((stamp, content)) => {
                let account = owner.map(|it| it.name.to_string());
                files.push(SavedFile { home, path, account, stamp, content })
            }
            Err(why) => missing.push(format!("{}: {why}", source.display())),
        }
    }

    let manifest = Manifest { format: FORMAT, store, incarnation, taken: now, database, files };
    let name = vault.add_manifest(&manifest)?;
    vault.thin(keep).context("the backup is made, but old ones cannot be removed")?;
    Ok(Taken { backup: manifest.summary(&name), bytes_written: vault.bytes_written, missing })
}

/// With the owner of a workflow's file.
type Wanted = (Home, PathBuf, Option<Arc<Owner>>);

fn wanted_files(state: &Path, store: Reader, missing: &mut Vec<String>) -> Result<Vec<Wanted>> {
    let mut wanted = Vec::new();
    // The agents' folders are their nodes' own, and `isotach.*` is the database and what goes with it.
    for name in names_in(state)?.iter().filter(|name| *name != "agents" && !name.starts_with("isotach.")) {
        let files = files_at(&state.canonicalize()?, &glob::Pattern::escape(name), missing);
        wanted.extend(files.into_iter().map(|path| (Home::State, path, None)));
    }
    for (name, path) in store.workflow_files()? {
        let is_retired = !path.exists() && store.live_cycles(&name, Time::NEVER)?.is_empty();
        match catalog::last_run(store, &name)? {
            _ if is_retired => {}
            Some(workflow) => {
                let home = Home::Workflow { name, folder: workflow.dir.clone() };
                let owner = Arc::new(Owner::of(&workflow).map_err(anyhow::Error::msg)?);
                let files = restart_files::find(store, &workflow, &owner, missing)?;
                wanted.extend(files.into_iter().map(|path| (home.clone(), path, Some(owner.clone()))));
            }
            None => missing.push(format!("{name}: its restart files are unknown, as it no longer loads")),
        }
    }
    Ok(wanted)
}

/// The inner error is the file's fault, and the outer one ends the backup.
fn save(
    vault: &mut Vault,
    path: &Path,
    owner: Option<&Owner>,
    known: Option<&SavedFile>,
) -> Result<Result<(Stamp, Content), String>> {
    for _ in 0..TRIES_AT_A_CHANGING_FILE {
        let file = match owner.map_or_else(|| File::open(path), |owner| owner.acting(|| File::open(path))) {
            Ok(file) => file,
            Err(error) => return Ok(Err(error.to_string())),
        };
        let stamp = stamp_of(&file.metadata()?);
        let content = match known.filter(|known| known.stamp == stamp && vault.holds(&known.content)) {
            Some(known) => known.content.clone(),
            None => {
                vault.add(&file, FILE_CHUNK).with_context(|| format!("cannot back up {}", path.display()))?
            }
        };
        if stamp_of(&file.metadata()?) == stamp {
            return Ok(Ok((stamp, content)));
        }
    }
    Ok(Err("it kept changing while it was read".into()))
}

fn stamp_of(file: &Metadata) -> Stamp {
    Stamp {
        bytes: file.len(),
        mode: file.mode(),
        owner: (file.uid(), file.gid()),
        modified: (file.mtime(), file.mtime_nsec()),
        changed: (file.ctime(), file.ctime_nsec()),
    }
}
