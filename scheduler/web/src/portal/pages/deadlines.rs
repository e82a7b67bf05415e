//! The home page: what is due, whether it will be on time and why not, for reading across a room.

use axum::response::Response;
use axum::routing::get;
use isotach_proto::client::{Cause, Deadline, DeadlineBoard, OverdueInput, Pool, Product};
use isotach_server::Caller;
use isotach_workflow::{Span, Time, counted};
use maud::{Markup, html};

use super::alarms;
use crate::portal::addresses::Place;
use crate::portal::states::{badge, badge_saying, tone};
use crate::portal::times::{clock, from_now, length, time};
use crate::portal::words::{self, sentence};
use crate::portal::{Audience, Page, Routes, Section, Visit};

const MOST_ALARMS: usize = 6;
/// So that one cause cannot push another off the screen.
const MOST_ROWS_OF_A_CAUSE: usize = 3;
const MOST_NAMED: usize = 6;
/// Prospects that call for someone, the worst first, each as it reads after a count.
const WORRIES: [(&str, &str); 4] =
    [("blocked", "blocked"), ("late", "late"), ("at_risk", "at risk"), ("unknown", "unknown")];

pub fn routes() -> Routes {
    Routes::new().route("/", get(deadlines))
}

async fn deadlines(visit: Visit) -> Response {
    let page = async {
        let board = visit.call("GetDeadlines", |api| async move { api.deadlines().await }).await?;
        Ok(page(&board, &visit.caller))
    };
    visit.live(Section::Deadlines, Audience::Desk, page).await
}

fn page(board: &DeadlineBoard, caller: &Caller) -> Page {
    let (state, verdict) = verdict(board);
    let (class, sign) = tone(state);
    let total: u32 = board.prospects.values().sum();
    let next = board.coming.iter().filter_map(|it| Some((it, it.deadline.as_ref()?)));
    let next = next.filter(|(_, it)| time(&it.due) > time(&board.now)).min_by_key(|(_, it)| time(&it.due));
    let unanswered = board.alarms.iter().filter(|alarm| alarm.state == "open").count();
    let mut alarms: Vec<_> = board.alarms.iter().rev().collect();
    alarms.sort_by_key(|alarm| (alarm.state != "open", alarm.severity != "critical"));
    let body = html! {
        section #verdict class={ "verdict " (class) } {
            i aria-hidden="true" { (sign) }
            div {
                h1 aria-live="polite" { (verdict) }
                @if let Some((product, deadline)) = next {
                    p { "Next due: " (Place::of(&product.cycle).map(|it| it.with(&product.name).label()).unwrap_or_default()) ", " (from_now(&deadline.due)) }
                }
            }
            @if unanswered > 0 { a.unanswered href="/alarms" { strong { (unanswered) } @if unanswered == 1 { "alarm" } @else { "alarms" } " to answer" } }
        }
        @for fault in &board.faults { p.note.bad { strong { "Scheduler: " } (sentence(fault)) } }
        div #desk .desk {
            div.column {
                section #coming .card {
                    h2 { "Coming products" small { "worst first" } }
                    @if board.coming.is_empty() { (nothing_due(board)) } @else {
                        table.products {
                            thead { tr { th { "State" } th { "Product" } th { "Due" } th { "Expected" } th.spread { "Likely end against due" } th.number { "Chance late" } } }
                            @for product in &board.coming { (coming(product, &board.coming)) }
                        }
                    }
                    @if total as usize > board.coming.len() { p.more { "And " (words::number(total - board.coming.len() as u32)) " more, none of them worse." } }
                }
                @if !board.finished.is_empty() {
                    section #finished .card { h2 { "Just finished" } ul.rows { @for product in &board.finished { (finished(product)) } } }
                }
            }
            div.column {
                section #alarms .card {
                    h2 { "Open alarms" a href="/alarms" { "All alarms" } }
                    @for alarm in alarms.iter().take(MOST_ALARMS) { (alarms::brief(alarm, caller, "/")) }
                    @if alarms.is_empty() { p.none { "None." } }
                    @if alarms.len() > MOST_ALARMS { p.more { a href="/alarms" { "And " (alarms.len() - MOST_ALARMS) " more" } } }
                }
                section #inputs .card {
                    h2 { "Late inputs" }
                    ul.rows { @for input in &board.late_inputs { (late_input(input)) } }
                    @if board.late_inputs.is_empty() { p.none { "None." } }
                    @if board.late_inputs_omitted > 0 { p.more { "And " (board.late_inputs_omitted) " more." } }
                }
                section #pools .card {
                    h2 { "Nodes" a href="/capacity" { "Capacity" } }
                    ul.rows { @for it in &board.pools { (pool(it)) } }
                    @if board.pools.is_empty() { p.none { "None has joined. Start one with " code { "isotach agent" } "." } }
                }
            }
        }
    };
    Page::new(format!("{sign} {verdict}"), body)
}

/// The state that sums everything up, and the headline.
fn verdict(board: &DeadlineBoard) -> (&'static str, String) {
    let present =
        WORRIES.iter().filter_map(|&(state, word)| Some((state, word, *board.prospects.get(state)?)));
    let worries: Vec<_> = present.collect();
    let phrase = |(nth, &(_, word, count)): (usize, &(&str, &str, u32))| match nth {
        0 => format!("{} {word}", counted(count as usize, "product")),
        _ => format!("{count} {word}"),
    };
    match worries.first() {
        Some(&(state, ..)) => (state, worries.iter().enumerate().map(phrase).collect::<Vec<_>>().join(", ")),
        None if !board.faults.is_empty() => ("warning", "The scheduler needs attention".into()),
        None if board.coming.is_empty() => ("waiting", "Nothing is due".into()),
        None => ("on_time", "All products on time".into()),
    }
}

fn nothing_due(board: &DeadlineBoard) -> Markup {
    html! {
        @if board.workflow_count == 0 {
            p.none { "No workflow is loaded. Give " code { "isotach serve" } " the folder that holds them." }
        } @else {
            p.none { "No open or coming cycle has a task with a " code { "deadline" } " still to meet. " a href="/cycles" { "See the cycles." } }
        }
    }
}

/// A deadline's state in the words of the desk, which tell a safe product from one to watch.
pub fn standing(deadline: &Deadline) -> (&str, &str) {
    let level = deadline.risk.as_ref().map(|risk| &*risk.level);
    match (&*deadline.prospect, level) {
        ("on_time", Some("watch")) => ("watch", "watch"),
        ("on_time" | "met", _) => ("on_time", "on time"),
        ("missed", _) => ("late", "late"),
        ("at_risk", _) => ("at_risk", "at risk"),
        ("not_produced", _) => ("not_produced", "not made"),
        (other, _) => (other, other),
    }
}

/// `12m to spare`, or `3m late`.
pub fn margin(deadline: &Deadline) -> Option<String> {
    let spare = Span::from_secs_f64(deadline.spare_s?);
    Some(format!("{} {}", length(spare), if spare < Span::ZERO { "late" } else { "to spare" }))
}

fn product_name(product: &Product, task: &str) -> Markup {
    html! {
        @if let Some(cycle) = Place::of(&product.cycle) {
            a.name href=(cycle.with(task).url()) { (product.name) }
            span.under {
                (cycle.link())
                @if product.count > 1 { " · " span.phrase { (words::number(product.made)) " of " (words::number(product.count)) " made" } }
            }
        }
    }
}

fn cause_of(product: &Product) -> Option<&Cause> {
    product.deadline.as_ref()?.risk.as_ref()?.cause.as_ref()
}

/// Of those that one cause threatens, the first tells the remedy, and the last that gets a row names the rest.
fn coming(product: &Product, all: &[Product]) -> Markup {
    let cause = cause_of(product);
    let shares_cause = |other: &&Product| cause.zip(cause_of(other)).is_some_and(|(a, b)| a.key == b.key);
    let alike: Vec<&Product> = all.iter().filter(shares_cause).collect();
    let nth = alike.iter().position(|&other| std::ptr::eq(other, product)).unwrap_or(0);
    let Some(deadline) = product.deadline.as_ref().filter(|_| nth < MOST_ROWS_OF_A_CAUSE) else {
        return html! {};
    };
    let rest = if nth + 1 == MOST_ROWS_OF_A_CAUSE { &alike[nth + 1..] } else { &[] };
    let (risk, due) = (deadline.risk.as_ref(), time(&deadline.due));
    let (state, word) = if product.blocked { ("blocked", "blocked") } else { standing(deadline) };
    let end = deadline.spare_s.map(|spare| due - Span::from_secs_f64(spare));
    html! {
        tbody id={ "due:" (product.cycle) "/" (product.name) } class=(tone(state).0) {
            tr {
                td.state { (badge_saying(state, word)) }
                th scope="row" { (product_name(product, &deadline.task)) }
                td.when data-label="Due" { (clock(&deadline.due)) span.under { (from_now(&deadline.due)) } }
                td.when data-label="Expected" {
                    @if let Some(end) = end { (clock(&end.to_string())) span.under.margin { (margin(deadline).unwrap_or_default()) } }
                    @else if state == "unknown" { "—" } @else { "—" span.under.margin { "not as things stand" } }
                }
                td.spread { @if let Some(end) = end { (spread(deadline, end)) } }
                td.number.when data-label="Chance late" {
                    @if let Some(risk) = risk.filter(|_| state != "unknown") {
                        (words::chance(risk.chance_late))
                        @if risk.by_fallback { span.under { "by fallback" } } @else if !risk.enough_history && !product.blocked { span.under { "little history" } }
                    } @else { "—" }
                }
            }
            @if let Some(cause) = cause {
                tr.cause { td {} td colspan="5" {
                    p { "Because " (sentence(&format!(" {}.", cause.text))) }
                    @if nth == 0 && state != "watch" { p.remedy { (sentence(&cause.remedy)) } }
                    @if !rest.is_empty() { (also_threatened(rest)) }
                } }
            }
        }
    }
}

fn also_threatened(rest: &[&Product]) -> Markup {
    let places = rest.iter().take(MOST_NAMED).filter_map(|it| Some(Place::of(&it.cycle)?.with(&it.name)));
    html! {
        p {
            strong { "The same threatens " (rest.len()) " more: " }
            @for (nth, place) in places.enumerate() { @if nth > 0 { ", " } a href=(place.url()) { (place.name) } }
            @if rest.len() > MOST_NAMED { ", …" }
        }
    }
}

/// The range that holds eight ends in ten, and the median. The deadline is at one place in every row.
fn spread(deadline: &Deadline, end: Time) -> Markup {
    const BEFORE: f64 = 58.0;
    const AFTER: f64 = 32.0;
    let (due, risk) = (time(&deadline.due), deadline.risk.as_ref());
    let from = risk.and_then(|it| it.likely_from.as_deref()).map_or(end, time);
    let to = risk.map_or(Some(end), |it| it.likely_to.as_deref().map(time));
    let (early, late) = ((due - from).as_secs_f64(), (to.unwrap_or(end) - due).as_secs_f64());
    let scale = (early / BEFORE).max(late / AFTER).max(0.01);
    let at = |time: Time| 5.0 + BEFORE + (time - due).as_secs_f64() / scale;
    let x = |position: f64| format!("{position:.1}%");
    html! {
        svg aria-hidden="true" {
            line.track x1="4%" x2=(x(at(due))) y1="50%" y2="50%" {}
            line.beyond x1=(x(at(due))) x2="100%" y1="50%" y2="50%" {}
            line.likely x1=(x(at(from))) x2=(x(to.map_or(97.0, at))) y1="50%" y2="50%" {}
            line.due x1=(x(at(due))) x2=(x(at(due))) y1="8%" y2="92%" {}
            circle cx=(x(at(end))) cy="50%" r="0.3em" {}
        }
    }
}

fn finished(product: &Product) -> Markup {
    let Some(deadline) = &product.deadline else { return html! {} };
    let (state, word) = standing(deadline);
    html! {
        li id={ "made:" (product.cycle) "/" (product.name) } {
            span.state { @if product.task_state == "skipped" { (badge("skipped")) } @else { (badge_saying(state, word)) } }
            span.grow { (product_name(product, &deadline.task)) }
            span.number { @if let Some(ended) = &product.ended { (clock(ended)) } span.under { (margin(deadline).unwrap_or_default()) } }
        }
    }
}

fn late_input(OverdueInput { cycle, input }: &OverdueInput) -> Markup {
    let Some((cycle, input)) = Place::of(cycle).zip(input.as_ref()) else { return html! {} };
    html! {
        li {
            span.grow {
                a.name href=(cycle.with(&input.name).url()) { (input.name) }
                @if input.alike > 0 { " and " (input.alike) " more" }
                span.under { (cycle.link()) @if let Some(expected) = &input.expected { " · expected " (from_now(expected)) } }
            }
            span.number {
                (badge(if input.state == "awaited" { "overdue" } else { &input.state }))
                @if let Some(cutoff) = input.cutoff.as_ref().filter(|_| input.state == "awaited") { span.under { "cut-off " (from_now(cutoff)) } }
            }
        }
    }
}

fn pool(pool: &Pool) -> Markup {
    let in_use = 100 * pool.cores_in_use / pool.cores.max(1);
    html! {
        li {
            span { span.name { (pool.name) } span.under { (words::number(pool.nodes)) @if pool.nodes == 1 { " node" } @else { " nodes" } } }
            progress.grow max="100" value=(in_use) aria-hidden="true" {}
            span.number { (in_use) "% in use" @if pool.nodes_out > 0 { span.under { (badge_saying("warning", &format!("{} out", words::number(pool.nodes_out)))) } } }
        }
    }
}
