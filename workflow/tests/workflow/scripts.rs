//! What a task runs, and where inputs are.

use std::path::Path;

use isotach_workflow::Script;

use crate::support::*;

fn script(rest: &str, name: &str, cold_start: bool) -> Script {
    let (workflow, cycle) = (load(rest), at("2027-12-31T18Z"));
    let graph = workflow.graph(cycle, cold_start);
    graph.script(&workflow, task(&graph, name), cycle, cold_start)
}

fn variable<'s>(script: &'s Script, name: &str) -> Option<&'s str> {
    script.env.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
}

#[test]
fn a_script_is_passed_untouched_after_each_setup() {
    let script =
        script("setup: one\ntasks: {g: {setup: two, tasks: {a: {run: 'echo {cycle} $x'}}}}", "g/a", false);
    assert_eq!(script.argv, ["bash", "-e", "-o", "pipefail", "-c", "one\ntwo\necho {cycle} $x"]);
    assert_eq!(script.workdir, Path::new("/suite"));
}

#[test]
fn a_list_is_never_read_by_a_shell() {
    assert_eq!(script("tasks: {a: {run: [echo, $x, 010]}}", "a", false).argv, ["echo", "$x", "010"]);
    let argv = script("tasks: {a: {setup: x=1, run: [echo, $x]}}", "a", false).argv;
    assert_eq!(std::process::Command::new(&argv[0]).args(&argv[1..]).output().unwrap().stdout, b"$x\n");
}

#[test]
fn a_shells_setup_is_not_given_to_another_language() {
    let text = "setup: export A=1\ntasks: {a: {setup: '$b = 2;', shell: perl, run: 'print $ENV{A} + $b'}}";
    let argv = script(text, "a", false).argv;
    assert_eq!(std::process::Command::new(&argv[0]).args(&argv[1..]).output().unwrap().stdout, b"3");
    let text = "shell: python3\nsetup: import os\ntasks: {a: {shell: sh, run: x}, b: {run: y}}";
    assert_eq!(script(text, "a", false).argv, ["sh", "-e", "-c", "x"]);
    assert_eq!(script(text, "b", false).argv, ["python3", "-c", "import os\ny"]);
}

#[test]
fn a_login_shell_still_stops_at_the_first_failure() {
    assert_eq!(
        script(&with_tasks(&["a: shell: login"]), "a", false).argv,
        ["bash", "-l", "-e", "-o", "pipefail", "-c", &format!("{}x", isotach_workflow::RESTORE_PATH)]
    );
    assert_eq!(script(&with_tasks(&["a: shell: python3"]), "a", false).argv, ["python3", "-c", "x"]);
}

#[test]
fn values_reach_the_script_as_they_are_written() {
    let env = "env: {A: 00, B: 08, C: 010, D: no, E: 12:00, F: 1.10, G: null, H: '${HOME} {{x}}', I: }";
    let script = script(&with_tasks(&[&format!("a: each: {{step: 000..012/6}}, {env}")]), "a[step=6]", false);
    let values =
        ["step", "A", "B", "C", "D", "E", "F", "G", "H", "I"].map(|name| variable(&script, name).unwrap());
    assert_eq!(values, ["006", "00", "08", "010", "no", "12:00", "1.10", "null", "${HOME} {x}", ""]);
}

#[test]
fn placeholders_count_from_the_cycle_into_the_next_year() {
    let keys = "each: {step: [9]}, workdir: 'run/{cycle}/{task}', env: {V: '{cycle+step:%Y-%m-%d_%H} {cycle-6h:%H} {step-3:03}'}";
    let script = script(&with_tasks(&[&format!("a: {keys}")]), "a[step=9]", false);
    assert_eq!(variable(&script, "V"), Some("2028-01-01_03 12 006"));
    assert_eq!(script.workdir, Path::new("/suite/run/20271231T1800Z/a"));
}

#[test]
fn a_script_knows_its_cycle_its_inputs_and_a_cold_start() {
    let rest = "inputs: {lbc-gfs: {each: {step: [0, 3]}, file: 'f{step:03}'}}\ntasks: {a: {run: x, each: {step: [3]}}}";
    let cold = script(rest, "a[step=3]", true);
    let names = ["ISOTACH_CYCLE", "ISOTACH_YMDH", "ISOTACH_INPUT_LBC_GFS", "ISOTACH_COLD_START"];
    assert_eq!(
        names.map(|name| variable(&cold, name).unwrap()),
        ["2027-12-31T18:00:00Z", "2027123118", "/suite/f003", "1"]
    );
    assert_eq!(variable(&script(rest, "a[step=3]", false), "ISOTACH_COLD_START"), None);
}

#[test]
fn an_input_has_its_paths_and_its_share_of_a_spread() {
    let input =
        "{each: {step: [0, 3, 12]}, file: 'f{step}', marker: '/m/{step}', expected: {first: 1h, last: 2h}}";
    let workflow = load(&format!("inputs: {{lbc: {input}}}\n{}", with_tasks(&["a"])));
    let graph = workflow.graph(at("2027010100"), false);
    let input = graph.find_input("lbc[step=3]").unwrap();
    let file = graph.input_sources(&workflow, input, at("2027010100")).remove(0).signs;
    assert_eq!((file.path, file.marker, file.settle), ("/suite/f3".into(), Some("/m/3".into()), span("10s")));
    assert_eq!(graph[input].expected, Some(span("1h15m")));
}
