//! What a repeat becomes: the workflow's cycles, or an `each`.

use isotach_workflow::{Span, Time, is_variable_name, quoted};

use super::Reader;
use super::attributes::exported;
use super::defs::Attribute;
use super::repeat::{Form, MOST_PASSES, Repeat};
use crate::findings::Fate;
use crate::suite::literal;

/// A workflow's cycles. With no `step` they are days.
#[derive(Clone, Copy, Default)]
pub(super) struct Cycles {
    pub first: Option<Time>,
    pub last: Option<Time>,
    step: Option<Span>,
}

impl Reader<'_> {
    pub fn repeat(&mut self, node: usize, attribute: &Attribute) -> Result<(), String> {
        let mut repeat = Repeat::parse(attribute)?;
        let workflow = self.suite.workflow_of(node);
        let around: Vec<&Form> = self
            .suite
            .upwards(node)
            .filter_map(|above| Some(&self.facts[above].repeat.as_ref()?.form))
            .collect();
        let passes = |form: &&Form| if let Form::Passes(passes) = form { passes.len() } else { 1 };
        let outer_passes: usize = around.iter().map(passes).product();
        if let Form::Cycles { first, last, step, .. } = repeat.form {
            let is_outermost =
                outer_passes == 1 && around.iter().all(|form| !matches!(form, Form::Cycles { .. }));
            let cycles = self.cycles.entry(workflow).or_default();
            if !is_outermost || !cycles.take_in(first, last, step) {
                repeat = repeat.into_passes();
            }
        }
        let is_named = is_variable_name(&repeat.variable);
        let mut note = |fate, message: &str| self.findings.note(node, attribute.construct, fate, message);
        match &repeat.form {
            Form::Cycles { format, .. } => {
                if node != workflow {
                    note(
                        Fate::Changed,
                        "these dates are the cycles of the whole workflow, in each of which the tasks outside run too",
                    );
                }
                let parts = [("", *format), ("_YYYY", "%Y"), ("_MM", "%-m"), ("_DD", "%-d"), ("_DOW", "%w")];
                let variable = |(suffix, format)| {
                    (exported(&format!("{}{suffix}", repeat.variable)), format!("{{cycle:{format}}}"))
                };
                self.suite.nodes[node].env.extend(parts.into_iter().filter(|_| is_named).map(variable));
            }
            Form::Passes(passes) if is_named && passes.len() == 1 => {
                self.suite.nodes[node].env.push((exported(&repeat.variable), literal(&passes[0].0)));
            }
            Form::Passes(passes)
                if is_named && node != workflow && passes.len() * outer_passes <= MOST_PASSES =>
            {
                self.each(node, &exported(&repeat.variable), passes);
            }
            _ => {
                note(
                    Fate::Omitted,
                    "this repeat is too long for `each`, or is the whole suite's, so an operator has to release it",
                );
                repeat.form = Form::TooLong;
            }
        }
        if let Some(variable) = Some(exported(&repeat.variable)).filter(|_| self.facts[node].param.is_none())
        {
            let env = &mut self.suite.nodes[node].env;
            // An `edit` of the same name comes first in ecFlow's search.
            if let Some(later) =
                env.iter().enumerate().filter(|(_, (name, _))| *name == variable).nth(1).map(|(at, _)| at)
            {
                env.remove(later);
            }
        }
        self.facts[node].repeat = Some(repeat);
        Ok(())
    }

    /// The parameter is the workflow's only one of its name, as namesakes would pair up.
    fn each(&mut self, node: usize, variable: &str, passes: &[(String, i64)]) {
        let range = Repeat::as_range(passes)
            .filter(|_| !matches!(variable, "cycle" | "task") && self.params.insert(variable.to_owned()));
        let (first, stride) = range.unwrap_or((0, 1));
        let mut param = variable.to_owned();
        if range.is_none() {
            let mut names = (1..)
                .map(|n| format!("{variable}_pass{}", if n > 1 { n.to_string() } else { String::new() }));
            param = names.find(|name| self.params.insert(name.clone())).unwrap_or_default();
            let values: Vec<String> = passes.iter().map(|(value, _)| quoted(value)).collect();
            let setup = format!("set -- {}; shift ${param}; export {variable}=\"$1\"", values.join(" "));
            self.suite.nodes[node].set("setup", crate::write::scalar(&setup));
        }
        let last = first + stride * (passes.len() as i64 - 1);
        let step = if stride > 1 { format!("/{stride}") } else { String::new() };
        self.suite.nodes[node].set("each", format!("{{{param}: {first}..{last}{step}}}"));
        self.facts[node].param = Some((param, first, stride));
    }
}

impl Cycles {
    /// Widens them to cover a repeat, if its dates are in step.
    fn take_in(&mut self, first: Option<Time>, last: Option<Time>, step: Span) -> bool {
        let Some(known) = self.step else {
            *self = Cycles { first, last, step: Some(step) };
            return true;
        };
        let fits =
            known == step && self.first.zip(first).is_none_or(|(a, b)| (a - b).millis() % step.millis() == 0);
        if fits {
            (self.first, self.last) = (self.first.min(first), self.last.zip(last).map(|(a, b)| a.max(b)));
        }
        fits
    }

    pub fn yaml(self) -> String {
        let ends = [("start", self.first), ("end", self.last)]
            .map(|(key, time)| time.map(|time| format!(", {key}: {}", time.compact())));
        format!(
            "{{every: {}{}}}",
            self.step.unwrap_or(Span::DAY),
            ends.into_iter().flatten().collect::<String>()
        )
    }
}
