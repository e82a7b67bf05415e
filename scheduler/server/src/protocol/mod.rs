//! The scheduler's side of the agent protocol, as far as it needs no IO. The fault simulator drives it too.

pub mod batch;
mod passes;

use isotach_engine::{AttemptId, Event, Held, Launch, NodeSpec, Outcome, Report};
use isotach_proto::agent::{self, Cause, Hello, from_agent::Message};
use isotach_workflow::{Amount, Features, Span, Time};
pub use passes::Passes;
use rustix::process::Signal;

pub fn wire_id(id: AttemptId) -> agent::AttemptId {
    agent::AttemptId { incarnation: id.incarnation, serial: id.serial }
}

pub fn engine_id(id: agent::AttemptId) -> AttemptId {
    AttemptId { incarnation: id.incarnation, serial: id.serial }
}

pub fn millis(span: Span) -> u64 {
    span.millis().max(0) as u64
}

pub fn ticket(record: &isotach_engine::AttemptRecord) -> Vec<u8> {
    serde_json::to_vec(record).expect("a record is plain data")
}

/// Adds what the engine has decided to the `program` that is to run.
pub fn launch(launch: &Launch, program: agent::Launch) -> agent::Launch {
    agent::Launch {
        id: Some(wire_id(launch.attempt)),
        ticket: launch.ticket.as_ref().map(ticket).unwrap_or_default(),
        time_limit_ms: launch.time_limit.map_or(0, |limit| millis(limit).max(1)),
        grace_ms: millis(launch.grace),
        ..program
    }
}

pub fn joining(now: Time, hello: Hello) -> Event {
    let memory_mib = hello.memory_mib.try_into().unwrap_or(u32::MAX);
    // A Hello whose features are no good has been refused.
    let features = Features::declare(&hello.features).unwrap_or_default();
    let capacity = Amount { cores: hello.cores, memory_mib, gpus: hello.gpus, features };
    let node = NodeSpec { name: hello.node.into(), pool: hello.pool.into(), capacity };
    Event::NodeJoined { node, holds: hello.attempts.into_iter().filter_map(|own| held(now, own)).collect() }
}

/// `None` for a message that says nothing of an attempt.
pub fn report(now: Time, message: Message) -> Option<(AttemptId, Report)> {
    let (id, report) = match message {
        Message::Started(it) => (it.id, Report::Started { at: time(now, it.at_ms) }),
        Message::Event(it) => (it.id, Report::Event { name: it.name.into() }),
        Message::Label(it) => (it.id, Report::Label { name: it.name.into(), text: it.text.into() }),
        Message::Meter(it) => (it.id, Report::Meter { name: it.name.into(), value: it.value }),
        Message::Ended(it) => (it.id, ended(now, it)),
        Message::Cleared(it) => (it.id, Report::Cleared),
        Message::Reading(_) | Message::Mounts(_) => return None,
        Message::Survey(_) | Message::Standings(_) => return None,
        Message::Hello(_) | Message::Heartbeat(_) | Message::LogChunk(_) | Message::Packet(_) => return None,
    };
    Some((engine_id(id?), report))
}

fn held(now: Time, held: agent::Held) -> Option<Held> {
    let started = held.started_ms.map(|at| Report::Started { at: time(now, at) });
    let events = held.events.into_iter().map(|name| Report::Event { name: name.into() });
    let meters = held.meters.into_iter().map(|(name, value)| Report::Meter { name: name.into(), value });
    let labels =
        held.labels.into_iter().map(|(name, text)| Report::Label { name: name.into(), text: text.into() });
    let reports = started
        .into_iter()
        .chain(events)
        .chain(meters)
        .chain(labels)
        .chain(held.ended.map(|it| ended(now, it)));
    let ticket = serde_json::from_slice(&held.ticket).ok();
    Some(Held { attempt: engine_id(held.id?), ticket, reports: reports.collect() })
}

fn ended(now: Time, ended: agent::Ended) -> Report {
    let told = ended.outcome.unwrap_or_default();
    let outcome = match (told.cause(), told.exit_code, told.signal) {
        (Cause::Exited, Some(code), _) => Outcome::Exited(code),
        (Cause::Signalled, _, Some(signal)) => Outcome::Signalled(signal),
        (Cause::TimeLimit, ..) => Outcome::TimeLimit,
        (Cause::OutOfMemory, ..) => Outcome::OutOfMemory,
        (Cause::Stopped, _, Some(signal)) if signal == Signal::KILL.as_raw() => Outcome::Killed,
        (Cause::Stopped, ..) => Outcome::Stopped,
        (Cause::Preempted, ..) => Outcome::Preempted,
        (Cause::Cancelled, ..) => Outcome::Cancelled,
        (Cause::NotStarted, ..) => Outcome::CouldNotStart(told.reason),
        _ => Outcome::Lost,
    };
    Report::Ended { at: time(now, ended.at_ms), outcome, cleared: ended.cleared }
}

/// A node's clock may be ahead of ours, but nothing is reported before it has happened.
fn time(now: Time, millis: i64) -> Time {
    Time::from_millis(millis).clamp(Time::EPOCH, now)
}
