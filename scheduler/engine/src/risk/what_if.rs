//! The risks as they would stand if something were different. Nothing is changed.

use std::sync::Arc;

use isotach_workflow::{Span, Workflow};
use rustc_hash::FxHashMap;

use super::{LOOK_AHEAD, Risks, Scope, estimate};
use crate::{InputKey, PoolId, Snapshot, TaskKey};

#[derive(Clone, Debug)]
pub enum Supposition {
    /// It comes this long after `expected`.
    LateInput {
        input: InputKey,
        by: Span,
    },
    SlowerTask {
        task: TaskKey,
        factor: f64,
    },
    /// So many of the pool's nodes take no more work. What runs now is left to end.
    LostNodes {
        pool: PoolId,
        count: u32,
    },
    /// It is added or, if its name is in use, takes over the cycles that are yet to open.
    Workflow(Arc<Workflow>),
}

#[derive(Default)]
pub(super) struct Supposed {
    pub delays: FxHashMap<InputKey, Span>,
    pub factors: FxHashMap<TaskKey, f64>,
}

/// The risks without the suppositions and with them. Both meet the same luck, so nothing else sets them apart.
pub fn what_if(snapshot: &Snapshot, suppositions: &[Supposition]) -> (Risks, Risks) {
    let cycle_time = |supposition: &Supposition| match supposition {
        Supposition::LateInput { input, .. } => Some(input.cycle.time),
        Supposition::SlowerTask { task, .. } => Some(task.cycle.time),
        _ => None,
    };
    let until = suppositions.iter().filter_map(cycle_time).fold(snapshot.now + LOOK_AHEAD, Ord::max);
    let before = snapshot.extended(until).unwrap_or_else(|| snapshot.clone());
    let (mut after, mut supposed) = (before.clone(), Supposed::default());
    for supposition in suppositions {
        match supposition {
            Supposition::LateInput { input, by } => drop(supposed.delays.insert(*input, *by)),
            Supposition::SlowerTask { task, factor } => drop(supposed.factors.insert(*task, *factor)),
            Supposition::LostNodes { pool, count } => {
                let sizes = Arc::make_mut(&mut after.sizes[pool.index()]);
                let lost: Vec<_> = sizes.usable().iter().rev().take(*count as usize).collect();
                lost.into_iter().for_each(|node| sizes.set_usable(node, false));
            }
            Supposition::Workflow(workflow) => after = after.with_workflow(workflow, until),
        }
    }
    let scope = Scope { until, with_next: true, always_place: true, draws: None };
    let after = estimate(&after, &supposed, scope);
    (estimate(&before, &Supposed::default(), Scope { draws: Some(after.draws), ..scope }), after)
}
