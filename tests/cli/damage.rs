//! A state that has been damaged on disk.

use rustix::process::Signal;

use crate::cluster::{Cluster, HOLD};
use crate::support::Sandbox;

#[test]
fn a_damaged_record_stops_a_start_and_a_backup_until_a_repair_has_named_it() {
    let mut cluster = Cluster::of_nodes(1);
    let running = cluster.submit(&["--cores", "2"], &format!("echo began >> marks; {HOLD}"));
    cluster.wait_for_file("marks");
    let (lost, kept) = (cluster.submit(&["--name", "unlucky"], "true"), cluster.submit(&[], "true"));
    cluster.run(&["repair", "--check"]).expect_code(0).expect_stdout("sound");
    cluster.run(&["repair"]).expect_code(1).expect_stderr("another scheduler");
    cluster.stop(Signal::TERM);
    let db = rusqlite::Connection::open(cluster.sandbox.path("state/isotach.db")).unwrap();
    db.execute("UPDATE jobs SET record = replace(record, 'unlucky\"', 'unlucky#')", []).unwrap();
    drop(db);

    cluster
        .run(&["serve"])
        .expect_code(1)
        .expect_stderr("is damaged")
        .expect_stderr("isotach repair --state");
    cluster.run(&["backup", "vault"]).expect_code(1).expect_stderr("no backup was made");
    cluster.run(&["repair", "--check"]).expect_code(1);
    cluster.run(&["repair"]).expect_code(0).expect_stdout(&format!("lost jobs: the record of {lost}\n"));

    cluster.serve(&[]);
    cluster.release();
    [running, kept].iter().for_each(|job| cluster.wait_for_job(job, "done"));
    assert_eq!(cluster.sandbox.read("marks"), "began\n");
}

#[test]
fn a_database_whose_tables_are_yet_to_be_made_is_no_state() {
    let sandbox = Sandbox::new();
    sandbox.write("state/isotach.db", "");
    sandbox.run(&["status", "--state", "state"]).expect_code(1).expect_stderr("holds no scheduler's state");
}
