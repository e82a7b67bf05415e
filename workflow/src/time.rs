//! Instants and lengths of time, in whole milliseconds. All instants are UTC.

use std::ops::{Add, AddAssign, Div, Mul, Neg, Sub};

use serde::{Deserialize, Serialize};

/// An instant, counted from 1970-01-01T00Z.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Time(i64);

/// A signed length of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Span(i64);

impl Time {
    pub const EPOCH: Time = Time(0);
    /// Before every real instant, with room left for arithmetic.
    pub const MIN: Time = Time(i64::MIN / 4);
    /// After every real instant, with room left for arithmetic.
    pub const NEVER: Time = Time(i64::MAX / 4);

    #[inline]
    pub const fn from_millis(millis: i64) -> Time {
        Time(millis)
    }

    #[inline]
    pub const fn from_secs(secs: i64) -> Time {
        Time(secs * 1000)
    }

    #[inline]
    pub const fn millis(self) -> i64 {
        self.0
    }

    /// With the fraction of a second dropped.
    #[inline]
    pub const fn whole_second(self) -> Time {
        Time::from_secs(self.0.div_euclid(1000))
    }

    /// For a sentence, in which milliseconds are noise.
    pub const fn nearest_second(self) -> Time {
        Time(self.0 + 500).whole_second()
    }

    /// The midnight at which its UTC day began.
    pub const fn start_of_day(self) -> Time {
        Time(self.0 - self.0.rem_euclid(Span::DAY.0))
    }

    /// The hour of the UTC day, 0 to 23.
    #[inline]
    pub const fn hour(self) -> u8 {
        self.0.div_euclid(Span::HOUR.0).rem_euclid(24) as u8
    }
}

impl Span {
    pub const ZERO: Span = Span(0);
    pub const SECOND: Span = Span(1000);
    pub const MINUTE: Span = Span(60_000);
    pub const HOUR: Span = Span(3_600_000);
    pub const DAY: Span = Span(86_400_000);

    #[inline]
    pub const fn from_millis(millis: i64) -> Span {
        Span(millis)
    }

    #[inline]
    pub const fn from_secs(secs: i64) -> Span {
        Span(secs * 1000)
    }

    /// To the nearest millisecond.
    pub fn from_secs_f64(secs: f64) -> Span {
        Span((secs * 1000.0).round() as i64)
    }

    #[inline]
    pub const fn millis(self) -> i64 {
        self.0
    }

    #[inline]
    pub fn as_secs_f64(self) -> f64 {
        self.0 as f64 / 1000.0
    }

    /// For a sentence, in which milliseconds are noise.
    pub const fn nearest_second(self) -> Span {
        Span::from_secs((self.0 + 500).div_euclid(1000))
    }

    /// A negative span is none.
    pub fn to_duration(self) -> std::time::Duration {
        std::time::Duration::from_millis(self.0.max(0) as u64)
    }

    /// This span times `factor`, with the fraction of a millisecond dropped.
    #[inline]
    pub fn scaled(self, factor: f64) -> Span {
        Span((self.0 as f64 * factor) as i64)
    }
}

macro_rules! operator {
    ($name:ident, $method:ident, $left:ident, $right:ident, $out:ident) => {
        impl $name<$right> for $left {
            type Output = $out;

            #[inline]
            fn $method(self, other: $right) -> $out {
                $out(self.0.$method(other.0))
            }
        }
    };
}

operator!(Add, add, Time, Span, Time);
operator!(Sub, sub, Time, Span, Time);
operator!(Sub, sub, Time, Time, Span);
operator!(Add, add, Span, Span, Span);
operator!(Sub, sub, Span, Span, Span);

impl AddAssign<Span> for Time {
    #[inline]
    fn add_assign(&mut self, span: Span) {
        self.0 += span.0;
    }
}

impl AddAssign for Span {
    #[inline]
    fn add_assign(&mut self, span: Span) {
        self.0 += span.0;
    }
}

impl Mul<i64> for Span {
    type Output = Span;

    #[inline]
    fn mul(self, factor: i64) -> Span {
        Span(self.0 * factor)
    }
}

impl Div<i64> for Span {
    type Output = Span;

    #[inline]
    fn div(self, divisor: i64) -> Span {
        Span(self.0 / divisor)
    }
}

impl Neg for Span {
    type Output = Span;

    #[inline]
    fn neg(self) -> Span {
        Span(-self.0)
    }
}
