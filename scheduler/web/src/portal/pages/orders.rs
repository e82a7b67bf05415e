//! An operator's order: choose it, see what it would touch, and confirm just that.

use axum::extract::{Form, Query};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use isotach_proto::client::{OrderRequest, OrderResult, Touched};
use isotach_server::Error;
use isotach_workflow::Span;
use maud::{Markup, html};
use serde::Deserialize;

use super::typed;
use crate::aside::aside;
use crate::failure::Failure;
use crate::portal::addresses::{Place, url};
use crate::portal::form::given;
use crate::portal::states::badge;
use crate::portal::words::{self, sentence};
use crate::portal::{Page, Routes, Section, Visit};

const MOST_ROWS: usize = 60;
/// Beside those that it would change.
const MOST_LEFT_ALONE: usize = 3;
const ACTIONS: [(&str, &str); 16] = [
    ("rerun", "Rerun"),
    ("hold", "Hold"),
    ("release", "Release"),
    ("trigger", "Run now"),
    ("kill", "Kill"),
    ("skip", "Skip"),
    ("mark_done", "Mark done"),
    ("satisfy", "Count as arrived"),
    ("force_fallback", "Force the fallback"),
    ("forbid_fallback", "Forbid the fallback"),
    ("allow_fallback", "Allow the fallback"),
    ("deadline", "Move the deadline"),
    ("priority", "Set the priority"),
    ("start", "Start a cycle"),
    ("cold_start", "Make it a cold start"),
    ("backfill", "Backfill"),
];

/// As typed. A box that is ticked is not empty.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Order {
    action: String,
    workflow: String,
    cycle: String,
    last_cycle: String,
    names: String,
    states: String,
    downstream: String,
    in_full: String,
    cold_start: String,
    later: String,
    priority: String,
    reason: String,
    preview: String,
}

pub fn routes() -> Routes {
    Routes::new().route("/order", get(preview).post(confirm))
}

pub fn preview_url(action: &str, place: Place, states: &str) -> String {
    let (workflow, cycle) = (place.workflow, place.cycle.compact());
    url(
        "/order",
        &[
            ("action", action),
            ("workflow", workflow),
            ("cycle", &cycle),
            ("names", place.name),
            ("states", states),
        ],
    )
}

pub fn verb(action: &str) -> &'static str {
    ACTIONS.iter().find(|(own, _)| *own == action).map_or("Give an order", |&(_, verb)| verb)
}

async fn preview(visit: Visit, Query(order): Query<Order>) -> Response {
    if !visit.caller.may_call("Operate") {
        return visit
            .show(Some(Section::Cycles), Err(Error::Denied("giving orders needs the role operator".into())));
    }
    visit.show(Some(Section::Cycles), Ok(page(&visit, &order, None).await))
}

async fn confirm(visit: Visit, Form(order): Form<Order>) -> Response {
    match order.send(&visit, false).await {
        Ok(result) => {
            visit.done(&order.back(), Ok(format!("{}: {} changed.", verb(&order.action), result.chosen)))
        }
        Err(denial @ Error::Denied(_)) => visit.show(Some(Section::Cycles), Err(denial)),
        Err(error) => {
            let Failure { status, text } = error.into();
            (status, visit.show(Some(Section::Cycles), Ok(page(&visit, &order, Some(text)).await)))
                .into_response()
        }
    }
}

impl Order {
    /// An order that is not a dry run is always held to its preview.
    async fn send(&self, visit: &Visit, dry_run: bool) -> Result<OrderResult, Error> {
        let later = given(&self.later).map(|text| typed::<Span>("Later by", &text)).transpose()?;
        let request = OrderRequest {
            action: self.action.clone(),
            workflow: self.workflow.clone(),
            cycle: given(&self.cycle),
            last_cycle: given(&self.last_cycle),
            patterns: self.names.split_whitespace().map(String::from).collect(),
            states: self.states.split([',', ' ']).filter_map(given).collect(),
            reason: self.reason.clone(),
            dry_run,
            as_previewed: (!dry_run).then(|| self.preview.clone()),
            downstream: !self.downstream.is_empty(),
            in_full: !self.in_full.is_empty(),
            cold_start: !self.cold_start.is_empty(),
            later_s: later.map(Span::as_secs_f64),
            priority: given(&self.priority).map(|text| typed("Priority", &text)).transpose()?,
            ..Default::default()
        };
        visit.call("Operate", |api| async move { api.order(request).await }).await
    }

    /// The task or cycle that it is about.
    fn back(&self) -> String {
        let name = self.names.trim();
        let is_one = !name.contains(['*', '?', ' ']) && !name.contains("..") && !name.contains(',');
        match self.cycle.trim().parse() {
            Ok(cycle) => {
                Place { workflow: &self.workflow, cycle, name: if is_one { name } else { "" } }.url()
            }
            Err(_) => url("/cycles", &[("workflow", &self.workflow)]),
        }
    }

    /// Each one's name in the form, and its value.
    fn fields(&self) -> [(&'static str, &str); 11] {
        [
            ("action", &self.action),
            ("workflow", &self.workflow),
            ("cycle", &self.cycle),
            ("last_cycle", &self.last_cycle),
            ("names", &self.names),
            ("states", &self.states),
            ("downstream", &self.downstream),
            ("in_full", &self.in_full),
            ("cold_start", &self.cold_start),
            ("later", &self.later),
            ("priority", &self.priority),
        ]
    }
}

async fn page(visit: &Visit, order: &Order, refusal: Option<String>) -> Page {
    let preview = if order.action.is_empty() { None } else { Some(order.send(visit, true).await) };
    let asked = order.clone();
    let preview = aside(move || preview.map(|sent| sent.map(|result| previewed(&asked, &result)))).await;
    let body = html! {
        header.page { nav.trail aria-label="Trail" { a href=(order.back()) { "Back" } } h1 { (verb(&order.action)) } span.quiet { (order.workflow) } }
        @if let Some(refusal) = refusal { p.note.bad role="alert" { strong { "Not done. " } (sentence(&refusal)) } }
        div.desk.chooser-first {
            (chooser(order))
            section #preview .card {
                h2 { "What it would change" }
                @match &preview {
                    None => p.none { "Choose an action, and preview it." },
                    Some(Err(error)) => p.note.warn { (sentence(&error.to_string())) },
                    Some(Ok(changes)) => (changes),
                }
            }
        }
    };
    Page::new(verb(&order.action), body)
}

/// The style sheet shows only the fields whose `data-for` names the action that is chosen.
fn chooser(order: &Order) -> Markup {
    let tick = |name: &str, value: &str, wanted: &str, text: &str| {
        html! {
            label.tick.wide data-for=(wanted) { input type="checkbox" name=(name) checked[!value.is_empty()]; (text) }
        }
    };
    html! {
        section.card {
            h2 { "Order" }
            form.fields.order action="/order" {
                input type="hidden" name="workflow" value=(order.workflow);
                label.wide { "Action" select name="action" { @for (action, verb) in ACTIONS { option value=(action) selected[action == order.action] { (verb) } } } }
                label.wide { "Cycle" input name="cycle" value=(order.cycle) placeholder="as in 2027010106"; }
                label.wide data-for="backfill" { "Up to and including" input name="last_cycle" value=(order.last_cycle); }
                label.wide { "Names" input name="names" value=(order.names) placeholder="all; or post ens/* post[step=0..48]"; }
                label.wide { "Only if" input name="states" value=(order.states) placeholder="any state; or failed, held, running"; }
                label.wide data-for="deadline" { "Later by" input name="later" value=(order.later) placeholder="30m, or -10m for sooner"; }
                label.wide data-for="priority" { "Priority" input name="priority" value=(order.priority) placeholder="higher wins"; }
                (tick("downstream", &order.downstream, "rerun", "Also all that depends on them"))
                (tick("in_full", &order.in_full, "rerun", "In full, not as the fallback"))
                (tick("cold_start", &order.cold_start, "start backfill", "As a cold start"))
                button { "Preview" }
            }
        }
    }
}

fn previewed(order: &Order, result: &OrderResult) -> Markup {
    let rows = rows(&result.touched);
    let changing = rows.iter().take_while(|alike| alike[0].reach != "left_alone").count();
    let most = if changing > 0 { MOST_ROWS.min(changing + MOST_LEFT_ALONE) } else { MOST_ROWS };
    html! {
        @if result.chosen == 0 { p.note.warn { "Nothing would change." } }
        ul.rows { @for alike in rows.iter().take(most) {
            @let Touched { cycle, name, state, reach, effect } = alike[0];
            li.quiet[reach == "left_alone"] {
                span.state { (badge(state)) }
                span.grow {
                    span.name { (Place::of(cycle).map(|it| it.with(name).label()).unwrap_or_default()) }
                    @if alike.len() > 1 { " and " (words::number(alike.len() as u64 - 1)) " more" }
                    span.under { @match &**reach { "follows" => "as a result, ", "left_alone" => "left alone: ", _ => "" } (effect) }
                }
            }
        } }
        @if rows.len() > most {
            @let omitted: usize = rows[most..].iter().map(Vec::len).sum();
            p.more { "And " (words::number(omitted as u64)) " more" @if most >= changing { ", left alone" } "." }
        }
        @if result.chosen > 0 {
            form.fields.confirm method="post" action="/order" {
                @for (name, value) in order.fields() { input type="hidden" name=(name) value=(value); }
                input type="hidden" name="preview" value=(result.preview);
                label.wide { "Reason, for the audit log" input name="reason" value=(order.reason) maxlength="1000"; }
                button #confirm .primary { (verb(&order.action)) ": change " (words::number(result.chosen)) }
                a.button href=(order.back()) { "Cancel" }
            }
        }
    }
}

/// What is chosen, then what follows, then what is left alone. Neighbours with one fate share a row.
fn rows(touched: &[Touched]) -> Vec<Vec<&Touched>> {
    let mut sorted: Vec<_> = touched.iter().collect();
    sorted.sort_by_key(|it| ["chosen", "follows"].iter().position(|&reach| reach == it.reach).unwrap_or(2));
    sorted.chunk_by(|a, b| a.reach == b.reach && a.fate() == b.fate()).map(<[_]>::to_vec).collect()
}
