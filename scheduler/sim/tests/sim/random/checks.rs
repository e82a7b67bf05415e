//! What must hold of any history. Each check returns the first breach that it finds.

use isotach_engine::{Eviction, NodeId};
use isotach_sim::{Ending, History, Scenario, Stretch, Who};
use isotach_workflow::{Request, Span, Time};

use super::readiness::{Bound, Facts};

pub type Verdict = Result<(), String>;

macro_rules! require {
    ($holds:expr, $($breach:tt)*) => {
        if !$holds {
            return Err(format!($($breach)*));
        }
    };
}

fn holds_at(stretch: &Stretch, node: u32, time: Time) -> bool {
    (stretch.start..stretch.end).contains(&time) && stretch.placement.as_ref().unwrap().contains(NodeId(node))
}

fn fit_together(scenario: &Scenario, requests: &[Request]) -> bool {
    let total = |part: fn(&Request) -> u32| requests.iter().map(part).sum::<u32>();
    (requests.len() <= 1 || requests.iter().all(|request| !request.whole))
        && total(|request| request.each.cores) <= scenario.node.cores
        && total(|request| request.each.memory_mib) <= scenario.node.memory_mib
}

/// A node's load rises only when something starts on it, so those are the moments to look at.
pub fn nothing_is_overbooked(scenario: &Scenario, history: &History) -> Verdict {
    for stretch in &history.stretches {
        let (placement, who, at) = (stretch.placement.as_ref().unwrap(), &stretch.who, stretch.start);
        require!(placement.len() == stretch.request.nodes, "{who:?} got {} nodes", placement.len());
        for NodeId(node) in placement.iter() {
            require!(node < scenario.nodes, "{who:?} got node {node}, which does not exist");
            let there = history.stretches.iter().filter(|other| holds_at(other, node, at));
            let requests: Vec<_> = there.map(|other| other.request).collect();
            require!(
                fit_together(scenario, &requests),
                "with {who:?}, node {node} holds {requests:?} at {at}"
            );
            let mut outages = history.outages.iter().filter(|outage| outage.0 == node);
            require!(
                outages.all(|&(_, from, to)| stretch.end <= from || at >= to),
                "{who:?} ran on a failed node"
            );
        }
    }
    Ok(())
}

pub fn no_task_starts_early_or_twice(facts: &Facts) -> Verdict {
    for task in facts.instances() {
        let (id, attempts) = (facts.id(task), facts.attempts(task));
        let Some(first) = attempts.first() else { continue };
        let ready = facts.ready(task, Bound::MayStart);
        require!(ready != Time::NEVER, "{id} started at {}, and its needs never held", first.start);
        require!(first.start >= ready, "{id} started at {}, before its needs held at {ready}", first.start);
        require!(!facts.was_skipped(task), "{id} both ran and was skipped");
        for pair in attempts.windows(2) {
            require!(pair[0].ending != Ending::Finished, "{id} ran again after it had succeeded");
            require!(pair[0].end <= pair[1].start, "two attempts at {id} overlap");
        }
        let failures = attempts.iter().filter(|stretch| stretch.ending == Ending::Failed).count();
        require!(failures <= task.task.retries as usize + 1, "{id} was tried after its last retry");
    }
    Ok(())
}

pub fn jobs_are_treated_as_their_kind_allows(scenario: &Scenario, history: &History) -> Verdict {
    let mut free_from: Vec<_> = history.jobs.iter().map(|fate| fate.entered).collect();
    for stretch in &history.stretches {
        let Some(index) = stretch.job() else { continue };
        let (job, number) = (&scenario.jobs[index], scenario.jobs[index].number);
        require!(stretch.start >= free_from[index], "job {number} started early, or beside itself");
        free_from[index] = if stretch.ending == Ending::Finished { Time::NEVER } else { stretch.end };
        require!(job.kind != Eviction::None || stretch.notice.is_none(), "job {number} may not be evicted");
        if job.kind == Eviction::Checkpoint && stretch.ending == Ending::Evicted {
            require!(stretch.saving >= scenario.notice, "job {number} got only {} of notice", stretch.saving);
        }
    }
    Ok(())
}

pub fn every_job_finishes(scenario: &Scenario, history: &History) -> Verdict {
    let mut useful = vec![Span::ZERO; scenario.jobs.len()];
    for stretch in &history.stretches {
        if let Some(index) = stretch.job() {
            useful[index] += stretch.useful;
        }
    }
    for (job, useful) in scenario.jobs.iter().zip(useful) {
        require!(useful == job.run, "{job:?} did {useful} of its work");
    }
    Ok(())
}

/// For worlds in which no task fails for good.
pub fn every_cycle_finishes(facts: &Facts, history: &History) -> Verdict {
    for task in facts.instances() {
        let succeeded = facts.attempts(task).iter().any(|stretch| stretch.ending == Ending::Finished);
        let rightly_skipped = facts.was_skipped(task) && facts.ready(task, Bound::MayStart) == Time::NEVER;
        require!(succeeded || rightly_skipped, "{} never succeeded", facts.id(task));
    }
    require!(history.cycles_ended == history.opened.len(), "a cycle is still open");
    Ok(())
}

/// A late start is the fault of jobs that cannot be evicted if, when the task became ready, it would have
/// fitted beside the running tasks but not beside them and those jobs.
pub fn no_task_waits_for_a_job_that_cannot_be_evicted(
    scenario: &Scenario,
    history: &History,
    facts: &Facts,
) -> Verdict {
    for task in facts.instances() {
        let ready = facts.ready(task, Bound::MustStart);
        let Some(late) = facts.attempts(task).first().filter(|first| first.start > ready) else { continue };
        let fits_beside = |stays: &dyn Fn(&Who) -> bool| {
            let has_room = |&node: &u32| {
                let there = history
                    .stretches
                    .iter()
                    .filter(|other| stays(&other.who) && holds_at(other, node, ready));
                fit_together(
                    scenario,
                    &there.map(|other| other.request).chain([late.request]).collect::<Vec<_>>(),
                )
            };
            (0..scenario.nodes).filter(has_room).count() >= late.request.nodes as usize
        };
        let is_task = |who: &Who| matches!(who, Who::Task(_));
        let is_fixed = |who: &Who| match who {
            Who::Task(_) => true,
            Who::Job { index } => scenario.jobs[*index].kind == Eviction::None,
        };
        require!(
            fits_beside(&is_fixed) || !fits_beside(&is_task),
            "{} was ready at {ready}, and waited {} beside {}",
            facts.id(task),
            late.start - ready,
            describe(
                scenario,
                history.stretches.iter().filter(|s| is_fixed(&s.who) && (s.start..s.end).contains(&ready))
            )
        );
    }
    Ok(())
}

fn describe<'a>(scenario: &Scenario, stretches: impl Iterator<Item = &'a Stretch>) -> String {
    let line = |stretch: &Stretch| {
        let who = match &stretch.who {
            Who::Task(task) => task.to_string(),
            Who::Job { index } => {
                format!("job {}, which cannot be evicted", scenario.jobs[*index].number)
            }
        };
        let nodes: Vec<_> = stretch.placement.as_ref().unwrap().iter().map(|node| node.0).collect();
        format!("\n  {who}: {} on {nodes:?} since {}", stretch.request, stretch.start)
    };
    stretches.map(line).collect()
}
