//! Safety, judged from what really runs on the nodes. It shares no logic with the engine or the ledger.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use isotach_engine::{self as engine, JobEnd, JobState, Launch, Record, TaskState};
use isotach_proto::agent::AttemptId;
use isotach_server::protocol::wire_id;
use isotach_workflow::{Request, Span, Time};

use crate::site::{self, CORES};

/// No two tasks of the site, and no two jobs, share a name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Work {
    Task(Time, String),
    Job(Arc<str>),
}

/// What a user has been told.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    Submitted(Arc<str>),
    Cancelled(Arc<str>),
}

struct Launched {
    work: Work,
    /// The first runs it.
    hosts: Vec<usize>,
    request: Request,
    length: Span,
    /// For a task that needs the observations: whether it has them.
    has_obs: Option<bool>,
    was_spawned: bool,
    has_succeeded: bool,
    /// The only copy of its outcome may have been destroyed or written off.
    may_be_unheard: bool,
    /// An operator has said that it does not run, or a restored store does not know that its node runs anything.
    is_disowned: bool,
}

#[derive(Default)]
pub struct Judge {
    pub violation: Option<String>,
    pub promises: BTreeSet<Promise>,
    launches: BTreeMap<AttemptId, Launched>,
    running: BTreeSet<AttemptId>,
    durably_done: BTreeSet<Work>,
    /// By cycle: whether the observations count as arrived.
    inputs: BTreeMap<Time, bool>,
}

impl Judge {
    pub fn object(&mut self, violation: String) {
        self.violation.get_or_insert(violation);
    }

    pub fn decided(&mut self, launch: &Launch, hosts: Vec<usize>) {
        let (work, length, has_obs) = match &launch.work {
            engine::Work::Task { task, missing_inputs, .. } => {
                let template = task.graph.template(task.key.task);
                let has_obs =
                    matches!(&*template.name, "prep" | "member").then_some(missing_inputs.is_empty());
                (Work::Task(task.key.cycle.time, task.name()), template.runtime.unwrap(), has_obs)
            }
            engine::Work::Copy { .. } | engine::Work::Clear { .. } => unreachable!("this site is one pool"),
            engine::Work::Job { spec, .. } => {
                if self.promises.contains(&Promise::Cancelled(spec.name.clone())) {
                    self.object(format!("{} starts after its cancellation was acknowledged", spec.name));
                }
                (Work::Job(spec.name.clone()), spec.time_limit.scaled(0.7), None)
            }
        };
        if self.durably_done.contains(&work) {
            self.object(format!("{work:?} is stored as done, and runs again"));
        }
        let launched = Launched {
            work,
            hosts,
            request: launch.request,
            length,
            has_obs,
            was_spawned: false,
            has_succeeded: false,
            may_be_unheard: false,
            is_disowned: false,
        };
        if self.launches.insert(wire_id(launch.attempt), launched).is_some() {
            self.object(format!("the id {} is given out twice", launch.attempt));
        }
    }

    /// Returns how long the work usually takes.
    pub fn spawned(&mut self, id: AttemptId) -> Span {
        if let Err(violation) = self.check_spawn(id, &self.launches[&id]) {
            self.object(format!("at the start of {id}: {violation}"));
        }
        self.running.insert(id);
        let own = self.launches.get_mut(&id).unwrap();
        own.was_spawned = true;
        let length = own.length;
        if let (Work::Task(cycle, _), Some(has_obs)) = (own.work.clone(), own.has_obs) {
            self.input_decided(cycle, has_obs);
        }
        length
    }

    fn check_spawn(&self, id: AttemptId, own: &Launched) -> Result<(), String> {
        if own.was_spawned {
            return Err("it is launched twice".to_owned());
        }
        if own.is_disowned {
            return Ok(());
        }
        let running =
            || self.running.iter().map(|id| (id, &self.launches[id])).filter(|(_, it)| !it.is_disowned);
        if let Some((twin, _)) = running().find(|(_, other)| other.work == own.work) {
            return Err(format!("two copies of {:?} run, with {twin}", own.work));
        }
        let stands =
            |other: &Launched| other.work == own.work && other.has_succeeded && !other.may_be_unheard;
        if let Some((earlier, _)) = self.launches.range(..id).find(|(_, other)| stands(other)) {
            return Err(format!("{:?} succeeded as {earlier}, and runs again", own.work));
        }
        if let Work::Task(cycle, name) = &own.work
            && let Some(need) = site::predecessor(name)
            && !self.has_succeeded(&Work::Task(*cycle, need.to_owned()))
        {
            return Err(format!("{:?} starts before `{need}` has succeeded", own.work));
        }
        let cores = |it: &Launched| if it.request.whole { CORES } else { it.request.each.cores };
        for host in &own.hosts {
            let taken: u32 =
                running().filter(|(_, it)| it.hosts.contains(host)).map(|(_, it)| cores(it)).sum();
            if taken + cores(own) > CORES {
                return Err(format!("n{host} is overbooked"));
            }
        }
        Ok(())
    }

    pub fn succeeded(&mut self, id: AttemptId) {
        self.launches.get_mut(&id).unwrap().has_succeeded = true;
    }

    pub fn gone(&mut self, id: AttemptId) {
        self.running.remove(&id);
    }

    pub fn input_decided(&mut self, cycle: Time, has_arrived: bool) {
        if *self.inputs.entry(cycle).or_insert(has_arrived) != has_arrived {
            self.object(format!("the cut-off of {cycle} is decided twice"));
        }
    }

    pub fn promised(&mut self, promise: Promise) {
        self.promises.insert(promise);
    }

    pub fn durable(&mut self, record: &Record) {
        let work = match record {
            Record::Task(task) if task.state == TaskState::Succeeded => {
                Work::Task(task.cycle, task.name.clone())
            }
            Record::Job(job) if matches!(job.state, JobState::Ended { end: JobEnd::Done, .. }) => {
                Work::Job(job.spec.name.clone())
            }
            _ => return,
        };
        if !self.has_succeeded(&work) {
            self.object(format!("{work:?} is stored as done, and never was"));
        }
        self.durably_done.insert(work);
    }

    pub fn may_have_lost_outcomes(&mut self, host: usize) {
        self.launches
            .values_mut()
            .filter(|own| own.hosts[0] == host)
            .for_each(|own| own.may_be_unheard = true);
    }

    pub fn disown(&mut self, host: usize) {
        self.launches.values_mut().filter(|own| own.hosts[0] == host).for_each(|own| own.is_disowned = true);
    }

    /// A backup cannot know what was promised or decided after it, nor the outcomes that nodes have since dropped.
    pub fn restored(&mut self, records: &[&Record]) {
        let holds = |promise: &Promise| match promise {
            Promise::Submitted(name) => {
                records.iter().any(|own| matches!(own, Record::Job(job) if job.spec.name == *name))
            }
            Promise::Cancelled(_) => false,
        };
        self.promises.retain(holds);
        self.inputs.clear();
        self.durably_done.clear();
        for own in self.launches.values_mut() {
            (own.may_be_unheard, own.has_obs) = (true, None);
        }
        records.iter().for_each(|record| self.durable(record));
    }

    fn has_succeeded(&self, work: &Work) -> bool {
        self.launches.values().any(|own| own.work == *work && own.has_succeeded)
    }
}
