//! Finds tasks that wait for each other, and shows each loop as a path.

use std::collections::VecDeque;
use std::sync::Arc;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::{FxHashMap, FxHashSet};

use super::layout::Clauses;
use super::outline::Outline;
use crate::problem::Problem;
use crate::{Fact, Gate, GateIx, Graph, Outside, Problems, Span, Step, TaskIx, Time, Workflow};

/// A longer loop is shown by its ends.
const MOST_SHOWN: usize = 12;
/// How many cycles, and tasks and gates in them, are laid side by side to look for a loop between them.
const MOST_CYCLES: usize = 100;
const MOST_STEPS: usize = 1_000_000;

pub(super) fn check(graph: &Graph, outline: &Outline, clauses: &[Clauses], problems: &mut Problems) {
    if !graph.has_loops() {
        return;
    }
    let tasks = graph.tasks.len();
    let node = |step| match step {
        Step::Task(task) => task.0,
        Step::Gate(gate) => (tasks + gate.index()) as u32,
    };
    let steps = (0..tasks as u32).map(|n| Step::Task(TaskIx(n)));
    let steps = steps.chain((0..graph.gates.len()).map(|n| Step::Gate(GateIx::new(n))));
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

/// Only a need on a later cycle can close such a loop. One that an `or`, a `skip_if` or a fallback may
/// open is left alone. It is a warning, since each cycle can be built, and an imported suite must load.
pub(super) fn check_across_cycles(workflow: &Workflow, outline: &Outline, problems: &mut Problems) {
    let cycles = Unrolled::of(workflow);
    let waits_for = cycles.waits_for(workflow);
    let Some(mut knot) = kosaraju_scc(&waits_for).into_iter().filter(|knot| knot.len() > 1).min() else {
        return;
    };
    knot.sort_unstable();
    let path: Vec<_> =
        shortest_loop(&waits_for, &knot).into_iter().filter_map(|node| cycles.task_at(node)).collect();
    let Some(&(start, graph, first)) = path.first() else { return };
    let name = |&(time, graph, task): &(Time, &Graph, TaskIx)| match time - start {
        Span::ZERO => graph.task_name(task),
        apart => format!("{} ({apart} later)", graph.task_name(task)),
    };
    let shown = path.iter().take(MOST_SHOWN).map(name).collect::<Vec<_>>().join(" -> ");
    let more = if path.len() > MOST_SHOWN { " -> ..." } else { "" };
    let key = outline.entries[outline.names[&graph.template(first).name] as usize].key;
    let problem = key.error(format!("these needs form a loop across cycles: {shown}{more}"));
    problems.push(problem.hint("each waits for the next; remove one need, or change its offset").warning());
}

/// Successive cycles, each with the number of its first node. Its tasks come first, and then its gates.
struct Unrolled(Vec<(Time, Arc<Graph>, usize)>);

impl Unrolled {
    /// A day's worth and as far as needs look ahead; none if they never do.
    fn of(workflow: &Workflow) -> Unrolled {
        let needs = workflow.shapes.iter().flat_map(|shape| &shape.ordinary.outside);
        let ahead = needs.filter(|need| need.workflow == workflow.name).map(|need| need.offset).max();
        let mut cycles = Vec::new();
        if let (Some(ahead), Some(schedule)) = (ahead.filter(|&ahead| ahead > Span::ZERO), &workflow.cycles) {
            let first = schedule.start().or_else(|| schedule.after(Time::EPOCH));
            let until = first.map(|first| first + Span::DAY + ahead * 2);
            let mut steps = 0;
            for time in std::iter::successors(first, |&time| schedule.after(time)).take(MOST_CYCLES) {
                if Some(time) > until || steps > MOST_STEPS {
                    break;
                }
                let graph = workflow.graph(time, false);
                let size = graph.tasks.len() + graph.gates.len();
                cycles.push((time, graph, steps));
                steps += size;
            }
        }
        Unrolled(cycles)
    }

    /// An edge leads to what a task or gate cannot do without.
    fn waits_for(&self, workflow: &Workflow) -> DiGraph<(), ()> {
        let mut edges = Vec::new();
        for (time, graph, base) in &self.0 {
            let node = |gate: GateIx| base + graph.tasks.len() + gate.index();
            for (index, task) in graph.tasks.iter().enumerate() {
                let is_only_way = task.skip_if.is_none()
                    && graph.fallback(TaskIx(index as u32)).is_none_or(|other| other.needs == task.needs);
                edges.extend(task.needs.filter(|_| is_only_way).map(|gate| (base + index, node(gate))));
            }
            for (own, gate) in (0..).map(GateIx::new).zip(&graph.gates) {
                let mut needs = |other: usize| edges.push((node(own), other));
                match gate {
                    Gate::Fact(Fact::Task(task, _)) => needs(base + task.index()),
                    Gate::AtLeast { count, of } if *count as usize == of.len() => {
                        of.iter().map(|&child| node(child)).for_each(needs)
                    }
                    Gate::Patient { quorum, .. } => needs(node(*quorum)),
                    Gate::Outside(need) if graph[*need].workflow == workflow.name => {
                        self.needed_by(&graph[*need], *time).into_iter().flatten().for_each(needs)
                    }
                    _ => {}
                }
            }
        }
        DiGraph::from_edges(edges.into_iter().map(|(from, to)| (from as u32, to as u32)))
    }

    fn needed_by(&self, need: &Outside, from: Time) -> Option<impl Iterator<Item = usize> + use<>> {
        let named = from + need.offset;
        let (_, graph, base) = self.0.iter().rfind(|cycle| cycle.0 <= named)?;
        let selection = graph.select(need).ok().filter(|_| named <= self.0[self.0.len() - 1].0)?;
        let (base, needs_all) = (*base, selection.count as usize == selection.facts.len());
        needs_all.then(|| {
            selection.facts.into_iter().filter_map(move |fact| match fact {
                Fact::Task(task, _) => Some(base + task.index()),
                Fact::Input(..) => None,
            })
        })
    }

    fn task_at(&self, node: NodeIndex) -> Option<(Time, &Graph, TaskIx)> {
        let (time, graph, base) = self.0.iter().rfind(|cycle| cycle.2 <= node.index())?;
        let index = node.index() - base;
        (index < graph.tasks.len()).then_some((*time, &**graph, TaskIx(index as u32)))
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
