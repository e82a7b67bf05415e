//! The ways in which one cycle may go from here, given what has been seen of it so far.

use isotach_workflow::{InputIx, Span, TaskIx, Time};

use super::odds::{Dice, Odds, endless, logit, mix, seconds};
use super::what_if::Supposed;
use crate::history::Seen;
use crate::plan::{Course, Drawn};
use crate::{Cycle, InputState, Phase, Snapshot, TaskState};

/// A future follows no task through more tries than this.
const TRIES_FOLLOWED: u64 = 8;
/// How many draws a typical value is the middle one of.
const TYPICAL_OF: usize = 8;

pub(super) struct Futures<'a> {
    cycle: &'a Cycle,
    now: Time,
    seed: u64,
    /// By template.
    runtimes: Vec<Odds<'a>>,
    tasks: Vec<Pending<'a>>,
    inputs: Vec<Awaited<'a>>,
}

struct Pending<'a> {
    task: TaskIx,
    running: Option<Box<Running<'a>>>,
    /// What a what-if multiplies its run time by.
    factor: Option<f64>,
}

struct Running<'a> {
    elapsed: Span,
    odds: Odds<'a>,
    metered: Option<Metered>,
    /// How long it has been quieter than it ever was, or its node silent.
    quiet: Span,
}

/// What a meter says of the logarithm of the whole run time.
struct Metered {
    by_pace: f64,
    spread: f64,
    /// Its weight against history, from 0 to 1.
    trust: f64,
}

struct Awaited<'a> {
    input: InputIx,
    expected: Time,
    odds: Odds<'a>,
    /// The delay that a what-if gives it.
    supposed: Option<Span>,
}

/// The independent pieces of luck that a subject has.
#[derive(Clone, Copy)]
enum Aspect {
    Length,
    Pace,
    Quiet,
    Failure,
    Follows,
    SharedLength,
    Fallback,
    Queue,
}

impl<'a> Futures<'a> {
    pub fn of(cycle: &'a Cycle, snapshot: &Snapshot, supposed: &Supposed) -> Futures<'a> {
        let (now, lore) = (snapshot.now, &cycle.lore);
        let templates =
            cycle.graph.templates.iter().zip(lore.runtimes.iter()).zip(cycle.expected.runtimes.iter());
        let runtimes: Vec<Odds> = templates
            .map(|((own, seen), &estimate)| Odds::of_runtime(seen, estimate, own.time_limit))
            .collect();
        let pending = |(task, state): (TaskIx, TaskState)| {
            let odds = runtimes[cycle.graph[task].template.index()];
            let running =
                (state == TaskState::Running).then(|| Box::new(Running::of(cycle, task, odds, snapshot)));
            Pending { task, running, factor: supposed.factors.get(&cycle.key.task(task)).copied() }
        };
        let states = cycle.tasks().map(|(task, run)| (task, run.state));
        let tasks = states.filter(|(_, state)| !state.is_final()).map(pending).collect();
        let awaited = cycle.inputs().filter(|(_, state)| matches!(state, InputState::Awaited { .. }));
        let inputs = awaited.map(|(input, _)| Awaited::of(cycle, input, now, supposed)).collect();
        let name = cycle.workflow.name.bytes().map(u64::from);
        let seed = name.fold(cycle.key.time.millis().cast_unsigned(), |seed, byte| mix(seed ^ byte));
        Futures { cycle, now, seed, runtimes, tasks, inputs }
    }

    pub fn draw(&self, dice: Dice, drawn: &mut Drawn) {
        for pending in &self.tasks {
            let course = self.with_setbacks(pending, self.this_try(pending, dice), dice);
            let as_fallback = self.as_fallback(pending.task, |odds| {
                odds.pick(self.roll(dice, pending.task.0.into(), Aspect::Fallback))
            });
            let queued = self.queue_wait(pending.task, dice);
            drawn.courses[pending.task.index()] = Course { as_fallback, queued, ..course };
        }
        for awaited in &self.inputs {
            drawn.arrivals[awaited.input.index()] = self.arrival(awaited, dice);
        }
    }

    /// The future that causes are read from. Nothing goes wrong in it that has not begun to, and an overdue
    /// input takes longer than is likely, so that it shows while the chance of being late is still below even.
    pub fn typical(&self, drawn: &mut Drawn) {
        let dice = |draw: usize| Dice { draw: draw as u64, draws: TYPICAL_OF as u64 };
        for pending in &self.tasks {
            let mut course = Course { takes: self.usual(pending), ..Course::default() };
            if let Some(running) = &pending.running {
                let mut courses: [Course; TYPICAL_OF] =
                    std::array::from_fn(|n| self.this_try(pending, dice(n)));
                courses.sort_unstable_by_key(|course| course.takes);
                let is_ordinary = running.metered.is_none() && running.quiet == Span::ZERO;
                if !is_ordinary || running.elapsed > course.takes {
                    course = courses[TYPICAL_OF / 2];
                }
            }
            let as_fallback = self.as_fallback(pending.task, Odds::usual);
            drawn.courses[pending.task.index()] = Course { as_fallback, ..course };
        }
        for awaited in &self.inputs {
            let template = self.cycle.graph[awaited.input].template;
            let usual = self.cycle.expected.arrivals[template.index()].usual;
            let mut arrival = awaited.expected + awaited.supposed.unwrap_or(usual);
            if arrival < self.now {
                let mut times: [Time; TYPICAL_OF] = std::array::from_fn(|n| self.arrival(awaited, dice(n)));
                times.sort_unstable();
                arrival = times[TYPICAL_OF * 3 / 4];
            }
            drawn.arrivals[awaited.input.index()] = arrival;
        }
    }

    /// Everything takes its mean time, or ends now if it has outlasted that.
    pub fn by_means(&self, drawn: &mut Drawn) {
        let (lore, expected) = (&self.cycle.lore, &self.cycle.expected);
        let mean = |(seen, estimate): (&Seen, &crate::history::Estimate)| match seen.values.len() {
            0 => estimate.usual,
            count => seen.values.iter().fold(Span::ZERO, |sum, &value| sum + value) / count as i64,
        };
        let runtimes: Vec<Span> = lore.runtimes.iter().zip(expected.runtimes.iter()).map(mean).collect();
        let delays: Vec<Span> = lore.arrivals.iter().zip(&expected.arrivals).map(mean).collect();
        for Pending { task, running, .. } in &self.tasks {
            let elapsed = running.as_ref().map_or(Span::ZERO, |running| running.elapsed);
            let takes = runtimes[self.cycle.graph[*task].template.index()].max(elapsed);
            let as_fallback = self.as_fallback(*task, Odds::usual);
            drawn.courses[task.index()] = Course { takes, as_fallback, ..Course::default() };
        }
        for Awaited { input, expected, .. } in &self.inputs {
            drawn.arrivals[input.index()] = *expected + delays[self.cycle.graph[*input].template.index()];
        }
    }

    fn usual(&self, pending: &Pending) -> Span {
        self.runtimes[self.cycle.graph[pending.task].template.index()]
            .usual()
            .scaled(pending.factor.unwrap_or(1.0))
    }

    fn as_fallback(&self, task: TaskIx, pick: impl FnOnce(&Odds<'a>) -> Span) -> Span {
        self.cycle
            .graph
            .fallback(task)
            .map_or(Span::ZERO, |fallback| pick(&self.runtimes[fallback.template.index()]))
    }

    fn roll(&self, dice: Dice, subject: u64, aspect: Aspect) -> f64 {
        dice.roll(self.seed.wrapping_add(subject << 3 | aspect as u64))
    }

    /// Siblings that have been alike share their luck, each with the chance that gives that likeness.
    fn length_luck(&self, dice: Dice, subject: u64, first_sibling: u64, seen: &Seen) -> f64 {
        match seen.likeness > 0.0 && self.roll(dice, subject, Aspect::Follows).powi(2) < seen.likeness {
            true => self.roll(dice, first_sibling, Aspect::SharedLength),
            false => self.roll(dice, subject, Aspect::Length),
        }
    }

    /// Siblings meet the same queue, and so share their luck.
    fn queue_wait(&self, task: TaskIx, dice: Dice) -> Option<Span> {
        let lane = self.cycle.lane(task)?;
        let waited = self.cycle.bid_standing(task).map_or(Span::ZERO, |standing| self.now - standing.since);
        let luck = self.roll(dice, self.cycle.graph.template(task).tasks.start.into(), Aspect::Queue);
        Some(Odds::of_arrival(&lane.seen, lane.wait).beyond(waited).pick(luck))
    }

    fn arrival(&self, awaited: &Awaited, dice: Dice) -> Time {
        let template = self.cycle.graph[awaited.input].template;
        let subject = |input: u32| 1 << 56 | u64::from(input);
        let first = subject(self.cycle.graph[template].inputs.start);
        let seen = &self.cycle.lore.arrivals[template.index()];
        let luck = self.length_luck(dice, subject(awaited.input.0), first, seen);
        awaited.expected + awaited.supposed.unwrap_or_else(|| awaited.odds.pick(luck))
    }

    /// How the present or next try goes if it does not fail.
    fn this_try(&self, pending: &Pending, dice: Dice) -> Course {
        let (template, subject) = (self.cycle.graph[pending.task].template, u64::from(pending.task.0));
        let first = self.cycle.graph[template].tasks.start.into();
        let luck = self.length_luck(dice, subject, first, &self.cycle.lore.runtimes[template.index()]);
        let scaled = |takes: Span| pending.factor.map_or(takes, |factor| takes.scaled(factor));
        let Some(running) = &pending.running else {
            return Course { takes: scaled(self.runtimes[template.index()].pick(luck)), ..Course::default() };
        };
        let mut takes = running.odds.pick(luck);
        if let Some(Metered { by_pace, spread, trust }) = running.metered {
            let by_pace = by_pace + spread * logit(self.roll(dice, subject, Aspect::Pace)) / 1.8;
            takes = seconds((trust * by_pace + (1.0 - trust) * takes.as_secs_f64().max(1e-3).ln()).exp());
        }
        let lost = running.quiet.max(running.elapsed - scaled(takes));
        let stall = seconds(lost.as_secs_f64() * (1.0 + endless(self.roll(dice, subject, Aspect::Quiet))));
        Course { takes: scaled(takes) + stall, stall, ..Course::default() }
    }

    /// Tries fail as often as they have, at any point alike, and whenever they reach their time limit.
    fn with_setbacks(&self, pending: &Pending, first: Course, dice: Dice) -> Course {
        let (index, template) =
            (self.cycle.graph[pending.task].template, self.cycle.graph.template(pending.task));
        let seen = &self.cycle.lore.runtimes[index.index()];
        let overruns = |takes: Span| template.time_limit.filter(|&limit| takes > limit);
        if seen.failed.all + seen.lost.all == 0 && overruns(first.takes).is_none() {
            return first;
        }
        let mut failures = u32::from(self.cycle.task(pending.task).failures);
        let mut survived = pending.running.as_ref().map_or(Span::ZERO, |running| running.elapsed);
        let (mut course, mut wasted) = (first, Span::ZERO);
        for try_number in 1..=TRIES_FOLLOWED {
            let subject = try_number << 32 | u64::from(pending.task.0);
            let rest = (course.takes - survived).max(Span::ZERO);
            let exposure = rest.as_secs_f64() / course.takes.as_secs_f64().max(1e-3);
            let [lost, failed] =
                [seen.lost, seen.failed].map(|it| seen.chance_of(it, template.tasks.len()) * exposure);
            let luck = self.roll(dice, subject, Aspect::Failure);
            let stops = if luck < lost {
                survived + rest.scaled(luck / lost)
            } else if luck < lost + failed {
                survived + rest.scaled((luck - lost) / failed)
            } else if let Some(limit) = overruns(course.takes) {
                limit.max(survived)
            } else {
                break;
            };
            failures += u32::from(luck >= lost);
            if failures > template.retries && luck >= lost {
                course.fails_after = Some(wasted + stops);
                break;
            }
            wasted += stops + if luck < lost { Span::ZERO } else { template.backoff(failures) };
            let takes = self.runtimes[index.index()].pick(self.roll(dice, subject, Aspect::Length));
            course = Course { takes: takes.scaled(pending.factor.unwrap_or(1.0)), ..Course::default() };
            survived = Span::ZERO;
        }
        Course { takes: wasted + course.takes, stall: wasted + course.stall, ..course }
    }
}

impl<'a> Running<'a> {
    fn of(cycle: &Cycle, task: TaskIx, odds: Odds<'a>, snapshot: &Snapshot) -> Running<'a> {
        let now = snapshot.now;
        let started = cycle.task(task).started().unwrap_or(now).min(now);
        let meters = 0..cycle.graph.template(task).meters.len() as u16;
        let reports = meters.filter_map(|meter| {
            let (value, at) =
                cycle.meter_report(task, meter).filter(|&(value, at)| value > 0 && at > started)?;
            Some((cycle.pace(task, meter).at(cycle.share_of_meter(task, meter, value)), at))
        });
        let furthest = reports.filter(|((gone, _), _)| *gone > 0.0).max_by(|a, b| a.0.0.total_cmp(&b.0.0));
        let metered = furthest.map(|((gone, spread), at)| {
            let (by_pace, spread) = (((at - started).as_secs_f64() / gone).ln(), spread / gone);
            // A pace far from the usual one, beyond its own noise, shows that history does not fit this run.
            let surprise =
                (by_pace - odds.usual().as_secs_f64().max(1e-3).ln()).powi(2) - 4.0 * spread.powi(2);
            let variance = odds.relative_spread().powi(2) + surprise.max(0.0);
            Metered { by_pace, spread, trust: variance / (variance + spread.powi(2)) }
        });
        let pause = cycle.longest_pause(task);
        let stuck = furthest.filter(|&((gone, _), _)| gone < 1.0 && pause > Span::ZERO);
        let stuck = stuck.map_or(Span::ZERO, |(_, at)| now - at - pause * 2 - Span::SECOND);
        let unheard = snapshot.silent_host(cycle.key.task(task)).map_or(Span::ZERO, |(_, since)| now - since);
        let elapsed = now - started;
        Running { elapsed, odds: odds.beyond(elapsed), metered, quiet: stuck.max(unheard).max(Span::ZERO) }
    }
}

impl<'a> Awaited<'a> {
    fn of(cycle: &'a Cycle, input: InputIx, now: Time, supposed: &Supposed) -> Awaited<'a> {
        let template = cycle.graph[input].template.index();
        let estimate = cycle.expected.arrivals[template];
        let supposed = supposed.delays.get(&cycle.input_key(input)).copied();
        let mut expected = cycle.key.time + cycle.graph[input].expected.unwrap_or_default();
        let mut odds = Odds::of_arrival(&cycle.lore.arrivals[template], estimate);
        if let (Phase::Open { since }, None) = (cycle.phase, supposed) {
            // A cycle that opens late has not waited all that time, and most likely finds its files.
            if since > expected + estimate.late + Span::SECOND {
                expected = since - estimate.late;
            }
            odds = odds.beyond(now - expected);
        }
        Awaited { input, expected, odds, supposed }
    }
}
