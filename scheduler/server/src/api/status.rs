//! The overview of a scheduler.

use std::sync::Arc;

use isotach_proto::client::{self, Overview, StatusPart, StatusRequest};
use isotach_workflow::Workflow;

use super::checks::parse;
use super::present::{Present, no_cycle};
use super::{Api, Error};
use crate::store::Reader;
use crate::views::{self, Detail, Parts};

impl Api {
    pub async fn status(&self, request: StatusRequest) -> Result<Overview, Error> {
        self.overview(request, None).await
    }

    /// Hands the tasks to `send` as they are put into words, and returns all else.
    pub(crate) async fn status_in_parts(
        &self,
        request: StatusRequest,
        send: impl Fn(StatusPart) + Send + 'static,
    ) -> Result<Overview, Error> {
        self.overview(request, Some(Box::new(send))).await
    }

    async fn overview(&self, request: StatusRequest, parts: Option<Parts>) -> Result<Overview, Error> {
        let open_alarms = self.open_alarms(request.workflow.as_deref()).await?;
        let overview =
            self.with_present(move |present, store| present.overview(store, &request, parts)).await?;
        Ok(Overview { open_alarms, ..overview })
    }
}

impl Present {
    fn overview(
        self,
        store: Reader,
        request: &StatusRequest,
        parts: Option<Parts>,
    ) -> Result<Overview, Error> {
        let (detail, time) =
            (Detail::of(request).in_parts(parts), request.cycle.as_deref().map(parse).transpose()?);
        let workflows = self.chosen_workflows(request.workflow.as_deref())?;
        let (mut cycles, mut cycles_omitted) = (Vec::new(), 0);
        for workflow in &workflows {
            let past = self.past(store, workflow, time)?;
            let mut chosen = self.chosen_cycles(workflow, time, past.as_ref());
            cycles_omitted += chosen.len().saturating_sub(detail.limit) as u32;
            chosen.truncate(detail.limit);
            chosen.sort_by_key(|(_, cycle)| cycle.key.time);
            for (snapshot, cycle) in chosen {
                cycles.extend(views::cycle(snapshot, &self.risks, cycle, &detail, store)?);
            }
        }
        match (&request.task, time) {
            (Some(task), _) if cycles.is_empty() => {
                return Err(Error::NotFound(format!("no task or group `{task}` is in the cycles chosen")));
            }
            (_, Some(time)) if cycles.is_empty() => {
                return Err(no_cycle(time));
            }
            _ => {}
        }

        let (jobs_waiting, jobs_running) = self.job_counts.map_or_else(|| store.job_counts(), Ok)?;
        let describe = |workflow: &&Arc<Workflow>| client::Workflow {
            name: workflow.name.to_string(),
            file: workflow.path.display().to_string(),
            priority: workflow.priority,
            backup: self
                .scene
                .snapshot
                .standbys
                .iter()
                .find(|it| it.workflow == workflow.name)
                .filter(|_| self.running)
                .map(ToString::to_string),
        };
        Ok(Overview {
            now: self.scene.snapshot.now.to_string(),
            running: self.running,
            workflows: workflows.iter().map(describe).collect(),
            cycles,
            cycles_omitted,
            reservations: views::reservations(&self.scene.snapshot),
            pools: self.scene.pools(),
            nodes_out: self.scene.nodes_out(detail.limit),
            jobs_waiting,
            jobs_running,
            alarms: self.all_faults(store)?,
            open_alarms: Vec::new(),
        })
    }
}
