//! What every view of cycles starts from: those in memory, and those that only the store has.

use std::cmp::Reverse;
use std::sync::Arc;

use isotach_engine::{Cycle, Phase, Risks, Snapshot};
use isotach_workflow::{Time, Workflow, counted};

use super::past::PastCycles;
use super::{Api, Error};
use crate::clock::wall_time;
use crate::driver::engine_of;
use crate::store::Reader;
use crate::views::Scene;

/// A scheduler's workflows and present state.
pub(super) struct Present {
    pub scene: Scene,
    pub risks: Arc<Risks>,
    pub workflows: Vec<Arc<Workflow>>,
    store_failure: Option<String>,
    /// What else is wrong with the scheduler.
    faults: Vec<String>,
    pub running: bool,
    past: Arc<PastCycles>,
    /// How many jobs wait and run, if the engine holds them all. The store would have to count them.
    pub job_counts: Option<(u64, u64)>,
}

impl Api {
    /// Shows `view` the workflows and cycles that a status would.
    pub(super) async fn with_cycles<T: Send + 'static>(
        &self,
        workflow: Option<String>,
        time: Option<Time>,
        view: impl FnOnce(Reader, &[&Arc<Workflow>], Vec<&Cycle>) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.with_present(move |present, store| {
            let workflows = present.chosen_workflows(workflow.as_deref())?;
            let past =
                workflows.iter().map(|it| present.past(store, it, time)).collect::<Result<Vec<_>, _>>()?;
            let chosen = workflows
                .iter()
                .zip(&past)
                .flat_map(|(it, past)| present.chosen_cycles(it, time, past.as_ref()));
            view(store, &workflows, chosen.map(|(_, cycle)| cycle).collect())
        })
        .await
    }

    /// Shows `view` one cycle, from memory or from the store, with the snapshot that holds it.
    pub(super) async fn with_cycle<T: Send + 'static>(
        &self,
        workflow: String,
        time: Time,
        view: impl FnOnce(&Present, Reader, &Snapshot, &Cycle) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.with_present(move |present, store| {
            let workflow = present.chosen_workflows(Some(&workflow))?[0];
            let past = present.past(store, workflow, Some(time))?;
            let found = present.chosen_cycles(workflow, Some(time), past.as_ref()).pop();
            let (snapshot, cycle) = found.ok_or_else(|| no_cycle(time))?;
            view(&present, store, snapshot, cycle)
        })
        .await
    }

    /// What is wrong with the scheduler itself, apart from [`Api::store_failure`].
    pub(crate) async fn other_faults(&self) -> Result<Vec<String>, Error> {
        self.with_present(|present, store| present.other_faults(store)).await
    }

    /// Runs `read` on a thread that may block.
    pub(super) async fn with_present<T: Send + 'static>(
        &self,
        read: impl FnOnce(Present, Reader) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        if !self.is_running() {
            return self.read(move |store| read(Present::stored(store)?, store)).await;
        }
        let (scene, counts) =
            self.inspect(|engine, now| (Scene::of(engine, now), engine.job_counts())).await?;
        let job_counts = self.shared.jobs.map(|_| counts);
        let risks = self.risks().borrow().clone();
        let catalog = self.shared.catalog().clone();
        let store_failure = self.store_failure().borrow().clone();
        let damage = self.shared.damage.get().cloned();
        let faults = damage
            .into_iter()
            .chain(catalog.alarms())
            .chain(self.missing_secrets(&catalog.workflows))
            .collect();
        let (workflows, past) = (catalog.workflows, self.shared.past.clone());
        let present =
            Present { scene, risks, workflows, store_failure, faults, running: true, past, job_counts };
        self.read(move |store| read(present, store)).await
    }
}

impl Present {
    fn stored(store: Reader) -> Result<Present, Error> {
        let (mut workflows, mut records) = (Vec::new(), store.standing_records()?);
        let mut faults = Vec::new();
        for (name, path) in store.workflow_files()? {
            let from_file = || Workflow::load(&path).ok().map(|loaded| Arc::new(loaded.workflow));
            match crate::catalog::last_run(store, &name)?.or_else(from_file) {
                Some(workflow) if *workflow.name == name => workflows.push(workflow),
                _ => faults
                    .push(format!("{name} cannot be shown, as it no longer loads from {}", path.display())),
            }
            for cycle in store.live_cycles(&name, Time::NEVER)? {
                records.extend(store.cycle_records(&name, cycle)?);
            }
        }
        let now = wall_time();
        Ok(Present {
            scene: Scene::of(&engine_of(&workflows, records, now)?, now),
            risks: Arc::default(),
            workflows,
            store_failure: None,
            faults,
            running: false,
            past: Arc::default(),
            job_counts: None,
        })
    }

    /// All that is wrong with the scheduler itself.
    pub fn all_faults(&self, store: Reader) -> Result<Vec<String>, Error> {
        Ok(self.store_failure.iter().cloned().chain(self.other_faults(store)?).collect())
    }

    fn other_faults(&self, store: Reader) -> Result<Vec<String>, Error> {
        let mut faults = self.faults.clone();
        if self.scene.snapshot.recovering {
            let text = "the host crashed or the state was restored, so nothing starts until every known node has reported or been fenced";
            faults.push(text.into());
        }
        for (name, _) in store.workflow_files()? {
            if self.running && self.workflows.iter().all(|workflow| *workflow.name != name) {
                let unfinished = store.live_cycles(&name, Time::NEVER)?.len();
                let text =
                    format!("{name} is not loaded, and has {}", counted(unfinished, "unfinished cycle"));
                faults.extend((unfinished > 0).then_some(text));
            }
        }
        Ok(faults)
    }

    pub fn chosen_workflows(&self, name: Option<&str>) -> Result<Vec<&Arc<Workflow>>, Error> {
        let chosen: Vec<_> =
            self.workflows.iter().filter(|it| name.is_none_or(|name| *it.name == *name)).collect();
        match name {
            Some(name) if chosen.is_empty() => Err(crate::catalog::unknown(&self.workflows, name)),
            _ => Ok(chosen),
        }
    }

    pub fn in_memory<'a>(&'a self, workflow: &'a Workflow) -> impl Iterator<Item = &'a Cycle> {
        self.scene
            .snapshot
            .cycles
            .iter()
            .map(|cycle| &**cycle)
            .filter(|cycle| cycle.workflow.name == workflow.name)
    }

    /// The cycle at `time`, or else the last that ended, if only the store has it.
    pub fn past(
        &self,
        store: Reader,
        workflow: &Arc<Workflow>,
        time: Option<Time>,
    ) -> Result<Option<Snapshot>, Error> {
        let time = if time.is_some() { time } else { store.last_ended_cycle(&workflow.name)? };
        let Some(time) = time.filter(|&time| self.in_memory(workflow).all(|cycle| cycle.key.time != time))
        else {
            return Ok(None);
        };
        self.past.of(store, workflow, time, self.scene.snapshot.now).map(Some)
    }

    /// Those that matter most come first.
    pub fn chosen_cycles<'a>(
        &'a self,
        workflow: &'a Workflow,
        time: Option<Time>,
        past: Option<&'a Snapshot>,
    ) -> Vec<(&'a Snapshot, &'a Cycle)> {
        let stored = past.into_iter().flat_map(|past| past.cycles.iter().map(move |cycle| (past, &**cycle)));
        let mut cycles: Vec<_> =
            self.in_memory(workflow).map(|cycle| (&self.scene.snapshot, cycle)).chain(stored).collect();
        let times = |wanted: fn(Phase) -> bool| {
            cycles.iter().filter(move |it| wanted(it.1.phase)).map(|it| it.1.key.time)
        };
        let next = times(|phase| phase == Phase::Ahead).min();
        let last = times(|phase| matches!(phase, Phase::Ended { .. })).max();
        cycles.retain(|(_, cycle)| match time {
            Some(time) => cycle.key.time == time,
            None => cycle.is_open() || [next, last].contains(&Some(cycle.key.time)),
        });
        // Of a long backlog: what is stalled, what is at work, and then the newest.
        cycles.sort_by_key(|(_, it)| {
            (!it.is_stalled(), it.count(isotach_engine::TaskState::Running) == 0, Reverse(it.key.time))
        });
        cycles
    }
}

pub fn no_cycle(time: Time) -> Error {
    Error::NotFound(format!("no cycle at {time} has run or is planned"))
}
