//! The simulator is true: one scenario, simulated and then run with real agents, gets the same decisions.
//!
//! Limits and expected times are hours, and real processes end only when the test tells them to. So the
//! decisions depend on the order of events, which the test controls, and not on the speed of the host.

use std::sync::Arc;

use isotach_engine::{Eviction, InputRef, TaskRef};
use isotach_sim::{Course, Ending, History, Job, Scenario, Who, World, simulate};
use isotach_workflow::{Amount, Request, Span, Time, Workflow};

use crate::support::{Background, Sandbox, wait_until};

const NODES: u32 = 4;

/// Says when it starts and when it is told to stop, and otherwise runs until its file appears.
const WORK: &str = r#"#!/bin/sh
trap 'echo "evict $1" >>decisions; exit' TERM
echo "start $1" >>decisions
until [ -e "$1.ends" ] || [ ! -e work ]; do sleep 0.05; done
"#;

/// Three nodes are reserved for an hour's time.
fn suite(cycle: Time) -> String {
    format!(
        "name: nwp
cycles: {{every: 24h, start: {cycle}, end: {cycle}}}
workdir: ..
inputs:
  obs: {{file: ../obs.txt, marker: ../obs.ready, expected: 1h}}
tasks:
  forecast: {{needs: obs, run: [sh, work, forecast], resources: {{nodes: 3}}, runtime: 30m, deadline: 2h}}"
    )
}

fn jobs() -> Vec<Job> {
    let job = |number, submit_s, nodes, limit_minutes, run_s, kind| Job {
        group: None,
        number,
        user: "researcher".into(),
        submit: Span::from_secs(submit_s),
        request: Request::whole_nodes(nodes),
        estimate: Span::MINUTE * limit_minutes,
        run: Span::from_secs(run_s),
        kind,
    };
    vec![
        // Would still hold reserved nodes when they are needed, so is held back on an empty machine.
        job(1, 1, 2, 180, 8, Eviction::None),
        // Ends before the reservation, so may pass.
        job(2, 2, 4, 10, 2, Eviction::None),
        // Can give way, so may borrow. Its limit ranks it behind the first, whatever is learned from real run times.
        job(3, 6, 4, 1440, 20, Eviction::Checkpoint),
    ]
}

struct EarlyData;

impl World for EarlyData {
    fn course(&self, _: &TaskRef, _: u32) -> Course {
        Course { takes: Span::from_secs(5), fails_after: None }
    }

    fn arrival(&self, input: &InputRef) -> Option<Time> {
        Some(input.key.cycle.time + Span::from_secs(10))
    }
}

/// At one instant, the world's steps come before the decisions that follow from them.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Submit(usize),
    DataArrives,
    Ends(String),
    Decision(String),
}

fn steps(scenario: &Scenario, history: &History) -> Vec<Step> {
    let submissions =
        history.jobs.iter().enumerate().map(|(index, fate)| (fate.entered, Step::Submit(index)));
    let mut steps: Vec<_> =
        submissions.chain(history.inputs.iter().map(|input| (input.at, Step::DataArrives))).collect();
    for stretch in &history.stretches {
        let name = match &stretch.who {
            Who::Task(task) => task.name(),
            Who::Job { index, .. } => format!("job{}", scenario.jobs[*index].number),
        };
        steps.push((stretch.start, Step::Decision(format!("start {name}"))));
        steps.extend(stretch.notice.map(|at| (at, Step::Decision(format!("evict {name}")))));
        steps.extend((stretch.ending == Ending::Finished).then_some((stretch.end, Step::Ends(name))));
    }
    steps.sort();
    steps.into_iter().map(|(_, step)| step).collect()
}

fn start_cluster(sandbox: &Sandbox) -> Vec<Background> {
    let mut processes = vec![sandbox.start(&["serve", "suites", "--state", "state"])];
    for node in 0..NODES {
        processes.push(sandbox.start(&[
            "agent",
            "--state",
            "state",
            "--cores",
            "1",
            "--name",
            &format!("n{node}"),
        ]));
    }
    wait_until("all nodes have joined", || {
        let nodes = sandbox.run(&["nodes", "--state", "state", "--json"]);
        nodes.code == Some(0) && nodes.json()["nodes"].as_array().unwrap().len() == NODES as usize
    });
    processes
}

fn submit(sandbox: &Sandbox, job: &Job, notice: Span) {
    let (nodes, limit, kind, number) = (job.request.nodes, job.estimate, job.kind.name(), job.number);
    let line = format!(
        "submit --state state --nodes {nodes} --time {limit} --preemptible {kind} --grace {notice} work job{number}"
    );
    sandbox.run(&line.split(' ').collect::<Vec<_>>()).expect_code(0);
}

/// Waits until the scheduler knows, so that the next step cannot overtake this one.
fn end(sandbox: &Sandbox, name: &str) {
    let done = || {
        let jobs = sandbox.run(&["jobs", "--all", "--state", "state", "--json"]).json();
        jobs["jobs"].as_array().unwrap().iter().filter(|job| job["state"] == "done").count()
    };
    let before = done();
    sandbox.write(&format!("{name}.ends"), "");
    wait_until(&format!("{name} is done"), || !name.starts_with("job") || done() > before);
}

#[test]
fn real_agents_get_the_decisions_that_the_simulator_gave() {
    let sandbox = Sandbox::new();
    let zero = isotach_server::wall_time().whole_second();
    sandbox.write("work", WORK);
    sandbox.write("obs.txt", "observations");
    let workflow = Workflow::load(&sandbox.write("suites/nwp.yaml", suite(zero))).unwrap().workflow;
    let scenario = Scenario {
        workflows: vec![Arc::new(workflow)],
        jobs: jobs(),
        zero,
        ..Scenario::on(NODES, Amount::cores(1))
    };
    let steps = steps(&scenario, &simulate(&scenario, &EarlyData));

    let _cluster = start_cluster(&sandbox);
    let mut simulated = Vec::new();
    for step in steps {
        match step {
            Step::Submit(index) => submit(&sandbox, &scenario.jobs[index], scenario.notice),
            Step::DataArrives => drop(sandbox.write("obs.ready", "")),
            Step::Ends(name) => end(&sandbox, &name),
            Step::Decision(decision) => {
                simulated.push(decision);
                wait_until(&format!("{simulated:?}"), || {
                    sandbox.read("decisions").lines().count() >= simulated.len()
                });
            }
        }
    }
    assert_eq!(sandbox.read("decisions").lines().collect::<Vec<_>>(), simulated);
    assert_eq!(
        simulated[..4],
        ["start job2", "start job3", "evict job3", "start forecast"],
        "the scenario has changed"
    );
    assert_eq!(simulated.len(), 6, "the held job and the evicted one run afterwards");
}
