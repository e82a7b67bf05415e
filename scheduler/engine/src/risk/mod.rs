//! Deadline risk: when each product will be ready, how likely it is to be late, and why.
//!
//! [`assess`] is a pure function of a snapshot. It draws futures from what has been seen, runs the planner's
//! own pass over each, and counts. Nothing that is dispatched waits for it.

mod cause;
mod futures;
mod imagine;
mod odds;
mod stories;
mod trace;
mod what_if;

use isotach_workflow::{Fact, Signal, Span, TaskIx, Time};

use cause::Namer;
pub use cause::RootCause;
use futures::Futures;
use odds::Dice;
pub use stories::{Stories, Story};
pub use trace::Item;
use trace::Tracer;
use what_if::Supposed;
pub use what_if::{Supposition, what_if};

use crate::plan::{Played, Rehearsal};
use crate::{Cycle, Snapshot, TaskKey, TaskRef};

/// Cycles that open later than this are left out, except for the next of each workflow.
const LOOK_AHEAD: Span = Span::from_secs(12 * 3600);
/// Fewer futures are drawn of a large graph, so that the steps of all of them stay within the budget.
const DRAWS: (u64, u64) = (16, 128);
const STEP_BUDGET: u64 = 1_500_000;
/// What a step costs when tasks have to be placed.
const PLACING_COST: u64 = 4;
/// From this chance on, a deadline is worth an eye, and has a cause.
const WATCHED: f64 = 0.2;
const AT_RISK: f64 = 0.5;
/// An older assessment vouches for nothing.
const FRESH_FOR: Span = Span::MINUTE;

/// One for each unfinished or failed task that declares a deadline, in the cycles that are open or near.
#[derive(Clone, Debug, Default)]
pub struct Risks {
    pub made: Time,
    /// How many futures the chances are counted from.
    pub draws: u64,
    /// See [`Engine::epoch`](crate::Engine::epoch).
    pub epoch: u64,
    /// See [`Engine::revision`](crate::Engine::revision).
    pub revision: u64,
    /// By key.
    risks: Vec<Risk>,
}

#[derive(Clone, Debug)]
pub struct Risk {
    pub task: TaskRef,
    pub due: Time,
    /// As likely to be beaten as not. `None` if, as things stand, it will not end.
    pub expected_end: Option<Time>,
    /// Eight times in ten it ends between these. `None` is as for `expected_end`.
    pub likely: (Option<Time>, Option<Time>),
    /// From 0 to 1. A product that is never made counts as late.
    pub chance_late: f64,
    /// There whenever the level is not [`Level::OnTrack`], unless age alone is the reason.
    pub cause: Option<RootCause>,
    /// Whether the times that decide it have been seen often enough to outweigh what was declared.
    pub enough_history: bool,
    /// It depends on work that cannot be seen just now.
    pub blind: bool,
    /// It is expected to be made by way of a fallback that has yet to be taken.
    pub by_fallback: bool,
    /// When it would end if everything took its mean time: the plain estimate that chances are measured against.
    pub end_by_means: Option<Time>,
}

#[derive(Clone, Copy)]
struct Scope {
    /// The latest cycle time.
    until: Time,
    /// Whether each workflow's next cycle is included however far off it is.
    with_next: bool,
    always_place: bool,
    draws: Option<u64>,
}

/// How a deadline is shown, least worrying first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    OnTrack,
    Watch,
    /// What is known of it is stale.
    Unknown,
    /// More likely late than not.
    AtRisk,
    /// Its deadline has passed.
    Late,
}

impl Risks {
    pub fn get(&self, task: TaskKey) -> Option<&Risk> {
        self.risks.binary_search_by_key(&task, |risk| risk.task.key).ok().map(|index| &self.risks[index])
    }

    /// As [`Risks::get`], unless the cycle has been given another graph since.
    pub fn of(&self, cycle: &Cycle, task: TaskIx) -> Option<&Risk> {
        self.get(cycle.key.task(task)).filter(|risk| std::sync::Arc::ptr_eq(&risk.task.graph, &cycle.graph))
    }

    pub fn is_stale(&self, now: Time) -> bool {
        now - self.made > FRESH_FOR
    }

    pub fn iter(&self) -> impl Iterator<Item = &Risk> {
        self.risks.iter()
    }

    /// How one of these risks stands for a reader at `now`.
    pub fn level(&self, risk: &Risk, now: Time) -> Level {
        if self.made > risk.due && risk.chance_late >= AT_RISK {
            Level::Late
        } else if risk.chance_late >= AT_RISK {
            Level::AtRisk
        } else if risk.blind || self.is_stale(now) {
            Level::Unknown
        } else if risk.chance_late >= WATCHED || risk.by_fallback {
            Level::Watch
        } else {
            Level::OnTrack
        }
    }
}

impl Level {
    pub fn name(self) -> &'static str {
        match self {
            Level::OnTrack => "on track",
            Level::Watch => "watch",
            Level::Unknown => "unknown",
            Level::AtRisk => "at risk",
            Level::Late => "late",
        }
    }
}

pub fn assess(snapshot: &Snapshot) -> Risks {
    let scope = Scope { until: snapshot.now + LOOK_AHEAD, with_next: true, always_place: false, draws: None };
    estimate(snapshot, &Supposed::default(), scope)
}

/// Of just the cycles up to `until`, including those that the engine has not made yet.
pub fn assess_until(snapshot: &Snapshot, until: Time) -> Risks {
    let scope = Scope { until, with_next: false, always_place: false, draws: None };
    estimate(snapshot.extended(until).as_ref().unwrap_or(snapshot), &Supposed::default(), scope)
}

impl Scope {
    fn includes(&self, snapshot: &Snapshot, cycle: &Cycle) -> bool {
        let is_next = || {
            let before = snapshot.cycles.partition_point(|other| other.key < cycle.key).checked_sub(1);
            let before = before.map(|index| snapshot.cycles[index].key);
            before.is_none_or(|key| key.workflow != cycle.key.workflow || key.time <= snapshot.now)
        };
        cycle.is_open() || cycle.is_live() && (cycle.key.time <= self.until || self.with_next && is_next())
    }

    fn prepare<'a>(&self, snapshot: &'a Snapshot, supposed: &Supposed) -> (Rehearsal, Vec<Futures<'a>>) {
        let cycles = snapshot.cycles.iter().filter(|cycle| self.includes(snapshot, cycle));
        let futures = cycles.map(|cycle| Futures::of(cycle, snapshot, supposed)).collect();
        (Rehearsal::of(snapshot, |cycle| self.includes(snapshot, cycle), self.always_place), futures)
    }
}

fn estimate(snapshot: &Snapshot, supposed: &Supposed, scope: Scope) -> Risks {
    let cycles = snapshot.cycles.iter().filter(|cycle| scope.includes(snapshot, cycle));
    let deadlines: Vec<(usize, TaskRef, Time)> = (cycles.enumerate())
        .flat_map(|(index, cycle)| {
            open_deadlines(cycle).map(move |(task, due)| (index, cycle.task_ref(task), due))
        })
        .collect();
    let Snapshot { now, epoch, revision, .. } = *snapshot;
    if deadlines.is_empty() {
        return Risks { made: now, draws: DRAWS.1, epoch, revision, risks: Vec::new() };
    }
    let (mut rehearsal, futures) = scope.prepare(snapshot, supposed);
    let ends_in = |rehearsal: &Rehearsal, played: &[Played]| -> Vec<Time> {
        let cycles: Vec<&Cycle> = rehearsal.cycles().collect();
        let success = |task: &TaskRef| Fact::Task(task.key.task, Signal::Succeeded);
        deadlines
            .iter()
            .map(|(index, task, _)| played[*index].holds(cycles[*index], success(task), now))
            .collect()
    };

    let draws = scope.draws.unwrap_or_else(|| affordable_draws(&rehearsal));
    let mut drawn_ends = Vec::new();
    for draw in 0..draws {
        let played = rehearsal.play(|index, drawn| futures[index].draw(Dice { draw, draws }, drawn));
        drawn_ends.push(ends_in(&rehearsal, &played));
    }
    let played = rehearsal.play(|index, drawn| futures[index].by_means(drawn));
    let by_means = ends_in(&rehearsal, &played);
    let typical = rehearsal.play(|index, drawn| futures[index].typical(drawn));
    let tracer = Tracer::new(snapshot, rehearsal.cycles().zip(&typical));
    let namer = Namer { snapshot, contested: rehearsal.is_contested() };

    let risk = |(place, (_, task, due)): (usize, (usize, TaskRef, Time))| {
        let chain = tracer.chain(task.key).expect("its cycle was rehearsed");
        let mut ends: Vec<Time> = drawn_ends.iter().map(|ends| ends[place]).collect();
        ends.sort_unstable();
        // A task that runs only if something goes wrong owes nothing in the futures in which nothing does.
        let is_owed = chain.at < Time::NEVER || chain.is_blocked();
        let late = ends.iter().filter(|&&end| end > due && (is_owed || end < Time::NEVER)).count();
        let chance_late = late as f64 / draws as f64;
        let quantile = |tenths: usize| finite(ends[ends.len() * tenths / 10]);
        let blind = chain.doubts.unheard.is_some() || snapshot.recovering;
        Risk {
            due,
            expected_end: quantile(5),
            likely: (quantile(1), quantile(9)),
            chance_late,
            cause: (chance_late >= WATCHED || blind || chain.doubts.falls_back)
                .then(|| namer.cause(&task, due, &chain, chance_late)),
            enough_history: !chain.doubts.short_history,
            blind,
            by_fallback: chain.doubts.falls_back,
            end_by_means: finite(by_means[place]),
            task,
        }
    };
    Risks { made: now, draws, epoch, revision, risks: deadlines.into_iter().enumerate().map(risk).collect() }
}

fn open_deadlines(cycle: &Cycle) -> impl Iterator<Item = (TaskIx, Time)> {
    let open = cycle.tasks().filter(|(_, run)| run.state.is_owed());
    open.filter_map(|(task, _)| Some((task, cycle.deadline(task)?)))
}

fn affordable_draws(rehearsal: &Rehearsal) -> u64 {
    let steps: usize = rehearsal.cycles().map(|cycle| cycle.graph.order.len()).sum();
    let cost = steps as u64 * if rehearsal.is_contested() { PLACING_COST } else { 1 };
    1 << (STEP_BUDGET / cost.max(1)).clamp(DRAWS.0, DRAWS.1).ilog2()
}

fn finite(time: Time) -> Option<Time> {
    (time < Time::NEVER).then_some(time)
}
