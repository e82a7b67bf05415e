//! How long a job may really run. Time limits are loose, but a user's jobs resemble one another.

use std::sync::Arc;

use isotach_workflow::Span;

use super::{History, Subject};
use crate::{Job, JobSpec};

/// How many of the user's latest jobs are consulted, and how much less each counts than the one after it.
const RECENT: usize = 12;
const DECAY: f32 = 0.8;
/// The weight of a job with another time limit, which is likely another program.
const UNLIKE: f32 = 0.15;
/// Shares of the time limit that keep every length possible, and the weight of each.
const PRIOR: [f64; 4] = [0.05, 0.3, 0.65, 1.0];
const PRIOR_WEIGHT: f32 = 0.12;

/// The lengths that one run of a job may have, each with a weight, shortest first.
#[derive(Clone, Debug, Default)]
pub(crate) struct RunTimes(Arc<[(Span, f32)]>);

impl History {
    pub fn record_job(&mut self, spec: &JobSpec, ran: Span) {
        self.record(&Subject::Jobs { user: spec.user.clone() }, limit_tag(spec), ran);
    }

    /// From the job's next start.
    pub fn run_times(&self, job: &Job) -> RunTimes {
        let (limit, outlasted) = (job.spec.time_limit, job.outlasted);
        let mut times = Vec::with_capacity(RECENT + PRIOR.len());
        if let Some(samples) = self.samples(&Subject::Jobs { user: job.spec.user.clone() }) {
            let weights = std::iter::successors(Some(1.0), |weight| Some(weight * DECAY));
            for (&(tag, ran), weight) in samples.0.iter().rev().take(RECENT).zip(weights) {
                times.push((
                    ran.min(limit),
                    if tag == limit_tag(&job.spec) { weight } else { weight * UNLIKE },
                ));
            }
        }
        times.retain(|&(ran, _)| ran > outlasted);
        times.extend(PRIOR.map(|share| (outlasted + (limit - outlasted).scaled(share), PRIOR_WEIGHT)));
        times.sort_unstable_by_key(|&(ran, _)| ran);
        RunTimes(times.into_iter().map(|(ran, weight)| (ran - job.kept, weight)).collect())
    }
}

impl RunTimes {
    /// The geometric mean, since run times spread over orders of magnitude.
    pub fn typical(&self) -> Span {
        let logs: f32 = self.0.iter().map(|&(ran, weight)| weight * (ran.millis().max(1) as f32).ln()).sum();
        Span::from_millis((logs / total(&self.0)).exp() as i64)
    }

    /// The length that has this chance of being enough for a run that has lasted `so_far`. `None` if the
    /// run has outlasted them all.
    pub fn quantile(&self, chance: f64, so_far: Span) -> Option<Span> {
        let longer = &self.0[self.0.partition_point(|&(ran, _)| ran <= so_far)..];
        let mut left = chance as f32 * total(longer);
        let enough = longer.iter().find(|&&(_, weight)| {
            left -= weight;
            left <= 0.0
        });
        enough.map(|&(ran, _)| ran)
    }

    /// If the run is stopped after `allowed`: the work that is expected to be kept, and to be lost.
    pub fn gamble(&self, allowed: Span) -> (Span, Span) {
        let (ending, stopped) = self.0.split_at(self.0.partition_point(|&(ran, _)| ran <= allowed));
        let chance = |weight: f32| f64::from(weight / total(&self.0));
        let kept = ending.iter().fold(Span::ZERO, |sum, &(ran, weight)| sum + ran.scaled(chance(weight)));
        (kept, allowed.scaled(chance(total(stopped))))
    }
}

fn total(times: &[(Span, f32)]) -> f32 {
    times.iter().map(|&(_, weight)| weight).sum()
}

fn limit_tag(spec: &JobSpec) -> u32 {
    (spec.time_limit.millis() / 1000) as u32
}
