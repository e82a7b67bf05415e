//! Steps of the system clock, as the scheduler alone sees them, through libfaketime.

use std::fs;

use rustix::process::Signal;

use crate::cluster::Cluster;
use crate::support::wait_until;

fn serve(cluster: &mut Cluster) {
    let mut command = cluster.command(&["serve", "flows"]);
    command.env("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1");
    command.env("FAKETIME_TIMESTAMP_FILE", cluster.sandbox.path("offset"));
    command.envs([("FAKETIME_NO_CACHE", "1"), ("FAKETIME_DONT_FAKE_MONOTONIC", "1")]);
    cluster.serve_with(command);
}

fn set_clock(cluster: &Cluster, hours_ahead: i32) {
    let draft = cluster.sandbox.write("offset.draft", format!("{hours_ahead:+}h\n"));
    fs::rename(draft, cluster.sandbox.path("offset")).unwrap();
}

/// Asking also wakes the scheduler, which would otherwise take some seconds to look at the clock.
fn wait_for(cluster: &Cluster, what: &str, holds: impl Fn() -> bool) {
    wait_until(what, || cluster.run(&["nodes"]).code == Some(0) && holds());
}

#[test]
fn steps_of_the_clock_either_way_neither_repeat_nor_lose_a_cycle() {
    let mut cluster = Cluster::new();
    let start = isotach_server::wall_time().whole_second();
    let tasks = "tasks: {model: {run: 'echo $ISOTACH_CYCLE >> runs', needs: 'model[-1h]'}}";
    let flow = format!("name: flow\nworkdir: ..\ncycles: {{every: 1h, start: {start}}}\n{tasks}");
    cluster.sandbox.write("flows/flow.yaml", flow);
    let cycles =
        |count| (0..count).map(|hour| format!("{}\n", start + isotach_workflow::Span::HOUR * hour)).collect();
    let expect_cycles = |cluster: &Cluster, count: i64| {
        wait_for(cluster, "the cycles have run", || {
            cluster.sandbox.read("runs").lines().count() >= count as usize
        });
        let expected: String = cycles(count);
        assert_eq!(cluster.sandbox.read("runs"), expected);
    };
    set_clock(&cluster, 0);
    serve(&mut cluster);
    cluster.add_agent("n1");
    expect_cycles(&cluster, 1);

    set_clock(&cluster, 3);
    expect_cycles(&cluster, 4);
    set_clock(&cluster, 1);
    wait_for(&cluster, "the step is noticed", || cluster.log().contains("has stepped back"));
    cluster.wait_for_job(&cluster.submit(&[], "true"), "done");
    set_clock(&cluster, 4);
    expect_cycles(&cluster, 5);

    cluster.stop(Signal::KILL);
    set_clock(&cluster, -2);
    serve(&mut cluster);
    cluster.wait_for_job(&cluster.submit(&[], "true"), "done");
    set_clock(&cluster, 6);
    expect_cycles(&cluster, 7);
}
