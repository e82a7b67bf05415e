//! Jobs: queueing, starting, evicting, and what an outcome means.

use isotach_workflow::{Span, Time};

use super::Engine;
use super::attempts::{Dispatch, LOSSES_FORGIVEN};
use crate::fairness::node_count;
use crate::policy::Queueing;
use crate::pool::{Stake, Standing, Tenant};
use crate::queue::{Kind, Queued};
use crate::{
    Admission, AttemptId, Claimant, Eviction, Job, JobEnd, JobId, JobState, NodeSet, Note, Outcome, Owner,
    PoolId, Record, Refusal, StopReason, Work,
};

impl Engine {
    /// Only waiting and running jobs. Those that have ended are in the store.
    pub fn job(&self, id: JobId) -> Option<&Job> {
        self.jobs.get(&id)
    }

    pub fn jobs(&self, from: JobId) -> impl Iterator<Item = &Job> {
        self.jobs.range(from..).map(|(_, job)| job)
    }

    /// How many wait, and how many run. Costs a step for each that runs.
    pub fn job_counts(&self) -> (u64, u64) {
        let runs =
            |attempt: &&crate::Attempt| matches!(attempt.owner, Owner::Job(_)) && attempt.ended.is_none();
        let running = self.attempts().filter(runs).count();
        (self.jobs.len().saturating_sub(running) as u64, running as u64)
    }

    pub(super) fn insert_job(&mut self, job: Job) {
        let length = job.spec.time_limit + job.spec.grace + self.settings.restart_cost;
        let length = length.scaled(self.settings.group.greatest_slowdown());
        if length > self.planning.longest_job && !self.calendars.is_empty() {
            // With room to spare, so that slightly longer jobs do not each wait for a plan.
            self.planning.longest_job = length.scaled(1.05);
            self.calendars_due = Time::MIN;
            self.planning.invalidate();
        }
        let (id, waits) = (job.id, job.state == JobState::Waiting);
        self.watch_ties(&job);
        self.watch_journey(&job);
        self.enrol(&job.spec, job.stands_for());
        if let Some(before) = self.jobs.insert(id, job) {
            self.enrol(&before.spec, -before.stands_for());
        }
        if waits {
            self.queue_job(id);
        }
    }

    pub(super) fn queue_job(&mut self, id: JobId) {
        if !self.lingers(&Owner::Job(id)) && self.comes_free(id) {
            self.queue_everywhere(id);
        }
    }

    pub(super) fn queue_job_in(&mut self, id: JobId, pool: PoolId) {
        let spec = self.jobs[&id].spec.clone();
        let payer = self.payer_of(&spec);
        let job = &self.jobs[&id];
        let length = self.time_left(job, pool) + spec.grace;
        let mut queued = Queued {
            id,
            request: spec.request,
            length,
            payer,
            kind: Kind::of(job),
            is_stale: false,
            nodes_worth: 0.0,
            outlook: Default::default(),
            typical: length,
            median: length,
            likely: length,
            eviction: spec.eviction,
            grace: spec.grace,
            waiting_since: job.free_since() + job.ran,
            outlasted: job.outlasted,
            resumes: job.kept > Span::ZERO,
            roams: self.roams(&spec),
            run_times: Default::default(),
        };
        self.forecast(pool, &mut queued);
        let pool = &mut self.pools[pool.index()];
        if spec.booking.is_some() { &mut pool.booked_queue } else { &mut pool.queue }
            .insert(queued, self.settings.policy.queueing);
        pool.stirred = true;
    }

    /// Notes how long a waiting job will likely take, if the policy goes by that.
    pub(crate) fn forecast(&self, pool: PoolId, job: &mut Queued) {
        if let Queueing::Packing(packing) = &self.settings.policy.queueing {
            let largest = self.pools[pool.index()].occupancy.sizes().largest();
            job.nodes_worth = node_count(job.request, largest).max(1e-6) as f32;
            job.expect(self.run_times_in(&self.jobs[&job.id], pool), packing.confidence);
        }
    }

    pub(super) fn unqueue_job(&mut self, id: JobId) {
        for pool in &mut self.pools {
            pool.keeping.take_if(|keeping| keeping.job == id);
            pool.stirred |= pool.queue.remove(id) || pool.booked_queue.remove(id);
        }
    }

    /// Restarting does not count against a job's time limit.
    pub(super) fn time_left(&self, job: &Job, pool: PoolId) -> Span {
        let restart = if job.kept > Span::ZERO { self.settings.restart_cost } else { Span::ZERO };
        let left =
            (job.spec.time_limit - job.kept + restart).max(Span::SECOND).min(job.spec.time_limit + restart);
        left.scaled(self.allowance(job, pool))
    }

    pub(super) fn cancel(&mut self, id: JobId) -> Result<(), Refusal> {
        self.draw(id);
        let job = self.jobs.get(&id).ok_or(Refusal::UnknownJob(id))?;
        match job.state {
            JobState::Running { attempt, .. } => self.stop(attempt, StopReason::Cancelled),
            _ if job.array().is_some() => self.cancel_array(id),
            _ => self.end_unstarted(id, JobEnd::Cancelled),
        }
        Ok(())
    }

    pub(super) fn end_unstarted(&mut self, id: JobId, end: JobEnd) {
        self.unqueue_job(id);
        self.end_job(id, end, self.now);
        self.note(Note::JobEnded { job: id, attempt: None, outcome: None, end: Some(end) });
    }

    /// The caller takes the job out of its queue.
    pub(crate) fn start_job(
        &mut self,
        id: JobId,
        pool: PoolId,
        nodes: NodeSet,
        admission: Admission,
        standing: Standing,
    ) {
        let job = &self.jobs[&id];
        let spec = job.spec.clone();
        let dispatch = Dispatch {
            owner: Owner::Job(id),
            try_number: job.tries + 1,
            pool,
            nodes,
            request: spec.request,
            time_limit: Some(self.time_left(job, pool)),
            grace: spec.grace,
            work: Work::Job { id, spec, restarts: job.tries, admission },
        };
        let attempt = self.launch(dispatch).id;
        self.mark_running(id, attempt);
        self.house(id, attempt, standing);
    }

    pub(super) fn mark_running(&mut self, id: JobId, attempt: AttemptId) {
        self.settle_in(id, self.attempts[&attempt].pool);
        let (attempt, Some(job)) = (&self.attempts[&attempt], self.jobs.get_mut(&id)) else { return };
        job.tries = attempt.try_number;
        job.state = JobState::Running { attempt: attempt.id, since: attempt.started };
        if let Some(job) = job.ties.is_some().then(|| job.clone()) {
            self.note_array_of(&job);
        }
        self.followers.tell(id, crate::ties::Fate::Started);
        self.save_job(id);
    }

    /// Lists a running job among its pool's tenants.
    pub(super) fn house(&mut self, id: JobId, attempt: AttemptId, standing: Standing) {
        let (attempt, job) = (&self.attempts[&attempt], &self.jobs[&id]);
        let (run_times, settling) =
            (self.run_times_in(job, attempt.pool), self.settling_time(job, attempt.pool));
        let pool = &mut self.pools[attempt.pool.index()];
        let tenant = Tenant {
            job: Some(id),
            nodes: attempt.nodes.clone(),
            request: attempt.request,
            load: pool.load_on(&attempt.nodes, attempt.request),
            eviction: job.spec.eviction,
            grace: job.spec.grace,
            started: attempt.started,
            standing,
            run_times,
            settling,
            forecast: (Time::MIN, Time::MIN),
            stake: Stake::of(attempt.request),
        };
        self.history.record_job_start(job, attempt.started);
        pool.add_tenant(attempt.tenant_key(), tenant);
    }

    /// A task at research priority holds its nodes as a job that borrows them would.
    pub(super) fn house_on_loan(&mut self, attempt: &crate::Attempt) {
        let pool = &mut self.pools[attempt.pool.index()];
        let tenant = Tenant {
            job: None,
            nodes: attempt.nodes.clone(),
            request: attempt.request,
            load: pool.load_on(&attempt.nodes, attempt.request),
            eviction: Eviction::Requeue,
            grace: attempt.grace,
            started: attempt.started,
            standing: Standing::OnLoan,
            run_times: Default::default(),
            settling: Span::ZERO,
            forecast: (Time::MIN, Time::MIN),
            stake: Stake::of(attempt.request),
        };
        pool.add_tenant(attempt.tenant_key(), tenant);
    }

    pub(crate) fn evict(&mut self, attempt: AttemptId, claimant: Claimant) {
        if let Owner::Job(job) = self.attempts[&attempt].owner {
            self.note(Note::Evicting { job, attempt, claimant });
        }
        self.stop(attempt, StopReason::Evicted);
    }

    pub(super) fn job_ended(&mut self, id: JobId, attempt: AttemptId, at: Time, outcome: Outcome) {
        let restart_cost = self.settings.restart_cost;
        let (started, stop) = (self.attempts[&attempt].started, self.attempts[&attempt].stop);
        let pace = self.jobs.get(&id).map_or(1.0, |job| self.pace_in(job, self.attempts[&attempt].pool));
        let Some(job) = self.jobs.get_mut(&id) else { return };
        let overhead = if job.kept > Span::ZERO { restart_cost } else { Span::ZERO };
        let worked = (stop.map_or(at, |(since, _)| since.min(at)) - started - overhead).max(Span::ZERO);
        // A faster pool does not shorten its time limit, and so must not use that up any faster.
        let (as_at_home, worked) = (job.kept + worked.scaled(pace), worked.scaled(pace.min(1.0)));
        let end = match (&outcome, stop.map(|(_, why)| why)) {
            (&Outcome::SUCCESS, _) => Some(JobEnd::Done),
            (_, Some(StopReason::Cancelled)) | (Outcome::Cancelled, _) => Some(JobEnd::Cancelled),
            (Outcome::TimeLimit, _) => Some(JobEnd::TimedOut),
            (Outcome::Stopped | Outcome::Killed | Outcome::CrowdedOut, _) => None,
            (Outcome::Lost | Outcome::Preempted, _)
                if job.ties.as_ref().is_some_and(|ties| ties.runs_once) =>
            {
                Some(JobEnd::Failed)
            }
            (Outcome::Preempted, _) => None,
            (Outcome::Lost, _) if job.tries - job.evictions <= LOSSES_FORGIVEN => None,
            _ => Some(JobEnd::Failed),
        };
        self.history.record_job_stop(job, as_at_home, end.is_some_and(|end| end != JobEnd::Cancelled));
        self.pools.iter_mut().for_each(|pool| pool.queue.note_news_of(&job.spec.user));
        match end {
            Some(end) => self.end_job(id, end, at),
            None => {
                job.ran += at - started;
                job.outlasted = job.outlasted.max(job.kept + worked).min(job.spec.time_limit);
                if outcome.is_by_our_stop() || outcome == Outcome::Preempted {
                    job.evictions += 1;
                }
                // One that was killed, or that a batch system stopped with no grace, may have saved nothing.
                if outcome == Outcome::Stopped && job.spec.eviction == Eviction::Checkpoint {
                    job.kept += worked;
                    self.attempts.entry(attempt).and_modify(|attempt| attempt.promised = worked);
                }
                job.state = JobState::Waiting;
                self.save_job(id);
                self.queue_job(id);
            }
        }
        self.note(Note::JobEnded { job: id, attempt: Some(attempt), outcome: Some(outcome), end });
    }

    pub(super) fn end_job(&mut self, id: JobId, end: JobEnd, at: Time) {
        if self.sends_home(id, end) {
            return;
        }
        self.clear_folders(id);
        if let Some(job) = self.jobs.remove(&id) {
            let job = Job { state: JobState::Ended { end, at }, ..job };
            self.enrol(&job.spec, -job.stands_for());
            self.announce_end(&job);
            self.save(|_| Record::Job(job));
        }
    }

    pub(super) fn job_mut(&mut self, id: JobId) -> &mut Job {
        self.jobs.get_mut(&id).expect("the job is live")
    }

    pub(super) fn save_job(&mut self, id: JobId) {
        self.save(|engine| Record::Job(engine.jobs[&id].clone()));
    }
}
