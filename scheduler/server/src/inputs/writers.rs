//! Finds out from `/proc` whether a local process has a file open for writing.
//!
//! A read lease would be quicker, but it needs the file's owner, misleads on NFS and can make a
//! writer's `open` fail.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// Files that settle together share a census, which takes milliseconds, for this long.
const CENSUS_LIFE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Writers {
    latest: Mutex<Option<Arc<Census>>>,
}

impl Writers {
    /// Whether `file`, found at `path` and last changed `age` ago, is open for writing.
    pub fn have_open(&self, path: &Path, file: &Metadata, age: Duration) -> bool {
        let Ok(path) = fs::canonicalize(path) else { return false };
        let latest = self.latest.lock().expect("nothing panics under this lock").clone();
        if let Some(census) = latest {
            if census.shows_writer(&path, file) {
                return true;
            }
            // A census from before the last change may have missed the writer that made it.
            if census.begun.elapsed() < CENSUS_LIFE.min(age.saturating_sub(CENSUS_LIFE)) {
                return false;
            }
        }
        let census = Arc::new(Census::take());
        *self.latest.lock().expect("nothing panics under this lock") = Some(census.clone());
        census.shows_writer(&path, file)
    }
}

struct Census {
    begun: Instant,
    /// The `/proc/PID/fd/N` that were open for writing, by the name of their file. The rest of its
    /// path may be different for a writer in a container.
    descriptors: HashMap<OsString, Vec<PathBuf>>,
}

impl Census {
    /// Follows no link, so a hung mount cannot hold it up.
    fn take() -> Census {
        let mut census = Census { begun: Instant::now(), descriptors: HashMap::new() };
        let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
        let processes =
            entries("/proc".into()).filter(|entry| entry.file_name().as_encoded_bytes()[0].is_ascii_digit());
        for descriptor in processes.flat_map(|process| entries(process.path().join("fd"))) {
            let descriptor = descriptor.path();
            if let Ok(target) = fs::read_link(&descriptor)
                && target.is_absolute()
                && let Some(name) = target.file_name()
                && is_for_writing(&descriptor)
            {
                census.descriptors.entry(name.to_owned()).or_default().push(descriptor);
            }
        }
        census
    }

    fn shows_writer(&self, path: &Path, file: &Metadata) -> bool {
        let namesakes = path.file_name().and_then(|name| self.descriptors.get(name));
        namesakes.into_iter().flatten().any(|descriptor| {
            is_for_writing(descriptor)
                && fs::metadata(descriptor)
                    .is_ok_and(|open| (open.dev(), open.ino()) == (file.dev(), file.ino()))
        })
    }
}

/// The permissions of the link itself show how its file was opened.
fn is_for_writing(descriptor: &Path) -> bool {
    fs::symlink_metadata(descriptor).is_ok_and(|link| link.mode() & 0o200 != 0)
}
