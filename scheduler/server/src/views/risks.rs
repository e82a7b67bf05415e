//! A deadline's risk, and what would help.

use isotach_engine::{Level, Risk, Risks, RootCause};
use isotach_proto::client;
use isotach_workflow::{Span, Time, quoted};

use super::{cycle_id, time};

/// As it stands for a reader at `now`.
pub fn risk(risks: &Risks, risk: &Risk, now: Time) -> client::Risk {
    let level = risks.level(risk, now);
    client::Risk {
        level: level.name().replace(' ', "_"),
        chance_late: risk.chance_late,
        expected_end: time(risk.expected_end),
        likely_from: time(risk.likely.0),
        likely_to: time(risk.likely.1),
        enough_history: risk.enough_history,
        by_fallback: risk.by_fallback,
        assessed: risks.made.to_string(),
        text: outlook(risks, risk, level),
        cause: risk.cause.as_ref().map(cause),
    }
}

pub fn cause(cause: &RootCause) -> client::Cause {
    client::Cause { key: cause.key(), text: cause.to_string(), remedy: remedy(cause) }
}

fn outlook(risks: &Risks, risk: &Risk, level: Level) -> String {
    let chance = match (risk.chance_late * 100.0).round() {
        0.0 => format!("under {}%", 100u64.div_ceil(risks.draws)),
        100.0 => format!("over {}%", 100 - 100u64.div_ceil(risks.draws)),
        percent => format!("{percent}%"),
    };
    let margin = match risk.expected_end {
        Some(end) if end > risk.due => format!("about {} late", roughly(end - risk.due)),
        Some(end) => format!("about {} to spare", roughly(risk.due - end)),
        None if level >= Level::AtRisk => {
            return format!("{}, and will not end as things stand", level.name());
        }
        None => "not expected to run".to_owned(),
    };
    let margin = if risk.by_fallback { margin + " by way of a fallback" } else { margin };
    let history = if risk.enough_history { "" } else { ", on little history" };
    match level {
        Level::Late => format!("overdue, and will be {margin}"),
        Level::Unknown if risk.blind => "unknown".to_owned(),
        Level::Unknown => format!("unknown: last assessed at {}", risks.made.nearest_second()),
        _ => format!("{}, {margin} ({chance} chance of being late{history})", level.name()),
    }
}

fn roughly(span: Span) -> Span {
    let unit = if span < Span::MINUTE * 10 { Span::SECOND } else { Span::MINUTE };
    unit * ((span + unit / 2).millis() / unit.millis()).max(1)
}

/// A sentence that names the command that would help.
pub fn remedy(cause: &RootCause) -> String {
    match cause {
        RootCause::LateInput { input, arrived: None, .. }
            if input.graph.input_template(input.key.input).proceed_on_cutoff =>
        {
            format!("Chase the data, or go on without it: `isotach skip {}`.", quoted(input))
        }
        RootCause::LateInput { input, arrived: None, .. } => {
            format!(
                "Chase the data. To start what needs it all the same: `isotach satisfy {}`.",
                quoted(input)
            )
        }
        RootCause::MissingInput { input } => {
            format!(
                "Once the data is there, or to start what needs it all the same: `isotach satisfy {}`.",
                quoted(input)
            )
        }
        RootCause::SlowTask { task, ended: false, .. } => {
            format!("See whether it is stuck: `isotach logs {}`.", quoted(task))
        }
        RootCause::LateInput { .. }
        | RootCause::SlowTask { .. }
        | RootCause::HeldTask { started: true, .. } => {
            "That time cannot be won back: warn those who use the products.".to_owned()
        }
        RootCause::FailedTask { task, retried: false } => {
            format!("Read `isotach logs {0}`, then `isotach rerun {0}`.", quoted(task))
        }
        RootCause::FailedTask { task, .. } => {
            format!("See what became of its tries: `isotach logs {} --try 1`, and so on.", quoted(task))
        }
        RootCause::UnreliableTask { task, .. } => {
            format!("Mend it, or give `{}` more `retries`.", task.name())
        }
        RootCause::DroppedTask { task } => {
            format!(
                "Run it with `isotach rerun {0}`, or vouch for it with `isotach mark-done {0}`.",
                quoted(task)
            )
        }
        RootCause::HeldTask { task, .. } => {
            format!(
                "Let it go with `isotach release {0}`, or start it with `isotach trigger {0}`.",
                quoted(task)
            )
        }
        RootCause::Cycle { workflow, time, .. } => {
            format!("Look at that cycle: `isotach status {}`.", cycle_id(workflow, *time))
        }
        RootCause::TooFewNodes { .. } => {
            "Bring nodes back (`isotach nodes`), or free some with `isotach cancel JOB`.".to_owned()
        }
        RootCause::BatchQueue { .. } => {
            "Raise its job's priority in the batch system, or give the bridge the right to reserve."
                .to_owned()
        }
        RootCause::Limit { name, .. } => format!("Raise the limit `{name}` in the workflow file."),
        RootCause::SilentNode { node, .. } => {
            format!("Restart its agent, or power it off and run `isotach nodes fence {}`.", quoted(node))
        }
        RootCause::TightDeadline { task, .. } => {
            let workflow = &task.workflow;
            format!(
                "Nothing has gone wrong: `isotach plan` on the file of {workflow} shows the critical path."
            )
        }
    }
}
