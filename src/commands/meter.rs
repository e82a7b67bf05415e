//! `isotach meter`, for a task's script.

use std::process::ExitCode;

/// From a running task: say how far one of its meters has come
#[derive(clap::Args)]
pub struct Args {
    /// A name under the task's `meters`
    name: String,
    /// A whole number; 006 means 6
    #[arg(allow_negative_numbers = true)]
    value: i64,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    isotach_agents::script::meter(&args.name, args.value)?;
    Ok(ExitCode::SUCCESS)
}
