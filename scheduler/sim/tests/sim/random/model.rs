//! Workflows as the checkers understand them. The engine gets them only as YAML text, so the checkers
//! depend on neither the parser nor the circuit of gates.

use std::fmt::Write;

/// Every parameter runs from 0 to this.
pub const LAST_VALUE: i64 = 3;
/// Every meter runs from 0 to this.
pub const METER_END: i64 = 6;
/// The last cycles are this many hours after the first.
pub const LAST_CYCLE_HOUR: i64 = 6;

pub struct Flow {
    pub name: String,
    pub every_hours: i64,
    pub priority: i32,
    pub inputs: Vec<Input>,
    pub tasks: Vec<Task>,
}

pub struct Input {
    pub name: String,
    pub expected_minutes: i64,
    pub cutoff_minutes: Option<i64>,
}

pub struct Task {
    pub name: String,
    pub each: Option<&'static str>,
    pub nodes: u32,
    /// Whole nodes if there are none.
    pub cores: Option<u32>,
    pub memory_gib: Option<u32>,
    pub runtime_minutes: i64,
    pub retries: u32,
    pub deadline_minutes: Option<i64>,
    pub needs: Option<Need>,
    /// Unless something fails for good, it is never skipped.
    pub is_sure: bool,
}

pub enum Need {
    And(Vec<Need>),
    Or(Vec<Need>),
    /// With `""`, `".arrived"` or `".missing"`.
    Input(usize, &'static str),
    Task(Target, Signal),
    Quorum {
        count: usize,
        task: usize,
        first: bool,
    },
}

pub struct Target {
    pub flow: usize,
    pub task: usize,
    /// Whether it lies a cycle of the needing workflow back.
    pub earlier: bool,
    pub pick: Pick,
}

#[derive(Clone, Copy)]
pub enum Pick {
    /// The partner if the parameter is shared, and otherwise all.
    Bare,
    Value(i64),
    /// The partner's predecessor.
    Previous,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Signal {
    Succeeded,
    Started,
    Failed,
    Ended,
    Event,
    MeterAt(i64),
    MeterAtOwnValue,
}

impl Task {
    pub fn values(&self) -> Vec<Option<i64>> {
        if self.each.is_some() { (0..=LAST_VALUE).map(Some).collect() } else { vec![None] }
    }

    pub fn instance(&self, value: Option<i64>) -> String {
        match self.each.zip(value) {
            Some((parameter, value)) => format!("{}[{parameter}={value}]", self.name),
            None => self.name.clone(),
        }
    }
}

impl Flow {
    pub fn cycle_hours(&self) -> impl Iterator<Item = i64> {
        (0..=LAST_CYCLE_HOUR).step_by(self.every_hours as usize)
    }

    pub fn yaml(&self, flows: &[Flow]) -> String {
        let Flow { name, every_hours, priority, .. } = self;
        let mut text = format!(
            "name: {name}\npriority: {priority}\n\
             cycles: {{every: {every_hours}h, start: 2027-01-01T00:00:00Z, end: 2027-01-01T0{LAST_CYCLE_HOUR}:00:00Z}}\n\
             inputs:\n"
        );
        for Input { name, expected_minutes, cutoff_minutes } in &self.inputs {
            let cutoff =
                cutoff_minutes.map_or(String::new(), |at| format!(", cutoff: {at}m, on_cutoff: proceed"));
            writeln!(
                text,
                "  {name}: {{file: '{name}.{{cycle:%H}}', expected: {expected_minutes}m{cutoff}}}"
            )
            .unwrap();
        }
        text += "tasks:\n";
        for task in &self.tasks {
            let cores = task.cores.map_or(String::new(), |cores| format!(", cores: {cores}"));
            let memory = task.memory_gib.map_or(String::new(), |gib| format!(", memory: {gib}GiB"));
            let mut keys = vec![
                format!("run: x, runtime: {}m, retries: {}", task.runtime_minutes, task.retries),
                format!("resources: {{nodes: {}{cores}{memory}}}", task.nodes),
                format!("events: [half], meters: {{progress: {METER_END}}}"),
            ];
            keys.extend(task.each.map(|parameter| format!("each: {{{parameter}: 0..{LAST_VALUE}}}")));
            keys.extend(task.deadline_minutes.map(|minutes| format!("deadline: {minutes}m")));
            keys.extend(
                task.needs.as_ref().map(|need| format!("needs: '{}'", self.condition(need, task, flows))),
            );
            writeln!(text, "  {}: {{{}}}", task.name, keys.join(", ")).unwrap();
        }
        text
    }

    fn condition(&self, need: &Need, owner: &Task, flows: &[Flow]) -> String {
        let joined = |needs: &[Need], word| {
            let parts: Vec<_> = needs.iter().map(|need| self.condition(need, owner, flows)).collect();
            format!("({})", parts.join(word))
        };
        match need {
            Need::And(needs) => joined(needs, " and "),
            Need::Or(needs) => joined(needs, " or "),
            Need::Input(input, suffix) => format!("{}{suffix}", self.inputs[*input].name),
            Need::Quorum { count, task, first } => {
                format!("{}{count} of {}", if *first { "first " } else { "" }, self.tasks[*task].name)
            }
            Need::Task(target, signal) => {
                let suffix = match signal {
                    Signal::Succeeded => String::new(),
                    Signal::Started => ".started".into(),
                    Signal::Failed => ".failed".into(),
                    Signal::Ended => ".ended".into(),
                    Signal::Event => ".half".into(),
                    Signal::MeterAt(value) => format!(".progress >= {value}"),
                    Signal::MeterAtOwnValue => format!(".progress >= {}", owner.each.unwrap()),
                };
                self.reference(target, &flows[target.flow]) + &suffix
            }
        }
    }

    fn reference(&self, target: &Target, flow: &Flow) -> String {
        let (task, is_own) = (&flow.tasks[target.task], flow.name == self.name);
        let offset =
            target.earlier.then(|| format!("{}-{}h", if is_own { "" } else { "<=" }, self.every_hours));
        let pick = match target.pick {
            Pick::Bare => None,
            Pick::Value(value) => Some(format!("{}={value}", task.each.unwrap())),
            Pick::Previous => Some(format!("{}-1", task.each.unwrap())),
        };
        let selectors: Vec<_> = offset.into_iter().chain(pick).collect();
        let prefix = if is_own { String::new() } else { format!("{}:", flow.name) };
        let brackets =
            if selectors.is_empty() { String::new() } else { format!("[{}]", selectors.join(", ")) };
        format!("{prefix}{}{brackets}", task.name)
    }
}
