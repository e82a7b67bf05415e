//! `time`, `today`, `cron`, `day`, `date` and `late`, for a workflow whose cycles are days that begin at 00Z.

use isotach_workflow::{Span, Wait};

use super::Reader;
use super::defs::Attribute;
use super::repeat::date;
use crate::condition::Condition;
use crate::findings::Fate;

const WEEKDAYS: [&str; 7] = ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];

impl Reader<'_> {
    /// Lines of one kind are alternatives, and both a time and a day must fit.
    pub fn time_conditions(&mut self, node: usize) -> Condition {
        let (mut times, mut days) = (Vec::new(), Vec::new());
        for attribute in &self.defs.nodes[node].attributes {
            let (condition, list) = match attribute.construct.word {
                "time" | "today" | "cron" => (self.time(node, attribute, !times.is_empty()), &mut times),
                "day" | "date" => (day(attribute), &mut days),
                _ => continue,
            };
            list.push(self.or_error(attribute.construct, condition).unwrap_or(Condition::HELD));
            self.needs_cycles(node);
        }
        Condition::all([times, days].into_iter().filter(|list| !list.is_empty()).map(Condition::any))
    }

    fn time(&mut self, node: usize, attribute: &Attribute, is_further: bool) -> Result<Condition, String> {
        let mut note = |fate, message| self.findings.note(node, attribute.construct, fate, message);
        let (words, mut parts) = (attribute.words(), Vec::new());
        let mut rest = &words[..];
        while let [option @ ("-w" | "-d" | "-m"), list, more @ ..] = rest {
            let (on, range): (fn(u8) -> Wait, _) = match *option {
                "-w" => (Wait::OnWeekday, 0..=6),
                "-d" => (Wait::OnDay, 1..=31),
                _ => (Wait::OnMonth, 1..=12),
            };
            let day = |item: &str| match item.parse() {
                Ok(number) if range.contains(&number) => Ok(Condition::Wait(on(number))),
                _ if item.ends_with('L') => Ok(Condition::HELD),
                _ => Err(format!("`{item}` is not a value for {option}")),
            };
            let days = list.split(',').map(day).collect::<Result<Vec<_>, _>>()?;
            if days.contains(&Condition::HELD) {
                note(
                    Fate::Omitted,
                    "there is no condition for a month's last day, so an operator has to release it",
                );
            }
            if !range.clone().all(|number| days.contains(&Condition::Wait(on(number)))) {
                parts.push(Condition::any(days));
            }
            rest = more;
        }
        let (first, is_relative) = clock(rest.first().unwrap_or(&""))?;
        match rest {
            [_] => {}
            [_, last, step, ..] if clock(last)?.0 > first && clock(step)?.0 > Span::ZERO => {}
            _ => return Err("write a series of times as first, last and step: `10:00 20:00 01:00`".into()),
        }
        if rest.len() > 1 || is_further {
            note(Fate::Changed, "a task runs once in a cycle, at the first of its times");
        }
        if is_relative {
            note(Fate::Changed, "a relative time counts from the cycle");
        }
        parts.push(Condition::Wait(if is_relative {
            Wait::After(first)
        } else {
            Wait::AfterTimeOfDay(first)
        }));
        Ok(Condition::all(parts))
    }

    pub fn late(&mut self, node: usize, attribute: &Attribute) -> Result<(), String> {
        for option in attribute.words().chunks(2) {
            let [flag @ ("-s" | "-a" | "-c"), time] = option else {
                return Err("write it like `late -s +00:15 -a 20:00 -c 23:00`".into());
            };
            match (*flag, clock(time)?) {
                ("-c", (due, false)) => {
                    self.suite.nodes[node].set("deadline", due);
                    self.needs_cycles(node);
                }
                _ => {
                    let message = "of `late`, only `-c` with a time of day becomes a deadline";
                    self.findings.note(node, attribute.construct, Fate::Omitted, message);
                }
            }
        }
        Ok(())
    }
}

/// A time, and whether it is relative.
fn clock(text: &str) -> Result<(Span, bool), String> {
    let is_relative = text.starts_with('+');
    match text.split_once(':').map(|(hour, minute)| (hour.parse::<u16>(), minute.parse::<u8>())) {
        Some((Ok(hour), Ok(minute @ 0..60))) if hour < 24 || is_relative => {
            Ok((Span::HOUR * hour.into() + Span::MINUTE * minute.into(), is_relative))
        }
        _ => Err(format!("expected a time like 02:40 or +00:30, not `{text}`")),
    }
}

fn day(attribute: &Attribute) -> Result<Condition, String> {
    let text = attribute.words().first().copied().unwrap_or_default();
    if attribute.construct.word == "day" {
        let day = WEEKDAYS.iter().position(|day| *day == text).ok_or("expected a day like `monday`")?;
        return Ok(Condition::Wait(Wait::OnWeekday(day as u8)));
    }
    let part = |text: &str| if text == "*" { Some(None) } else { text.parse::<u16>().ok().map(Some) };
    match text.split('.').map(part).collect::<Option<Vec<_>>>().as_deref() {
        Some(&[day @ (None | Some(1..=31)), month @ (None | Some(1..=12)), year]) => {
            if let (Some(day), Some(month), Some(year)) = (day, month, year) {
                date(&format!("{year}{month:02}{day:02}")).map_err(|_| format!("there is no day {text}"))?;
            }
            let mut waits =
                vec![day.map(|day| Wait::OnDay(day as u8)), month.map(|month| Wait::OnMonth(month as u8))];
            if let Some(year) = year {
                waits.extend([
                    Some(Wait::From(date(&format!("{year}0101"))?)),
                    Some(Wait::Until(date(&format!("{year}1231"))?)),
                ]);
            }
            Ok(Condition::all(waits.into_iter().flatten().map(Condition::Wait)))
        }
        _ => Err("expected a date like 15.3.2027 or 1.*.*".into()),
    }
}
