//! Risks are assessed on a thread of their own, after each change and as time passes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::Result;
use isotach_engine::{Engine, Risks, Snapshot, assess};
use isotach_workflow::Time;
use tokio::time::Instant;

use super::{Inbox, Message};
use crate::api::Shared;
use crate::journal::{Entry, Level};

/// After an assessment the thread rests this many times as long as it took: a quarter of a core at most.
const REST_FACTOR: u32 = 3;
const SHORTEST_REST: Duration = Duration::from_millis(200);
/// With no change, the pause is this share of the time to the nearest deadline.
const PAUSES_TO_DEADLINE: u32 = 50;
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// Gives agents time to join, since every deadline is lost on a machine without nodes.
const FIRST_AFTER: Duration = Duration::from_millis(500);

pub struct Assessor {
    snapshots: mpsc::Sender<Snapshot>,
    /// When the next is due if something has changed, and if not. `None` while one is being made.
    due: Option<(Instant, Instant)>,
    /// The engine's, at the last snapshot.
    revision: u64,
}

impl Assessor {
    pub fn start(inbox: Inbox, shared: Arc<Shared>) -> Result<Assessor> {
        let (snapshots, wanted) = mpsc::channel::<Snapshot>();
        std::thread::Builder::new().name("assessor".into()).spawn(move || {
            let mut was_sound = true;
            for snapshot in wanted {
                let (began, now) = (Instant::now(), snapshot.now);
                // Forecasts must go on without it. The last assessment then ages, and shows as unknown.
                let risks = catch_unwind(AssertUnwindSafe(move || assess(&snapshot))).ok();
                if std::mem::replace(&mut was_sound, risks.is_some()) && risks.is_none() {
                    let text = "cannot assess risks, so deadlines show as unknown";
                    shared.journal.add(now, Entry::said("risk_failing", Level::Alarm, "scheduler", text));
                }
                let rest = (began.elapsed() * REST_FACTOR).max(SHORTEST_REST);
                let pause = risks.as_ref().map_or(LONGEST_PAUSE, pause).max(rest);
                risks.into_iter().for_each(|risks| drop(shared.risks.send_replace(Arc::new(risks))));
                let _ = inbox.send(Message::Assessed { rest, pause });
            }
        })?;
        let first = Instant::now() + FIRST_AFTER;
        Ok(Assessor { snapshots, due: Some((first, first)), revision: 0 })
    }

    pub fn due(&self, engine: &Engine) -> Option<Instant> {
        self.due
            .map(|(changed, unchanged)| if engine.revision() == self.revision { unchanged } else { changed })
    }

    pub fn assess_if_due(&mut self, engine: &Engine, now: Time) {
        if self.due(engine).is_some_and(|due| due <= Instant::now()) {
            (self.due, self.revision) = (None, engine.revision());
            let _ = self.snapshots.send(engine.snapshot(now));
        }
    }

    pub fn finished(&mut self, rest: Duration, pause: Duration) {
        self.due = Some((Instant::now() + rest, Instant::now() + pause));
    }
}

fn pause(risks: &Risks) -> Duration {
    let nearest = risks.iter().filter_map(|risk| u64::try_from((risk.due - risks.made).millis()).ok()).min();
    nearest.map_or(LONGEST_PAUSE, |millis| {
        (Duration::from_millis(millis) / PAUSES_TO_DEADLINE).min(LONGEST_PAUSE)
    })
}
