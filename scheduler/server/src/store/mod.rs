//! The scheduler's state, in one SQLite database.
//!
//! A commit reaches the kernel, and so survives the death of this process, but is not synced.
//! Commits are numbered, and [`Syncer`] reports from its own thread which of them have reached the disk.

mod access;
mod alarms;
mod damage;
mod fairness;
mod history;
mod job_search;
#[cfg(test)]
mod lifetime_tests;
mod lock;
mod place;
mod pool_use;
mod read;
mod repair;
mod salvage;
mod submissions;
mod sync;
mod takeover;
mod versions;
mod write;

use std::fs::{self, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use isotach_engine::{AttemptId, JobId, Start};
use isotach_workflow::Time;
use rusqlite::{Connection, OpenFlags};
use rusqlite_migration::{M, Migrations};

pub use damage::advise;
pub use history::Retention;
pub use job_search::{JobQuery, Stage};
pub use pool_use::UseRecord;
pub use read::{Reader, Readers};
pub use repair::{Repair, check, repair};
pub use submissions::{Filing, Key};
pub use sync::{Haste, Syncer};
pub use takeover::{Replica, Successor};
pub use write::Write;

/// The format is the number of these that have been applied. One that has been released is never edited.
const MIGRATIONS: &[M] = &[M::up(include_str!("0001-first.sql"))];
const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";
/// An incarnation is the time of its start in seconds, plus this much for each restore in the state's past.
const GENERATION: i64 = 10_000_000_000;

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
    /// Its newest attempt, if the state was restored or repaired and not every node has said what it ran since.
    pub recalling_after: Option<AttemptId>,
}

impl Store {
    /// Takes the state in `folder`, making it if need be, and durably begins a new incarnation.
    pub fn open(folder: &Path, now: Time) -> Result<(Store, Identity)> {
        let boot = fs::read_to_string(BOOT_ID).with_context(|| format!("cannot read {BOOT_ID}"))?;
        Store::open_in_boot(folder, now, boot.trim())
    }

    fn open_in_boot(folder: &Path, now: Time, boot: &str) -> Result<(Store, Identity)> {
        let lock = place::claim(folder)?;
        let path = database_in(folder);
        let (db, identity) = begin(folder, MIGRATIONS, now, boot)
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

pub fn database_in(folder: &Path) -> PathBuf {
    folder.join("isotach.db")
}

fn connect(path: &Path) -> Result<Connection> {
    let db = Connection::open_with_flags(
        path,
        OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )?;
    db.busy_timeout(Duration::from_secs(10))?;
    db.set_prepared_statement_cache_capacity(64);
    // In KiB. It holds the tables' growing ends, and the kernel caches the rest.
    db.pragma_update(None, "cache_size", -512)?;
    let (format, known) = (format_of(&db)?, MIGRATIONS.len());
    ensure!(
        format <= known,
        "a newer Isotach wrote it, in format {format}; this one reads up to {known}. Use the newer one, \
         or restore a backup from before the upgrade"
    );
    Ok(db)
}

fn format_of(db: &Connection) -> Result<usize> {
    Ok(db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize)
}

fn create(path: &Path) -> Result<Connection> {
    // Jobs' environments are in it. SQLite gives its log the same mode.
    OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
    let db = connect(path)?;
    // A commit copies every page that it touches, and ours change a few short rows in several tables.
    db.pragma_update(None, "page_size", 2048)?;
    Ok(db)
}

fn begin(folder: &Path, migrations: &[M], now: Time, boot: &str) -> Result<(Connection, Identity)> {
    let mut db = create(&database_in(folder))?;
    damage::Witness::check(folder, &db)?;
    // The log is cut back only from beyond what load alone makes of it, since that holds up dispatch.
    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
         PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = 268435456",
    )?;
    // In one transaction, so that a failure leaves the old format whole.
    Migrations::from_slice(migrations).to_latest(&mut db)?;

    // Starting from the clock keeps attempt ids apart even after a restore of an older store.
    db.pragma_update(None, "synchronous", "FULL")?;
    let transaction = db.transaction()?;
    let (store, incarnation, may_have_lost_writes, recalling, next_job): (String, i64, bool, bool, i64) = transaction.query_row(
        "UPDATE scheduler SET incarnation = max(incarnation + 1, incarnation / ?3 * ?3 + ?1), unsynced_boot = ?2,
             recovering = recovering OR coalesce(unsynced_boot <> ?2, 0)
         RETURNING store, incarnation, recovering, recalling, max(least_job, (SELECT coalesce(max(id), 0) + 1 FROM jobs))",
        (now.millis() / 1000, boot, GENERATION),
        |row| row.try_into(),
    )?;
    transaction.commit()?;
    db.pragma_update(None, "synchronous", "NORMAL")?;

    damage::Witness::of(&db)?.write(folder)?;
    let start =
        Start { incarnation: incarnation as u64, next_job: JobId(next_job as u64), may_have_lost_writes };
    let recalling_after = recalling.then(|| Reader(&db).newest_attempt()).transpose()?;
    Ok((db, Identity { store, start, recalling_after }))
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
