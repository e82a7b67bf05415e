//! How a running script reports an event, a meter or a label. It talks to the supervisor, so it works while
//! the agent or the scheduler is down.

use std::env;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use isotach_proto::agent::AttemptId;
use isotach_proto::socket;

use crate::ledger::LONGEST_LABEL;
use crate::wire::{Ask, Frames, Note, Reply, Request, Tell};

pub(crate) const ATTEMPT: &str = "ISOTACH_ATTEMPT";
pub(crate) const BIN: &str = "ISOTACH_BIN";
pub(crate) const CREDENTIAL: &str = "ISOTACH_CREDENTIAL";
pub(crate) const OWN_PATH: &str = "ISOTACH_PATH";
pub(crate) const SUPERVISOR: &str = "ISOTACH_SUPERVISOR";
pub(crate) const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Sets an event of the attempt that this process belongs to.
pub fn event(name: &str) -> Result<()> {
    report(name, None, None)
}

/// Sets a meter of the attempt that this process belongs to.
pub fn meter(name: &str, value: i64) -> Result<()> {
    report(name, Some(value), None)
}

/// Sets a label of the attempt that this process belongs to. Long text is cut short.
pub fn label(name: &str, text: &str) -> Result<()> {
    report(name, None, Some(text[..text.floor_char_boundary(LONGEST_LABEL)].to_owned()))
}

/// The attempt that this process belongs to, and where its supervisor listens.
pub(crate) struct Caller {
    pub id: AttemptId,
    pub credential: String,
    socket: PathBuf,
}

impl Caller {
    pub fn from_env() -> Result<Caller> {
        let variable = |name| {
            env::var_os(name)
                .with_context(|| format!("this works only inside a running task: {name} is not set"))
        };
        Ok(Caller {
            id: variable(ATTEMPT)?
                .to_string_lossy()
                .parse()
                .map_err(|error| anyhow!("{ATTEMPT}: {error}"))?,
            credential: variable(CREDENTIAL)?.to_string_lossy().into_owned(),
            socket: variable(SUPERVISOR)?.into(),
        })
    }

    pub fn connect(&self) -> Result<UnixStream> {
        socket::connect(&self.socket).map_err(|error| self.unreachable(error))
    }

    fn unreachable(&self, error: io::Error) -> anyhow::Error {
        anyhow!("cannot reach the supervisor at {}: {error}", self.socket.display())
    }
}

fn report(name: &str, value: Option<i64>, text: Option<String>) -> Result<()> {
    let caller = Caller::from_env()?;
    let note = Note { id: caller.id, credential: caller.credential.clone(), name: name.into(), value, text };
    if caller.socket.is_dir() {
        return crate::bridge::pilot::note(&caller.socket, note);
    }
    let reply =
        exchange(caller.connect()?, Ask::Note(note).into()).map_err(|error| caller.unreachable(error))?;
    match reply.tell {
        Some(Tell::Noted(())) => Ok(()),
        Some(Tell::Rejected(reason)) => bail!(reason),
        other => bail!("the supervisor gave an unexpected answer: {other:?}"),
    }
}

fn exchange(mut stream: UnixStream, request: Request) -> io::Result<Reply> {
    let mut frames = Frames::default();
    frames.push(&request);
    frames.drain(|bytes| stream.write(bytes))?;
    loop {
        frames.fill(|chunk| stream.read(chunk))?;
        if let Some(reply) = frames.pop()? {
            return Ok(reply);
        }
    }
}
