//! One small suite under the real ecFlow and, imported, under Isotach.

use std::path::PathBuf;
use std::process::Command;

use crate::support::Sandbox;

const SUITE: &str = "suite s
  edit ECF_TRIES 1
  limit one 1
  task obs
    event 1 early
  task prep
    trigger obs:early
  family model
    trigger prep == complete and obs == complete
    task forecast
      meter step 0 6
    task post
      trigger forecast:step ge 3
  endfamily
  family products
    inlimit one
    trigger model == complete
    task maps
    task tables
    task off
      defstatus complete
  endfamily
  task spared
    trigger model == complete
    complete obs:early
  task last
    trigger products == complete and spared == complete
endsuite
";

/// The two tasks that report go on until the task that they release has ended.
const BODIES: [(&str, &str); 9] = [
    ("obs", "ecflow_client --event=1; await prep"),
    ("forecast", "ecflow_client --meter=step 3; await post"),
    ("prep", ""),
    ("post", ""),
    ("maps", "sleep 0.3"),
    ("tables", "sleep 0.3"),
    ("off", ""),
    ("spared", ""),
    ("last", ""),
];

const HEAD: &str = r#"#!/bin/bash
set -e
export ECF_HOST=127.0.0.1 ECF_PORT=%ECF_PORT% ECF_NAME=%ECF_NAME% ECF_PASS=%ECF_PASS% ECF_TRYNO=%ECF_TRYNO% PATH=%BIN%:$PATH
await() { until grep -q "end $1" %ORDER%; do sleep 0.05; done; }
ecflow_client --init=$$
echo start %TASK% >>%ORDER%
"#;
const TAIL: &str = "echo end %TASK% >>%ORDER%\necflow_client --complete\n";

/// The server listens on every address that it finds, so it gets a network with nothing but loopback.
const UNDER_ECFLOW: &str = r#"
ip link set lo up
export PATH=$BIN:$PATH ECF_HOME=$PWD ECF_HOST=127.0.0.1 ECF_PORT=3141
ecflow_server --ecfinterval=1 &
until ecflow_client --ping; do sleep 0.2; done
ecflow_client --restart
ecflow_client --load=s.def
ecflow_client --begin=s
until grep -q 'end last' order; do sleep 0.1; done
"#;

fn programs() -> PathBuf {
    PathBuf::from(std::env::var_os("ECFLOW_PREFIX").expect("tests/system/run sets this")).join("bin")
}

fn suite() -> Sandbox {
    let sandbox = Sandbox::new();
    let (home, order) = (sandbox.path(""), sandbox.path("order"));
    let edit = |(name, path): (&str, &PathBuf)| format!("  edit {name} '{}'\n", path.display());
    let edits = [
        ("ECF_HOME", &home),
        ("ECF_FILES", &home),
        ("ECF_INCLUDE", &home),
        ("ORDER", &order),
        ("BIN", &programs()),
    ]
    .map(edit);
    sandbox.write("s.def", SUITE.replacen('\n', &format!("\n{}", edits.concat()), 1));
    sandbox.write("head.h", HEAD);
    sandbox.write("order", "");
    for (task, body) in BODIES {
        sandbox.write(&format!("{task}.ecf"), format!("%include <head.h>\n{body}\n{TAIL}"));
    }
    sandbox
}

/// Which of the two products goes first is open, but not that they take turns.
fn order(sandbox: &Sandbox) -> String {
    sandbox.read("order").replace("maps", "product").replace("tables", "product")
}

#[test]
fn an_imported_suite_runs_in_the_order_that_ecflow_runs_it() {
    let theirs = suite();
    let mut ecflow = Command::new("unshare");
    ecflow.args(["--map-root-user", "--net", "--pid", "--kill-child", "bash", "-ec", UNDER_ECFLOW]);
    ecflow.env("BIN", programs()).current_dir(theirs.path(""));
    theirs.start_command(ecflow).wait().expect_code(0);

    let ours = suite();
    ours.run(&["import", "s.def", "--output", "out"]).expect_code(0);
    ours.run(&["run", "out/s.yaml", "--state", "state", "--cores", "4"]).expect_code(0);
    assert_eq!(order(&ours), order(&theirs));
    assert_eq!(order(&ours).lines().count(), 14);
}
