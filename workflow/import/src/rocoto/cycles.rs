//! Cycle definitions: the one schedule that covers them all, and which of its cycles belong to each.

use std::collections::BTreeSet;

use isotach_workflow::{Span, Time, Wait};

use super::element::{Element, Flaw, instant};
use crate::condition::Condition;

const MINUTES_A_DAY: i64 = 24 * 60;
/// The most cycles that a condition names one by one.
const MOST_LISTED: i64 = 400;
/// The condition for one of a field's values, and their range.
type DayField = (fn(u8) -> Wait, i64, i64);
const DAY_FIELDS: [DayField; 3] = [(Wait::OnDay, 1, 31), (Wait::OnMonth, 1, 12), (Wait::OnWeekday, 0, 6)];

#[derive(Clone)]
pub(super) struct Definition {
    pub group: Option<String>,
    /// The minutes of the day at which it can have a cycle.
    slots: BTreeSet<i64>,
    /// First and last cycle, both included. None for all time.
    periods: Vec<(Time, Time)>,
    /// The days, months and weekdays allowed.
    days: [BTreeSet<i64>; 3],
    /// The step of an interval that the above cannot express, such as 48 or 5 hours.
    odd_step: Option<Span>,
}

pub(super) struct Schedule {
    pub definitions: Vec<Definition>,
    slots: BTreeSet<i64>,
    period: Option<(Time, Time)>,
    /// Without it the schedule is a cron line.
    step: Option<Span>,
}

impl Definition {
    pub fn read(element: &Element) -> Result<Vec<Definition>, Flaw> {
        let mut definition = Definition::as_written(element)?;
        for (attribute, keeps) in [("valid_hours", true), ("exclude_hours", false)] {
            if let Some(list) = element.attribute(attribute) {
                let hours: Vec<u64> =
                    list.split_whitespace().map(|hour| element.number(hour)).collect::<Result<_, _>>()?;
                definition.slots.retain(|&slot| hours.contains(&(slot as u64 / 60)) == keeps);
            }
        }
        if definition.slots.is_empty() {
            return Err(element.flaw("this leaves no cycle"));
        }
        let mut definitions = definition.split_days();
        definitions.iter_mut().for_each(Definition::narrow);
        Ok(definitions)
    }

    /// As in cron, where both days and weekdays are given, either will do.
    fn split_days(self) -> Vec<Definition> {
        let [days, months, weekdays] = self.days.clone();
        let [all_days, _, all_weekdays] = every_day();
        if days == all_days || weekdays == all_weekdays {
            return vec![self];
        }
        let either = [[days, months.clone(), all_weekdays], [all_days, months, weekdays]];
        either.map(|days| Definition { days, ..self.clone() }).into()
    }

    /// Says `18 06 2019` by a first and a last day, which the schedule can then do for all tasks.
    fn narrow(&mut self) {
        let ([(first, last)], true) = (&self.periods[..], self.days[1].len() < 12) else { return };
        let fits = |day: &Time| {
            let allows = |(values, (on, ..)): (&BTreeSet<i64>, DayField)| {
                values.iter().any(|&value| on(value as u8).holds_from(*day).is_some())
            };
            self.days.iter().zip(DAY_FIELDS).all(allows)
        };
        let days: Vec<Time> =
            (0..).map(|n| *first + Span::DAY * n).take_while(|day| day <= last).filter(fits).collect();
        if let (Some(&first), Some(&last)) = (days.first(), days.last())
            && last - first < Span::DAY * days.len() as i64
        {
            (self.periods, self.days) = (vec![(first, last + Span::DAY - Span::MINUTE)], every_day());
        }
    }

    fn as_written(element: &Element) -> Result<Definition, Flaw> {
        let (text, group) = (element.text(), element.attribute("group"));
        let time = |text| {
            instant(text).ok_or_else(|| element.flaw(format!("`{text}` is not a time like 202701010600")))
        };
        let field = |text, low, high| {
            cron_field(text, low, high)
                .ok_or_else(|| element.flaw(format!("`{text}` is not a list of values from {low} to {high}")))
        };
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            [first, last, step] => {
                let (first, step) = (time(first)?, element.duration(step)?);
                let last = if last.contains(':') { first + element.duration(last)? } else { time(last)? };
                if step < Span::MINUTE || last < first {
                    return Err(element.flaw(
                        "cycles need a start, an end that is not before it, and a step of a minute or more",
                    ));
                }
                let steps = (last - first).millis() / step.millis();
                let slots = (0..=steps.min(MINUTES_A_DAY)).map(|n| slot(first + step * n)).collect();
                let odd_step = Some(step).filter(|step| steps > 0 && Span::DAY.millis() % step.millis() != 0);
                let days = every_day();
                Ok(Definition { group, slots, periods: vec![(first, first + step * steps)], days, odd_step })
            }
            [minute, hour, day, month, year, weekday] => {
                let minutes = field(minute, 0, 59)?;
                let slots = field(hour, 0, 23)?
                    .iter()
                    .flat_map(|hour| minutes.iter().map(move |minute| hour * 60 + minute))
                    .collect();
                let years: Vec<i64> =
                    if year == "*" { Vec::new() } else { field(year, 1900, 9998)?.into_iter().collect() };
                let period = |years: &[i64]| {
                    Some((
                        instant(&format!("{}0101", years[0]))?,
                        instant(&format!("{}12312359", years.last()?))?,
                    ))
                };
                let periods = years.chunk_by(|a, b| a + 1 == *b).filter_map(period).collect();
                let days = [
                    field(day, 1, 31)?,
                    field(month, 1, 12)?,
                    field(weekday, 0, 7)?.into_iter().map(|day| day % 7).collect(),
                ];
                Ok(Definition { group, slots, periods, days, odd_step: None })
            }
            _ => Err(element
                .flaw("a <cycledef> is a start, an end and a step, or six fields like `0 0,12 * * * *`")),
        }
    }
}

impl Schedule {
    pub fn new(definitions: Vec<Definition>) -> Schedule {
        let periods = || definitions.iter().flat_map(|definition| &definition.periods);
        let ends = periods().map(|period| period.0).min().zip(periods().map(|period| period.1).max());
        let period = ends.filter(|_| definitions.iter().all(|definition| !definition.periods.is_empty()));
        let mut slots: BTreeSet<i64> =
            definitions.iter().flat_map(|definition| &definition.slots).copied().collect();
        let first = slots.first().copied().unwrap_or(0);
        let spacing = slots.iter().fold(MINUTES_A_DAY, |spacing, slot| gcd(spacing, slot - first));
        let is_even = slots.len() as i64 * spacing == MINUTES_A_DAY;
        let step = match period {
            Some((start, _)) if definitions.iter().all(|definition| definition.odd_step.is_some()) => {
                let gaps = definitions.iter().flat_map(|definition| {
                    [definition.odd_step.unwrap_or_default(), definition.periods[0].0 - start]
                });
                Some(Span::from_millis(gaps.fold(0, |step, gap| gcd(step, gap.millis()))))
            }
            Some((start, _)) if is_even && slots.contains(&slot(start)) => Some(Span::MINUTE * spacing),
            _ => None,
        };
        if let (Some(step), Some((start, _))) = (step, period) {
            slots = (0..MINUTES_A_DAY).map(|n| slot(start + step * n)).collect();
        } else {
            let minutes: BTreeSet<i64> = slots.iter().map(|slot| slot % 60).collect();
            slots = slots
                .iter()
                .flat_map(|slot| minutes.iter().map(move |minute| slot / 60 * 60 + minute))
                .collect();
        }
        Schedule { definitions, slots, period, step }
    }

    /// The days in a cron line are left open, so that an offset always names a cycle; conditions narrow them.
    pub fn yaml(&self) -> String {
        let list = |values: BTreeSet<i64>, all: usize| match values.len() == all {
            true => "*".to_owned(),
            false => values.iter().map(i64::to_string).collect::<Vec<_>>().join(","),
        };
        let (minutes, hours) = (
            self.slots.iter().map(|slot| slot % 60).collect(),
            self.slots.iter().map(|slot| slot / 60).collect(),
        );
        let rule = self.step.map_or_else(
            || format!("cron: \"{} {} * * *\"", list(minutes, 60), list(hours, 24)),
            |step| format!("every: {step}"),
        );
        let ends =
            self.period.map(|(start, end)| format!(", start: {}, end: {}", start.compact(), end.compact()));
        format!("{{{rule}{}}}", ends.unwrap_or_default())
    }

    pub fn hours(&self) -> Vec<u8> {
        self.slots.iter().map(|slot| (slot / 60) as u8).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The minutes of the day at which it has a cycle in that hour.
    pub fn slots_at(&self, hour: u8) -> impl Iterator<Item = i64> + '_ {
        self.slots.range(i64::from(hour) * 60..i64::from(hour + 1) * 60).copied()
    }

    /// The hours of the cycles that an offset names from those at `hour`. `None` if it can name no cycle.
    pub fn hours_reached(&self, hour: u8, offset: Span) -> Option<Vec<u8>> {
        let reach =
            |from| Some(moved(from, offset)).filter(|to| self.slots.contains(to)).map(|to| (to / 60) as u8);
        self.slots_at(hour)
            .map(reach)
            .collect::<Option<_>>()
            .filter(|_| offset.millis() % self.step.unwrap_or(Span::MINUTE).millis() == 0)
    }

    /// For a cycle at `hour`, that the one `offset` later belongs to one of the groups, or to any if none is named.
    pub fn membership(&self, groups: Option<&[String]>, hour: u8, offset: Span) -> Condition {
        let is_named = |definition: &&Definition| {
            groups.is_none_or(|groups| definition.group.as_ref().is_some_and(|own| groups.contains(own)))
        };
        Condition::any(
            self.definitions.iter().filter(is_named).map(|definition| self.belongs(definition, hour, offset)),
        )
    }

    fn belongs(&self, definition: &Definition, hour: u8, offset: Span) -> Condition {
        let (fitting, others): (Vec<i64>, Vec<i64>) =
            self.slots_at(hour).partition(|&slot| definition.slots.contains(&moved(slot, offset)));
        let minutes = fitting.iter().map(|slot| Condition::Wait(Wait::OnMinute((slot % 60) as u8)));
        let mut parts = vec![if others.is_empty() { Condition::True } else { Condition::any(minutes) }];
        for (values, (on, low, high)) in definition
            .days
            .iter()
            .zip(DAY_FIELDS)
            .filter(|(values, field)| values.len() as i64 <= field.2 - field.1)
        {
            let days =
                (low..=high).filter(|day| values.contains(day)).map(|day| Condition::Wait(on(day as u8)));
            let stays_in_day =
                (0..MINUTES_A_DAY).contains(&(i64::from(hour) * 60 + offset.millis() / 60_000));
            parts.push(if stays_in_day { Condition::any(days) } else { Condition::HELD });
        }
        // An end matters only if the schedule has another cycle at the same time of day beyond it.
        let gap = definition.odd_step.unwrap_or(Span::DAY);
        let period = |&(first, last): &(Time, Time)| {
            let (first, last) = (first - offset, last - offset);
            let is_beyond = |from: Time, to: Time| {
                self.slots_at(hour)
                    .any(|at| from + Span::MINUTE * (at - slot(from)).rem_euclid(MINUTES_A_DAY) <= to)
                    || to - from >= gap
            };
            let from = self
                .period
                .is_none_or(|(start, _)| is_beyond(start, first - Span::MINUTE))
                .then_some(Wait::From(first));
            let until = self
                .period
                .is_none_or(|(_, end)| is_beyond(last + Span::MINUTE, end))
                .then_some(Wait::Until(last));
            Condition::all([from, until].into_iter().flatten().map(Condition::Wait))
        };
        if !definition.periods.is_empty() {
            parts.push(Condition::any(definition.periods.iter().map(period)));
        }
        match definition.odd_step {
            Some(step) if Some(step) == self.step => {
                parts.push(Condition::constant(offset.millis() % step.millis() == 0))
            }
            Some(step) if step == Span::DAY * 7 => {
                let days = (definition.periods[0].0 - offset).millis().div_euclid(Span::DAY.millis());
                parts.push(Condition::Wait(Wait::OnWeekday((days + 4).rem_euclid(7) as u8)));
            }
            Some(step) => parts.push(listed(definition.periods[0], step, hour, offset)),
            None => {}
        }
        Condition::all(parts)
    }
}

/// Names each cycle at `hour` from which `offset` leads to one of an interval's.
fn listed((first, last): (Time, Time), step: Span, hour: u8, offset: Span) -> Condition {
    let steps = (last - first).millis() / step.millis();
    if steps >= MOST_LISTED {
        return Condition::HELD;
    }
    let cycles = (0..=steps).map(|n| first + step * n - offset);
    let only = |cycle| Condition::all([Wait::From(cycle), Wait::Until(cycle)].map(Condition::Wait));
    Condition::any(cycles.filter(|&cycle| slot(cycle) / 60 == i64::from(hour)).map(only))
}

fn every_day() -> [BTreeSet<i64>; 3] {
    DAY_FIELDS.map(|(_, low, high)| (low..=high).collect())
}

fn slot(time: Time) -> i64 {
    time.millis().div_euclid(Span::MINUTE.millis()).rem_euclid(MINUTES_A_DAY)
}

fn moved(slot: i64, offset: Span) -> i64 {
    (slot + offset.millis() / Span::MINUTE.millis()).rem_euclid(MINUTES_A_DAY)
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

fn cron_field(text: &str, low: i64, high: i64) -> Option<BTreeSet<i64>> {
    let mut values = BTreeSet::new();
    for item in text.split(',') {
        let (range, step) = item.split_once('/').unwrap_or((item, "1"));
        let (first, last) = match range.split_once('-') {
            _ if range == "*" => (low, high),
            Some((first, last)) => (first.parse().ok()?, last.parse().ok()?),
            None => (range.parse().ok()?, range.parse().ok()?),
        };
        let step =
            step.parse().ok().filter(|&step| step > 0 && low <= first && first <= last && last <= high)?;
        values.extend((first..=last).step_by(step));
    }
    Some(values)
}
