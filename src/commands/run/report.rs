//! What `run` says at the end.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use isotach_engine::TaskState;
use isotach_proto::client::{Cycle, LogRequest};
use serde::Serialize;

use super::Run;
use crate::commands::logs::last_lines;
use crate::output::{self, wording};

const LOGS_SHOWN: usize = 3;
const LOG_LINES: usize = 20;
const LOG_BYTES: u32 = 8 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    OnTime,
    Late,
    Failed,
    /// With the exit code for the signal.
    Interrupted(u8),
}

pub struct Report {
    pub ending: Ending,
    /// `None` if it was interrupted before it opened.
    cycle: Option<Cycle>,
    logs: Vec<LogEnd>,
}

/// The last lines of a failed task's log.
#[derive(Serialize)]
struct LogEnd {
    task: String,
    text: String,
}

#[derive(Serialize)]
struct Document<'a> {
    result: &'static str,
    state_folder: Option<String>,
    #[serde(flatten)]
    cycle: &'a Option<Cycle>,
    failed_logs: &'a [LogEnd],
}

impl Ending {
    pub fn is_done(self) -> bool {
        matches!(self, Ending::OnTime | Ending::Late)
    }

    pub fn exit_code(self) -> ExitCode {
        ExitCode::from(match self {
            Ending::OnTime => 0,
            Ending::Failed => 1,
            Ending::Late => 3,
            Ending::Interrupted(code) => code,
        })
    }

    fn name(self) -> &'static str {
        match self {
            Ending::OnTime => "done",
            Ending::Late => "late",
            Ending::Failed => "failed",
            Ending::Interrupted(_) => "interrupted",
        }
    }
}

impl Report {
    pub(super) async fn gather(run: &Run, ending: Ending, all_tasks: bool) -> Result<Report> {
        let mut look = run.look(all_tasks, 0).await;
        let has_deadlines = |cycle: &Cycle| !cycle.deadlines.is_empty();
        if ending == Ending::Failed && look.as_ref().is_ok_and(has_deadlines) {
            // The assessment in hand may be from before the failure, and so give a time for what will never end.
            run.api.await_assessment().await?;
            look = run.look(all_tasks, 0).await;
        }
        let cycle = match (look, ending) {
            (Err(_), Ending::Interrupted(_)) => None,
            (cycle, _) => Some(cycle?),
        };
        let failed =
            cycle.iter().flat_map(|cycle| &cycle.tasks).filter(|task| task.state == TaskState::Failed.name());
        let mut logs = Vec::new();
        for (task, attempt) in failed.filter_map(|task| Some((task, task.attempt.as_ref()?))).take(LOGS_SHOWN)
        {
            let request =
                LogRequest { attempt: attempt.id.clone(), offset: None, max_bytes: LOG_BYTES, errors: false };
            let text = match run.api.log(request).await {
                Ok(piece) => String::from_utf8_lossy(last_lines(&piece, LOG_LINES)).into_owned(),
                Err(error) => format!("[{error}]"),
            };
            logs.push(LogEnd { task: task.name.clone(), text });
        }
        Ok(Report { ending, cycle, logs })
    }

    /// The exit code must get out even if this cannot be written.
    pub fn print(&self, as_json: bool, on_slurm: bool, kept_state: Option<&Path>) {
        if as_json {
            let state_folder = kept_state.map(|state| state.display().to_string());
            let result = self.ending.name();
            let _ =
                output::json(&Document { result, state_folder, cycle: &self.cycle, failed_logs: &self.logs });
        }
        match (&self.cycle, self.ending) {
            (Some(cycle), Ending::Failed) => self.explain_failure(cycle, on_slurm),
            (Some(cycle), Ending::OnTime | Ending::Late) if !as_json => {
                drop(output::line(wording::cycle(cycle)))
            }
            _ => {}
        }
    }

    fn explain_failure(&self, cycle: &Cycle, on_slurm: bool) {
        for LogEnd { task, text } in self.logs.iter().filter(|log| !log.text.is_empty()) {
            let lines: Vec<_> = text.lines().map(|line| format!("  | {line}")).collect();
            output::warn(format_args!("\nThe log of {task} ends:\n{}", lines.join("\n")));
        }
        output::warn(format_args!("\nerror: the cycle cannot finish\n{}", wording::cycle(cycle)));
        let waits = || cycle.tasks.iter().filter_map(|task| task.waiting.as_ref());
        if waits().any(|wait| wait.kind == "never_fits") {
            output::warn(match on_slurm {
                true => "\n`sinfo --Node --long` shows the partition's nodes. --partition chooses another.",
                false => {
                    "\n`run` has this one node, in the default pool. --cores sets how many cores it counts."
                }
            });
        } else if self.logs.is_empty()
            && cycle.inputs.is_empty()
            && !cycle.cold_start
            && cycle.state == "stalled"
        {
            output::warn("\nRun the cycles that it needs with the same --state first, or add --cold-start.");
        }
    }
}
