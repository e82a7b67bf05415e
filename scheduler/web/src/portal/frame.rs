//! What surrounds every page: the head, the navigation, the clock and the warning that contact is lost.

use axum::response::Html;
use isotach_server::Caller;
use isotach_workflow::Time;
use maud::{DOCTYPE, Markup, html};

use super::{assets, words};
use crate::failure::Failure;

pub struct Page {
    pub title: String,
    pub body: Markup,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Section {
    Deadlines,
    Alarms,
    Cycles,
    Capacity,
    WhatIf,
    Jobs,
    Nodes,
    Reports,
    Users,
}

/// Each section's name and address, and the call without which it is not offered.
const NAVIGATION: &[(Section, &str, &str, &str)] = &[
    (Section::Deadlines, "Deadlines", "/", "GetDeadlines"),
    (Section::Alarms, "Alarms", "/alarms", "ListAlarms"),
    (Section::Cycles, "Cycles", "/cycles", "ListCycles"),
    (Section::Capacity, "Capacity", "/capacity", "GetCapacity"),
    (Section::WhatIf, "What if", "/what-if", "WhatIf"),
    (Section::Jobs, "Jobs", "/jobs", "SearchJobs"),
    (Section::Nodes, "Nodes", "/nodes", "SearchNodes"),
    (Section::Reports, "Reports", "/reports", "GetReport"),
    (Section::Users, "Users", "/users", "WhoAmI"),
];

pub struct Frame<'a> {
    pub caller: &'a Caller,
    pub section: Option<Section>,
    pub notice: Option<String>,
    /// When it was made, if the browser is to keep it up to date.
    pub live_since: Option<Time>,
}

impl Page {
    pub fn new(title: impl Into<String>, body: Markup) -> Page {
        Page { title: title.into(), body }
    }
}

impl Frame<'_> {
    pub fn around(&self, page: &Page) -> Html<String> {
        let offered = NAVIGATION.iter().filter(|(.., rpc)| self.caller.may_call(rpc));
        let body = html! {
            a.skip href="#content" { "Skip to the content" }
            div #lost role="alert" hidden { strong {} span {} }
            header.top {
                a.brand href="/" { (brand()) }
                nav aria-label="Sections" {
                    @for &(section, name, path, _) in offered {
                        a href=(path) aria-current=[(Some(section) == self.section).then_some("page")] { (name) }
                    }
                }
                @if let Some(made) = self.live_since {
                    p #pulse data-version=(*assets::VERSION) title="When this page was last brought up to date" {
                        time { (time_of_day(made)) } " " small { "UTC" }
                    }
                }
                form.user method="post" action="/sign-out" {
                    span { (self.caller.name) small { (self.caller.role) } }
                    button { "Sign out" }
                }
            }
            @if let Some(notice) = &self.notice { p #notice role="status" { (words::sentence(notice)) } }
            (content(page))
            @if self.live_since.is_some() { script type="module" src=(assets::url("live.mjs")) {} }
        };
        document(&page.title, body)
    }
}

/// The part that a refresh replaces.
pub fn content(page: &Page) -> Markup {
    html! { main #content data-title=(page.title) { (page.body) } }
}

pub fn document(title: &str, body: Markup) -> Html<String> {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Isotach" }
                link rel="icon" href=(assets::url("icon.svg"));
                link rel="stylesheet" href=(assets::url("portal.css"));
            }
            body { (body) }
        }
    };
    Html(document.into_string())
}

pub fn brand() -> Markup {
    html! { img src=(assets::url("icon.svg")) alt=""; "Isotach" }
}

pub fn time_of_day(time: Time) -> String {
    time.format("%H:%M:%S").unwrap_or_default()
}

pub fn trouble(failure: &Failure) -> Page {
    let title = match failure.status.as_u16() {
        404 => "Not found",
        401 | 403 => "Not allowed",
        500.. => "The scheduler cannot answer",
        _ => "That cannot be done",
    };
    let body = html! {
        section.card.empty { h1 { (title) } p role="alert" { (words::sentence(&failure.text)) } p { a href="/" { "Go to the deadlines" } } }
    };
    Page::new(title, body)
}
