//! One node: what it runs, its last day, and draining, resuming, fencing and switching it.

use axum::extract::{Form, Path, Query};
use axum::response::Response;
use axum::routing::get;
use isotach_proto::client::{Attempt, Node, NodeDetail, NodeHistory, NodePoint, PowerOrder};
use isotach_server::{Caller, wall_time};
use isotach_workflow::{Span, Time, counted};
use maud::{Markup, html};
use serde::Deserialize;

use super::nodes::{mount_badge, space};
use crate::amounts::{mib, rate};
use crate::charts::Trend;
use crate::portal::addresses::{Place, node_url, url};
use crate::portal::parts::{confirmed, length_of, tabs};
use crate::portal::states::badge;
use crate::portal::times::{clock, from_now, time};
use crate::portal::words::amount;
use crate::portal::{Audience, Page, Routes, Section, Visit};

#[derive(Deserialize)]
struct Choice {
    /// Otherwise the last hour.
    #[serde(default)]
    day: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Order {
    action: String,
    reason: String,
    force: bool,
}

pub fn routes() -> Routes {
    Routes::new().route("/nodes/{name}", get(show).post(steer))
}

async fn show(visit: Visit, Path(name): Path<String>, Query(Choice { day }): Query<Choice>) -> Response {
    let page = async {
        let detail = visit
            .call("GetNode", |api| {
                let name = name.clone();
                async move { api.node_detail(name).await }
            })
            .await?;
        let history = visit.call("GetNodeHistory", |api| async move { api.node_history(name).await }).await?;
        let node = detail.node.clone().unwrap_or_default();
        let body = html! {
            header.page {
                nav.trail aria-label="Trail" { a href="/nodes" { "Nodes" } a href=(url("/nodes", &[("pool", &node.pool)])) { (node.pool) } }
                h1 { (node.name) }
                (badge(&node.state))
                (actions(&node, &detail, &visit.caller))
            }
            (trouble(&node))
            div #panels .desk {
                div.column { (charts(&node, &history, day)) }
                div.column { (work(&node, &detail.attempts)) (mounts(&node)) (facts(&node)) }
            }
        };
        Ok(Page::new(format!("Node {}", node.name), body))
    };
    visit.live(Section::Nodes, Audience::User, page).await
}

async fn steer(visit: Visit, Path(name): Path<String>, Form(order): Form<Order>) -> Response {
    let (Order { action, reason, force }, node) = (order, name.clone());
    let outcome = async {
        Ok(match &*action {
            "drain" => {
                visit.call("Drain", |api| async move { api.drain_node(node, reason).await }).await?;
                format!("Node {name} takes no new work.")
            }
            "resume" => {
                visit
                    .call("Resume", |api| async move { api.because(&reason).resume_node(node).await })
                    .await?;
                format!("Node {name} is resumed.")
            }
            "fence" => {
                visit.call("Fence", |api| async move { api.because(&reason).fence_node(node).await }).await?;
                format!("Node {name} is fenced.")
            }
            "status" => {
                let power = visit.call("GetPower", |api| async move { api.power(node).await }).await?;
                format!("The power of node {name} is {}.", power.state)
            }
            _ => {
                let order = PowerOrder { node, action: action.clone(), force };
                let power = visit
                    .call("SetPower", |api| async move { api.because(&reason).set_power(order).await })
                    .await?;
                format!(
                    "The power of node {name} is {}{}.",
                    power.state,
                    if power.fenced { ", and it is fenced" } else { "" }
                )
            }
        })
    };
    visit.done(&node_url(&name), outcome.await)
}

fn actions(node: &Node, detail: &NodeDetail, caller: &Caller) -> Markup {
    let path = node_url(&node.name);
    let reason =
        html! { label.field { span { "Reason, for the log" } input name="reason" maxlength="1000"; } };
    let is_unheard = node.silent_since.is_some();
    html! {
        div.buttons.end {
            @if node.drain_reason.is_some() && caller.may_call("Resume") {
                form #resume method="post" action=(path) { button.primary name="action" value="resume" { "Resume" } }
            } @else if caller.may_call("Drain") {
                (confirmed("drain", "Drain", &path, html! {
                    p { "It takes no new work until it is resumed. What runs there now is left to finish." }
                    (reason)
                    button.primary name="action" value="drain" { "Drain " (node.name) }
                }))
            }
            @if is_unheard && caller.may_call("Fence") {
                (confirmed("fence", "Fence", &path, html! {
                    p { "You vouch that it runs nothing, and its work is tried elsewhere. If it is still running, that work then runs twice." }
                    (reason)
                    button.danger name="action" value="fence" { "Fence " (node.name) }
                }))
            }
            @if detail.has_power_control && caller.may_call("SetPower") {
                (confirmed("power", "Power", &path, html! {
                    p { "Switching it off also fences it. The answer comes once the power control confirms." }
                    (reason)
                    @if node.attempts > 0 && !is_unheard {
                        label #force .field.ticked { span { input type="checkbox" name="force" value="true"; "Lose the " (counted(node.attempts as usize, "attempt")) " that it runs" } }
                    }
                    // Enter presses the first, which changes nothing.
                    div #switches .buttons {
                        button name="action" value="status" { "Ask its state" }
                        button name="action" value="on" { "On" }
                        button.danger name="action" value="off" { "Off" }
                        button.danger name="action" value="cycle" { "Cycle" }
                    }
                }))
            }
        }
    }
}

fn trouble(node: &Node) -> Markup {
    html! {
        @if let Some(since) = &node.silent_since {
            p #silence .note.bad { "Nothing has been heard from it since " (clock(since)) ", " (from_now(since)) "." }
        }
        @if node.state == "fenced" { p #fenced .note.calm { "It is known to run nothing, and joins again when its agent returns." } }
        @if let Some(fault) = &node.fault { p #fault .note.bad { "It takes no work, because " (fault) "." } }
        @if let Some(reason) = &node.drain_reason {
            p #drained .note.warn { "It takes no new work until it is resumed" @if reason.is_empty() { "." } @else { ": " (reason) } }
        }
    }
}

fn charts(node: &Node, history: &NodeHistory, is_day: bool) -> Markup {
    let (Some(first), Some(last)) = (history.points.first(), history.points.last()) else {
        return html! { section #history .card.empty { p.quiet { "Nothing has been measured since the scheduler started." } } };
    };
    let latest = node.measured.as_ref().unwrap_or(last);
    // Only a node that has gone quiet has a blank at the end.
    let now = if node.measured.is_some() { time(&latest.time) } else { wall_time() };
    let (reach, apart) = if is_day { (Span::DAY, Span::HOUR) } else { (Span::HOUR, Span::MINUTE * 3) };
    let times = || history.points.iter().map(|point| time(&point.time));
    let line =
        |value: fn(&NodePoint) -> f64| times().zip(history.points.iter().map(|it| Some(value(it)))).collect();
    let trend = |what: &str, lines: Vec<Vec<(Time, Option<f64>)>>, full: f64, show: fn(f64) -> String| {
        let from = (now - reach).max(time(&first.time) - Span::MINUTE);
        let description = format!("{what} over time. The heading gives the latest.");
        Trend { description, from, until: now, lines, reach: apart, full, mark: None, show }.markup()
    };
    let share = |level: f64| format!("{level:.0}%");
    let period = |(words, day)| {
        (words, url(&node_url(&node.name), &[("day", if day { "true" } else { "" })]), day == is_day)
    };
    html! {
        div #history .halves {
            section.card {
                h2 { "Load" small { (amount(latest.load.into())) " on " (counted(node.cores as usize, "core")) } }
                (trend("Load", vec![line(|it| it.load.into())], node.cores.into(), amount))
            }
            section.card {
                h2 { "CPU" small { (share(latest.busy_percent.into())) " busy" } }
                (trend("CPU", vec![line(|it| it.busy_percent.into())], 100.0, share))
            }
            section.card {
                h2 { "Memory" small { (mib(latest.memory_used_mib)) " of " (mib(latest.memory_total_mib)) } }
                (trend("Memory", vec![line(|it| it.memory_used_mib.into())], latest.memory_total_mib.into(), |level| mib(level as u64)))
            }
            section.card {
                h2 { "Network" small { (rate(latest.received.into())) " in (solid), " (rate(latest.sent.into())) " out (dashed)" } }
                (trend("Network", vec![line(|it| it.received.into()), line(|it| it.sent.into())], 2048.0, rate))
            }
            @for mount in &history.mounts { section.card {
                h2 { span.name { (mount.path) } small { "free space; ✕ where it was missing or hung" } }
                (trend("Free space", vec![times().zip(mount.points.iter().map(|it| it.free_percent.map(f64::from))).collect()], 100.0, share))
            } }
        }
        div #period .controls { (tabs("How far back", [("Last hour", false), ("Last day", true)].map(period))) }
    }
}

fn work(node: &Node, attempts: &[Attempt]) -> Markup {
    let unlisted = (node.attempts as usize).saturating_sub(attempts.len());
    html! {
        section #work .card {
            h2 { "Work" small { (node.cores_in_use) " of " (counted(node.cores as usize, "core")) " given out" } }
            ul.rows { @for attempt in attempts { li {
                span.grow {
                    @if let Some(place) = Place::of(&attempt.owner) { (place.link()) }
                    @else if let Some(id) = attempt.owner.strip_prefix("job ") { a href={ "/jobs/" (id) } { "Job " (id) } }
                    @else { (attempt.owner) }
                }
                span.number.quiet { (length_of(attempt)) }
            } } }
            @if unlisted > 0 { p.none { (counted(unlisted, "other attempt")) "." } } @else if attempts.is_empty() { p.none { "None." } }
        }
    }
}

fn mounts(node: &Node) -> Markup {
    html! {
        @if !node.mounts.is_empty() {
            section #mounts .card {
                h2 { "Shared file systems" }
                ul.rows.mounts { @for mount in &node.mounts { li {
                    span.name.grow { (mount.path) @if let Some(fault) = &mount.fault { span.under { (fault) } } }
                    (mount_badge(mount))
                    (space(mount.free_mib, mount.size_mib))
                } } }
            }
        }
    }
}

fn facts(node: &Node) -> Markup {
    html! {
        section #facts .card {
            h2 { "Facts" }
            dl {
                dt { "Pool" } dd { (node.pool) }
                dt { "Cores" } dd { (node.cores) }
                @if node.memory_mib > 0 { dt { "Memory" } dd { (mib(node.memory_mib)) } }
                @if node.gpus > 0 { dt { "GPUs" } dd { (node.gpus) } }
                @if !node.features.is_empty() { dt { "Features" } dd { (node.features.join(", ")) } }
                @if let Some(point) = &node.measured { dt { "Measured" } dd { (clock(&point.time)) } }
            }
        }
    }
}
