//! `isotach agent`: offers this host to a scheduler.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use isotach_agents::{Agent, Config, Membership, Scheduler, host_name};
use isotach_proto::agent::MOST_MOUNTS;
use isotach_proto::client::Invitation;
use isotach_proto::{Address, host_and_port};

use crate::Usage;
use crate::interrupts::Interrupts;

/// Offer this host's cores and memory, or a Slurm partition, to a scheduler
///
/// Ending the agent leaves its tasks running. Start it again with the same name to take them back.
#[derive(clap::Args)]
pub struct Args {
    /// The state folder of a scheduler on this host
    #[arg(long, env = "ISOTACH_STATE", value_name = "DIR")]
    state: Option<PathBuf>,
    /// Join a scheduler on another host, with what `isotach cluster invite` printed. Others can see
    /// arguments, so prefer the variable
    #[arg(long, env = "ISOTACH_JOIN", hide_env_values = true, value_name = "INVITATION")]
    join: Option<String>,
    /// Where that scheduler and its spares listen [default: as before, or as the invitation says]
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',', value_parser = host_and_port)]
    scheduler: Vec<String>,
    /// The node's name [default: the invitation's, or the host's, or `slurm`]
    #[arg(long, value_parser = isotach_proto::node_name)]
    name: Option<String>,
    /// The pool that the node joins
    #[arg(long, default_value = isotach_workflow::DEFAULT_POOL, value_parser = isotach_proto::node_name)]
    pool: String,
    /// Cores to offer [default: all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    cores: Option<u32>,
    #[command(flatten)]
    equipment: crate::options::equipment::Equipment,
    /// A shared file system that work here needs. While it is not mounted there, or hangs, the node takes no work
    #[arg(long = "mount", value_name = "PATH")]
    mounts: Vec<PathBuf>,
    /// How long a mount may take to answer before it counts as hung
    #[arg(long, value_name = "DURATION", default_value = "20s", value_parser = crate::options::values::parse_positive)]
    mount_timeout: isotach_workflow::Span,
    /// Where outcomes and logs are kept [default: agents/NAME in the state folder; for another host's
    /// scheduler, in /var/lib/isotach for root and ~/.local/state/isotach for others]. With --slurm, the
    /// compute nodes must share it
    #[arg(long, value_name = "DIR")]
    spool: Option<PathBuf>,
    /// Track processes without cgroups, even where the host allows them
    #[arg(long)]
    no_cgroups: bool,
    #[command(flatten)]
    slurm: crate::options::slurm::Options,
}

pub fn run(args: Args) -> Result<ExitCode> {
    if args.mounts.len() > MOST_MOUNTS {
        return Err(Usage(format!("--mount may be given at most {MOST_MOUNTS} times")).into());
    }
    let bridge = args.slurm.slurm.then(|| args.slurm.bridge(&args.pool)).transpose()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (name, spool, scheduler) = runtime.block_on(place(&args))?;
    let host = args.equipment.fit_to(Config::new(scheduler, spool)?);
    let config = Config {
        name,
        pool: args.pool,
        cores: args.cores.unwrap_or(host.cores),
        cgroups: !args.no_cgroups,
        mounts: args.mounts.iter().map(std::path::absolute).collect::<Result<_, _>>()?,
        mount_patience: args.mount_timeout.to_duration(),
        ..host
    };
    let config = bridge.into_iter().fold(config, Config::into_bridge);
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_ansi(false).with_target(false).init();
    runtime.block_on(serve(config))
}

/// The node's name, its spool folder, and the scheduler that it works for.
async fn place(args: &Args) -> Result<(String, PathBuf, Scheduler)> {
    let invitation = args.join.as_deref().map(str::parse::<Invitation>).transpose();
    let invitation = invitation.map_err(|why| Usage(why.into()))?;
    let name = match (&invitation, &args.name) {
        (Some(Invitation { node, .. }), Some(name)) if node != name => {
            return Err(Usage(format!("the invitation is for node {node}, not {name}")).into());
        }
        (Some(invitation), _) => {
            isotach_proto::node_name(&invitation.node).map_err(|why| Usage(why.into()))?
        }
        (None, None) if args.slurm.slurm => crate::options::slurm::NAME.into(),
        (None, name) => name.clone().unwrap_or_else(host_name),
    };
    let spool_in = |folder: &Path| args.spool.clone().unwrap_or_else(|| crate::host::spool(folder, &name));
    if let Some(state) = args.state.as_ref().filter(|_| invitation.is_none() && args.scheduler.is_empty()) {
        return Ok((name.clone(), spool_in(state), Address::of_state(state).into()));
    }
    let spool = spool_in(&crate::host::node_folder());
    if invitation.is_none() && !spool.exists() {
        let text = "name a scheduler on this host with --state DIR or ISOTACH_STATE, or join one on \
                    another with the command that `isotach cluster invite NODE` prints there";
        return Err(Usage(text.into()).into());
    }
    let membership = Membership::open(&spool, invitation, args.scheduler.clone()).await?;
    Ok((args.name.clone().unwrap_or_else(|| membership.node()), spool, Scheduler::Remote(membership)))
}

async fn serve(config: Config) -> Result<ExitCode> {
    let mut interrupts = Interrupts::catch()?;
    let mut agent = Agent::start(config).await?;
    tokio::select! {
        error = agent.failed() => return Err(error),
        _ = interrupts.next() => {}
    }
    agent.detach().await;
    tracing::info!("the agent has stopped; any running tasks carry on");
    Ok(ExitCode::SUCCESS)
}
