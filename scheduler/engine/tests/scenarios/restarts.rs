//! The scheduler crashing, and its host losing power.

use crate::world::*;

const CHAIN: &str = "
    name: w
    tasks:
      a: {~ runtime: 10m, resources: {nodes: 1}}
      b: {~ runtime: 30m, resources: {nodes: 1}, needs: a, retries: 5}";

#[test]
fn a_restart_at_any_moment_runs_every_task_once() {
    for minute in 0..45 {
        for loses_power in [false, true] {
            let mut world = World::with_nodes(2);
            world.start(CHAIN);
            world.run_until(&format!("00:{minute}"));
            if loses_power {
                world.lose_power();
            }
            world.outage_until(&format!("00:{}", minute + 3));
            world.run_until("01:00");
            assert_eq!(world.runs.len(), 2, "down at minute {minute}");
            assert_eq!(world.endings().last(), Some(&CycleEnd::Done));
        }
    }
}

#[test]
fn after_a_power_loss_nothing_launches_until_every_node_has_reported() {
    let mut world = World::with_nodes(2);
    world.start(CHAIN);
    world.run_until("00:15");
    world.lose_power();
    world.cut_off("n0");
    world.restart();
    let id = world.submit(job("new", 1, "10m"));
    world.run_until("00:25");
    assert_eq!(world.engine.job_waits_for(world.now, id), Some(JobWaiting::Recovering));
    world.reconnect("n0");
    world.run_until("01:00");
    assert_eq!(["a", "b", "new"].map(|name| world.start_of(name)), times(["00:00", "00:10", "00:25"]));
}

#[test]
fn a_power_loss_that_drops_the_opening_of_a_cycle_runs_nothing_twice() {
    let mut world = World::with_nodes(2);
    world.load(&CHAIN.replace("name: w", "name: w\n    cycles: {every: 1h}"));
    world.run_until("01:15");
    world.lose_power();
    world.restart();
    world.run_until("01:59");
    assert_eq!(world.starts_of("b"), times(["00:10", "01:10"]));
    assert_eq!(world.endings().last(), Some(&CycleEnd::Done));
}

#[test]
fn waiting_and_running_jobs_outlast_a_restart() {
    let mut world = World::with_nodes(1);
    let ids = ["first", "second"].map(|name| world.submit(job(name, 1, "30m")));
    world.run_until("00:10");
    world.outage_until("00:20");
    world.run_until("02:00");
    assert_eq!(ids.map(|id| world.end_of_job(id)), [Some(JobEnd::Done); 2]);
    assert_eq!(world.runs.len(), 2);
}

#[test]
fn a_stop_that_was_under_way_is_carried_through() {
    let mut world = World::with_nodes(1);
    let id = world.submit(job("doomed", 1, "5h").evictable(Eviction::Requeue, "10m"));
    world.run_until("00:10");
    world.order(Command::Cancel(id));
    world.run_until("00:11");
    world.restart();
    world.run_until("01:00");
    assert_eq!((world.end_of_job(id), world.runs.len()), (Some(JobEnd::Cancelled), 1));
}

#[test]
fn a_new_job_does_not_inherit_the_attempt_of_a_lost_one_with_its_number() {
    let mut world = World::with_nodes(2);
    world.run_until("00:01");
    world.engine.command(world.now, Command::Submit(job("unacknowledged", 1, "1h").spec)).unwrap();
    world.run_until("00:01:30");
    world.lose_power();
    world.cut_off("n0");
    world.restart();
    world.submit(job("new", 1, "10m"));
    world.reconnect("n0");
    world.run_until("01:00");
    assert_eq!(world.start_of("new"), at("00:01:30"));
}

#[test]
fn a_cancellation_follows_the_job_to_an_attempt_that_the_store_had_lost() {
    let mut world = World::with_nodes(2);
    let id = world.submit(job("moved", 1, "5h").evictable(Eviction::Requeue, "0s"));
    world.run_until("00:10");
    world.order(Command::Drain { node: "n0".into(), reason: "fan".to_owned() });
    world.run_until("00:20");
    world.switch_off("n0");
    world.reconnect("n0");
    world.run_until("00:30");
    world.lose_power();
    ["n0", "n1"].into_iter().for_each(|node| world.cut_off(node));
    world.restart();
    world.order(Command::Cancel(id));
    ["n1", "n0"].into_iter().for_each(|node| world.reconnect(node));
    world.run_until("01:00");
    assert_eq!(world.end_of_job(id), Some(JobEnd::Cancelled));
}

#[test]
fn an_unrecorded_attempt_on_a_node_that_was_fenced_is_never_adopted() {
    let mut world = World::with_nodes(2);
    world.script("b", [fails_after("1m"), takes("5h"), takes("30m")]);
    world.order(Command::Drain { node: "n1".into(), reason: "spare".to_owned() });
    world.start(CHAIN);
    world.run_until("00:15");
    world.lose_power();
    world.cut_off("n0");
    world.restart();
    world.fence("n0");
    world.order(Command::Resume { node: "n1".into() });
    world.run_until("00:30");
    world.reconnect("n0");
    world.run_until("00:30:10");
    world.restart();
    world.run_until("01:00");
    assert_eq!(world.starts_of("b"), times(["00:10", "00:11", "00:25"]));
    assert_eq!(world.endings(), [CycleEnd::Done]);
}

#[test]
fn a_job_is_not_started_again_beside_the_remains_of_its_last_attempt() {
    let mut world = World::with_nodes(2);
    let id = world.submit(job("orphaned", 1, "1h"));
    world.script("orphaned", [Act { outcome: Outcome::Lost, ..takes("10m").lingering("5m") }, takes("10m")]);
    world.run_until("00:12");
    world.restart();
    world.run_until("01:00");
    assert_eq!(world.starts_of("orphaned"), times(["00:00", "00:15"]));
    assert_eq!(world.end_of_job(id), Some(JobEnd::Done));
}

#[test]
fn an_adopted_attempt_keeps_the_nodes_that_a_backup_does_not_know() {
    let mut world = World::with_nodes(1);
    world.start("name: w\ntasks:\n  a: {~ runtime: 30m, resources: {nodes: 2}}");
    world.run_until("00:05");
    let backup = world.back_up();
    world.add_node("n1", NODE);
    world.run_until("00:10");
    world.restore(backup);
    assert_eq!(world.engine.attempts().map(|attempt| attempt.nodes.len()).collect::<Vec<_>>(), [2]);
}

#[test]
fn the_stored_end_of_a_replaced_attempt_is_not_taken_for_that_of_its_replacement() {
    let mut world = World::with_nodes(2);
    world.start(CHAIN);
    world.run_until("00:15");
    world.lose_power();
    world.cut_off("n0");
    world.restart();
    world.fence("n0");
    world.run_until("00:30");
    world.reconnect("n0");
    world.run_until("00:35");
    world.restart();
    world.run_until("01:00");
    assert_eq!(world.starts_of("b"), times(["00:10", "00:25"]));
}

#[test]
fn an_attempt_from_before_a_restore_does_not_displace_one_launched_since() {
    let mut world = World::with_nodes(1);
    world.script("b", [fails_after("1m"), takes("1m"), takes("30m")]);
    world.start(CHAIN);
    world.run_until("00:05");
    let backup = world.back_up();
    world.run_until("00:11:30");
    let mut old = world.held_by(world.runs_of("b")[1]);
    world.run_until("00:15");
    world.sync();
    world.restore(backup);
    world.run_until("00:30");
    old.reports.push(Report::Ended { at: world.now, outcome: Outcome::Lost, cleared: true });
    world.recall_forgotten("n0", old);
    world.reconnect("n0");
    world.run_until("01:00");
    assert_eq!(world.starts_of("b"), times(["00:10", "00:11", "00:25"]));
}
