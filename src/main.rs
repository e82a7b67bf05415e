//! The `isotach` command line: parse, call, print.

mod client;
mod commands;
mod environment;
mod help;
mod host;
mod interrupts;
mod options;
mod output;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{FromArgMatches, Parser, Subcommand};

/// A deadline-aware scheduler for numerical weather prediction
#[derive(Parser)]
#[command(name = "isotach", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

/// Marks an error as the fault of a file or an argument, which exits 2 as clap's own errors do.
#[derive(Debug)]
pub struct Usage(pub String);

impl Usage {
    pub fn of_problems(problems: &isotach_workflow::Problems) -> Usage {
        Usage(problems.to_string().trim_start_matches("error: ").into())
    }
}

impl std::fmt::Display for Usage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

/// Agents link other names to this binary, each of which stands for one command.
fn arguments() -> Vec<OsString> {
    let mut words: Vec<_> = std::env::args_os().collect();
    let command = match words.first().and_then(|word| word.to_str()?.rsplit('/').next()) {
        Some(isotach_agents::mpi::RSH) => "rsh",
        Some("srun") => "srun",
        _ => return words,
    };
    words.splice(..1, ["isotach".into(), command.into()]);
    words
}

fn parse_frequent(words: &[OsString]) -> Option<commands::Frequent> {
    let root = commands::Frequent::augment_subcommands(clap::Command::new("isotach"));
    commands::Frequent::from_arg_matches_mut(&mut root.try_get_matches_from(words).ok()?).ok()
}

/// A command builds only its own arguments, but help and errors need those of all.
fn parse(words: Vec<OsString>) -> Cli {
    Cli::try_parse_from(&words).unwrap_or_else(|_| {
        Cli::from_arg_matches(&help::grouped().get_matches_from(words)).unwrap_or_else(|error| error.exit())
    })
}

fn main() -> ExitCode {
    let words = arguments();
    match parse_frequent(&words).map_or_else(|| parse(words).command.run(), commands::Frequent::run) {
        Ok(code) => code,
        Err(error) => {
            output::warn(format_args!("error: {error:#}"));
            ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
        }
    }
}
