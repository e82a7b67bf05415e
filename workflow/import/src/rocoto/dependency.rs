//! What a dependency means for the cycles at one hour of the day.
//!
//! Here a need on a task that the cycle lacks drops out, while Rocoto waits for ever. So each hour is worked out
//! by itself, and such a need becomes false.

use isotach_workflow::{Span, Time, Wait, quoted};

use super::Reader;
use super::element::{Element, Flaw, Piece, instant, pattern, text_at};
use crate::condition::{Condition, Reference, Signal};
use crate::findings::Fate;
use crate::suite::{Kind, plain_name};
use crate::write::scalar;

pub(super) struct Dependency<'d, 'r> {
    pub reader: &'d mut Reader<'r>,
    pub owner: usize,
    pub hour: u8,
}

impl Dependency<'_, '_> {
    pub fn condition(&mut self, element: &Element, negated: bool) -> Result<Condition, Flaw> {
        self.reader.findings.count(element.construct());
        let mut parts = |negated| {
            element.children().map(|part| self.condition(&part, negated)).collect::<Result<Vec<_>, _>>()
        };
        Ok(match element.tag() {
            tag @ ("and" | "or" | "not" | "nand" | "nor") => {
                let negated = negated != tag.starts_with('n');
                if tag.ends_with("or") == negated {
                    Condition::all(parts(negated)?)
                } else {
                    Condition::any(parts(negated)?)
                }
            }
            "some" => some(element, parts(negated)?, negated)?,
            "taskdep" => {
                let task = self.reader.by_name.get(&element.required("task")?).copied();
                self.on_task(element, task, negated)?
            }
            "metataskdep" => {
                let members =
                    self.reader.metatasks.get(&element.required("metatask")?).cloned().unwrap_or_default();
                if members.is_empty() {
                    return self.on_task(element, None, negated);
                }
                let parts = members
                    .into_iter()
                    .map(|task| self.on_task(element, Some(task), negated))
                    .collect::<Result<_, _>>()?;
                some(element, parts, negated)?
            }
            "datadep" => self.on_file(element, negated)?,
            "timedep" => match offset_from_cycle(&element.pieces()?, self) {
                Some(offset) if !negated => Condition::Wait(Wait::After(offset)),
                _ => self.held(element, "a need can only wait until a time that moves with the cycle"),
            },
            "cycleexistdep" => {
                let exists = self.reader.schedule.membership(
                    None,
                    self.hour,
                    element.span("cycle_offset")?.unwrap_or_default(),
                );
                self.calendar(element, &exists, negated)
            }
            "taskvalid" => {
                let task = self.reader.by_name.get(&element.required("task")?);
                let is_valid = task.map_or(Condition::False, |task| self.reader.presence(*task, self.hour));
                self.calendar(element, &is_valid, negated)
            }
            tag @ ("streq" | "strneq") => {
                let (left, right) = (element.child("left")?.pieces()?, element.child("right")?.pieces()?);
                let is_clock = |piece: &Piece| !matches!(piece, Piece::Time(_, format) if format.split('%').any(|flag| !"HMS".contains(flag)));
                match self.same_for_all(|cycle| Some(text_at(&left, cycle) == text_at(&right, cycle))) {
                    Some(is_equal) if left.iter().chain(&right).all(is_clock) => {
                        Condition::constant(is_equal == ((tag == "streq") != negated))
                    }
                    _ => self.held(element, "a need cannot compare texts that change with the date"),
                }
            }
            tag @ ("true" | "false") => Condition::constant((tag == "true") != negated),
            "xor" => self.held(element, "a need cannot ask that something has not happened yet"),
            "sh" | "rb" if negated => self.held(element, "a need cannot ask that a command fails"),
            "sh" | "rb" => self.on_code(element)?,
            tag => return Err(element.flaw(format!("<{tag}> is not a kind of dependency"))),
        })
    }

    fn on_task(&mut self, element: &Element, task: Option<usize>, negated: bool) -> Result<Condition, Flaw> {
        let offset = element.span("cycle_offset")?.unwrap_or_default();
        let (Some(node), Some(hours)) = (task, self.reader.schedule.hours_reached(self.hour, offset)) else {
            let what = if task.is_some() { "a cycle" } else { "a task" };
            self.note(
                element,
                Fate::Kept,
                &format!("this names {what} that does not exist, so as in Rocoto it never holds"),
            );
            return Ok(Condition::constant(negated));
        };
        let is_there = |hour: &u8| self.reader.tasks[node - 1].hours.contains(hour);
        if !hours.iter().any(is_there) {
            self.note(element, Fate::Kept, "in cycles that lack its task, as in Rocoto, this never holds");
            return Ok(Condition::constant(negated));
        }
        let signal = match element.attribute("state").map(|state| state.to_lowercase()).as_deref() {
            _ if !hours.iter().all(is_there) => {
                return Ok(self.held(element, "its task is in only some of the cycles that it names"));
            }
            _ if negated => {
                return Ok(self.held(element, "a need cannot ask that something has not happened yet"));
            }
            None | Some("succeeded") => Signal::Done,
            Some("dead") => Signal::Failed,
            Some("running") => Signal::Started,
            Some("queued" | "failed" | "expired" | "lost" | "submitting") => {
                return Ok(self.held(element, "a need cannot be on this state"));
            }
            Some(state) => {
                return Err(
                    element.flaw(format!("a state is `succeeded`, `dead` or `running`, not `{state}`"))
                );
            }
        };
        if offset < Span::ZERO {
            self.note(element, Fate::Changed, "a cold start does not wait for an earlier cycle, where Rocoto's first cycle needed `rocotoboot`");
        }
        Ok(Condition::On(Reference { node, signal, offset, pass: None }))
    }

    fn on_file(&mut self, element: &Element, negated: bool) -> Result<Condition, Flaw> {
        let pieces = element.pieces()?;
        let mut keys = Vec::new();
        if let Some(age) = element.span("age")?.filter(|&age| age > Span::ZERO) {
            keys.push(("settle".to_owned(), age.to_string()));
        }
        // Rocoto takes an empty file, and flags often are.
        let size = element.attribute("minsize").unwrap_or_else(|| "0".into());
        match size.trim_end_matches(['b', 'B', 'k', 'K', 'm', 'M', 'g', 'G', 't', 'T']).parse::<u64>() {
            Ok(_) => keys.push(("min_size".to_owned(), size.trim_end_matches(['b', 'B']).to_owned())),
            Err(_) => return Err(element.flaw(format!("`{size}` is not a size like 1024 or 15M"))),
        }
        if negated {
            keys.extend([
                ("cutoff".to_owned(), "0s".to_owned()),
                ("on_cutoff".to_owned(), "proceed".to_owned()),
            ]);
            self.note(
                element,
                Fate::Changed,
                "that the file is absent is decided once, when the cycle opens",
            );
        }
        if pieces.is_empty() {
            return Err(element.flaw("this <datadep> names no file"));
        }
        let input = self.input(&input_name(&pieces), Some(pattern(&pieces)), keys);
        Ok(Condition::on(input, if negated { Signal::Missing } else { Signal::Done }))
    }

    /// A shell command becomes a probe, and so does the one line of Ruby that is common: a look for files.
    fn on_code(&mut self, element: &Element) -> Result<Condition, Flaw> {
        let code = shell_text(&element.pieces()?);
        let glob = code.strip_prefix(r"'!Dir.glob('\''").and_then(|rest| rest.strip_suffix(r"'\'').empty?'"));
        let (name, probe) = match glob.filter(|glob| !glob.contains(['{', '\\']) && !glob.contains("**")) {
            _ if element.tag() == "sh" => {
                let shell = element.attribute("shell").unwrap_or_else(|| "/bin/sh".into());
                let option = element.attribute("runopt").unwrap_or_else(|| "-c".into());
                ("test", format!("{} {} {code}", quoted(&shell), quoted(&option)))
            }
            Some(glob) => ("files", format!("compgen -G '{glob}'")),
            None => return Ok(self.held(element, "a need cannot run Ruby")),
        };
        self.note(
            element,
            Fate::Changed,
            "this becomes a probe on the scheduler's host, which counts once it has succeeded",
        );
        let name = format!("{}_{name}", self.reader.suite.nodes[self.owner].name);
        Ok(Condition::on(self.input(&name, None, vec![("probe".to_owned(), scalar(&probe))]), Signal::Done))
    }

    /// Dependencies on the same thing share an input.
    fn input(&mut self, name: &str, file: Option<String>, keys: Vec<(String, String)>) -> usize {
        let suite = &mut self.reader.suite;
        *self.reader.inputs.entry((file, keys)).or_insert_with_key(|(file, keys)| {
            let input = suite.add(Kind::Input, Some(0), name, String::new());
            let node = &mut suite.nodes[input];
            (node.original, node.file, node.keys) = (node.name.clone(), file.clone(), keys.clone());
            input
        })
    }

    fn calendar(&mut self, element: &Element, condition: &Condition, negated: bool) -> Condition {
        let condition = if negated { opposite(condition) } else { condition.clone() };
        if condition.leaves().contains(&&Condition::HELD) {
            self.held(element, "no condition picks these cycles")
        } else {
            condition
        }
    }

    /// The answer for the cycles at this hour, if it is the same for each minute and on two far dates.
    fn same_for_all<T: PartialEq>(&self, answer: impl Fn(Time) -> Option<T>) -> Option<T> {
        let cycles = |slot| [20_000, 20_409].map(|day| Time::EPOCH + Span::DAY * day + Span::MINUTE * slot);
        let mut answers = self.reader.schedule.slots_at(self.hour).flat_map(cycles).map(answer);
        let first = answers.next()??;
        answers.all(|other| other.as_ref() == Some(&first)).then_some(first)
    }

    fn held(&mut self, element: &Element, why: &str) -> Condition {
        self.note(element, Fate::Omitted, &format!("{why}, so only an operator can meet this part"));
        Condition::HELD
    }

    fn note(&mut self, element: &Element, fate: Fate, message: &str) {
        self.reader.findings.note(self.owner, element.construct(), fate, message);
    }
}

/// How long after the cycle the time in a `<timedep>` or `<deadline>` is.
pub(super) fn offset_from_cycle(pieces: &[Piece], at: &Dependency) -> Option<Span> {
    at.same_for_all(|cycle| Some(instant(&text_at(pieces, cycle))? - cycle))
}

/// `parts` are negated already if the whole is.
fn some(element: &Element, parts: Vec<Condition>, negated: bool) -> Result<Condition, Flaw> {
    let threshold = element.attribute("threshold").map_or(Ok(1.0), |text| text.parse::<f64>());
    let threshold = threshold.ok().filter(|share| (0.0..=1.0).contains(share));
    let threshold = threshold.ok_or_else(|| element.flaw("a threshold is a number from 0 to 1"))?;
    Ok(match (0..=parts.len()).find(|&count| count as f64 / parts.len() as f64 >= threshold) {
        None => Condition::constant(negated),
        Some(count) => Condition::at_least(if negated { parts.len() + 1 - count } else { count }, parts),
    })
}

/// As one quoted word for a probe, which takes no placeholders.
fn shell_text(pieces: &[Piece]) -> String {
    let spell = |piece: &Piece| match piece {
        Piece::Text(text) => text.replace('\'', r"'\''"),
        Piece::Time(offset, format) => {
            format!(r#"'"$(date -u -d "$ISOTACH_CYCLE {:+} seconds" "+{format}")"'"#, offset.millis() / 1000)
        }
    };
    format!("'{}'", pieces.iter().map(spell).collect::<String>())
}

/// Of a condition on the calendar.
fn opposite(condition: &Condition) -> Condition {
    let others = |on: fn(u8) -> Wait, all: std::ops::RangeInclusive<u8>, but: u8| {
        Condition::any(all.filter(|&value| value != but).map(|value| Condition::Wait(on(value))))
    };
    match *condition {
        Condition::True => Condition::False,
        Condition::False => Condition::True,
        Condition::All(ref parts) => Condition::any(parts.iter().map(opposite)),
        Condition::Any(ref parts) => Condition::all(parts.iter().map(opposite)),
        Condition::Wait(Wait::From(first)) => Condition::Wait(Wait::Until(first - Span::MINUTE)),
        Condition::Wait(Wait::Until(last)) => Condition::Wait(Wait::From(last + Span::MINUTE)),
        Condition::Wait(Wait::OnWeekday(day)) => others(Wait::OnWeekday, 0..=6, day),
        Condition::Wait(Wait::OnMonth(month)) => others(Wait::OnMonth, 1..=12, month),
        Condition::Wait(Wait::OnDay(day)) => others(Wait::OnDay, 1..=31, day),
        _ => Condition::HELD,
    }
}

/// `gfs_tz_atmf006_nc` for `/com/gfs.@Y@m@d/gfs.t@Hz.atmf006.nc`.
fn input_name(pieces: &[Piece]) -> String {
    let text: String = pieces
        .iter()
        .filter_map(|piece| if let Piece::Text(text) = piece { Some(text.as_str()) } else { None })
        .collect();
    let name = plain_name(text.rsplit('/').find(|part| part.contains(char::is_alphabetic)).unwrap_or("file"));
    name.split(['_', '-']).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}
