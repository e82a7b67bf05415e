//! The tasks and inputs of the cycles at one hour, expanded but not yet joined by their needs.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::outline::{Entry, Kind, Outline};
use super::settings::{LONGEST_ARGUMENT, Settings, pairs_at};
use super::spread::{Offsets, Spread};
use super::{MOST_TASKS, fallback, slips, sources, values};
use crate::each::Params;
use crate::graph::{Command, Group, Target};
use crate::problem::Problem;
use crate::suggest::choices;
use crate::yaml::Node;
use crate::{
    Graph, Input, InputTemplate, InputTemplateIx, Limit, LimitIx, Problems, Task, Template, TemplateIx, Terms,
};

pub(super) struct Layout<'d> {
    /// Without gates.
    pub graph: Graph,
    /// For each entry of the outline.
    pub clauses: Vec<Clauses<'d>>,
    pub group_params: Vec<Params>,
}

/// Where the later stages find what they need of an entry.
#[derive(Clone, Copy, Default)]
pub(super) struct Clauses<'d> {
    pub needs: Option<Node<'d>>,
    pub skip_if: Option<Node<'d>>,
    pub deadline: Option<Node<'d>>,
    pub fallback: Option<Node<'d>>,
    pub is_shaky: bool,
}

struct Builder<'d, 'b> {
    outline: &'b Outline<'d>,
    hour: u8,
    cold_start: bool,
    layout: Layout<'d>,
    limits: FxHashMap<Arc<str>, LimitIx>,
    terms: FxHashSet<Arc<Terms>>,
    /// With the template of each one's task.
    fallbacks: Vec<(TemplateIx, Template)>,
    problems: &'b mut Problems,
}

impl<'d> Layout<'d> {
    /// `None` if the cycle is past the limit on size.
    pub fn new(
        outline: &Outline<'d>,
        hour: u8,
        cold_start: bool,
        problems: &mut Problems,
    ) -> Option<Layout<'d>> {
        let entries = outline.entries.len();
        let graph = Graph {
            templates: Vec::with_capacity(entries),
            tasks: Vec::with_capacity(entries),
            names: outline.names.clone(),
            targets: vec![Target::Absent; entries],
            ..Graph::default()
        };
        let layout = Layout { graph, clauses: vec![Clauses::default(); entries], group_params: Vec::new() };
        let mut builder = Builder {
            outline,
            hour,
            cold_start,
            layout,
            limits: FxHashMap::default(),
            terms: FxHashSet::default(),
            fallbacks: Vec::new(),
            problems,
        };
        let built = builder.group(0, &Settings::default());
        builder.add_fallbacks();
        builder.problems.take(built).map(|_| builder.layout)
    }
}

impl<'d> Builder<'d, '_> {
    /// Lays out a group and all that is in it. Returns the first entry after those, or an error that ends the load.
    fn group(&mut self, index: usize, outer: &Settings<'d>) -> Result<usize, Problem> {
        let settings = self.settings(index, outer);
        let graph = &mut self.layout.graph;
        let (group, first) = (graph.groups.len(), graph.templates.len() as u32);
        graph.groups.push(Group { templates: first..first, instances: settings.context.params.count() });
        graph.targets[index] = Target::Group(group as u32);
        self.layout.group_params.push(settings.context.params.clone());

        let mut next = index + 1;
        while let Some(entry) = self.outline.entries.get(next).filter(|entry| entry.group as usize >= index) {
            // All that an absent group holds is absent too.
            let is_present = entry.hours.contains(self.hour) && (self.cold_start || !entry.only_first);
            match entry.kind {
                Kind::Group if is_present => next = self.group(next, &settings)? - 1,
                Kind::Task if is_present => self.task(next, &settings)?,
                Kind::Input if is_present => self.input(next)?,
                _ => {}
            }
            next += 1;
        }
        self.layout.graph.groups[group].templates.end = self.layout.graph.templates.len() as u32;
        Ok(next)
    }

    fn settings(&mut self, index: usize, outer: &Settings<'d>) -> Settings<'d> {
        let entry = &self.outline.entries[index];
        let mut settings = outer.inner();
        settings.is_shaky |= entry.is_shaky;
        for (key, value) in
            self.outline.included.get(&(index as u32)).into_iter().flatten().flat_map(|file| file.pairs())
        {
            settings.apply(key.key(), value, self.problems);
        }
        let mut clauses = Clauses::default();
        for (key, value) in pairs_at(entry.body, self.hour) {
            match key.key() {
                "needs" => clauses.needs = Some(value),
                // The workflow's own is the whole cycle's.
                "expiry" if index == 0 => {}
                "skip_if" => clauses.skip_if = Some(value),
                "fallback" if entry.kind == Kind::Task => clauses.fallback = Some(value),
                "fallback" if index > 0 => self.problems.push(
                    key.error("a group cannot have a fallback")
                        .hint("give one to each task that has a cheaper way"),
                ),
                "limit" => self.join_limits(entry, value, &mut settings.limits),
                key => settings.apply(key, value, self.problems),
            }
        }
        let deadline = settings.deadline.map(|deadline| deadline.node);
        self.layout.clauses[index] = Clauses { deadline, is_shaky: settings.is_shaky, ..clauses };
        settings
    }

    fn join_limits(&mut self, entry: &Entry, node: Node, joined: &mut Vec<LimitIx>) {
        for item in node.items() {
            let Some(limit) = self.problems.take(limit(self.outline, entry, item)) else { continue };
            let limits = &mut self.layout.graph.limits;
            let index = *self.limits.entry(limit.name.clone()).or_insert_with(|| {
                limits.push(limit);
                LimitIx(limits.len() as u32 - 1)
            });
            if !joined.contains(&index) {
                joined.push(index);
            }
        }
    }

    fn task(&mut self, index: usize, outer: &Settings<'d>) -> Result<(), Problem> {
        let entry = &self.outline.entries[index];
        let settings = self.settings(index, outer);
        let params = &settings.context.params;
        self.make_room(entry, params)?;
        if !settings.is_shaky {
            check_task(entry, &settings, self.problems);
        }
        let deadlines = self.offsets(settings.deadline, params, settings.innermost, settings.is_shaky);
        let graph = &mut self.layout.graph;
        let (template, first) = (TemplateIx(graph.templates.len() as u32), graph.tasks.len() as u32);
        let task = |instance| Task {
            template,
            needs: None,
            skip_if: None,
            deadline: deadlines.of(instance),
            fallback_needs: None,
        };
        graph.tasks.extend((0..params.count()).map(task));
        graph.targets[index] = Target::Task(template);
        let varies = entry.body.get("by_hour").is_some();
        let written = self.layout.clauses[index].fallback;
        if let Some(own) = written.and_then(|node| fallback::settings(node, &settings, varies, self.problems))
        {
            if !own.is_shaky {
                check_task(entry, &own, self.problems);
            }
            let fallback = self.template(entry, own, first..first, true);
            self.fallbacks.push((template, fallback));
        }
        let own = self.template(entry, settings, first..self.layout.graph.tasks.len() as u32, false);
        self.layout.graph.templates.push(own);
        Ok(())
    }

    fn template(
        &mut self,
        entry: &Entry,
        settings: Settings,
        tasks: Range<u32>,
        is_fallback: bool,
    ) -> Template {
        let terms = Terms {
            request: settings.request,
            grace: settings.grace(),
            counts: settings.counts,
            pool: settings.pool,
            runtime: settings.runtime,
            time_limit: settings.time_limit,
            expiry: settings.expiry,
            retries: settings.retries,
            events: settings.events,
            meters: settings.meters,
            limits: settings.limits,
            fallback: None,
            is_fallback,
            context: settings.context,
        };
        // Neighbours often have the same terms, and run one script, which tells them apart by name.
        let before = self.layout.graph.templates.last();
        let known = before.map(|it| &it.terms).filter(|it| ***it == terms).or_else(|| self.terms.get(&terms));
        let terms = known.cloned().unwrap_or_else(|| {
            let terms = Arc::new(terms);
            self.terms.insert(terms.clone());
            terms
        });
        let command = settings.command.unwrap_or_default();
        let same = before.filter(|before| before.command == command);
        let command = same.map_or(command, |before| before.command.clone());
        Template { name: entry.name.clone(), tasks, command, terms }
    }

    /// They go last, so that a group's templates lie together.
    fn add_fallbacks(&mut self) {
        let templates = &mut self.layout.graph.templates;
        for (task, fallback) in self.fallbacks.drain(..) {
            let index = TemplateIx(templates.len() as u32);
            Arc::make_mut(&mut templates[task.index()].terms).fallback = Some(index);
            templates.push(fallback);
        }
    }

    fn input(&mut self, index: usize) -> Result<(), Problem> {
        let entry = &self.outline.entries[index];
        let hour = self.hour;
        let get = |wanted: &str| {
            pairs_at(entry.body, hour).find(|(key, _)| key.key() == wanted).map(|(_, value)| value)
        };
        let (mut params, errors_before) = (Params::default(), self.problems.errors_met());
        if let Some(each) = get("each") {
            values::each(each, &mut params, self.problems);
        }
        let is_shaky = entry.is_shaky || self.problems.errors_met() > errors_before;
        self.layout.clauses[index].is_shaky = is_shaky;
        self.make_room(entry, &params)?;

        let [expected, cutoff] = ["expected", "cutoff"].map(|key| {
            let spread = get(key).and_then(|node| Spread::read(node, self.problems));
            self.offsets(spread, &params, 0, is_shaky)
        });
        let problems = &mut *self.problems;
        let has_cutoff = get("cutoff").is_some();
        let sources = sources::Reader { name: &entry.name, params: &params, is_shaky, has_cutoff, problems }
            .sources(entry.key, &get);
        let proceed =
            get("on_cutoff").and_then(|node| problems.take(node.word(&[("proceed", true), ("fail", false)])));
        match (get("cutoff"), get("on_cutoff")) {
            (None, Some(node)) => {
                problems.push(node.error("without a `cutoff` this input is waited for").warning())
            }
            (Some(node), _)
                if (0..params.count()).any(|n| cutoff.of(n).is_some() && cutoff.of(n) < expected.of(n)) =>
            {
                problems.push(node.error("this cut-off comes before the input is expected").warning());
            }
            _ => {}
        }

        let graph = &mut self.layout.graph;
        let (template, first) =
            (InputTemplateIx(graph.input_templates.len() as u32), graph.inputs.len() as u32);
        graph.inputs.extend((0..params.count()).map(|n| Input {
            template,
            expected: expected.of(n),
            cutoff: cutoff.of(n),
        }));
        graph.targets[index] = Target::Input(template);
        graph.input_templates.push(InputTemplate {
            name: entry.name.clone(),
            inputs: first..graph.inputs.len() as u32,
            proceed_on_cutoff: proceed.unwrap_or(false),
            params,
            sources,
        });
        Ok(())
    }

    fn offsets<'p>(
        &mut self,
        spread: Option<Spread>,
        params: &'p Params,
        innermost: usize,
        is_shaky: bool,
    ) -> Offsets<'p> {
        let offsets = spread
            .filter(|_| !is_shaky)
            .and_then(|spread| self.problems.take(spread.over(params, innermost)));
        offsets.unwrap_or(Offsets::Same(None))
    }

    fn make_room(&self, entry: &Entry, params: &Params) -> Result<(), Problem> {
        let graph = &self.layout.graph;
        if graph.tasks.len() + graph.inputs.len() + params.count() as usize > MOST_TASKS as usize {
            return Err(entry
                .key
                .error(format!("with this a cycle passes the limit of {MOST_TASKS} tasks and inputs")));
        }
        Ok(())
    }
}

/// A number is the entry's own limit; a name is one from `limits`.
fn limit(outline: &Outline, entry: &Entry, node: Node) -> Result<Limit, Problem> {
    let text = node.text()?;
    match outline.limits.get(text) {
        Some(&at_once) => Ok(Limit { name: text.into(), at_once }),
        None if text.parse::<f64>().is_err() => {
            let help = choices(text, outline.limits.keys().copied());
            let help =
                help.unwrap_or_else(|| format!("declare it at the top of the file: `limits: {{{text}: 2}}`"));
            Err(node.error(format!("there is no limit called `{text}`")).help(help))
        }
        None if outline.limits.contains_key(&*entry.name) => Err(node
            .error(format!("`limits` already has one called `{}`", entry.name))
            .hint("name it here, or rename it")),
        None => Ok(Limit { name: entry.name.clone(), at_once: node.number(1, u32::MAX)? }),
    }
}

fn check_task(entry: &Entry, settings: &Settings, problems: &mut Problems) {
    let name = &entry.name;
    let setup_len: usize = settings.context.setup.iter().map(|setup| setup.lines.len() + 1).sum();
    match &settings.command {
        None => {
            let help = "give it a script, like `run: ./forecast`, or `tasks:` to make it a group";
            problems.push(entry.key.error(format!("the task `{name}` has no `run`")).hint(help));
        }
        Some(Command::Script(script)) if setup_len + script.len() > LONGEST_ARGUMENT => {
            let problem = entry.key.error("`setup` and `run` together hold at most 127 KiB");
            problems.push(problem.hint("put the script in a file, and run that"));
        }
        Some(Command::Script(script))
            if script.contains('{')
                && settings.context.shell.as_ref().is_none_or(|shell| shell[0] == "bash") =>
        {
            let slip = entry.body.get("run").and_then(|run| slips::in_script(run, &settings.context.params));
            slip.into_iter().for_each(|slip| problems.push(slip));
        }
        Some(_) => {}
    }
    for (_, node, pattern) in &settings.open_patterns {
        problems.take(values::check_pattern(*node, pattern, name, &settings.context.params));
    }
    if let (Some(runtime), Some(limit)) = (settings.runtime, settings.time_limit)
        && limit < runtime
    {
        let node = entry.body.get("time_limit").unwrap_or(entry.key);
        problems.push(
            node.error(format!("`{name}` usually runs for {runtime}, but is stopped after {limit}"))
                .warning(),
        );
    }
}
