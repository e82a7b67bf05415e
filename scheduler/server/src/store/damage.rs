//! Noticing that the state is not as it was written.

use std::fs;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rusqlite::{Connection, ErrorCode};

use super::Reader;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Damage(pub String);

/// The latest start, noted beside the database. SQLite takes an emptied file for a new database, and a
/// missing log for no commits, so only something outside it can tell that either has happened.
#[derive(PartialEq)]
pub(super) struct Witness {
    pub store: String,
    pub incarnation: u64,
}

impl Witness {
    fn path(folder: &Path) -> PathBuf {
        folder.join("isotach.start")
    }

    pub fn read(folder: &Path) -> Option<Witness> {
        let text = fs::read_to_string(Witness::path(folder)).ok()?;
        let (store, incarnation) = text.trim().split_once(' ')?;
        Some(Witness { store: store.into(), incarnation: incarnation.parse().ok()? })
    }

    pub fn of(db: &Connection) -> rusqlite::Result<Witness> {
        db.query_row("SELECT store, incarnation FROM scheduler", [], |row| {
            Ok(Witness { store: row.get(0)?, incarnation: row.get::<_, i64>(1)? as u64 })
        })
    }

    /// Not synced: an older note, or none, raises no false alarm.
    pub fn write(&self, folder: &Path) -> Result<()> {
        let path = Witness::path(folder);
        (fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(&path))
            .and_then(|mut file| file.write_all(format!("{} {}\n", self.store, self.incarnation).as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn check(folder: &Path, db: &Connection) -> Result<()> {
        let Some(noted) = Witness::read(folder) else { return Ok(()) };
        let fault = match Witness::of(db) {
            Ok(held) if held.store == noted.store && held.incarnation >= noted.incarnation => return Ok(()),
            Ok(_) => "the database lacks the scheduler's last start, and all that happened since",
            Err(error) if error.to_string().contains("no such table") => "the database is missing or empty",
            Err(error) => return Err(error.into()),
        };
        Err(Damage(fault.into()).into())
    }
}

pub(super) fn is_damage(error: &anyhow::Error) -> bool {
    use rusqlite::Error::{InvalidColumnType, QueryReturnedNoRows, Utf8Error};
    error.chain().any(|cause| match cause.downcast_ref::<rusqlite::Error>() {
        Some(InvalidColumnType(..) | QueryReturnedNoRows | Utf8Error(..)) => true,
        Some(error) => {
            matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
        }
        None => {
            cause.is::<Damage>()
                || cause.is::<serde_json::Error>()
                || cause.is::<rusqlite::types::FromSqlError>()
        }
    })
}

/// Adds what to do, if `error` shows that the state in `folder` is damaged.
pub fn advise(folder: &Path, error: anyhow::Error) -> anyhow::Error {
    if !is_damage(&error) {
        return error;
    }
    let (folder, cause) = (folder.display(), error.root_cause());
    anyhow::anyhow!(
        "the state in {folder} is damaged: {cause}. With the scheduler stopped, `isotach repair --state {folder}` \
         keeps what can be read and lists the rest, and `isotach restore` goes back to a backup"
    )
}

impl Reader<'_> {
    /// Reads every page and index, and so takes seconds for each gigabyte.
    pub fn check_structure(self) -> Result<()> {
        match self.0.query_row("PRAGMA integrity_check(1)", [], |row| row.get::<_, String>(0))? {
            verdict if verdict == "ok" => Ok(()),
            verdict => Err(Damage(verdict.lines().last().unwrap_or_default().into()).into()),
        }
    }
}
