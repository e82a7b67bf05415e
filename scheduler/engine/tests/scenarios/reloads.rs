//! A workflow changes while its cycles are open.

use crate::world::*;

const BEFORE: &str = "
    name: w
    inputs:
      obs: {file: obs, cutoff: 1h}
    limits: {one: 1}
    tasks:
      fetch: {~ runtime: 10m, limit: one, retries: 1, backoff: 3m}
      model: {~ needs: [fetch, obs], runtime: 10m, limit: one}
      post: {~ needs: model, runtime: 10m}";

/// Every index moves, and `post` takes longer.
fn after() -> String {
    BEFORE
        .replace("inputs:", "inputs:\n      sst: {file: sst}")
        .replace("tasks:", "tasks:\n      extra: {~ needs: sst}")
        .replace("model, runtime: 10m", "model, runtime: 20m")
}

#[test]
fn a_reload_at_any_moment_starts_nothing_twice() {
    for minute in 0..45 {
        let mut world = World::with_nodes(2);
        world.arrives("obs", "20m");
        world.script("fetch", [fails_after("2m"), takes("10m")]);
        world.start(BEFORE);
        world.run_until(&format!("00:{minute:02}"));
        let post_has_begun = !world.runs_of("post").is_empty();
        world.load(&after());
        world.run_until("02:00");
        assert_eq!(world.starts_of("fetch"), times(["00:00", "00:05"]), "at minute {minute}");
        assert_eq!(world.start_of("model"), at("00:20"));
        assert_eq!(world.run_of("post").end, Some(at(if post_has_begun { "00:40" } else { "00:50" })));
        assert!(world.runs_of("extra").is_empty(), "the old sighting of obs was taken for sst");
    }
}

#[test]
fn a_rerun_after_a_reload_uses_the_fix() {
    let mut world = World::with_nodes(1);
    world.start("name: w\ntasks: {t: {~ runtime: 10m, time_limit: 5m}}");
    world.run_until("00:20");
    world.load("name: w\ntasks: {t: {~ runtime: 10m, time_limit: 30m}}");
    world.run_until("00:30");
    assert_eq!(world.state_of("t"), TaskState::Failed);
    world.operate(RERUN, "t");
    world.run_until("01:00");
    assert_eq!(world.endings(), [CycleEnd::Done]);
}

#[test]
fn a_running_task_that_is_removed_and_brought_back_runs_once() {
    for back_at in ["00:07", "00:15"] {
        let (with, without) = (
            "name: w\ntasks: {a: {~ runtime: 10m}, b: {~ runtime: 1h}}",
            "name: w\ntasks: {b: {~ runtime: 1h}}",
        );
        let mut world = World::with_nodes(1);
        world.start(with);
        world.run_until("00:05");
        world.load(without);
        world.run_until(back_at);
        world.load(with);
        world.run_until("02:00");
        assert_eq!((world.run_of("a").end, world.state_of("a")), (Some(at("00:10")), TaskState::Succeeded));
        assert_eq!(world.endings(), [CycleEnd::Done]);
    }
}

#[test]
fn a_held_cycle_that_leaves_the_schedule_runs_only_if_it_is_put_back() {
    let every =
        |period: &str| format!("name: w\ncycles: {{every: {period}}}\ntasks: {{t: {{~ runtime: 1m}}}}");
    for (last, runs) in [("2h", 0), ("1h", 1)] {
        let mut world = World::with_nodes(1);
        world.load(&every("1h"));
        world.run_until("00:10");
        world.operate(Action::Hold, "01:00 t");
        world.load(&every("2h"));
        world.load(&every(last));
        world.run_until("00:20");
        world.outage_until("01:10");
        world.run_until("01:30");
        assert_eq!((world.runs_of("01:00 t").len(), world.openings().len()), (runs, 1 + runs));
    }
}
