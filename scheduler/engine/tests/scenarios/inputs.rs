//! Waiting for data, and cut-offs.

use crate::world::*;

const ASSIMILATION: &str = "
    name: w
    inputs:
      obs: {file: obs, expected: 20m, cutoff: 40m, on_cutoff: proceed}
    tasks:
      analysis: {~ needs: obs, runtime: 10m, retries: 1}";

#[test]
fn expected_is_a_prediction_and_never_a_gate() {
    let mut world = World::with_nodes(1);
    world.arrives("obs", "5m");
    world.start(ASSIMILATION);
    world.run_until("01:00");
    assert_eq!(world.start_of("analysis"), at("00:05"));
    assert_eq!(world.endings(), [CycleEnd::Done]);
}

#[test]
fn a_cycle_that_proceeds_at_the_cut_off_is_degraded_and_says_what_is_missing() {
    let mut world = World::with_nodes(1);
    world.start(ASSIMILATION);
    world.run_until("01:00");
    assert_eq!(world.start_of("analysis"), at("00:40"));
    assert_eq!(world.run_of("analysis").missing_inputs, ["obs"]);
    assert_eq!(world.endings(), [CycleEnd::Degraded]);
}

#[test]
fn a_cut_off_stands_for_every_retry_even_after_a_power_loss() {
    let mut world = World::with_nodes(1);
    world.arrives("obs", "42m");
    world.script("analysis", [fails_after("10m"), takes("10m")]);
    world.start(ASSIMILATION);
    world.run_until("00:45");
    world.lose_power();
    world.restart();
    world.run_until("02:00");
    let missing: Vec<&[String]> = world.runs.iter().map(|run| &run.missing_inputs[..]).collect();
    assert_eq!(missing, [["obs"], ["obs"]]);
}

#[test]
fn a_failed_cut_off_holds_the_cycle_until_an_operator_looks_again() {
    let mut world = World::with_nodes(1);
    world.arrives("obs", "50m");
    world.start(&ASSIMILATION.replace("proceed", "fail"));
    world.run_until("01:00");
    assert_eq!(world.why("analysis"), "needs obs (was cut off: no such file)");
    assert_eq!(world.stalls().len(), 1);
    world.start_cycle("00:00", false);
    world.run_until("02:00");
    assert_eq!(world.start_of("analysis"), at("01:00"));
    assert_eq!(world.endings(), [CycleEnd::Done]);
}

#[test]
fn a_past_cycle_finds_the_files_that_are_there() {
    let mut world = World::with_nodes(1);
    world.arrives("obs", "2h");
    world.run_until("05:00");
    world.start(ASSIMILATION);
    world.run_until("06:00");
    assert_eq!(world.endings(), [CycleEnd::Done]);
}

#[test]
fn an_input_without_a_cut_off_is_waited_for_and_its_product_shows_as_late() {
    let mut world = World::with_nodes(1);
    world.start(
        "
        name: w
        inputs:
          obs: {file: obs, expected: 20m}
        tasks:
          analysis: {~ needs: obs, runtime: 10m, deadline: 1h}",
    );
    world.run_until("00:55");
    assert!(matches!(world.prospect_of("analysis"), Prospect::Late { cause: Cause::Upstream, .. }));
    world.run_until("48:00");
    assert_eq!(world.why("analysis"), "needs obs (has not arrived)");
    assert_eq!(world.stalls(), []);
}

#[test]
fn offsets_reach_into_the_next_year() {
    let mut world = World::with_nodes(1);
    world.run_until("18:00");
    world.load(&ASSIMILATION.replace("40m", "7h"));
    world.start_cycle("18:00", false);
    world.run_until("30:00");
    assert_eq!(world.start_of("analysis").to_string(), "2027-01-01T01:00:00Z");
}
