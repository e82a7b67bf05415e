//! The conditions of `needs` within one cycle, and limits.

use crate::world::*;

const ENSEMBLE: &str = "
    name: w
    tasks:
      member: {~ each: {m: 1..3}, runtime: 10m}
      mean: {~ needs: NEEDS, runtime: 10m, deadline: 1h}";

#[test]
fn a_task_starts_the_moment_that_all_its_needs_hold() {
    let mut world = World::with_nodes(2);
    world.start(
        "
        name: w
        tasks:
          a: {~ runtime: 10m}
          b: {~ runtime: 20m}
          both: {~ needs: [a, b]}
          either: {~ needs: a or b}
          beside: {~ needs: a.started}",
    );
    world.run_until("00:15");
    assert_eq!(world.why("both"), "needs b");
    world.run_until("01:00");
    assert_eq!(
        ["beside", "either", "both"].map(|name| world.start_of(name)),
        times(["00:00", "00:10", "00:20"])
    );
    assert_eq!(world.endings(), [CycleEnd::Done]);
}

#[test]
fn events_and_meters_release_tasks_part_way_through() {
    let mut world = World::with_nodes(2);
    world.start(
        "
        name: w
        tasks:
          forecast: {~ runtime: 60m, events: [warm], meters: {step: 12}}
          early: {~ needs: forecast.warm}
          post: {~ each: {step: 0..12/6}, needs: forecast.step >= step}",
    );
    world.run_until("02:00");
    assert_eq!(world.start_of("early"), at("00:30"));
    let starts = [0, 6, 12].map(|step| world.start_of(&format!("post[step={step}]")));
    assert_eq!(starts, times(["00:00", "00:30", "01:00"]));
}

#[test]
fn tasks_that_share_a_parameter_pair_up() {
    let mut world = World::with_nodes(2);
    world.script("post[step=6]", [takes("30m")]);
    world.start(
        "
        name: w
        tasks:
          post: {~ each: {step: 0..6/3}}
          plot: {~ each: {step: 0..6/3}, needs: [post, 'plot[step-3]']}
          archive: {~ needs: plot}",
    );
    world.run_until("01:00");
    let starts = ["plot[step=0]", "plot[step=3]", "plot[step=6]", "archive"].map(|name| world.start_of(name));
    assert_eq!(starts, times(["00:01", "00:02", "00:30", "00:31"]));
}

#[test]
fn first_n_of_goes_ahead_without_the_straggler() {
    let mut world = World::with_nodes(2);
    world.script("member[m=3]", [takes("20m")]);
    world.start(&ENSEMBLE.replace("NEEDS", "first 2 of member"));
    world.run_until("02:00");
    assert_eq!(world.start_of("mean"), at("00:10"));
}

#[test]
fn n_of_waits_for_a_straggler_while_there_is_time() {
    let mut world = World::with_nodes(2);
    world.script("member[m=3]", [takes("20m")]);
    world.start(&ENSEMBLE.replace("NEEDS", "2 of member"));
    world.run_until("02:00");
    assert_eq!(world.start_of("mean"), at("00:20"));
}

#[test]
fn n_of_gives_up_on_a_straggler_at_its_latest_safe_start() {
    let mut world = World::with_nodes(2);
    world.script("member[m=3]", [takes("3h")]);
    world.start(&ENSEMBLE.replace("NEEDS", "2 of member"));
    world.run_until("02:00");
    assert!((at("00:45")..at("00:50")).contains(&world.start_of("mean")));
}

#[test]
fn n_of_tolerates_only_the_failures_that_it_can_spare() {
    let mut world = World::with_nodes(2);
    world.script("member[m=1]", [fails_after("1m")]);
    world.script("member[m=2]", [fails_after("2m"), takes("5m")]);
    world.start(&ENSEMBLE.replace("NEEDS", "2 of member"));
    world.run_until("00:20");
    assert_eq!(world.state_of("member[m=1]"), TaskState::Tolerated);
    assert_eq!(world.state_of("member[m=2]"), TaskState::Failed);
    assert_eq!(world.stalls().len(), 1);
    world.start_cycle("00:00", false);
    world.run_until("01:00");
    assert_eq!(world.start_of("mean"), at("00:25"));
    assert_eq!(world.endings(), [CycleEnd::Degraded]);
}

#[test]
fn a_task_waits_until_its_skip_condition_is_decided() {
    let mut world = World::with_nodes(2);
    world.start(
        "
        name: w
        tasks:
          probe: {~ runtime: 10m, events: [calm]}
          storm: {~ skip_if: probe.calm}
          plots: {~ skip_if: probe.failed}",
    );
    world.run_until("01:00");
    assert_eq!(world.state_of("storm"), TaskState::Skipped);
    assert_eq!(world.start_of("plots"), at("00:10"));
    assert_eq!(world.endings(), [CycleEnd::Done]);
}

#[test]
fn a_limit_holds_a_group_to_so_many_at_once() {
    let mut world = World::with_nodes(2);
    world.start(
        "
        name: w
        tasks:
          tape:
            limit: 2
            tasks:
              copy: {~ each: {n: 1..5}, runtime: 10m}",
    );
    world.run_until("00:05");
    assert_eq!(world.why("tape/copy[n=5]"), "`tape` runs only 2 at once");
    world.run_until("01:00");
    let starts: Vec<Time> = world.runs.iter().map(|run| run.start).collect();
    assert_eq!(starts, times(["00:00", "00:00", "00:10", "00:10", "00:20"]));
}

#[test]
fn a_limit_counts_across_cycles_and_restarts() {
    let mut world = World::with_nodes(2);
    world.load(
        "
        name: w
        cycles: {every: 1h}
        limits: {tape: 1}
        tasks:
          archive: {~ limit: tape, runtime: 90m}",
    );
    world.run_until("00:30");
    world.restart();
    world.run_until("03:10");
    assert_eq!(world.starts_of("archive"), times(["00:00", "01:30", "03:00"]));
}

#[test]
fn a_failed_task_gives_its_place_back_so_that_a_rerun_cannot_deadlock() {
    let mut world = World::with_nodes(2);
    world.script("00:00 archive", [fails_after("5m"), takes("5m")]);
    world.load(
        "
        name: w
        cycles: {every: 1h}
        max_active: 1
        tasks:
          archive: {~ limit: 1, runtime: 5m, needs: 'archive[-1h]'}",
    );
    world.run_until("02:30");
    world.start_cycle("00:00", false);
    world.run_until("02:59");
    assert_eq!(world.starts_of("archive"), times(["00:00", "02:30", "02:35", "02:40"]));
}

#[test]
fn n_of_does_not_give_up_on_a_member_for_a_guessed_run_time() {
    let mut world = World::with_nodes(3);
    world.script("member[n=1]", [takes("1s")]);
    world.script("member[n=2]", [takes("10s")]);
    world.start(
        "
        name: w
        tasks:
          member: {~ each: {n: 1..2}}
          mean: {~ needs: 1 of member, deadline: 1m}",
    );
    world.run_until("00:01");
    assert_eq!(world.start_of("mean"), at("00:00:10"));
}
