//! A scheduler and a node in two network namespaces, and the cable between them pulled out.

use std::process::Command;

use crate::cluster::{Cluster, HOLD};
use crate::support::wait_until;
use crate::system;

const ADDRESS: &str = "192.0.2.1:7400";

/// Two namespaces that reach each other and nothing else: the scheduler's, and the far node's.
struct Network([String; 2]);

impl Network {
    fn new(test: &str) -> Network {
        let network =
            Network(["near", "far"].map(|side| format!("isotach-{}-{test}-{side}", std::process::id())));
        let [near, far] = &network.0;
        network.0.iter().for_each(|name| system(&["ip", "netns", "add", name]));
        system(&[
            "ip", "-n", near, "link", "add", "cable", "type", "veth", "peer", "name", "cable", "netns", far,
        ]);
        for (name, address) in [(near, "192.0.2.1/24"), (far, "192.0.2.2/24")] {
            system(&["ip", "-n", name, "address", "add", address, "dev", "cable"]);
            system(&["ip", "-n", name, "link", "set", "cable", "up"]);
        }
        network
    }

    fn set_cable(&self, state: &str) {
        system(&["ip", "-n", &self.0[1], "link", "set", "cable", state]);
    }

    fn isotach(&self, side: usize, cluster: &Cluster, args: &[&str]) -> Command {
        let mut command = Command::new("nsenter");
        command
            .arg(format!("--net=/run/netns/{}", self.0[side]))
            .arg(env!("CARGO_BIN_EXE_isotach"))
            .args(args);
        command.current_dir(cluster.sandbox.path(""));
        command
    }

    /// The job's first try runs on `far`, which is then cut off, and `near` is idle. A try that finds another
    /// one running fails.
    fn cut_under_a_job(&self, options: &[&str]) -> (Cluster, String) {
        let mut cluster = Cluster::new();
        let serve = ["serve", "--state", "state", "--cluster", ADDRESS, "--heartbeat", "1s"];
        cluster.serve_with(self.isotach(0, &cluster, &[&serve, options].concat()));
        let invited = cluster.json(&["cluster", "invite", "far", "--address", ADDRESS]);
        let mut agent = self.isotach(1, &cluster, &["agent", "--spool", "far", "--cores", "1"]);
        agent.env("ISOTACH_JOIN", invited["invitation"].as_str().unwrap());
        cluster.agents.push(cluster.sandbox.start_command(agent));
        cluster.wait_for_log("node far joined");

        let work = format!("echo $ISOTACH_HOSTS >> runs; [ $ISOTACH_TRY != 1 ] || {HOLD}; touch ended");
        let job = cluster.submit(&[], &format!("exec 9> output; flock -n 9 || exit 1; {work}"));
        cluster.wait_for_file("runs");
        cluster.add_agent("near");
        self.set_cable("down");
        (cluster, job)
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.0.iter().for_each(|name| system(&["ip", "netns", "delete", name]));
    }
}

#[test]
fn work_beyond_a_partition_ends_there_and_is_heard_of_when_it_heals() {
    let network = Network::new("heals");
    let (cluster, job) = network.cut_under_a_job(&["--lost-after", "1s"]);
    cluster.wait_for_log("node far is lost");
    cluster.release();
    cluster.wait_for_file("ended");
    assert_eq!(cluster.job(&job)["state"], "running");
    network.set_cable("up");
    cluster.wait_for_job(&job, "done");
    assert_eq!(cluster.sandbox.read("runs"), "far\n");
}

#[test]
fn under_a_lease_it_dies_there_before_it_starts_here() {
    let network = Network::new("lease");
    let (cluster, job) = network.cut_under_a_job(&["--lease", "8s"]);
    cluster.wait_for_job(&job, "done");
    network.set_cable("up");
    wait_until("far is back", || cluster.json(&["nodes"])["nodes"][0]["state"] == "idle");
    assert_eq!(
        (&*cluster.sandbox.read("runs"), &cluster.job(&job)["state"]),
        ("far\nnear\n", &"done".into())
    );
}
