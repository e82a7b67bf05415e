//! Nodes that fall silent, die, return or misbehave.

use crate::world::*;

const ONE_TASK: &str = "name: w\ntasks:\n  a: {~ runtime: 30m, resources: {nodes: 1}}";

#[test]
fn silence_alone_never_moves_running_work() {
    let mut world = World::with_nodes(2);
    world.start(ONE_TASK);
    world.run_until("00:10");
    world.cut_off("n0");
    world.run_until("05:00");
    assert_eq!(world.state_of("a"), TaskState::Running);
    world.reconnect("n0");
    world.run_until("05:01");
    assert_eq!((world.runs.len(), world.endings()), (1, vec![CycleEnd::Done]));
}

#[test]
fn work_that_a_returning_node_no_longer_has_is_tried_again_without_using_a_retry() {
    let mut world = World::with_nodes(1);
    world.start(ONE_TASK);
    world.run_until("00:10");
    world.switch_off("n0");
    world.run_until("00:20");
    world.reconnect("n0");
    world.run_until("01:00");
    assert_eq!(world.starts_of("a"), times(["00:00", "00:20"]));
    assert_eq!(world.endings(), [CycleEnd::Done]);
}

#[test]
fn a_task_that_keeps_taking_its_node_down_fails_in_the_end() {
    let mut world = World::with_nodes(1);
    world.start(ONE_TASK);
    for minute in 1..20 {
        world.run_until(&format!("00:{minute}"));
        world.switch_off("n0");
        world.reconnect("n0");
    }
    assert_eq!((world.runs.len(), world.state_of("a")), (11, TaskState::Failed));
}

#[test]
fn a_connected_node_cannot_be_fenced() {
    let mut world = World::with_nodes(1);
    assert_eq!(
        world.try_order(Command::Fence { node: "n0".into() }),
        Err(Refusal::StillConnected("n0".into()))
    );
}

#[test]
fn an_old_attempt_that_wakes_up_is_stopped_and_cannot_overwrite_its_retry() {
    let mut world = World::with_nodes(2);
    world.script("a", [takes("5h"), takes("30m")]);
    world.start(ONE_TASK);
    world.run_until("00:10");
    world.cut_off("n0");
    world.fence("n0");
    world.run_until("00:20");
    world.reconnect("n0");
    world.run_until("01:00");
    assert_eq!(world.starts_of("a"), times(["00:00", "00:10"]));
    assert_eq!(world.runs[0].signalled, Some(at("00:20")));
    assert_eq!(world.endings(), [CycleEnd::Done]);
}
