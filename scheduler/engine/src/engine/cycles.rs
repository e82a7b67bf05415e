//! A cycle's life in the engine, and acting on the changes within it.

use std::sync::Arc;

use isotach_workflow::{Span, TaskIx, Time};

use super::links::Source;
use super::{Engine, Timer};
use crate::cycle::{Change, Expected};
use crate::{Cycle, CycleKey, InputState, Note, Phase, TaskState};

impl Engine {
    /// The one way to change a cycle, so that no change is overlooked by `settle` or by the planner.
    pub(super) fn cycle_mut(&mut self, key: CycleKey) -> &mut Cycle {
        if self.unsettled.last() != Some(&key) {
            self.unsettled.push(key);
        }
        self.versions += 1;
        let cycle =
            Arc::make_mut(self.cycles.get_mut(&key).expect("a cycle stays in memory while it can change"));
        cycle.version = self.versions;
        cycle
    }

    pub(super) fn create_cycle(&mut self, key: CycleKey, cold_start: bool) {
        let workflow = self.calendars[key.workflow.index()].workflow.clone();
        self.insert_cycle(Cycle::new(key, workflow, cold_start));
    }

    pub(super) fn insert_cycle(&mut self, mut cycle: Cycle) {
        let key = cycle.key;
        self.drop_cycle(key);
        cycle.abroad = self.abroad(key.workflow);
        cycle.learn(&mut self.history);
        self.versions += 1;
        (cycle.version, cycle.urgency_version) = (self.versions, self.versions);
        // Before it is linked, since what it can do without depends on what has become of the alternatives.
        if cycle.is_open() {
            cycle.resume();
            self.unsettled.push(key);
        }
        self.planning.note_graph(&cycle.graph);
        let live = cycle.is_live();
        self.cycles.insert(key, Arc::new(cycle));
        if live {
            self.link_cycle(key);
            self.planning.want_now();
        }
        self.relink_followers(key);
    }

    pub(super) fn drop_cycle(&mut self, key: CycleKey) {
        self.cycles.remove(&key);
        self.links.forget(key);
        self.quorums.retain(|&(cycle, _)| cycle != key);
    }

    pub(super) fn open_cycle(&mut self, key: CycleKey) {
        let now = self.now;
        self.cycle_mut(key).open(now);
        self.remember_if_first(key);
        self.save(|engine| engine.cycles[&key].record());
        self.note_opening(key);
        self.attend_to(key);
    }

    pub(super) fn note_opening(&mut self, key: CycleKey) {
        let cycle = &self.cycles[&key];
        self.note(Note::CycleOpened {
            workflow: cycle.workflow.name.clone(),
            cycle: key,
            cold_start: cycle.cold_start,
        });
    }

    /// Tries again whatever holds an open cycle up, and with `as_cold_start` makes it one.
    pub(super) fn reopen_cycle(&mut self, key: CycleKey, as_cold_start: bool) {
        if self.cycles[&key].phase == Phase::Dormant {
            self.remake_cycle(key, |old| {
                let mut cycle = old.remade(old.workflow.clone(), old.cold_start);
                cycle.phase = Phase::Open { since: old.opened_at };
                cycle
            });
        }
        if as_cold_start {
            self.make_cold_start(key);
        }
        let cycle = self.cycles[&key].clone();
        for (task, _) in cycle.tasks().filter(|(_, run)| run.state == TaskState::Failed) {
            let cycle = self.cycle_mut(key);
            (cycle.run_mut(task).failures, cycle.run_mut(task).losses) = (0, 0);
            cycle.retry(task, None);
        }
        for (input, _) in
            cycle.inputs().filter(|(_, state)| matches!(state, InputState::CutOff { holds_cycle: true, .. }))
        {
            self.cycle_mut(key).set_input(input, InputState::Awaited { reason: None });
            self.watch(cycle.input_key(input));
        }
        self.cycle_mut(key).stalled = false;
    }

    /// Branches that were passed over are looked at again, since a cold start may take them.
    pub(super) fn make_cold_start(&mut self, key: CycleKey) {
        self.remake_cycle(key, |old| {
            let mut cycle = old.remade(old.workflow.clone(), true);
            cycle.unskip();
            cycle
        });
        self.save(|engine| engine.cycles[&key].record());
    }

    /// Starts the watches and timers of a cycle that has been opened or restored.
    pub(super) fn attend_to(&mut self, key: CycleKey) {
        let cycle = self.cycles[&key].clone();
        for (input, _) in cycle.inputs().filter(|(_, state)| matches!(state, InputState::Awaited { .. })) {
            self.watch(cycle.input_key(input));
        }
        for (task, run) in cycle.tasks().filter(|(_, run)| run.state == TaskState::BackOff) {
            self.set_timer(run.ended().unwrap_or(self.now), Timer::Retry(key.task(task)));
        }
        for at in cycle.wake_times() {
            if at <= self.now { self.clock_due(key, at) } else { self.set_timer(at, Timer::Clock(key)) }
        }
        if let Some(at) = cycle.expiry() {
            self.set_timer(at, Timer::Expiry(key));
        }
        self.planning.want_now();
    }

    pub(super) fn clock_due(&mut self, key: CycleKey, at: Time) {
        if self.cycles.get(&key).is_some_and(|cycle| cycle.is_open()) {
            self.cycle_mut(key).tell_time(at);
        }
    }

    pub(super) fn expiry_due(&mut self, key: CycleKey) {
        if self
            .cycles
            .get(&key)
            .is_some_and(|cycle| cycle.is_open() && cycle.expiry().is_some_and(|at| at <= self.now))
        {
            self.cycle_mut(key).expire();
        }
    }

    /// Acts on every change in every cycle, and on those that they cause in other cycles.
    pub(super) fn settle(&mut self) {
        while let Some(key) = self.unsettled.pop() {
            let Some(cycle) = self.cycles.get_mut(&key) else { continue };
            let changes = match cycle.changes.is_empty() {
                true => Vec::new(),
                false => std::mem::take(&mut Arc::make_mut(cycle).changes),
            };
            for change in changes {
                match change {
                    Change::Task { task, was } => self.task_changed(key, task, was),
                    Change::Marks(task) => self.save(|engine| engine.cycles[&key].task_record(task)),
                    Change::Input(input) => {
                        self.save(|engine| engine.cycles[&key].input_record(input));
                        self.tell_followers(key, Source::Input(input));
                        self.planning.want_now();
                    }
                    Change::Quorum(gate) => {
                        self.quorums.push((key, gate));
                        self.quorums_due = self.now;
                    }
                }
            }
            if self.cycles[&key].changes.is_empty() {
                self.review_cycle(key);
            }
        }
    }

    fn task_changed(&mut self, key: CycleKey, task: TaskIx, was: TaskState) {
        let cycle = &self.cycles[&key];
        let state = cycle.task(task).state;
        let within = self.replan_within(cycle, task, was);
        self.planning.want_by(self.now + within);
        // Waiting and ready are worked out afresh at each start, so a move between them is not stored.
        let unstored = |state| matches!(state, TaskState::Waiting | TaskState::Ready);
        if state == TaskState::Skipped && was != state {
            self.note(Note::TaskSkipped { task: cycle.task_ref(task) });
        }
        if !(unstored(state) && unstored(was)) {
            self.save(|engine| engine.cycles[&key].task_record(task));
            self.tell_followers(key, Source::Task(task));
        }
        if state == TaskState::Ready {
            self.enqueue(key.task(task));
        }
    }

    /// Progress that the plan allows for can wait for the next plan: a meter's step, or the ordinary life
    /// of a small task that nothing needs.
    fn replan_within(&self, cycle: &Cycle, task: TaskIx, was: TaskState) -> Span {
        let (state, request) = (cycle.task(task).state, cycle.graph.template(task).request);
        let ordinary = matches!(state, TaskState::Ready | TaskState::Running | TaskState::Succeeded);
        let minor = cycle.graph.task_gates(task).is_empty() && request.nodes * 100 <= self.nodes.len() as u32;
        if ordinary && minor && !self.plan.holds_back() {
            (cycle.runtime(task).usual / 2).min(Span::MINUTE * 2)
        } else if state == was {
            (cycle.runtime(task).usual / 16).min(Span::MINUTE * 2)
        } else {
            Span::ZERO
        }
    }

    fn review_cycle(&mut self, key: CycleKey) {
        let cycle = &self.cycles[&key];
        if !cycle.is_open() {
            return;
        }
        let workflow = cycle.workflow.name.clone();
        if cycle.workflow.max_active.is_some() && !cycle.is_busy() {
            self.calendars_due = self.now;
        }
        if let Some(end) = cycle.outcome() {
            let at = self.now;
            self.cycle_mut(key).phase = Phase::Ended { at, end };
            self.cycle_mut(key).stalled = false;
            self.unwatch_all(key);
            self.save(|engine| engine.cycles[&key].record());
            self.save_history();
            self.count_ended_cycle(key);
            self.note(Note::CycleEnded { workflow, cycle: key, end });
            self.refresh_expectations(key);
            self.calendars_due = Time::MIN;
            self.planning.want_now();
        } else if cycle.has_stalled() != cycle.stalled {
            let stalled = !cycle.stalled;
            self.cycle_mut(key).stalled = stalled;
            if stalled {
                self.save_history();
                self.note(Note::CycleStalled { workflow, cycle: key });
            }
        }
    }

    /// Passes what an ended cycle has taught on to the workflow's other cycles.
    fn refresh_expectations(&mut self, ended: CycleKey) {
        for key in self.live_cycles_of(ended.workflow) {
            // No plan depends on the lore, so the cycle keeps its version. Far cycles learn as they near.
            if let Some(cycle) = self.cycles.get_mut(&key).filter(|_| key.time <= self.now + Span::DAY) {
                Arc::make_mut(cycle).refresh_lore(&mut self.history);
            }
            let expected = Expected::learned(&self.cycles[&key], &mut self.history);
            if self.cycles[&key].expected.differs_from(&expected) {
                let cycle = self.cycle_mut(key);
                cycle.expected = Arc::new(expected);
                cycle.urgency_version = cycle.version;
            }
        }
    }
}
