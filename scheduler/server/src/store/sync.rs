//! The threads that wait for the disk, so that dispatch does not.
//!
//! SQLite appends each commit to its write-ahead log, so syncing that one file makes every earlier
//! commit durable. It takes no lock on the log, so further descriptors for it are harmless.
//!
//! One thread leads. On a slow disk, a commit that comes during its sync would wait for that one and then for
//! its own, so a spare thread begins the next at once. On a fast disk it costs less to share the next sync.

use std::fs::File;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rusqlite::Connection;

use super::{Commit, Store};

/// How long commits that nobody waits for are gathered before one sync covers them all.
const GATHER: Duration = Duration::from_millis(100);
const SLOW: Duration = Duration::from_millis(2);
const SPARE_THREADS: usize = 3;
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
    queue: Arc<Queue>,
    threads: Vec<JoinHandle<()>>,
}

#[derive(Default)]
struct Queue {
    wanted: Mutex<Wanted>,
    lead: Condvar,
    spares: Condvar,
}

#[derive(Default)]
struct Wanted {
    commit: Option<Commit>,
    now: bool,
    stop: bool,
    /// The lead is in a sync, and its last was slow.
    is_lead_slow: bool,
}

impl Syncer {
    /// `report` hears of each sync, not always in order. An error is final: the kernel may have dropped the
    /// pages that it failed to write, so a later success would prove nothing.
    pub fn start(store: &Store, report: impl Fn(Result<Commit>) + Clone + Send + 'static) -> Result<Syncer> {
        let db = super::connect(&store.path)?;
        db.busy_timeout(Duration::from_millis(20))?;
        // The kernel tells each descriptor of a failure once, so no two threads share one.
        let open = || {
            let log =
                File::open(store.path.with_extension("db-wal")).context("cannot open the store's log")?;
            let report = report.clone();
            anyhow::Ok(move |commit| {
                let synced = log.sync_data().context("cannot sync the state to disk");
                let is_sound = synced.is_ok();
                report(synced.map(|()| commit));
                is_sound
            })
        };
        let mut syncer = Syncer { queue: Arc::default(), threads: Vec::new() };
        let sync = open()?;
        syncer.spawn(move |queue| queue.lead(sync, &db))?;
        for _ in 0..SPARE_THREADS {
            let sync = open()?;
            syncer.spawn(move |queue| while queue.next_for_spare().is_some_and(&sync) {})?;
        }
        Ok(syncer)
    }

    fn spawn(&mut self, work: impl FnOnce(&Queue) + Send + 'static) -> Result<()> {
        let queue = self.queue.clone();
        self.threads.push(Builder::new().name("sync".into()).spawn(move || work(&queue))?);
        Ok(())
    }

    pub fn request(&self, commit: Commit, haste: Haste) {
        let mut wanted = self.queue.lock();
        let was_idle = wanted.commit.replace(commit).is_none();
        wanted.now |= haste == Haste::Now;
        let is_for_spare = wanted.is_for_spare();
        drop(wanted);
        if is_for_spare {
            self.queue.spares.notify_one();
        } else if was_idle || haste == Haste::Now {
            self.queue.lead.notify_one();
        }
    }
}

impl Drop for Syncer {
    fn drop(&mut self) {
        self.queue.lock().stop = true;
        self.queue.lead.notify_all();
        self.queue.spares.notify_all();
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

impl Queue {
    fn lock(&self) -> MutexGuard<'_, Wanted> {
        self.wanted.lock().unwrap()
    }

    /// `sync` returns whether it succeeded.
    fn lead(&self, sync: impl Fn(Commit) -> bool, db: &Connection) {
        let mut was_slow = false;
        while let Some(commit) = self.next_for_lead(was_slow) {
            let began = Instant::now();
            if !sync(commit) {
                return;
            }
            was_slow = began.elapsed() > SLOW;
            if let Err(error) = checkpoint(db) {
                tracing::warn!("cannot checkpoint the store, so its log keeps growing: {error}");
            }
        }
    }

    fn next_for_lead(&self, was_slow: bool) -> Option<Commit> {
        let mut wanted = self.lock();
        wanted.is_lead_slow = false;
        wanted = self.lead.wait_while(wanted, |it| it.commit.is_none() && !it.stop).unwrap();
        wanted = self.lead.wait_timeout_while(wanted, GATHER, |it| !it.now && !it.stop).unwrap().0;
        wanted.is_lead_slow = was_slow;
        wanted.take()
    }

    fn next_for_spare(&self) -> Option<Commit> {
        self.spares.wait_while(self.lock(), |it| !it.is_for_spare() && !it.stop).unwrap().take()
    }
}

impl Wanted {
    fn is_for_spare(&self) -> bool {
        self.now && self.is_lead_slow
    }

    fn take(&mut self) -> Option<Commit> {
        self.now = false;
        self.commit.take().filter(|_| !self.stop)
    }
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

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn a_spare_takes_only_what_is_awaited_while_the_lead_is_in_a_slow_sync() {
        let syncer = Syncer { queue: Arc::default(), threads: Vec::new() };
        let is_for_spare = |commit, haste| {
            syncer.request(Commit(commit), haste);
            syncer.queue.lock().is_for_spare()
        };
        assert!(!is_for_spare(1, Haste::Now));
        assert!(syncer.queue.next_for_lead(false) == Some(Commit(1)));
        assert!(!is_for_spare(2, Haste::Now), "the disk is fast");
        assert!(syncer.queue.next_for_lead(true) == Some(Commit(2)));
        assert!(!is_for_spare(3, Haste::Soon) && is_for_spare(4, Haste::Now));
        assert!(syncer.queue.next_for_spare() == Some(Commit(4)));
    }

    #[test]
    fn every_request_is_covered_by_a_sync() {
        let folder = tempfile::tempdir().unwrap();
        let (store, _) = Store::open(folder.path(), isotach_workflow::Time::EPOCH).unwrap();
        let (sender, reports) = mpsc::channel();
        let syncer = Syncer::start(&store, move |synced| _ = sender.send(synced.unwrap())).unwrap();
        (1..=100).for_each(|commit| syncer.request(Commit(commit), Haste::Now));
        syncer.request(Commit(101), Haste::Soon);
        while reports.recv_timeout(Duration::from_secs(60)).unwrap() != Commit(101) {}
    }
}
