//! A folder to run `isotach` in, and ways to wait for what it does.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

/// Long enough for a heavily loaded machine. Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(90);

/// A temporary folder, which is the working folder of every command. None of Isotach's variables is set.
pub struct Sandbox {
    folder: TempDir,
}

/// A command that has ended.
#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A command that runs beside the test, and is killed if the test ends first.
pub struct Background {
    child: Child,
    stdout: PathBuf,
    stderr: PathBuf,
}

impl Sandbox {
    pub fn new() -> Sandbox {
        let folder = TempDir::new().unwrap();
        fs::create_dir(folder.path().join("tmp")).unwrap();
        Sandbox { folder }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Copies files of a suite in `workflows/` into the folder `to`.
    pub fn copy_suite(&self, suite: &str, files: &[&str], to: &str) {
        fs::create_dir(self.path(to)).unwrap();
        let from = Path::new(env!("CARGO_MANIFEST_DIR")).join("workflows").join(suite);
        // A script written by this process could be "busy" while another test's child still holds it open.
        assert!(
            Command::new("cp").current_dir(from).args(files).arg(self.path(to)).status().unwrap().success()
        );
    }

    /// The file's text, or nothing if it does not exist yet.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_isotach"));
        command.args(args).current_dir(self.folder.path()).stdin(Stdio::null());
        drop_inherited_settings(&mut command).env("TMPDIR", self.path("tmp"));
        // The servers of the tests are on this host.
        command.env_remove("HTTP_PROXY").envs(["no_proxy", "NO_PROXY"].map(|it| (it, "127.0.0.1,localhost")));
        command
    }

    pub fn run(&self, args: &[&str]) -> Finished {
        self.start(args).wait()
    }

    pub fn start(&self, args: &[&str]) -> Background {
        self.start_command(self.command(args))
    }

    pub fn start_command(&self, command: Command) -> Background {
        self.spawn(command, Stdio::from)
    }

    /// Runs `command` into a pipe whose reader has gone.
    pub fn run_unread(&self, command: Command) -> Finished {
        self.spawn(command, |_| std::io::pipe().unwrap().1.into()).wait()
    }

    fn spawn(&self, mut command: Command, stdout_from: fn(File) -> Stdio) -> Background {
        let capture = || -> (File, PathBuf) {
            tempfile::Builder::new().prefix(".output").tempfile_in(&self.folder).unwrap().keep().unwrap()
        };
        let ((out, stdout), (err, stderr)) = (capture(), capture());
        let child = command.stdout(stdout_from(out)).stderr(err).process_group(0).spawn().unwrap();
        Background { child, stdout, stderr }
    }
}

impl Finished {
    #[track_caller]
    pub fn expect_code(self, code: i32) -> Finished {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn expect_stdout(self, text: &str) -> Finished {
        assert!(self.stdout.contains(text), "no `{text}` in:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn expect_stderr(self, text: &str) -> Finished {
        assert!(self.stderr.contains(text), "no `{text}` in:\n{}\nstdout:\n{}", self.stderr, self.stdout);
        self
    }

    /// On either stream.
    #[track_caller]
    pub fn expect_output(self, text: &str) -> Finished {
        let is_there = self.stdout.contains(text) || self.stderr.contains(text);
        assert!(is_there, "no `{text}` in:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error} in:\n{}\nstderr:\n{}", self.stdout, self.stderr))
    }
}

impl Background {
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// What it has printed so far, on both streams.
    pub fn output(&self) -> String {
        lossy(&self.stdout) + &lossy(&self.stderr)
    }

    #[track_caller]
    pub fn wait(mut self) -> Finished {
        let status = poll(|| self.child.try_wait().unwrap())
            .unwrap_or_else(|| panic!("the command did not end; it printed:\n{}", self.output()));
        Finished { code: status.code(), stdout: lossy(&self.stdout), stderr: lossy(&self.stderr) }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("a background command printed:\n{}", self.output());
        }
    }
}

/// With `ISOTACH_SCHEDULER` or `ISOTACH_JOIN` set by whoever runs the tests, they would act on a real scheduler.
pub fn drop_inherited_settings(command: &mut Command) -> &mut Command {
    let names = std::env::vars_os().map(|(name, _)| name);
    names
        .filter(|name| name.as_encoded_bytes().starts_with(b"ISOTACH_"))
        .for_each(|it| _ = command.env_remove(it));
    command.env_remove("CUDA_VISIBLE_DEVICES")
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    poll(|| holds().then_some(())).unwrap_or_else(|| panic!("gave up waiting until {what}"));
}

fn poll<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let began = Instant::now();
    while began.elapsed() < PATIENCE {
        if let Some(found) = look() {
            return Some(found);
        }
        std::thread::sleep((began.elapsed() / 10).clamp(Duration::from_millis(1), Duration::from_millis(50)));
    }
    None
}

fn lossy(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}
