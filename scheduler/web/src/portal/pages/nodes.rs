//! All the nodes: their sums, a map of them, their shared file systems, and a page of them in a table.

use axum::extract::Query;
use axum::response::Response;
use axum::routing::get;
use isotach_proto::client::{Mount, Node, NodeBlock, NodeSearch, NodesFound, SharedMount};
use maud::{Markup, html};
use serde::Deserialize;

use crate::amounts::{mib, rate};
use crate::portal::addresses::{node_url, url};
use crate::portal::form::given;
use crate::portal::parts::{figure, gauge, no_nodes, pager, tabs};
use crate::portal::states::{badge, badge_saying, tone};
use crate::portal::times::clock;
use crate::portal::words::{amount, number, percent};
use crate::portal::{Audience, Page, Routes, Section, Visit};

const ROWS: u32 = 50;
const MOST_MOUNTS: usize = 12;
/// With no more blocks than this, each has room for its name.
const MOST_NAMED: usize = 32;
const STATES: [&str; 8] = ["busy", "idle", "draining", "drained", "unfit", "silent", "lost", "fenced"];
const ORDERS: [(&str, &str); 4] =
    [("", "Trouble first"), ("name", "Name"), ("load", "Load"), ("memory", "Memory")];
/// Memory or a file system is nearly full with less than this part free.
const LITTLE: f64 = 0.1;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Choice {
    pool: String,
    state: String,
    name: String,
    order: String,
    skip: u32,
}

pub fn routes() -> Routes {
    Routes::new().route("/nodes", get(list))
}

impl Choice {
    /// From the first row, unless `change` says otherwise.
    fn url(&self, change: impl FnOnce(&mut Choice)) -> String {
        let mut it = Choice { skip: 0, ..self.clone() };
        change(&mut it);
        let skip = if it.skip > 0 { it.skip.to_string() } else { String::new() };
        url(
            "/nodes",
            &[
                ("pool", &it.pool),
                ("state", &it.state),
                ("name", &it.name),
                ("order", &it.order),
                ("skip", &skip),
            ],
        )
    }
}

async fn list(visit: Visit, Query(choice): Query<Choice>) -> Response {
    let search = NodeSearch {
        pool: given(&choice.pool),
        state: given(&choice.state),
        name: choice.name.clone(),
        order: choice.order.clone(),
        skip: choice.skip,
        limit: ROWS,
    };
    let page = async {
        let found = visit.call("SearchNodes", |api| async move { api.find_nodes(search).await }).await?;
        Ok(page(&found, &choice))
    };
    visit.live(Section::Nodes, Audience::Role, page).await
}

fn page(found: &NodesFound, choice: &Choice) -> Page {
    let body = html! {
        header.page {
            @if choice.pool.is_empty() { h1 { "Nodes" } }
            @else { nav.trail aria-label="Trail" { a href="/nodes" { "All nodes" } } h1 { "Nodes of " (choice.pool) } }
            nav.states aria-label="Only the nodes in one state" { @for state in STATES { @if let Some(&count) = found.counts.get(state) {
                @let is_chosen = state == choice.state;
                a id={ "only-" (state) } href=(choice.url(|it| it.state = if is_chosen { "" } else { state }.into())) aria-current=[is_chosen.then_some("true")] {
                    (badge_saying(state, &format!("{} {state}", number(count))))
                }
            } } }
        }
        @if found.blocks.is_empty() {
            (no_nodes())
        } @else {
            section #sums .card { (sums(found)) }
            div #survey .desk[!found.mounts.is_empty()] { (map(&found.blocks)) @if !found.mounts.is_empty() { (mounts(&found.mounts)) } }
            (table(found, choice))
        }
    };
    Page::new("Nodes", body)
}

fn sums(found: &NodesFound) -> Markup {
    let all: u32 = found.counts.values().sum();
    let out: u32 = found.blocks.iter().map(|block| block.out).sum();
    html! {
        ul.figures {
            (figure(number(all - out), html! { "of " (number(all)) " take work" }))
            (figure(percent(found.cores_in_use as f64, found.cores as f64), html! { "of " (number(found.cores)) " cores given out" }))
            @if found.memory_total_mib > 0 {
                (figure(amount(found.load), "load, in all"))
                (figure(percent(found.memory_used_mib as f64, found.memory_total_mib as f64), html! { "of " (mib(found.memory_total_mib)) " memory in use" }))
                (figure(rate(found.received), "received"))
                (figure(rate(found.sent), "sent"))
            }
        }
    }
}

/// The table holds the same, so the keyboard passes over the blocks.
fn map(blocks: &[NodeBlock]) -> Markup {
    let size = blocks.iter().map(|block| block.nodes).max().unwrap_or(1);
    let is_named = blocks.len() <= MOST_NAMED;
    let cell = |block: &NodeBlock| {
        let (class, sign) = tone(&block.state);
        let given = format!("{} of its cores given out", percent(block.in_use, 1.0));
        let (address, tip) = match block.nodes {
            1 => (node_url(&block.first), format!("{}: {}, {given}", block.first, block.state)),
            _ => (
                url("/nodes", &[("pool", &block.pool), ("order", "name"), ("skip", &block.skip.to_string())])
                    + "#list",
                format!("{} to {}: {given}, {} out of service", block.first, block.last, block.out),
            ),
        };
        html! {
            a class={ "use-" ((block.in_use * 4.0).ceil()) @if block.out > 0 { " out " (class) } } href=(address) title=(tip) aria-label=(tip) tabindex="-1" {
                @if block.out > 0 { i { (sign) } }
                @if is_named { span { (block.first) } }
            }
        }
    };
    html! {
        section #map .card {
            h2 { "Map" small { @if size > 1 { "each square is " (size) " nodes; " } "filled as far as its cores are given out, and marked if " @if size > 1 { "any" } @else { "it" } " takes no work" } }
            @for pool in blocks.chunk_by(|a, b| a.pool == b.pool) {
                @if pool.len() < blocks.len() {
                    h3 { a href=(url("/nodes", &[("pool", &pool[0].pool)])) { (pool[0].pool) } " " small { "nodes: " (number(pool.iter().map(|block| block.nodes).sum::<u32>())) } }
                }
                div.map.named[is_named] { @for block in pool { (cell(block)) } }
            }
        }
    }
}

/// How full a file system is. It is blank if no node has seen it.
pub fn space(free_mib: u64, size_mib: u64) -> Markup {
    let is_low = (free_mib as f64) < LITTLE * size_mib as f64;
    let said = html! { @if is_low { "▲ only " } (mib(free_mib)) " free of " (mib(size_mib)) };
    html! { @if size_mib > 0 { (gauge(said, size_mib.saturating_sub(free_mib) as f64, size_mib as f64, if is_low { "warn" } else { "calm" })) } }
}

pub fn mount_badge(mount: &Mount) -> Markup {
    badge_saying(if mount.state == "ok" { "done" } else { "failed" }, &mount.state)
}

fn mounts(mounts: &[SharedMount]) -> Markup {
    html! {
        section #mounts .card {
            h2 { "Shared file systems" }
            ul.rows.mounts { @for mount in mounts.iter().take(MOST_MOUNTS) { li {
                span.name.grow { (mount.path) }
                @for (count, fault) in [(mount.missing, "missing"), (mount.hung, "hung")] { @if count > 0 {
                    a href="/nodes?state=unfit#list" { (badge_saying("failed", &format!("{fault} on {}", number(count)))) }
                } }
                @if mount.missing + mount.hung == 0 { (badge_saying("done", &format!("ok on {}", number(mount.nodes)))) }
                (space(mount.free_mib, mount.size_mib))
            } } }
            @if mounts.len() > MOST_MOUNTS { p.more { "And " (mounts.len() - MOST_MOUNTS) " more, none of them worse." } }
        }
    }
}

fn table(found: &NodesFound, choice: &Choice) -> Markup {
    let (first, last) = (choice.skip.saturating_add(1), choice.skip.saturating_add(found.nodes.len() as u32));
    let from = |skip| choice.url(|it| it.skip = skip) + "#list";
    let order = |(order, words): (&str, &'static str)| {
        (words, choice.url(|it| it.order = order.into()) + "#list", order == choice.order)
    };
    let names_pools = found.blocks.iter().any(|block| block.pool != found.blocks[0].pool);
    html! {
        section #list .card {
            div.controls {
                (tabs("Order", ORDERS.map(order)))
                @if !choice.state.is_empty() { span.quiet { "Only those that are " (choice.state) ". " a href=(choice.url(|it| it.state.clear())) { "Show all" } } }
                form.search role="search" action="/nodes#list" {
                    @for (name, value) in [("pool", &choice.pool), ("state", &choice.state), ("order", &choice.order)] { input type="hidden" name=(name) value=(value); }
                    input type="search" name="name" value=(choice.name) placeholder="Name or feature" aria-label="Part of a node's name, or a feature";
                    button { "Find" }
                }
            }
            @if found.nodes.is_empty() { p.none { "No node matches." } } @else {
                table.listing.nodes {
                    thead { tr { th { "State" } th { "Node" } th { "Cores given out" } th { "Load" } th { "Memory" } th.number { "Network" } } }
                    tbody { @for node in &found.nodes { (row(node, names_pools)) } }
                }
            }
            @if found.matching > ROWS {
                (pager(html! { (number(first)) " to " (number(last)) " of " (number(found.matching)) }, [
                    ("Previous", (choice.skip > 0).then(|| from(choice.skip.saturating_sub(ROWS)))),
                    ("Next", (last < found.matching).then(|| from(last))),
                ]))
            }
        }
    }
}

fn row(node: &Node, names_pool: bool) -> Markup {
    let cores = f64::from(node.cores);
    let reason = node.drain_reason.as_ref().filter(|reason| !reason.is_empty());
    html! {
        tr id={ "node:" (node.name) } {
            td.state { (badge(&node.state)) }
            td.main {
                a.name href=(node_url(&node.name)) { (node.name) }
                @if names_pool { " " small.quiet { (node.pool) } }
                @if let Some(since) = &node.silent_since { span.under { "silent since " (clock(since)) } }
                @for trouble in node.fault.iter().chain(reason) { span.under { (trouble) } }
            }
            td data-label="Cores" { (gauge(html! { (node.cores_in_use) " of " (node.cores) }, node.cores_in_use.into(), cores, "busy")) }
            @if let Some(point) = &node.measured {
                @let (used, total) = (f64::from(point.memory_used_mib), f64::from(point.memory_total_mib));
                @let is_low = total - used < LITTLE * total;
                td data-label="Load" { (gauge(amount(point.load.into()), point.load.into(), cores, "calm")) }
                td data-label="Memory" { (gauge(html! { @if is_low { "▲ " } (mib(point.memory_used_mib)) " of " (mib(point.memory_total_mib)) }, used, total, if is_low { "warn" } else { "calm" })) }
                td.number data-label="Network" { (rate(point.received.into())) " in" span.under { (rate(point.sent.into())) " out" } }
            } @else { td.quiet colspan="3" { "not measured" } }
        }
    }
}
