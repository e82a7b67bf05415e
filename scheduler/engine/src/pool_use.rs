//! What a pool's cores are doing and are planned to do, for readers.

use isotach_workflow::Time;

use crate::pool::Standing;
use crate::{Engine, PoolId, Snapshot};

/// In cores.
#[derive(Clone, Debug, Default)]
pub struct PoolUse {
    pub nodes: u32,
    pub cores: u64,
    /// On nodes that take work.
    pub usable: u64,
    pub operations: u64,
    pub tenancies: Vec<Tenancy>,
}

/// What a job, or a task at research priority, holds.
#[derive(Clone, Copy, Debug)]
pub struct Tenancy {
    pub cores: u64,
    pub on_loan: bool,
    pub likely_end: Time,
}

impl Engine {
    /// By [`PoolId`]. It costs a pass over the nodes and the running attempts.
    pub fn pool_use(&self, now: Time) -> Vec<PoolUse> {
        let mut uses = vec![PoolUse::default(); self.pools.len()];
        for node in self.nodes.iter() {
            uses[node.pool.index()].nodes += 1;
            uses[node.pool.index()].cores += u64::from(node.spec.capacity.cores);
        }
        for attempt in self.attempts() {
            let load = self.pools[attempt.pool.index()].load_on(&attempt.nodes, attempt.request);
            uses[attempt.pool.index()].operations += load.cores as u64;
        }
        for (own, pool) in uses.iter_mut().zip(&self.pools) {
            own.usable = pool.occupancy.sizes().usable_load().cores as u64;
            for (&(must_end, _), tenant) in &pool.tenants {
                let cores = tenant.load.cores as u64;
                own.operations = own.operations.saturating_sub(cores);
                own.tenancies.push(Tenancy {
                    cores,
                    on_loan: matches!(tenant.standing, Standing::OnLoan | Standing::Leaving),
                    likely_end: if tenant.forecast.0 > now { tenant.forecast.0 } else { must_end },
                });
            }
        }
        uses
    }

    /// What the latest plan keeps in each pool, without the cost of a snapshot.
    pub fn latest_plan(&self) -> std::sync::Arc<crate::Plan> {
        self.plan.clone()
    }

    /// By [`PoolId`].
    pub fn pool_names(&self) -> Vec<std::sync::Arc<str>> {
        self.pool_names.to_vec()
    }
}

impl Snapshot {
    /// The time of the first scheduled cycle that is not planned yet.
    pub fn planned_until(&self) -> Time {
        self.horizon.unwrap_or(Time::NEVER)
    }

    /// Tells `each` the pool, start, end and cores of every planned task of the cycles before `until`.
    pub fn planned_tasks(&self, until: Time, mut each: impl FnMut(PoolId, Time, Time, u64)) {
        for cycle in self.cycles.iter().filter(|it| it.is_live() && !it.research && it.key.time < until) {
            for template in &cycle.graph.templates {
                let Some(pool) = self.pool_id(cycle.pool_name(template)) else { continue };
                let Some(load) = self.sizes[pool.index()].load_of(template.request) else { continue };
                let tasks = template.tasks.clone().map(isotach_workflow::TaskIx);
                let unfinished = tasks.filter(|&task| !cycle.task(task).state.is_final());
                for slot in unfinished.filter_map(|task| self.plan.task(cycle.key.task(task))) {
                    each(pool, slot.start, slot.end, load.cores as u64);
                }
            }
        }
    }
}
