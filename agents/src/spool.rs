//! The folder that an agent shares with its supervisor.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

use isotach_proto::agent::AttemptId;

#[derive(Clone, Debug)]
pub struct Spool(PathBuf);

impl Spool {
    /// Creates the folder if need be, for its owner alone: whoever reaches the socket can run commands.
    pub fn open(folder: &Path) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        Ok(Self(folder.canonicalize()?))
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    pub fn socket(&self) -> PathBuf {
        self.0.join("supervisor.sock")
    }

    pub fn journal(&self) -> PathBuf {
        self.0.join("journal")
    }

    pub fn supervisor_log(&self) -> PathBuf {
        self.0.join("supervisor.log")
    }

    /// Holds the path of the supervisor's cgroup, for its successor.
    pub fn cgroup_note(&self) -> PathBuf {
        self.0.join("cgroup")
    }

    pub fn logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    pub fn log(&self, id: AttemptId) -> PathBuf {
        self.0.join(format!("logs/{id}.log"))
    }

    /// The script that came with an attempt's launch. It is kept as long as the log.
    pub fn script(&self, id: AttemptId) -> PathBuf {
        self.log(id).with_extension("script")
    }

    /// Holds `isotach` and nothing else, so that it hides no other program on a script's `PATH`.
    pub fn bin(&self) -> PathBuf {
        self.0.join("bin")
    }

    /// Points `bin/isotach` at `program`, with no moment at which a running script would miss it.
    pub fn link_program(&self, program: &Path) -> io::Result<()> {
        fs::create_dir_all(self.bin())?;
        let draft = self.bin().join("draft");
        fs::remove_file(&draft).ok();
        symlink(std::path::absolute(program)?, &draft)?;
        fs::rename(draft, self.bin().join("isotach"))
    }

    /// Becomes the folder's one `role` until the file is closed, and writes the process id there.
    /// `None` if another process has the role.
    pub fn claim(&self, role: &str) -> io::Result<Option<File>> {
        let file = File::options().create(true).append(true).open(self.0.join(format!("{role}.pid")))?;
        match file.try_lock() {
            Ok(()) => {
                file.set_len(0)?;
                // The id is a courtesy; a full disk must not keep outcomes from being delivered.
                io::Write::write_all(&mut &file, format!("{}\n", std::process::id()).as_bytes()).ok();
                Ok(Some(file))
            }
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}
