//! A scheduler in this process, with any agents that run beside it.

use std::path::{Path, PathBuf};
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use anyhow::{Context, Result};
use isotach_agents::{Agent, host_name};
use isotach_engine::Command;
use isotach_proto::Address;
use isotach_proto::client::Node;
use isotach_server::{Api, Config, Server};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::Runtime;

use crate::interrupts::Interrupts;

const HALT_POLL: Duration = Duration::from_millis(10);
/// For attempts that the scheduler could not tell to stop.
const LAST_GRACE: Duration = Duration::from_secs(5);

pub struct Host {
    server: Server,
    agents: Vec<(String, Agent)>,
}

/// Its one worker carries the scheduler and the agent, so that a dispatch crosses no thread.
/// The calling thread is left free to block on printing.
pub fn runtime() -> Result<Runtime> {
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr).with_ansi(false).with_target(false);
    log.with_max_level(tracing::Level::WARN).log_internal_errors(false).init();
    Ok(tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?)
}

/// Has large blocks go back to the system as they are freed. Left to itself, glibc would keep for good twice the
/// largest that each thread has used, which after loading and planning a large suite doubles what we hold.
pub fn return_large_blocks() {
    // SAFETY: this only sets a number, under the allocator's own lock.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 512 << 10);
    }
}

/// Each node takes a file descriptor, and the usual soft limit is 1,024. Call this once the host's own agent has
/// started: its work should keep that limit, beyond which `select` fails.
pub fn allow_many_connections() -> Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })
        .context("cannot raise the limit on open files")
}

/// Where an agent on this host keeps its outcomes and logs, unless it is told otherwise.
pub fn spool(state: &Path, node: &str) -> PathBuf {
    state.join("agents").join(node)
}

/// Stands in for the state folder on a node whose scheduler is on another host.
pub fn node_folder() -> PathBuf {
    match rustix::process::geteuid().is_root() {
        true => "/var/lib/isotach".into(),
        false => std::env::home_dir().unwrap_or_default().join(".local/state/isotach"),
    }
}

/// An agent that offers this host, with `cores` in place of those that it has.
pub fn local_agent(state: &Path, cores: Option<u32>) -> Result<isotach_agents::Config> {
    let host = isotach_agents::Config::new(Address::of_state(state), spool(state, &host_name()))?;
    Ok(isotach_agents::Config { cores: cores.unwrap_or(host.cores), ..host })
}

impl Host {
    pub async fn start(
        config: Config,
        nodes: impl IntoIterator<Item = isotach_agents::Config>,
    ) -> Result<Host> {
        let mut host = Host { server: Server::start(config)?, agents: Vec::new() };
        for node in nodes {
            let name = node.name.clone();
            host.agents.push((name, Agent::start(node).await.context("cannot start this host's agent")?));
        }
        Ok(host)
    }

    pub fn api(&self) -> Api {
        self.server.api().clone()
    }

    /// Waits until the scheduler or an agent cannot go on. Safe to cancel.
    pub async fn failed(&mut self) -> anyhow::Error {
        let any_agent = std::future::poll_fn(|context| {
            let mut polls = self.agents.iter_mut().map(|(_, agent)| pin!(agent.failed()).poll(context));
            polls.find(Poll::is_ready).unwrap_or(Poll::Pending)
        });
        tokio::select! {
            error = self.server.failed() => error,
            error = any_agent => error,
        }
    }

    /// Stops the scheduler and leaves running work for the next one to adopt.
    pub async fn leave(self) -> Result<()> {
        let stopped = self.server.stop().await;
        for (_, agent) in self.agents {
            agent.detach().await;
        }
        stopped
    }

    /// Stops all work, and then the scheduler. An interrupt cuts the work's grace short.
    pub async fn halt(self, interrupts: &mut Interrupts) -> Result<()> {
        let api = self.api();
        let emptied = async {
            api.command(Command::Halt).await?;
            let is_ours = |node: &str| self.agents.iter().any(|(name, _)| name == node);
            let is_busy =
                |node: &Node| is_ours(&node.name) && node.attempts > 0 && node.silent_since.is_none();
            while api.nodes().await?.nodes.iter().any(is_busy) {
                tokio::time::sleep(HALT_POLL).await;
            }
            anyhow::Ok(())
        };
        let grace = tokio::select! {
            biased;
            emptied = emptied => emptied.map_or(LAST_GRACE, |()| Duration::ZERO),
            _ = interrupts.next() => Duration::ZERO,
        };
        let mut ended = Ok(());
        for (_, agent) in self.agents {
            ended = ended.and(agent.shut_down(grace).await);
        }
        self.server.stop().await.and(ended)
    }
}
