//! A horizontal axis of elapsed time.

use isotach_workflow::Span;
use maud::{Markup, html};

use super::frame::px;

const MOST_TICKS: i64 = 14;
const ROUND_SECONDS: [i64; 17] =
    [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200];

pub(super) struct Axis {
    from: Span,
    to: Span,
    step: Span,
    pub left: f64,
    pub right: f64,
}

impl Axis {
    pub fn new(from: Span, to: Span, left: f64, right: f64) -> Axis {
        let to = to.max(from + Span::SECOND);
        let under_a_day = ROUND_SECONDS.into_iter().map(Span::from_secs);
        let mut steps = under_a_day.chain(round_numbers().map(|days| Span::DAY * days));
        let step = steps.find(|&step| step * MOST_TICKS >= to - from).expect("round numbers do not end");
        Axis { from, to, step, left, right }
    }

    /// The same, widened to begin and end on a tick.
    pub fn rounded(self) -> Axis {
        let floor = |span: Span| self.step * span.millis().div_euclid(self.step.millis());
        Axis { from: floor(self.from), to: floor(self.to) + self.step, ..self }
    }

    /// Stops at the ends of the axis.
    pub fn x(&self, at: Span) -> f64 {
        let share = (at - self.from).as_secs_f64() / (self.to - self.from).as_secs_f64();
        self.left + share.clamp(0.0, 1.0) * (self.right - self.left)
    }

    fn ticks(&self) -> impl Iterator<Item = Span> {
        (0..).map(|nth| self.from + self.step * nth).take_while(|&tick| tick <= self.to)
    }

    pub fn grid(&self, top: f64, bottom: f64) -> Markup {
        html! {
            @for x in self.ticks().map(|tick| px(self.x(tick))) {
                line.grid x1=(x) x2=(x) y1=(px(top)) y2=(px(bottom)) {}
            }
        }
    }

    pub fn labels(&self, y: f64) -> Markup {
        html! {
            @for tick in self.ticks() {
                text.quiet x=(px(self.x(tick))) y=(px(y)) text-anchor="middle" { (tick) }
            }
        }
    }
}

/// 1, 2, 5, 10, 20, 50 and so on.
pub(super) fn round_numbers() -> impl Iterator<Item = i64> {
    (0..).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_i64.pow(power)))
}
