//! The commands for projects, quotas, priorities and usage.

mod priorities;
mod projects;
mod quotas;
mod usage;

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::Result;
use isotach_proto::client::fairness_client::FairnessClient;
use tonic::{Response, Status};

use crate::client::{Service, Target, reply};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Args {
    Projects(projects::Args),
    Quotas(quotas::Args),
    Priorities(priorities::Args),
    Usage(usage::Args),
}

pub fn run(args: Args) -> Result<ExitCode> {
    match args {
        Args::Projects(args) => projects::run(args)?,
        Args::Quotas(args) => quotas::run(args)?,
        Args::Priorities(args) => priorities::run(args)?,
        Args::Usage(args) => usage::run(args)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn call<T>(
    target: &Target,
    ask: impl AsyncFnOnce(&mut FairnessClient<Service>) -> Result<Response<T>, Status>,
) -> Result<T> {
    target.with_fairness(async |client| reply(ask(client).await))
}

/// The options that were given. The scheduler checks their values.
fn settings<'a>(options: impl IntoIterator<Item = (&'a str, Option<String>)>) -> BTreeMap<String, String> {
    options.into_iter().filter_map(|(key, text)| Some((key.into(), text?))).collect()
}

/// To two decimals at most.
fn amount(number: f64) -> String {
    ((number * 100.0).round() / 100.0 + 0.0).to_string()
}

fn percent(part: f64) -> String {
    format!("{:.1}%", part * 100.0)
}
