//! Retries, failure branches, and what holds a cycle open.

use crate::world::*;

const CHAIN: &str = "
    name: w
    tasks:
      a: {~ runtime: 10m, retries: 1}
      b: {~ needs: a}";

#[test]
fn a_retry_follows_at_once() {
    let mut world = World::with_nodes(1);
    world.script("a", [fails_after("5m"), takes("10m")]);
    world.start(CHAIN);
    world.run_until("01:00");
    assert_eq!(world.starts_of("a"), times(["00:00", "00:05"]));
    assert_eq!(world.endings(), [CycleEnd::Done]);
}

#[test]
fn a_retry_waits_until_the_last_try_has_no_process_left() {
    let mut world = World::with_nodes(2);
    world.script("a", [fails_after("5m").lingering("2m"), takes("10m")]);
    world.start(CHAIN);
    world.run_until("00:06");
    world.restart();
    world.run_until("01:00");
    assert_eq!(world.starts_of("a"), times(["00:00", "00:07"]));
}

#[test]
fn a_result_releases_what_needs_it_before_the_node_is_handed_on() {
    let mut world = World::with_nodes(2);
    world.script("a", [takes("5m").lingering("2m")]);
    world.start(
        "
        name: w
        tasks:
          a: {~ resources: {nodes: 1}}
          narrow: {~ needs: a}
          wide: {~ needs: narrow, resources: {nodes: 2}}",
    );
    world.run_until("01:00");
    assert_eq!([world.start_of("narrow"), world.start_of("wide")], times(["00:05", "00:07"]));
}

#[test]
fn back_off_grows_and_outlasts_a_restart() {
    let mut world = World::with_nodes(1);
    world.script("a", [fails_after("1m")]);
    world.start(
        "
        name: w
        tasks:
          a: {~ retries: 3, backoff: {first: 10m, factor: 2, max: 30m}}",
    );
    world.run_until("00:15");
    world.restart();
    world.run_until("03:00");
    assert_eq!(world.starts_of("a"), times(["00:00", "00:11", "00:32", "01:03"]));
    assert_eq!(world.state_of("a"), TaskState::Failed);
}

#[test]
fn a_retry_resets_meters_for_tasks_that_have_not_started() {
    let mut world = World::with_nodes(1);
    world.script("forecast", [fails_after("10m"), takes("60m")]);
    world.start(
        "
        name: w
        tasks:
          forecast: {~ meters: {step: 10}, retries: 1}
          slow: {~ runtime: 15m}
          early: {~ needs: forecast.step >= 5}
          late: {~ needs: [slow, forecast.step >= 5]}",
    );
    world.run_until("02:00");
    assert_eq!([world.start_of("early"), world.start_of("late")], times(["00:05", "00:40"]));
}

#[test]
fn a_time_limit_is_a_failure_but_a_deadline_kills_nothing() {
    let mut world = World::with_nodes(1);
    world.script("limited", [takes("1h")]);
    world.script("late", [takes("1h")]);
    world.start(
        "
        name: w
        tasks:
          limited: {~ time_limit: 10m}
          late: {~ runtime: 10m, deadline: 20m}",
    );
    world.run_until("02:00");
    assert_eq!(world.state_of("limited"), TaskState::Failed);
    assert_eq!(world.prospect_of("late"), Prospect::Missed { by: span("40m") });
}

#[test]
fn a_failure_holds_the_cycle_and_the_alarm_names_it() {
    let mut world = World::with_nodes(1);
    world.script("a", [fails_after("1m"), fails_after("1m"), takes("1m")]);
    world.start(CHAIN);
    world.run_until("01:00");
    assert_eq!(world.stalls(), [at("00:00")]);
    assert_eq!(world.why("b"), "needs a (has failed)");
    world.start_cycle("00:00", false);
    world.run_until("02:00");
    assert_eq!(world.start_of("b"), at("01:01"));
    assert_eq!(world.endings(), [CycleEnd::Done]);
}

#[test]
fn a_failure_branch_runs_only_after_the_last_retry_and_degrades_the_cycle() {
    let mut world = World::with_nodes(1);
    world.script("a", [fails_after("5m")]);
    world.start(&format!("{CHAIN}\n      rescue: {{~ needs: a.failed}}\n      tidy: {{~ needs: b.ended}}"));
    world.run_until("01:00");
    assert_eq!([world.start_of("rescue"), world.start_of("tidy")], times(["00:10", "00:10"]));
    assert_eq!(world.state_of("b"), TaskState::Skipped);
    assert_eq!(world.endings(), [CycleEnd::Degraded]);
}

#[test]
fn a_failure_branch_that_is_not_taken_is_skipped() {
    let mut world = World::with_nodes(1);
    world.start(&format!("{CHAIN}\n      rescue: {{~ needs: a.failed}}\n      page: {{~ needs: rescue}}"));
    world.run_until("01:00");
    assert_eq!([world.state_of("rescue"), world.state_of("page")], [TaskState::Skipped; 2]);
    assert_eq!(world.endings(), [CycleEnd::Done]);
}

#[test]
fn or_tolerates_a_failure_even_after_it_has_been_met() {
    let mut world = World::with_nodes(1);
    world.script("slow", [fails_after("30m")]);
    world.start(
        "
        name: w
        tasks:
          quick: {~}
          slow: {~}
          next: {~ needs: quick or slow}",
    );
    world.run_until("01:00");
    assert_eq!(world.endings(), [CycleEnd::Degraded]);
}

#[test]
fn a_stale_report_does_not_change_a_final_state() {
    let mut world = World::with_nodes(1);
    world.script("a", [fails_after("1m")]);
    world.start(CHAIN);
    world.run_until("00:10");
    for run in world.runs.clone() {
        world.report(&run, Report::Started { at: run.start });
        world.report(&run, Report::Ended { at: run.start, outcome: Outcome::SUCCESS, cleared: true });
    }
    world.run_until("01:00");
    assert_eq!(world.state_of("a"), TaskState::Failed);
    assert_eq!(world.runs.len(), 2);
}

#[test]
fn starting_a_cycle_again_leaves_live_and_finished_tasks_alone() {
    let mut world = World::with_nodes(1);
    world.start(CHAIN);
    for clock in ["00:05", "00:10:30", "00:30"] {
        world.run_until(clock);
        world.start_cycle("00:00", false);
    }
    world.run_until("01:00");
    assert_eq!(world.runs.len(), 2);
}

#[test]
fn a_halt_uses_no_retry_and_the_work_runs_again_after_a_restart() {
    let mut world = World::with_nodes(1);
    world.start(&CHAIN.replace("retries: 1", "retries: 0"));
    world.run_until("00:05");
    world.order(Command::Halt);
    world.run_until("00:20");
    world.restart();
    world.run_until("01:00");
    assert_eq!(world.starts_of("a"), times(["00:00", "00:20"]));
    assert_eq!(world.endings(), [CycleEnd::Done]);
}
