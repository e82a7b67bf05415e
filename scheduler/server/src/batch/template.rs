//! Application templates: a program that an administrator has wrapped, with typed parameters.
//!
//! A value reaches the program in a variable or as one whole argument. It is never put into a script's text.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use isotach_proto::client::{self, Parameter, Program, TemplateList};
use isotach_workflow::source::{Document, Node, choices, read_text};
use isotach_workflow::{Problem, Problems, Span, parse_memory_mib};

use super::parameters::{check, read_parameter};
use super::values::{number, positive};
use super::wishes::Wishes;

const RESOURCES: [&str; 7] =
    ["nodes", "cores", "memory", "gpus", "tasks", "tasks_per_node", "cores_per_task"];
const SETTINGS: [&str; 5] = ["time_limit", "preemptible", "grace", "output", "workdir"];

/// A folder of `NAME.yaml` files. They are read at each use, so an edit needs no reload.
#[derive(Clone, Default)]
pub struct Templates(pub Option<PathBuf>);

pub struct Template {
    pub view: client::Template,
    run: Run,
    /// Each key of [`RESOURCES`] and [`SETTINGS`] that is given, with its value or `{parameter}`.
    settings: Vec<(String, String)>,
}

enum Run {
    Script(String),
    Command(Vec<String>),
}

impl Templates {
    /// Blocks.
    pub fn list(&self) -> TemplateList {
        let mut list = TemplateList::default();
        for (name, path) in self.files() {
            match Template::load(&name, &path) {
                Ok(template) => list.templates.push(template.view),
                Err(problems) => list.errors.push(problems.to_string()),
            }
        }
        list
    }

    /// Blocks.
    pub fn find(&self, name: &str) -> Result<Template, String> {
        let files = self.files();
        let path = files.get(name).ok_or_else(|| {
            let help = choices(name, files.keys().map(String::as_str));
            let help = help.as_deref().unwrap_or("`isotach templates` lists those that the site has");
            format!("there is no template named `{name:.60}`: {help}")
        })?;
        Template::load(name, path)
            .map_err(|problems| format!("the template `{name}` does not load:\n{problems}"))
    }

    fn files(&self) -> BTreeMap<String, PathBuf> {
        let paths = self.0.iter().flat_map(std::fs::read_dir).flatten().flatten().map(|entry| entry.path());
        let yaml = paths.filter(|path| path.extension().is_some_and(|it| it == "yaml" || it == "yml"));
        let named = yaml.filter_map(|path| Some((path.file_stem()?.to_str()?.to_owned(), path)));
        named.filter(|(name, _)| !name.starts_with('.')).collect()
    }
}

impl Template {
    fn load(name: &str, path: &Path) -> Result<Template, Problems> {
        let mut problems = Problems::default();
        let document = Document::parse(path, read_text(path)?, &mut problems);
        let template = document.and_then(|document| problems.take(Template::read(name, document.root())));
        template.filter(|_| !problems.has_errors()).ok_or(problems)
    }

    fn read(name: &str, root: Node) -> Result<Template, Problem> {
        only_keys(
            root.mapping("run: ./model")?,
            &[&["description", "parameters", "run", "resources"][..], &SETTINGS].concat(),
        )?;
        let declared = root.get("parameters").map(|it| it.mapping("hours: {type: integer}")).transpose()?;
        let parameters =
            declared.into_iter().flat_map(Node::pairs).map(|(key, body)| read_parameter(key, body));
        let parameters: Vec<Parameter> = parameters.collect::<Result<_, _>>()?;
        let word = |node: Node| {
            let text = node.text()?;
            let is_declared = |name: &str| parameters.iter().any(|it| it.name == name);
            match placeholder(text) {
                Some(name) if !is_declared(name) => {
                    let help = choices(name, parameters.iter().map(|it| &*it.name));
                    Err(node.error(format!("there is no parameter `{name}`")).help(help))
                }
                None if text.split(['{', '}']).skip(1).step_by(2).any(is_declared)
                    && !text.contains("${") =>
                {
                    Err(node
                        .error("a parameter must be the whole value")
                        .hint("in a script, use its variable"))
                }
                _ => Ok(text.to_owned()),
            }
        };

        let run = root.get("run").ok_or_else(|| root.error("a template needs `run`"))?;
        let run = match run.items().next() {
            Some(first) if run.is_list() && placeholder(first.text()?).is_some() => {
                return Err(first.error("the program cannot be a parameter"));
            }
            Some(_) if run.is_list() => Run::Command(run.items().map(word).collect::<Result<_, _>>()?),
            _ => Run::Script(run.text()?.to_owned()),
        };

        let resources = root.get("resources").map(|it| it.mapping("nodes: 4")).transpose()?;
        resources.map_or(Ok(()), |resources| only_keys(resources, &RESOURCES))?;
        let own = root.pairs().filter(|(key, _)| SETTINGS.contains(&key.key()));
        let mut settings = Vec::new();
        for (key, node) in resources.into_iter().flat_map(Node::pairs).chain(own) {
            let value = word(node)?;
            if placeholder(&value).is_none() {
                set(key.key(), &value, &mut Wishes::default()).map_err(|why| node.error(why))?;
            }
            settings.push((key.key().to_owned(), value));
        }
        let description = root.get("description").map_or(Ok(""), Node::text)?.trim().to_owned();
        Ok(Template { view: client::Template { name: name.into(), description, parameters }, run, settings })
    }

    /// Puts what it runs in `program`, and what it asks for in `wishes`.
    pub(super) fn apply(
        &self,
        given: &BTreeMap<String, String>,
        program: &mut Program,
        wishes: &mut Wishes,
    ) -> Result<(), String> {
        let values = self.values(given)?;
        let filled = |word: &String| placeholder(word).map_or(word, |name| &values[name]).clone();
        for (key, value) in &self.settings {
            set(key, &filled(value), wishes).map_err(|why| format!("the template's `{key}`: {why}"))?;
        }
        match &self.run {
            Run::Script(text) => program.script = Some(text.clone().into_bytes()),
            Run::Command(words) => {
                let is_option = |word: &&String| {
                    placeholder(word).is_some_and(|name| {
                        values[name].starts_with('-')
                            && values[name].parse::<f64>().is_err()
                            && given.contains_key(name)
                    })
                };
                if let Some(word) = words.iter().find(is_option) {
                    return Err(format!(
                        "the value for {word} starts with `-`, and would be taken for an option"
                    ));
                }
                program.argv = words.iter().map(filled).collect();
            }
        }
        let said = values.iter().map(|(name, value)| format!(" {name}={value}"));
        wishes.setting.command = said.fold(format!("template {}", self.view.name), |all, one| all + &one);
        wishes.setting.shell = "bash -e -o pipefail".into();
        wishes.name = Some(self.view.name.clone());
        wishes.values = values;
        Ok(())
    }

    /// Every parameter's value, in its plain form. The error names all that are wrong.
    fn values(&self, given: &BTreeMap<String, String>) -> Result<BTreeMap<String, String>, String> {
        let (parameters, mut values, mut faults) = (&self.view.parameters, BTreeMap::new(), Vec::new());
        for name in given.keys().filter(|name| parameters.iter().all(|it| it.name != **name)).take(10) {
            let help = choices(name, parameters.iter().map(|it| &*it.name)).map(|help| format!(": {help}"));
            faults.push(format!("there is no parameter `{name:.60}`{}", help.unwrap_or_default()));
        }
        for parameter in parameters {
            let name = &parameter.name;
            match given.get(name).or(parameter.default.as_ref()).map(|text| check(parameter, text)) {
                Some(Ok(value)) => drop(values.insert(name.clone(), value)),
                Some(Err(why)) => faults.push(format!("{name}: {why}")),
                None => faults.push(format!("{name} needs a value, which is {}", parameter.wanted())),
            }
        }
        match faults.is_empty() {
            true => Ok(values),
            false => Err(format!("template {}: {}", self.view.name, faults.join("; "))),
        }
    }
}

fn set(key: &str, value: &str, wishes: &mut Wishes) -> Result<(), String> {
    let (size, span) = (&mut wishes.size, || value.parse::<Span>().map_err(|error| error.to_string()));
    match key {
        "nodes" => size.nodes = Some(positive(value)?),
        "cores" => size.cores = Some(positive(value)?),
        "memory" => size.memory_mib = Some(parse_memory_mib(value).map_err(|error| error.to_string())?),
        "gpus" => size.gpus = Some(number(value)?),
        "tasks" => size.tasks = Some(positive(value)?),
        "tasks_per_node" => size.tasks_per_node = Some(positive(value)?),
        "cores_per_task" => size.cores_per_task = Some(positive(value)?),
        "time_limit" => wishes.time_limit = Some(span()?),
        "grace" => wishes.grace = Some(span()?),
        "preemptible" => wishes.eviction = Some(value.parse()?),
        "workdir" => wishes.chdir = Some(value.into()),
        _ => wishes.setting.output = value.into(),
    }
    Ok(())
}

fn placeholder(word: &str) -> Option<&str> {
    word.strip_prefix('{')?.strip_suffix('}').filter(|name| !name.is_empty() && !name.contains([' ', '{']))
}

pub(super) fn only_keys(mapping: Node, known: &[&str]) -> Result<(), Problem> {
    mapping.pairs().find(|(key, _)| !known.contains(&key.key())).map_or(Ok(()), |(key, _)| {
        Err(key
            .error(format!("`{}` is not a key here", key.key()))
            .help(choices(key.key(), known.iter().copied())))
    })
}
