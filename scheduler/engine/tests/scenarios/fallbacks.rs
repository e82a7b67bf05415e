//! Fallbacks, and ensembles that go ahead without all their members.

use crate::world::*;

/// The full forecast must start by 01:00. Its fallback must by 01:50, and safely by 01:48:59.
const FORECAST: &str = "
    name: w
    inputs:
      obs: {file: obs, expected: 20m}
    tasks:
      forecast:
        run: full
        needs: obs
        runtime: 1h
        deadline: 2h
        fallback: {run: short, runtime: 10m, needs: []}";

const DECISION: &str = "01:48:59";

fn launches(world: &World, name: &str) -> Vec<(Time, bool)> {
    world.runs_of(name).iter().map(|run| (run.start, run.is_fallback)).collect()
}

fn forecast_with_obs_at(arrival: Option<&str>, yaml: &str) -> World {
    let mut world = World::with_nodes(2);
    arrival.into_iter().for_each(|after| world.arrives("obs", after));
    world.start(yaml);
    world
}

#[test]
fn a_fallback_is_not_taken_while_the_task_can_be_on_time() {
    let mut world = forecast_with_obs_at(Some("59m"), FORECAST);
    world.run_until("03:00");
    assert_eq!(launches(&world, "forecast"), [(at("00:59"), false)]);
    assert_eq!(world.endings(), [CycleEnd::Done]);
}

#[test]
fn a_fallback_starts_at_its_latest_safe_moment_when_the_task_cannot_be_on_time() {
    for arrival in [None, Some("1h10m")] {
        let mut world = forecast_with_obs_at(arrival, FORECAST);
        world.run_until("01:30");
        let times = world.snapshot().plan.fallback(world.key_of("forecast")).unwrap();
        assert_eq!((times.decision, times.expected), (at(DECISION), true));
        assert!(matches!(world.prospect_of("forecast"), Prospect::OnTime { .. }));
        assert!(world.why("forecast").contains(DECISION));
        world.run_until("03:00");
        assert_eq!(launches(&world, "forecast"), [(at(DECISION), true)]);
        assert_eq!(world.endings(), [CycleEnd::Degraded]);
    }
}

#[test]
fn a_fallback_that_cannot_be_on_time_is_not_taken() {
    let same_needs = FORECAST.replace(", needs: []", "");
    for (arrival, launch) in [("1h49m30s", (at("01:49:30"), true)), ("1h51m", (at("01:51"), false))] {
        let mut world = forecast_with_obs_at(Some(arrival), &same_needs);
        world.run_until("04:00");
        assert_eq!(launches(&world, "forecast"), [launch]);
    }
}

#[test]
fn a_fallback_as_long_as_its_task_is_still_taken_in_time() {
    let mut world = forecast_with_obs_at(None, &FORECAST.replace("10m", "1h"));
    world.run_until("03:00");
    assert_eq!(launches(&world, "forecast"), [(at("00:53:59"), true)]);
}

#[test]
fn run_times_that_are_not_declared_do_not_move_the_decision() {
    let mut world = forecast_with_obs_at(
        None,
        "name: w
inputs: {obs: {file: obs}}
tasks:
  forecast: {~ needs: obs, fallback: {run: short, runtime: 10s, needs: []}}
  post: {~ needs: forecast, deadline: 30s}",
    );
    world.run_until("00:10");
    assert_eq!(launches(&world, "forecast"), [(at("00:00:18"), true)]);
}

#[test]
fn a_fallback_is_taken_sooner_when_what_follows_it_must_queue() {
    let post = "post: {~ each: {n: 1..6}, needs: forecast, resources: {nodes: 1}, runtime: 5m, deadline: 2h}";
    let mut world = forecast_with_obs_at(None, &format!("{FORECAST}\n      {post}"));
    world.run_until("03:00");
    assert_eq!(launches(&world, "forecast"), [(at("01:32:29"), true)]);
    assert!(!world.cycle_of("forecast").is_late());
}

#[test]
fn a_running_forecast_is_never_killed_for_being_late() {
    let mut world = forecast_with_obs_at(Some("20m"), FORECAST);
    world.script("forecast", [takes("3h")]);
    world.run_until("04:00");
    assert_eq!(launches(&world, "forecast"), [(at("00:20"), false)]);
    assert_eq!(world.run_of("forecast").signalled, None);
}

#[test]
fn a_failed_task_falls_back_and_takes_no_failure_branch() {
    let mut world =
        forecast_with_obs_at(Some("20m"), &format!("{FORECAST}\n      alarm: {{~ needs: forecast.failed}}"));
    world.script("forecast", [fails_after("5m"), takes("10m")]);
    world.run_until("03:00");
    assert_eq!(launches(&world, "forecast"), [(at("00:20"), false), (at(DECISION), true)]);
    assert_eq!((world.state_of("alarm"), world.stalls()), (TaskState::Skipped, vec![]));
}

#[test]
fn a_failure_stands_once_its_fallback_can_no_longer_help() {
    let mut world = forecast_with_obs_at(Some("20m"), &FORECAST.replace("needs: []", "needs: after 5h"));
    world.script("forecast", [fails_after("5m")]);
    world.run_until("03:00");
    assert_eq!((world.state_of("forecast"), world.stalls().len()), (TaskState::Failed, 1));
}

#[test]
fn an_input_that_fails_at_its_cut_off_leaves_the_fallback_to_make_the_product() {
    let mut world = forecast_with_obs_at(None, &FORECAST.replace("expected: 20m", "cutoff: 30m"));
    world.run_until("03:00");
    assert_eq!(launches(&world, "forecast"), [(at(DECISION), true)]);
    assert_eq!((world.endings(), world.stalls()), (vec![CycleEnd::Degraded], vec![]));
}

#[test]
fn an_inherited_deadline_counts_and_steps_beyond_the_fallback_drop_out() {
    let mut world = World::with_nodes(4);
    world.script("analysis", [takes("3h")]);
    world.start(
        "name: w
tasks:
  analysis: {~ runtime: 20m}
  forecast:
    run: full
    needs: analysis
    runtime: 1h
    meters: {step: 12}
    fallback: {run: short, runtime: 10m, needs: [], meters: {step: 6}}
  post: {~ each: {step: 0..12/6}, needs: forecast.step >= step, runtime: 5m}
  publish: {~ needs: post, runtime: 5m, deadline: 2h}",
    );
    world.run_until("04:00");
    assert_eq!(launches(&world, "forecast"), [(at("01:37:59"), true)]);
    assert_eq!(world.state_of("post[step=12]"), TaskState::Skipped);
    assert_eq!(world.start_of("publish"), at("01:52:59"));
    assert_eq!((world.run_of("analysis").signalled, world.endings()), (None, vec![CycleEnd::Degraded]));
}

#[test]
fn a_fallback_stands_for_every_retry_even_after_a_power_loss() {
    let mut world =
        forecast_with_obs_at(Some("1h50m"), &FORECAST.replace("needs: []", "needs: [], retries: 1"));
    world.script("forecast", [fails_after("5m"), takes("10m")]);
    world.run_until("01:51");
    world.lose_power();
    world.restart();
    world.run_until("03:00");
    assert_eq!(launches(&world, "forecast"), [(at(DECISION), true), (at("01:53:59"), true)]);
}

#[test]
fn the_plan_keeps_room_for_a_fallback_and_clears_it_in_time() {
    let wide = FORECAST.replace("needs: []", "needs: [], resources: {nodes: 2}");
    let mut world = forecast_with_obs_at(None, &wide);
    world.submit(job("firm", 1, "3h"));
    world.submit(job("loan", 1, "3h").evictable(Eviction::Checkpoint, "2m"));
    world.run_until("02:30");
    assert_eq!(launches(&world, "forecast"), [(at(DECISION), true)]);
    assert!(world.start_of("firm") > at(DECISION));
}

#[test]
fn an_operator_can_forbid_a_fallback_or_force_it_on_a_running_task() {
    let mut world = forecast_with_obs_at(Some("1h10m"), FORECAST);
    world.run_until("01:20");
    world.operate(Action::ForbidFallback, "forecast");
    world.run_until("01:55");
    world.operate(Action::ForceFallback, "forecast");
    world.run_until("03:00");
    let runs = world.runs_of("forecast");
    assert_eq!(
        (runs[0].start, runs[0].is_fallback, runs[0].signalled),
        (at("01:20"), false, Some(at("01:55")))
    );
    assert_eq!((Some(runs[1].start), runs[1].is_fallback), (runs[0].end, true));
}

#[test]
fn a_later_deadline_lets_the_full_task_run_after_all() {
    let mut world = forecast_with_obs_at(Some("1h10m"), FORECAST);
    world.run_until("01:20");
    world.operate(Action::ShiftDeadline(span("30m")), "forecast");
    world.run_until("03:00");
    assert_eq!(launches(&world, "forecast"), [(at("01:20"), false)]);
    assert!(!world.cycle_of("forecast").is_late());
}

#[test]
fn every_retry_is_told_of_the_same_members_and_stragglers_run_on() {
    let mut world = World::with_nodes(4);
    world.script("member[n=2]", [takes("45m")]);
    world.script("member[n=4]", [takes("45m")]);
    world.script("mean", [fails_after("20m"), takes("1m")]);
    world.start(
        "name: w
tasks:
  member: {~ each: {n: 1..4}, runtime: 10m}
  mean: {~ needs: first 3 of member or (after 30m and first 2 of member), retries: 1}",
    );
    world.run_until("00:40");
    world.lose_power();
    world.restart();
    world.run_until("02:00");
    assert_eq!(world.starts_of("mean"), times(["00:30", "00:50"]));
    for run in world.runs_of("mean") {
        assert_eq!(
            (run.members[0].present.join(" "), run.members[0].missing.join(" ")),
            ("1 3".into(), "2 4".into())
        );
    }
    assert_eq!(world.state_of("member[n=4]"), TaskState::Succeeded);
}
