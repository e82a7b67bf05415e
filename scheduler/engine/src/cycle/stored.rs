//! A cycle to records and back.

use std::sync::Arc;

use isotach_workflow::{InputIx, TaskIx, Workflow};

use super::{Cycle, InputState, Phase, TaskState};
use crate::{CycleKey, CycleRecord, InputRecord, Record, TaskRecord, WorkflowId};

impl Cycle {
    /// To show a cycle that is only in the store. `None` if its own record is not among `records`.
    pub fn from_records(workflow: Arc<Workflow>, records: &[Record]) -> Option<Cycle> {
        let mut cycle = Cycle::restore(WorkflowId(u32::MAX), workflow, records)?;
        cycle.review_all();
        Some(cycle)
    }

    /// Records of tasks and inputs that the workflow no longer has are passed over. Gates are left to
    /// [`Cycle::resume`].
    pub(crate) fn restore(id: WorkflowId, workflow: Arc<Workflow>, records: &[Record]) -> Option<Cycle> {
        let own = records.iter().find_map(|record| match record {
            Record::Cycle(cycle) => Some(cycle),
            _ => None,
        })?;
        let mut cycle = Cycle::new(CycleKey { workflow: id, time: own.time }, workflow, own.cold_start);
        cycle.set_opened(own.opened_at);
        if let Some((at, end)) = own.ended {
            cycle.phase = Phase::Ended { at, end };
        }
        cycle.restore_facts(records);
        Some(cycle)
    }

    /// An open cycle with the same facts, on the graph for a cold start or for an ordinary one.
    pub(crate) fn remade(&self, cold_start: bool) -> Cycle {
        let tried = self.tasks().filter(|(_, run)| run.tries > 0).map(|(task, _)| self.task_record(task));
        let inputs = self.inputs().map(|(input, _)| self.input_record(input));
        let mut cycle = Cycle::new(self.key, self.workflow.clone(), cold_start);
        cycle.set_opened(self.opened_at);
        cycle.restore_facts(&tried.chain(inputs).collect::<Vec<Record>>());
        cycle
    }

    /// Works out what the restored facts imply.
    pub(crate) fn resume(&mut self) {
        self.review_all();
    }

    fn restore_facts(&mut self, records: &[Record]) {
        for record in records {
            match record {
                Record::Task(task) => self.restore_task(task),
                Record::Input(input) => {
                    if let Some(index) = self.graph.find_input(&input.name) {
                        self.replace_input(index, input.state.clone());
                    }
                }
                _ => {}
            }
        }
        self.expired = self.count(TaskState::Expired) > 0;
        self.changes.clear();
    }

    fn restore_task(&mut self, record: &TaskRecord) {
        let Some(task) = self.graph.find_task(&record.name) else { return };
        let run = self.run_mut(task);
        if let Some(started) = record.started {
            run.begin(record.tries, started);
        }
        if let Some(ended) = record.ended {
            run.set_ended(ended);
        }
        run.failures = record.failures;
        run.losses = record.losses;
        self.mark(task, if record.state == TaskState::Ready { TaskState::Waiting } else { record.state });
        self.late |= record.state == TaskState::Succeeded
            && self.deadline(task).is_some_and(|due| record.ended > Some(due));

        let graph = self.graph.clone();
        let template = graph.template(task);
        for event in
            record.events.iter().filter_map(|name| template.events.iter().position(|own| own == name))
        {
            self.progress.entry(task).or_default().events.push(event as u16);
        }
        for (name, value) in &record.meters {
            if let Some(meter) = template.meters.iter().position(|own| own.name == *name) {
                let at = record.metered.or(record.started).unwrap_or_default();
                self.note_meter(task, meter as u16, *value, at);
            }
        }
    }

    pub(crate) fn record(&self) -> Record {
        Record::Cycle(CycleRecord {
            workflow: self.workflow.name.clone(),
            time: self.key.time,
            cold_start: self.cold_start,
            opened_at: self.opened_at,
            ended: match self.phase {
                Phase::Ended { at, end } => Some((at, end)),
                _ => None,
            },
        })
    }

    pub(crate) fn task_record(&self, task: TaskIx) -> Record {
        let (run, template) = (self.task(task), self.graph.template(task));
        let (events, meters) =
            self.progress.get(&task).map_or((&[][..], &[][..]), |own| (&own.events, &own.meters));
        Record::Task(TaskRecord {
            workflow: self.workflow.name.clone(),
            cycle: self.key.time,
            name: self.graph.task_name(task),
            state: run.state,
            tries: run.tries,
            failures: run.failures,
            losses: run.losses,
            started: run.started(),
            ended: run.ended(),
            events: events.iter().map(|&event| template.events[usize::from(event)].clone()).collect(),
            meters: template
                .meters
                .iter()
                .zip(meters)
                .filter_map(|(meter, report)| Some((meter.name.clone(), (*report)?.0)))
                .collect(),
            metered: meters.iter().flatten().map(|&(_, at)| at).max(),
        })
    }

    pub(crate) fn input_record(&self, input: InputIx) -> Record {
        let state = match self.input(input) {
            InputState::Awaited { .. } => InputState::Awaited { reason: None },
            decided => decided.clone(),
        };
        let name = self.graph.input_name(input);
        Record::Input(InputRecord { workflow: self.workflow.name.clone(), cycle: self.key.time, name, state })
    }
}
