//! Node use over time.

use isotach_workflow::{Span, Time};

use crate::{History, Scenario, Who};

/// The mean number of nodes in each use, over equal parts of the period.
#[derive(Clone, Debug, PartialEq)]
pub struct NodesInUse {
    pub tasks: Vec<f64>,
    pub kept: Vec<f64>,
    pub checkpoint: Vec<f64>,
    pub lost: Vec<f64>,
}

impl NodesInUse {
    pub fn of(scenario: &Scenario, history: &History, parts: usize) -> NodesInUse {
        let empty = || vec![0.0; parts];
        let mut usage = NodesInUse { tasks: empty(), kept: empty(), checkpoint: empty(), lost: empty() };
        let period = (history.end - scenario.zero).max(Span::SECOND).as_secs_f64();
        let place = |time: Time| (time - scenario.zero).as_secs_f64() / period * parts as f64;
        for stretch in &history.stretches {
            let nodes = scenario.share(stretch.request);
            let (works_from, works_until) =
                (stretch.start + stretch.restarting, stretch.end - stretch.saving);
            let work = match stretch.who {
                _ if stretch.useful == Span::ZERO => &mut usage.lost,
                Who::Task(_) => &mut usage.tasks,
                Who::Job { .. } => &mut usage.kept,
            };
            spread(work, place(works_from), place(works_until), nodes);
            spread(&mut usage.checkpoint, place(stretch.start), place(works_from), nodes);
            spread(&mut usage.checkpoint, place(works_until), place(stretch.end), nodes);
        }
        usage
    }
}

/// Adds `nodes` to each part, in proportion to how much of it lies between `from` and `to`.
fn spread(parts: &mut [f64], from: f64, to: f64, nodes: f64) {
    for (at, part) in parts.iter_mut().enumerate().take(to.ceil() as usize).skip(from as usize) {
        *part += nodes * (to.min(at as f64 + 1.0) - from.max(at as f64));
    }
}
