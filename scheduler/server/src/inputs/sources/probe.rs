//! Runs an input's probe until it succeeds.

use std::process::Stdio;

use isotach_agents::accounts::Identity;
use isotach_workflow::{Probe, Source};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use super::Errand;
use crate::process_group::{KillOnDrop, ProcessGroup};

pub const AT_ONCE: usize = 64;
const BASIC_VARIABLES: [&str; 7] = ["PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "TMPDIR"];
/// How much of the end of a probe's output is kept.
const TAIL: usize = 300;

pub async fn await_success(errand: &Errand, source: &Source, probe: &Probe) -> Result<(), String> {
    loop {
        let is_last = errand.is_closing();
        let place = errand.tools.probes.acquire().await;
        let outcome = tokio::time::timeout(probe.time_limit.to_duration(), run(errand, probe)).await;
        drop(place);
        let (reason, is_last) = match outcome {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(why)) => (format!("its probe {why}"), is_last),
            Err(_) => (format!("its probe was stopped after {}", probe.time_limit), errand.is_closing()),
        };
        if is_last {
            return Err(reason);
        }
        errand.say(reason);
        errand.rest(source).await;
    }
}

async fn run(errand: &Errand, probe: &Probe) -> Result<(), String> {
    let basic = || {
        BASIC_VARIABLES.iter().filter_map(|&name| Some((name.into(), std::env::var(name).ok()?))).collect()
    };
    let mut command = Command::new(&probe.argv[0]);
    command.args(&probe.argv[1..]).current_dir(&errand.brief.dir).process_group(0);
    command
        .env_clear()
        .envs(errand.tools.setting.env.clone().unwrap_or_else(basic))
        .envs(errand.brief.env.clone());
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    // Starting it enters its folder, which may hang.
    let owner = errand.brief.owner.clone();
    let start = errand.on_disk(&errand.brief.dir, move |_| {
        if let Some((account, other)) = owner.to_become()? {
            let identity = Identity { groups: other.groups.clone(), ..*other };
            command.envs([("USER", &account.name), ("LOGNAME", &account.name)]).env("HOME", &account.home);
            // SAFETY: `assume` makes only system calls.
            unsafe { command.pre_exec(move || identity.assume()) };
        }
        Ok(command.spawn().map(|child| (KillOnDrop(ProcessGroup::of(&child)), child)))
    });
    let cannot_start = |why: String| format!("could not start: {why}");
    let (group, mut child) =
        start.await.map_err(cannot_start)?.map_err(|error| cannot_start(error.to_string()))?;
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
    // What it leaves behind would hold its output open.
    let end = async move { (child.wait().await, drop(group)).0 };
    let (status, said, complaint) = tokio::join!(end, last_line(stdout), last_line(stderr));
    match (status.map_err(|error| error.to_string())?, complaint.or(said)) {
        (status, _) if status.success() => Ok(()),
        (_, Some(line)) => Err(format!("says: {line}")),
        (status, None) => Err(format!("ended with {status}")),
    }
}

async fn last_line(stream: Option<impl AsyncRead + Unpin>) -> Option<String> {
    let (mut stream, mut tail) = (stream?, Vec::with_capacity(8192));
    while stream.read_buf(&mut tail).await.is_ok_and(|count| count > 0) {
        tail.drain(..tail.len().saturating_sub(TAIL));
    }
    String::from_utf8_lossy(&tail).lines().map(str::trim).rfind(|line| !line.is_empty()).map(str::to_owned)
}
