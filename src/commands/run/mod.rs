//! `isotach run`: one cycle on this host, with the scheduler and an agent in this process.

mod bridges;
mod progress;
mod report;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use isotach_engine::{Command, TaskState};
use isotach_proto::client::{Cycle, StatusRequest};
use isotach_server::{Api, Config, Follower, Mode, wall_time};
use isotach_workflow::{Time, Workflow, load_neighbours, quoted};
use tokio::time::timeout;

use self::bridges::Bridges;
use self::progress::Progress;
use self::report::{Ending, Report};
use crate::host::{self, Host};
use crate::interrupts::Interrupts;
use crate::output::{self, wording};
use crate::{Usage, environment};

/// How often the cycle is looked at while things happen, and while nothing does.
const BUSY_LOOK: Duration = Duration::from_millis(250);
const QUIET_LOOK: Duration = Duration::from_secs(2);

/// Run one cycle, here or on Slurm, until its tasks have ended
///
/// Exits 0 if the cycle is done on time, even if degraded, 3 if it is done but late, and 1 if it fails.
#[derive(clap::Args)]
pub struct Args {
    /// The workflow file
    file: PathBuf,
    /// The cycle [default: the latest scheduled one or, without `cycles`, the present second]
    #[arg(long, value_name = "TIME")]
    cycle: Option<Time>,
    /// Keep the state here, so that the same command resumes and later cycles follow on
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Cores to use [default: all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    cores: Option<u32>,
    #[command(flatten)]
    equipment: crate::options::equipment::Equipment,
    /// Waive needs on earlier cycles
    #[arg(long)]
    cold_start: bool,
    #[command(flatten)]
    site: crate::options::site::SiteOption,
    /// Print one JSON document at the end, and nothing before
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    slurm: crate::options::slurm::Options,
}

/// The cycle that is being run.
struct Run {
    api: Api,
    workflow: Arc<str>,
    time: Time,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let workflow = super::check::load(&args.file)?;
    let time = choose_cycle(&workflow, args.cycle)?;
    let bridges = Bridges::open(&args.slurm, &workflow, time)?;
    let (state, scratch) = match &args.state {
        Some(state) => (state.clone(), None),
        None => {
            let scratch = tempfile::TempDir::with_prefix("isotach-").context("cannot make a state folder")?;
            (scratch.path().to_owned(), Some(scratch))
        }
    };
    let ending = host::runtime()?.block_on(run_cycle(&args, workflow, time, &state, &bridges));
    if scratch.is_some() && ending.as_ref().map_or(true, |ending| ending.is_done()) {
        bridges.folders(&state).for_each(|folder| _ = std::fs::remove_dir_all(folder));
    }
    let ending = ending?;
    if !ending.is_done() {
        let _ = scratch.map(tempfile::TempDir::keep);
        output::warn(format_args!("\nTo carry on from here: {}", command_to_resume(&args, time, &state)));
        if args.slurm.slurm && args.state.is_none() {
            let folders = bridges.folders(&state).chain([state.clone()]);
            let words: Vec<_> = folders.map(|it| quoted(&it.to_string_lossy()).to_string()).collect();
            output::warn(format_args!("To give it up: rm -r {}", words.join(" ")));
        }
    }
    Ok(ending.exit_code())
}

fn choose_cycle(workflow: &Workflow, asked: Option<Time>) -> Result<Time, Usage> {
    let now = wall_time().whole_second();
    match (&workflow.cycles, asked) {
        (Some(schedule), Some(time)) if !schedule.contains(time) => {
            output::warn(format_args!("warning: {time} is not one of {}'s scheduled cycles", workflow.name));
            Ok(time)
        }
        (_, Some(time)) => Ok(time),
        (None, None) => Ok(now),
        (Some(schedule), None) => schedule.at_or_before(now).ok_or_else(|| {
            let first = schedule.after(now).map_or_else(|| "TIME".into(), |first| first.compact());
            Usage(format!("no cycle of {} is due yet: name one, as in --cycle {first}", workflow.name))
        }),
    }
}

async fn run_cycle(
    args: &Args,
    workflow: Workflow,
    time: Time,
    state: &Path,
    bridges: &Bridges,
) -> Result<Ending> {
    let mut interrupts = Interrupts::catch()?;
    if args.slurm.slurm {
        interrupts.catch_hangup()?;
    }
    let name = workflow.name.clone();
    let workflows = load_neighbours(&workflow).into_iter().chain([workflow]).map(Arc::new).collect();
    let config = Config {
        mode: Mode::OneCycle { workflow: name.clone(), time },
        site: args.site.load()?,
        task_env: Some(environment::variables().into_iter().collect()),
        ..Config::new(state.into(), workflows)
    };
    let agents = match args.slurm.slurm {
        true => bridges.agents(state, &args.file)?,
        false => vec![args.equipment.fit_to(host::local_agent(state, args.cores)?)],
    };
    let joining = agents.len();
    let mut host = Host::start(config, agents).await?;
    let run = Run { api: host.api(), workflow: name, time };
    let mut journal = run.api.follower(Some(0));
    let mut progress = Progress::new(format!("{}/{}/", run.workflow, time.compact()), args.json);

    let ending = tokio::select! {
        ending = run.watch(joining, args.cold_start, &mut journal, &mut progress) => ending,
        code = interrupts.next() => Ok(Ending::Interrupted(code)),
        error = host.failed() => Err(error),
    };
    progress.tell(&journal.take());
    drop(progress);
    if let Ok(Ending::Interrupted(_)) = ending {
        output::warn("stopping the running tasks; interrupt again to kill them at once");
    }
    // The report reads logs through the agent, so it is gathered before the halt, which comes whatever happens.
    let report = async { Report::gather(&run, ending?, args.json).await }.await;
    let halted = host.halt(&mut interrupts).await;
    let report = report?;
    halted?;
    report.print(
        args.json,
        args.slurm.slurm,
        Some(state).filter(|_| args.state.is_some() || !report.ending.is_done()),
    );
    Ok(report.ending)
}

impl Run {
    async fn watch(
        &self,
        mut joining: usize,
        cold_start: bool,
        journal: &mut Follower,
        progress: &mut Progress,
    ) -> Result<Ending> {
        // The agent first tells what became of the work that an earlier run left.
        let mut joined = self.api.follower(Some(0));
        while joining > 0 {
            let news = joined.next().await;
            joining = joining.saturating_sub(news.iter().filter(|it| it.kind == "node_joined").count());
        }
        self.api
            .command(Command::StartCycle { workflow: self.workflow.clone(), time: self.time, cold_start })
            .await?;

        let mut is_quiet = false;
        loop {
            let cycle = self.look(false, u32::MAX).await?;
            if let Some(ending) = ending_of(&cycle) {
                return Ok(ending);
            }
            progress.tell(&journal.take());
            progress.update(&cycle, is_quiet);

            let (looked, mut patience) = (Instant::now(), if is_quiet { QUIET_LOOK } else { BUSY_LOOK });
            is_quiet = true;
            while let Ok(news) = timeout(patience.saturating_sub(looked.elapsed()), journal.next()).await {
                progress.tell(&news);
                (is_quiet, patience) = (false, BUSY_LOOK);
                let is_decisive = news.iter().any(|it| ["cycle_ended", "cycle_stalled"].contains(&&*it.kind));
                if is_decisive || looked.elapsed() >= patience {
                    break;
                }
            }
        }
    }

    async fn look(&self, all: bool, limit: u32) -> Result<Cycle> {
        let (workflow, cycle) = (Some(self.workflow.to_string()), Some(self.time.to_string()));
        let overview = self.api.status(StatusRequest { workflow, cycle, task: None, all, limit }).await?;
        overview.cycles.into_iter().next().context("the cycle has not opened")
    }
}

/// `None` while it is worth waiting.
fn ending_of(cycle: &Cycle) -> Option<Ending> {
    let waits = || cycle.tasks.iter().filter_map(|task| task.waiting.as_ref()).map(|wait| &*wait.kind);
    // No bigger node will ever join this scheduler.
    let is_oversized = wording::count(cycle, TaskState::Running) == 0
        && waits().any(|kind| kind == "never_fits")
        && waits().all(|kind| ["never_fits", "needs"].contains(&kind));
    match &*cycle.state {
        "done" if cycle.late => Some(Ending::Late),
        "done" => Some(Ending::OnTime),
        "stalled" | "expired" => Some(Ending::Failed),
        _ => is_oversized.then_some(Ending::Failed),
    }
}

fn command_to_resume(args: &Args, time: Time, state: &Path) -> String {
    let (file, state) = (quoted(&args.file.to_string_lossy()), quoted(&state.to_string_lossy()));
    let options = [
        args.cores.map_or_else(String::new, |cores| format!(" --cores {cores}")),
        args.equipment.spelled(),
        if args.cold_start { " --cold-start" } else { "" }.into(),
        args.site.spelled(),
        args.slurm.spelled(),
    ];
    format!("isotach run {file} --cycle {} --state {state}{}", time.compact(), options.concat())
}
