//! Stacked areas of nodes, for the charts in files and in pages alike.

use std::fmt::Write;

use super::frame::{Tone, px};

#[derive(Clone, Debug)]
pub struct Layer {
    pub name: String,
    pub tone: Tone,
    /// The mean number of nodes in each equal part of the period. All layers have the same parts.
    pub nodes: Vec<f64>,
}

/// In the order of painting. Each area reaches down to the axis and is covered by the next, so that no seams show.
pub(super) fn outlines(
    layers: &[Layer],
    (left, right): (f64, f64),
    y: impl Fn(f64) -> f64,
) -> Vec<(Tone, String)> {
    let mut stacked = vec![0.0; layers.first().map_or(0, |layer| layer.nodes.len())];
    let outline = |layer: &Layer| {
        stacked.iter_mut().zip(&layer.nodes).for_each(|(sum, nodes)| *sum += nodes);
        let mut path = format!("M{left} {}", y(0.0));
        for (nth, &level) in stacked.iter().enumerate() {
            let x = px(left + (right - left) * (nth + 1) as f64 / stacked.len() as f64);
            if stacked.get(nth + 1).is_none_or(|&next| y(next) != y(level)) {
                write!(path, "V{}H{x}", y(level)).expect("a string takes any text");
            }
        }
        (layer.tone, path + &format!("V{}z", y(0.0)))
    };
    let mut outlines: Vec<_> = layers.iter().map(outline).collect();
    outlines.reverse();
    outlines
}
