//! The node agent and its supervisor.
//!
//! ```text
//! // Detects the host's name, cores and memory. Public fields: name, pool, cores: u32, memory_mib: u64,
//! // gpus: u32, spool: PathBuf, scheduler: isotach_proto::Address, program: PathBuf (the `isotach` binary,
//! // by default the running one; it is started as `isotach supervise SPOOL`).
//! let mut config = Config::new(Address::of_state(state), state.join("agents/local"))?;
//! config.cores = 4;
//!
//! let mut agent = Agent::start(config).await?; // on the caller's tokio runtime; dials until the scheduler is there
//! agent.failed().await;                        // an anyhow::Error, if the agent gives up; safe to cancel
//! agent.detach().await;                        // or drop it: work lives on
//! agent.shut_down(grace).await?;               // stop every attempt, deliver the outcomes, end the supervisor
//! ```
//!
//! Call `shut_down` while the scheduler still serves, so that it hears the outcomes.
