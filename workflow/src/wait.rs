//! Conditions that name no task or input: the clock, the calendar and the operator.

use std::fmt;

use crate::{Span, Time};

const WEEKDAYS: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

/// When it holds follows from the cycle's time alone, so nothing about it is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Wait {
    Always,
    Never,
    /// Holds the task until someone acts.
    Operator,
    /// An offset from the cycle.
    After(Span),
    /// The first such time of the UTC day at or after the cycle.
    AfterTimeOfDay(Span),
    /// Sunday is 0.
    OnWeekday(u8),
    OnDay(u8),
    /// January is 1.
    OnMonth(u8),
    OnMinute(u8),
    From(Time),
    Until(Time),
}

impl Wait {
    /// The moment from which it holds in `cycle`: [`Time::NEVER`] if only an operator can bring that about,
    /// and `None` if nobody can.
    pub fn holds_from(self, cycle: Time) -> Option<Time> {
        let applies = match self {
            Wait::Operator => return Some(Time::NEVER),
            Wait::After(offset) => return Some(cycle + offset),
            Wait::AfterTimeOfDay(time) => {
                let ahead = (time.millis() - cycle.millis()).rem_euclid(Span::DAY.millis());
                return Some(cycle + Span::from_millis(ahead));
            }
            Wait::Always => true,
            Wait::Never => false,
            Wait::OnWeekday(day) => cycle.civil()?.weekday().to_sunday_zero_offset() as u8 == day,
            Wait::OnDay(day) => cycle.civil()?.day() as u8 == day,
            Wait::OnMonth(month) => cycle.civil()?.month() as u8 == month,
            Wait::OnMinute(minute) => cycle.civil()?.minute() as u8 == minute,
            Wait::From(first) => first <= cycle,
            Wait::Until(last) => cycle <= last,
        };
        applies.then_some(Time::MIN)
    }

    /// A word that is a condition by itself, unless a task or input has that name.
    pub(crate) fn named(word: &str, cold_start: bool) -> Option<Wait> {
        match (word, cold_start) {
            ("always", _) | ("cold_start", true) | ("warm_start", false) => Some(Wait::Always),
            ("never" | "cold_start" | "warm_start", _) => Some(Wait::Never),
            ("operator", _) => Some(Wait::Operator),
            _ => None,
        }
    }

    /// Reads what follows `after`, `from`, `until`, `on`, `on day` or `on minute`.
    pub(crate) fn parse(keyword: &str, value: &str) -> Result<Wait, String> {
        let within = |range: std::ops::RangeInclusive<u8>| {
            let wrong = || format!("expected a number from {} to {}", range.start(), range.end());
            value.parse().ok().filter(|number| range.contains(number)).ok_or_else(wrong)
        };
        let position = |names: &[&str]| names.iter().position(|name| value.eq_ignore_ascii_case(name));
        match keyword {
            "after" => after(value),
            "from" => value.parse::<Time>().map(Wait::From).map_err(|error| error.0),
            "until" => value.parse::<Time>().map(Wait::Until).map_err(|error| error.0),
            "day" => within(1..=31).map(Wait::OnDay),
            "minute" => within(0..=59).map(Wait::OnMinute),
            _ => match (position(&WEEKDAYS), position(&MONTHS)) {
                (Some(day), _) => Ok(Wait::OnWeekday(day as u8)),
                (_, Some(month)) => Ok(Wait::OnMonth(month as u8 + 1)),
                _ => Err("write it like `on mon`, `on jan`, `on day 15` or `on minute 30`".into()),
            },
        }
    }
}

fn after(value: &str) -> Result<Wait, String> {
    let clock = value.trim_end_matches(['Z', 'z']);
    let Some((hour, minute)) = clock.split_once(':') else {
        return value.parse::<Span>().map(Wait::After).map_err(|error| error.0);
    };
    match (hour.parse::<u8>(), minute.parse::<u8>()) {
        (Ok(hour @ 0..24), Ok(minute @ 0..60)) if !value.starts_with('+') => {
            Ok(Wait::AfterTimeOfDay(Span::HOUR * hour.into() + Span::MINUTE * minute.into()))
        }
        _ => Err(format!("`{value}` is neither a time of day like 02:40 nor an offset like 2h40m")),
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Wait::Always => f.write_str("always"),
            Wait::Never => f.write_str("never"),
            Wait::Operator => f.write_str("operator"),
            Wait::After(offset) => write!(f, "after {offset}"),
            Wait::AfterTimeOfDay(time) => {
                let minutes = time.millis() / Span::MINUTE.millis();
                write!(f, "after {:02}:{:02}", minutes / 60, minutes % 60)
            }
            Wait::OnWeekday(day) => write!(f, "on {}", WEEKDAYS[usize::from(day)]),
            Wait::OnDay(day) => write!(f, "on day {day}"),
            Wait::OnMonth(month) => write!(f, "on {}", MONTHS[usize::from(month) - 1]),
            Wait::OnMinute(minute) => write!(f, "on minute {minute}"),
            Wait::From(first) => write!(f, "from {}", first.compact()),
            Wait::Until(last) => write!(f, "until {}", last.compact()),
        }
    }
}
