//! Deciding on fallbacks: as late as is safe, once, and never against a task that is running.

use isotach_workflow::{Fallback, Span, TaskIx, Time};

use super::Engine;
use crate::cycle::Stance;
use crate::{Cycle, CycleKey, FallbackTimes, Note, Owner, TaskKey, TaskState};

const INSTANT: Span = Span::from_millis(1);

pub(super) struct Fallbacks {
    pub due: Time,
    /// Some decision is overdue for want of needs or nodes, so any event may bring it.
    pressing: bool,
}

impl Default for Fallbacks {
    fn default() -> Fallbacks {
        Fallbacks { due: Time::NEVER, pressing: false }
    }
}

impl Engine {
    pub(super) fn review_fallbacks(&mut self) {
        if self.fallbacks.due > self.now && !self.fallbacks.pressing {
            return;
        }
        self.fallbacks = Fallbacks::default();
        // Until every node has reported, a task that seems to wait may in fact be running.
        if !self.may_launch() {
            self.fallbacks.pressing = true;
            return;
        }
        let has_any = |cycle: &Cycle| cycle.graph.tasks_with_fallbacks().next().is_some();
        let cycles =
            self.cycles.values().filter(|cycle| cycle.is_open() && has_any(cycle) && self.plan.fits(cycle));
        for key in cycles.map(|cycle| cycle.key).collect::<Vec<CycleKey>>() {
            let graph = self.cycles[&key].graph.clone();
            let taken: Vec<TaskIx> =
                graph.tasks_with_fallbacks().filter(|&task| self.review_fallback(key.task(task))).collect();
            if !taken.is_empty() {
                self.cycle_mut(key).take_fallbacks(&taken);
                self.fell_back(key, &taken);
            }
        }
        self.settle();
    }

    pub(super) fn fell_back(&mut self, key: CycleKey, tasks: &[TaskIx]) {
        for &task in tasks {
            self.note(Note::FallbackTaken { task: self.cycles[&key].task_ref(task) });
        }
        self.relist(key);
    }

    /// Returns whether to take it now.
    fn review_fallback(&mut self, key: TaskKey) -> bool {
        let (cycle, now) = (&self.cycles[&key.cycle], self.now);
        let state = cycle.task(key.task).state;
        if state.is_final() {
            return false;
        }
        let times = self.plan.fallback(key).filter(|times| now.max(times.decision) <= times.last_chance);
        let fallback =
            cycle.undecided_fallback(key.task).filter(|&fallback| self.could_ever_hold(cycle, fallback));
        let (Some(times), Some(fallback)) = (times, fallback) else {
            self.set_stance(key, Stance::Lapsed);
            self.fail_if_spent(key);
            return false;
        };
        let is_too_late = now > times.task_by;
        let stance = if is_too_late { Stance::TooLate { expected: times.expected } } else { Stance::InTime };
        let moment = if state == TaskState::Ready {
            times.decision.max(times.task_by + INSTANT)
        } else {
            times.decision
        };
        let is_due = now >= moment && state != TaskState::Running && !cycle.marks(key.task).held;
        let take = is_due && cycle.could_start(fallback) && self.has_room_for(cycle, fallback, times);
        let moments = [times.task_by + INSTANT, times.decision, times.last_chance + INSTANT];
        self.fallbacks.due = moments.into_iter().filter(|&at| at > now).fold(self.fallbacks.due, Time::min);
        self.fallbacks.pressing |= now >= times.decision && !take;
        self.set_stance(key, stance);
        take
    }

    fn set_stance(&mut self, key: TaskKey, stance: Stance) {
        if self.cycles[&key.cycle].stance(key.task) != stance {
            self.cycle_mut(key.cycle).set_stance(key.task, stance);
            self.planning.want_now();
        }
    }

    fn fail_if_spent(&mut self, key: TaskKey) {
        if self.cycles[&key.cycle].marks(key.task).spent {
            let now = self.now;
            let tolerated = self.cycle_mut(key.cycle).fail(key.task, now) == TaskState::Tolerated;
            self.note(Note::FallbackLapsed { task: self.cycles[&key.cycle].task_ref(key.task), tolerated });
        }
    }

    /// Before any node has joined, nothing is known against it.
    fn could_ever_hold(&self, cycle: &Cycle, fallback: Fallback) -> bool {
        let template = &cycle.graph[fallback.template];
        let sizes =
            self.pool_id(cycle.pool_name(template)).map(|pool| self.pools[pool.index()].occupancy.sizes());
        self.nodes.is_empty() || sizes.is_some_and(|sizes| sizes.load_of(template.request).is_some())
    }

    /// Whether nodes are free, or can be by its last chance. Otherwise the product would be late and poorer too.
    fn has_room_for(&self, cycle: &Cycle, fallback: Fallback, times: FallbackTimes) -> bool {
        let template = &cycle.graph[fallback.template];
        let Some(pool) = self.pool_id(cycle.pool_name(template)) else { return false };
        let (state, avoid) = (&self.pools[pool.index()], self.booked_within(pool, Span::ZERO));
        if state.occupancy.find(template.request, &avoid, None).is_some() {
            return true;
        }
        let mut soon = state.occupancy.clone();
        for attempt in self.attempts.values().filter(|attempt| attempt.pool == pool) {
            let tenant = state.tenants.get(&attempt.tenant_key());
            let end = match attempt.owner {
                Owner::Task(task) => self.plan.task(task).map(|slot| slot.end),
                _ => attempt.must_end,
            };
            let goes = state.vacating.contains_key(&attempt.id)
                || tenant.is_some_and(|tenant| tenant.is_evictable());
            if goes || end.is_some_and(|end| end <= times.last_chance) {
                soon.release(&attempt.nodes, attempt.request);
            }
        }
        soon.find(template.request, &avoid, None).is_some()
    }
}
