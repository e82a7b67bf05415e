//! Needs on other cycles and workflows, and cold starts.

use crate::world::*;

const CYCLING: &str = "
    name: w
    cycles: {every: 1h}
    tasks:
      analysis: {~ needs: 'forecast[-1h]', runtime: 10m}
      forecast: {~ needs: analysis, runtime: 20m}";

const GLOBAL: &str = "
    name: global
    cycles: {every: 6h}
    tasks:
      forecast: {~ runtime: 2h, meters: {step: 12}}";

#[test]
fn a_cycle_waits_for_its_predecessor_and_only_the_first_does_without() {
    let mut world = World::with_nodes(1);
    world.script("00:00 forecast", [takes("70m")]);
    world.load(CYCLING);
    world.run_until("02:30");
    assert_eq!(world.starts_of("analysis"), times(["00:00", "01:20", "02:00"]));
}

#[test]
fn a_predecessor_is_found_in_the_store_after_a_restart() {
    let mut world = World::with_nodes(1);
    world.load(CYCLING);
    world.run_until("00:45");
    world.outage_until("01:05");
    world.run_until("01:59");
    assert_eq!(world.openings(), [(at("00:00"), true), (at("01:00"), false)]);
    assert_eq!(world.starts_of("analysis"), times(["00:00", "01:05"]));
}

#[test]
fn a_skipped_predecessor_meets_no_need_until_an_operator_orders_a_cold_start() {
    let mut world = World::with_nodes(1);
    world.load(&CYCLING.replace("name: w", "name: w\n    missed: skip"));
    world.run_until("00:45");
    world.outage_until("02:05");
    world.run_until("02:10");
    assert_eq!(world.stalls(), [at("02:00")]);
    world.restart();
    world.run_until("02:15");
    assert_eq!(world.why("02:00 analysis"), "needs forecast[-1h] (that cycle never ran)");
    world.start_cycle("02:00", true);
    world.run_until("02:20");
    world.restart();
    world.run_until("03:30");
    assert_eq!(world.starts_of("analysis"), times(["00:00", "02:15", "03:00"]));
}

#[test]
fn an_expired_predecessor_meets_no_need() {
    let mut world = World::with_nodes(1);
    world.script("00:00 analysis", [takes("55m")]);
    world.load(&CYCLING.replace("name: w", "name: w\n    expiry: 50m"));
    world.run_until("01:30");
    assert_eq!(world.stalls(), [at("01:00")]);
    assert_eq!(world.starts_of("analysis"), [at("00:00")]);
}

#[test]
fn a_cold_start_gets_past_a_predecessor_that_failed() {
    let mut world = World::with_nodes(1);
    world.script("00:00 forecast", [fails_after("1m")]);
    world.load(CYCLING);
    world.run_until("01:10");
    assert_eq!(world.why("01:00 analysis"), "needs forecast[-1h] (it has failed)");
    world.start_cycle("01:00", true);
    world.run_until("02:30");
    assert_eq!(world.starts_of("analysis"), times(["00:00", "01:10", "02:00"]));
}

#[test]
fn repairing_a_predecessor_frees_the_cycles_behind_it() {
    let mut world = World::with_nodes(1);
    world.script("00:00 forecast", [fails_after("1m"), takes("5m")]);
    world.load(CYCLING);
    world.run_until("02:10");
    world.restart();
    world.start_cycle("00:00", false);
    world.run_until("02:59");
    assert_eq!(world.starts_of("analysis"), times(["00:00", "02:15", "02:45"]));
}

#[test]
fn a_need_follows_a_meter_in_another_workflow() {
    let mut world = World::with_nodes(1);
    world.load(
        "
        name: regional
        cycles: {every: 6h}
        tasks:
          boundaries: {~ each: {step: [3, 12]}, needs: 'global:forecast.step >= step'}",
    );
    world.load(GLOBAL);
    world.run_until("06:10");
    world.restart();
    world.run_until("09:00");
    assert_eq!(world.starts_of("boundaries[step=3]"), times(["00:30", "06:30"]));
    assert_eq!(world.starts_of("boundaries[step=12]"), times(["02:00", "08:00"]));
}

#[test]
fn at_or_before_takes_the_latest_cycle_of_a_slower_workflow() {
    let mut world = World::with_nodes(1);
    world.load(GLOBAL);
    world.run_until("01:00");
    world.load(
        "
        name: rapid
        cycles: {every: 1h}
        tasks:
          nowcast: {~ needs: 'global:forecast[<=-1h]'}",
    );
    world.run_until("08:30");
    assert_eq!(world.start_of("02:00 nowcast"), at("02:00"));
    assert_eq!(world.start_of("06:00 nowcast"), at("06:00"));
    assert_eq!(world.start_of("07:00 nowcast"), at("08:00"));
}

#[test]
fn a_need_on_a_workflow_that_is_not_loaded_stalls_until_it_is() {
    let mut world = World::with_nodes(1);
    world.start("name: regional\ntasks:\n  nest: {~ needs: 'global:forecast'}");
    world.run_until("00:00");
    assert_eq!(world.why("nest"), "needs global:forecast (workflow `global` is not loaded)");
    world.load(GLOBAL);
    world.run_until("03:00");
    assert_eq!(world.start_of("nest"), at("02:00"));
}

#[test]
fn a_task_inherits_a_deadline_from_the_next_cycle() {
    let mut world = World::with_nodes(1);
    world.load(&CYCLING.replace("runtime: 10m", "runtime: 10m, deadline: 15m"));
    world.run_until("00:01");
    assert_eq!(world.slot_of("00:00 forecast").latest_start, Some(at("00:45")));
}
