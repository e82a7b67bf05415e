//! `isotach simulate`: the engine on a virtual clock.

mod args;
mod group;
mod report;
mod setup;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use isotach_engine::Policy;
use isotach_sim::{Study, Summary, Trial, fewest_nodes, write_risks, write_schedule};

pub use args::Args;
use report::{Report, Setting, SizeReport};

use crate::options::output_file::OutputFile;
use crate::{Usage, output};

/// The progress bar's length for one run.
const TICKS: f64 = 1e6;

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let policies = setup::policies(&args)?;
    let runs = policies.len() * args.seeds.0.len();
    let writes_files = args.schedule.is_some() || args.risk.is_some() || args.svg.is_some();
    if writes_files && runs > 1 {
        return Err(Usage(
            "--schedule, --risk and --svg show a single run: give one policy and one seed".into(),
        )
        .into());
    }
    let study = setup::study(&args)?;
    if args.fewest_nodes {
        return find_sizes(&args, &study, &policies);
    }
    let setting = Setting::of(&args, &study)?;
    let mut trials = Vec::new();
    for (name, policy) in args.policies.iter().zip(&policies) {
        let (nodes, in_turn) = (study.base.nodes, args.in_turn(name));
        trials.extend(args.seeds.0.iter().map(|&seed| Trial {
            policy: policy.clone(),
            nodes,
            seed,
            in_turn,
        }));
    }
    if args.pools.is_some() {
        return group::compare(&args, &study, &trials);
    }
    let summaries = match &trials[..] {
        [trial] if writes_files => vec![run_and_write(&args, &study, trial)?],
        _ => with_progress(Some(runs), |advance| study.summarize(&trials, advance)),
    };
    let reports: Vec<_> = (args.policies.iter().zip(&policies).zip(summaries.chunks(args.seeds.0.len())))
        .map(|((name, policy), runs)| Report::of(name, policy, &args.seeds.0, runs))
        .collect();
    for warning in reports.iter().flat_map(|report| report.warnings(&setting)) {
        output::warn(format_args!("warning: {warning}"));
    }
    if args.json {
        output::json(&report::Document::of(Some(&setting), &reports))?;
    } else {
        output::line(report::text(&setting, &reports))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn run_and_write(args: &Args, study: &Study, trial: &Trial) -> anyhow::Result<Summary> {
    // The files are created first, so that a wrong path costs no run.
    let inputs = || args.trace.iter().chain(&args.workflows).chain(&args.fairness);
    let create =
        |path: &Option<PathBuf>| path.as_deref().map(|it| OutputFile::create(it, inputs())).transpose();
    let (schedule, risks, chart) = (create(&args.schedule)?, create(&args.risk)?, create(&args.svg)?);
    let (scenario, history) = with_progress(Some(1), |advance| study.run(trial, advance));
    let summary = Summary::of(&scenario, &history);
    if let Some(schedule) = schedule {
        schedule.fill(|file| write_schedule(&scenario, &history, file))?;
    }
    if let Some(risks) = risks {
        risks.fill(|file| write_risks(&scenario, &history, file))?;
    }
    if let Some(chart) = chart {
        let svg = report::chart(&args.policies[0], &scenario, &history, &summary).svg();
        chart.fill(|mut file| file.write_all(svg.as_bytes()))?;
    }
    Ok(summary)
}

fn find_sizes(args: &Args, study: &Study, policies: &[Policy]) -> anyhow::Result<ExitCode> {
    let tolerance = args.tolerance.unwrap_or(0.0);
    let sizes: Vec<_> = with_progress(None, |advance| {
        let size = |policy| fewest_nodes(study, policy, &args.seeds.0, tolerance, advance);
        args.policies
            .iter()
            .zip(policies)
            .map(|(name, policy)| SizeReport { policy: name, sizing: size(policy) })
            .collect()
    });
    if args.json {
        output::json(&report::Document::of(None, &sizes))?;
    } else {
        output::line(sizes.iter().map(SizeReport::text).collect::<Vec<_>>().join("\n\n"))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Shows the progress of `work` on standard error, if that is a terminal.
fn with_progress<T>(runs: Option<usize>, work: impl FnOnce(&(dyn Fn(f64) + Sync)) -> T) -> T {
    let template = match runs {
        Some(_) => "simulating {wide_bar} {percent:>3}%, {eta} left",
        None => "trying sizes {spinner} {elapsed}",
    };
    let style = ProgressStyle::with_template(template).expect("both templates are valid");
    let bar = ProgressBar::new((runs.unwrap_or(0) as f64 * TICKS) as u64).with_style(style);
    let bar = bar.with_finish(ProgressFinish::AndClear);
    work(&|share| bar.inc((share * TICKS) as u64))
}
