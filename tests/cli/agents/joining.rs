//! Which scheduler an agent works for.

use std::process::Stdio;

use isotach_agents::Agent;
use isotach_proto::agent::from_agent::Message;
use isotach_proto::agent::*;

use super::rig::*;

#[tokio::test]
async fn an_agent_says_what_it_offers_and_then_sends_heartbeats() {
    let mut rig = Rig::new();
    let _agent = rig.start_agent(&["--cores", "48", "--memory", "2G", "--gpus", "4", "--pool", "east"]);
    let mut wire = rig.accept().await;
    let Hello { node, pool, cores, memory_mib, gpus, protocol, .. } = &wire.hello;
    assert_eq!(
        (&**node, &**pool, *cores, *memory_mib, *gpus, *protocol),
        ("node", "east", 48, 2048, 4, PROTOCOL)
    );

    wire.send(Welcome { store: STORE.into(), incarnation: 1, heartbeat_ms: 10, ..Welcome::default() });
    for _ in 0..2 {
        assert_eq!(wire.next().await, Message::Heartbeat(Heartbeat::default()));
    }
}

#[tokio::test]
async fn a_replaced_scheduler_can_launch_nothing() {
    let mut rig = Rig::new();
    let _agent = rig.start_agent(&[]);
    let mut wire = rig.accept().await;
    wire.send(Welcome { store: STORE.into(), incarnation: 2, ..Welcome::default() });
    wire.run(rig.launch(1, "true")).await;
    drop(wire);

    let mut stale = rig.welcome().await;
    stale.send(rig.launch(2, "true"));
    assert_eq!(stale.try_next().await, None);
    assert_eq!(rig.accept().await.hello.attempts.len(), 1);
}

#[tokio::test]
async fn another_store_is_served_only_once_the_first_has_its_outcomes() {
    let mut rig = Rig::new();
    let _agent = rig.start_agent(&[]);
    let other = Welcome { store: "second store".into(), incarnation: 1, ..Welcome::default() };
    rig.welcome().await.run(rig.launch(1, "echo first")).await;

    let mut wire = rig.accept().await;
    wire.send(other.clone());
    assert_eq!(wire.try_next().await, None);
    rig.welcome().await.send(Forget { ids: id(1).into_iter().collect() });

    let mut wire = rig.accept().await;
    wire.send(other);
    assert_eq!(wire.run(rig.launch(1, "echo second")).await, exited(0));
    assert_eq!(wire.log(1).await, "second\n");
}

#[tokio::test]
async fn a_final_refusal_ends_the_agent_with_its_reason() {
    let mut rig = Rig::new();
    let mut agent = Agent::start(rig.embedded_config()).await.unwrap();
    rig.accept().await.send(Refused {
        reason: "the name is in use".into(),
        is_final: true,
        ..Refused::default()
    });
    assert!(agent.failed().await.to_string().ends_with("the name is in use"));
}

#[tokio::test]
async fn a_second_agent_on_one_spool_folder_is_refused() {
    let mut rig = Rig::new();
    let _agent = rig.start_agent(&[]);
    let mut wire = rig.welcome().await;
    let second = rig.agent_command().stdin(Stdio::null()).output().unwrap();
    assert_eq!(second.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&second.stderr).contains("another agent is using it"));
    assert_eq!(wire.run(rig.launch(1, "true")).await, exited(0));
}

#[tokio::test]
async fn an_agent_whose_spool_folder_was_deleted_makes_a_new_one() {
    let mut rig = Rig::new();
    let _agent = rig.start_agent(&[]);
    let mut wire = rig.welcome().await;
    wire.run(rig.launch(1, "true")).await;
    std::fs::remove_dir_all(rig.spool()).unwrap();
    drop(wire);

    assert_eq!(rig.welcome().await.run(rig.launch(2, "isotach event ready")).await, exited(0));
}
