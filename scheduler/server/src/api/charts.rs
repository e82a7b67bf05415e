//! The views of cycles that the portal shows: the deadlines, the list, one cycle's chart and one task.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};

use isotach_engine::{Cycle, Phase, Snapshot};
use isotach_proto::client::{
    CycleChart, CycleChartRequest, CycleList, CyclesRequest, DeadlineBoard, StatusRequest, TaskDetail,
    TaskRequest, WorkflowCycles,
};
use isotach_workflow::{Time, Workflow};

use super::checks::parse;
use super::present::Present;
use super::{Api, Error};
use crate::store::Reader;
use crate::views::{self, Baseline, Detail};

const CYCLES_OF_EACH: u32 = 4;
const CYCLES_OF_ONE: u32 = 50;
const BASELINES_KEPT: usize = 16;
/// The baseline of a larger cycle is made on the side, and shown once it is there.
const MOST_TASKS_WAITED_FOR: usize = 5000;

/// Of the cycles that were last looked at.
#[derive(Default)]
pub struct Baselines(Mutex<VecDeque<(Basis, Arc<OnceLock<Baseline>>)>>);

#[derive(Clone)]
struct Basis {
    workflow: Arc<Workflow>,
    time: Time,
    cold_start: bool,
    nodes: usize,
}

impl Api {
    pub async fn deadlines(&self) -> Result<DeadlineBoard, Error> {
        let alarms = self.open_alarms(None).await?;
        self.with_present(move |present, store| {
            Ok(DeadlineBoard {
                alarms,
                pools: present.scene.pools(),
                workflow_count: present.workflows.len() as u32,
                faults: present.all_faults(store)?,
                ..views::board(&present.scene.snapshot, &present.risks)
            })
        })
        .await
    }

    pub async fn cycles(&self, request: CyclesRequest) -> Result<CycleList, Error> {
        let before = request.before.as_deref().map_or(Ok(Time::NEVER), parse)?;
        let most = if request.workflow.is_some() { CYCLES_OF_ONE } else { CYCLES_OF_EACH };
        self.with_present(move |present, store| {
            let chosen = present.chosen_workflows(request.workflow.as_deref())?;
            let lists = chosen.iter().map(|workflow| cycles_of(&present, store, workflow, before, most));
            Ok(CycleList {
                now: present.scene.snapshot.now.to_string(),
                workflows: lists.collect::<Result<_, _>>()?,
            })
        })
        .await
    }

    pub async fn cycle_chart(&self, request: CycleChartRequest) -> Result<CycleChart, Error> {
        let shared = self.shared.clone();
        self.with_cycle(request.workflow, parse(&request.cycle)?, move |present, store, snapshot, cycle| {
            let all = cycle.graph.tasks.len() as u32;
            let part =
                request.first.zip(request.count).map(|(first, count)| first..first.saturating_add(count));
            if part.as_ref().is_some_and(|part| part.is_empty() || part.end > all) {
                return Err(Error::NotFound(format!("the cycle has {all} tasks, and no such lane")));
            }
            let (baseline, folded) =
                (shared.baselines.of(&present.scene.snapshot, cycle), StatusRequest::default());
            Ok(CycleChart {
                now: snapshot.now.to_string(),
                cycle: views::cycle(snapshot, &present.risks, cycle, &Detail::of(&folded), store)?,
                lanes: views::lanes(snapshot, cycle, part, baseline.get()),
            })
        })
        .await
    }

    pub async fn task(
        &self,
        TaskRequest { workflow, cycle, name }: TaskRequest,
    ) -> Result<TaskDetail, Error> {
        self.with_cycle(workflow, parse(&cycle)?, move |present, store, snapshot, cycle| {
            views::task_detail(snapshot, &present.risks, cycle, &name, store)?
                .ok_or_else(|| Error::NotFound(format!("this cycle has no task `{name:.200}`")))
        })
        .await
    }
}

/// The next cycle, the open ones, and `most` of those that have begun.
fn cycles_of(
    present: &Present,
    store: Reader,
    workflow: &Workflow,
    before: Time,
    most: u32,
) -> Result<WorkflowCycles, Error> {
    let stored = store.cycles_before(&workflow.name, before, most)?;
    let oldest = stored.last().filter(|_| stored.len() == most as usize).map(|record| record.time);
    let held = || present.in_memory(workflow).filter(|cycle| cycle.key.time < before);
    let next = held().find(|cycle| cycle.phase == Phase::Ahead).map(|cycle| cycle.key.time);
    let shown = held().filter(|cycle| {
        let time = cycle.key.time;
        cycle.is_open() && before == Time::NEVER
            || Some(time) == next
            || stored.iter().any(|it| it.time == time)
    });
    let mut cycles: Vec<_> = shown.map(|cycle| (cycle.key.time, views::summary(cycle))).collect();
    cycles.extend(stored.iter().map(|record| (record.time, views::stored_summary(record))));
    // The sort is stable, so of two for one time it is the one in memory that stays.
    cycles.sort_by_key(|&(time, _)| Reverse(time));
    cycles.dedup_by_key(|&mut (time, _)| time);
    Ok(WorkflowCycles {
        workflow: workflow.name.to_string(),
        cycles: cycles.into_iter().map(|(_, cycle)| cycle).collect(),
        older: oldest.map(|time| time.to_string()),
    })
}

impl Baselines {
    fn of(&self, snapshot: &Snapshot, cycle: &Cycle) -> Arc<OnceLock<Baseline>> {
        let (time, cold_start, nodes) = (cycle.key.time, cycle.cold_start, snapshot.nodes.clone());
        let basis = Basis { workflow: cycle.workflow.clone(), time, cold_start, nodes: nodes.len() };
        let mut kept = self.0.lock().unwrap();
        if let Some((_, known)) = kept.iter().find(|(own, _)| *own == basis) {
            return known.clone();
        }
        let (baseline, workflow) = (Arc::<OnceLock<Baseline>>::default(), cycle.workflow.clone());
        kept.truncate(BASELINES_KEPT - 1);
        kept.push_front((basis, baseline.clone()));
        drop(kept);

        let wanted = baseline.clone();
        let make = move || _ = wanted.set(Baseline::of(&workflow, time, cold_start, &nodes));
        if cycle.graph.tasks.len() <= MOST_TASKS_WAITED_FOR {
            make();
        } else {
            tokio::task::spawn_blocking(make);
        }
        baseline
    }
}

impl PartialEq for Basis {
    fn eq(&self, other: &Basis) -> bool {
        Arc::ptr_eq(&self.workflow, &other.workflow)
            && (self.time, self.cold_start, self.nodes) == (other.time, other.cold_start, other.nodes)
    }
}
