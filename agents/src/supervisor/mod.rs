//! The supervisor: a small process that outlives its agent, and drives the [`Ledger`] for real.

mod cgroups;
mod exec;
mod peers;
mod process;
mod setting;
mod starters;
mod switchboard;
mod trees;

use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use isotach_proto::agent::{ToAgent, from_agent, to_agent};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use self::cgroups::Cgroups;
pub use self::cgroups::Support;
pub(crate) use self::cgroups::members as cgroup_members;
use self::peers::{PeerId, Peers};
use self::process::Signals;
use self::setting::Setting;
use self::starters::Starters;
use self::switchboard::Switchboard;
use self::trees::Trees;
use crate::clock::{self, steady_ms};
use crate::journal::Journal;
use crate::ledger::{Effect, Fact, Keys, Ledger, Now};
use crate::spool::Spool;
use crate::wire::{Ask, Note, Post, Tell};
use crate::{logs, marks};

/// How long news of a start waits for company. A short script's start and end then travel together.
const START_DELAY_MS: u64 = 10;
/// How often draining trees are looked at. Processes of an earlier supervisor end without a signal to us.
const SWEEP_MS: u64 = 250;
const FIRST_AGENT_PATIENCE_MS: u64 = 2_000;
const LAUNCHES_BETWEEN_PRUNES: u32 = 10_000;
/// How often running attempts' logs are held to their limit.
const TRIM_MS: u64 = 2_000;
const PRUNE_MS: u64 = 3_600_000;

/// Supervises the attempts in `spool` until no agent is attached and nothing runs. Returns at once if the
/// folder has a supervisor. This takes over the process, and must be called on its main and only thread.
pub fn run(spool: &Path, cgroups: bool) -> Result<()> {
    process::close_inherited_files()?;
    process::keep_heap_small();
    let spool = Spool::open(spool).with_context(|| format!("cannot open {}", spool.display()))?;
    let Some(_claim) = spool.claim("supervisor")? else { return Ok(()) };
    let mut supervisor = Supervisor::new(spool, cgroups)?;
    supervisor.clear_inherited();
    while !supervisor.is_done() {
        supervisor.step()?;
    }
    supervisor.flush();
    Ok(())
}

struct Supervisor {
    spool: Spool,
    ledger: Ledger,
    journal: Journal,
    trees: Trees,
    /// Dropped after `trees`, so that an agent which sees the socket close finds the cgroups gone.
    peers: Peers,
    switchboard: Switchboard,
    signals: Signals,
    random: Random,
    /// When each chore is due, on the steady clock.
    flush_ms: Option<u64>,
    sweep_ms: Option<u64>,
    trim_ms: Option<u64>,
    give_up_on_agent_ms: Option<u64>,
    prune_ms: u64,
    launches_since_prune: u32,
    /// The agent waits to hear that nothing runs.
    draining: bool,
    terminated: bool,
    /// Why the journal cannot be written, while that lasts.
    journal_trouble: Option<String>,
    /// Trouble that no agent has heard of yet.
    alarms: Vec<String>,
}

impl Supervisor {
    fn new(spool: Spool, cgroups: bool) -> Result<Self> {
        let signals = Signals::take_over()?;
        // Others may pass through the spool folder, so all that is written there is private.
        let umask = rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o077)).bits();
        std::env::set_current_dir(spool.folder())?;
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        let mut random = Random(BufReader::new(File::open("/dev/urandom")?));

        let (journal, book, damaged) = Journal::open(spool.journal())
            .with_context(|| format!("cannot read {}", spool.journal().display()))?;
        Cgroups::clear_predecessor(&spool);
        let cgroups = cgroups.then(|| Cgroups::create(&spool, &random.name())).flatten();
        let mut supervisor = Self {
            ledger: Ledger::recover(clock::now(), book, random.name()),
            journal,
            trees: Trees::new(Starters::new(Setting::new(spool.clone(), umask))?, cgroups),
            peers: Peers::listen(&spool.socket())
                .with_context(|| format!("cannot listen at {}", spool.socket().display()))?,
            spool,
            switchboard: Switchboard::default(),
            signals,
            random,
            flush_ms: None,
            sweep_ms: None,
            trim_ms: None,
            give_up_on_agent_ms: Some(steady_ms() + FIRST_AGENT_PATIENCE_MS),
            prune_ms: 0,
            launches_since_prune: 0,
            draining: false,
            terminated: false,
            journal_trouble: None,
            alarms: Vec::new(),
        };
        if damaged > 0 {
            let journal = supervisor.spool.journal();
            let journal = journal.display();
            supervisor.alarm(format!(
                "the last {damaged} bytes of {journal} are damaged; any outcomes there are lost"
            ));
        }
        Ok(supervisor)
    }

    /// Gives lost attempts a moment to die, so that the first Hello can say that their nodes are free.
    fn clear_inherited(&mut self) {
        let began = Instant::now();
        self.settle(clock::now());
        while self.trees.is_draining() && began.elapsed() < Duration::from_secs(1) {
            self.trees.sweep();
            self.settle(clock::now());
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    fn is_done(&self) -> bool {
        let unwanted = self.peers.agent().is_none() && self.give_up_on_agent_ms.is_none();
        self.ledger.is_idle() && (unwanted || self.terminated)
    }

    fn step(&mut self) -> Result<()> {
        let ready = self.wait()?;
        let (signalled, births, peers) = (ready[0], ready[1], &ready[2..]);
        let now = clock::now();
        let take_due = |chore: &mut Option<u64>| chore.take_if(|due_ms| *due_ms <= now.steady_ms).is_some();

        if signalled && self.signals.take() {
            self.terminated = true;
            self.ledger.close(now, None);
        }
        if births {
            self.trees.collect_births();
        }
        if signalled || births {
            self.trees.reap();
        }
        if take_due(&mut self.sweep_ms) {
            self.trees.sweep();
        }
        if take_due(&mut self.trim_ms) {
            self.trees.ids().for_each(|id| _ = logs::trim(&self.spool.log(id), logs::LARGEST_LOG));
        }
        take_due(&mut self.give_up_on_agent_ms);
        for (peer, ask) in self.peers.receive(peers) {
            self.answer(now, peer, ask);
        }
        self.settle(now);
        // With nothing held back, a socket that was full may take the rest.
        if take_due(&mut self.flush_ms) || self.flush_ms.is_none() {
            self.flush();
        }
        Ok(())
    }

    /// Sleeps until something is due, and returns what is ready: the signals, the starters, then the peers.
    fn wait(&self) -> Result<Vec<bool>> {
        let wakes = [
            self.ledger.next_wake_ms(),
            self.flush_ms,
            self.sweep_ms,
            self.trim_ms,
            self.give_up_on_agent_ms,
        ];
        let sleep_ms =
            wakes.into_iter().flatten().min().map(|due_ms| due_ms.saturating_sub(clock::now().steady_ms));
        let timeout = sleep_ms.map(Duration::from_millis).map(Timespec::try_from).transpose()?;
        let bell = self.trees.bell();
        let mut interests =
            vec![PollFd::new(&self.signals, PollFlags::IN), PollFd::new(&bell, PollFlags::IN)];
        interests.extend(self.peers.interests(self.flush_ms.is_none()));
        rustix::io::retry_on_intr(|| poll(&mut interests, timeout.as_ref()))?;
        Ok(interests.iter().map(|interest| !interest.revents().is_empty()).collect())
    }

    fn answer(&mut self, now: Now, peer: PeerId, ask: Ask) {
        let from_agent = self.peers.agent() == Some(peer);
        match ask {
            Ask::Order(order) if from_agent => self.obey(now, order),
            Ask::ShutDown(grace_ms) if from_agent => {
                self.draining = true;
                self.ledger.close(now, Some(grace_ms));
            }
            Ask::List(()) | Ask::Recall(()) if !self.terminated && self.peers.promote(peer) => {
                self.give_up_on_agent_ms = None;
                self.draining = false;
                self.ledger.reopen();
                // No report may follow a listing that already holds it.
                self.settle(now);
                let mut listing = self.ledger.book().listing();
                listing.recall =
                    matches!(ask, Ask::Recall(())).then(|| self.journal.recall(self.ledger.book()));
                self.tell_now(peer, Tell::Listing(listing));
            }
            Ask::Locate(()) if from_agent => self.tell_now(peer, Tell::Running(self.trees.locate())),
            Ask::Post(Post { credential, packet }) => {
                match self.ledger.vouch(packet.id.unwrap_or_default(), &credential) {
                    Ok(()) => self.switchboard.send(&mut self.peers, peer, packet),
                    Err(reason) => self.peers.tell(peer, Tell::Rejected(reason)),
                }
                self.flush_ms = Some(0);
            }
            Ask::Note(Note { id, credential, name, value, text }) => {
                let noted = match text {
                    Some(text) => self.ledger.label(now, id, &credential, name, text),
                    None => self.ledger.note(now, id, &credential, name, value),
                };
                self.tell_now(peer, noted.map_or_else(Tell::Rejected, Tell::Noted));
            }
            _ => {}
        }
    }

    fn obey(&mut self, now: Now, order: ToAgent) {
        match order.message {
            Some(to_agent::Message::Welcome(welcome)) => self.ledger.welcome(welcome),
            Some(to_agent::Message::Launch(launch)) => {
                let keys =
                    Keys { credential: self.random.name(), mark: marks::mark_from(self.random.number()) };
                self.ledger.launch(now, launch, keys);
            }
            Some(to_agent::Message::Packet(packet)) => {
                self.switchboard.deliver(&mut self.peers, packet);
                self.flush_ms = Some(0);
            }
            Some(to_agent::Message::Stop(stop)) => self.ledger.stop(now, &stop),
            Some(to_agent::Message::Forget(forget)) => self.ledger.forget(forget.ids),
            Some(to_agent::Message::Heartbeat(heard)) => self.ledger.renew(heard),
            _ => {}
        }
    }

    /// Passes facts to the ledger and its effects to the world, until neither has more to say.
    fn settle(&mut self, now: Now) {
        loop {
            for (id, fact) in self.trees.take_facts() {
                self.ledger.learn(now, id, fact);
            }
            self.ledger.tick(now);
            let effects = self.ledger.take_effects();
            if effects.is_empty() {
                break;
            }
            self.carry_out(now, effects);
        }
        self.trim_ms = (!self.ledger.is_idle()).then(|| self.trim_ms.unwrap_or(now.steady_ms + TRIM_MS));
        self.sweep_ms = self.trees.is_draining().then(|| self.sweep_ms.unwrap_or(now.steady_ms + SWEEP_MS));
        if self.draining && self.ledger.is_idle() {
            self.draining = false;
            self.peers.tell_agent(Tell::Drained(()));
            self.flush_ms = Some(0);
        }
    }

    fn carry_out(&mut self, now: Now, effects: Vec<Effect>) {
        let mut spawns = Vec::new();
        let mut signals = Vec::new();
        for effect in effects {
            match effect {
                Effect::Save(record) => self.journal.append(&record),
                Effect::Spawn(launch, keys) => spawns.push((launch, keys)),
                Effect::Signal(id, signal) => signals.push((id, signal)),
                Effect::Warn(id, warning) => self.trees.warn(id, warning),
                Effect::Clear(id, mark) => self.trees.inherit(id, mark),
                Effect::Report(report) => {
                    let can_wait = matches!(report.message, Some(from_agent::Message::Started(_)));
                    let due_ms = now.steady_ms + if can_wait { START_DELAY_MS } else { 0 };
                    self.flush_ms = Some(self.flush_ms.map_or(due_ms, |earlier| earlier.min(due_ms)));
                    self.peers.tell_agent(Tell::Progress(report));
                }
                Effect::SetLogsAside => {
                    if let Err(error) = logs::set_aside(&self.spool) {
                        self.alarm(format!("cannot move {}: {error}", self.spool.logs().display()));
                    }
                }
            }
        }
        if !spawns.is_empty() {
            self.write_journal();
        }
        for (launch, keys) in spawns {
            match self.journal_trouble.clone() {
                Some(reason) => {
                    self.ledger.learn(now, launch.id.unwrap_or_default(), Fact::NotStarted { reason })
                }
                None => self.trees.spawn(launch, keys),
            }
            self.prune_logs_when_due(now);
        }
        for (id, signal) in signals {
            self.trees.signal(id, signal);
        }
    }

    fn tell_now(&mut self, peer: PeerId, tell: Tell) {
        self.peers.tell(peer, tell);
        self.flush_ms = Some(0);
    }

    /// Outcomes go out even if the disk is full: the scheduler is then the only place that can keep them.
    fn flush(&mut self) {
        self.write_journal();
        if self.peers.agent().is_some() {
            self.alarms.drain(..).for_each(|trouble| self.peers.tell_agent(Tell::Trouble(trouble)));
        }
        self.peers.send();
    }

    fn write_journal(&mut self) {
        let trouble = self.journal.write(self.ledger.book()).err();
        let trouble =
            trouble.map(|error| format!("cannot write {}: {error}", self.spool.journal().display()));
        if let (Some(trouble), None) = (&trouble, &self.journal_trouble) {
            self.alarm(format!("{trouble}; running work goes on, and nothing new starts"));
        }
        self.journal_trouble = trouble;
    }

    fn alarm(&mut self, trouble: String) {
        log(&trouble);
        self.alarms.push(trouble);
    }

    /// Only launches make logs, so only they lead to pruning, and an idle supervisor never wakes.
    fn prune_logs_when_due(&mut self, now: Now) {
        self.launches_since_prune += 1;
        if self.launches_since_prune >= LAUNCHES_BETWEEN_PRUNES || now.steady_ms >= self.prune_ms {
            (self.launches_since_prune, self.prune_ms) = (0, now.steady_ms + PRUNE_MS);
            let (spool, held) = (self.spool.clone(), self.ledger.book().ids().collect());
            std::thread::Builder::new().spawn(move || logs::RETENTION.prune(&spool, &held)).ok();
        }
    }
}

/// Unlike `eprintln!`, this survives a full disk.
fn log(line: &str) {
    writeln!(std::io::stderr(), "{line}").ok();
}

struct Random(BufReader<File>);

impl Random {
    fn number(&mut self) -> u64 {
        let mut bytes = [0; 8];
        self.0.read_exact(&mut bytes).expect("/dev/urandom never runs dry");
        u64::from_ne_bytes(bytes)
    }

    fn name(&mut self) -> String {
        format!("{:016x}{:016x}", self.number(), self.number())
    }
}
