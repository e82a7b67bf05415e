//! From a Launch to a running process: its environment, its folder and its log.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{chown, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use isotach_proto::agent::{AttemptId, Batch, Launch};

use super::cgroups::Cgroup;
use super::exec::{self, Failure, Process, Program, Redirection};
use crate::accounts::{Account, Identity};
use crate::ledger::Keys;
use crate::mpi;
use crate::script::{self, DEFAULT_PATH};
use crate::spool::Spool;

/// What scripts inherit from the agent, beside `LC_*`.
const BASIC_VARIABLES: [&str; 8] = ["HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TMPDIR", "TZ", "USER"];

/// What all attempts on this node have in common.
pub struct Setting {
    spool: Spool,
    account: Account,
    /// The one that we were started with.
    umask: u32,
    basic: BTreeMap<OsString, OsString>,
    bin: PathBuf,
}

impl Setting {
    /// Call before any thread starts, with the spool folder as the current one.
    pub fn new(spool: Spool, umask: u32) -> Self {
        let account = Account::own();
        let mut basic = BTreeMap::from(account.variables());
        basic.extend(std::env::vars_os().filter(|(name, _)| {
            name.to_str().is_some_and(|name| BASIC_VARIABLES.contains(&name) || name.starts_with("LC_"))
        }));
        // PATH has no way to quote a colon, and a folder named after a time has two.
        let has_colon = spool.bin().as_os_str().as_bytes().contains(&b':');
        let bin =
            if has_colon { format!("/proc/{}/cwd/bin", std::process::id()).into() } else { spool.bin() };
        Self { spool, account, umask, basic, bin }
    }

    /// Blocks for as long as the file systems take. A failure is also written to the attempt's log.
    pub fn start(&self, launch: &Launch, keys: &Keys, cgroup: Option<&Cgroup>) -> Result<Process> {
        let id = launch.id.unwrap_or_default();
        let log =
            self.open_log(id).with_context(|| format!("cannot create {}", self.spool.log(id).display()))?;
        let started =
            self.program(id, launch, keys, &log).and_then(|program| run(program, &log, keys.mark, cgroup));
        started.inspect_err(|error| _ = writeln!(&log, "isotach: {error:#}"))
    }

    fn open_log(&self, id: AttemptId) -> io::Result<File> {
        let open = || File::options().create(true).append(true).open(self.spool.log(id));
        open().or_else(|_| Spool::make_passage(&self.spool.logs()).and_then(|()| open()))
    }

    /// `None` for our own.
    fn other_account(&self, user: &str) -> Result<Option<(Account, Identity)>> {
        let Account { name, uid, .. } = &self.account;
        if user.is_empty() || user == name {
            return Ok(None);
        }
        ensure!(*uid == 0, "this agent runs work as {name}, not as {user}");
        Account::named(user).map(Some)
    }

    fn program(&self, id: AttemptId, launch: &Launch, keys: &Keys, log: &File) -> Result<Program> {
        let (account, identity) = self.other_account(&launch.user)?.unzip();
        let owner = account.as_ref().map(|account| account.uid);
        let mut basic = Cow::Borrowed(&self.basic);
        if let Some(account) = &account {
            basic.to_mut().extend(account.variables());
            basic.to_mut().remove(OsStr::new("TMPDIR"));
            // So that it can open /dev/stderr.
            fchown(log, owner, None).context("cannot hand over the log")?;
        }
        let name =
            launch.argv.first().filter(|name| !name.is_empty()).context("there is no program to run")?;

        let beneath = basic.iter().filter(|_| !launch.replace_env);
        let mut env: BTreeMap<&OsStr, &OsStr> = beneath.map(|(name, value)| (&**name, &**value)).collect();
        env.extend(
            launch
                .env
                .iter()
                .filter(|it| !mpi::is_stale(&it.name, &it.value))
                .map(|variable| (OsStr::new(&variable.name), OsStr::new(&variable.value))),
        );
        let mut path = self.bin.clone().into_os_string();
        let mut for_mpi = Vec::new();
        if !launch.node.is_empty() {
            for_mpi = mpi::prepare(launch, &self.bin, keys.mark, owner)
                .with_context(|| format!("cannot make {}", mpi::scratch_folder(keys.mark).display()))?;
            path.extend([":".as_ref(), self.bin.join(mpi::STAND_INS).as_os_str()]);
        }
        env.extend(for_mpi.iter().map(|(name, value)| (OsStr::new(name), &**value)));
        let own_path = path.clone();
        path.extend([":".as_ref(), env.get(OsStr::new("PATH")).copied().unwrap_or(DEFAULT_PATH.as_ref())]);
        let (id, socket) = (id.to_string(), self.spool.socket());
        let ours = [
            ("PATH", path.as_os_str()),
            (script::OWN_PATH, &own_path),
            (script::BIN, self.bin.as_ref()),
            (script::ATTEMPT, id.as_ref()),
            (script::CREDENTIAL, keys.credential.as_ref()),
            (script::SUPERVISOR, socket.as_ref()),
        ];
        env.extend(ours.map(|(name, value)| (OsStr::new(name), value)));

        let node_file = self.spool.node_file(launch.id.unwrap_or_default());
        if let Some(batch) = launch.batch.as_ref().filter(|batch| !batch.node_file.is_empty()) {
            hand_over(&node_file, batch.node_file.as_bytes(), owner)?;
            env.insert("PBS_NODEFILE".as_ref(), node_file.as_ref());
        }

        let paths = match name.contains('/') {
            true => vec![name.into()],
            false => std::env::split_paths(&path).map(|folder| folder.join(name)).collect(),
        };
        let workdir = match launch.workdir.as_str() {
            "" => basic[OsStr::new("HOME")].as_os_str(),
            workdir => workdir.as_ref(),
        };
        let variable = |(name, value): (&OsStr, &OsStr)| {
            let text = CString::new([name.as_bytes(), b"=", value.as_bytes()].concat());
            text.map_err(|_| anyhow!("the variable {} holds a NUL byte", name.display()))
        };
        let mut argv: Vec<_> = launch.argv.iter().map(terminated).collect::<Result<_>>()?;
        if let Some(script) = &launch.script {
            let file = self.spool.script(launch.id.unwrap_or_default());
            hand_over(&file, &script.text, owner)?;
            argv.push(terminated(file)?);
            argv.extend(script.arguments.iter().map(terminated).collect::<Result<Vec<_>>>()?);
        }
        Ok(Program {
            argv,
            paths: paths.iter().map(terminated).collect::<Result<_>>()?,
            env: env.into_iter().map(variable).collect::<Result<_>>()?,
            workdir: terminated(workdir)?,
            folders: Vec::new(),
            identity,
            umask: self.umask,
            redirections: launch.batch.as_deref().map_or(Ok(Vec::new()), redirections)?,
            oom_score_adj: if launch.oom_score_adj > 0 {
                launch.oom_score_adj.to_string()
            } else {
                String::new()
            },
        })
    }
}

fn run(mut program: Program, log: &File, mark: u64, cgroup: Option<&Cgroup>) -> Result<Process> {
    let workdir = Path::new(OsStr::from_bytes(program.workdir.as_bytes()));
    let mut started = exec::start(&program, log, mark, cgroup);
    // The folder is nearly always there, so it is made only once the child has missed it.
    if let Err(Failure::Workdir(_)) = started {
        program.folders = outermost_first(workdir.ancestors())?;
        started = exec::start(&program, log, mark, cgroup);
    }
    started.map_err(|failure| match failure {
        Failure::Identity(error) => anyhow!("cannot change user: {error}"),
        Failure::Folder(error) => anyhow!("cannot create the folder {}: {error}", workdir.display()),
        Failure::Clone(error) => anyhow!("cannot start a process: {error}"),
        Failure::Workdir(error) => anyhow!("cannot enter the folder {}: {error}", workdir.display()),
        Failure::Redirection(nth, error) => {
            anyhow!("cannot open {}: {error}", program.redirections[nth].path.to_string_lossy())
        }
        Failure::Exec(error) => anyhow!("cannot run `{}`: {error}", program.argv[0].to_string_lossy()),
    })
}

fn hand_over(file: &Path, text: &[u8], owner: Option<u32>) -> Result<()> {
    let written = fs::write(file, text).and_then(|()| chown(file, owner, None));
    written.with_context(|| format!("cannot write {}", file.display()))
}

fn redirections(batch: &Batch) -> Result<Vec<Redirection>> {
    let writing =
        libc::O_WRONLY | libc::O_CREAT | libc::O_APPEND | if batch.append { 0 } else { libc::O_TRUNC };
    let files: [(&str, _, &'static [_]); 3] = [
        (&batch.input, libc::O_RDONLY, &[0]),
        (&batch.output, writing, &[1, 2]),
        (&batch.error, writing, &[2]),
    ];
    let redirection = |(path, flags, streams): (&str, _, &'static [_])| {
        let folders = outermost_first(Path::new(path).ancestors().skip(1).filter(|_| flags == writing))?;
        // A named pipe with nobody at its other end must not hold up the thread that starts others too.
        Ok(Redirection {
            path: terminated(path)?,
            flags: flags | libc::O_NONBLOCK | libc::O_NOCTTY,
            streams,
            folders,
        })
    };
    files.into_iter().filter(|(path, ..)| !path.is_empty()).map(redirection).collect()
}

fn outermost_first<'a>(ancestors: impl Iterator<Item = &'a Path>) -> Result<Vec<CString>> {
    let folders: Vec<&Path> = ancestors.filter(|folder| !folder.as_os_str().is_empty()).collect();
    folders.into_iter().rev().map(terminated).collect()
}

fn terminated(text: impl AsRef<OsStr>) -> Result<CString> {
    CString::new(text.as_ref().as_bytes()).map_err(|_| anyhow!("the command or its folder holds a NUL byte"))
}
