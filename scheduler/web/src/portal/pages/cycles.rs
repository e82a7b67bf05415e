//! The list of cycles, by workflow.

use std::collections::BTreeMap;

use axum::extract::Query;
use axum::response::Response;
use axum::routing::get;
use isotach_proto::client::{Cycle, CycleList, CyclesRequest};
use isotach_server::Caller;
use maud::{Markup, html};

use crate::portal::addresses::{Place, url};
use crate::portal::states::{badge, badge_saying, tone};
use crate::portal::times::{clock, from_now, hour_name};
use crate::portal::{Audience, Page, Routes, Section, Visit, words};

/// Of most concern first.
const STATES: [&str; 12] = [
    "failed",
    "cut-off",
    "tolerated",
    "back-off",
    "running",
    "ready",
    "waiting",
    "awaited",
    "succeeded",
    "arrived",
    "skipped",
    "expired",
];

pub fn routes() -> Routes {
    Routes::new().route("/cycles", get(cycles))
}

async fn cycles(visit: Visit, Query(request): Query<CyclesRequest>) -> Response {
    let page = async {
        let is_one = request.workflow.is_some();
        let list = visit.call("ListCycles", |api| async move { api.cycles(request).await }).await?;
        Ok(page(&list, is_one, &visit.caller))
    };
    visit.live(Section::Cycles, Audience::Role, page).await
}

fn page(list: &CycleList, is_one: bool, caller: &Caller) -> Page {
    let body = html! {
        header.page { h1 { "Cycles" } @if is_one { a href="/cycles" { "All workflows" } } }
        @for own in &list.workflows {
            section.card id={ "workflow:" (own.workflow) } {
                h2 {
                    (own.workflow)
                    @if caller.may_call("Operate") { a href=(url("/order", &[("action", "start"), ("workflow", &own.workflow)])) { "Start a cycle…" } }
                }
                ul.rows.cycles { @for cycle in &own.cycles { (row(cycle)) } }
                @if own.cycles.is_empty() { p.none { "No cycle has run, and none is scheduled." } }
                @if let Some(older) = &own.older {
                    p.more { a href=(url("/cycles", &[("workflow", &own.workflow), ("before", if is_one { older } else { "" })])) { "Older cycles" } }
                }
            }
        }
        @if list.workflows.is_empty() {
            section.card.empty { p { "No workflow is loaded. Give " code { "isotach serve" } " the folder that holds them." } }
        }
    };
    Page::new("Cycles", body)
}

fn row(cycle: &Cycle) -> Markup {
    html! {
        li id=(cycle.id) {
            @if let Some(place) = Place::of(&cycle.id) {
                a.name href=(place.url()) { (place.cycle.format("%-d %b").unwrap_or_default()) " " (hour_name(place.cycle)) }
            }
            span.marks { (marks(cycle)) }
            span.grow { @if cycle.state != "ahead" && !cycle.counts.is_empty() { (shares(&cycle.counts)) span.under { (tally(&cycle.counts)) } } }
            span.number.quiet {
                @if let Some(ended) = &cycle.ended { "ended " (clock(ended)) }
                @else if cycle.state == "ahead" { "opens " (from_now(&cycle.time)) }
            }
        }
    }
}

/// Its state, and all that is unusual about it.
pub fn marks(cycle: &Cycle) -> Markup {
    html! {
        (badge(&cycle.state))
        @if cycle.late { (badge("late")) }
        @if cycle.degraded { (badge("degraded")) }
        @if cycle.cold_start { (badge_saying("", "cold start")) }
        @if cycle.research { (badge_saying("", "research priority")) }
    }
}

/// The states that there are, of most concern first.
pub fn by_concern(counts: &BTreeMap<String, u32>) -> impl Iterator<Item = (&'static str, u32)> {
    STATES.into_iter().filter_map(|state| Some((state, *counts.get(state)?)))
}

/// `1 failed, 3 running, 8 succeeded`
pub fn tally(counts: &BTreeMap<String, u32>) -> String {
    by_concern(counts)
        .map(|(state, count)| format!("{} {state}", words::number(count)))
        .collect::<Vec<_>>()
        .join(", ")
}

/// A bar of what is done, what runs and what is still to come.
pub fn shares(counts: &BTreeMap<String, u32>) -> Markup {
    let total = f64::from(counts.values().sum::<u32>().max(1));
    let share = |(state, count)| (tone(state).0, 100.0 * f64::from(count) / total);
    let mut parts: Vec<_> = by_concern(counts).map(share).collect();
    parts.sort_by_key(|&(class, _)| {
        ["good", "warn", "bad", "busy", "calm"].iter().position(|&it| it == class)
    });
    let placed = parts
        .into_iter()
        .scan(0.0, |x, (class, width)| Some((class, std::mem::replace(x, *x + width), width)));
    html! {
        svg.shares aria-hidden="true" { @for (class, x, width) in placed {
            rect class=(class) x=(format!("{x:.2}%")) width=(format!("{width:.2}%")) height="100%" {}
        } }
    }
}
