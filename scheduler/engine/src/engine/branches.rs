//! An attempt's processes on its other nodes, as `mpirun` starts them.
//!
//! A branch is launched under the attempt's own id, when the attempt first calls on that node. It is stopped
//! with the attempt, and the attempt holds all its nodes until every branch is empty. The store records only
//! that an attempt has spread: after a restart, each of its nodes counts as busy until it has reported.

use std::collections::BTreeMap;

use isotach_workflow::Time;

use super::Engine;
use crate::{
    AttemptId, AttemptRecord, Effect, Held, NodeId, NodeSet, Outcome, Owner, Presence, Report, StopReason,
};

#[derive(Default)]
pub(super) struct Branches {
    /// The nodes that may have processes of the attempt, its first among them.
    busy: NodeSet,
    /// Where a branch that its node does not list has been lost, and not merely failed to get there.
    started: NodeSet,
    /// A node launches an id only once, so there is no other branch after these.
    ended: BTreeMap<NodeId, Outcome>,
    success: Option<Success>,
}

/// A script's good end, which does not count yet. Its agent keeps it, and tells it again after a restart.
#[derive(Clone, Copy)]
struct Success {
    at: Time,
    cleared: bool,
}

impl Branches {
    fn may_yet_report(&self, head: NodeId) -> bool {
        self.busy.iter().any(|node| node != head && !self.ended.contains_key(&node))
    }
}

/// What to do with a call from one of an attempt's nodes to another.
#[derive(Debug, PartialEq)]
pub enum Route {
    Open,
    /// Launch a branch with this ticket first, on the stream that the node has now.
    New(Box<AttemptRecord>),
    /// The node is silent. The caller will ask again.
    Later,
    Closed(String),
}

impl Engine {
    pub fn route_call(&mut self, now: Time, id: AttemptId, from: NodeId, to: NodeId) -> Route {
        self.now = now;
        let Some(attempt) = self.attempts.get(&id).filter(|attempt| attempt.nodes.contains(from)) else {
            return Route::Closed(format!("attempt {id} is over"));
        };
        let branches = self.branches.get(&id);
        if !attempt.nodes.contains(to) {
            return Route::Closed("it is not among this attempt's nodes".to_owned());
        } else if to == attempt.head {
            return Route::Closed("the first node takes no commands from the others".to_owned());
        } else if let Some(outcome) = branches.and_then(|branches| branches.ended.get(&to)) {
            return Route::Closed(format!("the attempt's part there {outcome}"));
        } else if branches.is_some_and(|branches| branches.busy.contains(to)) {
            return Route::Open;
        } else if attempt.stop.is_some() || attempt.ended.is_some() || self.has_held_success(id) {
            return Route::Closed(format!("attempt {id} is ending"));
        } else if self.node(to).presence != Presence::Connected {
            return Route::Later;
        }
        self.branches_of(id).busy.insert(to);
        Route::New(Box::new(self.attempt_record(&self.attempts[&id], false)))
    }

    fn branches_of(&mut self, id: AttemptId) -> &mut Branches {
        if !self.branches.contains_key(&id) {
            let busy = NodeSet::one(self.attempts[&id].head);
            self.branches.insert(id, Branches { busy, ..Branches::default() });
            self.save_attempt(id);
        }
        self.branches.get_mut(&id).expect("it has just been made")
    }

    pub(super) fn restore_branches(&mut self, id: AttemptId) {
        let nodes = self.attempts[&id].nodes.iter();
        let busy = nodes.filter(|&node| self.node(node).presence != Presence::Fenced).collect();
        self.branches.insert(id, Branches { busy, ..Branches::default() });
    }

    /// Takes what a node other than the first says of an attempt. What counts for the attempt as a whole
    /// comes back.
    pub(super) fn branch_reported(&mut self, node: NodeId, id: AttemptId, report: Report) -> Option<Report> {
        let branches = self.branches.get_mut(&id).filter(|branches| branches.busy.contains(node))?;
        match report {
            Report::Started { .. } => branches.started.insert(node),
            Report::Ended { outcome, cleared, .. } => self.branch_ended(node, id, outcome, cleared),
            Report::Cleared => self.vacate(node, id),
            news => return Some(news),
        }
        None
    }

    fn branch_ended(&mut self, node: NodeId, id: AttemptId, outcome: Outcome, cleared: bool) {
        let is_lost = outcome == Outcome::Lost;
        if outcome == Outcome::Killed {
            self.leftovers_killed(id);
        }
        self.branches_of(id).ended.entry(node).or_insert(outcome);
        if is_lost && self.attempts[&id].stop.is_none() && !self.has_held_success(id) {
            self.stop(id, StopReason::NodeLost);
        }
        if cleared { self.vacate(node, id) } else { self.review_success(id) }
    }

    /// Each node reports by itself, so an event from a branch may still be on its way when the script succeeds.
    /// What needs that event would be skipped. Returns whether this end is kept until the branches have ended.
    pub(super) fn holds_end(&mut self, id: AttemptId, at: Time, outcome: &Outcome, cleared: bool) -> bool {
        let (Some(branches), Some(attempt)) = (self.branches.get_mut(&id), self.attempts.get(&id)) else {
            return false;
        };
        if let Some(success) = &mut branches.success {
            success.cleared |= cleared;
            return true;
        }
        let (Owner::Task(task), None, None) = (&attempt.owner, attempt.stop, &attempt.ended) else {
            return false;
        };
        let template = self.cycles[&task.cycle].graph.template(task.task);
        let reports = !template.events.is_empty() || !template.meters.is_empty();
        if *outcome != Outcome::SUCCESS || !reports || !branches.may_yet_report(attempt.head) {
            return false;
        }
        branches.success = Some(Success { at, cleared });
        self.stop_branches(id);
        true
    }

    pub(super) fn head_cleared(&mut self, id: AttemptId) {
        if let Some(success) = self.branches.get_mut(&id).and_then(|branches| branches.success.as_mut()) {
            success.cleared = true;
        }
    }

    fn has_held_success(&self, id: AttemptId) -> bool {
        self.branches.get(&id).is_some_and(|branches| branches.success.is_some())
    }

    fn review_success(&mut self, id: AttemptId) {
        if let (Some(branches), Some(attempt)) = (self.branches.get_mut(&id), self.attempts.get(&id))
            && !branches.may_yet_report(attempt.head)
            && let Some(Success { at, cleared }) = branches.success.take()
        {
            self.attempt_ended(id, at, Outcome::SUCCESS, cleared);
        }
    }

    /// The node has no process of the attempt any more. The last such node frees them all.
    pub(super) fn vacate(&mut self, node: NodeId, id: AttemptId) {
        if let Some(branches) = self.branches.get_mut(&id) {
            branches.busy.remove(node);
            if !branches.busy.is_empty() {
                return self.review_success(id);
            }
        }
        self.clear(id);
        for node in self.branches.remove(&id).into_iter().flat_map(|branches| branches.ended.into_keys()) {
            self.forget(node, id);
        }
    }

    pub(super) fn stop_branches(&mut self, id: AttemptId) {
        let Some(branches) = self.branches.get(&id) else { return };
        let others = branches.busy.without(&NodeSet::one(self.attempts[&id].head));
        others.iter().for_each(|node| self.stop_on(node, id));
    }

    /// Does nothing while the attempt is meant to run.
    fn stop_on(&mut self, node: NodeId, id: AttemptId) {
        let Some(attempt) = self.attempts.get(&id) else { return };
        if attempt.stop.is_none() && attempt.ended.is_none() && !self.has_held_success(id) {
            return;
        }
        let why = attempt.stop.map_or(StopReason::Replaced, |(_, why)| why);
        self.effects.push(Effect::Stop { node, attempt: id, grace: attempt.grace, why });
    }

    /// A stop can reach the ranks before it reaches the script, which then ends with no sign of having been
    /// stopped: even with status 0, if they have saved their work.
    pub(super) fn allow_for_branches(&self, id: AttemptId, at: Time, outcome: Outcome) -> Outcome {
        let was_stopped = || self.attempts[&id].stop.is_some_and(|(since, _)| since <= at);
        match outcome {
            Outcome::Exited(_) | Outcome::Signalled(_)
                if self.branches.contains_key(&id) && was_stopped() =>
            {
                Outcome::Stopped
            }
            own => own,
        }
    }

    pub(super) fn lose_branches(&mut self, node: NodeId, is_gone: impl Fn(AttemptId) -> bool) {
        let is_there = |&(&id, branches): &(&AttemptId, &Branches)| {
            branches.busy.contains(node) && self.attempts[&id].head != node && is_gone(id)
        };
        let gone: Vec<_> =
            self.branches.iter().filter(is_there).map(|(&id, it)| (id, it.started.contains(node))).collect();
        for (id, had_started) in gone {
            match had_started {
                true => self.branch_ended(node, id, Outcome::Lost, true),
                false => self.vacate(node, id),
            }
        }
    }

    /// Takes what a returning agent holds if that is a branch, and otherwise hands it back.
    pub(super) fn reconcile_branch(&mut self, node: NodeId, mut held: Held) -> Option<Held> {
        let id = held.attempt;
        if !self.attempts.contains_key(&id) {
            self.place_stray(node, &mut held);
        }
        let Some(attempt) = self.attempts.get_mut(&id) else { return Some(held) };
        if attempt.head == node {
            // It was fenced, and has come back before the branches have gone.
            if let Some(branches) = self.branches.get_mut(&id).filter(|it| !it.busy.contains(node)) {
                branches.busy.insert(node);
                self.stop_on(node, id);
            }
            return Some(held);
        }
        if !attempt.nodes.contains(node) && self.nodes[node.index()].pool == attempt.pool {
            attempt.nodes.insert(node);
            self.whereabouts.insert(attempt);
            self.pools[attempt.pool.index()].occupancy.take(&NodeSet::one(node), attempt.request);
        }
        self.branches_of(id).busy.insert(node);
        held.reports.into_iter().for_each(|report| self.reported(node, id, report));
        if self.branches.get(&id).is_some_and(|branches| branches.busy.contains(node)) {
            self.stop_on(node, id);
        }
        None
    }

    /// A branch of an attempt that the engine does not know: either its dispatch was lost from the store and
    /// its first node has yet to report, or it is all that is left of one that was given up.
    fn place_stray(&mut self, node: NodeId, held: &mut Held) {
        let name = self.node(node).spec.name.clone();
        let Some(mut ticket) = held.ticket.take_if(|ticket| ticket.spread) else { return };
        let is_awaited = |head: &NodeId| self.silences.contains_key(head);
        match ticket.nodes.first().and_then(|head| self.node_id(head)).filter(is_awaited) {
            Some(head) if self.is_unrecorded(&ticket, head) => self.adopt(ticket, head),
            _ => {
                (ticket.nodes, ticket.stop) = (vec![name], Some((self.now, StopReason::Replaced)));
                held.ticket = Some(ticket);
            }
        }
    }
}
