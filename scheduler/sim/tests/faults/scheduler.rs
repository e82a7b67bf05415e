//! The scheduler's process: the real engine, under the rules of writing, syncing and acting that its driver keeps.

use std::collections::VecDeque;
use std::mem::take;
use std::sync::Arc;

use isotach_engine::{
    Command, Effect, Engine, Event, InputKey, Launch, NodeNews, Note, Sighting, Start, Work, plan,
};
use isotach_proto::agent::{self, FromAgent, Hello, Welcome, from_agent::Message};
use isotach_server::protocol::{self, Passes};
use isotach_workflow::{Span, Time};

use crate::disk::Transaction;
use crate::host::Host;
use crate::judge::Promise;
use crate::network::StreamId;
use crate::sim::{self, Flaw, Sim};
use crate::site::{BEGINNING, PERIOD};

pub struct Scheduler {
    pub engine: Engine,
    pub incarnation: u64,
    /// The engine's time, and the true time at which it was read.
    clock: (Time, Time),
    /// By host.
    links: Vec<Option<StreamId>>,
    passes: Passes,
    is_recovering: bool,
    unwritten: Batch,
    /// How many transactions there were after the last that must be synced.
    barrier: usize,
    /// Each waits until so many transactions are synced.
    actions: VecDeque<(usize, Action)>,
    acknowledgements: VecDeque<(usize, Acknowledgement)>,
    plans_under_way: u32,
    wake: Option<Time>,
}

#[derive(Default)]
struct Batch {
    transaction: Transaction,
    actions: Vec<Action>,
    acknowledgements: Vec<Acknowledgement>,
}

/// With the stream that its node had when it was decided.
type Action = (Effect, Option<StreamId>);

enum Acknowledgement {
    Forget(StreamId, agent::AttemptId),
    Answer(Promise),
}

#[derive(Debug)]
pub enum Step {
    Wake,
    Heard(usize, StreamId, Box<FromAgent>),
    Detached(usize, StreamId),
    Event(Event),
    /// The watcher looks for a file. A last look answers even if it is not there.
    Look(InputKey, bool),
    Synced(usize),
}

impl Sim {
    pub fn start_scheduler(&mut self) {
        if self.scheduler.is_some() || self.disk.is_full {
            return;
        }
        let in_doubt = self.disk.is_in_doubt() && self.flaw != Some(Flaw::NoRecovery);
        self.disk.log.push(Arc::new(Transaction { records: Vec::new(), in_doubt: Some(in_doubt) }));
        self.disk.is_rebooted = false;
        self.disk.incarnation += 1;
        self.mark_synced(self.disk.log.len());

        let ((records, next_job), incarnation, now) =
            (self.disk.live(), self.disk.incarnation, self.now + self.skew);
        let start = Start { incarnation, next_job, may_have_lost_writes: in_doubt };
        let mut engine = Engine::new(self.site.settings.clone(), start);
        for workflow in self.site.workflows.clone() {
            engine.command(now, Command::Load { workflow, scheduled: true }).unwrap();
        }
        engine.restore(now, records);
        self.scheduler = Some(Scheduler {
            engine,
            incarnation,
            clock: (now, self.now),
            links: vec![None; self.hosts.len()],
            passes: Passes::new(incarnation),
            is_recovering: in_doubt,
            unwritten: Batch::default(),
            barrier: 0,
            actions: VecDeque::new(),
            acknowledgements: VecDeque::new(),
            plans_under_way: 0,
            wake: None,
        });
        self.scheduler_step(incarnation, Step::Wake);
    }

    pub fn kill_scheduler(&mut self) {
        self.scheduler = None;
        for stream in self.hosts.iter().filter_map(|host| host.stream()).collect::<Vec<_>>() {
            match self.mishap(0.3) {
                true => self.cut(stream),
                false => self.send_down(stream, None),
            }
        }
    }

    /// If the engine takes the command, `promise` is made once that is durable.
    pub fn command(&mut self, command: Command, promise: Option<Promise>) {
        if self.scheduler.is_none() || self.disk.is_full {
            return;
        }
        self.trace(&command);
        let now = self.read_clock();
        let is_taken = self.own().engine.command(now, command).is_ok();
        self.own()
            .unwritten
            .acknowledgements
            .extend(promise.filter(|_| is_taken).map(Acknowledgement::Answer));
        self.turn(now);
    }

    pub fn scheduler_step(&mut self, incarnation: u64, step: Step) {
        if self.scheduler.as_ref().is_none_or(|own| own.incarnation != incarnation) {
            return;
        }
        let (now, true_now) = (self.read_clock(), self.now);
        match step {
            Step::Wake => drop(self.own().wake.take_if(|due| *due <= true_now)),
            Step::Heard(host, stream, message) => self.hear(now, host, stream, message.message.unwrap()),
            Step::Detached(host, stream) if self.own().links[host] == Some(stream) => {
                self.own().links[host] = None;
                self.send_down(stream, None);
                let name = self.hosts[host].name.clone();
                let node = self.own().engine.node_id(&name).unwrap();
                self.own().engine.handle(now, Event::NodeSilent { node });
            }
            Step::Detached(..) => return,
            Step::Event(event) => {
                self.own().plans_under_way -= u32::from(matches!(event, Event::Planned(_)));
                self.own().engine.handle(now, event);
            }
            Step::Look(input, is_last) => self.look(now, input, is_last),
            Step::Synced(count) => self.mark_synced(count),
        }
        // Messages that come together are decided on together.
        if self.mishap(0.1) {
            return self.later(Step::Wake);
        }
        self.turn(now);
    }

    fn own(&mut self) -> &mut Scheduler {
        self.scheduler.as_mut().unwrap()
    }

    fn later(&mut self, step: Step) {
        let (time, incarnation) = (self.now + self.latency(), self.own().incarnation);
        self.at(time, sim::Step::Scheduler(incarnation, step));
    }

    fn read_clock(&mut self) -> Time {
        let (true_now, wall, tells) =
            (self.now, self.now + self.skew, self.flaw != Some(Flaw::IgnoresClockJumps));
        let own = self.own();
        let (last, read_at) = own.clock;
        let now = wall.max(last);
        own.clock = (now, true_now);
        let by = (now - last) - (true_now - read_at);
        if by > Span::ZERO && tells {
            own.engine.handle(now, Event::ClockJumped { by });
        }
        now
    }

    fn hear(&mut self, now: Time, host: usize, stream: StreamId, message: Message) {
        match message {
            Message::Hello(hello) => self.attach(now, host, stream, hello),
            _ if self.own().links[host] != Some(stream) => {}
            Message::Heartbeat(beat) => self.send_down(stream, Some(beat.into())),
            message => {
                let (attempt, report) = protocol::report(now, message).unwrap();
                let name = self.hosts[host].name.clone();
                let node = self.own().engine.node_id(&name).unwrap();
                self.own().engine.handle(now, Event::Reported { node, attempt, report });
            }
        }
    }

    fn attach(&mut self, now: Time, host: usize, stream: StreamId, hello: Hello) {
        let pass = match self.own().passes.exchange(&hello) {
            Ok(pass) => pass,
            Err(refused) if self.flaw == Some(Flaw::TakesAnyHello) => refused.pass,
            Err(refused) => {
                self.count("hellos without the pass");
                return self.send_down(stream, Some(refused.into()));
            }
        };
        let welcome = Welcome {
            measure_ms: 0,
            store: "store".to_owned(),
            incarnation: self.own().incarnation,
            pass,
            lease_ms: self.site.settings.lease.unwrap_or_default().millis() as u64,
            hello_sent_ms: hello.sent_ms,
            heartbeat_ms: 0,
        };
        self.own().engine.handle(now, protocol::joining(now, hello));
        self.send_down(stream, Some(welcome.into()));
        if let Some(old) = self.own().links[host].replace(stream) {
            self.send_down(old, None);
        }
    }

    fn look(&mut self, now: Time, input: InputKey, is_last: bool) {
        let sighting = match self.arrival_of(input).filter(|&at| at <= self.now) {
            Some(_) => Sighting::Arrived { at: now },
            None if is_last => Sighting::Absent("no such file".to_owned()),
            None => return,
        };
        self.later(Step::Event(Event::Sighted { input, sighting }));
    }

    fn arrival_of(&self, input: InputKey) -> Option<Time> {
        self.site.arrivals[((input.cycle.time - BEGINNING).millis() / PERIOD.millis()) as usize]
    }

    fn turn(&mut self, now: Time) {
        // A batch that could not be written stops all further deciding.
        let is_failing = self.disk.is_full && !self.own().unwritten.transaction.records.is_empty();
        if !is_failing {
            self.own().engine.decide(now).into_iter().for_each(|effect| self.sort(effect));
            let own = self.own();
            if own.is_recovering && !own.engine.is_recovering() {
                (own.is_recovering, own.unwritten.transaction.in_doubt) = (false, Some(false));
            }
        }
        let is_written = self.write();
        let synced = self.disk.synced;
        while let Some((_, action)) = self.own().actions.pop_front_if(|(needs, _)| *needs <= synced) {
            self.act(action);
        }
        while let Some((_, due)) = self.own().acknowledgements.pop_front_if(|(needs, _)| *needs <= synced) {
            match due {
                Acknowledgement::Forget(stream, id) => {
                    self.send_down(stream, Some(agent::Forget { ids: vec![id] }.into()))
                }
                Acknowledgement::Answer(promise) => self.judge.promised(promise),
            }
        }
        self.plan_if_wanted(now);
        let wake = self.own().engine.next_wake().map(|wake| wake - self.skew);
        let wake = if is_written { wake } else { Some(self.now + Span::SECOND * 5) };
        if let Some(wake) = wake.filter(|&wake| self.own().wake.is_none_or(|set| wake < set)) {
            let incarnation = self.own().incarnation;
            self.own().wake = Some(wake);
            self.at(wake, sim::Step::Scheduler(incarnation, Step::Wake));
        }
    }

    /// Now and then a plan is made beside a slow one, which then comes back stale.
    fn plan_if_wanted(&mut self, now: Time) {
        if self.own().engine.wants_plan() && (self.own().plans_under_way == 0 || self.mishap(0.1)) {
            let plan = plan(&self.own().engine.snapshot_for_plan(now));
            self.own().plans_under_way += 1;
            self.later(Step::Event(Event::Planned(Arc::new(plan))));
        }
    }

    fn sort(&mut self, effect: Effect) {
        self.trace(&effect);
        let own = self.scheduler.as_mut().unwrap();
        let host_of = |node| Host::index_of(&own.engine.node(node).spec.name);
        let host = match &effect {
            Effect::Launch(launch) => {
                self.judge.decided(launch, launch.nodes.iter().map(host_of).collect());
                launch.nodes.first().map(host_of)
            }
            Effect::Stop { node, .. } | Effect::Forget { node, .. } => Some(host_of(*node)),
            Effect::Note(Note::Node { node, news: NodeNews::Fenced { .. } }) => {
                self.judge.may_have_lost_outcomes(Host::index_of(node));
                None
            }
            _ => None,
        };
        match (effect, host.and_then(|host| own.links[host])) {
            (Effect::Save(record), _) => own.unwritten.transaction.records.push(record),
            (Effect::Forget { attempt, .. }, Some(stream)) => {
                own.unwritten
                    .acknowledgements
                    .push(Acknowledgement::Forget(stream, protocol::wire_id(attempt)));
            }
            action => own.unwritten.actions.push(action),
        }
    }

    /// Returns whether nothing is left unwritten.
    fn write(&mut self) -> bool {
        let (own, disk) = (self.scheduler.as_mut().unwrap(), &mut self.disk);
        let Transaction { records, in_doubt } = &own.unwritten.transaction;
        let has_writes = !records.is_empty() || in_doubt.is_some();
        if has_writes && disk.is_full {
            return false;
        }
        let must_sync =
            records.iter().any(|record| record.must_sync()) && self.flaw != Some(Flaw::ActsUnsynced);
        let Batch { transaction, actions, acknowledgements } = take(&mut own.unwritten);
        disk.log.extend(has_writes.then(|| Arc::new(transaction)));
        let latest = disk.log.len();
        own.barrier = if must_sync { latest } else { own.barrier };
        own.actions.extend(actions.into_iter().map(|action| (own.barrier, action)));
        let needs = if self.flaw == Some(Flaw::AcknowledgesUnsynced) { 0 } else { latest };
        let wants_sync = must_sync || !acknowledgements.is_empty();
        own.acknowledgements.extend(acknowledgements.into_iter().map(|due| (needs, due)));
        if wants_sync {
            let (incarnation, longest) = (own.incarnation, if must_sync { 3000 } else { 10_000 });
            self.within(0..longest, sim::Step::Scheduler(incarnation, Step::Synced(latest)));
        }
        true
    }

    fn mark_synced(&mut self, count: usize) {
        for transaction in self.disk.log.get(self.disk.synced..count).unwrap_or_default() {
            transaction.records.iter().for_each(|record| self.judge.durable(record));
        }
        self.disk.synced = self.disk.synced.max(count);
    }

    fn act(&mut self, action: Action) {
        match action {
            (Effect::Launch(launch), Some(stream)) => {
                self.send_down(stream, Some(message_for(&launch).into()))
            }
            (Effect::Stop { attempt, grace, .. }, Some(stream)) => {
                let (id, grace_ms) = (Some(protocol::wire_id(attempt)), grace.millis() as u64);
                self.send_down(stream, Some(agent::Stop { id, grace_ms, signal: String::new() }.into()));
            }
            (Effect::Fence { node, name, silence }, _) => {
                let incarnation = self.own().incarnation;
                self.run_fence_command(Host::index_of(&name), incarnation, node, silence);
            }
            (Effect::Watch { input, .. }, _) => {
                if let (Some(at), incarnation) = (self.arrival_of(input.key), self.own().incarnation) {
                    self.at(at, sim::Step::Scheduler(incarnation, Step::Look(input.key, false)));
                }
            }
            (Effect::LastLook(input), _) => self.later(Step::Look(input, true)),
            (Effect::Recall { cycle, workflow }, _) => {
                self.later(Step::Event(Event::Recalled {
                    cycle,
                    records: self.disk.cycle(&workflow, cycle.time),
                }));
            }
            (Effect::Note(note), _) => self.take_note(&note),
            _ => {}
        }
    }

    fn take_note(&mut self, note: &Note) {
        match note {
            Note::InputCutOff { input, .. } => self.judge.input_decided(input.key.cycle.time, false),
            Note::InputArrived { input, .. } => self.judge.input_decided(input.key.cycle.time, true),
            Note::Evicting { .. } => self.count("evictions"),
            Note::Node { news: NodeNews::Fenced { by }, .. } => self.count(match by {
                isotach_engine::Fencer::Operator => "fences by an operator",
                isotach_engine::Fencer::Command => "fences by command",
                isotach_engine::Fencer::Power => "fences by power",
                isotach_engine::Fencer::Lease => "fences by lease",
            }),
            _ => {}
        }
    }
}

fn message_for(launch: &Launch) -> agent::Launch {
    let meters = match &launch.work {
        Work::Task { task, .. } => {
            task.graph.template(task.key.task).meters.iter().map(|own| own.name.to_string()).collect()
        }
        Work::Job { .. } | Work::Copy { .. } | Work::Clear { .. } => Vec::new(),
    };
    protocol::launch(launch, agent::Launch { meters, ..agent::Launch::default() })
}
