//! Secrets reach scripts, and nobody else.

use std::fs::File;

use crate::cluster::Cluster;
use crate::support::{Sandbox, wait_until};

const TASKS: &str = "secrets: [API_KEY]\ntasks:\n  fetch: {run: 'set -x; echo $API_KEY > got'}\n";
const VALUE: &str = "correct-horse";

/// Starts one cycle, with `API_KEY` set from a file that holds `value`.
fn serving(body: &str, value: &str) -> Cluster {
    let mut cluster = Cluster::new();
    cluster.schedule_one_cycle(0, body);
    cluster.serve(&["flows"]);
    let mut set = cluster.command(&["secrets", "set", "API_KEY"]);
    set.stdin(File::open(cluster.sandbox.write("value", value)).unwrap());
    cluster.sandbox.start_command(set).wait().expect_code(0).expect_stdout("API_KEY");
    cluster.add_agent("n1");
    cluster
}

#[test]
fn a_secret_reaches_the_script_and_nothing_that_is_shown() {
    let cluster = serving(TASKS, &format!("{VALUE}\r\n"));
    cluster.wait_for_log("is done");

    assert_eq!(cluster.sandbox.read("got"), format!("{VALUE}\n"));
    cluster.run(&["logs", "fetch"]).expect_stdout("+ echo *************");
    let shown = [&["secrets"][..], &["audit"], &["status", "--all"]].map(|it| cluster.json(it).to_string());
    assert!(!(shown.concat() + &cluster.log() + &cluster.agents[0].output()).contains(VALUE));
}

#[test]
fn run_takes_a_secret_from_its_caller_and_names_one_that_is_missing() {
    let sandbox = Sandbox::new();
    sandbox.write("flow.yaml", format!("name: flow\n{TASKS}"));
    let missing = sandbox.run(&["run", "flow.yaml"]).expect_code(1);
    missing.expect_output("the secret API_KEY is not set");

    let mut run = sandbox.command(&["run", "flow.yaml"]);
    run.env("API_KEY", VALUE);
    sandbox.start_command(run).wait().expect_code(0);
    assert_eq!(sandbox.read("got"), format!("{VALUE}\n"));
}

#[test]
fn a_secret_that_lies_across_two_pieces_of_a_log_is_masked() {
    let run = r#"printf "%1048570s%s%1048570s" "" $API_KEY """#;
    let cluster = serving(&format!("secrets: [API_KEY]\ntasks: {{fetch: {{run: '{run}'}}}}"), VALUE);
    cluster.wait_for_log("is done");
    // The last MiB is shown, and begins within the secret.
    assert_eq!(cluster.run(&["logs", "fetch"]).stdout.trim(), "******");
}

#[test]
fn the_start_of_a_secret_is_held_back_while_the_script_may_write_the_rest() {
    let run = "printf key=correct-; until [ -e go ]; do sleep 0.05; done; printf horse,corr";
    let cluster = serving(&format!("secrets: [API_KEY]\ntasks: {{fetch: {{run: '{run}'}}}}"), VALUE);
    wait_until("the script has written", || cluster.run(&["logs", "fetch"]).stdout.contains("key="));
    assert_eq!(cluster.run(&["logs", "fetch"]).stdout, "key=");

    let following = cluster.start(&["logs", "fetch", "--follow"]);
    wait_until("the log is followed", || following.output().contains("key="));
    cluster.sandbox.write("go", "");
    assert_eq!(following.wait().stdout, "key=*************,corr");
}
