//! From the cycles' demands and the bookings to each pool's reservation.

use isotach_workflow::{Span, Time};

use super::demand::{scatter_margin, special_needs};
use super::placement::Ground;
use super::{CyclePlan, Part, PoolPlan};
use crate::capacity::{Change, Load, Timeline};
use crate::policy::Protection;
use crate::{PoolId, Snapshot};

/// Beyond this many occurrences, a repeating booking is taken to last for ever.
const OCCURRENCES: usize = 2000;
/// Further ahead than any notice.
const NOTICE_RANGE: Span = Span::HOUR;

/// What the graphs ask for, whatever the policy then reserves.
pub(super) fn pools(snapshot: &Snapshot, cycles: &[CyclePlan]) -> Vec<PoolPlan> {
    let demands = || cycles.iter().map(|planned| &planned.outlook.demand);
    let pool_plan = |(pool, _): (PoolId, &str)| {
        let mut changes = booked(snapshot, pool);
        demands().for_each(|demand| changes.extend(in_pool(&demand.changes, pool)));
        if snapshot.tasks_share_nodes {
            changes.extend(scatter_margin(
                demands().flat_map(|demand| in_pool(&demand.scatter, pool)).collect(),
            ));
        }
        let soon = |upcoming: &&super::Upcoming| {
            upcoming.ready_from <= snapshot.now + snapshot.longest_grace + NOTICE_RANGE
        };
        let listed = demands().flat_map(|demand| demand.upcoming.iter().take_while(soon));
        let mut upcoming: Vec<_> = listed.filter(|upcoming| upcoming.pool == pool).copied().collect();
        upcoming.sort_by_key(|upcoming| upcoming.ready_from);
        PoolPlan {
            reserved: Timeline::from_changes(changes),
            special: special_needs(demands(), pool),
            upcoming,
            capacity: snapshot.sizes[pool.index()].usable_load(),
        }
    };
    snapshot.pools().map(pool_plan).collect()
}

/// `None` if every task finds room wherever it falls in its window, so that none needs placing.
pub(super) fn contested_grounds(
    snapshot: &Snapshot,
    parts: &[Part],
    pools: &[PoolPlan],
) -> Option<Vec<Ground>> {
    let contested = |((pool, _), planned): ((PoolId, &str), &PoolPlan)| {
        let capacity = snapshot.sizes[pool.index()].usable_load();
        // Under a baseline, jobs stand in the windows all the time, and nothing is done about it.
        let heeds_jobs = matches!(snapshot.protection, Protection::Graph(_));
        let wanted =
            planned.reserved.with_ending(if heeds_jobs { &snapshot.unevictable[pool.index()] } else { &[] });
        wanted.first_above(snapshot.now, Time::NEVER, capacity).is_some()
    };
    let misfit = |part: &Part| part.has_misfit();
    if parts.is_empty() || !snapshot.pools().zip(pools).any(contested) && !parts.iter().any(misfit) {
        return None;
    }
    Some(grounds(snapshot))
}

pub(super) fn grounds(snapshot: &Snapshot) -> Vec<Ground> {
    let ground = |(pool, _): (PoolId, &str)| Ground {
        capacity: snapshot.sizes[pool.index()].usable_load(),
        taken: Timeline::from_changes(booked(snapshot, pool))
            .with_ending(&snapshot.unevictable[pool.index()]),
    };
    snapshot.pools().map(ground).collect()
}

/// Puts the policy's kind of reservation in place. Cycles beyond the horizon are taken to need as much as
/// the worst moment within it.
pub(super) fn apply_policy(snapshot: &Snapshot, cycles: &[CyclePlan], pools: &mut [PoolPlan]) {
    for ((pool, _), planned) in snapshot.pools().zip(pools) {
        if !matches!(snapshot.protection, Protection::Graph(_)) {
            let mut changes = booked(snapshot, pool);
            cycles.iter().for_each(|cycle| changes.extend(in_pool(&cycle.outlook.demand.rectangles, pool)));
            planned.reserved = Timeline::from_changes(changes);
            planned.special.clear();
        }
        let Some(horizon) = snapshot.horizon else { continue };
        let bookings = booked(snapshot, pool);
        let apply = |timeline: &mut Timeline, changes: &[Change], sign: fn(Load) -> Load| {
            changes.iter().for_each(|&(at, load)| timeline.add(at, Time::NEVER, sign(load)));
        };
        apply(&mut planned.reserved, &bookings, |load| -load);
        for timeline in
            planned.special.iter_mut().map(|(_, timeline)| timeline).chain([&mut planned.reserved])
        {
            timeline.raise_from(horizon, timeline.peak(snapshot.now, Time::NEVER));
        }
        apply(&mut planned.reserved, &bookings, |load| load);
    }
}

fn in_pool(changes: &[(PoolId, Change)], pool: PoolId) -> impl Iterator<Item = Change> + '_ {
    changes.iter().filter(move |(own, _)| *own == pool).map(|&(_, change)| change)
}

fn booked(snapshot: &Snapshot, pool: PoolId) -> Vec<Change> {
    let mut changes = Vec::new();
    let until =
        snapshot.horizon.unwrap_or(snapshot.now).max(snapshot.now + snapshot.longest_job * 2 + Span::DAY);
    for (booking, &(_, load)) in
        snapshot.bookings.iter().zip(&snapshot.booked).filter(|(_, own)| own.0 == pool)
    {
        let mut occurrences = booking.occurrences(snapshot.now).take_while(|&(from, _)| from < until);
        changes.extend(
            occurrences.by_ref().take(OCCURRENCES).flat_map(|(from, to)| [(from, load), (to, -load)]),
        );
        changes.extend(occurrences.next().map(|(from, _)| (from, load)));
    }
    changes
}
