//! What late data, a slow task or lost nodes would do to the deadlines. It changes nothing.

use axum::extract::Query;
use axum::response::Response;
use axum::routing::get;
use isotach_proto::client::{Comparison, LateInput, LostNodes, Risk, Shift, SlowerTask, WhatIfRequest};
use isotach_server::Error;
use isotach_workflow::Span;
use maud::{Markup, html};
use serde::Deserialize;

use super::typed;
use crate::aside::aside;
use crate::portal::form::given;
use crate::portal::states::badge;
use crate::portal::times::clock;
use crate::portal::words::{self, sentence};
use crate::portal::{Page, Routes, Section, Visit};

const MOST_ROWS: usize = 60;

/// As typed. A supposition counts once its amount is given.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Question {
    /// The cycle whose names are meant, as `workflow/cycle`.
    within: String,
    input: String,
    late: String,
    task: String,
    factor: String,
    pool: String,
    nodes: String,
}

pub fn routes() -> Routes {
    Routes::new().route("/what-if", get(what_if))
}

impl Question {
    fn request(&self) -> Result<WhatIfRequest, Error> {
        let name = |field: &str, text: &str| match text.trim() {
            "" => Err(Error::Invalid(format!("name the {field}"))),
            text if self.within.is_empty() => Ok(text.to_owned()),
            text => Ok(format!("{}/{text}", self.within)),
        };
        let mut request = WhatIfRequest::default();
        if !self.late.trim().is_empty() {
            request.late.push(LateInput {
                input: name("input", &self.input)?,
                by_s: typed::<Span>("Late by", &self.late)?.as_secs_f64(),
            });
        }
        if !self.factor.trim().is_empty() {
            request.slower.push(SlowerTask {
                task: name("task", &self.task)?,
                factor: typed("Times as long", &self.factor)?,
            });
        }
        if !self.nodes.trim().is_empty() {
            request.lost.push(LostNodes { pool: given(&self.pool), count: typed("Nodes", &self.nodes)? });
        }
        Ok(request)
    }
}

async fn what_if(visit: Visit, Query(question): Query<Question>) -> Response {
    let answer = match question.request() {
        Ok(request) if request == WhatIfRequest::default() => None,
        Ok(request) => Some(visit.call("WhatIf", |api| async move { api.what_if(request).await }).await),
        Err(error) => Some(Err(error)),
    };
    let answer = aside(|| answer.map(|answer| answer.map(|comparison| compared(&comparison)))).await;
    let body = html! {
        header.page { h1 { "What if" } @if !question.within.is_empty() { span.quiet { "in " (sentence(&question.within)) } } }
        div.desk.chooser-first {
            (form(&question))
            section #answer .card {
                h2 { "Then" }
                @match &answer {
                    None => p.none { "Fill in one or more suppositions. The scheduler plays the coming cycles with and without them, and changes nothing." },
                    Some(Err(error)) => p.note.warn role="alert" { (sentence(&error.to_string())) },
                    Some(Ok(comparison)) => (comparison),
                }
            }
        }
    };
    visit.show(Some(Section::WhatIf), Ok(Page::new("What if", body)))
}

fn form(question: &Question) -> Markup {
    let field = |text: &str, name: &str, value: &str, example: &str| {
        html! {
            label { (text) input name=(name) value=(value) placeholder=(example); }
        }
    };
    html! {
        section.card {
            h2 { "Suppose that" }
            form.fields action="/what-if" {
                input type="hidden" name="within" value=(question.within);
                fieldset { legend { "data is late" } (field("Input", "input", &question.input, "its name")) (field("Late by", "late", &question.late, "40m")) }
                fieldset { legend { "a task is slow" } (field("Task", "task", &question.task, "its name")) (field("Times as long", "factor", &question.factor, "1.5")) }
                fieldset { legend { "nodes are lost" } (field("Pool", "pool", &question.pool, "the only one")) (field("Nodes", "nodes", &question.nodes, "20")) }
                button.primary { "Compare" }
            }
        }
    }
}

fn compared(comparison: &Comparison) -> Markup {
    let outlook = |risk: &Option<Risk>| {
        risk.as_ref().map(|it| (it.level.clone(), it.expected_end.clone(), words::chance(it.chance_late)))
    };
    let changed = comparison.deadlines.iter().filter(|shift| outlook(&shift.before) != outlook(&shift.after));
    let chance = |shift: &Shift| shift.after.as_ref().map_or(0.0, |risk| risk.chance_late);
    let mut changed: Vec<&Shift> = changed.collect();
    changed.sort_by(|a, b| chance(b).total_cmp(&chance(a)));
    let cell = |risk: &Option<Risk>| {
        html! {
            td { @if let Some(risk) = risk {
                (badge(&risk.level))
                span.under { @if let Some(end) = &risk.expected_end { (clock(end)) } @else { "no end" } " · " (words::chance(risk.chance_late)) " late" }
            } }
        }
    };
    html! {
        p.lead {
            "If " (sentence(&format!(" {}", comparison.supposed.join(", and ")))) ", "
            "the outlook changes for " (words::number(changed.len() as u64)) " of " (words::number(comparison.deadlines.len() as u64)) " deadlines."
        }
        @if !changed.is_empty() {
            div.scroll { table {
                thead { tr { th { "Product" } th { "Due" } th { "As it is" } th { "Then" } } }
                tbody { @for shift in changed.iter().take(MOST_ROWS) { tr {
                    td { (sentence(&shift.task)) } td { (clock(&shift.due)) } (cell(&shift.before)) (cell(&shift.after))
                } } }
            } }
        }
        @if changed.len() > MOST_ROWS { p.more { "And " (words::number((changed.len() - MOST_ROWS) as u64)) " more, none of them likelier to be late." } }
    }
}
