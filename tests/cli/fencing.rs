//! Moving work off a node that has stopped answering, with no operator.

use rustix::process::Signal;

use crate::cluster::{Cluster, HOLD};
use crate::support::wait_until;

/// Runs a job on `n1` for `seconds`, then freezes that node's agent. A later try fails if the first still runs.
fn freeze_under_a_job(options: &[&str], seconds: u32) -> (Cluster, String) {
    let mut cluster = Cluster::new();
    cluster.serve(&[&["--heartbeat", "1s"], options].concat());
    cluster.add_agent("n1");
    let first = format!("sleep {seconds}; echo $$ > draft; mv draft pid; {HOLD}");
    let job = cluster.submit(&[], &format!("if [ -e pid ]; then ! kill -0 $(cat pid); else {first}; fi"));
    cluster.wait_for_file("pid");
    cluster.add_agent("n2");
    cluster.agents[0].signal(Signal::STOP);
    (cluster, job)
}

#[test]
fn work_moves_once_the_fence_command_succeeds() {
    let kill = "while kill -9 $(cat pid); do sleep 0.05; done";
    let script = format!("echo $ISOTACH_NODE > asked; [ -e powered ] || exit 7; {kill}");
    let (cluster, job) = freeze_under_a_job(&["--lost-after", "1s", "--fence-command", &script], 0);
    cluster.wait_for_log("node n1 is lost with 1 attempt");
    cluster.wait_for_log("the fence command failed: it ended with exit status: 7");
    assert_eq!(cluster.job(&job)["state"], "running");
    assert_eq!(cluster.json(&["nodes"])["nodes"][0]["state"], "lost");

    let alarms = || cluster.run(&["alarms"]).stdout;
    wait_until("the node's alarm says so", || alarms().contains("is lost; the fence command for n1 failed"));

    cluster.sandbox.write("powered", "");
    cluster.wait_for_job(&job, "done");
    assert_eq!(cluster.sandbox.read("asked"), "n1\n");
    wait_until("no alarm is left", || !alarms().contains("ALARM"));
}

#[test]
fn a_fence_command_that_hangs_is_killed_when_the_node_returns_or_the_scheduler_stops() {
    for node_returns in [true, false] {
        let script = "flock fencing sh -c 'touch asked; sleep 100'";
        let (mut cluster, _) = freeze_under_a_job(&["--lost-after", "1s", "--fence-command", script], 0);
        cluster.wait_for_file("asked");
        match node_returns {
            true => cluster.agents[0].signal(Signal::CONT),
            false => drop(cluster.stop(Signal::TERM)),
        }
        let lock = std::fs::File::open(cluster.sandbox.path("fencing")).unwrap();
        wait_until("the command has gone", || lock.try_lock().is_ok());
    }
}

#[test]
fn a_lease_is_renewed_while_the_agent_answers_and_ends_its_work_when_it_does_not() {
    let (cluster, job) = freeze_under_a_job(&["--lease", "5s"], 6);
    cluster.wait_for_job(&job, "done");
    cluster.wait_for_log("node n1 is fenced, as its lease has run out");
}

#[test]
fn settings_that_would_fence_wrongly_are_refused() {
    let cluster = Cluster::new();
    cluster.run(&["serve", "--lease", "6s"]).expect_code(2).expect_stderr("at least 4 heartbeats");
    cluster.run(&["serve", "--fence-command", ""]).expect_code(2).expect_stderr("it is empty");
}
