//! What has happened lately, in memory, for anyone to follow.
//!
//! Entries are kept as data and put into words by their readers, so writing one costs dispatch next to nothing.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use isotach_engine::{Admission, JobId, JobSpec, Note, TaskRef};
use isotach_proto::client::Happening;
use isotach_workflow::Time;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::views;

const CAPACITY: usize = 16_384;
/// A follower looks no more often than this, so that a busy scheduler does not wake it for every task.
const PACE: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub enum Entry {
    Note(Note),
    TaskStarted {
        task: TaskRef,
        try_number: u32,
        node: Arc<str>,
        nodes: u32,
    },
    JobStarted {
        job: JobId,
        spec: Arc<JobSpec>,
        admission: Admission,
        node: Arc<str>,
        nodes: u32,
    },
    /// Something rare enough to be put into words at once.
    Said {
        kind: &'static str,
        level: Level,
        subject: String,
        text: String,
    },
}

#[derive(Clone, Copy)]
pub enum Level {
    Info,
    Warning,
    Alarm,
}

#[derive(Default)]
pub struct Journal {
    kept: Mutex<Kept>,
    grown: watch::Sender<()>,
}

#[derive(Default)]
struct Kept {
    /// The sequence number of the first of `entries`.
    first: u64,
    entries: VecDeque<(Time, Entry)>,
}

pub struct Follower {
    journal: Arc<Journal>,
    grown: watch::Receiver<()>,
    next: u64,
    not_before: Instant,
    with_jobs: bool,
}

impl Entry {
    pub fn said(kind: &'static str, level: Level, subject: impl ToString, text: impl ToString) -> Entry {
        Entry::Said { kind, level, subject: subject.to_string(), text: text.to_string() }
    }
}

impl Journal {
    pub fn add(&self, time: Time, entry: Entry) {
        let mut kept = self.kept.lock().unwrap();
        if kept.entries.len() == CAPACITY {
            kept.entries.pop_front();
            kept.first += 1;
        }
        kept.entries.push_back((time, entry));
        drop(kept);
        self.grown.send_replace(());
    }

    /// From the entry numbered `from`, or else from the next to be added.
    pub fn follow(self: &Arc<Self>, from: Option<u64>) -> Follower {
        let end = self.kept.lock().unwrap().end();
        let next = from.map_or(end, |from| from.min(end));
        Follower {
            journal: self.clone(),
            grown: self.grown.subscribe(),
            next,
            not_before: Instant::now(),
            with_jobs: true,
        }
    }
}

impl Kept {
    fn end(&self) -> u64 {
        self.first + self.entries.len() as u64
    }
}

impl Follower {
    pub(crate) fn with_jobs(self, with_jobs: bool) -> Follower {
        Follower { with_jobs, ..self }
    }

    /// Waits for at least one happening. Safe to cancel.
    pub async fn next(&mut self) -> Vec<Happening> {
        tokio::time::sleep_until(self.not_before).await;
        loop {
            let happenings = self.take();
            if !happenings.is_empty() {
                self.not_before = Instant::now() + PACE;
                return happenings;
            }
            self.grown.changed().await.expect("the follower holds the journal");
        }
    }

    /// What has happened since the last call, without waiting.
    pub fn take(&mut self) -> Vec<Happening> {
        self.grown.mark_unchanged();
        let kept = self.journal.kept.lock().unwrap();
        let first = self.next.max(kept.first);
        let entries: Vec<_> = kept.entries.range((first - kept.first) as usize..).cloned().collect();
        let missed = first - std::mem::replace(&mut self.next, kept.end());
        drop(kept);

        let gap = entries.first().filter(|_| missed > 0).map(|&(time, _)| {
            let text = format!("has dropped {missed} entries that were not read in time");
            views::happening(first - 1, time, Entry::said("gap", Level::Warning, "journal", text))
        });
        let happenings =
            (first..).zip(entries).map(|(sequence, (time, entry))| views::happening(sequence, time, entry));
        gap.into_iter()
            .chain(happenings.filter(|it| self.with_jobs || !it.subject.starts_with("job ")))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_follower_is_told_how_much_it_missed() {
        let journal = Arc::new(Journal::default());
        let mut follower = journal.follow(None);
        for number in 0..CAPACITY + 3 {
            journal.add(Time::EPOCH, Entry::said("test", Level::Info, number, ""));
        }
        let happenings = follower.take();
        assert!(happenings[0].text.contains("dropped 3 entries"));
        assert_eq!((happenings[1].sequence, &*happenings[1].subject), (3, "3"));
        assert_eq!(happenings.len(), CAPACITY + 1);
        assert!(follower.take().is_empty());
    }
}
