//! Waiting for data, and deciding at the cut-off.

use std::sync::Arc;

use isotach_workflow::{InputIx, Span, Time};

use super::{Engine, Timer};
use crate::{Cycle, CycleKey, Delivery, Effect, InputKey, InputState, Note, Reach, Refusal, Sighting, Touch};

/// A cycle that opens further than this from its time says nothing of when its data comes.
const PUNCTUAL: Span = Span::MINUTE;
const MOST_CORRECTIONS: usize = 100;

impl Engine {
    pub(super) fn watch(&mut self, key: InputKey) {
        let cycle = &self.cycles[&key.cycle];
        let declared = cycle.graph[key.input].cutoff.map(|cutoff| key.cycle.time + cutoff);
        let cutoff = cycle.was_skipped(key.input).then_some(self.now).or(declared);
        self.effects
            .push(Effect::Watch { input: cycle.input_ref(key.input), workflow: cycle.workflow.clone() });
        if let Some(cutoff) = cutoff {
            self.set_timer(cutoff, Timer::CutOff(key));
        }
    }

    pub(super) fn unwatch_all(&mut self, key: CycleKey) {
        let cycle = &self.cycles[&key];
        let awaited = cycle.inputs().filter(|(_, state)| matches!(state, InputState::Awaited { .. }));
        self.effects.extend(awaited.map(|(input, _)| Effect::Unwatch(cycle.input_key(input))));
    }

    pub(super) fn cutoff_due(&mut self, key: InputKey) {
        if self.awaiting(key).is_some() {
            self.effects.push(Effect::LastLook(key));
        }
    }

    pub(super) fn sighted(&mut self, key: InputKey, sighting: Sighting) {
        match sighting {
            Sighting::Corrected(what) => self.note_correction(key, what),
            _ if self.awaiting(key).is_none() => {}
            Sighting::Pending(reason) => self.cycle_mut(key.cycle).explain_input(key.input, reason),
            Sighting::Arrived { at } => self.accept_input(key, at, None),
            Sighting::Delivered { at, delivery } => {
                // An alternative says only that the input itself came no sooner than now.
                let at = if delivery.alternative > 0 { self.now } else { at };
                let shortfall = delivery.shortfall.clone();
                self.cycle_mut(key.cycle)
                    .amend_delivery(key.input, |own| *own = Delivery { skipped: own.skipped, ..*delivery });
                self.accept_input(key, at, shortfall);
            }
            Sighting::Absent(reason) => self.cut_input_off(key, reason),
            Sighting::Short { reason, delivery } => {
                self.cycle_mut(key.cycle)
                    .amend_delivery(key.input, |own| *own = Delivery { skipped: own.skipped, ..*delivery });
                self.cut_input_off(key, reason);
            }
        }
    }

    /// The word is stored, even for a cycle that has not opened. It never undoes a decision.
    pub(super) fn announce(
        &mut self,
        workflow: Arc<str>,
        time: Time,
        name: String,
        correction: Option<String>,
    ) -> Result<Touch, Refusal> {
        let id = self.workflow_id(&workflow).ok_or_else(|| Refusal::UnknownWorkflow(workflow.clone()))?;
        let key = CycleKey { workflow: id, time };
        let unknown =
            || Refusal::NothingNamed(format!("`{workflow}` has no cycle at {time} that is open or to come"));
        let cycle = self
            .cycle(key)
            .map(std::borrow::Cow::Borrowed)
            .or_else(|| self.as_it_would_be(key, &[]))
            .ok_or_else(unknown)?;
        let no_input =
            || Refusal::NothingNamed(format!("`{workflow}` has no input `{name}` in its cycle at {time}"));
        let input = cycle.graph.find_input(&name).ok_or_else(no_input)?;
        let (state, is_live) = (cycle.input(input).clone(), cycle.is_live());
        let is_repeat = cycle.delivery(input).is_some_and(|delivery| delivery.announced);
        let (reach, effect) = match (&state, correction) {
            (InputState::Arrived { .. }, Some(what)) => {
                self.note_correction(self.cycles[&key].input_key(input), what);
                (Reach::Chosen, "is shown as corrected; nothing is rerun")
            }
            (InputState::Arrived { .. }, None) => (Reach::LeftAlone, "has arrived already"),
            _ if !is_live => (Reach::LeftAlone, "is no longer waited for, as its cycle has ended"),
            _ if is_repeat => (Reach::LeftAlone, "was announced already"),
            _ => (Reach::Chosen, self.take_word(key, input)),
        };
        Ok(Touch { cycle: time, name, state: state.name(), reach, effect: effect.into() })
    }

    fn take_word(&mut self, key: CycleKey, input: InputIx) -> &'static str {
        self.bring_in(key, &[]);
        self.cycle_mut(key).amend_delivery(input, |own| own.announced = true);
        let cycle = &self.cycles[&key];
        match cycle.input(input) {
            InputState::CutOff { .. } => "is noted, but was cut off already",
            _ if !cycle.is_open() => "is noted for when its cycle opens",
            _ => {
                self.watch(cycle.input_key(input));
                "is announced"
            }
        }
    }

    fn accept_input(&mut self, key: InputKey, at: Time, shortfall: Option<String>) {
        let (input, at) = (self.cycles[&key.cycle].input_ref(key.input), at.min(self.now));
        self.learn_arrival(key, at);
        self.cycle_mut(key.cycle).set_input(key.input, InputState::Arrived { at });
        self.note(match shortfall {
            Some(shortfall) => Note::InputFellShort { input, shortfall },
            None => Note::InputArrived { input, at },
        });
    }

    fn cut_input_off(&mut self, key: InputKey, reason: String) {
        let (cycle, now) = (&self.cycles[&key.cycle], self.now);
        let input = cycle.input_ref(key.input);
        let proceeds = cycle.graph.input_template(key.input).proceed_on_cutoff;
        let was_skipped = cycle.was_skipped(key.input);
        let holds_cycle = !proceeds && !was_skipped && !cycle.tolerates_input(key.input);
        let reason = if was_skipped { format!("an operator skipped it, and {reason}") } else { reason };
        // It came no sooner than this, which is all that the plan needs to know.
        self.learn_arrival(key, now);
        let state = InputState::CutOff { at: now, reason: reason.clone(), holds_cycle };
        self.cycle_mut(key.cycle).set_input(key.input, state);
        self.note(Note::InputCutOff { input, reason });
    }

    /// Shows it, and reruns nothing.
    fn note_correction(&mut self, key: InputKey, what: String) {
        let Some(cycle) = self.cycle_of_input(key) else { return };
        let known = cycle.delivery(key.input).map_or(&[][..], |delivery| &delivery.corrections);
        let has_arrived = matches!(cycle.input(key.input), InputState::Arrived { .. });
        if has_arrived && !known.contains(&what) && known.len() < MOST_CORRECTIONS {
            let input = cycle.input_ref(key.input);
            self.cycle_mut(key.cycle).amend_delivery(key.input, |own| own.corrections.push(what.clone()));
            self.note(Note::InputCorrected { input, what });
        }
    }

    fn cycle_of_input(&self, key: InputKey) -> Option<&Cycle> {
        self.cycle(key.cycle).filter(|cycle| cycle.edition == key.edition)
    }

    fn awaiting(&self, key: InputKey) -> Option<&Cycle> {
        let cycle = self.cycle_of_input(key).filter(|cycle| cycle.is_open())?;
        matches!(cycle.input(key.input), InputState::Awaited { .. }).then_some(cycle)
    }

    fn learn_arrival(&mut self, key: InputKey, at: Time) {
        let (cycle, time) = (&self.cycles[&key.cycle], key.cycle.time);
        if (time..time + PUNCTUAL).contains(&cycle.opened_at) && !cycle.was_skipped(key.input) {
            let declared = &cycle.graph[key.input];
            let at = declared.cutoff.map_or(at, |cutoff| at.min(time + cutoff)).max(time);
            let delay = at - (time + declared.expected.unwrap_or_default());
            self.history.record(&cycle.arrival_subject(declared.template.index()), time.hour().into(), delay);
        }
    }
}
