//! What questions about the future start from: the latest risks, and a snapshot to work on.

use std::sync::Arc;
use std::time::Duration;

use isotach_engine::{Risks, Snapshot};
use tokio::sync::watch;
use tokio::time::timeout;

use super::{Api, Error};

const ASSESSMENT_PATIENCE: Duration = Duration::from_secs(10);

impl Api {
    /// The latest assessment, and word of each new one.
    pub fn risks(&self) -> watch::Receiver<Arc<Risks>> {
        self.shared.risks.subscribe()
    }

    /// Returns once an assessment has seen all that has happened so far.
    pub async fn await_assessment(&self) -> Result<(), Error> {
        let revision = self.inspect(|engine, _| engine.revision()).await?;
        self.risks_once(|risks| risks.revision >= revision).await;
        Ok(())
    }

    /// Or the latest, if none such comes in time.
    pub(super) async fn risks_once(&self, is_fresh: impl Fn(&Risks) -> bool) -> Arc<Risks> {
        let mut risks = self.risks();
        timeout(ASSESSMENT_PATIENCE, risks.wait_for(|risks| is_fresh(risks))).await.ok();
        risks.borrow().clone()
    }

    /// Works on a snapshot, for one caller at a time, so that questions cannot take more than a core.
    pub(super) async fn ponder<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Snapshot) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let turn = self.shared.pondering.clone().lock_owned().await;
        let snapshot = self.snapshot().await?;
        let in_turn = move || {
            let _turn = turn;
            work(&snapshot)
        };
        tokio::task::spawn_blocking(in_turn).await?
    }
}
