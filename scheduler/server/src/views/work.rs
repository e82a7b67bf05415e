//! Jobs and attempts.

use isotach_engine::{AttemptRecord, Job, JobEnd, JobState, Node, Outcome, OwnerName, StopReason};
use isotach_proto::client;
use isotach_workflow::Time;

use super::{cycle_id, time};

pub fn job(job: &Job, latest: Option<&AttemptRecord>) -> client::Job {
    let (state, ended) = match job.state {
        JobState::Waiting => ("waiting", None),
        JobState::Running { .. } => ("running", None),
        JobState::Ended { end: JobEnd::Done, at } => ("done", Some(at)),
        JobState::Ended { end: JobEnd::Failed, at } => ("failed", Some(at)),
        JobState::Ended { end: JobEnd::TimedOut, at } => ("timed_out", Some(at)),
        JobState::Ended { end: JobEnd::Cancelled, at } => ("cancelled", Some(at)),
    };
    let (spec, ties) = (&job.spec, job.ties.as_deref());
    client::Job {
        id: job.id.0,
        name: spec.name.to_string(),
        user: spec.user.to_string(),
        project: spec.project.as_deref().map(Into::into),
        state: state.into(),
        resources: Some(spec.request.into()),
        features: spec.request.each.features.names(),
        counts: spec.counts.iter().map(|(name, count)| (name.to_string(), count)).collect(),
        pool: job.place().map(|place| &place.pool).or(spec.pool.as_ref()).map(|pool| pool.to_string()),
        journey: super::moves::journey(job),
        booking: spec.booking.as_deref().map(Into::into),
        time_limit_s: spec.time_limit.as_secs_f64(),
        preemptible: spec.eviction.name().into(),
        submitted: job.submitted.to_string(),
        ended: time(ended),
        evictions: job.evictions,
        waiting: None,
        attempt: latest.map(attempt),
        element_of: job.element().map(|element| element.array.0),
        index: job.element().map(|element| element.index),
        held: ties.is_some_and(|ties| ties.held.is_some()) && state == "waiting",
        note: ties
            .and_then(|ties| ties.unmet)
            .map(|unmet| unmet.why_never())
            .or_else(|| mishap(job, latest?)),
        awaits: ties.iter().flat_map(|ties| &ties.after).map(ToString::to_string).collect(),
        not_before: time(ties.and_then(|ties| ties.not_before)),
        ..client::Job::default()
    }
}

/// What the job's state does not tell of its latest try.
fn mishap(job: &Job, latest: &AttemptRecord) -> Option<String> {
    match (job.state, &latest.ended, latest.stop) {
        (JobState::Running { .. }, None, Some((since, why))) => {
            let since = since.nearest_second();
            Some(match why {
                StopReason::Evicted => format!("it was told at {since} to give way to other work"),
                StopReason::Cancelled => format!("it was cancelled at {since}, and has yet to stop"),
                _ => format!("it was told at {since} to stop"),
            })
        }
        (JobState::Waiting, Some((_, outcome)), _) if *outcome != Outcome::Stopped => {
            (*outcome != Outcome::SUCCESS).then(|| format!("try {} {outcome}", latest.try_number))
        }
        _ => None,
    }
}

pub fn node_silence((node, since): (&Node, Time)) -> String {
    format!("node {} has been silent since {}", node.spec.name, since.whole_second())
}

pub fn attempt(record: &AttemptRecord) -> client::Attempt {
    let outcome = record.ended.as_ref().map(|(_, outcome)| outcome);
    client::Attempt {
        id: record.id.to_string(),
        owner: match &record.owner {
            OwnerName::Task { workflow, cycle, name } => format!("{}/{name}", cycle_id(workflow, *cycle)),
            OwnerName::Job(job) => format!("job {job}"),
            OwnerName::Copy(cargo, _) => format!("the files of {cargo}"),
        },
        try_number: record.try_number,
        nodes: record.nodes.iter().map(|node| node.to_string()).collect(),
        started: record.started.to_string(),
        ended: time(record.ended.as_ref().map(|&(at, _)| at)),
        outcome: outcome.map(Outcome::to_string),
        exit_code: if let Some(&Outcome::Exited(code)) = outcome { Some(code) } else { None },
        silence: None,
    }
}
