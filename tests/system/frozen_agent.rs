//! An agent that stops answering, with its connection still open.

use rustix::process::Signal;

use crate::cluster::{Cluster, HOLD};
use crate::support::wait_until;

/// The job's first try runs on `n1`, whose agent is frozen, and `n2` is idle.
fn freeze() -> (Cluster, String) {
    let mut cluster = Cluster::new();
    cluster.serve(&["--heartbeat", "1s", "--lost-after", "1s"]);
    cluster.add_agent("n1");
    let first = format!("trap 'touch stopped; exit 1' TERM; {HOLD}");
    let job =
        cluster.submit(&[], &format!("echo $ISOTACH_HOSTS >> runs; [ $ISOTACH_TRY != 1 ] || {{ {first}; }}"));
    cluster.wait_for_file("runs");
    cluster.add_agent("n2");
    cluster.agents[0].signal(Signal::STOP);
    cluster.wait_for_log("node n1 is lost");
    (cluster, job)
}

#[test]
fn its_work_stays_where_it_is_and_its_result_is_taken_when_it_thaws() {
    let (cluster, job) = freeze();
    cluster.release();
    cluster.wait_for_job(&cluster.submit(&[], "true"), "done");
    assert_eq!(cluster.job(&job)["state"], "running");
    cluster.agents[0].signal(Signal::CONT);
    cluster.wait_for_job(&job, "done");
    assert_eq!(cluster.sandbox.read("runs"), "n1\n");
}

#[test]
fn once_it_is_fenced_its_work_moves_and_the_old_try_is_stopped_when_it_thaws() {
    let (cluster, job) = freeze();
    cluster.run(&["nodes", "fence", "n1"]).expect_code(0);
    cluster.wait_for_job(&job, "done");
    cluster.agents[0].signal(Signal::CONT);
    cluster.wait_for_file("stopped");
    wait_until("n1 is idle", || cluster.json(&["nodes"])["nodes"][0]["state"] == "idle");
    assert_eq!((&*cluster.sandbox.read("runs"), &cluster.job(&job)["state"]), ("n1\nn2\n", &"done".into()));
}
