//! `isotach demo`, as a newcomer meets it.

use std::fs;

use rustix::process::Signal;

use crate::support::{Background, Sandbox, wait_until};

/// The `--state` of the `status` command that the demo offers.
fn offered_state(demo: &Background) -> String {
    wait_until("the demo has introduced itself", || demo.output().contains("status --state "));
    demo.output().split("status --state ").nth(1).unwrap().lines().next().unwrap().to_owned()
}

/// Whatever the demo starts inherits the sandbox's `TMPDIR`.
#[track_caller]
fn expect_nothing_left(sandbox: &Sandbox) {
    let mark = format!("TMPDIR={}", sandbox.path("tmp").display());
    let left: Vec<_> = (fs::read_dir("/proc").unwrap().flatten())
        .filter(|process| {
            let environment = fs::read(process.path().join("environ")).unwrap_or_default();
            String::from_utf8_lossy(&environment).contains(&mark)
        })
        .map(|process| fs::read_to_string(process.path().join("cmdline")))
        .collect();
    assert!(left.is_empty(), "still running: {left:?}");
    assert_eq!(fs::read_dir(sandbox.path("tmp")).unwrap().count(), 0);
}

#[test]
fn the_demo_shows_all_five_things_and_leaves_nothing_behind() {
    let sandbox = Sandbox::new();
    let demo = sandbox.start(&["demo"]);
    sandbox.run(&["status", "--state", &offered_state(&demo)]).expect_code(0).expect_stdout("lorenz96/");
    wait_until("the second cycle opens", || demo.output().contains("cycle 2 opened"));

    let mut told = demo.wait().expect_code(0);
    for idea in ["RESERVATION.", "BACKFILL.", "EVICTION.", "LATE DATA.", "DEADLINE MET.", "What you saw"] {
        told = told.expect_stdout(idea);
    }
    assert!(!told.stdout.contains(['\x1b', '\r']), "a pipe gets plain lines");
    assert_eq!(told.stderr, "");
    expect_nothing_left(&sandbox);
}

#[test]
fn an_interrupted_demo_stops_its_jobs_and_tells_only_what_it_showed() {
    for (signal, code) in [(Signal::INT, 130), (Signal::HUP, 129)] {
        let sandbox = Sandbox::new();
        let demo = sandbox.start(&["demo"]);
        wait_until("research runs", || demo.output().contains("(climate-run) started"));
        demo.signal(signal);
        demo.wait().expect_code(code).expect_stdout("not seen");
        expect_nothing_left(&sandbox);
    }
}
