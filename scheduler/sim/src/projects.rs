//! How each project fares under rules of fairness.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use crate::{History, Scenario};

/// Over the jobs that entered in the period.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ProjectSummary {
    pub jobs: usize,
    pub mean_wait_s: f64,
    pub max_wait_s: f64,
    pub node_hours: f64,
    /// Of all jobs' node-hours.
    pub part: f64,
}

impl ProjectSummary {
    /// Empty without rules. Work in no project is under the empty name.
    pub(crate) fn all(scenario: &Scenario, history: &History) -> BTreeMap<Arc<str>, ProjectSummary> {
        let mut projects = BTreeMap::<Arc<str>, ProjectSummary>::new();
        if scenario.fairness.is_none() {
            return projects;
        }
        let mut node_hours = vec![0.0; history.jobs.len()];
        for stretch in &history.stretches {
            if let Some(index) = stretch.job() {
                node_hours[index] +=
                    scenario.share(stretch.request) * stretch.length().as_secs_f64() / 3600.0;
            }
        }
        let total = node_hours.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        for ((job, fate), node_hours) in scenario.jobs.iter().zip(&history.jobs).zip(node_hours) {
            let project = projects.entry(scenario.project_of(job).unwrap_or_default()).or_default();
            let wait_s = fate.wait(history.end).as_secs_f64();
            project.jobs += 1;
            project.mean_wait_s += (wait_s - project.mean_wait_s) / project.jobs as f64;
            project.max_wait_s = project.max_wait_s.max(wait_s);
            project.node_hours += node_hours;
            project.part += node_hours / total;
        }
        projects
    }

    /// Several runs as one: the total of the jobs, and the means of everything else.
    pub(crate) fn over<'a>(
        runs: impl ExactSizeIterator<Item = &'a BTreeMap<Arc<str>, ProjectSummary>>,
    ) -> BTreeMap<Arc<str>, ProjectSummary> {
        let (count, mut projects) = (runs.len() as f64, BTreeMap::<Arc<str>, ProjectSummary>::new());
        for (name, run) in runs.flatten() {
            let project = projects.entry(name.clone()).or_default();
            project.jobs += run.jobs;
            project.mean_wait_s += run.mean_wait_s / count;
            project.max_wait_s += run.max_wait_s / count;
            project.node_hours += run.node_hours / count;
            project.part += run.part / count;
        }
        projects
    }
}
