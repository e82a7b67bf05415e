//! `isotach what-if`: the deadlines as they stand, beside how they would.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use isotach_proto::client::{
    Comparison, LateInput, LostNodes, ProposedWorkflow, Risk, Shift, SlowerTask, WhatIfRequest,
};
use isotach_workflow::source::read_text;
use isotach_workflow::{Span, counted};

use crate::Usage;
use crate::client::{Target, reply};
use crate::options::imagined;
use crate::output::wording::{clock, without_todays_date};
use crate::output::{self, one_line};

const ROWS: usize = 30;

/// Show what late data, a slower task, lost nodes or another workflow would do to the deadlines
///
/// It starts from the live state and changes nothing. Options can be repeated and combined. A name is
/// [WORKFLOW/[CYCLE/]]NAME; without a cycle, it means the first in which that is still to come.
#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("suppositions").required(true).multiple(true)))]
pub struct Args {
    /// An input comes this long after it is expected, as in obs=40m
    #[arg(long, value_name = "INPUT=DURATION", value_parser = late, group = "suppositions")]
    late: Vec<LateInput>,
    /// A task takes this many times as long, as in forecast=1.5, or so much longer, as in forecast=50%
    #[arg(long, value_name = "TASK=FACTOR", value_parser = slower, group = "suppositions")]
    slower: Vec<SlowerTask>,
    /// So many nodes take no more work
    #[arg(long, value_name = "[POOL=]COUNT", value_parser = lost, group = "suppositions")]
    lose_nodes: Vec<LostNodes>,
    /// This workflow is added, or replaces the one of its name
    #[arg(long, value_name = "FILE", group = "suppositions")]
    workflow: Vec<PathBuf>,
    /// List every deadline, changed or not
    #[arg(long)]
    all: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let workflows = args.workflow.iter().map(|path| proposed(path)).collect::<Result<_>>()?;
    let request = WhatIfRequest { late: args.late, slower: args.slower, lost: args.lose_nodes, workflows };
    args.target.with_client(async |client| {
        let comparison = reply(client.what_if(request).await)?;
        output::answer(args.json, &comparison, || text(&comparison, args.all))?;
        Ok(ExitCode::SUCCESS)
    })
}

fn late(text: &str) -> Result<LateInput, String> {
    let (input, by) = setting(text).ok_or("write the input and its delay, as in obs=40m")?;
    let by = by.parse::<Span>().map_err(|error| error.to_string())?;
    Ok(LateInput { input: input.into(), by_s: by.as_secs_f64() })
}

fn slower(text: &str) -> Result<SlowerTask, String> {
    let advice = "write the task and a factor, as in forecast=1.5 or forecast=50%";
    let (task, factor) = setting(text).ok_or(advice)?;
    let factor = match factor.strip_suffix('%') {
        Some(percent) => percent.parse().map(|percent: f64| (100.0 + percent) / 100.0),
        None => factor.trim_end_matches('x').parse(),
    };
    Ok(SlowerTask { task: task.into(), factor: factor.map_err(|_| advice)? })
}

fn lost(text: &str) -> Result<LostNodes, String> {
    let (pool, count) = setting(text).map_or((None, text), |(pool, count)| (Some(pool.into()), count));
    Ok(LostNodes { pool, count: count.parse().map_err(|_| "write a number of nodes, as in 20 or gpu=4")? })
}

/// The name may hold `=` itself, as `post[step=6]` does.
fn setting(text: &str) -> Option<(&str, &str)> {
    text.rsplit_once('=').filter(|(name, value)| !name.is_empty() && !value.ends_with(']'))
}

fn proposed(path: &Path) -> Result<ProposedWorkflow> {
    imagined::load(path)?;
    let text = read_text(path).map_err(|problem| Usage::of_problems(&problem.into()))?;
    Ok(ProposedWorkflow { path: std::path::absolute(path)?.display().to_string(), text })
}

fn text(comparison: &Comparison, all: bool) -> String {
    let mut sections = vec![one_line(&format!("If {}:", comparison.supposed.join(", and ")))];
    let differs = |shift: &&Shift| cells(&shift.before) != cells(&shift.after);
    let changed: Vec<&Shift> = comparison.deadlines.iter().filter(differs).collect();
    let mut shown: Vec<&Shift> = if all { comparison.deadlines.iter().collect() } else { changed.clone() };
    if !all {
        shown.sort_by(|a, b| harm(b).total_cmp(&harm(a)));
        shown.truncate(ROWS);
        shown.sort_by_key(|shift| &shift.due);
    }
    if !shown.is_empty() {
        let header = ["deadline", "due", "ends now", "chance late", "would end", "chance late"];
        let row = |shift: &&Shift| {
            [[shift.task.clone(), clock(&shift.due)], cells(&shift.before), cells(&shift.after)]
        };
        sections.push(output::table(&header, 2..6, shown.iter().map(|shift| row(shift).concat()).collect()));
    }
    let newly_threatened =
        || changed.iter().filter(|it| is_threatened(&it.after) && !is_threatened(&it.before));
    let mut causes = BTreeMap::new();
    for cause in newly_threatened().filter_map(|shift| shift.after.as_ref()?.cause.as_ref()) {
        causes.entry(&cause.key).or_insert((&cause.text, 0)).1 += 1;
    }
    let (total, hint) =
        (comparison.deadlines.len(), if shown.len() < changed.len() { " (see --all)" } else { "" });
    let mut summary = format!(
        "Of {}, {} would change{hint}, and {} would come to be at risk.",
        counted(total, "deadline"),
        changed.len(),
        newly_threatened().count()
    );
    for (cause, count) in causes.into_values() {
        summary += &format!("\n  {count} because {}", one_line(&without_todays_date(cause)));
    }
    sections.push(summary);
    sections.join("\n\n")
}

fn cells(risk: &Option<Risk>) -> [String; 2] {
    let Some(risk) = risk else { return ["-".into(), "-".into()] };
    [risk.expected_end.as_deref().map_or("never".into(), clock), format!("{:.0}%", risk.chance_late * 100.0)]
}

fn harm(shift: &Shift) -> f64 {
    let chance = |risk: &Option<Risk>| risk.as_ref().map_or(0.0, |risk| risk.chance_late);
    (chance(&shift.after) - chance(&shift.before)).abs()
}

fn is_threatened(risk: &Option<Risk>) -> bool {
    risk.as_ref().is_some_and(|risk| matches!(&*risk.level, "at_risk" | "late"))
}
