//! Alarms: the list, one in full, and what operators do about them.

use axum::extract::{Form, Path};
use axum::response::Response;
use axum::routing::{get, post};
use isotach_proto::client::{Alarm, AlarmList, AlarmOrder, AlarmsRequest, Remark, SilenceRequest};
use isotach_server::{Caller, Error};
use isotach_workflow::Span;
use maud::{Markup, html};
use serde::Deserialize;

use super::typed;
use crate::portal::addresses::Place;
use crate::portal::session::own_path;
use crate::portal::states::{badge, tone};
use crate::portal::times::{clock, from_now};
use crate::portal::words::sentence;
use crate::portal::{Audience, Page, Routes, Section, Visit};

const MOST_OPEN: usize = 200;
const MOST_CLEARED: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    action: String,
    reason: String,
    length: String,
    pattern: String,
    back: Option<String>,
}

pub fn routes() -> Routes {
    Routes::new()
        .route("/alarms", get(list))
        .route("/alarms/{id}", get(one).post(answer))
        .route("/silences/end", post(unsilence))
}

async fn read(visit: &Visit, request: AlarmsRequest) -> Result<AlarmList, Error> {
    visit.call("ListAlarms", |api| async move { api.alarms(request).await }).await
}

async fn list(visit: Visit) -> Response {
    let all = AlarmsRequest { all: true, ..AlarmsRequest::default() };
    let page = async { Ok(list_page(&read(&visit, all).await?, &visit.caller)) };
    visit.live(Section::Alarms, Audience::Role, page).await
}

async fn one(visit: Visit, Path(id): Path<String>) -> Response {
    let page = async {
        let id = Some(typed("the alarm's number", &id)?);
        let list = read(&visit, AlarmsRequest { id, ..AlarmsRequest::default() }).await?;
        Ok(alarm_page(&list.alarms[0], &visit.caller))
    };
    visit.live(Section::Alarms, Audience::Role, page).await
}

async fn answer(visit: Visit, Path(id): Path<u64>, Form(form): Form<Answer>) -> Response {
    let order = AlarmOrder { ids: vec![id], reason: form.reason.clone() };
    let outcome = async {
        let done = match &*form.action {
            "acknowledge" => {
                visit.call("AcknowledgeAlarms", async |api| api.acknowledge_alarms(order).await).await?;
                "acknowledged"
            }
            "escalate" => {
                visit.call("EscalateAlarms", async |api| api.escalate_alarms(order).await).await?;
                "escalated"
            }
            "clear" => {
                visit.call("ClearAlarms", async |api| api.clear_alarms(order).await).await?;
                "cleared"
            }
            "silence" => {
                let length_s = typed::<Span>("the length", &form.length)?.as_secs_f64();
                let request = SilenceRequest { pattern: id.to_string(), length_s, reason: order.reason };
                visit.call("SilenceAlarms", async |api| api.silence_alarms(request).await).await?;
                "silenced"
            }
            other => {
                return Err(Error::Invalid(format!("`{other:.40}` is not something to do with an alarm")));
            }
        };
        Ok(format!("Alarm {id} is {done}."))
    };
    visit.done(own_path(form.back.as_deref()), outcome.await)
}

async fn unsilence(visit: Visit, Form(Answer { pattern, .. }): Form<Answer>) -> Response {
    let request = SilenceRequest { pattern, ..Default::default() };
    let ended = visit.call("UnsilenceAlarms", |api| async move { api.unsilence_alarms(request).await }).await;
    visit.done("/alarms", ended.map(|_| "The silence has ended.".into()))
}

/// The task or input at the root of an alarm.
fn cause(alarm: &Alarm) -> Option<Place<'_>> {
    Place::of(alarm.key.split_once(':')?.1)
}

fn state(alarm: &Alarm) -> Markup {
    html! {
        (badge(if alarm.state == "cleared" { "cleared" } else { &alarm.severity }))
        @match (&*alarm.state, &alarm.acknowledged) {
            ("acknowledged", Some(Remark { by: Some(by), .. })) => span.quiet { "acknowledged by " (by) },
            ("silenced", _) => span.quiet { "silenced" },
            _ => {}
        }
    }
}

/// An open alarm with its first answer, which leads `back`.
pub fn brief(alarm: &Alarm, caller: &Caller, back: &str) -> Markup {
    let (url, class) = (format!("/alarms/{}", alarm.id), tone(&alarm.severity).0);
    html! {
        article id={ "alarm-" (alarm.id) } class={ "alarm " (class) @if alarm.state == "open" { " open" } } {
            header { (state(alarm)) a href=(url) { "Alarm " (alarm.id) } span.quiet.end { (from_now(&alarm.raised)) } }
            p { (sentence(&alarm.text)) }
            form.buttons method="post" action=(url) {
                input type="hidden" name="back" value=(back);
                @if alarm.state == "open" && caller.may_call("AcknowledgeAlarms") {
                    button.primary name="action" value="acknowledge" { "Acknowledge" }
                }
                @if let Some(cause) = cause(alarm) { a.button href=(cause.url()) { "Go to the cause" } }
            }
        }
    }
}

fn list_page(list: &AlarmList, caller: &Caller) -> Page {
    let (cleared, open): (Vec<_>, Vec<_>) =
        list.alarms.iter().rev().partition(|alarm| alarm.state == "cleared");
    let body = html! {
        header.page { h1 { "Alarms" } }
        section #open .card {
            h2 { "Open" small { "newest first" } }
            @for alarm in open.iter().take(MOST_OPEN) { (brief(alarm, caller, "/alarms")) }
            @if open.is_empty() { p.none { "None." } }
            @if open.len() > MOST_OPEN { p.more { "And " (open.len() - MOST_OPEN) " older ones: see " code { "isotach alarms" } "." } }
        }
        @if !list.silences.is_empty() {
            section #silences .card { h2 { "Silences" } ul.rows { @for silence in &list.silences { li id={ "silence:" (silence.pattern) } {
                span.grow { code { (silence.pattern) } " until " (clock(&silence.until)) @if let Some(made) = &silence.made { span.under { (remark("Made", made)) } } }
                @if caller.may_call("UnsilenceAlarms") {
                    form method="post" action="/silences/end" { button name="pattern" value=(silence.pattern) { "End it" } }
                }
            } } } }
        }
        section #cleared .card {
            h2 { "Cleared" }
            ul.rows { @for alarm in cleared.iter().take(MOST_CLEARED) { li {
                a href={ "/alarms/" (alarm.id) } { "Alarm\u{a0}" (alarm.id) }
                span.grow { (sentence(&alarm.text)) }
                span.number.quiet { (clock(&alarm.raised)) }
            } } }
            @if cleared.is_empty() { p.none { "None." } }
        }
    };
    Page::new("Alarms", body)
}

fn remark(verb: &str, remark: &Remark) -> Markup {
    html! {
        (verb) " at " (clock(&remark.at))
        @if let Some(by) = &remark.by { " by " (by) }
        @if !remark.reason.is_empty() { ": " (remark.reason) }
    }
}

fn alarm_page(alarm: &Alarm, caller: &Caller) -> Page {
    let (title, is_open) = (format!("Alarm {}", alarm.id), alarm.state != "cleared");
    let remarks =
        [("Acknowledged", &alarm.acknowledged), ("Escalated", &alarm.escalated), ("Cleared", &alarm.cleared)];
    let body = html! {
        header.page { nav.trail aria-label="Trail" { a href="/alarms" { "Alarms" } } h1 { (title) } (state(alarm)) }
        section #trouble .card {
            p.lead { (sentence(&alarm.text)) }
            @if is_open && !alarm.remedy.is_empty() { p.remedy { (sentence(&alarm.remedy)) } }
            @if let Some(cause) = cause(alarm) { p { a.button href=(cause.url()) { "Go to the cause" } } }
        }
        @if is_open && caller.may_call("AcknowledgeAlarms") {
            section #answer .card {
                h2 { "Answer it" }
                form.fields method="post" {
                    input type="hidden" name="back" value={ "/alarms/" (alarm.id) };
                    label.wide { "Reason, for the log" input name="reason" maxlength="1000"; }
                    button.primary name="action" value="acknowledge" { "Acknowledge" }
                    button name="action" value="escalate" { "Escalate" }
                    button name="action" value="clear" { "Clear" }
                    label { "Silence for" select name="length" { @for length in ["30m", "1h", "2h", "6h", "12h", "24h"] { option { (length) } } } }
                    button name="action" value="silence" { "Silence" }
                }
            }
        }
        @if !alarm.products.is_empty() {
            section #threatens .card { h2 { "It threatens" } ul.rows { @for product in &alarm.products { li {
                span.state { (badge(&product.threat)) }
                span.grow { (sentence(&product.task)) @if product.alike > 0 { " and " (product.alike) " more" } }
                span.number { "due " (clock(&product.due)) @if let Some(end) = &product.expected_end { span.under { "expected " (clock(end)) } } }
            } } } }
        }
        section #history .card {
            h2 { "History" }
            ul.rows {
                li { span { "Raised at " (clock(&alarm.raised)) } }
                @for (verb, said) in remarks { @if let Some(said) = said { li { span { (remark(verb, said)) } } } }
                @for sent in &alarm.deliveries { li {
                    span.grow { "Message to " (sent.channel) " (" (sent.event) ")" @if let Some(error) = &sent.error { span.under { (error) } } }
                    (badge(&sent.state))
                } }
            }
        }
    };
    Page::new(title, body)
}
