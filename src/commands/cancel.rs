//! `isotach cancel`: ends jobs.

use std::process::ExitCode;

use anyhow::Result;
use isotach_proto::client::CancelRequest;

use super::jobs::each_job;
use crate::client::{Target, reply};
use crate::output::{self, wording::without_todays_date};

/// Cancel jobs
///
/// A running job gets SIGTERM, and SIGKILL after its grace.
#[derive(clap::Args)]
pub struct Args {
    /// A job, a whole array, or one element of it, as in 12_3
    #[arg(required = true, value_name = "JOB")]
    jobs: Vec<String>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args) -> Result<ExitCode> {
    each_job(&args.target, &args.jobs, "cancelled", args.json, async |client, job| {
        reply(client.cancel(CancelRequest { id: job.id }).await)?;
        if let Some(silence) = job.attempt.as_ref().and_then(|attempt| attempt.silence.as_deref()) {
            let (job, silence) = (job.label(), without_todays_date(silence));
            output::warn(format_args!(
                "warning: {silence}, so job {job} may run on until it returns or is fenced"
            ));
        }
        Ok(())
    })
}
