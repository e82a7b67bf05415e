//! Reads the risk of each deadline every five minutes of its last two hours. The engine is not disturbed.

use std::collections::BTreeMap;
use std::iter::Peekable;

use isotach_engine::{CycleKey, Engine, Risks, TaskKey, assess_until};
use isotach_workflow::{Span, TaskIx, Time};

use crate::{Reading, Scenario, cycles_between};

const FIRST_READING: Span = Span::from_secs(120 * 60);
const INTERVAL: Span = Span::from_secs(5 * 60);
/// Deadlines that lie seconds apart would each call for an assessment of their own. One serves for this long.
const SERVES_FOR: Span = Span::MINUTE;

pub(super) struct RiskReader<'a> {
    scenario: &'a Scenario,
    /// For each workflow, the cycles whose deadlines are not yet in `due`.
    cycles: Vec<Peekable<Box<dyn Iterator<Item = Time> + 'a>>>,
    /// By the time of the next reading, with the deadline.
    due: BTreeMap<(Time, TaskKey), Time>,
    latest: Option<Risks>,
}

impl<'a> RiskReader<'a> {
    pub fn new(scenario: &'a Scenario) -> RiskReader<'a> {
        let end = scenario.period.map_or(Time::NEVER, |period| scenario.zero + period - Span::from_millis(1));
        let cycles = scenario.workflows.iter().map(|workflow| {
            (Box::new(cycles_between(workflow, scenario.zero, end)) as Box<dyn Iterator<Item = Time>>)
                .peekable()
        });
        RiskReader { scenario, cycles: cycles.collect(), due: BTreeMap::new(), latest: None }
    }

    /// Takes the readings that fall before `next`, until when the engine stays as it is.
    pub fn read_until(&mut self, next: Time, engine: &Engine, readings: &mut Vec<Reading>) {
        self.list_deadlines(next, engine);
        while let Some((&(at, task), &deadline)) =
            self.due.first_key_value().filter(|((at, _), _)| *at < next)
        {
            if self.latest.as_ref().is_none_or(|latest| at - latest.made >= SERVES_FOR) {
                let served = self.due.keys().take_while(|(other, _)| *other < at + SERVES_FOR);
                let until = served.map(|(_, task)| task.cycle.time).fold(at, Time::max);
                self.latest = Some(assess_until(&engine.snapshot(at), until));
            }
            self.due.pop_first();
            if at + INTERVAL < deadline {
                self.due.insert((at + INTERVAL, task), deadline);
            }
            let risk = self.latest.as_ref().and_then(|latest| latest.get(task));
            readings.extend(risk.filter(|_| !has_ended(engine, task)).map(|risk| Reading {
                task: risk.task.clone(),
                at,
                deadline,
                chance_late: risk.chance_late,
                late_by_means: risk.end_by_means.is_none_or(|end| end > deadline),
            }));
        }
    }

    fn list_deadlines(&mut self, next: Time, engine: &Engine) {
        for (workflow, cycles) in self.scenario.workflows.iter().zip(&mut self.cycles) {
            while let Some(time) = cycles.next_if(|&time| time - FIRST_READING < next + SERVES_FOR) {
                let id = engine.workflow_id(&workflow.name).expect("every workflow was loaded");
                let key = CycleKey { workflow: id, time };
                let graph =
                    engine.cycle(key).map_or_else(|| workflow.graph(time, false), |own| own.graph.clone());
                for (task, declared) in (0..).map(TaskIx).zip(&graph.tasks) {
                    let Some(deadline) = declared.deadline.map(|offset| time + offset) else { continue };
                    let times =
                        std::iter::successors(Some(deadline - FIRST_READING), |&at| Some(at + INTERVAL));
                    let first = times.take_while(|&at| at < deadline).find(|&at| at >= self.scenario.zero);
                    self.due.extend(first.map(|at| ((at, key.task(task)), deadline)));
                }
            }
        }
    }
}

/// Since the assessment that is being read.
fn has_ended(engine: &Engine, task: TaskKey) -> bool {
    engine.cycle(task.cycle).is_some_and(|cycle| !cycle.task(task.task).state.is_owed())
}
