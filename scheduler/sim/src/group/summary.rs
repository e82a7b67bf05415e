//! The figures by which a run on several pools is judged.

use std::sync::Arc;

use isotach_workflow::{ImaginedPool, Span};
use serde::Serialize;

use super::Site;
use super::idle_waits::{IdleWait, idle_waits};
use crate::{History, Scenario, Stretch, Summary};

#[derive(Clone, Debug, Serialize)]
pub struct GroupSummary {
    #[serde(flatten)]
    pub whole: Summary,
    /// As useful utilization, with each node counted by its speed.
    pub speed_weighted_utilization: f64,
    pub pools: Vec<PoolSummary>,
    /// Those that ran in another pool than their own.
    pub jobs_moved: usize,
    /// How often a job carried on from a checkpoint in another pool, and the most for one job.
    pub checkpoints_moved: usize,
    pub most_moves_of_a_job: usize,
    pub copies: usize,
    /// How often a job waited beside nodes that were idle for it, and how often those were being gathered
    /// for a wider job instead.
    pub idle_waits: usize,
    pub waits_for_a_wider_job: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct PoolSummary {
    pub name: Arc<str>,
    pub nodes: u32,
    pub useful_utilization: f64,
}

impl GroupSummary {
    pub fn of(scenario: &Scenario, site: &Site, history: &History) -> GroupSummary {
        let period_s = (history.end - scenario.zero).as_secs_f64().max(1.0);
        let mut busy = vec![0.0; site.group.pools.len()];
        let (mut moves, mut latest) =
            (vec![0; history.jobs.len()], vec![None::<&Stretch>; history.jobs.len()]);
        let mut ran_away = vec![false; history.jobs.len()];
        for stretch in &history.stretches {
            busy[usize::from(stretch.pool)] +=
                scenario.share(stretch.request) * stretch.useful.as_secs_f64() / period_s;
            if let Some(job) = stretch.job() {
                ran_away[job] |= stretch.pool != site.homes[job];
                let earlier = latest[job].replace(stretch);
                moves[job] +=
                    usize::from(earlier.is_some_and(|it| it.pool != stretch.pool && it.saving > Span::ZERO));
            }
        }
        let pools = || site.group.pools.iter().zip(site.imagined()).zip(&busy);
        let work: f64 = pools().map(|((pool, _), busy)| pool.speed * busy).sum();
        let power: f64 = pools().map(|((pool, imagined), _)| pool.speed * f64::from(imagined.nodes)).sum();
        let waits = idle_waits(scenario, site, history);
        let waits_for_a_wider_job = waits.iter().filter(|&&wait| wait == IdleWait::ForAWiderJob).count();
        GroupSummary {
            whole: Summary::of(scenario, history),
            speed_weighted_utilization: work / power,
            pools: pools()
                .map(|((pool, ImaginedPool { nodes, .. }), busy)| PoolSummary {
                    name: pool.name.clone(),
                    nodes,
                    useful_utilization: busy / f64::from(nodes.max(1)),
                })
                .collect(),
            jobs_moved: ran_away.iter().filter(|&&away| away).count(),
            checkpoints_moved: moves.iter().sum(),
            most_moves_of_a_job: moves.into_iter().max().unwrap_or(0),
            copies: history.copies,
            idle_waits: waits.len() - waits_for_a_wider_job,
            waits_for_a_wider_job,
        }
    }
}
