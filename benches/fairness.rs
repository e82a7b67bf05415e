//! The studies of docs/fairness.md: what value buys, how shares converge, and what a pass costs.
//!
//! Usage: cargo bench --bench fairness -- [value] [shares] [speed] TRACE...

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use isotach_engine::fairness::Rules;
use isotach_engine::{
    Command, Effect, Engine, Event, JobSpec, NodeId, NodeSpec, Outcome, Policy, Report, Settings, Start,
};
use isotach_sim::{AsDeclared, History, Job, Scenario, Summary, Trace, simulate};
use isotach_workflow::{Amount, Request, Span, Time};

const POLICIES: [&str; 2] = ["isotach", "blprb"];
/// The judgements of examples/fairness.yaml.
const CRITERIA: &str = "criteria: {value over urgency: 3, value over share: 2, value over age: 5,
    urgency over share: 1/2, urgency over age: 2, share over age: 3}\n";
/// Users are dealt into this many groups, and each is the valued one in turn.
const FOLDS: usize = 5;
const TARGETS: [f64; 3] = [50.0, 30.0, 20.0];
/// What each project submits, as a part of what the machine can do.
const DEMAND: f64 = 2.0 / 3.0;
const WEEK: Span = Span::from_secs(7 * 86_400);

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|it| it != "--bench").collect();
    let (studies, paths): (Vec<_>, Vec<_>) =
        arguments.iter().partition(|it| ["value", "shares", "speed"].contains(&it.as_str()));
    let wants = |study: &str| studies.is_empty() || studies.iter().any(|it| *it == study);
    let load = |path: &&String| {
        let name = Path::new(path).file_name().unwrap_or_default().to_string_lossy();
        let trace = Trace::load(path.as_ref()).unwrap_or_else(|error| panic!("{error}"));
        (name.split('.').next().unwrap_or_default().to_owned(), trace)
    };
    let traces: Vec<(String, Trace)> = paths.iter().map(load).collect();
    if traces.is_empty() && (wants("value") || wants("shares")) {
        eprintln!("the studies of value and shares need SWF traces: name them after `--`");
    }
    if wants("value") {
        println!(
            "| Trace | Policy | Valued users' mean wait | Others' | All jobs' | Mean slowdown | Longest wait |"
        );
        traces.iter().for_each(|(name, trace)| POLICIES.iter().for_each(|policy| value(name, trace, policy)));
    }
    if wants("shares") {
        println!("\n| Trace | Policy | Fair share | Week 1 | Weeks 2-4 | Weeks 5-8 | Utilization |");
        traces
            .iter()
            .for_each(|(name, trace)| POLICIES.iter().for_each(|policy| shares(name, trace, policy)));
    }
    if wants("speed") {
        speed();
    }
}

fn rules(yaml: &str) -> Arc<Rules> {
    Rules::default()
        .amended("bench".as_ref(), yaml.into())
        .unwrap_or_else(|problems| panic!("{problems}"))
        .rules
        .into()
}

/// Users are dealt into `groups` like cards, heaviest first.
fn scenario(trace: &Trace, policy: &str, groups: usize, saturated: bool) -> Scenario {
    let nodes = trace.machine.expect("the trace's header gives the size of its machine");
    let mut jobs = trace.clean(nodes, saturated).jobs;
    let mut used = BTreeMap::<Arc<str>, f64>::new();
    jobs.iter().for_each(|job| *used.entry(job.user.clone()).or_default() += area(job));
    let mut users: Vec<_> = used.into_iter().collect();
    users.sort_by(|a, b| b.1.total_cmp(&a.1));
    let dealt: BTreeMap<_, Arc<str>> = users
        .into_iter()
        .enumerate()
        .map(|(nth, (user, _))| (user, (nth % groups).to_string().into()))
        .collect();
    jobs.iter_mut().for_each(|job| job.group = Some(dealt[&job.user].clone()));
    let trace_clock = if saturated { Span::ZERO } else { jobs[0].submit };
    Scenario {
        jobs,
        trace_clock,
        policy: Policy::named(policy).unwrap(),
        ..Scenario::on(nodes, Amount::cores(1))
    }
}

fn area(job: &Job) -> f64 {
    f64::from(job.request.nodes) * job.run.as_secs_f64()
}

fn group_of(job: &Job) -> usize {
    job.group.as_deref().and_then(|group| group.parse().ok()).unwrap_or_default()
}

/// Each job is valued in one run, and is among the others in the rest, so all three means are over the same jobs.
fn value(name: &str, trace: &Trace, policy: &str) {
    let mut scenario = scenario(trace, policy, FOLDS, false);
    let plain = Summary::of(&scenario, &simulate(&scenario, &AsDeclared));
    let (mut valued_s, mut runs) = (0.0, Vec::new());
    for fold in 0..FOLDS {
        let project = |nth| format!("{nth}: {{value: {}}}", u8::from(nth == fold));
        let projects: Vec<String> = (0..FOLDS).map(project).collect();
        scenario.fairness = Some(rules(&format!("{CRITERIA}projects: {{{}}}", projects.join(", "))));
        let run = Summary::of(&scenario, &simulate(&scenario, &AsDeclared));
        valued_s += run.projects.get(&*fold.to_string()).map_or(0.0, |it| it.mean_wait_s * it.jobs as f64);
        runs.push(run);
    }
    let (all, jobs) = (Summary::over(&runs), plain.jobs as f64);
    let others_s = (all.total_wait_s - valued_s) / (FOLDS - 1) as f64;
    let wait = |wait_s: f64| format!("{wait_s:.0} s ({:+.0}%)", (wait_s / plain.mean_wait_s - 1.0) * 100.0);
    println!(
        "| {name} | {policy} | {} | {} | {} | {:.1} to {:.1} | {:.1} to {:.1} d |",
        wait(valued_s / jobs),
        wait(others_s / jobs),
        wait(all.mean_wait_s),
        plain.mean_bounded_slowdown,
        all.mean_bounded_slowdown,
        plain.max_wait_s / 86_400.0,
        all.max_wait_s / 86_400.0,
    );
}

/// Three projects each want more than their target.
fn shares(name: &str, trace: &Trace, policy: &str) {
    let mut scenario = Scenario { period: Some(WEEK * 8), ..scenario(trace, policy, TARGETS.len(), true) };
    let supply = std::mem::take(&mut scenario.jobs);
    for group in 0..TARGETS.len() {
        let mut submit = Span::ZERO;
        for job in supply.iter().filter(|job| group_of(job) == group).cycle() {
            if submit >= WEEK * 8 {
                break;
            }
            scenario.jobs.push(Job { submit, ..job.clone() });
            submit += Span::SECOND.scaled(area(job) / (DEMAND * f64::from(scenario.nodes)));
        }
    }
    scenario.jobs.sort_by_key(|job| job.submit);
    let projects: Vec<String> =
        TARGETS.iter().enumerate().map(|(nth, share)| format!("{nth}: {{share: {share}}}")).collect();
    for (label, fairness) in
        [("off", None), ("on", Some(rules(&format!("projects: {{{}}}", projects.join(", ")))))]
    {
        scenario.fairness = fairness;
        let history = simulate(&scenario, &AsDeclared);
        let parts =
            [(0, 1), (1, 4), (4, 8)].map(|(from, to)| parts(&scenario, &history, WEEK * from, WEEK * to));
        let utilization = 100.0 * (1.0 - Summary::of(&scenario, &history).waste_idle);
        println!("| {name} | {policy} | {label} | {} | {utilization:.1}% |", parts.join(" | "));
    }
}

/// Each project's percentage of the node-time that was used between two times.
fn parts(scenario: &Scenario, history: &History, from: Span, to: Span) -> String {
    let mut used = [0.0; TARGETS.len()];
    for stretch in &history.stretches {
        let Some(index) = stretch.job() else { continue };
        let overlap = stretch.end.min(scenario.zero + to) - stretch.start.max(scenario.zero + from);
        used[group_of(&scenario.jobs[index])] +=
            f64::from(stretch.request.nodes) * overlap.as_secs_f64().max(0.0);
    }
    used.map(|own| format!("{:.1}", 100.0 * own / used.iter().sum::<f64>())).join(" / ")
}

/// From a job's end to the next start, on a full machine. One user has half of the queue.
fn speed() {
    const JOBS: usize = 1_000_000;
    const USERS: usize = 1000;
    const NODES: u32 = 100;
    let mut engine = Engine::new(Settings { keeps_records: false, ..Settings::default() }, Start::default());
    let mut now = Time::from_secs(1_800_000_000);
    for nth in 0..NODES {
        let node = NodeSpec::new(format!("n{nth}").into(), "default".into(), Amount::cores(1));
        engine.handle(now, Event::NodeJoined { node, holds: Vec::new() });
    }
    let users: Vec<Arc<str>> = (0..USERS).map(|nth| format!("u{nth}").into()).collect();
    for nth in 0..JOBS {
        let user = users[if nth < JOBS / 2 { 0 } else { nth % USERS }].clone();
        let spec = JobSpec::new("job".into(), user, Request::whole_nodes(1), Span::HOUR);
        engine.command(now, Command::Submit(spec)).unwrap();
    }
    let mut running = std::collections::VecDeque::<(NodeId, _)>::new();
    println!("\n| Rules, with {JOBS} jobs of {USERS} users waiting | Setting them | Median pass | Slowest |");
    for (label, yaml) in [
        ("none", "weights: none"),
        ("weights", CRITERIA),
        ("other weights", "weights: {share: 1}"),
        ("weights and quotas", "users: {'*': {nodes: 2}}\nweights: {share: 1}"),
    ] {
        let mut times_ms = Vec::new();
        for step in 0..=200 {
            now += Span::SECOND;
            let began = Instant::now();
            if step == 0 {
                engine.command(now, Command::SetRules(rules(yaml))).unwrap();
            } else if let Some((node, attempt)) = running.pop_front() {
                let report = Report::Ended { at: now, outcome: Outcome::SUCCESS, cleared: true };
                engine.handle(now, Event::Reported { node, attempt, report });
            }
            for effect in engine.decide_and_plan(now) {
                if let Effect::Launch(launch) = effect {
                    running.push_back((launch.nodes.first().unwrap(), launch.attempt));
                }
            }
            times_ms.push(began.elapsed().as_secs_f64() * 1000.0);
            assert_eq!(running.len(), NODES as usize);
        }
        times_ms[1..].sort_by(f64::total_cmp);
        println!("| {label} | {:.1} ms | {:.2} ms | {:.2} ms |", times_ms[0], times_ms[100], times_ms[200]);
    }
}
