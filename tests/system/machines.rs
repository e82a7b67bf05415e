//! Power through a real `ipmitool` and OpenIPMI's simulator on loopback, and a mount that really hangs.

use std::net::UdpSocket;
use std::process::Command;

use rustix::process::Signal;

use crate::cluster::{Cluster, HOLD};
use crate::support::wait_until;
use crate::system;

const LAN: &str = r#"
name "bmc"
set_working_mc 0x20
startlan 1
  addr 127.0.0.1 PORT
  priv_limit admin
  allowed_auths_admin md5
  guid 00112233445566778899aabbccddeeff
endlan
chassis_control "bash chassis"
user 2 true "duty" "s3cret-word" admin 10 md5
"#;

const BOARD: &str =
    "mc_setbmc 0x20\nmc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02\nmc_enable 0x20\n";

/// The simulator calls this with `get power` or `set power 0|1`.
const CHASSIS: &str = r#"if [ "$1" = get ]; then echo "power:$(cat power)"; else echo "$3" > power; fi"#;

#[test]
fn ipmi_switches_a_node_and_fences_it_once_it_is_off() {
    let mut cluster = Cluster::new();
    let port = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let rule = |node, password| {
        format!(
            "- {{nodes: {node}, ipmi: 127.0.0.1, port: {port}, cipher_suite: 3, user: duty, password: {password}}}\n"
        )
    };
    let site = format!("power:\n{}{}", rule("n1", "{file: password}"), rule("n3", "wrong-word"));
    let lan = LAN.replace("PORT", &port);
    for (name, text) in [
        ("lan.conf", &*lan),
        ("board.emu", BOARD),
        ("chassis", CHASSIS),
        ("power", "1"),
        ("password", "s3cret-word"),
        ("site.yaml", &site),
    ] {
        cluster.sandbox.write(name, text);
    }
    let mut simulator = Command::new("ipmi_sim");
    simulator
        .args(["-n", "-c", "lan.conf", "-f", "board.emu", "-s", "tmp"])
        .current_dir(cluster.sandbox.path(""));
    let _simulator = cluster.sandbox.start_command(simulator);
    cluster.serve(&["--site", "site.yaml", "--heartbeat", "1s", "--lost-after", "1s"]);
    cluster.add_agent("n1");
    wait_until("the controller answers", || {
        cluster.run(&["power", "status", "n1"]).stdout == "node n1 is on\n"
    });
    cluster.run(&["power", "off", "n3"]).expect_code(1).expect_stderr("Unable to establish");

    let job = cluster.submit(&[], &format!("[ -e began ] || {{ touch began; {HOLD}; }}"));
    cluster.wait_for_file("began");
    cluster.add_agent("n2");
    cluster.agents[0].signal(Signal::STOP);
    cluster.wait_for_log("node n1 is lost");
    cluster.run(&["power", "off", "n1"]).expect_code(0).expect_stdout("is off; it was fenced");
    assert_eq!(cluster.sandbox.read("power"), "0\n");
    cluster.wait_for_job(&job, "done");

    for action in ["on", "cycle"] {
        cluster.run(&["power", action, "n1"]).expect_code(0).expect_stdout("node n1 is on");
        assert_eq!(cluster.sandbox.read("power"), "1\n");
    }
    assert!(!(cluster.run(&["audit"]).stdout + &cluster.log()).contains("-word"));
}

#[test]
fn a_hung_mount_stalls_neither_the_agent_nor_the_work_that_it_runs() {
    let mut cluster = Cluster::new();
    let data = cluster.sandbox.path("data").display().to_string();
    std::fs::create_dir(&data).unwrap();
    system(&["mount", "-t", "tmpfs", "none", &data]);
    cluster.serve(&["--measure-every", "200ms"]);
    cluster.add_agent_with("n1", &["--mount", &data, "--mount-timeout", "2s"]);
    let first = cluster.submit(&[], &format!("touch began; {HOLD}"));
    cluster.wait_for_file("began");

    // A FUSE file system whose server never answers.
    let hang = "exec 3<>/dev/fuse; mount -ci -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 none \"$0\"
                exec sleep 600";
    let mut server = Command::new("bash");
    server.args(["-ec", hang, &data]);
    let server = cluster.sandbox.start_command(server);
    cluster.wait_for_log("does not answer");
    let second = cluster.submit(&[], "true");
    cluster.release();
    cluster.wait_for_job(&first, "done");
    assert_eq!(cluster.json(&["nodes"])["nodes"][0]["mounts"][0]["state"], "hung");
    assert_eq!(cluster.job(&second)["state"], "waiting");

    drop(server);
    system(&["umount", "-cl", &data]);
    cluster.wait_for_job(&second, "done");
    system(&["umount", "-cl", &data]);
}
