//! `isotach event`, for a task's script.

use std::process::ExitCode;

/// From a running task: set one of its events
#[derive(clap::Args)]
pub struct Args {
    /// A name under the task's `events`
    name: String,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    isotach_agents::script::event(&args.name)?;
    Ok(ExitCode::SUCCESS)
}
