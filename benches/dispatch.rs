//! The real binary on trivial work: a chain, a fan-out, submissions and `status`.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const STAMP: &str = "date +%s%N >> stamps";
const ROUNDS: usize = 5;
const CHAIN: u32 = 200;
const FAN: u32 = 1000;
const CLIENTS: u32 = 4;
const CALLS: u32 = 250;

fn main() {
    println!("median of {ROUNDS} rounds");
    let chain = format!("step: {{run: '{STAMP}', each: {{n: 1..{CHAIN}}}, needs: 'step[n-1]'}}");
    let hop = |whole: Duration| whole.as_secs_f64() * 1e3 / f64::from(CHAIN - 1);
    println!("chain of {CHAIN}, with no scheduler: {:.2} ms a hop", hop(median(chain_directly)));
    println!("chain of {CHAIN}: {:.2} ms a hop", hop(median(|| run(&chain))));

    let fan = format!(
        "first: {{run: '{STAMP}'}}, each: {{run: '{STAMP}', each: {{n: 1..{FAN}}}, needs: first}}, \
         last: {{run: '{STAMP}', needs: each}}"
    );
    println!("fan-out of {FAN}: {:.0} tasks a second", f64::from(FAN) / median(|| run(&fan)).as_secs_f64());
    clients();
}

fn median(mut measure: impl FnMut() -> Duration) -> Duration {
    let mut times = [(); ROUNDS].map(|()| measure());
    times.sort();
    times[ROUNDS / 2]
}

fn isotach(folder: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_isotach"));
    command.args(args).current_dir(folder).env("ISOTACH_STATE", "state").stdout(Stdio::null());
    command
}

fn succeed(command: &mut Command) {
    assert!(command.status().unwrap().success());
}

fn first_stamp_to_last(folder: &Path) -> Duration {
    let text = std::fs::read_to_string(folder.join("stamps")).unwrap();
    let stamps = || text.lines().map(|stamp| stamp.parse::<u64>().unwrap());
    Duration::from_nanos(stamps().max().unwrap() - stamps().min().unwrap())
}

fn chain_directly() -> Duration {
    let folder = tempfile::tempdir().unwrap();
    (0..CHAIN).for_each(|_| succeed(Command::new("bash").args(["-c", STAMP]).current_dir(&folder)));
    first_stamp_to_last(folder.path())
}

fn run(tasks: &str) -> Duration {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("flow.yaml"), format!("name: flow\ntasks: {{{tasks}}}")).unwrap();
    succeed(&mut isotach(folder.path(), &["run", "flow.yaml", "--state", "state"]));
    first_stamp_to_last(folder.path())
}

/// Against a scheduler with no nodes, whose open cycle has 100,000 tasks.
fn clients() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let flow = "name: flow\ncycles: {every: 24h, start: 2020010100, end: 2020010100}
tasks: {post: {run: exit 0, each: {n: 1..100000}, deadline: 1h}}";
    std::fs::write(folder.join("flow.yaml"), flow).unwrap();
    let mut server = isotach(folder, &["serve", "."]).stderr(Stdio::null()).spawn().unwrap();
    while !folder.join("state/isotach.sock").exists() {
        std::thread::sleep(Duration::from_millis(10));
    }
    let timed = |clients, calls, args: &[&str]| {
        median(|| {
            let began = Instant::now();
            std::thread::scope(|scope| {
                for _ in 0..clients {
                    scope.spawn(|| (0..calls).for_each(|_| succeed(&mut isotach(folder, args))));
                }
            });
            began.elapsed() / (clients * calls)
        })
    };
    println!("a command (`nodes`): {:.2?}", timed(1, CALLS, &["nodes"]));
    println!("status of 100,000 tasks: {:.1?}", timed(1, 10, &["status"]));
    let each = timed(CLIENTS, CALLS, &["submit", "--", "true"]);
    println!("submissions from {CLIENTS} clients: {:.0} a second", 1.0 / each.as_secs_f64());
    server.kill().and_then(|()| server.wait()).unwrap();
}
