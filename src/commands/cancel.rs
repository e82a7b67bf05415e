//! `isotach cancel`: ends jobs.

use std::process::ExitCode;

use anyhow::Result;
use isotach_proto::client::CancelRequest;

use crate::client::{Target, reply};
use crate::output;

/// Cancel jobs
///
/// A running job gets SIGTERM, and SIGKILL after its grace.
#[derive(clap::Args)]
pub struct Args {
    #[arg(required = true, value_name = "JOB")]
    jobs: Vec<u64>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args) -> Result<ExitCode> {
    args.target.with_client(async |client| {
        let mut cancelled = Vec::new();
        for &id in &args.jobs {
            match reply(client.cancel(CancelRequest { id }).await) {
                Ok(_) => cancelled.push(id),
                Err(error) => output::warn(format_args!("error: {error}")),
            }
        }
        if args.json {
            output::json(&serde_json::json!({ "cancelled": cancelled }))?;
        } else {
            cancelled.iter().try_for_each(|id| output::line(format_args!("cancelled job {id}")))?;
        }
        Ok(ExitCode::from(u8::from(cancelled.len() < args.jobs.len())))
    })
}
