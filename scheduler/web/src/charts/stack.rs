//! Amounts against the time of day, as stacked areas.

use isotach_workflow::Time;
use maud::{Markup, html};

use super::axis::{Clock, levels, percent};
use super::frame::px;
use super::layers::{Layer, outlines};

/// The areas are drawn on a square of this size, and stretched.
const SIZE: f64 = 1000.0;

pub struct Stack {
    /// For those who cannot see it.
    pub description: String,
    pub from: Time,
    pub until: Time,
    /// Marked, with all that follows it shown as planned.
    pub now: Option<Time>,
    /// The top of the scale.
    pub top: u32,
    /// From the bottom up.
    pub layers: Vec<Layer>,
}

impl Stack {
    pub fn markup(&self) -> Markup {
        let (clock, top) = (Clock::new(self.from, self.until), f64::from(self.top.max(1)));
        let y = |level: i64| percent(100.0 - 100.0 * level as f64 / top);
        html! {
            figure.chart.stack role="img" aria-label=(self.description) {
                svg.levels { @for level in levels(self.top.into(), 5) {
                    text.quiet x="85%" y=(y(level)) dy="0.35em" text-anchor="end" { (level) }
                } }
                svg.plot {
                    svg viewBox={ "0 0 " (SIZE) " " (SIZE) } preserveAspectRatio="none" {
                        @for (tone, outline) in outlines(&self.layers, (0.0, SIZE), |level| px(SIZE - SIZE * level / top)) {
                            path class=(tone.class()) d=(outline) {}
                        }
                    }
                    @for level in levels(self.top.into(), 5) { line.level x1="0" x2="100%" y1=(y(level)) y2=(y(level)) {} }
                    @if let Some(now) = self.now {
                        rect.veil x=(clock.x(now)) width=(clock.width(now, self.until)) height="100%" {}
                        (clock.rule("now", now))
                        text.quiet x=(clock.x(now)) dx="-0.5em" y="-0.5em" text-anchor="end" { "← past" }
                        text.quiet x=(clock.x(now)) dx="0.5em" y="-0.5em" { "planned →" }
                    }
                }
                span.zone { "UTC" }
                (clock.labels())
            }
        }
    }
}
