//! The operator's commands: `isotach hold`, `rerun` and the rest. All send one kind of request.

use std::process::ExitCode;

use anyhow::Result;
use isotach_proto::client::{OrderRequest, OrderResult, Touched};
use isotach_workflow::{Span, Time};

use crate::Usage;
use crate::client::reply;
use crate::options::consent::Consent;
use crate::options::place::Place;
use crate::output::{self, wording};

const ROWS_SHOWN: usize = 30;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Args {
    /// Keep tasks, or jobs given by number, from starting. What runs is left to end
    Hold(Chosen),
    /// Let held tasks, or jobs given by number, start
    Release(Chosen),
    /// Run tasks now, whatever they need
    Trigger(Chosen),
    /// Run tasks again, also in a cycle that has ended
    ///
    /// A running task is stopped first, and starts again only when its processes are gone. An input
    /// that was cut off is looked for again.
    Rerun {
        #[command(flatten)]
        chosen: Chosen,
        /// Also all in the cycle that depends on them
        #[arg(long)]
        downstream: bool,
        /// The task itself, and not its fallback
        #[arg(long)]
        in_full: bool,
    },
    /// Stop running tasks, and count them as failed
    Kill(Chosen),
    /// Leave tasks or inputs out, and with them all that cannot do without them
    Skip(Chosen),
    /// Count tasks as succeeded without running them
    MarkDone(Chosen),
    /// Count inputs as arrived
    Satisfy(Chosen),
    /// Take a fallback now, rule it out, or leave it to the scheduler again
    Fallback {
        /// What to do about it
        choice: Choice,
        #[command(flatten)]
        chosen: Chosen,
    },
    /// Move deadlines, in the chosen cycles only
    #[command(group = clap::ArgGroup::new("move").required(true))]
    Deadline {
        #[command(flatten)]
        chosen: Chosen,
        /// The new deadline
        #[arg(long, value_name = "TIME", group = "move")]
        to: Option<Time>,
        /// How much later, or with a minus how much sooner
        #[arg(long, value_name = "DURATION", group = "move", allow_hyphen_values = true)]
        by: Option<Span>,
    },
    /// Change the priority of tasks, in the chosen cycles only
    Priority {
        #[command(flatten)]
        chosen: Chosen,
        /// Higher wins
        #[arg(long, value_name = "N", allow_negative_numbers = true)]
        to: i32,
    },
    /// Open a cycle now: an extra one, or a scheduled one early
    ///
    /// WORKFLOW/now names the extra cycle after the present second.
    Start {
        #[command(flatten)]
        cycles: Cycles,
        /// Waive its needs on earlier cycles
        #[arg(long)]
        cold_start: bool,
    },
    /// Waive a cycle's needs on earlier cycles
    ColdStart(Cycles),
    /// Run past cycles at research priority
    Backfill {
        #[command(flatten)]
        cycles: Cycles,
        /// Make the first of them a cold start
        #[arg(long)]
        cold_start: bool,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Choice {
    Force,
    Forbid,
    Allow,
}

#[derive(clap::Args)]
pub struct Cycles {
    /// Such as global/2027010106. For tasks, also global/2027010106/post, or global for every open cycle
    #[arg(value_name = "WORKFLOW/CYCLE")]
    place: String,
    /// The cycle, or a range such as 2027010100..2027010318
    #[arg(long, value_name = "TIME")]
    cycle: Option<String>,
    /// List everything that is touched, one by one
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    consent: Consent,
}

#[derive(clap::Args)]
pub struct Chosen {
    #[command(flatten)]
    cycles: Cycles,
    /// Names, such as post, 'ens/*' or 'post[step=0..48]'. By default all
    #[arg(value_name = "PATTERN")]
    patterns: Vec<String>,
    /// Only those in these states, such as failed, held or running
    #[arg(long = "if", value_name = "STATE", value_delimiter = ',')]
    states: Vec<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let plain = OrderRequest::default();
    let whole = |cycles| Chosen { cycles, patterns: Vec::new(), states: Vec::new() };
    let (action, chosen, options) = match args {
        Args::Hold(chosen) if chosen.names_jobs() => return chosen.hold_jobs(true),
        Args::Release(chosen) if chosen.names_jobs() => return chosen.hold_jobs(false),
        Args::Hold(chosen) => ("hold", chosen, plain),
        Args::Release(chosen) => ("release", chosen, plain),
        Args::Trigger(chosen) => ("trigger", chosen, plain),
        Args::Rerun { chosen, downstream, in_full } => {
            ("rerun", chosen, OrderRequest { downstream, in_full, ..plain })
        }
        Args::Kill(chosen) if chosen.names_jobs() && chosen.patterns.is_empty() => {
            let job = isotach_workflow::quoted(&chosen.cycles.place);
            return Err(
                Usage(format!("`kill` is for tasks; a job is stopped with `isotach cancel {job}`")).into()
            );
        }
        Args::Kill(chosen) => ("kill", chosen, plain),
        Args::Skip(chosen) => ("skip", chosen, plain),
        Args::MarkDone(chosen) => ("mark_done", chosen, plain),
        Args::Satisfy(chosen) => ("satisfy", chosen, plain),
        Args::Fallback { choice: Choice::Force, chosen } => ("force_fallback", chosen, plain),
        Args::Fallback { choice: Choice::Forbid, chosen } => ("forbid_fallback", chosen, plain),
        Args::Fallback { choice: Choice::Allow, chosen } => ("allow_fallback", chosen, plain),
        Args::Deadline { chosen, to, by } => {
            let (due, later_s) = (to.map(|to| to.to_string()), by.map(Span::as_secs_f64));
            ("deadline", chosen, OrderRequest { due, later_s, ..plain })
        }
        Args::Priority { chosen, to } => ("priority", chosen, OrderRequest { priority: Some(to), ..plain }),
        Args::Start { mut cycles, cold_start } => {
            if let Some(workflow) = cycles.place.strip_suffix("/now") {
                let now = isotach_server::wall_time().whole_second();
                cycles.place = format!("{workflow}/{now}");
            }
            ("start", whole(cycles), OrderRequest { cold_start, ..plain })
        }
        Args::ColdStart(cycles) => ("cold_start", whole(cycles), plain),
        Args::Backfill { cycles, cold_start } => {
            ("backfill", whole(cycles), OrderRequest { cold_start, ..plain })
        }
    };
    send(chosen.request(action, options)?, &chosen.cycles)
}

impl Chosen {
    fn names_jobs(&self) -> bool {
        let place = &self.cycles.place;
        place.starts_with(|c: char| c.is_ascii_digit())
            && place.chars().all(|c| c.is_ascii_digit() || "_[]".contains(c))
    }

    fn hold_jobs(self, hold: bool) -> Result<ExitCode> {
        let Cycles { place, consent, .. } = self.cycles;
        if consent.dry_run || !self.states.is_empty() {
            return Err(Usage("--dry-run and --if are for tasks, not for jobs".into()).into());
        }
        let change = isotach_proto::client::JobChange { hold: Some(hold), ..Default::default() };
        let names = [vec![place], self.patterns].concat();
        let done = if hold { "held" } else { "released" };
        super::change::send(&consent.target, &names, change, &consent.reason, done, consent.json)
    }

    fn request(&self, action: &str, options: OrderRequest) -> Result<OrderRequest, Usage> {
        let Cycles { place, cycle, consent, .. } = &self.cycles;
        let place = Place::of(place);
        if place.cycle.is_some() && cycle.is_some() {
            return Err(Usage("the cycle is given twice".into()));
        }
        let cycles = place.cycle.or(cycle.as_deref());
        let range = cycles.and_then(|cycles| cycles.split_once(".."));
        Ok(OrderRequest {
            action: action.into(),
            workflow: place.workflow.unwrap_or_default().into(),
            cycle: range.map(|(first, _)| first).or(cycles).map(String::from),
            last_cycle: range.map(|(_, last)| last.into()),
            patterns: place.name.map(String::from).into_iter().chain(self.patterns.clone()).collect(),
            states: self.states.clone(),
            reason: consent.reason.clone(),
            dry_run: consent.previews(),
            ..options
        })
    }
}

fn send(request: OrderRequest, Cycles { all, consent, .. }: &Cycles) -> Result<ExitCode> {
    consent.target.with_client(async |client| {
        let mut result = reply(client.operate(request.clone()).await)?;
        if consent.json {
            output::json(&result)?;
        } else if !result.touched.is_empty() {
            output::line(listing(&result, *all))?;
        }
        if result.chosen > 0 && !result.applied && !consent.dry_run {
            consent.ask()?;
            let confirmed = OrderRequest { dry_run: false, as_previewed: Some(result.preview), ..request };
            result = reply(client.operate(confirmed).await)?;
        }
        output::warn(match (result.chosen, result.applied) {
            (0, _) => "Nothing to change.".into(),
            (count, true) => format!("Done: {count} changed."),
            (count, false) => format!("{count} would change."),
        });
        // Finding none in the wanted state is no failure. Finding only those that it cannot act on is.
        Ok(if result.chosen == 0 && !result.touched.is_empty() {
            ExitCode::FAILURE
        } else {
            ExitCode::SUCCESS
        })
    })
}

/// Neighbours with one name and one fate share a row.
fn listing(result: &OrderResult, all: bool) -> String {
    let mut rows = Vec::new();
    for (reach, prefix) in [("chosen", ""), ("follows", "as a result, "), ("left_alone", "left alone: ")] {
        let touched: Vec<&Touched> = result.touched.iter().filter(|touched| touched.reach == reach).collect();
        let groups: Vec<&[&Touched]> = touched.chunk_by(|a, b| !all && a.fate() == b.fate()).collect();
        let most = match reach {
            _ if all => usize::MAX,
            "left_alone" if result.chosen > 0 => ROWS_SHOWN / 6,
            _ => ROWS_SHOWN,
        };
        for group in groups.iter().take(most) {
            let Touched { cycle, name, state, effect, .. } = group[0];
            let id = if name.is_empty() { cycle.clone() } else { format!("{cycle}/{name}") };
            rows.push(vec![
                wording::named(&id, group.len() as u32 - 1),
                state.clone(),
                format!("{prefix}{effect}"),
            ]);
        }
        let omitted: usize = groups.iter().skip(most).map(|group| group.len()).sum();
        rows.extend(
            (omitted > 0)
                .then(|| vec![format!("and {omitted} more"), String::new(), format!("{prefix}see --all")]),
        );
    }
    output::table(&[], 0..0, rows)
}
