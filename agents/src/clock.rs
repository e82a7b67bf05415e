//! The steady clock that an agent and its supervisor share.

use rustix::time::{ClockId, clock_gettime};

/// Since the host started. Unlike the monotonic clock it counts time asleep, as a lease must.
pub fn steady_ms() -> u64 {
    let time = clock_gettime(ClockId::Boottime);
    time.tv_sec as u64 * 1000 + time.tv_nsec as u64 / 1_000_000
}
