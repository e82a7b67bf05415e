//! `isotach stats`: the CPU and memory of a job or task over time.

use std::process::ExitCode;

use anyhow::Result;
use isotach_proto::client::{AttemptStats, StatsRequest};
use isotach_web::amounts::mib;

use super::jobs;
use crate::client::{Target, reply};
use crate::output;
use crate::output::sparklines::series;
use crate::output::wording::{clock, elapsed};

/// Show the CPU and memory that a job or task has used
#[derive(clap::Args)]
pub struct Args {
    /// A job's id, an attempt's id, or `[workflow/[cycle/]]task`
    of: String,
    /// Print one JSON document, with every point
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let request = StatsRequest { of: args.of.clone() };
    let stats = args.target.with_machines(async |client| reply(client.get_stats(request).await))?;
    if stats.attempts.is_empty() {
        args.target.with_client(async |client| jobs::find_single(client, &args.of).await)?;
    }
    if args.json {
        output::json(&stats)?;
    } else if stats.attempts.is_empty() {
        output::line(format_args!("job {} has not started", args.of))?;
    } else {
        output::line(stats.attempts.iter().map(describe).collect::<Vec<_>>().join("\n\n"))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(stats: &AttemptStats) -> String {
    let AttemptStats { owner, attempt, node, started, ended, points, .. } = stats;
    let (verb, length) =
        (if ended.is_some() { "ran" } else { "has run" }, elapsed(started, ended.as_deref()));
    let head = format!("{owner}, attempt {attempt}: {verb} on {node} for {length} from {}", clock(started));
    let Some(mean_cores) = stats.mean_cores else {
        return head
            + if ended.is_some() {
                "\nit ended before it was measured"
            } else {
                "\nit has not been measured yet"
            };
    };
    let cores = points.iter().map(|point| point.cores.into());
    let mut cores = series("cores", cores, stats.asked_cores.unwrap_or(1).into(), |it| format!("{it:.2}"));
    cores[2] += &format!(", {mean_cores:.2} on average");
    cores[2].extend(stats.asked_cores.map(|asked| format!("; asked for {asked}")));
    let memory = points.iter().map(|point| point.memory_mib.into());
    let mut memory =
        series("memory", memory, stats.asked_memory_mib.unwrap_or(1).into(), |it| mib(it as u64));
    memory[2].extend(stats.asked_memory_mib.map(|asked| format!("; asked for {}", mib(asked))));
    memory[2].extend(stats.expected_memory_mib.map(|expected| format!("; counted as {}", mib(expected))));
    format!("{head}\n{}", output::table(&[], 0..0, vec![cores, memory]))
}
