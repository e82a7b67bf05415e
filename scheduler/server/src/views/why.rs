//! Why a task, input or job stands where it does, in a sentence or two.

use std::collections::BTreeMap;

use isotach_engine::{
    Cycle, InputState, Item, JobWaiting, Level, Risk, Risks, RootCause, Scarcity, Shortage, Snapshot, Story,
    TaskState, hindsight,
};
use isotach_proto::client::{self, Explanation};
use isotach_workflow::{InputIx, TaskIx, counted, quoted};

use super::{cycle_id, risks};

/// One for each cause that threatens any of these deadlines, told through the one that is due first. The
/// instances of one task count as one cause.
pub fn threats(snapshot: &Snapshot, risks: &Risks, chosen: impl Fn(&Risk) -> bool) -> Vec<Explanation> {
    let level = |risk: &Risk| risks.level(risk, snapshot.now);
    let key = |risk: &Risk| risk.cause.as_ref().map(RootCause::key);
    let mut by_cause: BTreeMap<Option<String>, Vec<&Risk>> = BTreeMap::new();
    for risk in risks.iter().filter(|risk| chosen(risk) && level(risk) > Level::OnTrack) {
        by_cause
            .entry(key(risk).and_then(|key| key.split('[').next().map(String::from)))
            .or_default()
            .push(risk);
    }
    let mut groups: Vec<Vec<&Risk>> = by_cause.into_values().collect();
    let urgency = |risk: &&Risk| (level(risk) < Level::AtRisk, risk.due);
    groups.iter_mut().for_each(|group| group.sort_by_key(urgency));
    groups.sort_by_key(|group| urgency(&group[0]));
    let explain = |group: Vec<&Risk>| {
        let (first, risk) = (group[0], risks::risk(risks, group[0], snapshot.now));
        let mut text = format!("{} is due at {}: {}", first.task, first.due.nearest_second(), risk.text);
        text.extend(risk.cause.iter().map(|cause| format!(", because {}", cause.text)));
        text.push('.');
        if group.len() > 1 {
            let is_same = group.iter().all(|other| key(other) == key(first));
            let subject = if is_same { "The same threatens" } else { "Tasks of that name threaten" };
            text += &format!(" {subject} {}.", counted(group.len() - 1, "more deadline"));
        }
        let remedy = risk.cause.as_ref().map(|cause| cause.remedy.clone());
        Explanation {
            subject: first.task.to_string(),
            text,
            remedy,
            cause: risk.cause.clone(),
            risk: Some(risk),
            priority: None,
        }
    };
    groups.into_iter().map(explain).collect()
}

/// The first product of this cycle that came out late, if any did.
pub fn first_late(snapshot: &Snapshot, risks: &Risks, cycle: &Cycle) -> Option<Explanation> {
    let late = || cycle.tasks().map(|(task, _)| task).filter(|&task| came_late(cycle, task));
    let mut explanation =
        task(snapshot, risks, cycle, late().min_by_key(|&task| cycle.deadline(task))?, None);
    if let more @ 1.. = late().count() - 1 {
        explanation.text += &format!(" The cycle has missed {}.", counted(more, "more deadline"));
    }
    Some(explanation)
}

fn came_late(cycle: &Cycle, task: TaskIx) -> bool {
    let run = cycle.task(task);
    run.state == TaskState::Succeeded && cycle.deadline(task).is_some_and(|due| run.ended() > Some(due))
}

/// `story` is for a task that is still owed.
pub fn task(
    snapshot: &Snapshot,
    risks: &Risks,
    cycle: &Cycle,
    task: TaskIx,
    story: Option<Story>,
) -> Explanation {
    let (key, subject) = (cycle.key.task(task), cycle.task_ref(task));
    let state = cycle.task(task).state;
    let mut text = format!("{subject} {}", standing(snapshot, cycle, task));

    let front = story.as_ref().and_then(|story| story.front).filter(|&front| front != Item::Task(key));
    let front = front.filter(|_| cycle.is_open());
    match front {
        Some(Item::Task(other)) => text.extend(snapshot.cycle(other.cycle).map(|theirs| {
            let name = if other.cycle == cycle.key {
                theirs.graph.task_name(other.task)
            } else {
                theirs.task_ref(other.task).to_string()
            };
            format!(". At the root, {name} {}", standing(snapshot, theirs, other.task))
        })),
        Some(Item::Input(other)) => text.extend(snapshot.cycle(other.cycle).map(|theirs| {
            format!(
                ". At the root, {} {}",
                theirs.input_ref(other.input),
                input_standing(theirs, other.input)
            )
        })),
        None => {}
    }

    let risk = risks.of(cycle, task).filter(|_| state.is_owed());
    let cause = match risk {
        Some(risk) if risk.cause.is_some() => risk.cause.as_ref(),
        // With no deadline in danger, only what stops or hides it is worth acting on.
        _ => story.as_ref().and_then(|story| {
            let calls_for_action = |cause: &&RootCause| {
                story.end.is_none()
                    || matches!(
                        cause,
                        RootCause::SilentNode { .. } | RootCause::LateInput { arrived: None, .. }
                    )
            };
            story.cause.as_ref().filter(calls_for_action)
        }),
    };
    let view = risk.map(|risk| risks::risk(risks, risk, snapshot.now));
    match (cycle.deadline(task), &view, story.as_ref().and_then(|story| story.end)) {
        (Some(due), Some(view), _) => text += &format!(". Due at {}: {}", due.nearest_second(), view.text),
        (Some(_), None, _) if state.is_final() => {
            text.extend(snapshot.prospect(key).map(|prospect| format!(". Deadline: {prospect}")));
            text.extend(
                came_late(cycle, task).then(|| format!(". The cause: {}", hindsight(cycle, task).text)),
            );
        }
        // A story makes a gloomy guess at an overdue input, which is no time to quote.
        _ if matches!(cause, Some(RootCause::LateInput { arrived: None, .. })) => {}
        (.., Some(end)) => text += &format!(". It should end at about {}", end.nearest_second()),
        _ => {}
    }
    if let Some(cause) = cause.filter(|cause| !is_about(cause, front.unwrap_or(Item::Task(key)))) {
        text += &format!(". The cause: {cause}");
    }
    let cause = cause.map(risks::cause);
    let remedy = cause.as_ref().map(|cause| cause.remedy.clone()).or_else(|| {
        let has_failed = matches!(state, TaskState::Tolerated | TaskState::BackOff);
        has_failed.then(|| format!("See why it failed: `isotach logs {}`.", quoted(&subject)))
    });
    text.push('.');
    if state == TaskState::Ready {
        text.extend(unfit_nodes(snapshot, cycle.graph.template(task).pool.as_deref()));
    }
    Explanation { subject: subject.to_string(), text, remedy, cause, risk: view, priority: None }
}

/// A sentence on the nodes that take no work for lack of a mount, if there are any.
pub fn unfit_nodes(snapshot: &Snapshot, pool: Option<&str>) -> Option<String> {
    let nodes: Vec<_> =
        snapshot.unfit_nodes().filter(|node| pool.is_none_or(|pool| *pool == *node.spec.pool)).collect();
    (!nodes.is_empty()).then(|| format!(" Note that {}.", isotach_engine::alarms::unfit_text(&nodes)))
}

pub fn input(snapshot: &Snapshot, risks: &Risks, cycle: &Cycle, input: InputIx) -> Explanation {
    let subject = cycle.input_ref(input);
    let expected = cycle.key.time + cycle.graph[input].expected.unwrap_or_default();
    let own = match cycle.input(input) {
        InputState::CutOff { holds_cycle: true, .. } => RootCause::MissingInput { input: subject.clone() },
        InputState::CutOff { at, .. } | InputState::Arrived { at } => {
            RootCause::LateInput { input: subject.clone(), expected, arrived: Some(*at) }
        }
        InputState::Awaited { .. } => {
            RootCause::LateInput { input: subject.clone(), expected, arrived: None }
        }
    };
    let key = own.key();
    let threatened = risks.iter().filter(|risk| risk.cause.as_ref().is_some_and(|cause| cause.key() == key));
    let threatened: Vec<&Risk> = threatened.collect();
    let mut text = format!("{subject} {}.", input_standing(cycle, input));
    if let Some(first) = threatened.iter().min_by_key(|risk| risk.due) {
        let (count, due) = (counted(threatened.len(), "deadline"), first.due.nearest_second());
        text += &format!(" It threatens {count}, first that of {} at {due}.", first.task);
    }
    let is_overdue = matches!(own, RootCause::LateInput { arrived: None, .. }) && snapshot.now > expected;
    let needs_action = is_overdue || matches!(own, RootCause::MissingInput { .. });
    let remedy = needs_action.then(|| risks::remedy(&own));
    Explanation { subject: subject.to_string(), text, remedy, ..Explanation::default() }
}

/// `cause` is what keeps it in the queue, if anything does.
pub fn job(job: &client::Job, cause: Option<&JobWaiting>) -> Explanation {
    let (id, attempt) = (job.label(), job.attempt.as_ref());
    let evictions = counted(job.evictions as usize, "time");
    let evicted =
        if job.evictions > 0 { format!(" It has been evicted {evictions}.") } else { String::new() };
    let (text, remedy) = match (&*job.state, attempt) {
        ("waiting", _) => {
            let reason = job.waiting.as_deref().unwrap_or("is about to");
            let remedy = cause.and_then(|cause| remedy_for_wait(cause, &job.preemptible));
            let has_run = if attempt.is_some() { "is not running" } else { "has not started" };
            (format!("{has_run}: {}.", with_subject(reason)), remedy.map(String::from))
        }
        ("running", Some(attempt)) if attempt.silence.is_some() => (
            format!("was running on {} when last heard of.", attempt.nodes.join(", ")),
            Some("It stays there until the node returns or is fenced.".into()),
        ),
        ("running", Some(attempt)) => (format!("is running on {}.", attempt.nodes.join(", ")), None),
        ("failed" | "timed_out", Some(attempt)) => (
            format!("has failed ({}).", attempt.outcome.as_deref().unwrap_or("no outcome is known")),
            Some(format!("See why: `isotach logs {id}`.")),
        ),
        ("failed" | "timed_out", None) => ("has failed.".into(), None),
        (state, _) => (format!("is {state}."), None),
    };
    let evicted = job.journey.iter().fold(evicted, |text, journey| format!("{text} {journey}"));
    let note = job.note.as_ref().map(|note| format!(" Note that {note}.")).unwrap_or_default();
    let subject = format!("job {}", job.id);
    Explanation { text: format!("Job {id} {text}{note}{evicted}"), subject, remedy, ..Explanation::default() }
}

fn remedy_for_wait(cause: &JobWaiting, preemptible: &str) -> Option<&'static str> {
    match cause {
        JobWaiting::ForQuota(_) => Some("See the quotas: `isotach quotas`, `isotach projects`."),
        JobWaiting::NoNodes | JobWaiting::ForAccount(_) => Some("See which are out: `isotach nodes`."),
        JobWaiting::ForReservation { .. }
        | JobWaiting::ForCount(Shortage { cause: Scarcity::Reserved { .. }, .. }) => match preemptible {
            "none" => Some("It could start sooner with a shorter `--time`, or with `--preemptible`."),
            "requeue" => Some(
                "It would probably lose its work if it borrowed them. It could start sooner with a shorter \
                 `--time`, or with `--preemptible checkpoint`.",
            ),
            _ => None,
        },
        _ => None,
    }
}

/// Why a job waits, as a clause that stands by itself. Some of the reasons read on from the job's name.
pub fn with_subject(reason: &str) -> String {
    match reason.split(' ').next() {
        Some("is" | "has" | "waits" | "would" | "may" | "needs") => format!("it {reason}"),
        Some("held") => format!("it is {reason}"),
        _ => reason.into(),
    }
}

/// Reads on from the task's name.
fn standing(snapshot: &Snapshot, cycle: &Cycle, task: TaskIx) -> String {
    let run = cycle.task(task);
    let since = |what: &str, at: Option<isotach_workflow::Time>| {
        at.map(|at| format!(" {what} {}", at.nearest_second())).unwrap_or_default()
    };
    match (snapshot.waiting(cycle.key.task(task)), run.state) {
        (Some(waiting), TaskState::Ready) => format!("is ready, but {waiting}"),
        (Some(_), TaskState::Waiting) if !cycle.is_open() => {
            format!("waits for {} to open", cycle_id(&cycle.workflow.name, cycle.key.time))
        }
        (Some(waiting), _) => waiting.to_string(),
        (None, TaskState::Running) => {
            let meter =
                cycle.graph.template(task).meters.first().filter(|_| cycle.meter_report(task, 0).is_some());
            let meter = meter
                .map(|meter| format!(", with {} at {} of {}", meter.name, cycle.meter(task, 0), meter.end));
            format!("has been running{}{}", since("since", run.started()), meter.unwrap_or_default())
        }
        (None, TaskState::Succeeded) => format!("succeeded{}", since("at", run.ended())),
        (None, TaskState::Failed) => format!("failed{}", since("at", run.ended())),
        (None, TaskState::Tolerated) => {
            format!("failed{}, and the cycle does without it", since("at", run.ended()))
        }
        (None, TaskState::Expired) => "expired before it could start".to_owned(),
        (None, _) => match cycle.graph[task].needs {
            Some(needs) => format!("was skipped (it needs {})", cycle.graph.describe(needs)),
            None => "was skipped".to_owned(),
        },
    }
}

fn input_standing(cycle: &Cycle, input: InputIx) -> String {
    let declared = &cycle.graph[input];
    match cycle.input(input) {
        InputState::Arrived { at } => format!("came at {}", at.nearest_second()),
        InputState::CutOff { at, reason, .. } => format!("was cut off at {}: {reason}", at.nearest_second()),
        InputState::Awaited { reason } => {
            let times = [("expected", declared.expected), ("cut-off", declared.cutoff)].into_iter();
            let times =
                times.filter_map(|(what, offset)| Some(format!("{what} at {}", cycle.key.time + offset?)));
            let facts: Vec<String> = reason.iter().cloned().chain(times).collect();
            if facts.is_empty() {
                "has not come".to_owned()
            } else {
                format!("has not come ({})", facts.join("; "))
            }
        }
    }
}

/// Whether telling how `item` stands has said all that the cause would.
fn is_about(cause: &RootCause, item: Item) -> bool {
    match cause {
        RootCause::LateInput { input, .. } | RootCause::MissingInput { input } => {
            item == Item::Input(input.key)
        }
        RootCause::FailedTask { task, retried: false } => item == Item::Task(task.key),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reason_why_a_job_waits_has_a_subject() {
        for (reason, clause) in [
            ("is held", "it is held"),
            ("held by a quota: ann may run 1 job", "it is held by a quota: ann may run 1 job"),
            ("too few nodes are up", "too few nodes are up"),
        ] {
            let waiting = Some(reason.into());
            let view = client::Job { id: 7, state: "waiting".into(), waiting, ..Default::default() };
            assert_eq!(job(&view, None).text, format!("Job 7 has not started: {clause}."));
        }
    }

    #[test]
    fn a_remedy_follows_from_the_cause_and_not_from_its_words() {
        let has_remedy = |cause: JobWaiting| {
            let (state, preemptible) = ("waiting".into(), "none".into());
            let view =
                client::Job { state, preemptible, waiting: Some(cause.to_string()), ..Default::default() };
            job(&view, Some(&cause)).remedy.is_some()
        };
        assert!(has_remedy(JobWaiting::ForReservation { from: isotach_workflow::Time::EPOCH }));
        assert!(!has_remedy(JobWaiting::ForBooking { name: "reserved".into() }));
    }
}
