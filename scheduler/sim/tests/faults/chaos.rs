//! The faults, the users, and the operator who tidies up and says when all is done.

use isotach_engine::{Command, Event, Eviction, JobId, JobSpec, JobState, NodeId, Presence, Record};
use isotach_workflow::{Request, Span, Time};
use rand::RngExt;

use crate::host::Host;
use crate::judge::Promise;
use crate::scheduler;
use crate::sim::{self, STORM, Sim};
use crate::site::{BEGINNING, CYCLES, PERIOD};

const ROUND: Span = Span::from_secs(40);

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    SchedulerCrash,
    PowerLoss,
    Restore,
    FullDisk,
    ClockStep,
    AgentCrash,
    SupervisorCrash,
    NodePowerLoss,
    NodeFullDisk,
    NodeClockStep,
    BrokenStream,
    Partition,
}

const FAULTS: [(Fault, &str); 12] = [
    (Fault::SchedulerCrash, "crashes of the scheduler"),
    (Fault::PowerLoss, "power losses of the scheduler"),
    (Fault::Restore, "restores"),
    (Fault::FullDisk, "full disks of the scheduler"),
    (Fault::ClockStep, "clock steps of the scheduler"),
    (Fault::AgentCrash, "crashes of an agent"),
    (Fault::SupervisorCrash, "crashes of a supervisor"),
    (Fault::NodePowerLoss, "power losses of a node"),
    (Fault::NodeFullDisk, "full disks of a node"),
    (Fault::NodeClockStep, "clock steps of a node"),
    (Fault::BrokenStream, "broken streams"),
    (Fault::Partition, "partitions"),
];

#[derive(Debug)]
pub enum Step {
    Strike(Fault, usize),
    StartScheduler,
    /// Unless it is switched off.
    StartAgent(usize),
    SwitchOn(usize),
    FreeDisk(Option<usize>),
    /// The fence command takes effect, and answers this incarnation.
    PowerCycle {
        host: usize,
        incarnation: u64,
        node: NodeId,
        silence: u64,
    },
    BackUp,
    Submit(u32),
    Cancel,
    Operate,
}

impl Sim {
    /// Each seed has only some kinds of fault, so that rare combinations of a few are not drowned by the rest.
    pub fn brew(&mut self) {
        let kinds: Vec<Fault> =
            FAULTS.iter().map(|&(fault, _)| fault).filter(|_| self.rng.random_bool(0.4)).collect();
        let (storm, mut time) = (0..STORM.millis(), BEGINNING);
        for _ in 0..self.rng.random_range(4..24).min(kinds.len() * 8) {
            // Half come on the heels of the one before, in the middle of its recovery.
            time = if self.rng.random_bool(0.5) {
                time + self.span(0..8000)
            } else {
                BEGINNING + self.span(storm.clone())
            };
            let (fault, host) =
                (kinds[self.rng.random_range(0..kinds.len())], self.rng.random_range(0..self.site.nodes));
            self.at(time, sim::Step::Chaos(Step::Strike(fault, host)));
        }
        for number in 0..self.rng.random_range(0..8) {
            self.plan_within(storm.end, Step::Submit(number));
        }
        [Step::Cancel, Step::Cancel, Step::BackUp]
            .into_iter()
            .for_each(|step| self.plan_within(storm.end, step));
        self.plan_within(20_000, Step::BackUp);
        self.plan_within(ROUND.millis(), Step::Operate);
        self.start_scheduler();
        (0..self.site.nodes).for_each(|host| self.start_host(host));
    }

    pub fn chaos_step(&mut self, step: Step) {
        match step {
            Step::Strike(fault, host) if self.is_stormy() => self.strike(fault, host),
            Step::Strike(..) => {}
            Step::StartScheduler => self.start_scheduler(),
            Step::StartAgent(host) if self.hosts[host].is_off => {}
            Step::StartAgent(host) | Step::SwitchOn(host) => self.start_host(host),
            Step::FreeDisk(Some(host)) => self.hosts[host].is_disk_full = false,
            Step::FreeDisk(None) => {
                self.disk.is_full = false;
                self.start_scheduler();
            }
            Step::PowerCycle { host, incarnation, node, silence } => {
                let result = if self.mishap(0.2) { Err("no answer".to_owned()) } else { Ok(()) };
                if result.is_ok() {
                    self.strike(Fault::NodePowerLoss, host);
                }
                let answer = scheduler::Step::Event(Event::FenceEnded { node, silence, result });
                self.within(0..20_000, sim::Step::Scheduler(incarnation, answer));
            }
            Step::BackUp => self.disk.backup = Some(self.disk.log[..self.disk.synced].to_vec()),
            Step::Submit(number) => self.submit(number),
            Step::Cancel => self.cancel(),
            Step::Operate => self.operate(),
        }
    }

    pub fn run_fence_command(&mut self, host: usize, incarnation: u64, node: NodeId, silence: u64) {
        self.plan_within(10_000, Step::PowerCycle { host, incarnation, node, silence });
    }

    fn plan_within(&mut self, millis: i64, step: Step) {
        self.within(0..millis, sim::Step::Chaos(step));
    }

    fn strike(&mut self, fault: Fault, host: usize) {
        self.count(FAULTS[fault as usize].1);
        let outage = if self.rng.random_bool(0.7) { 5000 } else { 150_000 };
        match fault {
            Fault::SchedulerCrash | Fault::PowerLoss | Fault::Restore => {
                self.kill_scheduler();
                match fault {
                    Fault::PowerLoss => self.drop_unsynced_writes(),
                    Fault::Restore => self.restore(),
                    _ => {}
                }
                self.plan_within(outage, Step::StartScheduler);
            }
            Fault::FullDisk => {
                self.disk.is_full = true;
                self.plan_within(outage, Step::FreeDisk(None));
            }
            Fault::ClockStep => {
                self.skew = self.span(-100_000..100_000);
                self.scheduler_step(self.disk.incarnation, scheduler::Step::Wake);
            }
            Fault::AgentCrash => {
                self.kill_agent(host);
                self.plan_within(outage, Step::StartAgent(host));
            }
            Fault::SupervisorCrash => {
                self.kill_supervisor(host);
                // A lease binds a node only while something on it is alive to keep it.
                match self.site.settings.lease {
                    Some(_) => self.chaos_step(Step::StartAgent(host)),
                    None => self.plan_within(outage, Step::StartAgent(host)),
                }
            }
            Fault::NodePowerLoss => {
                self.switch_off(host);
                self.plan_within(outage, Step::SwitchOn(host));
            }
            Fault::NodeFullDisk => {
                self.hosts[host].is_disk_full = true;
                self.plan_within(outage, Step::FreeDisk(Some(host)));
            }
            Fault::NodeClockStep => self.hosts[host].skew = self.span(-4_000_000..4_000_000),
            Fault::BrokenStream => self.hosts[host].stream().into_iter().for_each(|stream| self.cut(stream)),
            Fault::Partition => {
                self.hosts[host].partitioned_until = self.now + self.span(0..120_000);
                self.hosts[host].stream().into_iter().for_each(|stream| self.time_out(stream));
            }
        }
    }

    fn drop_unsynced_writes(&mut self) {
        let kept = self.rng.random_range(self.disk.synced..=self.disk.log.len());
        if kept < self.disk.log.len() {
            self.count("power losses that dropped writes");
        }
        if self.disk.is_in_doubt() {
            self.count("power losses in the middle of a recovery");
        }
        self.disk.log.truncate(kept);
        self.disk.is_rebooted = true;
    }

    fn restore(&mut self) {
        let Some(backup) = self.disk.backup.clone() else { return };
        (self.disk.synced, self.disk.log, self.disk.is_rebooted) = (backup.len(), backup, true);
        self.judge.restored(&self.disk.records());
        for (index, host) in self.hosts.iter().enumerate() {
            if self.disk.node(&host.name).is_none_or(|node| node.fenced) {
                self.judge.disown(index);
            }
        }
    }

    fn submit(&mut self, number: u32) {
        let requests = [Request::cores(1), Request::whole_nodes(1), Request::whole_nodes(2)];
        let (request, time_limit) = (requests[self.rng.random_range(0..3)], self.span(10_000..150_000));
        let spec = JobSpec {
            eviction: Eviction::ALL[self.rng.random_range(0..3)],
            grace: self.span(0..5000),
            ..JobSpec::new(format!("job{number}").into(), "user".into(), request, time_limit)
        };
        let promise = Promise::Submitted(spec.name.clone());
        self.command(Command::Submit(spec), Some(promise));
    }

    fn cancel(&mut self) {
        if let Some(job) = self.scheduler.as_ref().and_then(|own| own.engine.jobs(JobId(0)).next()) {
            self.command(Command::Cancel(job.id), Some(Promise::Cancelled(job.spec.name.clone())));
        }
    }

    fn operate(&mut self) {
        self.at(self.now + ROUND, sim::Step::Chaos(Step::Operate));
        let Some(snapshot) = self.scheduler.as_ref().map(|own| own.engine.snapshot(self.now)) else { return };
        for node in snapshot.nodes.iter() {
            let name = node.spec.name.clone();
            let host = Host::index_of(&name);
            if node.drained.is_some() {
                self.command(Command::Resume { node: name }, None);
            } else if matches!(node.presence, Presence::Lost { .. }) && self.mishap(0.3) {
                // Sometimes wrongly: the node runs on, and comes back with its old attempts.
                self.judge.disown(host);
                self.command(Command::Fence { node: name }, None);
            }
        }
        for cycle in snapshot.cycles.iter().filter(|cycle| cycle.is_stalled()) {
            let (workflow, time) = (cycle.workflow.name.clone(), cycle.key.time);
            let cold_start = self.site.may_drop_cycles && self.rng.random_bool(0.5);
            self.command(Command::StartCycle { workflow, time, cold_start }, None);
        }
        if !self.is_stormy() && self.unfinished().is_none() {
            self.check_promises();
            self.is_finished = true;
        }
    }

    /// What is still to be done.
    pub fn unfinished(&self) -> Option<String> {
        let Some(engine) = self.scheduler.as_ref().map(|own| &own.engine) else {
            return Some("no scheduler".to_owned());
        };
        let snapshot = engine.snapshot(self.now);
        if let Some(cycle) = snapshot.cycles.iter().find(|cycle| cycle.is_live()) {
            let unended = cycle.tasks().filter(|(_, run)| !run.state.is_final()).map(|(task, run)| {
                (
                    cycle.task_ref(task),
                    run.state,
                    snapshot.waiting(cycle.key.task(task)).map(|why| why.to_string()),
                )
            });
            return Some(format!("{:?}", unended.collect::<Vec<_>>()));
        }
        let job = engine.jobs(JobId(0)).next().map(|job| format!("{job:?}"));
        let attempt = || engine.attempts().next().map(|attempt| format!("{attempt:?}"));
        let host = || {
            self.hosts
                .iter()
                .find(|host| !host.holds_nothing())
                .map(|host| format!("{} holds attempts", host.name))
        };
        let write =
            || (self.disk.is_full || snapshot.recovering).then(|| "the store is not up to date".to_owned());
        job.or_else(attempt).or_else(host).or_else(write)
    }

    fn check_promises(&mut self) {
        let records = self.disk.records();
        let has_ended = |name| {
            records.iter().any(|record| {
                matches!(record, Record::Job(job) if job.spec.name == name && matches!(job.state, JobState::Ended { .. }))
            })
        };
        for promise in self.judge.promises.clone() {
            let (Promise::Submitted(name) | Promise::Cancelled(name)) = promise;
            if !has_ended(name.clone()) {
                self.judge.object(format!("{name} was acknowledged, and is lost"));
            }
        }
        let has_run = |workflow: &str, time: Time| {
            records.iter().any(|record| {
                matches!(record, Record::Cycle(own) if (&*own.workflow, own.time) == (workflow, time) && own.ended.is_some())
            })
        };
        for workflow in self.site.workflows.iter().filter(|_| !self.site.may_drop_cycles) {
            for time in (0..CYCLES)
                .map(|cycle| BEGINNING + PERIOD * cycle)
                .filter(|&time| !has_run(&workflow.name, time))
            {
                self.judge.object(format!("the cycle {time} of {} is lost", workflow.name));
            }
        }
    }
}
