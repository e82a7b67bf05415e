//! What jobs have used, by project, user, month or day.

use axum::extract::Query;
use axum::response::Response;
use axum::routing::get;
use isotach_proto::client::{UsageReport, UsageRequest, UsageRow};
use isotach_server::{Error, Role, wall_time};
use isotach_workflow::Span;
use maud::{Markup, html};
use serde::Deserialize;

use super::header;
use crate::portal::addresses::url;
use crate::portal::pages::typed;
use crate::portal::parts::{figure, gauge, tabs};
use crate::portal::times::{length, time};
use crate::portal::words::{amount, number, percent};
use crate::portal::{Page, Routes, Section, Visit};

const GROUPINGS: [(&str, &str); 4] =
    [("project", "By project"), ("user", "By user"), ("month", "By month"), ("day", "By day")];
const PERIODS: [(&str, &str); 4] =
    [("7d", "7 days"), ("30d", "30 days"), ("90d", "90 days"), ("365d", "A year")];
const USUAL_PERIOD: &str = "30d";
const MOST_ROWS: usize = 100;

#[derive(Deserialize)]
struct Choice {
    by: Option<String>,
    period: Option<String>,
    user: Option<String>,
    project: Option<String>,
}

pub fn routes() -> Routes {
    Routes::new().route("/usage", get(usage))
}

async fn read(visit: &Visit, request: UsageRequest) -> Result<UsageReport, Error> {
    visit.call("GetUsage", |api| async move { api.usage_report(request).await }).await
}

async fn usage(visit: Visit, Query(choice): Query<Choice>) -> Response {
    let (by, period) =
        (choice.by.as_deref().unwrap_or("project"), choice.period.as_deref().unwrap_or(USUAL_PERIOD));
    let only = [
        ("user", choice.user.as_deref().unwrap_or_default()),
        ("project", choice.project.as_deref().unwrap_or_default()),
    ];
    let address = |by, period| url("/usage", &[("by", by), ("period", period), only[0], only[1]]);
    let page = async {
        let since = Some((wall_time() - typed::<Span>("the period", period)?).to_string());
        let request = UsageRequest {
            since,
            until: None,
            by: vec![by.into()],
            user: choice.user.clone(),
            project: choice.project.clone(),
        };
        let report = read(&visit, request).await?;
        let (total, sees_all) =
            (report.total.clone().unwrap_or_default(), visit.caller.role >= Role::Operator);
        let groupings = GROUPINGS.into_iter().filter(|(own, _)| sees_all || *own != "user");
        let body = html! {
            (header(&visit.caller, "/usage"))
            section #sums .card { ul.figures {
                (figure(amount(total.node_hours), "node-hours"))
                (figure(amount(total.core_hours), "core-hours"))
                (figure(amount(total.gpu_hours), "GPU-hours"))
                (figure(number(total.jobs), "jobs started"))
                (figure(wait(&total), "mean wait"))
            } }
            section #usage .card {
                div.controls {
                    (tabs("Grouping", groupings.map(|(own, words)| (words, address(own, period), own == by))))
                    (tabs("How far back", PERIODS.map(|(own, words)| (words, address(by, own), own == period))))
                }
                (table(&report))
                p.more {
                    @if sees_all { "Jobs" } @else { "Your jobs" }
                    @for (what, name) in only { @if !name.is_empty() { " of " (what) " " strong { (name) } } }
                    " since the start of " (time(&report.since).format("%-d %b %Y").unwrap_or_default()) " UTC, with those that still run."
                }
            }
        };
        Ok(Page::new("Usage", body))
    };
    visit.show(Some(Section::Users), page.await)
}

/// Of a user by project, or of a project by user.
pub async fn recent(visit: &Visit, user: Option<&str>, project: Option<&str>) -> Result<Markup, Error> {
    let by = vec![if user.is_some() { "project" } else { "user" }.into()];
    let request = UsageRequest {
        by,
        user: user.map(Into::into),
        project: project.map(Into::into),
        ..UsageRequest::default()
    };
    let report = read(visit, request).await?;
    let by_day = url(
        "/usage",
        &[("by", "day"), ("user", user.unwrap_or_default()), ("project", project.unwrap_or_default())],
    );
    Ok(html! {
        section #usage .card {
            h2 { @if visit.caller.role < Role::Operator { "Your usage" } @else { "Usage" } small { "in the last 30 days" } a href=(by_day) { "By day" } }
            (table(&report))
        }
    })
}

fn wait(row: &UsageRow) -> String {
    row.mean_wait_s.map_or("—".into(), |wait| length(Span::from_secs_f64(wait)).to_string())
}

/// The latest or the largest first.
fn table(report: &UsageReport) -> Markup {
    let mut rows: Vec<_> = report.rows.iter().collect();
    rows.sort_by(|a, b| b.period.cmp(&a.period).then(b.node_hours.total_cmp(&a.node_hours)));
    let most = rows.iter().map(|row| row.node_hours).fold(0.0, f64::max);
    let Some(first) = rows.first() else { return html! { p.none { "No job has run in this time." } } };
    let heading = if first.period.is_some() {
        "Period"
    } else if first.user.is_some() {
        "User"
    } else {
        "Project"
    };
    html! {
        table.listing {
            thead { tr { th { (heading) } th { "Node-hours" } @for name in ["Core-hours", "GPU-hours", "Jobs", "Mean wait"] { th.number { (name) } } } }
            tbody { @for row in rows.iter().take(MOST_ROWS) { tr {
                td.main { @match [&row.period, &row.user, &row.project].into_iter().flatten().find(|name| !name.is_empty()) {
                    Some(name) => span.name { (name) },
                    None => span.quiet { "In no project" },
                } }
                td.broad data-label="Node-hours" { (gauge(html! { (amount(row.node_hours)) " " span.quiet { "(" (percent(row.part, 1.0)) ")" } }, row.node_hours, most, "busy")) }
                td.number data-label="Core-hours" { (amount(row.core_hours)) }
                td.number data-label="GPU-hours" { (amount(row.gpu_hours)) }
                td.number data-label="Jobs" { (number(row.jobs)) }
                td.number data-label="Mean wait" { (wait(row)) }
            } } }
        }
        @if rows.len() > MOST_ROWS { p.more { "And " (number((rows.len() - MOST_ROWS) as u64)) " more: see " code { "isotach usage" } "." } }
    }
}
