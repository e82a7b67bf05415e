//! Which needs hold. Each gate counts its decided children, so a change costs only the edges that it touches.

use isotach_workflow::{Fact, Gate, GateIx, InputIx, InputSignal, Signal, Step, TaskIx};

use super::{Change, Cycle, InputState, TaskState};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Truth {
    /// Also what hangs on a failure that an operator may yet put right.
    #[default]
    Open,
    Met,
    Never,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct GateState {
    pub truth: Truth,
    /// Of a `Patient` gate: its task's latest safe start has come.
    impatient: bool,
    pub met: u32,
    pub never: u32,
}

impl Truth {
    /// Of a condition that needs `count` of `total` children.
    pub fn of_quorum(count: u32, total: usize, met: u32, never: u32) -> Truth {
        Truth::when(met >= count, total as u32 - never < count)
    }

    fn when(met: bool, too_late: bool) -> Truth {
        match (met, too_late) {
            (true, _) => Truth::Met,
            (false, true) => Truth::Never,
            (false, false) => Truth::Open,
        }
    }
}

impl Cycle {
    #[inline]
    pub(crate) fn gate(&self, gate: GateIx) -> GateState {
        self.gates[gate.index()]
    }

    #[inline]
    pub(crate) fn truth(&self, gate: GateIx) -> Truth {
        self.gates[gate.index()].truth
    }

    pub(crate) fn truth_of(&self, fact: Fact) -> Truth {
        match fact {
            Fact::Task(task, signal) => self.truth_of_task(task, signal),
            Fact::Input(input, signal) => self.truth_of_input(input, signal),
        }
    }

    fn truth_of_task(&self, task: TaskIx, signal: Signal) -> Truth {
        let run = self.task(task);
        let state = run.state;
        let over = state.is_final() && state != TaskState::Failed;
        match signal {
            Signal::Succeeded => Truth::when(state == TaskState::Succeeded, over),
            Signal::Started => Truth::when(run.started().is_some() || state == TaskState::Succeeded, over),
            Signal::Failed => Truth::when(matches!(state, TaskState::Failed | TaskState::Tolerated), over),
            Signal::Skipped => Truth::when(state == TaskState::Skipped, over || run.started().is_some()),
            Signal::Ended => Truth::when(state.is_final(), false),
            Signal::Event(event) => Truth::when(self.event(task, event), over),
            Signal::Meter { meter, at_least } => {
                if self.graph.is_beyond_fallback(Fact::Task(task, signal)) {
                    return Truth::Never;
                }
                // Not even 0 is reached before it is reported: the output of step 0 may not be written yet.
                let reported = state == TaskState::Succeeded || self.meter_report(task, meter).is_some();
                Truth::when(reported && self.meter(task, meter) >= at_least, over)
            }
        }
    }

    fn truth_of_input(&self, input: InputIx, signal: InputSignal) -> Truth {
        match (self.input(input), signal) {
            (InputState::Awaited { .. }, _) => Truth::Open,
            (InputState::Arrived { .. }, InputSignal::Missing) => Truth::Never,
            (InputState::Arrived { .. }, _) | (InputState::CutOff { .. }, InputSignal::Missing) => Truth::Met,
            (InputState::CutOff { holds_cycle, .. }, _) => {
                let proceeds = self.graph.input_template(input).proceed_on_cutoff;
                Truth::when(proceeds && signal == InputSignal::Settled, !holds_cycle)
            }
        }
    }

    /// Lets a `Patient` gate go with the members that it has.
    pub(crate) fn stop_waiting(&mut self, gate: GateIx) {
        self.gates[gate.index()].impatient = true;
        self.propagate(vec![Step::Gate(gate)]);
    }

    /// Sets a gate that looks outside the cycle.
    pub(crate) fn set_truth(&mut self, gate: GateIx, truth: Truth) {
        let mut pending = Vec::new();
        self.switch(gate, truth, &mut pending);
        self.propagate(pending);
    }

    pub(super) fn refresh_task(&mut self, task: TaskIx) {
        let mut pending = Vec::new();
        self.switch_facts(task, &mut pending);
        if self.task(task).state == TaskState::Waiting {
            pending.push(Step::Task(task));
        }
        self.propagate(pending);
    }

    pub(super) fn review_task(&mut self, task: TaskIx) {
        self.propagate(vec![Step::Task(task)]);
    }

    pub(super) fn refresh_input(&mut self, input: InputIx) {
        self.propagate(self.graph.input_gates(input).iter().copied().map(Step::Gate).collect());
    }

    /// Works out every gate and waiting task afresh.
    pub(super) fn review_all(&mut self) {
        let graph = self.graph.clone();
        let mut pending = Vec::new();
        for &step in &graph.order {
            self.review(step, &mut pending);
            // The order reaches every reader later anyway.
            pending.clear();
        }
    }

    /// Gates settle before any task is looked at, so that no task acts on a passing state.
    fn propagate(&mut self, mut pending: Vec<Step>) {
        let mut tasks = Vec::new();
        loop {
            match pending.pop() {
                Some(Step::Task(task)) => tasks.push(task),
                Some(gate) => self.review(gate, &mut pending),
                None => match tasks.pop() {
                    Some(task) => self.review(Step::Task(task), &mut pending),
                    None => return,
                },
            }
        }
    }

    fn review(&mut self, step: Step, pending: &mut Vec<Step>) {
        match step {
            Step::Gate(gate) => {
                let truth = self.evaluate(gate);
                self.switch(gate, truth, pending);
            }
            Step::Task(task) => {
                let state = self.task(task).state;
                if self.is_open() && matches!(state, TaskState::Waiting | TaskState::Ready) {
                    let due = self.due_state(task);
                    if due != state {
                        self.mark(task, due);
                    }
                    if due == TaskState::Skipped {
                        self.switch_facts(task, pending);
                    }
                }
            }
        }
    }

    /// A task waits while its `skip_if` is open, so that the outcome does not depend on timing.
    fn due_state(&self, task: TaskIx) -> TaskState {
        let needs = self.graph[task].needs.map_or(Truth::Met, |gate| self.truth(gate));
        let skip = self.graph[task].skip_if.map_or(Truth::Never, |gate| self.truth(gate));
        let marks = self.marks(task);
        match (needs, skip) {
            _ if marks.held => TaskState::Waiting,
            _ if marks.triggered => TaskState::Ready,
            (_, Truth::Met) => TaskState::Skipped,
            _ if marks.spent || self.stands_by(task) => TaskState::Waiting,
            (Truth::Never, _) => TaskState::Skipped,
            (Truth::Met, Truth::Never) => TaskState::Ready,
            _ => TaskState::Waiting,
        }
    }

    fn evaluate(&mut self, gate: GateIx) -> Truth {
        let state = self.gate(gate);
        match &self.graph[gate] {
            Gate::Fact(fact) => self.truth_of(*fact),
            Gate::Outside(_) => state.truth,
            Gate::Wait(wait) => match wait.holds_from(self.key.time) {
                Some(at) => Truth::when(at <= self.clock, false),
                None => Truth::Never,
            },
            Gate::AtLeast { count, of } => Truth::of_quorum(*count, of.len(), state.met, state.never),
            Gate::Patient { quorum, .. } => {
                let members = self.gate(*quorum);
                let undecided = match &self.graph[*quorum] {
                    Gate::AtLeast { of, .. } => of.len() as u32 - members.met - members.never,
                    _ => 0,
                };
                if members.truth == Truth::Met && undecided > 0 && !state.impatient {
                    self.changes.push(Change::Quorum(gate));
                    return Truth::Open;
                }
                members.truth
            }
        }
    }

    fn switch_facts(&mut self, task: TaskIx, pending: &mut Vec<Step>) {
        let graph = self.graph.clone();
        for &gate in graph.task_gates(task) {
            self.review(Step::Gate(gate), pending);
        }
    }

    fn switch(&mut self, gate: GateIx, truth: Truth, pending: &mut Vec<Step>) {
        let was = std::mem::replace(&mut self.gates[gate.index()].truth, truth);
        if was == truth {
            return;
        }
        for &reader in self.graph.readers(gate) {
            pending.push(reader);
            let Step::Gate(parent) = reader else { continue };
            let counts = &mut self.gates[parent.index()];
            counts.met = counts.met + u32::from(truth == Truth::Met) - u32::from(was == Truth::Met);
            counts.never = counts.never + u32::from(truth == Truth::Never) - u32::from(was == Truth::Never);
            // A quorum's last member changes nothing for the quorum, but ends the wait of those behind it.
            if matches!(&self.graph[parent], Gate::AtLeast { of, .. } if counts.met + counts.never == of.len() as u32)
            {
                let patient = |step: &&Step| matches!(step, Step::Gate(gate) if matches!(self.graph[*gate], Gate::Patient { .. }));
                pending.extend(self.graph.readers(parent).iter().filter(patient));
                pending.push(reader);
            }
        }
    }
}
