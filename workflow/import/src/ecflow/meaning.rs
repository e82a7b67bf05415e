//! What a trigger or complete rule means here.
//!
//! ecFlow asks whether something is so at this moment; our conditions, once they hold, hold for good. Whatever can
//! stop being true (`== queued`, `not a:event`, a limit's level) is therefore held for an operator.

use isotach_workflow::{Span, Wait};

use super::Reader;
use super::expression::{Expression, Relation};
use super::repeat::{Form, date};
use crate::condition::{Condition, Reference, Signal};
use crate::findings::{Construct, Fate};
use crate::suite::{Kind, plain_name};

const STATES: [&str; 7] = ["complete", "active", "submitted", "aborted", "queued", "suspended", "unknown"];
const GENERATED: &str = "SUITE FAMILY FAMILY1 TASK DATE DAY DD DOW DOY MM MONTH TIME YYYY";

/// One side of a comparison.
#[derive(Clone)]
enum Value {
    Number(i64),
    /// From a variable, which a user or a script could have altered.
    Setting(i64),
    Event(usize, String),
    Meter {
        node: usize,
        name: String,
        least: i64,
        most: i64,
    },
    /// As HHMM.
    Clock,
    /// A part of the date: the condition for each of its values, and their range.
    Calendar(fn(u8) -> Wait, [u8; 2]),
    /// The repeat of this node, plus a number.
    Repeat(usize, i64),
    /// Something in a suite that is not here.
    Outside(String),
    Unknown(&'static str),
}

pub(super) struct Meaning<'m, 'r> {
    pub reader: &'m mut Reader<'r>,
    pub owner: usize,
    pub construct: Construct,
}

impl Meaning<'_, '_> {
    /// Fails where ecFlow would refuse the definition.
    pub fn trigger(&mut self, expression: &Expression) -> Result<Condition, String> {
        let Expression::All(parts) = expression else { return self.condition(expression, false) };
        let mut conditions = Vec::new();
        for part in parts {
            match self.closing_time(part)? {
                Some(expiry) => self.reader.suite.nodes[self.owner].set("expiry", expiry),
                None => conditions.push(self.condition(part, false)?),
            }
        }
        Ok(Condition::all(conditions))
    }

    /// The end of a window such as `:TIME >= 0035 and :TIME < 0110`.
    fn closing_time(&mut self, part: &Expression) -> Result<Option<Span>, String> {
        let Expression::Compare(sides, relation @ (Relation::LESS | Relation::AT_MOST)) = part else {
            return Ok(None);
        };
        let [clock @ Expression::Attribute(_, "TIME"), time] = &**sides else { return Ok(None) };
        let (Value::Clock, Value::Number(time @ 1..)) = (self.value(clock)?, self.value(time)?) else {
            return Ok(None);
        };
        Ok(Some(time_of_day(time.min(2400)) + Span::MINUTE * i64::from(*relation == Relation::AT_MOST)))
    }

    pub fn condition(&mut self, expression: &Expression, negated: bool) -> Result<Condition, String> {
        let turned = |relation: Relation| if negated { relation.negated() } else { relation };
        match expression {
            Expression::All(parts) | Expression::Any(parts) => {
                let each =
                    parts.iter().map(|part| self.condition(part, negated)).collect::<Result<Vec<_>, _>>()?;
                let is_all = matches!(expression, Expression::All(_)) != negated;
                Ok(if is_all { Condition::all(each) } else { Condition::any(each) })
            }
            Expression::Not(inner) => self.condition(inner, !negated),
            Expression::Compare(sides, relation) => match &**sides {
                [Expression::Word(path), Expression::Word(state)] if STATES.contains(state) => {
                    self.state(path, state, turned(*relation))
                }
                [Expression::Word(state), Expression::Word(path)] if STATES.contains(state) => {
                    self.state(path, state, turned(relation.mirrored()))
                }
                [left, right] => {
                    let (left, right) = (self.value(left)?, self.value(right)?);
                    Ok(self.compare(left, turned(*relation), right))
                }
            },
            Expression::Word(path) if path.parse::<i64>().is_err() => {
                self.state(path, "complete", turned(Relation::EQUAL))
            }
            _ => {
                let value = self.value(expression)?;
                Ok(self.compare(value, turned(Relation::UNEQUAL), Value::Number(0)))
            }
        }
    }

    fn state(&mut self, path: &str, state: &str, relation: Relation) -> Result<Condition, String> {
        let node = self.node(path, None)?;
        Ok(match (node, state, relation) {
            (None, "complete", Relation::EQUAL) => self.stand_in(path),
            (None, _, Relation::EQUAL) => self.stand_in(&format!("{path}:{state}")),
            (Some(node), _, Relation::EQUAL)
                if !self.reader.suite.has_tasks(node) && !self.reader.is_off(node) =>
            {
                self.stand_in(&if state == "complete" { path.to_owned() } else { format!("{path}:{state}") })
            }
            (Some(node), "complete", Relation::EQUAL) => self.reader.completion(node, self.owner),
            (Some(node), "unknown", _)
                if self.reader.defs.nodes[node].all("defstatus").any(|line| line.text == state) =>
            {
                self.held("a need cannot be on a state that only an operator ends")
            }
            // Nothing else is unknown once its suite has begun.
            (Some(_), "unknown", Relation::EQUAL | Relation::UNEQUAL) => {
                Condition::constant(relation == Relation::UNEQUAL)
            }
            (Some(node), _, Relation::EQUAL) if !self.reader.suite.has_tasks(node) => Condition::False,
            (Some(node), "aborted", Relation::EQUAL) => Condition::on(node, Signal::Failed),
            (Some(node), "active" | "submitted", Relation::EQUAL) => Condition::on(node, Signal::Started),
            _ => self.held("a need cannot be on a state that a task has yet to leave"),
        })
    }

    /// `None` if it is elsewhere, and ecFlow accepts that.
    fn node(&self, path: &str, attribute: Option<&str>) -> Result<Option<usize>, String> {
        match self.reader.defs.find(self.owner, path) {
            None if !self.is_excused(path, attribute) => {
                let owner = &self.reader.suite.nodes[self.owner].original;
                Err(format!("`{path}` names no node from {owner}, and no `extern` declares it"))
            }
            node => Ok(node),
        }
    }

    /// ecFlow checks no reference under `defstatus complete`.
    fn is_excused(&self, path: &str, attribute: Option<&str>) -> bool {
        let is_declared = |path: &str| {
            let externs = &self.reader.defs.externs;
            externs.contains(path)
                || attribute.is_some_and(|name| externs.contains(&format!("{path}:{name}")))
        };
        is_declared(path) || is_declared(&self.absolute(path)) || self.reader.is_off(self.owner)
    }

    fn absolute(&self, path: &str) -> String {
        let own = &self.reader.suite.nodes[self.owner].original;
        let mut parts: Vec<&str> =
            if path.starts_with('/') { Vec::new() } else { own.split('/').skip(1).collect() };
        parts.pop();
        for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
            if part == ".." { _ = parts.pop() } else { parts.push(part) }
        }
        format!("/{}", parts.join("/"))
    }

    /// An input whose file the other suite can make.
    fn stand_in(&mut self, path: &str) -> Condition {
        let original = self.absolute(path);
        let workflow = self.reader.suite.workflow_of(self.owner);
        let name = plain_name(&original[1..]);
        let input = *self.reader.stand_ins.entry((workflow, original.clone())).or_insert_with(|| {
            let suite = &mut self.reader.suite;
            let input = suite.add(Kind::Input, Some(workflow), &name, original.clone());
            suite.nodes[input].file = Some(format!("extern/{{cycle:%Y%m%d}}/{}", suite.nodes[input].name));
            suite.nodes[input].set("min_size", "0");
            input
        });
        self.note(
            Fate::Changed,
            format!("{original} has no task in this file, so an input's file stands for it"),
        );
        Condition::on(input, Signal::Done)
    }

    fn value(&mut self, expression: &Expression) -> Result<Value, String> {
        Ok(match expression {
            Expression::Word("set") => Value::Number(1),
            Expression::Word("clear") => Value::Number(0),
            Expression::Word(word) => match word.parse::<i32>() {
                Ok(number) => Value::Number(number.into()),
                Err(_) if date(word).is_ok() => Value::Unknown("a need cannot compare instants"),
                Err(_) => {
                    self.node(word, None).map(|_| Value::Unknown("a need cannot compare two states"))?
                }
            },
            Expression::Attribute("", name) => {
                let found = self.reader.suite.upwards(self.owner).find_map(|node| self.attribute(node, name));
                found.unwrap_or(Value::Unknown("it reads a variable that the definition does not set"))
            }
            Expression::Attribute(path, name) => {
                match self.node(path, Some(name))?.and_then(|node| self.attribute(node, name)) {
                    Some(value) => value,
                    None if self.is_excused(path, Some(name)) => Value::Outside(format!("{path}:{name}")),
                    None => {
                        return Err(format!(
                            "`{path}` has no event, meter, variable, repeat or limit called `{name}`"
                        ));
                    }
                }
            }
            Expression::Sum(first, terms) => {
                let first = self.value(first)?;
                terms.iter().try_fold(first, |sum, (operator, term)| {
                    self.value(term).map(|term| calculate(sum, *operator, term))
                })?
            }
            Expression::Not(inner) if let Value::Number(number) = self.value(inner)? => {
                Value::Number((number == 0).into())
            }
            Expression::Flag => Value::Unknown("a need cannot be on a flag"),
            _ => Value::Unknown("a need cannot calculate"),
        })
    }

    /// In ecFlow's order of search.
    fn attribute(&self, node: usize, name: &str) -> Option<Value> {
        let (source, facts) = (&self.reader.defs.nodes[node], &self.reader.facts[node]);
        let is_task = source.kind == Kind::Task;
        if let Some(event) = facts.events.iter().find(|event| event.aliases.iter().any(|alias| alias == name))
        {
            return Some(match (event.starts_set, is_task) {
                (true, _) => Value::Unknown("a need cannot be on an event that starts out set"),
                (_, true) => Value::Event(node, event.name.clone()),
                _ => Value::Unknown("only a task can set an event"),
            });
        }
        if let Some(meter) = facts.meters.iter().find(|meter| meter.original == name) {
            let value = Value::Meter { node, name: meter.name.clone(), least: meter.least, most: meter.most };
            return Some(if is_task { value } else { Value::Unknown("only a task can move a meter") });
        }
        if let Some(text) = source.variable(name) {
            return Some(Value::Setting(text.parse::<i32>().unwrap_or(0).into()));
        }
        let repeat =
            facts.repeat.as_ref().and_then(|repeat| Some((name.strip_prefix(&repeat.variable)?, repeat)));
        let is_own_cycle = |form: &Form| {
            matches!(form, Form::Cycles { .. }) && self.reader.suite.is_within(self.owner, node)
        };
        let part = match repeat.map(|(suffix, repeat)| (suffix, &repeat.form)) {
            Some(("", Form::Passes(passes))) if passes.len() == 1 => return Some(Value::Number(passes[0].1)),
            Some(("", _)) => return Some(Value::Repeat(node, 0)),
            Some((suffix @ ("_DOW" | "_DD" | "_MM"), form)) if is_own_cycle(form) => &suffix[1..],
            Some((suffix, _)) if suffix.starts_with('_') => {
                return Some(Value::Unknown("a need cannot read a part of a repeat's date"));
            }
            _ if source.kind == Kind::Workflow => name,
            _ => "",
        };
        let is_limit = || {
            source.all("limit").chain(source.all("queue")).any(|limit| limit.words().first() == Some(&name))
        };
        let is_generated = || {
            name.starts_with("ECF_")
                || GENERATED.split(' ').any(|known| {
                    known == name && (name == "TASK" || name.starts_with("FAMILY") || !part.is_empty())
                })
        };
        match part {
            "TIME" => Some(Value::Clock),
            "DOW" => Some(Value::Calendar(Wait::OnWeekday, [0, 6])),
            "DD" => Some(Value::Calendar(Wait::OnDay, [1, 31])),
            "MM" => Some(Value::Calendar(Wait::OnMonth, [1, 12])),
            _ if is_limit() => Some(Value::Unknown("a need cannot read how full a limit or queue is")),
            _ => is_generated().then_some(Value::Unknown("a need cannot read this generated variable")),
        }
    }

    fn compare(&mut self, left: Value, relation: Relation, right: Value) -> Condition {
        use Value::{Number, Setting};
        let holds = |a: i64, b: i64| relation.holds(a.cmp(&b));
        match (left, right) {
            (Value::Unknown(why), _) | (_, Value::Unknown(why)) => self.held(why),
            (Number(a), Number(b)) => Condition::constant(holds(a, b)),
            (Number(a) | Setting(a), Number(b) | Setting(b))
                if !holds(a, b) && self.construct.word == "trigger" =>
            {
                self.held("it waits for someone to alter a variable")
            }
            (Number(a) | Setting(a), Number(b) | Setting(b)) => {
                self.note(Fate::Changed, "a variable is taken at the value that the definition gives it");
                Condition::constant(holds(a, b))
            }
            (number @ (Number(_) | Setting(_)), other) => self.compare(other, relation.mirrored(), number),
            (Value::Event(node, name), Number(b)) => match (holds(0, b), holds(1, b)) {
                (false, true) => self.report(node, Signal::Event(name)),
                (true, false) => self.held("a need cannot be on an event that is not set yet"),
                (either, _) => Condition::constant(either),
            },
            (Value::Outside(path), Number(b)) if !holds(0, b) && holds(1, b) => self.stand_in(&path),
            (Value::Meter { node, name, least, most }, Number(b) | Setting(b)) => {
                let relation =
                    if relation == Relation::UNEQUAL && b == least { Relation::GREATER } else { relation };
                match self.threshold(relation, b) {
                    Some(value) if value <= least => Condition::True,
                    Some(value) if value > most => Condition::False,
                    Some(value) => self.report(node, Signal::Meter(name, value)),
                    None => self.held("a need cannot be on a meter that is still below a value"),
                }
            }
            (Value::Clock, Number(time) | Setting(time)) => match self.threshold(relation, time) {
                Some(time @ 0..2400) => {
                    self.reader.needs_cycles(self.owner);
                    Condition::Wait(Wait::AfterTimeOfDay(time_of_day(time)))
                }
                _ => self.held("a window of time can end only the whole of a trigger"),
            },
            (Value::Calendar(on, [first, last]), Number(b) | Setting(b)) => {
                self.reader.needs_cycles(self.owner);
                Condition::any((first..=last).filter(|&a| holds(a.into(), b)).map(|a| Condition::Wait(on(a))))
            }
            (Value::Repeat(node, plus), Number(b) | Setting(b)) => {
                self.repeat_reaches(node, plus, relation, b)
            }
            (Value::Repeat(left, a), Value::Repeat(right, b)) => {
                self.repeats_compare([left, right], b - a, relation)
            }
            _ => self.held("a need cannot make this comparison"),
        }
    }

    /// Behind a task that is switched off, ecFlow waits. Without `operator` we would skip, and call the cycle done.
    fn report(&mut self, node: usize, signal: Signal) -> Condition {
        let report = Condition::on(node, signal);
        if self.construct.word != "trigger" || !self.reader.is_off(node) || self.reader.is_off(self.owner) {
            return report;
        }
        self.note(
            Fate::Kept,
            "a task under `defstatus complete` reports nothing, so as in ecFlow this waits for an operator",
        );
        Condition::any([report, Condition::HELD])
    }

    /// The value from which a rising one satisfies the relation.
    fn threshold(&mut self, relation: Relation, value: i64) -> Option<i64> {
        if relation == Relation::EQUAL {
            self.note(Fate::Changed, "`==` on a value that rises is taken as `>=`");
        }
        matches!(relation, Relation::EQUAL | Relation::AT_LEAST | Relation::GREATER)
            .then(|| value + i64::from(relation == Relation::GREATER))
    }

    fn repeat_reaches(&mut self, node: usize, plus: i64, relation: Relation, value: i64) -> Condition {
        let is_own = self.reader.suite.is_within(self.owner, node);
        match self.reader.facts[node].repeat.clone().map(|repeat| repeat.form) {
            Some(Form::Cycles { .. }) if is_own && let Ok(day) = date(&value.to_string()) => {
                let day = day - Span::DAY * plus;
                let [before, on, after] = [-1, 0, 1].map(|order: i32| relation.holds(order.cmp(&0)));
                let from = Condition::Wait(Wait::From(day + Span::DAY * i64::from(!on)));
                let until = Condition::Wait(Wait::Until(day - Span::DAY * i64::from(!on)));
                match (before, after) {
                    (false, false) => Condition::all([from, until]),
                    _ => Condition::any(
                        [until, from]
                            .into_iter()
                            .zip([before, after])
                            .filter_map(|(side, counts)| counts.then_some(side)),
                    ),
                }
            }
            Some(Form::Passes(passes))
                if !is_own
                    && passes.is_sorted_by_key(|pass| pass.1)
                    && (plus == 0 || passes[0].1 < 1_000_000)
                    && let Some(value) = self.threshold(relation, value - plus) =>
            {
                match passes.iter().position(|pass| pass.1 >= value) {
                    None => Condition::False,
                    Some(0) => Condition::True,
                    Some(reached) => self.reader.pass_done(node, Some(reached - 1)),
                }
            }
            _ => self.held("a need cannot read this repeat's value"),
        }
    }

    /// `other:YMD > :YMD` says that the other family has finished this one's date.
    fn repeats_compare(&mut self, [left, right]: [usize; 2], days: i64, relation: Relation) -> Condition {
        let step = |node: usize| match self.reader.facts[node].repeat.as_ref()?.form {
            Form::Cycles { step, format: "%Y%m%d", .. } => Some(step),
            _ => None,
        };
        let Some(step) = step(left).filter(|&own| step(right) == Some(own)) else {
            return self.held("a need can compare only two repeats over the same dates");
        };
        let (other, days, relation) =
            match [left, right].map(|node| self.reader.suite.is_within(self.owner, node)) {
                [true, true] => return Condition::constant(relation.holds(0.cmp(&days))),
                [false, true] => (left, days, relation),
                [true, false] => (right, -days, relation.mirrored()),
                [false, false] => return self.held("it compares two repeats, and is in neither"),
            };
        let Some(reached) = self.threshold(relation, days).filter(|days| days.abs() < 3650) else {
            return self.held("a need cannot be on a repeat that is still behind a date");
        };
        let offset = step * (Span::DAY * (reached - 1)).millis().div_euclid(step.millis());
        self.reader.completion_with(other, |on| Reference { offset, ..on.clone() })
    }

    fn held(&mut self, why: &str) -> Condition {
        self.note(Fate::Omitted, format!("{why}, so an operator has to release it"));
        Condition::HELD
    }

    fn note(&mut self, fate: Fate, message: impl Into<String>) {
        self.reader.findings.note(self.owner, self.construct, fate, message);
    }
}

fn time_of_day(hhmm: i64) -> Span {
    Span::HOUR * (hhmm / 100) + Span::MINUTE * (hhmm % 100).min(60)
}

fn calculate(left: Value, operator: char, right: Value) -> Value {
    use Value::{Number, Setting};
    let result = |a: i64, b: i64| {
        let exact = match operator {
            '+' => Some(a + b),
            '-' => Some(a - b),
            '*' => Some(a * b),
            '/' => a.checked_div(b),
            _ => a.checked_rem(b),
        };
        exact.filter(|&number| i32::try_from(number).is_ok())
    };
    let value = match (left, right) {
        (Number(a), Number(b)) => result(a, b).map(Number),
        (Number(a) | Setting(a), Number(b) | Setting(b)) => result(a, b).map(Setting),
        (Value::Repeat(node, a), Number(b) | Setting(b)) if "+-".contains(operator) => {
            result(a, b).map(|plus| Value::Repeat(node, plus))
        }
        _ => None,
    };
    value.unwrap_or(Value::Unknown("a need cannot calculate"))
}
