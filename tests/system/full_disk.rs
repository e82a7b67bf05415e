//! The state on a small file system of its own, which is then filled.

use std::fs::{self, File};
use std::path::PathBuf;

use rustix::process::Signal;

use crate::cluster::{Cluster, HOLD};
use crate::support::wait_until;
use crate::system;

struct SmallDisk(PathBuf);

impl SmallDisk {
    fn mount(at: PathBuf) -> SmallDisk {
        fs::create_dir(&at).unwrap();
        system(&["mount", "-t", "tmpfs", "-o", "size=16m,mode=0700", "isotach-test", at.to_str().unwrap()]);
        SmallDisk(at)
    }

    fn fill(&self) {
        let mut filler = File::create(self.0.join("isotach.filler")).unwrap();
        let error = std::io::copy(&mut std::io::repeat(1), &mut filler).unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
    }

    fn free(&self) {
        fs::remove_file(self.0.join("isotach.filler")).unwrap();
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        system(&["umount", "--lazy", self.0.to_str().unwrap()]);
    }
}

/// The agent's spool is on the same disk. `model` is running when it fills.
fn fill_under_a_cycle() -> (SmallDisk, Cluster) {
    let mut cluster = Cluster::new();
    let disk = SmallDisk::mount(cluster.sandbox.path("state"));
    let tasks = format!(
        "setup: echo $ISOTACH_TASK >> runs
tasks: {{model: {{run: '{HOLD}; touch ended'}}, post: {{run: 'true', needs: model}}}}"
    );
    cluster.schedule_one_cycle(0, &tasks);
    cluster.serve(&["flows"]);
    cluster.add_agent("n1");
    cluster.wait_for_file("runs");
    disk.fill();
    (disk, cluster)
}

fn expect_the_cycle_to_finish(cluster: &Cluster) {
    cluster.wait_for_cycle_done();
    assert_eq!(cluster.sandbox.read("runs"), "model\npost\n");
}

#[test]
fn a_full_disk_is_an_alarm_that_acknowledges_nothing_and_passes_when_there_is_room() {
    let (disk, mut cluster) = fill_under_a_cycle();
    cluster.release();
    cluster.wait_for_file("ended");
    cluster.wait_for_log("cannot write its state");
    assert!(cluster.json(&["status"])["alarms"].to_string().contains("full"));
    cluster.run(&["submit", "--", "touch", "refused"]).expect_code(1).expect_stderr("nothing was changed");
    cluster.run(&["backup", "vault"]).expect_code(0);
    assert_eq!(cluster.sandbox.read("runs"), "model\n");

    disk.free();
    cluster.wait_for_log("can write its state again");
    expect_the_cycle_to_finish(&cluster);
    assert!(!cluster.json(&["status"])["alarms"].to_string().contains("full"));
    cluster.wait_for_job(&cluster.submit(&[], "true"), "done");
    assert!(!cluster.sandbox.path("refused").exists());
    cluster.stop(Signal::TERM).expect_code(0);
    drop(disk);
}

#[test]
fn a_scheduler_that_dies_on_a_full_disk_loses_no_outcome() {
    let (disk, mut cluster) = fill_under_a_cycle();
    cluster.run(&["submit", "--", "true"]).expect_code(1).expect_stderr("cannot write its state");
    cluster.release();
    cluster.wait_for_file("ended");
    cluster.stop(Signal::KILL);
    // It either refuses to start or raises the alarm, by how much room its log has left.
    let successor = cluster.start(&["serve", "flows"]);
    wait_until("the next start meets the full disk", || successor.output().contains("disk is full"));
    drop(successor);

    disk.free();
    cluster.serve(&["flows"]);
    expect_the_cycle_to_finish(&cluster);
    cluster.run(&["repair", "--check"]).expect_code(0);
    drop(disk);
}

#[test]
fn a_backup_that_does_not_fit_fails_and_spoils_no_earlier_one() {
    let cluster = Cluster::of_nodes(1);
    let disk = SmallDisk::mount(cluster.sandbox.path("vault"));
    cluster.run(&["backup", "vault"]).expect_code(0);
    disk.fill();
    cluster.submit(&[], "true");
    cluster.run(&["backup", "vault", "--keep", "1"]).expect_code(1).expect_stderr("No space left");
    cluster.run(&["backup", "vault", "--verify"]).expect_code(0).expect_stdout("1 sound");
}
