//! How often one caller may do a thing.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// The generic cell rate algorithm: each use moves a caller's mark on by `interval`, and the mark
/// may lie at most `burst` intervals ahead of the present.
pub struct Rates {
    interval: Duration,
    burst: u32,
    marks: Mutex<HashMap<Arc<str>, Instant>>,
}

impl Rates {
    pub fn new(interval: Duration, burst: u32) -> Rates {
        Rates { interval, burst, marks: Mutex::default() }
    }

    pub fn take(&self, caller: &Arc<str>, now: Instant) -> bool {
        let mut marks = self.marks.lock().unwrap();
        let mark = marks.entry(caller.clone()).or_insert(now);
        let moved = now.max(*mark) + self.interval;
        let allowed = moved <= now + self.interval * self.burst;
        if allowed {
            *mark = moved;
        }
        allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caller_gets_a_burst_and_then_the_rate_whatever_others_do() {
        let (rates, start) = (Rates::new(Duration::from_secs(1), 3), Instant::now());
        let taken = |name: &str, at_s| {
            (0..10).filter(|_| rates.take(&name.into(), start + Duration::from_secs(at_s))).count()
        };
        assert_eq!([taken("a", 0), taken("b", 0), taken("a", 2), taken("a", 60)], [3, 3, 2, 3]);
    }
}
