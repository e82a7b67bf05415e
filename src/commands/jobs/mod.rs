//! `isotach jobs`: lists jobs, or shows some in detail.

mod named;

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use isotach_proto::client::{Job, JobArray, JobsRequest};
use isotach_workflow::{Request, Span, counted};
use serde::Serialize;

pub use self::named::{each_job, find, find_single};
use crate::client::{Target, reply};
use crate::output;
use crate::output::wording::{clock, elapsed, nodes, without_todays_date};

/// List jobs, and say why they wait and until when
///
/// An array has one row, and of its elements only those that run are listed.
#[derive(clap::Args)]
pub struct Args {
    /// Show these in detail, ended or not. 12_3 is the element of array 12 with index 3
    #[arg(value_name = "JOB")]
    names: Vec<String>,
    /// List ended jobs too
    #[arg(long, short)]
    all: bool,
    /// List this array's elements, but for those that are still far from their turn
    #[arg(long, value_name = "JOB", conflicts_with = "names")]
    array: Option<u64>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(Serialize)]
struct Document {
    jobs: Vec<Job>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    args.target.with_client(async |client| {
        let (mut jobs, mut next) = (Vec::new(), Some(0));
        while let Some(from) = next {
            let (all, names, array) = (args.all || args.array.is_some(), args.names.clone(), args.array);
            let page =
                reply(client.list_jobs(JobsRequest { all, names, array, from, ..Default::default() }).await)?;
            jobs.extend(page.jobs);
            next = page.next;
        }
        if jobs.iter().any(|job| job.ended.is_none()) {
            args.target.warn_if_stopped();
        }
        if args.json {
            output::json(&Document { jobs })?;
        } else if !args.names.is_empty() {
            output::line(jobs.iter().map(detail).collect::<Vec<_>>().join("\n\n"))?;
        } else {
            jobs.retain(|job| job.element_of.is_none() || job.state == "running" || args.array.is_some());
            let header =
                ["JOB", "NAME", "USER", "STATE", "ASKS FOR", "TIME", "LIMIT", "PLACE", "STARTS", "NOTE"];
            output::line(output::table(&header, 5..8, jobs.iter().map(row).collect()))?;
        }
        Ok(ExitCode::SUCCESS)
    })
}

/// `at about 14:05Z, in 20m`
pub fn expected_start(job: &Job) -> Option<String> {
    let start = job.expected_start.as_ref()?;
    Some(match elapsed(&isotach_server::wall_time().to_string(), Some(start)) {
        Span::ZERO => "at once".into(),
        delay if delay < Span::MINUTE * 2 => format!("at about {}, in {delay}", clock(start)),
        delay => {
            format!("at about {}, in {}", clock(start), Span::MINUTE * ((delay.millis() + 30_000) / 60_000))
        }
    })
}

/// `2 done, 1 running, 97 waiting`
pub fn tally(array: &JobArray) -> String {
    let counts = [
        (array.done, "done"),
        (array.failed, "failed or cancelled"),
        (array.running, "running"),
        (array.waiting, "waiting"),
    ];
    let present = counts.iter().filter(|(count, _)| *count > 0);
    present.map(|(count, state)| format!("{count} {state}")).collect::<Vec<_>>().join(", ")
}

fn state(job: &Job) -> String {
    if job.held && job.state == "waiting" { "held".into() } else { job.state.clone() }
}

fn request(job: &Job) -> String {
    Request::from(job.resources.unwrap_or_default()).to_string()
}

fn row(job: &Job) -> Vec<String> {
    let attempt = job.attempt.as_ref().filter(|_| job.state != "waiting");
    let time = attempt.map(|it| elapsed(&it.started, it.ended.as_deref()).to_string());
    let fate = attempt.map(|it| match &it.outcome {
        Some(outcome) if job.state == "failed" => format!("{outcome} on {}", nodes(&it.nodes)),
        _ => format!("on {}", nodes(&it.nodes)),
    });
    let evictions = (job.evictions > 0).then(|| counted(job.evictions as usize, "eviction"));
    let [reason, remark] = [&job.waiting, &job.note].map(|text| text.as_deref().map(without_todays_date));
    let note: Vec<_> =
        [job.array.as_ref().map(tally), reason, fate, remark, evictions].into_iter().flatten().collect();
    vec![
        job.label() + if job.array.is_some() { "[]" } else { "" },
        job.name.clone(),
        job.user.clone(),
        state(job),
        request(job),
        time.unwrap_or_default(),
        Span::from_secs_f64(job.time_limit_s).to_string(),
        job.position.map(|position| position.to_string()).unwrap_or_default(),
        job.expected_start.as_deref().map(clock).unwrap_or_default(),
        note.join("; "),
    ]
}

fn detail(job: &Job) -> String {
    let (setting, attempt) = (job.setting.clone().unwrap_or_default(), job.attempt.as_ref());
    let any = |text: String| Some(text).filter(|text| !text.is_empty());
    let file =
        |path: &str| (!path.is_empty()).then(|| Path::new(&setting.workdir).join(path).display().to_string());
    let tasks = format!(
        "{}, up to {} on a node, with {} each",
        setting.tasks,
        setting.tasks_per_node,
        counted(setting.cores_per_task as usize, "core")
    );
    let limit = |most| format!(", {most} at once");
    let facts = [
        ("state", Some(state(job))),
        ("because", job.waiting.as_deref().map(without_todays_date)),
        ("note", job.note.as_deref().map(without_todays_date)),
        ("place in queue", job.position.map(|position| position.to_string())),
        ("expected start", expected_start(job)),
        ("waits for", any(job.awaits.join(", ")).filter(|_| job.awaits.len() > 1 && job.ended.is_none())),
        ("not before", job.not_before.as_deref().map(clock)),
        (
            "indices",
            job.array.as_ref().map(|it| it.indices.clone() + &it.at_once.map(limit).unwrap_or_default()),
        ),
        ("elements", job.array.as_ref().map(tally)),
        ("number", job.element_of.map(|_| job.id.to_string())),
        ("user", Some(job.user.clone())),
        ("project", job.project.clone()),
        ("asks for", Some(request(job))),
        ("features", any(job.features.join(", "))),
        (
            "counted",
            any(Vec::from_iter(job.counts.iter().map(|(name, count)| format!("{name}={count}"))).join(", ")),
        ),
        ("tasks", Some(tasks).filter(|_| setting.tasks > 0)),
        ("time limit", Some(Span::from_secs_f64(job.time_limit_s).to_string())),
        ("preemptible", Some(job.preemptible.clone())),
        ("pool", job.pool.clone()),
        ("booking", job.booking.clone()),
        ("runs", any(setting.command.clone())),
        ("folder", any(setting.workdir.clone())),
        ("output", file(&setting.output)),
        ("errors", file(&setting.error)),
        ("submitted", Some(clock(&job.submitted))),
        ("started", attempt.map(|it| format!("{} on {}", clock(&it.started), nodes(&it.nodes)))),
        (
            "tries",
            attempt
                .filter(|it| it.try_number > 1)
                .map(|it| format!("{}, with {}", it.try_number, counted(job.evictions as usize, "eviction"))),
        ),
        ("ran for", attempt.map(|it| elapsed(&it.started, it.ended.as_deref()).to_string())),
        ("outcome", attempt.and_then(|it| it.outcome.clone())),
        ("ended", job.ended.as_deref().map(clock)),
    ];
    let rows = facts.into_iter().filter_map(|(what, fact)| Some(vec![format!("  {what}"), fact?]));
    format!(
        "job {}  {}\n{}",
        job.label(),
        output::one_line(&job.name),
        output::table(&[], 0..0, rows.collect())
    )
}
