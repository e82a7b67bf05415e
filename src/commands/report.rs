//! `isotach report`: how punctual the products were, why they missed, and which tasks are slowing down.

use std::process::ExitCode;

use anyhow::Result;
use isotach_proto::client::{Drift, Miss, Punctuality, Report, ReportRequest};
use isotach_server::wall_time;
use isotach_workflow::{Time, counted};

use crate::client::{Target, reply};
use crate::options::values::parse_when;
use crate::output::wording::{length, named, to_second};
use crate::output::{self, csv};

/// The tables for a terminal stop at this many rows of misses, and of drift.
const ROWS: usize = 20;

/// Show punctuality for each product, the cause of each miss, and drift in run times
#[derive(clap::Args)]
pub struct Args {
    /// Only this workflow
    workflow: Option<String>,
    /// The first cycle to count: a time, or a length back from now
    #[arg(long, value_name = "WHEN", default_value = "30d", value_parser = parse_when)]
    since: Time,
    /// Count only the cycles before this [default: now]
    #[arg(long, value_name = "WHEN", value_parser = parse_when)]
    until: Option<Time>,
    /// Print one table as CSV
    #[arg(long, value_name = "TABLE", num_args = 0..=1, default_missing_value = "products")]
    csv: Option<Part>,
    /// Print one JSON document
    #[arg(long, conflicts_with = "csv")]
    json: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    Products,
    Misses,
    Drift,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let until = args.until.unwrap_or_else(wall_time).to_string();
    let request = ReportRequest { workflow: args.workflow, since: args.since.to_string(), until };
    let report = args.target.with_desk(async |desk| reply(desk.get_report(request).await))?;
    match args.csv {
        Some(Part::Products) => csv(PRODUCT_COLUMNS, &report.products)?,
        Some(Part::Misses) => csv(MISS_COLUMNS, &report.misses)?,
        Some(Part::Drift) => csv(DRIFT_COLUMNS, &report.drift)?,
        None if args.json => output::json(&report)?,
        None => output::line(text(&report))?,
    }
    Ok(ExitCode::SUCCESS)
}

const PRODUCT_COLUMNS: &str =
    "workflow,product,due,on_time,late,not_produced,degraded,median_spare_s,least_spare_s";
const MISS_COLUMNS: &str = "workflow,cycle,task,alike,due,late_s,cause,text";
const DRIFT_COLUMNS: &str = "workflow,task,cycles,declared_s,earlier_s,later_s,change";

fn text(report: &Report) -> String {
    let mut sections =
        vec![format!("Cycles from {} to {}", to_second(&report.since), to_second(&report.until))];
    if report.products.is_empty() {
        sections.push("No product was due. --since reaches further back.".into());
    } else {
        let header =
            ["PRODUCT", "DUE", "ON TIME", "LATE", "NOT MADE", "DEGRADED", "MEDIAN SPARE", "LEAST SPARE"];
        sections.push(output::table(&header, 1..8, report.products.iter().map(product_row).collect()));
    }
    if !report.misses.is_empty() {
        let (older, shown) = report.misses.split_at(report.misses.len().saturating_sub(ROWS));
        let table =
            output::table(&["MISSED", "LATE BY", "CAUSE"], 1..2, shown.iter().map(miss_row).collect());
        sections.push(table + &more(older.len() + report.misses_omitted as usize, "older row", "misses"));
    }
    if !report.drift.is_empty() {
        let (shown, steadier) = report.drift.split_at(report.drift.len().min(ROWS));
        let header = ["RUN TIME OF", "CYCLES", "DECLARED", "EARLIER HALF", "LATER HALF", "DRIFT"];
        let table = output::table(&header, 1..6, shown.iter().map(drift_row).collect());
        sections.push(table + &more(steadier.len(), "steadier task", "drift"));
    }
    sections.join("\n\n")
}

fn more(count: usize, noun: &str, part: &str) -> String {
    if count == 0 { String::new() } else { format!("\nand {}: see --csv {part}", counted(count, noun)) }
}

fn product_row(it: &Punctuality) -> Vec<String> {
    // Rounded down, so that 100% means that none was missed.
    let share = (f64::from(it.on_time) * 1000.0 / f64::from(it.due)).floor() / 10.0;
    let mut row = vec![format!("{}/{}", it.workflow, it.product), it.due.to_string(), format!("{share}%")];
    row.extend([it.late, it.not_produced, it.degraded].map(|count| count.to_string()));
    row.extend([it.median_spare_s, it.least_spare_s].map(length));
    row
}

fn miss_row(it: &Miss) -> Vec<String> {
    let cycle = it.cycle.parse().map_or_else(|_| it.cycle.clone(), Time::compact);
    let late = if it.late_s.is_some() { length(it.late_s) } else { "not made".into() };
    vec![format!("{}/{cycle}/{}", it.workflow, named(&it.task, it.alike)), late, it.text.clone()]
}

fn drift_row(it: &Drift) -> Vec<String> {
    let mut row = vec![format!("{}/{}", it.workflow, it.task), it.cycles.to_string()];
    row.extend([it.declared_s, Some(it.earlier_s), Some(it.later_s)].map(length));
    row.push(format!("{:+.0}%", it.change * 100.0));
    row
}
