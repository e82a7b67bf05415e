//! Taking up what a returning agent still holds, of which the store may have lost some.

use isotach_workflow::Span;

use super::Engine;
use crate::{
    AttemptId, AttemptRecord, CycleKey, Effect, Held, NodeId, Owner, OwnerName, Phase, Report, StopReason,
    TaskState,
};

impl Engine {
    /// Brings the engine into line with one attempt that a returning agent holds.
    pub(super) fn reconcile(&mut self, node: NodeId, held: Held) {
        let Some(held) = self.reconcile_branch(node, held) else { return };
        let id = held.attempt;
        if !self.attempts.contains_key(&id) {
            let is_over =
                |report: &Report| matches!(report, Report::Ended { cleared: true, .. } | Report::Cleared);
            match held.ticket {
                Some(ticket) if self.is_unrecorded(&ticket, node) => self.adopt(ticket, node),
                _ if held.reports.iter().any(is_over) => return self.forget(node, id),
                Some(ticket) => {
                    self.take_on(ticket, None, node);
                    self.stop(id, StopReason::Replaced);
                }
                None => {
                    let (grace, why) = (Span::ZERO, StopReason::Replaced);
                    return self.effects.push(Effect::Stop { node, attempt: id, grace, why });
                }
            }
        }
        held.reports.into_iter().for_each(|report| self.reported(node, id, report));
        if self.attempts.contains_key(&id) {
            self.send_stop(id);
            self.stop_if_broken(id);
        }
    }

    /// Whether the attempt is later than any of its work that the store knew of.
    pub(super) fn is_unrecorded(&mut self, ticket: &AttemptRecord, node: NodeId) -> bool {
        if ticket.stop.is_some() || self.node(node).written_off.is_some_and(|before| ticket.id < before) {
            return false;
        }
        if let OwnerName::Task { workflow, cycle, .. } = &ticket.owner {
            // Even the opening of its cycle may have been lost.
            self.follow_calendars();
            let key = self.workflow_id(workflow).map(|workflow| CycleKey { workflow, time: *cycle });
            if let Some(key) =
                key.filter(|key| self.cycles.get(key).is_some_and(|cycle| cycle.phase == Phase::Ahead))
            {
                self.open_cycle(key);
            }
        }
        if let OwnerName::Job(job) = ticket.owner {
            // As may the drawing of an element from its array.
            self.draw(job);
        }
        let Some(owner) = self.resolve(&ticket.owner) else { return false };
        let could_be_theirs = match owner {
            Owner::Task(task) => self.cycles[&task.cycle].task(task.task).state != TaskState::Succeeded,
            // The number of a job that was lost from the store is given out again.
            Owner::Job(job) => self.jobs[&job].incarnation <= ticket.id.incarnation,
            Owner::Copy(_) | Owner::Unknown(_) => false,
        };
        // Tries are counted afresh after a restore, so an older attempt can have the higher number.
        let is_overtaken = self.attempts.range(ticket.id..).any(|(_, later)| later.owner == owner);
        could_be_theirs
            && !is_overtaken
            && self.tries_of(&owner).is_some_and(|tries| tries < ticket.try_number)
    }

    pub(super) fn adopt(&mut self, ticket: AttemptRecord, node: NodeId) {
        let Some(owner) = self.resolve(&ticket.owner) else { return };
        let earlier =
            self.attempts.values().filter(|attempt| attempt.owner == owner).map(|attempt| attempt.id);
        let earlier: Vec<AttemptId> = earlier.collect();
        let was_cancelled =
            earlier.iter().any(|id| matches!(self.attempts[id].stop, Some((_, StopReason::Cancelled))));
        earlier.into_iter().for_each(|id| self.supersede(id));
        let (try_number, started) = (ticket.try_number, ticket.started);
        let id = self.take_on(ticket, Some(owner.clone()), node);
        self.save_attempt(id);
        match owner {
            Owner::Task(task) => self.cycle_mut(task.cycle).start(task.task, try_number as u16, started),
            Owner::Job(job) => {
                self.unqueue_job(job);
                self.mark_running(job, id);
                if was_cancelled {
                    self.stop(id, StopReason::Cancelled);
                }
            }
            Owner::Copy(_) | Owner::Unknown(_) => {}
        }
    }

    /// Another attempt at the same work takes this one's place.
    pub(super) fn supersede(&mut self, id: AttemptId) {
        self.detach(id);
        self.stop(id, StopReason::Replaced);
    }
}
