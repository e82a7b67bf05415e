//! The node agent and its supervisor.
//!
//! ```text
//! scheduler <-- gRPC --> agent <-- Unix socket --> supervisor --> process trees
//!                                                      ^---- `isotach event`, `isotach meter`
//! ```
//!
//! The [`Agent`] only relays, and may be killed at any moment. The [`supervisor`] is a process of its
//! own that outlives it. What to launch, stop, report and forget is decided in the [`ledger`], which does no IO.
//!
//! ```text
//! let mut config = Config::new(Address::of_state(state), state.join("agents/local"))?;
//! config.cores = 4;
//! let agent = Agent::start(config).await?;
//! // ... and while the scheduler still serves, so that it hears the outcomes:
//! agent.shut_down(grace).await?;
//! ```

pub mod accounts;
mod agent;
pub mod bridge;
mod clock;
mod config;
mod gauges;
mod journal;
pub mod ledger;
mod logs;
mod marks;
mod membership;
pub mod mpi;
mod own_files;
pub mod remote;
pub mod script;
mod signals;
mod slurm;
mod spool;
pub mod supervisor;
mod wire;

pub use accounts::Account;
pub use agent::{Agent, Redial};
pub use config::{Config, Scheduler, host_name};
pub use logs::read_log;
pub use membership::Membership;
pub use signals::{signal_name, signal_number};
pub use slurm::Slurm;
pub use supervisor::Support;
