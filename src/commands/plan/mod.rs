//! `isotach plan`: one cycle on an empty machine.

mod report;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use isotach_engine::{Sketch, sketch};
use isotach_server::wall_time;
use isotach_workflow::{Amount, Graph, Time, Workflow};

use crate::options::imagined::{self, MOST_NODES};
use crate::options::output_file::OutputFile;
use crate::output;

/// Plan one cycle on an empty machine: its schedule, critical path and slack
///
/// Every task starts as early as it can, with inputs at their `expected` time, declared run times and no
/// margin. Nothing is run. The exit status is 0 also when a deadline cannot be met.
#[derive(clap::Args)]
pub struct Args {
    /// The workflow file
    file: PathBuf,
    /// The cycle, as in 2027-01-01T06:00:00Z or 2027010106 [default: the latest scheduled one]
    #[arg(long, value_name = "TIME")]
    cycle: Option<Time>,
    /// The size of the machine [default: so large that no task waits]
    #[arg(long, value_name = "N", value_parser = imagined::node_count())]
    nodes: Option<u32>,
    #[command(flatten)]
    node: imagined::NodeArgs,
    /// Plan it as a cold start, which the cycle at `cycles.start` always is
    #[arg(long)]
    cold_start: bool,
    /// List every task, without folding those that `each` repeats
    #[arg(long)]
    all: bool,
    /// Draw a Gantt chart
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

/// A cycle's plan, with what was assumed for it.
struct Planned {
    workflow: Arc<Workflow>,
    cycle: Time,
    cold_start: bool,
    /// `None` for a machine on which no task waits.
    nodes: Option<u32>,
    node: Amount,
    sketch: Sketch,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let workflow = imagined::load(&args.file)?;
    let cycle = args.cycle.unwrap_or_else(|| latest_cycle(&workflow));
    let schedule = workflow.cycles.as_ref();
    if schedule.is_some_and(|schedule| !schedule.contains(cycle)) {
        output::warn(format_args!(
            "warning: {cycle} is not one of the scheduled cycles of `{}`",
            workflow.name
        ));
    }
    let cold_start = args.cold_start || schedule.and_then(|schedule| schedule.start()) == Some(cycle);
    let graph = workflow.graph(cycle, cold_start);
    let node = args.node.for_graphs(std::slice::from_ref(&graph));
    let sketch =
        sketch(&workflow, cycle, cold_start, args.nodes.unwrap_or_else(|| ample_nodes(&graph)), node);
    let planned = Planned { workflow, cycle, cold_start, nodes: args.nodes, node, sketch };

    if let Some(path) = &args.svg {
        let svg = planned.gantt().svg();
        OutputFile::create(path, [&args.file])?.fill(|mut file| file.write_all(svg.as_bytes()))?;
    }
    output::answer(args.json, &planned.document(), || planned.text(args.all))?;
    Ok(ExitCode::SUCCESS)
}

/// The latest scheduled cycle, or else the first to come, or else the present second.
fn latest_cycle(workflow: &Workflow) -> Time {
    let now = wall_time().whole_second();
    let schedule = workflow.cycles.as_ref();
    schedule.and_then(|schedule| schedule.at_or_before(now).or_else(|| schedule.after(now))).unwrap_or(now)
}

/// Enough for every task to run at once.
fn ample_nodes(graph: &Graph) -> u32 {
    let wanted = graph.tasks.iter().map(|task| graph[task.template].request.nodes);
    wanted.fold(0, u32::saturating_add).clamp(1, MOST_NODES)
}
