//! `isotach inputs`: what each cycle waits for, and how its data usually comes.

use std::process::ExitCode;

use anyhow::Result;
use isotach_proto::client::{InputDetail, InputHistory, InputList, InputsRequest, PastArrival};
use isotach_workflow::{Span, counted};

use crate::client::{Target, reply};
use crate::options::place::Place;
use crate::output::{self, wording};

/// How many cycles a history's row spells out.
const LATEST: usize = 8;

/// Show each input's state, why it is not accepted yet, and its history against `expected`
#[derive(clap::Args)]
pub struct Args {
    /// WORKFLOW, WORKFLOW/CYCLE, WORKFLOW/INPUT or WORKFLOW/CYCLE/INPUT. Naming an input lists its files
    what: Option<String>,
    /// List every input, and not only the 200 of most concern
    #[arg(long)]
    all: bool,
    /// How many cycles the history covers
    #[arg(long, default_value_t = 20, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    history: u32,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let place = Place::of(args.what.as_deref().unwrap_or_default());
    let request = InputsRequest {
        workflow: place.workflow.map(String::from),
        cycle: place.cycle.map(String::from),
        name: place.name.map(String::from),
        limit: if args.all { u32::MAX } else { 0 },
        history: args.history,
    };
    let list = args.target.with_inputs(async |client| reply(client.list_inputs(request).await))?;
    output::answer(args.json, &list, || text(&list))?;
    Ok(ExitCode::SUCCESS)
}

fn text(list: &InputList) -> String {
    let header = ["INPUT", "STATE", "BY", "EXPECTED", "DELAY", "CUT-OFF", "DETAIL"];
    let mut parts = vec![match list.inputs.is_empty() {
        true => "no cycle in view has inputs".into(),
        false => output::table(&header, 4..5, list.inputs.iter().map(row).collect()),
    }];
    if list.omitted > 0 {
        parts[0] += &format!("\nand {} more: see them with --all", list.omitted);
    }
    for input in list.inputs.iter().filter(|it| !it.files.is_empty() || !it.missing.is_empty()) {
        let files = [("came", &input.files), ("missing", &input.missing)];
        let rows = files
            .iter()
            .flat_map(|(word, paths)| paths.iter().map(|path| vec![word.to_string(), path.clone()]));
        parts.push(output::table(&["FILES OF", &input.id], 0..0, rows.collect()));
    }
    if !list.histories.is_empty() {
        let header =
            ["HISTORY", "CYCLES", "MEDIAN", "WORST", "DEGRADED", "CUT OFF", "LATEST DELAYS, NEWEST LAST"];
        parts.push(output::table(&header, 1..6, list.histories.iter().map(history_row).collect()));
    }
    parts.join("\n\n")
}

fn row(input: &InputDetail) -> Vec<String> {
    let clock = |time: &Option<String>| time.as_deref().map_or("-".into(), wording::clock);
    let fault = input.reason.as_ref().or(input.shortfall.as_ref());
    let details = [
        input.at.as_ref().map(|_| format!("at {}", clock(&input.at))),
        input.file_count.filter(|_| fault.is_none()).map(|count| counted(count as usize, "file")),
        (input.alternative > 0).then(|| format!("alternative {}", input.alternative)),
        (input.announced && input.at.is_none()).then(|| "announced".into()),
        fault.or(input.from.as_ref()).or(input.path.as_ref()).cloned(),
        input.corrections.last().map(|what| format!("corrected since: {what}")),
    ];
    vec![
        input.id.clone(),
        if input.shortfall.is_some() { "degraded".into() } else { input.state.replace('_', " ") },
        input.means.clone(),
        clock(&input.expected),
        delay(input.delay_s),
        clock(&input.cutoff),
        details.into_iter().flatten().collect::<Vec<_>>().join(", "),
    ]
}

fn history_row(history: &InputHistory) -> Vec<String> {
    let count =
        |outcome: &str| history.arrivals.iter().filter(|it| it.outcome == outcome).count().to_string();
    let word = |past: &PastArrival| {
        if past.outcome == "arrived" { delay(past.delay_s) } else { past.outcome.clone() }
    };
    let latest = &history.arrivals[history.arrivals.len().saturating_sub(LATEST)..];
    vec![
        format!("{}/{}", history.workflow, history.name),
        history.arrivals.len().to_string(),
        delay(history.median_delay_s),
        delay(history.worst_delay_s),
        count("degraded"),
        count("cut-off"),
        latest.iter().map(word).collect::<Vec<_>>().join(" "),
    ]
}

fn delay(seconds: Option<f64>) -> String {
    match seconds.map(|seconds| Span::from_secs(seconds.round() as i64)) {
        Some(span) if span < Span::ZERO => format!("-{}", -span),
        Some(span) => format!("+{span}"),
        None => "-".into(),
    }
}
