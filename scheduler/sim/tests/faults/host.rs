//! A node: an agent that relays, a supervisor around the real ledger, its journal, and processes.

use isotach_agents::ledger::{self, Book, Effect, Fact, Keys, Ledger, Now, Record};
use isotach_proto::agent::to_agent::Message;
use isotach_proto::agent::{AttemptId, Heartbeat, Hello, Launch, ToAgent};
use isotach_workflow::{Span, Time};
use rand::RngExt;

use crate::network::StreamId;
use crate::sim::{self, Flaw, Sim};
use crate::site::{BEGINNING, CORES};

const SIGKILL: i32 = 9;
const HEARTBEAT: Span = Span::from_secs(10);

#[derive(Default)]
pub struct Host {
    pub name: String,
    pub is_off: bool,
    pub partitioned_until: Time,
    pub skew: Span,
    pub is_disk_full: bool,
    agent: Option<Agent>,
    ledger: Option<Ledger>,
    journal: Vec<Record>,
    /// How much of the journal is in its file.
    written: usize,
    tick: Option<Time>,
    processes: Vec<Process>,
}

#[derive(Default)]
struct Agent {
    pass: u64,
    stream: Option<StreamId>,
    /// Until it is answered, with the reports that have come since.
    greeting: Option<(Hello, Vec<isotach_proto::agent::FromAgent>)>,
}

/// An attempt's tree of processes.
struct Process {
    id: AttemptId,
    script_runs: bool,
    was_signalled: bool,
    /// Its supervisor has died, so nobody learns how it ends.
    is_orphan: bool,
}

#[derive(Debug)]
pub enum Step {
    Dial,
    HangUp(StreamId),
    GiveUpGreeting(StreamId),
    Heartbeat(StreamId),
    Tick,
    Meter(AttemptId, i64),
    /// With a status, or by a signal.
    Exit(AttemptId, Option<i32>),
    Gone(AttemptId),
}

impl Host {
    pub fn new(index: usize) -> Host {
        Host { name: format!("n{index}"), is_off: true, ..Host::default() }
    }

    pub fn index_of(name: &str) -> usize {
        name[1..].parse().unwrap()
    }

    pub fn stream(&self) -> Option<StreamId> {
        self.agent.as_ref()?.stream
    }

    pub fn holds_nothing(&self) -> bool {
        self.processes.is_empty()
            && self.ledger.as_ref().is_some_and(|ledger| ledger.book().ids().next().is_none())
    }

    fn process(&mut self, id: AttemptId) -> Option<&mut Process> {
        self.processes.iter_mut().find(|process| process.id == id)
    }
}

/// Coming and going.
impl Sim {
    /// Starts whatever is not running.
    pub fn start_host(&mut self, host: usize) {
        let now = self.clocks(host);
        let own = &mut self.hosts[host];
        own.is_off = false;
        if own.ledger.is_none() {
            let mut book = Book::default();
            own.journal.iter().for_each(|record| book.apply(record));
            own.ledger = Some(Ledger::recover(now, book, own.name.clone()));
            self.settle(host);
        }
        if self.hosts[host].agent.is_none() {
            self.hosts[host].agent = Some(Agent::default());
            self.within(0..1000, sim::Step::Host(host, Step::Dial));
        }
    }

    pub fn kill_agent(&mut self, host: usize) {
        if let Some(stream) = self.hosts[host].agent.take().and_then(|agent| agent.stream) {
            self.close(stream);
        }
    }

    pub fn kill_supervisor(&mut self, host: usize) {
        self.kill_agent(host);
        let own = &mut self.hosts[host];
        own.ledger = None;
        own.processes.iter_mut().for_each(|process| process.is_orphan = true);
        self.cut_journal(host, self.hosts[host].written);
    }

    pub fn switch_off(&mut self, host: usize) {
        self.hosts[host].stream().into_iter().for_each(|stream| self.cut(stream));
        self.kill_supervisor(host);
        self.hosts[host].is_off = true;
        std::mem::take(&mut self.hosts[host].processes)
            .iter()
            .for_each(|process| self.judge.gone(process.id));
        let kept = self.hosts[host].written.saturating_sub(self.rng.random_range(0..8));
        self.cut_journal(host, kept);
    }

    fn cut_journal(&mut self, host: usize, kept: usize) {
        let own = &mut self.hosts[host];
        if kept < own.journal.len() {
            self.judge.may_have_lost_outcomes(host);
        }
        own.journal.truncate(kept);
        own.written = kept;
    }

    fn close(&mut self, stream: StreamId) {
        self.send_up(stream, None);
        self.time_out(stream);
    }

    fn clocks(&self, host: usize) -> Now {
        let steady = self.now - BEGINNING + Span::HOUR * host as i64;
        Now { wall_ms: (self.now + self.hosts[host].skew).millis(), steady_ms: steady.millis() as u64 }
    }
}

/// The agent.
impl Sim {
    pub fn host_step(&mut self, host: usize, step: Step) {
        let (now, own) = (self.clocks(host), &mut self.hosts[host]);
        let is_greeting = own.agent.as_ref().is_some_and(|agent| agent.greeting.is_some());
        match step {
            Step::Dial => self.dial(host),
            Step::HangUp(id) | Step::GiveUpGreeting(id) | Step::Heartbeat(id) if own.stream() != Some(id) => {
            }
            Step::GiveUpGreeting(_) if !is_greeting => {}
            Step::HangUp(_) | Step::GiveUpGreeting(_) => self.hang_up(host),
            Step::Heartbeat(id) => {
                self.send_up(id, Some(Heartbeat { sent_ms: now.steady_ms }.into()));
                self.at(self.now + HEARTBEAT, sim::Step::Host(host, step));
            }
            Step::Tick => {
                own.tick.take_if(|due| *due <= self.now);
                self.settle(host);
            }
            Step::Meter(id, value) => {
                if let Some(ledger) = &mut own.ledger {
                    ledger.note(now, id, "", "step".to_owned(), Some(value)).ok();
                    self.settle(host);
                }
            }
            Step::Exit(id, status) => self.exit(host, id, status),
            Step::Gone(id) => self.gone(host, id),
        }
    }

    fn dial(&mut self, host: usize) {
        if self.hosts[host].agent.as_ref().is_none_or(|agent| agent.stream.is_some()) {
            return;
        }
        let Some(stream) = self.open_stream(host) else {
            return self.within(0..10_000, sim::Step::Host(host, Step::Dial));
        };
        let sent_ms = self.clocks(host).steady_ms;
        let Host { agent: Some(agent), ledger: Some(ledger), name, .. } = &mut self.hosts[host] else {
            return;
        };
        let (node, pool, pass) = (name.clone(), "default".to_owned(), agent.pass);
        let hello = Hello { node, pool, cores: CORES, pass, sent_ms, ..ledger.book().listing() };
        (agent.stream, agent.greeting) = (Some(stream), Some((hello.clone(), Vec::new())));
        self.send_up(stream, Some(hello.into()));
        self.within(5000..30_000, sim::Step::Host(host, Step::GiveUpGreeting(stream)));
    }

    fn hang_up(&mut self, host: usize) {
        let Some(stream) = self.hosts[host].agent.as_mut().and_then(|agent| agent.stream.take()) else {
            return;
        };
        self.close(stream);
        self.within(0..400, sim::Step::Host(host, Step::Dial));
    }

    pub fn obey(&mut self, host: usize, stream: StreamId, order: ToAgent) {
        let now = self.clocks(host);
        let Host { agent: Some(agent), ledger: Some(ledger), .. } = &mut self.hosts[host] else { return };
        match order.message.filter(|_| agent.stream == Some(stream)) {
            Some(Message::Welcome(welcome)) => {
                let (hello, reports) = agent.greeting.take().expect("a stream has one welcome");
                ledger::admit(&hello, &welcome).expect("incarnations rise");
                agent.pass = welcome.pass;
                let is_leased = welcome.lease_ms > 0;
                ledger.welcome(welcome);
                reports.into_iter().for_each(|report| self.send_up(stream, Some(report)));
                if is_leased {
                    self.at(self.now + HEARTBEAT, sim::Step::Host(host, Step::Heartbeat(stream)));
                }
            }
            Some(Message::Refused(refused)) => {
                agent.pass = refused.pass;
                self.hang_up(host);
            }
            Some(Message::Launch(launch)) if self.flaw == Some(Flaw::SpawnsEveryLaunch) => {
                let is_repeat = ledger.book().ids().any(|id| Some(id) == launch.id);
                match is_repeat {
                    true => self.spawn(host, &launch),
                    false => ledger.launch(now, launch, Keys::default()),
                }
            }
            Some(Message::Launch(launch)) => ledger.launch(now, launch, Keys::default()),
            Some(Message::Stop(stop)) => ledger.stop(now, &stop),
            Some(Message::Forget(forget)) => ledger.forget(forget.ids),
            Some(Message::Heartbeat(heard)) => ledger.renew(heard),
            Some(Message::ReadLog(_) | Message::Wants(_) | Message::Packet(_)) | None => return,
        }
        self.settle(host);
    }
}

/// The supervisor and its processes.
impl Sim {
    fn settle(&mut self, host: usize) {
        let now = self.clocks(host);
        while let Some(ledger) = &mut self.hosts[host].ledger {
            ledger.tick(now);
            let (effects, wake_ms) = (ledger.take_effects(), ledger.next_wake_ms());
            if effects.is_empty() {
                let due = wake_ms.map(|ms| self.now + Span::from_millis(ms as i64 - now.steady_ms as i64));
                if let Some(due) = due.filter(|&due| self.hosts[host].tick.is_none_or(|tick| due < tick)) {
                    self.hosts[host].tick = Some(due);
                    self.at(due, sim::Step::Host(host, Step::Tick));
                }
                return;
            }
            effects.into_iter().for_each(|effect| self.carry_out(host, effect));
        }
    }

    fn carry_out(&mut self, host: usize, effect: Effect) {
        let own = &mut self.hosts[host];
        match effect {
            Effect::Save(record) => {
                own.journal.push(record);
                own.written = if own.is_disk_full { own.written } else { own.journal.len() };
            }
            Effect::Spawn(launch, _) if own.is_disk_full => {
                self.learn(host, launch.id.unwrap(), Fact::NotStarted { reason: "no space".to_owned() });
            }
            Effect::Spawn(launch, _) => self.spawn(host, &launch),
            Effect::Signal(id, signal) => self.signal(host, id, signal),
            Effect::Clear(id, _) => match own.process(id) {
                Some(process) => {
                    process.is_orphan = false;
                    process.script_runs = false;
                    self.within(0..2000, sim::Step::Host(host, Step::Gone(id)));
                }
                None => self.learn(host, id, Fact::Cleared),
            },
            Effect::Report(report) => match &mut own.agent {
                Some(Agent { greeting: Some((_, reports)), .. }) => reports.push(report),
                &mut Some(Agent { stream: Some(stream), .. }) => self.send_up(stream, Some(report)),
                _ => {}
            },
            Effect::SetLogsAside | Effect::Warn(..) => {}
        }
    }

    fn spawn(&mut self, host: usize, launch: &Launch) {
        let id = launch.id.unwrap();
        self.count("attempts");
        let length = self.judge.spawned(id).scaled(self.rng.random_range(0.5..1.2));
        let length = if self.mishap(0.03) { length * 3 } else { length };
        self.hosts[host].processes.push(Process {
            id,
            script_runs: true,
            was_signalled: false,
            is_orphan: false,
        });
        self.learn(host, id, Fact::Started { at_ms: self.clocks(host).wall_ms });
        if !launch.meters.is_empty() {
            self.at(self.now + length / 2, sim::Step::Host(host, Step::Meter(id, 1)));
        }
        let status = i32::from(self.mishap(0.12));
        self.at(self.now + length, sim::Step::Host(host, Step::Exit(id, Some(status))));
    }

    fn signal(&mut self, host: usize, id: AttemptId, signal: i32) {
        let Some(process) = self.hosts[host].process(id) else { return };
        process.was_signalled = true;
        let step = if process.script_runs { Step::Exit(id, None) } else { Step::Gone(id) };
        if signal == SIGKILL || self.rng.random_bool(0.5) {
            self.within(0..500, sim::Step::Host(host, step));
        }
    }

    fn exit(&mut self, host: usize, id: AttemptId, exit_code: Option<i32>) {
        let leaves_children = self.rng.random_bool(0.2);
        let Some(process) = self.hosts[host].process(id).filter(|process| process.script_runs) else {
            return;
        };
        process.script_runs = false;
        let (interrupted, is_orphan) = (process.was_signalled, process.is_orphan);
        if exit_code == Some(0) && !interrupted && !is_orphan {
            self.judge.succeeded(id);
        }
        if leaves_children {
            self.within(0..if interrupted { 500 } else { 10_000 }, sim::Step::Host(host, Step::Gone(id)));
        } else {
            self.hosts[host].processes.retain(|process| process.id != id);
            self.judge.gone(id);
        }
        let signal = exit_code.is_none().then_some(SIGKILL);
        self.learn(host, id, Fact::Exited { exit_code, signal, interrupted, cleared: !leaves_children });
        self.settle(host);
    }

    fn gone(&mut self, host: usize, id: AttemptId) {
        if self.hosts[host].process(id).is_some() {
            self.hosts[host].processes.retain(|process| process.id != id);
            self.judge.gone(id);
            self.learn(host, id, Fact::Cleared);
            self.settle(host);
        }
    }

    fn learn(&mut self, host: usize, id: AttemptId, fact: Fact) {
        let now = self.clocks(host);
        if let Some(ledger) = &mut self.hosts[host].ledger {
            ledger.learn(now, id, fact);
        }
    }
}
