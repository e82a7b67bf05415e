//! What a project or a user may take, against what they hold, and the form that changes it.

use isotach_proto::client::{PresentUse, Quotas};
use maud::{Markup, html};

use crate::portal::form::{Entries, Fields};
use crate::portal::parts::gauge;
use crate::portal::words::amount;

pub const NAMES: [&str; 4] = ["Nodes", "Running jobs", "Waiting jobs", "Node-hours"];
pub const NOTE: &str =
    "Node-hours are those of the quota's period, with running jobs counted up to their time limits.";
const KEYS: [&str; 4] = ["nodes", "running", "waiting", "node_hours"];
const PERIODS: [&str; 5] = ["day", "week", "month", "quarter", "year"];
/// Begins the name of the field that holds what another said when the form was made.
const WAS: &str = "was.";

fn limits(quotas: &Quotas) -> [Option<f64>; 4] {
    [quotas.nodes, quotas.running.map(f64::from), quotas.waiting.map(f64::from), quotas.node_hours]
}

/// In the order of [`NAMES`].
fn gauges(quotas: Option<&Quotas>, present: Option<&PresentUse>) -> impl Iterator<Item = Markup> {
    let quotas = quotas.cloned().unwrap_or_default();
    let held = present
        .map_or([None; 4], |it| [it.nodes, it.running as f64, it.waiting as f64, it.node_hours].map(Some));
    held.into_iter().zip(limits(&quotas)).zip(KEYS).map(move |(pair, key)| {
        let period = if key == "node_hours" { format!(" a {}", quotas.period) } else { String::new() };
        match pair {
            (Some(held), Some(most)) => {
                let said = html! { @if held >= most { "▲ " } (amount(held)) " of " (amount(most)) (period) };
                gauge(said, held, most, if held >= most { "warn" } else { "busy" })
            }
            (Some(held), None) => html! { (amount(held)) },
            (None, Some(most)) => html! { "up to " (amount(most)) (period) },
            (None, None) => html! { span.quiet { "—" } },
        }
    })
}

pub fn cells(quotas: Option<&Quotas>, present: Option<&PresentUse>) -> Markup {
    html! { @for (gauge, name) in gauges(quotas, present).zip(NAMES) { td.quota data-label=(name) { (gauge) } } }
}

/// For a `dl`.
pub fn facts(quotas: Option<&Quotas>, present: Option<&PresentUse>) -> Markup {
    html! { @for (gauge, name) in gauges(quotas, present).zip(NAMES) { dt { (name) } dd { (gauge) } } }
}

/// A form that holds the present quotas and these `others`.
pub fn filled(quotas: Option<&Quotas>, others: &[(&str, String)]) -> Entries {
    let (quotas, mut entries) = (quotas.cloned().unwrap_or_default(), Entries::default());
    let own =
        KEYS.into_iter().zip(limits(&quotas).map(|most| most.map(|it| it.to_string()).unwrap_or_default()));
    let period = if quotas.period.is_empty() { "month".into() } else { quotas.period };
    for (key, text) in own.chain([("period", period)]).chain(others.iter().cloned()) {
        entries.set(&format!("{WAS}{key}"), &text);
        entries.set(key, text);
    }
    entries
}

pub fn fields(entries: &Entries, when_blank: &str) -> Markup {
    html! {
        @for (name, text) in entries.values.iter().filter(|(name, _)| name.starts_with(WAS)) { input type="hidden" name=(name) value=(text); }
        h3.wide { "Quotas" small { (when_blank) } }
        @for (key, name) in KEYS.into_iter().zip(NAMES) { (entries.input(key, name, "")) }
        (entries.select("period", "Period", "Of the node-hours.", PERIODS.map(|period| (period, period))))
    }
}

/// Only what was changed, so that what follows a default goes on doing so, and another's edit is not undone.
pub fn changes(entries: &Entries) -> Fields {
    let before = entries.values.iter().filter_map(|(name, was)| Some((name.strip_prefix(WAS)?, was)));
    let changed = before.filter(|(key, was)| entries.text(key).trim() != *was);
    let blank = |key| if key == "members" { "" } else { "none" }.to_owned();
    changed.map(|(key, _)| (key.to_owned(), entries.given(key).unwrap_or_else(|| blank(key)))).collect()
}
