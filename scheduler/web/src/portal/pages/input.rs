//! One input of a cycle, or all of one name.

use isotach_proto::client::{InputDetail, InputHistory, InputsRequest};
use isotach_server::Error;
use isotach_workflow::Span;
use maud::{Markup, html};

use super::cycle::trail;
use super::{orders, task};
use crate::portal::addresses::{Place, url};
use crate::portal::states::badge;
use crate::portal::times::{cycle_name, exact_clock, length, time};
use crate::portal::{Page, Visit};

const MOST_SHOWN: u32 = 20;

pub async fn page(visit: &Visit, place: Place<'_>) -> Result<Page, Error> {
    let (workflow, cycle, name) =
        (Some(place.workflow.into()), Some(place.cycle.to_string()), Some(place.name.into()));
    let request = InputsRequest { workflow, cycle, name, limit: MOST_SHOWN, history: 0 };
    let list = visit.call("ListInputs", |api| async move { api.inputs(request).await }).await?;
    let is_wanted = list.inputs.iter().any(|input| input.state != "arrived");
    let body = html! {
        header.page {
            (trail(place))
            h1 { (place.name) }
            @if let Some(first) = list.inputs.first() { (input_badge(first)) }
            div.buttons.end { @if is_wanted {
                @if visit.caller.may_call("Operate") { @for action in ["skip", "satisfy"] {
                    a.button href=(orders::preview_url(action, place, "")) { (orders::verb(action)) "…" }
                } }
                a.button href=(url("/what-if", &[("input", &place.id())])) { "What if…" }
            } }
        }
        (task::why(visit, place).await)
        div #panels .desk {
            div.column {
                @for input in &list.inputs { (facts(input)) }
                @if list.omitted > 0 { p.more { "And " (list.omitted) " more." } }
            }
            (history(&list.histories))
        }
    };
    Ok(Page::new(place.label(), body))
}

fn input_badge(input: &InputDetail) -> Markup {
    badge(if input.state == "awaited" && input.delay_s > Some(0.0) { "overdue" } else { &input.state })
}

fn delay(delay_s: f64) -> String {
    let delay = Span::from_secs_f64(delay_s);
    format!("{} {}", length(delay), if delay < Span::ZERO { "early" } else { "late" })
}

fn facts(input: &InputDetail) -> Markup {
    let texts = [
        ("File", &input.path),
        ("From", &input.from),
        ("Not accepted", &input.reason),
        ("Shortfall", &input.shortfall),
    ];
    let settled = if input.state == "cut-off" { "Cut off" } else { "Arrived" };
    html! {
        section.card id=(input.id) {
            h2 { (Place::of(&input.id).map_or("", |it| it.name)) (input_badge(input)) }
            dl {
                @for (name, at) in [("Expected", &input.expected), ("Cut-off", &input.cutoff), (settled, &input.at)] {
                    @if let Some(at) = at { dt { (name) } dd { (exact_clock(at)) } }
                }
                @if let Some(delay_s) = input.delay_s { dt { "Timing" } dd { (delay(delay_s)) } }
                dt { "Comes by" } dd { (input.means) }
                @for (name, text) in texts { @if let Some(text) = text { dt { (name) } dd { (text) } } }
                @if !input.missing.is_empty() { dt { "Missing" } dd { (input.missing[..input.missing.len().min(MOST_SHOWN as usize)].join(", ")) } }
                @for correction in &input.corrections { dt { "Corrected" } dd { (correction) } }
            }
        }
    }
}

fn history(histories: &[InputHistory]) -> Markup {
    html! {
        section #history .card {
            h2 { "Earlier cycles" }
            @for history in histories {
                @if histories.len() > 1 { h3 { (history.name) } }
                ul.rows { @for past in history.arrivals.iter().rev() { li {
                    span.grow { (cycle_name(time(&past.cycle))) }
                    span.quiet { (past.delay_s.map(delay).unwrap_or_default()) }
                    (badge(&past.outcome))
                } } }
            }
            @if histories.is_empty() { p.none { "None." } }
        }
    }
}
