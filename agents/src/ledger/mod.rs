//! Every decision of the agent's side of the protocol, with no IO and no clock.
//!
//! Orders, facts about processes and the time go in; [`Effect`]s come out. The driver must write each
//! [`Effect::Save`] before it carries out a later `Spawn` or `Report`. That order is what launches an
//! id at most once, whenever the supervisor dies.

mod book;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use book::{Book, Change, Entry, Record};
use isotach_proto::agent::{
    AttemptId, Cause, Cleared, Ended, Event, Forget, FromAgent, Heartbeat, Held, Hello, Label, Launch, Meter,
    Outcome, Started, Stop, Welcome,
};
use libc::{SIGKILL, SIGTERM};

use crate::signal_number;

pub const LONGEST_LABEL: usize = 500;
pub const MOST_LABELS: usize = 32;

/// How long a script's leftover processes may finish unasked, as a `tee` with its last lines does.
const LINGER_MS: u64 = 100;
const LAPSED: &str = "its node's lease ran out";

#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// Stamps reports.
    pub wall_ms: i64,
    /// Runs time limits and graces, so that a step of the wall clock stops nothing.
    pub steady_ms: u64,
}

/// Random values that the driver draws for each launch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Keys {
    /// Lets a script report on its own attempt.
    pub credential: String,
    /// Inherited by each of the attempt's processes, so that even a later supervisor can find them.
    pub mark: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Save(Record),
    /// Answered by [`Fact::Started`] or [`Fact::NotStarted`].
    Spawn(Box<Launch>, Keys),
    /// To the attempt's whole tree, as soon as there is one.
    Signal(AttemptId, i32),
    /// The time limit is near. It stops nothing.
    Warn(AttemptId, Warning),
    /// Kill what an earlier supervisor left under this mark. Answered by [`Fact::Cleared`].
    Clear(AttemptId, u64),
    Report(FromAgent),
    /// Ids start again, so the logs kept under the old ones must make way.
    SetLogsAside,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Warning {
    pub signal: i32,
    lead_ms: u64,
    /// To the script's own process, or else to all the others.
    pub to_script: bool,
}

/// What happened to an attempt's processes.
#[derive(Clone, Debug, PartialEq)]
pub enum Fact {
    Started {
        at_ms: i64,
    },
    NotStarted {
        reason: String,
    },
    /// The kernel killed one of its processes. Comes before `Exited`.
    OutOfMemory,
    /// The script's own process ended. It was `interrupted` if a signal of ours found it still running.
    Exited {
        exit_code: Option<i32>,
        signal: Option<i32>,
        interrupted: bool,
        cleared: bool,
    },
    Cleared,
}

/// An attempt that may have processes.
#[derive(Debug, Default)]
struct Live {
    credential: String,
    events: Vec<String>,
    meters: Vec<String>,
    time_limit_ms: u64,
    grace_ms: u64,
    /// Why it was signalled, once it has been.
    stopping: Option<Cause>,
    /// When it is signalled or, once stopping, killed.
    due_ms: Option<u64>,
    warning: Option<Warning>,
    forget_when_cleared: bool,
    out_of_memory: bool,
}

impl Live {
    /// Never in its first second, in which a script may not have set its trap.
    fn warning_ms(&self) -> Option<u64> {
        let lead_ms = self.warning.filter(|_| self.stopping.is_none())?.lead_ms;
        Some(self.due_ms?.saturating_sub(lead_ms.min(self.time_limit_ms.saturating_sub(1000))))
    }
}

/// For how long the scheduler will not take this node's silence to mean that it runs nothing.
#[derive(Clone, Copy, Debug)]
struct Lease {
    length_ms: u64,
    renewed_ms: u64,
}

impl Lease {
    /// The last tenth is left for processes to die in.
    fn kill_ms(self) -> u64 {
        self.renewed_ms.saturating_add(self.length_ms - self.length_ms / 10)
    }
}

#[derive(Debug)]
pub struct Ledger {
    book: Book,
    live: BTreeMap<AttemptId, Live>,
    closed: bool,
    lease: Option<Lease>,
    effects: Vec<Effect>,
}

/// Whether an agent that said `hello` may work for the scheduler that answered `welcome`.
pub fn admit(hello: &Hello, welcome: &Welcome) -> Result<(), String> {
    if welcome.store == hello.store && welcome.incarnation < hello.incarnation {
        let (older, newer) = (welcome.incarnation, hello.incarnation);
        Err(format!("it is incarnation {older} of its state, and incarnation {newer} has replaced it"))
    } else if welcome.store != hello.store && !hello.attempts.is_empty() {
        Err(format!(
            "this agent holds attempts of a scheduler with another state ({} of them); \
             start that scheduler again, or give the agent a new spool folder",
            hello.attempts.len()
        ))
    } else {
        Ok(())
    }
}

/// The error is for the script to show.
pub fn check_declared(
    name: &str,
    is_meter: bool,
    events: &[String],
    meters: &[String],
) -> Result<(), String> {
    let (kind, declared) = if is_meter { ("meter", meters) } else { ("event", events) };
    let hint = match declared {
        _ if declared.iter().any(|own| own == name) => return Ok(()),
        [] => format!("add it under `{kind}s`"),
        names => format!("it has {}", names.join(", ")),
    };
    Err(format!("this task declares no {kind} `{name}`; {hint}"))
}

impl Ledger {
    /// Takes over from an earlier supervisor, if any. What that one left running is lost, since nobody
    /// can learn how it ends. `spool` becomes the folder's id if it has none yet.
    pub fn recover(now: Now, book: Book, spool: String) -> Self {
        let mut ledger =
            Self { book, live: BTreeMap::new(), closed: false, lease: None, effects: Vec::new() };
        if ledger.book.spool.is_empty() {
            ledger.save(Change::Spool(spool));
        }
        for (id, Entry { held, mark }) in ledger.book.entries.clone() {
            if held.ended.is_none() {
                ledger.end(now, id, outcome(Cause::Lost, "its supervisor or its host went down"), false);
            }
            if !held.ended.is_some_and(|ended| ended.cleared) {
                ledger.live.insert(id, Live { stopping: Some(Cause::Lost), ..Live::default() });
                ledger.effects.push(Effect::Clear(id, mark));
            }
        }
        ledger
    }

    pub fn book(&self) -> &Book {
        &self.book
    }

    pub fn is_idle(&self) -> bool {
        self.live.is_empty()
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    /// Takes a Welcome that [`admit`] has passed.
    pub fn welcome(&mut self, welcome: Welcome) {
        if welcome.store != self.book.store {
            self.effects.push(Effect::SetLogsAside);
        }
        let (length_ms, renewed_ms) = (welcome.lease_ms, welcome.hello_sent_ms);
        self.lease = (length_ms > 0).then_some(Lease { length_ms, renewed_ms });
        self.save(Change::Welcomed(welcome));
    }

    /// The scheduler has heard a heartbeat. Counting from when that was sent makes a late answer harmless.
    pub fn renew(&mut self, heard: Heartbeat) {
        if let Some(lease) = &mut self.lease {
            lease.renewed_ms = lease.renewed_ms.max(heard.sent_ms);
        }
    }

    pub fn launch(&mut self, now: Now, mut launch: Launch, keys: Keys) {
        let Some(id) = launch.id.filter(|&id| !self.book.knows(id) && !self.closed) else { return };
        self.accept(id, std::mem::take(&mut launch.ticket), keys.mark);
        if self.book.is_too_old(id) {
            let reason = "its id is too old for the agent to tell whether it has run before";
            return self.end(now, id, outcome(Cause::NotStarted, reason), true);
        }
        if self.has_lapsed(now) {
            return self.end(now, id, outcome(Cause::Lost, LAPSED), true);
        }
        let live = Live {
            credential: keys.credential.clone(),
            events: std::mem::take(&mut launch.events),
            meters: std::mem::take(&mut launch.meters),
            time_limit_ms: launch.time_limit_ms,
            grace_ms: launch.grace_ms,
            warning: launch.batch.as_ref().and_then(|batch| {
                let signal = signal_number(&batch.warning_signal)?;
                Some(Warning { signal, lead_ms: batch.warning_ms, to_script: batch.warns_script })
            }),
            ..Live::default()
        };
        self.live.insert(id, live);
        self.effects.push(Effect::Spawn(Box::new(launch), keys));
    }

    pub fn stop(&mut self, now: Now, stop: &Stop) {
        let Some(id) = stop.id else { return };
        if self.book.knows(id) {
            self.signal(
                now,
                id,
                Cause::Stopped,
                signal_number(&stop.signal).unwrap_or(SIGTERM),
                stop.grace_ms,
            );
        } else {
            self.accept(id, Vec::new(), 0);
            self.end(now, id, outcome(Cause::Stopped, ""), true);
        }
    }

    /// Stops every attempt, with `grace_ms` or else its own, and passes over launches until
    /// [`reopen`](Self::reopen). The next Hello shows that they never happened.
    pub fn close(&mut self, now: Now, grace_ms: Option<u64>) {
        self.closed = true;
        let graces: Vec<_> =
            self.live.iter().map(|(&id, live)| (id, grace_ms.unwrap_or(live.grace_ms))).collect();
        for (id, grace_ms) in graces {
            self.signal(now, id, Cause::Stopped, SIGTERM, grace_ms);
        }
    }

    pub fn reopen(&mut self) {
        self.closed = false;
    }

    pub fn forget(&mut self, mut ids: Vec<AttemptId>) {
        ids.retain(|id| {
            let ended = self.book.entries.get(id).is_some_and(|entry| entry.held.ended.is_some());
            let Some(live) = self.live.get_mut(id) else { return ended };
            live.forget_when_cleared |= ended;
            false
        });
        if !ids.is_empty() {
            self.save(Change::Forgot(Forget { ids }));
        }
    }

    /// Takes a script's event or, with a value, its meter. The error is for the script to show.
    pub fn note(
        &mut self,
        now: Now,
        id: AttemptId,
        credential: &str,
        name: String,
        value: Option<i64>,
    ) -> Result<(), String> {
        let live = self.speaker(id, credential)?;
        check_declared(&name, value.is_some(), &live.events, &live.meters)?;
        // A quick script can be heard from before its start is.
        self.start(id, now.wall_ms);
        match value {
            None if !self.held(id).events.contains(&name) => self.report(Event { id: Some(id), name }),
            Some(value) if self.held(id).meters.get(&name) != Some(&value) => {
                self.report(Meter { id: Some(id), name, value });
            }
            _ => {}
        }
        Ok(())
    }

    /// As [`Ledger::note`]. Labels need no declaring, since nothing waits for one.
    pub fn label(
        &mut self,
        now: Now,
        id: AttemptId,
        credential: &str,
        name: String,
        text: String,
    ) -> Result<(), String> {
        self.speaker(id, credential)?;
        let labels = &self.held(id).labels;
        if name.len().max(text.len()) > LONGEST_LABEL
            || labels.len() == MOST_LABELS && !labels.contains_key(&name)
        {
            return Err(format!("a task has at most {MOST_LABELS} labels, of {LONGEST_LABEL} bytes each"));
        }
        if labels.get(&name) != Some(&text) {
            self.start(id, now.wall_ms);
            self.report(Label { id: Some(id), name, text });
        }
        Ok(())
    }

    /// Whether a process is one of the attempt's. It may have outlived the script, as ranks do in their grace.
    pub fn vouch(&self, id: AttemptId, credential: &str) -> Result<(), String> {
        self.check(id, self.live.get(&id).filter(|live| !live.credential.is_empty()), credential).map(drop)
    }

    fn speaker(&self, id: AttemptId, credential: &str) -> Result<&Live, String> {
        self.check(id, self.live.get(&id).filter(|_| self.held(id).ended.is_none()), credential)
    }

    fn check<'a>(&self, id: AttemptId, live: Option<&'a Live>, credential: &str) -> Result<&'a Live, String> {
        let live = live.ok_or_else(|| format!("attempt {id} is not running on this node"))?;
        if live.credential != credential {
            return Err(format!("the credential is not that of attempt {id}"));
        }
        Ok(live)
    }

    pub fn learn(&mut self, now: Now, id: AttemptId, fact: Fact) {
        let Some(live) = self.live.get_mut(&id) else { return };
        match fact {
            Fact::Started { at_ms } => {
                if live.stopping.is_none() && live.time_limit_ms > 0 {
                    live.due_ms = Some(now.steady_ms.saturating_add(live.time_limit_ms));
                }
                self.start(id, at_ms);
            }
            Fact::NotStarted { reason } => self.end(now, id, outcome(Cause::NotStarted, &reason), true),
            Fact::OutOfMemory => live.out_of_memory = true,
            Fact::Exited { exit_code, signal, interrupted, cleared } => {
                if live.stopping.is_none() {
                    live.warning = None;
                    live.due_ms = Some(now.steady_ms + LINGER_MS);
                }
                let own_cause = match signal {
                    _ if live.out_of_memory && exit_code != Some(0) => Cause::OutOfMemory,
                    Some(_) => Cause::Signalled,
                    None => Cause::Exited,
                };
                let cause = live.stopping.filter(|_| interrupted).unwrap_or(own_cause);
                let reason = if cause == Cause::Lost { LAPSED } else { "" };
                self.end(now, id, Outcome { exit_code, signal, ..outcome(cause, reason) }, cleared);
            }
            Fact::Cleared => {
                let forget = live.forget_when_cleared;
                self.live.remove(&id);
                self.report(Cleared { id: Some(id) });
                if forget {
                    self.forget(vec![id]);
                }
            }
        }
    }

    /// When [`tick`](Self::tick) is next due, on the steady clock.
    pub fn next_wake_ms(&self) -> Option<u64> {
        let has_work = || self.live.values().any(|live| live.stopping != Some(Cause::Lost));
        let lapse_ms = self.lease.filter(|_| has_work()).map(Lease::kill_ms);
        self.live.values().filter_map(|live| live.warning_ms().or(live.due_ms)).chain(lapse_ms).min()
    }

    /// Enforces time limits, graces and the lease.
    pub fn tick(&mut self, now: Now) {
        let (has_lapsed, mut killed) = (self.has_lapsed(now), Vec::new());
        for (&id, live) in &mut self.live {
            if has_lapsed && live.stopping != Some(Cause::Lost) {
                (live.stopping, live.due_ms) = (Some(Cause::Lost), Some(now.steady_ms));
            }
            if live.warning_ms().is_some_and(|due_ms| due_ms <= now.steady_ms) {
                self.effects.extend(live.warning.take().map(|warning| Effect::Warn(id, warning)));
            }
            if live.due_ms.take_if(|due_ms| *due_ms <= now.steady_ms).is_none() {
                continue;
            }
            if live.stopping.is_some() {
                self.effects.push(Effect::Signal(id, SIGKILL));
                killed.push(id);
            } else {
                // Leftovers come here too. Their attempt has its outcome already, so the cause goes unused.
                live.stopping = Some(Cause::TimeLimit);
                live.due_ms = Some(now.steady_ms.saturating_add(live.grace_ms));
                self.effects.push(Effect::Signal(id, SIGTERM));
            }
        }
        killed.into_iter().for_each(|id| self.amend_for_kill(id));
    }

    /// A script with no trap dies at the first signal, and it is its children that save the work, or fail to.
    fn amend_for_kill(&mut self, id: AttemptId) {
        let was_stopped =
            |ended: &Ended| ended.outcome.as_ref().is_some_and(|it| it.cause() == Cause::Stopped);
        if let Some(ended) = self.held(id).ended.clone().filter(was_stopped) {
            let outcome = Outcome { signal: Some(SIGKILL), ..outcome(Cause::Stopped, "") };
            self.report(Ended { outcome: Some(outcome), ..ended });
        }
    }

    fn signal(&mut self, now: Now, id: AttemptId, cause: Cause, signal: i32, grace_ms: u64) {
        let Some(live) = self.live.get_mut(&id) else { return };
        let kill_ms = now.steady_ms.saturating_add(grace_ms);
        if live.stopping.is_some() {
            live.due_ms = live.due_ms.map(|due_ms| due_ms.min(kill_ms));
        } else {
            live.stopping = Some(cause);
            live.due_ms = Some(kill_ms);
            self.effects.push(Effect::Signal(id, signal));
        }
    }

    fn has_lapsed(&self, now: Now) -> bool {
        self.lease.is_some_and(|lease| lease.kill_ms() <= now.steady_ms)
    }

    fn held(&self, id: AttemptId) -> &Held {
        &self.book.entries[&id].held
    }

    fn accept(&mut self, id: AttemptId, ticket: Vec<u8>, mark: u64) {
        self.save(Change::Accepted(Entry { held: Held { id: Some(id), ticket, ..Held::default() }, mark }));
    }

    fn start(&mut self, id: AttemptId, at_ms: i64) {
        if self.held(id).started_ms.is_none() {
            self.report(Started { id: Some(id), at_ms });
        }
    }

    fn end(&mut self, now: Now, id: AttemptId, outcome: Outcome, cleared: bool) {
        if cleared {
            self.live.remove(&id);
        }
        self.report(Ended { id: Some(id), at_ms: now.wall_ms, outcome: Some(outcome), cleared });
    }

    fn report(&mut self, progress: impl Into<FromAgent>) {
        let progress = progress.into();
        self.save(Change::Progressed(progress.clone()));
        self.effects.push(Effect::Report(progress));
    }

    fn save(&mut self, change: Change) {
        let record = Record { change: Some(change) };
        self.book.apply(&record);
        self.effects.push(Effect::Save(record));
    }
}

pub(crate) fn outcome(cause: Cause, reason: &str) -> Outcome {
    Outcome { cause: cause.into(), reason: reason.into(), ..Outcome::default() }
}
