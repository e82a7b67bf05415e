//! The states of tasks, jobs, nodes and alarms, each with its colour and its sign.

use maud::{Markup, html};

/// The class that colours a state, and the sign that tells it without colour.
pub fn tone(state: &str) -> (&'static str, &'static str) {
    match state {
        "succeeded" | "done" | "met" | "on_time" | "on_track" | "arrived" | "delivered" | "cleared" => {
            ("good", "✓")
        }
        "failed" | "late" | "missed" | "not_produced" | "blocked" | "stalled" | "critical" | "cut-off"
        | "timed_out" | "lost" | "failing" | "abandoned" => ("bad", "✕"),
        "at_risk" | "tolerated" | "degraded" | "back-off" | "warning" | "overdue" | "silent" | "unfit" => {
            ("warn", "▲")
        }
        "watch" => ("watch", "△"),
        "held" | "drained" | "draining" => ("warn", "‖"),
        "running" | "open" | "busy" => ("busy", "▶"),
        "unknown" => ("warn", "?"),
        "skipped" | "expired" | "cancelled" | "silenced" | "fenced" => ("calm", "–"),
        _ => ("calm", "○"),
    }
}

/// A state, in a word with its sign.
pub fn badge(state: &str) -> Markup {
    badge_saying(state, &state.replace('_', " "))
}

pub fn badge_saying(state: &str, text: &str) -> Markup {
    let (class, sign) = tone(state);
    html! { span class={ "badge " (class) } { i aria-hidden="true" { (sign) } (text) } }
}
