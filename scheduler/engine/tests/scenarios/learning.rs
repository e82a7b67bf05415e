//! Run times and arrival times, learned and put to use.

use crate::world::*;

const HOURLY: &str = "
    name: w
    cycles: {every: 1h}
    inputs:
      obs: {file: 'obs{cycle:%H}', expected: 5m}
    tasks:
      a: {~ needs: obs, runtime: 10m}";

#[test]
fn learned_times_replace_the_declared_ones_and_survive_a_restart() {
    let mut world = World::with_nodes(1);
    world.arrives("obs", "15m");
    world.script("a", [takes("30m")]);
    world.load(HOURLY);
    world.run_until("00:01");
    let planned = |world: &World, name| [world.slot_of(name).start, world.slot_of(name).end];
    assert_eq!(planned(&world, "00:00 a"), times(["00:05", "00:15"]));
    world.run_until("05:50");
    assert_eq!(planned(&world, "06:00 a"), times(["06:15", "06:45"]));
    world.restart();
    world.run_until("05:51");
    assert_eq!(planned(&world, "06:00 a"), times(["06:15", "06:45"]));
}

#[test]
fn a_run_time_is_learned_by_hour_where_that_matters() {
    let mut world = World::with_nodes(1);
    (0..6).for_each(|day| world.script(&format!("{}:00 a", day * 24), [takes("50m")]));
    world.load("name: w\ncycles: {every: 6h}\ntasks:\n  a: {~ runtime: 10m}");
    world.run_until("137:00");
    assert_eq!(world.slot_of("138:00 a").end, at("138:10"));
    world.run_until("143:00");
    assert_eq!(world.slot_of("144:00 a").end, at("144:50"));
}

#[test]
fn a_meter_shows_early_that_a_task_will_be_late() {
    let mut world = World::with_nodes(1);
    world.script("forecast", [takes("2h")]);
    world.start("name: w\ntasks:\n  forecast: {~ runtime: 1h, meters: {step: 48}, deadline: 80m}");
    world.run_until("00:01");
    assert!(matches!(world.prospect_of("forecast"), Prospect::OnTime { .. }));
    world.run_until("00:50");
    assert!((at("01:40")..at("02:10")).contains(&world.slot_of("forecast").end));
    assert!(matches!(world.prospect_of("forecast"), Prospect::Late { .. }));
}
