//! What a node does to get files to another file system. The site's own command carries them.
//!
//! The sender links the files into one flat folder, beside a list of their paths and hashes, and has that copied.
//! The receiver checks every file against the list before it puts any in place. So a copy command that fails,
//! stops half-way or only says that it succeeded changes nothing.

mod leftovers;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use rustix::process::geteuid;
use serde::{Deserialize, Serialize};

pub use leftovers::clear;

use crate::wildcards::files_at;

/// Of all that we keep among people's files.
const PREFIX: &str = ".isotach-";
const LIST: &str = "list.json";
/// In a job's folder away from home: the hash that each file had when it left.
const ORIGINS: &str = ".isotach-origins.json";
/// Beside it: the paths that the job declares, which the scheduler forgets when the job ends.
const DECLARED: &str = ".isotach-declared.json";

#[derive(Serialize, Deserialize)]
pub enum Chore {
    Carry(Consignment),
    Clear(Vec<PathBuf>),
}

/// One leg of one trip.
#[derive(Serialize, Deserialize)]
pub struct Consignment {
    pub name: String,
    pub label: String,
    pub to: PathBuf,
    /// The files will come back, and their owner may edit those at home meanwhile.
    pub is_loan: bool,
    pub leaves_home: bool,
    pub goes_home: bool,
    /// Without it, this is the receiving end.
    pub sending: Option<Sending>,
}

#[derive(Serialize, Deserialize)]
pub struct Sending {
    pub script: String,
    pub from: PathBuf,
    pub from_pool: String,
    pub to_pool: String,
    pub files: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct List {
    /// Each is in the parcel under its index.
    files: Vec<Item>,
    folders: Vec<PathBuf>,
    origins: BTreeMap<PathBuf, String>,
    declared: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Item {
    path: PathBuf,
    hash: String,
    mode: u32,
    modified: SystemTime,
}

impl Consignment {
    /// Returns how many files it has sent or put in place.
    pub fn carry_out(&self) -> Result<usize> {
        let (end, folder) = self.sending.as_ref().map_or(("in", &self.to), |sending| ("out", &sending.from));
        let done = self.sending.as_ref().map_or_else(|| self.receive(), |sending| self.send(sending));
        self.sweep(folder, end);
        done
    }

    fn parcel(&self, folder: &Path, end: &str) -> PathBuf {
        folder.join(format!("{PREFIX}{end}.{}.{}", self.name, self.label))
    }

    /// Removes this parcel, and those that earlier trips left when they were cut short.
    fn sweep(&self, folder: &Path, end: &str) {
        let ours = format!("{PREFIX}{end}.{}.", self.name);
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if entry.file_name().to_str().is_some_and(|name| name.starts_with(&ours)) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    }

    fn send(&self, sending: &Sending) -> Result<usize> {
        let parcel = self.parcel(&sending.from, "out");
        let made = fs::DirBuilder::new().mode(0o700).create(&parcel);
        made.with_context(|| format!("cannot write in {}", sending.from.display()))?;
        let list = self.pack(sending, &parcel)?;
        fs::write(parcel.join(LIST), serde_json::to_vec(&list).context("a file's name is not UTF-8")?)?;
        let status = Command::new("bash")
            .args(["-e", "-o", "pipefail", "-c", &sending.script])
            .env("ISOTACH_FROM", &parcel)
            .env("ISOTACH_TO", self.parcel(&self.to, "in"))
            .envs([("ISOTACH_FROM_POOL", &sending.from_pool), ("ISOTACH_TO_POOL", &sending.to_pool)])
            .status()
            .context("cannot run bash")?;
        ensure!(status.success(), "the `copy` command of {} failed ({status})", sending.to_pool);
        Ok(list.files.len())
    }

    fn pack(&self, sending: &Sending, parcel: &Path) -> Result<List> {
        let (home, mut faults, mut list) = (&sending.from, Vec::new(), List::default());
        let mut paths: BTreeSet<_> =
            sending.files.iter().flat_map(|it| files_at(home, it, &mut faults)).collect();
        ensure!(faults.is_empty(), "cannot list the files: {}", faults.join("; "));
        paths.retain(|path| !path.iter().any(|part| part.to_string_lossy().starts_with(PREFIX)));
        for (index, path) in paths.into_iter().enumerate() {
            let item = pack_file(&home.join(&path), &parcel.join(index.to_string()), path.clone());
            list.files.push(item.with_context(|| format!("cannot read {}", home.join(&path).display()))?);
        }
        list.folders = sending.files.iter().filter(|it| home.join(it).is_dir()).map(Into::into).collect();
        list.declared.clone_from(&sending.files);
        if self.is_loan && self.leaves_home {
            list.origins = list.files.iter().map(|item| (item.path.clone(), item.hash.clone())).collect();
        } else if let Some(origins) = fs::read(home.join(ORIGINS)).ok().filter(|_| self.is_loan) {
            list.origins = serde_json::from_slice(&origins).unwrap_or_default();
        }
        Ok(list)
    }

    fn receive(&self) -> Result<usize> {
        let parcel = self.parcel(&self.to, "in");
        let list = fs::read(parcel.join(LIST));
        let list =
            list.with_context(|| format!("the `copy` command left nothing at {}", parcel.display()))?;
        let is_ours = |path: &Path| path.symlink_metadata().is_ok_and(|it| it.uid() == geteuid().as_raw());
        ensure!(
            is_ours(&self.to.canonicalize()?) || self.goes_home || !self.is_loan,
            "{} is another account's",
            self.to.display()
        );
        ensure!(is_ours(&parcel) && is_ours(&parcel.join(LIST)), "{} is another account's", parcel.display());
        let list: List = serde_json::from_slice(&list).context("the list of files is damaged")?;
        let is_as_it_left = |item: &Item| self.goes_home && list.origins.get(&item.path) == Some(&item.hash);
        let files = (0..).map(|index: u32| parcel.join(index.to_string())).zip(&list.files);
        let files: Vec<_> = files.filter(|(_, item)| !is_as_it_left(item)).collect();
        for (file, item) in &files {
            let hash = hash_of(file).with_context(|| format!("{} has not arrived", item.path.display()))?;
            ensure!(
                hash == item.hash,
                "{} has arrived damaged, or changed while it was sent",
                item.path.display()
            );
        }
        list.folders.iter().try_for_each(|folder| fs::create_dir_all(self.to.join(folder)))?;
        for (file, item) in &files {
            let path = self.to.join(&item.path);
            install(file, &path, item).with_context(|| format!("cannot write {}", path.display()))?;
        }
        if self.is_loan && !self.goes_home {
            fs::write(self.to.join(ORIGINS), serde_json::to_vec(&list.origins)?)?;
            fs::write(self.to.join(DECLARED), serde_json::to_vec(&list.declared)?)?;
            fs::set_permissions(&self.to, Permissions::from_mode(0o700))?;
        }
        Ok(files.len())
    }
}

/// A link costs no room, but cannot be made across file systems or to another account's file.
fn pack_file(file: &Path, packed: &Path, path: PathBuf) -> std::io::Result<Item> {
    let (file, metadata) = (file.canonicalize()?, file.metadata()?);
    fs::hard_link(&file, packed).or_else(|_| fs::copy(&file, packed).map(drop))?;
    Ok(Item {
        path,
        hash: hash_of(packed)?,
        mode: metadata.permissions().mode() & 0o777,
        modified: metadata.modified()?,
    })
}

/// The old file stays whole until the new one is on disk. A link is written through, as the work itself would.
fn install(file: &Path, path: &Path, item: &Item) -> std::io::Result<()> {
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    let folder = path.parent().unwrap_or(Path::new("/"));
    fs::create_dir_all(folder)?;
    let beside = tempfile::Builder::new().prefix(PREFIX).tempfile_in(folder)?.into_temp_path();
    fs::rename(file, &beside).or_else(|_| fs::copy(file, &beside).map(drop))?;
    let written = File::open(&beside)?;
    written.set_modified(item.modified)?;
    written.set_permissions(Permissions::from_mode(item.mode))?;
    written.sync_all()?;
    beside.persist(&path)?;
    File::open(folder)?.sync_all()
}

fn hash_of(file: &Path) -> std::io::Result<String> {
    Ok(blake3::Hasher::new().update_reader(File::open(file)?)?.finalize().to_hex().to_string())
}

/// Of the files that these paths, with their wildcards, now name.
pub fn size_mib(folder: &Path, patterns: &[String]) -> u32 {
    let paths: BTreeSet<_> = patterns.iter().flat_map(|it| files_at(folder, it, &mut Vec::new())).collect();
    let bytes: u64 =
        paths.iter().filter_map(|path| folder.join(path).metadata().ok()).map(|it| it.len()).sum();
    bytes.div_ceil(1 << 20).try_into().unwrap_or(u32::MAX)
}
