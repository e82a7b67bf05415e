//! A cycle with its tasks, deadlines and inputs.
//!
//! By default all that share a name and a state fold into one row, and only the rows that are shown
//! are put into words, so a cycle of any size costs one pass over its tasks.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::Result;
use isotach_engine::{
    Cycle, CycleEnd, CycleRecord, FallbackChoice, InputState, Phase, Risks, Snapshot, TaskState, Waiting,
};
use isotach_proto::client::{self, StatusPart, StatusRequest};
use isotach_workflow::{InputIx, Span, TaskIx};

use super::deadlines::Due;
use super::{attempt, cycle_id, time};
use crate::store::Reader;

const DEFAULT_ROWS: usize = 12;
/// Few enough to stay in the processor's cache until they are sent.
const TASKS_A_PART: usize = 256;

/// Where a cycle's tasks go, if not into its view.
pub type Parts = Box<dyn Fn(StatusPart) + Send>;

/// How much of a cycle is shown.
pub struct Detail<'a> {
    task: Option<&'a str>,
    one_by_one: bool,
    pub limit: usize,
    parts: Option<Parts>,
}

/// What is shown, and how many more it stands for.
pub(super) struct Row<T> {
    pub shown: T,
    pub alike: u32,
}

impl Detail<'_> {
    pub fn of(request: &StatusRequest) -> Detail<'_> {
        let one_by_one = request.all || request.task.is_some();
        let limit = match request.limit {
            0 if one_by_one => usize::MAX,
            0 => DEFAULT_ROWS,
            limit => limit as usize,
        };
        Detail { task: request.task.as_deref(), one_by_one, limit, parts: None }
    }

    pub fn in_parts(self, parts: Option<Parts>) -> Self {
        Detail { parts, ..self }
    }

    /// Folds `items` that share a `group` into the one of lowest `rank`, and orders the rows by it.
    /// Returns them with the number of items that no row stands for.
    fn rows<T, G: Ord, R: Ord>(
        &self,
        items: impl Iterator<Item = T>,
        group: impl Fn(&T) -> G,
        rank: impl Fn(&T) -> R,
    ) -> (Vec<Row<T>>, u32) {
        let mut rows = Vec::new();
        if self.one_by_one {
            rows.extend(items.map(|shown| Row { shown, alike: 0 }));
        } else {
            let mut groups = BTreeMap::new();
            for item in items {
                let at = *groups.entry(group(&item)).or_insert(rows.len());
                let Some(row) = rows.get_mut(at) else {
                    rows.push(Row { shown: item, alike: 0 });
                    continue;
                };
                row.alike += 1;
                if rank(&item) < rank(&row.shown) {
                    row.shown = item;
                }
            }
            rows.sort_by_key(|row| rank(&row.shown));
        }
        let omitted = rows.drain(self.limit.min(rows.len())..).map(|row| row.alike + 1).sum();
        (rows, omitted)
    }
}

/// `None` if it has no task that `detail` asks for.
pub fn cycle(
    snapshot: &Snapshot,
    risks: &Risks,
    cycle: &Cycle,
    detail: &Detail,
    store: Reader,
) -> Result<Option<client::Cycle>> {
    let tasks = chosen_tasks(cycle, detail.task);
    if tasks.is_empty() && detail.task.is_some() {
        return Ok(None);
    }
    let graph = &cycle.graph;
    let is_news = |settled: bool| detail.one_by_one || (!settled && cycle.phase != Phase::Ahead);

    let state = |task: &TaskIx| cycle.task(*task).state;
    let is_held = |task: &TaskIx| cycle.marks(*task).held && concern(state(task)).is_some();
    let listed =
        tasks.iter().copied().filter(|task| is_held(task) || is_news(concern(state(task)).is_none()));
    let rank = |task: &TaskIx| concern(state(task));
    let (task_rows, tasks_omitted) =
        detail.rows(listed, |task| (graph[*task].template, rank(task), is_held(task)), rank);

    let due = tasks.iter().filter_map(|&task| Due::of(snapshot, risks, cycle, task));
    let (deadline_rows, deadlines_omitted) =
        detail.rows(due, |it| (graph[it.task].template, it.is_dropped()), Due::worry);

    let inputs = cycle.inputs().filter(|it| {
        detail.task.is_none()
            && is_news(matches!(it.1, InputState::Arrived { .. }) && cycle.shortfall(it.0).is_none())
    });
    let is_awaited = |it: &(InputIx, &InputState)| matches!(it.1, InputState::Awaited { .. });
    let (input_rows, inputs_omitted) =
        detail.rows(inputs, |it| (graph[it.0].template, is_awaited(it), trouble(cycle, *it)), is_awaited);

    let (summary, mut tasks) = (summary(cycle), Vec::new());
    for rows in task_rows.chunks(TASKS_A_PART) {
        tasks.reserve(rows.len());
        for row in rows {
            tasks.push(task(snapshot, cycle, &summary.id, row, store)?);
        }
        if let Some(send) = &detail.parts {
            send(StatusPart { cycle: summary.id.clone(), tasks: std::mem::take(&mut tasks), overview: None });
        }
    }
    Ok(Some(client::Cycle {
        degraded_by: degraded_by(cycle),
        deadlines: deadline_rows.iter().map(|row| row.shown.view(cycle, row.alike)).collect(),
        deadlines_omitted,
        tasks,
        tasks_omitted,
        inputs: input_rows.iter().map(|row| input(cycle, row)).collect(),
        inputs_omitted,
        ..summary
    }))
}

/// All that can be said of a cycle without a pass over its tasks.
pub fn summary(cycle: &Cycle) -> client::Cycle {
    let (phase, ended) = match cycle.phase {
        Phase::Ahead => ("ahead", None),
        Phase::Ended { at, end: CycleEnd::Expired } => ("expired", Some(at)),
        Phase::Ended { at, .. } => ("done", Some(at)),
        _ if cycle.is_stalled() => ("stalled", None),
        _ => ("open", None),
    };
    let counts = TaskState::ALL.into_iter().filter(|&state| cycle.count(state) > 0);
    client::Cycle {
        id: cycle_id(&cycle.workflow.name, cycle.key.time),
        workflow: cycle.workflow.name.to_string(),
        time: cycle.key.time.to_string(),
        state: phase.into(),
        cold_start: cycle.cold_start,
        degraded: cycle.is_degraded(),
        research: cycle.research,
        late: cycle.is_late(),
        ended: time(ended),
        task_count: cycle.graph.tasks.len() as u32,
        counts: counts.map(|state| (state.name().into(), cycle.count(state))).collect(),
        ..Default::default()
    }
}

/// What is wrong with an input, less the path and the numbers that set it apart from its like.
fn trouble(cycle: &Cycle, (input, state): (InputIx, &InputState)) -> Option<String> {
    let reason = match state {
        InputState::Awaited { reason } => reason.as_deref()?,
        InputState::CutOff { reason, .. } => reason,
        InputState::Arrived { .. } => cycle.shortfall(input)?,
    };
    let path = super::inputs::path(cycle, input).unwrap_or_default();
    Some(reason.replace(&path, "").replace(|c: char| c.is_ascii_digit(), ""))
}

pub(super) fn chosen_tasks(cycle: &Cycle, wanted: Option<&str>) -> Vec<TaskIx> {
    if let Some(task) = wanted.and_then(|name| cycle.graph.find_task(name)) {
        return vec![task];
    }
    let is_within = |name: &str, wanted: &str| {
        name.strip_prefix(wanted.trim_end_matches('/'))
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    let templates =
        cycle.graph.templates.iter().filter(|it| wanted.is_none_or(|wanted| is_within(&it.name, wanted)));
    templates.flat_map(|template| template.tasks.clone().map(TaskIx)).collect()
}

/// Lower is of more concern to an operator; `None` is of none.
pub(super) fn concern(state: TaskState) -> Option<usize> {
    use TaskState::*;
    [Failed, Tolerated, BackOff, Running, Ready, Waiting].iter().position(|&it| it == state)
}

pub(super) fn task(
    snapshot: &Snapshot,
    cycle: &Cycle,
    cycle_id: &str,
    row: &Row<TaskIx>,
    store: Reader,
) -> Result<client::Task> {
    let (key, run, name) =
        (cycle.key.task(row.shown), cycle.task(row.shown), cycle.graph.task_name(row.shown));
    let silence = snapshot.silent_host(key).map(super::node_silence);
    let slot = snapshot.plan.task(key).filter(|_| !run.state.is_final() && silence.is_none());
    let latest = match run.state {
        TaskState::Running | TaskState::BackOff | TaskState::Failed | TaskState::Tolerated => {
            store.attempts_of_task(&cycle.workflow.name, cycle.key.time, &name)?.pop()
        }
        _ => None,
    };
    let has_value =
        |meter| run.state == TaskState::Succeeded || cycle.meter_report(row.shown, meter).is_some();
    let meters = (0..).zip(&cycle.graph.template(row.shown).meters).filter(|&(meter, _)| has_value(meter));
    Ok(client::Task {
        id: [cycle_id, "/", &name].concat(),
        name,
        state: run.state.name().into(),
        alike: row.alike,
        tries: run.tries.into(),
        started: time(run.started()),
        ended: time(run.ended().filter(|_| run.state.is_final())),
        expected_start: time(
            slot.as_ref().filter(|_| run.state != TaskState::Running).map(|slot| slot.start),
        ),
        expected_end: time(slot.map(|slot| slot.end)),
        waiting: snapshot.waiting(key).map(wait),
        held: cycle.marks(row.shown).held,
        fallback: fallback(snapshot, cycle, row.shown),
        attempt: latest.as_ref().map(|record| client::Attempt { silence, ..attempt(record) }),
        labels: cycle
            .labels(row.shown)
            .iter()
            .map(|(name, text)| (name.to_string(), text.to_string()))
            .collect(),
        meters: meters
            .map(|(index, meter)| (meter.name.to_string(), cycle.meter(row.shown, index)))
            .collect(),
    })
}

fn fallback(snapshot: &Snapshot, cycle: &Cycle, task: TaskIx) -> Option<client::Fallback> {
    let times = snapshot.plan.fallback(cycle.key.task(task)).filter(|_| cycle.open_fallback(task).is_some());
    let state = match (cycle.graph.template(task), times) {
        (template, _) if template.is_fallback => "taken",
        (template, _) if template.fallback.is_none() || cycle.task(task).state.is_final() => return None,
        _ if cycle.marks(task).fallback == FallbackChoice::Forbidden => "forbidden",
        _ if cycle.open_fallback(task).is_none() => "lapsed",
        (_, Some(times)) if times.expected => "expected",
        _ => "undecided",
    };
    Some(client::Fallback {
        state: state.into(),
        decision: time(times.map(|times| times.decision)),
        task_by: time(times.map(|times| times.task_by)),
    })
}

/// Those of one name count as one.
fn degraded_by(cycle: &Cycle) -> Vec<String> {
    let graph = &cycle.graph;
    let lack = |(input, state): (InputIx, &InputState)| {
        let what = match state {
            InputState::CutOff { holds_cycle: false, .. } => "was cut off",
            _ if cycle.shortfall(input).is_none() => return None,
            _ if cycle.delivery(input)?.alternative > 0 => "was substituted",
            _ => "came in part",
        };
        Some((&graph.input_template(input).name, what))
    };
    let inputs = cycle.inputs().filter_map(lack);
    let tolerated =
        cycle.tasks().filter(|(_, run)| run.state == TaskState::Tolerated).map(|(task, _)| (task, "failed"));
    let tasks = tolerated.chain(cycle.fallbacks_taken().map(|task| (task, "fell back")));
    let mut counts = BTreeMap::new();
    for cause in inputs.chain(tasks.map(|(task, what)| (&graph.template(task).name, what))) {
        *counts.entry(cause).or_insert(0) += 1;
    }
    let words = |((name, what), count)| {
        if count > 1 { format!("{name} {what} ({count} of them)") } else { format!("{name} {what}") }
    };
    counts.into_iter().take(DEFAULT_ROWS).map(words).collect()
}

fn wait(waiting: Waiting) -> client::Wait {
    let kind = match waiting {
        Waiting::ForCycle { .. } => "cycle",
        Waiting::ForNeeds(_) => "needs",
        Waiting::Held => "held",
        Waiting::ForFallback { .. } => "fallback",
        Waiting::BackOff { .. } => "back_off",
        Waiting::ForLimit { .. } => "limit",
        Waiting::ForCount(_) => "counts",
        Waiting::ForFeatures { .. } => "features",
        Waiting::NeverFits { .. } => "never_fits",
        Waiting::ForAccount(_) => "account",
        Waiting::ForSwitch(_) => "switch",
        Waiting::ForCapacity { .. } => "capacity",
        Waiting::ToProtect { .. } => "protecting",
        Waiting::InQueue(_) => "queued",
        Waiting::Recovering => "recovering",
    };
    let mut text = String::with_capacity(48);
    _ = write!(text, "{waiting}");
    client::Wait { kind: kind.into(), text }
}

pub(super) fn input(
    cycle: &Cycle,
    &Row { shown: (input, state), alike }: &Row<(InputIx, &InputState)>,
) -> client::Input {
    let (at, reason) = match state {
        InputState::Awaited { reason } => (None, reason.clone()),
        InputState::Arrived { at } => (Some(*at), cycle.shortfall(input).map(str::to_owned)),
        InputState::CutOff { at, reason, .. } => (Some(*at), Some(reason.clone())),
    };
    let from_cycle = |offset: Option<Span>| time(offset.map(|offset| cycle.key.time + offset));
    client::Input {
        name: cycle.graph.input_name(input),
        state: state.name().into(),
        alike,
        file: super::inputs::path(cycle, input).unwrap_or_default(),
        expected: from_cycle(cycle.graph[input].expected),
        cutoff: from_cycle(cycle.graph[input].cutoff),
        at: time(at),
        reason,
    }
}

/// One that only the store has.
pub fn stored_summary(record: &CycleRecord) -> client::Cycle {
    let state = match record.ended {
        Some((_, CycleEnd::Expired)) => "expired",
        Some(_) => "done",
        None if record.ahead => "ahead",
        None => "open",
    };
    client::Cycle {
        id: cycle_id(&record.workflow, record.time),
        workflow: record.workflow.to_string(),
        time: record.time.to_string(),
        state: state.into(),
        cold_start: record.cold_start,
        degraded: matches!(record.ended, Some((_, CycleEnd::Degraded))),
        research: record.research,
        ended: time(record.ended.map(|(at, _)| at)),
        ..Default::default()
    }
}
