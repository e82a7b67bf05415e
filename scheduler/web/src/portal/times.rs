//! Instants, lengths of time and the names of cycles, as every page shows them.

use isotach_server::wall_time;
use isotach_workflow::{Span, Time};
use maud::{Markup, html};

/// Nearer to now than this, a time is given to the second.
const NEAR: Span = Span::from_secs(600);

/// A view's time. Views hold only valid ones.
pub fn time(text: &str) -> Time {
    text.parse().unwrap_or_default()
}

/// `06:12 UTC`, with the date unless it is today's.
pub fn clock(text: &str) -> Markup {
    let (at, now) = (time(text), wall_time());
    let format =
        if (at - now).max(now - at) < NEAR && at.millis() % 60_000 != 0 { "%H:%M:%S" } else { "%H:%M" };
    stamp(at, format)
}

/// As [`clock`], always to the second.
pub fn exact_clock(text: &str) -> Markup {
    stamp(time(text), "%H:%M:%S")
}

fn stamp(at: Time, format: &str) -> Markup {
    html! {
        time datetime=(at) {
            @if let Some(date) = date_unless_today(at) { small { (date) } " " }
            (at.format(format).unwrap_or_default()) " " small { "UTC" }
        }
    }
}

fn date_unless_today(at: Time) -> Option<String> {
    let differs = |format| at.format(format) != wall_time().format(format);
    at.format(if differs("%Y") { "%-d %b %Y" } else { "%-d %b" }).filter(|_| differs("%F"))
}

/// A length of time, without its sign and with no more detail than is of use.
pub fn length(span: Span) -> Span {
    let span = span.max(-span);
    let unit = match span {
        _ if span < Span::SECOND => Span::from_millis(10),
        _ if span < NEAR => Span::SECOND,
        _ if span < Span::DAY * 3 => Span::MINUTE,
        _ => Span::HOUR,
    };
    unit * ((span + unit / 2).millis() / unit.millis())
}

/// `in 12m`, or `3s ago`.
pub fn from_now(text: &str) -> String {
    match Span::from_secs((time(text) - wall_time()).millis() / 1000) {
        Span::ZERO => "now".into(),
        ahead if ahead > Span::ZERO => format!("in {}", length(ahead)),
        ago => format!("{} ago", length(ago)),
    }
}

/// As [`hour_name`], with the date unless it is today's.
pub fn cycle_name(cycle: Time) -> String {
    date_unless_today(cycle).map(|date| date + " ").unwrap_or_default() + &hour_name(cycle)
}

/// `06Z`, as forecasters name a cycle.
pub fn hour_name(cycle: Time) -> String {
    let format = match cycle.millis() {
        millis if millis % Span::HOUR.millis() == 0 => "%HZ",
        millis if millis % Span::MINUTE.millis() == 0 => "%H:%MZ",
        _ => "%H:%M:%SZ",
    };
    cycle.format(format).unwrap_or_default()
}
