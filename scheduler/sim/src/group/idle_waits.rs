//! Looks for jobs that waited beside idle nodes. It reads only what ran when, and shares nothing with the engine.

use std::collections::BTreeMap;

use isotach_engine::Eviction;
use isotach_workflow::{Span, Time};

use super::Site;
use crate::{History, Scenario, Stretch};

/// For the decisions themselves.
const LEEWAY: Span = Span::MINUTE;
/// A cycle's reservation may reach this far either side of the time that its tasks in fact took.
const RESERVATION_MARGIN: Span = Span::HOUR;

/// A time in which a job waited, and a pool had the idle nodes for it throughout. The worse comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum IdleWait {
    Needless,
    /// The nodes were being gathered for a wider job: one that was waiting then, and that started in this pool
    /// before this job's time limit would have been over.
    ForAWiderJob,
}

/// Nodes in use from each time on.
struct Steps(Vec<(Time, i64)>);

/// One for each wait and pool in which that lasted longer than the site's patience and the copying of the job's
/// files. Nodes that cycles used within the job's time limit are not idle. Every job counts as one that may run in
/// every pool, so pools that are run apart show what they leave unused.
pub(super) fn idle_waits(scenario: &Scenario, site: &Site, history: &History) -> Vec<IdleWait> {
    let waits = waits(history);
    let mut found = Vec::new();
    for (pool, imagined) in site.imagined().enumerate() {
        let here: Vec<&Stretch> =
            history.stretches.iter().filter(|it| usize::from(it.pool) == pool).collect();
        let outages = history.outages.iter().filter(|outage| site.pool_of_node(outage.0) == pool);
        let held = |of_tasks| {
            let stretches = here.iter().filter(move |it| it.task().is_some() == of_tasks);
            stretches.map(|it| (it.start, it.end, i64::from(it.request.nodes)))
        };
        let (jobs, tasks) =
            (Steps::of(held(false).chain(outages.map(|it| (it.1, it.2, 1)))), Steps::of(held(true)));
        let name = &site.group.pools[pool].name;
        let copying =
            site.group.pools.iter().map(|from| site.copy_time(&from.name, name)).max().unwrap_or_default();
        let allowed = site.group.patience + copying + LEEWAY;

        for &(job, since, until) in waits.iter().filter(|&&(_, since, until)| until - since > allowed) {
            let (asked, pace) = (&scenario.jobs[job], site.pace(job, pool as u8));
            let limit = asked.estimate.scaled(pace.recip().max(1.0));
            let needs_for = if asked.kind == Eviction::Checkpoint { Span::ZERO } else { limit };
            let idle = |from: Time, to: Time| {
                let reserved = tasks.peak(from - RESERVATION_MARGIN, to + needs_for + RESERVATION_MARGIN);
                i64::from(imagined.nodes) - jobs.peak(from, to) - reserved
            };
            let most = i64::from(imagined.nodes) - i64::from(asked.request.nodes);
            let spells =
                jobs.spells_within(most, since, until).into_iter().filter(|&(from, to)| to - from > allowed);
            let spells =
                spells.filter(|&(from, _)| idle(from, from + allowed) >= i64::from(asked.request.nodes));
            let judged = spells.map(|(from, _)| {
                let (then, room) = (from + allowed, idle(from, from + allowed));
                let later = &here[here.partition_point(|it| it.start < then)..];
                let for_a_wider_job = later.iter().take_while(|it| it.start < then + limit).any(|it| {
                    i64::from(it.request.nodes) > room
                        && it.job().is_some_and(|it| history.jobs[it].entered <= then)
                });
                if for_a_wider_job { IdleWait::ForAWiderJob } else { IdleWait::Needless }
            });
            found.extend(judged.min());
        }
    }
    found
}

/// Each job, with each time for which it waited.
fn waits(history: &History) -> Vec<(usize, Time, Time)> {
    let mut since: Vec<Time> = history.jobs.iter().map(|fate| fate.entered).collect();
    let mut waits = Vec::new();
    for (job, stretch) in history.stretches.iter().filter_map(|stretch| Some((stretch.job()?, stretch))) {
        waits.push((job, std::mem::replace(&mut since[job], stretch.end), stretch.start));
    }
    let unfinished = history.jobs.iter().enumerate().filter(|(_, fate)| fate.left.is_none());
    waits.extend(unfinished.map(|(job, _)| (job, since[job], history.end)));
    waits
}

impl Steps {
    fn of(held: impl Iterator<Item = (Time, Time, i64)>) -> Steps {
        let mut changes = BTreeMap::from([(Time::MIN, 0)]);
        for (from, to, nodes) in held {
            *changes.entry(from).or_default() += nodes;
            *changes.entry(to).or_default() -= nodes;
        }
        let steps = changes.into_iter().scan(0, |used, (at, change)| {
            *used += change;
            Some((at, *used))
        });
        Steps(steps.collect())
    }

    fn between(&self, from: Time, to: Time) -> impl Iterator<Item = (Time, i64)> {
        let steps = &self.0[self.0.partition_point(|&(at, _)| at <= from) - 1..];
        steps.iter().take_while(move |&&(at, _)| at < to).map(move |&(at, used)| (at.max(from), used))
    }

    fn peak(&self, from: Time, to: Time) -> i64 {
        self.between(from, to).map(|(_, used)| used).max().unwrap_or(0)
    }

    /// The times in which at most so many are in use.
    fn spells_within(&self, most: i64, from: Time, to: Time) -> Vec<(Time, Time)> {
        let (mut spells, mut began) = (Vec::new(), None);
        for (at, used) in self.between(from, to) {
            match used <= most {
                true => began = began.or(Some(at)),
                false => spells.extend(began.take().map(|began| (began, at))),
            }
        }
        spells.extend(began.map(|began| (began, to)));
        spells
    }
}
