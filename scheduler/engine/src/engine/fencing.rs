//! A node that has fallen silent is suspect, then lost. Its work is tried elsewhere only once it is fenced.
//!
//! Silence alone proves nothing: from here, a dead node and a cut cable look the same.

use std::sync::Arc;

use isotach_workflow::{Span, Time};

use super::{Engine, Timer};
use crate::{AttemptId, Effect, Fencer, NodeId, NodeNews, Presence, Refusal, StopReason};

/// One spell of a node's silence.
pub(super) struct Silence {
    /// Tells the answer to this spell's fence command from the answer to an earlier one's.
    serial: u64,
    /// It was connected to this start of the scheduler, and is not merely slow to find it.
    was_seen_to_go: bool,
    /// When it counts as lost or, after that, when fencing it is next considered.
    review: Time,
    lease_ends: Time,
}

impl Engine {
    pub(super) fn node_silent(&mut self, id: NodeId) {
        if self.node(id).presence == Presence::Connected {
            self.fall_silent(id);
            self.note_node(id, NodeNews::Suspect);
        }
    }

    pub(super) fn fall_silent(&mut self, id: NodeId) {
        let (since, node) = (self.now, self.node(id));
        let silence = Silence {
            serial: self.next_silence,
            was_seen_to_go: node.presence == Presence::Connected,
            review: since + self.settings.lost_after,
            // A batch system runs its jobs on without the bridge.
            lease_ends: longer(node.lease, self.settings.lease)
                .filter(|_| !node.spec.is_bridge())
                .map_or(Time::NEVER, |lease| since + lease),
        };
        self.next_silence += 1;
        self.silences.insert(id, silence);
        self.change_node(id, |node| (node.presence, node.fence_error) = (Presence::Silent { since }, None));
        self.review_silence_later(id);
    }

    /// No time has passed for the nodes, so none is closer to being lost, or to the end of its lease.
    pub(super) fn clock_jumped(&mut self, by: Span) {
        for silence in self.silences.values_mut() {
            silence.review = (silence.review + by).min(Time::NEVER);
            silence.lease_ends = (silence.lease_ends + by).min(Time::NEVER);
        }
        self.silences
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|id| self.review_silence_later(id));
    }

    pub(super) fn review_silence(&mut self, id: NodeId) {
        let now = self.now;
        let Some(silence) = self.silences.get_mut(&id) else { return };
        if silence.lease_ends <= now {
            return self.fence(id, Fencer::Lease);
        }
        if silence.review > now {
            return;
        }
        silence.review = Time::NEVER;
        let serial = silence.serial;
        let attempts = self.attempts_on(id).len() as u32;
        if let Presence::Silent { since } = self.node(id).presence {
            self.change_node(id, |node| node.presence = Presence::Lost { since });
            self.note_node(id, NodeNews::Lost { attempts });
        }
        if self.settings.has_fence_command
            && !self.node(id).spec.is_bridge()
            && (attempts > 0 || self.recovering)
        {
            // When most nodes are silent the fault is more likely ours, and fencing would kill sound work.
            if self.silences.len() <= self.connected {
                let name = self.node(id).spec.name.clone();
                self.effects.push(Effect::Fence { node: id, name, silence: serial });
            } else {
                return self.try_fence_again(id);
            }
        }
        self.review_silence_later(id);
    }

    pub(super) fn fence_ended(&mut self, id: NodeId, serial: u64, result: Result<(), String>) {
        // If the node has been heard since, it may have been given work after the command took effect.
        if self.silences.get(&id).is_none_or(|silence| silence.serial != serial) {
            return;
        }
        match result {
            Ok(()) => self.fence(id, Fencer::Command),
            Err(reason) => {
                self.change_node(id, |node| node.fence_error = Some(reason.as_str().into()));
                self.note_node(id, NodeNews::FenceFailed { reason });
                self.try_fence_again(id);
            }
        }
    }

    pub(super) fn fence_named(&mut self, name: &Arc<str>) -> Result<(), Refusal> {
        let id = self.named_node(name)?;
        if self.node(id).presence == Presence::Connected {
            return Err(Refusal::StillConnected(name.clone()));
        }
        self.fence(id, Fencer::Operator);
        Ok(())
    }

    pub(super) fn powered_off(&mut self, name: &Arc<str>, asked: Time) -> Result<(), Refusal> {
        let id = self.named_node(name)?;
        match self.node(id).presence {
            Presence::Fenced => {}
            Presence::Silent { since } | Presence::Lost { since } if since <= asked => {
                self.fence(id, Fencer::Power)
            }
            _ => return Err(Refusal::HeardSinceOff(name.clone())),
        }
        Ok(())
    }

    pub(super) fn end_recovery_if_complete(&mut self) {
        self.recovering &= !self.silences.is_empty();
    }

    /// An attempt on several nodes cannot finish without one of them, and may hang if it is left to try.
    pub(super) fn stop_if_broken(&mut self, id: AttemptId) {
        let attempt = &self.attempts[&id];
        let is_fenced = |node| node != attempt.head && self.node(node).presence == Presence::Fenced;
        if attempt.stop.is_none() && attempt.nodes.iter().any(is_fenced) {
            self.stop(id, StopReason::NodeLost);
        }
    }

    /// Whether the attempt was stopped for the loss of a node, or one of its nodes has just gone silent.
    pub(super) fn has_lost_a_node(&self, id: AttemptId) -> bool {
        let attempt = &self.attempts[&id];
        let has_gone = |node| self.silences.get(&node).is_some_and(|silence| silence.was_seen_to_go);
        match attempt.stop {
            Some((_, why)) => why == StopReason::NodeLost,
            None => attempt.nodes.iter().any(has_gone),
        }
    }

    fn fence(&mut self, id: NodeId, by: Fencer) {
        let written_off = Some(self.next_attempt);
        self.silences.remove(&id);
        self.change_node(id, |node| (node.presence, node.written_off) = (Presence::Fenced, written_off));
        self.save_node(id);
        self.note_node(id, NodeNews::Fenced { by });
        self.lose_attempts(id, |_| true);
        self.attempts_on(id).into_iter().for_each(|attempt| self.stop_if_broken(attempt));
    }

    fn try_fence_again(&mut self, id: NodeId) {
        let again = self.now + self.settings.lost_after.max(Span::SECOND);
        self.silences.entry(id).and_modify(|silence| silence.review = again);
        self.review_silence_later(id);
    }

    fn review_silence_later(&mut self, id: NodeId) {
        let due = self.silences[&id].review.min(self.silences[&id].lease_ends);
        if due < Time::NEVER {
            self.set_timer(due, Timer::Silence(id));
        }
    }
}

/// No lease at all is longer than any.
pub(super) fn longer(one: Option<Span>, other: Option<Span>) -> Option<Span> {
    Some(one?.max(other?))
}
