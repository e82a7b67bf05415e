//! Needs that reach into another cycle or workflow.

use std::sync::Arc;

use isotach_workflow::{Fact, InputIx, OutsideIx, TaskIx};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::Engine;
use crate::cycle::{Link, Truth};
use crate::{Cycle, CycleKey, Effect, InputState, Phase, Record, TaskState};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Source {
    Task(TaskIx),
    Input(InputIx),
}

type Followers = FxHashMap<Source, SmallVec<[(CycleKey, OutsideIx); 1]>>;

#[derive(Default)]
pub(super) struct Links {
    /// For each cycle, who waits on which of its tasks and inputs. May list links that have since moved.
    followers: FxHashMap<CycleKey, Followers>,
    recalling: FxHashSet<CycleKey>,
    /// Cycles have gone or workflows have changed, so every link needs looking at.
    unsure: bool,
}

impl Links {
    pub fn forget(&mut self, target: CycleKey) {
        self.followers.remove(&target);
    }
}

impl Engine {
    pub(super) fn link_cycle(&mut self, key: CycleKey) {
        for index in 0..self.cycles[&key].links.len() as u32 {
            self.link(key, OutsideIx(index));
        }
    }

    /// Links afresh whatever points at `target`, which has just come into memory.
    pub(super) fn relink_followers(&mut self, target: CycleKey) {
        for (key, index) in self.live_links(|link| link.target() == Some(target)) {
            self.link(key, index);
        }
    }

    pub(super) fn relink_later(&mut self) {
        self.links.unsure = true;
    }

    pub(super) fn relink_if_wanted(&mut self) {
        if std::mem::take(&mut self.links.unsure) {
            for (key, index) in self.live_links(|_| true) {
                let cycle = &self.cycles[&key];
                if cycle.truth(cycle.graph.outside_gate(index)) == Truth::Open {
                    self.link(key, index);
                }
            }
        }
    }

    pub(super) fn recalled(&mut self, key: CycleKey, records: &[Record]) {
        if !self.links.recalling.remove(&key) || self.cycles.contains_key(&key) {
            return;
        }
        let workflow = self.calendars[key.workflow.index()].workflow.clone();
        match Cycle::restore(key.workflow, workflow, records) {
            Some(mut cycle) => {
                if cycle.is_live() {
                    cycle.phase = Phase::Dormant;
                }
                self.insert_cycle(cycle);
            }
            None => {
                for (follower, index) in self.live_links(|link| link.target() == Some(key)) {
                    self.link_to_nothing(follower, index, Some(key), "that cycle never ran");
                }
            }
        }
    }

    pub(super) fn tell_followers(&mut self, target: CycleKey, source: Source) {
        let Some(followers) = self.links.followers.get(&target).and_then(|all| all.get(&source)) else {
            return;
        };
        for (key, index) in followers.clone() {
            let link = self
                .cycles
                .get(&key)
                .filter(|cycle| cycle.is_live())
                .and_then(|cycle| cycle.links.get(index.index()));
            if let Some(Link::Bound { target: own, selection, .. }) = link
                && *own == target
            {
                self.bind(key, index, target, selection.clone());
            }
        }
    }

    pub(super) fn link(&mut self, key: CycleKey, index: OutsideIx) {
        let graph = self.cycles[&key].graph.clone();
        let outside = &graph[index];
        let Some(workflow) = self.workflow_id(&outside.workflow) else {
            return self.link_to_nothing(
                key,
                index,
                None,
                &format!("workflow `{}` is not loaded", outside.workflow),
            );
        };
        let calendar = &self.calendars[workflow.index()];
        let wanted = key.time + outside.offset;
        let time = match &calendar.workflow.cycles {
            _ if !outside.at_or_before => Some(wanted),
            Some(schedule) => schedule.at_or_before(wanted),
            None => {
                self.cycles_of(workflow).map(|cycle| cycle.key.time).filter(|&time| time <= wanted).last()
            }
        };
        let Some(target) = time.map(|time| CycleKey { workflow, time }) else {
            return self.link_to_nothing(key, index, None, "there is no cycle that early");
        };
        let Some(theirs) = self.cycles.get(&target) else {
            if !calendar.will_create(target.time) && self.links.recalling.insert(target) {
                self.effects.push(Effect::Recall { cycle: target, workflow: outside.workflow.clone() });
            }
            return self.set_link(key, index, Link::Awaited(target), Truth::Open);
        };
        match theirs.graph.select(outside) {
            Ok(selection) => {
                let followers = self.links.followers.entry(target).or_default();
                for fact in &selection.facts {
                    let source = match *fact {
                        Fact::Task(task, _) => Source::Task(task),
                        Fact::Input(input, _) => Source::Input(input),
                    };
                    followers.entry(source).or_default().push((key, index));
                }
                self.bind(key, index, target, Arc::new(selection));
            }
            Err(reason) => self.break_link(key, index, Some(target), &reason),
        }
    }

    fn bind(
        &mut self,
        key: CycleKey,
        index: OutsideIx,
        target: CycleKey,
        selection: Arc<isotach_workflow::Selection>,
    ) {
        let (theirs, cycle) = (&self.cycles[&target], &self.cycles[&key]);
        let (mut met, mut never, mut held) = (0, 0, 0);
        for &fact in &selection.facts {
            match theirs.truth_of(fact) {
                Truth::Met => met += 1,
                Truth::Never => never += 1,
                Truth::Open => held += u32::from(awaits_operator(theirs, fact)),
            }
        }
        let total = selection.facts.len();
        let gate = cycle.graph.outside_gate(index);
        let (truth, stuck) = match Truth::of_quorum(selection.count, total, met, never) {
            // A need on something that the other cycle does not have drops out of its condition.
            Truth::Met
                if total == 0 && (!cycle.graph[index].wants_success() || cycle.is_alternative(gate)) =>
            {
                (Truth::Never, None)
            }
            // Skipping all that needs a missing predecessor would skip every later cycle too, and say nothing.
            Truth::Never if cycle.graph[index].wants_success() && !cycle.can_do_without(gate) => {
                (Truth::Open, Some("it was skipped, expired or failed"))
            }
            Truth::Open if theirs.phase == Phase::Dormant => (Truth::Open, Some("that cycle is unfinished")),
            Truth::Open if Truth::of_quorum(selection.count, total, met, never + held) == Truth::Never => {
                (Truth::Open, Some("it has failed"))
            }
            truth => (truth, None),
        };
        self.set_link(key, index, Link::Bound { target, selection, stuck }, truth);
    }

    /// A cold start does without an earlier cycle that does not exist.
    fn link_to_nothing(&mut self, key: CycleKey, index: OutsideIx, target: Option<CycleKey>, reason: &str) {
        let cycle = &self.cycles[&key];
        let outside = &cycle.graph[index];
        let earlier = target
            .map_or(outside.offset.millis() < 0 || outside.at_or_before, |target| target.time < key.time);
        if cycle.cold_start && earlier {
            let truth = if outside.wants_success() { Truth::Met } else { Truth::Never };
            self.set_link(key, index, Link::Waived, truth);
        } else {
            self.break_link(key, index, target, reason);
        }
    }

    fn break_link(&mut self, key: CycleKey, index: OutsideIx, target: Option<CycleKey>, reason: &str) {
        let cycle = &self.cycles[&key];
        let optional =
            !cycle.graph[index].wants_success() || cycle.can_do_without(cycle.graph.outside_gate(index));
        let truth = if optional { Truth::Never } else { Truth::Open };
        self.set_link(key, index, Link::Broken { target, reason: reason.into() }, truth);
    }

    fn set_link(&mut self, key: CycleKey, index: OutsideIx, link: Link, truth: Truth) {
        let cycle = &self.cycles[&key];
        let (gate, old) = (cycle.graph.outside_gate(index), &cycle.links[index.index()]);
        let same_binding = matches!((old, &link), (Link::Bound { selection: old, .. }, Link::Bound { selection, .. }) if Arc::ptr_eq(old, selection));
        if same_binding && old.obstacle() == link.obstacle() && cycle.truth(gate) == truth {
            return;
        }
        let cycle = self.cycle_mut(key);
        cycle.links[index.index()] = link;
        cycle.set_truth(gate, truth);
    }

    fn live_links(&self, chosen: impl Fn(&Link) -> bool) -> Vec<(CycleKey, OutsideIx)> {
        let mut found = Vec::new();
        for cycle in self.cycles.values().filter(|cycle| cycle.is_live()) {
            found.extend(
                (0..)
                    .zip(&cycle.links)
                    .filter(|(_, link)| chosen(link))
                    .map(|(index, _)| (cycle.key, OutsideIx(index))),
            );
        }
        found
    }
}

fn awaits_operator(cycle: &Cycle, fact: Fact) -> bool {
    match fact {
        Fact::Task(task, _) => cycle.task(task).state == TaskState::Failed,
        Fact::Input(input, _) => matches!(cycle.input(input), InputState::CutOff { .. }),
    }
}
