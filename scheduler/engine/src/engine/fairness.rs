//! Keeping the ledger in step with jobs and attempts, and answering from it.

use std::sync::Arc;

use isotach_workflow::{Amount, Span, Time};

use super::Engine;
use crate::fairness::{
    AccountId, Draw, Hold, Payer, Position, Priority, Rules, Stint, Turns, UsageRecord, node_count,
};
use crate::queue::{Queue, Queued};
use crate::{Attempt, AttemptId, JobId, JobSpec, JobState, Owner, PoolId, Record, Refusal};

impl Engine {
    pub fn rules(&self) -> &Arc<Rules> {
        &self.ledger.rules
    }

    /// Of every user and project that has had a job.
    pub fn positions(&self, now: Time) -> Vec<Position> {
        self.ledger.positions(now)
    }

    /// What running jobs have used so far, which is in no record yet.
    pub fn accruing(&self, now: Time) -> Vec<UsageRecord> {
        self.ledger.accruing(now)
    }

    /// `None` unless the job waits, and the site and its policy go by priorities.
    pub fn priority_of(&self, now: Time, id: JobId) -> Option<Priority> {
        let job = self.job(id).filter(|job| job.state == JobState::Waiting)?;
        let counts = !self.ledger.weights.are_zero() && self.settings.policy.queueing.heeds_weights();
        let payer =
            Payer { account: self.ledger.find(&job.spec).filter(|_| counts)?, urgency: job.spec.urgency };
        Some(self.ledger.contest(now).priority(payer, now - job.submitted - job.ran))
    }

    pub(crate) fn quota_that_holds(&self, id: JobId) -> Option<Hold> {
        self.pools.iter().filter(|_| self.ledger.has_quotas).find_map(|pool| {
            let job = pool.queue.get(id).or(pool.booked_queue.get(id))?;
            self.ledger.hold(job.payer.account, job.draw(pool.occupancy.sizes().largest()))
        })
    }

    /// `queue` is the pool's, which a pass takes out of it.
    pub(crate) fn turns<'q>(&self, pool: PoolId, queue: &'q Queue) -> Turns<'q> {
        let largest = if self.ledger.has_quotas { self.largest_node(pool) } else { Amount::NONE };
        self.ledger.turns(self.now, largest, queue)
    }

    #[inline]
    pub(crate) fn within_quota(&self, pool: PoolId, job: &Queued) -> bool {
        !self.ledger.has_quotas || self.ledger.allows(job.payer.account, job.draw(self.largest_node(pool)))
    }

    /// `None` while there are no quotas.
    pub(crate) fn quota_left(&self, account: AccountId) -> Option<Draw> {
        self.ledger.has_quotas.then(|| self.ledger.allowance(account))
    }

    pub(super) fn set_rules(&mut self, rules: Arc<Rules>) -> Result<(), Refusal> {
        if !self.settings.counts_usage {
            return Err(Refusal::Impossible("this scheduler does not count usage".into()));
        }
        self.save(|_| Record::Rules(rules.clone()));
        self.ledger.set_rules(self.now, rules);
        self.stir_all();
        Ok(())
    }

    /// For an array, that takes in its elements.
    pub(super) fn set_urgency(&mut self, id: JobId, urgency: Option<u8>) -> Result<(), Refusal> {
        self.draw(id);
        self.job(id).ok_or(Refusal::UnknownJob(id))?;
        for id in [id].into_iter().chain(self.live_elements(id)).collect::<Vec<JobId>>() {
            Arc::make_mut(&mut self.job_mut(id).spec).urgency = urgency;
            self.queue_if_waiting(id);
            self.save_job(id);
        }
        Ok(())
    }

    /// Settles the project of a submission of `count` jobs, and checks it against the quotas.
    pub(super) fn charge_to_project(&mut self, spec: &mut JobSpec, count: u64) -> Result<(), Refusal> {
        if !self.settings.counts_usage {
            return Ok(());
        }
        spec.project =
            self.rules().project_for(&spec.user, spec.project.as_ref()).map_err(Refusal::NotAllowed)?;
        let largest = self.pool_id(spec.pool.as_deref()).map_or(Amount::NONE, |pool| self.largest_node(pool));
        let job = Draw::of_job(node_count(spec.request, largest), spec.time_limit);
        let account = self.ledger.account_of(self.now, spec);
        let refusal =
            self.ledger.refuses(account, job, count).filter(|_| self.settings.refuses_oversized_jobs);
        refusal.map_or(Ok(()), |why| Err(Refusal::NotAllowed(why)))
    }

    pub(super) fn payer_of(&mut self, spec: &JobSpec) -> Payer {
        match self.settings.counts_usage {
            true => Payer { account: self.ledger.account_of(self.now, spec), urgency: spec.urgency },
            false => Payer::default(),
        }
    }

    /// Counts jobs in as they become known, and out as they end.
    pub(super) fn enrol(&mut self, spec: &JobSpec, jobs: i64) {
        if self.settings.counts_usage {
            let account = self.ledger.account_of(self.now, spec);
            self.ledger.enrol(account, jobs);
        }
    }

    pub(super) fn begin_charging(&mut self, attempt: &Attempt) {
        let (Owner::Job(id), None, true) = (&attempt.owner, &attempt.ended, self.settings.counts_usage)
        else {
            return;
        };
        let Some(job) = self.jobs.get(id) else { return };
        let load = self.pools[attempt.pool.index()].load_on(&attempt.nodes, attempt.request);
        let stint = Stint {
            nodes: node_count(attempt.request, self.largest_node(attempt.pool)),
            account: self.ledger.account_of(self.now, &job.spec),
            cores: load.cores as f64,
            gpus: load.gpus as f64,
            since: attempt.started,
            until: attempt.must_end.map_or(attempt.started, |end| end - attempt.grace),
            waited: (attempt.try_number == 1).then(|| (attempt.started - job.submitted).max(Span::ZERO)),
        };
        self.quotas_moved |= self.ledger.has_quotas;
        self.ledger.open(self.now, attempt.id, stint);
    }

    pub(super) fn end_charging(&mut self, attempt: AttemptId, from: Time, to: Time) {
        for day in self.ledger.close(self.now, attempt, from, to) {
            self.quotas_moved |= self.ledger.has_quotas;
            self.save(|_| Record::Usage(day));
        }
    }

    /// Returns whether quotas have changed since the last call, so that every pool needs another pass: an end
    /// frees jobs in any pool, and jobs that a start has put over their quota may have hidden others.
    pub(super) fn review_quotas(&mut self) -> bool {
        if self.settings.counts_usage && self.now >= self.ledger.next_midnight {
            self.ledger.condense(self.now);
            self.ledger.recount(self.now);
            self.quotas_moved |= self.ledger.has_quotas;
        }
        let moved = std::mem::take(&mut self.quotas_moved);
        if moved {
            self.stir_all();
        }
        moved
    }

    /// A new period may free jobs.
    pub(super) fn quotas_due(&self) -> Option<Time> {
        Some(self.ledger.next_midnight)
            .filter(|&due| self.ledger.has_quotas && !self.jobs.is_empty() && due > self.now)
    }

    fn largest_node(&self, pool: PoolId) -> Amount {
        self.pools[pool.index()].largest_node()
    }
}
