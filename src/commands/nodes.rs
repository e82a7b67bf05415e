//! `isotach nodes`: lists nodes, and takes them out of service and back.

use std::process::ExitCode;

use anyhow::Result;
use isotach_proto::client::{Node, NodeRequest, NodesRequest};

use crate::client::{Client, Target, reply};
use crate::output;
use crate::wording::clock;

/// List nodes, or drain, resume or fence them
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print one JSON document
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the nodes (the default)
    List,
    /// Give nodes no new work, and let what they run end
    Drain {
        #[command(flatten)]
        names: Names,
        /// Shown in `status`
        #[arg(long, default_value = "")]
        reason: String,
    },
    /// Give drained nodes work again
    Resume(Names),
    /// Vouch that silent nodes run nothing, so that their work is tried elsewhere
    ///
    /// First make sure that they are powered off: if they still run it, it runs twice.
    Fence(Names),
}

#[derive(clap::Args)]
struct Names {
    #[arg(required = true, value_name = "NODE", value_delimiter = ',')]
    nodes: Vec<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let action = args.action.unwrap_or(Action::List);
    args.target.with_client(async |client| {
        let changed = change(client, &action).await?;
        let mut list = reply(client.list_nodes(NodesRequest {}).await)?;
        list.nodes.retain(|node| changed.is_empty() || changed.contains(&node.name));
        if args.json {
            output::json(&list)?;
        } else {
            let header = ["NODE", "POOL", "CORES", "IN USE", "MEMORY", "GPUS", "STATE"];
            output::line(output::table(&header, 2..6, list.nodes.iter().map(row).collect()))?;
        }
        Ok(ExitCode::SUCCESS)
    })
}

/// Returns the nodes that it has changed.
async fn change<'a>(client: &mut Client, action: &'a Action) -> Result<&'a [String]> {
    let (Action::Drain { names, .. } | Action::Resume(names) | Action::Fence(names)) = action else {
        return Ok(&[]);
    };
    for node in &names.nodes {
        let request = |reason: &str| NodeRequest { node: node.clone(), reason: reason.into() };
        reply(match action {
            Action::Drain { reason, .. } => client.drain(request(reason)).await,
            Action::Resume(_) => client.resume(request("")).await,
            _ => client.fence(request("")).await,
        })?;
    }
    Ok(&names.nodes)
}

fn row(node: &Node) -> Vec<String> {
    let memory = format!("{:.1} GiB", f64::from(node.memory_mib) / 1024.0);
    let (cores, in_use) = (node.cores.to_string(), node.cores_in_use.to_string());
    vec![node.name.clone(), node.pool.clone(), cores, in_use, memory, node.gpus.to_string(), state(node)]
}

pub fn state(node: &Node) -> String {
    let since = node.silent_since.as_deref().map(|since| format!(" since {}", clock(since)));
    let reason =
        node.drain_reason.as_ref().filter(|reason| !reason.is_empty()).map(|reason| format!(": {reason}"));
    node.state.clone() + &since.unwrap_or_default() + &reason.unwrap_or_default()
}
