//! How long a job may really run. Time limits are loose, but a user's jobs resemble one another.

use isotach_workflow::Span;
use smallvec::SmallVec;

use super::{History, Subject};
use crate::JobSpec;

/// How many of the user's latest jobs are consulted.
const RECENT: usize = 12;

/// Likely run times of one job, each with a weight, shortest first.
#[derive(Clone, Debug, Default)]
pub(crate) struct RunTimes(SmallVec<[(Span, f32); 4]>);

impl History {
    pub fn record_job(&mut self, spec: &JobSpec, ran: Span) {
        self.record(&Subject::Jobs { user: spec.user.clone() }, limit_tag(spec), ran);
    }

    /// For a job known to run longer than `outlasted`.
    pub fn run_times(&self, spec: &JobSpec, outlasted: Span) -> RunTimes {
        let limit = spec.time_limit;
        let mut times: SmallVec<[(Span, f32); 4]> = SmallVec::new();
        if let Some(samples) = self.samples(&Subject::Jobs { user: spec.user.clone() }) {
            let mut weight = 1.0;
            for &(tag, ran) in samples.0.iter().rev().take(RECENT) {
                // A job with the same limit is likely the same program.
                let likeness = if tag == limit_tag(spec) { 1.0 } else { 0.15 };
                times.push((ran.min(limit), weight * likeness));
                weight *= 0.8;
            }
        }
        times.retain(|(ran, _)| *ran > outlasted);
        let rest = limit - outlasted;
        times.extend([0.05, 0.3, 0.65, 1.0].map(|share| (outlasted + rest.scaled(share), 0.12)));
        times.sort_unstable_by_key(|&(ran, _)| ran);
        RunTimes(times)
    }
}

impl RunTimes {
    /// If the job starts afresh and is stopped after `allowed`: the work expected to be kept, and to be lost.
    pub fn gamble(&self, allowed: Span) -> (Span, Span) {
        let total: f32 = self.0.iter().map(|&(_, weight)| weight).sum();
        let (mut kept, mut lost) = (Span::ZERO, Span::ZERO);
        for &(ran, weight) in &self.0 {
            let chance = f64::from(weight / total);
            if ran <= allowed {
                kept += ran.scaled(chance);
            } else {
                lost += allowed.scaled(chance);
            }
        }
        (kept, lost)
    }
}

fn limit_tag(spec: &JobSpec) -> u32 {
    (spec.time_limit.millis() / 1000) as u32
}
