//! Pieces that several pages share.

use std::fmt::Display;

use isotach_proto::client::Attempt;
use isotach_server::wall_time;
use isotach_workflow::Span;
use maud::{Markup, Render, html};

use super::addresses::node_url;
use super::times::{length, time};
use super::words;

const MOST_NODES_NAMED: usize = 3;

/// Each tab is its words, its address and whether it is the one shown.
pub fn tabs(label: &str, tabs: impl IntoIterator<Item = (impl Render, String, bool)>) -> Markup {
    html! {
        nav.tabs aria-label=(label) { @for (words, url, is_shown) in tabs {
            a href=(url) aria-current=[is_shown.then_some("page")] { (words) }
        } }
    }
}

/// A large figure, over what it is.
pub fn figure(value: impl Display, what: impl Render) -> Markup {
    html! { li { strong { (value) } span { (what) } } }
}

/// A bar under words that say the same. `class` is that of a state.
pub fn gauge(words: impl Render, part: f64, whole: f64, class: &str) -> Markup {
    let share = if whole > 0.0 { (part / whole).clamp(0.0, 1.0) } else { 0.0 };
    html! { span class={ "gauge " (class) } { span { (words) } progress aria-hidden="true" value=(format!("{share:.3}")) {} } }
}

/// A button that opens to say what would follow, and only then offers `form`.
pub fn confirmed(id: &str, verb: &str, action: &str, form: Markup) -> Markup {
    html! {
        details.confirmed id=(id) name="confirmed" {
            summary.button { (verb) "…" }
            form.card method="post" action=(action) { (form) }
        }
    }
}

/// Links to other pages of a list, each with its words.
pub fn pager(said: impl Render, links: [(&str, Option<String>); 2]) -> Markup {
    html! {
        nav.pager aria-label="Pages" {
            span.quiet { (said) }
            @for (words, url) in links { @if let Some(url) = url { a.button href=(url) { (words) } } }
        }
    }
}

pub fn no_nodes() -> Markup {
    html! { section #nothing .card.empty { p.lead { "No node has joined." } p.quiet { "Start one with " code { "isotach agent" } "." } } }
}

pub fn nodes_of(attempt: &Attempt) -> Markup {
    html! {
        @for (nth, node) in attempt.nodes.iter().take(MOST_NODES_NAMED).enumerate() {
            @if nth > 0 { ", " }
            a href=(node_url(node)) { (node) }
        }
        @if attempt.nodes.len() > MOST_NODES_NAMED { " and " (words::number((attempt.nodes.len() - MOST_NODES_NAMED) as u64)) " more" }
    }
}

/// Until now, if it has not ended.
pub fn length_of(attempt: &Attempt) -> Span {
    length(attempt.ended.as_deref().map_or_else(wall_time, time) - time(&attempt.started))
}
