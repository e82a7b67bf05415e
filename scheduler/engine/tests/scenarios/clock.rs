//! Conditions on the clock, the calendar and the operator, and a task's own expiry.

use crate::world::*;

const TIMED: &str = "
    name: w
    tasks:
      first: {~ runtime: 10m}
      offset: {~ runtime: 10m, needs: first and after 30m}
      clock: {~ runtime: 10m, needs: after 00:50}
      either: {~ runtime: 10m, needs: clock or after 20m}";

#[test]
fn a_task_waits_for_its_time_and_the_plan_counts_on_it() {
    let mut world = World::with_nodes(2);
    world.start(TIMED);
    world.run_until("00:15");
    assert!(world.why("offset").starts_with("needs after 30m"), "{}", world.why("offset"));
    assert_eq!(world.slot_of("clock").start, at("00:50"));
    world.run_until("02:00");
    assert_eq!(
        ["either", "offset", "clock"].map(|name| world.start_of(name)),
        times(["00:20", "00:30", "00:50"])
    );
    assert_eq!(world.endings(), [CycleEnd::Done]);
}

#[test]
fn times_survive_a_restart_whether_they_pass_during_it_or_after() {
    let mut world = World::with_nodes(2);
    world.start(TIMED);
    world.run_until("00:25");
    world.outage_until("00:35");
    world.run_until("02:00");
    assert_eq!(["offset", "clock"].map(|name| world.start_of(name)), times(["00:35", "00:50"]));
    assert_eq!(world.runs.len(), 4);
}

#[test]
fn the_calendar_and_the_plain_words_choose_what_runs() {
    let mut world = World::with_nodes(2);
    world.start(
        "
        name: w
        tasks:
          hourly: {~ needs: on minute 0 and from 1970010100}
          halves: {~ needs: on minute 30}
          bygone: {~ needs: until 1969010100 or never}
          off: {~ skip_if: always}
          two: {~ needs: 'first 2 of (hourly, halves, off.skipped)'}",
    );
    world.run_until("02:00");
    assert_eq!(["hourly", "two"].map(|name| world.state_of(name)), [TaskState::Succeeded; 2]);
    assert_eq!(["halves", "bygone", "off"].map(|name| world.state_of(name)), [TaskState::Skipped; 3]);
}

#[test]
fn a_task_held_for_an_operator_raises_an_alarm_once_the_rest_is_done() {
    let mut world = World::with_nodes(1);
    world.start("{name: w, tasks: {a: {~ runtime: 10m}, held: {~ needs: operator}}}");
    world.run_until("00:09");
    assert!(world.stalls().is_empty());
    world.run_until("00:11");
    assert_eq!(world.stalls().len(), 1);
    assert_eq!(world.state_of("held"), TaskState::Waiting);
}

#[test]
fn a_task_expires_only_if_its_needs_do_not_hold_in_time() {
    let mut world = World::with_nodes(2);
    world.start(
        "
        name: w
        tasks:
          slow: {~ runtime: 30m, expiry: 10m}
          dropped: {~ needs: slow, expiry: 20m}
          kept: {~ needs: slow, expiry: 40m}",
    );
    world.run_until("02:00");
    assert_eq!(world.state_of("dropped"), TaskState::Expired);
    assert_eq!(["slow", "kept"].map(|name| world.state_of(name)), [TaskState::Succeeded; 2]);
}
