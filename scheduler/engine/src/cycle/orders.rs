//! What an operator's order does within one cycle. A preview does the same to a copy.

use isotach_workflow::{Fact, Gate, InputIx, Step, TaskIx, Time};

use super::{Cycle, FallbackChoice, InputState, Phase, Stance, TaskState};
use crate::order::NamePattern;
use crate::{Action, Reach, Touch};

/// What an order acts on in one cycle.
#[derive(Default)]
pub(crate) struct Chosen {
    pub tasks: Vec<TaskIx>,
    pub inputs: Vec<InputIx>,
    pub touches: Vec<Touch>,
}

impl Chosen {
    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty() && self.inputs.is_empty()
    }
}

impl Cycle {
    /// Sets `used` for each pattern that names something here, in whatever state.
    pub(crate) fn choose(
        &self,
        action: Action,
        patterns: &[NamePattern],
        states: &[String],
        used: &mut [bool],
    ) -> Chosen {
        let mut is_named = |name: &str| {
            let hits = patterns.iter().zip(used.iter_mut()).filter(|(pattern, _)| pattern.matches(name));
            hits.map(|(_, used)| *used = true).count() > 0 || patterns.is_empty()
        };
        let mut chosen = Chosen::default();
        for (task, _) in self.tasks().filter(|_| action != Action::Satisfy) {
            let name = self.graph.task_name(task);
            if is_named(&name) && (states.is_empty() || states.iter().any(|state| self.is_in(task, state))) {
                let effect = self.effect_on(task, action);
                chosen.tasks.extend(effect.is_ok().then_some(task));
                chosen.touches.push(self.touch(name, self.state_name(task), effect));
            }
        }
        let takes_inputs = matches!(action, Action::Satisfy | Action::Rerun { .. })
            || action == Action::Skip && !patterns.is_empty();
        for (input, state) in self.inputs().filter(|_| takes_inputs) {
            let name = self.graph.input_name(input);
            let effect = match (action, state) {
                (_, InputState::Arrived { .. }) => Err("has arrived"),
                (Action::Satisfy | Action::Skip, _) if self.phase == Phase::Ahead => {
                    Err("its cycle has not opened")
                }
                (Action::Satisfy, _) => Ok("counts as arrived".to_owned()),
                (Action::Skip, InputState::CutOff { holds_cycle: false, .. }) => Err("was cut off already"),
                (Action::Skip, InputState::CutOff { .. }) => Ok("is given up".to_owned()),
                (Action::Skip, _) => {
                    Ok("is cut off now, unless a last look finds it or an alternative".to_owned())
                }
                (_, InputState::CutOff { .. }) => Ok("is looked for again".to_owned()),
                _ => Err("is being looked for"),
            };
            if is_named(&name) && (states.is_empty() || states.iter().any(|own| own == state.name())) {
                chosen.inputs.extend(effect.is_ok().then_some(input));
                chosen.touches.push(self.touch(name, state.name(), effect));
            }
        }
        if let Action::Rerun { downstream: true, .. } = action {
            self.add_downstream(action, &mut chosen);
        }
        chosen
    }

    /// The tasks that the order skips or frees without having chosen them.
    pub(crate) fn knock_on(&self, action: Action, chosen: &Chosen, now: Time) -> Vec<Touch> {
        let mut after = self.clone();
        if !after.is_live() {
            after.reopen(now);
        }
        for &input in chosen.inputs.iter().filter(|_| action == Action::Skip) {
            after.change_input(
                input,
                InputState::CutOff { at: now, reason: String::new(), holds_cycle: false },
            );
        }
        after.obey(action, chosen, now);
        let others = self.tasks().filter(|(task, _)| chosen.tasks.binary_search(task).is_err());
        let touch = |(task, run): (TaskIx, &super::TaskRun)| {
            let effect = match (run.state, after.task(task).state) {
                (TaskState::Waiting | TaskState::Ready, TaskState::Skipped) => "is skipped",
                (TaskState::Waiting, TaskState::Ready) => "can start",
                _ => return None,
            };
            let touch = self.touch(self.graph.task_name(task), self.state_name(task), Ok(effect.to_owned()));
            Some(Touch { reach: Reach::Follows, ..touch })
        };
        others.filter_map(touch).collect()
    }

    /// Stopping attempts and watching inputs is left to the engine.
    pub(crate) fn obey(&mut self, action: Action, chosen: &Chosen, now: Time) {
        if action == Action::ForceFallback {
            return self.take_fallbacks(&chosen.tasks);
        }
        // All are changed before any is propagated, or one could start on the old result of another.
        chosen.tasks.iter().for_each(|&task| self.obey_for(task, action, now));
        for &input in &chosen.inputs {
            let state = match action {
                Action::Satisfy => {
                    self.amend_delivery(input, |delivery| delivery.by_order = true);
                    InputState::Arrived { at: now }
                }
                Action::Skip => {
                    self.amend_delivery(input, |delivery| delivery.skipped = true);
                    // One that is awaited stays so until the answer to its last look.
                    let InputState::CutOff { at, reason, .. } = self.input(input).clone() else { continue };
                    InputState::CutOff { at, reason, holds_cycle: false }
                }
                _ => InputState::Awaited { reason: None },
            };
            self.change_input(input, state);
        }
        let amends = match action {
            Action::SetDeadline(_) | Action::ShiftDeadline(_) | Action::SetPriority(_) => true,
            Action::Rerun { in_full, .. } => in_full,
            _ => matches!(action, Action::ForbidFallback | Action::AllowFallback),
        };
        if amends {
            self.amend_graph();
        }
        self.urgency_version = self.version;
        self.late = self.any_was_late();
        self.review_all();
    }

    /// Makes every task and input new, for a run at research priority.
    pub(crate) fn begin_as_research(&mut self) {
        for task in (0..self.runs.len() as u32).map(TaskIx) {
            if self.marks.remove(&task).is_some() {
                self.marks_mut(task);
            }
            self.make_new(task);
        }
        for input in (0..self.inputs.len() as u32).map(InputIx) {
            self.change_input(input, InputState::Awaited { reason: None });
        }
        (self.research, self.late, self.expired) = (true, false, false);
        self.amend_graph();
    }

    /// Returns to waiting the tasks that were skipped for their needs. An operator's skip has a time.
    pub(crate) fn unskip(&mut self) {
        let skipped =
            self.tasks().filter(|(_, run)| run.state == TaskState::Skipped && run.ended().is_none());
        for task in skipped.map(|(task, _)| task).collect::<Vec<TaskIx>>() {
            self.mark(task, TaskState::Waiting);
        }
    }

    fn obey_for(&mut self, task: TaskIx, action: Action, now: Time) {
        let due = self.deadline(task);
        match action {
            Action::Hold | Action::Release => self.marks_mut(task).held = action == Action::Hold,
            Action::Trigger => {
                self.make_new(task);
                let marks = self.marks_mut(task);
                (marks.triggered, marks.held) = (true, false);
            }
            Action::Rerun { in_full, .. } => {
                self.make_new(task);
                if in_full && self.has_fallback(task) {
                    self.marks_mut(task).fallback = FallbackChoice::Forbidden;
                }
            }
            Action::Skip | Action::MarkDone => {
                self.reset_tries(task);
                self.run_mut(task).set_ended(now);
                if action == Action::MarkDone {
                    let events = 0..self.graph.template(task).events.len() as u16;
                    self.progress.entry(task).or_default().events = events.collect();
                }
                self.mark(
                    task,
                    if action == Action::Skip { TaskState::Skipped } else { TaskState::Succeeded },
                );
            }
            Action::SetDeadline(due) => self.marks_mut(task).deadline = Some(due),
            Action::ShiftDeadline(by) => self.marks_mut(task).deadline = due.map(|due| due + by),
            Action::SetPriority(priority) => self.marks_mut(task).priority = Some(priority),
            Action::ForbidFallback => self.marks_mut(task).fallback = FallbackChoice::Forbidden,
            Action::AllowFallback => self.marks_mut(task).fallback = FallbackChoice::Undecided,
            _ => {}
        }
    }

    /// Only the count of its tries, and what was decided about it, remain.
    fn make_new(&mut self, task: TaskIx) {
        self.reset_tries(task);
        self.run_mut(task).unstart();
        if self.marks(task).triggered {
            self.marks_mut(task).triggered = false;
        }
        self.mark(task, TaskState::Waiting);
    }

    /// What would become of the task, or why the action does not apply.
    fn effect_on(&self, task: TaskIx, action: Action) -> Result<String, &'static str> {
        use TaskState::*;
        let (state, marks, due) = (self.task(task).state, self.marks(task), self.deadline(task));
        let is_over = state.is_final() && state != Failed;
        let is_fallback = self.graph.template(task).is_fallback;
        let on_fallback =
            matches!(action, Action::ForceFallback | Action::ForbidFallback | Action::AllowFallback);
        let moved = |from: Time, to: Time| {
            format!("is due at {}, not {}", to.nearest_second(), from.nearest_second())
        };
        Ok(match action {
            Action::Rerun { .. } if self.task(task).started().is_none() && !state.is_final() => {
                return Err("has not run");
            }
            Action::Rerun { in_full: false, .. }
                if self.open_fallback(task).is_some()
                    && matches!(self.stance(task), Stance::TooLate { .. }) =>
            {
                "would be late, so its fallback runs instead; --in-full overrides that".into()
            }
            Action::Rerun { in_full, .. } => {
                let stop = if state == Running { "is stopped, and " } else { "" };
                let how = if is_fallback && !in_full { ", as its fallback" } else { "" };
                let held = if marks.held { ", once it is released" } else { "" };
                format!("{stop}runs again{how}{held}")
            }
            Action::Release if marks.held => "is released".into(),
            Action::Release => return Err("is not held"),
            Action::Kill if state == Running => "is stopped, and fails without a retry".into(),
            Action::Kill => return Err("is not running"),
            Action::Trigger | Action::MarkDone if state == Succeeded => return Err("has succeeded"),
            Action::Trigger | Action::MarkDone | Action::Skip if state == Running => {
                return Err("is running");
            }
            Action::Trigger if self.phase == Phase::Ahead => {
                "starts as its cycle opens, whatever it needs".into()
            }
            Action::Trigger => "starts now, whatever it needs".into(),
            Action::MarkDone => "counts as succeeded".into(),
            _ if is_over => return Err("has ended"),
            Action::Skip => "is skipped".into(),
            Action::Hold if marks.held => return Err("is held already"),
            Action::Hold if state == Running => "runs on, but is not tried again".into(),
            Action::Hold => "is held".into(),
            Action::SetDeadline(to) => moved(due.ok_or("has no deadline of its own")?, to),
            Action::ShiftDeadline(by) => {
                due.map(|due| moved(due, due + by)).ok_or("has no deadline of its own")?
            }
            Action::SetPriority(_) if self.research => return Err("runs at research priority"),
            Action::SetPriority(to) => format!("has priority {to}, not {}", self.priority(task)),
            _ if on_fallback && !self.has_fallback(task) => return Err("has no fallback"),
            Action::ForceFallback if is_fallback => return Err("has fallen back already"),
            Action::ForceFallback if state == Running => "is stopped, and runs as its fallback".into(),
            Action::ForceFallback => "runs as its fallback".into(),
            Action::ForbidFallback if is_fallback && self.task(task).started().is_some() => {
                return Err("has fallen back already; `rerun --in-full` undoes that");
            }
            Action::ForbidFallback => "runs in full, even if late".into(),
            Action::AllowFallback if marks.fallback == FallbackChoice::Forbidden => "may fall back".into(),
            _ => return Err("needs no change"),
        })
    }

    fn add_downstream(&self, action: Action, chosen: &mut Chosen) {
        let graph = &self.graph;
        let (mut tasks, mut gates) = (vec![false; graph.tasks.len()], vec![false; graph.gates.len()]);
        chosen.tasks.iter().for_each(|task| tasks[task.index()] = true);
        for &step in &graph.order {
            match step {
                Step::Gate(gate) => {
                    gates[gate.index()] = match &graph[gate] {
                        Gate::Fact(Fact::Task(task, _)) => tasks[task.index()],
                        Gate::Fact(Fact::Input(input, _)) => chosen.inputs.binary_search(input).is_ok(),
                        other => other.children().iter().any(|child| gates[child.index()]),
                    }
                }
                Step::Task(task) => {
                    let mut reads = graph[task].needs.into_iter().chain(graph[task].skip_if);
                    if !tasks[task.index()] && reads.any(|gate| gates[gate.index()]) {
                        tasks[task.index()] = true;
                        if let effect @ Ok(_) = self.effect_on(task, action) {
                            chosen.tasks.push(task);
                            chosen.touches.push(self.touch(
                                graph.task_name(task),
                                self.state_name(task),
                                effect,
                            ));
                        }
                    }
                }
            }
        }
        chosen.tasks.sort_unstable();
    }

    fn has_fallback(&self, task: TaskIx) -> bool {
        let template = self.graph.template(task);
        template.is_fallback || template.fallback.is_some()
    }

    fn state_name(&self, task: TaskIx) -> &'static str {
        match (self.task(task).state, self.marks(task)) {
            (TaskState::Waiting, marks) if marks.spent => TaskState::Failed.name(),
            (TaskState::Waiting, marks) if marks.held => "held",
            (state, _) => state.name(),
        }
    }

    fn is_in(&self, task: TaskIx, wanted: &str) -> bool {
        let state = self.task(task).state;
        match wanted {
            "held" => self.marks(task).held,
            "fallback" => self.graph.template(task).is_fallback,
            "unfinished" => !state.is_final(),
            _ => wanted == state.name() || wanted == self.state_name(task),
        }
    }

    fn touch(&self, name: String, state: &'static str, effect: Result<String, &'static str>) -> Touch {
        let reach = if effect.is_ok() { Reach::Chosen } else { Reach::LeftAlone };
        Touch { cycle: self.key.time, name, state, reach, effect: effect.unwrap_or_else(str::to_owned) }
    }
}
