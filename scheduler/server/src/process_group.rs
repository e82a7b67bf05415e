//! Ending one of the site's commands together with all that it has started.

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::Child;

#[derive(Clone, Copy)]
pub struct ProcessGroup(Option<Pid>);

/// For a command whose waiter may be cancelled.
pub struct KillOnDrop(pub ProcessGroup);

impl ProcessGroup {
    /// `leader` was started with `process_group(0)`, and has not been waited for.
    pub fn of(leader: &Child) -> ProcessGroup {
        ProcessGroup(leader.id().and_then(|id| Pid::from_raw(id as i32)))
    }

    pub fn kill(self) {
        if let Some(leader) = self.0 {
            // They may all have ended.
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

impl KillOnDrop {
    pub fn spare(self) {
        std::mem::forget(self);
    }
}

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        self.0.kill();
    }
}
