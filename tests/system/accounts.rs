//! Real Unix users on one host. These need root, and use two accounts that every Linux has.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::api_client::ApiClient;
use crate::cluster::{Cluster, HOLD};
use crate::support::{Background, Finished, drop_inherited_settings, wait_until};

const ONE: &str = "daemon";
const OTHER: &str = "nobody";

fn id(option: &str, user: &str) -> u32 {
    let output = Command::new("id").args([option, user]).output().unwrap();
    String::from_utf8_lossy(&output.stdout).trim().parse().unwrap()
}

/// In a folder that is like `/tmp`, with a copy of the program that all can run.
fn shared_host() -> Cluster {
    assert!(rustix::process::geteuid().is_root(), "this test needs root");
    let cluster = Cluster::new();
    fs::set_permissions(cluster.sandbox.path(""), Permissions::from_mode(0o1777)).unwrap();
    let copied = Command::new("cp").arg(env!("CARGO_BIN_EXE_isotach")).arg(cluster.sandbox.path("")).status();
    assert!(copied.unwrap().success());
    cluster
}

fn command(cluster: &Cluster, user: &str, program: &str, args: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(args).uid(id("-u", user)).gid(id("-g", user)).current_dir(cluster.sandbox.path(""));
    drop_inherited_settings(&mut command).env("ISOTACH_STATE", cluster.sandbox.path("state"));
    command
}

fn start(cluster: &Cluster, user: &str, args: &[&str]) -> Background {
    cluster.sandbox.start_command(command(cluster, user, "./isotach", args))
}

fn run(cluster: &Cluster, user: &str, args: &[&str]) -> Finished {
    start(cluster, user, args).wait()
}

fn serve(cluster: &mut Cluster, user: &str, args: &[&str]) {
    cluster.serve_with(command(cluster, user, "./isotach", &[&["serve"], args].concat()));
}

#[test]
fn root_cannot_restore_into_a_folder_whose_owner_could_not_then_serve_it() {
    let mut cluster = shared_host();
    serve(&mut cluster, ONE, &[]);
    run(&cluster, ONE, &["backup", "vault"]).expect_code(0);
    fs::create_dir(cluster.sandbox.path("spare")).unwrap();
    chown(cluster.sandbox.path("spare"), Some(id("-u", ONE)), None).unwrap();
    let restore = ["restore", "vault", "--state", "spare"];
    run(&cluster, "root", &restore).expect_code(1).expect_stderr("run this as that user");
    run(&cluster, ONE, &restore).expect_code(0);
}

#[test]
fn two_users_cannot_read_or_cancel_each_others_work() {
    let mut cluster = shared_host();
    serve(&mut cluster, "root", &["--cores", "2"]);
    cluster
        .sandbox
        .write("job.sh", format!("echo private $(id -un) $(id -G) > /dev/stderr; touch began; {HOLD}"));
    run(&cluster, ONE, &["submit", "job.sh"]).expect_code(1).expect_stderr("users set daemon researcher");
    run(&cluster, ONE, &["users", "set", ONE, "researcher"]).expect_code(1);
    cluster.run(&["users", "default", "researcher"]).expect_code(0);
    run(&cluster, ONE, &["submit", "job.sh"]).expect_code(0);
    cluster.wait_for_file("began");

    run(&cluster, ONE, &["logs", "1"]).expect_stdout(&format!("private {ONE} {}\n", id("-g", ONE)));
    let attempt = cluster.job("1")["attempt"]["id"].as_str().unwrap().to_owned();
    for args in [["logs", "1"], ["logs", &attempt], ["jobs", "1"], ["cancel", "1"]] {
        run(&cluster, OTHER, &args).expect_code(1).expect_stderr("another user's");
    }
    assert_eq!(run(&cluster, OTHER, &["jobs", "--all", "--json"]).json()["jobs"], serde_json::json!([]));
    let files =
        Command::new("find").arg(cluster.sandbox.path("state")).args(["-type", "f"]).output().unwrap();
    for file in String::from_utf8_lossy(&files.stdout).lines() {
        assert!(!command(&cluster, OTHER, "test", &["-r", file]).status().unwrap().success(), "{file}");
    }
    run(&cluster, ONE, &["cancel", "1"]).expect_code(0);
    cluster.wait_for_job("1", "cancelled");
}

#[test]
fn a_jobs_files_are_written_and_read_with_only_its_owners_rights() {
    let mut cluster = shared_host();
    serve(&mut cluster, "root", &["--cores", "1", "--listen", "127.0.0.1:0"]);
    cluster.run(&["users", "set", ONE, "researcher"]).expect_code(0);
    let private = cluster.sandbox.write("private", "sesame");
    fs::set_permissions(&private, Permissions::from_mode(0o600)).unwrap();
    cluster
        .sandbox
        .write("job.sh", "#SBATCH -D run -o logs/%j\necho said; printf hi > own; ln -s ../private link");
    run(&cluster, ONE, &["submit", "--wait", "job.sh"]).expect_code(0);
    for path in ["run", "run/logs", "run/logs/1"] {
        let owner = cluster.sandbox.path(path).metadata().unwrap().uid();
        assert_eq!(owner, id("-u", ONE), "{path}");
    }
    run(&cluster, ONE, &["logs", "1"]).expect_stdout("said");

    let token = cluster.json(&["tokens", "create", "--user", ONE]);
    let api = ApiClient::of(&cluster, "viewer").with_token(token["token"].as_str().unwrap());
    let files = api.get("/jobs/1/files")["files"].take();
    assert_eq!(Vec::from_iter(files.as_array().unwrap().iter().map(|it| &it["path"])), ["logs/1", "own"]);
    assert_eq!(api.get("/jobs/1/file?path=own")["data"], "aGk=");
    assert!(api.text("GET /api/v1/jobs/1/file?path=link", "", "").1.contains("Permission denied"));

    run(&cluster, ONE, &["submit", "--wait", "--output", "private", "--", "echo"]).expect_code(1);
    assert!(!run(&cluster, ONE, &["logs", "2"]).stdout.contains("sesame"));
    assert_eq!(cluster.sandbox.read("private"), "sesame");
}

#[test]
fn an_agent_that_is_not_root_takes_only_its_own_users_work() {
    let mut cluster = shared_host();
    serve(&mut cluster, ONE, &[]);
    cluster.run(&["users", "default", "researcher"]).expect_code(0);
    run(&cluster, OTHER, &["submit", "--", "true"]).expect_code(0);
    let _own = start(&cluster, ONE, &["agent", "--name", "own"]);
    cluster.wait_for_log("node own joined");
    run(&cluster, ONE, &["submit", "--", "true"]).expect_code(0);
    cluster.wait_for_job("2", "done");

    run(&cluster, OTHER, &["jobs"]).expect_stdout("too few nodes can run work as nobody");
    run(&cluster, OTHER, &["submit", "--", "true"]).expect_code(1).expect_stderr("not root");
    let uninvited = start(&cluster, OTHER, &["agent", "--name", "uninvited", "--spool", "uninvited"]);
    wait_until("a researcher's agent is refused", || uninvited.output().contains("administrator"));
    cluster.add_agent("root");
    cluster.wait_for_job("1", "done");
}

#[test]
fn a_workflow_runs_as_its_account_or_its_author_and_never_above_its_author() {
    let mut cluster = shared_host();
    let now = isotach_server::wall_time().whole_second();
    for (name, owner, account) in [
        ("plain", "root", ""),
        ("declared", "root", "account: daemon"),
        ("authored", OTHER, ""),
        ("climbing", OTHER, "account: root"),
    ] {
        let text = format!(
            "name: {name}\n{account}\nworkdir: ../{name}\ncycles: {{every: 1h, start: {now}, end: {now}}}\n\
             tasks:\n  a: {{events: [up], run: 'isotach event up; echo $(id -un) $USER > who'}}\n"
        );
        chown(cluster.sandbox.write(&format!("flows/{name}.yaml"), text), Some(id("-u", owner)), None)
            .unwrap();
    }
    serve(&mut cluster, "root", &["flows", "--cores", "3"]);
    wait_until("three cycles are done", || cluster.log().matches("is done").count() == 3);

    let who =
        ["plain", "declared", "authored", "climbing"].map(|it| cluster.sandbox.read(&format!("{it}/who")));
    assert_eq!(who, ["root root\n", "daemon daemon\n", "nobody nobody\n", ""]);
    cluster.run(&["status"]).expect_stdout("it would run as root, but nobody can change");
}

#[test]
fn a_root_scheduler_fetches_and_probes_with_only_the_rights_of_the_workflows_account() {
    let Cluster { sandbox, .. } = &shared_host();
    let nginx = crate::servers::Server::nginx(sandbox);
    sandbox.write("www/data", "data");
    sandbox.write("roots/own", "");
    fs::set_permissions(sandbox.path("roots"), Permissions::from_mode(0o775)).unwrap();
    let keys = format!("url: 'http://127.0.0.1:{}/data', cutoff: 1h", nginx.plain);
    let workflow = format!(
        "name: w
account: {ONE}
inputs:
  allowed: {{file: in/data, {keys}}}
  forbidden: {{file: roots/data, {keys}}}
  probed: {{probe: id -un > who; id -G >> who}}
tasks:
  doomed: {{needs: forbidden, run: 'true'}}
  served: {{needs: [allowed, probed], run: 'true'}}"
    );
    sandbox.write("w.yaml", workflow);
    let run = sandbox.run(&["run", "w.yaml", "--cycle", "2026010100", "--state", "state"]);
    run.expect_code(1).expect_stdout("Permission denied");
    assert_eq!(sandbox.read("who"), format!("{ONE}\n{}\n", id("-g", ONE)));
    assert_eq!(sandbox.path("in/data").metadata().unwrap().uid(), id("-u", ONE));
    assert_eq!(fs::read_dir(sandbox.path("roots")).unwrap().count(), 1);
}

#[test]
fn root_neither_includes_nor_inspects_a_file_that_the_workflows_account_cannot_read() {
    let mut cluster = shared_host();
    let private = cluster.sandbox.write("private.yaml", "env: {KEY: sesame}");
    fs::set_permissions(&private, Permissions::from_mode(0o600)).unwrap();
    let tasks = "cycles: {every: 1s}\ntasks: {t: {run: 'true'}}";
    for (name, line) in
        [("includer", "include: ../private.yaml"), ("watcher", "inputs: {it: {file: ../private.yaml}}")]
    {
        let file =
            cluster.sandbox.write(&format!("flows/{name}.yaml"), format!("name: {name}\n{line}\n{tasks}"));
        chown(file, Some(id("-u", OTHER)), None).unwrap();
    }
    serve(&mut cluster, "root", &["flows", "--cores", "1"]);
    cluster.run(&["status"]).expect_stdout("includer.yaml has errors").expect_stdout("Permission denied");
    wait_until("the input is refused", || cluster.run(&["inputs"]).stdout.contains("Permission denied"));
}

#[test]
fn root_backs_up_and_restores_restart_files_with_only_the_rights_of_the_account() {
    let Cluster { sandbox, .. } = &shared_host();
    let workflow = format!(
        "name: w\naccount: {ONE}\ncycles: {{every: 6h}}\nrestart_files: [out/bias, roots/key]\n\
         tasks: {{t: {{run: 'mkdir out; touch out/bias'}}}}"
    );
    sandbox.write("w.yaml", workflow);
    fs::set_permissions(sandbox.write("roots/key", "sesame"), Permissions::from_mode(0o600)).unwrap();
    sandbox.run(&["run", "w.yaml", "--cycle", "2026010100", "--state", "state"]).expect_code(0);
    sandbox.run(&["backup", "vault", "--state", "state"]).expect_code(3).expect_stderr("roots/key");

    fs::remove_dir_all(sandbox.path("out")).unwrap();
    std::os::unix::fs::symlink("roots", sandbox.path("out")).unwrap();
    sandbox.run(&["restore", "vault", "--state", "spare"]).expect_code(1).expect_stderr("Permission denied");
    assert!(!sandbox.path("roots/bias").exists());
    fs::remove_file(sandbox.path("out")).unwrap();
    sandbox.run(&["restore", "vault", "--state", "spare"]).expect_code(0);
    let restored = sandbox.path("out/bias").metadata().unwrap();
    assert_eq!(restored.uid(), id("-u", ONE));
}
