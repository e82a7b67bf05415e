//! `isotach nodes`: lists and shows nodes, and takes them out of service and back.

use std::process::ExitCode;

use anyhow::Result;
use isotach_proto::client::{
    Mount, Node, NodeHistory, NodeHistoryRequest, NodePoint, NodeRequest, NodesRequest,
};
use isotach_web::amounts::{mib, rate};

use crate::client::{Client, Target, reply};
use crate::output;
use crate::output::sparklines::{bars, series};
use crate::output::wording::clock;

/// List nodes, show one, or drain, resume or fence them
#[derive(clap::Args)]
pub struct Args {
    /// Show this node's load, memory, network and shared file systems, with their history
    node: Option<String>,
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
        #[arg(long, short = 'm', value_name = "TEXT", default_value = "", hide_default_value = true)]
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
    /// Their names
    #[arg(required = true, value_name = "NODE", value_delimiter = ',')]
    nodes: Vec<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    if let Some(node) = args.node.as_ref().filter(|_| args.action.is_none()) {
        return show(node, &args);
    }
    if let (Some(node), Some(_)) = (&args.node, &args.action) {
        return Err(
            crate::Usage(format!("name the node after the action, as in `nodes drain {node}`")).into()
        );
    }
    let action = args.action.unwrap_or(Action::List);
    args.target.with_client(async |client| {
        let changed = change(client, &action).await?;
        let mut list = reply(client.list_nodes(NodesRequest {}).await)?;
        args.target.warn_if_stopped();
        list.nodes.retain(|node| changed.is_empty() || changed.contains(&node.name));
        if args.json {
            output::json(&list)?;
        } else if list.nodes.is_empty() {
            output::line("No node has joined. Start `isotach agent` on this host, or `isotach cluster invite` another.")?;
        } else {
            let header =
                ["NODE", "POOL", "CORES", "IN USE", "LOAD", "MEMORY", "USED", "GPUS", "FEATURES", "STATE"];
            output::line(output::table(&header, 2..8, list.nodes.iter().map(row).collect()))?;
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
    let measured = |show: fn(&NodePoint) -> String| node.measured.as_ref().map_or("-".into(), show);
    let (load, used) = (measured(|it| format!("{:.1}", it.load)), measured(|it| mib(it.memory_used_mib)));
    let (cores, in_use) = (node.cores.to_string(), node.cores_in_use.to_string());
    vec![
        node.name.clone(),
        node.pool.clone(),
        cores,
        in_use,
        load,
        mib(node.memory_mib),
        used,
        node.gpus.to_string(),
        node.features.join(","),
        state(node),
    ]
}

pub fn state(node: &Node) -> String {
    let since = node.silent_since.as_deref().map(|since| format!(" since {}", clock(since)));
    let reason =
        node.drain_reason.as_ref().filter(|reason| !reason.is_empty()).map(|reason| format!(": {reason}"));
    let fault =
        node.fault.as_ref().map(|fault| format!("{} {fault}", if reason.is_some() { ";" } else { ":" }));
    [Some(node.state.clone()), since, reason, fault].into_iter().flatten().collect()
}

fn show(name: &str, args: &Args) -> Result<ExitCode> {
    let request = NodeHistoryRequest { node: name.into() };
    let history = args.target.with_machines(async |client| reply(client.get_node_history(request).await))?;
    let list = args.target.with_client(async |client| reply(client.list_nodes(NodesRequest {}).await))?;
    let node = list.nodes.into_iter().find(|node| node.name == name).unwrap_or_default();
    if args.json {
        output::json(&serde_json::json!({ "node": node, "history": history }))?;
        return Ok(ExitCode::SUCCESS);
    }
    output::line(output::table(&[], 0..0, facts(&node)))?;
    if let Some(first) = history.points.first() {
        output::line(format_args!("\nSince {}; the last hour by the minute:", clock(&first.time)))?;
        output::line(output::table(&[], 0..0, past(&node, &history)))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn facts(node: &Node) -> Vec<Vec<String>> {
    let Node { name, pool, cores, cores_in_use, attempts, .. } = node;
    let attempts = isotach_workflow::counted(*attempts as usize, "attempt");
    let mut facts = vec![
        ("node", format!("{name}, in pool {pool}")),
        ("state", state(node)),
        ("offers", format!("{cores} cores, {}, {} GPUs", mib(node.memory_mib), node.gpus)),
        ("runs", format!("{attempts} on {cores_in_use} of its cores")),
    ];
    facts.extend(node.measured.iter().flat_map(|now| {
        [
            (
                "load",
                format!(
                    "{:.2}, with the cores {:.0}% busy, at {}",
                    now.load,
                    now.busy_percent,
                    clock(&now.time)
                ),
            ),
            ("memory", format!("{} used of {}", mib(now.memory_used_mib), mib(now.memory_total_mib))),
            ("network", format!("{} in, {} out", rate(now.received.into()), rate(now.sent.into()))),
        ]
    }));
    facts.extend(node.mounts.iter().map(|Mount { path, fault, size_mib, free_mib, .. }| {
        let well = || format!("is ok, with {} free of {}", mib(*free_mib), mib(*size_mib));
        ("mount", format!("{path} {}", fault.clone().unwrap_or_else(well)))
    }));
    facts.into_iter().map(|(label, text)| vec![label.into(), text]).collect()
}

fn past(node: &Node, NodeHistory { points, mounts }: &NodeHistory) -> Vec<Vec<String>> {
    let of = |value: fn(&NodePoint) -> f64| points.iter().map(value);
    let all_mib = points[0].memory_total_mib.into();
    let mut rows = vec![
        series("load", of(|it| it.load.into()), node.cores.into(), |it| format!("{it:.2}")),
        series("memory", of(|it| it.memory_used_mib.into()), all_mib, |it| mib(it as u64)),
        series("network in", of(|it| it.received.into()), 1.0, rate),
        series("network out", of(|it| it.sent.into()), 1.0, rate),
    ];
    rows.extend(mounts.iter().map(|mount| {
        let used: Vec<_> =
            mount.points.iter().map(|it| it.free_percent.map(|free| 100.0 - f64::from(free))).collect();
        let fullest =
            used.iter().flatten().copied().reduce(f64::max).map(|most| format!("up to {most}% full"));
        let faults = used.contains(&None).then(|| "missing or hung at x".to_owned());
        vec![
            mount.path.clone(),
            bars(&used, 100.0),
            fullest.into_iter().chain(faults).collect::<Vec<_>>().join("; "),
        ]
    }));
    rows
}
