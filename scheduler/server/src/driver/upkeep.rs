//! Chores beside the scheduling: dropping old history, looking for damage, and minding the clock.

use std::sync::{Arc, Weak};
use std::time::Duration;

use isotach_workflow::{Span, Time};
use tokio::time::Instant;

use super::Driver;
use crate::api::Shared;
use crate::clock::wall_time;
use crate::config::Config;
use crate::journal::{Entry, Level};
use crate::store::{self, Retention};

/// Soon enough for a short `run` to take its share, and late enough to keep out of the first dispatch.
const FIRST_PRUNE: Duration = Duration::from_millis(500);
const PRUNE_PAUSE: Duration = Duration::from_secs(60);
/// While there is more to drop, each step is followed by a rest this many times as long.
const REST_FACTOR: u32 = 9;
const FIRST_CHECK: Duration = Duration::from_secs(600);
const CHECK_PAUSE: Duration = Duration::from_secs(86_400);
const CLOCK_STEP_WORTH_TELLING: Span = Span::MINUTE;

pub struct Upkeep {
    keep: Retention,
    pub due: Instant,
    clock_is_behind: bool,
}

impl Upkeep {
    pub fn start(config: &Config, keep: Retention, shared: &Arc<Shared>) -> Upkeep {
        tokio::spawn(look_for_damage(config.state.clone(), Arc::downgrade(shared)));
        Upkeep { keep, due: Instant::now() + FIRST_PRUNE, clock_is_behind: false }
    }
}

impl Driver {
    pub(super) fn keep_up(&mut self, now: Time) {
        self.mind_clock(now);
        let began = Instant::now();
        if began < self.upkeep.due {
            return;
        }
        let workflows = self.shared.catalog().workflows.clone();
        let pruned = self.saving.prune(self.upkeep.keep, &workflows, now);
        let has_more = pruned.inspect_err(|error| tracing::warn!("cannot drop old history: {error:#}"));
        let rest = if has_more.unwrap_or(false) { began.elapsed() * REST_FACTOR } else { PRUNE_PAUSE };
        self.upkeep.due = Instant::now() + rest;
    }

    fn mind_clock(&mut self, now: Time) {
        let behind = now - wall_time();
        let is_behind = behind >= CLOCK_STEP_WORTH_TELLING;
        if is_behind && !self.upkeep.clock_is_behind {
            let text = format!(
                "has stepped back by {behind}. No cycle comes twice, but cut-offs and other timers stand still \
                 until {now}, or until the scheduler is restarted"
            );
            self.shared
                .journal
                .add(now, Entry::said("clock_stepped", Level::Alarm, "the system clock", text));
        }
        self.upkeep.clock_is_behind = is_behind;
    }
}

/// A start reads only what is live, so damage to the rest would otherwise wait until someone needs it.
async fn look_for_damage(state: std::path::PathBuf, shared: Weak<Shared>) {
    tokio::time::sleep(FIRST_CHECK).await;
    while let Some(shared) = shared.upgrade() {
        let state = state.clone();
        // Not on the runtime's pool, which a stopping scheduler would wait for.
        std::thread::spawn(move || {
            if let Err(error) = store::check(&state) {
                let _ = shared.damage.set(format!("{error:#}"));
            }
        });
        tokio::time::sleep(CHECK_PAUSE).await;
    }
}
