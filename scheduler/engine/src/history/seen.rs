//! A series of samples as a whole, for drawing from.

use std::sync::Arc;

use isotach_workflow::Span;

use super::{KEPT, Samples};

/// In a series of run times, the tags of tries that did not succeed. Their value tells their cycle from others.
/// All other tags are hours.
pub(crate) const FAILED: u32 = 100;
pub(crate) const LOST: u32 = 101;
/// A task is taken to have done well in so many cycles before its first.
const CLEAN_CYCLES: u32 = 3;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Seen {
    /// Shortest first.
    pub values: Arc<[Span]>,
    pub tries: u32,
    pub failed: Mishaps,
    /// With their node.
    pub lost: Mishaps,
    /// The rank correlation between samples of one cycle, such as members that share a slow disk.
    pub likeness: f64,
}

/// The tries that went wrong in one way.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Mishaps {
    pub all: u32,
    /// One full disk or broken script fails every member at every try. So the worst cycle counts for only one
    /// more than the next worst, and these are the rest.
    echoes: u32,
}

impl Mishaps {
    fn of(samples: &Samples, wanted: u32) -> Mishaps {
        let cycles = sorted(samples, |tag| tag == wanted);
        let counts = cycles.chunk_by(|a, b| a == b).map(|cycle| cycle.len() as u32);
        let (worst, next) =
            counts.fold((0, 0), |(worst, next), own| (own.max(worst), own.min(worst).max(next)));
        Mishaps { all: cycles.len() as u32, echoes: worst.saturating_sub(next + 1) }
    }
}

impl Seen {
    pub(super) fn of(samples: &Samples) -> Seen {
        let tagged = |wanted: u32| Mishaps::of(samples, wanted);
        let values = sorted(samples, |tag| tag < FAILED);
        let likeness = likeness(samples, &values);
        Seen { values, tries: samples.0.len() as u32, failed: tagged(FAILED), lost: tagged(LOST), likeness }
    }

    pub(super) fn at_hour(&self, samples: &Samples, hour: u8) -> Seen {
        Seen { values: sorted(samples, |tag| tag == u32::from(hour)), ..*self }
    }

    /// That one try of a task with so many instances goes wrong in that way.
    pub fn chance_of(&self, mishaps: Mishaps, instances: usize) -> f64 {
        let telling = self.tries - self.failed.echoes - self.lost.echoes;
        let tries = (telling + CLEAN_CYCLES * instances as u32).min(KEPT as u32 + 1);
        f64::from(mishaps.all - mishaps.echoes) / f64::from(tries)
    }

    pub fn quantile(&self, share: f64) -> Span {
        let last = self.values.len().saturating_sub(1) as f64;
        self.values.get((last * share).round() as usize).copied().unwrap_or_default()
    }
}

fn sorted(samples: &Samples, wanted: impl Fn(u32) -> bool) -> Arc<[Span]> {
    let mut values: Vec<Span> =
        samples.0.iter().filter(|(tag, _)| wanted(*tag)).map(|&(_, value)| value).collect();
    values.sort_unstable();
    values.into()
}

/// Siblings are recorded as they end, so neighbours are alike even if they are independent. What tells is how
/// far whole cycles differ: the variance of their mean ranks beyond what chance gives.
fn likeness(samples: &Samples, sorted: &[Span]) -> f64 {
    let rank = |value: Span| {
        let ends = sorted.partition_point(|&own| own < value) + sorted.partition_point(|&own| own <= value);
        ends as f64 / (2 * sorted.len()) as f64 - 0.5
    };
    let successes = samples.0.iter().filter(|(tag, _)| *tag < FAILED);
    let ranks: Vec<(u32, f64)> = successes.map(|&(tag, value)| (tag, rank(value))).collect();
    let (mut products, mut pairs, mut cycles) = (0.0, 0.0, 0.0);
    for cycle in ranks.chunk_by(|a, b| a.0 == b.0).filter(|cycle| cycle.len() > 1) {
        let sum: f64 = cycle.iter().map(|(_, rank)| rank).sum();
        products += sum * sum - cycle.iter().map(|(_, rank)| rank * rank).sum::<f64>();
        pairs += (cycle.len() * (cycle.len() - 1)) as f64;
        cycles += 1.0;
    }
    let correlation = if pairs > 0.0 { 12.0 * products / pairs } else { 0.0 };
    let noise = 2.0 / pairs.sqrt();
    if cycles >= 3.0 && correlation > noise { correlation.min(1.0) } else { 0.0 }
}
