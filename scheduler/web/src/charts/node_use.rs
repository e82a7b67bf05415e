//! What a machine's nodes did over a period, as stacked areas. What is left on top was idle.

use isotach_workflow::Span;
use maud::html;

use super::axis::{Axis, levels};
use super::frame::{MARGIN, TOP, Tone, WIDTH, block, frame, px};
use super::layers::{Layer, outlines};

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

impl NodeUse {
    /// One part for each pixel: more cannot be seen.
    pub const PARTS: usize = (RIGHT - LEFT) as usize;

    pub fn svg(&self) -> String {
        let axis = Axis::new(Span::ZERO, self.period, LEFT, RIGHT);
        let outlines = outlines(&self.layers, (LEFT, RIGHT), |level| self.y(level));
        let body = html! {
            (axis.grid(BOTTOM, BOTTOM + 5.0))
            (axis.labels(BOTTOM + 20.0))
            @for level in levels(self.nodes.into(), 8) {
                @let y = self.y(level as f64);
                line.grid x1=(LEFT - 5.0) x2=(LEFT) y1=(y) y2=(y) {}
                text.quiet x=(LEFT - 9.0) y=(y + 4.0) text-anchor="end" { (level) }
            }
            text.quiet transform={ "translate(" (MARGIN + 4.0) " " (TOP + HEIGHT / 2.0) ") rotate(-90)" }
                text-anchor="middle" { "nodes" }
            (block(Tone::Idle, LEFT, TOP, RIGHT - LEFT, HEIGHT, None))
            @for (tone, outline) in outlines { path class=(tone.class()) d=(outline) {} }
        };
        let layers = self.layers.iter().map(|layer| (layer.tone, layer.name.as_str()));
        let legend: Vec<_> = layers.chain([(Tone::Idle, "idle")]).collect();
        frame(&self.title, &self.caption, &legend, BOTTOM + 20.0 + MARGIN, body)
    }

    fn y(&self, nodes: f64) -> f64 {
        px(BOTTOM - HEIGHT * nodes / f64::from(self.nodes.max(1)))
    }
}
