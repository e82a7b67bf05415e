//! The default queue. Room that no task will need is scarce, and goes to the jobs that cannot do without it.
//! Jobs that survive eviction fill what is left, and give way when it is wanted.

use std::collections::BTreeMap;

use isotach_workflow::Span;

use super::Pass;
use super::headroom::Headroom;
use super::room::Claim;
use crate::policy::Packing;
use crate::pool::{Queued, Standing, Tenant};
use crate::{Claimant, Eviction, JobId};

type Queue = BTreeMap<JobId, Queued>;

impl Pass<'_> {
    pub(super) fn pack(&mut self, packing: Packing) {
        let mut queue = std::mem::take(&mut self.state_mut().queue);
        if !queue.is_empty() {
            let mut secure = Headroom::new(self.engine, self.pool, self.now, self.reserved(), |tenant| {
                tenant.standing == Standing::Secure
            });
            self.secure_gambles(&mut secure);
            self.start_securely(&mut queue, &mut secure, packing);
            self.lend(&mut queue, packing);
        }
        self.state_mut().queue = queue;
    }

    /// A job that would lose its work, and now has room until its time limit, keeps that room.
    fn secure_gambles(&mut self, secure: &mut Headroom) {
        let now = self.now;
        for (&(end, _), tenant) in &mut self.state_mut().tenants {
            let gambles = tenant.standing == Standing::OnLoan && tenant.eviction == Eviction::Requeue;
            if gambles && secure.admits(tenant.load, end - now) {
                secure.take(now, end - now, tenant.load);
                tenant.standing = Standing::Secure;
            }
        }
    }

    fn start_securely(&mut self, queue: &mut Queue, secure: &mut Headroom, packing: Packing) {
        let mut started = Vec::new();
        let mut promises = 0;
        for (&id, job) in queue.iter().take(packing.depth) {
            if job.eviction == Eviction::Checkpoint && self.now - job.waiting_since < packing.patience {
                continue;
            }
            let Some(load) = self.least_load(job) else { continue };
            if secure.admits(load, job.length) {
                if let Some(nodes) = self.place_securely(job, secure) {
                    self.start_job(id, job, nodes, Standing::Secure, promises == 0);
                    started.push(id);
                    continue;
                }
                if self.displace_loans(id, job, packing) {
                    secure.take(self.now, job.length, load);
                    continue;
                }
            }
            if promises < packing.promises
                && let Some(load) = self.state().occupancy.sizes().load_of(job.request)
                && let Some(start) = secure.earliest(self.now, job.length, load)
            {
                secure.take(start, job.length, load);
                promises += 1;
            }
        }
        started.iter().for_each(|id| drop(queue.remove(id)));
    }

    fn displace_loans(&mut self, id: JobId, job: &Queued, packing: Packing) -> bool {
        let avoid = self.off_limits(job);
        if self.state().graces.is_empty() || self.find(job.request, &avoid).is_some() {
            return false;
        }
        let outranks = |tenant: &Tenant| {
            tenant.standing == Standing::OnLoan && job.submitted < tenant.submitted + packing.seniority
        };
        let claim = Claim {
            request: job.request,
            avoid: &avoid,
            at: self.now,
            is_ready: true,
            slack: Span::HOUR,
            outranks: &outranks,
        };
        self.make_room(&claim, |_| Claimant::Job(id))
    }

    fn lend(&mut self, queue: &mut Queue, packing: Packing) {
        let mut started = Vec::new();
        let mut spare: Option<Headroom> = None;
        for kind in [Eviction::Checkpoint, Eviction::Requeue] {
            for (&id, job) in queue.iter().take(packing.depth) {
                if self.state().occupancy.is_full() {
                    break;
                }
                if job.eviction != kind || !self.state().occupancy.might_fit(job.request) {
                    continue;
                }
                let Some(load) = self.least_load(job) else { continue };
                let spare = spare.get_or_insert_with(|| {
                    Headroom::new(self.engine, self.pool, self.now, self.reserved(), |tenant| {
                        matches!(tenant.standing, Standing::Secure | Standing::OnLoan)
                    })
                });
                let allowed = spare.lasts_until(load) - self.now - job.grace;
                if !self.is_worth_lending(job, allowed) {
                    continue;
                }
                let avoid = self.engine.booked_within(self.pool, allowed.min(job.length));
                if let Some(nodes) = self.find(job.request, &avoid) {
                    spare.take(self.now, job.length, load);
                    self.start_job(id, job, nodes, Standing::OnLoan, false);
                    started.push(id);
                }
            }
        }
        started.iter().for_each(|id| drop(queue.remove(id)));
    }

    fn is_worth_lending(&self, job: &Queued, allowed: Span) -> bool {
        let restart = self.engine.settings.restart_cost.min(job.length / 10);
        match job.eviction {
            _ if allowed >= job.length => true,
            Eviction::Checkpoint => allowed > job.grace + if job.resumes { restart * 2 } else { Span::ZERO },
            _ => allowed > job.outlasted.scaled(1.25) + job.grace,
        }
    }
}
