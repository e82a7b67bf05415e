//! Finding the files that a backup or a copy between pools is to hold.

use std::path::{Path, PathBuf};

/// The files at `pattern`, and those within the folders there, as from `home` unless `pattern` is absolute.
/// What cannot be listed goes in `faults`.
pub fn files_at(home: &Path, pattern: &str, faults: &mut Vec<String>) -> Vec<PathBuf> {
    let full = Path::new(&glob::Pattern::escape(&home.to_string_lossy())).join(pattern);
    let mut files = Vec::new();
    for root in glob::glob(&full.to_string_lossy()).into_iter().flatten().flatten() {
        for entry in walkdir::WalkDir::new(root).follow_links(true) {
            match entry {
                Ok(entry) if entry.file_type().is_file() => {
                    let within = entry.path().strip_prefix(home).ok().filter(|_| !pattern.starts_with('/'));
                    files.push(within.unwrap_or(entry.path()).into());
                }
                Ok(_) => {}
                Err(error) => faults.push(error.to_string()),
            }
        }
    }
    files
}
