//! Switching a workflow between its pools, and explaining where work runs.

use std::sync::Arc;

use isotach_engine::{Command, JobId, Roaming, Standby, SwitchOrder};
use isotach_proto::client::{self, Explanation, SwitchRequest, SwitchResult};

use super::{Api, Error};
use crate::views;

impl Api {
    pub async fn switch(&self, request: SwitchRequest) -> Result<SwitchResult, Error> {
        if request.dry_run {
            self.changes_nothing();
        }
        let order =
            SwitchOrder { workflow: request.workflow.into(), back: request.back, at_once: request.now };
        let previewed = order.clone();
        let steps = self.inspect(move |engine, now| engine.preview_switch(now, &previewed)).await??;
        if !request.dry_run {
            let what = words(&order);
            self.because(&request.reason).command(Command::Switch(order)).await?;
            self.tell_of(&what, &request.reason);
        }
        Ok(SwitchResult { steps, applied: !request.dry_run })
    }

    /// How the pools compare for a job that the caller may see.
    pub(super) async fn destinations(&self, job: JobId) -> Result<Vec<client::Destination>, Error> {
        if !self.is_running() {
            return Ok(Vec::new());
        }
        let rows = self.inspect(move |engine, now| engine.destinations(now, job)).await?;
        Ok(rows.iter().map(views::moves::destination).collect())
    }

    /// Adds how each workflow that `of` or `explanations` names stands between its pools.
    pub(super) async fn add_standbys(
        &self,
        of: &str,
        explanations: &mut Vec<Explanation>,
    ) -> Result<(), Error> {
        let mut standbys = self.inspect(|engine, _| engine.standbys()).await?;
        standbys.retain(|standby| {
            let mut names = explanations.iter().map(|it| &*it.subject).chain([of]);
            standby.is_notable()
                && (of.is_empty() || names.any(|it| it.split('/').next() == Some(&standby.workflow)))
        });
        explanations.extend(standbys.iter().map(|standby: &Standby| Explanation {
            subject: standby.workflow.to_string(),
            text: format!("{standby}."),
            remedy: standby.trouble().map(|trouble| trouble.remedy),
            ..Explanation::default()
        }));
        Ok(())
    }
}

pub(super) fn roaming(asked: client::Roaming) -> Arc<Roaming> {
    let pools = asked.pools.into_iter().map(Into::into).collect();
    Arc::new(Roaming { files: asked.files, size_mib: asked.size_mib, pools })
}

/// For the audit log.
pub(super) fn words(order: &SwitchOrder) -> String {
    let (to, when) =
        (if order.back { "primary" } else { "backup" }, if order.at_once { ", at once" } else { "" });
    format!("switch {} to its {to} pool{when}", order.workflow)
}
