//! The bridge: what stands in the supervisor's place when an agent stands for a batch system's partition.
//!
//! ```text
//! scheduler <-- gRPC --> agent <--> bridge --> submit, list, cancel, reserve --> batch system
//!                                     ^                                              |
//!                                     '---- files in the spool folder ----> pilot <--'
//! ```
//!
//! Each bid becomes a batch job that runs a [`pilot`], and an attempt is launched through the files of that
//! job's berth. The launch is addressed to one pilot, so it runs once whatever the batch system does with the
//! job. Nothing is kept only in memory: the bridge may be killed at any moment.

mod attempts;
mod berth;
mod calls;
pub mod errand;
mod folder;
pub mod pilot;
mod reservations;
mod survey;
pub mod system;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use isotach_proto::agent::{Hello, Standings, Stop, Survey, Wants, to_agent};

use self::berth::Berth;
use self::calls::Calls;
use self::reservations::Reservations;
use self::system::{BatchSystem, Machine};
use crate::clock::wall_ms;
use crate::journal::Journal;
use crate::ledger::{Book, Change};
use crate::spool::Spool;
use crate::wire::{Ask, Frames, Reply, Request, Tell};
use crate::{Account, logs};

/// Between looks at the pilots' files. It grows from the first to the second while nothing happens.
const LOOK: (Duration, Duration) = (Duration::from_millis(10), Duration::from_millis(250));
/// And by this much for each pilot, to spare the file system.
const LOOK_AT_EACH: Duration = Duration::from_millis(2);
const IDLE: Duration = Duration::from_millis(500);
const PRUNE: Duration = Duration::from_hours(1);

#[derive(Clone)]
pub struct Config {
    pub system: Arc<dyn BatchSystem>,
    /// Whether to reserve nodes, if we have the right.
    pub reserves: bool,
    /// Between listings of our jobs.
    pub poll: Duration,
}

enum Input {
    Ask(Box<Ask>),
    Answer(Box<dyn FnOnce(&mut Bridge) + Send>),
    Hangup,
}

struct Bridge {
    system: Arc<dyn BatchSystem>,
    poll: Duration,
    spool: Spool,
    program: PathBuf,
    account: Account,
    book: Book,
    journal: Journal,
    is_unwritten: bool,
    is_disk_failing: bool,
    /// Begins the names of this spool folder's berths and reservations.
    prefix: String,
    serial: u64,
    /// By the name of their folder, and so oldest first.
    berths: BTreeMap<String, Berth>,
    reservations: Reservations,
    machine: Option<Machine>,
    calls: Calls,
    inputs: Sender<Input>,
    agent: UnixStream,
    outbox: Frames,
    /// The agent waits for a listing, with or without the forgotten attempts.
    owed_listing: Option<bool>,
    told: (Survey, Standings),
    is_closing: bool,
    is_drained: bool,
    /// When something last happened that more is likely to follow.
    stirred: Instant,
}

/// Starts the bridge on threads of its own, since files and commands block. It speaks to the agent as a
/// supervisor does, and ends when the returned socket is closed.
pub(crate) fn start(config: &Config, spool: Spool, program: PathBuf) -> Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    let (journal, book, _) = Journal::open(spool.journal())
        .with_context(|| format!("cannot read {}", spool.journal().display()))?;
    let id = Some(book.listing().spool).filter(|id| !id.is_empty());
    let id = id.unwrap_or_else(|| format!("{:016x}{:016x}", random(), random()));
    let (prefix, serial) = (format!("{id:.12}-"), wall_ms() as u64);
    let (inputs, received) = mpsc::channel();
    let mut bridge = Bridge {
        system: config.system.clone(),
        poll: config.poll,
        spool,
        program,
        account: Account::own(),
        book,
        journal,
        is_unwritten: false,
        is_disk_failing: false,
        reservations: Reservations::new(&prefix, config.reserves, serial),
        prefix,
        serial,
        berths: BTreeMap::new(),
        machine: None,
        calls: Calls::default(),
        inputs: inputs.clone(),
        agent: ours.try_clone()?,
        outbox: Frames::default(),
        owed_listing: None,
        told: Default::default(),
        is_closing: false,
        is_drained: false,
        stirred: Instant::now(),
    };
    bridge.save(Change::Spool(id));
    bridge.recover().with_context(|| format!("cannot use {}", bridge.spool.berths().display()))?;
    bridge
        .journal
        .write(&bridge.book)
        .with_context(|| format!("cannot write {}", bridge.spool.journal().display()))?;
    std::thread::spawn(move || listen(ours, &inputs));
    std::thread::spawn(move || bridge.run(&received));
    Ok(theirs)
}

fn listen(mut agent: UnixStream, inputs: &Sender<Input>) {
    let mut frames = Frames::default();
    while frames.fill(|chunk| agent.read(chunk)).is_ok() {
        while let Ok(Some(Request { ask })) = frames.pop() {
            ask.and_then(|ask| inputs.send(Input::Ask(Box::new(ask))).ok());
        }
    }
    inputs.send(Input::Hangup).ok();
}

impl Bridge {
    fn run(mut self, inputs: &Receiver<Input>) {
        let (mut look, mut prune) = (Instant::now(), Instant::now() + PRUNE);
        loop {
            let is_look = look <= Instant::now();
            for name in self.berths.keys().cloned().collect::<Vec<_>>() {
                self.tend(&name, is_look);
            }
            self.make_calls();
            self.speak();
            if prune <= Instant::now() {
                prune += PRUNE;
                let (spool, held) = (self.spool.clone(), self.book.ids().collect());
                std::thread::spawn(move || logs::RETENTION.prune(&spool, &held));
            }
            let pause = match self.berths.len() as u32 {
                0 if !self.is_closing => IDLE,
                count => (self.stirred.elapsed() / 16).clamp(LOOK.0, LOOK.1) + LOOK_AT_EACH * count,
            };
            look = if is_look { Instant::now() + pause } else { look.min(Instant::now() + pause) };
            let first = inputs.recv_timeout(look.saturating_duration_since(Instant::now())).ok();
            for input in first.into_iter().chain(inputs.try_iter()) {
                match input {
                    Input::Ask(ask) => self.answer(*ask),
                    Input::Answer(take) => take(&mut self),
                    Input::Hangup => {
                        self.write_journal();
                        return;
                    }
                }
            }
        }
    }

    fn answer(&mut self, ask: Ask) {
        match ask {
            Ask::List(()) | Ask::Recall(()) => self.owed_listing = Some(matches!(ask, Ask::Recall(()))),
            Ask::ShutDown(grace_ms) => {
                (self.is_closing, self.is_drained, self.stirred) = (true, false, Instant::now());
                self.want(Wants::default());
                for id in self.berths.values().filter_map(Berth::attempt).collect::<Vec<_>>() {
                    self.stop(Stop { id: Some(id), signal: String::new(), grace_ms });
                }
            }
            Ask::Order(order) => match order.message {
                Some(to_agent::Message::Welcome(welcome)) => {
                    if welcome.store != self.book.listing().store {
                        logs::set_aside(&self.spool).ok();
                    }
                    self.save(Change::Welcomed(welcome));
                    // What changed between the Hello and this may have been dropped.
                    self.told = Default::default();
                    self.publish_survey();
                }
                Some(to_agent::Message::Wants(wants)) if !self.is_closing => self.want(wants),
                Some(to_agent::Message::Launch(launch)) => self.launch(launch),
                Some(to_agent::Message::Stop(stop)) => self.stop(stop),
                Some(to_agent::Message::Forget(forget)) => self.forget(forget.ids),
                _ => {}
            },
            _ => {}
        }
    }

    fn publish_survey(&mut self) {
        let survey = self.machine.as_ref().map(|machine| self.survey(machine));
        if let Some(survey) = survey.filter(|survey| *survey != self.told.0) {
            self.told.0 = survey.clone();
            self.tell(Tell::Progress(survey.into()));
        }
    }

    /// Sends what has changed, after writing it down.
    fn speak(&mut self) {
        let (system, now_ms) = (self.system.name(), wall_ms());
        let bids = self.berths.values().filter(|berth| berth.is_bid());
        let standings = Standings { bids: bids.map(|berth| berth.standing(system, now_ms)).collect() };
        if standings != self.told.1 {
            self.told.1 = standings.clone();
            self.tell(Tell::Progress(standings.into()));
        }
        if let Some(machine) = &self.machine
            && let Some(with_recall) = self.owed_listing.take()
        {
            self.tell(Tell::Listing(Hello {
                recall: with_recall.then(|| self.journal.recall(&self.book)),
                survey: Some(Box::new(self.survey(machine))),
                standings: Some(self.told.1.clone()),
                ..self.book.listing()
            }));
        }
        let is_empty = self.berths.is_empty() && self.reservations.are_gone() && self.calls.are_over();
        if self.is_closing && is_empty && !std::mem::replace(&mut self.is_drained, true) {
            self.tell(Tell::Drained(()));
        }
        self.write_journal();
        let outbox = std::mem::take(&mut self.outbox);
        self.agent.write_all(outbox.bytes()).ok();
    }

    fn tell(&mut self, tell: Tell) {
        self.outbox.push(&Reply::from(tell));
    }

    /// Returns whether the journal holds all that has happened.
    fn write_journal(&mut self) -> bool {
        if self.is_unwritten {
            let failure = self.journal.write(&self.book).err();
            if let Some(error) = failure.as_ref().filter(|_| !self.is_disk_failing) {
                tracing::error!("cannot write {}: {error}", self.spool.journal().display());
            }
            (self.is_unwritten, self.is_disk_failing) = (failure.is_some(), failure.is_some());
        }
        !self.is_unwritten
    }
}

impl Drop for Bridge {
    /// The listening thread has the socket too, so dropping ours would not tell the agent.
    fn drop(&mut self) {
        self.agent.shutdown(Shutdown::Both).ok();
    }
}

fn random() -> u64 {
    RandomState::new().hash_one(std::process::id())
}

/// As `2027-01-01T06:00:00`.
pub(crate) fn utc(at_ms: i64) -> String {
    let time = jiff::Timestamp::from_second(at_ms.div_euclid(1000)).unwrap_or(jiff::Timestamp::MAX);
    time.to_string().trim_end_matches('Z').to_owned()
}
