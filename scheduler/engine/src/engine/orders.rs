//! Operators' orders: which cycles they reach, what they would do, and doing it.

use std::borrow::Cow;

use isotach_workflow::{OutsideIx, Time};

use super::Engine;
use crate::cycle::{Chosen, Truth};
use crate::order::NamePattern;
use crate::{
    Action, AttemptId, Cycle, CycleKey, Effect, Order, Owner, Phase, Reach, Record, Refusal, StopReason,
    Touch,
};

/// What an order comes to in one cycle.
struct Target<'a> {
    key: CycleKey,
    stored: &'a [Record],
    chosen: Chosen,
}

impl Engine {
    /// What the order would touch, were it given now.
    pub fn preview(&self, now: Time, order: &Order) -> Result<Vec<Touch>, Refusal> {
        Ok(self.targets(now, order)?.into_iter().flat_map(|target| target.chosen.touches).collect())
    }

    pub(super) fn operate(&mut self, order: &Order) -> Result<Vec<Touch>, Refusal> {
        self.settle();
        let targets = self.targets(self.now, order)?;
        let touches: Vec<Touch> =
            targets.iter().flat_map(|target| target.chosen.touches.iter().cloned()).collect();
        if order.as_previewed.is_some_and(|digest| digest != Touch::digest(&touches)) {
            return Err(Refusal::ChangedSincePreview);
        }
        let changes =
            |target: &&Target| target.chosen.touches.iter().any(|touch| touch.reach == Reach::Chosen);
        for (nth, Target { key, stored, chosen }) in targets.iter().filter(changes).enumerate() {
            match order.action {
                Action::Start { cold } => drop(self.start_cycle(order.workflow.clone(), key.time, cold)?),
                Action::Backfill { cold } => self.backfill(*key, stored, cold && nth == 0),
                Action::ColdStart => {
                    self.bring_in(*key, stored);
                    self.make_cold_start(*key);
                }
                action => {
                    self.bring_in(*key, stored);
                    self.carry_out(*key, action, chosen);
                }
            }
        }
        self.calendars_due = Time::MIN;
        self.planning.invalidate();
        Ok(touches)
    }

    fn targets<'a>(&self, now: Time, order: &'a Order) -> Result<Vec<Target<'a>>, Refusal> {
        let name = &order.workflow;
        let workflow = self.workflow_id(name).ok_or_else(|| Refusal::UnknownWorkflow(name.clone()))?;
        if let Some(state) = order.states.iter().find(|state| !Order::STATES.contains(&state.as_str())) {
            return Err(Refusal::Invalid(format!(
                "`{state}` is not a state; they are {}",
                Order::STATES.join(", ")
            )));
        }
        let patterns: Result<Vec<_>, _> =
            order.patterns.iter().map(|text| NamePattern::parse(text)).collect();
        let (patterns, mut used) = (patterns.map_err(Refusal::Invalid)?, vec![false; order.patterns.len()]);
        let mut cycles: Vec<(Time, &[Record])> =
            order.cycles.iter().map(|(time, stored)| (*time, &stored[..])).collect();
        if cycles.is_empty() {
            let open = self.cycles_of(workflow).filter(|cycle| cycle.is_open());
            cycles.extend(open.map(|cycle| (cycle.key.time, &[][..])));
        }
        if cycles.is_empty() {
            return Err(Refusal::NothingNamed(format!(
                "`{name}` has no open cycle: say which cycle you mean"
            )));
        }
        let mut targets = Vec::new();
        for (time, stored) in cycles {
            let key = CycleKey { workflow, time };
            let chosen = if order.action.is_on_whole_cycles() {
                Chosen {
                    touches: vec![self.touch_of_cycle(now, order.action, key, stored)],
                    ..Chosen::default()
                }
            } else if let Some(cycle) = self.as_it_would_be(key, stored) {
                let mut chosen = cycle.choose(order.action, &patterns, &order.states, &mut used);
                if !chosen.is_empty() {
                    chosen.touches.extend(cycle.knock_on(order.action, &chosen, now));
                }
                chosen
            } else {
                continue;
            };
            targets.push(Target { key, stored, chosen });
        }
        let kind = if order.action == Action::Satisfy { "input" } else { "task" };
        match used.iter().position(|used| !used) {
            _ if targets.is_empty() => {
                Err(Refusal::NothingNamed(format!("no such cycle of `{name}` has run or is scheduled")))
            }
            Some(nth) => {
                Err(Refusal::NothingNamed(format!("no {kind} of `{name}` matches `{}`", order.patterns[nth])))
            }
            None => Ok(targets),
        }
    }

    /// The cycle on today's definition, wherever it is kept. [`Engine::bring_in`] gives the same indices.
    pub(super) fn as_it_would_be(&self, key: CycleKey, stored: &[Record]) -> Option<Cow<'_, Cycle>> {
        let calendar = &self.calendars[key.workflow.index()];
        let workflow = calendar.workflow.clone();
        let mut cycle = match self.cycle(key) {
            Some(cycle) if cycle.is_live() => return Some(Cow::Borrowed(cycle)),
            Some(cycle) => cycle.remade(workflow, cycle.cold_start),
            None => match Cycle::restore(key.workflow, workflow.clone(), stored) {
                Some(cycle) => cycle,
                None => calendar.will_create(key.time).then(|| Cycle::new(key, workflow, false))?,
            },
        };
        cycle.resume();
        Some(Cow::Owned(cycle))
    }

    /// Makes the cycle live, and sees that it will be found after a restart.
    pub(super) fn bring_in(&mut self, key: CycleKey, stored: &[Record]) {
        let (workflow, now) = (self.calendars[key.workflow.index()].workflow.clone(), self.now);
        if !self.cycles.contains_key(&key) {
            let mut cycle = Cycle::restore(key.workflow, workflow.clone(), stored)
                .unwrap_or_else(|| Cycle::new(key, workflow.clone(), false));
            if cycle.is_open() {
                cycle.phase = Phase::Dormant;
            }
            self.insert_cycle(cycle);
        }
        if !self.cycles[&key].is_live() {
            self.remake_cycle(key, |old| {
                let mut cycle = old.remade(workflow.clone(), old.cold_start);
                cycle.reopen(now);
                cycle
            });
            self.note_opening(key);
        }
        self.cycle_mut(key).ordered = true;
        self.save(|engine| engine.cycles[&key].record());
    }

    fn carry_out(&mut self, key: CycleKey, action: Action, chosen: &Chosen) {
        let is_chosen = |owner: &Owner| matches!(owner, Owner::Task(task) if task.cycle == key && chosen.tasks.binary_search(&task.task).is_ok());
        let live =
            self.attempts.values().filter(|attempt| attempt.ended.is_none() && is_chosen(&attempt.owner));
        for id in live.map(|attempt| attempt.id).collect::<Vec<AttemptId>>() {
            match action {
                Action::Kill => self.stop(id, StopReason::Cancelled),
                // The next attempt waits until this one's processes are confirmed gone.
                Action::Rerun { .. } | Action::ForceFallback => self.supersede(id),
                _ => {}
            }
        }
        if matches!(action, Action::Rerun { .. }) {
            self.health.excuse(key);
        }
        // A need on another cycle may have been written off only because nothing waited for it any more.
        let cycle = &self.cycles[&key];
        let (graph, now) = (cycle.graph.clone(), self.now);
        let links = (0..cycle.links.len() as u32).map(OutsideIx);
        let written_off: Vec<_> =
            links.filter(|&link| cycle.truth(graph.outside_gate(link)) == Truth::Never).collect();
        let cycle = self.cycle_mut(key);
        written_off.iter().for_each(|&link| cycle.set_truth(graph.outside_gate(link), Truth::Open));
        cycle.obey(action, chosen, now);
        let is_amended = !std::sync::Arc::ptr_eq(&graph, &cycle.graph);
        written_off.into_iter().for_each(|link| self.link(key, link));

        for &input in &chosen.inputs {
            let input = self.cycles[&key].input_key(input);
            match action {
                Action::Satisfy => self.effects.push(Effect::Unwatch(input)),
                Action::Skip => self.cutoff_due(input),
                _ => self.watch(input),
            }
        }
        match action {
            Action::ForceFallback => self.fell_back(key, &chosen.tasks),
            _ if is_amended => self.relist(key),
            _ => {}
        }
        self.fallbacks.due = now;
    }

    fn backfill(&mut self, key: CycleKey, stored: &[Record], cold: bool) {
        let (workflow, now) = (self.calendars[key.workflow.index()].workflow.clone(), self.now);
        let declared = workflow.cycles.as_ref().and_then(|schedule| schedule.start());
        if !self.cycles.contains_key(&key) {
            let mut cycle = Cycle::restore(key.workflow, workflow.clone(), stored)
                .unwrap_or_else(|| Cycle::new(key, workflow.clone(), declared == Some(key.time)));
            cycle.phase = Phase::Dormant;
            self.insert_cycle(cycle);
        }
        self.remake_cycle(key, |old| {
            let mut cycle = old.remade(workflow.clone(), old.cold_start || cold);
            cycle.reopen(now);
            cycle.begin_as_research();
            cycle
        });
        self.save(|engine| engine.cycles[&key].record());
        self.note_opening(key);
    }

    fn touch_of_cycle(&self, now: Time, action: Action, key: CycleKey, stored: &[Record]) -> Touch {
        let cycle = self.as_it_would_be(key, stored);
        let state = match cycle.as_ref().map(|cycle| cycle.phase) {
            None => "never ran",
            Some(Phase::Ahead) => "ahead",
            Some(Phase::Ended { .. }) => "ended",
            Some(_) => "open",
        };
        let is_needed = || {
            let mut operational = self.cycles.values().filter(|other| other.is_live() && !other.research);
            operational.any(|other| other.links.iter().any(|link| link.target() == Some(key)))
        };
        let effect = match (action, state) {
            (Action::Backfill { .. }, "ahead" | "open") => Err("is not over"),
            (Action::Backfill { .. }, _) if key.time > now => Err("is not in the past"),
            (Action::Backfill { .. }, "ended") if is_needed() => Err("is needed by an operational cycle"),
            (Action::Backfill { .. }, "ended") => Ok("runs again, at research priority"),
            (Action::Backfill { .. }, _) => Ok("runs at research priority"),
            (_, "ended") => Err("has ended; `rerun` runs it again"),
            (Action::Start { .. }, "open") => Err("is open already"),
            (Action::Start { cold: true }, _) => Ok("opens now, as a cold start"),
            (Action::Start { .. }, _) => Ok("opens now"),
            (_, "never ran") => Err("is not scheduled; `start --cold-start` opens it"),
            _ if cycle.is_some_and(|cycle| cycle.cold_start) => Err("is a cold start already"),
            _ => Ok("becomes a cold start"),
        };
        let reach = if effect.is_ok() { Reach::Chosen } else { Reach::LeftAlone };
        Touch {
            cycle: key.time,
            name: String::new(),
            state,
            reach,
            effect: effect.unwrap_or_else(|why| why).to_owned(),
        }
    }
}
