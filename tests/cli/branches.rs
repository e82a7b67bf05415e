//! An attempt's processes on its other nodes, and what it is told of its GPUs.

use rustix::process::Signal;

use crate::cluster::{Cluster, HOLD};
use crate::support::wait_until;

#[test]
fn a_command_on_another_node_has_its_callers_folder_variables_and_pipes() {
    let cluster = Cluster::of_nodes(3);
    let script = r#"mkdir work; cd work; export WORD=rain
        isotach rsh n2 'echo $WORD on $ISOTACH_NODE in ${PWD##*/}; echo hail >&2; exit 7'; echo status $?
        seq 200000 > sent; isotach rsh n2 cat < sent | cmp - sent && echo same
        isotach rsh n1 echo also on '$ISOTACH_NODE'
        isotach rsh n3 touch trespass; echo status $?
        ISOTACH_CREDENTIAL=guess isotach rsh n2 touch trespass; echo status $?"#;
    let log = cluster.log_of_ended(&cluster.submit(&["--nodes", "2"], script), "done");
    let expected = [
        "rain on n2 in work\n",
        "hail\n",
        "status 7\nsame\nalso on n1\n",
        "on n3: it is not among this attempt's nodes\nstatus 255\n",
        "the credential is not that of attempt",
    ];
    expected.iter().for_each(|text| assert!(log.contains(text), "no `{text}` in {log}"));
    assert!(!cluster.sandbox.path("work/trespass").exists());
}

#[test]
fn a_command_on_another_node_runs_once_and_is_heard_across_restarts() {
    let mut cluster = Cluster::of_nodes(2);
    let job = cluster.submit(
        &["--nodes", "2"],
        &format!("isotach rsh n2 'echo x >> runs; {HOLD}; echo last; touch said'"),
    );
    cluster.wait_for_file("runs");
    cluster.stop(Signal::KILL);
    cluster.agents.clear();
    cluster.release();
    cluster.wait_for_file("said");
    cluster.serve(&[]);
    ["n1", "n2"].into_iter().for_each(|name| cluster.add_agent(name));
    assert_eq!((&*cluster.log_of_ended(&job, "done"), &*cluster.sandbox.read("runs")), ("last\n", "x\n"));
}

#[test]
fn a_node_is_handed_on_only_when_the_process_that_was_left_there_has_gone() {
    let cluster = Cluster::of_nodes(2);
    let straggler = format!("trap 'touch signalled' TERM; touch up; {HOLD}; touch gone");
    cluster.sandbox.write("straggler", straggler);
    let script = "isotach rsh n2 'setsid bash straggler >&- 2>&- &'; until [ -e up ]; do sleep 0.05; done";
    cluster.wait_for_job(&cluster.submit(&["--nodes", "2", "--grace", "10m"], script), "done");
    cluster.wait_for_file("signalled");
    let next = cluster.submit(&["--nodes", "2"], "test -e gone");
    assert_eq!(cluster.job(&next)["state"], "waiting");
    cluster.release();
    cluster.log_of_ended(&next, "done");
}

#[test]
fn a_cancelled_job_is_heard_saying_its_last_words_on_another_node() {
    let cluster = Cluster::of_nodes(2);
    cluster.sandbox.write("rank", format!("trap 'sleep 0.2; echo saved; exit' TERM; touch up; {HOLD}"));
    let job = cluster.submit(&["--nodes", "2", "--grace", "10m"], "isotach rsh n2 exec bash rank");
    cluster.wait_for_file("up");
    cluster.run(&["cancel", &job]).expect_code(0);
    assert!(cluster.log_of_ended(&job, "cancelled").contains("saved\n"));
    wait_until("n2 is idle", || cluster.json(&["nodes"])["nodes"][1]["state"] == "idle");
}

#[test]
fn jobs_get_their_own_gpus_on_a_node_with_their_feature_and_wait_for_licences() {
    let mut cluster = Cluster::new();
    cluster.serve(&["--count", "matlab=2"]);
    cluster.add_agent("plain");
    cluster.add_agent_with("g", &["--cores", "4", "--gpus", "3", "--feature", "A100,ib"]);

    let told = |options: &[&str], name: &str| {
        cluster.submit(options, &format!("echo $ISOTACH_NODE:$CUDA_VISIBLE_DEVICES > {name}; {HOLD}"));
        wait_until("the job has started", || !cluster.sandbox.read(name).is_empty());
        cluster.sandbox.read(name)
    };
    assert_eq!(told(&["--gpus", "2", "--count", "matlab=2"], "two"), "g:0,1\n");
    assert_eq!(told(&["--gpus", "1"], "one"), "g:2\n");
    assert_eq!(told(&["--feature", "a100"], "none"), "g:\n");

    let waiting = cluster.submit(&["--count", "matlab"], "true");
    cluster.run(&["why", &waiting]).expect_stdout("needs 1 of `matlab`, and other work holds 2 of the 2");
    let refused = |options: &[&str]| cluster.run(&[&["submit"], options, &["--", "true"]].concat());
    refused(&["--count", "matlab=3"]).expect_stderr("the site has only 2");
    refused(&["--feature", "h100"]).expect_stderr("no node has the feature `h100`");
    refused(&["--feature", "ib", "--nodes", "2"])
        .expect_stderr("2 nodes with the feature ib, and its pool has 1");
    cluster.release();
    cluster.wait_for_job(&waiting, "done");
}
