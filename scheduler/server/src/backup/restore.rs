//! Making a state from a backup.

use std::collections::HashSet;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, chown, fchown};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use isotach_workflow::{Time, Workflow};
use serde::Serialize;

use super::{Home, SavedFile, Summary, Vault};
use crate::owner::Owner;
use crate::store::{self, Replica, Successor};

pub struct Restore<'a> {
    pub from: &'a Path,
    /// `None` is the newest.
    pub backup: Option<&'a str>,
    pub state: &'a Path,
    /// Whether a state that is already there may be moved aside.
    pub replace: bool,
    /// The nodes, and all that unfinished work has written, are gone.
    pub new_cluster: bool,
    /// The workflows as this host has them, if they may be in other folders than they were.
    pub workflows: Option<&'a [Workflow]>,
}

#[derive(Debug, Serialize)]
pub struct Restored {
    #[serde(flatten)]
    pub backup: Summary,
    pub files_written: usize,
    /// Files that were already there with other content, and were left alone.
    pub files_differing: Vec<PathBuf>,
    pub unfinished_cycles: Vec<String>,
    /// Those that must report or be fenced before anything starts.
    pub nodes_awaited: Vec<String>,
    /// Where the state that was there now is.
    pub set_aside: Option<PathBuf>,
}

/// Changes nothing unless the whole backup is sound.
pub fn restore(order: &Restore, now: Time) -> Result<Restored> {
    let vault = Vault::open(order.from)?;
    let name = choose(&vault, order)?;
    let successor = Successor::claim(order.state)?;
    ensure!(
        order.replace || !successor.is_occupied(),
        "{} already holds a state: choose an empty folder, or move that state aside with --replace",
        order.state.display()
    );
    let backup = vault.verify(&name, &mut HashSet::new()).with_context(|| {
        format!(
            "backup {name} is not sound (`isotach backup --verify` shows which are, and --backup chooses one)"
        )
    })?;
    let manifest = vault.manifest(&name)?;
    let places = manifest.files.iter().map(|file| place_of(file, order)).collect::<Result<Vec<_>>>()?;

    let workshop = successor.workshop()?;
    let draft = store::database_in(workshop.path());
    vault.extract(
        &manifest.database,
        &mut File::options().write(true).create_new(true).mode(0o600).open(&draft)?,
    )?;
    let replica = Replica::open(draft).with_context(|| format!("cannot use backup {name}"))?;
    // An older backup must still outrank whatever has been restored from a newer one.
    let latest = vault.latest()?.map(|latest| latest.incarnation);
    replica.supersede(latest.max(successor.last_incarnation(&manifest.store)).unwrap_or(0))?;
    if order.new_cluster {
        replica.leave_cluster()?;
    }

    let (mut files_written, mut files_differing) = (0, Vec::new());
    for (file, path) in manifest.files.iter().zip(places) {
        let cannot = || format!("cannot restore {}", path.display());
        if !path.exists() {
            put_back(&vault, file, &path).with_context(cannot)?;
            files_written += 1;
        } else if !vault.matches(&file.content, &path).with_context(cannot)? {
            files_differing.push(path);
        }
    }
    let unfinished_cycles = replica.reader().unfinished_cycles()?;
    let nodes_awaited = replica.reader().unfenced_nodes()?;
    let set_aside = successor.install(replica, now)?;
    Ok(Restored { backup, files_written, files_differing, unfinished_cycles, nodes_awaited, set_aside })
}

fn choose(vault: &Vault, order: &Restore) -> Result<String> {
    let chosen = vault.names()?.into_iter().rfind(|name| order.backup.is_none_or(|wanted| name == wanted));
    let which = order.backup.map_or("backups".into(), |name| format!("backup {name}"));
    chosen.with_context(|| format!("{} holds no {which}", order.from.display()))
}

fn place_of(file: &SavedFile, order: &Restore) -> Result<PathBuf> {
    let folder = match (&file.home, order.workflows) {
        (Home::State, _) => order.state,
        (Home::Workflow { name, folder }, None) => {
            ensure!(
                folder.is_dir(),
                "workflow {name} was in {}, which is not here: say where the workflows are with --workflows",
                folder.display()
            );
            folder
        }
        (Home::Workflow { name, .. }, Some(workflows)) => {
            let workflow = workflows.iter().find(|workflow| *workflow.name == **name);
            &workflow
                .with_context(|| format!("the backup has restart files of {name}, which --workflows lacks"))?
                .dir
        }
    };
    Ok(folder.join(&file.path))
}

/// The file appears whole or not at all. Root writes a workflow's file as its account, since that may
/// have put a link in the way. It gives any other, and the folders made for it, to its old owner.
fn put_back(vault: &Vault, file: &SavedFile, path: &Path) -> Result<()> {
    let owner = file.account.as_deref().map(|account| Owner::named(account.into()));
    let borrow = || owner.as_ref().map_or(Ok(None), Owner::rights);
    let rights = borrow()?;
    let (user, group) = match rights.is_none() && rustix::process::geteuid().is_root() {
        true => (Some(file.stamp.owner.0), Some(file.stamp.owner.1)),
        false => (None, None),
    };
    let folder = path.parent().context("it is not a file's path")?;
    let absent: Vec<_> = folder.ancestors().take_while(|it| !it.exists() && *it != Path::new("")).collect();
    fs::create_dir_all(folder)?;
    absent.into_iter().try_for_each(|made| chown(made, user, group))?;

    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    drop(rights);
    let extracted = vault.extract(&file.content, draft.as_file_mut());
    let _rights = borrow()?;
    extracted?;
    fchown(&draft, user, group)?;
    draft.as_file().set_permissions(Permissions::from_mode(file.stamp.mode & 0o777))?;
    let (seconds, nanos) = file.stamp.modified;
    draft.as_file().set_modified(UNIX_EPOCH + Duration::new(seconds.max(0) as u64, nanos as u32))?;
    draft.persist(path)?;
    Ok(File::open(folder)?.sync_all()?)
}
