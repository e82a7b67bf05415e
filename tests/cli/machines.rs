//! Readings of nodes and attempts, shared file systems, and power through a site's own command.

use std::os::unix::fs::symlink;

use rustix::process::Signal;
use serde_json::Value;

use crate::cluster::{Cluster, HOLD};
use crate::support::wait_until;

fn measured_node(options: &[&str]) -> Cluster {
    let mut cluster = Cluster::new();
    cluster.serve(&["--measure-every", "100ms"]);
    cluster.add_agent_with("n1", &[&["--cores", "2"], options].concat());
    cluster
}

#[test]
fn a_jobs_cpu_and_memory_are_measured_with_and_without_cgroups_and_kept_after_it_ends() {
    for options in [&[][..], &["--no-cgroups"]] {
        let mut cluster = measured_node(options);
        // The memory is a grandchild's, which has left the session.
        let hoard = format!("(head -c 60M /dev/zero; {HOLD}) | tail > /dev/null");
        let script = format!("setsid -f bash -c '{hoard}'; while [ -e hold ]; do :; done");
        let job = cluster.submit(&["--memory", "200M"], &script);
        let stats = |cluster: &Cluster| cluster.json(&["stats", &job])["attempts"][0].take();
        wait_until("its memory and CPU show", || {
            let stats = stats(&cluster);
            stats["peak_memory_mib"].as_u64() >= Some(60) && stats["mean_cores"].as_f64() > Some(0.01)
        });
        assert_eq!(stats(&cluster)["expected_memory_mib"], 200);
        cluster.release();
        cluster.wait_for_job(&job, "done");
        cluster.stop(Signal::TERM);
        assert!((60..200).contains(&stats(&cluster)["peak_memory_mib"].as_u64().unwrap()));
        cluster.run(&["stats", &job]).expect_code(0).expect_stdout("asked for 200 MiB");
    }
}

#[test]
fn the_kernel_is_told_to_take_research_first() {
    let cluster = Cluster::of_nodes(1);
    let job = cluster.submit(&["--preemptible", "requeue"], "cat /proc/self/oom_score_adj");
    cluster.wait_for_job(&job, "done");
    cluster.run(&["logs", &job]).expect_stdout("1000");
}

#[test]
fn a_node_whose_mount_is_missing_takes_no_work_says_why_and_comes_back() {
    let cluster = measured_node(&["--mount", "data", "--mount-timeout", "4s"]);
    let data = cluster.sandbox.path("data");
    let job = cluster.submit(&[], "true");
    cluster.run(&["nodes"]).expect_stdout(&format!("unfit: {} does not exist", data.display()));
    cluster.run(&["why", &job]).expect_stdout("node n1 takes no work");
    wait_until("an alarm is raised", || cluster.json(&["alarms"])["alarms"][0]["kind"] == "mount_failing");

    std::fs::create_dir(&data).unwrap();
    cluster.wait_for_log("is not mounted");
    assert_eq!(cluster.job(&job)["state"], "waiting");

    std::fs::remove_dir(&data).unwrap();
    symlink("/dev/shm", &data).unwrap();
    cluster.wait_for_job(&job, "done");
    let shown = cluster.json(&["nodes", "n1"]);
    assert!(shown["node"]["mounts"][0]["size_mib"].as_u64() > Some(0));
    assert!(shown["node"]["measured"]["memory_total_mib"].as_u64() > Some(0));
    assert_eq!(shown["history"]["mounts"][0]["points"][0]["free_percent"], Value::Null);
    cluster.run(&["nodes", "n1"]).expect_stdout("missing or hung at x");
    cluster.run(&["nodes", "n2"]).expect_code(1).expect_stderr("there is no node named `n2`");
}

/// The file `power` is the node's state, and `broken` makes the control fail.
const SITE: &str = r#"
power:
  - nodes: n*
    password: {file: password}
    command: |
      [ ! -e broken ] || { echo "wrong password $ISOTACH_POWER_PASSWORD" >&2; exit 3; }
      if [ "$ISOTACH_POWER" = status ]; then cat power; else echo "$ISOTACH_POWER" | tee -a orders > power; fi
"#;

fn switched_node() -> Cluster {
    let mut cluster = Cluster::new();
    for (name, text) in [("site.yaml", SITE), ("power", "on"), ("password", "hunter22\n")] {
        cluster.sandbox.write(name, text);
    }
    cluster.serve(&["--site", "site.yaml", "--heartbeat", "2s"]);
    cluster.add_agent("n1");
    cluster
}

#[test]
fn a_silent_node_is_fenced_only_once_it_is_confirmed_off() {
    let mut cluster = switched_node();
    let job = cluster.submit(&[], &format!("touch began; {HOLD}"));
    cluster.wait_for_file("began");
    cluster.run(&["power", "off", "n1"]).expect_code(1).expect_stderr("runs 1 attempt");
    cluster.agents.clear();
    cluster.wait_for_log("node n1 is silent");

    let broken = cluster.sandbox.write("broken", "");
    cluster.run(&["power", "off", "n1"]).expect_code(1).expect_stderr("wrong password ***");
    assert_eq!(cluster.job(&job)["state"], "running");

    std::fs::remove_file(broken).unwrap();
    assert_eq!(cluster.json(&["power", "cycle", "n1", "--reason", "hung"])["fenced"], true);
    assert_eq!(
        (&*cluster.sandbox.read("orders"), &cluster.job(&job)["state"]),
        ("off\non\n", &"waiting".into())
    );
    let audit = cluster.run(&["audit"]).expect_stdout("power cycle node n1").expect_stdout("hung");
    assert!(!(audit.stdout + &cluster.log()).contains("hunter22"));
    cluster.run(&["power", "status", "n9"]).expect_code(1).expect_stderr("there is no node named");
}

#[test]
fn a_node_that_still_answers_after_its_power_is_off_is_not_fenced() {
    let cluster = switched_node();
    cluster.run(&["power", "off", "n1"]).expect_code(1).expect_stderr("not another machine's");
    assert_eq!(cluster.json(&["nodes"])["nodes"][0]["state"], "idle");
}

#[test]
fn one_controller_for_several_nodes_is_refused() {
    let cluster = Cluster::new();
    cluster.sandbox.write("site.yaml", "power: [{nodes: 'n*', ipmi: 127.0.0.1, user: a}]");
    let refused = cluster.run(&["serve", "--site", "site.yaml"]).expect_code(2);
    refused.expect_stderr("cannot share one controller").expect_stderr("this needs `password`");
}
