//! What a length of time may turn out to be, and the luck that picks one value.
//!
//! Values come from the samples themselves, since a fitted curve loses the tail that makes products late.
//! Two priors stand beside them, each worth so many samples: a bell around the usual value, which matters
//! while history is short, and a tail without end, which takes over once a wait has outlasted all experience.

use isotach_workflow::Span;

use crate::history::{Estimate, Seen};

const BELL_WEIGHT: f64 = 3.0;
const RUNTIME_TAIL_WEIGHT: f64 = 0.1;
const ARRIVAL_TAIL_WEIGHT: f64 = 0.3;
/// A logistic curve leaves one in forty beyond this many scales, as an estimate does beyond `late`.
const SCALES_TO_LATE: f64 = 3.7;
/// The median of a task that declares no `runtime` and has never run.
const UNKNOWN_RUNTIME: Span = Span::from_secs(10);
const LONGEST: f64 = 365.0 * 86_400.0;

/// Lengths are in seconds.
#[derive(Clone, Copy)]
pub(super) struct Odds<'a> {
    samples: &'a [Span],
    centre: f64,
    scale: f64,
    bell_weight: f64,
    /// The share of the bell that has not been ruled out.
    bell_left: f64,
    tail_from: f64,
    /// The median of the tail beyond `tail_from`.
    tail_scale: f64,
    tail_weight: f64,
}

impl<'a> Odds<'a> {
    pub fn of_runtime(seen: &'a Seen, estimate: Estimate, limit: Option<Span>) -> Odds<'a> {
        if estimate.founded {
            return Odds::around(seen, estimate, estimate.usual / 4, RUNTIME_TAIL_WEIGHT).beyond(Span::ZERO);
        }
        let median = limit.map_or(UNKNOWN_RUNTIME, |limit| UNKNOWN_RUNTIME.min(limit / 20));
        Odds { bell_weight: 0.0, ..Odds::around(seen, Estimate::default(), median, 1.0) }
    }

    /// Of how long after `expected` an input comes.
    pub fn of_arrival(seen: &'a Seen, estimate: Estimate) -> Odds<'a> {
        Odds::around(seen, estimate, (estimate.late - estimate.usual).max(Span::SECOND), ARRIVAL_TAIL_WEIGHT)
    }

    fn around(seen: &'a Seen, estimate: Estimate, tail_scale: Span, tail_weight: f64) -> Odds<'a> {
        Odds {
            samples: &seen.values,
            centre: estimate.usual.as_secs_f64(),
            scale: ((estimate.late - estimate.usual).as_secs_f64() / SCALES_TO_LATE).max(1e-3),
            bell_weight: BELL_WEIGHT,
            bell_left: 1.0,
            tail_from: estimate.usual.as_secs_f64(),
            tail_scale: tail_scale.as_secs_f64().max(1e-3),
            tail_weight,
        }
    }

    /// Given that it is no shorter than this.
    pub fn beyond(self, least: Span) -> Odds<'a> {
        let passed = (least.as_secs_f64() - self.tail_from).max(0.0);
        Odds {
            samples: &self.samples[self.samples.partition_point(|&sample| sample < least)..],
            bell_left: 1.0 / (1.0 + ((least.as_secs_f64() - self.centre) / self.scale).exp()),
            tail_from: self.tail_from + passed,
            tail_scale: self.tail_scale + passed,
            tail_weight: self.tail_weight * self.tail_scale / (self.tail_scale + passed),
            ..self
        }
    }

    /// The value that `luck`, between 0 and 1, stands for.
    pub fn pick(&self, luck: f64) -> Span {
        let (count, bell) = (self.samples.len() as f64, self.bell_weight * self.bell_left);
        let point = luck * (count + bell + self.tail_weight);
        if point < count {
            self.samples[point as usize]
        } else if point < count + bell {
            seconds(self.centre - self.scale * logit(self.bell_left * (1.0 - (point - count) / bell)))
        } else {
            seconds(self.tail_from + self.tail_scale * endless((point - count - bell) / self.tail_weight))
        }
    }

    /// Before anything has been ruled out.
    pub fn usual(&self) -> Span {
        seconds(if self.bell_weight > 0.0 { self.centre } else { self.tail_scale })
    }

    /// A standard deviation that the tails do not inflate, as a share of the usual value.
    pub fn relative_spread(&self) -> f64 {
        if self.bell_weight > 0.0 { 1.8 * self.scale / self.centre.max(1e-3) } else { 10.0 }
    }
}

pub(super) fn seconds(length: f64) -> Span {
    Span::from_millis((length.clamp(-LONGEST, LONGEST) * 1e3) as i64)
}

pub(super) fn logit(share: f64) -> f64 {
    let share = share.clamp(1e-300, 1.0 - 1e-12);
    (share / (1.0 - share)).ln()
}

/// A factor with a median of 1 and no mean: what has gone wrong for so long is as likely as not to go on as
/// long again.
pub(super) fn endless(luck: f64) -> f64 {
    luck / (1.0 - luck).max(1e-9)
}

/// One of `draws` futures, which must be a power of two.
///
/// Over all of them, each subject has its luck once from each equal part of the range (a Latin hypercube).
/// Luck depends on the subject and not on the time, so a chance moves only when something has changed.
#[derive(Clone, Copy)]
pub(super) struct Dice {
    pub draw: u64,
    pub draws: u64,
}

impl Dice {
    /// Between 0 and 1.
    pub fn roll(self, subject: u64) -> f64 {
        let (mask, shift) = (self.draws - 1, self.draws.ilog2().div_ceil(2).max(1));
        let key = mix(subject);
        let mut part = self.draw;
        for round in [0, 20, 40] {
            part = part.wrapping_mul(key >> round | 1).wrapping_add(key >> (round + 10)) & mask;
            part ^= part >> shift;
        }
        let within = (mix(key ^ self.draw) >> 40) as f64 / (1u64 << 24) as f64;
        (part as f64 + within) / self.draws as f64
    }
}

/// The finaliser of SplitMix64.
pub(super) fn mix(value: u64) -> u64 {
    let value = (value ^ value >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ value >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ value >> 31
}
