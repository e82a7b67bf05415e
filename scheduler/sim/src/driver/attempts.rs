//! Stands in for the agents: starts attempts, reports on them and stops them.

use isotach_engine::{AttemptId, Event, Eviction, Launch, Leg, NodeId, Outcome, Report, TaskRef, Work};
use isotach_workflow::{Span, Template};

use super::Driver;
use crate::agenda::Happening;
use crate::running::{self, Running};
use crate::{Ending, Stretch, Who};

impl Driver<'_> {
    /// Time limits are not applied: in this world no task fails by one, and no job outruns its estimate.
    pub(super) fn launch(&mut self, launch: Launch) {
        let (attempt, head) = (launch.attempt, launch.nodes.first().expect("an attempt has a node").0);
        let pool = self.scenario.site.as_ref().map_or(0, |site| site.pool_of_node(head) as u8);
        let (who, restarting, takes, fails_after) = match launch.work {
            Work::Task { task, .. } => {
                let course = self.world.course(&task, launch.try_number);
                (Who::Task(task), Span::ZERO, course.takes, course.fails_after)
            }
            Work::Job { id, .. } => {
                let index = super::jobs::index_of(id);
                let (restarting, work) = self.resume_job(index);
                let work = work.scaled(self.scenario.pace(index, pool).recip());
                (Who::Job { index }, restarting, restarting + work, None)
            }
            Work::Clear { .. } => {
                return self.agenda.book(self.now, Happening::Copied { attempt, node: head });
            }
            Work::Copy { trip, .. } => {
                let site = self.scenario.site.as_ref().filter(|_| trip.leg == Leg::Send);
                let takes = site.map_or(Span::ZERO, |site| site.copy_time(&trip.from.pool, &trip.to.pool));
                self.history.copies += usize::from(site.is_some());
                return self.agenda.book(self.now + takes, Happening::Copied { attempt, node: head });
            }
        };
        let running = Running {
            stretch: self.history.stretches.len(),
            nodes: launch.nodes,
            takes,
            ends: self.now + fails_after.unwrap_or(takes),
            ending: if fails_after.is_some() { Ending::Failed } else { Ending::Finished },
        };
        let started =
            Event::Reported { node: running.head(), attempt, report: Report::Started { at: self.now } };
        if let Who::Task(task) = &who {
            self.book_reports(attempt, &running, task);
            self.tell(started);
        } else {
            // Nothing waits on a job's start, so it is worth no decision of its own.
            self.engine.handle(self.now, started);
        }
        self.history.stretches.push(Stretch {
            who,
            start: self.now,
            end: running.ends,
            request: launch.request,
            pool,
            placement: self.scenario.records_placement.then(|| running.nodes.clone()),
            ending: Ending::StillRunning,
            notice: None,
            restarting,
            saving: Span::ZERO,
            useful: Span::ZERO,
        });
        self.agenda.book(running.ends, Happening::Ends(attempt));
        let twin = self.running.insert(attempt, running);
        assert!(twin.is_none(), "attempt {attempt} was launched twice");
    }

    /// Books every event, and each meter's reading of 0. Each reading books the next.
    fn book_reports(&mut self, attempt: AttemptId, running: &Running, task: &TaskRef) {
        let template = task.graph.template(task.key.task);
        let gaps = template.events.len() as i64 + 1;
        for event in 0..template.events.len() {
            let at = self.now + running.reaches(event as i64 + 1, gaps);
            self.agenda.book(at, Happening::Event { attempt, event });
        }
        for meter in 0..template.meters.len() {
            self.agenda.book(self.now, Happening::Meter { attempt, meter, value: 0 });
        }
    }

    pub(super) fn report_meter(&mut self, attempt: AttemptId, meter: usize, value: i64) {
        let Some((running, template)) = self.running_task(attempt) else { return };
        let (node, declared) = (running.head(), template.meters[meter].clone());
        if let Some(value) = running::next_reading(value, declared.end) {
            let at = self.history.stretches[running.stretch].start + running.reaches(value, declared.end);
            self.agenda.book(at, Happening::Meter { attempt, meter, value });
        }
        self.report(node, attempt, Report::Meter { name: declared.name, value });
    }

    pub(super) fn report_event(&mut self, attempt: AttemptId, event: usize) {
        let Some((running, template)) = self.running_task(attempt) else { return };
        self.report(running.head(), attempt, Report::Event { name: template.events[event].clone() });
    }

    fn running_task(&self, attempt: AttemptId) -> Option<(&Running, &Template)> {
        let running = self.running.get(&attempt)?;
        let task = self.history.stretches[running.stretch].task()?;
        Some((running, task.graph.template(task.key.task)))
    }

    fn report(&mut self, node: NodeId, attempt: AttemptId, report: Report) {
        self.tell(Event::Reported { node, attempt, report });
    }

    /// A checkpointing job uses all of its grace. Anything else stops at once.
    pub(super) fn give_notice(&mut self, attempt: AttemptId, grace: Span) {
        let Some(running) = self.running.get_mut(&attempt) else { return };
        let stretch = &mut self.history.stretches[running.stretch];
        if stretch.notice.is_some() {
            return;
        }
        let saves = kind(self.scenario, &stretch.who) == Eviction::Checkpoint;
        stretch.notice = Some(self.now);
        running.ends = if saves { self.now + grace } else { self.now };
        running.ending = Ending::Evicted;
        self.agenda.book(running.ends, Happening::Ends(attempt));
    }

    pub(super) fn end_copy(&mut self, attempt: AttemptId, node: u32) {
        self.report(
            NodeId(node),
            attempt,
            Report::Ended { at: self.now, outcome: Outcome::SUCCESS, cleared: true },
        );
    }

    pub(super) fn end_as_booked(&mut self, attempt: AttemptId) {
        if let Some(running) = self.running.get(&attempt).filter(|running| running.ends == self.now) {
            self.end(attempt, running.ending);
        }
    }

    pub(super) fn end(&mut self, attempt: AttemptId, ending: Ending) {
        let running = self.running.remove(&attempt).expect("only a running attempt ends");
        self.close_stretch(running.stretch, ending);
        let outcome = match ending {
            Ending::Finished => Outcome::SUCCESS,
            Ending::Failed => Outcome::Exited(1),
            Ending::Evicted | Ending::StillRunning => Outcome::Stopped,
            Ending::NodeFailed => Outcome::Lost,
        };
        self.report(running.head(), attempt, Report::Ended { at: self.now, outcome, cleared: true });
    }

    pub(super) fn close_stretch(&mut self, stretch: usize, ending: Ending) {
        let stretch = &mut self.history.stretches[stretch];
        let kind = kind(self.scenario, &stretch.who);
        running::close(stretch, self.now, ending, kind);
        let is_awaited = match &stretch.who {
            Who::Task(task) => self.one_offs.contains(&task.key.cycle),
            Who::Job { index } => {
                let fate = &mut self.history.jobs[*index];
                fate.ran += stretch.length();
                fate.done = match ending {
                    Ending::Finished => self.scenario.jobs[*index].run,
                    _ => fate.done + stretch.useful.scaled(self.scenario.pace(*index, stretch.pool)),
                };
                fate.has_checkpoint |= ending == Ending::Evicted && kind == Eviction::Checkpoint;
                true
            }
        };
        if is_awaited && stretch.useful > Span::ZERO {
            self.last_progress = self.now;
        }
    }
}

fn kind(scenario: &crate::Scenario, who: &Who) -> Eviction {
    match who {
        Who::Task(_) => Eviction::None,
        Who::Job { index } => scenario.jobs[*index].kind,
    }
}
