//! Fallbacks under `run`, and an operator at work on a real scheduler.

use rustix::process::Signal;

use crate::cluster::{Cluster, HOLD};
use crate::support::Sandbox;

fn serving(body: &str) -> Cluster {
    let mut cluster = Cluster::new();
    write_flow(&cluster, body);
    cluster.serve(&["flows", "--cores", "2"]);
    cluster
}

fn write_flow(cluster: &Cluster, body: &str) {
    cluster.sandbox.write("flows/flow.yaml", format!("name: flow\nworkdir: ..\n{body}"));
}

const CYCLE: &str = "flow/20260101T00Z";

#[test]
fn a_fallback_saves_the_product_when_its_input_never_comes() {
    let sandbox = Sandbox::new();
    // The fallback claims far longer than it takes, so that a busy machine has time for it.
    sandbox.write(
        "w.yaml",
        "name: w
inputs: {obs: {file: obs}}
tasks:
  forecast:
    run: touch full
    needs: obs
    runtime: 10m
    meters: {step: 12}
    fallback: {run: echo $ISOTACH_FALLBACK > short, runtime: 100s, needs: [], meters: {step: 6}}
  post: {run: echo $step >> steps, each: {step: [6, 12]}, needs: forecast.step >= step, runtime: 0s, deadline: 113s}",
    );
    let report = sandbox.run(&["run", "w.yaml", "--json"]).expect_code(0).json();
    assert_eq!(report["degraded_by"][0], "forecast fell back");
    assert_eq!([sandbox.read("short"), sandbox.read("steps")], ["1\n", "6\n"]);
    assert!(!sandbox.path("full").exists());
}

#[test]
fn a_script_is_told_which_members_are_in() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "w.yaml",
        "name: w
tasks:
  member: {run: test $n != 02, each: {n: 01..03}}
  mean: {run: echo $ISOTACH_MEMBERS/$ISOTACH_MISSING_MEMBERS_MEMBER > told, needs: 2 of member}",
    );
    sandbox.run(&["run", "w.yaml"]).expect_code(0);
    assert_eq!(sandbox.read("told"), "01 03/02\n");
}

#[test]
fn an_operator_fixes_a_line_reloads_and_reruns() {
    let cluster =
        serving("tasks: {a: {run: echo a >> ran}, b: {run: exit 7, needs: a, runtime: 1m, deadline: 1h}}");
    cluster.run(&["start", CYCLE, "--yes"]).expect_code(0);
    cluster.wait_for_log("is stalled");

    write_flow(
        &cluster,
        "tasks: {a: {run: echo a >> ran}, b: {run: echo b >> ran, needs: a, runtime: 2h, deadline: 1h}}",
    );
    cluster
        .run(&["reload"])
        .expect_code(2)
        .expect_stdout("+tasks")
        .expect_stdout("LATE")
        .expect_stderr("--yes");
    cluster.run(&["reload", "--yes"]).expect_code(0).expect_stdout("1 failed task");
    cluster.run(&["rerun", "flow", "--if", "failed", "--dry-run"]).expect_code(0).expect_stdout("/b  failed");
    cluster.run(&["rerun", "flow", "--if", "failed", "--yes", "-m", "typo fixed"]).expect_code(0);
    cluster.wait_for_log("is done");
    assert_eq!(cluster.sandbox.read("ran"), "a\nb\n");
    cluster.run(&["audit"]).expect_stdout("rerun flow (open cycles), if failed").expect_stdout("typo fixed");
    cluster.run(&["hold", CYCLE, "c", "--yes"]).expect_code(1).expect_stderr("no task of `flow` matches `c`");
}

#[test]
fn a_live_task_is_gone_before_its_rerun_starts() {
    let script = format!(
        "trap 'sleep 0.3; echo stopped >> ran; exit' TERM; echo began >> ran; touch try$ISOTACH_TRY; {HOLD}"
    );
    let cluster = serving(&format!("tasks:\n  t:\n    run: {script}"));
    cluster.run(&["start", CYCLE, "--yes"]).expect_code(0);
    cluster.wait_for_file("try1");
    assert_eq!(cluster.json(&["rerun", &format!("{CYCLE}/t"), "--yes"])["touched"][0]["state"], "running");
    cluster.wait_for_file("try2");
    assert_eq!(cluster.sandbox.read("ran"), "began\nstopped\nbegan\n");
    cluster.run(&["kill", "flow", "--yes"]).expect_code(0);
    cluster.wait_for_log("is stalled");
}

#[test]
fn a_broken_file_and_a_rollback_both_outlast_a_restart() {
    let mut cluster = serving("tasks: {t: {run: touch good$ISOTACH_DAY}}");
    let restart_and_run = |cluster: &mut Cluster, day: &str, alarm: &str| {
        cluster.stop(Signal::TERM).expect_code(0);
        cluster.serve(&["flows", "--cores", "2"]);
        cluster.run(&["status"]).expect_stdout(alarm);
        cluster.run(&["start", &format!("flow/202601{day}00"), "--yes"]).expect_code(0);
        cluster.wait_for_file(&format!("good{day}"));
    };
    write_flow(&cluster, "tasks: {t: {rnu: touch bad}}");
    cluster.run(&["reload", "--yes"]).expect_code(2).expect_stderr("did you mean `run`");
    restart_and_run(&mut cluster, "01", "its file has errors");

    write_flow(&cluster, "tasks: {t: {run: touch bad}}");
    cluster.run(&["reload", "--yes"]).expect_code(0);
    cluster.run(&["reload", "flow", "--rollback", "--yes"]).expect_code(0);
    restart_and_run(&mut cluster, "02", "it was rolled back");
}
