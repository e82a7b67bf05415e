//! Pools whose nodes a batch system gives out.

use crate::world::*;

const SUITE: &str = "
    name: w
    inputs:
      obs: {file: obs, expected: 1h}
    tasks:
      analysis: {~ needs: obs, runtime: 20m, resources: {nodes: 2}}
      forecast: {~ needs: analysis, runtime: 1h, resources: {nodes: 6}}
      post: {~ needs: forecast, runtime: 30m, resources: {nodes: 1}, deadline: 3h10m}";

fn operator() -> World {
    World::with_batch_nodes(8, true)
}

/// Others have been waiting for as long as our bids will.
fn ordinary_user(wait: &str) -> World {
    let mut world = World::with_batch_nodes(8, false);
    (world.batch.wait, world.batch.survey.backlog) = (span(wait), span(wait));
    world.tell_survey();
    world
}

fn risk(world: &World, name: &str) -> Risk {
    assess(&world.snapshot()).get(world.key_of(name)).unwrap().clone()
}

#[test]
fn a_task_starts_only_when_its_bid_is_granted() {
    let mut world = ordinary_user("10m");
    world.start("name: w\ntasks:\n  a: {~ runtime: 5m}\n  b: {~ needs: a.started, runtime: 1m}");
    world.run_until("00:05");
    assert_eq!((world.state_of("a"), world.why("a")), (TaskState::Ready, "waits in the queue".into()));
    assert_eq!(world.bids_for("b"), []);
    world.run_until("01:00");
    assert_eq!((world.start_of("a"), world.endings()), (at("00:10"), vec![CycleEnd::Done]));
}

#[test]
fn reservations_have_the_shape_of_the_graph() {
    let mut world = operator();
    world.start(SUITE);
    world.run_until("00:01");
    let asked = ["00:30", "01:00", "02:00", "03:20", "04:30"].map(|clock| world.nodes_asked_for_at(clock));
    assert_eq!(asked, [0, 2, 6, 1, 0]);
    assert_eq!(world.batch.made, [], "with reservations, nothing needs to queue ahead");
}

#[test]
fn reservations_move_when_data_is_late_and_go_when_the_cycle_ends_early() {
    let mut world = operator();
    world.arrives("obs", "2h");
    world.script("forecast", [takes("10m")]);
    world.start(SUITE);
    world.run_until("01:59");
    assert_eq!((world.nodes_asked_for_at("02:00"), world.nodes_asked_for_at("03:15")), (2, 6));
    world.run_until("02:31");
    assert_eq!(world.nodes_asked_for_at("02:32"), 1);
    world.run_until("03:01");
    assert_eq!((world.endings(), &world.batch.wants), (vec![CycleEnd::Done], &Wants::default()));
}

#[test]
fn an_ordinary_user_asks_for_no_reservation() {
    let mut world = ordinary_user("1m");
    world.start(SUITE);
    world.run_until("00:01");
    assert_eq!(world.batch.wants.windows, []);
}

#[test]
fn the_plan_and_the_risk_allow_for_other_peoples_jobs_and_reservations() {
    let mut world = operator();
    world.start(SUITE);
    world.run_until("00:01");
    assert!(risk(&world, "post").chance_late < 0.2);
    world.take_nodes(2, "00:00", "02:30");
    world.take_nodes(2, "01:30", "02:40");
    world.run_until("00:02");
    assert_eq!(
        (world.slot_of("analysis").start, world.slot_of("forecast").start),
        (at("01:00"), at("02:30"))
    );
    assert!(risk(&world, "post").chance_late > 0.9);
    assert_eq!(world.nodes_asked_for_at("01:45"), 6, "those jobs may well end before their limits");
}

#[test]
fn an_ordinary_user_queues_while_the_data_is_awaited() {
    let mut world = ordinary_user("15m");
    world.arrives("obs", "1h");
    world.start(SUITE);
    world.run_until("04:00");
    assert!(world.bids_for("analysis")[0] < at("00:45"));
    assert!(world.bids_for("forecast")[0] >= world.start_of("analysis"));
    let waited = world.start_of("post") - at("02:20");
    assert!(waited < span("15m"), "three waits of 15m cost {waited}");
}

#[test]
fn nodes_that_are_granted_too_soon_are_given_back() {
    let mut world = ordinary_user("1s");
    world.batch.survey.backlog = span("25m");
    world.tell_survey();
    world.arrives("obs", "1h");
    world.start(SUITE);
    world.run_until("00:20");
    assert_eq!((world.bids_for("analysis").len(), world.batch.wants.bids.len()), (1, 0));
    world.run_until("01:01");
    assert!(world.start_of("analysis") <= at("01:00:01") && world.bids_for("analysis").len() <= 3);
}

#[test]
fn queue_waits_are_learned_and_counted_in_the_risk() {
    let mut world = World::with_batch_nodes(8, false);
    world.batch.wait = span("25m");
    world.load(
        "name: w
cycles: {every: 6h}
tasks:
  a: {~ runtime: 1m}
  b: {~ needs: a, runtime: 1m}
  c: {~ needs: b, runtime: 1m, deadline: 30m}",
    );
    world.run_until("00:00:05");
    assert!(risk(&world, "00:00 c").chance_late < 0.2);
    world.run_until("12:00");
    world.outage_until("12:01");
    world.run_until("17:00");
    let learned = risk(&world, "18:00 c");
    assert!(learned.chance_late > 0.7, "{learned:?}");
    assert!(matches!(learned.cause, Some(RootCause::BatchQueue { .. })), "{learned:?}");
}

#[test]
fn preempted_uses_no_retry_and_cancelled_from_outside_does() {
    let mut world = operator();
    let ends = |outcome| Act { outcome, ..takes("1m") };
    world.script("a", [ends(Outcome::Preempted), ends(Outcome::Preempted), takes("1m")]);
    world.script("b", [ends(Outcome::Cancelled), takes("1m")]);
    world.start("name: w\ntasks:\n  a: {~ runtime: 1m}\n  b: {~ runtime: 1m}\n  page: {~ needs: a.failed}");
    world.run_until("01:00");
    let states = ["a", "b", "page"].map(|name| world.state_of(name));
    assert_eq!(states, [TaskState::Succeeded, TaskState::Failed, TaskState::Skipped]);
}

#[test]
fn a_restart_keeps_every_place_in_the_queue() {
    let mut world = ordinary_user("30m");
    world.start("name: w\ntasks:\n  a: {~ runtime: 5m}");
    world.submit(job("study", 2, "1h"));
    world.run_until("00:10");
    world.outage_until("00:20");
    world.run_until("02:00");
    assert_eq!(world.batch.made.len(), 2);
    assert_eq!([world.start_of("a"), world.start_of("study")], times(["00:30", "00:30"]));
}

#[test]
fn a_queued_task_gives_way_to_its_fallback() {
    let mut world = World::with_batch_nodes(8, false);
    world.batch.wait = span("10h");
    world.start(
        "name: w
tasks:
  a: {~ runtime: 1h, resources: {nodes: 8}, deadline: 2h, fallback: {~ runtime: 10m, resources: {nodes: 1}}}",
    );
    world.run_until("00:30");
    assert_eq!(world.batch.wants.bids[0].request.nodes, 8);
    world.run_until("01:55");
    assert_eq!(Vec::from_iter(world.batch.wants.bids.iter().map(|bid| bid.request.nodes)), [1]);
}

#[test]
fn no_more_is_queued_than_limits_and_the_partition_have_use_for() {
    let mut world = ordinary_user("1m");
    world.start(
        "name: w
limits: {disk: 2}
tasks:
  copy: {~ each: {n: 1..9}, limit: disk, runtime: 1m}
  member: {~ each: {m: 1..100}, needs: copy, runtime: 10m, resources: {nodes: 1}}",
    );
    world.run_until("00:00:30");
    assert_eq!(world.batch.wants.bids.len(), 2);
    for minute in 1..30 {
        world.run_until(&format!("00:{minute}"));
        assert!(world.batch.wants.bids.len() <= 16);
    }
    world.run_until("09:00");
    assert_eq!((world.batch.made.len(), world.endings()), (109, vec![CycleEnd::Done]));
}

#[test]
fn a_job_waits_in_the_batch_queue_and_a_cancelled_one_leaves_it() {
    let mut world = ordinary_user("10m");
    let (kept, dropped) = (world.submit(job("kept", 2, "1h")), world.submit(job("dropped", 2, "1h")));
    world.run_until("00:05");
    assert!(matches!(world.engine.job_waits_for(world.now, kept), Some(JobWaiting::InQueue(_))));
    world.order(Command::Cancel(dropped));
    world.run_until("00:06");
    assert_eq!(world.batch.wants.bids.len(), 1);
    world.run_until("02:00");
    assert_eq!((world.runs.len(), world.end_of_job(kept)), (1, Some(JobEnd::Done)));
}

#[test]
fn a_job_that_fits_beside_a_running_one_is_expected_to_start_at_once() {
    let mut world = operator();
    world.submit(job("running", 2, "1h"));
    world.run_until("00:05");
    world.batch.wait = span("1m");
    let id = world.submit(job("next", 2, "1h"));
    world.run_until("00:05");
    assert_eq!(world.engine.queues(world.now).prospects().of(id).unwrap().start, Some(world.now));
    assert!(matches!(world.engine.job_waits_for(world.now, id), Some(JobWaiting::InQueue(_))));
}

#[test]
fn a_job_that_is_changed_bids_for_what_it_now_asks() {
    let mut world = ordinary_user("10m");
    let id = world.submit(job("study", 2, "1h"));
    world.run_until("00:05");
    let change = Amendment { nodes: Some(4), time_limit: Some(span("3h")), ..Amendment::default() };
    world.order(Command::Amend(id, Box::new(change)));
    world.run_until("00:06");
    let bids = Vec::from_iter(world.batch.wants.bids.iter().map(|bid| (bid.request.nodes, bid.length)));
    assert_eq!(bids, [(4, Some(span("3h")))]);
}

#[test]
fn draining_a_bridge_gives_up_its_reservations() {
    let mut world = operator();
    world.start(SUITE);
    world.run_until("00:01");
    assert!(world.try_order(Command::Drain { node: "slurm/n1".into(), reason: String::new() }).is_err());
    world.order(Command::Drain { node: "slurm".into(), reason: String::new() });
    world.run_until("00:02");
    assert_eq!(world.batch.wants, Wants::default());
}

#[test]
fn a_lease_does_not_fence_a_bridge() {
    let mut world = World::with_settings(0, Settings { lease: Some(span("5m")), ..Settings::default() });
    world.batch = std::mem::take(&mut operator().batch);
    world.add_node("slurm", Amount::NONE);
    world.start("name: w\ntasks:\n  a: {~ runtime: 1h}");
    world.run_until("00:01");
    world.cut_off("slurm");
    world.run_until("00:30");
    world.reconnect("slurm");
    world.run_until("02:00");
    assert_eq!((world.runs.len(), world.endings()), (1, vec![CycleEnd::Done]));
}

#[test]
fn a_job_is_charged_in_full_though_the_scheduler_restarts_before_it_has_seen_the_nodes() {
    for (request, nodes) in [(Request::whole_nodes(2), 2.0), (Request::cores(NODE.cores / 2), 0.5)] {
        let mut world = operator();
        world.submit(job("study", 1, "2h").asking(request));
        world.run_until("00:30");
        world.restart();
        world.run_until("01:00");
        let used = world.engine.accruing(world.now)[0].used;
        assert_eq!((used.node_s, used.core_s), (nodes * 3600.0, nodes * f64::from(NODE.cores) * 3600.0));
    }
}

#[test]
fn a_job_that_slurm_preempts_is_not_taken_to_have_saved_its_work() {
    let mut world = operator();
    world.submit(job("study", 1, "2h").evictable(Eviction::Checkpoint, "1m"));
    world.script("study", [Act { outcome: Outcome::Preempted, ..takes("1h") }, takes("110m")]);
    world.run_until("01:30");
    assert_eq!(world.runs_of("study")[1].time_limit, Some(span("2h")));
}
