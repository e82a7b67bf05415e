//! `isotach plan`.

use serde_json::{Value, json};

use crate::support::{Finished, Sandbox};

const SUITE: &str = "
name: regional
cycles: {every: 6h}
inputs:
  obs: {file: obs.bufr, expected: 1h}
tasks:
  spin_up: {only: first, run: x, runtime: 5m}
  forecast: {needs: obs, run: x, resources: {nodes: 4}, runtime: 60m, meters: {step: 12}}
  post:
    each: {step: 0..12}
    needs: forecast.step >= step
    run: x
    resources: {nodes: 1}
    runtime: 4m
    deadline: {first: 1h30m, last: 2h10m}
  archive: {needs: post, run: x, runtime: 10m}
";

fn plan(sandbox: &Sandbox, options: &[&str]) -> Finished {
    sandbox.write("suite.yaml", SUITE);
    sandbox.run(&[&["plan", "suite.yaml", "--cycle", "2027010106"], options].concat()).expect_code(0)
}

fn times(plan: &Value, id: &str) -> Value {
    let task = plan["tasks"].as_array().unwrap().iter().find(|task| task["id"] == id).unwrap();
    json!([task["start"], task["end"], task["latest_start"]])
}

#[test]
fn each_task_has_its_start_its_end_and_its_latest_start() {
    let plan = plan(&Sandbox::new(), &["--nodes", "5", "--json"]).json();
    assert_eq!(plan["feasible"], true);
    assert_eq!(
        times(&plan, "forecast"),
        json!(["2027-01-01T07:00:00Z", "2027-01-01T08:00:00Z", "2027-01-01T07:06:00Z"])
    );
    assert_eq!(
        times(&plan, "post[step=6]"),
        json!(["2027-01-01T07:30:00Z", "2027-01-01T07:34:00Z", "2027-01-01T07:46:00Z"])
    );
    assert_eq!(times(&plan, "archive"), json!(["2027-01-01T08:04:00Z", "2027-01-01T08:14:00Z", null]));
    assert_eq!(plan["critical_path"], json!(["forecast", "post[step=12]"]));
}

#[test]
fn an_infeasible_plan_says_why_and_still_exits_0() {
    let sandbox = Sandbox::new();
    assert_eq!(plan(&sandbox, &["--nodes", "4", "--json"]).json()["feasible"], false);
    plan(&sandbox, &["--nodes", "4"]).expect_stdout("late by").expect_stdout("Infeasible");
    plan(&sandbox, &["--nodes", "3"]).expect_stdout("Infeasible: forecast needs 4 nodes");
}

#[test]
fn repeated_tasks_are_folded_unless_all_are_asked_for() {
    let sandbox = Sandbox::new();
    plan(&sandbox, &[])
        .expect_stdout("… 11 more")
        .expect_stdout("at most 5 nodes")
        .expect_stdout("6m to spare");
    plan(&sandbox, &["--all"]).expect_stdout("post[step=7]");
}

#[test]
fn a_cold_start_has_its_own_tasks() {
    let sandbox = Sandbox::new();
    assert!(!plan(&sandbox, &[]).stdout.contains("spin_up"));
    plan(&sandbox, &["--cold-start"]).expect_stdout("spin_up");
}

#[test]
fn the_chart_shows_inputs_deadlines_and_the_critical_path() {
    let sandbox = Sandbox::new();
    plan(&sandbox, &["--svg", "plan.svg"]);
    let svg = sandbox.read("plan.svg");
    for part in ["obs at 1h", "post[step=12]: 2h to 2h4m, due at 2h10m, slack 6m", "critical path"] {
        assert!(svg.contains(part), "no `{part}` in {svg}");
    }
    sandbox.run(&["plan", "suite.yaml", "--svg", "suite.yaml"]).expect_code(2);
    assert_eq!(sandbox.read("suite.yaml"), SUITE);
}

#[test]
fn a_broken_file_is_pointed_at_and_exits_2() {
    let sandbox = Sandbox::new();
    sandbox.write("suite.yaml", "name: w\ntasks:\n  a: {run: x, needs: b}\n");
    sandbox.run(&["plan", "suite.yaml"]).expect_code(2).expect_stderr("suite.yaml:3:");
}

#[test]
fn an_ensemble_waits_for_its_last_member_until_its_very_latest_start() {
    let sandbox = Sandbox::new();
    let tasks = "  member: {each: {n: 1..3}, run: x, runtime: 10m, resources: {nodes: 1}}
  mean: {needs: 2 of member, run: x, runtime: 5m, deadline: 20m}";
    sandbox.write("w.yaml", format!("name: w\ntasks:\n{tasks}"));
    let plan = sandbox.run(&["plan", "w.yaml", "--cycle", "2027010100", "--nodes", "2", "--json"]).json();
    assert_eq!(times(&plan, "mean")[0], "2027-01-01T00:15:00Z");
}
