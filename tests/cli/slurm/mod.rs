//! The bridge, against commands that stand in for Slurm's and misbehave on request.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use rustix::process::Signal;

use crate::cluster::{Cluster, HOLD};
use crate::support::{Background, wait_until};

const TIMED_OUT: &str = "Batch job submission failed: Socket timed out on send/recv operation";

struct Site {
    cluster: Cluster,
}

impl Site {
    fn new() -> Site {
        let cluster = Cluster::new();
        for folder in ["slurm/bin", "slurm/jobs"] {
            fs::create_dir_all(cluster.sandbox.path(folder)).unwrap();
        }
        for name in ["sbatch", "squeue", "sinfo", "scontrol", "scancel", "sacct", "play"] {
            let mock = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/slurm/mock");
            symlink(mock, cluster.sandbox.path("slurm/bin").join(name)).unwrap();
        }
        Site { cluster }
    }

    /// A scheduler and a bridge.
    fn serving() -> (Site, Background) {
        let mut site = Site::new();
        site.cluster.serve(&[]);
        let bridge = site.bridge();
        site.cluster.wait_for_log("as the bridge to 2 nodes");
        (site, bridge)
    }

    fn start(&self, args: &[&str]) -> Background {
        let mut command = self.cluster.command(args);
        let path = format!(
            "{}:{}",
            self.cluster.sandbox.path("slurm/bin").display(),
            std::env::var("PATH").unwrap()
        );
        command.env("PATH", path).env_remove("SBATCH_PARTITION");
        self.cluster.sandbox.start_command(command)
    }

    fn bridge(&self) -> Background {
        self.start(&["agent", "--slurm", "--poll", "200ms"])
    }

    fn run(&self, tasks: &str, options: &[&str]) -> Background {
        self.cluster.sandbox.write("flow.yaml", format!("name: flow\ntasks:\n{tasks}"));
        self.start(&[&["run", "flow.yaml", "--slurm", "--poll", "200ms"], options].concat())
    }

    /// One task that counts its runs, and then waits for `hold` to go.
    fn run_held(&self) -> Background {
        self.run(&format!("  a:\n    run: echo ran >>runs; {HOLD}\n"), &[])
    }

    fn set(&self, fault: &str, text: &str) {
        self.cluster.sandbox.write(&format!("slurm/{fault}"), text);
    }

    fn mend(&self, fault: &str) {
        fs::remove_file(self.cluster.sandbox.path("slurm").join(fault)).unwrap();
    }

    /// Does what Slurm or someone else might.
    fn play(&self, words: &[&str]) {
        assert!(
            Command::new(self.cluster.sandbox.path("slurm/bin/play")).args(words).status().unwrap().success()
        );
    }

    fn calls(&self, command: &str) -> Vec<String> {
        self.cluster
            .sandbox
            .read("slurm/calls")
            .lines()
            .filter(|line| line.starts_with(command))
            .map(Into::into)
            .collect()
    }

    #[track_caller]
    fn wait_for_calls(&self, command: &str, more: usize) {
        let wanted = self.calls(command).len() + more;
        wait_until(&format!("{command} has been called {wanted} times"), || {
            self.calls(command).len() >= wanted
        });
    }

    fn runs(&self) -> usize {
        self.cluster.sandbox.read("runs").lines().count()
    }

    fn state_of(&self, job: u32) -> String {
        self.cluster.sandbox.read(&format!("slurm/jobs/{job}/state")).split('|').next().unwrap().into()
    }

    #[track_caller]
    fn wait_for_state(&self, job: u32, state: &str) {
        wait_until(&format!("Slurm job {job} is {state}"), || self.state_of(job) == state);
    }
}

#[test]
fn events_meters_and_directives_pass_through_slurm() {
    let site = Site::new();
    let tasks = format!(
        "  model:
    run: isotach event ready; isotach meter step 2; ! isotach event typo; echo $SLURM_JOB_ID $ISOTACH_CORES >seen; {HOLD}
    events: [ready]
    meters: {{step: 9}}
    resources: {{nodes: 2, memory: 1G, features: [ib]}}
    time_limit: 10m
    sbatch: --qos=urgent
  post: {{run: until rm hold; do :; done, needs: [model.ready, model.step >= 2]}}\n"
    );
    site.run(&tasks, &["--account", "nwp", "--sbatch=--qos=normal"]).wait().expect_code(0);
    assert_eq!(site.cluster.sandbox.read("seen"), "1 4\n");
    let submitted = site.calls("sbatch");
    let expected =
        "--exclusive --mem=1024M --constraint=IB --time=12 --account=nwp --qos=normal --qos=urgent";
    assert!(submitted.len() == 2 && submitted[0].contains(expected), "{submitted:?}");
    assert_eq!(site.calls("scancel"), [""; 0]);
    let left = fs::read_dir(site.cluster.sandbox.path("")).unwrap().flatten();
    assert!(left.into_iter().all(|entry| !entry.file_name().to_string_lossy().starts_with(".isotach")));
}

#[test]
fn slurm_gets_the_lines_that_were_read_as_directives_for_each_element_of_an_array() {
    let (site, _bridge) = Site::serving();
    site.cluster.sandbox.write("job.sh", "#SBATCH --qos=low\n  #SBATCH --comment=indented\ntrue\n");
    site.cluster.run(&["submit", "--array", "1-2", "--wait", "job.sh"]).expect_code(0);
    site.cluster.run(&["submit", "--ignore-directives", "--wait", "job.sh"]).expect_code(0);
    let submitted = site.calls("sbatch");
    let with = |word| submitted.iter().map(|call| call.contains(word)).collect::<Vec<_>>();
    assert_eq!(with("--qos=low"), [true, true, false], "{submitted:?}");
    assert_eq!(with("indented"), [false; 3], "{submitted:?}");
}

#[test]
fn a_job_is_looked_up_when_sbatch_times_out_after_succeeding() {
    for message in [TIMED_OUT, "something unheard of"] {
        let site = Site::new();
        site.set("sbatch-fails-late", message);
        site.set("full", "");
        let run = site.run_held();
        wait_until("the job is found", || run.output().contains("as job 1 (Priority) in the queue of Slurm"));
        site.cluster.release();
        site.play(&["start", "1"]);
        run.wait().expect_code(0);
        assert_eq!((site.calls("sbatch").len(), site.runs()), (1, 1));
    }
}

#[test]
fn a_submission_that_was_lost_is_made_again_once_listings_lack_it() {
    let site = Site::new();
    site.set("sbatch-fails", TIMED_OUT);
    site.cluster.release();
    let run = site.run_held();
    wait_until("it is told", || run.output().contains("cannot submit in Slurm"));
    site.mend("sbatch-fails");
    run.wait().expect_code(0);
    assert_eq!((site.calls("sbatch").len(), site.runs()), (2, 1));
}

#[test]
fn a_job_is_submitted_once_if_the_bridge_dies_inside_sbatch() {
    let (site, bridge) = Site::serving();
    site.set("sbatch-hangs", "");
    site.set("full", "");
    let job = site.cluster.submit(&[], "echo ran >>runs");
    site.wait_for_state(1, "PENDING");
    bridge.signal(Signal::KILL);
    bridge.wait();
    site.mend("sbatch-hangs");
    let _bridge = site.bridge();
    wait_until("the job is found", || site.cluster.job(&job).to_string().contains("as job 1"));
    site.play(&["start", "1"]);
    site.cluster.wait_for_job(&job, "done");
    assert_eq!((site.calls("sbatch").len(), site.runs()), (1, 1));
}

#[test]
fn a_job_that_slurm_starts_twice_runs_its_script_once() {
    let site = Site::new();
    let run = site.run_held();
    site.cluster.wait_for_file("runs");
    let mut again = Command::new("sh");
    again
        .arg(site.cluster.sandbox.path("slurm/jobs/1/script"))
        .env("SLURM_JOB_ID", "1")
        .env("SLURM_JOB_NODELIST", "n2");
    site.cluster.sandbox.start_command(again).wait().expect_code(0);
    site.cluster.release();
    run.wait().expect_code(0);
    assert_eq!(site.runs(), 1);
}

#[test]
fn slow_failing_or_empty_queries_mark_nothing_dead() {
    let site = Site::new();
    let run = site.run_held();
    site.cluster.wait_for_file("runs");
    site.set("squeue-fails", "Unable to contact slurm controller (connect failure)");
    site.wait_for_calls("squeue", 3);
    site.set("squeue-says", "");
    site.set("sacct-fails", "Slurm accounting storage is disabled");
    site.mend("squeue-fails");
    site.wait_for_calls("sacct", 4);
    site.mend("squeue-says");
    site.set("squeue-hangs", "");
    site.cluster.release();
    wait_until("its end is heard while squeue hangs", || run.output().contains("succeeded"));
    site.mend("squeue-hangs");
    run.wait().expect_code(0).expect_stderr("cannot list jobs in Slurm");
    assert_eq!((site.calls("sbatch").len(), site.runs()), (1, 1));
}

#[test]
fn a_stale_poll_never_turns_a_failed_job_back_to_running() {
    let (site, _bridge) = Site::serving();
    let other = site.cluster.submit(&[], HOLD);
    site.cluster.wait_for_job(&other, "running");
    let job = site.cluster.submit(&[], "echo ran >>runs; until [ -e go ]; do sleep 0.05; done; exit 3");
    site.cluster.wait_for_file("runs");
    let stale = Command::new(site.cluster.sandbox.path("slurm/bin/squeue")).output().unwrap().stdout;
    site.cluster.sandbox.write("go", "");
    site.cluster.wait_for_job(&job, "failed");
    site.set("squeue-says", str::from_utf8(&stale).unwrap());
    site.wait_for_calls("squeue", 4);
    assert_eq!((&site.cluster.job(&job)["state"], site.runs()), (&"failed".into(), 1));
}

#[test]
fn a_job_that_ended_before_midnight_is_still_found_in_the_accounts() {
    let (site, bridge) = Site::serving();
    let job = site.cluster.submit(&[], &format!("echo ran >>runs; {HOLD}"));
    site.cluster.wait_for_file("runs");
    bridge.signal(Signal::KILL);
    bridge.wait();
    site.play(&["end", "1", "TIMEOUT", "KILL"]);
    site.play(&[
        "touch",
        "-d",
        "yesterday 23:59:59 UTC",
        site.cluster.sandbox.path("slurm/jobs/1/ended").to_str().unwrap(),
    ]);
    site.set("squeue-says", "");
    let _bridge = site.bridge();
    site.cluster.wait_for_log("reached its time limit");
    assert!(site.cluster.job(&job)["state"] != "running" && site.runs() == 1);
}

#[test]
fn the_ways_in_which_slurm_ends_a_job_are_told_apart() {
    let endings = [
        ("TIMEOUT", "reached its time limit"),
        ("OUT_OF_MEMORY", "ran out of memory"),
        ("CANCELLED", "was cancelled from outside"),
    ];
    for (state, words) in endings {
        let site = Site::new();
        let run = site.run_held();
        site.cluster.wait_for_file("runs");
        site.play(&["end", "1", state]);
        run.wait().expect_code(1).expect_stdout(words);
    }
}

#[test]
fn a_preempted_task_or_a_failed_node_uses_no_retry_and_takes_no_failure_branch() {
    let site = Site::new();
    let script = format!("trap 'exit 0' TERM; echo ran >>runs; {HOLD}");
    let run =
        site.run(&format!("  a:\n    run: {script}\n  page: {{run: touch paged, needs: a.failed}}\n"), &[]);
    for (job, state, signal) in [(1, "PREEMPTED", "TERM"), (2, "NODE_FAIL", "KILL")] {
        wait_until("it runs", || site.runs() == job);
        site.play(&["end", &job.to_string(), state, signal]);
    }
    wait_until("it runs again", || site.runs() == 3);
    site.cluster.release();
    run.wait().expect_code(0).expect_stdout("was preempted").expect_stdout("was lost with its node");
    assert!(!site.cluster.sandbox.path("paged").exists());
}

#[test]
fn a_job_that_slurm_takes_for_an_older_one_of_the_same_id_is_run_again() {
    let site = Site::new();
    let run = site.run_held();
    site.cluster.wait_for_file("runs");
    site.play(&["end", "1", "COMPLETED"]);
    wait_until("it runs again", || site.runs() == 2);
    site.cluster.release();
    run.wait().expect_code(0).expect_stdout("was lost");
}

#[test]
fn a_refusal_by_sbatch_fails_the_task_in_slurms_words() {
    let site = Site::new();
    site.set("sbatch-fails", "Invalid account or account/partition combination specified");
    site.run_held().wait().expect_code(1).expect_stdout("could not start: Invalid account");
    site.run("  a: {run: 'true'}", &["--partition", "debug"])
        .wait()
        .expect_stderr("no partition `debug`: give --partition one of batch");
}

#[test]
fn an_interrupted_run_leaves_no_job_in_slurm() {
    let site = Site::new();
    let run = site.run(&format!("  a:\n    run: touch slurm/full; isotach event up; {HOLD}\n    events: [up]\n  b: {{run: x, needs: a.up}}\n"), &[]);
    site.wait_for_state(2, "PENDING");
    run.signal(Signal::TERM);
    run.wait().expect_code(143).expect_stderr("--slurm");
    assert_eq!([site.state_of(1), site.state_of(2)], ["FAILED", "CANCELLED"]);
}

#[test]
fn a_job_that_starts_as_it_is_cancelled_leaves_without_the_signal() {
    let site = Site::new();
    site.set("full", "");
    site.set("cancel-crosses-start", "");
    let run = site.run_held();
    site.wait_for_state(1, "PENDING");
    run.signal(Signal::INT);
    run.wait().expect_code(130);
    assert_eq!((site.state_of(1).as_str(), site.runs()), ("COMPLETED", 0));
}

#[test]
fn one_workflow_runs_on_an_agent_and_on_slurm_at_once() {
    let mut site = Site::new();
    let tasks = "tasks:
  here: {run: 'echo \"here ${SLURM_JOB_ID:-}\" >>runs'}
  there: {run: 'echo there $SLURM_JOB_ID | tee -a runs', needs: here, resources: {pool: hpc}}\n";
    site.cluster.schedule_one_cycle(0, tasks);
    site.cluster.serve(&["flows"]);
    site.cluster.add_agent("n1");
    site.bridge().wait().expect_code(1).expect_stderr("a bridge needs a pool to itself");
    let _bridge = site.start(&["agent", "--slurm", "--pool", "hpc"]);
    wait_until("both have run", || site.cluster.sandbox.read("runs") == "here \nthere 1\n");
    wait_until("its log is there", || site.cluster.run(&["logs", "there"]).stdout.contains("there 1"));
    site.cluster.run(&["nodes"]).expect_stdout("slurm/n2");
}

#[test]
fn a_step_that_ran_out_of_memory_is_told_apart_though_slurm_only_fails_its_job() {
    let said =
        |job| format!("echo slurmstepd: error: Detected 1 oom_kill event in StepId={job}.0. >&2; exit 1");
    for (job, words) in [("1", "ran out of memory"), ("11", "exited with status 1")] {
        let tasks = format!("  a:\n    run: '{}'\n", said(job));
        Site::new().run(&tasks, &[]).wait().expect_code(1).expect_stdout(words);
    }
}
