//! All that people can ask of a scheduler, whichever way they come in.
//!
//! Commands go to the driver. Views take a snapshot there and are built on another thread.

mod alarms;
mod audit;
mod calls;
mod capacity;
mod charts;
mod checks;
mod error;
mod fairness;
mod inputs;
mod job_files;
mod jobs;
mod logs;
mod machines;
mod members;
mod moves;
mod orders;
mod past;
mod paths;
mod pool_use;
mod portal;
mod power;
mod present;
mod prospects;
mod reload;
mod report;
mod risk;
mod search;
mod secrets;
mod status;
mod stories;
mod submitting;
mod users;
mod what_if;
mod why;

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use isotach_engine::{Command, Engine, Reply, Snapshot};
use isotach_proto::agent::{LogChunk, ReadLog};
use isotach_workflow::Time;
use tokio::sync::{oneshot, watch};

pub use self::error::Error;
use crate::access::{Deed, Role};
use crate::alerts::Desk;
use crate::catalog::Catalog;
use crate::clock::wall_time;
use crate::config::{Config, JobDefaults, Mode};
use crate::driver::{Inbox, Message};
use crate::journal::{Entry, Follower, Journal, Level};
use crate::store::{Filing, Reader, Readers};

/// Acts for one caller: at first the scheduler itself, and for others through [`Api::call`]. Cheap to clone.
#[derive(Clone)]
pub struct Api {
    shared: Arc<Shared>,
    source: Source,
    call: calls::Call,
}

/// Reads a log from the spool folder of the named node.
type LocalLogs = dyn Fn(&str, ReadLog) -> io::Result<LogChunk> + Send + Sync;

#[derive(Clone)]
enum Source {
    Running(Inbox),
    Stopped(Arc<LocalLogs>),
}

/// What the driver and the API both see.
pub struct Shared {
    pub journal: Arc<Journal>,
    began: Time,
    pub readers: Readers,
    pub risks: watch::Sender<Arc<isotach_engine::Risks>>,
    pondering: Arc<tokio::sync::Mutex<()>>,
    stories: stories::LatestStories,
    /// Set once the state is found to be damaged.
    pub damage: std::sync::OnceLock<String>,
    pub door: calls::Door,
    pub desk: Desk,
    pub measures: crate::measures::Measures,
    power: crate::power::Switchboard,
    portal: portal::Entrance,
    baselines: charts::Baselines,
    past: Arc<past::PastCycles>,
    recent_use: pool_use::Recent,
    tallies: report::Tallies,
    store_failure: watch::Sender<Option<String>>,
    state: Box<Path>,
    catalog: Mutex<Catalog>,
    /// Held for the whole of a reload.
    reloading: tokio::sync::Mutex<()>,
    /// `None` if jobs are not taken.
    jobs: Option<JobDefaults>,
    templates: crate::batch::Templates,
    /// See [`Config::task_env`].
    task_env: Option<Vec<(String, String)>>,
    reckoning: prospects::Reckoning,
}

impl Shared {
    pub fn new(config: &Config) -> Shared {
        Shared {
            journal: Arc::default(),
            began: wall_time(),
            door: calls::Door::default(),
            desk: Desk::default(),
            measures: Default::default(),
            power: crate::power::Switchboard::new(config),
            portal: Default::default(),
            baselines: Default::default(),
            past: Arc::default(),
            recent_use: Default::default(),
            tallies: Default::default(),
            readers: Readers::of(&config.state),
            risks: watch::Sender::default(),
            pondering: Arc::default(),
            stories: Default::default(),
            damage: Default::default(),
            store_failure: watch::Sender::default(),
            state: config.state.as_path().into(),
            catalog: Mutex::default(),
            reloading: tokio::sync::Mutex::default(),
            jobs: (config.mode == Mode::Serve).then_some(config.jobs),
            templates: crate::batch::Templates(config.templates.clone()),
            task_env: config.task_env.clone(),
            reckoning: Default::default(),
        }
    }

    pub fn catalog(&self) -> MutexGuard<'_, Catalog> {
        self.catalog.lock().unwrap()
    }

    pub fn set_store_failure(&self, failure: Option<&str>) {
        self.store_failure.send_replace(failure.map(|failure| format!("the scheduler {failure}")));
    }
}

impl Api {
    pub(crate) fn of_running(shared: Arc<Shared>, inbox: Inbox) -> Api {
        Api { shared, source: Source::Running(inbox), call: calls::Call::of_the_scheduler() }
    }

    /// Shows what a scheduler has left in `state`, and refuses every command.
    pub fn of_stopped(
        state: &Path,
        logs: impl Fn(&str, ReadLog) -> io::Result<LogChunk> + Send + Sync + 'static,
    ) -> Result<Api, Error> {
        let shared = Arc::new(Shared::new(&Config::new(state.into(), Vec::new())));
        if !shared.readers.has_state()? {
            let state = state.display();
            return Err(Error::NotFound(format!(
                "{state} holds no scheduler's state: start one with `isotach serve --state {state}`"
            )));
        }
        shared.readers.read(|store| shared.door.load(store))?;
        Ok(Api { shared, source: Source::Stopped(Arc::new(logs)), call: calls::Call::of_the_scheduler() })
    }

    /// Returns once the outcome is on disk.
    pub async fn command(&self, command: Command) -> Result<Reply, Error> {
        if let Command::Load { workflow, .. } = &command {
            crate::authors::account_of(workflow).map_err(Error::Refused)?;
        }
        let done = describe(&command);
        let reply = self.send_command(command, None).await?;
        done.into_iter().for_each(|entry| self.shared.journal.add(wall_time(), entry));
        Ok(reply)
    }

    /// The journal from the entry numbered `from`, or else from now on. Only operators hear of jobs.
    pub fn follower(&self, from: Option<u64>) -> Follower {
        self.shared.journal.follow(from).with_jobs(self.caller().role >= Role::Operator)
    }

    /// Tells this start's journal from those of other starts.
    pub fn journal_epoch(&self) -> i64 {
        self.shared.began.millis()
    }

    pub fn is_healthy(&self) -> bool {
        self.inbox().is_ok_and(|inbox| !inbox.is_closed()) && self.store_failure().borrow().is_none()
    }

    pub(crate) fn store_failure(&self) -> watch::Receiver<Option<String>> {
        self.shared.store_failure.subscribe()
    }

    async fn send_command(&self, command: Command, filing: Option<Box<Filing>>) -> Result<Reply, Error> {
        let deed = self.deed_of(&command);
        self.send_as(command, filing, deed).await
    }

    async fn send_as(
        &self,
        command: Command,
        filing: Option<Box<Filing>>,
        deed: Deed,
    ) -> Result<Reply, Error> {
        self.ask(|answer| Message::Command { command, filing, deed, answer }).await?
    }

    /// `look` runs on the driver's loop, so it must only copy what it needs.
    pub(crate) async fn inspect<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Engine, Time) -> T + Send + 'static,
    ) -> Result<T, Error> {
        self.ask(|answer| Message::Inspect(Box::new(|engine, now| drop(answer.send(look(engine, now))))))
            .await
    }

    pub(crate) async fn snapshot(&self) -> Result<Snapshot, Error> {
        self.inspect(|engine, now| engine.snapshot(now)).await
    }

    async fn ask<T>(&self, message: impl FnOnce(oneshot::Sender<T>) -> Message) -> Result<T, Error> {
        let (answer, answered) = oneshot::channel();
        let _ = self.inbox()?.send(message(answer));
        answered.await.map_err(|_| Error::Unavailable("the scheduler stopped before it answered".into()))
    }

    /// Runs `read` on a thread that may block.
    async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(Reader) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let shared = self.shared.clone();
        tokio::task::spawn_blocking(move || shared.readers.read(read)).await?
    }

    fn is_running(&self) -> bool {
        matches!(self.source, Source::Running(_))
    }

    fn inbox(&self) -> Result<&Inbox, Error> {
        match &self.source {
            Source::Running(inbox) => Ok(inbox),
            Source::Stopped(_) => {
                let state = self.shared.state.display();
                Err(Error::Unavailable(format!(
                    "no scheduler is running on {state}: start one with `isotach serve --state {state}`"
                )))
            }
        }
    }
}

/// For the journal, where the engine does not itself tell what followed.
fn describe(command: &Command) -> Option<Entry> {
    let (kind, subject, text) = match command {
        Command::Drain { node, .. } => ("node_drained", format!("node {node}"), "is drained"),
        Command::Resume { node } => ("node_resumed", format!("node {node}"), "takes work again"),
        Command::Fence { node } => ("node_fenced", format!("node {node}"), "is fenced"),
        Command::Book(booking) => ("booking_made", format!("booking {}", booking.name), "is made"),
        Command::Unbook { name } => ("booking_removed", format!("booking {name}"), "is removed"),
        _ => return None,
    };
    Some(Entry::said(kind, Level::Info, subject, text))
}
