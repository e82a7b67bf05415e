//! The thread that waits for the disk, so that dispatch does not.
//!
//! SQLite appends each commit to its write-ahead log, so syncing that one file makes every earlier
//! commit durable. It takes no lock on the log, so a second descriptor for it is harmless.

use std::fs::File;
use std::sync::{Arc, Condvar, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result};
use rusqlite::Connection;

use super::{Commit, Store};

/// How long commits that nobody waits for are gathered before one sync covers them all.
const GATHER: Duration = Duration::from_millis(100);
const PAGES_TO_CHECKPOINT: i64 = 8_000;
/// The log starts over only if a checkpoint gets to its end, which under unbroken load none does.
/// At this length the writer is held for the last few pages.
const PAGES_TO_RESTART: i64 = 64_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Haste {
    Now,
    Soon,
}

pub struct Syncer {
    shared: Arc<(Mutex<Wanted>, Condvar)>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Wanted {
    commit: Option<Commit>,
    now: bool,
    stop: bool,
}

impl Syncer {
    /// `report` hears of each sync. An error is its last word: the kernel may have dropped the pages
    /// that it failed to write, so a later success would prove nothing.
    pub fn start(store: &Store, report: impl Fn(Result<Commit>) + Send + 'static) -> Result<Syncer> {
        let db = super::connect(&store.path)?;
        db.busy_timeout(Duration::from_millis(20))?;
        let log = File::open(store.path.with_extension("db-wal")).context("cannot open the store's log")?;
        let shared = Arc::new((Mutex::default(), Condvar::new()));
        let wanted = shared.clone();
        let thread = std::thread::Builder::new().name("sync".into()).spawn(move || {
            while let Some(commit) = next(&wanted) {
                if let Err(error) = log.sync_data() {
                    return report(Err(error).context("cannot sync the state to disk"));
                }
                report(Ok(commit));
                if let Err(error) = checkpoint(&db) {
                    tracing::warn!("cannot checkpoint the store, so its log keeps growing: {error}");
                }
            }
        })?;
        Ok(Syncer { shared, thread: Some(thread) })
    }

    pub fn request(&self, commit: Commit, haste: Haste) {
        let (wanted, changed) = &*self.shared;
        let mut wanted = wanted.lock().unwrap();
        let was_idle = wanted.commit.replace(commit).is_none();
        wanted.now |= haste == Haste::Now;
        drop(wanted);
        if was_idle || haste == Haste::Now {
            changed.notify_one();
        }
    }
}

impl Drop for Syncer {
    fn drop(&mut self) {
        self.shared.0.lock().unwrap().stop = true;
        self.shared.1.notify_one();
        self.thread.take().map(JoinHandle::join);
    }
}

fn next((wanted, changed): &(Mutex<Wanted>, Condvar)) -> Option<Commit> {
    let wanted = changed.wait_while(wanted.lock().unwrap(), |it| it.commit.is_none() && !it.stop).unwrap();
    let (mut wanted, _) = changed.wait_timeout_while(wanted, GATHER, |it| !it.now && !it.stop).unwrap();
    wanted.now = false;
    wanted.commit.take().filter(|_| !wanted.stop)
}

fn checkpoint(db: &Connection) -> rusqlite::Result<()> {
    let run = |mode: &str| -> rusqlite::Result<(i64, i64)> {
        db.prepare_cached(&format!("PRAGMA wal_checkpoint({mode})"))?
            .query_row([], |row| Ok((row.get(1)?, row.get(2)?)))
    };
    let (pages, copied) = run("NOOP")?;
    if pages - copied >= PAGES_TO_CHECKPOINT {
        run("PASSIVE")?;
        if pages >= PAGES_TO_RESTART {
            run("RESTART")?;
        }
    }
    Ok(())
}
