//! An agent's messages in the engine's words.

use isotach_engine::{AttemptId, Held, NodeSpec, Outcome, Report};
use isotach_proto::agent::{self, Cause, Hello, from_agent::Message};
use isotach_workflow::{Amount, Time};

pub fn wire_id(id: AttemptId) -> agent::AttemptId {
    agent::AttemptId { incarnation: id.incarnation, serial: id.serial }
}

fn engine_id(id: agent::AttemptId) -> AttemptId {
    AttemptId { incarnation: id.incarnation, serial: id.serial }
}

pub fn node(hello: &Hello) -> NodeSpec {
    let memory_mib = hello.memory_mib.try_into().unwrap_or(u32::MAX);
    let capacity = Amount { cores: hello.cores, memory_mib, gpus: hello.gpus };
    NodeSpec { name: hello.node.as_str().into(), pool: hello.pool.as_str().into(), capacity }
}

/// `None` for a message that says nothing of an attempt.
pub fn report(now: Time, message: Message) -> Option<(AttemptId, Report)> {
    let (id, report) = match message {
        Message::Started(it) => (it.id, Report::Started { at: time(now, it.at_ms) }),
        Message::Event(it) => (it.id, Report::Event { name: it.name.into() }),
        Message::Meter(it) => (it.id, Report::Meter { name: it.name.into(), value: it.value }),
        Message::Ended(it) => (it.id, ended(now, it)),
        Message::Cleared(it) => (it.id, Report::Cleared),
        Message::Hello(_) | Message::Heartbeat(_) | Message::LogChunk(_) => return None,
    };
    Some((engine_id(id?), report))
}

pub fn held(now: Time, held: agent::Held) -> Option<Held> {
    let started = held.started_ms.map(|at| Report::Started { at: time(now, at) });
    let events = held.events.into_iter().map(|name| Report::Event { name: name.into() });
    let meters = held.meters.into_iter().map(|(name, value)| Report::Meter { name: name.into(), value });
    let reports = started.into_iter().chain(events).chain(meters).chain(held.ended.map(|it| ended(now, it)));
    let ticket = serde_json::from_slice(&held.ticket).ok();
    Some(Held { attempt: engine_id(held.id?), ticket, reports: reports.collect() })
}

fn ended(now: Time, ended: agent::Ended) -> Report {
    let told = ended.outcome.unwrap_or_default();
    let outcome = match (told.cause(), told.exit_code, told.signal) {
        (Cause::Exited, Some(code), _) => Outcome::Exited(code),
        (Cause::Signalled, _, Some(signal)) => Outcome::Signalled(signal),
        (Cause::TimeLimit, ..) => Outcome::TimeLimit,
        (Cause::Stopped, ..) => Outcome::Stopped,
        (Cause::NotStarted, ..) => Outcome::CouldNotStart(told.reason),
        _ => Outcome::Lost,
    };
    Report::Ended { at: time(now, ended.at_ms), outcome, cleared: ended.cleared }
}

/// A node's clock may be ahead of ours, but nothing is reported before it has happened.
fn time(now: Time, millis: i64) -> Time {
    Time::from_millis(millis).clamp(Time::EPOCH, now)
}
