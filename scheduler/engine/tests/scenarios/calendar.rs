//! Which cycles run: schedules, outages, expiry and steps of the clock.

use crate::world::*;

fn hourly(header: &str) -> World {
    let mut world = World::with_nodes(1);
    world.load(&format!(
        "name: w\ncycles: {{every: 1h}}\n{header}\ntasks:\n  a: {{~ runtime: 10m, resources: {{nodes: 1}}}}"
    ));
    world
}

fn cycles_run(world: &World) -> Vec<Time> {
    world.runs.iter().filter_map(|run| run.cycle).collect()
}

fn missed(world: &World) -> Vec<[Time; 2]> {
    world.noted(|note| match note {
        Note::CyclesMissed { first, last, .. } => Some([*first, *last]),
        _ => None,
    })
}

#[test]
fn cycles_open_on_schedule_and_only_the_first_is_a_cold_start() {
    let mut world = hourly("");
    world.run_until("02:30");
    assert_eq!(world.openings(), [(at("00:00"), true), (at("01:00"), false), (at("02:00"), false)]);
    assert_eq!(world.starts_of("a"), times(["00:00", "01:00", "02:00"]));
}

#[test]
fn a_schedule_runs_from_its_start_to_its_end() {
    let mut world = World::with_nodes(1);
    world.run_until("07:00");
    world.load(
        "
        name: w
        cycles: {cron: '0 0,6,12,18 * * *', start: 2026123100, end: 2026123112}
        tasks:
          a: {~}
          long: {~ hours: [0, 12]}
          setup: {~ only: first}",
    );
    world.run_until("48:00");
    assert_eq!(world.openings(), [(at("00:00"), true), (at("06:00"), false), (at("12:00"), false)]);
    assert_eq!(["a", "long", "setup"].map(|name| world.runs_of(name).len()), [3, 2, 1]);
    assert_eq!(world.engine.next_wake(), None);
}

#[test]
fn missed_cycles_are_caught_up_oldest_first() {
    let mut world = hourly("");
    world.run_until("00:30");
    world.outage_until("03:05");
    world.run_until("03:59");
    assert_eq!(cycles_run(&world), times(["00:00", "01:00", "02:00", "03:00"]));
}

#[test]
fn missed_cycles_can_go_newest_first() {
    for header in ["missed: newest_first", "missed: newest_first\nmax_active: 1"] {
        let mut world = hourly(header);
        world.run_until("00:30");
        world.outage_until("03:05");
        world.run_until("03:20");
        world.restart();
        world.run_until("03:59");
        assert_eq!(cycles_run(&world), times(["00:00", "03:00", "02:00", "01:00"]), "{header}");
    }
}

#[test]
fn missed_cycles_can_be_skipped_and_stay_so_after_a_restart() {
    let mut world = hourly("missed: skip");
    world.run_until("00:30");
    world.outage_until("03:05");
    world.run_until("03:30");
    world.restart();
    world.run_until("04:30");
    assert_eq!(cycles_run(&world), times(["00:00", "03:00", "04:00"]));
    assert_eq!(missed(&world), [times(["01:00", "02:00"])]);
}

#[test]
fn cycles_that_expired_in_an_outage_are_not_caught_up() {
    let mut world = hourly("expiry: 90m");
    world.run_until("00:30");
    world.outage_until("04:05");
    world.run_until("04:59");
    assert_eq!(cycles_run(&world), times(["00:00", "03:00", "04:00"]));
    assert_eq!(missed(&world), [times(["01:00", "02:00"])]);
}

#[test]
fn expiry_drops_what_has_not_started_and_lets_running_work_end() {
    let mut world = World::with_nodes(1);
    world.start(
        "
        name: w
        expiry: 30m
        tasks:
          a: {~ runtime: 40m}
          b: {~ needs: a}",
    );
    world.run_until("00:35");
    world.restart();
    world.run_until("01:00");
    assert_eq!([world.state_of("a"), world.state_of("b")], [TaskState::Succeeded, TaskState::Expired]);
    assert_eq!(world.endings(), [CycleEnd::Expired]);
}

#[test]
fn an_expired_cycle_moves_the_window_on() {
    let mut world = World::with_nodes(1);
    world.arrives("01:00 obs", "1m");
    world.load(
        "
        name: w
        cycles: {every: 1h}
        max_active: 1
        expiry: 90m
        inputs:
          obs: {file: 'obs{cycle:%H}'}
        tasks:
          a: {~ needs: obs}",
    );
    world.run_until("01:59");
    assert_eq!(world.start_of("a"), at("01:30"));
    assert_eq!(world.endings(), [CycleEnd::Expired, CycleEnd::Done]);
}

#[test]
fn a_clock_that_is_set_back_repeats_no_cycle() {
    let mut world = hourly("");
    world.run_until("02:30");
    world.now = at("00:30");
    world.restart();
    world.run_until("03:30");
    assert_eq!(cycles_run(&world), times(["00:00", "01:00", "02:00", "03:00"]));
}

#[test]
fn a_clock_that_jumps_ahead_loses_no_cycle() {
    let mut world = hourly("");
    world.run_until("00:30");
    world.now = at("03:01");
    world.run_until("03:59");
    assert_eq!(cycles_run(&world), times(["00:00", "01:00", "02:00", "03:00"]));
}

#[test]
fn a_cycle_that_was_run_early_by_hand_is_not_run_again() {
    let mut world = hourly("");
    world.run_until("00:20");
    world.start_cycle("02:00", false);
    world.run_until("01:30");
    world.restart();
    world.run_until("03:30");
    assert_eq!(cycles_run(&world), times(["00:00", "02:00", "01:00", "03:00"]));
}

#[test]
fn no_task_stands_aside_for_a_cycle_that_waits_for_its_own_to_end() {
    let mut world = World::with_nodes(1);
    world.arrives("obs", "10m");
    world.script("00:00 forecast", [takes("2h")]);
    world.load(
        "
        name: w
        cycles: {every: 1h}
        max_active: 1
        inputs:
          obs: {file: 'obs{cycle:%H}', expected: 10m}
        tasks:
          forecast: {~ needs: obs, resources: {nodes: 1}, runtime: 20m, deadline: 35m}
          archive: {~ needs: forecast, resources: {nodes: 1}, runtime: 20m}",
    );
    world.run_until("02:40");
    assert_eq!(world.start_of("00:00 archive"), at("02:10"));
}
