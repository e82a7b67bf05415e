//! The bridge on a real Slurm: four nodes of four cores, from `slurm-cluster`. These need root.

mod accounts;
mod pools;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};

use crate::cluster::{Cluster, HOLD};
use crate::support::{Background, drop_inherited_settings, wait_until};

const NOBODY: u32 = 65_534;

struct Site {
    cluster: Cluster,
}

impl Site {
    /// Each test gives its own `number`, and so has its own ports.
    fn new(number: u16, settings: &[(&str, &str)]) -> Site {
        let site = Site { cluster: Cluster::new() };
        fs::set_permissions(site.cluster.sandbox.path(""), Permissions::from_mode(0o1777)).unwrap();
        let port = 20_000 + (std::process::id() % 50) as u16 * 200 + number * 10;
        let mut start = site.script("start");
        let started = start.env("PORT", port.to_string()).envs(settings.iter().copied()).output().unwrap();
        assert!(started.status.success(), "{}", String::from_utf8_lossy(&started.stderr));
        site
    }

    fn script(&self, verb: &str) -> Command {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/system/slurm-cluster"));
        command.arg(verb).arg(self.cluster.sandbox.path("slurm"));
        command
    }

    fn start_command(&self, mut command: Command) -> Background {
        command.env("SLURM_CONF", self.cluster.sandbox.path("slurm/slurm.conf"));
        command.current_dir(self.cluster.sandbox.path(""));
        self.cluster.sandbox.start_command(command)
    }

    fn start(&self, args: &[&str]) -> Background {
        self.start_command(self.cluster.command(args))
    }

    fn bridge(&self, options: &[&str]) -> Background {
        self.start(&[&["agent", "--slurm", "--poll", "1s"], options].concat())
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        let mut command = Command::new("bash");
        command.args(["-ec", script]);
        self.start_command(command).wait().expect_code(0).stdout
    }

    fn reservations(&self) -> Vec<String> {
        let shown = self.sh("scontrol --oneliner show reservation");
        shown.lines().filter(|line| line.starts_with("ReservationName=")).map(Into::into).collect()
    }

    fn running(&self, name: &str) -> usize {
        self.sh(&format!("squeue -h -t running -n {name} -o %i")).lines().count()
    }

    /// The Slurm job of a task that has written its id into the file of that name.
    #[track_caller]
    fn job_in(&self, file: &str) -> String {
        wait_until(&format!("{file} is written"), || self.cluster.sandbox.read(file).ends_with('\n'));
        self.cluster.sandbox.read(file).lines().last().unwrap().into()
    }

    #[track_caller]
    fn expect_nothing_left(&self) {
        assert_eq!((self.sh("squeue -h"), self.reservations()), (String::new(), Vec::new()));
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.script("stop").status().ok();
    }
}

const SMALL: &str = "name: small
tasks:
  model:
    run: |
      srun hostname | wc -l >ranks
      echo $ISOTACH_HOSTS $ISOTACH_CORES >hosts
      srun --nodes=1 --ntasks=1 --relative=1 isotach meter step 2
      until [ -e posted ]; do sleep 0.05; done
    meters: {step: 3}
    resources: {nodes: 2}
  post: {run: [touch, posted], needs: model.step >= 2, resources: {cores: 2}}
";

#[test]
fn run_needs_only_slurm_conf_as_root_or_as_an_ordinary_user() {
    let site = Site::new(0, &[]);
    site.cluster.sandbox.write("small.yaml", SMALL);
    site.sh(&format!("cp {} .", env!("CARGO_BIN_EXE_isotach")));
    for uid in [0, NOBODY] {
        let mut run = Command::new("./isotach");
        run.args(["run", "small.yaml", "--slurm"]).env_clear().uid(uid).gid(uid);
        assert_eq!(site.start_command(run).wait().expect_code(0).stderr, "");
        assert_eq!(site.cluster.sandbox.read("ranks"), "2\n");
        let hosts = site.cluster.sandbox.read("hosts");
        assert!(hosts.starts_with('n') && hosts.contains(",n") && hosts.ends_with(" 4\n"), "{hosts}");
        site.expect_nothing_left();
        site.sh("rm ranks hosts posted");
    }
    assert_eq!(site.sh("squeue -h -t all -o %T"), "COMPLETED\n".repeat(4));
}

#[test]
fn the_first_cycle_of_the_manual_runs() {
    let site = Site::new(8, &[]);
    let page = include_str!("../../../docs/slurm.md");
    let (workflow, _) = page.split_once("```yaml\n").unwrap().1.split_once("```").unwrap();
    site.cluster.sandbox.write("first.yaml", workflow);
    site.start(&["run", "first.yaml", "--slurm"]).wait().expect_code(0);
    assert_eq!(site.cluster.sandbox.read("product3"), "3\n");
    site.expect_nothing_left();
}

#[test]
fn an_interrupted_run_removes_its_own_jobs_and_reservations_and_no_one_elses() {
    let site = Site::new(1, &[]);
    site.sh("scontrol create reservation ReservationName=isotach-theirs StartTime=now Duration=60 Nodes=n1 Users=daemon");
    site.cluster.sandbox.write(
        "flow.yaml",
        format!("name: flow\ntasks:\n  a:\n    each: {{n: 1..6}}\n    run: echo $ISOTACH_HOSTS >>hosts; {HOLD}\n    resources: {{nodes: 1}}"),
    );
    let run = site.start(&["run", "flow.yaml", "--slurm"]);
    wait_until("three run and more wait", || {
        site.cluster.sandbox.read("hosts").lines().count() == 3 && !site.sh("squeue -h -t pending").is_empty()
    });
    assert!(site.reservations().len() > 1 && !site.cluster.sandbox.read("hosts").contains("n1"));
    run.signal(Signal::INT);
    run.wait().expect_code(130);
    site.sh("scontrol delete ReservationName=isotach-theirs");
    site.expect_nothing_left();
}

/// Research jobs take 12 s each and have a limit of a minute. One is always waiting to take a freed node.
fn cycle_on_a_full_machine(site: &Site, options: &[&str]) -> Background {
    site.sh("for _ in {1..28}; do sbatch -Q -J study -o /dev/null --exclusive -t 1 --wrap 'sleep 12'; done");
    wait_until("the machine is full", || site.running("study") == 4);
    let flow = "name: flow
tasks:
  forecast:
    run: touch started; sleep 1
    needs: obs
    resources: {nodes: 3}
    runtime: 10m
    deadline: 50s
inputs:
  obs: {file: obs, expected: 15s, settle: 0s}
";
    site.cluster.sandbox.write("flow.yaml", flow);
    site.start(&[&["run", "flow.yaml", "--slurm"], options].concat())
}

#[test]
fn reservations_meet_a_deadline_on_a_full_slurm_and_go_back_to_research_at_once() {
    let site = Site::new(2, &[]);
    let run = cycle_on_a_full_machine(&site, &[]);
    wait_until("three nodes are kept free", || site.running("study") == 1);
    assert!(site.reservations()[0].contains("NodeCnt=3"), "{:?}", site.reservations());
    site.cluster.sandbox.write("obs", "data");
    run.wait().expect_code(0);
    assert_eq!(site.reservations(), [""; 0]);
    wait_until("research has the nodes back", || site.running("study") == 4);
}

#[test]
fn the_same_cycle_misses_its_deadline_with_reservations_turned_off() {
    let site = Site::new(3, &[]);
    site.cluster.sandbox.write("obs", "data");
    let run = cycle_on_a_full_machine(&site, &["--no-reservations"]);
    let began = std::time::Instant::now();
    wait_until("its deadline has passed", || began.elapsed().as_secs() > 52);
    assert!(!site.cluster.sandbox.path("started").exists() && site.reservations().is_empty());
    site.sh("scancel -n study");
    run.wait().expect_code(3).expect_stdout("in the queue of Slurm");
}

#[test]
fn a_job_that_may_be_evicted_borrows_reserved_nodes_and_gives_them_back() {
    let site = Site::new(4, &[]);
    let flow = "name: flow\ninputs:\n  obs: {file: obs, expected: 1s, settle: 0s}\ntasks:
  forecast: {run: 'true', needs: obs, resources: {nodes: 4}, runtime: 10m}";
    site.cluster.sandbox.write("flow.yaml", flow);
    let run = site.start(&["run", "flow.yaml", "--slurm"]);
    wait_until("the nodes are reserved", || !site.reservations().is_empty());
    site.sh("sbatch -Q -J firm -o /dev/null -t 60 --wrap 'sleep 600'");
    site.sh("sbatch -Q -J loan -o /dev/null -t 60 --signal=R:USR1@1 --wrap 'sleep 600'");
    wait_until("the loan runs", || site.running("loan") == 1);
    assert_eq!(site.running("firm"), 0);
    site.cluster.sandbox.write("obs", "data");
    run.wait().expect_code(0);
    assert!(site.sh("scontrol show job $(squeue -h -n loan -o %i)").contains("Restarts=1"));
}

#[test]
fn killing_the_bridge_the_scheduler_or_slurmctld_duplicates_and_loses_nothing() {
    let mut site = Site::new(5, &[]);
    let step = |name: &str, needs: &str| {
        format!(
            "  {name}:\n    run: echo $SLURM_JOB_ID >>{name}; until [ -e {name}.go ]; do sleep 0.05; done; \
             isotach event late; touch {name}.done\n    events: [late]\n    needs: [{needs}]\n"
        )
    };
    let tasks = [step("a", ""), step("b", "a, a.late"), step("c", "b, b.late"), step("d", "c, c.late")];
    site.cluster.schedule_one_cycle(0, &format!("tasks:\n{}", tasks.concat()));
    site.cluster.serve(&["flows"]);
    let finish = |site: &Site, name: &str| {
        site.cluster.sandbox.write(&format!("{name}.go"), "");
        site.cluster.wait_for_file(&format!("{name}.done"));
    };

    let bridge = site.bridge(&[]);
    site.job_in("a");
    bridge.signal(Signal::KILL);
    bridge.wait();
    finish(&site, "a");
    let _bridge = site.bridge(&[]);

    site.job_in("b");
    site.cluster.stop(Signal::KILL);
    finish(&site, "b");
    site.cluster.serve(&["flows"]);

    site.job_in("c");
    // Slurm saves its jobs every few seconds. What it has not saved it forgets, and may kill.
    let saved = || fs::read(site.cluster.sandbox.path("slurm/state/job_state")).unwrap_or_default();
    wait_until("Slurm has saved the job", || saved().windows(4).any(|name| name == b"Z/c\0"));
    let controller = site.cluster.sandbox.read("slurm/slurmctld.pid").trim().parse().unwrap();
    kill_process(Pid::from_raw(controller).unwrap(), Signal::KILL).unwrap();
    finish(&site, "c");
    wait_until("the next task waits for Slurm", || {
        site.cluster.run(&["status"]).stdout.contains("to be submitted to Slurm")
    });
    site.sh("PATH=$PATH:/usr/sbin unshare --uts sh -c 'hostname localhost && exec slurmctld'");

    site.job_in("d");
    finish(&site, "d");
    site.cluster.wait_for_cycle_done();
    assert_eq!(["a", "b", "c", "d"].map(|name| site.cluster.sandbox.read(name).lines().count()), [1; 4]);
    wait_until("nothing is left", || site.reservations().is_empty() && site.sh("squeue -h").is_empty());
}

#[test]
fn preempted_node_failure_and_cancelled_are_told_apart_on_slurm() {
    let site = Site::new(6, &[]);
    let flow = format!(
        "name: flow\ntasks:\n  a:\n    run: trap 'exit 0' TERM; echo $SLURM_JOB_ID >job$ISOTACH_TRY; {HOLD}"
    );
    site.cluster.sandbox.write("flow.yaml", flow);
    let run = site.start(&["run", "flow.yaml", "--slurm", "--poll", "1s", "--no-reservations"]);
    site.job_in("job1");
    site.sh("sbatch -Q -p operations -N 4 --exclusive -o /dev/null --wrap true");
    site.sh(&format!(
        "scontrol update NodeName=$(squeue -h -j {} -o %N) State=DOWN Reason=test",
        site.job_in("job2")
    ));
    site.sh(&format!("scancel {}", site.job_in("job3")));
    let said = run.wait().expect_code(1).stdout;
    let places = ["was preempted", "was lost with its node", "was cancelled from outside"]
        .map(|words| said.find(words));
    assert!(places[0].is_some() && places.is_sorted(), "{said}");
}

#[test]
fn a_research_job_runs_in_slurm_as_its_owner_with_its_directives() {
    let mut site = Site::new(7, &[]);
    site.sh(&format!("cp {} .", env!("CARGO_BIN_EXE_isotach")));
    let isotach = |site: &Site, uid: u32, args: &[&str]| {
        let mut command = Command::new("./isotach");
        drop_inherited_settings(&mut command);
        command.args(args).env("ISOTACH_STATE", site.cluster.sandbox.path("state")).uid(uid).gid(uid);
        site.start_command(command)
    };
    site.cluster.serve(&[]);
    let _bridge = isotach(&site, 0, &["agent", "--slurm"]);
    site.cluster.wait_for_log("as the bridge to 4 nodes");
    site.cluster.run(&["users", "set", "nobody", "researcher"]).expect_code(0);
    let script = "#!/bin/bash\n#SBATCH --comment='of note' -o seen -n 2 -c 2 --mem-per-cpu=100M\necho $(id -un) $(squeue -h -j $SLURM_JOB_ID -o %u,%k)\n";
    site.cluster.sandbox.write("study.sh", script);
    isotach(&site, NOBODY, &["submit", "--time", "5m", "study.sh"]).wait().expect_code(0);
    site.cluster.wait_for_job("1", "done");
    assert_eq!(site.cluster.sandbox.read("seen"), "nobody nobody,of note\n");
}
