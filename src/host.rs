//! A scheduler in this process, with or without an agent for this host.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use isotach_agents::{Agent, host_name};
use isotach_engine::Command;
use isotach_proto::Address;
use isotach_server::{Api, Config, Server};
use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};

const HALT_POLL: Duration = Duration::from_millis(10);
/// For attempts that the scheduler could not tell to stop.
const LAST_GRACE: Duration = Duration::from_secs(5);

pub struct Host {
    server: Server,
    agent: Option<Agent>,
}

/// Ctrl-C and SIGTERM, from the moment that this is made.
pub struct Interrupts {
    interrupt: Signal,
    terminate: Signal,
}

/// Its one worker carries the scheduler and the agent, so that a dispatch crosses no thread.
/// The calling thread is left free to block on printing.
pub fn runtime() -> Result<Runtime> {
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr).with_ansi(false).with_target(false);
    log.with_max_level(tracing::Level::WARN).log_internal_errors(false).init();
    Ok(tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?)
}

/// Where an agent on this host keeps its outcomes and logs, unless it is told otherwise.
pub fn spool(state: &Path, node: &str) -> PathBuf {
    state.join("agents").join(node)
}

/// An agent that offers this host, with `cores` in place of those that it has.
pub fn local_agent(state: &Path, cores: Option<u32>) -> Result<isotach_agents::Config> {
    let host = isotach_agents::Config::new(Address::of_state(state), spool(state, &host_name()))?;
    Ok(isotach_agents::Config { cores: cores.unwrap_or(host.cores), ..host })
}

impl Host {
    pub async fn start(config: Config, agent: Option<isotach_agents::Config>) -> Result<Host> {
        let server = Server::start(config)?;
        let agent = match agent {
            Some(agent) => Some(Agent::start(agent).await.context("cannot start this host's agent")?),
            None => None,
        };
        Ok(Host { server, agent })
    }

    pub fn api(&self) -> Api {
        self.server.api().clone()
    }

    /// Waits until the scheduler or the agent cannot go on. Safe to cancel.
    pub async fn failed(&mut self) -> anyhow::Error {
        let Some(agent) = &mut self.agent else { return self.server.failed().await };
        tokio::select! {
            error = self.server.failed() => error,
            error = agent.failed() => error,
        }
    }

    /// Stops the scheduler and leaves running work for the next one to adopt.
    pub async fn leave(self) -> Result<()> {
        let stopped = self.server.stop().await;
        if let Some(agent) = self.agent {
            agent.detach().await;
        }
        stopped
    }

    /// Stops all work, and then the scheduler. An interrupt cuts the work's grace short.
    pub async fn halt(self, interrupts: &mut Interrupts) -> Result<()> {
        let api = self.api();
        let emptied = async {
            api.command(Command::Halt).await?;
            let name = host_name();
            while api
                .nodes()
                .await?
                .nodes
                .iter()
                .any(|node| node.name == name && node.attempts > 0 && node.silent_since.is_none())
            {
                tokio::time::sleep(HALT_POLL).await;
            }
            anyhow::Ok(())
        };
        let grace = tokio::select! {
            biased;
            emptied = emptied => emptied.map_or(LAST_GRACE, |()| Duration::ZERO),
            _ = interrupts.next() => Duration::ZERO,
        };
        let ended = match self.agent {
            Some(agent) => agent.shut_down(grace).await,
            None => Ok(()),
        };
        self.server.stop().await.and(ended)
    }
}

impl Interrupts {
    pub fn catch() -> Result<Interrupts> {
        Ok(Interrupts {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
        })
    }

    /// The exit code that a shell would give for the signal. Safe to cancel.
    pub async fn next(&mut self) -> u8 {
        tokio::select! {
            _ = self.interrupt.recv() => 130,
            _ = self.terminate.recv() => 143,
        }
    }
}
