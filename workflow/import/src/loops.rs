//! Cuts loops of conditions, which other schedulers accept and a cycle's graph cannot hold.

use isotach_workflow::Span;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

use crate::condition::{Condition, Reference};
use crate::findings::{Fate, Findings};
use crate::suite::{Kind, Suite};

/// Tried in this order, each on the loops that the one before has left.
#[derive(Clone, Copy, PartialEq)]
enum Cure {
    /// A day's cycles are written out, and the first waits for the last: that of the day before.
    DayBefore,
    /// What can only happen after a task has run cannot spare it from running.
    NoSkip,
    Hold,
}

pub(crate) fn cut(suite: &mut Suite, findings: &mut Findings) {
    for cure in [Cure::DayBefore, Cure::NoSkip, Cure::Hold] {
        let Some(knots) = knots(suite) else { return };
        for owner in 0..suite.nodes.len() {
            let closes = |on: &Reference| is_now(on) && knots[start(owner)] == knots[end(on.node)];
            let node = &suite.nodes[owner];
            let looping = node.conditions().flat_map(Condition::references).filter(|on| closes(on));
            let cured: Vec<usize> =
                looping.map(|on| on.node).filter(|&to| cure.fits(suite, owner, to)).collect();
            if !cured.is_empty() {
                cure.apply(suite, owner, |on| is_now(on) && cured.contains(&on.node), findings);
            }
        }
    }
}

impl Cure {
    fn fits(self, suite: &Suite, owner: usize, target: usize) -> bool {
        match self {
            Cure::DayBefore => hours_apart(suite, owner, target).is_some_and(|(own, other)| own < other),
            Cure::NoSkip => true,
            // Every loop has a need that does not point back up the file.
            Cure::Hold => target >= owner || suite.is_within(owner, target),
        }
    }

    fn apply(
        self,
        suite: &mut Suite,
        owner: usize,
        is_cured: impl Fn(&Reference) -> bool,
        findings: &mut Findings,
    ) {
        let (fate, message) = match self {
            Cure::DayBefore => (
                Fate::Changed,
                "it waits for a later hour that in turn waits for it, so that of the day before is taken",
            ),
            Cure::NoSkip => (
                Fate::Changed,
                "the rule waits for something that comes after the task, so that part never skips it",
            ),
            Cure::Hold => {
                (Fate::Omitted, "this closes a loop of conditions, so an operator has to release it")
            }
        };
        let origins = suite.nodes[owner].origins;
        let mut change = |leaf: &Condition, origin| {
            let Condition::On(on) = leaf else { return None };
            is_cured(on).then(|| {
                findings.note(owner, origin, fate, message);
                match self {
                    Cure::DayBefore => Condition::On(Reference { offset: -Span::DAY, ..on.clone() }),
                    Cure::NoSkip => Condition::False,
                    Cure::Hold => Condition::HELD,
                }
            })
        };
        let node = &mut suite.nodes[owner];
        node.skip_if = node.skip_if.replace(&mut |leaf| change(leaf, origins[1]));
        if self != Cure::NoSkip {
            node.replace_in_needs(&mut |leaf| change(leaf, origins[0]));
        }
        let workflow = suite.workflow_of(owner);
        if self == Cure::DayBefore && suite.nodes[workflow].get("cycles").is_none() {
            suite.nodes[workflow].set("cycles", "{every: 24h}");
        }
    }
}

fn is_now(on: &Reference) -> bool {
    on.offset == Span::ZERO && on.pass.as_ref().is_none_or(|pass| pass.contains('='))
}

fn start(node: usize) -> usize {
    2 * node
}

fn end(node: usize) -> usize {
    2 * node + 1
}

/// For each node's start and end, a number that it shares with those in a loop with it. `None` without loops.
fn knots(suite: &Suite) -> Option<Vec<usize>> {
    let mut waits = Vec::new();
    for (index, node) in suite.nodes.iter().enumerate() {
        if let Some(parent) = node.parent.filter(|_| node.kind != Kind::Input) {
            waits.extend([(start(index), start(parent)), (end(parent), end(index))]);
        }
        waits.push((end(index), start(index)));
        let references = node.conditions().flat_map(Condition::references);
        waits.extend(references.filter(|on| is_now(on)).map(|on| (start(index), end(on.node))));
    }
    let graph = DiGraph::<(), ()>::from_edges(waits.into_iter().map(|(from, to)| (from as u32, to as u32)));
    let (sets, mut knots) = (kosaraju_scc(&graph), vec![0; graph.node_count()]);
    for (number, set) in sets.iter().enumerate() {
        set.iter().for_each(|member| knots[member.index()] = number);
    }
    (sets.len() < knots.len()).then_some(knots)
}

/// The hours in the names of the two groups at which the ways to `a` and `b` part, as in `prod00` and `prod18`.
fn hours_apart(suite: &Suite, a: usize, b: usize) -> Option<(u8, u8)> {
    let [a, b] = [a, b].map(|node| suite.upwards(node).collect::<Vec<_>>());
    let (a, b) = a.into_iter().rev().zip(b.into_iter().rev()).find(|(a, b)| a != b)?;
    let split = |node: usize| {
        let node = Some(&suite.nodes[node]).filter(|node| node.kind != Kind::Task)?;
        let (digits, rest): (String, String) = node.name.chars().partition(char::is_ascii_digit);
        Some((digits.parse::<u8>().ok().filter(|&hour| hour < 24 && digits.len() == 2)?, rest))
    };
    let ((own, own_rest), (other, other_rest)) = (split(a)?, split(b)?);
    (own_rest == other_rest).then_some((own, other))
}
