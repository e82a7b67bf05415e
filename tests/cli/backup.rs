//! Backups, and carrying on from them.

use std::fs;

use rustix::process::Signal;

use crate::cluster::{Cluster, HOLD};
use crate::support::{Sandbox, wait_until};

const SUITE: &str = r#"name: flow
cycles: {every: 6h}
restart_files: ["out/{cycle-6h:%H}/restart_*", "out/{cycle-6h:%H}/bias"]
env: {HERE: "out/{cycle:%H}", BEFORE: "out/{cycle-6h:%H}"}
tasks:
  model:
    needs: model[-6h]
    run: |
      mkdir -p $HERE/bias; touch $HERE/bias/table $HERE/product
      { [ -n "$ISOTACH_COLD_START" ] || cat $BEFORE/restart_1; echo $HERE; } > $HERE/restart_1
  archive: {needs: model, run: 'test ! -e broken'}"#;

fn run_cycle(sandbox: &Sandbox, site: &str, hour: &str, code: i32) {
    let (file, state) = (format!("{site}/flow.yaml"), format!("{site}-state"));
    sandbox.run(&["run", &file, "--state", &state, "--cycle", &format!("20200101{hour}")]).expect_code(code);
}

/// With two cycles done.
fn site() -> Sandbox {
    let sandbox = Sandbox::new();
    ["main", "spare"].iter().for_each(|site| drop(sandbox.write(&format!("{site}/flow.yaml"), SUITE)));
    ["00", "06"].iter().for_each(|hour| run_cycle(&sandbox, "main", hour, 0));
    sandbox
}

const BACKUP: &[&str] = &["backup", "vault", "--state", "main-state", "--json"];
const RESTORE: &[&str] = &["restore", "vault", "--state", "spare-state", "--workflows", "spare"];

fn chunks(sandbox: &Sandbox) -> Vec<std::path::PathBuf> {
    let within = |folder| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    within(sandbox.path("vault/chunks")).flat_map(within).collect()
}

#[test]
fn a_host_with_only_the_backup_resumes_warm_and_redoes_the_unfinished_cycle() {
    let sandbox = site();
    sandbox.write("main/broken", "");
    run_cycle(&sandbox, "main", "12", 1);
    sandbox.write("main-state/site/key", "kept");
    assert_eq!(sandbox.run(BACKUP).expect_code(0).json()["files"], 3);
    fs::remove_dir_all(sandbox.path("main")).unwrap();

    sandbox.run(&RESTORE[..4]).expect_code(1).expect_stderr("--workflows");
    sandbox.run(&[RESTORE, &["--new-cluster"]].concat()).expect_code(0).expect_stdout("will begin again");
    assert_eq!(sandbox.read("spare-state/site/key"), "kept");
    assert!(
        sandbox.path("spare/out/06/bias/table").exists() && !sandbox.path("spare/out/06/product").exists()
    );
    ["12", "18"].iter().for_each(|hour| run_cycle(&sandbox, "spare", hour, 0));
    assert_eq!(sandbox.read("spare/out/18/restart_1"), "out/00\nout/06\nout/12\nout/18\n");
}

#[test]
fn a_backup_writes_only_what_has_changed_and_old_ones_go_with_their_data() {
    let sandbox = site();
    sandbox.write("main/out/06/restart_2", vec![7; 1 << 20]);
    let written =
        || sandbox.run(&[BACKUP, &["--keep", "2"]].concat()).expect_code(0).json()["bytes_written"].as_u64();
    assert!(written() > Some(1 << 20));
    assert!(written() < Some(10_000));
    run_cycle(&sandbox, "main", "12", 0);
    written();
    written();
    let listed = sandbox.run(&["backup", "vault", "--verify", "--json"]).expect_code(0).json();
    assert_eq!((&listed["backups"][0]["name"], &listed["backups"][1]["name"]), (&"3".into(), &"4".into()));
    assert!(chunks(&sandbox).iter().all(|chunk| chunk.metadata().unwrap().len() < 1 << 20));
}

#[test]
fn a_damaged_backup_is_found_out_and_restores_nothing() {
    let sandbox = site();
    sandbox.run(BACKUP).expect_code(0);
    for file in chunks(&sandbox).into_iter().chain([sandbox.path("vault/backups/1.json")]) {
        let sound = fs::read(&file).unwrap();
        let mut damaged = sound.clone();
        damaged[sound.len() / 2] ^= 1;
        fs::write(&file, damaged).unwrap();
        sandbox.run(&["backup", "vault", "--verify"]).expect_code(1).expect_stderr("is damaged");
        sandbox.run(RESTORE).expect_code(1).expect_stderr("backup 1 is not sound");
        assert!(!sandbox.path("spare-state/isotach.db").exists() && !sandbox.path("spare/out").exists());
        fs::write(&file, sound).unwrap();
    }
}

#[test]
fn a_vault_that_cannot_be_read_is_not_called_empty() {
    let sandbox = Sandbox::new();
    let verify = || sandbox.run(&["backup", "vault", "--verify"]).expect_code(1);
    verify().expect_stderr("vault holds no backups");
    // A link to itself stops root too, which a mode would not.
    std::os::unix::fs::symlink("vault", sandbox.path("vault")).unwrap();
    verify().expect_stderr("cannot read vault");
}

#[test]
fn a_missing_restart_file_is_named_and_the_rest_is_backed_up() {
    let sandbox = site();
    fs::remove_file(sandbox.path("main/out/06/restart_1")).unwrap();
    let taken = sandbox.run(BACKUP).expect_code(3).expect_stderr("no file is at out/06/restart_*");
    assert_eq!(taken.json()["files"], 1);
}

#[test]
fn neither_command_overwrites_what_it_did_not_make() {
    let sandbox = site();
    sandbox.run(BACKUP).expect_code(0);
    run_cycle(&sandbox, "spare", "06", 0);
    sandbox
        .run(&["backup", "vault", "--state", "spare-state"])
        .expect_code(1)
        .expect_stderr("of another state");
    sandbox
        .run(&["backup", "main-state/vault", "--state", "main-state"])
        .expect_code(1)
        .expect_stderr("another disk");
    sandbox.run(RESTORE).expect_code(1).expect_stderr("--replace");
    let restored = sandbox.run(&[RESTORE, &["--replace"]].concat()).expect_code(0);
    restored.expect_stdout("restart_1 differs").expect_stdout("the state that was there is in");
    assert_eq!(sandbox.read("spare/out/06/restart_1"), "out/06\n");

    sandbox.run(&["backup", "vault", "--state", "spare-state"]).expect_code(0);
    sandbox.run(BACKUP).expect_code(1).expect_stderr("has replaced this one");
}

#[test]
fn a_restored_scheduler_repeats_nothing_that_ran_after_the_backup() {
    let mut cluster = Cluster::of_nodes(2);
    cluster.stop(Signal::TERM);
    let tasks = format!(
        "setup: echo $ISOTACH_TASK >> runs\ntasks:
          first: {{run: 'while [ -e hold -a ! -e go ]; do sleep 0.05; done'}}
          step: {{run: 'true', each: {{n: 1..6}}, needs: first}}
          model: {{run: '{HOLD}', needs: step}}
          last: {{run: 'true', needs: model}}"
    );
    cluster.schedule_one_cycle(0, &tasks);
    cluster.serve(&["flows"]);
    cluster.wait_for_file("runs");
    let early = cluster.submit(&[], "echo early >> jobs; while [ -e hold -a ! -e go ]; do sleep 0.05; done");
    cluster.run(&["backup", "vault"]).expect_code(0);

    cluster.sandbox.write("go", "");
    cluster.wait_for_job(&early, "done");
    wait_until("the model runs", || cluster.sandbox.read("runs").contains("model"));
    // Its answer follows a sync, after which the nodes are told to forget all that has ended.
    let late = cluster.submit(&[], "true");
    cluster.wait_for_job(&late, "done");
    cluster.stop(Signal::KILL);

    cluster.run(&["restore", "vault", "--replace"]).expect_code(0).expect_stdout("n1,n2");
    cluster.serve(&["flows"]);
    cluster.release();
    cluster.wait_for_cycle_done();
    cluster.wait_for_job(&early, "done");
    assert_eq!(
        (cluster.sandbox.read("runs").lines().count(), &*cluster.sandbox.read("jobs")),
        (9, "early\n")
    );
    assert_eq!(cluster.submit(&[], "true"), "1000000", "the number {late} is not given out again");
}

#[test]
fn agents_find_the_spare_and_will_not_go_back_to_the_old_scheduler() {
    let ports = [(); 2].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let [old, spare] = ports.map(|port| port.local_addr().unwrap().to_string());
    let mut cluster = Cluster::new();
    let tasks = format!("model: {{run: '{HOLD}'}}, post: {{run: 'true', needs: model}}");
    cluster.schedule_one_cycle(0, &format!("setup: echo $ISOTACH_TASK >> runs\ntasks: {{{tasks}}}"));
    let serve_old = ["serve", "flows", "--state", "old", "--cluster", &old];
    cluster.serve_with(cluster.command(&serve_old));
    let invited =
        cluster.json(&["cluster", "invite", "n1", "--state", "old", "--address", &format!("{old},{spare}")]);
    let mut agent = cluster.sandbox.command(&["agent", "--spool", "n1"]);
    agent.env("ISOTACH_JOIN", invited["invitation"].as_str().unwrap());
    cluster.agents.push(cluster.sandbox.start_command(agent));
    cluster.wait_for_file("runs");
    cluster.run(&["backup", "vault", "--state", "old"]).expect_code(0);
    cluster.stop(Signal::KILL);

    cluster.run(&["restore", "vault"]).expect_code(0);
    cluster.serve(&["flows", "--cluster", &spare]);
    cluster.wait_for_log("node n1 joined");
    cluster.release();
    cluster.wait_for_log("is done");
    cluster.stop(Signal::KILL);

    // It starts later than the spare did, is the only one there is, and believes that `post` has yet to run.
    cluster.serve_with(cluster.command(&serve_old));
    cluster.wait_for_log("has replaced this one");
    assert_eq!(cluster.sandbox.read("runs"), "model\npost\n");
}
