//! Workflows that have a backup pool: keeping their restart files there, and switching their cycles over and back.

use std::sync::Arc;

use super::{MoveNews, Standby};
use crate::cycle::Abroad;
use crate::{
    Action, Away, Cargo, Copied, Cycle, CycleKey, Engine, Leg, Order, Place, Reach, Stay, Switch, WorkflowId,
};

impl Engine {
    pub(super) fn review_stays(&mut self) {
        for id in (0..self.calendars.len() as u32).map(WorkflowId) {
            if let Some(standby) = self.standby(id) {
                // From now on the cycles that end are counted.
                self.stay_of(id);
                self.review_stay(id, standby);
            } else if self.calendars[id.index()].stay.as_mut().and_then(|stay| stay.switch.take()).is_some() {
                // A reload has taken its backup away, so the cycles that wait for the switch must go on here.
                self.save_calendar(id);
                self.relist_cycles_of(id);
            }
        }
    }

    fn review_stay(&mut self, id: WorkflowId, standby: Standby) {
        let (stay, cargo) = (&standby.stay, Cargo::Workflow(standby.workflow.clone()));
        let for_loss = Switch { after: None, copies_first: false, for_loss: true };
        let switch = if standby.switches_for_loss() { Some(for_loss) } else { stay.switch };
        let is_awaited =
            |cycle: &Cycle| cycle.is_open() && switch.is_some_and(|it| Some(cycle.key.time) <= it.after);
        if let Some(switch) = switch.filter(|_| !self.cycles_of(id).any(is_awaited))
            && !(switch.copies_first && standby.is_behind)
        {
            // Files that are being put in place must not land on those that the cycles then write.
            let is_landing = stay.ferry.trip.as_ref().is_some_and(|trip| trip.leg == Leg::Receive);
            if !is_landing && !self.is_receiving(&cargo) {
                self.abandon_trip(&cargo);
                self.switch_over(id, &standby, switch);
            }
        } else if standby.is_behind
            && standby.can_copy
            && stay.ferry.trip.is_none()
            && (standby.here_is_up && standby.there_is_up || switch.is_some())
            && self.may_retry(&cargo)
        {
            self.stay_of(id).sending = stay.cycles_ended;
            let label = self.new_label();
            self.begin_trip(&cargo, standby.here, standby.there, label);
            self.wake_for_retry(&cargo);
        }
    }

    fn switch_over(&mut self, id: WorkflowId, standby: &Standby, switch: Switch) {
        let (now, name) = (self.now, &standby.workflow);
        let stay = self.stay_of(id);
        let (at, primary) = (standby.there.clone(), standby.here.pool.clone());
        stay.away =
            stay.away.is_none().then_some(Away { at, primary, since: now, for_loss: switch.for_loss });
        stay.copied = Some(Copied { to: standby.here.clone(), cycles_ended: stay.cycles_ended, at: now });
        (stay.switch, stay.ferry) = (None, Default::default());
        self.save_calendar(id);

        // What they have written is on the other file system.
        let touches = if standby.shares_files {
            Vec::new()
        } else {
            self.operate(&start_over(name)).unwrap_or_default()
        };
        self.planning.sizes_changed();
        for key in self.live_cycles_of(id) {
            self.remake_cycle(key, |old| old.remade(old.workflow.clone(), old.cold_start));
        }
        self.settle();
        let tasks_rerun = touches.iter().filter(|touch| touch.reach == Reach::Chosen).count();
        let (to, lost) = (standby.there.pool.clone(), switch.for_loss.then(|| standby.here.pool.clone()));
        self.tell_of_move(Cargo::Workflow(name.clone()), MoveNews::Switched { to, lost, tasks_rerun });
    }

    pub(super) fn restart_files_arrived(&mut self, name: &Arc<str>, to: Place) {
        let (at, Some(stay)) = (self.now, self.stay_mut(name)) else { return };
        stay.copied = Some(Copied { to, cycles_ended: stay.sending, at });
        self.save_cargo(&Cargo::Workflow(name.clone()));
    }

    /// Cycles are not kept waiting for a copy that may never work.
    pub(super) fn restart_files_failed(&mut self, name: &Arc<str>, to: Arc<str>) {
        let Some(id) = self.workflow_id(name) else { return };
        if self.stay_of(id).switch.take_if(|switch| switch.copies_first).is_some() {
            self.relist_cycles_of(id);
            self.tell_of_move(Cargo::Workflow(name.clone()), MoveNews::SwitchFailed { to });
        }
    }

    /// Its restart files are now owed to the other pool.
    pub(in crate::engine) fn count_ended_cycle(&mut self, key: CycleKey) {
        if let Some(stay) = &mut self.calendars[key.workflow.index()].stay {
            stay.cycles_ended += 1;
            self.save_calendar(key.workflow);
        }
    }

    pub(in crate::engine) fn restore_stay(&mut self, id: WorkflowId, stay: Option<Box<Stay>>) {
        let calendar = &mut self.calendars[id.index()];
        if stay.as_ref().is_some_and(|stay| stay.ferry.trip.is_some()) {
            self.moves.travellers.insert(Cargo::Workflow(calendar.workflow.name.clone()));
        }
        calendar.stay = stay;
    }

    /// Where the workflow's cycles run, unless that is where its file says.
    pub(in crate::engine) fn abroad(&self, id: WorkflowId) -> Option<Arc<Abroad>> {
        let away = self.calendars[id.index()].stay.as_ref()?.away.as_ref()?;
        let pace = self.settings.group.pace(&away.primary, &away.at.pool);
        Some(Arc::new(Abroad { at: away.at.clone(), pace }))
    }

    pub(in crate::engine) fn waits_for_switch(&self, key: CycleKey) -> bool {
        self.calendars[key.workflow.index()].stay.as_ref().is_some_and(|stay| stay.holds(key.time))
    }

    pub(super) fn relist_cycles_of(&mut self, id: WorkflowId) {
        self.live_cycles_of(id).into_iter().for_each(|key| self.relist(key));
    }

    pub(super) fn stay_of(&mut self, id: WorkflowId) -> &mut Stay {
        self.calendars[id.index()].stay.get_or_insert_default()
    }

    pub(super) fn stay_mut(&mut self, name: &str) -> Option<&mut Stay> {
        let id = self.workflow_id(name)?;
        self.calendars[id.index()].stay.as_deref_mut()
    }
}

/// Runs again all that has run in the open cycles. As with any rerun, a task waits for its old attempt to go.
pub(super) fn start_over(workflow: &Arc<str>) -> Order {
    Order {
        action: Action::Rerun { downstream: false, in_full: false },
        workflow: workflow.clone(),
        cycles: Vec::new(),
        patterns: Vec::new(),
        states: ["running", "back-off", "succeeded", "failed", "tolerated"].map(String::from).into(),
        as_previewed: None,
    }
}
