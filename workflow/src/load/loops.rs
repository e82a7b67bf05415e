//! Finds tasks that wait for each other, and shows each loop as a path.

use std::collections::VecDeque;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::{FxHashMap, FxHashSet};

use super::layout::Clauses;
use super::outline::Outline;
use crate::problem::Problem;
use crate::{GateIx, Graph, Problems, Step, TaskIx};

/// A longer loop is shown by its ends.
const MOST_SHOWN: usize = 12;

pub(super) fn check(graph: &Graph, outline: &Outline, clauses: &[Clauses], problems: &mut Problems) {
    let tasks = graph.tasks.len();
    if graph.order.len() == tasks + graph.gates.len() {
        return;
    }
    let node = |step| match step {
        Step::Task(task) => task.0,
        Step::Gate(gate) => tasks as u32 + gate.0,
    };
    let steps = (0..tasks as u32).map(|n| Step::Task(TaskIx(n)));
    let steps = steps.chain((0..graph.gates.len() as u32).map(|n| Step::Gate(GateIx(n))));
    let edges = steps.flat_map(|step| graph.followers(step).map(move |next| (node(next), node(step))));
    let waits_for = DiGraph::<(), ()>::from_edges(edges);

    let mut told = FxHashSet::default();
    let mut knots: Vec<_> = kosaraju_scc(&waits_for).into_iter().filter(|knot| knot.len() > 1).collect();
    knots.iter_mut().for_each(|knot| knot.sort_unstable());
    knots.sort_unstable();
    // Tasks are numbered before gates, and every loop has one.
    for knot in knots.iter().filter(|knot| told.insert(graph.tasks[knot[0].index()].template)) {
        let path = shortest_loop(&waits_for, knot).into_iter().filter(|node| node.index() < tasks);
        let path: Vec<TaskIx> = path.map(|node| TaskIx(node.index() as u32)).collect();
        problems.push(report(graph, outline, clauses, &path));
    }
}

/// From the first node of `knot`, which is sorted, back to it.
fn shortest_loop(waits_for: &DiGraph<(), ()>, knot: &[NodeIndex]) -> Vec<NodeIndex> {
    let (start, mut came_from) = (knot[0], FxHashMap::default());
    let mut open = VecDeque::from([start]);
    while let Some(node) = open.pop_front().filter(|_| !came_from.contains_key(&start)) {
        for next in waits_for.neighbors(node).filter(|next| knot.binary_search(next).is_ok()) {
            came_from.entry(next).or_insert_with(|| {
                open.push_back(next);
                node
            });
        }
    }
    let back =
        std::iter::successors(Some(came_from[&start]), |node| (*node != start).then(|| came_from[node]));
    let mut path: Vec<NodeIndex> = [start].into_iter().chain(back).collect();
    path.reverse();
    path
}

fn report(graph: &Graph, outline: &Outline, clauses: &[Clauses], path: &[TaskIx]) -> Problem {
    let names =
        |tasks: &[TaskIx]| tasks.iter().map(|&task| graph.task_name(task)).collect::<Vec<_>>().join(" -> ");
    let shown = match path.len() {
        ..=MOST_SHOWN => names(path),
        len => format!("{} -> ({} more) -> {}", names(&path[..6]), len - 9, names(&path[len - 3..])),
    };
    let first = outline.names[&graph.template(path[0]).name];
    let around = std::iter::successors(Some(first), |&entry| {
        Some(outline.entries[entry as usize].group).filter(|&g| g != 0)
    });
    let mut written =
        around.filter_map(|entry| clauses[entry as usize].needs.or(clauses[entry as usize].skip_if));
    let node = written.next().unwrap_or(outline.entries[first as usize].key);
    let help = match graph.template(path[0]).name.rsplit_once('/') {
        Some((_, own)) if path.len() == 2 => {
            format!("names are looked for in the nearest group first: `/{own}` is the one outside all groups")
        }
        _ => {
            "each waits for the next; remove one need, or give it an offset like `[-6h]` for the cycle before"
                .into()
        }
    };
    node.error(format!("these needs form a loop: {shown}")).help(help)
}
