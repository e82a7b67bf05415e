//! `isotach serve`: the scheduler.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use isotach_engine::{Eviction, Policy};
use isotach_proto::client::Happening;
use isotach_server::{Cluster, Config, JobDefaults, Retention, file_errors};
use isotach_workflow::{Counts, Span, Workflow, counted};

use crate::Usage;
use crate::host::{self, Host};
use crate::interrupts::Interrupts;
use crate::options::site::{SiteOption, load_group};
use crate::options::values::parse_positive;
use crate::output::{self, wording};

/// So that a late heartbeat or two kills nothing.
const HEARTBEATS_A_LEASE: i64 = 4;

/// Run the scheduler
///
/// Ending it leaves running work alone: the next start on the same state takes that work back.
#[derive(clap::Args)]
pub struct Args {
    /// The folder of the workflows to run. Without it, only jobs run
    folder: Option<PathBuf>,
    /// Where the scheduler keeps its state. It should be on a local disk
    #[arg(long, env = "ISOTACH_STATE", value_name = "DIR")]
    state: PathBuf,
    #[command(flatten)]
    http: crate::options::listen::ListenOptions,
    /// Take agents and commands from other hosts here, over TLS
    #[arg(long, value_name = "HOST:PORT", value_parser = isotach_proto::host_and_port)]
    cluster: Option<String>,
    /// How long a node's certificate lasts. It is renewed after a third of that
    #[arg(long, value_name = "DURATION", default_value = "90d", value_parser = parse_positive)]
    certificate_lifetime: Span,
    /// Also be a node, with this many cores
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    cores: Option<u32>,
    #[command(flatten)]
    equipment: crate::options::equipment::Equipment,
    /// A file that describes the pools, so that work can move between them
    #[arg(long, value_name = "FILE")]
    pools: Option<PathBuf>,
    /// How nodes are shared between cycles and jobs. A plain queue, such as `easy`, still protects the cycles
    #[arg(long, default_value = "isotach", ignore_case = true)]
    #[arg(value_parser = clap::builder::PossibleValuesParser::new(Policy::NAMES))]
    policy: String,
    /// The time limit of a job that gives none
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = parse_positive)]
    default_time: Span,
    /// The longest time limit that a job may have
    #[arg(long, value_name = "DURATION", default_value = "7d", value_parser = parse_positive)]
    max_time: Span,
    /// For a job that does not say: none, requeue or checkpoint
    #[arg(long, value_name = "KIND", default_value = "none")]
    default_preemptible: Eviction,
    /// From the signal to the kill, for a job that does not say
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_positive)]
    default_grace: Span,
    /// How many there are of a resource that tasks and jobs share across all nodes, such as matlab=4 for licences
    #[arg(long = "count", value_name = "NAME=N", value_delimiter = ',', value_parser = isotach_workflow::parse_count)]
    counts: Vec<(String, u32)>,
    /// The folder of application templates, which `isotach submit --template` runs
    #[arg(long, value_name = "DIR", value_parser = parse_folder)]
    templates: Option<PathBuf>,
    /// How often agents report. A node that misses three reports is silent
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = parse_positive)]
    heartbeat: Span,
    /// How often a busy node and its attempts are measured. An idle one is measured a sixth as often
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = parse_positive)]
    measure_every: Span,
    /// Count every job as the memory that it asked for, even where it can be evicted and uses less
    #[arg(long)]
    pack_by_requests: bool,
    /// How long a node is silent before it is lost
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = parse_positive)]
    lost_after: Span,
    /// A shell script that makes sure that the lost node $ISOTACH_NODE runs nothing, as by switching it off, and
    /// then exits 0. The node's work is then tried elsewhere
    #[arg(long, value_name = "SCRIPT", value_parser = parse_script)]
    fence_command: Option<String>,
    /// Have each node kill its work when it has not reached the scheduler for this long, so that the work can be
    /// tried elsewhere. An outage of the scheduler that lasts as long kills all running work
    #[arg(long, value_name = "DURATION", value_parser = parse_positive)]
    lease: Option<Span>,
    #[command(flatten)]
    site: SiteOption,
    /// How long the records of cycles and jobs are kept after they have ended
    #[arg(long, value_name = "DURATION", default_value = "366d", value_parser = parse_positive)]
    keep_history: Span,
    /// While the state is larger than this, the oldest history goes sooner
    #[arg(long, value_name = "SIZE", default_value = "4GiB", value_parser = isotach_workflow::parse_memory_mib)]
    max_history: u32,
    /// Write the log as one JSON object a line
    #[arg(long)]
    log_json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    args.check()?;
    host::return_large_blocks();
    let config = args.config()?;
    host::runtime()?.block_on(serve(&args, config))
}

impl Args {
    /// What the parser cannot tell from one option alone.
    fn check(&self) -> Result<(), Usage> {
        let shortest = self.heartbeat * HEARTBEATS_A_LEASE;
        if self.lease.is_some_and(|lease| lease < shortest) {
            let why =
                format!("--lease must last at least {HEARTBEATS_A_LEASE} heartbeats, which is {shortest}");
            return Err(Usage(why));
        }
        if self.cores.is_none() && !self.equipment.spelled().is_empty() {
            return Err(Usage(
                "--memory, --gpus and --feature describe this host as a node: add --cores".into(),
            ));
        }
        Ok(())
    }

    /// Reads the files that the options name.
    fn config(&self) -> Result<Config, Usage> {
        let (workflows, alarms) = self.folder.as_deref().map(load).transpose()?.unwrap_or_default();
        let certificate_lifetime = self.certificate_lifetime;
        let mut config = Config {
            jobs: JobDefaults {
                time_limit: self.default_time.min(self.max_time),
                eviction: self.default_preemptible,
                grace: self.default_grace,
            },
            heartbeat: self.heartbeat.to_duration(),
            measure_every: self.measure_every.to_duration(),
            fence_command: self.fence_command.clone(),
            alarms,
            templates: self.templates.clone(),
            folder: self.folder.as_deref().and_then(|folder| folder.canonicalize().ok()),
            site: self.site.load()?,
            cluster: self.cluster.clone().map(|listen| Cluster { listen, certificate_lifetime }),
            history: Some(Retention { age: self.keep_history, size_mib: self.max_history }),
            ..Config::new(self.state.clone(), workflows)
        };
        let engine = &mut config.engine;
        engine.policy = Policy::named(&self.policy).map_err(Usage)?.protecting_cycles();
        engine.max_job_time = self.max_time;
        engine.lost_after = self.lost_after;
        engine.lease = self.lease;
        engine.group = Arc::new(self.pools.as_deref().map(load_group).transpose()?.unwrap_or_default());
        engine.packs_by_estimates = !self.pack_by_requests;
        let counts = Counts::new(self.counts.clone());
        engine.counts = Some(counts.map_err(|error| Usage(format!("--count: {error}")))?);
        Ok(config)
    }
}

async fn serve(args: &Args, config: Config) -> Result<ExitCode> {
    let mut interrupts = Interrupts::catch()?;
    let listener = args.http.bind()?;
    let agent = args.cores.map(|cores| host::local_agent(&args.state, Some(cores))).transpose()?;
    let agent = agent.map(|host| args.equipment.fit_to(host));
    let broken_folder = args.folder.as_deref().filter(|_| !config.alarms.is_empty());
    let mut host = Host::start(config, agent).await?;
    host::allow_many_connections()?;
    let api = host.api();
    let mut journal = api.follower(Some(0));
    // Only now is it known whether the store has earlier versions of files that do not load.
    let overview = api.status(Default::default()).await?;
    let serving = match (overview.workflows.len(), broken_folder) {
        (0, Some(folder)) => {
            host.leave().await?;
            return Err(Usage(format!("no workflow could be loaded from {}", folder.display())).into());
        }
        (0, None) => "jobs only, with no workflows".into(),
        (count, _) => counted(count, "workflow"),
    };
    output::warn(format_args!(
        "serving {serving}; commands find it with ISOTACH_STATE={}",
        std::path::absolute(&args.state)?.display()
    ));
    if let Some(address) = api.cluster_address() {
        output::warn(format_args!(
            "other hosts connect to {address}; `isotach cluster invite NODE` joins one"
        ));
    }
    for alarm in overview.alarms {
        output::warn(format_args!("alarm: {alarm}"));
    }
    let mut portal = None;
    if let Some(listener) = listener {
        let url = listener.url().to_string();
        portal = Some(listener.serve(api).await?);
        output::warn(format_args!(
            "listening on {url}\n`isotach portal` prints a link that signs you in there"
        ));
    }

    loop {
        tokio::select! {
            happenings = journal.next() => log(&happenings, args.log_json),
            error = host.failed() => return Err(error.context("the scheduler has stopped; running work carries on")),
            _ = interrupts.next() => break,
        }
    }
    drop(portal);
    host.leave().await?;
    log(&journal.take(), args.log_json);
    output::warn("stopped; running work carries on, and the next start takes it back");
    Ok(ExitCode::SUCCESS)
}

/// The workflows that load, and an alarm for each file that has errors.
fn load(folder: &Path) -> Result<(Vec<Arc<Workflow>>, Vec<String>), Usage> {
    if folder.is_file() {
        return Err(Usage(format!("{} is a file: give `serve` the folder that it is in", folder.display())));
    }
    let found = isotach_server::load_as_authors(folder);
    output::problems(&found.problems);
    Ok((found.workflows.into_iter().map(Arc::new).collect(), file_errors(&found.problems)))
}

/// A log that cannot be written is no reason to stop scheduling.
fn log(happenings: &[Happening], as_json: bool) {
    let line = |happening| match as_json {
        true => serde_json::json!(happening).to_string(),
        false => wording::happening(happening, ""),
    };
    if !happenings.is_empty() {
        let _ = output::line(happenings.iter().map(line).collect::<Vec<_>>().join("\n"));
    }
}

fn parse_folder(path: &str) -> std::io::Result<PathBuf> {
    std::fs::read_dir(path).and_then(|_| std::path::absolute(path))
}

/// An empty script, as an unset variable gives, would succeed without fencing anything.
fn parse_script(text: &str) -> Result<String, String> {
    if text.trim().is_empty() { Err("it is empty".into()) } else { Ok(text.into()) }
}
