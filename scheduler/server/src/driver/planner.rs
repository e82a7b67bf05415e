//! Plans are made on a thread of their own, one at a time, so that dispatch never waits for one.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Result, anyhow};
use isotach_engine::{Event, Plan, PoolId, Snapshot};
use isotach_workflow::{Span, Time};
use tokio::time::Instant;

use super::{Driver, Inbox, Message};
use crate::journal::{Entry, Journal, Level};
use crate::views::Stretch;

/// After a plan the thread rests this many times as long as it took, and so uses a fifth of a core at most.
const REST_FACTOR: u32 = 4;
const SHORTEST_REST: Duration = Duration::from_millis(10);
const LONGEST_REST: Duration = Duration::from_secs(2);

pub struct Planner {
    snapshots: mpsc::Sender<Snapshot>,
    /// `None` while it plans.
    free_at: Option<Instant>,
}

impl Planner {
    pub fn start(inbox: Inbox, journal: Arc<Journal>) -> Result<Planner> {
        let (snapshots, wanted) = mpsc::channel::<Snapshot>();
        std::thread::Builder::new().name("planner".into()).spawn(move || {
            let mut announced = HashMap::new();
            for snapshot in wanted {
                let began = Instant::now();
                let Ok(plan) = catch_unwind(AssertUnwindSafe(|| Arc::new(isotach_engine::plan(&snapshot))))
                else {
                    return drop(inbox.send(Message::Fatal(anyhow!("the planner has crashed"))));
                };
                announce(&snapshot, &plan, &mut announced, &journal);
                // While a snapshot lives, the engine copies whatever it changes.
                drop(snapshot);
                let _ = inbox.send(Message::Planned { plan, took: began.elapsed() });
            }
        })?;
        Ok(Planner { snapshots, free_at: Some(Instant::now()) })
    }

    pub fn free_at(&self) -> Option<Instant> {
        self.free_at
    }

    pub fn is_free(&self) -> bool {
        self.free_at.is_some_and(|time| time <= Instant::now())
    }

    pub fn plan(&mut self, snapshot: Snapshot) {
        self.free_at = None;
        // If the thread has gone, it has said so.
        let _ = self.snapshots.send(snapshot);
    }
}

impl Driver {
    pub(super) fn take_plan(&mut self, now: Time, plan: Arc<Plan>, took: Duration) {
        self.planner.free_at = Some(Instant::now() + (took * REST_FACTOR).clamp(SHORTEST_REST, LONGEST_REST));
        self.engine.handle(now, Event::Planned(plan));
    }
}

/// Tells the journal of each pool's next reservation, when it is new, or has grown or moved enough to matter.
fn announce(snapshot: &Snapshot, plan: &Plan, announced: &mut HashMap<PoolId, Stretch>, journal: &Journal) {
    let now = snapshot.now;
    for (pool, name) in snapshot.pools() {
        let Some(next) = Stretch::all(snapshot, plan, pool).into_iter().find(|stretch| stretch.from > now)
        else {
            continue;
        };
        let (kind, verb) = match announced.get(&pool) {
            Some(last) if next.from < last.until && !next.dwarfs(last) => {
                let noticeable = ((last.until - last.from) / 10).clamp(Span::SECOND, Span::MINUTE * 5);
                if (next.from - last.from).max(last.from - next.from) <= noticeable {
                    continue;
                }
                ("reservation_moved", "has moved its reservation:")
            }
            _ => ("reservation_made", "has reserved"),
        };
        journal.add(
            now,
            Entry::said(kind, Level::Info, format_args!("pool {name}"), format_args!("{verb} {next}")),
        );
        announced.insert(pool, next);
    }
}
