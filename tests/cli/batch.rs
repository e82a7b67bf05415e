//! Batch scripts, arrays, dependencies and templates, through the real scheduler and agents.

use rustix::process::Signal;

use crate::cluster::{Cluster, HOLD};
use crate::support::wait_until;

#[test]
fn a_slurm_script_runs_unchanged_and_writes_where_it_says() {
    let cluster = Cluster::of_nodes(2);
    cluster.sandbox.write(
        "job.sh",
        "#!/bin/bash\r\n#SBATCH --partition=compute --qos=normal --account=x\r\n#SBATCH -J model -n 3 -t 5\r\n\
         #SBATCH --output=logs/%x-%3j.out -e err\r\n\
         echo $SLURM_JOB_ID $SLURM_NTASKS $SLURM_TASKS_PER_NODE $SLURM_JOB_NODELIST $ISOTACH_TASKS_PER_NODE\r\n\
         echo trouble >&2\r\n",
    );
    let submitted = cluster.run(&["submit", "job.sh", "--follow"]).expect_code(0);
    let submitted = submitted
        .expect_stderr("job.sh:2: `--qos=normal` is ignored")
        .expect_stderr("no pool named `compute`");
    assert_eq!(submitted.stdout, "1 3 2,1 n1,n2 2\n");
    assert_eq!(cluster.sandbox.read("logs/model-001.out"), submitted.stdout);
    assert_eq!(cluster.run(&["logs", "1", "--errors"]).stdout, "trouble\n");
    cluster.run(&["jobs", "1"]).expect_stdout("logs/model-001.out").expect_stdout("5m");

    cluster
        .run(&["submit", "job.sh", "--tasks", "5"])
        .expect_code(1)
        .expect_stderr("would fit is 2 cores on each of 2 nodes");
    cluster.run(&["submit", "job.sh", "--output", "job.sh/out", "--wait"]).expect_code(1);
    cluster.run(&["logs", "2"]).expect_stdout("cannot open job.sh/out");
}

#[test]
fn a_login_shell_whose_profile_sets_the_path_afresh_still_finds_our_commands() {
    let cluster = Cluster::of_nodes(1);
    cluster.sandbox.write("home/.bash_profile", "PATH=/usr/bin:/bin; module() { echo \"$@\"; }");
    cluster.sandbox.write(
        "job.sh",
        "#!/bin/bash -l\n\n#SBATCH -t 5\nmain() { module \"$1\"; command -v isotach srun; exit 3; }\n\
         (return 0 2>/dev/null) || main \"$@\"\n",
    );
    let mut submit = cluster.command(&["submit", "--follow", "job.sh", "a b"]);
    submit.env("HOME", cluster.sandbox.path("home"));
    let ended = cluster.sandbox.start_command(submit).wait().expect_output("status 3");
    ended.expect_stdout("a b\n").expect_stdout("/bin/isotach\n").expect_stdout("/stand-ins/srun\n");
}

#[test]
fn tasks_follow_a_change_of_nodes_unless_their_number_was_given() {
    let cluster = Cluster::of_nodes(3);
    for (size, tasks) in [("-N 2 --ntasks-per-node=2", "6"), ("-N 2 -n 4", "4")] {
        cluster.sandbox.write("job.sh", format!("#SBATCH {size}\necho $SLURM_NTASKS"));
        let id = cluster.json(&["submit", "--hold", "job.sh"])["id"].to_string();
        cluster.run(&["change", &id, "--nodes", "3"]).expect_code(0);
        cluster.run(&["jobs", &id]).expect_stdout(&format!("{tasks}, up to 2 on a node"));
        cluster.run(&["kill", &id]).expect_code(2).expect_stderr(&format!("isotach cancel {id}"));
        cluster.run(&["release", &id]).expect_code(0);
        assert_eq!(cluster.log_of_ended(&id, "done").trim(), tasks);
    }
}

#[test]
fn a_refusal_that_quotes_a_very_long_name_still_arrives() {
    let cluster = Cluster::of_nodes(1);
    let id = cluster.submit(&["--hold"], "true");
    cluster.run(&["change", &id, "--pool", &"é%".repeat(3000)]).expect_code(1).expect_stderr("no pool named");
}

#[test]
fn a_pbs_array_gets_its_node_file_and_its_own_outputs() {
    let cluster = Cluster::of_nodes(2);
    cluster.sandbox.write(
        "job.pbs",
        "#PBS -N post\n#PBS -j oe\n#PBS -S /bin/sh\n#PBS -J 1-3:2\n#PBS -v COLOUR=red\n\
         #PBS -l place=vscatter,select=2:ncpus=2:mpiprocs=2:ompthreads=1\n\
         echo $PBS_ARRAY_INDEX $COLOUR $OMP_NUM_THREADS $(cat \"$PBS_NODEFILE\") ${ISOTACH_STATE-none} >&2\n",
    );
    cluster.run(&["submit", "job.pbs"]).expect_stdout("an array of 2 elements");
    cluster.run(&["wait", "1"]).expect_code(0).expect_stdout("2 done");
    assert_eq!(cluster.sandbox.read("post.o1.3"), "3 red 1 n1 n1 n2 n2 none\n");
    cluster.run(&["logs", "1_1"]).expect_stdout("1 red");
    cluster.run(&["stats", "1"]).expect_code(1).expect_stderr("is an array");
}

#[test]
fn a_script_is_warned_before_its_time_limit() {
    let cluster = Cluster::of_nodes(1);
    cluster
        .sandbox
        .write("job.sh", format!("#SBATCH -t 10 --signal=B:USR1@595\ntrap 'exit 0' USR1\n{HOLD}\nexit 1"));
    cluster.run(&["submit", "job.sh", "--wait"]).expect_code(0);
}

#[test]
fn holds_dependencies_arrays_and_keys_survive_a_crash() {
    let mut cluster = Cluster::of_nodes(1);
    let held = ["--hold", "--idempotency-key", "k"];
    let first = cluster.submit(&held, "exit 3");
    let array = cluster.submit(&["--dependency", "afternotok:1", "--array", "1-50000%1"], HOLD);
    let stranded = cluster.submit(&["--dependency", "afterok:1"], "true");
    cluster.stop(Signal::KILL);
    cluster.serve(&[]);
    assert_eq!(cluster.submit(&held, "exit 3"), first);
    cluster
        .run(&["submit", "--idempotency-key", "k", "--", "true"])
        .expect_code(1)
        .expect_stderr("another submission");
    cluster.run(&["jobs"]).expect_stdout("is held").expect_stdout("50000 waiting; waits for job 1 to fail");

    cluster.run(&["change", &first, "--time", "2m"]).expect_code(0);
    cluster.run(&["cancel", "2_1", "2_40000"]).expect_code(0);
    cluster.run(&["release", &first]).expect_stdout("released job 1");
    cluster.run(&["wait", &stranded]).expect_code(1).expect_stdout("it needed job 1 to succeed");
    cluster.wait_for_job("2_2", "running");
    assert_eq!(cluster.job("2_3")["state"], "waiting");
    assert_eq!(cluster.job(&first)["time_limit_s"], 120.0);

    cluster.run(&["cancel", &array]).expect_code(0);
    cluster.run(&["wait", &array, "2_49999"]).expect_stdout("job 2: cancelled (50000 failed or cancelled)");
    cluster.run(&["submit", "--dependency", "afterany:1:2_77", "--wait", "--", "true"]).expect_code(0);
    cluster
        .run(&["submit", "--dependency", "afterok:999999", "--", "true"])
        .expect_code(1)
        .expect_stderr("no job");
}

#[test]
fn a_submission_says_when_it_will_start_and_gaps_what_would_at_once() {
    let cluster = Cluster::of_nodes(1);
    cluster.run(&["book", "add", "patch", "--all", "--start", "+30m", "--length", "1h"]).expect_code(0);
    wait_until("the gap ends at the booking", || {
        cluster.run(&["gaps"]).stdout.contains("--nodes 1 --time 2")
    });
    cluster
        .run(&["submit", "--time", "1h", "--", "true"])
        .expect_stdout("expected to start at about")
        .expect_stdout("in 1h");
    assert_eq!(cluster.job("1")["position"], 1);
}

#[test]
fn a_templates_values_stay_data() {
    let mut cluster = Cluster::new();
    cluster
        .sandbox
        .write("apps/say.yaml", "parameters: {text: {type: text}}\nrun: printf %s \"$text\" > said\n");
    cluster.sandbox.write("apps/broken.yaml", "run: x\nparameters: {n: {type: integr}}\n");
    cluster.serve(&["--templates", "apps", "--cores", "1"]);
    cluster.run(&["templates"]).expect_code(1).expect_stdout("say").expect_stderr("broken.yaml:2");
    assert_eq!(cluster.run(&["templates", "say"]).expect_code(0).stderr, "");
    cluster.run(&["templates", "broken"]).expect_code(1).expect_stderr("`broken` does not load");
    let text = "$(touch oops); `touch oops` \"\n#SBATCH -N 9";
    cluster.run(&["submit", "--wait", "--template", "say", &format!("text={text}")]).expect_code(0);
    assert_eq!((&*cluster.sandbox.read("said"), cluster.sandbox.path("oops").exists()), (text, false));
    cluster.run(&["submit", "--template", "sya"]).expect_code(1).expect_stderr("did you mean `say`");
}

#[test]
fn only_its_owner_lists_and_reads_a_jobs_files() {
    let mut cluster = Cluster::new();
    cluster.serve(&["--listen", "127.0.0.1:0", "--cores", "1"]);
    let api = crate::api_client::ApiClient::of(&cluster, "administrator");
    let options = ["--wait", "--chdir", "run", "--output", "../%j.log"];
    let id = cluster.submit(&options, "mkdir a; printf hi > a/b; mkfifo pipe; touch -d 2001-01-01 old");
    let files = api.get(&format!("/jobs/{id}/files"))["files"].take();
    assert_eq!(Vec::from_iter(files.as_array().unwrap().iter().map(|it| &it["path"])), ["../1.log", "a/b"]);
    assert_eq!(api.get("/jobs/1/file?path=a/b")["data"], "aGk=");
    for (path, status) in [("../1.log", 200), ("../hold", 403), ("pipe", 404)] {
        assert_eq!(api.text(&format!("GET /api/v1/jobs/1/file?path={path}"), "", "").0, status, "{path}");
    }
    cluster.run(&["users", "set", "other", "operator"]).expect_code(0);
    let token = cluster.json(&["tokens", "create", "--user", "other"]);
    assert_eq!(
        api.with_token(token["token"].as_str().unwrap()).text("GET /api/v1/jobs/1/files", "", "").0,
        403
    );
}
