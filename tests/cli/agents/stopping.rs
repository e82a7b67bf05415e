//! Ending whole process trees, with cgroups and without.

use std::time::Duration;

use isotach_agents::Agent;
use isotach_proto::agent::*;

use super::rig::*;

/// Leaves three processes that write their ids to `file`: a plain child, one in its own session, and an orphan
/// that has also dropped its environment and its output.
pub fn scatter(file: &str) -> String {
    let child = format!("bash -c 'echo $$ >>{file}; exec sleep 300'");
    format!("{child} & setsid {child} & (env -i setsid {child} >/dev/null 2>&1 &)")
}

#[tokio::test]
async fn a_stop_reaches_children_that_left_the_session_and_spares_other_attempts() {
    for flags in BOTH_WAYS {
        let mut rig = Rig::new();
        let _agent = rig.start_agent(flags);
        let mut wire = rig.welcome().await;
        wire.send(rig.launch(1, &format!("{}; {WAIT}", scatter("first"))));
        wire.send(rig.launch(2, &format!("{}; {WAIT}", scatter("second"))));
        let (first, second) = (rig.pids("first", 3).await, rig.pids("second", 3).await);

        wire.send(Stop { id: id(1), grace_ms: 600_000, ..Stop::default() });
        let outcome = wire.outcome().await;
        assert_eq!((outcome.cause(), outcome.signal), (Cause::Stopped, Some(15)));
        assert!(!first.into_iter().any(is_alive));
        assert!(second.iter().copied().all(is_alive));

        rig.release();
        let ended = wire.ended().await;
        assert_eq!((ended.outcome, ended.cleared), (Some(exited(0)), false));
        assert_eq!(wire.next().await, from_agent::Message::Cleared(Cleared { id: id(2) }));
        assert!(!second.into_iter().any(is_alive), "a script's leftovers are stopped");
    }
}

#[tokio::test]
async fn what_ignores_the_signal_is_killed_after_the_grace_and_the_next_attempt_is_unharmed() {
    for flags in BOTH_WAYS {
        let mut rig = Rig::new();
        let _agent = rig.start_agent(flags);
        let mut wire = rig.welcome().await;
        wire.send(rig.launch(1, &format!("trap '' TERM; {}; {WAIT}", scatter("pids"))));
        let pids = rig.pids("pids", 3).await;

        wire.send(Stop { id: id(1), grace_ms: 50, ..Stop::default() });
        let outcome = wire.outcome().await;
        assert_eq!((outcome.cause(), outcome.signal), (Cause::Stopped, Some(9)));
        assert!(!pids.into_iter().any(is_alive));
        assert_eq!(wire.run(rig.launch(2, "true")).await, exited(0));
    }
}

#[tokio::test]
async fn a_checkpointing_job_gets_its_own_signal_and_is_stopped_with_its_exit_code() {
    let mut rig = Rig::new();
    let _agent = rig.start_agent(&[]);
    let mut wire = rig.welcome().await;
    wire.send(
        rig.launch(1, &format!("set +e; trap 'echo saved >restart; exit 0' USR1; echo $$ >pids; {WAIT}")),
    );
    rig.pids("pids", 1).await;

    wire.send(Stop { id: id(1), signal: "USR1".into(), grace_ms: 600_000 });
    assert_eq!(wire.outcome().await, Outcome { cause: Cause::Stopped.into(), ..exited(0) });
    assert_eq!(rig.lines("restart"), ["saved"]);
}

#[tokio::test]
async fn a_time_limit_holds_while_the_agent_is_down() {
    let mut rig = Rig::new();
    let agent = rig.start_agent(&[]);
    let mut wire = rig.welcome().await;
    wire.send(Launch { time_limit_ms: 500, ..rig.launch(1, WAIT) });
    wire.next().await;
    drop(agent);
    until("the supervisor has left", || !is_alive(rig.supervisor())).await;

    let _agent = rig.start_agent(&[]);
    let ended = rig.welcome().await.hello.attempts[0].ended.clone().unwrap();
    assert_eq!(ended.outcome.unwrap().cause(), Cause::TimeLimit);
}

#[tokio::test]
async fn shutting_down_delivers_outcomes_and_leaves_no_process() {
    let mut rig = Rig::new();
    let agent = Agent::start(rig.embedded_config()).await.unwrap();
    let mut wire = rig.welcome().await;
    wire.send(rig.launch(1, &format!("trap '' TERM; {}; {WAIT}", scatter("pids"))));
    let pids = rig.pids("pids", 3).await;

    let heard = async move { wire.outcome().await };
    let (outcome, done) = tokio::join!(heard, agent.shut_down(Duration::from_millis(50)));
    done.unwrap();
    assert_eq!(outcome.cause(), Cause::Stopped);
    assert!(!pids.into_iter().chain([rig.supervisor()]).any(is_alive));
}

#[tokio::test]
async fn shutting_down_without_a_scheduler_keeps_the_outcomes_for_later() {
    let mut rig = Rig::new();
    let agent = Agent::start(rig.embedded_config()).await.unwrap();
    let mut wire = rig.welcome().await;
    wire.send(rig.launch(1, WAIT));
    wire.next().await;
    agent.detach().await;

    let elsewhere = isotach_proto::Address::of_state(&rig.state.join("work"));
    let agent =
        Agent::start(isotach_agents::Config { scheduler: elsewhere.into(), ..rig.embedded_config() }).await;
    agent.unwrap().shut_down(PATIENCE).await.unwrap();

    let _agent = rig.start_agent(&[]);
    let ended = rig.welcome().await.hello.attempts[0].ended.clone().unwrap();
    assert_eq!(ended.outcome.unwrap().cause(), Cause::Stopped);
}
