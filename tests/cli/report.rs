//! `isotach report`, on cycles that really ran.

use isotach_server::wall_time;
use isotach_workflow::Span;

use crate::support::Sandbox;

#[test]
fn the_report_counts_punctuality_blames_each_miss_and_shows_drift() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "w.yaml",
        "name: w
tasks:
  model: {run: sleep $(cat pace)}
  chart: {run: exit 0, needs: model, each: {step: 1..2}, deadline: 150m}",
    );
    let now = wall_time().whole_second();
    for (hours_ago, pace, code) in [(5, "fail", 1), (4, "0", 3), (3, "0", 3), (2, "2", 0), (1, "2", 0)] {
        sandbox.write("pace", pace);
        let cycle = (now - Span::HOUR * hours_ago).to_string();
        sandbox.run(&["run", "w.yaml", "--state", "state", "--cycle", &cycle]).expect_code(code);
    }
    let report = |options: &[&str]| sandbox.run(&[&["report", "--state", "state"], options].concat());

    let whole = report(&["--json"]).expect_code(0).json();
    let counts =
        ["due", "on_time", "late", "not_produced"].map(|key| whole["products"][0][key].as_u64().unwrap());
    assert_eq!(counts, [10, 4, 4, 2]);
    let causes: Vec<_> = whole["misses"].as_array().unwrap().iter().map(|miss| &miss["cause"]).collect();
    assert_eq!(causes, ["failed", "opened_late", "opened_late"]);
    let model = whole["drift"].as_array().unwrap().iter().find(|drift| drift["task"] == "model").unwrap();
    assert!(model["later_s"].as_f64() >= Some(2.0) && model["cycles"] == 4, "{model}");

    report(&[]).expect_stdout("40%").expect_stdout("model failed").expect_stdout("LATER HALF");
    report(&["--since", "130m", "--csv"]).expect_stdout("least_spare_s\nw,chart,4,4,0,0,0,");
    assert_eq!(report(&["--csv", "misses"]).stdout.lines().count(), 4);
    report(&["other"]).expect_code(1).expect_stderr("there is no workflow named `other`");
    report(&["--since", "lately"]).expect_code(2).expect_stderr("such as 7d");
}
