//! Commands and endpoints, at a usual size and at ten times that. None should take much over ten times as long.
//!
//! The suite is written out task by task, in block style, and each task has its own script, run time and deadline.
//! Every hundredth has an input. The queue holds as many jobs as the suite has tasks, of 96 sizes and limits.
//! `ISOTACH_BENCH_TASKS=N` sets the smaller size.

use std::fmt::Write;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use isotach_proto::Address;
use isotach_proto::client::scheduler_client::SchedulerClient;
use isotach_proto::client::{Program, Resources, Submission};

const GROUPS: usize = 100;
const CYCLE: &str = "w/2100010100";

/// In this order, since some change the state. `edit` changes the file, `restart` is up to the first status, `fill`
/// submits the queue over gRPC, and `TENTH` names every tenth job. A path is asked of the REST API, or is `/metrics`.
const STEPS: &[&str] = &[
    "check flows/w.yaml",
    "plan flows/w.yaml --cycle 2100010100",
    "plan flows/w.yaml --cycle 2100010100 --nodes 1 --cores 8 --all",
    "restart",
    "start CYCLE --yes",
    "status",
    "status --all",
    "status --all --json",
    "why",
    "why CYCLE/g0/t99",
    "what-if --late obs0=10m",
    "inputs --all",
    "tokens create --role administrator",
    "/status",
    "/status?all=true",
    "/why",
    "/why?of=CYCLE/g0/t99",
    "/deadlines",
    "/cycles?workflow=w",
    "/cycles/CYCLE",
    "/cycles/CYCLE/task?name=g0/t99",
    "/inputs",
    "/capacity",
    "/metrics",
    "hold CYCLE --yes",
    "release CYCLE --yes",
    "deadline CYCLE --by 1h --yes",
    "priority CYCLE --to 5 --yes",
    "edit",
    "reload --yes",
    "mark-done CYCLE --yes",
    "report --until 2101010100",
    "/report?since=2020010100&until=2101010100",
    "/events?from=1",
    "rerun CYCLE g0/t0 --downstream --yes",
    "restart",
    "fill",
    "submit --time 1h -- true",
    "jobs",
    "jobs --json",
    "jobs 100",
    "why 100",
    "gaps",
    "nodes",
    "usage",
    "projects",
    "quotas",
    "priorities",
    "/status",
    "/jobs",
    "/jobs?names=100",
    "/jobs/100",
    "/attempts?of=100",
    "/search/jobs",
    "/search/jobs?name=absent",
    "/search/nodes",
    "/nodes",
    "/nodes/HOST",
    "/nodes/HOST/history",
    "/gaps",
    "/capacity",
    "/utilization",
    "/usage",
    "/fairness",
    "/bookings",
    "/users",
    "/metrics",
    "hold TENTH",
    "change TENTH --time 2h",
    "release TENTH",
    "cancel TENTH",
    "jobs --all",
    "audit",
    "alarms",
    "/jobs?all=true",
    "/audit",
    "/audit?about=absent",
    "/alarms?all=true",
    "backup copy",
    "restart",
];

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

fn main() {
    let usual = std::env::var("ISOTACH_BENCH_TASKS").map_or(10_000, |tasks| tasks.parse().unwrap());
    let [small, large] = [usual, 10 * usual].map(play);
    println!("{usual:>9} {:>9} tasks or jobs; milliseconds, and their ratio", 10 * usual);
    for ((step, small), large) in STEPS.iter().zip(small).zip(large).filter(|((step, _), _)| **step != "edit")
    {
        let ratio = large.div_duration_f64(small);
        let [small, large] = [small, large].map(|it| it.as_secs_f64() * 1e3);
        println!("{small:>9.1} {large:>9.1} {ratio:>5.1}  {step}");
    }
}

fn play(tasks: usize) -> Vec<Duration> {
    let temporary = tempfile::tempdir().unwrap();
    let (folder, mut server) = (temporary.path(), None);
    std::fs::create_dir(folder.join("flows")).unwrap();
    let write = |script| std::fs::write(folder.join("flows/w.yaml"), suite(tasks, script)).unwrap();
    write("first");
    let tenth: Vec<_> = (10..=tasks).step_by(10).map(|id| id.to_string()).collect();
    let mut token = String::new();
    let time = |&step: &&str| {
        if step.starts_with('/') {
            // Some answers are kept for a second, and one that is kept shows nothing of its cost.
            std::thread::sleep(Duration::from_millis(1100));
        }
        let began = Instant::now();
        match step {
            "edit" => write("second"),
            "restart" => {
                server.take();
                server = Some(serve(folder));
                run(folder, "status");
            }
            "fill" => fill(folder, tasks),
            "tokens create --role administrator" => {
                let output = isotach(folder, step).stdout(Stdio::piped()).output().unwrap();
                token = String::from_utf8(output.stdout).unwrap();
            }
            _ if step.starts_with('/') => get(folder, step, token.trim()),
            _ => run(folder, &step.replace("TENTH", &tenth.join(" "))),
        }
        began.elapsed()
    };
    STEPS.iter().map(time).collect()
}

/// None may start yet, so that no process outlives the benchmark: the node is drained.
#[tokio::main(flavor = "current_thread")]
async fn fill(folder: &Path, jobs: usize) {
    run(folder, &format!("nodes drain {}", isotach_agents::host_name()));
    let client = SchedulerClient::new(Address::of_state(&folder.join("state")).dial().await.unwrap());
    let job = |n: u32| Submission {
        program: Some(Program { argv: vec!["true".into()], workdir: "/".into(), ..Default::default() }),
        resources: Some(Resources { nodes: 1, cores: 1 + n / 120 % 8, ..Default::default() }),
        time_limit_s: Some(f64::from(1 + n / 10 % 12) * 3600.0),
        ..Default::default()
    };
    let submit = async |n| _ = client.clone().submit(job(n)).await.unwrap();
    stream::iter(0..jobs as u32).for_each_concurrent(256, submit).await;
}

#[tokio::main(flavor = "current_thread")]
async fn get(folder: &Path, path: &str, token: &str) {
    let log = std::fs::read_to_string(folder.join("log")).unwrap();
    let site = log.split("listening on ").nth(1).unwrap().split_whitespace().next().unwrap();
    let base = if path == "/metrics" { "" } else { "/api/v1" };
    let path = path.replace("CYCLE", CYCLE).replace("HOST", &isotach_agents::host_name());
    let url = reqwest::Url::parse(site).unwrap().join(&format!("{base}{path}")).unwrap();
    let http = isotach_server::http::client_for(&url).no_proxy().build().unwrap();
    let answer = http.get(url).bearer_auth(token).send().await.unwrap();
    let (status, text) = (answer.status(), answer.text().await.unwrap());
    assert!(status.is_success(), "{path}: {text}");
}

/// No input ever comes, so nothing runs.
fn suite(tasks: usize, script: &str) -> String {
    let mut text = String::from("name: w\ninputs:\n");
    for n in 0..tasks / 100 {
        _ = writeln!(text, "  obs{n}:\n    file: obs/{n}\n    expected: {}m", n % 60);
    }
    text += "tasks:\n";
    for n in 0..tasks {
        let (group, own) = (n / (tasks / GROUPS), n % (tasks / GROUPS));
        if own == 0 {
            _ = writeln!(text, "  g{group}:\n    tasks:");
        }
        let before = (own > 0).then(|| format!("t{}", own - 1));
        let needs = before.into_iter().chain((n % 100 == 0).then(|| format!("obs{}", n / 100)));
        _ = writeln!(text, "      t{own}:\n        run: ./{script} {n}\n        runtime: {}s", 1 + n % 59);
        _ = writeln!(text, "        needs: [{}]", needs.collect::<Vec<_>>().join(", "));
        _ = writeln!(text, "        deadline: {}m", 120 + own);
    }
    text
}

fn isotach(folder: &Path, line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_isotach"));
    command.args(line.replace("CYCLE", CYCLE).split(' ')).current_dir(folder);
    command.env("ISOTACH_STATE", "state").stdout(Stdio::null());
    command
}

fn run(folder: &Path, line: &str) {
    let output = isotach(folder, line).output().unwrap();
    assert!(output.status.success(), "{line:.80}: {}", String::from_utf8_lossy(&output.stderr));
}

fn serve(folder: &Path) -> Server {
    let log = std::fs::File::create(folder.join("log")).unwrap();
    let line = "serve flows --cores 128 --listen 127.0.0.1:0";
    let mut server = Server(isotach(folder, line).stderr(log).spawn().unwrap());
    while !std::fs::read_to_string(folder.join("log")).unwrap().contains("serving") {
        assert!(server.0.try_wait().unwrap().is_none(), "the scheduler has stopped");
        std::thread::sleep(Duration::from_millis(2));
    }
    server
}
