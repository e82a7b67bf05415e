//! `isotach status`: the state of things, short enough to read at 03:00.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use isotach_proto::client::{Overview, Pool, Reservation, StatusRequest};
use isotach_workflow::{Time, counted};
use tokio::time::timeout;

use crate::client::{Client, Target, refusal, reply};
use crate::options::place::Place;
use crate::output::wording::{self, clock};
use crate::output::{self, Table, board, one_line};

/// A board that waited longer would show stale news as fresh.
const WATCH_PATIENCE: Duration = Duration::from_secs(10);
const ALARMS_SHOWN: usize = 12;

/// Show cycles, deadlines, what waits and why
///
/// Tasks that share a name and a state are folded into one row: `post[step=6] +40` stands for 41.
#[derive(clap::Args)]
pub struct Args {
    /// Show only this
    #[arg(value_name = "WORKFLOW[/CYCLE[/TASK]]")]
    only: Option<String>,
    /// Show this cycle, also one that ended long ago
    #[arg(long, value_name = "TIME")]
    cycle: Option<Time>,
    /// List this task, all of this name, or this group
    #[arg(long, value_name = "NAME")]
    task: Option<String>,
    /// List every task, deadline and input
    #[arg(long)]
    all: bool,
    /// Keep it up to date until Ctrl-C
    #[arg(long, short, conflicts_with = "json")]
    watch: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args) -> Result<ExitCode> {
    if args.watch {
        let look_briefly = || {
            args.target.with_client(async |client| {
                timeout(WATCH_PATIENCE, look(client, &args))
                    .await
                    .ok()
                    .context("the scheduler does not answer")?
            })
        };
        board::watch(look_briefly)?
    } else if args.json {
        output::json(
            &args.target.with_client(async |client| reply(client.get_status(request(&args)).await))?,
        )?
    } else {
        output::line(args.target.with_client(async |client| look(client, &args).await)?)?
    }
    Ok(ExitCode::SUCCESS)
}

async fn look(client: &mut Client, args: &Args) -> Result<String> {
    let mut parts = reply(client.stream_status(request(args)).await)?;
    let mut tasks = BTreeMap::<String, Table>::new();
    loop {
        let part = parts.message().await.map_err(refusal)?.context("the scheduler's answer is cut short")?;
        match part.overview {
            Some(overview) => return Ok(text(&overview, tasks)),
            None => wording::add_tasks(tasks.entry(part.cycle).or_default(), &part.tasks),
        }
    }
}

fn request(args: &Args) -> StatusRequest {
    let place = Place::of(args.only.as_deref().unwrap_or_default());
    StatusRequest {
        workflow: place.workflow.map(String::from),
        cycle: args.cycle.map(|cycle| cycle.to_string()).or(place.cycle.map(String::from)),
        task: args.task.clone().or(place.name.map(String::from)),
        all: args.all,
        limit: 0,
    }
}

/// `tasks` are by cycle.
fn text(overview: &Overview, mut tasks: BTreeMap<String, Table>) -> String {
    let now = wording::to_second(&overview.now);
    let mut head = vec![match overview.running {
        true => format!("At {now}"),
        false => format!("At {now}\n{}", crate::client::NO_SCHEDULER),
    }];
    let unnumbered =
        overview.alarms.iter().filter(|text| overview.open_alarms.iter().all(|it| it.text != **text));
    head.extend(unnumbered.map(|alarm| format!("ALARM: {}", one_line(alarm))));
    let mut alarms: Vec<_> = overview.open_alarms.iter().collect();
    alarms.sort_by_key(|alarm| (alarm.state != "open", alarm.severity != "critical"));
    head.extend(alarms.iter().take(ALARMS_SHOWN).map(|alarm| wording::alarm(alarm)));
    if alarms.len() > ALARMS_SHOWN {
        head.push(format!(
            "and {}: see `isotach alarms`",
            counted(alarms.len() - ALARMS_SHOWN, "more alarm")
        ));
    }

    let mut sections = vec![head.join("\n")];
    sections.extend(
        overview.cycles.iter().map(|it| wording::cycle_with(it, tasks.remove(&it.id).unwrap_or_default())),
    );
    if overview.cycles_omitted > 0 {
        sections.push(format!("and {}: see --all", counted(overview.cycles_omitted as usize, "more cycle")));
    }
    let idle =
        overview.workflows.iter().filter(|it| overview.cycles.iter().all(|cycle| cycle.workflow != it.name));
    sections.extend(
        idle.map(|workflow| {
            format!("{0}  no cycle to show: `isotach start {0}/now` opens one", workflow.name)
        }),
    );
    sections.push(output::table(&[], 0..0, machine_rows(overview)));
    sections.join("\n\n")
}

fn machine_rows(overview: &Overview) -> Vec<Vec<String>> {
    let row = |label: &str, text: String| vec![label.to_owned(), text];
    let mut rows: Vec<_> = overview.reservations.iter().map(|it| row("reserved", reservation(it))).collect();
    if overview.running {
        let backups = overview.workflows.iter().filter_map(|it| it.backup.as_deref());
        rows.extend(backups.map(|it| row("backup", wording::without_todays_date(it))));
        rows.extend(overview.pools.iter().map(|it| row("pool", pool(it))));
        rows.extend(
            overview
                .nodes_out
                .iter()
                .map(|it| row("node", format!("{} is {}", it.name, super::nodes::state(it)))),
        );
        if overview.pools.is_empty() {
            rows.push(row("nodes", "none has joined: start `isotach agent` on each".into()));
        }
    }
    rows.push(row("jobs", format!("{} running, {} waiting", overview.jobs_running, overview.jobs_waiting)));
    rows
}

fn reservation(it: &Reservation) -> String {
    let amount = isotach_server::reserved_amount(it.nodes, it.cores);
    let until = it.until.as_deref().map_or_else(String::new, |until| format!(" to {}", clock(until)));
    format!("{}: up to {amount} from {}{until}", it.pool, clock(&it.from))
}

fn pool(it: &Pool) -> String {
    let out = if it.nodes_out > 0 { format!(" ({} out)", it.nodes_out) } else { String::new() };
    format!(
        "{}: {}{out}, {} of {} cores in use",
        it.name,
        counted(it.nodes as usize, "node"),
        it.cores_in_use,
        it.cores
    )
}
