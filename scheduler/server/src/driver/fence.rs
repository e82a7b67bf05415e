//! Running the site's fence command.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use isotach_engine::{Event, NodeId};
use tokio::process::Command;

use super::{Driver, Message};
use crate::process_group::{KillOnDrop, ProcessGroup};

const PATIENCE: Duration = Duration::from_secs(120);

impl Driver {
    pub(super) fn fence(&mut self, node: NodeId, name: Arc<str>, silence: u64) {
        let (script, inbox) = (self.fence_command.clone(), self.inbox.clone());
        let named = name.clone();
        let command = tokio::spawn(async move {
            let result = run(script, &named).await.map_err(|error| format!("{error:#}"));
            let _ = inbox.send(Message::Event(Event::FenceEnded { node, silence, result }));
        });
        self.fences.insert(name, command.abort_handle());
    }

    /// A command that got through now would switch off a node that is back at work.
    pub(super) fn call_off_fence(&mut self, node: &str) {
        self.fences.remove(node).inspect(|command| command.abort());
    }
}

/// An agent chooses its own name, so that goes in the environment and never into the script.
async fn run(script: Option<String>, node: &str) -> Result<()> {
    let mut command = Command::new("sh");
    command.arg("-c").arg(script.context("none is set")?).env("ISOTACH_NODE", node);
    command.stdin(Stdio::null()).stdout(std::io::stderr()).process_group(0);
    let mut child = command.spawn().context("cannot start sh")?;
    let unfinished = KillOnDrop(ProcessGroup::of(&child));
    let Ok(status) = tokio::time::timeout(PATIENCE, child.wait()).await else {
        bail!("it was killed after {} s", PATIENCE.as_secs());
    };
    unfinished.spare();
    let status = status?;
    ensure!(status.success(), "it ended with {status}");
    Ok(())
}
