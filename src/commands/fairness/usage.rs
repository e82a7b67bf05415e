//! `isotach usage`: what each user and project has used.

use anyhow::Result;
use isotach_proto::client::{UsageReport, UsageRequest, UsageRow};
use isotach_workflow::Time;

use super::{call, percent};
use crate::client::Target;
use crate::options::values::parse_when;
use crate::output;
use crate::output::wording::{length, to_second};

const KEYS: [&str; 3] = ["period", "project", "user"];
const FIGURES: &str = "jobs,node_hours,core_hours,gpu_hours,part,mean_wait_s";

/// Report the jobs and node-hours of each project and user
///
/// Whole UTC days are counted. Only operators see other users' usage.
#[derive(clap::Args)]
pub struct Args {
    /// What each row is for, with commas between
    #[arg(long, value_delimiter = ',', default_value = "project,user", value_parser = ["project", "user", "month", "day"])]
    by: Vec<String>,
    /// The first day to count: a time, or a length back from now [default: 30 days before the end]
    #[arg(long, value_name = "WHEN", value_parser = parse_when)]
    since: Option<Time>,
    /// Count only the days that begin before this [default: now]
    #[arg(long, value_name = "WHEN", value_parser = parse_when)]
    until: Option<Time>,
    /// Only this user's
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Only this project's
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// Print the rows as CSV
    #[arg(long)]
    csv: bool,
    /// Print one JSON document
    #[arg(long, conflicts_with = "csv")]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args) -> Result<()> {
    let is_by = |name: &str| args.by.iter().any(|own| own == name);
    let keys: Vec<&str> = KEYS
        .into_iter()
        .filter(|&key| is_by(key) || key == "period" && (is_by("day") || is_by("month")))
        .collect();
    let [since, until] = [args.since, args.until].map(|time| time.as_ref().map(Time::to_string));
    let request = UsageRequest { since, until, by: args.by, user: args.user, project: args.project };
    let report = call(&args.target, async |client| client.get_usage(request).await)?;
    if args.csv {
        output::csv(&format!("{},{FIGURES}", keys.join(",")), &report.rows)
    } else {
        Ok(output::answer(args.json, &report, || text(&keys, &report))?)
    }
}

fn text(keys: &[&str], report: &UsageReport) -> String {
    let title = format!("Usage from {} to {}", to_second(&report.since), to_second(&report.until));
    if report.rows.is_empty() {
        return format!("{title}\n\nNo job ran. --since reaches further back.");
    }
    let row = |names: Vec<String>, it: &UsageRow| {
        let hours = [it.node_hours, it.core_hours, it.gpu_hours].map(|hours| format!("{hours:.2}"));
        let rest = [percent(it.part), length(it.mean_wait_s)];
        names.into_iter().chain([it.jobs.to_string()]).chain(hours).chain(rest).collect()
    };
    let named = |it: &UsageRow| {
        let names = [&it.period, &it.project, &it.user].into_iter().flatten();
        row(names.map(|name| if name.is_empty() { "(none)".into() } else { name.clone() }).collect(), it)
    };
    let mut label = vec![String::new(); keys.len()];
    label[0] = "total".into();
    let rows = report.rows.iter().map(named).chain(report.total.as_ref().map(|total| row(label, total)));
    let headings: Vec<String> = keys.iter().map(|key| key.to_uppercase()).collect();
    let figures = ["JOBS", "NODE-HOURS", "CORE-HOURS", "GPU-HOURS", "PART", "MEAN WAIT"];
    let header: Vec<&str> = headings.iter().map(String::as_str).chain(figures).collect();
    format!("{title}\n\n{}", output::table(&header, keys.len()..header.len(), rows.collect()))
}
