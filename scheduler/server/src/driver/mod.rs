//! The one loop that owns the engine: take all that has arrived, decide, write, act.
//!
//! It is a task on the runtime that also serves gRPC, so with one worker thread an attempt's end and
//! the launch that follows it cross no thread. Whatever is slow (plans, syncs, views) is done elsewhere.

mod assessor;
mod branches;
mod bridges;
mod copies;
mod deliveries;
mod effects;
mod fence;
mod launch;
mod links;
mod planner;
mod readings;
mod recall;
mod restore;
mod saving;
mod submissions;
mod upkeep;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use isotach_engine::{Command, Engine, Event, Plan, Reach, Reply};
use isotach_proto::agent::{self, FromAgent, Hello};
use isotach_workflow::Time;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use crate::access::Deed;
use crate::api::{Error, Shared};
use crate::catalog::Catalog;
use crate::clock::{self, Clock};
use crate::config::Config;
use crate::inputs::Arrivals;
use crate::journal::{Entry, Level};
use crate::store::{Commit, Filing, Store, Syncer, Write};
use assessor::Assessor;
use links::Links;
pub use links::{LinkId, Outbox};
use planner::Planner;
pub use restore::engine_of;
use saving::Saving;
use upkeep::Upkeep;

/// Bounds how long a flood of messages can put off a decision.
const BATCH: usize = 1024;
/// Timers do not notice a step of the system clock, so a long sleep is taken in pieces.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

pub type Inbox = mpsc::UnboundedSender<Message>;
pub type Answer = oneshot::Sender<Result<Reply, Error>>;
pub type Inspection = Box<dyn FnOnce(&Engine, Time) + Send>;

pub enum Message {
    Event(Event),
    /// Answered once its outcome is on disk. A submission brings its `filing`.
    Command {
        command: Command,
        filing: Option<Box<Filing>>,
        deed: Deed,
        answer: Answer,
    },
    /// Writes that are no business of the engine's. Answered once they are on disk.
    Save {
        writes: Vec<Write>,
        answer: Answer,
    },
    /// Runs once all that came before it has been decided. It must be quick.
    Inspect(Inspection),
    Attach {
        hello: Hello,
        outbox: Outbox,
        accepted: oneshot::Sender<LinkId>,
    },
    FromAgent(LinkId, FromAgent),
    Detached(LinkId, &'static str),
    /// `answer` is dropped if the node is not connected, or goes before it has answered.
    ReadLog {
        node: Arc<str>,
        request: agent::ReadLog,
        answer: oneshot::Sender<agent::LogChunk>,
    },
    Planned {
        plan: Arc<Plan>,
        took: Duration,
    },
    /// The next assessment waits for `rest` or, if nothing changes, for `pause`.
    Assessed {
        rest: Duration,
        pause: Duration,
    },
    Synced(Commit),
    /// A helper thread has met something that the scheduler cannot carry on from.
    Fatal(anyhow::Error),
    Stop,
}

pub struct Driver {
    engine: Engine,
    clock: Clock,
    saving: Saving,
    links: Links,
    directives: bridges::Directives,
    planner: Planner,
    assessor: Assessor,
    arrivals: Arrivals,
    upkeep: Upkeep,
    task_env: Option<Vec<agent::Variable>>,
    fence_command: Option<String>,
    /// The latest for each node, which may have ended.
    fences: std::collections::HashMap<Arc<str>, tokio::task::AbortHandle>,
    group: Arc<isotach_workflow::Group>,
    inspections: Vec<Inspection>,
    /// The store says that writes may have been lost.
    recovering: bool,
    /// See [`Identity::recalling_after`](crate::store::Identity::recalling_after).
    recalling_after: Option<isotach_engine::AttemptId>,
    inbox: Inbox,
    shared: Arc<Shared>,
}

impl Driver {
    /// Opens the store and restores the engine from it. Blocks.
    pub fn open(mut config: Config, inbox: Inbox, shared: Arc<Shared>) -> Result<Driver> {
        let mut clock = Clock::default();
        let (store, identity) = Store::open(&config.state, clock.now())?;
        let links = Links::new(&identity, &config);
        let recovering = identity.start.may_have_lost_writes;
        *shared.catalog() = Catalog::at_start(&mut config, store.reader())?;
        let engine = restore::to_carry_on(&config, identity.start, store.reader(), clock.now())?;

        shared.door.load(store.reader())?;

        let arrivals = deliveries::arrivals(&config, inbox.clone(), shared.clone())?;
        let synced = inbox.clone();
        let syncer = Syncer::start(&store, move |result| {
            let _ = synced.send(result.map_or_else(Message::Fatal, Message::Synced));
        })?;
        let upkeep = Upkeep::start(&config, store.retention(config.history)?, &shared);
        let mut saving = Saving::new(store, syncer);
        config.workflows.into_iter().for_each(|workflow| saving.add(Write::WorkflowFile(workflow)));
        Ok(Driver {
            engine,
            clock,
            saving,
            upkeep,
            links,
            directives: bridges::Directives::default(),
            planner: Planner::start(inbox.clone(), shared.journal.clone())?,
            assessor: Assessor::start(inbox.clone(), shared.clone())?,
            arrivals,
            task_env: config.task_env.map(|env| launch::variables(env).collect()),
            fence_command: config.fence_command,
            fences: Default::default(),
            group: config.engine.group,
            inspections: Vec::new(),
            recovering,
            recalling_after: identity.recalling_after,
            inbox,
            shared,
        })
    }

    /// Runs until [`Message::Stop`] or a fatal error.
    pub async fn run(mut self, mut messages: mpsc::UnboundedReceiver<Message>) -> Result<()> {
        let mut batch = Vec::new();
        let mut timer = std::pin::pin!(tokio::time::sleep(Duration::ZERO));
        loop {
            tokio::select! {
                biased;
                _ = messages.recv_many(&mut batch, BATCH) => {}
                () = &mut timer => {}
            }
            let now = self.clock.now();
            if let Some(by) = self.clock.take_jump() {
                self.engine.handle(now, Event::ClockJumped { by });
            }
            let mut stopping = false;
            for message in batch.drain(..) {
                stopping |= matches!(message, Message::Stop);
                self.receive(now, message)?;
            }
            self.turn(now)?;
            // What has been decided goes out before the snapshots, which take milliseconds in a large pool. And
            // all that is ready to be read comes in, where each message would else wake this loop for itself.
            tokio::task::yield_now().await;
            self.hand_out_snapshots(now);
            self.keep_up(now);
            if stopping {
                return self.saving.close();
            }
            // Waking early is harmless, and cheaper than moving the timer at every turn.
            let wake = self.next_wake();
            if timer.is_elapsed() || wake < timer.deadline() {
                timer.as_mut().reset(wake);
            }
        }
    }

    fn receive(&mut self, now: Time, message: Message) -> Result<()> {
        match message {
            Message::Event(event) => self.engine.handle(now, event),
            Message::Command { command, filing, deed, answer } => {
                self.command(now, command, filing, deed, answer)
            }
            Message::Save { writes, answer } => self.save(writes, answer)?,
            Message::Inspect(inspection) => self.inspections.push(inspection),
            Message::Attach { hello, outbox, accepted } => self.attach(now, hello, outbox, accepted),
            Message::FromAgent(link, message) => self.hear(now, link, message),
            Message::Detached(link, why) => self.detach(now, link, why),
            Message::ReadLog { node, request, answer } => self.ask_for_log(&node, request, answer),
            Message::Planned { plan, took } => self.take_plan(now, plan, took),
            Message::Assessed { rest, pause } => self.assessor.finished(rest, pause),
            Message::Synced(commit) => self.saving.synced(commit),
            Message::Fatal(error) => return Err(error),
            Message::Stop => self.close_all_series(),
        }
        Ok(())
    }

    fn command(
        &mut self,
        now: Time,
        mut command: Command,
        filing: Option<Box<Filing>>,
        mut deed: Deed,
        answer: Answer,
    ) {
        if let Err(error) = self.ensure_writable() {
            return drop(answer.send(Err(error)));
        }
        if let Command::Load { workflow, .. } = &command
            && let Err(error) = self.arrivals.subscribe(workflow)
        {
            return drop(answer.send(Err(Error::Internal(error.into()))));
        }
        let completed = self.add_ended_jobs(&mut command).map_err(Error::from);
        match completed.and_then(|()| self.earlier_job(filing.as_deref())) {
            Ok(None) => {}
            Ok(Some(job)) => return self.saving.answer_when_durable(Reply::EarlierJob(job), answer),
            Err(error) => return drop(answer.send(Err(error))),
        }
        let result = self.engine.command(now, command).map_err(Error::from);
        if let Ok(Reply::Job(job)) = result {
            deed.what += &format!(" as job {job}");
        }
        if let Ok(Reply::Touched(touches)) = &result {
            deed.what +=
                &format!(": {} changed", touches.iter().filter(|it| it.reach == Reach::Chosen).count());
        }
        self.saving.add(Write::Deed(now, deed, result.as_ref().err().map(Error::to_string)));
        match (result, filing) {
            (Ok(reply), filing) => {
                if let (Reply::Job(job), Some(filing)) = (&reply, filing) {
                    self.saving.add(Write::Filing(*job, filing));
                }
                self.saving.answer_when_durable(reply, answer);
            }
            (refusal, _) => drop(answer.send(refusal)),
        }
    }

    fn save(&mut self, writes: Vec<Write>, answer: Answer) -> Result<()> {
        if let Err(error) = self.ensure_writable() {
            let _ = answer.send(Err(error));
            return Ok(());
        }
        for write in writes {
            if let Write::Access(change) = &write {
                self.shared.door.take_in(change.clone())?;
            }
            self.saving.add(write);
        }
        self.saving.answer_when_durable(Reply::Done, answer);
        Ok(())
    }

    fn ensure_writable(&self) -> Result<(), Error> {
        let refusal = |failure| Error::Unavailable(format!("nothing was changed: the scheduler {failure}"));
        self.saving.failure().map(refusal).map_or(Ok(()), Err)
    }

    fn turn(&mut self, now: Time) -> Result<()> {
        // While the store fails, events are taken in but nothing more is decided.
        if self.saving.failure().is_none() {
            self.decide(now);
        }
        self.write(now);
        while let Some(actions) = self.saving.next_actions() {
            actions.into_iter().try_for_each(|action| self.act(now, action))?;
        }
        Ok(())
    }

    fn hand_out_snapshots(&mut self, now: Time) {
        self.planner.plan_if_due(&mut self.engine, now);
        self.assessor.assess_if_due(&self.engine, now);
        self.inspections.drain(..).for_each(|inspection| inspection(&self.engine, now));
    }

    fn decide(&mut self, now: Time) {
        for effect in self.engine.decide(now) {
            self.sort_effect(effect);
        }
        if self.recovering && !self.engine.is_recovering() {
            self.recovering = false;
            self.saving.add(Write::Recovered);
        }
    }

    fn write(&mut self, now: Time) {
        let was_failing = self.saving.failure().is_some();
        self.saving.write();
        let entry = match (was_failing, self.saving.failure()) {
            (false, Some(failure)) => Entry::said("store_failing", Level::Alarm, "scheduler", failure),
            (true, None) => {
                Entry::said("store_recovered", Level::Info, "scheduler", "can write its state again")
            }
            _ => return,
        };
        self.shared.set_store_failure(self.saving.failure());
        self.shared.journal.add(now, entry);
    }

    fn next_wake(&self) -> Instant {
        if let Some(retry) = self.saving.next_retry() {
            return retry;
        }
        let decide =
            Instant::now() + self.engine.next_wake().map_or(LONGEST_SLEEP, clock::until).min(LONGEST_SLEEP);
        let plan = self.planner.due(&self.engine);
        plan.into_iter()
            .chain(self.assessor.due(&self.engine))
            .fold(decide.min(self.upkeep.due), Instant::min)
    }
}
