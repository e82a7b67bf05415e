//! What all charts share: the page, the heading, the legend and the colours.

use maud::{Markup, PreEscaped, html};

/// A chart in a page takes this from the page's style sheet.
pub const STYLE: &str = include_str!("style.css");

pub(super) const WIDTH: f64 = 1200.0;
pub(super) const MARGIN: f64 = 20.0;
/// Where the heading and legend end.
pub(super) const TOP: f64 = 92.0;
/// A generous mean width of a character, since SVG cannot measure text.
pub(super) const CHARACTER: f64 = 7.0;

/// What a colour stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Task,
    Critical,
    Late,
    Slack,
    Deadline,
    Input,
    Job,
    Overhead,
    Idle,
    Reserved,
    Loan,
    Out,
}

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Tone::Task => "task",
            Tone::Critical => "critical",
            Tone::Late => "late",
            Tone::Slack => "slack",
            Tone::Deadline => "deadline",
            Tone::Input => "input",
            Tone::Job => "job",
            Tone::Overhead => "overhead",
            Tone::Idle => "idle",
            Tone::Reserved => "reserved",
            Tone::Loan => "loan",
            Tone::Out => "out",
        }
    }
}

/// A coordinate, with no more digits than can be seen.
pub(super) fn px(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}

/// A label of more than `most` characters keeps its end, which tells it from its neighbours.
pub(super) fn shortened(label: &str, most: usize) -> String {
    match label.chars().count().saturating_sub(most) {
        0 => label.into(),
        excess => std::iter::once('…').chain(label.chars().skip(excess + 1)).collect(),
    }
}

pub(super) fn block(tone: Tone, x: f64, y: f64, width: f64, height: f64, tip: Option<&str>) -> Markup {
    html! {
        rect class=(tone.class()) x=(px(x)) y=(px(y)) width=(px(width)) height=(px(height)) {
            @if let Some(tip) = tip { title { (tip) } }
        }
    }
}

pub(super) fn diamond(x: f64, y: f64, tip: Option<&str>) -> Markup {
    html! {
        path class=(Tone::Input.class()) d={ "M" (px(x)) " " (px(y - 6.0)) "l6 6-6 6-6-6z" } {
            @if let Some(tip) = tip { title { (tip) } }
        }
    }
}

pub(super) fn frame(
    title: &str,
    caption: &str,
    legend: &[(Tone, &str)],
    height: f64,
    body: Markup,
) -> String {
    let entries = legend.iter().scan(MARGIN, |next, &(tone, name)| {
        let x = std::mem::replace(next, *next + 36.0 + CHARACTER * name.chars().count() as f64);
        Some((x, tone, name))
    });
    let height = height.ceil();
    html! {
        svg.chart xmlns="http://www.w3.org/2000/svg" role="img" width=(WIDTH) height=(height)
            viewBox={ "0 0 " (WIDTH) " " (height) }
        {
            title { (title) }
            desc { (caption) }
            style { (PreEscaped(STYLE)) }
            rect.paper width=(WIDTH) height=(height) {}
            text.heading x=(MARGIN) y="30" { (title) }
            text.quiet x=(MARGIN) y="50" { (caption) }
            @for (x, tone, name) in entries {
                @match tone {
                    Tone::Input => (diamond(x + 6.0, 70.0, None)),
                    Tone::Deadline => (block(tone, x + 8.0, 63.0, 2.0, 14.0, None)),
                    _ => (block(tone, x, 64.0, 12.0, 12.0, None)),
                }
                text x=(x + 18.0) y="74" { (name) }
            }
            (body)
        }
    }
    .into_string()
}
