//! A series of measurements as a line of bars.

/// A line of bars is at most this long.
const WIDTH: usize = 60;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// One bar for each value or, where there are many, for the highest of a few. A gap is drawn as `x`.
pub fn bars(values: &[Option<f64>], top: f64) -> String {
    let bar = |values: &[Option<f64>]| {
        let highest = values.iter().try_fold(0.0, |highest: f64, value| Some(highest.max((*value)?)));
        highest.map_or('x', |highest| BARS[((highest / top * 8.0) as usize).min(7)])
    };
    values.chunks(values.len().div_ceil(WIDTH).max(1)).map(bar).collect()
}

/// The label, the bars and the highest value, as a row of a table. The bars reach at least up to `full`.
pub fn series(
    label: &str,
    values: impl Iterator<Item = f64>,
    full: f64,
    show: fn(f64) -> String,
) -> Vec<String> {
    let values: Vec<_> = values.map(Some).collect();
    let highest = values.iter().flatten().copied().fold(0.0, f64::max);
    vec![label.into(), bars(&values, highest.max(full)), format!("up to {}", show(highest))]
}
