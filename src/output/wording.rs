//! The scheduler's views as text, for the commands that share them.

use std::fmt::Write;

use isotach_engine::TaskState;
use isotach_proto::client::{Alarm, Cycle, Deadline, Fallback, Happening, Input, Task};
use isotach_server::wall_time;
use isotach_workflow::{Span, Time, counted};

use super::{Table, one_line};

/// `2027-01-01T06:00:00Z`, without the milliseconds.
pub fn to_second(time: &str) -> String {
    time.split_once('.').map_or_else(|| time.into(), |(whole, _)| format!("{whole}Z"))
}

/// As [`to_second`], and without the date if that is today's.
pub fn clock(time: &str) -> String {
    let (time, now) = (to_second(time), wall_time().to_string());
    match time.split_once('T') {
        Some((date, clock)) if now.starts_with(date) => clock.into(),
        _ => time,
    }
}

/// A sentence of the scheduler's, with its times as [`clock`] gives them.
pub fn without_todays_date(text: &str) -> String {
    let now = wall_time().to_string();
    text.replace(now.split_inclusive('T').next().unwrap_or(&now), "")
}

/// Beyond ten seconds, milliseconds are noise.
pub fn length(seconds: Option<f64>) -> String {
    let rounded = |seconds: f64| if seconds.abs() < 10.0 { seconds } else { seconds.round() };
    seconds.map_or("-".into(), |seconds| Span::from_secs_f64(rounded(seconds)).to_string())
}

/// From one time to another, or to now, in whole seconds.
pub fn elapsed(from: &str, to: Option<&str>) -> Span {
    let read = |time: Option<&str>| time.and_then(|time| time.parse::<Time>().ok()).unwrap_or_else(wall_time);
    Span::from_secs((read(to) - read(Some(from))).millis().max(0) / 1000)
}

/// One line of a log, with `within` left off the front of its subject.
pub fn happening(happening: &Happening, within: &str) -> String {
    let subject = happening.subject.strip_prefix(within).unwrap_or(&happening.subject);
    let level = if happening.level == "info" || subject.starts_with(&happening.level) {
        String::new()
    } else {
        format!("{}: ", happening.level)
    };
    one_line(&format!("{}  {level}{subject} {}", to_second(&happening.time), happening.text))
}

/// Only one that still calls for someone is in capitals.
pub fn alarm(alarm: &Alarm) -> String {
    let Alarm { id, severity, state, text, .. } = alarm;
    let by = alarm.acknowledged.as_ref().and_then(|it| it.by.as_deref()).unwrap_or_default();
    let head = match &**state {
        "open" => format!("ALARM {id} ({severity}"),
        "acknowledged" => format!("Alarm {id} (acknowledged by {by}"),
        state => format!("Alarm {id} ({state}"),
    };
    let mut lines = vec![format!("{head}, raised {}): {text}", clock(&alarm.raised))];
    let details =
        [&alarm.threatens, &alarm.remedy].into_iter().filter(|it| state != "cleared" && !it.is_empty());
    lines.extend(details.map(|detail| format!("  {detail}")));
    lines.iter().map(|line| one_line(line)).collect::<Vec<_>>().join("\n")
}

pub fn count(cycle: &Cycle, state: TaskState) -> u32 {
    cycle.counts.get(state.name()).copied().unwrap_or(0)
}

/// `3 succeeded, 1 running, 8 waiting`
fn counts(cycle: &Cycle) -> String {
    use TaskState::*;
    let states = [Succeeded, Failed, Tolerated, Skipped, Expired, Running, BackOff, Ready, Waiting];
    let present = states.into_iter().filter(|&state| count(cycle, state) > 0);
    present.map(|state| format!("{} {}", count(cycle, state), state.name())).collect::<Vec<_>>().join(", ")
}

fn headline(cycle: &Cycle) -> String {
    let marks = [
        (cycle.research, ", at research priority"),
        (cycle.cold_start, ", cold start"),
        (cycle.degraded, ", degraded"),
        (cycle.late, ", late"),
    ];
    let marks: String = marks.into_iter().filter_map(|(holds, mark)| holds.then_some(mark)).collect();
    let tasks =
        if cycle.state == "ahead" { counted(cycle.task_count as usize, "task") } else { counts(cycle) };
    format!("{}  {}{marks}: {tasks}", cycle.id, cycle.state)
}

/// The headline, and under it a row for each deadline, input and task.
pub fn cycle(cycle: &Cycle) -> String {
    let mut tasks = Table::default();
    add_tasks(&mut tasks, &cycle.tasks);
    cycle_with(cycle, tasks)
}

/// For a cycle whose tasks came apart from it.
pub fn cycle_with(cycle: &Cycle, tasks: Table) -> String {
    let more = |omitted: u32, noun| {
        let text = format!("and {}: see --all", counted(omitted as usize, noun));
        (omitted > 0).then(|| vec![String::new(), String::new(), text])
    };
    let deadlines =
        deadline_rows(&cycle.deadlines).into_iter().chain(more(cycle.deadlines_omitted, "more deadline"));
    let inputs = cycle.inputs.iter().map(input_row).chain(more(cycle.inputs_omitted, "more input"));
    let degraded =
        cycle.degraded_by.iter().map(|cause| vec!["degraded".into(), String::new(), cause.clone()]);
    let mut rows = Table::default();
    degraded.chain(deadlines).chain(inputs).for_each(|row| rows.add(row));
    rows.append(tasks);
    more(cycle.tasks_omitted, "more task").into_iter().for_each(|row| rows.add(row));
    let mut text = headline(cycle);
    rows.write(&mut text, "\n  ", 0..0);
    text
}

/// `post[step=6] +40`, for one that stands for 40 others as well.
pub fn named(name: &str, alike: u32) -> String {
    if alike > 0 { format!("{name} +{alike}") } else { name.into() }
}

/// Each cause is told once, under the first deadline that it threatens.
fn deadline_rows(deadlines: &[Deadline]) -> Vec<Vec<String>> {
    let (mut rows, mut told) = (Vec::new(), std::collections::HashSet::new());
    for deadline in deadlines {
        let mut text = format!("due {}: {}", clock(&deadline.due), deadline.text);
        let risk = deadline.risk.as_ref();
        if let Some((from, to)) = risk.and_then(|risk| risk.likely_from.as_ref().zip(risk.likely_to.as_ref()))
            && deadline.prospect != "unknown"
        {
            _ = write!(text, ", likely {} to {}", clock(from), clock(to));
        }
        rows.push(vec!["deadline".into(), named(&deadline.task, deadline.alike), text]);
        if let Some(cause) = risk.and_then(|risk| risk.cause.as_ref()).filter(|cause| told.insert(&cause.key))
        {
            rows.push(vec![
                String::new(),
                String::new(),
                format!("because {}", without_todays_date(&cause.text)),
            ]);
        }
    }
    rows
}

fn input_row(input: &Input) -> Vec<String> {
    vec!["input".into(), named(&input.name, input.alike), input_text(input)]
}

pub fn input_text(input: &Input) -> String {
    let Some(at) = input.at.as_deref().map(clock) else {
        let mut text = input.reason.clone().unwrap_or_else(|| format!("{} is not there yet", input.file));
        for (what, time) in [("expected", &input.expected), ("cut-off", &input.cutoff)] {
            time.iter().for_each(|time| _ = write!(text, "; {what} {}", clock(time)));
        }
        return text;
    };
    let verb = if input.state == "arrived" { "arrived" } else { "cut off" };
    input.reason.as_ref().map_or_else(|| format!("{verb} {at}"), |reason| format!("{verb} {at}: {reason}"))
}

pub fn add_tasks(table: &mut Table, tasks: &[Task]) {
    for task in tasks {
        let state = if task.held && task.state == "waiting" { "held" } else { &task.state };
        table.add([state, &named(&task.name, task.alike), &task_facts(task).join(", ")]);
    }
}

fn task_facts(task: &Task) -> Vec<String> {
    let mut facts = Vec::new();
    if let Some(attempt) = &task.attempt {
        let doing =
            attempt.outcome.clone().unwrap_or_else(|| format!("for {}", elapsed(&attempt.started, None)));
        facts.push(format!("{doing} on {}", nodes(&attempt.nodes)));
        facts.extend((task.tries > 1).then(|| format!("try {}", task.tries)));
        facts.extend(attempt.silence.as_deref().map(without_todays_date));
        facts.extend(task.meters.iter().map(|(name, value)| format!("{name} at {value}")));
    } else if let (Some(started), Some(ended)) = (&task.started, &task.ended) {
        facts.push(format!("at {}, after {}", clock(ended), elapsed(started, Some(ended))));
    }
    facts.extend(task.labels.iter().map(|(name, text)| format!("{name}: {}", text.replace('\n', " "))));
    match (&task.waiting, &task.expected_end) {
        (Some(waiting), _) => facts.push(waiting.text.clone()),
        (None, Some(end)) => facts.push(format!("should end {}", clock(end))),
        (None, None) => {}
    }
    let is_told = task.waiting.as_ref().is_some_and(|waiting| waiting.kind == "fallback");
    facts.extend(
        task.fallback.as_ref().filter(|_| !is_told).and_then(|it| fallback(it, task.state == "running")),
    );
    facts
}

fn fallback(fallback: &Fallback, is_running: bool) -> Option<String> {
    let [decision, task_by] = [&fallback.decision, &fallback.task_by].map(|time| time.as_deref().map(clock));
    Some(match &*fallback.state {
        "taken" => "as its fallback".into(),
        "forbidden" => "its fallback is forbidden".into(),
        "expected" => format!("too late by the plan: it falls back at {}", decision?),
        "undecided" if is_running => format!("its fallback could be forced until {}", decision?),
        "undecided" => format!("it falls back at {} unless it starts by {}", decision?, task_by?),
        _ => return None,
    })
}

pub fn nodes(names: &[String]) -> String {
    match names {
        [first, rest @ ..] if rest.len() > 2 => named(first, rest.len() as u32),
        _ => names.join(","),
    }
}
