//! Which restart files a state needs, to carry on somewhere that has none of its output.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use isotach_workflow::{Span, Time, Workflow};

use crate::owner::Owner;
use crate::store::Reader;
use crate::wildcards::files_at;

/// The most coming cycles that are considered, however far a path looks back.
const CYCLES_AHEAD: usize = 10_000;

/// The paths, as from the workflow's folder, for its unfinished cycles and for those to come. What should be
/// there and is not goes in `missing`.
pub(super) fn find(
    store: Reader,
    workflow: &Workflow,
    owner: &Owner,
    missing: &mut Vec<String>,
) -> Result<BTreeSet<PathBuf>> {
    let mut paths = BTreeSet::new();
    for (pattern, is_due) in patterns(store, workflow)? {
        let found = owner.acting(|| Ok(files_at(&workflow.dir, &pattern, missing))).unwrap_or_else(|error| {
            missing.push(format!("{}: {error}", workflow.name));
            Vec::new()
        });
        if found.is_empty() && is_due {
            missing.push(format!("{}: no file is at {pattern}", workflow.name));
        }
        paths.extend(found);
    }
    Ok(paths)
}

/// The same as paths with wildcards, each with whether the cycle that writes it has ended.
pub(crate) fn patterns(store: Reader, workflow: &Workflow) -> Result<Vec<(String, bool)>> {
    let Some(newest) = store.newest_cycle(&workflow.name)? else {
        let reached = store.cursor(&workflow.name)?.unwrap_or(Time::EPOCH);
        let first = workflow.cycles.as_ref().and_then(|cycles| cycles.after(reached)).unwrap_or(reached);
        return Ok(workflow.restart_files(first).map(|(pattern, _)| (pattern, false)).collect());
    };
    let live: BTreeSet<Time> = store.live_cycles(&workflow.name, Time::NEVER)?.into_iter().collect();
    let mut patterns = Vec::new();
    if workflow.cycles.is_none() && !live.contains(&newest) {
        // Nobody can say when the next cycle is, so each path is taken as it would look back to the newest.
        for (nth, (_, lag)) in workflow.restart_files(newest).enumerate() {
            patterns
                .extend(workflow.restart_files(newest + lag).nth(nth).map(|(pattern, _)| (pattern, false)));
        }
    }
    let after = |time: &Time| workflow.cycles.as_ref()?.after(*time);
    let reached = store.cursor(&workflow.name)?.unwrap_or(newest);
    let furthest = workflow.restart_files(newest).map(|(_, lag)| lag).max().unwrap_or_default();
    let coming = |from: Time| {
        let later = std::iter::successors(after(&from), after).take(CYCLES_AHEAD);
        later.take_while(move |&cycle| cycle - furthest <= from).chain(after(&from))
    };
    // Cycles that were run by hand may lie far beyond the schedule's.
    let cycles: BTreeSet<Time> = live.iter().copied().chain(coming(reached)).chain(coming(newest)).collect();

    let has_ended = |cycle| anyhow::Ok(!live.contains(&cycle) && store.has_cycle(&workflow.name, cycle)?);
    for cycle in cycles {
        for (pattern, lag) in workflow.restart_files(cycle) {
            // A cycle that is unfinished may have written only half, and writes it again if it starts over.
            let writer = match lag > Span::ZERO {
                true => Some(cycle - lag),
                false => workflow.cycles.as_ref().and_then(|it| it.at_or_before(cycle - Span::SECOND)),
            };
            let is_due = writer.map_or(Ok(false), has_ended)?;
            let is_current = lag == Span::ZERO && (live.contains(&cycle) || Some(cycle) == after(&newest));
            if !is_due && !is_current || has_ended(cycle)? {
                continue;
            }
            patterns.push((pattern, is_due));
        }
    }
    Ok(patterns)
}
