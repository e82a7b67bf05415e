//! Overload, drains, bookings, shared nodes and unlike nodes.

use crate::world::*;

fn product(name: &str, priority: i32, runtime: &str, deadline: &str) -> String {
    format!(
        "name: {name}\npriority: {priority}\ntasks:\n  \
         {name}: {{~ resources: {{nodes: 2}}, runtime: {runtime}, deadline: {deadline}}}"
    )
}

pub fn booking(name: &str, nodes: Booked, start: &str, length: &str) -> Booking {
    let (start, length, reason) = (at(start), span(length), String::new());
    Booking { name: name.into(), pool: None, nodes, start, length, every: None, until: None, reason }
}

#[test]
fn under_overload_the_higher_priority_wins_and_status_says_why() {
    let mut world = World::with_nodes(2);
    world.start(&product("minor", 1, "30m", "35m"));
    world.start(&product("major", 9, "30m", "40m"));
    world.run_until("00:01");
    assert_eq!(world.prospect_of("minor"), Prospect::Late { by: span("25m"), cause: Cause::Capacity });
    world.run_until("02:00");
    assert_eq!([world.start_of("major"), world.start_of("minor")], times(["00:00", "00:30"]));
}

#[test]
fn a_lower_priority_goes_first_when_that_keeps_both_on_time() {
    let mut world = World::with_nodes(2);
    world.start(&product("major", 9, "30m", "3h"));
    world.start(&product("minor", 1, "30m", "40m"));
    world.run_until("02:00");
    assert_eq!([world.start_of("minor"), world.start_of("major")], times(["00:00", "00:30"]));
}

#[test]
fn a_hopeless_task_makes_no_other_late_and_still_runs() {
    let mut world = World::with_nodes(2);
    world.start(&product("hopeless", 0, "2h", "30m"));
    world.start(&product("feasible", 0, "30m", "45m"));
    world.run_until("00:01");
    assert!(matches!(world.prospect_of("hopeless"), Prospect::Late { cause: Cause::Upstream, .. }));
    world.run_until("03:00");
    assert_eq!([world.start_of("feasible"), world.start_of("hopeless")], times(["00:00", "00:30"]));
}

#[test]
fn a_task_too_large_for_the_pool_blocks_nothing_and_runs_when_nodes_join() {
    let mut world = World::with_nodes(1);
    world.start(&product("wide", 0, "10m", "1h"));
    world.submit(job("small", 1, "10m"));
    world.run_until("00:30");
    assert!(world.why("wide").ends_with("more than its pool has"));
    world.add_node("n1", NODE);
    world.run_until("01:00");
    assert_eq!([world.start_of("small"), world.start_of("wide")], times(["00:00", "00:30"]));
}

#[test]
fn a_drained_node_finishes_its_work_and_gets_no_more_until_resumed() {
    let mut world = World::with_nodes(1);
    world.start("name: w\ntasks:\n  a: {~ runtime: 10m}\n  b: {~ needs: a}");
    world.run_until("00:05");
    world.order(Command::Drain { node: "n0".into(), reason: "fan".to_owned() });
    world.run_until("00:20");
    world.restart();
    world.run_until("00:30");
    world.order(Command::Resume { node: "n0".into() });
    world.run_until("01:00");
    assert_eq!([world.start_of("a"), world.start_of("b")], times(["00:00", "00:30"]));
}

#[test]
fn work_keeps_clear_of_a_maintenance_window() {
    let mut world = World::with_nodes(3);
    world.order(Command::Book(booking("power", Booked::All, "01:00", "1h")));
    world.start("name: w\ntasks:\n  long: {~ runtime: 90m}\n  short: {~ runtime: 20m}");
    world.submit(job("stubborn", 1, "90m"));
    world.submit(job("saves", 1, "5h").evictable(Eviction::Checkpoint, "5m"));
    world.run_until("00:30");
    world.restart();
    world.run_until("04:00");
    assert_eq!(
        ["short", "long", "stubborn"].map(|name| world.start_of(name)),
        times(["00:00", "02:00", "02:00"])
    );
    assert!(world.runs.iter().all(|run| run.start >= at("02:00") || run.end <= Some(at("01:00"))));
}

#[test]
fn maintenance_of_one_node_leaves_the_others_at_work() {
    let mut world = World::with_nodes(2);
    world.order(Command::Book(booking("disk", Booked::Named(vec!["n0".into()]), "00:10", "1h")));
    world.start("name: w\ntasks:\n  a: {~ runtime: 30m, resources: {nodes: 1}}");
    world.run_until("01:00");
    assert_eq!((world.start_of("a"), &*world.run_of("a").nodes[0]), (at("00:00"), "n1"));
}

#[test]
fn a_fixed_reservation_runs_only_the_jobs_that_name_it() {
    let mut world = World::with_nodes(2);
    world.order(Command::Book(booking("course", Booked::Count(2), "01:00", "2h")));
    world.submit(job("pupil", 1, "30m").in_booking("course"));
    world.submit(job("outsider", 1, "90m"));
    world.run_until("04:00");
    assert_eq!([world.start_of("pupil"), world.start_of("outsider")], times(["01:00", "03:00"]));
}

#[test]
fn repeating_bookings_are_checked_for_clashes_at_every_occurrence() {
    let mut world = World::with_nodes(3);
    let repeating = |name, start, every| Booking {
        every: Some(span(every)),
        ..booking(name, Booked::Count(2), start, "1h")
    };
    world.order(Command::Book(repeating("weekly", "12:00", "168h")));
    let clash = world.try_order(Command::Book(repeating("fifth-day", "36:00", "120h")));
    assert_eq!(clash, Err(Refusal::BookingClash { other: "weekly".into(), at: at("516:00") }));
    world.order(Command::Book(repeating("fifth-day", "37:00", "120h")));
}

#[test]
fn small_work_is_packed_so_that_nodes_stay_whole() {
    let mut world = World::with_nodes(3);
    world.start("name: w\ntasks:\n  small: {~ each: {n: 1..4}, resources: {cores: 2}, runtime: 1h}");
    world.run_until("00:01");
    world.submit(job("wide", 2, "10m"));
    world.run_until("00:30");
    assert_eq!(world.start_of("wide"), at("00:01"));
}

#[test]
fn a_whole_node_task_is_never_promised_fragments() {
    let mut world = World::with_nodes(3);
    world.arrives("obs", "1h");
    world.start(
        "
        name: w
        inputs:
          obs: {file: obs, expected: 1h}
        tasks:
          forecast: {~ needs: obs, resources: {nodes: 2}, runtime: 30m, deadline: 100m}",
    );
    for index in 0..3 {
        world.submit(job(&format!("brief{index}"), 1, "10m").asking(Request::cores(7)));
        world.submit(job(&format!("lasting{index}"), 1, "5h").asking(Request::cores(1)));
    }
    world.run_until("02:00");
    assert_eq!(world.start_of("forecast"), at("01:00"));
    assert!(world.runs.iter().any(|run| run.name.starts_with("lasting") && run.start < at("01:00")));
}

#[test]
fn memory_limits_what_shares_a_node() {
    let mut world = World::with_nodes(1);
    world.start("name: w\ntasks:\n  a: {~ each: {n: 1..3}, resources: {cores: 1, memory: 3G}, runtime: 10m}");
    world.run_until("01:00");
    let starts: Vec<Time> = world.runs.iter().map(|run| run.start).collect();
    assert_eq!(starts, times(["00:00", "00:00", "00:10"]));
}

#[test]
fn the_only_large_node_is_kept_for_the_task_that_needs_it() {
    let mut world = World::with_nodes(0);
    world.add_node("large", Amount { memory_mib: 65536, ..NODE });
    world.add_node("small", NODE);
    world.arrives("obs", "1h");
    world.start(
        "
        name: w
        inputs:
          obs: {file: obs, expected: 1h}
        tasks:
          analysis: {~ needs: obs, resources: {nodes: 1, memory: 32G}, runtime: 30m, deadline: 100m}",
    );
    world.submit(job("one", 1, "5h"));
    world.submit(job("two", 1, "5h"));
    world.run_until("02:00");
    assert_eq!((world.start_of("analysis"), &*world.run_of("analysis").nodes[0]), (at("01:00"), "large"));
}
