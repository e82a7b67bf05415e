//! `submit`, `jobs`, `cancel`, `nodes` and `book`.

use rustix::process::Signal;

use crate::cluster::{Cluster, HOLD};
use crate::support::wait_until;

#[test]
fn a_job_runs_the_script_as_it_was_submitted_where_it_was_submitted() {
    let mut cluster = Cluster::of_nodes(0);
    cluster.sandbox.write("my job.sh", "\u{feff}#!/bin/sh\r\necho \"$1 $2 $MINE $ISOTACH_JOB_ID\" > out\r\n");
    let mut submit = cluster.command(&["submit", "my job.sh", "one", "--time", "5m", "--", "--two"]);
    submit.env("MINE", "kept");
    cluster.sandbox.start_command(submit).wait().expect_stdout("submitted job 1");
    cluster.sandbox.write("my job.sh", "exit 1");
    assert_eq!(cluster.job("1")["waiting"], "too few nodes are up");

    cluster.add_agent("n1");
    cluster.wait_for_job("1", "done");
    assert_eq!(cluster.sandbox.read("out"), "one --two kept 1\n");
    assert_eq!(cluster.json(&["jobs"])["jobs"].as_array().unwrap().len(), 0);
    assert_eq!(cluster.json(&["jobs", "--all"])["jobs"][0]["name"], "my job.sh");
}

#[test]
fn jobs_end_done_failed_timed_out_or_cancelled() {
    let cluster = Cluster::of_nodes(2);
    let wide = cluster.submit(&["--nodes", "2"], "echo $ISOTACH_HOSTS $ISOTACH_NODES $ISOTACH_CORES");
    let (failed, slow) = (cluster.submit(&[], "exit 7"), cluster.submit(&["--time", "0.2s"], HOLD));
    let unwanted = cluster.submit(&[], HOLD);
    cluster.wait_for_job(&unwanted, "running");
    cluster
        .run(&["cancel", &unwanted, "99"])
        .expect_code(1)
        .expect_stdout("cancelled job 4")
        .expect_stderr("job 99");

    for (job, state) in [(&wide, "done"), (&failed, "failed"), (&slow, "timed_out"), (&unwanted, "cancelled")]
    {
        cluster.wait_for_job(job, state);
    }
    assert_eq!(cluster.job(&failed)["attempt"]["exit_code"], 7);
    assert_eq!(cluster.run(&["logs", &wide]).stdout, "n1,n2 2 2\n");
}

#[test]
fn every_job_is_cancelled_though_nobody_reads_the_answers() {
    let cluster = Cluster::of_nodes(1);
    let array = cluster.submit(&["--hold", "--array", "1-600"], "true");
    let mut cancel = cluster.command(&["cancel"]);
    cancel.args((1..=600).map(|index| format!("{array}_{index}")));
    cluster.sandbox.run_unread(cancel).expect_code(0);
    assert_eq!(cluster.job(&array)["array"]["waiting"], 0);
}

#[test]
fn though_nobody_reads_the_answers_exit_codes_hold_and_following_ends() {
    let cluster = Cluster::of_nodes(1);
    let unread = |args: &[&str]| cluster.sandbox.run_unread(cluster.command(args));
    let (failed, running) = (cluster.submit(&[], "false"), cluster.submit(&[], HOLD));
    cluster.sandbox.write("bad.yaml", "name: w");
    unread(&["wait", &failed]).expect_code(1);
    unread(&["submit", "--wait", "--", "false"]).expect_code(1);
    unread(&["submit", "--follow", "--", "bash", "-c", "echo hi; false"]).expect_code(1);
    unread(&["check", "--json", "bad.yaml"]).expect_code(2);
    unread(&["logs", "--follow", &running]).expect_code(0);
    unread(&["status", "--watch"]).expect_code(0);
}

#[test]
fn a_submission_is_told_why_it_waits() {
    let cluster = Cluster::of_nodes(1);
    cluster
        .run(&["submit", "--hold", "--", "true"])
        .expect_stdout("no start can be foreseen yet: it is held");
}

#[test]
fn why_names_each_dependency_that_would_do_and_the_one_that_failed() {
    let cluster = Cluster::of_nodes(0);
    let [first, second] = [(); 2].map(|()| cluster.submit(&[], "true"));
    let either = cluster.submit(&["--dependency", "afterok:1?afterok:2"], "true");
    cluster.run(&["why", &either]).expect_stdout("waits for job 1 to succeed, or for job 2 to succeed");
    cluster.run(&["cancel", &first, &second]).expect_code(0);
    cluster.run(&["why", &either]).expect_stdout("is cancelled. Note that it needed job");
    cluster.run(&["submit", "--dependency", "aftercorr:1", "--", "true"]).expect_stderr("job 1 is no array");
}

#[test]
fn a_job_that_is_killed_as_it_gives_way_is_told_so() {
    let mut cluster = Cluster::new();
    let task = format!("{{run: '{HOLD}', resources: {{nodes: 1}}}}");
    cluster.sandbox.write("flows/w.yaml", format!("name: w\nworkdir: ..\ntasks: {{forecast: {task}}}"));
    cluster.serve(&["flows", "--cores", "1"]);
    let options = "submit --follow --nodes 1 --preemptible checkpoint --grace 1s -- bash -c";
    let script = format!("(trap '' TERM; touch began; {HOLD}); true");
    let follower = cluster.start(&Vec::from_iter(options.split(' ').chain([&*script])));
    cluster.wait_for_file("began");
    cluster.run(&["start", "w/2020010100", "--yes"]).expect_code(0);
    wait_until("the follower is told", || {
        follower.output().contains("[job 1 has given way, and waits to start again]")
    });
    let killed = "try 1 was told to stop, and killed when its grace ran out";
    wait_until("why tells of the kill", || cluster.run(&["why", "1"]).stdout.contains(killed));
    cluster.run(&["jobs"]).expect_stdout(killed);
    cluster.run(&["logs", "1", "--try", "1"]).expect_stderr(killed);
    cluster.release();
    follower.wait().expect_code(0).expect_stderr(&format!("[{killed}; this is try 2]"));
}

#[test]
fn work_on_a_silent_node_is_not_said_to_run_or_stop_as_usual() {
    let mut cluster = Cluster::new();
    cluster
        .sandbox
        .write("flows/w.yaml", format!("name: w\nworkdir: ..\ntasks: {{forecast: {{run: '{HOLD}'}}}}"));
    cluster.serve(&["flows", "--heartbeat", "1s"]);
    cluster.add_agent("n1");
    cluster.run(&["start", "w/2020010100", "--yes"]).expect_code(0);
    let job = cluster.submit(&[], HOLD);
    cluster.wait_for_job(&job, "running");
    cluster.agents[0].signal(Signal::STOP);
    cluster.wait_for_log("node n1 is silent");

    let silence = "node n1 has been silent since";
    assert!(!cluster.run(&["status"]).expect_stdout(silence).stdout.contains("should end"));
    cluster.run(&["why", &job]).expect_stdout("when last heard of").expect_stdout(silence);
    cluster.run(&["cancel", &job]).expect_code(0).expect_stderr("may run on until it returns");
    cluster.run(&["jobs"]).expect_stdout("and has yet to stop").expect_stdout(silence);
    cluster.agents[0].signal(Signal::CONT);
    cluster.wait_for_job(&job, "cancelled");
}

#[test]
fn lists_say_when_no_scheduler_keeps_them_up_to_date() {
    let mut cluster = Cluster::of_nodes(1);
    cluster.submit(&["--hold"], "true");
    assert_eq!(cluster.run(&["jobs"]).stderr, "");
    cluster.stop(Signal::KILL);
    for list in ["jobs", "nodes"] {
        cluster.run(&[list]).expect_code(0).expect_stderr("no scheduler is running");
    }
}

#[test]
fn a_bad_submission_is_refused_with_its_cause() {
    let mut cluster = Cluster::of_nodes(1);
    cluster.run(&["submit", "missing.sh"]).expect_code(2).expect_stderr("no such file");
    cluster.run(&["submit", "--time", "90", "--", "true"]).expect_code(2).expect_stderr("needs a unit");
    cluster.run(&["submit", "--cores", "3", "--", "true"]).expect_code(1).expect_stderr("2 cores");
    cluster
        .run(&["submit", "--time", "8d", "--", "true"])
        .expect_code(1)
        .expect_stderr("that this site allows");
    cluster.sandbox.run(&["submit", "--", "true"]).expect_code(2).expect_stderr("ISOTACH_STATE");
    cluster.stop(Signal::TERM).expect_code(0);
    cluster.run(&["submit", "--", "true"]).expect_code(1).expect_stderr("no scheduler is running");
}

#[test]
fn control_characters_in_a_name_never_reach_the_terminal() {
    let cluster = Cluster::of_nodes(1);
    let job = cluster.submit(&["--name", "a\u{1b}[2J\nb"], "true");
    cluster.wait_for_log(&format!("job {job} succeeded"));
    for text in [cluster.run(&["jobs", "--all"]).stdout, cluster.log()] {
        assert!(text.contains(r"a\u{1b}[2J\nb") && !text.contains('\u{1b}'), "{text}");
    }
}

#[test]
fn following_a_job_outlasts_a_restart_of_the_scheduler() {
    let mut cluster = Cluster::of_nodes(1);
    let script = format!("echo before; {HOLD}; echo after");
    let follower = cluster.start(&["submit", "--follow", "--", "bash", "-c", &script]);
    wait_until("the first line is shown", || follower.output().contains("before"));
    cluster.stop(rustix::process::Signal::KILL);
    wait_until("the follower has noticed", || follower.output().contains("has gone"));
    cluster.serve(&[]);
    cluster.release();
    assert_eq!(follower.wait().expect_code(0).stdout, "before\nafter\n");
}

#[test]
fn a_log_can_be_followed_until_its_job_ends() {
    let cluster = Cluster::of_nodes(1);
    let job = cluster.submit(&[], &format!("echo before; {HOLD}; echo after"));
    let following = cluster.start(&["logs", &job, "--follow"]);
    wait_until("the first line is shown", || following.output() == "before\n");
    cluster.release();
    assert_eq!(following.wait().expect_code(0).stdout, "before\nafter\n");
}

#[test]
fn a_drained_node_takes_no_work_even_after_a_restart() {
    let mut cluster = Cluster::of_nodes(1);
    cluster.run(&["nodes", "drain", "n1", "--reason", "bad fan"]).expect_stdout("drained: bad fan");
    let job = cluster.submit(&[], "true");
    cluster.stop(Signal::KILL);
    cluster.serve(&[]);
    cluster.wait_for_log("node n1 joined");
    cluster.run(&["status"]).expect_stdout("n1 is drained: bad fan").expect_stdout("1 waiting");
    cluster.run(&["nodes", "resume", "n1"]).expect_code(0);
    cluster.wait_for_job(&job, "done");
}

#[test]
fn a_fixed_reservation_keeps_its_nodes_for_the_jobs_that_name_it() {
    let cluster = Cluster::of_nodes(1);
    cluster
        .run(&["book", "add", "course", "--count", "1", "--start", "now", "--length", "3h"])
        .expect_stdout("any 1 node");
    let (outsider, student) = (cluster.submit(&[], "true"), cluster.submit(&["--booking", "course"], "true"));
    cluster.wait_for_job(&student, "done");
    assert_eq!(cluster.job(&outsider)["state"], "waiting");
    cluster.run(&["book", "remove", "course"]).expect_code(0);
    cluster.wait_for_job(&outsider, "done");
}

#[test]
fn only_a_job_that_ends_before_maintenance_starts() {
    let cluster = Cluster::of_nodes(1);
    cluster
        .run(&["book", "add", "patch", "--all", "--start", "+30m", "--length", "1h", "--every", "7d"])
        .expect_code(0);
    let (long, short) =
        (cluster.submit(&["--time", "1h"], "true"), cluster.submit(&["--time", "5m"], "true"));
    cluster.wait_for_job(&short, "done");
    assert_eq!(cluster.job(&long)["state"], "waiting");
    assert_eq!(cluster.json(&["book", "list"])["bookings"][0]["every_s"], 7.0 * 86_400.0);
}
