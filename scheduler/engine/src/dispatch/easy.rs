//! The usual queues: strictly in order, or with EASY backfill (Lifka, 1995).

use isotach_workflow::{Span, Time};

use super::Pass;
use super::headroom::Headroom;
use crate::capacity::Timeline;
use crate::policy::Borrowers;
use crate::pool::Standing;
use crate::queue::Queued;
use crate::{JobId, Owner};

/// What is in use, and what is in use or reserved. A borrower heeds only the first.
struct Both {
    actual: Headroom,
    /// `None` if nothing is reserved.
    reserved: Option<Headroom>,
}

impl Pass<'_> {
    /// With `backfill`, later jobs may pass the first that cannot start, if they do not delay it.
    pub(super) fn start_in_order(&mut self, backfill: Option<Borrowers>) {
        let mut queue = std::mem::take(&mut self.state_mut().queue);
        let borrowers = backfill.unwrap_or(Borrowers::None);
        let unreserved = self.reserved().is_empty();
        let mut started: Vec<JobId> = Vec::new();
        // Both are worked out only when some job might start.
        let mut timelines: Option<Both> = None;
        let (mut first_blocked, mut promised): (Option<&Queued>, bool) = (None, false);
        for job in queue.iter() {
            let occupancy = &self.state().occupancy;
            if occupancy.is_full() {
                break;
            }
            let mut nodes = None;
            let borrows = borrowers.include(job.eviction);
            if occupancy.might_fit(job.request) {
                nodes = if unreserved && first_blocked.is_none() {
                    self.find(job.request, &self.off_limits(job))
                } else {
                    let both = timelines.get_or_insert_with(|| self.both());
                    if let Some(first) = first_blocked.filter(|_| !std::mem::replace(&mut promised, true)) {
                        self.promise(first, borrowers.include(first.eviction), both);
                    }
                    self.place_in_both(job, borrows, both)
                };
            }
            match nodes {
                Some(nodes) => {
                    let standing = if borrows { Standing::OnLoan } else { Standing::Secure };
                    self.start_job(job, nodes, standing, self.admission(!borrows, first_blocked.is_none()));
                    started.push(job.id);
                }
                None if first_blocked.is_some() || !self.could_ever_start(job, borrows) => {}
                None if backfill.is_none() => break,
                None => first_blocked = Some(job),
            }
        }
        for id in started {
            queue.remove(id);
        }
        self.state_mut().queue = queue;
    }

    fn both(&self) -> Both {
        let mut tasks = Timeline::default();
        if !self.engine.cycles.is_empty() {
            for attempt in self.engine.attempts.values().filter(|attempt| attempt.pool == self.pool) {
                if let Owner::Task(task) = attempt.owner {
                    let usual_end =
                        attempt.started + self.engine.cycles[&task.cycle].runtime(task.task).usual;
                    let load = self.state().load_on(&attempt.nodes, attempt.request);
                    tasks.add(Time::MIN, usual_end.max(self.now + Span::MINUTE), load);
                }
            }
        }
        let actual = Headroom::new(self.engine, self.pool, self.now, &tasks, |_| true);
        let heeded = |tenant: &crate::pool::Tenant| tenant.standing == Standing::Secure;
        let reserved = Some(self.reserved()).filter(|reserved| !reserved.is_empty());
        let reserved =
            reserved.map(|reserved| Headroom::new(self.engine, self.pool, self.now, reserved, heeded));
        Both { actual, reserved }
    }

    fn place_in_both(&self, job: &Queued, borrows: bool, both: &mut Both) -> Option<crate::NodeSet> {
        let load = self.least_load(job).filter(|&load| both.actual.admits(load, job.length))?;
        let Some(reserved) = both.reserved.as_mut().filter(|_| !borrows) else {
            let length = if borrows { Span::ZERO } else { job.length };
            let nodes = self.find(job.request, &self.closed_to(job, length))?;
            both.actual.take(self.now, job.length, load);
            return Some(nodes);
        };
        let nodes =
            reserved.admits(load, job.length).then(|| self.place_securely(job, reserved, |_| true))??;
        both.actual.take(self.now, job.length, load);
        Some(nodes)
    }

    fn promise(&self, job: &Queued, borrows: bool, both: &mut Both) {
        let Some(load) = self.state().occupancy.sizes().load_of(job.request) else { return };
        let mut reserved = both.reserved.as_mut().filter(|_| !borrows);
        let mut from = self.now;
        loop {
            let Some(free) = both.actual.earliest(from, job.length, load) else { return };
            let Some(allowed) =
                reserved.as_ref().map_or(Some(free), |own| own.earliest(free, job.length, load))
            else {
                return;
            };
            from = allowed;
            if allowed == free {
                break;
            }
        }
        both.actual.take(from, job.length, load);
        reserved.iter_mut().for_each(|own| own.take(from, job.length, load));
    }
}
