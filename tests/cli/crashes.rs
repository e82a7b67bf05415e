//! `kill -9` at seeded random moments: nothing is lost, and nothing runs twice.

use std::thread::sleep;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use rustix::process::Signal;

use crate::cluster::{Cluster, HOLD};
use crate::support::{Sandbox, wait_until};

const KILLS: usize = 8;
const TASK_COUNT: usize = 61;
/// Chains with a meeting at their end, so that kills land in launches, ends and dispatches alike.
const TASKS: &str = "tasks:
  step: {run: 'echo $ISOTACH_TASK >> runs; sleep 0.02', each: {chain: 1..3, n: 1..20}, needs: 'step[n-1]'}
  last: {run: 'echo $ISOTACH_TASK >> runs; while [ -e hold ]; do sleep 0.05; done', needs: step}";
const RUN: &[&str] = &["run", "flow.yaml", "--cycle", "2020010100", "--state", "state", "--cores", "3"];

/// `ISOTACH_TEST_SEED` tries other moments.
fn dice() -> Pcg64 {
    let seed = std::env::var("ISOTACH_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    eprintln!("seed {seed}");
    Pcg64::seed_from_u64(seed)
}

/// Mostly just after some more tasks have started, and sometimes in the scheduler's own start.
fn wait_for_a_moment(dice: &mut Pcg64, sandbox: &Sandbox) {
    let started = || sandbox.read("runs").lines().count();
    let wanted = TASK_COUNT.min(started() + dice.random_range(0..5));
    wait_until("more tasks have started", || started() >= wanted);
    sleep(Duration::from_micros(dice.random_range(0..30_000)));
}

fn assert_each_ran_once(sandbox: &Sandbox) {
    let mut runs: Vec<_> = sandbox.read("runs").lines().map(String::from).collect();
    runs.sort();
    assert_eq!(runs.windows(2).find(|pair| pair[0] == pair[1]), None);
    assert_eq!(runs.len(), TASK_COUNT);
}

#[test]
fn every_task_runs_once_however_often_run_is_killed() {
    let (sandbox, mut dice) = (Sandbox::new(), dice());
    sandbox.write("flow.yaml", format!("name: flow\n{TASKS}"));
    let hold = sandbox.write("hold", "");
    for _ in 0..KILLS {
        let running = sandbox.start(RUN);
        wait_for_a_moment(&mut dice, &sandbox);
        running.signal(Signal::KILL);
        assert_eq!(running.wait().code, None);
    }
    std::fs::remove_file(hold).unwrap();
    sandbox.run(RUN).expect_code(0);
    assert_each_ran_once(&sandbox);
}

#[test]
fn every_task_and_acknowledged_job_runs_once_however_often_serve_is_killed() {
    let (mut cluster, mut dice) = (Cluster::of_nodes(2), dice());
    cluster.schedule_one_cycle(0, TASKS);
    let mut jobs = Vec::new();
    for _ in 0..KILLS {
        cluster.stop(Signal::KILL);
        cluster.serve(&["flows"]);
        wait_for_a_moment(&mut dice, &cluster.sandbox);
        jobs.push(cluster.submit(&[], "echo ran >> job$ISOTACH_JOB_ID"));
    }
    cluster.stop(Signal::KILL);
    cluster.serve(&["flows"]);
    cluster.release();
    cluster.wait_for_cycle_done();
    assert_each_ran_once(&cluster.sandbox);
    for job in jobs {
        cluster.wait_for_job(&job, "done");
        assert_eq!(cluster.sandbox.read(&format!("job{job}")), "ran\n");
    }
}

#[test]
fn work_outlives_a_stopped_scheduler_and_its_embedded_agent() {
    let mut cluster = Cluster::new();
    cluster.serve(&["--cores", "1"]);
    let job = cluster.submit(&[], &format!("echo began >> marks; {HOLD}; touch ended"));
    cluster.wait_for_file("marks");
    cluster.stop(Signal::INT).expect_code(0);
    cluster.release();
    cluster.wait_for_file("ended");
    cluster.serve(&["--cores", "1"]);
    cluster.wait_for_job(&job, "done");
    assert_eq!(cluster.sandbox.read("marks"), "began\n");
}

#[test]
fn a_result_is_kept_though_its_workflow_was_not_loaded_when_it_came() {
    let mut cluster = Cluster::new();
    cluster.schedule_one_cycle(0, &format!("tasks: {{model: {{run: 'echo ran >> runs; {HOLD}'}}}}"));
    cluster.serve(&["flows", "--cores", "1"]);
    cluster.wait_for_file("runs");
    cluster.stop(Signal::KILL);

    cluster.serve(&["--cores", "1"]);
    cluster.wait_for_log("flow is not loaded");
    cluster.release();
    wait_until("the node is idle", || cluster.json(&["nodes"])["nodes"][0]["state"] == "idle");
    cluster.stop(Signal::TERM);

    cluster.serve(&["flows", "--cores", "1"]);
    cluster.wait_for_log("is done");
    assert_eq!(cluster.sandbox.read("runs"), "ran\n");
}
