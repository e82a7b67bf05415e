//! The figures by which a run is judged. `docs/simulation.md` defines them.

use std::collections::BTreeMap;
use std::sync::Arc;

use isotach_engine::TaskRef;
use isotach_workflow::{Span, Time};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::{Ending, History, ProjectSummary, Scenario, Stretch, cycles_between};

/// A shorter job counts as this long in its slowdown, so that tiny jobs do not swamp the mean.
const SLOWDOWN_BOUND_S: f64 = 10.0;

/// Shares are of all node-time in the period.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Summary {
    pub jobs: usize,
    pub jobs_finished: usize,
    pub total_wait_s: f64,
    pub mean_wait_s: f64,
    pub max_wait_s: f64,
    /// From a job's entry to its end.
    pub mean_response_s: f64,
    pub mean_bounded_slowdown: f64,
    pub evictions: usize,
    pub evictions_per_job: f64,
    pub useful_utilization: f64,
    /// The part of useful utilization that is tasks.
    pub task_utilization: f64,
    pub waste: f64,
    pub waste_idle: f64,
    pub waste_lost: f64,
    pub waste_checkpoint: f64,
    pub deadlines: usize,
    pub deadlines_missed: usize,
    pub cycles_stalled: usize,
    pub node_failures: usize,
    /// On the trace's clock.
    pub period_start_s: f64,
    pub period_end_s: f64,
    /// Only under rules of fairness.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub projects: BTreeMap<Arc<str>, ProjectSummary>,
}

impl Summary {
    pub fn of(scenario: &Scenario, history: &History) -> Summary {
        let capacity = f64::from(scenario.nodes) * (history.end - scenario.zero).as_secs_f64();
        let share = |part: fn(&Stretch) -> Span| {
            let held = history.stretches.iter().map(|s| scenario.share(s.request) * part(s).as_secs_f64());
            ratio(held.sum(), capacity)
        };
        let useful_utilization = share(|stretch| stretch.useful);
        let waits = || history.jobs.iter().map(|fate| fate.wait(history.end).as_secs_f64());
        let slowdowns = waits().zip(&scenario.jobs).map(|(wait, job)| {
            let run = job.run.as_secs_f64();
            ((wait + run) / run.max(SLOWDOWN_BOUND_S)).max(1.0)
        });
        let jobs = history.jobs.len() as f64;
        let total_wait_s = waits().fold(0.0, |sum, wait| sum + wait);
        let evictions = history.stretches.iter().filter(|s| s.task().is_none() && s.notice.is_some()).count();
        let (deadlines, deadlines_missed) = count_deadlines(scenario, history);
        Summary {
            jobs: history.jobs.len(),
            jobs_finished: history
                .jobs
                .iter()
                .zip(&scenario.jobs)
                .filter(|(fate, job)| fate.done >= job.run)
                .count(),
            total_wait_s,
            mean_wait_s: ratio(total_wait_s, jobs),
            max_wait_s: waits().fold(0.0, f64::max),
            mean_response_s: ratio(
                total_wait_s + history.jobs.iter().map(|fate| fate.ran.as_secs_f64()).sum::<f64>(),
                jobs,
            ),
            mean_bounded_slowdown: ratio(slowdowns.sum(), jobs),
            evictions,
            evictions_per_job: ratio(evictions as f64, jobs),
            useful_utilization,
            task_utilization: share(|stretch| stretch.task().map_or(Span::ZERO, |_| stretch.useful)),
            waste: 1.0 - useful_utilization,
            waste_idle: 1.0 - share(Stretch::length),
            waste_lost: share(Stretch::lost),
            waste_checkpoint: share(Stretch::checkpoint_cost),
            deadlines,
            deadlines_missed,
            cycles_stalled: history.cycles_stalled,
            node_failures: history.outages.len(),
            period_start_s: scenario.trace_clock.as_secs_f64(),
            period_end_s: scenario.on_trace_clock(history.end).as_secs_f64(),
            projects: ProjectSummary::all(scenario, history),
        }
    }

    /// Several runs as one: the totals of what is counted, and the means of everything else.
    pub fn over(runs: &[Summary]) -> Summary {
        let total = |count: fn(&Summary) -> usize| runs.iter().map(count).sum();
        let mean = |figure: fn(&Summary) -> f64| ratio(runs.iter().map(figure).sum(), runs.len() as f64);
        Summary {
            jobs: total(|run| run.jobs),
            jobs_finished: total(|run| run.jobs_finished),
            total_wait_s: runs.iter().map(|run| run.total_wait_s).sum(),
            mean_wait_s: mean(|run| run.mean_wait_s),
            max_wait_s: mean(|run| run.max_wait_s),
            mean_response_s: mean(|run| run.mean_response_s),
            mean_bounded_slowdown: mean(|run| run.mean_bounded_slowdown),
            evictions: total(|run| run.evictions),
            evictions_per_job: mean(|run| run.evictions_per_job),
            useful_utilization: mean(|run| run.useful_utilization),
            task_utilization: mean(|run| run.task_utilization),
            waste: mean(|run| run.waste),
            waste_idle: mean(|run| run.waste_idle),
            waste_lost: mean(|run| run.waste_lost),
            waste_checkpoint: mean(|run| run.waste_checkpoint),
            deadlines: total(|run| run.deadlines),
            deadlines_missed: total(|run| run.deadlines_missed),
            cycles_stalled: total(|run| run.cycles_stalled),
            node_failures: total(|run| run.node_failures),
            period_start_s: mean(|run| run.period_start_s),
            period_end_s: mean(|run| run.period_end_s),
            projects: ProjectSummary::over(runs.iter().map(|run| &run.projects)),
        }
    }
}

/// Zero if either is: an empty sum of floats is -0, which would be printed as such.
fn ratio(part: f64, whole: f64) -> f64 {
    if part == 0.0 || whole == 0.0 { 0.0 } else { part / whole }
}

/// Counts the deadlines in the period, and the misses. They are taken from the workflows and not from what
/// ran, so a cycle that never opened misses all of its own. A skipped task owes nothing.
fn count_deadlines(scenario: &Scenario, history: &History) -> (usize, usize) {
    fn key(task: &TaskRef) -> (&str, Time, usize) {
        (&task.workflow, task.key.cycle.time, task.key.task.index())
    }
    let finished = history.stretches.iter().filter(|stretch| stretch.ending == Ending::Finished);
    let delivered: FxHashMap<_, _> = finished
        .filter_map(|stretch| Some((key(stretch.task()?), stretch.end)))
        .chain(history.skipped.iter().map(|(task, _)| (key(task), Time::MIN)))
        .collect();
    let cold: FxHashMap<_, _> =
        history.opened.iter().map(|(name, cycle, cold)| ((&**name, *cycle), *cold)).collect();

    let (mut deadlines, mut missed) = (0, 0);
    for workflow in &scenario.workflows {
        let name = &*workflow.name;
        for cycle in cycles_between(workflow, scenario.zero, history.end) {
            let graph = workflow.graph(cycle, cold.get(&(name, cycle)) == Some(&true));
            for (index, task) in graph.tasks.iter().enumerate() {
                let Some(due) = task.deadline.map(|offset| cycle + offset) else { continue };
                if due <= history.end {
                    deadlines += 1;
                    missed += usize::from(delivered.get(&(name, cycle, index)).is_none_or(|&at| at > due));
                }
            }
        }
    }
    (deadlines, missed)
}
