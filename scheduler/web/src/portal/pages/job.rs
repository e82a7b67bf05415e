//! One job: where it stands, its log, its files and what it has used.

use axum::extract::{Form, Path, Query};
use axum::response::Response;
use axum::routing::get;
use isotach_proto::client::{Attempt, AttemptPoint, AttemptStats, Job, JobArray, JobChange, JobsRequest};
use isotach_server::{Caller, Error, JobId, Role, wall_time};
use isotach_workflow::{Request, Span, counted};
use maud::{Markup, html};
use serde::Deserialize;

use super::jobs::{self, expected, job_badge};
use super::{attempts, job_files, log};
use crate::amounts::mib;
use crate::charts::Trend;
use crate::portal::addresses::{url, user_url};
use crate::portal::parts::{confirmed, figure, length_of, nodes_of, tabs};
use crate::portal::times::{exact_clock, from_now, length, time};
use crate::portal::words::{self, amount, sentence};
use crate::portal::{Audience, Page, Routes, Section, Visit};

const MOST_ELEMENTS: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Choice {
    /// Whose log and charts are shown. By default the latest.
    attempt: String,
    errors: bool,
    /// The first of an array's elements that is listed.
    from: u64,
}

#[derive(Deserialize)]
struct Order {
    action: String,
}

pub fn routes() -> Routes {
    Routes::new().route("/jobs/{id}", get(show).post(steer))
}

async fn read(visit: &Visit, request: JobsRequest) -> Result<Vec<Job>, Error> {
    Ok(visit.call("ListJobs", |api| async move { api.jobs(request).await }).await?.jobs)
}

async fn show(visit: Visit, Path(name): Path<String>, Query(choice): Query<Choice>) -> Response {
    let page = async {
        let job =
            read(&visit, JobsRequest { names: vec![name], ..JobsRequest::default() }).await?.swap_remove(0);
        let work = match &job.array {
            Some(array) => elements(&visit, &job, array, choice.from).await?,
            None => runs(&visit, &job, &choice).await?,
        };
        let files = match job.attempt.is_some() {
            true => job_files::card(&visit, &job).await,
            false => html! {},
        };
        let warnings = job.setting.as_ref().map_or(&[][..], |setting| &setting.script_warnings);
        let body = html! {
            header.page {
                nav.trail aria-label="Trail" {
                    a href="/jobs" { "Jobs" }
                    @if let Some(array) = job.element_of { a href={ "/jobs/" (array) } { "Array " (array) } }
                }
                h1 { (job.name) " " small { "#" (job.label()) } }
                (job_badge(&job))
                (actions(&job, &visit.caller))
            }
            section #standing .card { (standing(&job)) }
            @if !warnings.is_empty() {
                section #warnings .note.warn {
                    strong { "▲ The script has " (counted(warnings.len(), "warning")) }
                    ul { @for warning in warnings { li { (sentence(warning)) } } }
                }
            }
            div #panels .desk { div.column { (work) } div.column { (files) (facts(&job, &visit.caller)) } }
        };
        Ok(Page::new(format!("Job {}: {}", job.label(), job.name), body))
    };
    visit.live(Section::Jobs, Audience::User, page).await
}

async fn steer(visit: Visit, Path(id): Path<u64>, Form(Order { action }): Form<Order>) -> Response {
    let hold = |hold| {
        let change = JobChange { id, hold: Some(hold), ..JobChange::default() };
        visit.call("ChangeJob", |api| async move { api.change_job(change).await })
    };
    let outcome = match &*action {
        "hold" => hold(true).await.map(|()| "held"),
        "release" => hold(false).await.map(|()| "released"),
        "cancel" => visit
            .call("Cancel", |api| async move { api.cancel_job(JobId(id)).await })
            .await
            .map(|()| "cancelled"),
        other => Err(Error::Invalid(format!("`{other:.40}` is not something to do with a job"))),
    };
    visit.done(&format!("/jobs/{id}"), outcome.map(|done| format!("Job {id} is {done}.")))
}

fn actions(job: &Job, caller: &Caller) -> Markup {
    let waits = job.array.as_ref().map_or(job.state == "waiting", |array| array.waiting > 0);
    let (action, verb) = if job.held { ("release", "Release") } else { ("hold", "Hold") };
    let path = format!("/jobs/{}", job.id);
    html! {
        div.buttons.end { @if job.ended.is_none() && caller.may_call("Cancel") {
            @if waits { form id=(action) method="post" action=(path) { button.primary[job.held] name="action" value=(action) { (verb) } } }
            (confirmed("cancel", "Cancel", &path, html! {
                p { @if job.state == "running" { "It is stopped, and" } @else { "It leaves the queue, and" } " cannot be started again." }
                button.danger name="action" value="cancel" { "Cancel job " (job.label()) }
            }))
        } }
    }
}

fn standing(job: &Job) -> Markup {
    let first_start = job.attempt.as_ref().filter(|it| it.try_number <= 1).map(|it| time(&it.started));
    let waited = |until| figure(length(until - time(&job.submitted)), "waited");
    html! {
        ul.figures {
            @if let Some(array) = &job.array {
                @for (count, state) in [(array.waiting, "waiting"), (array.running, "running"), (array.done, "done"), (array.failed, "failed")] {
                    (figure(words::number(count), state))
                }
            }
            @if let Some(position) = job.position { (figure(words::number(position), "place in the queue")) }
            @if let Some(start) = &job.expected_start {
                li { strong { (expected(start)) } span { "expected start" @if time(start) > wall_time() { ", " (from_now(start)) } } }
            }
            @if job.state == "waiting" { (waited(wall_time())) } @else if let Some(attempt) = &job.attempt {
                (figure(length_of(attempt), if job.ended.is_none() { "has run" } else { "ran" }))
                (figure(Span::from_secs_f64(job.time_limit_s), "time limit"))
                @if let Some(start) = first_start { (waited(start)) }
                @if let Some(code) = attempt.exit_code { (figure(code, "exit code")) }
            } @else if let Some(ended) = job.ended.as_ref().filter(|_| job.array.is_none()) { (waited(time(ended))) }
            @if job.evictions > 0 { (figure(job.evictions, if job.evictions == 1 { "eviction" } else { "evictions" })) }
        }
        @if let Some(why) = &job.waiting { p.lead { (jobs::reason(why)) "." } }
        @if let Some(note) = &job.note { p.remedy { (sentence(note)) } }
        @if job.expected_start.is_some() { p.more { "The start is an estimate from learned run times, and no promise." } }
    }
}

async fn elements(visit: &Visit, job: &Job, array: &JobArray, from: u64) -> Result<Markup, Error> {
    // One more than is shown tells where the next page begins.
    let limit = MOST_ELEMENTS as u32 + 1;
    let request =
        JobsRequest { array: Some(job.id), from, limit, all: true, brief: true, ..JobsRequest::default() };
    let listed = read(visit, request).await?;
    Ok(html! {
        section #elements .card {
            h2 {
                "Elements" small { (array.indices) @if let Some(most) = array.at_once { ", " (most) " at once" } }
                @if let Some(next) = listed.get(MOST_ELEMENTS) { a href={ "/jobs/" (job.id) "?from=" (next.id) } { "More" } }
            }
            @if listed.is_empty() { p.none { "None is near its turn yet." } }
            @else { (jobs::table(&listed[..listed.len().min(MOST_ELEMENTS)], false)) }
        }
    })
}

async fn runs(visit: &Visit, job: &Job, choice: &Choice) -> Result<Markup, Error> {
    let (id, path) = (job.id.to_string(), format!("/jobs/{}", job.id));
    let attempts = visit.call("FindAttempts", |api| async move { api.attempts(id).await }).await?.attempts;
    let Some(chosen) = attempts::chosen(&attempts, &choice.attempt) else {
        let said = if job.ended.is_some() {
            "It never ran."
        } else {
            "Its log and its charts will be here once it starts."
        };
        return Ok(html! { section #log .card { h2 { "Log" } p.none { (said) } } });
    };
    let of = chosen.id.clone();
    let stats = visit.call("GetStats", |api| async move { api.stats(of).await }).await?.attempts.pop();
    let has_errors = job.setting.as_ref().is_some_and(|it| !it.error.is_empty() && it.error != it.output);
    let stream = |(words, errors)| {
        (
            words,
            url(&path, &[("attempt", &choice.attempt), ("errors", if errors { "true" } else { "" })]),
            errors == choice.errors,
        )
    };
    Ok(html! {
        section #log .card {
            (log::heading(Some(chosen), &visit.caller, choice.errors))
            @if has_errors { div.toolbar { (tabs("Which stream", [("Output", false), ("Errors", true)].map(stream))) } }
            (log::tail(visit, chosen, choice.errors).await)
        }
        @if let Some(stats) = stats { (charts(&stats, chosen)) }
        @if attempts.len() > 1 { (attempts::table(&attempts, Some(chosen), &path)) }
    })
}

fn charts(stats: &AttemptStats, attempt: &Attempt) -> Markup {
    let Some(last) = stats.points.last() else {
        let said = if attempt.ended.is_some() {
            "It ended before it was measured."
        } else {
            "It has not been measured yet."
        };
        return html! { section #use .card { h2 { "CPU and memory" } p.none { (said) } } };
    };
    let trend = |what: &str, value: fn(&AttemptPoint) -> f64, full, asked: Option<u32>, show| Trend {
        description: format!("{what} over time. The heading sums it up."),
        from: time(&stats.started),
        until: time(&last.time),
        lines: vec![stats.points.iter().map(|point| (time(&point.time), Some(value(point)))).collect()],
        reach: Span::DAY * 365,
        full,
        mark: asked.map(|asked| (asked.into(), "asked for")),
        show,
    };
    let whose = if attempt.nodes.len() > 1 { format!(", on {}", stats.node) } else { String::new() };
    html! {
        div #use .halves {
            section.card {
                h2 { "CPU" small { "cores in use, " (amount(stats.mean_cores.unwrap_or_default().into())) " on average" (whose) } }
                (trend("CPU", |it| it.cores.into(), 1.0, stats.asked_cores, amount as fn(f64) -> String).markup())
            }
            section.card {
                h2 { "Memory" small { "at most " (mib(stats.peak_memory_mib.unwrap_or_default())) (whose) } }
                (trend("Memory", |it| it.memory_mib.into(), 16.0, stats.asked_memory_mib, |level| mib(level as u64)).markup())
            }
        }
    }
}

fn facts(job: &Job, caller: &Caller) -> Markup {
    let setting = job.setting.clone().unwrap_or_default();
    let interruption = match &*job.preemptible {
        "requeue" => "yes: it starts again",
        "checkpoint" => "yes: it saves its work",
        _ => "no",
    };
    let texts = [
        ("Project", &job.project),
        ("Pool", &job.pool),
        ("Booking", &job.booking),
        ("Its files", &job.journey),
    ];
    let started = job.attempt.as_ref().map(|attempt| attempt.started.clone());
    let times = [("Not before", &job.not_before), ("Started", &started), ("Ended", &job.ended)];
    html! {
        section #facts .card {
            h2 { "Facts" }
            dl {
                @if caller.role >= Role::Operator { dt { "User" } dd { a href=(user_url(&job.user)) { (job.user) } } }
                @for (name, text) in texts { @if let Some(text) = text { dt { (name) } dd { (text) } } }
                dt { "Takes" } dd {
                    (Request::from(job.resources.unwrap_or_default()))
                    @for feature in &job.features { ", " (feature) }
                    @for (name, count) in &job.counts { ", " (count) " " (name) }
                    span.under { "for up to " (Span::from_secs_f64(job.time_limit_s)) }
                }
                dt { "Preemptible" } dd { (interruption) }
                @if !job.awaits.is_empty() { dt { "Waits for" } dd { (job.awaits.join(", ")) } }
                dt { "Submitted" } dd { (exact_clock(&job.submitted)) }
                @for (name, at) in times { @if let Some(at) = at { dt { (name) } dd { (exact_clock(at)) } } }
                @if let Some(attempt) = &job.attempt {
                    dt { "Nodes" } dd { (nodes_of(attempt)) }
                    @if let Some(outcome) = &attempt.outcome { dt { "Outcome" } dd { (outcome) } }
                }
                @if !setting.command.is_empty() { dt { "Runs" } dd { code { (setting.command) } } }
                dt { "Folder" } dd { @if setting.workdir.is_empty() { "the home folder" } @else { code { (setting.workdir) } } }
            }
        }
    }
}
