//! A machine of several pools, each with its own users, run apart and as a group.

mod idle_waits;
mod summary;

use std::sync::Arc;

use isotach_engine::Roaming;
use isotach_workflow::{Group, ImaginedPool, Span};

pub use summary::{GroupSummary, PoolSummary};

use crate::Job;

#[derive(Clone, Debug)]
pub struct Site {
    /// Its pools have the scenario's nodes between them, in order.
    pub group: Arc<Group>,
    /// For each job, the index of its own pool.
    pub homes: Vec<u8>,
    /// What every job declares. Without it, each stays in its own pool.
    pub roaming: Option<Arc<Roaming>>,
}

impl Site {
    /// Deals the jobs out in proportion to the pools' loads, and stretches or squeezes their submit times so that
    /// each pool is offered its load. A job's run time is taken to be that in its own pool.
    pub fn deal(group: Arc<Group>, jobs: &mut Vec<Job>) -> Site {
        let mut site = Site { group, homes: Vec::new(), roaming: None };
        let pools: Vec<ImaginedPool> = site.imagined().collect();
        let appetite = |pool: usize| f64::from(pools[pool].nodes) * pools[pool].load;
        let mut dealt = vec![0.0; pools.len()];
        jobs.retain(|job| {
            let able = (0..pools.len())
                .filter(|&pool| pools[pool].nodes >= job.request.nodes && appetite(pool) > 0.0);
            let Some(pool) =
                able.min_by(|&a, &b| (dealt[a] / appetite(a)).total_cmp(&(dealt[b] / appetite(b))))
            else {
                return false;
            };
            dealt[pool] += f64::from(job.request.nodes) * job.run.as_secs_f64();
            site.homes.push(pool as u8);
            true
        });
        if let Some((first, last)) =
            jobs.first().zip(jobs.last()).map(|(first, last)| (first.submit, last.submit))
        {
            let length_s = dealt.iter().sum::<f64>() / (0..pools.len()).map(appetite).sum::<f64>();
            let factor = length_s / (last - first).max(Span::SECOND).as_secs_f64();
            jobs.iter_mut().for_each(|job| job.submit = (job.submit - first).scaled(factor));
        }
        site
    }

    pub fn imagined(&self) -> impl Iterator<Item = ImaginedPool> {
        self.group.pools.iter().map(|pool| pool.imagined.unwrap_or(ImaginedPool { nodes: 0, load: 0.0 }))
    }

    pub(crate) fn pool_of_node(&self, node: u32) -> usize {
        let mut ends = self.imagined().scan(0, |end, pool| {
            *end += pool.nodes;
            Some(*end)
        });
        ends.position(|end| node < end).expect("every node is in a pool")
    }

    pub(crate) fn home(&self, job: usize) -> &Arc<str> {
        &self.group.pools[usize::from(self.homes[job])].name
    }

    pub(crate) fn pace(&self, job: usize, pool: u8) -> f64 {
        self.group.pace(self.home(job), &self.group.pools[usize::from(pool)].name)
    }

    pub(crate) fn copy_time(&self, from: &str, to: &str) -> Span {
        self.group.copy_time(from, to, self.roaming.as_ref().map_or(0, |roaming| roaming.size_mib))
    }
}
