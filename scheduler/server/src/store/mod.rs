//! The scheduler's state, in one SQLite database.
//!
//! A commit reaches the kernel, and so survives the death of this process, but is not synced.
//! Commits are numbered, and [`Syncer`] reports from its own thread which of them have reached the disk.

mod access;
mod alarms;
mod arrivals;
mod lock;
mod read;
mod sync;
mod versions;
mod write;

use std::fs::{self, DirBuilder, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use isotach_engine::{JobId, Start};
use isotach_workflow::Time;
use rusqlite::{Connection, OpenFlags};
use rusqlite_migration::{M, Migrations};

pub use read::{Reader, Readers};
pub use sync::{Haste, Syncer};
pub use write::Write;

const MIGRATIONS: &[M] = &[
    M::up(include_str!("0001-first.sql")),
    M::up(include_str!("0002-access.sql")),
    M::up(include_str!("0003-versions.sql")),
    M::up(include_str!("0004-alarms.sql")),
];
const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";

/// Counts the commits since the store was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Commit(u64);

/// The one writer.
pub struct Store {
    db: Connection,
    latest: Commit,
    path: PathBuf,
    _lock: lock::Lock,
}

/// Who this scheduler is to its agents, and what the engine must know to carry on.
pub struct Identity {
    pub store: String,
    pub start: Start,
}

impl Store {
    /// Takes the state in `folder`, making it if need be, and durably begins a new incarnation.
    pub fn open(folder: &Path, now: Time) -> Result<(Store, Identity)> {
        let boot = fs::read_to_string(BOOT_ID).with_context(|| format!("cannot read {BOOT_ID}"))?;
        Store::open_in_boot(folder, now, boot.trim())
    }

    fn open_in_boot(folder: &Path, now: Time, boot: &str) -> Result<(Store, Identity)> {
        // Other users may reach the socket. Every other file in it is private.
        (DirBuilder::new().recursive(true).mode(0o711).create(folder))
            .with_context(|| format!("cannot make the state folder {}", folder.display()))?;
        let lock = lock::Lock::take(folder)?;
        let path = database_in(folder);
        let (db, identity) = begin(&path, now, boot)
            .with_context(|| format!("cannot open the state in {}", path.display()))?;
        Ok((Store { db, latest: Commit::default(), path, _lock: lock }, identity))
    }

    /// Writes all of `writes` or none.
    pub fn commit(&mut self, writes: &[Write]) -> Result<()> {
        let run = |sql| self.db.prepare_cached(sql)?.execute([]);
        run("BEGIN IMMEDIATE")?;
        let written =
            writes.iter().try_for_each(|write| write.apply(&self.db)).and_then(|()| Ok(run("COMMIT")?));
        if written.is_err() && !self.db.is_autocommit() {
            run("ROLLBACK")?;
        }
        written.map(|_| self.latest.0 += 1)
    }

    pub fn latest(&self) -> Commit {
        self.latest
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader(&self.db)
    }

    /// Syncs everything, so that even a reboot before the next start loses nothing.
    pub fn close(self) -> Result<()> {
        Ok(self.db.execute_batch("PRAGMA synchronous = FULL; UPDATE scheduler SET unsynced_boot = NULL")?)
    }
}

fn database_in(folder: &Path) -> PathBuf {
    folder.join("isotach.db")
}

fn connect(path: &Path) -> Result<Connection> {
    let db = Connection::open_with_flags(
        path,
        OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )?;
    db.busy_timeout(Duration::from_secs(10))?;
    db.set_prepared_statement_cache_capacity(64);
    let format: u32 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let known = MIGRATIONS.len();
    ensure!(
        format as usize <= known,
        "a newer Isotach wrote it, in format {format}; this one reads up to {known}"
    );
    Ok(db)
}

fn begin(path: &Path, now: Time, boot: &str) -> Result<(Connection, Identity)> {
    // Jobs' environments are in it. SQLite gives its log the same mode.
    OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
    let mut db = connect(path)?;
    // A commit copies every page that it touches, and ours change a few short rows in several tables.
    db.execute_batch(
        "PRAGMA page_size = 2048; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
         PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = 33554432",
    )?;
    Migrations::from_slice(MIGRATIONS).to_latest(&mut db)?;

    // Starting from the clock keeps attempt ids apart even after a restore of an older store.
    db.pragma_update(None, "synchronous", "FULL")?;
    let transaction = db.transaction()?;
    let (store, incarnation, may_have_lost_writes): (String, i64, bool) = transaction.query_row(
        "UPDATE scheduler SET incarnation = max(incarnation + 1, ?1), unsynced_boot = ?2,
             recovering = recovering OR coalesce(unsynced_boot <> ?2, 0)
         RETURNING store, incarnation, recovering",
        (now.millis() / 1000, boot),
        |row| row.try_into(),
    )?;
    transaction.commit()?;
    db.pragma_update(None, "synchronous", "NORMAL")?;

    let last_job: i64 = db.query_row("SELECT coalesce(max(id), 0) FROM jobs", [], |row| row.get(0))?;
    let start =
        Start { incarnation: incarnation as u64, next_job: JobId(last_job as u64 + 1), may_have_lost_writes };
    Ok((db, Identity { store, start }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(folder: &Path, boot: &str) -> (Store, Start) {
        let (store, identity) = Store::open_in_boot(folder, Time::from_secs(1000), boot).unwrap();
        (store, identity.start)
    }

    #[test]
    fn incarnations_rise_though_the_clock_stands_still() {
        let folder = tempfile::tempdir().unwrap();
        let incarnations = [(); 3].map(|()| open(folder.path(), "a").1.incarnation);
        assert_eq!(incarnations, [1000, 1001, 1002]);
    }

    #[test]
    fn writes_are_in_doubt_from_a_host_crash_until_recovery_has_ended() {
        let folder = tempfile::tempdir().unwrap();
        let in_doubt = |boot| open(folder.path(), boot).1.may_have_lost_writes;
        assert!(!in_doubt("a"));
        assert!(!in_doubt("a"), "the process alone died");
        assert!(in_doubt("b"));
        open(folder.path(), "b").0.close().unwrap();
        assert!(in_doubt("b"), "no restart ends a recovery");
        open(folder.path(), "b").0.commit(&[Write::Recovered]).unwrap();
        assert!(!in_doubt("b"));
    }

    #[test]
    fn a_reboot_after_a_clean_stop_loses_nothing() {
        let folder = tempfile::tempdir().unwrap();
        open(folder.path(), "a").0.close().unwrap();
        assert!(!open(folder.path(), "b").1.may_have_lost_writes);
    }

    #[test]
    fn a_newer_format_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        open(folder.path(), "a").0.db.pragma_update(None, "user_version", 999).unwrap();
        let error = Store::open(folder.path(), Time::EPOCH).err().unwrap();
        assert!(format!("{error:#}").contains("a newer Isotach"), "{error:#}");
    }
}
