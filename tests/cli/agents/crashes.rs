//! `kill -9` of the agent and of the supervisor, and a disk that takes no more.

use std::collections::BTreeSet;
use std::time::Duration;

use isotach_proto::agent::*;
use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

use super::rig::*;
use super::stopping::scatter;

#[tokio::test]
async fn events_and_the_outcome_wait_on_disk_while_the_agent_is_down() {
    let mut rig = Rig::new();
    let agent = rig.start_agent(&[]);
    let mut wire = rig.welcome().await;
    wire.send(rig.launch(1, &format!("{WAIT}; isotach event ready; isotach meter step 6; exit 4")));
    wire.next().await;
    drop(agent);
    rig.release();
    until("the idle supervisor has left", || !is_alive(rig.supervisor())).await;

    let _agent = rig.start_agent(&[]);
    let hello = rig.welcome().await.hello;
    assert_eq!((&hello.spool, &*hello.store), (&wire.hello.spool, STORE));
    let [held] = &hello.attempts[..] else { panic!("{hello:?}") };
    assert_eq!((&*held.ticket, &*held.events[0], held.meters["step"]), (&b"1"[..], "ready", 6));
    assert_eq!(held.ended.clone().unwrap().outcome, Some(exited(4)));
}

#[tokio::test]
async fn a_restarted_agent_takes_back_what_is_running() {
    let mut rig = Rig::new();
    let agent = rig.start_agent(&[]);
    let mut wire = rig.welcome().await;
    wire.send(rig.launch(1, WAIT));
    wire.next().await;
    drop(agent);

    let _agent = rig.start_agent(&[]);
    let mut wire = rig.welcome().await;
    assert!(matches!(wire.hello.attempts[..], [Held { started_ms: Some(_), ended: None, .. }]));
    rig.release();
    assert_eq!(wire.outcome().await, exited(0));
}

#[tokio::test]
async fn a_killed_supervisors_successor_clears_its_attempts_and_reports_them_lost() {
    for flags in BOTH_WAYS {
        let mut rig = Rig::new();
        let _agent = rig.start_agent(flags);
        let wire = rig.welcome().await;
        wire.send(rig.launch(1, &format!("{}; {WAIT}", scatter("pids"))));
        let pids = rig.pids("pids", 3).await;
        rig.kill_supervisor();

        let mut wire = rig.welcome().await;
        let ended = wire.hello.attempts[0].ended.clone().unwrap();
        assert_eq!(ended.outcome.unwrap().cause(), Cause::Lost);
        if !ended.cleared {
            assert_eq!(wire.next().await, from_agent::Message::Cleared(Cleared { id: id(1) }));
        }
        assert!(!pids.into_iter().any(is_alive));
    }
}

/// Plays a scheduler that repeats a launch under a new id whenever Hello does not list the old one, so a
/// launch that took effect after its listing would show as a second run.
#[tokio::test]
async fn every_task_runs_once_however_often_the_agent_is_killed() {
    const ROUNDS: u64 = 25;
    let mut rig = Rig::new();
    let mut serials = 1..;
    for round in 0..=ROUNDS {
        let _agent = rig.start_agent(&[]);
        let mut wire = rig.welcome().await;
        let listed: BTreeSet<_> = wire.hello.attempts.iter().map(|held| held.ticket.clone()).collect();
        let mut unended = wire.hello.attempts.iter().filter(|held| held.ended.is_none()).count();
        for task in
            (0..4 * round).map(|task| task.to_string()).filter(|task| !listed.contains(task.as_bytes()))
        {
            let launch = rig.launch(serials.next().unwrap(), &format!("echo {task} >>runs"));
            wire.send(Launch { ticket: task.into(), ..launch });
            unended += 1;
        }
        if round < ROUNDS {
            tokio::time::sleep(Duration::from_millis(round % 5)).await;
        } else {
            for _ in 0..unended {
                assert_eq!(wire.outcome().await, exited(0));
            }
        }
    }
    let mut runs: Vec<u64> = rig.lines("runs").iter().map(|line| line.parse().unwrap()).collect();
    runs.sort_unstable();
    assert_eq!(runs, Vec::from_iter(0..4 * ROUNDS));
}

#[tokio::test]
async fn while_the_journal_cannot_be_written_nothing_starts_and_running_work_is_still_reported() {
    let mut rig = Rig::new();
    let _agent = rig.start_agent(&[]);
    let mut wire = rig.welcome().await;
    wire.send(rig.launch(1, WAIT));
    wire.next().await;
    let no_room = Rlimit { current: Some(0), ..getrlimit(Resource::Fsize) };
    let room = prlimit(Some(rig.supervisor()), Resource::Fsize, no_room).unwrap();

    let refused = wire.run(rig.launch(2, "true")).await;
    assert_eq!(refused.cause(), Cause::NotStarted);
    assert!(refused.reason.contains("journal"), "{refused:?}");
    rig.release();
    assert_eq!(wire.outcome().await, exited(0));

    prlimit(Some(rig.supervisor()), Resource::Fsize, room).unwrap();
    assert_eq!(wire.run(rig.launch(3, "true")).await, exited(0));
    rig.kill_supervisor();
    let held = rig.welcome().await.hello.attempts;
    let outcomes: Vec<_> = held.into_iter().map(|held| held.ended.unwrap().outcome.unwrap()).collect();
    assert_eq!(outcomes, [exited(0), refused, exited(0)]);
}
