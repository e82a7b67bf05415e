//! From declared values and samples to the range that a plan allows for.

use isotach_workflow::{Span, Template};

use super::Samples;

/// The share of samples that may fall before a window, and after it.
const BEFORE_WINDOW: f64 = 0.02;
const AFTER_WINDOW: f64 = 0.025;
/// Fewer samples than this do not outvote the declared value.
const TRUSTED: usize = 3;

/// A length of time that is not known yet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Estimate {
    pub early: Span,
    pub usual: Span,
    /// What to allow when choosing the last moment for a decision.
    pub safe: Span,
    pub late: Span,
    /// Whether anything was declared or seen.
    pub founded: bool,
}

/// Quantiles, since run times and arrivals have long tails that a mean and a deviation would misstate.
#[derive(Clone, Copy, Debug)]
pub(super) struct Summary {
    count: usize,
    low: Span,
    median: Span,
    upper: Span,
    high: Span,
}

impl Estimate {
    pub fn exactly(span: Span) -> Estimate {
        Estimate { early: span, usual: span, safe: span, late: span, founded: true }
    }

    pub fn of_runtime(template: &Template) -> Estimate {
        let limit = template.time_limit.unwrap_or(Span::DAY * 3650);
        match template.runtime {
            Some(usual) => Estimate {
                early: usual.scaled(0.8),
                usual,
                safe: usual.scaled(1.1),
                late: (usual.scaled(1.25) + Span::from_millis(250)).min(limit.max(usual)),
                founded: true,
            },
            None => {
                let usual = Span::MINUTE.min(limit);
                let late = template.time_limit.unwrap_or(Span::MINUTE * 10);
                Estimate { early: Span::ZERO, usual, safe: usual, late, founded: false }
            }
        }
    }

    /// Until it has been seen, an event may come at any point of its task, and is counted on only at the end.
    pub fn of_event(runtime: Estimate) -> Estimate {
        Estimate { early: Span::ZERO, founded: false, ..runtime }
    }

    /// How long after `expected` an input comes.
    pub fn of_arrival(expected: Option<Span>) -> Estimate {
        let wait = expected.unwrap_or_default().max(Span::ZERO);
        let late = (wait / 4).min(Span::MINUTE * 15);
        let early = -(wait / 10).min(Span::MINUTE * 5);
        Estimate { early, usual: Span::ZERO, safe: late / 2, late, founded: expected.is_some() }
    }

    /// Whether a plan made with `self` would be noticeably wrong with `other`.
    pub fn differs_from(self, other: Estimate) -> bool {
        let noticeable = (self.late - self.early) / 16;
        let apart = |a: Span, b: Span| (a - b).max(b - a) > noticeable;
        apart(self.early, other.early) || apart(self.usual, other.usual) || apart(self.late, other.late)
    }
}

impl Summary {
    /// Of the samples at `hour` if those stand apart from the rest, and otherwise of all.
    pub fn of(samples: &Samples, hour: u8) -> Summary {
        let values = |wanted: &dyn Fn(u32) -> bool| {
            samples.0.iter().filter(|(tag, _)| wanted(*tag)).map(|&(_, value)| value).collect::<Vec<Span>>()
        };
        let all = Summary::of_values(values(&|_| true));
        let own = values(&|tag| tag == u32::from(hour));
        if own.len() < TRUSTED || own.len() == all.count {
            return all;
        }
        let own = Summary::of_values(own);
        // The rule asks for several standard errors, and for a gap that matters beside the whole range.
        let noise = (own.high - own.low).scaled(2.0 / (own.count as f64).sqrt());
        let outside = |reference: Span| (own.median - reference).max(reference - own.median);
        let shifted = outside(all.median) > noise.max((all.high - all.low) / 4);
        let narrower = own.count >= 2 * TRUSTED && (own.high - own.low) * 8 < all.high - all.low;
        if shifted || narrower { own } else { all }
    }

    fn of_values(mut values: Vec<Span>) -> Summary {
        values.sort_unstable();
        let last = values.len().saturating_sub(1) as f64;
        let quantile = |share: f64| values.get((last * share).round() as usize).copied().unwrap_or_default();
        Summary {
            count: values.len(),
            low: quantile(BEFORE_WINDOW),
            median: quantile(0.5),
            upper: quantile(0.95),
            high: quantile(1.0 - AFTER_WINDOW),
        }
    }

    /// The prior's margins shrink as samples come, since a few samples understate the range.
    /// A `signed` quantity is an offset, whose margins do not scale with its size.
    pub fn refine(self, prior: Estimate, signed: bool) -> Estimate {
        if self.count == 0 {
            return prior;
        }
        if self.count < TRUSTED && prior.founded {
            let (early, late) = (prior.early.min(self.low), prior.late.max(self.high));
            return Estimate { early, safe: prior.safe.max(self.upper), late, ..prior };
        }
        let doubt = 8.0 / (8.0 + self.count as f64);
        let (before, after) = if signed {
            (prior.usual - prior.early, prior.late - prior.usual)
        } else {
            (self.median / 5, self.median / 4 + Span::from_millis(250))
        };
        Estimate {
            early: self.low.min(self.median - before.scaled(doubt)),
            usual: self.median,
            safe: self.upper.max(self.median + after.scaled(0.4 * doubt)),
            late: self.high.max(self.median + after.scaled(doubt)),
            founded: true,
        }
    }
}
