//! `isotach gaps`: what could start now, and for how long.

use std::process::ExitCode;

use anyhow::Result;
use isotach_proto::client::{Gap, GapsRequest};
use isotach_workflow::{DEFAULT_POOL, Span, counted};

use crate::client::{Target, reply};
use crate::output;
use crate::output::wording::clock;

/// Show what could start now, and for how long
///
/// A job of this size and time limit delays no cycle, booking or waiting job.
#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let list = args.target.with_client(async |client| reply(client.list_gaps(GapsRequest {}).await))?;
    let header = ["POOL", "FREE", "UNTIL", "SUBMIT WITH"];
    match (args.json, list.gaps.is_empty()) {
        (true, _) => output::json(&list)?,
        (_, true) => output::line("nothing could start now")?,
        _ => output::line(output::table(&header, 0..0, list.gaps.into_iter().map(row).collect()))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn row(gap: Gap) -> Vec<String> {
    let (count, unit) = if gap.nodes > 0 { (gap.nodes, "node") } else { (gap.cores, "core") };
    let limit = match Span::from_secs_f64(gap.time_limit_s) {
        // So that it still fits by the time that it is typed.
        limit if gap.until.is_some() && limit >= Span::MINUTE * 5 => {
            Span::MINUTE * (limit.millis() / 60_000 - 1)
        }
        limit => limit,
    };
    let pool = if gap.pool == DEFAULT_POOL { String::new() } else { format!("--pool {} ", gap.pool) };
    let until = gap.until.as_deref().map_or_else(|| "further notice".into(), clock);
    vec![gap.pool, counted(count as usize, unit), until, format!("{pool}--{unit}s {count} --time {limit}")]
}
