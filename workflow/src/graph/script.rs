//! What a task runs and where an input is found, filled in for one cycle.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::{Fact, Gate, Graph, InputIx, InputTemplate, TaskIx};
use crate::each::Params;
use crate::pattern::{Filling, Pattern};
use crate::{RESTORE_PATH, Span, Time, Workflow, is_login_shell};

const DATES: [(&str, &str); 7] = [
    ("ISOTACH_YEAR", "%Y"),
    ("ISOTACH_MONTH", "%m"),
    ("ISOTACH_DAY", "%d"),
    ("ISOTACH_HOUR", "%H"),
    ("ISOTACH_MINUTE", "%M"),
    ("ISOTACH_YMD", "%Y%m%d"),
    ("ISOTACH_YMDH", "%Y%m%d%H"),
];

/// With more inputs than this, a task is told only of those that it needs: an environment has a size limit.
const MOST_INPUTS_TOLD: usize = 100;

/// Everything that the file alone says about a task's process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Script {
    pub argv: Vec<String>,
    pub env: Vec<(String, String)>,
    pub workdir: PathBuf,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Command {
    Script(Arc<str>),
    Program(Arc<Vec<String>>),
}

impl Default for Command {
    fn default() -> Command {
        Command::Script(Arc::default())
    }
}

/// The settings that most tasks take unchanged from their group, and so share with it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Context {
    pub params: Params,
    /// The outermost first, as is `env`.
    pub setup: Vec<Setup>,
    pub env: Vec<Arc<[(String, Pattern)]>>,
    pub shell: Option<Arc<Vec<String>>>,
    pub workdir: Option<Arc<Pattern>>,
    pub backoff: Backoff,
    /// The outermost first.
    pub directives: Vec<Arc<str>>,
}

/// By identity: those that are written apart count as different, which only keeps them from being shared.
impl PartialEq for Context {
    fn eq(&self, other: &Context) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Context {}

impl Hash for Context {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self, state);
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Setup {
    pub lines: Arc<str>,
    /// The one in force where it was written.
    pub shell: Option<Arc<Vec<String>>>,
}

/// A `shell`, with the options after which it takes a script.
struct Interpreter {
    argv: Vec<String>,
    /// `None` for every Unix shell.
    language: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub(crate) enum Backoff {
    #[default]
    None,
    /// The last pause repeats.
    Pauses(Arc<[Span]>),
    Growing {
        first: Span,
        factor: f64,
        max: Span,
    },
}

impl Backoff {
    pub fn after(&self, failures: u32) -> Span {
        let earlier = failures.saturating_sub(1);
        match self {
            Backoff::None => Span::ZERO,
            Backoff::Pauses(pauses) => {
                pauses.get(earlier as usize).or(pauses.last()).copied().unwrap_or_default()
            }
            Backoff::Growing { first, factor, max } => first.scaled(factor.powf(earlier.into())).min(*max),
        }
    }
}

impl Interpreter {
    fn of(shell: &Option<Arc<Vec<String>>>) -> Interpreter {
        let mut argv = shell.as_deref().cloned().unwrap_or_else(|| vec!["bash".into()]);
        if argv.len() > 1 && argv.last().is_some_and(|last| last == "-c") {
            argv.pop();
        }
        let name =
            argv.iter().map(|word| word.rsplit('/').next().unwrap_or(word)).find(|&word| word != "env");
        // Choosing a login shell must not quietly stop a failing command from failing the task.
        let (flags, is_shell): (&[&str], bool) = match name.unwrap_or_default() {
            "bash" | "zsh" => (&["-e", "-o", "pipefail", "-c"], true),
            "sh" | "dash" | "ksh" | "csh" | "tcsh" => (&["-e", "-c"], true),
            "perl" | "ruby" | "julia" | "node" | "Rscript" => (&["-e"], false),
            _ => (&["-c"], false),
        };
        let language = name.filter(|_| !is_shell).map(str::to_owned);
        argv.extend(flags.iter().map(|flag| flag.to_string()));
        Interpreter { argv, language }
    }
}

impl Context {
    /// Each setup is read by an interpreter of its own language. A shell's is run first, and that shell then
    /// becomes the program.
    pub fn argv(&self, command: &Command) -> Vec<String> {
        let setups_in = |language: Option<String>| {
            self.setup.iter().filter(move |setup| Interpreter::of(&setup.shell).language == language)
        };
        let run = |Interpreter { mut argv, language }, last: &str| {
            let lines: Vec<&str> = setups_in(language).map(|setup| &*setup.lines).chain([last]).collect();
            let opening = if is_login_shell(&argv) { RESTORE_PATH } else { "" };
            argv.push(opening.to_owned() + &lines.join("\n"));
            argv
        };
        let own = Interpreter::of(&self.shell);
        let is_shell = own.language.is_none();
        let program = match command {
            Command::Script(script) if is_shell => return run(own, script),
            Command::Script(script) => run(own, script),
            Command::Program(words) => words.to_vec(),
        };
        let Some(setup) = setups_in(None).next_back() else { return program };
        let shell = Interpreter::of(if is_shell { &self.shell } else { &setup.shell });
        [run(shell, "exec \"$@\""), vec!["isotach".into()], program].concat()
    }
}

impl Graph {
    /// The variable that holds an input's path. Others about it have longer names.
    pub fn input_variable(&self, input: InputIx) -> String {
        let name = self.input_template(input).name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        format!("ISOTACH_INPUT_{}", name.to_uppercase())
    }

    /// The variables of an input's probe.
    pub fn probe_env(&self, workflow: &Workflow, input: InputIx, cycle: Time) -> Vec<(String, String)> {
        let Filling { params, instance, .. } = self.input_filling(input, cycle);
        let mut env = cycle_env(workflow, cycle);
        env.extend(params.values(instance).map(|(name, value)| (name.to_string(), value.to_string())));
        env.into_iter().collect()
    }

    /// The caller adds what only it knows: the attempt, the hosts, the missing inputs and `PATH`.
    pub fn script(&self, workflow: &Workflow, task: TaskIx, cycle: Time, cold_start: bool) -> Script {
        let template = self.template(task);
        let context = &template.context;
        let instance = task.0 - template.tasks.start;
        let filling = Filling { cycle, name: &template.name, params: &context.params, instance };

        let mut env = cycle_env(workflow, cycle);
        let mut set = |name: &str, value: String| env.insert(name.to_owned(), value);
        set("ISOTACH_TASK", self.task_name(task));
        if cold_start {
            set("ISOTACH_COLD_START", "1".into());
        }
        if template.is_fallback {
            set("ISOTACH_FALLBACK", "1".into());
        }
        for input in self.inputs_told(task) {
            if let Some(path) = self.input_path(workflow, input, cycle) {
                set(&self.input_variable(input), path.to_string_lossy().into_owned());
            }
        }
        for (name, value) in context.params.values(instance) {
            set(name, value.to_string());
        }
        for (name, pattern) in context.env.iter().flat_map(|layer| layer.iter()) {
            set(name, pattern.fill(filling));
        }

        let workdir = context.workdir.as_ref().map(|pattern| path_in(&workflow.dir, pattern, filling));
        Script {
            argv: context.argv(&template.command),
            env: env.into_iter().collect(),
            workdir: workdir.unwrap_or_else(|| workflow.dir.clone()),
        }
    }

    /// Of each input, the one instance that goes with this task, if its parameters name one.
    pub fn inputs_told(&self, task: TaskIx) -> Vec<InputIx> {
        let own = self.template(task);
        let (params, own_instance) = (&own.context.params, task.0 - own.tasks.start);
        let partner = |template: &InputTemplate| {
            let instance = template.params.0.iter().try_fold(0, |instance, param| {
                let value = params.value(params.find(&param.name)?, own_instance);
                Some(instance * param.len() + param.position(value)?)
            });
            Some(InputIx(template.inputs.start + instance?))
        };
        if self.input_templates.len() <= MOST_INPUTS_TOLD {
            return self.input_templates.iter().filter_map(partner).collect();
        }
        self.inputs_needed(task).into_iter().filter_map(|input| partner(self.input_template(input))).collect()
    }

    /// Those that the task's own `needs` names.
    pub fn inputs_needed(&self, task: TaskIx) -> Vec<InputIx> {
        let (mut needed, mut seen, mut open) =
            (Vec::new(), FxHashSet::default(), Vec::from_iter(self[task].needs));
        while let Some(gate) = open.pop() {
            if let Gate::Fact(Fact::Input(input, _)) = self[gate] {
                needed.push(input);
            }
            open.extend(self[gate].children().iter().filter(|&&child| seen.insert(child)));
        }
        needed
    }
}

fn cycle_env(workflow: &Workflow, cycle: Time) -> BTreeMap<String, String> {
    let dates = DATES.map(|(name, format)| (name, cycle.format(format).unwrap_or_default()));
    let own = [
        ("ISOTACH_CYCLE", cycle.to_string()),
        ("ISOTACH_WORKFLOW", workflow.name.to_string()),
        ("ISOTACH_WORKFLOW_DIR", workflow.dir.to_string_lossy().into_owned()),
    ];
    own.into_iter().chain(dates).map(|(name, value)| (name.to_owned(), value)).collect()
}

pub(super) fn path_in(dir: &Path, pattern: &Pattern, filling: Filling) -> PathBuf {
    dir.join(pattern.fill(filling)).components().collect()
}
