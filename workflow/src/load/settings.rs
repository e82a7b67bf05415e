//! A task's settings, as they build up from the workflow through its groups to its own `by_hour`.

use std::sync::Arc;

use super::spread::Spread;
use super::values;
use crate::graph::{Command, Context, Setup};
use crate::pattern::Pattern;
use crate::problem::Problem;
use crate::yaml::Node;
use crate::{Counts, LimitIx, Meter, Problems, Request, Span};

const DEFAULT_GRACE: Span = Span::from_secs(30);
/// Linux passes a program no single argument or variable longer than 128 KiB.
pub(super) const LONGEST_ARGUMENT: usize = 127 << 10;

#[derive(Clone, Default)]
pub(super) struct Settings<'d> {
    pub command: Option<Command>,
    pub request: Request,
    pub counts: Counts,
    pub pool: Option<Arc<str>>,
    pub runtime: Option<Span>,
    pub time_limit: Option<Span>,
    pub expiry: Option<Span>,
    grace: Option<Span>,
    pub retries: u32,
    pub deadline: Option<Spread<'d>>,
    pub events: Vec<Arc<str>>,
    pub meters: Vec<Meter>,
    pub limits: Vec<LimitIx>,
    pub context: Arc<Context>,
    /// How many setups come from the levels around this one.
    outer_setups: usize,
    /// Where the parameters of the nearest `each` begin.
    pub innermost: usize,
    /// The patterns in force that use parameters, by variable; `workdir` has the empty name.
    pub open_patterns: Vec<(&'d str, Node<'d>, Arc<Pattern>)>,
    /// Whether an error has left out a parameter, event or meter that others may refer to.
    pub is_shaky: bool,
}

/// The keys of `body`, with those that its `by_hour` overrides at `hour` replaced. `env` adds to `env`.
pub(super) fn pairs_at<'d>(body: Node<'d>, hour: u8) -> impl Iterator<Item = (Node<'d>, Node<'d>)> {
    let applies = |&(hours, _): &(Node, Node)| values::hours(hours).is_ok_and(|hours| hours.contains(hour));
    let overrides =
        body.get("by_hour").and_then(|by_hour| by_hour.pairs().find(applies)).map(|(_, keys)| keys);
    let stands =
        move |key: &str| overrides.is_none_or(|overrides| key == "env" || overrides.get(key).is_none());
    body.pairs().filter(move |(key, _)| stands(key.key())).chain(overrides.into_iter().flat_map(Node::pairs))
}

impl<'d> Settings<'d> {
    /// What a member or a fallback starts from.
    pub fn inner(&self) -> Settings<'d> {
        Settings { outer_setups: self.context.setup.len(), ..self.clone() }
    }

    pub fn grace(&self) -> Span {
        self.grace.unwrap_or(DEFAULT_GRACE)
    }

    /// Passes over keys that are not settings.
    pub fn apply(&mut self, key: &str, value: Node<'d>, problems: &mut Problems) {
        let errors_before = problems.errors_met();
        let applied = self.try_apply(key, value, problems);
        problems.take(applied);
        self.is_shaky |= problems.errors_met() > errors_before && matches!(key, "each" | "events" | "meters");
    }

    fn try_apply(&mut self, key: &str, value: Node<'d>, problems: &mut Problems) -> Result<(), Problem> {
        match key {
            // After an error there is still a command, so that it is not also reported as missing.
            "run" => self.command = Some(problems.take(values::command(value)).unwrap_or_default()),
            "runtime" => self.runtime = Some(values::length(value)?),
            "time_limit" => self.time_limit = Some(values::positive_span(value)?),
            "expiry" => self.expiry = Some(values::positive_span(value)?),
            "grace" => self.grace = Some(values::length(value)?),
            "retries" => self.retries = value.number(0, 1_000_000)?,
            "backoff" => self.context().backoff = values::backoff(value, problems)?,
            "deadline" => self.deadline = Spread::read(value, problems),
            "events" => self.events = values::events(value)?,
            "meters" => self.meters = values::meters(value)?,
            "resources" => {
                let (request, pool) = values::resources(value, problems);
                if let Some(asked) = request {
                    (self.request, self.counts) = asked;
                }
                self.pool = pool.or(self.pool.take());
            }
            "each" if !value.is_empty() => {
                self.innermost = self.context.params.0.len();
                values::each(value, &mut self.context().params, problems);
            }
            "setup" => {
                for lines in value.items() {
                    let setup = Setup { lines: lines.any_text()?.into(), shell: self.context.shell.clone() };
                    self.context().setup.push(setup);
                }
            }
            "shell" if value.as_text() == Some("login") => self.set_shell(vec!["bash".into(), "-l".into()]),
            "shell" => self.set_shell(values::words(value)?),
            "sbatch" => self.context().directives.extend(values::directives(value)?),
            "workdir" => {
                super::slips::in_path(value).into_iter().for_each(|slip| problems.push(slip));
                self.context().workdir = Some(Arc::new(self.pattern("", value, value.text()?)?));
            }
            "env" => {
                let variables = value.mapping("env: {OMP_NUM_THREADS: 4}")?.pairs();
                let layer =
                    variables.filter_map(|(name, value)| problems.take(self.variable(name, value))).collect();
                self.context().env.push(layer);
            }
            _ => {}
        }
        Ok(())
    }

    /// A `setup` at this level is written for it, even if it comes first.
    fn set_shell(&mut self, words: Vec<String>) {
        let (outer, shell) = (self.outer_setups, Some(Arc::new(words)));
        self.context().setup[outer..].iter_mut().for_each(|setup| setup.shell.clone_from(&shell));
        self.context().shell = shell;
    }

    fn context(&mut self) -> &mut Context {
        Arc::make_mut(&mut self.context)
    }

    fn variable(&mut self, name: Node<'d>, value: Node<'d>) -> Result<(String, Pattern), Problem> {
        let (name, text) = (values::variable_name(name)?, value.any_text()?);
        if text.len() > LONGEST_ARGUMENT {
            return Err(value.error("a variable holds at most 127 KiB").hint("put the text in a file"));
        }
        Ok((name.to_owned(), self.pattern(name, value, text)?))
    }

    fn pattern(&mut self, name: &'d str, node: Node<'d>, text: &str) -> Result<Pattern, Problem> {
        let pattern = values::pattern(node, text)?;
        self.open_patterns.retain(|&(overridden, ..)| overridden != name);
        if !pattern.params().is_empty() {
            self.open_patterns.push((name, node, Arc::new(pattern.clone())));
        }
        Ok(pattern)
    }
}
