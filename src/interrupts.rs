//! The signals that ask a command to stop.

use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Ctrl-C and SIGTERM, from the moment that this is made.
pub struct Interrupts {
    interrupt: Signal,
    terminate: Signal,
    hangup: Option<Signal>,
}

impl Interrupts {
    pub fn catch() -> Result<Interrupts> {
        Ok(Interrupts {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: None,
        })
    }

    /// Takes the loss of the terminal for an interrupt too, unless `nohup` has said otherwise.
    pub fn catch_hangup(&mut self) -> Result<()> {
        let status = std::fs::read_to_string("/proc/self/status")?;
        let ignored = status
            .lines()
            .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
        // SIGHUP is signal 1, and so the lowest bit of the mask.
        self.hangup =
            ignored.filter(|mask| mask & 1 == 0).map(|_| signal(SignalKind::hangup())).transpose()?;
        Ok(())
    }

    /// The exit code that a shell would give for the signal. Safe to cancel.
    pub async fn next(&mut self) -> u8 {
        tokio::select! {
            _ = self.interrupt.recv() => 130,
            _ = self.terminate.recv() => 143,
            Some(()) = async { self.hangup.as_mut()?.recv().await } => 129,
        }
    }
}
