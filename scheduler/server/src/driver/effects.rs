//! Doing what the engine has decided.

use std::sync::Arc;

use anyhow::{Context, Result};
use isotach_engine::{AttemptId, CycleKey, Effect, Event, NodeNews, Note, OwnerName, StopReason};
use isotach_proto::agent;
use isotach_workflow::Time;

use super::{Driver, Message, Outbox};
use crate::journal::Entry;
use crate::protocol;
use crate::store::Write;

/// An effect, with the stream that its node had when it was decided.
///
/// An agent that has reconnected since has told the engine that it lacks the attempt, and the engine
/// may have replaced it. So a launch must go down with the old stream, and never travel on the new one.
pub struct Action {
    effect: Effect,
    outbox: Option<Outbox>,
}

impl Driver {
    pub(super) fn sort_effect(&mut self, effect: Effect) {
        if let Effect::Forget { attempt, .. } = effect {
            self.close_series(attempt);
        }
        let node = match &effect {
            Effect::Launch(launch) => launch.nodes.first(),
            Effect::Stop { node, .. } | Effect::Forget { node, .. } | Effect::Ask { node, .. } => Some(*node),
            _ => None,
        };
        match (effect, node.and_then(|node| self.links.outbox(node))) {
            (Effect::Save(record), _) => self.saving.add(Write::Record(record)),
            (Effect::Forget { attempt, .. }, Some(outbox)) => {
                self.saving.forget_when_durable(outbox, attempt)
            }
            (effect, outbox) => self.saving.act_when_written(Action { effect, outbox }),
        }
    }

    pub(super) fn act(&mut self, now: Time, action: Action) -> Result<()> {
        match (action.effect, action.outbox) {
            (Effect::Launch(launch), Some(outbox)) => self.launch(now, launch, &outbox),
            (Effect::Stop { attempt, grace, why, .. }, Some(outbox)) => {
                let signal = if why == StopReason::Evicted { self.eviction_signal(attempt) } else { None };
                outbox.send(agent::Stop {
                    id: Some(protocol::wire_id(attempt)),
                    signal: signal.unwrap_or_default(),
                    grace_ms: protocol::millis(grace),
                })
            }
            (Effect::Ask { wants, .. }, Some(outbox)) => self.ask(*wants, &outbox),
            // The node's next Hello tells the engine what did not get there.
            (Effect::Launch(_) | Effect::Stop { .. } | Effect::Forget { .. } | Effect::Ask { .. }, _) => {}
            (Effect::Watch { input, workflow }, _) => {
                let cycle = self
                    .engine
                    .cycle(input.key.cycle)
                    .filter(|it| it.input_key(input.key.input) == input.key);
                let delivery = cycle.and_then(|cycle| cycle.delivery(input.key.input));
                let announced = delivery.is_some_and(|delivery| delivery.announced);
                self.arrivals.watch(&input, &workflow, announced).context("cannot watch for inputs")?;
            }
            (Effect::Fence { node, name, silence }, _) => self.fence(node, name, silence),
            (Effect::LastLook(input), _) => self.arrivals.last_look(input),
            (Effect::Unwatch(input), _) => self.arrivals.unwatch(input),
            (Effect::Recall { cycle, workflow }, _) => self.read_past_cycle(cycle, workflow),
            // The link has said so, with the cause.
            (Effect::Note(Note::Node { news: NodeNews::Suspect, .. }), _) => {}
            (Effect::Note(note), _) => self.shared.journal.add(now, Entry::Note(note)),
            (Effect::Save(_), _) => unreachable!("saves are written, not acted on"),
        }
        Ok(())
    }

    /// The signal by which a job has asked to hear of an eviction.
    fn eviction_signal(&self, attempt: AttemptId) -> Option<String> {
        let store = self.saving.reader();
        let OwnerName::Job(job) = store.attempt(attempt).ok()??.owner else { return None };
        Some(store.program(self.engine.job(job)?.submission()).ok()?.signal)
    }

    /// Answers the engine from another thread, since a cycle may have many records.
    fn read_past_cycle(&self, cycle: CycleKey, workflow: Arc<str>) {
        let (shared, inbox) = (self.shared.clone(), self.inbox.clone());
        tokio::task::spawn_blocking(move || {
            let records = shared.readers.read(|store| store.cycle_records(&workflow, cycle.time));
            let answer = |records| Message::Event(Event::Recalled { cycle, records });
            let _ = inbox.send(records.map_or_else(Message::Fatal, answer));
        });
    }
}
