//! `kill -9` of the scheduler and its agents at seeded moments, under a load of cycles and submissions.
//!
//! What ran is read from marks that the scripts leave, and not from the scheduler. `ISOTACH_TEST_KILLS` sets
//! how many kills there are, and `ISOTACH_TEST_SEED` tries other moments.

use std::collections::{HashMap, HashSet};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use isotach_workflow::{Span, Time};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use rustix::process::Signal;

use crate::support::{Background, Sandbox, wait_until};

const AGENTS: usize = 3;
const FIRST_CYCLE: Time = Time::from_secs(1_577_836_800);
/// Each leaves one mark, after a check that the mark of what it needs is there.
const TASKS: &str = r#"
setup: |
  mark() { echo "$ISOTACH_CYCLE $ISOTACH_TASK" >> runs; }
  after() { [ -e "done/$ISOTACH_CYCLE$1" ] || echo "$ISOTACH_CYCLE $ISOTACH_TASK" >> early; }
tasks:
  model:
    needs: model[-1h]
    meters: {step: 2}
    run: mark; :> done/${ISOTACH_CYCLE}1; isotach meter step 1; sleep 0.03; :> done/${ISOTACH_CYCLE}2
  post:
    each: {step: 1..2, part: 1..3}
    needs: model.step >= step
    run: mark; after $step; :> done/${ISOTACH_CYCLE}post$step$part
  flaky:
    retries: 1
    run: '[ $ISOTACH_TRY != 1 ] || [ -e done/${ISOTACH_CYCLE}flaky ] || { :> done/${ISOTACH_CYCLE}flaky; exit 1; }; mark'
  last:
    needs: [post, flaky]
    run: mark; after post11; after post23"#;
const TASKS_A_CYCLE: usize = 9;

struct Load<'a> {
    sandbox: &'a Sandbox,
    /// The scheduler, and then the agents.
    processes: Vec<Background>,
    cycles: usize,
}

impl Load<'_> {
    fn start(&mut self, which: usize) -> Background {
        if which > 0 {
            return self.sandbox.start(&[
                "agent",
                "--state",
                "state",
                "--name",
                &format!("n{which}"),
                "--cores",
                "2",
            ]);
        }
        // Work stays a few cycles ahead, however fast or slow the machine is.
        self.cycles = self.marks() / TASKS_A_CYCLE + 4;
        let last = FIRST_CYCLE + Span::HOUR * (self.cycles as i64 - 1);
        let head =
            format!("name: flow\nworkdir: ..\ncycles: {{every: 1h, start: {FIRST_CYCLE}, end: {last}}}");
        self.sandbox.write("flows/flow.yaml", head + TASKS);
        self.sandbox.start(&["serve", "flows", "--state", "state"])
    }

    fn kill_and_restart(&mut self, victims: &[usize]) {
        victims.iter().for_each(|&which| self.processes[which].signal(Signal::KILL));
        for &which in victims {
            let killed = self.processes.remove(which).wait();
            assert_eq!(killed.code, None, "it had ended by itself: {killed:?}");
            let successor = self.start(which);
            self.processes.insert(which, successor);
        }
    }

    fn marks(&self) -> usize {
        self.sandbox.read("runs").lines().count()
    }

    /// Mostly just after more work has started, and sometimes in the last victim's own start.
    fn wait_for_a_moment(&self, dice: &mut Pcg64) {
        let wanted = (self.marks() + dice.random_range(0..4)).min(self.cycles * TASKS_A_CYCLE);
        wait_until("more tasks have started", || self.marks() >= wanted);
        std::thread::sleep(Duration::from_micros(dice.random_range(0..25_000)));
    }
}

/// Returns the name and id of each submission that was acknowledged.
fn submit_until(sandbox: &Sandbox, stop: mpsc::Receiver<()>) -> Vec<(String, u64)> {
    let mut acknowledged = Vec::new();
    for name in (0..).map(|number| format!("j{number}")) {
        let script = format!("echo {name} >> jobs");
        let args = ["submit", "--state", "state", "--json", "--name", &name, "--", "sh", "-c", &script];
        let output = sandbox.command(&args).output().unwrap();
        if output.status.success() {
            let reply: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
            acknowledged.push((name, reply["id"].as_u64().unwrap()));
        }
        if stop.recv_timeout(Duration::from_millis(15)) != Err(RecvTimeoutError::Timeout) {
            break;
        }
    }
    acknowledged
}

#[test]
fn a_submission_whose_scheduler_dies_as_it_connects_is_not_acknowledged() {
    let sandbox = Sandbox::new();
    sandbox.write("state/isotach.db", "");
    let socket = sandbox.path("state/isotach.sock");
    for _ in 0..20 {
        let listener = std::os::unix::net::UnixListener::bind(&socket).unwrap();
        let submitting = sandbox.start(&["submit", "--state", "state", "--", "true"]);
        drop((listener.accept().unwrap(), listener));
        std::fs::remove_file(&socket).unwrap();
        submitting.wait().expect_code(1);
    }
}

#[track_caller]
fn each_once(marks: &str) -> HashSet<&str> {
    let mut seen = HashSet::new();
    marks.lines().for_each(|mark| assert!(seen.insert(mark), "{mark} ran twice"));
    seen
}

#[test]
fn nothing_acknowledged_is_lost_and_nothing_runs_twice_whatever_is_killed() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (seed, wanted_kills) = (setting("ISOTACH_TEST_SEED", 1), setting("ISOTACH_TEST_KILLS", 30));
    let (sandbox, mut dice) = (&Sandbox::new(), Pcg64::seed_from_u64(seed));
    sandbox.write("done/.keep", "");
    let mut load = Load { sandbox, processes: Vec::new(), cycles: 0 };
    load.processes = (0..=AGENTS).map(|which| load.start(which)).collect();

    let (mut kills, mut of_scheduler) = (0, 0);
    let acknowledged = std::thread::scope(|scope| {
        let (carry_on, stop) = mpsc::channel();
        let submitter = scope.spawn(|| submit_until(sandbox, stop));
        while kills < wanted_kills {
            load.wait_for_a_moment(&mut dice);
            let agent = dice.random_range(1..=AGENTS);
            let victims = [vec![0], vec![0], vec![0], vec![agent], vec![agent], vec![0, agent]];
            let victims = &victims[dice.random_range(0..victims.len())];
            load.kill_and_restart(victims);
            (kills, of_scheduler) = (kills + victims.len() as u64, of_scheduler + u64::from(victims[0] == 0));
        }
        drop(carry_on);
        submitter.join().unwrap()
    });

    wait_until("all work has ended", || {
        let status = sandbox.run(&["status", "--state", "state", "--json"]);
        status.code == Some(0) && load.marks() >= load.cycles * TASKS_A_CYCLE && {
            let status = status.json();
            let cycles_done =
                status["cycles"].as_array().unwrap().iter().all(|cycle| cycle["state"] == "done");
            cycles_done && status["jobs_waiting"] == 0 && status["jobs_running"] == 0
        }
    });
    assert_eq!(each_once(&sandbox.read("runs")).len(), load.cycles * TASKS_A_CYCLE);
    assert_eq!(sandbox.read("early"), "", "these started before what they need");

    let listed = sandbox.run(&["jobs", "--all", "--state", "state", "--json"]).expect_code(0).json();
    let listed: HashMap<_, _> =
        listed["jobs"].as_array().unwrap().iter().map(|job| (job["id"].as_u64().unwrap(), job)).collect();
    let marks = sandbox.read("jobs");
    let ran = each_once(&marks);
    for (name, id) in &acknowledged {
        assert!(ran.contains(&**name), "job {id} was acknowledged, and never ran");
        assert_eq!((&listed[id]["name"], &listed[id]["state"]), (&name.as_str().into(), &"done".into()));
    }
    let (tasks, jobs) = (load.marks(), acknowledged.len());
    println!(
        "seed {seed}: {kills} kills, {of_scheduler} of the scheduler; {tasks} tasks, {jobs} acknowledged jobs"
    );
}
