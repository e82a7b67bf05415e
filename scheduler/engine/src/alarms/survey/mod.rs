//! What is wrong in a snapshot: first the plain facts, then the deadlines that each cause threatens.

mod failures;

use std::collections::BTreeMap;
use std::sync::Arc;

use isotach_workflow::{Graph, InputIx, Span, Step, TaskIx, Time, counted};

use super::products::{dependants, fold, products};
use super::{Kind, Product, Severity, Threat, Trouble, family};
use crate::hindsight::hindsight;
use crate::{
    Cycle, CycleKey, InputState, Level, Node, Presence, Risk, Risks, RootCause, Snapshot, TaskState,
};

/// What is over in an instant counts for this long, so that it does not fall between two looks.
const RECENT: Span = Span::from_secs(10);
/// No input is overdue by less.
const LEAST_OVERDUE: Span = Span::from_secs(2);
/// For a cycle that opens after its input was expected, in which to find that the file is there.
const FIRST_LOOK: Span = Span::from_secs(15);
/// A text names at most this many nodes or cycles.
const MOST_NAMED: usize = 5;

/// `risks` may be older than the snapshot.
pub fn troubles(snapshot: &Snapshot, risks: &Risks) -> Vec<Trouble> {
    let mut survey = Survey { snapshot, now: snapshot.now, found: BTreeMap::new() };
    for cycle in snapshot.cycles.iter().filter(|cycle| !cycle.research) {
        survey.inputs(cycle);
        survey.failures(cycle);
        survey.failures_with_fallbacks(cycle);
        survey.stall(cycle);
    }
    survey.nodes();
    snapshot
        .standbys
        .iter()
        .filter_map(|it| it.trouble())
        .for_each(|trouble| survey.add(trouble, Vec::new()));
    survey.mounts();
    survey.threats(risks);
    snapshot.cycles.iter().filter(|cycle| cycle.is_late()).for_each(|cycle| survey.late_products(cycle));
    survey.found.into_values().collect()
}

struct Survey<'a> {
    snapshot: &'a Snapshot,
    now: Time,
    found: BTreeMap<String, Trouble>,
}

impl Survey<'_> {
    /// The first account of a cause stands, unless it is faint. Later ones add their parts and products.
    fn add(&mut self, trouble: Trouble, products: Vec<Product>) {
        match self.found.get_mut(&trouble.key) {
            Some(known) if !known.faint => {
                known.parts.extend(trouble.parts);
                known.threaten(products);
                if known.kind == Kind::AtRisk && known.threat() == Threat::Late {
                    known.kind = Kind::Late;
                }
            }
            known => {
                let mut trouble = trouble;
                known.into_iter().for_each(|known| trouble.suspects.append(&mut known.suspects));
                trouble.threaten(products);
                self.found.insert(trouble.key.clone(), trouble);
            }
        }
    }

    fn inputs(&mut self, cycle: &Cycle) {
        for (index, template) in cycle.graph.input_templates.iter().enumerate() {
            let inputs = || template.inputs.clone().map(InputIx);
            let holds_cycle = |&input: &InputIx| {
                cycle.is_open() && matches!(cycle.input(input), InputState::CutOff { holds_cycle: true, .. })
            };
            let is_overdue = |&input: &InputIx| self.is_overdue(cycle, index, input);
            let was_dropped = |&input: &InputIx| match cycle.input(input) {
                InputState::Arrived { .. } if cycle.shortfall(input).is_none() => false,
                InputState::CutOff { at, .. } | InputState::Arrived { at } => {
                    cycle.is_open() || self.now - *at < RECENT
                }
                _ => false,
            };
            let worst = inputs().find(holds_cycle).or_else(|| inputs().find(is_overdue));
            let Some(input) = worst.or_else(|| inputs().find(was_dropped)) else { continue };
            let awaited = inputs().filter(|input| holds_cycle(input) || is_overdue(input));
            let gates = awaited.flat_map(|input| cycle.graph.input_gates(input));
            let waiting = dependants(cycle, gates.copied().map(Step::Gate));
            let fallback = self.first_fallback(cycle, &waiting);
            let falls_back = fallback.is_some() || cycle.fallbacks_taken().next().is_some();
            let mut trouble = input_trouble(cycle, input, falls_back);
            trouble.remedy.extend(fallback);
            self.add(trouble, products(cycle, waiting));
        }
    }

    fn first_fallback(&self, cycle: &Cycle, tasks: &[TaskIx]) -> Option<String> {
        let open = tasks.iter().filter(|&&task| cycle.open_fallback(task).is_some());
        let decisions =
            open.filter_map(|&task| Some((self.snapshot.plan.fallback(cycle.key.task(task))?, task)));
        let (times, task) = decisions.min_by_key(|(times, _)| times.decision)?;
        let (task, at) = (cycle.graph.task_name(task), times.decision.nearest_second());
        (times.last_chance >= self.now).then(|| format!(" Without it, {task} falls back at {at}."))
    }

    /// Whether it is later than all but a few of its arrivals have been.
    fn is_overdue(&self, cycle: &Cycle, template: usize, input: InputIx) -> bool {
        let Some(expected) = cycle.graph[input].expected.filter(|_| cycle.is_open()) else { return false };
        let usually_by = cycle.expected.arrivals.get(template).map_or(Span::ZERO, |arrival| arrival.late);
        let overdue = match cycle.key.time + expected + usually_by.max(LEAST_OVERDUE) {
            overdue if overdue <= cycle.opened_at => cycle.opened_at + FIRST_LOOK,
            overdue => overdue,
        };
        matches!(cycle.input(input), InputState::Awaited { .. }) && self.now >= overdue
    }

    /// A stall that a failure or a missing input explains, here or in a cycle that this one needs, has its alarm.
    fn stall(&mut self, cycle: &Cycle) {
        if !cycle.is_open() || !cycle.is_stalled() {
            return;
        }
        let has_fault = |cycle: &Cycle| {
            let holds = |state: &InputState| matches!(state, InputState::CutOff { holds_cycle: true, .. });
            cycle.count(TaskState::Failed) > 0 || cycle.inputs().any(|(_, state)| holds(state))
        };
        let blocked = cycle.links.iter().filter(|link| link.obstacle().is_some());
        let mut needed = blocked.filter_map(|link| self.snapshot.cycle(link.target()?));
        let is_earlier = |other: &Cycle| (other.key.time, other.key) < (cycle.key.time, cycle.key);
        if has_fault(cycle)
            || needed.any(|it| it.is_open() && (has_fault(it) || it.is_stalled() && is_earlier(it)))
        {
            return;
        }
        let waiting = || cycle.tasks().filter(|(_, run)| !run.state.is_final()).map(|(task, _)| task);
        let first = cycle.graph.order.iter().find_map(|step| match *step {
            Step::Task(task) => Some((task, self.snapshot.waiting(cycle.key.task(task))?)),
            Step::Gate(_) => None,
        });
        let why = first.map(|(task, waiting)| format!(": {} {waiting}", cycle.graph.task_name(task)));
        let (workflow, id) = (&cycle.workflow.name, cycle_id(cycle));
        let text = format!("{id} is stalled{}", why.unwrap_or_default());
        let trouble = Trouble {
            workflow: Some(workflow.clone()),
            remedy: format!("Only an operator can move it. See `isotach status {id}`."),
            parts: [id].into(),
            ..Trouble::new(format!("cycles:{workflow}"), Kind::Stalled, Severity::Critical, text)
        };
        self.add(trouble, products(cycle, waiting()));
    }

    /// Nodes tend to be lost together, with a switch or a rack, so a pool has one alarm for all of them.
    fn nodes(&mut self) {
        let mut silent: BTreeMap<&str, Vec<&Node>> = BTreeMap::new();
        for node in self.snapshot.nodes.iter() {
            if node.presence.silent_since().is_some() && node.drained.is_none() {
                silent.entry(&node.spec.pool).or_default().push(node);
            }
        }
        for (pool, nodes) in silent {
            let (lost, quiet): (Vec<_>, Vec<_>) =
                nodes.into_iter().partition(|node| matches!(node.presence, Presence::Lost { .. }));
            let names: Vec<String> = lost.iter().map(|node| node.spec.name.to_string()).collect();
            let mut text = match &names[..] {
                [name] => format!("node {name} is lost"),
                _ => format!("{} are lost: {}", counted(names.len(), "node"), some_of(&names)),
            };
            let unfenced = lost.iter().find_map(|node| Some((&node.spec.name, node.fence_error.as_ref()?)));
            text.extend(
                unfenced.map(|(name, error)| format!("; the fence command for {name} failed: {error}")),
            );
            let trouble = Trouble {
                severity: if unfenced.is_some() { Severity::Critical } else { Severity::Warning },
                faint: names.is_empty(),
                parts: names.into_iter().collect(),
                suspects: quiet.iter().map(|node| node.spec.name.to_string()).collect(),
                ..lost_nodes(pool, text)
            };
            self.add(trouble, Vec::new());
        }
    }

    /// A file server takes many nodes with it, so a pool has one alarm. It is critical if no node is left.
    fn mounts(&mut self) {
        let mut unfit: BTreeMap<&str, Vec<&Node>> = BTreeMap::new();
        for node in self.snapshot.unfit_nodes() {
            unfit.entry(&node.spec.pool).or_default().push(node);
        }
        for (pool, nodes) in unfit {
            let is_left = !self.snapshot.sizes[nodes[0].pool.index()].usable().is_empty();
            let severity = if is_left { Severity::Warning } else { Severity::Critical };
            let trouble = Trouble {
                remedy: "Mend the mount. The nodes then take work again by themselves.".into(),
                parts: nodes.iter().map(|node| node.spec.name.to_string()).collect(),
                calm: RECENT,
                ..Trouble::new(format!("mounts:{pool}"), Kind::MountFailing, severity, unfit_text(&nodes))
            };
            self.add(trouble, Vec::new());
        }
    }

    fn threats(&mut self, risks: &Risks) {
        let mut causes: BTreeMap<String, (&Risk, &RootCause, Level, Vec<Product>)> = BTreeMap::new();
        for risk in risks.iter() {
            let (Some(cause), Some(cycle)) = (&risk.cause, self.snapshot.cycle(risk.task.key.cycle)) else {
                continue;
            };
            let is_current = Arc::ptr_eq(&cycle.graph, &risk.task.graph);
            if !cycle.is_live() || is_current && cycle.task(risk.task.key.task).state == TaskState::Succeeded
            {
                continue;
            }
            let level = risks.level(risk, self.now);
            let entry = causes.entry(self.key_of(cause)).or_insert((risk, cause, level, Vec::new()));
            if (level, entry.0.due) > (entry.2, risk.due) {
                (entry.0, entry.1, entry.2) = (risk, cause, level);
            }
            let threat = match level {
                Level::Late => Threat::Late,
                Level::AtRisk => Threat::AtRisk,
                _ => Threat::Waiting,
            };
            let Risk { due, expected_end, .. } = *risk;
            fold(&mut entry.3, Product { task: risk.task.to_string(), alike: 0, due, threat, expected_end });
        }
        for (key, (risk, cause, level, products)) in causes {
            // The less time there is, the less of it goes on making sure.
            let left = (risk.due - self.now).max(self.now - risk.due);
            let confirm = (left / 20).clamp(Span::SECOND, Span::MINUTE);
            let kind = if level == Level::Late { Kind::Late } else { Kind::AtRisk };
            let trouble = Trouble {
                workflow: Some(risk.task.workflow.clone()),
                cycle: Some(risk.task.key.cycle.time),
                remedy: format!("See `isotach why '{}'`.", risk.task),
                confirm: if level == Level::Late { Span::SECOND } else { confirm },
                calm: confirm * 5,
                faint: level < Level::AtRisk || self.is_outdated(cause),
                ..Trouble::new(key, kind, Severity::Critical, cause.to_string())
            };
            let products = if self.is_outdated(cause) { Vec::new() } else { products };
            self.add(trouble, products);
        }
    }

    /// Whether the input has come, or the task was rerun, since the risks were assessed.
    fn is_outdated(&self, cause: &RootCause) -> bool {
        match cause {
            RootCause::FailedTask { task, retried: false } => {
                let cycle = self.cycle_with(task.key.cycle, &task.graph);
                let state = cycle.map(|cycle| cycle.task(task.key.task).state);
                state.is_some_and(|state| state == TaskState::Succeeded || !state.is_final())
            }
            RootCause::LateInput { input, arrived: None, .. } | RootCause::MissingInput { input } => {
                let cycle = self.cycle_with(input.key.cycle, &input.graph);
                cycle.is_some_and(|cycle| matches!(cycle.input(input.key.input), InputState::Arrived { .. }))
            }
            _ => false,
        }
    }

    /// `None` if a reload has given it another graph, in which the same indices mean something else.
    fn cycle_with(&self, key: CycleKey, graph: &Arc<Graph>) -> Option<&Cycle> {
        self.snapshot.cycle(key).filter(|cycle| Arc::ptr_eq(&cycle.graph, graph))
    }

    /// What would otherwise raise an alarm for each member, node or cycle shares a key.
    fn key_of(&self, cause: &RootCause) -> String {
        match cause {
            RootCause::Cycle { workflow, .. } => format!("cycles:{workflow}"),
            RootCause::TightDeadline { task, .. } => format!("tight:{}", task.workflow),
            RootCause::SilentNode { node, .. } => {
                let known = self.snapshot.nodes.iter().find(|known| known.spec.name == *node);
                lost_key(known.map_or("", |node| &node.spec.pool))
            }
            _ => family(&cause.key()).to_owned(),
        }
    }

    fn late_products(&mut self, cycle: &Cycle) {
        let mut late = Vec::new();
        let mut first = None;
        for (task, run) in cycle.tasks().filter(|(_, run)| run.state == TaskState::Succeeded) {
            let (Some(due), Some(end)) = (cycle.deadline(task), run.ended()) else { continue };
            if end > due && self.now - end < RECENT {
                first.get_or_insert((task, end - due));
                let task = cycle.task_ref(task).to_string();
                fold(
                    &mut late,
                    Product { task, alike: 0, due, threat: Threat::Late, expected_end: Some(end) },
                );
            }
        }
        let Some((task, by)) = first else { return };
        let (by, cause) = (by.nearest_second().max(Span::SECOND), hindsight(cycle, task).text);
        let text = format!("{} was {by} late: {cause}", cycle.task_ref(task));
        let key = format!("late:{}", cycle.workflow.name);
        self.add(of_cycle(cycle, Trouble::new(key, Kind::Late, Severity::Critical, text)), late);
    }
}

fn input_trouble(cycle: &Cycle, input: InputIx, falls_back: bool) -> Trouble {
    let (name, template) = (cycle.input_ref(input), cycle.graph.input_template(input));
    let file = cycle.graph.input_path(&cycle.workflow, input, cycle.key.time);
    let file = file.map_or_else(|| "its data".into(), |file| file.display().to_string());
    let (shortfall, at) = (cycle.shortfall(input), |offset| (cycle.key.time + offset).nearest_second());
    let (severity, text, remedy) = match cycle.input(input) {
        InputState::CutOff { holds_cycle: true, reason, .. } => (
            Severity::Critical,
            match falls_back {
                true => format!("{name} was cut off, and what needs it waits or falls back: {reason}"),
                false => format!("{name} was cut off, and the cycle cannot do without it: {reason}"),
            },
            format!("Get {file}, and `isotach satisfy` the input."),
        ),
        InputState::CutOff { reason, .. } if cycle.was_skipped(input) && !template.proceed_on_cutoff => (
            Severity::Warning,
            format!("{name} was given up, with all that cannot do without it: {reason}"),
            String::new(),
        ),
        InputState::CutOff { reason, .. } => (
            Severity::Warning,
            format!("{name} was cut off, and the cycle goes on without it: {reason}"),
            String::new(),
        ),
        InputState::Arrived { .. } => {
            (Severity::Warning, format!("{name} {}", shortfall.unwrap_or_default()), String::new())
        }
        state => {
            let expected = at(cycle.graph[input].expected.unwrap_or_default());
            let mut text = format!("{name} has not come (expected at {expected})");
            if let InputState::Awaited { reason: Some(reason) } = state {
                text += &format!(": {reason}");
            }
            let then = match cycle.graph[input].cutoff.map(at) {
                Some(cutoff) if template.proceed_on_cutoff => {
                    format!(" The cycle goes on without it at {cutoff}.")
                }
                Some(cutoff) => format!(" It is cut off at {cutoff}."),
                None => String::new(),
            };
            (Severity::Warning, text, format!("Chase {file}.{then}"))
        }
    };
    let key = format!("input:{}/{}", cycle_id(cycle), template.name);
    Trouble { remedy, ..of_cycle(cycle, Trouble::new(key, Kind::InputOverdue, severity, text)) }
}

fn lost_nodes(pool: &str, text: String) -> Trouble {
    Trouble {
        remedy:
            "Work there waits. Bring the agent back, or switch the node off and `isotach nodes fence` it."
                .into(),
        ..Trouble::new(lost_key(pool), Kind::NodeLost, Severity::Warning, text)
    }
}

/// Of at least one node from [`Snapshot::unfit_nodes`].
pub fn unfit_text(nodes: &[&Node]) -> String {
    let names: Vec<String> = nodes.iter().map(|node| node.spec.name.to_string()).collect();
    let (first, fault) = (&names[0], nodes[0].fault.as_deref().unwrap_or_default());
    match names.len() {
        1 => format!("node {first} takes no work: {fault}"),
        count => format!("{count} nodes take no work ({}): on {first}, {fault}", some_of(&names)),
    }
}

fn lost_key(pool: &str) -> String {
    format!("lost:{pool}")
}

fn of_cycle(cycle: &Cycle, trouble: Trouble) -> Trouble {
    Trouble { workflow: Some(cycle.workflow.name.clone()), cycle: Some(cycle.key.time), ..trouble }
}

fn cycle_id(cycle: &Cycle) -> String {
    format!("{}/{}", cycle.workflow.name, cycle.key.time.compact())
}

fn some_of(names: &[String]) -> String {
    let more = if names.len() > MOST_NAMED { ", ..." } else { "" };
    names[..names.len().min(MOST_NAMED)].join(", ") + more
}
