//! Starting a task, and what its reports and its outcome mean.

use std::sync::Arc;

use isotach_workflow::{Span, Time};

use super::attempts::{Dispatch, LOSSES_FORGIVEN};
use super::{Engine, Timer};
use crate::history::{FAILED, LOST};
use crate::{
    AttemptId, Cycle, NodeSet, Note, Outcome, Owner, PoolId, Sequel, StopReason, TaskKey, TaskState, Work,
};

impl Engine {
    pub(crate) fn start_task(&mut self, key: TaskKey, pool: PoolId, nodes: NodeSet) {
        let members = self.fix_members(key);
        let cycle = &self.cycles[&key.cycle];
        let template = cycle.graph.template(key.task);
        let (try_number, now) = (cycle.task(key.task).tries.saturating_add(1), self.now);
        let task = cycle.task_ref(key.task);
        let dispatch = Dispatch {
            owner: Owner::Task(key),
            try_number: try_number.into(),
            pool,
            nodes,
            request: template.request,
            time_limit: template.time_limit,
            grace: template.grace,
            work: Work::Task {
                task,
                workflow: cycle.workflow.clone(),
                cold_start: cycle.cold_start,
                missing_inputs: cycle.missing_inputs(),
                members,
            },
        };
        self.launch(dispatch);
        self.cycle_mut(key.cycle).start(key.task, try_number, now);
    }

    pub(super) fn task_event(&mut self, key: TaskKey, name: &str) {
        let graph = self.cycles[&key.cycle].graph.clone();
        let Some(event) = graph.template(key.task).events.iter().position(|own| **own == *name) else {
            return;
        };
        if self.cycle_mut(key.cycle).set_event(key.task, event as u16) {
            let cycle = &self.cycles[&key.cycle];
            let after = self.now - cycle.task(key.task).started().unwrap_or(self.now);
            let subject = cycle.event_subject(graph[key.task].template, event as u16);
            self.history.record(&subject, key.cycle.time.hour().into(), after);
        }
    }

    pub(super) fn task_meter(&mut self, key: TaskKey, name: &str, value: i64) {
        let meters = &self.cycles[&key.cycle].graph.template(key.task).meters;
        if let Some(meter) = meters.iter().position(|own| *own.name == *name) {
            let now = self.now;
            self.cycle_mut(key.cycle).set_meter(key.task, meter as u16, value, now);
        }
    }

    pub(super) fn task_ended(
        &mut self,
        key: TaskKey,
        attempt: AttemptId,
        at: Time,
        ran: Span,
        outcome: Outcome,
    ) {
        let (now, task) = (self.now, key.task);
        let stop = self.attempts.get(&attempt).and_then(|attempt| attempt.stop);
        let was_killed = matches!(stop, Some((_, StopReason::Cancelled)));
        let cycle = self.cycle_mut(key.cycle);
        let graph = cycle.graph.clone();
        let run = cycle.run_mut(task);
        run.losses = run.losses.saturating_add(u8::from(outcome == Outcome::Lost));
        let blameless = outcome.is_by_our_stop()
            || outcome == Outcome::Preempted
            || outcome == Outcome::Lost && u32::from(run.losses) <= LOSSES_FORGIVEN;
        let sequel = if outcome == Outcome::SUCCESS {
            cycle.end(task, TaskState::Succeeded, at);
            Sequel::Succeeded
        } else if blameless && !was_killed {
            cycle.retry(task, None);
            Sequel::Retry { at: now }
        } else {
            run.failures = run.failures.saturating_add(1);
            let (failures, template) = (u32::from(run.failures), graph.template(task));
            if !was_killed && failures <= template.retries && failures < u32::from(u16::MAX) {
                let again = now.max(at + template.backoff(failures));
                cycle.retry(task, Some(again).filter(|&again| again > now));
                Sequel::Retry { at: again }
            } else if cycle.open_fallback(task).is_some() && !cycle.expired {
                cycle.await_fallback(task);
                Sequel::AwaitsFallback
            } else if cycle.fail(task, at) == TaskState::Tolerated {
                Sequel::Tolerated
            } else {
                Sequel::Failed
            }
        };
        let task = cycle.task_ref(task);
        if outcome != Outcome::SUCCESS && !outcome.is_by_our_stop() {
            let subject = cycle.runtime_subject(graph[key.task].template);
            self.history.record(
                &subject,
                if blameless { LOST } else { FAILED },
                key.cycle.time - Time::EPOCH,
            );
        }
        match outcome {
            Outcome::SUCCESS => self.count_success(key, attempt),
            Outcome::Stopped | Outcome::Killed | Outcome::Lost | Outcome::Preempted | Outcome::Cancelled => {}
            _ => self.count_failure(key, attempt),
        }
        match sequel {
            Sequel::Succeeded => self.learn_runtime(key, ran),
            Sequel::Retry { at } if at > now => self.set_timer(at, Timer::Retry(key)),
            _ => {}
        }
        self.note(Note::TaskEnded { task, attempt, at, outcome, sequel });
    }

    pub(super) fn retry_due(&mut self, key: TaskKey) {
        // After a reload the index may mean another task, or none.
        let has_task = |cycle: &&Cycle| cycle.is_open() && key.task.index() < cycle.graph.tasks.len();
        let run = self.cycle(key.cycle).filter(has_task).map(|cycle| cycle.task(key.task));
        if run.is_some_and(|run| run.state == TaskState::BackOff && run.ended() <= Some(self.now)) {
            self.cycle_mut(key.cycle).retry(key.task, None);
        }
    }

    /// Its siblings profit at once. Other cycles do when this one ends.
    fn learn_runtime(&mut self, key: TaskKey, ran: Span) {
        let cycle = &self.cycles[&key.cycle];
        let template = cycle.graph[key.task].template;
        self.history.record(&cycle.runtime_subject(template), key.cycle.time.hour().into(), ran);
        cycle.teach_pace(key.task, &mut self.history);
        if cycle.graph[template].tasks.len() > 1 {
            let learned = cycle.learned_runtime(template, &mut self.history);
            if cycle.runtime(key.task).differs_from(learned) {
                let seen = self.history.seen(&cycle.runtime_subject(template), key.cycle.time.hour());
                let cycle = self.cycle_mut(key.cycle);
                Arc::make_mut(&mut cycle.expected).runtimes.set(template.index(), learned);
                Arc::make_mut(&mut cycle.lore).runtimes.set(template.index(), seen);
                cycle.urgency_version = cycle.version;
            }
        }
    }
}
