//! A cycle's tasks against time, with its inputs, deadlines, slack and critical path.
//!
//! However many tasks there are, the chart stays a few screens high: tasks are folded into lanes, and
//! within a lane, neighbours share a strip once there are too few pixels to go round.

use isotach_workflow::{Span, Time};
use maud::{Markup, html};

use super::axis::Axis;
use super::frame::{CHARACTER, MARGIN, TOP, Tone, WIDTH, block, diamond, frame, px, shortened};
use super::lanes::{Lane, fold};

const MOST_TASK_LANES: usize = 90;
const MOST_INPUT_LANES: usize = 20;
const MOST_LABEL_CHARACTERS: usize = 44;
const LANE: f64 = 22.0;
const PADDING: f64 = 4.0;
/// The height that crowded lanes may add, all together.
const SPARE_HEIGHT: f64 = 700.0;
const ROOMY_STRIP: f64 = 4.0;
const THINNEST_STRIP: f64 = 2.0;

#[derive(Clone, Debug, Default)]
pub struct Gantt {
    pub title: String,
    pub caption: String,
    /// Times are shown as offsets from this.
    pub origin: Time,
    pub bars: Vec<Bar>,
    pub inputs: Vec<Arrival>,
}

#[derive(Clone, Debug)]
pub struct Bar {
    pub name: String,
    /// Bars of one family are folded together first. `/` separates groups, which are folded next.
    pub family: String,
    pub start: Time,
    pub end: Time,
    /// How much later it could end.
    pub slack: Option<Span>,
    pub deadline: Option<Time>,
    pub critical: bool,
}

#[derive(Clone, Debug)]
pub struct Arrival {
    pub name: String,
    pub family: String,
    pub at: Time,
    pub cutoff: Option<Time>,
}

impl Bar {
    fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| self.end > deadline)
    }
}

impl Gantt {
    pub fn svg(&self) -> String {
        let mut inputs: Vec<_> = self.inputs.iter().collect();
        inputs.sort_by_key(|input| input.at);
        let inputs = fold(&inputs, MOST_INPUT_LANES, |input| (&input.name, &input.family));
        let mut bars: Vec<_> = self.bars.iter().collect();
        bars.sort_by_key(|bar| bar.start);
        let tasks = fold(&bars, MOST_TASK_LANES, |bar| (&bar.name, &bar.family));

        let labels = inputs.iter().map(|lane| &lane.label).chain(tasks.iter().map(|lane| &lane.label));
        let longest = labels.map(|label| label.chars().count()).max().unwrap_or(0).min(MOST_LABEL_CHARACTERS);
        let painter =
            Painter { origin: self.origin, axis: self.axis(MARGIN + 16.0 + CHARACTER * longest as f64) };

        let crowded = tasks.iter().filter(|lane| lane.members.len() as f64 * ROOMY_STRIP > LANE).count();
        let tallest = (LANE + SPARE_HEIGHT / crowded.max(3) as f64).floor();
        let top = TOP + 16.0;
        let mut y = top;
        let (mut backdrop, mut marks) = (Vec::new(), Vec::new());
        let mut add_lane = |label: &str, height: f64| {
            backdrop.push(painter.backdrop(label, backdrop.len(), y, height));
            y += height;
            y - height
        };
        for lane in &inputs {
            marks.push(painter.inputs(lane, add_lane(&lane.label, LANE)));
        }
        for lane in &tasks {
            let height = (lane.members.len() as f64 * ROOMY_STRIP + 2.0 * PADDING).clamp(LANE, tallest);
            marks.push(painter.tasks(lane, add_lane(&lane.label, height) + PADDING, height - 2.0 * PADDING));
        }
        let body = html! {
            @for lane in backdrop { (lane) }
            (painter.axis.grid(top, y))
            (painter.axis.labels(top - 6.0))
            (painter.axis.labels(y + 16.0))
            @for lane in marks { (lane) }
        };
        frame(&self.title, &self.caption, &self.legend(), y + 16.0 + MARGIN, body)
    }

    fn axis(&self, left: f64) -> Axis {
        let bars = self.bars.iter().flat_map(|bar| [Some(bar.start), Some(bar.end), bar.deadline]);
        let inputs = self.inputs.iter().flat_map(|input| [Some(input.at), input.cutoff]);
        let offsets = bars.chain(inputs).flatten().map(|time| time - self.origin);
        let (from, to) = (offsets.clone().min().unwrap_or_default(), offsets.max().unwrap_or_default());
        Axis::new(from, to, left, WIDTH - 2.0 * MARGIN).rounded()
    }

    fn legend(&self) -> Vec<(Tone, &'static str)> {
        let any = |is: fn(&Bar) -> bool| self.bars.iter().any(is);
        [
            (Tone::Task, "task", true),
            (Tone::Critical, "critical path", any(|bar| bar.critical)),
            (Tone::Slack, "slack", any(|bar| bar.slack.is_some())),
            (Tone::Deadline, "deadline", any(|bar| bar.deadline.is_some())),
            (Tone::Late, "past its deadline", any(Bar::is_late)),
            (Tone::Input, "input, with a line to its cut-off", !self.inputs.is_empty()),
        ]
        .into_iter()
        .filter_map(|(tone, name, shown)| shown.then_some((tone, name)))
        .collect()
    }
}

struct Painter {
    origin: Time,
    axis: Axis,
}

impl Painter {
    fn x(&self, time: Time) -> f64 {
        self.axis.x(time - self.origin)
    }

    /// Never thinner than can be seen.
    fn span(&self, tone: Tone, (from, to): (Time, Time), y: f64, height: f64, tip: Option<&str>) -> Markup {
        block(tone, self.x(from), y, (self.x(to) - self.x(from)).max(1.0), height, tip)
    }

    /// The stripe and label of the `nth` lane.
    fn backdrop(&self, label: &str, nth: usize, y: f64, height: f64) -> Markup {
        html! {
            @if nth.is_multiple_of(2) {
                rect.stripe x=(MARGIN) y=(px(y)) width=(px(self.axis.right - MARGIN)) height=(px(height)) {}
            }
            text x=(MARGIN + 6.0) y=(px(y + height / 2.0 + 4.0)) { (shortened(label, MOST_LABEL_CHARACTERS)) }
        }
    }

    fn inputs(&self, lane: &Lane<Arrival>, y: f64) -> Markup {
        let mut apart = lane.members.clone();
        apart.dedup_by_key(|input| self.x(input.at) as i64 / 3);
        html! {
            @for input in apart {
                @if let Some(cutoff) = input.cutoff {
                    (self.span(Tone::Input, (input.at, cutoff), y + LANE / 2.0 - 0.5, 1.0, None))
                    (self.span(Tone::Input, (cutoff, cutoff), y + 7.0, LANE - 14.0, None))
                }
                @let tip = format!("{} at {}", input.name, input.at - self.origin);
                (diamond(self.x(input.at), y + LANE / 2.0, Some(&tip)))
            }
        }
    }

    fn tasks(&self, lane: &Lane<Bar>, top: f64, height: f64) -> Markup {
        let strips = lane.members.chunks(lane.members.len().div_ceil((height / THINNEST_STRIP) as usize));
        let pitch = height / strips.len() as f64;
        let thickness = if pitch >= 3.0 { pitch - 1.0 } else { pitch };
        html! {
            @for (nth, bars) in strips.enumerate() { (self.strip(bars, top + pitch * nth as f64, thickness)) }
        }
    }

    /// Bars that share a strip show as one, with the least slack and the tightest deadline among them.
    fn strip(&self, bars: &[&Bar], y: f64, height: f64) -> Markup {
        let whole = extent(bars.iter().copied()).expect("a strip has a bar");
        let slack = bars.iter().filter_map(|bar| bar.slack).min();
        let due =
            bars.iter().filter_map(|bar| Some((bar.deadline?, bar.end))).min_by_key(|&(due, end)| due - end);
        let critical = extent(bars.iter().copied().filter(|bar| bar.critical));
        let inset = if height > 2.0 * ROOMY_STRIP { height / 4.0 } else { 0.0 };
        let mut tip = bars[0].name.clone();
        if bars.len() > 1 {
            tip += &format!(" and {} more", bars.len() - 1);
        }
        tip += &format!(": {} to {}", whole.0 - self.origin, whole.1 - self.origin);
        tip.extend(due.map(|(due, _)| format!(", due at {}", due - self.origin)));
        tip.extend(slack.map(|slack| format!(", slack {slack}")));
        html! {
            @if let Some(slack) = slack.filter(|&slack| slack > Span::ZERO) {
                (self.span(Tone::Slack, (whole.1, whole.1 + slack), y + inset, height - 2.0 * inset, None))
            }
            (self.span(Tone::Task, whole, y, height, Some(&tip)))
            @if let Some(critical) = critical { (self.span(Tone::Critical, critical, y, height, Some(&tip))) }
            @if let Some((due, end)) = due {
                @if end > due { (self.span(Tone::Late, (due, end), y + inset, height - 2.0 * inset, Some(&tip))) }
                (block(Tone::Deadline, self.x(due) - 1.0, y, 2.0, height, None))
            }
        }
    }
}

fn extent<'a>(bars: impl Iterator<Item = &'a Bar>) -> Option<(Time, Time)> {
    bars.map(|bar| (bar.start, bar.end)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chart(count: i64, family: impl Fn(i64) -> String) -> String {
        let bar = |nth| Bar {
            name: format!("{}[n={nth}]", family(nth)),
            family: family(nth),
            start: Time::from_secs(nth),
            end: Time::from_secs(nth + 600),
            slack: Some(Span::MINUTE),
            deadline: Some(Time::from_secs(nth + 660)),
            critical: nth == count / 2,
        };
        Gantt { bars: (0..count).map(bar).collect(), ..Gantt::default() }.svg()
    }

    #[test]
    fn a_few_tasks_are_each_named() {
        let svg = chart(3, |_| "post".into());
        assert!((0..3).all(|nth| svg.contains(&format!(">post[n={nth}]</text>"))), "{svg}");
    }

    #[test]
    fn thirteen_thousand_tasks_fold_into_a_small_chart_that_still_shows_the_critical_one() {
        type Family = fn(i64) -> String;
        let shapes: [(Family, &str); 3] = [
            (|_| "post".into(), "post ×13000"),
            (|nth| format!("suite/hour{}/task{nth}", nth / 1000), "suite/hour12 ×1000"),
            (|nth| format!("task{nth}"), "task0 … ×145"),
        ];
        for (family, label) in shapes {
            let svg = chart(13_000, family);
            assert!(svg.contains(label), "no lane `{label}`");
            assert_eq!(svg.matches("class=\"critical\"").count(), 2, "one in the legend and one bar");
            assert!(svg.len() < 400_000, "{} bytes", svg.len());
        }
    }

    #[test]
    fn names_stay_text() {
        assert!(!chart(1, |_| "<script>".into()).contains("<script>"));
    }

    #[test]
    fn an_empty_chart_has_no_invalid_numbers() {
        assert!(!Gantt::default().svg().contains("NaN"));
    }
}
