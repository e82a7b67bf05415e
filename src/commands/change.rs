//! `isotach change`: alters jobs that wait.

use std::process::ExitCode;

use anyhow::Result;
use isotach_engine::Eviction;
use isotach_proto::client::JobChange;
use isotach_workflow::{Span, Time, parse_memory_mib};

use super::jobs;
use crate::client::{Target, reply, with_reason};

/// Change jobs that wait
///
/// For an array, this changes all of it that has not started. A job that asks for more than before begins its
/// wait afresh.
#[derive(clap::Args)]
pub struct Args {
    /// A job, a whole array, or one element of it, as in 12_3
    #[arg(required = true, value_name = "JOB")]
    jobs: Vec<String>,
    /// The time limit
    #[arg(long, value_name = "DURATION")]
    time: Option<Span>,
    /// A new number of nodes. Each keeps its cores, and has no more tasks than before
    #[arg(long, value_name = "N")]
    nodes: Option<u32>,
    /// Cores on each node, which it then shares
    #[arg(long, value_name = "N")]
    cores: Option<u32>,
    /// Memory on each node, such as 4G
    #[arg(long, value_name = "SIZE", value_parser = parse_memory_mib)]
    memory: Option<u32>,
    /// GPUs on each node
    #[arg(long, value_name = "N")]
    gpus: Option<u32>,
    /// none, requeue or checkpoint
    #[arg(long, value_name = "KIND")]
    preemptible: Option<Eviction>,
    /// A new name
    #[arg(long)]
    name: Option<String>,
    /// Another pool
    #[arg(long)]
    pool: Option<String>,
    /// Start no sooner than a time in UTC, `now`, or a delay such as +2h
    #[arg(long, value_name = "TIME", value_parser = crate::options::values::parse_time)]
    begin: Option<Time>,
    /// In place of its dependencies. An empty list removes them
    #[arg(long, value_name = "LIST")]
    dependency: Option<String>,
    /// How many of an array's elements may run at once
    #[arg(long, value_name = "N")]
    at_once: Option<u32>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let change = JobChange {
        name: args.name,
        time_limit_s: args.time.map(Span::as_secs_f64),
        nodes: args.nodes,
        cores: args.cores,
        memory_mib: args.memory,
        gpus: args.gpus,
        pool: args.pool,
        preemptible: args.preemptible.map(|kind| kind.name().into()),
        begin: args.begin.map(|time| time.to_string()),
        dependency: args.dependency,
        at_once: args.at_once,
        ..JobChange::default()
    };
    send(&args.target, &args.jobs, change, "", "changed", args.json)
}

pub fn send(
    target: &Target,
    names: &[String],
    change: JobChange,
    reason: &str,
    done: &str,
    json: bool,
) -> Result<ExitCode> {
    jobs::each_job(target, names, done, json, async |client, job| {
        reply(client.change_job(with_reason(JobChange { id: job.id, ..change.clone() }, reason)).await)
            .map(drop)
    })
}
