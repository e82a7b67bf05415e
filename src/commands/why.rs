//! `isotach why`: the answer to the question that is asked at 03:00.

use std::process::ExitCode;

use anyhow::Result;
use isotach_proto::client::{Destination, Explanation, JobPriority, PriorityPart, WhyRequest};
use isotach_workflow::Span;

use crate::client::{Target, reply};
use crate::output::wording::{clock, without_todays_date};
use crate::output::{self, one_line};

/// Say why a task, input or job waits, or a deadline is at risk, and what would help
#[derive(clap::Args)]
pub struct Args {
    /// A job's number, or a task or input as [WORKFLOW/[CYCLE/]]NAME
    ///
    /// A workflow, a cycle or nothing at all lists what threatens its deadlines.
    #[arg(value_name = "WHAT")]
    of: Option<String>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let request = WhyRequest { of: args.of.clone().unwrap_or_default() };
    args.target.with_client(async |client| {
        let answer = reply(client.why(request).await)?;
        match &answer.explanations[..] {
            _ if args.json => output::json(&answer)?,
            [] => output::line("No deadline is threatened.")?,
            all => output::line(all.iter().map(paragraph).collect::<Vec<_>>().join("\n\n"))?,
        }
        if !args.json && !answer.destinations.is_empty() {
            output::line(format_args!("\n{}", comparison(&answer.destinations)))?;
        }
        Ok(ExitCode::SUCCESS)
    })
}

fn paragraph(explanation: &Explanation) -> String {
    let lines = [&explanation.text].into_iter().chain(&explanation.remedy);
    let lines = lines.map(|line| one_line(&without_todays_date(line)));
    lines.chain(explanation.priority.as_ref().map(breakdown)).collect::<Vec<_>>().join("\n")
}

fn breakdown(priority: &JobPriority) -> String {
    let row = |part: &PriorityPart| {
        let figures =
            [part.weight, part.factor, part.weight * part.factor].map(|figure| format!("{figure:.3}"));
        [part.name.clone()].into_iter().chain(figures).chain([part.text.clone()]).collect()
    };
    let rows = priority.parts.iter().filter(|part| part.weight > 0.0).map(row).collect();
    let table = output::table(&["", "WEIGHT", "FACTOR", "POINTS", ""], 1..4, rows);
    format!("\nIts priority is {:.3}, on a scale from 0 to 1:\n{table}", priority.total)
}

/// When the job would end in each pool.
fn comparison(destinations: &[Destination]) -> String {
    let length = |seconds: Option<f64>| {
        seconds.map(|seconds| Span::from_secs_f64(seconds.ceil())).filter(|&it| it > Span::ZERO)
    };
    let cell = |seconds| length(seconds).map_or("-".into(), |length| length.to_string());
    let time = |time: &Option<String>| time.as_deref().map(clock).unwrap_or_default();
    let row = |it: &Destination| {
        let pool = format!("{}{}", it.pool, if it.is_there { " (there)" } else { "" });
        let times = [
            cell(it.getting_there_s),
            time(&it.start),
            cell(it.run_s),
            cell(it.copying_home_s),
            time(&it.end),
        ];
        [pool, format!("{:.2}", it.speed)].into_iter().chain(times).collect()
    };
    let rows: Vec<_> = destinations.iter().filter(|it| it.ruled_out.is_none()).map(row).collect();
    let header = ["POOL", "SPEED", "GETTING THERE", "STARTS", "RUNS", "COPYING HOME", "ENDS"];
    let table = (!rows.is_empty()).then(|| output::table(&header, 1..2, rows));
    let ruled_out =
        destinations.iter().filter_map(|it| Some(format!("Not {}: {}.", it.pool, it.ruled_out.as_ref()?)));
    table.into_iter().chain(ruled_out).collect::<Vec<_>>().join("\n")
}
