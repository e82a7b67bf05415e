//! A moment that is not known yet, in each of the scenarios that a plan allows for.

use isotach_workflow::{Span, Time};

use crate::history::Estimate;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Times {
    /// If everything before it goes quickly.
    pub early: Time,
    pub usual: Time,
    /// If everything before it goes slowly.
    pub late: Time,
    /// The least time that it lies ahead for as long as nothing starts or ends. It keeps `early` true
    /// between plans.
    pub lead: Span,
}

impl Times {
    pub const PAST: Times = Times::at(Time::MIN);
    pub const NEVER: Times = Times::at(Time::NEVER);

    pub const fn at(time: Time) -> Times {
        let lead =
            if time.millis() == Time::NEVER.millis() { Span::from_millis(time.millis()) } else { Span::ZERO };
        Times { early: time, usual: time, late: time, lead }
    }

    #[inline]
    pub fn max(self, other: Times) -> Times {
        Times {
            early: self.early.max(other.early),
            usual: self.usual.max(other.usual),
            late: self.late.max(other.late),
            lead: self.lead.max(other.lead),
        }
    }

    #[inline]
    pub fn min(self, other: Times) -> Times {
        Times {
            early: self.early.min(other.early),
            usual: self.usual.min(other.usual),
            late: self.late.min(other.late),
            lead: self.lead.min(other.lead),
        }
    }

    #[inline]
    pub fn after(self, length: Estimate) -> Times {
        Times {
            early: (self.early + length.early).min(Time::NEVER),
            usual: (self.usual + length.usual).min(Time::NEVER),
            late: (self.late + length.late).min(Time::NEVER),
            lead: (self.lead + length.early).min(Times::NEVER.lead),
        }
    }

    /// The moment `part` of `whole` along the way to `end`.
    #[inline]
    pub fn towards(self, end: Times, part: i64, whole: i64) -> Times {
        let share =
            |length: Span| Span::from_millis((length.millis() as f64 * part as f64 / whole as f64) as i64);
        let between = |from: Time, to: Time| if to >= Time::NEVER { to } else { from + share(to - from) };
        Times {
            early: between(self.early, end.early),
            usual: between(self.usual, end.usual),
            late: between(self.late, end.late),
            lead: if end.early >= Time::NEVER { end.lead } else { self.lead + share(end.lead - self.lead) },
        }
    }

    /// For something that began at `since` and has not happened by `now`. The longer it is overdue, the
    /// further it is put off, so that a plan need not be made again every moment.
    pub fn still_to_come(self, now: Time, since: Time) -> Times {
        let overdue = (now - self.usual).max(Span::ZERO);
        let usual = self.usual.max(now + overdue / 2);
        let margin = (self.late - self.usual).max((now - since) / 50) / 2;
        let late = if self.late > usual { self.late } else { usual + margin.max(Span::from_millis(250)) };
        Times { early: self.early.max(now), usual, late, lead: Span::ZERO }
    }

    /// When `count` of these moments have come.
    pub fn nth(count: usize, all: impl ExactSizeIterator<Item = Times> + Clone) -> Times {
        if count == 0 {
            return Times::PAST;
        }
        if count == all.len() {
            return all.fold(Times::PAST, Times::max);
        }
        let mut nth = Times::nth_of_some(count, all.clone());
        // A branch that is only held in reserve may be the one that is taken, but cannot be counted on to be.
        if let Some(reserve) = all.clone().filter(Times::is_in_reserve).map(|times| times.late).max() {
            let counted = all.map(|times| if times.is_in_reserve() { Times::NEVER } else { times });
            let late = Times::nth_of_some(count, counted).late;
            nth.late = reserve.max(if late < Time::NEVER { late } else { nth.late });
        }
        nth
    }

    /// Not expected, but possible enough that nodes are kept for it.
    fn is_in_reserve(&self) -> bool {
        self.usual >= Time::NEVER && self.late < Time::NEVER
    }

    fn nth_of_some(count: usize, all: impl ExactSizeIterator<Item = Times> + Clone) -> Times {
        if count == 1 {
            return all.fold(Times::NEVER, Times::min);
        }
        let mut lane = Vec::with_capacity(all.len());
        let mut pick = |millis: fn(Times) -> i64| {
            lane.clear();
            lane.extend(all.clone().map(millis));
            *lane.select_nth_unstable(count - 1).1
        };
        Times {
            early: Time::from_millis(pick(|times| times.early.millis())),
            usual: Time::from_millis(pick(|times| times.usual.millis())),
            late: Time::from_millis(pick(|times| times.late.millis())),
            lead: Span::from_millis(pick(|times| times.lead.millis())),
        }
    }
}
