//! Notices a plain file that is rewritten after it has arrived, so that the correction is shown.
//!
//! It has a thread of its own: a mount that hangs here holds up only other corrections.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant, SystemTime};
use std::{io, thread};

use isotach_engine::InputKey;

use crate::clock::wall_time;
use crate::owner::Owner;
use crate::views::to_second;

/// For how long after an arrival its corrections are looked and listened for.
pub const AFTERWARDS: Duration = Duration::from_secs(24 * 3600);
const PAUSE: Duration = Duration::from_secs(2);
/// With many files, the pause grows so that no more than 100 are looked at a second.
const PAUSE_A_FILE: Duration = Duration::from_millis(10);

pub enum News {
    Awaited(InputKey, PathBuf, Arc<Owner>),
    Arrived(InputKey),
    Abandoned(InputKey),
}

/// Size and time of modification, which a new link or mode leaves as they are.
type Version = (u64, SystemTime);

struct Taken {
    key: InputKey,
    owner: Arc<Owner>,
    version: Version,
    since: Instant,
}

#[derive(Default)]
struct Revisions {
    awaited: HashMap<InputKey, (PathBuf, Arc<Owner>)>,
    /// By path, each with the inputs that took it.
    taken: HashMap<PathBuf, Vec<Taken>>,
}

/// The thread ends when every sender is gone.
pub fn start(report: impl Fn(InputKey, String) + Send + 'static) -> io::Result<mpsc::Sender<News>> {
    let (sender, inbox) = mpsc::channel();
    let run = move || {
        let (mut revisions, mut next_round) = (Revisions::default(), Instant::now());
        loop {
            match inbox.recv_timeout(next_round.saturating_duration_since(Instant::now())) {
                Ok(news) => revisions.hear(news),
                Err(mpsc::RecvTimeoutError::Disconnected) => return,
                Err(mpsc::RecvTimeoutError::Timeout) => {
                    revisions.look(&report);
                    next_round = Instant::now() + PAUSE.max(PAUSE_A_FILE * revisions.taken.len() as u32);
                }
            }
        }
    };
    thread::Builder::new().name("inputs-revisions".into()).spawn(run).map(|_| sender)
}

impl Revisions {
    fn hear(&mut self, news: News) {
        match news {
            News::Awaited(key, path, owner) => {
                // What is written for a later cycle, under a name with no date, corrects no earlier one.
                if let Some(takers) = self.taken.get_mut(&path) {
                    takers.retain(|it| it.key.cycle.time >= key.cycle.time);
                }
                self.awaited.insert(key, (path, owner));
            }
            News::Abandoned(key) => drop(self.awaited.remove(&key)),
            News::Arrived(key) => {
                let Some((path, owner)) = self.awaited.remove(&key) else { return };
                let Some(version) = version_of(&path, &owner) else { return };
                self.taken.entry(path).or_default().push(Taken {
                    key,
                    owner,
                    version,
                    since: Instant::now(),
                });
            }
        }
    }

    /// Each is told once. A file that has gone was most likely moved or tidied away by a task.
    fn look(&mut self, report: &impl Fn(InputKey, String)) {
        self.taken.retain(|path, takers| {
            takers.retain(|taken| {
                let version = version_of(path, &taken.owner);
                if version.is_some_and(|version| version != taken.version) {
                    let when = to_second(wall_time());
                    report(taken.key, format!("{} was found rewritten at {when}", path.display()));
                    return false;
                }
                taken.since.elapsed() < AFTERWARDS
            });
            !takers.is_empty()
        });
    }
}

fn version_of(path: &std::path::Path, owner: &Owner) -> Option<Version> {
    owner.acting(|| path.metadata().and_then(|file| Ok((file.len(), file.modified()?)))).ok()
}
