//! Taking up where an earlier start left off, from the store's records.

use std::collections::BTreeMap;
use std::sync::Arc;

use isotach_workflow::{Request, Time};

use super::Engine;
use crate::pool::Standing;
use crate::{
    Attempt, AttemptId, AttemptRecord, Cycle, CycleKey, Eviction, JobState, NodeId, NodeSet, NodeSpec, Owner,
    OwnerName, Phase, Record, StopReason, TaskKey, TaskState,
};

impl Engine {
    /// Call after loading the workflows and before the first `decide`, with the live records in any order,
    /// or later with the records of one more cycle. Records of unknown workflows are passed over.
    /// A task that is recorded as running needs the record of its latest attempt, even if that is cleared.
    pub fn restore(&mut self, now: Time, records: Vec<Record>) {
        self.now = now;
        let mut cycles: BTreeMap<(Arc<str>, Time), Vec<Record>> = BTreeMap::new();
        let (mut attempts, mut jobs, mut bookings) = (Vec::new(), Vec::new(), Vec::new());
        let mut usage = Vec::new();
        for record in records {
            match record {
                Record::Cycle(ref own) => {
                    cycles.entry((own.workflow.clone(), own.time)).or_default().push(record)
                }
                Record::Task(ref own) => {
                    cycles.entry((own.workflow.clone(), own.cycle)).or_default().push(record)
                }
                Record::Input(ref own) => {
                    cycles.entry((own.workflow.clone(), own.cycle)).or_default().push(record)
                }
                Record::Attempt(attempt) => attempts.push(attempt),
                Record::Job(job) => jobs.push(job),
                Record::Booking { booking, .. } => bookings.extend(booking),
                Record::Learned { subject, samples } => self.history.restore(subject, samples),
                Record::Rules(rules) => self.ledger.set_rules(now, rules),
                Record::Usage(day) => usage.push(day),
                Record::Workflow(record) => {
                    if let Some(id) = self.workflow_id(&record.name) {
                        let calendar = &mut self.calendars[id.index()];
                        (calendar.first, calendar.cursor) = (record.first, record.cursor);
                        self.restore_stay(id, record.stay);
                    }
                }
                Record::Node(record) => {
                    let id = self.register(record.spec);
                    self.change_node(id, |node| {
                        (node.drained, node.written_off) = (record.drained, record.written_off);
                        node.lease = record.lease;
                    });
                    if !record.fenced {
                        self.fall_silent(id);
                    }
                }
            }
        }
        self.ledger.restore(now, usage);
        self.restore_cycles(cycles);
        let ended: Vec<_> = jobs.extract_if(.., |job| matches!(job.state, JobState::Ended { .. })).collect();
        jobs.into_iter().for_each(|job| self.insert_job(job));
        ended.iter().for_each(|job| self.announce_end(job));
        attempts.sort_by_key(|attempt| attempt.id);
        attempts.iter().for_each(|attempt| self.apply_unheard_outcome(attempt));
        attempts.retain(|attempt| !attempt.cleared);
        attempts.into_iter().for_each(|attempt| self.restore_attempt(attempt));
        bookings.into_iter().for_each(|booking| self.insert_booking(booking));
        self.calendars_due = Time::MIN;
        self.planning.invalidate();
    }

    fn restore_cycles(&mut self, stored: BTreeMap<(Arc<str>, Time), Vec<Record>>) {
        let mut opened = Vec::new();
        let mut stored: Vec<_> = stored.into_iter().collect();
        // Earliest first, so that each finds its predecessors in memory.
        stored.sort_by_key(|((_, time), _)| *time);
        for ((name, time), records) in stored {
            let Some(workflow) = self.workflow_id(&name) else { continue };
            let key = CycleKey { workflow, time };
            if self.cycles.get(&key).is_some_and(|cycle| cycle.phase != Phase::Ahead) {
                continue;
            }
            if let Some(cycle) =
                Cycle::restore(workflow, self.calendars[workflow.index()].workflow.clone(), &records)
            {
                opened.extend(cycle.is_open().then_some(key));
                self.insert_cycle(cycle);
            }
        }
        opened.into_iter().for_each(|key| self.attend_to(key));
    }

    /// An attempt that ended while its cycle was not loaded has left its task recorded as running.
    fn apply_unheard_outcome(&mut self, record: &AttemptRecord) {
        let (Some((at, outcome)), Some(Owner::Task(key))) = (&record.ended, self.owner_if_latest(record))
        else {
            return;
        };
        if self.cycles[&key.cycle].task(key.task).state == TaskState::Running {
            self.task_ended(key, record.id, *at, *at - record.started, outcome.clone());
        }
    }

    fn owner_if_latest(&self, record: &AttemptRecord) -> Option<Owner> {
        // After lost writes, a replaced attempt can have the same number as its replacement.
        let is_replaced = matches!(record.stop, Some((_, StopReason::Replaced)));
        let is_latest = |owner: &Owner| !is_replaced && self.tries_of(owner) == Some(record.try_number);
        self.resolve(&record.owner).filter(is_latest)
    }

    fn restore_attempt(&mut self, record: AttemptRecord) {
        let Some(head) = record.nodes.first().and_then(|name| self.node_id(name)) else { return };
        if self.attempts.contains_key(&record.id) {
            return;
        }
        let owner = self.owner_if_latest(&record);
        let leaving = record.stop.is_some() || record.ended.is_some() || owner.is_none();
        let spread = record.spread;
        let id = self.take_on(record, owner, head);
        if spread {
            self.restore_branches(id);
        }
        if leaving {
            self.expect_to_vacate(id);
        }
    }

    /// Counts a recorded attempt as holding its nodes.
    pub(super) fn take_on(&mut self, record: AttemptRecord, owner: Option<Owner>, head: NodeId) -> AttemptId {
        let pool = self.node(head).pool;
        if let Some(size) = record.batch_node {
            self.pools[pool.index()].recorded_node = Some(size);
        }
        // A backup may be older than some of its nodes. They are awaited like any other.
        for name in &record.nodes {
            if self.node_id(name).is_none() {
                let (pool, capacity) = (self.node(head).spec.pool.clone(), record.request.each);
                let id = self.register(NodeSpec::new(name.clone(), pool, capacity));
                self.fall_silent(id);
                self.save_node(id);
            }
        }
        let known = record.nodes.iter().filter_map(|name| self.node_id(name));
        let nodes: NodeSet = known.filter(|&node| self.node(node).pool == pool).chain([head]).collect();
        self.take_counts(record.id, record.counts);
        let attempt = Attempt {
            id: record.id,
            owner: owner.unwrap_or_else(|| match record.owner {
                OwnerName::Copy(cargo, leg) => Owner::Copy(Box::new((cargo, leg))),
                name => Owner::Unknown(Box::new(name)),
            }),
            try_number: record.try_number,
            pool,
            request: match self.node(head).spec.is_bridge() {
                true => record.request,
                false => Request { nodes: nodes.len(), ..record.request },
            },
            nodes,
            head,
            started: record.started,
            must_end: record.must_end,
            stop: record.stop,
            ended: record.ended,
            grace: record.grace,
            began: None,
            promised: Default::default(),
        };
        if let Owner::Job(job) = self.insert_attempt(attempt).owner {
            let spec = &self.jobs[&job].spec;
            // A loan that is in fact safe is found to be so by the next pass.
            let standing = match spec.eviction {
                _ if spec.booking.is_some() => Standing::Booked,
                Eviction::None => Standing::Secure,
                _ => Standing::OnLoan,
            };
            self.house(job, record.id, standing);
        }
        record.id
    }

    pub(super) fn resolve(&self, name: &OwnerName) -> Option<Owner> {
        match name {
            // Its trip knows it by its id.
            OwnerName::Copy(..) => None,
            OwnerName::Job(job) => self.jobs.contains_key(job).then_some(Owner::Job(*job)),
            OwnerName::Task { workflow, cycle, name } => {
                let key = CycleKey { workflow: self.workflow_id(workflow)?, time: *cycle };
                let cycle = self.cycles.get(&key).filter(|cycle| cycle.is_open())?;
                Some(Owner::Task(TaskKey { cycle: key, task: cycle.graph.find_task(name)? }))
            }
        }
    }

    pub(super) fn tries_of(&self, owner: &Owner) -> Option<u32> {
        match owner {
            Owner::Task(task) => Some(self.cycles[&task.cycle].task(task.task).tries.into()),
            Owner::Job(job) => Some(self.jobs[job].tries),
            Owner::Copy(_) | Owner::Unknown(_) => None,
        }
    }
}
