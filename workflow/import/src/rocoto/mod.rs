//! Rocoto workflows. Metatasks are multiplied out, since their tasks' names are global, and folded again on writing.

mod cycles;
mod dependency;
mod element;
mod entities;
mod shape;
mod task;

use std::collections::BTreeMap;
use std::ops::Range;

use isotach_workflow::source::Source;
use isotach_workflow::{Problem, Span};
use rustc_hash::FxHashMap;

use self::cycles::{Definition, Schedule};
use self::element::{Element, Flaw};
use self::entities::Flat;
use crate::condition::Condition;
use crate::findings::{Construct, Fate, Findings};
use crate::folders::Folders;
use crate::overlay::Overlay;
use crate::suite::{DEEPEST, Kind, MOST_TASKS, Suite, plain_name};

/// An input's path and further keys.
type InputKey = (Option<String>, Vec<(String, String)>);

struct Task<'x> {
    element: Element<'x>,
    groups: Option<Vec<String>>,
    /// At which it is in some cycle.
    hours: Vec<u8>,
    limits: Vec<String>,
    /// The tasks that come just before it in serial metatasks.
    follows: Vec<Range<usize>>,
}

/// What the metatasks around an element mean for it.
#[derive(Clone, Default)]
struct Scope {
    metatasks: Vec<String>,
    limits: Vec<String>,
    follows: Vec<Range<usize>>,
}

/// The suite's node 0 is the workflow, and `tasks` follow it.
struct Reader<'r> {
    suite: Suite,
    findings: &'r mut Findings,
    schedule: Schedule,
    tasks: Vec<Task<'r>>,
    by_name: FxHashMap<String, usize>,
    metatasks: FxHashMap<String, Vec<usize>>,
    inputs: FxHashMap<InputKey, usize>,
    limits: BTreeMap<String, u64>,
    node_cores: u64,
}

pub(crate) fn read(
    source: &Source,
    folders: &Folders,
    overlay: &Overlay,
    findings: &mut Findings,
) -> Result<Suite, Problem> {
    let flat = Flat::new(&source.text, folders, findings)?;
    let document = roxmltree::Document::parse(&flat.text).map_err(|error| {
        let is_cut_short =
            matches!(error, roxmltree::Error::UnclosedRootNode | roxmltree::Error::UnexpectedEndOfStream);
        let lines =
            if is_cut_short { flat.text.trim_end().lines().count() } else { error.pos().row as usize };
        let byte = flat.text.split_inclusive('\n').take(lines.saturating_sub(1)).map(str::len).sum();
        let cause = error.to_string().replace(&format!(" at {}", error.pos()), "");
        findings.error(flat.origin(byte), format!("this is not well-formed XML: {cause}"))
    })?;
    let root = Element { node: document.root_element(), flat: &flat, variables: [].into() };
    let name = source.path.file_stem().unwrap_or_default().to_string_lossy();
    Reader::read(&root, &name, overlay, findings).map_err(|(at, message)| findings.error(at, message))
}

impl<'r> Reader<'r> {
    fn read(
        root: &Element<'r>,
        name: &str,
        overlay: &Overlay,
        findings: &'r mut Findings,
    ) -> Result<Suite, Flaw> {
        if root.tag() != "workflow" {
            return Err(root.flaw("expected Rocoto's <workflow>"));
        }
        if let Some(node) = root
            .node
            .descendants()
            .find(|node| node.is_element() && node.ancestors().nth(2 * DEEPEST).is_some())
        {
            return Err(
                Element { node, ..root.clone() }.flaw(format!("elements nest at most {} deep", 2 * DEEPEST))
            );
        }
        root.child("cycledef")?;
        shape::check(root)?;
        let definitions =
            root.children().filter(|child| child.tag() == "cycledef").map(|child| Definition::read(&child));
        let mut reader = Reader {
            suite: Suite::default(),
            findings,
            schedule: Schedule::new(definitions.collect::<Result<Vec<_>, _>>()?.concat()),
            tasks: Vec::new(),
            by_name: FxHashMap::default(),
            metatasks: FxHashMap::default(),
            inputs: FxHashMap::default(),
            limits: BTreeMap::new(),
            node_cores: overlay.node_cores(),
        };
        reader.suite.add(Kind::Workflow, None, name, name.to_owned());
        let scope = reader.workflow(root)?;
        root.children().try_for_each(|child| reader.member(&child, &scope))?;
        if reader.tasks.is_empty() {
            return Err(root.flaw("this workflow has no tasks"));
        }
        (1..=reader.tasks.len()).try_for_each(|node| reader.task(node))?;
        if !reader.limits.is_empty() {
            let limits: Vec<String> =
                reader.limits.iter().map(|(name, at_once)| format!("{name}: {at_once}")).collect();
            reader.suite.nodes[0].set("limits", format!("{{{}}}", limits.join(", ")));
        }
        reader.suite.hoist_env(0);
        Ok(reader.suite)
    }

    fn workflow(&mut self, root: &Element) -> Result<Scope, Flaw> {
        self.findings.count(root.construct());
        let workflow = &mut self.suite.nodes[0];
        workflow.set("cycles", self.schedule.yaml());
        workflow.set("max_active", root.count("cyclethrottle")?.unwrap_or(1).max(1));
        let is_retrospective = root.attribute("realtime").is_some_and(|word| word.starts_with(['f', 'F']));
        match root.span("cyclelifespan")?.filter(|&lifespan| lifespan > Span::ZERO) {
            Some(_) if is_retrospective => self.findings.note(
                0,
                root.construct(),
                Fate::Changed,
                "`cyclelifespan` is left out: an expiry counts from the cycle's time, and would drop past cycles",
            ),
            Some(lifespan) => workflow.set("expiry", lifespan),
            None => {}
        }
        if root.attribute("corethrottle").is_some() {
            self.findings.note(
                0,
                root.construct(),
                Fate::Changed,
                "there is no `corethrottle`: limits count tasks",
            );
        }
        let limit = root.count("taskthrottle")?.map(|at_once| self.limit("taskthrottle", at_once));
        Ok(Scope { limits: limit.into_iter().collect(), ..Scope::default() })
    }

    fn limit(&mut self, name: &str, at_once: u64) -> String {
        // A limit that is all digits would be read as a size.
        let name = if name.starts_with(char::is_alphabetic) {
            plain_name(name)
        } else {
            plain_name(&format!("m{name}"))
        };
        self.limits.insert(name.clone(), at_once.max(1));
        name
    }

    fn member(&mut self, element: &Element<'r>, scope: &Scope) -> Result<(), Flaw> {
        let construct = element.construct();
        self.findings.count(construct);
        match element.tag() {
            "task" => self.add_task(element, scope, construct)?,
            "metatask" => self.metatask(element, scope)?,
            "cycledef" if element.span("activation_offset")?.is_some_and(|offset| offset != Span::ZERO) => {
                self.findings.note(
                    0,
                    construct,
                    Fate::Changed,
                    "there is no `activation_offset`: a cycle opens at its own time",
                );
            }
            "cycledef" => {}
            "log" => self.findings.note(0, construct, Fate::Omitted, "Isotach keeps its own log"),
            tag => return Err(element.flaw(format!("<{tag}> cannot stand here"))),
        }
        Ok(())
    }

    fn metatask(&mut self, element: &Element<'r>, outer: &Scope) -> Result<(), Flaw> {
        let mut lists = Vec::new();
        for var in element.children().filter(|child| child.tag() == "var") {
            self.findings.count(var.construct());
            let values: Vec<String> = var.text().split_whitespace().map(str::to_owned).collect();
            if values.is_empty()
                || lists.first().is_some_and(|(_, first): &(_, Vec<_>)| first.len() != values.len())
            {
                return Err(
                    var.flaw("each <var> of a metatask needs the same number of values, and at least one")
                );
            }
            lists.push((format!("#{}#", var.required("name")?), values));
        }
        let passes = lists.first().ok_or_else(|| element.flaw("this <metatask> has no <var>"))?.1.len();
        let is_serial = match element.attribute("mode").map(|mode| mode.to_lowercase()).as_deref() {
            None | Some("parallel") => false,
            Some("serial") => true,
            Some(mode) => return Err(element.flaw(format!("a mode is `serial` or `parallel`, not `{mode}`"))),
        };
        let mut previous = 0..0;
        for pass in 0..passes {
            let own = lists.iter().map(|(name, values)| (name.clone(), values[pass].clone()));
            let element = Element {
                variables: own.chain(element.variables.iter().cloned()).collect(),
                ..element.clone()
            };
            let (name, mut scope) = (element.attribute("name"), outer.clone());
            if let Some(at_once) = element.count("throttle")? {
                let unnamed = || format!("metatask{}", element.node.id().get());
                scope.limits.push(self.limit(&name.clone().unwrap_or_else(unnamed), at_once));
            }
            scope.metatasks.extend(name);
            for child in element.children().filter(|child| child.tag() != "var") {
                let (first, mut scope) = (self.tasks.len() + 1, scope.clone());
                scope.follows.extend(is_serial.then_some(previous));
                self.member(&child, &scope)?;
                previous = first..self.tasks.len() + 1;
            }
        }
        match previous.is_empty() {
            true => Err(element.flaw("this <metatask> has no task")),
            false => Ok(()),
        }
    }

    fn add_task(&mut self, element: &Element<'r>, scope: &Scope, construct: Construct) -> Result<(), Flaw> {
        if self.tasks.len() == MOST_TASKS {
            return Err(element.flaw(format!("with this the metatasks pass the limit of {MOST_TASKS} tasks")));
        }
        let original = element.required("name")?;
        // Some names hold `@Y@m@d`, which Rocoto leaves as it is.
        let name: String =
            original.split('@').zip(0..).map(|(part, n)| part.get(n.min(1)..).unwrap_or(part)).collect();
        let name = if name == original { &name } else { name.trim_end_matches('_') };
        let node = self.suite.add(Kind::Task, Some(0), name, original.clone());
        if self.by_name.insert(original, node).is_some() {
            self.findings.note(
                node,
                construct,
                Fate::Changed,
                "an earlier task has this name; both run, and needs are on this one",
            );
        }
        scope.metatasks.iter().for_each(|name| self.metatasks.entry(name.clone()).or_default().push(node));
        let groups =
            element.attribute("cycledefs").map(|list| list.split([',', ' ']).map(str::to_owned).collect());
        let Scope { limits, follows, .. } = scope.clone();
        self.tasks.push(Task { element: element.clone(), groups, hours: Vec::new(), limits, follows });
        self.tasks[node - 1].hours = self
            .schedule
            .hours()
            .into_iter()
            .filter(|&hour| self.presence(node, hour) != Condition::False)
            .collect();
        Ok(())
    }

    /// That the task is in a cycle at that hour.
    fn presence(&self, task: usize, hour: u8) -> Condition {
        self.schedule.membership(self.tasks[task - 1].groups.as_deref(), hour, Span::ZERO)
    }
}
