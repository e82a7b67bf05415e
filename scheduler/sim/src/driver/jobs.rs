//! Stands in for the researchers.

use std::sync::{Arc, LazyLock};

use isotach_engine::{AttemptId, Command, Eviction, JobId, JobSpec, Reply, Start};
use isotach_workflow::{Span, Time};

use super::Driver;
use crate::{Job, JobFate, Who};

static NAME: LazyLock<Arc<str>> = LazyLock::new(|| "job".into());

/// The engine numbers jobs as they are submitted, which is in the scenario's order.
pub(super) fn index_of(id: JobId) -> usize {
    (id.0 - Start::default().next_job.0) as usize
}

impl<'a> Driver<'a> {
    fn next_job(&self) -> Option<&'a Job> {
        self.scenario.jobs.get(self.history.jobs.len())
    }

    pub(super) fn next_submission(&self) -> Option<Time> {
        self.next_job().filter(|_| self.scenario.saturate.is_none()).map(|job| self.scenario.submit_time(job))
    }

    pub(super) fn is_submission_due(&self) -> bool {
        self.next_submission().is_some_and(|at| at <= self.now)
    }

    pub(super) fn has_used_its_estimate(&self, attempt: AttemptId) -> bool {
        let stretch = self.running.get(&attempt).map(|running| &self.history.stretches[running.stretch]);
        stretch.is_some_and(|stretch| match stretch.who {
            Who::Job { index } => self.now >= stretch.start + self.scenario.jobs[index].estimate,
            Who::Task(_) => false,
        })
    }

    pub(super) fn fill_queue(&mut self) {
        while self.jobs_waiting < self.scenario.saturate.unwrap_or(0) && self.next_job().is_some() {
            self.submit_next();
        }
    }

    pub(super) fn submit_next(&mut self) {
        let index = self.history.jobs.len();
        let job = &self.scenario.jobs[index];
        let reply = self.command(Command::Submit(JobSpec {
            pool: self.scenario.site.as_ref().map(|site| site.home(index).clone()),
            roaming: self.scenario.site.as_ref().and_then(|site| site.roaming.clone()),
            eviction: job.kind,
            project: self.scenario.project_of(job),
            grace: if job.kind == Eviction::Checkpoint { self.scenario.notice } else { Span::ZERO },
            ..JobSpec::new(NAME.clone(), job.user.clone(), job.request, job.estimate)
        }));
        assert!(matches!(reply, Reply::Job(id) if index_of(id) == index), "jobs are numbered in order");
        let fate = JobFate {
            entered: self.now,
            left: None,
            ran: Span::ZERO,
            done: Span::ZERO,
            has_checkpoint: false,
        };
        self.history.jobs.push(fate);
        self.jobs_waiting += 1;
        self.last_progress = self.now;
    }

    /// Takes a job out of the queue. Returns the time that it needs to restart, and its remaining work.
    pub(super) fn resume_job(&mut self, index: usize) -> (Span, Span) {
        self.jobs_waiting -= 1;
        let fate = &self.history.jobs[index];
        let restarting = if fate.has_checkpoint { self.scenario.restart } else { Span::ZERO };
        (restarting, self.scenario.jobs[index].run - fate.done)
    }

    pub(super) fn job_came_off(&mut self, id: JobId, for_good: bool) {
        if for_good {
            self.history.jobs[index_of(id)].left = Some(self.now);
            self.jobs_left += 1;
        } else {
            self.jobs_waiting += 1;
        }
    }
}
