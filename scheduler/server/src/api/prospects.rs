//! Expected starts and gaps. Callers share one reckoning, so that asking often takes little from the engine.

use std::sync::Arc;
use std::time::Instant;

use isotach_engine::Prospects;
use isotach_proto::client::{Gap, GapList};
use isotach_workflow::{Span, Time};

use super::{Api, Error};
use crate::clock::wall_time;

/// A reckoning stands for so many times as long as it took.
const REST: u32 = 10;

/// The latest, and until when it stands.
#[derive(Default)]
pub struct Reckoning(tokio::sync::Mutex<Option<(Arc<Prospects>, Instant)>>);

impl Api {
    pub(super) async fn prospects(&self) -> Result<Arc<Prospects>, Error> {
        let mut latest = self.shared.reckoning.0.lock().await;
        if let Some((prospects, _)) = latest.as_ref().filter(|(_, until)| Instant::now() < *until) {
            return Ok(prospects.clone());
        }
        let (queues, copying) = self.inspect(|engine, now| timed(|| engine.queues(now))).await?;
        let reckoned = tokio::task::spawn_blocking(|| timed(|| Arc::new(queues.prospects())));
        let (prospects, reckoning) = reckoned.await?;
        *latest = Some((prospects.clone(), Instant::now() + (copying + reckoning) * REST));
        Ok(prospects)
    }

    pub async fn gaps(&self) -> Result<GapList, Error> {
        let (prospects, longest) =
            (self.prospects().await?, self.inspect(|it, _| it.offer().max_job_time).await?);
        let earliest_end = wall_time() + self.shared.jobs.map_or(Span::ZERO, |site| site.grace);
        let mut gaps: Vec<Gap> = Vec::new();
        for gap in tokio::task::spawn_blocking(move || prospects.gaps()).await? {
            let limit = (gap.until.unwrap_or(Time::NEVER) - earliest_end).min(longest);
            let time_limit_s = limit.as_secs_f64().floor();
            let shorter =
                gaps.last().filter(|last| *last.pool == *gap.pool).map_or(0.0, |last| last.time_limit_s);
            if time_limit_s > shorter {
                let (nodes, cores) =
                    if gap.request.whole { (gap.request.nodes, 0) } else { (0, gap.request.each.cores) };
                let until = gap.until.map(|until| until.to_string());
                gaps.push(Gap { pool: gap.pool.to_string(), nodes, cores, until, time_limit_s });
            }
        }
        Ok(GapList { gaps })
    }
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, std::time::Duration) {
    let began = Instant::now();
    (work(), began.elapsed())
}
