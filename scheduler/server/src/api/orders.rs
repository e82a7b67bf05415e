//! Operators' orders. The engine chooses what they touch; this reads the request and fetches past cycles.

use std::collections::BTreeMap;

use isotach_engine::{Action, Command, Order, Reach, Refusal, Reply, Touch};
use isotach_proto::client::{OrderRequest, OrderResult, Touched};
use isotach_workflow::{Span, Time, Workflow};

use super::checks::{LONGEST_TEXT, ensure_possible, ensure_valid, is_short, parse, span};
use super::{Api, Error};
use crate::clock::wall_time;
use crate::journal::{Entry, Level};
use crate::views::cycle_id;

const MOST_PATTERNS: usize = 1000;
/// The cycles of a range are all held in memory at once.
const MOST_CYCLES: usize = 1000;
const MOST_TASKS: usize = 2_000_000;

impl Api {
    pub async fn order(&self, request: OrderRequest) -> Result<OrderResult, Error> {
        if request.dry_run {
            self.changes_nothing();
        }
        let order = self.read_order(&request).await?;
        let touches = if request.dry_run {
            self.inspect(move |engine, now| engine.preview(now, &order)).await??
        } else {
            let what = order.to_string();
            let Reply::Touched(touches) =
                self.because(&request.reason).command(Command::Operate(order.into())).await?
            else {
                unreachable!("an order is answered with what it touched");
            };
            if touches.iter().any(|touch| touch.reach == Reach::Chosen) {
                self.tell_of(&what, &request.reason);
            }
            touches
        };
        // There may be one for every task.
        let result = tokio::task::spawn_blocking(move || result(&request, touches));
        Ok(result.await?)
    }

    /// Lets everyone who follows the journal know what the caller has done.
    pub(super) fn tell_of(&self, what: &str, reason: &str) {
        let why = if reason.is_empty() { String::new() } else { format!(" ({reason:.LONGEST_TEXT$})") };
        let text = format!("ordered: {what:.LONGEST_TEXT$}{why}");
        self.shared.journal.add(wall_time(), Entry::said("ordered", Level::Info, &self.caller().name, text));
    }

    async fn read_order(&self, request: &OrderRequest) -> Result<Order, Error> {
        self.inbox()?;
        let action = action(request)?;
        let fits = |list: &[String]| list.len() <= MOST_PATTERNS && list.iter().all(|it| is_short(it));
        ensure_valid(
            fits(&request.patterns) && fits(&request.states),
            &format!("an order has at most {MOST_PATTERNS} patterns, of {LONGEST_TEXT} characters each"),
        )?;
        if action.is_on_whole_cycles() {
            ensure_valid(request.cycle.is_some(), "say which cycle, as in `global/2027010106`")?;
            ensure_valid(
                request.patterns.is_empty() && request.states.is_empty(),
                "this acts on whole cycles, not on tasks",
            )?;
        }
        let catalog = self.shared.catalog().clone();
        let workflow = catalog.find(&request.workflow).ok_or_else(|| catalog.unknown(&request.workflow))?;
        let times = cycles(request, workflow)?;
        let (name, as_previewed) = (workflow.name.clone(), request.as_previewed.as_deref().map(str::parse));
        let stored = move |store: crate::store::Reader| {
            times.into_iter().map(|time| Ok((time, store.cycle_records(&name, time)?))).collect()
        };
        Ok(Order {
            action,
            workflow: workflow.name.clone(),
            cycles: self.read(stored).await?,
            patterns: request.patterns.clone(),
            states: request.states.iter().map(|state| state.to_lowercase().replace('_', "-")).collect(),
            as_previewed: as_previewed.transpose().map_err(|_| Refusal::ChangedSincePreview)?,
        })
    }
}

fn action(request: &OrderRequest) -> Result<Action, Error> {
    let &OrderRequest { downstream, in_full, cold_start: cold, .. } = request;
    Ok(match (&*request.action, &request.due, request.later_s, request.priority) {
        ("hold", ..) => Action::Hold,
        ("release", ..) => Action::Release,
        ("trigger", ..) => Action::Trigger,
        ("rerun", ..) => Action::Rerun { downstream, in_full },
        ("kill", ..) => Action::Kill,
        ("skip", ..) => Action::Skip,
        ("mark_done", ..) => Action::MarkDone,
        ("satisfy", ..) => Action::Satisfy,
        ("deadline", Some(due), None, _) => Action::SetDeadline(parse(due)?),
        ("deadline", None, Some(later), _) => {
            let length = span("the move", later.abs())?;
            Action::ShiftDeadline(if later < 0.0 { -length } else { length })
        }
        ("deadline", ..) => {
            return Err(Error::Invalid("give either the new deadline or how much later it is".into()));
        }
        ("priority", .., Some(priority)) => Action::SetPriority(priority),
        ("priority", ..) => return Err(Error::Invalid("give the new priority".into())),
        ("force_fallback", ..) => Action::ForceFallback,
        ("forbid_fallback", ..) => Action::ForbidFallback,
        ("allow_fallback", ..) => Action::AllowFallback,
        ("start", ..) => Action::Start { cold },
        ("cold_start", ..) => Action::ColdStart,
        ("backfill", ..) => Action::Backfill { cold },
        (other, ..) => return Err(Error::Invalid(format!("`{other:.40}` is not an action"))),
    })
}

fn cycles(request: &OrderRequest, workflow: &Workflow) -> Result<Vec<Time>, Error> {
    let first: Option<Time> = request.cycle.as_deref().map(parse).transpose()?;
    let Some(last) = request.last_cycle.as_deref().map(parse::<Time>).transpose()? else {
        return Ok(first.into_iter().collect());
    };
    let name = &workflow.name;
    let first = first.ok_or_else(|| Error::Invalid("a range needs a first cycle".into()))?;
    let unscheduled = || Error::Refused(format!("a range needs `{name}` to have `cycles`"));
    let schedule = workflow.cycles.as_ref().ok_or_else(unscheduled)?;
    let times =
        std::iter::successors(schedule.after(first - Span::from_millis(1)), |&time| schedule.after(time));
    let times: Vec<Time> = times.take_while(|&time| time <= last).take(MOST_CYCLES + 1).collect();
    if times.is_empty() {
        return Err(Error::NotFound(format!("the `cycles` of `{name}` has none from {first} to {last}")));
    }
    let tasks: usize = times.iter().map(|&time| workflow.graph(time, false).tasks.len()).sum();
    ensure_possible(
        times.len() <= MOST_CYCLES && tasks <= MOST_TASKS,
        &format!("a range holds at most {MOST_CYCLES} cycles and {MOST_TASKS} tasks: take it in parts"),
    )?;
    Ok(times)
}

fn result(request: &OrderRequest, touches: Vec<Touch>) -> OrderResult {
    let chosen = touches.iter().filter(|touch| touch.reach == Reach::Chosen).count() as u32;
    let preview = Touch::digest(&touches).to_string();
    let mut ids = BTreeMap::new();
    let view = |touch: Touch| {
        let id = ids.entry(touch.cycle).or_insert_with(|| cycle_id(&request.workflow, touch.cycle));
        touched(id.clone(), touch)
    };
    let touched = touches.into_iter().map(view).collect();
    OrderResult { applied: chosen > 0 && !request.dry_run, chosen, preview, touched }
}

fn touched(cycle: String, touch: Touch) -> Touched {
    let reach = match touch.reach {
        Reach::Chosen => "chosen",
        Reach::Follows => "follows",
        Reach::LeftAlone => "left_alone",
    };
    Touched { cycle, name: touch.name, state: touch.state.into(), reach: reach.into(), effect: touch.effect }
}
