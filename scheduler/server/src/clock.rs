//! The time as the engine sees it.

use std::time::{Duration, SystemTime};

use isotach_workflow::Time;

pub fn wall_time() -> Time {
    SystemTime::now().into()
}

/// How long until the system clock shows `time`; zero if it has.
pub fn until(time: Time) -> Duration {
    Duration::from_millis((time - wall_time()).millis().max(0) as u64)
}

/// The system clock, except that it stands still where that steps back, so that no cycle comes twice.
#[derive(Default)]
pub struct Clock {
    latest: Time,
}

impl Clock {
    pub fn now(&mut self) -> Time {
        self.latest = self.latest.max(wall_time());
        self.latest
    }
}
