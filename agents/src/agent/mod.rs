//! The agent: keeps a stream to the scheduler and a link to the supervisor, and relays between them.
//!
//! It remembers no attempt. Whenever either side breaks, it starts again from the supervisor's listing.

mod link;
mod readings;
mod redial;
mod stream;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use isotach_proto::Address;
use isotach_proto::agent::{Hello, PROTOCOL, Refused};
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{sleep, timeout};

use self::link::Link;
pub use self::redial::Redial;
use self::stream::{Break, Stream};
use crate::clock::steady_ms;
use crate::gauges::Mounts;
use crate::wire::{Ask, Tell};
use crate::{Account, Config, Scheduler};

const WELCOME_PATIENCE: Duration = Duration::from_secs(30);
const GOODBYE_PATIENCE: Duration = Duration::from_secs(1);
/// How long processes may take to die of SIGKILL before a shutdown gives up on them.
const KILL_PATIENCE: Duration = Duration::from_secs(30);

/// A running agent. Dropping it detaches.
pub struct Agent {
    task: Option<JoinHandle<Result<()>>>,
    shut_down: oneshot::Sender<Duration>,
}

impl Agent {
    /// Starts or rejoins the supervisor, then dials in the background until the scheduler is there.
    pub async fn start(config: Config) -> Result<Self> {
        let link = Link::open(&config).await?;
        let (address, scheduler) = (config.scheduler.address(0)?, config.scheduler.clone());
        let mounts = Mounts::watch(&config.mounts, config.mount_patience).await?;
        let mut relay = Relay {
            mounts,
            config,
            address,
            turn: 0,
            pass: 0,
            recalls: false,
            link: Some(link),
            stream: None,
            redial: Redial::new(matches!(scheduler, Scheduler::Remote(_))),
            complaints: BTreeSet::new(),
        };
        let (shut_down, order) = oneshot::channel();
        let task = tokio::spawn(async move {
            // Aborted when this task ends.
            let mut renewal = JoinSet::new();
            if let Scheduler::Remote(membership) = scheduler {
                renewal.spawn(membership.keep_renewed());
            }
            tokio::select! {
                biased;
                order = order => match order {
                    Ok(grace) => relay.shut_down(grace).await,
                    Err(_) => Ok(()),
                },
                result = relay.work() => result,
            }
        });
        Ok(Self { task: Some(task), shut_down })
    }

    /// Completes only if the agent gives up, which leaves its work running. Safe to cancel.
    pub async fn failed(&mut self) -> anyhow::Error {
        let Some(task) = &mut self.task else { return anyhow!("the agent has given up") };
        let result = task.await;
        self.task = None;
        result.map_or_else(Into::into, |result| result.expect_err("nothing has asked the agent to end"))
    }

    /// Ends the agent and leaves its work to the supervisor, for a later agent on the same spool folder.
    pub async fn detach(self) {
        drop(self.shut_down);
        if let Some(task) = self.task {
            task.await.ok();
        }
    }

    /// Stops every attempt, killing it after `grace`, and returns when the supervisor has exited. Outcomes
    /// go to the scheduler if it is connected, and otherwise wait in the spool folder.
    pub async fn shut_down(self, grace: Duration) -> Result<()> {
        let task = self.task.context("the agent has given up")?;
        self.shut_down.send(grace).ok();
        task.await?
    }
}

struct Relay {
    config: Config,
    /// The scheduler or one of its spares, which are tried in turn until one is serving.
    address: Address,
    turn: usize,
    link: Option<Link>,
    mounts: Mounts,
    stream: Option<Stream>,
    /// See `Hello.pass`.
    pass: u64,
    /// See `Refused.wants_recall`.
    recalls: bool,
    redial: Redial,
    /// What has been logged as wrong, so that redialling does not repeat it.
    complaints: BTreeSet<String>,
}

impl Relay {
    /// Returns only with an error. Safe to cancel.
    async fn work(&mut self) -> Result<()> {
        loop {
            let mut link = self.take_link().await?;
            // The folder was deleted beneath us, and scripts could no longer reach this supervisor.
            if self.config.bridge.is_none() && !link.spool.socket().exists() {
                drop(link);
                link = Link::open(&self.config).await?;
            }
            self.link = Some(link);
            let Err(cause) = self.serve().await else { continue };
            self.stream = None;
            self.rest_after(cause).await?;
        }
    }

    async fn take_link(&mut self) -> Result<Link> {
        match self.link.take() {
            Some(link) => Ok(link),
            None => Link::open(&self.config).await,
        }
    }

    async fn serve(&mut self) -> Result<(), Break> {
        let (config, link) = (&self.config, self.link.as_mut().ok_or(Break::Supervisor)?);
        let channel = self.address.dial().await.map_err(|error| Break::Scheduler(error.to_string()))?;
        let hello = Hello {
            protocol: PROTOCOL,
            node: config.name.clone(),
            pool: config.pool.clone(),
            cores: config.cores,
            memory_mib: config.memory_mib,
            gpus: config.gpus,
            features: config.features.clone(),
            only_for: Some(Account::own()).filter(|it| it.uid != 0).map(|it| it.name).unwrap_or_default(),
            mounts: self.mounts.states(),
            pass: self.pass,
            sent_ms: steady_ms(),
            ..link.list(self.recalls).await.map_err(|_| Break::Supervisor)?
        };
        let opened = timeout(WELCOME_PATIENCE, Stream::open(channel, hello, self.mounts.clone())).await;
        let (stream, welcome) = opened.map_err(|_| Break::Scheduler("it does not answer".into()))??;
        (self.pass, self.recalls) = (welcome.pass, false);
        link.ask(Ask::Order(welcome.into()));
        tracing::info!("node {} has joined the scheduler at {}", config.name, self.address);
        self.redial.reset();
        self.complaints.clear();
        self.stream.insert(stream).relay(link).await
    }

    async fn rest_after(&mut self, cause: Break) -> Result<()> {
        let (node, address) = (&self.config.name, &self.address);
        let complaint = match cause {
            Break::Scheduler(why) => format!("node {node} is waiting for the scheduler at {address}: {why}"),
            Break::Refused(Refused { pass, .. }) if pass != 0 => {
                self.pass = pass;
                return Ok(());
            }
            Break::Refused(Refused { wants_recall: true, .. }) if !self.recalls => {
                self.recalls = true;
                return Ok(());
            }
            Break::Refused(refused) => {
                let complaint =
                    format!("node {node} cannot join the scheduler at {address}: {}", refused.reason);
                if refused.is_final {
                    bail!(complaint);
                }
                self.redial.note_refusal();
                complaint
            }
            Break::Supervisor => {
                self.lose_supervisor();
                sleep(self.redial.next_pause()).await;
                return Ok(());
            }
        };
        // A scheduler that is merely starting or stopping along with us is not worth a warning.
        if self.redial.has_settled() && self.complaints.insert(complaint.clone()) {
            tracing::warn!("{complaint}");
        }
        if let Some(link) = &mut self.link
            && timeout(self.redial.next_pause(), link.idle()).await.is_ok()
        {
            self.lose_supervisor();
        }
        self.turn += 1;
        self.address = self.config.scheduler.address(self.turn)?;
        Ok(())
    }

    fn lose_supervisor(&mut self) {
        tracing::warn!("the supervisor of node {} has gone; starting another", self.config.name);
        self.link = None;
    }

    async fn shut_down(&mut self, grace: Duration) -> Result<()> {
        let drained = timeout(grace.saturating_add(KILL_PATIENCE), self.drain(grace)).await;
        let mut link = drained.context(match self.config.bridge {
            Some(_) => "the batch system may still hold jobs or reservations; the next start removes them",
            None => "some processes do not die; the supervisor stays to watch them",
        })??;
        if let Some(stream) = self.stream.take() {
            timeout(GOODBYE_PATIENCE, stream.close(&mut link)).await.ok();
        }
        link.close().await;
        Ok(())
    }

    /// Returns the link to a supervisor that runs nothing any more.
    async fn drain(&mut self, grace: Duration) -> Result<Link> {
        loop {
            let mut link = self.take_link().await?;
            link.ask(Ask::ShutDown(grace.as_millis().try_into().unwrap_or(u64::MAX)));
            if let Some(stream) = &mut self.stream
                && stream.relay(&mut link).await.is_ok()
            {
                return Ok(link);
            }
            self.stream = None;
            while let Ok(tell) = link.receive().await {
                if let Tell::Drained(()) = tell {
                    return Ok(link);
                }
            }
        }
    }
}
