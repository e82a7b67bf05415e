//! Attempts, from dispatch until their nodes are free. What an outcome means is for tasks and jobs to say.

use isotach_workflow::{Request, Span, Time};

use super::Engine;
use crate::pool::Standing;
use crate::{
    Attempt, AttemptId, AttemptRecord, Effect, JobState, Launch, NodeId, NodeSet, Outcome, Owner, OwnerName,
    PoolId, Record, Report, StopReason, Work,
};

/// How often work may be lost with a node before that counts as its own failure.
pub(super) const LOSSES_FORGIVEN: u32 = 10;
/// An attempt that is still there this long after its grace is no longer counted on to go.
const KILL_TIME: Span = Span::from_secs(10);

/// An attempt that is about to be made.
pub(super) struct Dispatch {
    pub owner: Owner,
    pub try_number: u32,
    pub pool: PoolId,
    pub nodes: NodeSet,
    pub request: Request,
    pub time_limit: Option<Span>,
    pub grace: Span,
    pub work: Work,
}

impl Engine {
    pub(super) fn launch(&mut self, dispatch: Dispatch) -> &Attempt {
        let Dispatch { owner, try_number, pool, nodes, request, time_limit, grace, work } = dispatch;
        let id = self.next_attempt;
        self.next_attempt.serial += 1;
        self.take_counts(id, self.counts_of(&owner));
        let (bridge, bid) = self.route(pool, id, request, time_limit.map(|limit| limit + grace)).unzip();
        let nodes = bridge.unwrap_or(nodes);
        let attempt = Attempt {
            id,
            owner,
            try_number,
            pool,
            head: nodes.first().expect("a request is for at least one node"),
            nodes: nodes.clone(),
            request,
            started: self.now,
            must_end: time_limit.map(|limit| self.now + limit + grace),
            stop: None,
            ended: None,
            grace,
            began: None,
            promised: Span::ZERO,
        };
        let ticket = self.settings.keeps_records.then(|| self.attempt_record(&attempt, false));
        self.effects.extend(ticket.clone().map(|ticket| Effect::Save(Record::Attempt(ticket))));
        self.effects.push(Effect::Launch(Launch {
            attempt: id,
            nodes,
            request,
            time_limit,
            grace,
            try_number,
            work,
            ticket,
            bid,
        }));
        self.insert_attempt(attempt)
    }

    pub(super) fn insert_attempt(&mut self, mut attempt: Attempt) -> &Attempt {
        if matches!(attempt.owner, Owner::Copy(_)) {
            attempt.nodes = NodeSet::default();
        }
        self.begin_charging(&attempt);
        self.pools[attempt.pool.index()].occupancy.take(&attempt.nodes, attempt.request);
        if !attempt.request.whole {
            self.watch_memory(&attempt);
        }
        if let Owner::Task(task) = attempt.owner {
            self.own(task);
            if self.cycles[&task.cycle].research {
                self.house_on_loan(&attempt);
            }
        }
        let attempt = self.attempts.entry(attempt.id).or_insert(attempt);
        self.whereabouts.insert(attempt);
        attempt
    }

    pub(super) fn reported(&mut self, node: NodeId, id: AttemptId, report: Report) {
        let Some(attempt) = self.attempts.get(&id) else {
            // The outcome is in the store already, so only the word to forget it can have been lost.
            if matches!(report, Report::Ended { cleared: true, .. } | Report::Cleared) {
                self.forget(node, id);
            }
            return;
        };
        let report = if attempt.head == node { Some(report) } else { self.branch_reported(node, id, report) };
        let (Some(report), Some(attempt)) = (report, self.attempts.get_mut(&id)) else { return };
        let running_task = match attempt.owner {
            Owner::Task(task) if attempt.ended.is_none() => Some(task),
            _ => None,
        };
        match (report, running_task) {
            (Report::Started { at }, _) => {
                attempt.began = Some(at);
                self.confirm_lease(node, id);
            }
            (Report::Event { name }, Some(task)) => self.task_event(task, &name),
            (Report::Meter { name, value }, Some(task)) => self.task_meter(task, &name, value),
            (Report::Label { name, text }, Some(task)) => {
                self.cycle_mut(task.cycle).set_label(task.task, name, text)
            }
            (Report::Event { .. } | Report::Meter { .. } | Report::Label { .. }, None) => {}
            (Report::Ended { at, outcome, cleared }, _) => self.attempt_ended(id, at, outcome, cleared),
            (Report::Cleared, _) if attempt.ended.is_some() => self.vacate(node, id),
            (Report::Cleared, _) => self.head_cleared(id),
        }
    }

    pub(super) fn attempt_ended(&mut self, id: AttemptId, at: Time, outcome: Outcome, cleared: bool) {
        if self.holds_end(id, at, &outcome, cleared) {
            return;
        }
        let now = self.now;
        let outcome = self.allow_for_branches(id, at, outcome);
        let is_victim =
            outcome != Outcome::SUCCESS && self.attempts.contains_key(&id) && self.has_lost_a_node(id);
        let outcome = if is_victim { Outcome::Lost } else { self.allow_for_memory(id, outcome) };
        let Some(attempt) = self.attempts.get_mut(&id) else { return };
        let head = attempt.head;
        if attempt.ended.is_none() {
            // A node's clock may be wrong, but is right about how long something took.
            let ran = (at - attempt.began.unwrap_or(attempt.started)).max(Span::ZERO);
            let at =
                if (attempt.started..=now).contains(&at) { at } else { (attempt.started + ran).min(now) };
            attempt.ended = Some((at, outcome.clone()));
            match attempt.owner {
                Owner::Task(task) => self.task_ended(task, id, at, ran, outcome),
                Owner::Job(job) => self.job_ended(job, id, at, outcome),
                Owner::Copy(_) => {}
                Owner::Unknown(ref name) => {
                    let (name, try_number) = (name.clone(), attempt.try_number);
                    self.orphan_ended(&name, try_number, outcome == Outcome::SUCCESS, at);
                }
            }
            self.end_charging(id, at - ran, at);
            self.stop_branches(id);
            if !cleared || self.branches.contains_key(&id) {
                self.expect_to_vacate(id);
            }
        } else if outcome == Outcome::Killed {
            self.leftovers_killed(id);
        }
        if cleared {
            self.vacate(head, id);
        }
    }

    /// The script ended when it was told to, but some of its processes did not.
    pub(super) fn leftovers_killed(&mut self, id: AttemptId) {
        let Some(attempt) = self.attempts.get_mut(&id) else { return };
        let Some((_, outcome @ Outcome::Stopped)) = &mut attempt.ended else { return };
        *outcome = Outcome::Killed;
        if let (&Owner::Job(job), promised) = (&attempt.owner, attempt.promised)
            && self.jobs.contains_key(&job)
        {
            self.job_mut(job).kept = self.jobs[&job].kept - promised;
            self.save_job(job);
        }
        self.save_attempt(id);
    }

    pub(crate) fn stop(&mut self, id: AttemptId, why: StopReason) {
        let now = self.now;
        let Some(attempt) = self.attempts.get_mut(&id).filter(|attempt| attempt.ended.is_none()) else {
            return;
        };
        let since = attempt.stop.map_or(now, |(since, _)| since);
        attempt.stop = Some((since, why));
        self.send_stop(id);
        self.stop_branches(id);
        self.expect_to_vacate(id);
    }

    pub(super) fn send_stop(&mut self, id: AttemptId) {
        let attempt = &self.attempts[&id];
        if let (Some((_, why)), None) = (attempt.stop, &attempt.ended) {
            self.effects.push(Effect::Stop { node: attempt.head, attempt: id, grace: attempt.grace, why });
        }
    }

    pub(super) fn halt(&mut self) {
        self.halted = true;
        self.save_history();
        let unstopped = self.attempts.values().filter(|attempt| attempt.stop.is_none());
        for id in unstopped.map(|attempt| attempt.id).collect::<Vec<AttemptId>>() {
            self.stop(id, StopReason::Halted);
        }
    }

    pub(super) fn expect_to_vacate(&mut self, id: AttemptId) {
        self.save_attempt(id);
        let attempt = &self.attempts[&id];
        let pool = &mut self.pools[attempt.pool.index()];
        let gone_by = self.now + attempt.grace + KILL_TIME;
        pool.vacating.entry(id).or_insert_with(|| (gone_by, attempt.nodes.clone(), attempt.request));
        if let Some(tenant) = pool.tenants.get_mut(&attempt.tenant_key()) {
            tenant.standing = Standing::Leaving;
        }
        let has_failed = attempt.ended.as_ref().is_some_and(|(_, outcome)| *outcome != Outcome::SUCCESS);
        if has_failed || matches!(attempt.owner, Owner::Unknown(_)) {
            self.lingering.insert(id);
            if let Some(Owner::Job(job)) = self.work_of(&self.attempts[&id]) {
                self.unqueue_job(job);
            }
        }
    }

    /// Whether an earlier try at this work may still have processes. If so, it is listed again when they are gone.
    pub(crate) fn lingers(&self, work: &Owner) -> bool {
        self.lingering.iter().any(|id| self.work_of(&self.attempts[id]).as_ref() == Some(work))
    }

    fn work_of(&self, attempt: &Attempt) -> Option<Owner> {
        match &attempt.owner {
            Owner::Unknown(name) => self.resolve(name),
            known => Some(known.clone()),
        }
    }

    fn list_again(&mut self, gone: &Attempt) {
        match self.work_of(gone) {
            Some(Owner::Task(task)) => self.enqueue(task),
            Some(Owner::Job(job)) if self.job(job).is_some_and(|job| job.state == JobState::Waiting) => {
                self.queue_job(job);
            }
            _ => {}
        }
    }

    pub(super) fn clear(&mut self, id: AttemptId) {
        let Some(attempt) = self.attempts.remove(&id) else { return };
        self.whereabouts.remove(&attempt);
        self.save(|engine| Record::Attempt(engine.attempt_record(&attempt, true)));
        self.forget(attempt.head, id);
        if !attempt.request.whole {
            self.unwatch_memory(&attempt);
        }
        self.release_counts(id);
        let pool = &mut self.pools[attempt.pool.index()];
        pool.occupancy.release(&attempt.nodes, attempt.request);
        pool.vacating.remove(&id);
        pool.remove_tenant(attempt.tenant_key());
        pool.stirred = true;
        match attempt.owner {
            Owner::Task(task) => self.disown(task),
            Owner::Copy(ref copy) => self.leg_ended(&copy.0, &attempt),
            _ if pool.ready.is_empty() => {}
            _ => self.planning.want_by(self.now + Span::SECOND),
        }
        if self.lingering.remove(&id) {
            self.list_again(&attempt);
        }
    }

    pub(super) fn own(&mut self, task: crate::TaskKey) {
        self.limits.take(&self.cycles[&task.cycle], task.task);
        self.cycle_mut(task.cycle).attempts += 1;
    }

    /// One of the task's attempts is no longer its concern.
    pub(super) fn disown(&mut self, task: crate::TaskKey) {
        self.limits.give_back(&self.cycles[&task.cycle], task.task);
        self.cycle_mut(task.cycle).attempts -= 1;
    }

    pub(super) fn forget(&mut self, node: NodeId, attempt: AttemptId) {
        if self.settings.keeps_records {
            self.effects.push(Effect::Forget { node, attempt });
        }
    }

    pub(super) fn save_attempt(&mut self, id: AttemptId) {
        self.save(|engine| Record::Attempt(engine.attempt_record(&engine.attempts[&id], false)));
    }

    pub(super) fn attempt_record(&self, attempt: &Attempt, cleared: bool) -> AttemptRecord {
        let others = attempt.nodes.iter().filter(|&node| node != attempt.head);
        AttemptRecord {
            id: attempt.id,
            owner: self.owner_name(&attempt.owner),
            try_number: attempt.try_number,
            pool: self.pool_names[attempt.pool.index()].clone(),
            nodes: [attempt.head]
                .into_iter()
                .chain(others)
                .map(|node| self.node(node).spec.name.clone())
                .collect(),
            request: attempt.request,
            counts: self.holdings.of(attempt.id),
            batch_node: self
                .node(attempt.head)
                .spec
                .is_bridge()
                .then(|| self.pools[attempt.pool.index()].largest_node()),
            started: attempt.started,
            must_end: attempt.must_end,
            grace: attempt.grace,
            stop: attempt.stop,
            ended: attempt.ended.clone(),
            cleared,
            spread: self.branches.contains_key(&attempt.id),
        }
    }

    pub(super) fn owner_name(&self, owner: &Owner) -> OwnerName {
        match owner {
            Owner::Task(task) => {
                let cycle = &self.cycles[&task.cycle];
                let name = cycle.graph.task_name(task.task);
                OwnerName::Task { workflow: cycle.workflow.name.clone(), cycle: task.cycle.time, name }
            }
            Owner::Job(job) => OwnerName::Job(*job),
            Owner::Copy(copy) => OwnerName::Copy(copy.0.clone(), copy.1),
            Owner::Unknown(name) => (**name).clone(),
        }
    }
}
