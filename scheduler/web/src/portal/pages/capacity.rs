//! What each pool's nodes have done, and what is planned for them.

use axum::extract::Query;
use axum::response::Response;
use axum::routing::get;
use isotach_proto::client::{CapacityChart, CapacityRequest, NodeShares, PoolChart};
use isotach_workflow::Span;
use maud::{Markup, html};
use serde::Deserialize;

use super::typed;
use crate::charts::{Layer, Stack, Tone};
use crate::portal::addresses::url;
use crate::portal::parts::{figure, no_nodes, tabs};
use crate::portal::times::time;
use crate::portal::words::amount;
use crate::portal::{Audience, Page, Routes, Section, Visit};

const REACHES: [&str; 6] = ["2m", "30m", "3h", "12h", "48h", "7d"];
const USUAL_REACH: &str = "3h";

type Share = fn(&NodeShares) -> f64;

/// From the bottom up.
pub const USES: [(&str, Tone, Share); 6] = [
    ("operations", Tone::Task, |it| it.operations),
    ("reserved", Tone::Reserved, |it| it.reserved),
    ("lent to research", Tone::Loan, |it| it.loans),
    ("research", Tone::Job, |it| it.research),
    ("idle", Tone::Idle, |it| it.idle),
    ("out of service", Tone::Out, |it| it.out),
];

#[derive(Deserialize)]
struct Choice {
    /// How far back, and as far ahead.
    reach: Option<String>,
}

pub fn routes() -> Routes {
    Routes::new().route("/capacity", get(capacity))
}

async fn capacity(visit: Visit, Query(Choice { reach }): Query<Choice>) -> Response {
    let page = async {
        let read = async |reach: &str| {
            let reach_s = typed::<Span>("the reach", reach)?.as_secs_f64();
            let request = CapacityRequest { past_s: reach_s, ahead_s: reach_s };
            visit.call("GetCapacity", |api| async move { api.capacity(request).await }).await
        };
        let mut shown = reach.as_deref().unwrap_or(USUAL_REACH);
        let mut chart = read(shown).await?;
        if reach.is_none() && is_mostly_blank(&chart) {
            shown = REACHES[0];
            chart = read(shown).await?;
        }
        Ok(page(&chart, shown))
    };
    visit.live(Section::Capacity, Audience::Role, page).await
}

pub fn total(shares: &NodeShares) -> f64 {
    USES.iter().map(|(.., share)| share(shares)).sum()
}

/// As for a scheduler that has just started, and whose cycles come every few seconds.
fn is_mostly_blank(chart: &CapacityChart) -> bool {
    chart
        .pools
        .iter()
        .all(|pool| pool.parts.iter().filter(|part| total(part) > 0.0).count() * 20 < pool.parts.len())
}

fn page(chart: &CapacityChart, shown: &str) -> Page {
    let tab = |reach| (format!("±{reach}"), url("/capacity", &[("reach", reach)]), reach == shown);
    let body = html! {
        header.page {
            h1 { "Capacity" }
            div.end { (tabs("How far back and ahead", REACHES.map(tab))) }
        }
        @for own in &chart.pools { (pool(chart, own)) }
        @if chart.pools.is_empty() {
            (no_nodes())
        } @else {
            p.more { "The plan shows cycles, bookings and the jobs that run now; waiting jobs will fill the gaps. \
                      The chart is blank where the scheduler was not running, and beyond what it has planned." }
        }
    };
    Page::new("Capacity", body)
}

pub fn layers(parts: &[NodeShares]) -> Vec<Layer> {
    USES.map(|(name, tone, share)| Layer {
        name: name.into(),
        tone,
        nodes: parts.iter().map(share).collect(),
    })
    .into()
}

pub fn swatch(tone: Tone) -> Markup {
    html! { svg.swatch viewBox="0 0 12 12" aria-hidden="true" { rect class=(tone.class()) width="12" height="12" rx="2" {} } }
}

fn pool(chart: &CapacityChart, pool: &PoolChart) -> Markup {
    let present = pool.present.unwrap_or_default();
    let stack = Stack {
        description: format!("The nodes of {} over time. The figures above it give the present.", pool.pool),
        from: time(&chart.from),
        until: time(&chart.until),
        now: Some(time(&chart.now)),
        top: pool.parts.iter().map(total).fold(total(&present), f64::max).round() as u32,
        layers: layers(&pool.parts),
    };
    html! {
        section.card id={ "pool:" (pool.pool) } {
            h2 { (pool.pool) small { "nodes: " (amount(total(&present))) } }
            ul.chart.figures aria-label="Nodes now, in the order of the chart from the bottom up" { @for (name, tone, share) in USES {
                (figure(amount(share(&present)), html! { (swatch(tone)) (name) }))
            } }
            (stack.markup())
        }
    }
}
