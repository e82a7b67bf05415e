//! Puts a gate back into the words of a workflow file.

use super::{Choice, Fact, Gate, GateIx, Graph, InputSignal, Outside, STATES, Signal, Wanted};
use crate::Span;
use crate::needs::Quorum;

/// A longer list of conditions is cut short.
const MOST_PARTS: usize = 8;

impl Graph {
    /// The condition as a user writes it: `forecast.step >= 6`, `background[-6h]`, `28 of member`.
    pub fn describe(&self, gate: GateIx) -> String {
        match (&self[gate], self.subjects.get(&gate)) {
            (Gate::Fact(fact), _) => self.describe_fact(*fact),
            (Gate::Wait(wait), _) => wait.to_string(),
            (Gate::Outside(outside), _) => describe_outside(&self[*outside]),
            (Gate::Patient { quorum, .. }, _) => {
                self.describe(*quorum).trim_start_matches("first ").to_owned()
            }
            (Gate::AtLeast { count, of }, Some(subject)) if *count as usize == of.len() => {
                subject.to_string()
            }
            (Gate::AtLeast { count, .. }, Some(subject)) => format!("first {count} of {subject}"),
            (Gate::AtLeast { of, .. }, None) if of.is_empty() => {
                "the failure of something not in this cycle".into()
            }
            (Gate::AtLeast { count, of }, None) => {
                let mut parts: Vec<String> =
                    of.iter().take(MOST_PARTS).map(|&part| self.describe_part(part)).collect();
                if of.len() > MOST_PARTS {
                    parts.push(format!("{} more", of.len() - MOST_PARTS));
                }
                match *count as usize {
                    1 => parts.join(" or "),
                    count if count == of.len() => parts.join(" and "),
                    count => format!("first {count} of ({})", parts.join(", ")),
                }
            }
        }
    }

    fn describe_part(&self, gate: GateIx) -> String {
        let is_joined = matches!(self[gate], Gate::AtLeast { .. }) && !self.subjects.contains_key(&gate);
        if is_joined { format!("({})", self.describe(gate)) } else { self.describe(gate) }
    }

    fn describe_fact(&self, fact: Fact) -> String {
        match fact {
            Fact::Input(input, InputSignal::Settled) => self.input_name(input),
            Fact::Input(input, InputSignal::Arrived) => self.input_name(input) + ".arrived",
            Fact::Input(input, InputSignal::Missing) => self.input_name(input) + ".missing",
            Fact::Task(task, signal) => {
                let (name, template) = (self.task_name(task), self.template(task));
                match signal {
                    Signal::Succeeded => name,
                    Signal::Event(event) => format!("{name}.{}", template.events[event as usize]),
                    Signal::Meter { meter, at_least } => {
                        format!("{name}.{} >= {at_least}", template.meters[meter as usize].name)
                    }
                    _ => STATES
                        .iter()
                        .filter(|(_, state)| *state == signal)
                        .map(|(word, _)| format!("{name}.{word}"))
                        .collect(),
                }
            }
        }
    }
}

fn describe_outside(outside: &Outside) -> String {
    let Outside { workflow, offset, name, query, .. } = outside;
    let quorum = match outside.quorum {
        None => String::new(),
        Some(Quorum::Any) => "any of ".into(),
        Some(Quorum::Patient(count)) => format!("{count} of "),
        Some(Quorum::First(count)) => format!("first {count} of "),
    };
    let workflow = if outside.foreign.is_some() { format!("{workflow}:") } else { String::new() };
    let mut selectors = Vec::new();
    if outside.at_or_before || *offset != Span::ZERO {
        let latest = if outside.at_or_before { "<=" } else { "" };
        selectors.push(format!("{latest}{}{offset}", if *offset > Span::ZERO { "+" } else { "" }));
    }
    // Whether another workflow's task shares a parameter is not known here.
    for pin in query.pins.iter().filter(|pin| pin.written || outside.foreign.is_none()) {
        selectors.push(match &pin.choice {
            Choice::Exactly(value) | Choice::Partner(value) => format!("{}={value}", pin.param),
            Choice::Within(run) if run.stride == 1 => format!("{}={}..{}", pin.param, run.first, run.last),
            Choice::Within(run) => format!("{}={}..{}/{}", pin.param, run.first, run.last, run.stride),
        });
    }
    let selectors = if selectors.is_empty() { String::new() } else { format!("[{}]", selectors.join(", ")) };
    let signal = match &query.wanted {
        Wanted::Done => String::new(),
        Wanted::Named(word) => format!(".{word}"),
        Wanted::Meter(meter, at_least) => format!(".{meter} >= {at_least}"),
    };
    format!("{quorum}{workflow}{name}{selectors}{signal}")
}
