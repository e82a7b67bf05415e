//! How far into its run a task is when its first meter shows a value. Models take time to start and may
//! slow down as they go, so this is learned and not taken to be even.

use isotach_workflow::{Span, TaskIx, TemplateIx, Time};
use smallvec::SmallVec;

use super::Cycle;
use crate::Subject;
use crate::history::History;

/// The shares of a meter's range at which the time is noted.
const MARKS: [f64; 8] = [0.0, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 1.0];
/// Runs are scaled to this length before they are recorded.
const SCALED_RUN: Span = Span::HOUR;

/// What one try's first meter has done so far.
#[derive(Clone, Debug, Default)]
pub(super) struct Trail {
    passed: SmallVec<[Time; MARKS.len()]>,
    longest_pause: Span,
}

/// At each mark: the usual share of the run that has gone, and its standard deviation.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pace([(f64, f64); MARKS.len()]);

impl Pace {
    pub fn even() -> Pace {
        Pace(MARKS.map(|done| (done, 0.03 + 0.08 * (done * (1.0 - done)).sqrt())))
    }

    /// With `done` of the meter's range behind it.
    pub fn at(&self, done: f64) -> (f64, f64) {
        let next = MARKS.partition_point(|&mark| mark < done).clamp(1, MARKS.len() - 1);
        let along = ((done - MARKS[next - 1]) / (MARKS[next] - MARKS[next - 1])).clamp(0.0, 1.0);
        let (from, to) = (self.0[next - 1], self.0[next]);
        (from.0 + (to.0 - from.0) * along, from.1 + (to.1 - from.1) * along)
    }
}

impl Trail {
    /// Notes the marks from one report to the next. After a restart the early ones are missing, and none is noted.
    fn extend(&mut self, from: Option<(f64, Time)>, started: Time, (done, at): (f64, Time)) {
        let (before, since) = from.unwrap_or((0.0, started));
        self.longest_pause = self.longest_pause.max(at - since);
        if from.is_some() && self.passed.is_empty() {
            return;
        }
        for &mark in MARKS[self.passed.len()..].iter().take_while(|&&mark| mark <= done) {
            let along = if done > before { (mark - before) / (done - before) } else { 1.0 };
            self.passed.push(since + (at - since).scaled(along));
        }
    }
}

impl Cycle {
    /// Call before the new value is stored.
    pub(super) fn follow_pace(&mut self, task: TaskIx, value: i64, at: Time) {
        let (from, to) = (self.first_meter(task), (self.share_of_meter(task, 0, value), at));
        let started = self.task(task).started().unwrap_or(at);
        self.progress.entry(task).or_default().trail.extend(from, started, to);
    }

    pub(crate) fn share_of_meter(&self, task: TaskIx, meter: u16, value: i64) -> f64 {
        (value as f64 / self.graph.template(task).meters[usize::from(meter)].end as f64).clamp(0.0, 1.0)
    }

    /// The longest that the task's first meter has stood still before moving on. Zero if that is not known.
    pub(crate) fn longest_pause(&self, task: TaskIx) -> Span {
        self.progress.get(&task).map_or(Span::ZERO, |progress| progress.trail.longest_pause)
    }

    /// Of a task that has just succeeded.
    pub(crate) fn teach_pace(&self, task: TaskIx, history: &mut History) {
        let run = self.task(task);
        let (Some(last), Some(started), Some(ended)) = (self.first_meter(task), run.started(), run.ended())
        else {
            return;
        };
        let mut trail = self.progress[&task].trail.clone();
        trail.extend(Some(last), started, (1.0, ended.max(last.1)));
        let length = (ended - started).max(Span::from_millis(1)).as_secs_f64();
        for (mark, at) in trail.passed.into_iter().enumerate() {
            let gone = SCALED_RUN.scaled(((at - started).as_secs_f64() / length).clamp(0.0, 1.0));
            history.record(
                &self.pace_subject(self.graph[task].template, mark),
                self.key.time.hour().into(),
                gone,
            );
        }
    }

    pub(super) fn learned_pace(&self, template: TemplateIx, history: &mut History) -> Pace {
        let mut pace = Pace::even();
        for (mark, (gone, spread)) in pace.0.iter_mut().enumerate() {
            let seen = history.seen(&self.pace_subject(template, mark), self.key.time.hour());
            let share = |quantile| seen.quantile(quantile).as_secs_f64() / SCALED_RUN.as_secs_f64();
            if !seen.values.is_empty() {
                let doubt = (2.0 / (2.0 + seen.values.len() as f64)).powi(2);
                (*gone, *spread) = (share(0.5), (share(0.84) - share(0.16)) / 2.0 + *spread * doubt);
            }
        }
        pace
    }

    fn first_meter(&self, task: TaskIx) -> Option<(f64, Time)> {
        self.meter_report(task, 0).map(|(value, at)| (self.share_of_meter(task, 0, value), at))
    }

    fn pace_subject(&self, template: TemplateIx, mark: usize) -> Subject {
        let template = &self.graph[template];
        Subject::Pace {
            workflow: self.workflow.name.clone(),
            task: template.name.clone(),
            percent: (MARKS[mark] * 100.0).round() as u8,
            declared: template.runtime,
        }
    }
}
