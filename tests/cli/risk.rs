//! Risk in `status`, `why`, `what-if`, and the risk file.

use crate::cluster::Cluster;
use crate::support::{Sandbox, wait_until};

fn serving(body: &str) -> Cluster {
    let mut cluster = Cluster::of_nodes(2);
    cluster.stop(rustix::process::Signal::TERM).expect_code(0);
    cluster.schedule_one_cycle(1, body);
    cluster.serve(&["flows"]);
    cluster
}

fn wait_for_level(cluster: &Cluster, level: &str) -> serde_json::Value {
    let risk = || cluster.json(&["status"])["cycles"][0]["deadlines"][0]["risk"].take();
    wait_until(level, || risk()["level"] == level);
    risk()
}

#[test]
fn an_input_that_does_not_come_is_named_by_status_and_why_before_the_deadline() {
    let cluster = serving(
        "inputs: {obs: {file: obs.txt, expected: 1s}}
tasks:
  model: {run: 'true', needs: obs, runtime: 1h}
  post: {run: 'true', needs: model, runtime: 1s, deadline: 1h10s}
",
    );
    wait_until("the input is blamed", || {
        wait_for_level(&cluster, "at_risk")["cause"]["key"].as_str().unwrap().ends_with("/obs")
    });
    cluster.run(&["status"]).expect_stdout("at risk").expect_stdout("/obs has not come");
    cluster
        .run(&["why", "post"])
        .expect_stdout("needs model")
        .expect_stdout("/obs has not come")
        .expect_stdout("isotach satisfy");
    cluster.run(&["why", "obs"]).expect_stdout("threatens 1 deadline");
    cluster.run(&["why"]).expect_stdout("/post is due at");
    cluster.run(&["why", "nothing"]).expect_code(1).expect_stderr("has a task or input `nothing`");
}

#[test]
fn why_knows_of_a_cycle_that_has_only_just_been_started() {
    let mut cluster = Cluster::of_nodes(1);
    cluster.stop(rustix::process::Signal::TERM).expect_code(0);
    let doomed =
        "name: w\ninputs: {obs: {file: obs}}\ntasks: {a: {run: x, needs: obs, runtime: 1h, deadline: 1m}}";
    cluster.sandbox.write("flows/w.yaml", doomed);
    cluster.serve(&["flows"]);
    cluster.run(&["why"]).expect_stdout("No deadline is threatened");
    cluster.run(&["start", "w/2026010100", "--yes"]).expect_code(0);
    cluster.run(&["why"]).expect_stdout("/a is due at");
}

#[test]
fn why_follows_the_chain_to_a_failed_task_and_explains_a_job() {
    let cluster = serving(
        "tasks:
  prep: {run: 'exit 3', each: {n: [1]}}
  model: {run: 'true', needs: prep}
  post: {run: 'true', needs: model, deadline: 1h}
",
    );
    cluster.wait_for_log("stalled");
    wait_for_level(&cluster, "at_risk");
    cluster
        .run(&["why", "post"])
        .expect_stdout("At the root, prep[n=1] failed")
        .expect_stdout("isotach rerun 'flow/");
    let job = cluster.submit(&[], "exit 4");
    cluster.wait_for_job(&job, "failed");
    cluster.run(&["why", &job]).expect_stdout(&format!("isotach logs {job}"));
}

#[test]
fn why_tells_the_failures_of_one_script_once() {
    let cluster = serving("tasks:\n  post: {run: 'exit 3', each: {n: 1..3}, deadline: 1h}\n");
    let why = || cluster.run(&["why"]).stdout;
    wait_until("all are told", || why().contains("Tasks of that name threaten 2 more deadlines."));
    assert_eq!(why().matches("is due at").count(), 1);
}

#[test]
fn what_if_shows_a_deadline_before_and_after() {
    let cluster = serving(
        "inputs: {obs: {file: obs.txt, expected: 1h}}
tasks:
  model: {run: 'true', needs: obs, runtime: 10m, resources: {nodes: 2}, deadline: 3h}
",
    );
    wait_for_level(&cluster, "on_track");
    for supposition in [["--late", "obs=2h"], ["--slower", "model=20"], ["--lose-nodes", "1"]] {
        let shift = cluster.json(&["what-if", supposition[0], supposition[1]])["deadlines"][0].take();
        assert_eq!([&shift["before"]["level"], &shift["after"]["level"]], ["on_track", "at_risk"], "{shift}");
    }
    cluster.sandbox.write("new.yaml", "name: new\ntasks: {t: {run: x, runtime: 1h, deadline: 10m}}");
    cluster
        .run(&["what-if", "--workflow", "new.yaml"])
        .expect_stdout("new is added")
        .expect_stdout("1 would come to be at risk");
    cluster.run(&["what-if", "--late", "obs=40"]).expect_code(2);
    cluster.run(&["what-if", "--late", "model=1m"]).expect_code(1).expect_stderr("no input `model`");
    wait_for_level(&cluster, "on_track");
}

#[test]
fn the_risk_file_has_a_row_every_five_minutes_until_the_task_ends_and_changes_no_schedule() {
    let sandbox = Sandbox::new();
    sandbox.write("w.yaml", "name: w\ncycles: {every: 1h}\ntasks: {t: {run: x, runtime: 2h, deadline: 30m}, u: {run: x, runtime: 1m, deadline: 30m}}");
    let run = ["simulate", "--workflow", "w.yaml", "--nodes", "4", "--days", "1", "--schedule"];
    sandbox.run(&[&run[..], &["plain.csv"]].concat()).expect_code(0);
    sandbox.run(&[&run[..], &["read.csv", "--risk", "risk.csv"]].concat()).expect_code(0);
    assert_eq!(sandbox.read("plain.csv"), sandbox.read("read.csv"));

    let file = sandbox.read("risk.csv");
    assert_eq!(file.lines().next(), Some("id,at_s,deadline_s,chance_late"));
    let rows = |task: &str| -> Vec<Vec<f64>> {
        let own = file.lines().filter_map(|line| line.strip_prefix(&format!("w/20270101T0500Z/{task},")));
        own.map(|row| row.split(',').map(|cell| cell.parse().unwrap()).collect()).collect()
    };
    let minutes_before =
        |task| rows(task).iter().map(|row| (row[1] - row[0]) as i64 / 60).collect::<Vec<_>>();
    assert_eq!(minutes_before("t"), (1..=24).rev().map(|step| step * 5).collect::<Vec<_>>());
    assert_eq!(minutes_before("u").last(), Some(&30));
    assert!(rows("t").iter().all(|row| row[2] > 0.9) && rows("u").iter().all(|row| row[2] < 0.1));
}

#[test]
fn why_tells_what_made_a_product_late() {
    let cluster = serving(
        "inputs: {obs: {file: obs.txt, cutoff: 1h, on_cutoff: proceed}}
tasks:
  post: {run: 'test $ISOTACH_MISSING_INPUTS = obs', each: {n: 1..3}, needs: obs, runtime: 1s, deadline: 2s}
",
    );
    wait_for_level(&cluster, "late");
    cluster.run(&["why", "post"]).expect_stdout("isotach skip flow/");
    let cycle = format!("flow/{}", cluster.json(&["status"])["cycles"][0]["time"].as_str().unwrap());
    cluster.run(&["skip", &cycle, "obs", "--yes"]).expect_code(0);
    cluster.wait_for_cycle_done();
    cluster
        .run(&["why", &cycle])
        .expect_stdout("until an operator skipped it")
        .expect_stdout("2 more deadlines");
}

#[test]
fn skipping_an_input_keeps_what_its_cut_off_would_have_found() {
    let cluster = serving(
        "inputs:
  radar: {files: 'in/*', at_least: 3, settle: 0s, cutoff: 1h, on_cutoff: proceed}
  edges: {file: absent, cutoff: 1h, else: [{file: in/a, settle: 0s}]}
tasks:
  a: {run: 'echo $ISOTACH_INPUT_RADAR_COUNT $ISOTACH_INPUT_EDGES_ALTERNATIVE', needs: [radar, edges]}
",
    );
    for name in ["flows/in/a", "flows/in/b"] {
        cluster.sandbox.write(name, "data");
    }
    cluster.wait_for_log("opened");
    cluster.run(&["skip", "flow", "radar", "edges", "--yes"]).expect_code(0);
    cluster.wait_for_cycle_done();
    assert_eq!(cluster.run(&["logs", "a"]).stdout, "2 1\n");
}
