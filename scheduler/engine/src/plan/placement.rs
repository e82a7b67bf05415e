//! When there is not room for everything at once: who goes first, and when each task gets its nodes.
//!
//! Tasks are placed one at a time, by rank, each at its earliest fit (a serial schedule generation
//! scheme). Unlike a simulation of the queue, this holds back a task that would be in the way later.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use isotach_workflow::{Fact, Gate, Span, Step, TaskIx, Time};
use rustc_hash::FxHashMap;

use super::outlook::Pass;
use super::part::{Part, index_of, link_times};
use super::stays::Stays;
use super::times::Times;
use super::urgency::{Rank, Urgencies};
use crate::capacity::{Load, Timeline};
use crate::cycle::{Link, Truth};
use crate::history::Estimate;
use crate::{TaskKey, TaskState};

/// Past this many steps a timeline is kept coarse, which costs each task up to 6% of its length.
const FINE_STEPS: usize = 2048;
/// Among how many of the tasks that a delayed task lets pass it looks for the most pressing.
const PASSED_SEARCHED: usize = 8;

/// What a pool has, and what jobs and bookings already hold.
pub(super) struct Ground {
    pub capacity: Load,
    pub taken: Timeline,
}

/// The orders that are tried, until one keeps every deadline that can be kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Order {
    Priority,
    /// Least slack, whatever the priority.
    Slack,
    /// By priority, with tasks that serve only lost deadlines last.
    Triage,
}

pub(super) struct Placed<'a> {
    pub passes: Vec<Pass<'a>>,
    pub ranks: Vec<Vec<Rank>>,
    /// Each task that is held back, and the task that it would otherwise make late.
    pub yields: FxHashMap<TaskKey, TaskKey>,
}

struct Placer<'a, 'b> {
    parts: &'a [Part],
    grounds: &'b [Ground],
    now: Time,
    placed: Placed<'a>,
    /// For each pool, in the usual scenario and the late one.
    lanes: Vec<[Lane; 2]>,
    /// For each pool, the most pressing of the placed tasks that start at each time and are not ready yet.
    pressing: Vec<BTreeMap<Time, Pressing>>,
    visited: Vec<Vec<bool>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Pressing {
    latest: Time,
    ready: Time,
    task: TaskKey,
}

#[derive(Clone)]
struct Lane {
    used: Timeline,
    /// For a load and a class of lengths: a stretch in which the last search found no room.
    searched: FxHashMap<(Load, u32), (Time, Time, Span)>,
}

/// The placement that misses fewest deadlines, counting higher priorities first.
pub(super) fn place<'a>(parts: &'a [Part], grounds: &[Ground], now: Time) -> (Placed<'a>, Order) {
    let attempt = |order: Order, earlier: Option<&Placed>| {
        let ranks = (0..parts.len())
            .map(|index| ranks(&parts[index], order, earlier.map(|placed| &placed.passes[index])));
        let placed = place_by(parts, grounds, ranks.collect(), now);
        (avoidable_misses(parts, &placed), placed, order)
    };
    let mut best = attempt(Order::Priority, None);
    let priorities_differ =
        parts.iter().any(|part| part.cycle.workflow.priority != parts[0].cycle.workflow.priority);
    for (order, learns) in [(Order::Slack, false), (Order::Triage, false), (Order::Triage, true)] {
        if best.0.is_empty() {
            break;
        }
        if order != Order::Slack || priorities_differ {
            let next = attempt(order, learns.then_some(&best.1));
            if is_fewer(&next.0, &best.0) {
                best = next;
            }
        }
    }
    (best.1, best.2)
}

pub(super) fn place_by<'a>(
    parts: &'a [Part],
    grounds: &[Ground],
    ranks: Vec<Vec<Rank>>,
    now: Time,
) -> Placed<'a> {
    Placer::new(parts, grounds, ranks, now).run()
}

/// In triage, a deadline is lost if no capacity could save it or, given an `earlier` placement, that one missed it.
fn ranks(part: &Part, order: Order, earlier: Option<&Pass>) -> Vec<Rank> {
    let cycle = &part.cycle;
    let plain = part.urgencies.tasks.iter().map(|urgency| urgency.rank(cycle));
    match order {
        Order::Priority => plain.collect(),
        Order::Slack => plain.map(|rank| rank.with_priority(0)).collect(),
        Order::Triage => {
            let stay = |task| earlier.map_or_else(|| part.free.stays.of(task), |pass| pass.stays.of(task));
            let reachable = |task: TaskIx| cycle.deadline(task) >= Some(stay(task).end.usual);
            let kept = Urgencies::of(cycle, part.urgencies.inherited.clone(), reachable).tasks;
            let triaged = |(task, rank): (usize, Rank)| match kept[task].latest_start() {
                Some(latest) if latest >= part.free.stays.of(TaskIx(task as u32)).start.usual => {
                    kept[task].rank(cycle)
                }
                _ => rank.given_up(),
            };
            plain.enumerate().map(triaged).collect()
        }
    }
}

/// By priority, the deadlines that are missed for want of nodes alone.
fn avoidable_misses(parts: &[Part], placed: &Placed) -> BTreeMap<Reverse<i32>, u32> {
    let mut misses = BTreeMap::new();
    for (part, pass) in parts.iter().zip(&placed.passes) {
        for (task, _) in part.cycle.tasks().filter(|(_, run)| !run.state.is_final()) {
            let Some(due) = part.cycle.deadline(task) else { continue };
            if pass.stays[task.index()].end.usual > due && part.free.stays.of(task).end.usual <= due {
                *misses.entry(Reverse(part.cycle.workflow.priority)).or_default() += 1;
            }
        }
    }
    misses
}

fn is_fewer(misses: &BTreeMap<Reverse<i32>, u32>, than: &BTreeMap<Reverse<i32>, u32>) -> bool {
    let differing = misses.keys().chain(than.keys()).filter(|key| misses.get(key) != than.get(key)).min();
    differing.is_some_and(|priority| misses.get(priority) < than.get(priority))
}

impl<'a, 'b> Placer<'a, 'b> {
    fn new(parts: &'a [Part], grounds: &'b [Ground], ranks: Vec<Vec<Rank>>, now: Time) -> Placer<'a, 'b> {
        let lane = |ground: &Ground| Lane { used: ground.taken.clone(), searched: FxHashMap::default() };
        let passes = parts.iter().map(|part| Pass::new(&part.cycle, &part.urgencies, now)).collect();
        Placer {
            parts,
            grounds,
            now,
            placed: Placed { passes, ranks, yields: FxHashMap::default() },
            lanes: grounds.iter().map(|ground| [lane(ground), lane(ground)]).collect(),
            pressing: vec![BTreeMap::new(); grounds.len()],
            visited: parts.iter().map(|part| vec![false; part.cycle.graph.order.len()]).collect(),
        }
    }

    fn run(mut self) -> Placed<'a> {
        let mut queue = Vec::new();
        for (index, part) in self.parts.iter().enumerate() {
            for (task, run) in part.cycle.tasks() {
                match run.state {
                    TaskState::Running => self.hold_running(index, task),
                    TaskState::Succeeded | TaskState::Tolerated | TaskState::Skipped | TaskState::Expired => {
                    }
                    _ => queue.push((self.placed.ranks[index][task.index()], index as u32, task)),
                }
            }
        }
        queue.sort_unstable();
        let mut stack = Vec::new();
        for (_, index, task) in queue {
            stack.push((index as usize, Step::Task(task), false));
            while let Some((index, step, expanded)) = stack.pop() {
                if expanded {
                    self.take(index, step);
                } else if self.first_visit(index, step) {
                    stack.push((index, step, true));
                    self.push_needs(index, step, &mut stack);
                }
            }
        }
        self.placed
    }

    fn hold_running(&mut self, index: usize, task: TaskIx) {
        if let Some((pool, load)) =
            self.parts[index].footprint(task).filter(|_| !self.parts[index].cycle.research)
        {
            let end = self.placed.passes[index].stays[task.index()].end;
            for (lane, end) in self.lanes[pool.index()].iter_mut().zip([end.usual, end.late]) {
                lane.hold(self.now, end.max(self.now + Span::from_millis(1)), load);
            }
        }
    }

    fn first_visit(&mut self, index: usize, step: Step) -> bool {
        let slot = match step {
            Step::Task(task) => task.index(),
            Step::Gate(gate) => self.parts[index].cycle.graph.tasks.len() + gate.index(),
        };
        !std::mem::replace(&mut self.visited[index][slot], true)
    }

    /// Rank nearly always puts a task's needs before it. This sees to the rest.
    fn push_needs(&self, index: usize, step: Step, stack: &mut Vec<(usize, Step, bool)>) {
        let cycle = &self.parts[index].cycle;
        let gate = |gate| (index, Step::Gate(gate), false);
        let task_of = |index: usize, fact: &Fact| match fact {
            Fact::Task(task, _) => Some((index, Step::Task(*task), false)),
            Fact::Input(..) => None,
        };
        match step {
            Step::Task(task) => stack.extend(cycle.graph[task].conditions().map(gate)),
            Step::Gate(own) => match &cycle.graph[own] {
                Gate::AtLeast { of, .. } => stack.extend(of.iter().rev().copied().map(gate)),
                _ if cycle.truth(own) != Truth::Open => {}
                Gate::Wait(_) => {}
                Gate::Fact(fact) => stack.extend(task_of(index, fact)),
                Gate::Patient { quorum, .. } => stack.push(gate(*quorum)),
                Gate::Outside(outside) => {
                    if let Link::Bound { target, selection, .. } = &cycle.links[outside.index()]
                        && let Some(target) = index_of(self.parts, *target)
                    {
                        stack.extend(selection.facts.iter().filter_map(|fact| task_of(target, fact)));
                    }
                }
            },
        }
    }

    fn take(&mut self, index: usize, step: Step) {
        let (part, now) = (&self.parts[index], self.now);
        match step {
            Step::Gate(gate) => {
                let passes = &self.placed.passes;
                let outside = match part.cycle.graph[gate] {
                    Gate::Outside(outside) => link_times(&part.cycle, outside.index(), now, |key| {
                        let target = index_of(self.parts, key)?;
                        Some((passes[target].cycle, &passes[target].stays))
                    })
                    .unwrap_or(part.free.outside[outside.index()]),
                    _ => Times::NEVER,
                };
                self.placed.passes[index].gate(gate, |_| outside);
            }
            Step::Task(task) => self.take_task(index, task),
        }
    }

    fn take_task(&mut self, index: usize, task: TaskIx) {
        let part = &self.parts[index];
        let (key, urgency) = (part.cycle.key.task(task), part.urgencies.tasks[task.index()]);
        let (Placed { passes, ranks, yields }, now) = (&mut self.placed, self.now);
        passes[index].task(task, |ready: Times, runtime: Estimate| {
            let unplaced = Times { usual: Time::NEVER, ..ready };
            let Some((pool, load)) = part.footprint(task) else { return unplaced };
            let ceiling = load.ceiling(self.grounds[pool.index()].capacity);
            let [usual, late] = &mut self.lanes[pool.index()];
            let Some(start) = usual.place(ready.usual, runtime.usual, load, ceiling) else { return unplaced };
            if part.cycle.drawn.is_some() {
                return Times { usual: start, late: start, ..ready };
            }
            let late = late.place(ready.late.max(start), runtime.late, load, ceiling).unwrap_or(start);

            // A task that is ready no later than this one is ahead of it in the queue anyway.
            let pressing = &mut self.pressing[pool.index()];
            let passed =
                pressing.range(ready.usual..).take_while(|(at, _)| **at < start).take(PASSED_SEARCHED);
            let ahead = passed.map(|(_, other)| *other).filter(|other| other.ready > ready.usual).min();
            if let Some(other) = ahead {
                yields.insert(key, other.task);
            }
            let is_kept = ready.usual > now && !ranks[index][task.index()].given_up;
            if let Some(latest) = urgency.latest_safe_start().filter(|_| is_kept) {
                let own = Pressing { latest, ready: ready.usual, task: key };
                pressing.entry(start).and_modify(|other| *other = own.min(*other)).or_insert(own);
            }
            Times { usual: start, late, ..ready }
        });
    }
}

impl Lane {
    fn place(&mut self, ready: Time, length: Span, load: Load, ceiling: Load) -> Option<Time> {
        if ready >= Time::NEVER || !Load::ZERO.within(ceiling) {
            return None;
        }
        let coarse = self.used.steps().len() > FINE_STEPS;
        let class = (load, length.millis().max(1).ilog2());
        let (searched_from, from) = match self.searched.get(&class) {
            Some(&(from, to, shortest)) if (from..to).contains(&ready) && (coarse || shortest <= length) => {
                (from, to)
            }
            _ => (ready, ready),
        };
        let start = self.used.earliest_fit(from, length, ceiling)?;
        if start > ready {
            self.searched.insert(class, (searched_from, start, length));
        }
        self.hold(start, start + length, load);
        Some(start)
    }

    fn hold(&mut self, from: Time, to: Time, load: Load) {
        if self.used.steps().len() <= FINE_STEPS {
            return self.used.add(from, to, load);
        }
        let step = 1 << ((to - from).millis() / 32).max(1).ilog2();
        let up = |time: Time| Time::from_millis((time.millis() + step - 1) & !(step - 1));
        self.used.add(Time::from_millis(from.millis() & !(step - 1)), up(to), load);
    }
}
