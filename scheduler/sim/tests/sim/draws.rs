//! The random world has the stated distributions, and is the same for every policy.

use std::collections::BTreeMap;

use isotach_engine::Eviction;
use isotach_sim::{Chance, Ending, Figures, History, Mix, Scenario, simulate};
use isotach_workflow::Span;

use crate::support::{job, machine, workflow};

const HOURLY: &str = "
name: w
cycles: {every: 1h}
inputs: {obs: {each: {n: 1..40}, file: 'obs{n}', expected: 10m}}
tasks: {a: {each: {n: 1..40}, needs: obs, run: x, runtime: 100s}}
";

fn run(scenario: Scenario, seed: u64, hours: i64) -> History {
    let scenario =
        Scenario { workflows: vec![workflow(HOURLY)], period: Some(Span::HOUR * hours), ..scenario };
    simulate(&scenario, &Chance { seed, figures: Figures::default(), zero: scenario.zero })
}

fn run_times(history: &History) -> BTreeMap<String, Span> {
    let finished = history.stretches.iter().filter(|stretch| stretch.ending == Ending::Finished);
    finished.filter_map(|stretch| Some((stretch.task()?.to_string(), stretch.length()))).collect()
}

fn mean(values: &[f64], of: impl Fn(f64) -> f64) -> f64 {
    values.iter().map(|&value| of(value)).sum::<f64>() / values.len() as f64
}

#[test]
fn run_times_and_arrivals_follow_the_default_figures() {
    let history = run(machine(10, "fcfs"), 1, 200);
    let logs: Vec<_> = run_times(&history).values().map(|took| (took.as_secs_f64() / 100.0).ln()).collect();
    let slow = 1.4_f64.ln();
    assert!((mean(&logs, |log| log) - 0.01 * slow).abs() < 0.003);
    assert!((mean(&logs, |log| log * log).sqrt() - (0.0064 + 0.01 * slow * slow).sqrt()).abs() < 0.003);

    let minutes: Vec<_> =
        history.inputs.iter().map(|i| (i.at - i.input.key.cycle.time).as_secs_f64() / 60.0).collect();
    assert!(minutes.iter().all(|&minute| minute >= 8.0));
    assert!((mean(&minutes, |minute| minute) - (8.0 + 4.0 + 0.02 * 30.0)).abs() < 0.2);
    assert!((mean(&minutes, |minute| f64::from(minute >= 38.0)) - 0.02).abs() < 0.005);
}

#[test]
fn a_task_takes_as_long_under_any_policy_and_load_but_not_under_another_seed() {
    let alone = run_times(&run(machine(10, "isotach"), 1, 3));
    let jobs = (0..20).map(|number| job(number, 0, 2, 1000, Eviction::Requeue)).collect();
    let crowded = run_times(&run(Scenario { jobs, ..machine(2, "preempt") }, 1, 5));
    assert!(alone.len() > 100 && alone.iter().all(|(task, took)| crowded[task] == *took));
    assert_ne!(alone, run_times(&run(machine(10, "isotach"), 2, 3)));
}

#[test]
fn jobs_get_their_kinds_by_weight() {
    let figures = Figures { mix: "none=1, checkpoint=3".parse().unwrap(), ..Figures::default() };
    let world = Chance { seed: 1, figures, zero: Default::default() };
    let count = |kind| (0..10_000).filter(|&number| world.job_kind(number) == kind).count();
    assert_eq!(count(Eviction::Requeue), 0);
    assert!(count(Eviction::None).abs_diff(2500) < 150);
}

#[test]
fn a_mix_that_makes_no_sense_is_refused() {
    for (mix, why) in
        [("none=0", "above 0"), ("none=-1", "0 or more"), ("none=1,none=2", "twice"), ("x=1", "`x`")]
    {
        let error = mix.parse::<Mix>().unwrap_err();
        assert!(error.contains(why), "{mix}: {error}");
    }
}
