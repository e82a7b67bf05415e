//! Clearing the folders that a job had away from home. What it did not declare never came home, and so stays.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::{DECLARED, PREFIX};
use crate::wildcards::files_at;

/// Returns how many files it has removed. A folder that a failed copy never made is no error.
pub fn clear(folders: &[PathBuf]) -> Result<usize> {
    let folders = folders.iter().filter_map(|folder| folder.canonicalize().ok());
    let cleared =
        folders.map(|it| clear_folder(&it).with_context(|| format!("cannot clear {}", it.display())));
    // One that fails does not keep the others.
    cleared.collect::<Vec<_>>().into_iter().sum()
}

fn clear_folder(folder: &Path) -> std::io::Result<usize> {
    let declared = fs::read(folder.join(DECLARED)).unwrap_or_default();
    let mut count = 0;
    for pattern in serde_json::from_slice::<Vec<String>>(&declared).unwrap_or_default() {
        for file in files_at(folder, &pattern, &mut Vec::new()).into_iter().map(|it| folder.join(it)) {
            // A link may lead to a folder that is not the job's alone.
            if file.parent().is_some_and(|it| it.canonicalize().is_ok_and(|real| real.starts_with(folder))) {
                fs::remove_file(file)?;
                count += 1;
            }
        }
    }
    for entry in WalkDir::new(folder).contents_first(true).into_iter().flatten() {
        let within = entry.path().strip_prefix(folder).unwrap_or(entry.path());
        if entry.file_type().is_dir() {
            fs::remove_dir(entry.path()).ok();
        } else if within.to_string_lossy().starts_with(PREFIX) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(count)
}
