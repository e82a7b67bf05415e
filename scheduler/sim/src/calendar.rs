//! Ties the simulation to dates, which cycles need and traces lack.

use std::sync::Arc;

use isotach_workflow::{Schedule, Span, Time, Workflow};

/// 2027-01-01T00Z. Any date would do, so long as it is not today's: a run must be repeatable.
const USUAL_ZERO: Time = Time::from_secs(1_798_761_600);

/// The midnight at which a simulation of these workflows begins: that of the latest `cycles.start`, or else
/// the first from [`USUAL_ZERO`] on at which all of them have a cycle, if there is one within a year.
pub fn time_zero(workflows: &[Arc<Workflow>]) -> Time {
    let schedules = || workflows.iter().filter_map(|workflow| workflow.cycles.as_ref());
    if let Some(start) = schedules().filter_map(Schedule::start).max() {
        return Time::EPOCH + whole_days(start - Time::EPOCH);
    }
    (0..366)
        .map(|day| USUAL_ZERO + Span::DAY * day)
        .find(|&midnight| schedules().all(|schedule| schedule.contains(midnight)))
        .unwrap_or(USUAL_ZERO)
}

/// The cycles that a simulation from `zero` to `end` holds, both ends included.
pub fn cycles_between(workflow: &Workflow, zero: Time, end: Time) -> impl Iterator<Item = Time> {
    let schedule = workflow.cycles.as_ref();
    let first = schedule.map_or(Some(zero), |schedule| schedule.after(zero - Span::from_millis(1)));
    std::iter::successors(first, move |&cycle| schedule?.after(cycle)).take_while(move |&cycle| cycle <= end)
}

pub(crate) fn whole_days(span: Span) -> Span {
    Span::DAY * span.millis().div_euclid(Span::DAY.millis())
}
