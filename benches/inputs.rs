//! Input files: how soon a rename is reported and starts a task, and what it costs to wait for 50,000.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread::sleep;
use std::time::{Duration, Instant, UNIX_EPOCH};

use isotach_server::inputs::{Sighting, Watcher};
use isotach_workflow::{InputFile, Span};
use rustix::time::{ClockId, clock_gettime};

const RENAMES: usize = 200;
const PENDING: u32 = 50_000;
/// Each of that many files is polled once in this time.
const ROUND: Duration = Duration::from_millis(33_500);

fn main() {
    time_starts();
    time_renames("an existing folder", true);
    time_renames("a new folder", false);
    cost_of_waiting("absent", |_| ());
    cost_of_waiting("cut short", |path| fs::write(path, "GRIB").unwrap());
}

fn input(path: PathBuf) -> InputFile {
    InputFile { path, settle: Span::SECOND, ..InputFile::default() }
}

/// With the real binary. The start of the task's shell is included.
fn time_starts() {
    let root = tempfile::tempdir().unwrap();
    let path = |name: &str| root.path().join(name);
    let flow = format!(
        "name: flow
inputs: {{obs: {{each: {{n: 0..{RENAMES}}}, file: 'in/{{n}}'}}}}
tasks: {{take: {{each: {{n: 0..{RENAMES}}}, needs: obs, run: 'echo $EPOCHREALTIME > started$n'}}}}"
    );
    fs::write(path("flow.yaml"), flow).unwrap();
    fs::create_dir(path("in")).unwrap();
    let mut run = Command::new(env!("CARGO_BIN_EXE_isotach"));
    run.args(["run", "flow.yaml"]).current_dir(&root).env("LC_ALL", "C").stdout(Stdio::null());
    let mut run = run.spawn().unwrap();
    let delay = |n: usize| {
        fs::write(path("staged"), "data").unwrap();
        sleep(Duration::from_millis(20));
        let renamed = UNIX_EPOCH.elapsed().unwrap();
        fs::rename(path("staged"), path(&format!("in/{n}"))).unwrap();
        loop {
            sleep(Duration::from_millis(20));
            if let Ok(started) =
                fs::read_to_string(path(&format!("started{n}"))).unwrap_or_default().trim().parse()
            {
                break Duration::from_secs_f64(started) - renamed;
            }
        }
    };
    // The first waits for the scheduler to start.
    let mut delays = (0..=RENAMES).map(delay).collect::<Vec<_>>().split_off(1);
    assert!(run.wait().unwrap().success());
    delays.sort();
    println!("rename to task start: median {:.2?}, slowest {:.2?}", delays[RENAMES / 2], delays[RENAMES - 1]);
}

fn time_renames(into: &str, folder_exists: bool) {
    let (sender, arrivals) = mpsc::channel();
    let watcher = Watcher::start(move |_, sighting| {
        if matches!(sighting, Sighting::Arrived { .. }) {
            sender.send(Instant::now()).unwrap();
        }
    })
    .unwrap();
    // 150 messages of 8 KiB.
    let message = [&b"BUFR\0\x20\0\x04"[..], &[0; 8180], b"7777"].concat();
    let root = tempfile::tempdir().unwrap();
    let mut delays = Vec::new();
    for key in 0..RENAMES {
        let (staged, folder) = (root.path().join("staged"), root.path().join(key.to_string()));
        if folder_exists {
            fs::create_dir(&folder).unwrap();
        }
        watcher.watch(key, input(folder.join("obs.bufr")));
        fs::write(&staged, message.repeat(150)).unwrap();
        sleep(Duration::from_millis(10));
        fs::create_dir_all(&folder).unwrap();
        let renamed = Instant::now();
        fs::rename(staged, folder.join("obs.bufr")).unwrap();
        delays.push(arrivals.recv().unwrap() - renamed);
    }
    delays.sort();
    println!("rename into {into}: median {:.2?}, slowest {:.2?}", delays[RENAMES / 2], delays[RENAMES - 1]);
}

fn cost_of_waiting(state: &str, prepare: impl Fn(&Path)) {
    let root = tempfile::tempdir().unwrap();
    let watcher = Watcher::start(|_, _| ()).unwrap();
    for key in 0..PENDING {
        let path = root.path().join(format!("{key}.grib"));
        prepare(&path);
        watcher.watch(key, input(path));
    }
    let cpu = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap();
    sleep(ROUND.mul_f64(1.25));
    let before = cpu();
    sleep(ROUND);
    let share = (cpu() - before).div_duration_f64(ROUND);
    println!("{PENDING} files, all {state}: {:.2}% of a core", 100.0 * share);
}
