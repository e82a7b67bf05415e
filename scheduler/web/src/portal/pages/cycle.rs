//! One cycle: its timeline or its graph, its deadlines, and the tasks that are under way or in trouble.

use axum::extract::{Path, Query};
use axum::response::Response;
use axum::routing::get;
use isotach_proto::client::{Cycle, CycleChart, CycleChartRequest, Deadline, Lane, Task};
use isotach_server::{Caller, Error};
use maud::{Markup, html};
use serde::Deserialize;

use super::cycles::{by_concern, marks, shares, tally};
use super::deadlines::{margin, standing};
use super::orders;
use crate::charts::{self, Step};
use crate::portal::addresses::{Place, url};
use crate::portal::parts::tabs;
use crate::portal::states::{badge, badge_saying, tone};
use crate::portal::times::{clock, cycle_name, time};
use crate::portal::words::{self, sentence};
use crate::portal::{Audience, Page, Routes, Section, Visit};

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Choice {
    /// `graph`, or else the timeline.
    view: String,
    first: Option<u32>,
    count: Option<u32>,
}

pub fn routes() -> Routes {
    Routes::new().route("/cycles/{workflow}/{cycle}", get(cycle))
}

async fn cycle(
    visit: Visit,
    Path((workflow, cycle)): Path<(String, String)>,
    Query(choice): Query<Choice>,
) -> Response {
    let page = async {
        let request = CycleChartRequest { workflow, cycle, first: choice.first, count: choice.count };
        let chart = visit.call("GetCycleChart", |api| async move { api.cycle_chart(request).await }).await?;
        page(&chart, &choice, &visit.caller).ok_or_else(|| Error::NotFound("there is no such cycle".into()))
    };
    visit.live(Section::Cycles, Audience::Role, page).await
}

impl Choice {
    fn url(&self, place: Place) -> String {
        let [first, count] =
            [self.first, self.count].map(|it| it.map(|it| it.to_string()).unwrap_or_default());
        url(&place.url(), &[("view", &self.view), ("first", &first), ("count", &count)])
    }

    /// Where a lane leads: to its task or input, or to its tasks unfolded.
    fn url_of(&self, place: Place, lane: &Lane) -> Option<String> {
        match (&*lane.kind, lane.count) {
            ("task", 2..) => {
                Some(Choice { first: Some(lane.first), count: Some(lane.count), ..self.clone() }.url(place))
            }
            _ => Some(place.with(lane.name.as_ref().or(lane.strips.first().map(|it| &it.name))?).url()),
        }
    }
}

/// The way back up, from a cycle or from one of its tasks.
pub fn trail(place: Place) -> Markup {
    html! {
        nav.trail aria-label="Trail" {
            a href="/cycles" { "Cycles" }
            a href=(url("/cycles", &[("workflow", place.workflow)])) { (place.workflow) }
            @if !place.name.is_empty() { a href=(place.with("").url()) { (cycle_name(place.cycle)) } }
        }
    }
}

fn page(chart: &CycleChart, choice: &Choice, caller: &Caller) -> Option<Page> {
    let cycle = chart.cycle.as_ref()?;
    let (place, is_graph) = (Place::of(&cycle.id)?, choice.view == "graph");
    let tab = |(words, view): (&'static str, &str)| {
        (words, Choice { view: view.into(), ..choice.clone() }.url(place), is_graph == (view == "graph"))
    };
    let body = html! {
        header.page {
            (trail(place))
            h1 { (place.label()) }
            (marks(cycle))
            div.buttons.end {
                @if caller.may_call("Operate") {
                    @if cycle.counts.contains_key("failed") {
                        a.button.primary href=(orders::preview_url("rerun", place, "failed")) { "Rerun what failed…" }
                    }
                    a.button href=(orders::preview_url("", place, "")) { "Give an order…" }
                }
                @if cycle.ended.is_none() { a.button href=(url("/what-if", &[("within", &place.id())])) { "What if…" } }
            }
        }
        div #progress .summary { (shares(&cycle.counts)) span.quiet { (tally(&cycle.counts)) } }
        @if !cycle.degraded_by.is_empty() { p #degraded .note.warn { "Degraded: " (cycle.degraded_by.join("; ")) "." } }
        section #chart .card {
            div.toolbar {
                (tabs("Chart", [("Timeline", ""), ("Graph", "graph")].map(tab)))
                @if let Some(count) = choice.count {
                    span.quiet { (words::number(count)) " of " (words::number(cycle.task_count)) " tasks · "
                        a href=(Choice { view: choice.view.clone(), ..Choice::default() }.url(place)) { "Show the whole cycle" } }
                }
            }
            @if is_graph { (graph(chart, choice, place)) } @else { (timeline(chart, choice, place)) }
        }
        div #lists .halves { (deadlines(cycle, place)) (tasks(cycle, place)) }
    };
    Some(Page::new(place.label(), body))
}

/// Its state of most concern, and that in words.
fn lane_state(lane: &Lane) -> (&'static str, String) {
    match by_concern(&lane.counts).next() {
        None => ("", "another cycle".into()),
        Some((state, _)) if lane.count == 1 => (state, state.into()),
        Some((state, count)) if count == lane.count => {
            (state, format!("all {} {state}", words::number(count)))
        }
        Some((state, count)) => {
            (state, format!("{} of {} {state}", words::number(count), words::number(lane.count)))
        }
    }
}

fn is_critical(lane: &Lane) -> bool {
    lane.strips.iter().any(|strip| strip.critical)
}

fn timeline(chart: &CycleChart, choice: &Choice, place: Place) -> Markup {
    let mut lanes: Vec<&Lane> = chart.lanes.iter().filter(|lane| lane.kind != "outside").collect();
    lanes.sort_by_key(|lane| lane.kind != "input");
    charts::progress(&lanes, time(&chart.now), |lane| {
        let (state, text) = lane_state(lane);
        let (class, sign) = tone(state);
        html! {
            a href=[choice.url_of(place, lane)] title=(lane.label) { (lane.label) }
            @if is_critical(lane) { span.on-path title="On the critical path" { "◆" } }
            span class={ "state " (class) } title=(tally(&lane.counts)) { span.word { (text) } " " (sign) }
        }
    })
}

fn graph(chart: &CycleChart, choice: &Choice, place: Place) -> Markup {
    let step = |lane: &Lane| {
        let (state, text) = lane_state(lane);
        let (class, sign) = tone(state);
        Step {
            label: lane.label.clone(),
            detail: if lane.kind == "outside" { text } else { format!("{sign} {text}") },
            class: if lane.kind == "outside" { "outside" } else { class },
            critical: is_critical(lane),
            link: choice.url_of(place, lane),
            needs: lane.needs.clone(),
        }
    };
    html! {
        div.scroll tabindex="0" role="group" aria-label="The graph" { (charts::flow(&chart.lanes.iter().map(step).collect::<Vec<_>>())) }
        p.more { "◆ marks the critical path. Arrows that others imply are left out. A box of many tasks opens to show them." }
    }
}

fn named(place: Place, name: &str, alike: u32) -> Markup {
    html! { a.name href=(place.with(name).url()) { (name) } @if alike > 0 { span.quiet { " and " (words::number(alike)) " more" } } }
}

fn deadlines(cycle: &Cycle, place: Place) -> Markup {
    let row = |deadline: &Deadline| {
        let (state, word) = standing(deadline);
        let cause = deadline.risk.as_ref().and_then(|risk| risk.cause.as_ref());
        html! {
            li {
                span.state { (badge_saying(state, word)) }
                span.grow { (named(place, &deadline.task, deadline.alike)) @if let Some(cause) = cause { span.under { (sentence(&cause.text)) } } }
                span.number { (clock(&deadline.due)) span.under { (margin(deadline).unwrap_or_default()) } }
            }
        }
    };
    html! {
        section.card {
            h2 { "Deadlines" small { "worst first" } }
            ul.rows { @for deadline in &cycle.deadlines { (row(deadline)) } }
            @if cycle.deadlines.is_empty() { p.none { "No task of this cycle has one." } }
            @if cycle.deadlines_omitted > 0 { p.more { "And " (words::number(cycle.deadlines_omitted)) " more." } }
        }
    }
}

pub fn task_badge(task: &Task) -> Markup {
    badge(if task.held && task.state == "waiting" { "held" } else { &task.state })
}

fn tasks(cycle: &Cycle, place: Place) -> Markup {
    let row = |task: &Task| {
        html! {
            li {
                span.state { (task_badge(task)) }
                span.grow {
                    (named(place, &task.name, task.alike))
                    span.under {
                        @if let Some(waiting) = &task.waiting { (sentence(&waiting.text)) }
                        @else if let Some(outcome) = task.attempt.as_ref().and_then(|it| it.outcome.as_ref()) { (outcome) }
                        @else if let Some(silence) = task.attempt.as_ref().and_then(|it| it.silence.as_ref()) { (sentence(silence)) }
                        @else if let Some(end) = &task.expected_end { "should end at " (clock(end)) }
                    }
                }
            }
        }
    };
    html! {
        section.card {
            h2 { "Unfinished and failed tasks" }
            ul.rows { @for task in &cycle.tasks { (row(task)) } }
            @if cycle.tasks.is_empty() { p.none { @if cycle.state == "ahead" { "The cycle has not opened." } @else { "None." } } }
            @if cycle.tasks_omitted > 0 { p.more { "And " (words::number(cycle.tasks_omitted)) " more." } }
        }
    }
}
