//! One task: why it stands as it does, its attempts, its log and its run times.

use std::time::Duration;

use axum::extract::{Path, Query};
use axum::response::Response;
use axum::routing::get;
use isotach_proto::client::{Explanation, PastRun, Task, TaskDetail, TaskRequest};
use isotach_server::{Caller, Error, Role};
use isotach_workflow::{Request, Span};
use maud::{Markup, html};
use serde::Deserialize;

use super::cycle::{task_badge, trail};
use super::deadlines::{margin, standing};
use super::{attempts, input, log, orders, typed};
use crate::charts::{self, Column};
use crate::portal::addresses::{Place, url};
use crate::portal::states::badge_saying;
use crate::portal::times::{clock, cycle_name, exact_clock, length, time};
use crate::portal::words::sentence;
use crate::portal::{Audience, Page, Routes, Section, Visit};

/// Questions take turns, and the rest of the page must not wait for someone's what-if.
const WHY_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
struct Choice {
    /// Whose log is shown. By default the latest.
    #[serde(default)]
    attempt: String,
}

pub fn routes() -> Routes {
    Routes::new().route("/cycles/{workflow}/{cycle}/{*name}", get(task))
}

/// Tasks and inputs share one set of names, and so one set of addresses.
async fn task(
    visit: Visit,
    Path((workflow, cycle, name)): Path<(String, String, String)>,
    Query(choice): Query<Choice>,
) -> Response {
    let page = async {
        let asked = Place { workflow: &workflow, cycle: typed("the cycle", &cycle)?, name: &name };
        let request = TaskRequest { workflow: workflow.clone(), cycle: cycle.clone(), name: name.clone() };
        let detail = match visit.call("GetTask", |api| async move { api.task(request).await }).await {
            Err(missing @ Error::NotFound(_)) => {
                return input::page(&visit, asked).await.map_err(|_| missing);
            }
            detail => detail?,
        };
        let task = detail.task.clone().unwrap_or_default();
        let place = asked.with(&task.name);
        let chosen = attempts::chosen(&detail.attempts, &choice.attempt);
        let log = match chosen {
            Some(attempt) if visit.caller.role >= Role::Operator => log::tail(&visit, attempt, false).await,
            Some(_) => html! { p.none { "Reading a task's log needs the role operator." } },
            None => html! { p.none { "It has not started." } },
        };
        let body = html! {
            header.page { (trail(place)) h1 { (task.name) } (task_badge(&task)) (actions(&task, &detail, place, &visit.caller)) }
            (why(&visit, place).await)
            div #panels .desk {
                div.column { (attempts::table(&detail.attempts, chosen, &place.url())) section #log .card { (log::heading(chosen, &visit.caller, false)) (log) } }
                div.column { (facts(&task, &detail)) (history(&detail)) }
            }
        };
        Ok(Page::new(place.label(), body))
    };
    visit.live(Section::Cycles, Audience::Role, page).await
}

/// The answer of `isotach why`. There is none for a cycle that has left memory.
pub async fn why(visit: &Visit, place: Place<'_>) -> Markup {
    let id = place.id();
    let answer = visit.call("Why", |api| async move { api.why(id).await });
    let Ok(answer) = tokio::time::timeout(WHY_PATIENCE, answer).await else {
        return html! { section #why .card { h2 { "Why" } p.none { "The scheduler is busy with another question." } } };
    };
    html! {
        @for Explanation { text, remedy, .. } in answer.unwrap_or_default().explanations.iter().take(1) {
            section #why .card {
                h2 { "Why" }
                p.lead { (sentence(text)) }
                @if let Some(remedy) = remedy { p.remedy { (sentence(remedy)) } }
            }
        }
    }
}

/// Those that make sense in its state. Each leads to a preview.
fn actions(task: &Task, detail: &TaskDetail, place: Place, caller: &Caller) -> Markup {
    let mut offered: Vec<&str> = match &*task.state {
        "waiting" | "ready" | "back-off" => {
            vec![if task.held { "release" } else { "hold" }, "trigger", "skip", "mark_done"]
        }
        "running" => vec!["kill", "rerun"],
        "failed" => vec!["rerun", "mark_done", "skip"],
        _ => vec!["rerun"],
    };
    offered.extend(task.fallback.as_ref().and_then(|fallback| match &*fallback.state {
        "undecided" | "expected" => Some("force_fallback"),
        "forbidden" => Some("allow_fallback"),
        _ => None,
    }));
    offered.extend((detail.deadline.is_some() && task.ended.is_none()).then_some("deadline"));
    html! {
        div.buttons.end {
            @for action in offered.into_iter().filter(|_| caller.may_call("Operate")) {
                a.button.primary[action == "rerun" && task.state == "failed"] id={ "do-" (action) } href=(orders::preview_url(action, place, "")) { (orders::verb(action)) "…" }
            }
            @if task.ended.is_none() { a.button href=(url("/what-if", &[("task", &place.id())])) { "What if…" } }
        }
    }
}

fn facts(task: &Task, detail: &TaskDetail) -> Markup {
    let times = [
        ("Started", &task.started),
        ("Ended", &task.ended),
        ("Expected start", &task.expected_start),
        ("Expected end", &task.expected_end),
    ];
    html! {
        section #facts .card {
            h2 { "Facts" }
            dl {
                @if let Some(deadline) = &detail.deadline {
                    @let (state, word) = standing(deadline);
                    dt { "Due" } dd { (clock(&deadline.due)) " " (badge_saying(state, word)) span.under { (margin(deadline).unwrap_or_default()) } }
                }
                @for (name, at) in times { @if let Some(at) = at {
                    dt { (name) }
                    dd { @if name.starts_with("Expected") && time(at) < time(&detail.now) { "as soon as it can" } @else { (exact_clock(at)) } }
                } }
                @if let Some(needs) = &detail.needs { dt { "Needs" } dd { code { (needs) } } }
                @if let Some(resources) = detail.resources { dt { "Takes" } dd { (Request::from(resources)) } }
                @if let Some(fallback) = &task.fallback {
                    dt { "Fallback" } dd { (fallback.state) @if let Some(at) = &fallback.decision { span.under { "decided at " (clock(at)) } } }
                }
                @for (name, value) in &task.meters { dt { (name) } dd { (value) } }
                @for (name, text) in &task.labels { dt { (name) } dd { (text) } }
            }
        }
    }
}

fn history(detail: &TaskDetail) -> Markup {
    let column = |run: &PastRun| Column {
        length: Span::from_secs_f64(run.runtime_s),
        failed: run.state != "succeeded",
        tip: format!(
            "{}: {} after {}",
            cycle_name(time(&run.cycle)),
            run.state,
            length(Span::from_secs_f64(run.runtime_s))
        ),
    };
    let columns: Vec<Column> = detail.history.iter().map(column).collect();
    let mut good: Vec<_> = columns.iter().filter(|it| !it.failed).map(|it| length(it.length)).collect();
    good.sort();
    let summary = match good[..] {
        [] => "None has succeeded.".into(),
        [only] => format!("One has succeeded, in {only}."),
        [least, .., most] => {
            format!("Median {}, from {least} to {most}, in {} cycles.", good[good.len() / 2], good.len())
        }
    };
    html! {
        section #history .card {
            h2 { "Run times" small { "oldest first" } }
            @if columns.is_empty() { p.none { "No run has ended yet." } } @else {
                (charts::columns(&summary, &columns, detail.declared_runtime_s.map(|it| (Span::from_secs_f64(it), "declared"))))
                p.more { (summary) }
            }
        }
    }
}
