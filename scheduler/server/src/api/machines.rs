//! What has been measured of nodes and attempts.

use isotach_engine::AttemptRecord;
use isotach_proto::client::{AttemptStats, NodeHistory, Stats};

use super::{Api, Error, logs};
use crate::measures::AttemptSeries;
use crate::views;

const MOST_ATTEMPTS: usize = 100;

impl Api {
    pub async fn node_history(&self, node: String) -> Result<NodeHistory, Error> {
        let history = self.shared.measures.nodes().get(&*node).map(|series| series.history());
        match history {
            Some(history) => Ok(history),
            None if self.scene().await?.snapshot.nodes.iter().any(|known| *known.spec.name == node) => {
                Ok(NodeHistory::default())
            }
            None => Err(isotach_engine::Refusal::UnknownNode(node.into()).into()),
        }
    }

    /// Of a job's attempts, of a task's, or of the one with this id.
    pub async fn stats(&self, of: String) -> Result<Stats, Error> {
        let (caller, shared) = (self.caller().clone(), self.shared.clone());
        let measured = self.read(move |store| {
            let records = logs::find_attempts(store, &caller, &of)?;
            let with_series = |record: &AttemptRecord| {
                let running = shared.measures.attempts().get(&record.id).cloned();
                let series = running.map_or_else(|| store.stats(record.id), |series| Ok(Some(series)))?;
                Ok((record.id, view(record, &series.unwrap_or_default())))
            };
            records[records.len().saturating_sub(MOST_ATTEMPTS)..].iter().map(with_series).collect()
        });
        let mut measured: Vec<(_, AttemptStats)> = measured.await?;
        if let Some((id, stats)) =
            measured.last_mut().filter(|(_, it)| it.ended.is_none() && self.is_running())
        {
            let id = *id;
            stats.expected_memory_mib = self.inspect(move |engine, _| engine.expected_memory_mib(id)).await?;
        }
        Ok(Stats { attempts: measured.into_iter().map(|(_, stats)| stats).collect() })
    }

    /// See [`views::why::unfit_nodes`].
    pub(super) async fn unfit_nodes(&self, pool: Option<String>) -> Option<String> {
        let snapshot = self.snapshot().await.ok()?;
        views::why::unfit_nodes(&snapshot, pool.as_deref())
    }
}

fn view(record: &AttemptRecord, series: &AttemptSeries) -> AttemptStats {
    let (attempt, points, request) = (views::attempt(record), series.points(), record.request);
    AttemptStats {
        attempt: attempt.id,
        owner: attempt.owner,
        node: attempt.nodes.into_iter().next().unwrap_or_default(),
        started: attempt.started,
        ended: attempt.ended,
        asked_cores: (!request.whole).then_some(request.each.cores),
        asked_memory_mib: Some(request.each.memory_mib).filter(|&mib| mib > 0),
        mean_cores: series.mean_cores(),
        peak_memory_mib: points.iter().map(|point| point.memory_mib).max(),
        expected_memory_mib: None,
        points,
    }
}
