//! Hand-made worlds, in which every figure can be worked out on paper.

use isotach_engine::{Eviction, InputRef};
use isotach_sim::{AsDeclared, Job, NodesInUse, Outage, Scenario, Summary, World, simulate, time_zero};
use isotach_workflow::{Span, Time};

use crate::support::{job, machine, schedule, workflow};

/// Takes both nodes from 1000 s to 1600 s.
const FORECAST: &str = "
name: nwp
inputs: {obs: {file: obs, expected: 1000s, cutoff: 2000s, on_cutoff: proceed}}
tasks:
  forecast: {needs: obs, run: x, resources: {nodes: 2}, runtime: 600s, deadline: 1630s}
";

/// `preempt` plans nothing ahead, so the job is sure to be in the forecast's way.
fn job_in_the_way(kind: Eviction) -> Scenario {
    Scenario {
        workflows: vec![workflow(FORECAST)],
        jobs: vec![job(7, 0, 2, 3000, kind)],
        ..machine(2, "preempt")
    }
}

fn run(scenario: &Scenario, world: &dyn World) -> (Vec<String>, Summary) {
    let history = simulate(scenario, world);
    (schedule(scenario, &history), Summary::of(scenario, &history))
}

#[track_caller]
fn assert_near(found: f64, expected: f64) {
    assert!((found - expected).abs() < 1e-9, "{found} is not {expected}");
}

#[test]
fn a_requeued_job_stops_at_once_and_loses_its_work() {
    let (rows, summary) = run(&job_in_the_way(Eviction::Requeue), &AsDeclared);
    assert_eq!(
        rows,
        ["job,7,0,1000,2,0", "task,nwp/20270101T0000Z/forecast,1000,1600,2,600", "job,7,1600,4600,2,3000"]
    );
    assert_near(summary.useful_utilization, 3600.0 / 4600.0);
    assert_near(summary.waste_lost, 1000.0 / 4600.0);
    assert_eq!((summary.mean_wait_s, summary.evictions), (600.0, 1));
    assert_eq!((summary.deadlines, summary.deadlines_missed), (1, 0));
}

#[test]
fn a_checkpointing_job_keeps_its_work_and_pays_for_notice_and_restart() {
    let scenario = job_in_the_way(Eviction::Checkpoint);
    let (rows, summary) = run(&scenario, &AsDeclared);
    assert_eq!(
        rows,
        ["job,7,0,1060,2,1000", "task,nwp/20270101T0000Z/forecast,1060,1660,2,600", "job,7,1660,3720,2,2000"]
    );
    assert_near(summary.waste_checkpoint, 120.0 / 3720.0);
    assert_eq!((summary.waste_lost, summary.deadlines_missed), (0.0, 1));

    let drawn = NodesInUse::of(&scenario, &simulate(&scenario, &AsDeclared), 7);
    assert_near(drawn.checkpoint.iter().sum::<f64>() / 14.0, summary.waste_checkpoint);
    assert_near(drawn.tasks.iter().chain(&drawn.kept).sum::<f64>() / 14.0, summary.useful_utilization);
}

#[test]
fn work_and_waits_count_up_to_the_end_of_the_period() {
    let jobs = vec![
        job(1, 0, 2, 500, Eviction::Requeue),
        job(2, 40, 1, 5, Eviction::None),
        job(3, 200, 1, 5, Eviction::None),
    ];
    let scenario = Scenario { jobs, period: Some(Span::from_secs(100)), ..machine(2, "fcfs") };
    let (rows, summary) = run(&scenario, &AsDeclared);
    assert_eq!(rows, ["job,1,0,100,2,100"]);
    assert_eq!((summary.jobs, summary.useful_utilization), (2, 1.0));
    assert_eq!((summary.mean_wait_s, summary.max_wait_s), (30.0, 60.0));
    assert_near(summary.mean_bounded_slowdown, (1.0 + 65.0 / 10.0) / 2.0);
}

#[test]
fn a_deadline_counts_only_if_it_falls_within_the_period() {
    let hourly =
        workflow("{name: w, cycles: {every: 1h}, tasks: {a: {run: x, runtime: 100m, deadline: 90m}}}");
    let scenario =
        Scenario { workflows: vec![hourly], period: Some(Span::HOUR * 5), ..machine(2, "isotach") };
    let (rows, summary) = run(&scenario, &AsDeclared);
    assert_eq!(
        rows[0], "task,w/20270101T0000Z/a,0,6000,0.25,6000",
        "a task counts by its share of the cores"
    );
    assert_eq!((summary.deadlines, summary.deadlines_missed), (4, 4));
}

#[test]
fn a_saturated_queue_takes_a_job_in_whenever_one_starts() {
    let jobs = (1..=5).map(|number| job(number, 9999, 1, 100, Eviction::None)).collect();
    let scenario = Scenario { jobs, saturate: Some(2), ..machine(1, "fcfs") };
    let history = simulate(&scenario, &AsDeclared);
    let entries: Vec<_> =
        history.jobs.iter().map(|fate| (fate.entered - scenario.zero).as_secs_f64()).collect();
    assert_eq!(entries, [0.0, 0.0, 0.0, 100.0, 200.0]);
}

#[test]
fn an_evicted_job_counts_among_those_that_wait() {
    let jobs = (1..=4).map(|number| job(number, 0, 2, 3000, Eviction::Requeue)).collect();
    let scenario = Scenario { jobs, saturate: Some(1), ..job_in_the_way(Eviction::Requeue) };
    let history = simulate(&scenario, &AsDeclared);
    assert_eq!(history.jobs[2].entered - scenario.zero, Span::from_secs(4600));
}

#[test]
fn deciding_in_turn_lets_a_job_backfill_between_two_ends_of_one_instant() {
    let early = |number| Job { estimate: Span::from_secs(900), ..job(number, 0, 1, 100, Eviction::None) };
    let jobs = vec![early(1), early(2), job(3, 1, 2, 50, Eviction::None), job(4, 2, 1, 10, Eviction::None)];
    let third = |in_turn| {
        run(&Scenario { jobs: jobs.clone(), in_turn, ..machine(2, "easy") }, &AsDeclared).0.remove(2)
    };
    assert_eq!(third(false), "job,3,100,150,2,50");
    assert_eq!(third(true), "job,4,100,110,1,10");
}

#[test]
fn meters_advance_evenly_in_whole_steps() {
    let steps = workflow(
        "name: w
tasks:
  model: {run: x, runtime: 400s, meters: {step: 4}}
  post: {each: {step: 0..4/2}, needs: model.step >= step, run: x, runtime: 1s}",
    );
    let scenario = Scenario { workflows: vec![steps], ..machine(1, "isotach") };
    let starts = simulate(&scenario, &AsDeclared)
        .stretches
        .into_iter()
        .map(|s| (s.start - scenario.zero).as_secs_f64());
    assert_eq!(starts.collect::<Vec<_>>(), [0.0, 0.0, 200.0, 400.0]);
}

#[test]
fn an_input_that_never_comes_is_cut_off() {
    struct Silence;
    impl World for Silence {
        fn arrival(&self, _: &InputRef) -> Option<Time> {
            None
        }
    }
    let scenario = Scenario { workflows: vec![workflow(FORECAST)], ..machine(2, "isotach") };
    assert_eq!(run(&scenario, &Silence).0, ["task,nwp/20270101T0000Z/forecast,2000,2600,2,600"]);
}

#[test]
fn a_task_on_a_failed_node_starts_again_when_the_node_returns() {
    struct SecondNodeFails;
    impl World for SecondNodeFails {
        fn outage(&self, node: u32, so_far: u32) -> Option<Outage> {
            ((node, so_far) == (1, 0))
                .then_some(Outage { after: Span::from_secs(1100), lasts: Span::from_secs(300) })
        }
    }
    let scenario = Scenario { workflows: vec![workflow(FORECAST)], ..machine(2, "isotach") };
    let (rows, summary) = run(&scenario, &SecondNodeFails);
    assert_eq!(
        rows,
        [
            "task,nwp/20270101T0000Z/forecast,1000,1100,2,0",
            "task,nwp/20270101T0000Z/forecast,1400,2000,2,600"
        ]
    );
    assert_eq!((summary.node_failures, summary.deadlines_missed), (1, 1));
}

#[test]
fn a_run_with_no_set_period_ends_although_a_job_never_fits() {
    let daily = workflow("{name: w, cycles: {every: 24h}, tasks: {a: {run: x, runtime: 1m}}}");
    let jobs = vec![job(1, 0, 3, 60, Eviction::None)];
    let (_, summary) = run(&Scenario { workflows: vec![daily], jobs, ..machine(2, "isotach") }, &AsDeclared);
    assert_eq!((summary.jobs, summary.jobs_finished), (1, 0));
}

#[test]
fn time_zero_is_a_midnight_at_which_every_workflow_has_a_cycle() {
    let cycling =
        |cycles: &str| workflow(&format!("{{name: w, cycles: {cycles}, tasks: {{a: {{run: x}}}}}}"));
    let zero = |cycles: &str| time_zero(&[cycling("{every: 6h}"), cycling(cycles)]).to_string();
    assert_eq!(zero("{every: 1h}"), "2027-01-01T00:00:00Z");
    assert_eq!(zero("{every: 5h}"), "2027-01-02T00:00:00Z");
    assert_eq!(zero("{cron: '0 0 * * 1'}"), "2027-01-04T00:00:00Z");
    assert_eq!(zero("{every: 6h, start: 2019-03-05T06:00:00Z}"), "2019-03-05T00:00:00Z");
}

#[test]
fn a_workflow_that_started_long_before_time_zero_begins_cold() {
    let old = workflow(
        "name: w
cycles: {every: 6h, start: 2019-03-05T06:00:00Z}
tasks: {a: {needs: 'a[-6h]', run: x, runtime: 1m, deadline: 1h}}",
    );
    let (_, summary) = run(
        &Scenario { workflows: vec![old], period: Some(Span::DAY), ..machine(1, "isotach") },
        &AsDeclared,
    );
    assert_eq!((summary.deadlines, summary.deadlines_missed), (4, 0));
}
