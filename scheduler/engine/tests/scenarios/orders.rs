//! Operators' orders.

use crate::world::*;

const CHAIN: &str = "
    name: w
    tasks:
      model: {~ runtime: 10m, events: [ready], retries: 1}
      post: {~ each: {step: 0..12/6}, needs: model, runtime: 5m}
      publish: {~ needs: post, runtime: 1m}";

const CYCLING: &str = "
    name: w
    cycles: {every: 1h}
    tasks:
      model: {~ runtime: 10m, resources: {nodes: 1}, grace: 1m, deadline: 15m}";

fn chain() -> World {
    let mut world = World::with_nodes(2);
    world.start(CHAIN);
    world
}

fn names(touches: &[Touch], reach: Reach) -> Vec<&str> {
    touches.iter().filter(|touch| touch.reach == reach).map(|touch| &*touch.name).collect()
}

#[test]
fn a_hold_survives_a_restart_and_ends_with_a_release() {
    let mut world = chain();
    world.operate(Action::Hold, "p*t[step=6..12]");
    world.run_until("00:20");
    world.lose_power();
    world.restart();
    world.run_until("00:30");
    assert_eq!(world.why("post[step=6]"), "is held by an operator");
    world.operate(Action::Release, "");
    world.run_until("01:00");
    assert_eq!([world.start_of("post[step=0]"), world.start_of("post[step=12]")], times(["00:10", "00:30"]));
}

#[test]
fn a_task_of_a_cycle_that_has_not_opened_can_be_held() {
    let mut world = World::with_nodes(1);
    world.load(CYCLING);
    world.run_until("00:30");
    world.operate(Action::Hold, "03:00 model");
    world.run_until("00:40");
    world.restart();
    world.load(&CYCLING.replace("10m", "11m"));
    world.run_until("04:30");
    assert_eq!(world.starts_of("model"), times(["00:00", "01:00", "02:00", "04:00"]));
}

#[test]
fn rerunning_the_failures_of_a_family_leaves_its_successes_alone() {
    let mut world = chain();
    world.script("post[step=6]", [fails_after("1m"), takes("1m")]);
    world.run_until("00:30");
    let order = Order { states: vec!["failed".into()], ..world.an_order(RERUN, "post") };
    assert_eq!(names(&world.engine.preview(world.now, &order).unwrap(), Reach::Chosen), ["post[step=6]"]);
    assert_eq!(world.state_of("post[step=6]"), TaskState::Failed);
    world.give(order).unwrap();
    world.run_until("01:00");
    assert_eq!((world.runs_of("post[step=0]").len(), world.endings()), (1, vec![CycleEnd::Done]));
}

#[test]
fn rerunning_a_live_task_waits_until_its_processes_are_gone_even_across_a_restart() {
    let mut world = chain();
    world.run_until("00:05");
    world.operate(RERUN, "model");
    world.run_until("00:05");
    world.restart();
    world.run_until("01:00");
    let runs = world.runs_of("model");
    assert_eq!((runs.len(), runs[0].signalled, runs[0].end), (2, Some(at("00:05")), Some(runs[1].start)));
    assert!(runs[1].start > at("00:05"));
}

#[test]
fn a_rerun_with_what_follows_reopens_a_cycle_that_is_only_in_the_store() {
    let mut world = chain();
    world.run_until("01:00");
    world.restart();
    world.operate(Action::Rerun { downstream: true, in_full: false }, "00:00 post[step=6]");
    world.run_until("01:02");
    world.restart();
    world.run_until("02:00");
    assert_eq!(world.starts_of("post[step=6]"), times(["00:10", "01:00"]));
    assert_eq!(world.starts_of("publish"), times(["00:15", "01:05"]));
    assert_eq!((world.runs_of("model").len(), world.endings().len()), (1, 2));
}

#[test]
fn a_killed_task_fails_without_a_retry_and_can_be_marked_done() {
    let mut world = chain();
    world.run_until("00:02");
    world.operate(Action::Kill, "model");
    world.run_until("00:20");
    assert_eq!((world.state_of("model"), world.runs.len()), (TaskState::Failed, 1));
    assert_eq!(names(&world.operate(Action::MarkDone, "model"), Reach::Follows).len(), 3);
    world.run_until("01:00");
    assert_eq!((world.start_of("publish"), world.endings()), (at("00:25"), vec![CycleEnd::Done]));
}

#[test]
fn a_skip_shows_what_it_takes_with_it() {
    let mut world = chain();
    world.run_until("00:02");
    let touches = world.operate(Action::Skip, "model post[step=0]");
    assert_eq!(names(&touches, Reach::LeftAlone), ["model"]);
    assert_eq!(names(&touches, Reach::Follows), ["publish"]);
}

#[test]
fn an_input_can_be_satisfied_and_a_task_triggered_past_its_needs() {
    let mut world = World::with_nodes(1);
    world.start(
        "name: w\ninputs: {obs: {file: obs, cutoff: 5m}}\ntasks: {a: {~ needs: obs}, b: {~ needs: operator}}",
    );
    world.run_until("00:10");
    world.operate(Action::Satisfy, "obs");
    world.operate(Action::Trigger, "b");
    world.run_until("00:20");
    assert_eq!([world.start_of("a"), world.start_of("b")], times(["00:10", "00:10"]));
    assert_eq!(world.endings(), [CycleEnd::Done]);
}

#[test]
fn a_skipped_input_is_cut_off_now_and_degrades_the_cycle() {
    let mut world = World::with_nodes(1);
    world.start(
        "
         name: w
         inputs: {obs: {file: obs, cutoff: 5h, on_cutoff: proceed}, radar: {file: radar}}
         tasks: {a: {~ needs: obs}, b: {~ needs: radar}}",
    );
    world.run_until("00:10");
    world.operate(Action::Skip, "obs");
    world.take_turn();
    world.restart();
    world.run_until("00:20");
    assert_eq!((world.start_of("a"), world.state_of("b")), (at("00:10"), TaskState::Waiting));
    assert!(world.cycle_of("a").is_degraded());
    assert_eq!(names(&world.operate(Action::Skip, "radar"), Reach::Follows), ["b"]);
    world.run_until("00:30");
    assert_eq!((world.state_of("b"), world.endings().len()), (TaskState::Skipped, 1));
}

#[test]
fn a_higher_priority_goes_first() {
    let mut world = World::with_nodes(1);
    world.start("name: w\nresources: {nodes: 1}\ntasks: {t: {~ each: {n: 1..3}, runtime: 10m}}");
    world.run_until("00:05");
    world.operate(Action::SetPriority(5), "t[n=3]");
    world.run_until("01:00");
    assert_eq!(world.start_of("t[n=3]"), at("00:10"));
}

#[test]
fn an_order_is_refused_if_it_names_nothing_or_its_preview_is_out_of_date() {
    let mut world = chain();
    world.run_until("00:02");
    assert!(matches!(world.give(world.an_order(Action::Hold, "pots")), Err(Refusal::NothingNamed(_))));
    let order = world.an_order(RERUN, "");
    let as_previewed = Some(Touch::digest(&world.engine.preview(world.now, &order).unwrap()));
    world.run_until("00:12");
    assert_eq!(world.give(Order { as_previewed, ..order }), Err(Refusal::ChangedSincePreview));
}

#[test]
fn a_cold_start_gets_a_cycle_past_a_failed_predecessor() {
    let mut world = World::with_nodes(1);
    world.script("00:00 model", [fails_after("1m")]);
    world.load(&CYCLING.replace("{~", "{~ needs: 'model[-1h]',"));
    world.run_until("01:10");
    world.operate(Action::ColdStart, "01:00");
    world.run_until("02:30");
    assert_eq!(world.starts_of("model"), times(["00:00", "01:10", "02:00"]));
}

#[test]
fn a_cold_start_leaves_running_work_alone() {
    let mut world = World::with_nodes(1);
    world.load(CYCLING);
    world.run_until("01:05");
    world.operate(Action::ColdStart, "01:00");
    world.run_until("01:30");
    assert_eq!((world.run_of("01:00 model").end, world.endings().len()), (Some(at("01:10")), 2));
}

#[test]
fn past_cycles_run_in_the_gaps_and_are_evicted_for_operations() {
    let mut world = World::with_nodes(1);
    world.script("00:00 model", [takes("10m"), takes("2h"), takes("10m")]);
    world.load(CYCLING);
    world.run_until("02:55");
    world.operate(Action::Backfill { cold: false }, "00:00 01:00");
    world.run_until("03:30");
    world.restart();
    world.run_until("05:30");
    for hour in ["03:00", "04:00", "05:00"] {
        assert!(world.start_of(&format!("{hour} model")) <= at(hour) + span("1m"));
    }
    let again = world.runs_of("00:00 model");
    assert_eq!((again.len(), again[1].start), (3, at("03:10")));
    assert!(again[1].signalled.is_some());
    assert_eq!(world.runs_of("01:00 model").len(), 2);
}

#[test]
fn housekeeping_waits_for_later_cycles_and_leaves_an_unresolved_one_alone() {
    let mut world = World::with_nodes(1);
    world.script("02:00 model", [fails_after("1m"), takes("10m")]);
    world.load(&format!("{CYCLING}\n      clean: {{~ needs: [model, 'model[+1h]']}}"));
    world.run_until("03:30");
    assert_eq!(world.starts_of("clean"), times(["01:10"]));
    world.operate(RERUN, "02:00 model");
    world.run_until("03:50");
    assert_eq!([world.start_of("01:00 clean"), world.start_of("02:00 clean")], times(["03:40", "03:40"]));
}
