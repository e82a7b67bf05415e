//! A real scheduler with real agents, for the tests that need one.

use std::process::Command;

use isotach_server::wall_time;
use isotach_workflow::Span;
use rustix::process::Signal;
use serde_json::Value;

use crate::support::{Background, Finished, Sandbox, wait_until};

/// Runs for as long as the file `hold` exists, and so never outlives its sandbox.
pub const HOLD: &str = "while [ -e hold ]; do sleep 0.05; done";

pub struct Cluster {
    pub server: Option<Background>,
    pub agents: Vec<Background>,
    pub sandbox: Sandbox,
}

impl Cluster {
    /// With no scheduler yet.
    pub fn new() -> Cluster {
        let sandbox = Sandbox::new();
        sandbox.write("hold", "");
        Cluster { server: None, agents: Vec::new(), sandbox }
    }

    /// A scheduler without workflows, and agents named `n1` upwards with two cores each.
    pub fn of_nodes(count: usize) -> Cluster {
        let mut cluster = Cluster::new();
        cluster.serve(&[]);
        (1..=count).for_each(|number| cluster.add_agent(&format!("n{number}")));
        cluster
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.sandbox.command(args);
        command.env("ISOTACH_STATE", self.sandbox.path("state"));
        command
    }

    pub fn start(&self, args: &[&str]) -> Background {
        self.sandbox.start_command(self.command(args))
    }

    pub fn run(&self, args: &[&str]) -> Finished {
        self.start(args).wait()
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        self.run(&[&args[..1], &["--json"], &args[1..]].concat()).expect_code(0).json()
    }

    pub fn serve(&mut self, args: &[&str]) {
        self.serve_with(self.command(&[&["serve"], args].concat()));
    }

    pub fn serve_with(&mut self, command: Command) {
        self.server = Some(self.sandbox.start_command(command));
        self.wait_for_log("serving");
    }

    pub fn stop(&mut self, signal: Signal) -> Finished {
        let server = self.server.take().unwrap();
        server.signal(signal);
        server.wait()
    }

    pub fn add_agent(&mut self, name: &str) {
        self.add_agent_with(name, &["--cores", "2"]);
    }

    pub fn add_agent_with(&mut self, name: &str, options: &[&str]) {
        self.agents.push(self.start(&[&["agent", "--name", name], options].concat()));
        self.wait_for_log(&format!("node {name} joined"));
    }

    pub fn log(&self) -> String {
        self.server.as_ref().unwrap().output()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("the scheduler logs `{text}`"), || self.log().contains(text));
    }

    /// Submits `script` as a shell command, and returns the job's id.
    #[track_caller]
    pub fn submit(&self, options: &[&str], script: &str) -> String {
        self.json(&[&["submit"], options, &["--", "bash", "-c", script]].concat())["id"].to_string()
    }

    #[track_caller]
    pub fn job(&self, id: &str) -> Value {
        self.json(&["jobs", id])["jobs"][0].take()
    }

    #[track_caller]
    pub fn wait_for_job(&self, id: &str, state: &str) {
        wait_until(&format!("job {id} is {state}"), || self.job(id)["state"] == state);
    }

    /// Waits until the job has ended, which must be in `state`, and returns what it printed.
    #[track_caller]
    pub fn log_of_ended(&self, id: &str, state: &str) -> String {
        wait_until(&format!("job {id} has ended"), || !self.job(id)["ended"].is_null());
        let log = self.run(&["logs", id]).stdout;
        assert_eq!(self.job(id)["state"], state, "{log}");
        log
    }

    /// Unlike the log, this also knows of what happened before a restart.
    #[track_caller]
    pub fn wait_for_cycle_done(&self) {
        wait_until("the cycle is done", || self.json(&["status"])["cycles"][0]["state"] == "done");
    }

    #[track_caller]
    pub fn wait_for_file(&self, name: &str) {
        wait_until(&format!("{name} exists"), || self.sandbox.path(name).exists());
    }

    pub fn release(&self) {
        std::fs::remove_file(self.sandbox.path("hold")).unwrap();
    }

    /// Writes `flows/flow.yaml` with one cycle, `delay_s` from now, whose tasks run in the sandbox.
    pub fn schedule_one_cycle(&self, delay_s: i64, body: &str) {
        let start = wall_time().whole_second() + Span::from_secs(delay_s);
        let head = format!("name: flow\nworkdir: ..\ncycles: {{every: 1h, start: {start}, end: {start}}}\n");
        self.sandbox.write("flows/flow.yaml", head + body);
    }
}
