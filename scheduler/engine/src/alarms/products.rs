//! Which products depend on a cause.

use isotach_workflow::{Step, TaskIx};
use rustc_hash::FxHashSet;

use super::{Product, Threat};
use crate::Cycle;

/// The unfinished tasks among `steps` and all that follows from them, in order.
pub fn dependants(cycle: &Cycle, steps: impl Iterator<Item = Step>) -> Vec<TaskIx> {
    let mut ahead: Vec<Step> = steps.collect();
    let (mut seen_gates, mut seen_tasks) = (FxHashSet::default(), FxHashSet::default());
    while let Some(step) = ahead.pop() {
        match step {
            Step::Gate(gate) if seen_gates.insert(gate) => ahead.extend(cycle.graph.readers(gate)),
            Step::Task(task) => {
                if cycle.task(task).state.is_owed() && seen_tasks.insert(task) {
                    ahead.extend(cycle.graph.task_gates(task).iter().copied().map(Step::Gate));
                }
            }
            Step::Gate(_) => {}
        }
    }
    let mut tasks: Vec<_> = seen_tasks.into_iter().collect();
    tasks.sort_unstable_by_key(|task| task.0);
    tasks
}

/// Those of `tasks` that declare a deadline.
pub fn products(cycle: &Cycle, tasks: impl IntoIterator<Item = TaskIx>) -> Vec<Product> {
    let mut products = Vec::new();
    for (task, due) in tasks.into_iter().filter_map(|task| Some((task, cycle.deadline(task)?))) {
        let task = cycle.task_ref(task).to_string();
        fold(&mut products, Product { task, alike: 0, due, threat: Threat::Waiting, expected_end: None });
    }
    products
}

/// Tasks of one name come one after another, so only the last product can be of the same family.
pub fn fold(products: &mut Vec<Product>, product: Product) {
    match products.last_mut().filter(|last| last.family() == product.family()) {
        Some(last) if (product.threat, last.due) > (last.threat, product.due) => {
            *last = Product { alike: last.alike + 1, ..product }
        }
        Some(last) => last.alike += 1,
        None => products.push(product),
    }
}
