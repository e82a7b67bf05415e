//! Which cycles exist: they are created as they enter the horizon, opened when due, and dropped when done with.

use std::sync::Arc;

use isotach_workflow::{Missed, Span, Time, Workflow};

use super::Engine;
use crate::{Cycle, CycleKey, Note, Phase, Record, Refusal, WorkflowId, WorkflowRecord};

/// A workflow has at most this many cycles ahead of the present, and this many tasks in them beyond the
/// first. What lies further off is reserved for as a block.
const CYCLES_AHEAD: usize = 200;
const TASKS_AHEAD: usize = 250_000;
/// The most cycles of one workflow that are held at once, however great the backlog.
const CYCLES_LIVE: usize = 1000;
const INSTANT: Span = Span::from_millis(1);

pub(super) struct Calendar {
    pub workflow: Arc<Workflow>,
    pub scheduled: bool,
    /// The earliest cycle in this state.
    pub first: Option<Time>,
    /// Every scheduled cycle up to this time has been opened or passed over.
    pub cursor: Option<Time>,
    /// Every scheduled cycle up to this time has been created.
    created: Option<Time>,
    pub stay: Option<Box<crate::Stay>>,
}

impl Calendar {
    /// The first scheduled cycle that has not been created.
    fn next(&self) -> Option<Time> {
        self.workflow.cycles.as_ref().filter(|_| self.scheduled)?.after(self.created.or(self.cursor)?)
    }

    /// Whether this cycle will be created in due course.
    pub fn will_create(&self, time: Time) -> bool {
        let begins = self.created.or(self.cursor);
        let schedule = self.workflow.cycles.as_ref().filter(|_| self.scheduled);
        schedule.is_some_and(|schedule| schedule.contains(time)) && begins.is_some_and(|begins| time > begins)
    }

    /// Cycles up to the returned time are no longer to be run.
    fn missed_until(&self, now: Time) -> Option<Time> {
        let schedule = self.workflow.cycles.as_ref()?;
        let superseded = schedule.at_or_before(now).filter(|_| self.workflow.missed == Missed::Skip);
        superseded.map(|newest| newest - INSTANT).max(self.workflow.expiry.map(|expiry| now - expiry))
    }

    fn record(&self) -> Record {
        Record::Workflow(WorkflowRecord {
            name: self.workflow.name.clone(),
            first: self.first,
            cursor: self.cursor,
            stay: self.stay.clone(),
        })
    }
}

impl Engine {
    pub fn workflow_id(&self, name: &str) -> Option<WorkflowId> {
        self.calendars
            .iter()
            .position(|own| *own.workflow.name == *name)
            .map(|index| WorkflowId(index as u32))
    }

    pub fn workflow(&self, name: &str) -> Option<&Arc<Workflow>> {
        self.workflow_id(name).map(|id| &self.calendars[id.index()].workflow)
    }

    pub(super) fn load(&mut self, workflow: Arc<Workflow>, scheduled: bool) {
        let id = self.workflow_id(&workflow.name).unwrap_or(WorkflowId(self.calendars.len() as u32));
        let (first, cursor) =
            self.calendars.get(id.index()).map_or((None, None), |old| (old.first, old.cursor));
        let stay = self.calendars.get_mut(id.index()).and_then(|old| old.stay.take());
        let calendar = Calendar { workflow, scheduled, first, cursor, created: None, stay };
        match self.calendars.get_mut(id.index()) {
            Some(old) => *old = calendar,
            None => self.calendars.push(calendar),
        }
        let workflow = self.calendars[id.index()].workflow.clone();
        for key in self.live_cycles_of(id) {
            let cycle = &self.cycles[&key];
            let is_kept = self.calendars[id.index()].will_create(key.time) && cycle.ordered;
            if !cycle.is_open() && !is_kept {
                self.drop_ahead(key);
            } else if !Arc::ptr_eq(&cycle.workflow, &workflow) {
                self.remake_cycle(key, |old| old.remade(workflow.clone(), old.cold_start));
            }
        }
        self.relink_later();
        self.calendars_due = Time::MIN;
        self.planning.invalidate();
    }

    pub(super) fn start_cycle(
        &mut self,
        name: Arc<str>,
        time: Time,
        cold_start: bool,
    ) -> Result<CycleKey, Refusal> {
        let key = CycleKey { workflow: self.workflow_id(&name).ok_or(Refusal::UnknownWorkflow(name))?, time };
        match self.cycles.get(&key).map(|cycle| (cycle.phase, cycle.cold_start)) {
            Some((Phase::Ended { .. }, _)) => return Ok(key),
            Some((Phase::Ahead, cold)) if cold || !cold_start => self.open_cycle(key),
            Some((Phase::Ahead, _)) => {
                self.make_cold_start(key);
                self.open_cycle(key);
            }
            Some((Phase::Open { .. } | Phase::Dormant, cold)) => self.reopen_cycle(key, cold_start && !cold),
            _ => {
                let calendar = &self.calendars[key.workflow.index()];
                let declared = calendar.workflow.cycles.as_ref().and_then(|schedule| schedule.start());
                let is_first =
                    declared.map_or(calendar.first.is_none_or(|first| time <= first), |start| start == time);
                self.create_cycle(key, cold_start || is_first);
                self.open_cycle(key);
            }
        }
        // Cycles that are run by hand, one after another, carry the schedule along with them.
        let calendar = &mut self.calendars[key.workflow.index()];
        let follows =
            |cursor: Time| calendar.workflow.cycles.as_ref().and_then(|own| own.after(cursor)) == Some(time);
        if !calendar.scheduled && calendar.cursor.is_none_or(follows) {
            calendar.cursor = Some(time.min(self.now));
        }
        self.save_calendar(key.workflow);
        self.calendars_due = Time::MIN;
        self.planning.invalidate();
        Ok(key)
    }

    pub(super) fn follow_calendars(&mut self) {
        if self.calendars_due > self.now {
            return;
        }
        self.calendars_due = Time::NEVER;
        let ids = (0..self.calendars.len() as u32).map(WorkflowId);
        let scheduled: Vec<WorkflowId> = ids.filter(|id| self.calendars[id.index()].scheduled).collect();
        // Every calendar begins before any cycle is linked, so that links know which cycles are to come.
        scheduled.iter().for_each(|&id| self.begin_calendar(id));
        for &id in &scheduled {
            self.pass_over_missed(id);
            self.create_ahead(id);
        }
        self.relink_if_wanted();
        scheduled.iter().for_each(|&id| self.open_due(id));
        self.planning.horizon = self.calendars.iter().filter_map(Calendar::next).min();
        self.retire_cycles();
    }

    fn begin_calendar(&mut self, id: WorkflowId) {
        let calendar = &mut self.calendars[id.index()];
        if let (None, Some(schedule)) = (calendar.cursor, &calendar.workflow.cycles) {
            calendar.cursor = Some(schedule.start().unwrap_or(self.now) - INSTANT);
            self.save_calendar(id);
        }
    }

    fn pass_over_missed(&mut self, id: WorkflowId) {
        let calendar = &self.calendars[id.index()];
        let (Some(until), Some(cursor), Some(schedule)) =
            (calendar.missed_until(self.now), calendar.cursor, &calendar.workflow.cycles)
        else {
            return;
        };
        let (Some(first), Some(last)) = (schedule.after(cursor), schedule.at_or_before(until)) else {
            return;
        };
        if first > last {
            return;
        }
        self.note(Note::CyclesMissed { workflow: calendar.workflow.name.clone(), first, last });
        // If none has ever opened, the cold start falls to a later one, so those are made afresh too.
        let never_ran = self.calendars[id.index()].first.is_none();
        for time in self.times_of(id, |cycle| {
            cycle.phase == Phase::Ahead && (never_ran && !cycle.ordered || cycle.key.time <= last)
        }) {
            self.drop_ahead(CycleKey { workflow: id, time });
        }
        let calendar = &mut self.calendars[id.index()];
        calendar.cursor = Some(last);
        calendar.created = calendar.created.filter(|&created| created > last && !never_ran);
        self.save_calendar(id);
        self.relink_later();
    }

    /// One that is stored for an operator's sake must not come back at the next start.
    fn drop_ahead(&mut self, key: CycleKey) {
        if self.cycles[&key].ordered {
            self.cycles[&key].withdrawal(self.now).into_iter().for_each(|record| self.save(|_| record));
        }
        self.drop_cycle(key);
    }

    fn create_ahead(&mut self, id: WorkflowId) {
        let now = self.now;
        let reach = self.calendars[id.index()].workflow.reach().iter().map(|&(_, reach)| reach).max();
        let range = self.planning.longest_job.scaled(1.1).max(reach.unwrap_or_default());
        let (mut live, mut ahead, mut tasks_ahead) = (0, 0, 0);
        for cycle in self.cycles_of(id).filter(|cycle| cycle.is_live() && !cycle.research) {
            live += 1;
            if cycle.key.time > now {
                (ahead, tasks_ahead) = (ahead + 1, tasks_ahead + cycle.graph.tasks.len());
            }
        }
        while let Some(time) = self.calendars[id.index()].next() {
            if live >= CYCLES_LIVE || time > now && (ahead >= CYCLES_AHEAD || tasks_ahead >= TASKS_AHEAD) {
                return;
            }
            if ahead > 0 && time > now + range {
                self.calendars_due = self.calendars_due.min(time - range);
                return;
            }
            let key = CycleKey { workflow: id, time };
            self.calendars[id.index()].created = Some(time);
            if !self.cycles.contains_key(&key) {
                let calendar = &self.calendars[id.index()];
                let declared = calendar.workflow.cycles.as_ref().and_then(|schedule| schedule.start());
                let is_first = declared == Some(time)
                    || calendar.first.is_none()
                        && self.cycles_of(id).all(|other| other.research || other.key.time > time);
                self.create_cycle(key, is_first);
                live += 1;
                if time > now {
                    (ahead, tasks_ahead) = (ahead + 1, tasks_ahead + self.cycles[&key].graph.tasks.len());
                }
            }
        }
    }

    fn open_due(&mut self, id: WorkflowId) {
        let (now, workflow) = (self.now, self.calendars[id.index()].workflow.clone());
        let mut due = self.times_of(id, |cycle| cycle.phase == Phase::Ahead && cycle.key.time <= now);
        if workflow.missed == Missed::NewestFirst {
            due.reverse();
        }
        for time in due {
            let active = || self.cycles_of(id).filter(|cycle| cycle.is_active()).count();
            if workflow.max_active.is_some_and(|most| active() >= most as usize) {
                break;
            }
            self.open_cycle(CycleKey { workflow: id, time });
        }
        let unopened = self.times_of(id, |cycle| cycle.phase == Phase::Ahead);
        let wake = unopened.iter().copied().find(|&time| time > now);
        self.calendars_due = self.calendars_due.min(wake.unwrap_or(Time::NEVER));
        let calendar = &mut self.calendars[id.index()];
        let reached =
            unopened.first().map(|&first| first - INSTANT).or(calendar.created).map(|time| time.min(now));
        let latest = reached.and_then(|time| workflow.cycles.as_ref()?.at_or_before(time));
        if latest > calendar.cursor {
            calendar.cursor = latest;
            self.save_calendar(id);
        }
    }

    /// Keeps an ended cycle while a cycle yet to be created could need it, and the last to end for `status`.
    fn retire_cycles(&mut self) {
        for id in (0..self.calendars.len() as u32).map(WorkflowId) {
            let calendar = &self.calendars[id.index()];
            let looks_back_to = |follower: &Calendar| {
                let (_, reach) =
                    follower.workflow.reach().iter().find(|(name, _)| *name == calendar.workflow.name)?;
                let time = follower.next()? - *reach;
                calendar.workflow.cycles.as_ref()?.at_or_before(time).or(Some(time))
            };
            let unreached = calendar.cursor.filter(|_| calendar.scheduled).map(|cursor| cursor + INSTANT);
            let needed_from =
                self.calendars.iter().filter_map(looks_back_to).chain(unreached).min().unwrap_or(Time::NEVER);
            let ended_at = |cycle: &Cycle| match cycle.phase {
                Phase::Ended { at, .. } => Some((at, cycle.key.time)),
                _ => None,
            };
            let last = self.cycles_of(id).filter_map(ended_at).max().map(|(_, time)| time);
            let done_with = |cycle: &Cycle| {
                let time = cycle.key.time;
                ended_at(cycle).is_some() && time < needed_from && Some(time) != last && cycle.attempts == 0
            };
            for time in self.times_of(id, done_with) {
                self.drop_cycle(CycleKey { workflow: id, time });
            }
        }
    }

    pub(super) fn cycles_of(&self, workflow: WorkflowId) -> impl Iterator<Item = &Cycle> {
        let range = CycleKey { workflow, time: Time::MIN }..CycleKey { workflow, time: Time::NEVER };
        self.cycles.range(range).map(|(_, cycle)| &**cycle)
    }

    pub(super) fn live_cycles_of(&self, workflow: WorkflowId) -> Vec<CycleKey> {
        self.cycles_of(workflow).filter(|cycle| cycle.is_live()).map(|cycle| cycle.key).collect()
    }

    fn times_of(&self, workflow: WorkflowId, chosen: impl Fn(&Cycle) -> bool) -> Vec<Time> {
        self.cycles_of(workflow).filter(|cycle| chosen(cycle)).map(|cycle| cycle.key.time).collect()
    }

    pub(super) fn save_calendar(&mut self, id: WorkflowId) {
        self.save(|engine| engine.calendars[id.index()].record());
    }

    pub(super) fn remember_if_first(&mut self, key: CycleKey) {
        let calendar = &mut self.calendars[key.workflow.index()];
        if calendar.first.is_none_or(|first| key.time < first) {
            calendar.first = Some(key.time);
            self.save_calendar(key.workflow);
        }
    }
}
