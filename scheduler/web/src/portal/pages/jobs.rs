//! The jobs that run, wait and have ended: one's own or, for an operator, everyone's.

use axum::extract::Query;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use isotach_proto::client::{Job, JobSearch, JobsFound};
use isotach_server::{Caller, Error, Role, wall_time, with_subject};
use isotach_workflow::{Request, Span};
use maud::{Markup, html};
use serde::Deserialize;

use crate::portal::addresses::url;
use crate::portal::form::given;
use crate::portal::parts::{gauge, length_of, nodes_of, pager, tabs};
use crate::portal::states::badge;
use crate::portal::times::{clock, from_now, length, time};
use crate::portal::words::{self, sentence};
use crate::portal::{Audience, Page, Routes, Section, Visit};

const STAGES: [(&str, &str, &str); 3] = [
    ("running", "Running", "newest first"),
    ("waiting", "Waiting", "oldest first"),
    ("ended", "Ended", "latest first"),
];
const ROWS_IN_OVERVIEW: u32 = 8;
const ROWS: u32 = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Choice {
    /// Empty for a few of each.
    state: String,
    user: String,
    name: String,
    after: Option<u64>,
}

pub fn routes() -> Routes {
    Routes::new().route("/jobs", get(list))
}

impl Choice {
    fn url(&self, state: &str, after: Option<u64>) -> String {
        let after = after.map(|id| id.to_string()).unwrap_or_default();
        url("/jobs", &[("state", state), ("user", &self.user), ("name", &self.name), ("after", &after)])
    }

    async fn find(&self, visit: &Visit, state: &str) -> Result<JobsFound, Error> {
        let search = JobSearch {
            state: state.into(),
            user: given(&self.user),
            name: self.name.clone(),
            after: self.after.filter(|_| !self.state.is_empty()),
            limit: if self.state.is_empty() { ROWS_IN_OVERVIEW } else { ROWS },
        };
        visit.call("SearchJobs", |api| async move { api.find_jobs(search).await }).await
    }
}

async fn list(visit: Visit, Query(choice): Query<Choice>) -> Response {
    if let Some(Ok(id)) = choice.name.trim().strip_prefix('#').map(str::parse::<u64>) {
        return Redirect::to(&format!("/jobs/{id}")).into_response();
    }
    let (caller, is_overview) = (&visit.caller, choice.state.is_empty());
    let sees_all = caller.role >= Role::Operator;
    let page = async {
        let mut found = Vec::new();
        for stage in STAGES.into_iter().filter(|(state, ..)| is_overview || *state == choice.state) {
            found.push((stage, choice.find(&visit, stage.0).await?));
        }
        let Some((_, JobsFound { waiting, running, .. })) = found.first() else {
            return Err(Error::NotFound("jobs are running, waiting or ended".into()));
        };
        let is_filtered = !(choice.name.is_empty() && choice.user.is_empty());
        let is_blank = is_overview && !is_filtered && found.iter().all(|(_, own)| own.jobs.is_empty());
        let title = if sees_all { "Jobs" } else { "Your jobs" };
        let views = [("", "Overview", "")].into_iter().chain(STAGES);
        let body = html! {
            header.page {
                h1 { (title) }
                p.quiet { (words::number(*running)) " running, " (words::number(*waiting)) " waiting" }
                @if caller.may_call("Submit") { a.button.primary.end href="/submit" { "Submit a job" } }
            }
            @if is_blank { (nothing_yet(caller)) } @else {
                div #choice .controls {
                    (tabs("Which jobs", views.map(|(state, words, _)| (words, choice.url(state, None), state == choice.state))))
                    form.search role="search" action="/jobs" {
                        input type="hidden" name="state" value=(choice.state);
                        input type="search" name="name" value=(choice.name) placeholder="Name or #id" aria-label="Part of a job's name, or # and its number";
                        @if sees_all { input type="search" name="user" value=(choice.user) placeholder="User" aria-label="User"; }
                        button { "Find" }
                    }
                }
                @for (stage, own) in &found { (card(*stage, own, &choice, sees_all)) }
            }
        };
        Ok(Page::new(title, body))
    };
    visit.live(Section::Jobs, if sees_all { Audience::Role } else { Audience::User }, page).await
}

fn nothing_yet(caller: &Caller) -> Markup {
    html! {
        section #nothing .card.empty {
            p.lead { "No jobs yet." }
            @if caller.may_call("Submit") {
                p.quiet { "Fill in one of the site's forms, or upload a batch script. Jobs run in the gaps between the forecasts." }
            } @else { p.quiet { "Submitting one needs the role researcher." } }
        }
    }
}

fn card(
    (state, title, order): (&str, &str, &str),
    found: &JobsFound,
    choice: &Choice,
    sees_all: bool,
) -> Markup {
    html! {
        section.card id=(state) {
            h2 {
                (title) small { (order) }
                @if choice.state.is_empty() && found.next.is_some() { a href=(choice.url(state, None)) { "All " (state) " jobs" } }
            }
            @if !found.jobs.is_empty() { (table(&found.jobs, sees_all)) }
            @else if found.next.is_some() { p.none { "None among those that were looked at. There are more to look through." } }
            @else { p.none { "None." } }
            @if !choice.state.is_empty() {
                (pager("", [
                    ("Back to the first", choice.after.map(|_| choice.url(state, None))),
                    ("More", found.next.map(|id| choice.url(state, Some(id)))),
                ]))
            }
        }
    }
}

pub fn table(jobs: &[Job], names_users: bool) -> Markup {
    html! {
        table.listing.jobs {
            thead { tr { th { "State" } th { "Job" } th { "Takes" } th { "Progress" } th.number { "When" } } }
            tbody { @for job in jobs { tr id={ "job-" (job.id) } {
                td.state { (job_badge(job)) }
                td.main {
                    a.name href={ "/jobs/" (job.id) } { (job.name) }
                    span.under {
                        "#" (job.label())
                        @if names_users { " · " a href=(url("/jobs", &[("user", &job.user)])) { (job.user) } }
                        @if let Some(project) = &job.project { " · " (project) }
                    }
                }
                td { (Request::from(job.resources.unwrap_or_default())) span.under { "for up to " (Span::from_secs_f64(job.time_limit_s)) } }
                td.broad { (progress(job)) }
                td.number { (when(job)) }
            } } }
        }
    }
}

pub fn job_badge(job: &Job) -> Markup {
    badge(if job.held { "held" } else { &job.state })
}

/// Why a job waits, as a sentence.
pub fn reason(why: &str) -> Markup {
    sentence(&words::capitalized(&with_subject(why)))
}

fn progress(job: &Job) -> Markup {
    html! {
        @if let Some(array) = job.array.as_ref() {
            @let (ended, all) = (array.done + array.failed, array.done + array.failed + array.running + array.waiting);
            @let said = html! { (words::number(ended)) " of " (words::number(all)) " ended" @if array.waiting > 0 { ", " (words::number(array.waiting)) " waiting" } @if array.failed > 0 { ", " (words::number(array.failed)) " failed" } };
            (gauge(said, ended.into(), all.into(), "busy"))
        } @else if job.state == "waiting" {
            @if let Some(position) = job.position { "Number " (words::number(position)) " in the queue" }
            span.under[job.position.is_some()] { (reason(job.waiting.as_deref().unwrap_or_default())) }
        } @else if let Some(attempt) = &job.attempt {
            @if job.state == "running" {
                (gauge(html! { (length_of(attempt)) " on " (nodes_of(attempt)) }, length_of(attempt).as_secs_f64(), job.time_limit_s, "busy"))
                @if let Some(note) = &job.note { span.under { (sentence(note)) } }
            } @else { "Ran for " (length_of(attempt)) span.under { (attempt.outcome.as_deref().unwrap_or_default()) } }
        } @else { "Never ran" span.under { (job.note.as_deref().unwrap_or_default()) } }
    }
}

fn when(job: &Job) -> Markup {
    let started =
        job.attempt.as_ref().filter(|attempt| attempt.ended.is_none()).map(|attempt| &attempt.started);
    html! {
        @match (&job.ended, started, &job.expected_start) {
            (Some(ended), ..) => { (clock(ended)) span.under { "ended " (from_now(ended)) } }
            (_, Some(started), _) => { (clock(started)) span.under { "started" } }
            (.., Some(start)) => { (expected(start)) span.under { "expected start" } }
            _ => { (clock(&job.submitted)) span.under { "submitted " (length(wall_time() - time(&job.submitted))) " ago" } }
        }
    }
}

pub fn expected(start: &str) -> Markup {
    if time(start) <= wall_time() {
        html! { "any moment" }
    } else {
        clock(start)
    }
}
