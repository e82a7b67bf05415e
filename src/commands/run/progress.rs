//! What `run` shows while it runs: a live bar on a terminal, every happening in a pipe.

use std::collections::BTreeSet;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use isotach_engine::TaskState;
use isotach_proto::client::{Cycle, Happening};
use isotach_server::wall_time;

use crate::output::wording::{self, count, named};
use crate::output::{self, one_line};

const TEMPLATE: &str = "{elapsed_precise} [{bar:24}] {pos}/{len} {wide_msg}";
const WAITS_SHOWN: usize = 5;

pub struct Progress {
    surface: Surface,
    /// The start of the ids of the cycle's tasks.
    prefix: String,
    told_waits: BTreeSet<String>,
}

enum Surface {
    Terminal(ProgressBar),
    Pipe,
    /// Standard output is kept for the JSON document.
    Silent,
}

impl Progress {
    pub fn new(prefix: String, silent: bool) -> Progress {
        let surface = match (silent, output::is_live_terminal()) {
            (true, _) => Surface::Silent,
            (false, false) => Surface::Pipe,
            (false, true) => {
                let style = ProgressStyle::with_template(TEMPLATE)
                    .expect("the template is valid")
                    .progress_chars("=> ");
                let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::stdout()).with_style(style);
                bar.enable_steady_tick(Duration::from_secs(1));
                Surface::Terminal(bar.with_finish(ProgressFinish::AndClear))
            }
        };
        Progress { surface, prefix, told_waits: BTreeSet::new() }
    }

    pub fn tell(&self, happenings: &[Happening]) {
        let is_shown = |happening: &&Happening| match (&*happening.kind, &self.surface) {
            // With no jobs and one node these say nothing, and the report tells how the cycle ended.
            (
                "reservation_made" | "reservation_moved" | "node_joined" | "cycle_ended" | "cycle_stalled",
                _,
            ) => false,
            ("task_started" | "task_succeeded" | "task_skipped", Surface::Terminal(_)) => false,
            _ => true,
        };
        self.print(
            happenings.iter().filter(is_shown).map(|happening| wording::happening(happening, &self.prefix)),
        );
    }

    /// If all `is_quiet` and nothing runs, also says once what the cycle waits for.
    pub fn update(&mut self, cycle: &Cycle, is_quiet: bool) {
        if let Surface::Terminal(bar) = &self.surface {
            let ended = TaskState::ALL.into_iter().filter(|state| state.is_final());
            bar.set_length(cycle.task_count.into());
            bar.set_position(ended.map(|state| u64::from(count(cycle, state))).sum());
            let running = cycle.tasks.iter().filter(|task| task.state == TaskState::Running.name());
            let names: Vec<_> = running.map(|task| named(&task.name, task.alike)).collect();
            bar.set_message(if names.is_empty() { "waiting".into() } else { one_line(&names.join(", ")) });
        }
        if is_quiet && count(cycle, TaskState::Running) == 0 {
            let waits: BTreeSet<_> = waits(cycle).take(WAITS_SHOWN).collect();
            let now = wording::to_second(&wall_time().to_string());
            self.print(waits.difference(&self.told_waits).map(|wait| one_line(&format!("{now}  {wait}"))));
            self.told_waits = waits;
        }
    }

    /// Output that cannot be written is no reason to abandon the cycle.
    fn print(&self, lines: impl Iterator<Item = String>) {
        let text = lines.collect::<Vec<_>>().join("\n");
        match &self.surface {
            _ if text.is_empty() => {}
            Surface::Terminal(bar) => bar.println(text),
            Surface::Pipe => drop(output::line(text)),
            Surface::Silent => {}
        }
    }
}

fn waits(cycle: &Cycle) -> impl Iterator<Item = String> {
    let inputs = cycle.inputs.iter().filter(|input| input.at.is_none());
    let inputs = inputs.map(|input| {
        format!("{} is awaited: {}", named(&input.name, input.alike), wording::input_text(input))
    });
    let tasks = cycle.tasks.iter().filter_map(|task| {
        let wait = task.waiting.as_ref().filter(|wait| !["needs", "back_off"].contains(&&*wait.kind))?;
        let link = if ["held", "fallback"].contains(&&*wait.kind) { "" } else { "is ready: " };
        Some(format!("{} {link}{}", named(&task.name, task.alike), wait.text))
    });
    inputs.chain(tasks)
}
