//! The agent's connection to its supervisor, which it starts if there is none.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use isotach_proto::agent::Hello;
use isotach_proto::socket;
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::time::sleep;

use crate::Config;
use crate::spool::Spool;
use crate::wire::{Ask, Frames, Reply, Request, Tell};

/// An agent that was just killed takes a moment to let go of the folder.
const CLAIM_PATIENCE: Duration = Duration::from_secs(2);
const START_PATIENCE: Duration = Duration::from_secs(60);

pub struct Link {
    pub spool: Spool,
    stream: UnixStream,
    inbox: Frames,
    outbox: Frames,
    /// The supervisor, if we started it.
    child: Option<Child>,
    _claim: File,
}

impl Link {
    /// Becomes the agent of the spool folder.
    pub async fn open(config: &Config) -> Result<Self> {
        let in_spool = || format!("cannot use the spool folder {}", config.spool.display());
        let spool = Spool::open(&config.spool).with_context(in_spool)?;
        let claim = claim(&spool).await.with_context(in_spool)?;
        spool.link_program(&config.program).with_context(in_spool)?;
        if let Some(bridge) = &config.bridge {
            let stream = crate::bridge::start(bridge, spool.clone(), config.program.clone())?;
            return Ok(Self::new(spool, stream, claim)?);
        }

        let began = Instant::now();
        let mut child: Option<Child> = None;
        while began.elapsed() < START_PATIENCE {
            if let Ok(stream) = socket::connect(&spool.socket()) {
                let mut link = Self::new(spool.clone(), stream, claim.try_clone()?)?;
                // A supervisor that is on its way out hangs up instead.
                if link.list(false).await.is_ok() {
                    link.child = child;
                    return Ok(link);
                }
            }
            match child.as_mut().map(Child::try_wait).transpose()? {
                Some(None) => {}
                Some(Some(status)) if status.code().is_some_and(|code| code != 0) => {
                    let log = fs::read_to_string(spool.supervisor_log()).unwrap_or_default();
                    bail!(
                        "the supervisor failed to start: {}",
                        log.lines().last().unwrap_or("it gave no reason")
                    );
                }
                _ => child = Some(start_supervisor(config, &spool)?),
            }
            sleep(Duration::from_millis(1) + began.elapsed() / 8).await;
        }
        bail!("no supervisor answers at {}", spool.socket().display())
    }

    fn new(spool: Spool, stream: std::os::unix::net::UnixStream, claim: File) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        let (stream, (inbox, outbox)) = (UnixStream::from_std(stream)?, Default::default());
        Ok(Self { spool, stream, inbox, outbox, child: None, _claim: claim })
    }

    /// Queues a request. It goes out, with any others, on the next [`receive`](Self::receive).
    pub fn ask(&mut self, ask: Ask) {
        self.outbox.push(&Request::from(ask));
    }

    /// Safe to cancel. An error means that the supervisor is gone.
    pub async fn receive(&mut self) -> io::Result<Tell> {
        loop {
            self.outbox.drain(|bytes| self.stream.try_write(bytes))?;
            while let Some(Reply { tell }) = self.inbox.pop()? {
                match tell {
                    Some(Tell::Trouble(trouble)) => tracing::error!("{trouble}"),
                    Some(tell) => return Ok(tell),
                    None => {}
                }
            }
            let sent = self.outbox.bytes().is_empty();
            self.stream
                .ready(if sent { Interest::READABLE } else { Interest::READABLE | Interest::WRITABLE })
                .await?;
            self.inbox.fill(|chunk| self.stream.try_read(chunk))?;
        }
    }

    /// What the supervisor holds once it has applied everything asked so far.
    pub async fn list(&mut self, with_recall: bool) -> io::Result<Hello> {
        self.ask(if with_recall { Ask::Recall(()) } else { Ask::List(()) });
        loop {
            if let Tell::Listing(listing) = self.receive().await? {
                return Ok(listing);
            }
        }
    }

    /// Drops progress, which the next listing will hold, until the supervisor is gone.
    pub async fn idle(&mut self) -> io::Error {
        loop {
            if let Err(error) = self.receive().await {
                return error;
            }
        }
    }

    /// Hangs up on a supervisor that runs nothing, and waits for it to exit.
    pub async fn close(mut self) {
        let unsent = std::mem::take(&mut self.outbox);
        self.stream.write_all(unsent.bytes()).await.ok();
        self.stream.shutdown().await.ok();
        self.idle().await;
        if let Some(child) = &mut self.child {
            child.wait().await.ok();
        }
    }
}

async fn claim(spool: &Spool) -> Result<File> {
    let began = Instant::now();
    loop {
        if let Some(claim) = spool.claim("agent")? {
            return Ok(claim);
        }
        ensure!(
            began.elapsed() < CLAIM_PATIENCE,
            "another agent is using it, whose id is in agent.pid there: kill that one if it hangs, \
             or else give this one its own name and folder"
        );
        sleep(Duration::from_millis(10)).await;
    }
}

fn start_supervisor(config: &Config, spool: &Spool) -> Result<Child> {
    let log = File::options().create(true).append(true).mode(0o600).open(spool.supervisor_log())?;
    let mut command = Command::new(&config.program);
    command.arg("supervise").arg(spool.folder()).args((!config.cgroups).then_some("--no-cgroups"));
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);
    // SAFETY: `setsid` is safe between fork and exec. It takes the supervisor out of reach of the
    // terminal, and of signals to our process group.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    command.spawn().with_context(|| format!("cannot start {} as the supervisor", config.program.display()))
}
