//! The folder that holds backups: `backups/NAME.json` for each, and `chunks/` for the data of all.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::{Content, FORMAT, Manifest, Summary};

pub struct Vault {
    folder: PathBuf,
    pub(super) bytes_written: u64,
}

impl Vault {
    /// An existing one, to read.
    pub fn open(folder: &Path) -> Result<Vault> {
        let is_there = folder.join("backups").try_exists();
        let is_there = is_there.with_context(|| format!("cannot read {}", folder.display()))?;
        ensure!(is_there, "{} holds no backups", folder.display());
        Ok(Vault { folder: folder.into(), bytes_written: 0 })
    }

    /// To write, for as long as the returned lock is held.
    pub(super) fn claim(folder: &Path) -> Result<(Vault, File)> {
        let cannot = || format!("cannot keep backups in {}", folder.display());
        // Keys and jobs' environments are in them.
        for part in ["backups", "chunks"] {
            DirBuilder::new().recursive(true).mode(0o700).create(folder.join(part)).with_context(cannot)?;
        }
        let lock = File::create(folder.join("backups/lock")).with_context(cannot)?;
        match lock.try_lock() {
            Ok(()) => Ok((Vault::open(folder)?, lock)),
            Err(TryLockError::WouldBlock) => bail!("another backup is being written to {}", folder.display()),
            Err(TryLockError::Error(error)) => Err(error).with_context(cannot),
        }
    }

    /// Oldest first, which is the order of their numbers whatever the clock has done.
    pub fn names(&self) -> Result<Vec<String>> {
        let files = names_in(&self.folder.join("backups"))?;
        let mut names: Vec<String> =
            files.iter().filter_map(|file| file.strip_suffix(".json")).map(Into::into).collect();
        names.retain(|name| name.parse::<u64>().is_ok());
        names.sort_by_key(|name| name.parse::<u64>().ok());
        Ok(names)
    }

    pub fn summary(&self, name: &str) -> Result<Summary> {
        Ok(self.manifest(name)?.summary(name))
    }

    /// Reads all of a backup, but for the chunks already known to be `sound`, and checks it against its hashes.
    pub fn verify(&self, name: &str, sound: &mut HashSet<String>) -> Result<Summary> {
        let manifest = self.manifest(name)?;
        for hash in manifest.contents().flat_map(|content| &content.chunks) {
            if !sound.contains(hash) {
                self.chunk(hash)?;
                sound.insert(hash.clone());
            }
        }
        Ok(manifest.summary(name))
    }

    pub(super) fn manifest(&self, name: &str) -> Result<Manifest> {
        let path = self.manifest_path(name);
        let text = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let damaged = || format!("{} is damaged", path.display());
        let (hash, body): (String, serde_json::Value) =
            serde_json::from_slice(&text).with_context(damaged)?;
        ensure!(hash == hash_of(body.to_string().as_bytes()), damaged());
        let format = &body["format"];
        ensure!(
            *format == FORMAT,
            "a newer Isotach wrote {}, in format {format}: use that one",
            path.display()
        );
        serde_json::from_value(body).with_context(damaged)
    }

    /// The newest manifest that can be read.
    pub(super) fn latest(&self) -> Result<Option<Manifest>> {
        Ok(self.names()?.iter().rev().find_map(|name| self.manifest(name).ok()))
    }

    /// A backup exists from the moment that this returns its name.
    pub(super) fn add_manifest(&mut self, manifest: &Manifest) -> Result<String> {
        let last = self.names()?.pop().and_then(|name| name.parse::<u64>().ok());
        let name = (last.unwrap_or(0) + 1).to_string();
        let body = serde_json::to_value(manifest)?;
        let text = serde_json::to_vec(&(hash_of(body.to_string().as_bytes()), body))?;
        self.write(&self.manifest_path(&name), &text)?;
        Ok(name)
    }

    pub(super) fn add(&mut self, mut source: impl Read, chunk_bytes: u64) -> Result<Content> {
        let (mut content, mut chunk) = (Content::default(), Vec::new());
        while source.by_ref().take(chunk_bytes).read_to_end(&mut chunk)? > 0 {
            let hash = hash_of(&chunk);
            let path = self.chunk_path(&hash)?;
            // Comparing also mends a chunk that has rotted, for the older backups too.
            if !fs::read(&path).is_ok_and(|held| held == chunk) {
                self.write(&path, &chunk)?;
            }
            content.bytes += chunk.len() as u64;
            content.chunks.push(hash);
            chunk.clear();
        }
        Ok(content)
    }

    /// Whether its chunks are there and of the right length, without reading them.
    pub(super) fn holds(&self, content: &Content) -> bool {
        let length = |hash: &String| Some(fs::metadata(self.chunk_path(hash).ok()?).ok()?.len());
        content.chunks.iter().map(length).sum::<Option<u64>>() == Some(content.bytes)
    }

    /// Whether the file at `path` has this content.
    pub(super) fn matches(&self, content: &Content, path: &Path) -> Result<bool> {
        let mut file = File::open(path)?;
        if file.metadata()?.len() != content.bytes {
            return Ok(false);
        }
        for hash in &content.chunks {
            let mut chunk = vec![0; fs::metadata(self.chunk_path(hash)?)?.len() as usize];
            file.read_exact(&mut chunk)?;
            if hash_of(&chunk) != *hash {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) fn extract(&self, content: &Content, to: &mut File) -> Result<()> {
        content.chunks.iter().try_for_each(|hash| anyhow::Ok(to.write_all(&self.chunk(hash)?)?))?;
        Ok(to.sync_all()?)
    }

    /// Removes all but the newest `keep` backups, and the chunks that none of those needs.
    pub(super) fn thin(&self, keep: usize) -> Result<()> {
        let mut old = self.names()?;
        let kept = old.split_off(old.len().saturating_sub(keep));
        old.iter().try_for_each(|name| fs::remove_file(self.manifest_path(name)))?;
        let mut needed = HashSet::new();
        for name in kept {
            // It may be only for now that a manifest cannot be read, so no chunk can be called unneeded.
            let Ok(manifest) = self.manifest(&name) else { return Ok(()) };
            needed.extend(manifest.contents().flat_map(|content| content.chunks.clone()));
        }
        let chunks = self.folder.join("chunks");
        for shelf in names_in(&chunks)?.iter().filter(|name| is_hex(name, 2)).map(|name| chunks.join(name)) {
            for name in names_in(&shelf)?.iter().filter(|name| !needed.contains(*name)) {
                if is_hex(name.trim_end_matches(".draft"), 64) {
                    fs::remove_file(shelf.join(name))?;
                }
            }
        }
        Ok(())
    }

    fn chunk(&self, hash: &str) -> Result<Vec<u8>> {
        let path = self.chunk_path(hash)?;
        let chunk = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(hash_of(&chunk) == hash, "{} is damaged", path.display());
        Ok(chunk)
    }

    fn write(&mut self, path: &Path, data: &[u8]) -> Result<()> {
        let (draft, folder) = (path.with_extension("draft"), path.parent().unwrap_or(&self.folder));
        let write = || {
            fs::create_dir_all(folder)?;
            let mut file = File::create(&draft)?;
            file.write_all(data)?;
            file.sync_all()?;
            ensure!(fs::read(&draft)? == data, "it does not read back as it was written");
            fs::rename(&draft, path)?;
            Ok(File::open(folder)?.sync_all()?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
        self.bytes_written += data.len() as u64;
        Ok(())
    }

    fn manifest_path(&self, name: &str) -> PathBuf {
        self.folder.join(format!("backups/{name}.json"))
    }

    fn chunk_path(&self, hash: &str) -> Result<PathBuf> {
        ensure!(is_hex(hash, 64), "`{hash}` is not the name of a chunk");
        Ok(self.folder.join("chunks").join(&hash[..2]).join(hash))
    }
}

fn hash_of(data: &[u8]) -> String {
    blake3::hash(data).to_string()
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub(super) fn names_in(folder: &Path) -> Result<Vec<String>> {
    let names = fs::read_dir(folder).and_then(|entries| {
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    });
    names.with_context(|| format!("cannot list {}", folder.display()))
}
