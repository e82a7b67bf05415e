//! `isotach run`, and `status` and `logs` on its state.

use std::fs;

use rustix::process::Signal;

use crate::cluster::HOLD;
use crate::support::{Sandbox, wait_until};

const RUN: &[&str] = &["run", "flow.yaml", "--cycle", "2020010100", "--state", "state", "--cores", "2"];

fn with_workflow(body: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("flow.yaml", format!("name: flow\n{body}"));
    sandbox
}

/// The processes whose working folder lies in the sandbox.
fn processes_in(sandbox: &Sandbox) -> Vec<String> {
    let root = sandbox.path("").canonicalize().unwrap();
    let processes = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    let inside =
        processes.filter(|process| process.join("cwd").read_link().is_ok_and(|cwd| cwd.starts_with(&root)));
    inside.map(|process| fs::read_to_string(process.join("cmdline")).unwrap_or_default()).collect()
}

#[test]
fn tasks_run_in_order_and_nothing_is_left_behind() {
    let sandbox = with_workflow(
        "tasks:
  first: {run: echo first >> order}
  middle: {run: echo middle >> order, each: {n: 1..2}, needs: first}
  last: {run: echo last >> order, needs: middle}",
    );
    sandbox
        .run(&["run", "flow.yaml"])
        .expect_code(0)
        .expect_stdout("last succeeded")
        .expect_stdout("4 succeeded");
    assert_eq!(sandbox.read("order"), "first\nmiddle\nmiddle\nlast\n");
    assert_eq!(fs::read_dir(sandbox.path("tmp")).unwrap().count(), 0);
    assert_eq!(processes_in(&sandbox), [""; 0]);
}

#[test]
fn a_task_gets_the_callers_environment_and_is_told_where_it_runs() {
    let sandbox = with_workflow(
        "tasks: {show: {run: echo $MINE $ISOTACH_TRY $ISOTACH_NODES $ISOTACH_CORES $ISOTACH_HOSTS, resources: {nodes: 1}}}",
    );
    let mut command = sandbox.command(RUN);
    command.env("MINE", "kept");
    sandbox.start_command(command).wait().expect_code(0);
    let expected = format!("kept 1 1 2 {}\n", isotach_agents::host_name());
    assert_eq!(sandbox.run(&["logs", "show", "--state", "state"]).stdout, expected);
}

#[test]
fn a_late_cycle_exits_3_and_says_so_again_without_running_again() {
    let sandbox = with_workflow("tasks: {product: {run: echo ran >> runs, deadline: 1h}}");
    sandbox.run(RUN).expect_code(3).expect_stdout("missed by");
    let document = sandbox.run(&[RUN, &["--json"]].concat()).expect_code(3).json();
    assert_eq!(document["result"], "late");
    assert_eq!(document["deadlines"][0]["due"], "2020-01-01T01:00:00Z");
    assert_eq!(sandbox.read("runs"), "ran\n");
}

#[test]
fn a_bad_file_exits_2() {
    with_workflow("tasks: {a: {rnu: x}}").run(RUN).expect_code(2).expect_stderr("flow.yaml:2");
}

#[test]
fn a_failure_shows_its_log_and_what_it_holds_up_and_the_same_command_carries_on() {
    let sandbox = with_workflow(
        "tasks:
  other: {run: echo other >> runs}
  prep: {run: test -e fixed || (echo no space left; exit 4)}
  model: {run: echo model >> runs, needs: prep}",
    );
    (sandbox.run(RUN).expect_code(1))
        .expect_stderr("| no space left")
        .expect_stderr("exited with status 4")
        .expect_stderr("needs prep (has failed)");
    sandbox.run(&["status", "--state", "state"]).expect_stdout("1 succeeded, 1 failed, 1 waiting");
    sandbox.write("fixed", "");
    sandbox.run(RUN).expect_code(0);
    assert_eq!(sandbox.read("runs"), "other\nmodel\n");
    sandbox
        .run(&["logs", "flow/2020010100/prep", "--try", "1", "--state", "state"])
        .expect_stdout("no space");
}

#[test]
fn a_failure_without_a_state_keeps_one_and_names_it() {
    let sandbox = with_workflow("tasks: {a: {run: exit 1}}");
    let document = sandbox.run(&["run", "flow.yaml", "--json"]).expect_code(1).json();
    sandbox.run(&["status", "--state", document["state_folder"].as_str().unwrap()]).expect_stdout("1 failed");
}

#[test]
fn the_command_to_carry_on_keeps_the_options() {
    let sandbox = with_workflow("tasks: {a: {run: exit 1}}");
    sandbox.write("my site.yaml", "alerts: {quiet: {command: 'true'}}");
    let failed = sandbox.run(&[RUN, &["--site", "my site.yaml", "--cold-start"]].concat()).expect_code(1);
    failed.expect_stderr("--state state --cores 2 --cold-start --site 'my site.yaml'\n");
}

#[test]
fn a_task_that_can_never_fit_ends_the_run_once_the_rest_is_done() {
    let sandbox =
        with_workflow("tasks: {wide: {run: exit 0, resources: {cores: 3}}, small: {run: touch small}}");
    sandbox.run(RUN).expect_code(1).expect_stderr("asks for 3 cores");
    assert!(sandbox.path("small").exists());
}

#[test]
fn a_cut_off_lets_the_cycle_proceed_degraded_or_fails_it() {
    let flow = |then| {
        with_workflow(&format!(
            "inputs: {{obs: {{file: obs.txt, cutoff: 1h, on_cutoff: {then}}}}}
tasks: {{analysis: {{run: echo $ISOTACH_MISSING_INPUTS > missing, needs: obs}}}}"
        ))
    };
    let proceeding = flow("proceed");
    proceeding.run(RUN).expect_code(0).expect_stdout("degraded");
    assert_eq!(proceeding.read("missing"), "obs\n");
    flow("fail").run(RUN).expect_code(1).expect_stderr("obs.txt does not exist");
}

#[test]
fn an_awaited_input_is_named_and_releases_its_task_on_arrival() {
    let sandbox = with_workflow(
        "inputs: {obs: {file: obs.txt, marker: obs.ok}}\ntasks: {use: {run: cat obs.txt, needs: obs}}",
    );
    sandbox.write("obs.txt", "data");
    let running = sandbox.start(RUN);
    wait_until("it says what it waits for", || running.output().contains("obs.ok"));
    sandbox.run(&["status", "--state", "state"]).expect_stdout("obs.ok").expect_stdout("needs obs");
    sandbox.write("obs.ok", "");
    running.wait().expect_code(0);
}

#[test]
fn a_cycle_needs_its_predecessor_unless_it_starts_cold() {
    let sandbox = with_workflow(
        "cycles: {every: 6h}\ntasks: {model: {run: 'echo cold=$ISOTACH_COLD_START >> runs', needs: 'model[-6h]'}}",
    );
    let run = |cycle, more: &[&str]| {
        sandbox.run(&[&["run", "flow.yaml", "--state", "state", "--cycle", cycle], more].concat())
    };
    run("2020010100", &[]).expect_code(0);
    run("2020010106", &[]).expect_code(0);
    run("2020010118", &[]).expect_code(1).expect_stderr("--cold-start");
    run("2020010118", &["--cold-start"]).expect_code(0);
    assert_eq!(sandbox.read("runs"), "cold=1\ncold=\ncold=1\n");
}

#[test]
fn an_interrupt_leaves_no_process_and_the_same_command_resumes() {
    let sandbox = with_workflow(&format!(
        "tasks:
  first: {{run: echo first >> runs}}
  slow: {{run: 'setsid sh -c \"{HOLD}\" & touch began; {HOLD}; echo slow >> runs', needs: first}}"
    ));
    sandbox.write("hold", "");
    let running = sandbox.start(RUN);
    wait_until("the slow task runs", || sandbox.path("began").exists());
    sandbox.run(RUN).expect_code(1).expect_stderr("another scheduler");
    running.signal(Signal::INT);
    running.wait().expect_code(130).expect_stderr("To carry on");
    assert_eq!(processes_in(&sandbox), [""; 0]);

    fs::remove_file(sandbox.path("hold")).unwrap();
    sandbox.run(RUN).expect_code(0);
    assert_eq!(sandbox.read("runs"), "first\nslow\n");
}

#[test]
fn a_second_interrupt_cuts_the_grace_short() {
    let sandbox =
        with_workflow(&format!("tasks: {{deaf: {{run: 'trap \"\" TERM; touch began; {HOLD}', grace: 1h}}}}"));
    sandbox.write("hold", "");
    let running = sandbox.start(RUN);
    wait_until("the task runs", || sandbox.path("began").exists());
    running.signal(Signal::TERM);
    wait_until("it is stopping", || running.output().contains("interrupt again"));
    running.signal(Signal::INT);
    running.wait().expect_code(143);
    assert_eq!(processes_in(&sandbox), [""; 0]);
}

#[test]
fn another_unfinished_cycle_is_left_alone() {
    let sandbox = with_workflow("tasks: {a: {run: echo $ISOTACH_CYCLE >> runs; test -e fixed}}");
    sandbox.run(RUN).expect_code(1);
    sandbox.write("fixed", "");
    sandbox.run(&["run", "flow.yaml", "--cycle", "2020010106", "--state", "state"]).expect_code(0);
    assert_eq!(sandbox.read("runs"), "2020-01-01T00:00:00Z\n2020-01-01T06:00:00Z\n");
}

#[test]
fn status_stays_short_for_a_huge_cycle_and_can_be_narrowed() {
    let sandbox = with_workflow(
        "tasks: {prep: {run: exit 1}, post: {run: exit 0, each: {n: 1..20000}, needs: prep, deadline: 1h}}",
    );
    sandbox.run(RUN).expect_code(1);
    let status = |args: &[&str]| sandbox.run(&[&["status", "--state", "state"], args].concat());
    assert!(status(&[]).expect_stdout("post[n=1] +19999").stdout.lines().count() < 16);
    let narrowed = status(&["flow/2020010100/post[n=7]", "--json"]).json();
    assert_eq!(narrowed["cycles"][0]["tasks"][0]["id"], "flow/20200101T0000Z/post[n=7]");
    status(&["flwo"]).expect_code(1).expect_stderr("the scheduler has flow");
}

#[test]
fn a_huge_log_is_shown_from_its_end() {
    let sandbox = with_workflow("tasks: {chatty: {run: seq 1 400000}}");
    sandbox.run(RUN).expect_code(0);
    let logs = |args: &[&str]| sandbox.run(&[&["logs", "chatty", "--state", "state"], args].concat());
    let end = logs(&[]).expect_stderr("left out").stdout;
    assert!(end.len() <= 1 << 20 && end.ends_with("\n400000\n") && end.lines().all(|line| line.len() == 6));
    assert_eq!(logs(&["-n", "2"]).stdout, "399999\n400000\n");
    assert_eq!(logs(&["--all"]).stdout.lines().count(), 400_000);
}

#[test]
fn this_host_offers_the_gpus_and_features_that_it_is_given() {
    let sandbox = Sandbox::new();
    let task = "{resources: {gpus: 2, features: [ib]}, run: 'echo $CUDA_VISIBLE_DEVICES > devices'}";
    sandbox.write("w.yaml", format!("name: w\ntasks: {{train: {task}}}"));
    sandbox.run(&["run", "w.yaml", "--gpus", "2", "--feature", "ib"]).expect_code(0);
    assert_eq!(sandbox.read("devices"), "0,1\n");
    sandbox.run(&["serve", "--state", "state", "--gpus", "2"]).expect_code(2).expect_stderr("add --cores");
}

#[test]
fn a_cycle_that_cannot_finish_is_given_no_time_for_its_products() {
    let sandbox = with_workflow(
        "tasks:
  model: {run: sleep 1; exit 1}
  post: {run: 'true', needs: model, deadline: 1h}",
    );
    sandbox
        .run(RUN)
        .expect_code(1)
        .expect_stderr("will not end as things stand")
        .expect_stderr("because flow/20200101T0000Z/model has failed");
}
