//! Axes: of elapsed time and of the time of day across, and of counts upwards.

use isotach_workflow::{Span, Time};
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
        let first = -(-self.from.millis()).div_euclid(self.step.millis());
        (first..).map(|nth| self.step * nth).take_while(|&tick| tick <= self.to)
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

/// The time of day across the whole width of a chart, whatever that is.
pub(super) struct Clock(Axis);

impl Clock {
    pub fn new(from: Time, to: Time) -> Clock {
        Clock(Axis::new(from - Time::EPOCH, to - Time::EPOCH, 0.0, 100.0))
    }

    pub fn rounded(self) -> Clock {
        Clock(self.0.rounded())
    }

    pub fn holds(&self, time: Time) -> bool {
        (self.0.from..=self.0.to).contains(&(time - Time::EPOCH))
    }

    pub fn x(&self, time: Time) -> String {
        percent(self.0.x(time - Time::EPOCH))
    }

    /// Never thinner than can be seen.
    pub fn width(&self, from: Time, to: Time) -> String {
        percent((self.0.x(to - Time::EPOCH) - self.0.x(from - Time::EPOCH)).max(0.25))
    }

    pub fn grid(&self) -> Markup {
        html! { @for tick in self.0.ticks() { (self.rule("grid", Time::EPOCH + tick)) } }
    }

    pub fn rule(&self, class: &str, at: Time) -> Markup {
        html! { line class=(class) x1=(self.x(at)) x2=(self.x(at)) y1="0" y2="100%" {} }
    }

    pub fn labels(&self) -> Markup {
        let format = |tick: Span| match self.0.step < Span::MINUTE {
            true => "%H:%M:%S",
            false if tick.millis() % Span::DAY.millis() == 0 => "%-d %b",
            false => "%H:%M",
        };
        html! {
            svg.ticks aria-hidden="true" {
                @for tick in self.0.ticks() {
                    @let time = Time::EPOCH + tick;
                    text.quiet x=(self.x(time)) y="70%" text-anchor="middle" { (time.format(format(tick)).unwrap_or_default()) }
                }
            }
        }
    }
}

pub(super) fn percent(value: f64) -> String {
    format!("{value:.2}%")
}

/// The round numbers up to `top`, and `top` itself: no more than about `most`.
pub(super) fn levels(top: i64, most: i64) -> impl Iterator<Item = i64> {
    let step = round_numbers().find(|step| step * most >= top).expect("round numbers do not end");
    (0..).map(move |nth| nth * step).take_while(move |level| level + step / 2 < top).chain([top])
}

/// 1, 2, 5, 10, 20, 50 and so on.
fn round_numbers() -> impl Iterator<Item = i64> {
    (0..).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_i64.pow(power)))
}
