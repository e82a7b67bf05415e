//! Runs one set of workflows and one trace under many policies, seeds and sizes of machine.

use std::sync::Mutex;
use std::thread;

use isotach_engine::{Policy, Roaming};
use isotach_workflow::Span;

use crate::calendar::whole_days;
use crate::driver::simulate_with_progress;
use crate::{Chance, Figures, GroupSummary, History, Scenario, Site, Summary, Trace};

/// A trace whose first job comes later than this is an excerpt of a longer log, and its empty days are skipped.
const LONGEST_LEAD_IN: Span = Span::from_secs(7 * 86_400);

pub struct Study {
    /// Each trial replaces what it names, and the jobs and trace clock.
    pub base: Scenario,
    pub trace: Option<Trace>,
    pub figures: Figures,
}

#[derive(Clone, Debug)]
pub struct Trial {
    pub policy: Policy,
    pub nodes: u32,
    pub seed: u64,
    /// As [`Scenario::in_turn`].
    pub in_turn: bool,
}

impl Study {
    /// Calls `advance` with each further share of the run that is done; the shares add up to 1.
    pub fn run(&self, trial: &Trial, advance: &(dyn Fn(f64) + Sync)) -> (Scenario, History) {
        let world = self.world(trial);
        let scenario = self.scenario(trial, &world);
        let history = simulate_in_shares(&scenario, &world, advance);
        (scenario, history)
    }

    /// For a study with a site: the same jobs kept in their own pools, and then free to move with files of this size.
    /// Unless a period is set, it ends with the last submission, before the queues run dry.
    pub fn apart_and_together(
        &self,
        trial: &Trial,
        size_mib: u32,
        advance: &(dyn Fn(f64) + Sync),
    ) -> [GroupSummary; 2] {
        let world = self.world(trial);
        let mut scenario = self.scenario(trial, &world);
        let group = scenario.site.take().expect("the study has a site").group;
        let mut site = Site::deal(group, &mut scenario.jobs);
        scenario.trace_clock = Span::ZERO;
        scenario.period = scenario.period.or(scenario.jobs.last().map(|job| job.submit.max(Span::SECOND)));
        let roaming = Roaming { files: vec![".".into()], size_mib, pools: Vec::new() };
        [None, Some(roaming.into())].map(|roaming| {
            site.roaming = roaming;
            scenario.site = Some(site.clone());
            GroupSummary::of(&scenario, &site, &simulate_in_shares(&scenario, &world, advance))
        })
    }

    fn world(&self, trial: &Trial) -> Chance {
        Chance { seed: trial.seed, figures: self.figures.clone(), zero: self.base.zero }
    }

    /// The summaries of the trials, in their order. They run on as many threads as there are cores.
    pub fn summarize(&self, trials: &[Trial], advance: &(dyn Fn(f64) + Sync)) -> Vec<Summary> {
        let mut summaries = vec![Summary::default(); trials.len()];
        let queue = Mutex::new(trials.iter().zip(&mut summaries));
        let next = || queue.lock().expect("nothing panics while taking a trial").next();
        thread::scope(|scope| {
            for _ in 0..thread::available_parallelism().map_or(1, usize::from).min(trials.len()) {
                scope.spawn(|| {
                    while let Some((trial, summary)) = next() {
                        let (scenario, history) = self.run(trial, advance);
                        *summary = Summary::of(&scenario, &history);
                    }
                });
            }
        });
        summaries
    }

    fn scenario(&self, trial: &Trial, world: &Chance) -> Scenario {
        let saturated = self.base.saturate.is_some();
        let mut jobs =
            self.trace.as_ref().map_or(Vec::new(), |trace| trace.clean(trial.nodes, saturated).jobs);
        jobs.retain(|job| !self.base.refuses(job));
        for job in &mut jobs {
            job.kind = world.job_kind(job.number);
        }
        let lead_in =
            jobs.first().map(|job| job.submit).filter(|&first| !saturated && first > LONGEST_LEAD_IN);
        Scenario {
            nodes: trial.nodes,
            policy: trial.policy.clone(),
            in_turn: trial.in_turn,
            jobs,
            trace_clock: lead_in.map_or(Span::ZERO, whole_days),
            ..self.base.clone()
        }
    }
}

fn simulate_in_shares(scenario: &Scenario, world: &Chance, advance: &(dyn Fn(f64) + Sync)) -> History {
    let mut reported = 0.0;
    simulate_with_progress(scenario, world, &mut |done| {
        advance(done - std::mem::replace(&mut reported, done))
    })
}
