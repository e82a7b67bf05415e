//! Who changed what, and why.

use axum::extract::Query;
use axum::response::Response;
use axum::routing::get;
use isotach_proto::client::{AuditEntry, AuditRequest};
use maud::{Markup, html};
use serde::Deserialize;

use super::header;
use crate::portal::addresses::url;
use crate::portal::form::given;
use crate::portal::parts::pager;
use crate::portal::states::{badge, badge_saying};
use crate::portal::times::exact_clock;
use crate::portal::words::number;
use crate::portal::{Page, Routes, Section, Visit};

const ROWS: u32 = 50;
const MOST_LOOKED_AT: u32 = 100_000;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Choice {
    user: String,
    about: String,
    before: Option<u64>,
}

pub fn routes() -> Routes {
    Routes::new().route("/audit", get(audit))
}

async fn audit(visit: Visit, Query(Choice { user, about, before }): Query<Choice>) -> Response {
    let request = AuditRequest {
        user: given(&user),
        about: given(&about),
        since: None,
        before,
        limit: ROWS,
        within: Some(MOST_LOOKED_AT),
    };
    let from = |before: &str| url("/audit", &[("user", &user), ("about", &about), ("before", before)]);
    let page = visit.call("ReadAudit", |api| async move { api.audit_log(request).await }).await.map(|log| {
        let is_cut_short = log.next.is_some() && log.entries.len() < ROWS as usize;
        let body = html! {
            (header(&visit.caller, "/audit"))
            section #audit .card {
                div.controls {
                    h2 { "Audit log" small { "newest first" } }
                    form.search role="search" action="/audit" {
                        input type="search" name="about" value=(about) placeholder="Words" aria-label="Words in what was done";
                        input type="search" name="user" value=(user) placeholder="User" aria-label="User";
                        button { "Find" }
                    }
                }
                @if log.entries.is_empty() { p.none { "Nothing." } } @else {
                    table.listing.audit {
                        thead { tr { th { "Result" } th { "What, and why" } th { "Who" } th.number { "When" } } }
                        tbody { @for entry in log.entries.iter().rev() { (row(entry)) } }
                    }
                }
                (pager(
                    html! { @if is_cut_short { (number(MOST_LOOKED_AT)) " entries were looked at, and there are older ones." } },
                    [("Back to the newest", before.map(|_| from(""))), ("Older", log.next.map(|id| from(&id.to_string())))],
                ))
            }
        };
        Page::new("Audit log", body)
    });
    visit.show(Some(Section::Users), page)
}

fn row(entry: &AuditEntry) -> Markup {
    let is_done = entry.result == "done";
    html! {
        tr {
            td.state { @if is_done { (badge("done")) } @else { (badge_saying("failed", "refused")) } }
            td.main {
                (entry.what)
                @if !entry.reason.is_empty() { span.under { "“" (entry.reason) "”" } }
                @if !is_done { span.under { (entry.result) } }
            }
            td { a href=(url("/audit", &[("user", &entry.user)])) { (entry.user) } span.under { (entry.via) } }
            td.number { (exact_clock(&entry.time)) }
        }
    }
}
