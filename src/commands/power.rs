//! `isotach power`: switches nodes on and off.

use std::process::ExitCode;

use anyhow::Result;
use isotach_proto::client::{PowerOrder, PowerQuery};

use crate::client::{Target, reply, with_reason};
use crate::output;

/// Switch a node on or off, or ask which it is
///
/// This goes through IPMI or the site's own command, as `power` in the site file says. A node that is confirmed
/// off is fenced, so its work is tried elsewhere.
#[derive(clap::Args)]
pub struct Args {
    /// What to do
    #[arg(value_parser = ["on", "off", "cycle", "status"])]
    action: String,
    /// A node that the site file gives a power control
    node: String,
    /// Cut the power even if the node is connected and runs work
    #[arg(long)]
    force: bool,
    /// For the audit log
    #[arg(long, short = 'm', value_name = "TEXT", default_value = "", hide_default_value = true)]
    reason: String,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub fn run(Args { action, node, force, reason, json, target }: Args) -> Result<ExitCode> {
    let power = target.with_machines(async |client| {
        reply(match &*action {
            "status" => client.get_power(PowerQuery { node }).await,
            _ => client.set_power(with_reason(PowerOrder { node, action, force }, &reason)).await,
        })
    })?;
    if json {
        output::json(&power)?;
    } else {
        let fenced =
            if power.fenced { "; it was fenced, so any work that it held is tried elsewhere" } else { "" };
        output::line(format_args!("node {} is {}{fenced}", power.node, power.state))?;
    }
    Ok(ExitCode::SUCCESS)
}
