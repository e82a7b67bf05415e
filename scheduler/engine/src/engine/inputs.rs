//! Waiting for data, and deciding at the cut-off.

use isotach_workflow::{Span, Time};

use super::{Engine, Timer};
use crate::{Cycle, CycleKey, Effect, InputKey, InputState, Note, Sighting};

/// A cycle that opens further than this from its time says nothing of when its data comes.
const PUNCTUAL: Span = Span::MINUTE;

impl Engine {
    pub(super) fn watch(&mut self, key: InputKey) {
        let cycle = &self.cycles[&key.cycle];
        let cutoff = cycle.graph[key.input].cutoff;
        self.effects
            .push(Effect::Watch { input: cycle.input_ref(key.input), workflow: cycle.workflow.clone() });
        if let Some(cutoff) = cutoff {
            self.set_timer(key.cycle.time + cutoff, Timer::CutOff(key));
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
        let Some(cycle) = self.awaiting(key) else { return };
        let (input, now) = (cycle.input_ref(key.input), self.now);
        match sighting {
            Sighting::Pending(reason) => self.cycle_mut(key.cycle).explain_input(key.input, reason),
            Sighting::Arrived { at } => {
                let at = at.min(now);
                self.learn_arrival(key, at);
                self.cycle_mut(key.cycle).set_input(key.input, InputState::Arrived { at });
                self.note(Note::InputArrived { input, at });
            }
            Sighting::Absent(reason) => {
                let proceeds = cycle.graph.input_template(key.input).proceed_on_cutoff;
                let holds_cycle = !proceeds && !cycle.tolerates_input(key.input);
                // It came no sooner than this, which is all that the plan needs to know.
                self.learn_arrival(key, now);
                let state = InputState::CutOff { at: now, reason: reason.clone(), holds_cycle };
                self.cycle_mut(key.cycle).set_input(key.input, state);
                self.note(Note::InputCutOff { input, reason });
            }
        }
    }

    fn awaiting(&self, key: InputKey) -> Option<&Cycle> {
        let cycle = self.cycle(key.cycle).filter(|cycle| cycle.is_open() && cycle.edition == key.edition)?;
        matches!(cycle.input(key.input), InputState::Awaited { .. }).then_some(cycle)
    }

    fn learn_arrival(&mut self, key: InputKey, at: Time) {
        let (cycle, time) = (&self.cycles[&key.cycle], key.cycle.time);
        if (time..time + PUNCTUAL).contains(&cycle.opened_at) {
            let declared = &cycle.graph[key.input];
            let at = declared.cutoff.map_or(at, |cutoff| at.min(time + cutoff)).max(time);
            let delay = at - (time + declared.expected.unwrap_or_default());
            self.history.record(&cycle.arrival_subject(declared.template.index()), time.hour().into(), delay);
        }
    }
}
