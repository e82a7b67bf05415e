//! How punctual the products have been, why some were not, and how well the nodes were used.

use axum::extract::Query;
use axum::response::Response;
use axum::routing::get;
use isotach_proto::client::{
    Drift, Miss, PoolUtilization, Punctuality, Report, ReportRequest, Utilization, UtilizationRequest,
};
use isotach_server::wall_time;
use isotach_workflow::Span;
use maud::{Markup, html};
use serde::Deserialize;

use super::capacity::{USES, layers, swatch, total};
use super::typed;
use crate::charts::Stack;
use crate::portal::addresses::{Place, url};
use crate::portal::form::given;
use crate::portal::parts::{figure, gauge, tabs};
use crate::portal::states::badge_saying;
use crate::portal::times::{length, time};
use crate::portal::words::{amount, number, percent, sentence};
use crate::portal::{Page, Routes, Section, Visit};

const PERIODS: [(&str, &str); 3] = [("24h", "24 hours"), ("7d", "7 days"), ("30d", "30 days")];
const USUAL_PERIOD: &str = "7d";
const MOST_PRODUCTS: usize = 100;
const MOST_MISSES: usize = 30;
const MOST_DRIFTS: usize = 8;
/// A smaller change in a run time is noise.
const LEAST_DRIFT: f64 = 0.1;
const LEAST_DRIFT_S: f64 = 1.0;

#[derive(Deserialize)]
struct Choice {
    period: Option<String>,
    #[serde(default)]
    workflow: String,
}

pub fn routes() -> Routes {
    Routes::new().route("/reports", get(punctuality)).route("/reports/utilization", get(utilization))
}

impl Choice {
    fn period(&self) -> &str {
        self.period.as_deref().unwrap_or(USUAL_PERIOD)
    }

    fn header(&self, path: &str) -> Markup {
        let report = |(own, words)| (words, url(own, &[("period", self.period())]), own == path);
        let period = |(own, words)| {
            (words, url(path, &[("period", own), ("workflow", &self.workflow)]), own == self.period())
        };
        html! {
            header.page {
                h1 { "Reports" }
                (tabs("Which report", [("/reports", "Punctuality"), ("/reports/utilization", "Utilization")].map(report)))
                div.end { (tabs("How far back", PERIODS.map(period))) }
            }
        }
    }
}

async fn punctuality(visit: Visit, Query(choice): Query<Choice>) -> Response {
    let page = async {
        let (now, past) = (wall_time(), typed::<Span>("the period", choice.period())?);
        let workflow = given(&choice.workflow);
        let request = ReportRequest { workflow, since: (now - past).to_string(), until: now.to_string() };
        let report = visit.call("GetReport", |api| async move { api.report(request).await }).await?;
        let body = html! {
            (choice.header("/reports"))
            @if !choice.workflow.is_empty() { p { "Only " strong { (choice.workflow) } ". " a href=(url("/reports", &[("period", choice.period())])) { "Show every workflow" } } }
            @if report.products.is_empty() {
                section.card.empty { p.lead { "No product was due in this time." } p.quiet { "A product is a task that has a " code { "deadline" } "." } }
            } @else {
                (sums(&report.products))
                (products(&report.products, &choice))
                div.desk { (misses(&report)) (drift(&report.drift)) }
            }
        };
        Ok(Page::new("Punctuality", body))
    };
    visit.show(Some(Section::Reports), page.await)
}

fn sums(products: &[Punctuality]) -> Markup {
    let sum = |count: fn(&Punctuality) -> u32| products.iter().map(count).map(u64::from).sum::<u64>();
    html! {
        section #sums .card { ul.figures {
            (figure(percent(sum(|it| it.on_time) as f64, sum(|it| it.due) as f64), "on time"))
            (figure(number(sum(|it| it.due)), "were due"))
            (figure(number(sum(|it| it.late)), "late"))
            (figure(number(sum(|it| it.not_produced)), "not produced"))
            (figure(number(sum(|it| it.degraded)), "made in a degraded cycle"))
        } }
    }
}

fn spare(spare_s: Option<f64>) -> String {
    match spare_s {
        Some(spare) => {
            format!("{}{}", length(Span::from_secs_f64(spare)), if spare < 0.0 { " late" } else { "" })
        }
        None => "—".into(),
    }
}

fn products(products: &[Punctuality], choice: &Choice) -> Markup {
    let share = |it: &Punctuality| f64::from(it.on_time) / f64::from(it.due);
    let mut worst_first: Vec<_> = products.iter().collect();
    worst_first.sort_by(|a, b| share(a).total_cmp(&share(b)));
    html! {
        section #products .card {
            h2 { "Products" small { "least punctual first" } }
            table.listing {
                thead { tr { th { "Product" } th { "On time" } @for name in ["Due", "Late", "Not produced", "Median to spare", "Least to spare"] { th.number { (name) } } } }
                tbody { @for it in worst_first.iter().take(MOST_PRODUCTS) { tr {
                    td.main { span.name { (it.product) } span.under { a href=(url("/reports", &[("period", choice.period()), ("workflow", &it.workflow)])) { (it.workflow) } } }
                    td.broad { (gauge(html! { (percent(share(it), 1.0)) " on time" }, share(it), 1.0, if it.on_time == it.due { "good" } else { "warn" })) }
                    td.number data-label="Due" { (number(it.due)) }
                    td.number data-label="Late" { (number(it.late)) }
                    td.number data-label="Not produced" { (number(it.not_produced)) }
                    td.number data-label="Median to spare" { (spare(it.median_spare_s)) }
                    td.number data-label="Least to spare" { (spare(it.least_spare_s)) }
                } } }
            }
            @if products.len() > MOST_PRODUCTS { p.more { "And " (products.len() - MOST_PRODUCTS) " more, none of them worse." } }
        }
    }
}

fn misses(report: &Report) -> Markup {
    let row = |miss: &Miss| {
        let said = miss
            .late_s
            .map_or("not produced".into(), |late| format!("{} late", length(Span::from_secs_f64(late))));
        html! { li {
            span.grow {
                (Place { workflow: &miss.workflow, cycle: time(&miss.cycle), name: &miss.task }.link())
                @if miss.alike > 0 { " and " (number(miss.alike)) " more" }
                span.under { (sentence(&miss.text)) }
            }
            (badge_saying("late", &said))
        } }
    };
    let older = report.misses.len().saturating_sub(MOST_MISSES) as u64 + u64::from(report.misses_omitted);
    html! {
        section #misses .card {
            h2 { "Misses" small { "newest first, each with its cause" } }
            ul.rows { @for miss in report.misses.iter().rev().take(MOST_MISSES) { (row(miss)) } }
            @if report.misses.is_empty() { p.none { "None." } }
            @if older > 0 { p.more { "And " (number(older)) " older ones: see " code { "isotach report" } "." } }
        }
    }
}

fn drift(drift: &[Drift]) -> Markup {
    let matters =
        |it: &&Drift| it.change.abs() >= LEAST_DRIFT && (it.later_s - it.earlier_s).abs() >= LEAST_DRIFT_S;
    let changed: Vec<_> = drift.iter().filter(matters).take(MOST_DRIFTS).collect();
    html! {
        section #drift .card {
            h2 { "Run times that have changed" }
            ul.rows { @for it in &changed { li {
                span.grow { (it.workflow) " " strong { (it.task) } span.under { (length(Span::from_secs_f64(it.earlier_s))) " in the earlier cycles, " (length(Span::from_secs_f64(it.later_s))) " in the later" } }
                span.number { (number((it.change.abs() * 100.0).round() as u64)) "% " @if it.change > 0.0 { "longer" } @else { "shorter" } }
            } } }
            @if changed.is_empty() { p.none { @if drift.is_empty() { "It takes four cycles to tell." } @else { "None by more than a little." } } }
        }
    }
}

async fn utilization(visit: Visit, Query(choice): Query<Choice>) -> Response {
    let page = async {
        let request =
            UtilizationRequest { past_s: typed::<Span>("the period", choice.period())?.as_secs_f64() };
        let report =
            visit.call("GetUtilization", |api| async move { api.utilization(request).await }).await?;
        let body = html! {
            (choice.header("/reports/utilization"))
            @for own in &report.pools { (pool(&report, own)) }
            @if report.pools.is_empty() { section.card.empty { p.lead { "No node has been there in this time." } } }
            @else { p.more { "Shares are of the time for which the scheduler ran. " a href="/usage" { "Usage" } " tells whose jobs they were." } }
        };
        Ok(Page::new("Utilization", body))
    };
    visit.show(Some(Section::Reports), page.await)
}

fn pool(report: &Utilization, pool: &PoolUtilization) -> Markup {
    let mean = pool.mean.unwrap_or_default();
    let (all, used) = (total(&mean), mean.operations + mean.loans + mean.research);
    let stack = Stack {
        description: format!("The nodes of {} over time. The figures above it give the means.", pool.pool),
        from: time(&report.from),
        until: time(&report.until),
        now: None,
        top: pool.parts.iter().map(total).fold(all, f64::max).round() as u32,
        layers: layers(&pool.parts),
    };
    html! {
        section.card.utilization id={ "pool:" (pool.pool) } {
            h2 { (pool.pool) small { (amount(used * pool.recorded_s / 3600.0)) " of " (amount(all * pool.recorded_s / 3600.0)) " node-hours used, in " (length(Span::from_secs_f64(pool.recorded_s))) } }
            ul.chart.figures aria-label="Shares of the nodes' time, in the order of the chart from the bottom up" {
                (figure(percent(used, all), html! { strong.all { "in use" } }))
                @for (name, tone, share) in USES { (figure(percent(share(&mean), all), html! { (swatch(tone)) (name) })) }
            }
            (stack.markup())
        }
    }
}
