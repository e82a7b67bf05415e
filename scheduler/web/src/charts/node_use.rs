//! What a machine's nodes did over a period, as stacked areas. What is left on top was idle.

use std::fmt::Write;

use isotach_workflow::Span;
use maud::html;

use super::axis::{Axis, round_numbers};
use super::frame::{MARGIN, TOP, Tone, WIDTH, block, frame, px};

const LEFT: f64 = 80.0;
const RIGHT: f64 = WIDTH - 2.0 * MARGIN;
const HEIGHT: f64 = 380.0;
const BOTTOM: f64 = TOP + HEIGHT;

#[derive(Clone, Debug)]
pub struct NodeUse {
    pub title: String,
    pub caption: String,
    pub nodes: u32,
    pub period: Span,
    /// From the bottom up.
    pub layers: Vec<Layer>,
}

#[derive(Clone, Debug)]
pub struct Layer {
    pub name: String,
    pub tone: Tone,
    /// The mean number of nodes in each equal part of the period. All layers have the same parts.
    pub nodes: Vec<f64>,
}

impl NodeUse {
    /// One part for each pixel: more cannot be seen.
    pub const PARTS: usize = (RIGHT - LEFT) as usize;

    pub fn svg(&self) -> String {
        let axis = Axis::new(Span::ZERO, self.period, LEFT, RIGHT);
        let nodes = i64::from(self.nodes);
        let step = round_numbers().find(|step| step * 8 >= nodes).expect("round numbers do not end");
        let levels = (0..).map(|nth| nth * step).take_while(|level| level + step / 2 < nodes).chain([nodes]);

        let mut stacked = vec![0.0; self.layers.first().map_or(0, |layer| layer.nodes.len())];
        let outlines: Vec<_> = (self.layers.iter())
            .map(|layer| {
                stacked.iter_mut().zip(&layer.nodes).for_each(|(sum, nodes)| *sum += nodes);
                (layer.tone, self.outline(&stacked))
            })
            .collect();
        let body = html! {
            (axis.grid(BOTTOM, BOTTOM + 5.0))
            (axis.labels(BOTTOM + 20.0))
            @for level in levels {
                @let y = self.y(level as f64);
                line.grid x1=(LEFT - 5.0) x2=(LEFT) y1=(y) y2=(y) {}
                text.quiet x=(LEFT - 9.0) y=(y + 4.0) text-anchor="end" { (level) }
            }
            text.quiet transform={ "translate(" (MARGIN + 4.0) " " (TOP + HEIGHT / 2.0) ") rotate(-90)" }
                text-anchor="middle" { "nodes" }
            (block(Tone::Idle, LEFT, TOP, RIGHT - LEFT, HEIGHT, None))
            // Each area reaches down to the axis and is covered by the next, so that no seams show.
            @for (tone, outline) in outlines.iter().rev() { path class=(tone.class()) d=(outline) {} }
        };
        let layers = self.layers.iter().map(|layer| (layer.tone, layer.name.as_str()));
        let legend: Vec<_> = layers.chain([(Tone::Idle, "idle")]).collect();
        frame(&self.title, &self.caption, &legend, BOTTOM + 20.0 + MARGIN, body)
    }

    fn y(&self, nodes: f64) -> f64 {
        px(BOTTOM - HEIGHT * nodes / f64::from(self.nodes.max(1)))
    }

    fn outline(&self, levels: &[f64]) -> String {
        let mut path = format!("M{LEFT} {BOTTOM}");
        for (nth, &level) in levels.iter().enumerate() {
            let x = px(LEFT + (RIGHT - LEFT) * (nth + 1) as f64 / levels.len() as f64);
            write!(path, "V{}H{x}", self.y(level)).expect("a string takes any text");
        }
        path + &format!("V{BOTTOM}z")
    }
}
