//! From declared values and samples to the range that a plan allows for.

use isotach_workflow::{Span, Template};

use super::Seen;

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
#[derive(Debug)]
pub(super) struct Summary {
    pub seen: Seen,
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
    /// Of one hour's samples if those stand apart from the rest, and otherwise of all.
    pub fn of(all: &Seen, own: Seen) -> Summary {
        let (all, own) = (Summary::of_seen(all.clone()), Summary::of_seen(own));
        if own.count < TRUSTED || own.count == all.count {
            return all;
        }
        // The rule asks for several standard errors, and for a gap that matters beside the whole range.
        let noise = (own.high - own.low).scaled(2.0 / (own.count as f64).sqrt());
        let outside = |reference: Span| (own.median - reference).max(reference - own.median);
        let shifted = outside(all.median) > noise.max((all.high - all.low) / 4);
        let narrower = own.count >= 2 * TRUSTED && (own.high - own.low) * 8 < all.high - all.low;
        if shifted || narrower { own } else { all }
    }

    fn of_seen(seen: Seen) -> Summary {
        Summary {
            count: seen.values.len(),
            low: seen.quantile(BEFORE_WINDOW),
            median: seen.quantile(0.5),
            upper: seen.quantile(0.95),
            high: seen.quantile(1.0 - AFTER_WINDOW),
            seen,
        }
    }

    /// The prior's margins shrink as samples come, since a few samples understate the range.
    /// A `signed` quantity is an offset, whose margins do not scale with its size.
    pub fn refine(&self, prior: Estimate, signed: bool) -> Estimate {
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
