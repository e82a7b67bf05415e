//! An operator's order to switch a workflow: whether it can be given, and what it would do.

use std::sync::Arc;

use isotach_workflow::Time;

use super::Standby;
use super::backups::start_over;
use crate::{Cycle, Engine, Reach, Refusal, Switch, TaskRun, TaskState, WorkflowId};

#[derive(Clone, Debug)]
pub struct SwitchOrder {
    pub workflow: Arc<str>,
    /// To its primary pool.
    pub back: bool,
    /// Open cycles start again there, and do not end where they are.
    pub at_once: bool,
}

impl Engine {
    /// What the order would do, a sentence for each step.
    pub fn preview_switch(&self, now: Time, order: &SwitchOrder) -> Result<Vec<String>, Refusal> {
        let (id, standby, switch) = self.plan_switch(order)?;
        let (name, here, there) = (&order.workflow, &standby.here.pool, &standby.there.pool);
        let Some(switch) = switch else {
            return Ok(vec![format!("{name} stays on {here}, and its switch is called off")]);
        };
        let mut steps = Vec::new();
        let mut unfit = None;
        for cycle in self.cycles_of(id).filter(|cycle| cycle.is_live()) {
            let sizes = self.pool_id(Some(there)).map(|pool| self.pools[pool.index()].occupancy.sizes());
            let fits = |request| sizes.is_some_and(|sizes| sizes.load_of(request).is_some());
            unfit = unfit.or(cycle.graph.templates.iter().find(|template| !fits(template.request)));
            if cycle.is_open() && Some(cycle.key.time) <= switch.after {
                steps.push(format!(
                    "{name}/{} ends on {here} first; later cycles wait",
                    cycle.key.time.compact()
                ));
            }
        }
        if switch.copies_first && (standby.is_behind || switch.after.is_some()) {
            steps.push(format!(
                "the restart files are copied to {there}; if that fails, {name} stays on {here}"
            ));
        } else if standby.is_behind {
            steps.push(format!("WARNING: {}, so cycles there may fail", standby.state_of_files()));
        } else {
            steps.push(standby.state_of_files());
        }
        if standby.shares_files {
            steps.push(format!("tasks that run on {here} end there"));
        } else if switch.after.is_none() {
            for touch in self.preview(now, &start_over(name)).unwrap_or_default() {
                if touch.reach == Reach::Chosen {
                    steps.push(format!(
                        "{name}/{}/{} {} on {there}",
                        touch.cycle.compact(),
                        touch.name,
                        touch.effect
                    ));
                }
            }
        }
        steps.extend(
            unfit.map(|task| format!("WARNING: {} needs {}, more than {there} has", task.name, task.request)),
        );
        steps.push(format!("{name} then runs on {there}"));
        Ok(steps)
    }

    pub(in crate::engine) fn order_switch(&mut self, order: &SwitchOrder) -> Result<(), Refusal> {
        self.settle();
        let (id, _, switch) = self.plan_switch(order)?;
        let (now, stay) = (self.now, self.stay_of(id));
        stay.switch = switch;
        stay.ferry.setback.iter_mut().for_each(|setback| setback.retry_at = now);
        self.save_calendar(id);
        self.relist_cycles_of(id);
        Ok(())
    }

    /// Without a switch, the order calls off the one that is under way.
    fn plan_switch(&self, order: &SwitchOrder) -> Result<(WorkflowId, Standby, Option<Switch>), Refusal> {
        let name = &order.workflow;
        let id = self.workflow_id(name).ok_or_else(|| Refusal::UnknownWorkflow(name.clone()))?;
        let refuse = |why: String| Err(Refusal::Impossible(why));
        let Some(standby) = self.standby(id) else {
            return refuse(format!("`{name}` names no backup pool: add `backup: POOL` to its file"));
        };
        let (here, there) = (&standby.here.pool, &standby.there.pool);
        if order.back == standby.stay.away.is_none() {
            return match standby.stay.switch {
                Some(_) => Ok((id, standby, None)),
                None => refuse(format!("`{name}` runs on {here} already")),
            };
        }
        if !standby.there_is_up {
            return refuse(format!("no node of {there} is up"));
        }
        let could_copy = standby.can_copy && standby.here_is_up;
        let has_begun = |cycle: &Cycle| {
            let is_under_way = |(_, run): (_, &TaskRun)| run.tries > 0 && run.state != TaskState::Waiting;
            cycle.is_open() && cycle.tasks().any(is_under_way)
        };
        let after = self.cycles_of(id).filter(|cycle| has_begun(cycle)).map(|cycle| cycle.key.time).max();
        let after = after.filter(|_| !order.at_once && !standby.shares_files);
        let copies_first =
            standby.needs_files && (!order.at_once || could_copy && standby.stay.ferry.setback.is_none());
        if after.is_some() && !standby.here_is_up {
            return refuse(format!(
                "no node of {here} is up to end the open cycles: add --now to start them again on {there}"
            ));
        }
        if copies_first && !could_copy && (standby.is_behind || after.is_some()) {
            return refuse(format!(
                "{}, and cannot be copied: add --now to go without",
                standby.state_of_files()
            ));
        }
        Ok((id, standby, Some(Switch { after, copies_first, for_loss: false })))
    }
}
