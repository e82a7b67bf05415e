//! Finds the fewest nodes that keep workflows on time.
//!
//! Late data and slow runs make some products late on any machine. So "on time" means missing no more
//! deadlines than the workflows miss alone, in the same worlds, on a machine so large that no task waits.

use isotach_engine::Policy;
use isotach_workflow::Time;
use serde::Serialize;

use crate::{Figures, History, Scenario, Study, Summary, Trial};

const AMPLE_NODES: u32 = 100_000;
/// If this many times the workflows' peak is not enough, size is not what makes them late.
const MOST_TIMES_PEAK: u32 = 8;

#[derive(Clone, Debug, Serialize)]
pub struct Sizing {
    /// `None` if no size that was tried keeps them on time.
    pub fewest_nodes: Option<u32>,
    /// The most that tasks use at once when none waits.
    pub peak_nodes: u32,
    pub unavoidable_misses: usize,
    pub allowed_misses: usize,
    /// By size.
    pub tried: Vec<Probe>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Probe {
    pub nodes: u32,
    #[serde(flatten)]
    pub summary: Summary,
}

/// `tolerance` is the share by which misses may exceed the unavoidable ones. The search is a bisection, so
/// it takes a larger machine never to be worse. `advance` is as for [`Study::run`], with every run.
pub fn fewest_nodes(
    study: &Study,
    policy: &Policy,
    seeds: &[u64],
    tolerance: f64,
    advance: &(dyn Fn(f64) + Sync),
) -> Sizing {
    let (unavoidable_misses, peak_nodes, widest) = unhindered(study, seeds, advance);
    let allowed_misses = (unavoidable_misses as f64 * (1.0 + tolerance)) as usize;
    let mut tried = Vec::new();
    let mut is_enough = |nodes| {
        let trials: Vec<_> =
            seeds.iter().map(|&seed| Trial { policy: policy.clone(), nodes, seed, in_turn: false }).collect();
        let summary = Summary::over(&study.summarize(&trials, advance));
        let enough = summary.deadlines_missed <= allowed_misses;
        tried.push(Probe { nodes, summary });
        enough
    };
    let fewest_nodes = search(widest.max(1) - 1, peak_nodes.max(widest).max(1), &mut is_enough);
    tried.sort_by_key(|probe| probe.nodes);
    Sizing { fewest_nodes, peak_nodes, unavoidable_misses, allowed_misses, tried }
}

/// The misses, the peak and the widest task of the workflows alone on an ample machine that never fails.
fn unhindered(study: &Study, seeds: &[u64], advance: &(dyn Fn(f64) + Sync)) -> (usize, u32, u32) {
    let figures = Figures { node_mtbf: None, ..study.figures.clone() };
    let alone = Study { base: Scenario { saturate: None, ..study.base.clone() }, trace: None, figures };
    let (mut misses, mut peak, mut widest) = (0, 0, 0);
    for &seed in seeds {
        let (scenario, history) = alone
            .run(&Trial { policy: Policy::default(), nodes: AMPLE_NODES, seed, in_turn: false }, advance);
        misses += Summary::of(&scenario, &history).deadlines_missed;
        peak = peak.max(peak_task_nodes(&scenario, &history));
        widest = history.stretches.iter().map(|stretch| stretch.request.nodes).fold(widest, u32::max);
    }
    (misses, peak, widest)
}

/// The most nodes that tasks held at once, if those that share nodes were packed perfectly.
fn peak_task_nodes(scenario: &Scenario, history: &History) -> u32 {
    let tasks = history.stretches.iter().filter(|stretch| stretch.task().is_some());
    let mut changes: Vec<(Time, i64)> = tasks
        .flat_map(|stretch| {
            let cores = (scenario.share(stretch.request) * f64::from(scenario.node.cores)).round() as i64;
            [(stretch.start, cores), (stretch.end, -cores)]
        })
        .collect();
    changes.sort_unstable();
    let held = changes.iter().scan(0, |held, (_, change)| {
        *held += change;
        Some(*held)
    });
    held.max().unwrap_or(0).cast_unsigned().div_ceil(scenario.node.cores.into()) as u32
}

fn search(mut too_few: u32, likely: u32, is_enough: &mut dyn FnMut(u32) -> bool) -> Option<u32> {
    let mut enough = likely;
    while !is_enough(enough) {
        if enough >= likely * MOST_TIMES_PEAK {
            return None;
        }
        (too_few, enough) = (enough, enough * 2);
    }
    while enough - too_few > 1 {
        let middle = too_few.midpoint(enough);
        *(if is_enough(middle) { &mut enough } else { &mut too_few }) = middle;
    }
    Some(enough)
}
