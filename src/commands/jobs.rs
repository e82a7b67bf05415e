//! `isotach jobs`: lists jobs.

use std::process::ExitCode;

use anyhow::Result;
use isotach_proto::client::{Job, JobsRequest};
use isotach_workflow::{Request, counted};
use serde::Serialize;

use crate::client::{Target, reply};
use crate::output;
use crate::wording::{elapsed, nodes, span};

/// List jobs, and say why they wait
#[derive(clap::Args)]
pub struct Args {
    /// Only these, ended or not
    #[arg(value_name = "JOB")]
    ids: Vec<u64>,
    /// List ended jobs too
    #[arg(long, short)]
    all: bool,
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
            let page =
                reply(client.list_jobs(JobsRequest { all: args.all, ids: args.ids.clone(), from }).await)?;
            jobs.extend(page.jobs);
            next = page.next;
        }
        if args.json {
            output::json(&Document { jobs })?;
        } else {
            let header = ["JOB", "NAME", "USER", "STATE", "ASKS FOR", "TIME", "LIMIT", "NOTE"];
            output::line(output::table(&header, 5..7, jobs.into_iter().map(row).collect()))?;
        }
        Ok(ExitCode::SUCCESS)
    })
}

fn row(job: Job) -> Vec<String> {
    let attempt = job.attempt.filter(|_| job.state != "waiting");
    let time = attempt.as_ref().map(|it| elapsed(&it.started, it.ended.as_deref()).to_string());
    let fate = attempt.map(|it| match it.outcome {
        Some(outcome) if job.state == "failed" => format!("{outcome} on {}", nodes(&it.nodes)),
        _ => format!("on {}", nodes(&it.nodes)),
    });
    let evictions = (job.evictions > 0).then(|| counted(job.evictions as usize, "eviction"));
    let note: Vec<_> = [job.waiting, fate, evictions].into_iter().flatten().collect();
    let (request, limit) = (Request::from(job.resources.unwrap_or_default()), span(job.time_limit_s));
    let (id, time) = (job.id.to_string(), time.unwrap_or_default());
    vec![id, job.name, job.user, job.state, request.to_string(), time, limit.to_string(), note.join("; ")]
}
