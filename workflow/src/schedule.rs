//! The times at which a workflow has a cycle.

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};

use crate::hours::Hours;
use crate::{Span, Time};

const TICK: Span = Span::from_millis(1);

/// The `cycles` of a workflow. Every public method honours its `start` and `end`, which are both included.
#[derive(Clone, Debug)]
pub struct Schedule {
    rule: Rule,
    start: Option<Time>,
    end: Option<Time>,
}

/// Cycle times without a first or a last.
#[derive(Clone, Debug)]
pub(crate) enum Rule {
    Every { period: Span, anchor: Time },
    Cron { cron: Box<Cron>, weekly: bool },
}

/// A need with an offset that, from `cycle`, names a time at which there is no cycle.
pub(crate) struct NoSuchCycle {
    pub cycle: Time,
    pub before: Option<Time>,
}

impl Rule {
    pub fn cron(line: &str) -> Result<Rule, String> {
        let fields: Vec<&str> = line.split_whitespace().collect();
        let (either_is_starred, weekly) = match fields[..] {
            [_, _, day, month, weekday] => {
                (day.starts_with('*') || weekday.starts_with('*'), day == "*" && month == "*")
            }
            [nickname] if nickname.starts_with('@') => (false, false),
            _ => return Err(format!("it has {} fields instead of five", fields.len())),
        };
        // crontab takes either of the two day fields, unless one of them starts with a star.
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed);
        let parser = parser.sloppy_ranges(true).dom_and_dow(either_is_starred).build();
        Ok(Rule::Cron { cron: Box::new(parser.parse(line).map_err(|error| error.to_string())?), weekly })
    }

    fn after(&self, t: Time) -> Option<Time> {
        match self {
            Rule::Every { period, .. } => Some(self.at_or_before(t)? + *period),
            Rule::Cron { cron, .. } => {
                Time::from_civil(cron.find_next_occurrence(&whole_minute(t).civil()?, false).ok()?)
            }
        }
    }

    fn at_or_before(&self, t: Time) -> Option<Time> {
        match self {
            Rule::Every { period, anchor } => {
                Some(*anchor + *period * (t - *anchor).millis().div_euclid(period.millis()))
            }
            Rule::Cron { cron, .. } => {
                Time::from_civil(cron.find_previous_occurrence(&whole_minute(t).civil()?, true).ok()?)
            }
        }
    }
}

fn whole_minute(t: Time) -> Time {
    t - Span::from_millis(t.millis().rem_euclid(Span::MINUTE.millis()))
}

impl Schedule {
    /// `None` if no cycle falls between `start` and `end`.
    pub(crate) fn new(rule: Rule, start: Option<Time>, end: Option<Time>) -> Option<Schedule> {
        let first = rule.after(start.unwrap_or(Time::EPOCH) - TICK)?;
        end.is_none_or(|end| first <= end).then_some(Schedule { rule, start: start.map(|_| first), end })
    }

    /// The first cycle, if `cycles.start` is declared.
    pub fn start(&self) -> Option<Time> {
        self.start
    }

    /// The first cycle strictly after `t`.
    pub fn after(&self, t: Time) -> Option<Time> {
        match self.start {
            Some(start) if t < start => Some(start),
            _ => self.rule.after(t).filter(|&cycle| self.end.is_none_or(|end| cycle <= end)),
        }
    }

    pub fn at_or_before(&self, t: Time) -> Option<Time> {
        let cycle = self.rule.at_or_before(self.end.map_or(t, |end| end.min(t)))?;
        self.start.is_none_or(|start| start <= cycle).then_some(cycle)
    }

    pub fn contains(&self, t: Time) -> bool {
        self.at_or_before(t) == Some(t)
    }

    /// Enough cycles to show every pattern in the rule: all hours, weekdays and lengths of month.
    pub(crate) fn samples(&self) -> Samples {
        const A_LEAP_YEAR: Time = Time::from_secs(1_830_297_600);
        const MOST: usize = 20_000;
        const MOST_AN_HOUR: usize = 60;
        let (days, least) = match self.rule {
            Rule::Every { .. } => (8, 100),
            Rule::Cron { weekly: true, .. } => (8, 0),
            Rule::Cron { weekly: false, .. } => (2 * 366, 2),
        };
        let from = self.start.unwrap_or(A_LEAP_YEAR);
        let hour_of = |t: Time| t.millis().div_euclid(Span::HOUR.millis());
        let (mut cycles, mut t) = (Vec::new(), from - TICK);
        while cycles.len() < MOST
            && (t < from + Span::DAY * days || cycles.len() < least)
            && let Some(cycle) = self.rule.after(t)
        {
            cycles.push(cycle);
            let crowded = cycles.iter().nth_back(MOST_AN_HOUR).is_some_and(|&c| hour_of(c) == hour_of(cycle));
            t = if crowded { Time::EPOCH + Span::HOUR * (hour_of(cycle) + 1) - TICK } else { cycle };
        }
        Samples(cycles)
    }
}

/// Typical cycles of a workflow, against which `hours` and offsets are checked.
pub(crate) struct Samples(Vec<Time>);

impl Samples {
    pub fn of(schedule: Option<&Schedule>) -> Samples {
        let any_hour = || Samples((0..24).map(|hour| Time::EPOCH + Span::HOUR * hour).collect());
        schedule.map_or_else(any_hour, Schedule::samples)
    }

    pub fn hours(&self) -> Hours {
        self.0.iter().map(|cycle| cycle.hour()).collect()
    }

    /// The hours of the cycles of `target` that an offset names from cycles at `hours`.
    /// A workflow without a schedule can have a cycle at any time.
    pub fn reached(
        &self,
        hours: Hours,
        offset: Span,
        at_or_before: bool,
        target: Option<&Schedule>,
    ) -> Result<Hours, NoSuchCycle> {
        let reach = |&cycle: &Time| {
            let named = cycle + offset;
            match target.map_or(Some(named), |target| target.rule.at_or_before(named)) {
                Some(found) if at_or_before || found == named => Ok(found.hour()),
                before => Err(NoSuchCycle { cycle, before }),
            }
        };
        self.0.iter().filter(|cycle| hours.contains(cycle.hour())).map(reach).collect()
    }
}

impl NoSuchCycle {
    /// The cause and the likely fix.
    pub fn explain(&self, workflow: &str, offset: Span) -> (String, String) {
        let named = self.cycle + offset;
        let cause = format!(
            "this offset names no cycle: from {} it is {named}, when `{workflow}` has none",
            self.cycle
        );
        let latest = format!("`[<={offset}]` takes the latest cycle at or before that time");
        match self.before {
            Some(before) if before != self.cycle => {
                (cause, format!("from there the cycle before is `[{}]`; {latest}", before - self.cycle))
            }
            _ => (cause, latest),
        }
    }
}
