//! What a batch job runs: it says that it has its nodes, waits for the launch, and supervises that one attempt.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, ptr};

use anyhow::{Context, Result};
use isotach_proto::agent::{AttemptId, Batch, Cause, Ended, Event, Label, Launch, Meter, from_agent};
use rustix::process::Pid;

use super::folder::{Arrival, Folder, News};
use super::system::Allocation;
use crate::clock::{now, steady_ms, wall_ms};
use crate::ledger::{self, Book, Effect, Fact, Keys, Ledger};
use crate::marks::{self, Census};
use crate::script::{self, DEFAULT_PATH};
use crate::wire::Note;

/// Between looks at the orders. It grows from the first to the second as time passes.
const LOOK: (Duration, Duration) = (Duration::from_millis(4), Duration::from_millis(500));
const SWEEP: Duration = Duration::from_millis(50);
pub(super) const SIGN_OF_LIFE: Duration = Duration::from_secs(20);
/// A batch system that ends a job sends SIGCONT to all its processes, and SIGTERM within this time.
const WARNING: Duration = Duration::from_secs(1);
/// How much of a failed script's errors is searched for the batch system's words.
const LAST_WORDS: u64 = 64 << 10;
const PASSED_ON: [i32; 5] = [libc::SIGHUP, libc::SIGUSR1, libc::SIGUSR2, libc::SIGURG, libc::SIGXCPU];

struct Pilot {
    folder: Folder,
    allocation: Allocation,
    /// Tells it from any other pilot of this folder, and marks its processes.
    mark: u64,
    offset: u64,
    signals: libc::sigset_t,
    child: Option<Child>,
    continued: Option<Instant>,
    is_terminated: bool,
    /// Where the script's errors go.
    errors: PathBuf,
}

/// Returns the job's exit code. This takes over the process, and must be called on its only thread.
pub fn run(folder: &Path, idle: Duration, allocation: Allocation) -> Result<u8> {
    let (folder, mark) = (Folder(folder.into()), marks::mark_from(super::random()));
    let signals = block_signals();
    // Orphans then stay where a batch system that follows parents finds them.
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let arrival = Arrival {
        pilot: mark,
        job: allocation.job.clone(),
        host: allocation.hosts.first().cloned().unwrap_or_default(),
        at_ms: wall_ms(),
    };
    folder
        .report(News::Arrived(arrival))
        .with_context(|| format!("cannot write in {}", folder.0.display()))?;
    let mut pilot = Pilot {
        folder,
        allocation,
        mark,
        offset: 0,
        signals,
        child: None,
        continued: None,
        is_terminated: false,
        errors: "/proc/self/fd/2".into(),
    };
    pilot.work(idle)
}

/// Passes on a script's event, meter or label, from any of its nodes.
pub(crate) fn note(folder: &Path, note: Note) -> Result<()> {
    let (folder, Note { id, name, value, text, .. }) = (Folder(folder.into()), note);
    let cannot = || format!("cannot reach the bridge through {}", folder.0.display());
    let launch = folder.read_orders(&mut 0).with_context(cannot)?.into_iter().find_map(|order| order.launch);
    let launch = launch.with_context(|| format!("attempt {id} is not running"))?;
    if text.is_none() {
        ledger::check_declared(&name, value.is_some(), &launch.events, &launch.meters)
            .map_err(anyhow::Error::msg)?;
    }
    let progress = match (text, value, Some(id)) {
        (Some(text), _, id) => Label { id, name, text }.into(),
        (None, Some(value), id) => Meter { id, name, value }.into(),
        (None, None, id) => Event { id, name }.into(),
    };
    folder.report(News::Progress(progress)).with_context(cannot)
}

impl Pilot {
    fn work(&mut self, idle: Duration) -> Result<u8> {
        let (began, mut spoke) = (Instant::now(), Instant::now());
        let mut ledger = Ledger::recover(now(), Book::default(), String::new());
        let (mut attempt, mut ending, mut is_signalled) = (None, None, false);
        loop {
            for order in self.folder.read_orders(&mut self.offset).unwrap_or_default() {
                if order.pilot != self.mark {
                    return Ok(0);
                }
                if let Some(launch) = order.launch.filter(|_| !self.is_terminated) {
                    attempt = launch.id;
                    ledger.launch(now(), launch, Keys::default());
                }
                order.stop.inspect(|stop| ledger.stop(now(), stop));
            }
            if attempt.is_none() && self.is_terminated {
                return Ok(1);
            }
            if attempt.is_none() && began.elapsed() > idle {
                self.folder.report(News::Left(self.mark))?;
                return Ok(0);
            }
            let id = attempt.unwrap_or_default();
            if let Some(status) = self.child.as_mut().and_then(|child| child.try_wait().ok()?) {
                self.child = None;
                let (exit_code, signal, cleared) =
                    (status.code(), status.signal(), self.members().is_empty());
                ledger.learn(
                    now(),
                    id,
                    Fact::Exited { exit_code, signal, interrupted: is_signalled, cleared },
                );
            } else if ending.is_some() && self.members().is_empty() {
                ledger.learn(now(), id, Fact::Cleared);
            }
            ledger.tick(now());
            while let effects = ledger.take_effects()
                && !effects.is_empty()
            {
                for effect in effects {
                    match effect {
                        Effect::Spawn(launch, _) => ledger.learn(now(), id, self.start(id, &launch)),
                        Effect::Signal(_, signal) => {
                            is_signalled = true;
                            self.members().into_iter().for_each(|pid| kill(pid.as_raw_pid(), signal));
                        }
                        Effect::Warn(_, warning) => {
                            let script = self.child.as_ref().map(|child| child.id() as i32);
                            let members = self.members().into_iter().map(Pid::as_raw_pid);
                            members
                                .filter(|&pid| (Some(pid) == script) == warning.to_script)
                                .for_each(|pid| kill(pid, warning.signal));
                        }
                        Effect::Report(report) => match report.message {
                            Some(from_agent::Message::Ended(ended)) => ending = Some(ended),
                            Some(from_agent::Message::Started(_)) => {
                                self.folder.report(News::Progress(report)).ok();
                            }
                            _ => {}
                        },
                        Effect::Save(_) | Effect::Clear(..) | Effect::SetLogsAside => {}
                    }
                }
            }
            if let Some(ended) = ending.take_if(|_| ledger.is_idle()) {
                return Ok(self.finish(ended));
            }
            if spoke.elapsed() > SIGN_OF_LIFE {
                spoke = Instant::now();
                self.folder.report(News::Alive(())).ok();
            }
            let pause = if ending.is_some() { SWEEP } else { (began.elapsed() / 8).clamp(LOOK.0, LOOK.1) };
            let due =
                ledger.next_wake_ms().map(|due_ms| Duration::from_millis(due_ms.saturating_sub(steady_ms())));
            self.sleep(due.map_or(pause, |due| due.min(pause)));
        }
    }

    /// A script that exits 0 on the batch system's SIGTERM has not thereby done its work.
    fn finish(&mut self, mut ended: Ended) -> u8 {
        while self.sleep(Duration::ZERO) {}
        while !self.is_terminated && self.continued.is_some_and(|at| at.elapsed() < WARNING) {
            self.sleep(SWEEP);
        }
        let outcome = ended.outcome.get_or_insert_default();
        if self.is_terminated && matches!(outcome.cause(), Cause::Exited | Cause::Signalled) {
            outcome.set_cause(Cause::Cancelled);
        }
        let code = match (outcome.cause(), outcome.exit_code, outcome.signal) {
            (Cause::Exited, Some(code), _) => code,
            (_, _, Some(signal)) => 128 + signal,
            _ => 1,
        };
        if outcome.cause() == Cause::Exited && code != 0 && self.ran_out_of_memory().unwrap_or(false) {
            outcome.set_cause(Cause::OutOfMemory);
        }
        // If this fails, the exit code still tells the bridge most of it.
        if let Err(error) = self.folder.report(News::Progress(Ended { cleared: true, ..ended }.into())) {
            eprintln!("isotach: cannot write in {}: {error}", self.folder.0.display());
        }
        code as u8
    }

    fn ran_out_of_memory(&self) -> io::Result<bool> {
        // To open a pipe might never return.
        let Some(about) = Some(self.errors.metadata()?).filter(|it| it.is_file()) else { return Ok(false) };
        let (mut file, mut words) = (File::open(&self.errors)?, Vec::new());
        file.seek(SeekFrom::Start(about.len().saturating_sub(LAST_WORDS)))?;
        file.take(LAST_WORDS).read_to_end(&mut words)?;
        let Allocation { job, tells_of_memory, .. } = &self.allocation;
        Ok(String::from_utf8_lossy(&words).lines().any(|line| tells_of_memory(job, line)))
    }

    fn start(&mut self, id: AttemptId, launch: &Launch) -> Fact {
        match self.spawn(id, launch) {
            Ok(child) => {
                self.child = Some(child);
                Fact::Started { at_ms: wall_ms() }
            }
            Err(error) => {
                eprintln!("isotach: {error:#}");
                Fact::NotStarted { reason: format!("{error:#}") }
            }
        }
    }

    fn spawn(&mut self, id: AttemptId, launch: &Launch) -> Result<Child> {
        let (program, arguments) = launch.argv.split_first().context("there is no program to run")?;
        let workdir = match launch.workdir.as_str() {
            "" => env::home_dir().unwrap_or_default(),
            workdir => workdir.into(),
        };
        fs::create_dir_all(&workdir)
            .with_context(|| format!("cannot create the folder {}", workdir.display()))?;
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&workdir).stdin(Stdio::null());
        if let Some(files) = &launch.batch {
            redirect(&mut command, &workdir, files)?;
            if let Some(name) = [&files.error, &files.output].into_iter().find(|name| !name.is_empty()) {
                self.errors = workdir.join(name);
            }
        }
        command.env_clear().envs(self.environment(id, launch));
        let (mark, signals) = (self.mark, self.signals);
        // SAFETY: both calls are safe between fork and exec.
        unsafe {
            command.pre_exec(move || {
                marks::wear(mark);
                libc::sigprocmask(libc::SIG_UNBLOCK, &signals, ptr::null_mut());
                Ok(())
            })
        };
        command.spawn().with_context(|| format!("cannot run `{program}`"))
    }

    fn environment(&self, id: AttemptId, launch: &Launch) -> BTreeMap<OsString, OsString> {
        let is_theirs = |name: &OsString| name.to_str().is_some_and(self.allocation.owns_variable);
        let mut env: BTreeMap<OsString, OsString> = env::vars_os().filter(|_| !launch.replace_env).collect();
        let given = launch.env.iter().map(|it| (OsString::from(&it.name), OsString::from(&it.value)));
        // Those would describe an allocation that the caller was in.
        env.extend(given.filter(|(name, _)| !is_theirs(name)));
        env.extend(env::vars_os().filter(|(name, _)| is_theirs(name)));

        // PATH has no way to quote a colon. Our own folder is the job's.
        let bin = match self.folder.0.ancestors().nth(2).map(|spool| spool.join("bin")) {
            Some(bin) if !bin.to_string_lossy().contains(':') => bin.into_os_string(),
            _ => format!("/proc/{}/cwd/../../bin", std::process::id()).into(),
        };
        let mut path = bin.clone();
        path.extend([":".into(), env.remove(&OsString::from("PATH")).unwrap_or(DEFAULT_PATH.into())]);
        let ours = [
            ("PATH", path),
            (script::OWN_PATH, bin.clone()),
            (script::BIN, bin),
            (script::ATTEMPT, id.to_string().into()),
            // Whoever can write the folder's files is the job's owner.
            (script::CREDENTIAL, OsString::new()),
            (script::SUPERVISOR, self.folder.0.clone().into()),
            ("ISOTACH_HOSTS", self.allocation.hosts.join(",").into()),
            ("ISOTACH_NODES", self.allocation.hosts.len().to_string().into()),
        ];
        env.extend(ours.map(|(name, value)| (name.into(), value)));
        let cores = self.allocation.cores.filter(|_| launch.bid.as_ref().is_some_and(|bid| bid.whole));
        env.extend(cores.map(|cores| ("ISOTACH_CORES".into(), cores.to_string().into())));
        env
    }

    fn members(&self) -> Vec<Pid> {
        Census::take().members(self.mark, None)
    }

    /// Returns whether a signal cut it short. The batch system's SIGTERM reaches the script by itself.
    fn sleep(&mut self, most: Duration) -> bool {
        let most = libc::timespec { tv_sec: most.as_secs() as _, tv_nsec: most.subsec_nanos() as _ };
        // SAFETY: both arguments outlive the call, and no details are asked for.
        match unsafe { libc::sigtimedwait(&self.signals, ptr::null_mut(), &most) } {
            -1 => return false,
            libc::SIGCHLD => {}
            libc::SIGCONT => self.continued = Some(Instant::now()),
            libc::SIGTERM | libc::SIGINT => self.is_terminated = true,
            signal => self.child.iter().for_each(|child| kill(child.id() as i32, signal)),
        }
        true
    }
}

fn redirect(command: &mut Command, workdir: &Path, files: &Batch) -> Result<()> {
    let create = |name: &str| {
        let path = workdir.join(name);
        path.parent().map(fs::create_dir_all);
        let file = File::options().create(true).append(true).open(&path);
        // A device such as /dev/null cannot be emptied.
        file.inspect(|file| _ = (!files.append).then(|| file.set_len(0)))
            .with_context(|| format!("cannot open {name}"))
    };
    if !files.input.is_empty() {
        command.stdin(
            File::open(workdir.join(&files.input)).with_context(|| format!("cannot open {}", files.input))?,
        );
    }
    if !files.output.is_empty() {
        let output = create(&files.output)?;
        command.stderr(output.try_clone()?).stdout(output);
    }
    if !files.error.is_empty() {
        command.stderr(create(&files.error)?);
    }
    Ok(())
}

fn block_signals() -> libc::sigset_t {
    // SAFETY: the set is initialised before use, and no handler is installed.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&mut set);
        for signal in [libc::SIGCHLD, libc::SIGCONT, libc::SIGTERM, libc::SIGINT].into_iter().chain(PASSED_ON)
        {
            libc::sigaddset(&mut set, signal);
        }
        libc::sigprocmask(libc::SIG_SETMASK, &set, ptr::null_mut());
        set
    }
}

fn kill(pid: i32, signal: i32) {
    // SAFETY: a plain system call.
    unsafe { libc::kill(pid, signal) };
}
