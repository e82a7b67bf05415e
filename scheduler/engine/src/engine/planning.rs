//! When a new plan is wanted, and what happens when it comes.

use std::sync::Arc;

use isotach_workflow::{Gate, Graph, Span, Time};

use super::Engine;
use crate::cycle::Truth;
use crate::pool::{Standing, Tenant};
use crate::{Eviction, Plan, PoolId, Snapshot, TaskKey};

pub(crate) struct Planning {
    pub(super) due: Time,
    serial: u64,
    epoch: u64,
    sizes_version: u64,
    /// The longest that any job so far could hold its nodes.
    pub(super) longest_job: Span,
    /// The time of the first scheduled cycle that has not been created.
    pub(super) horizon: Option<Time>,
    tasks_share_nodes: bool,
    /// Ready tasks of cycles that no plan has seen.
    pub(super) unplanned: Vec<TaskKey>,
}

impl Default for Planning {
    fn default() -> Planning {
        Planning {
            due: Time::MIN,
            serial: 0,
            epoch: 1,
            sizes_version: 1,
            longest_job: Span::ZERO,
            horizon: None,
            tasks_share_nodes: false,
            unplanned: Vec::new(),
        }
    }
}

impl Planning {
    pub fn want_by(&mut self, time: Time) {
        self.due = self.due.min(time);
    }

    pub fn want_now(&mut self) {
        self.due = Time::MIN;
    }

    /// Holds jobs back until there is a plan that knows of a new need.
    pub fn invalidate(&mut self) {
        self.epoch += 1;
        self.want_now();
    }

    pub fn sizes_changed(&mut self) {
        self.sizes_version += 1;
        self.invalidate();
    }

    pub fn note_graph(&mut self, graph: &Graph) {
        if !self.tasks_share_nodes && graph.templates.iter().any(|template| !template.request.whole) {
            self.tasks_share_nodes = true;
            self.sizes_changed();
        }
    }

    pub fn covers_all(&self, plan: &Plan) -> bool {
        plan.epoch == self.epoch
    }
}

impl Engine {
    /// Whether the latest plan is out of date. Ask after every `decide`.
    pub fn wants_plan(&self) -> bool {
        self.planning.due <= self.now
    }

    /// Whether work may be waiting for the next plan. If not, that has only the progress of tasks to take in.
    pub fn awaits_plan(&self) -> bool {
        self.planning.due == Time::MIN || self.plan.holds_back()
    }

    /// Rises with every change to a cycle, and with every plan.
    pub fn revision(&self) -> u64 {
        self.versions + self.plan.serial
    }

    /// Rises with whatever a plan or an assessment must not overlook, such as a new cycle.
    pub fn epoch(&self) -> u64 {
        self.planning.epoch
    }

    /// The snapshot to make the wanted plan from.
    pub fn snapshot_for_plan(&mut self, now: Time) -> Snapshot {
        self.planning.due = Time::NEVER;
        self.planning.serial += 1;
        self.snapshot(now)
    }

    pub fn snapshot(&self, now: Time) -> Snapshot {
        let unevictable =
            |tenant: &Tenant| tenant.eviction == Eviction::None && tenant.standing == Standing::Secure;
        let booked_load = |(pool, nodes): &(PoolId, crate::NodeSet)| {
            let sizes = self.pools[pool.index()].occupancy.sizes();
            (*pool, sizes.load_of_nodes(&nodes.intersection(sizes.usable())))
        };
        Snapshot {
            now,
            cycles: self.cycles.values().cloned().collect(),
            nodes: self.nodes.clone(),
            bookings: self.bookings.clone(),
            plan: self.plan.clone(),
            standbys: self.standbys(),
            recovering: self.recovering,
            serial: self.planning.serial,
            epoch: self.planning.epoch,
            revision: self.revision(),
            pool_names: self.pool_names.clone(),
            sizes: self.pools.iter().map(|pool| pool.occupancy.sizes().clone()).collect(),
            sizes_version: self.planning.sizes_version,
            unevictable: self.pools.iter().map(|pool| pool.tenancies(now, unevictable)).collect(),
            unreserved: self.unreserved_pools(),
            booked: self.booked.iter().map(booked_load).collect(),
            full_limits: self.limits.full().collect(),
            holdings: self.holdings.clone(),
            unheard: self.unheard(),
            protection: self.settings.policy.protection,
            horizon: self.planning.horizon,
            longest_job: self.planning.longest_job,
            longest_grace: self
                .pools
                .iter()
                .filter_map(|pool| pool.longest_grace())
                .max()
                .unwrap_or_default(),
            tasks_share_nodes: self.planning.tasks_share_nodes,
        }
    }

    pub(super) fn accept_plan(&mut self, plan: Arc<Plan>) {
        if plan.serial <= self.plan.serial {
            return;
        }
        let reordered = plan.is_reordered() || self.plan.is_reordered();
        self.plan = plan;
        self.planning.want_by(self.plan.stale_at.unwrap_or(Time::NEVER));
        let mut unranked = std::mem::take(&mut self.planning.unplanned);
        for pool in &mut self.pools {
            pool.stirred = true;
            if reordered {
                unranked.extend(std::mem::take(&mut pool.ready).into_iter().map(|(_, task)| task));
            }
        }
        unranked.into_iter().for_each(|task| self.enqueue(task));
        self.fallbacks.due = self.now;
        if !self.quorums.is_empty() {
            self.quorums_due = self.now;
        }
    }

    /// Lists a ready task for dispatch.
    pub(super) fn enqueue(&mut self, key: TaskKey) {
        let Some(cycle) = self.cycles.get(&key.cycle).filter(|cycle| cycle.is_ready(key.task)) else {
            return;
        };
        if self.waits_for_switch(key.cycle) {
            return;
        }
        let rank = self.plan.rank(cycle, key);
        let name = cycle.pool_of(cycle.graph.template(key.task)).cloned();
        let pool = self.pool_or_new(name.as_ref());
        match rank
            .filter(|_| self.plan.pools.get(pool.index()).is_some_and(|planned| planned.capacity.cores > 0))
        {
            Some(rank) => {
                self.pools[pool.index()].ready.insert((rank, key));
                self.pools[pool.index()].stirred = true;
            }
            None => self.planning.unplanned.push(key),
        }
    }

    /// Lets each `N of` go ahead whose task's latest safe start has come.
    pub(super) fn review_quorums(&mut self) {
        if self.quorums_due > self.now {
            return;
        }
        self.quorums_due = Time::NEVER;
        let mut quorums = std::mem::take(&mut self.quorums);
        quorums.sort_unstable();
        quorums.dedup();
        for (key, gate) in quorums {
            let Some(cycle) = self.cycles.get(&key).filter(|cycle| cycle.is_live()) else { continue };
            let Gate::Patient { task, .. } = cycle.graph[gate] else { continue };
            let last_call =
                self.plan.urgency(key.task(task)).latest_safe_start().filter(|_| self.plan.fits(cycle));
            match last_call.unwrap_or(Time::NEVER) {
                _ if cycle.truth(gate) != Truth::Open => {}
                last_call if last_call <= self.now => {
                    self.cycle_mut(key).stop_waiting(gate);
                    self.planning.want_now();
                }
                last_call => {
                    self.quorums_due = self.quorums_due.min(last_call);
                    self.quorums.push((key, gate));
                }
            }
        }
    }
}
