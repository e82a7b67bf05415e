//! One scheduler for each state.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};

/// A scheduler that was killed a moment ago holds the lock until the kernel has cleared it away.
const TRIES: u32 = 100;
const PAUSE: Duration = Duration::from_millis(10);

/// Held until it is dropped or the process dies.
pub struct Lock {
    _file: File,
}

impl Lock {
    pub fn take(folder: &Path) -> Result<Lock> {
        let path = folder.join("isotach.lock");
        let cannot = || format!("cannot lock {}", path.display());
        let mut file =
            File::options().append(true).create(true).mode(0o600).open(&path).with_context(cannot)?;
        for _ in 0..TRIES {
            match file.try_lock() {
                Ok(()) => {
                    file.set_len(0)
                        .and_then(|()| write!(file, "{}", std::process::id()))
                        .with_context(cannot)?;
                    return Ok(Lock { _file: file });
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(PAUSE),
                Err(TryLockError::Error(error)) => return Err(error).with_context(cannot),
            }
        }
        let holder = fs::read_to_string(&path).unwrap_or_default();
        bail!(
            "another scheduler (process {holder}) is using the state in {}: stop it, or choose another --state",
            folder.display()
        )
    }
}
