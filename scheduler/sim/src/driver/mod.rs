//! The loop: move the clock to the next instant at which anything happens, tell the engine all that
//! happens then, let it decide, and do what it says.

mod attempts;
mod inputs;
mod jobs;
mod nodes;
mod risks;

use isotach_engine::{
    AttemptId, Command, CycleKey, Effect, Engine, Event, InputKey, InputRef, Note, Record, Reply, Settings,
    Start, WorkflowRecord,
};
use isotach_workflow::{Span, Time};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::agenda::{Agenda, Happening};
use crate::running::Running;
use crate::{Ending, History, Scenario, World};

/// A run with no set period gives up on work that has not moved for this long, beyond the longest
/// estimate. Cycles would otherwise keep it going for ever beside a job that never fits between them.
const PATIENCE: Span = Span::from_secs(14 * 86_400);

const INSTANTS_PER_PROGRESS_REPORT: u64 = 2048;

pub fn simulate(scenario: &Scenario, world: &dyn World) -> History {
    simulate_with_progress(scenario, world, &mut |_| {})
}

/// Now and then, calls `progress` with the share that is done, from 0 to 1.
pub(crate) fn simulate_with_progress(
    scenario: &Scenario,
    world: &dyn World,
    progress: &mut dyn FnMut(f64),
) -> History {
    let mut driver = Driver::new(scenario, world);
    driver.join_nodes();
    if let Some(rules) = scenario.rules_open_to_all() {
        driver.command(Command::SetRules(rules.into()));
    }
    driver.load_workflows();
    driver.fill_queue();
    let mut risk_reader = scenario.records_risk.then(|| risks::RiskReader::new(scenario));
    for instant in 1.. {
        if scenario.in_turn && driver.now < driver.horizon() {
            driver.apply_due_in_turn();
        }
        driver.apply_due();
        if driver.now >= driver.horizon() {
            break;
        }
        driver.settle();
        let Some(next) = driver.next_instant() else { break };
        if let Some(reader) = &mut risk_reader {
            reader.read_until(next, &driver.engine, &mut driver.history.readings);
        }
        driver.now = next;
        if instant % INSTANTS_PER_PROGRESS_REPORT == 0 {
            progress(driver.share_done());
        }
    }
    progress(1.0);
    driver.finish()
}

struct Driver<'a> {
    scenario: &'a Scenario,
    world: &'a dyn World,
    engine: Engine,
    now: Time,
    agenda: Agenda,
    running: FxHashMap<AttemptId, Running>,
    /// With when each arrives, if it does.
    watched: FxHashMap<InputKey, (InputRef, Option<Time>)>,
    /// The open cycles of workflows that run only once.
    one_offs: FxHashSet<CycleKey>,
    jobs_waiting: u32,
    jobs_left: usize,
    /// When the work that a run with no set period waits for last moved on.
    last_progress: Time,
    patience: Span,
    /// Whether the engine has been told something since it last decided.
    has_news: bool,
    history: History,
}

impl<'a> Driver<'a> {
    fn new(scenario: &'a Scenario, world: &'a dyn World) -> Driver<'a> {
        let longest_estimate = scenario.longest_estimate();
        let settings = Settings {
            policy: scenario.policy.clone(),
            keeps_records: false,
            refuses_oversized_jobs: false,
            counts_usage: scenario.fairness.is_some(),
            max_job_time: longest_estimate,
            restart_cost: scenario.restart,
            group: scenario.site.as_ref().map(|site| site.group.clone()).unwrap_or_default(),
            ..Settings::default()
        };
        Driver {
            scenario,
            world,
            engine: Engine::new(settings, Start::default()),
            now: scenario.zero,
            agenda: Agenda::default(),
            running: FxHashMap::default(),
            watched: FxHashMap::default(),
            one_offs: FxHashSet::default(),
            jobs_waiting: 0,
            jobs_left: 0,
            last_progress: scenario.zero,
            patience: PATIENCE + longest_estimate + scenario.longest_quota_period(),
            has_news: false,
            history: History::default(),
        }
    }

    fn load_workflows(&mut self) {
        let workflows = &self.scenario.workflows;
        for workflow in workflows {
            self.command(Command::Load { workflow: workflow.clone(), scheduled: workflow.cycles.is_some() });
        }
        // Without a cursor, a workflow whose `cycles.start` is long past would catch up from there.
        let cursor = Some(self.now - Span::from_millis(1));
        let begun = |name| Record::Workflow(WorkflowRecord { name, first: None, cursor, stay: None });
        self.engine
            .restore(self.now, workflows.iter().map(|workflow| begun(workflow.name.clone())).collect());
        for workflow in workflows.iter().filter(|workflow| workflow.cycles.is_none()) {
            let start =
                Command::StartCycle { workflow: workflow.name.clone(), time: self.now, cold_start: true };
            if let Reply::Cycle(cycle) = self.command(start) {
                self.one_offs.insert(cycle);
            }
        }
    }

    fn tell(&mut self, event: Event) {
        self.engine.handle(self.now, event);
        self.has_news = true;
    }

    fn command(&mut self, command: Command) -> Reply {
        self.has_news = true;
        let reply = self.engine.command(self.now, command);
        reply.unwrap_or_else(|refusal| panic!("the engine refused the simulator: {refusal}"))
    }

    fn apply_due(&mut self) {
        while let Some(happening) = self.agenda.take_due(self.now) {
            self.apply(happening);
        }
        while self.is_submission_due() {
            self.submit_next();
        }
    }

    /// As pyss does: jobs at the end of their estimate are gone before anything else happens, submissions
    /// come before completions, and each event is followed by a decision.
    fn apply_due_in_turn(&mut self) {
        let due: Vec<_> = std::iter::from_fn(|| self.agenda.take_due(self.now)).collect();
        for &happening in &due {
            if matches!(happening, Happening::Ends(attempt) if self.has_used_its_estimate(attempt)) {
                self.apply(happening);
            }
        }
        while self.is_submission_due() {
            self.submit_next();
            self.decide();
        }
        for happening in due {
            self.apply(happening);
            self.decide();
        }
    }

    fn apply(&mut self, happening: Happening) {
        match happening {
            Happening::Ends(attempt) => self.end_as_booked(attempt),
            Happening::Meter { attempt, meter, value } => self.report_meter(attempt, meter, value),
            Happening::Event { attempt, event } => self.report_event(attempt, event),
            Happening::Copied { attempt, node } => self.end_copy(attempt, node),
            Happening::Arrives(input) => self.look(input),
            Happening::NodeFails { node, so_far, lasts } => self.fail_node(node, so_far, lasts),
            Happening::NodeReturns { node, so_far } => self.join_node(node, so_far),
        }
    }

    fn decide(&mut self) {
        self.has_news = false;
        for effect in self.engine.decide_and_plan(self.now) {
            self.carry_out(effect);
        }
    }

    /// Decides until nothing more follows at this instant.
    fn settle(&mut self) {
        self.has_news |= self.engine.next_wake().is_some_and(|wake| wake <= self.now);
        loop {
            // Evicted jobs count as waiting, so they have to be back before the queue is topped up.
            if !self.has_news {
                self.fill_queue();
            }
            if !self.has_news {
                return;
            }
            self.decide();
            self.apply_due();
        }
    }

    fn carry_out(&mut self, effect: Effect) {
        match effect {
            Effect::Launch(launch) => self.launch(launch),
            Effect::Stop { attempt, grace, .. } => self.give_notice(attempt, grace),
            Effect::Watch { input, .. } => self.watch(input),
            Effect::LastLook(input) => self.look(input),
            Effect::Unwatch(input) => drop(self.watched.remove(&input)),
            Effect::Recall { cycle, .. } => self.tell(Event::Recalled { cycle, records: Vec::new() }),
            Effect::Note(note) => self.take_note(note),
            Effect::Save(_) | Effect::Forget { .. } | Effect::Fence { .. } | Effect::Ask { .. } => {}
        }
    }

    fn take_note(&mut self, note: Note) {
        match note {
            Note::CycleOpened { workflow, cycle, cold_start } => {
                self.history.opened.push((workflow, cycle.time, cold_start));
            }
            Note::CycleEnded { cycle, .. } => {
                self.one_offs.remove(&cycle);
                self.history.cycles_ended += 1;
            }
            Note::CycleStalled { cycle, .. } => {
                self.one_offs.remove(&cycle);
                self.history.cycles_stalled += 1;
            }
            Note::TaskSkipped { task } => self.history.skipped.push((task, self.now)),
            Note::JobEnded { job, end, .. } => self.job_came_off(job, end.is_some()),
            _ => {}
        }
    }

    /// The latest time that the run may reach, as things stand.
    fn horizon(&self) -> Time {
        match self.scenario.period {
            Some(period) => self.scenario.zero + period,
            None if self.next_submission().is_some() => Time::NEVER,
            None if self.one_offs.is_empty() || self.running.is_empty() => self.last_progress + self.patience,
            None => self.last_progress.max(self.now) + self.patience,
        }
    }

    /// `None` if the period has no set length and nothing is left to wait for.
    fn next_instant(&self) -> Option<Time> {
        let open_ended = self.scenario.period.is_none();
        if open_ended && self.jobs_left == self.scenario.jobs.len() && self.one_offs.is_empty() {
            return None;
        }
        let wake = self.engine.next_wake();
        assert!(
            wake.is_none_or(|wake| wake > self.now),
            "at {}, the engine is still due at {wake:?}",
            self.now
        );
        match [self.agenda.next_time(), self.next_submission(), wake].into_iter().flatten().min() {
            Some(next) => Some(next.min(self.horizon())),
            None => (!open_ended).then(|| self.horizon()),
        }
    }

    fn share_done(&self) -> f64 {
        match self.scenario.period {
            Some(period) => (self.now - self.scenario.zero).as_secs_f64() / period.as_secs_f64(),
            None => self.jobs_left as f64 / self.scenario.jobs.len().max(1) as f64,
        }
    }

    fn finish(mut self) -> History {
        for running in std::mem::take(&mut self.running).into_values() {
            self.close_stretch(running.stretch, Ending::StillRunning);
        }
        History { end: self.now, ..self.history }
    }
}
