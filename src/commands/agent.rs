//! `isotach agent`: offers this host to a scheduler.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use isotach_agents::{Agent, Config, host_name};
use isotach_proto::Address;
use tokio::signal::unix::{SignalKind, signal};

/// Offer this host's cores and memory to a scheduler
///
/// Ending the agent leaves its tasks running. Start it again with the same name to take them back.
#[derive(clap::Args)]
pub struct Args {
    /// The scheduler's state folder
    #[arg(long, env = "ISOTACH_STATE", value_name = "DIR")]
    state: PathBuf,
    /// The node's name [default: the host's]
    #[arg(long, value_parser = parse_name)]
    name: Option<String>,
    /// The pool that the node joins
    #[arg(long, default_value = "default", value_parser = parse_name)]
    pool: String,
    /// Cores to offer [default: all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    cores: Option<u32>,
    /// Memory to offer, such as 64G [default: all]
    #[arg(long, value_name = "SIZE", value_parser = isotach_workflow::parse_memory_mib)]
    memory: Option<u32>,
    /// GPUs to offer
    #[arg(long, value_name = "N", default_value_t = 0)]
    gpus: u32,
    /// Where outcomes and logs are kept [default: agents/NAME in the state folder]
    #[arg(long, value_name = "DIR")]
    spool: Option<PathBuf>,
    /// Track processes without cgroups, even where the host allows them
    #[arg(long)]
    no_cgroups: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let name = args.name.unwrap_or_else(host_name);
    let spool = args.spool.unwrap_or_else(|| crate::host::spool(&args.state, &name));
    let host = Config::new(Address::of_state(&args.state), spool)?;
    let config = Config {
        name,
        pool: args.pool,
        cores: args.cores.unwrap_or(host.cores),
        memory_mib: args.memory.map_or(host.memory_mib, u64::from),
        gpus: args.gpus,
        cgroups: !args.no_cgroups,
        ..host
    };
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_ansi(false).with_target(false).init();
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(serve(config))
}

async fn serve(config: Config) -> Result<ExitCode> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut agent = Agent::start(config).await?;
    tokio::select! {
        error = agent.failed() => return Err(error),
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    agent.detach().await;
    tracing::info!("the agent has stopped; any running tasks carry on");
    Ok(ExitCode::SUCCESS)
}

/// A name goes into host lists, and names the default spool folder.
fn parse_name(name: &str) -> Result<String, &'static str> {
    let fits = name.len() <= 253 && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    if fits && name.starts_with(char::is_alphanumeric) {
        Ok(name.into())
    } else {
        Err("a name starts with a letter or digit, and holds up to 253 of those, `-`, `_` and `.`")
    }
}
