//! Works out from the history alone when each task's needs came to hold.

use std::collections::HashMap;

use isotach_sim::{Ending, History, Stretch, World};
use isotach_workflow::{Span, Time};

use super::model::{Flow, METER_END, Need, Pick, Signal, Target, Task};

/// A task of one cycle.
#[derive(Clone, Copy)]
pub struct Instance<'a> {
    pub flow: &'a Flow,
    pub hour: i64,
    pub task: &'a Task,
    pub value: Option<i64>,
}

pub struct Facts<'a> {
    flows: &'a [Flow],
    zero: Time,
    history: &'a History,
    world: &'a dyn World,
    attempts: HashMap<String, Vec<&'a Stretch>>,
    skipped: HashMap<String, Time>,
}

/// `N of` may hold as soon as N have succeeded, and must once all have ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Bound {
    MayStart,
    MustStart,
}

impl<'a> Facts<'a> {
    pub fn new(flows: &'a [Flow], zero: Time, history: &'a History, world: &'a dyn World) -> Facts<'a> {
        let mut attempts: HashMap<_, Vec<_>> = HashMap::new();
        for stretch in &history.stretches {
            if let Some(task) = stretch.task() {
                attempts.entry(task.to_string()).or_default().push(stretch);
            }
        }
        let skipped = history.skipped.iter().map(|(task, at)| (task.to_string(), *at)).collect();
        Facts { flows, zero, history, world, attempts, skipped }
    }

    pub fn instances(&self) -> Vec<Instance<'a>> {
        let mut all = Vec::new();
        for flow in self.flows {
            for (hour, task) in
                flow.cycle_hours().flat_map(|hour| flow.tasks.iter().map(move |task| (hour, task)))
            {
                all.extend(task.values().into_iter().map(|value| Instance { flow, hour, task, value }));
            }
        }
        all
    }

    pub fn id(&self, of: Instance) -> String {
        format!("{}/{}/{}", of.flow.name, self.cycle(of).compact(), of.task.instance(of.value))
    }

    pub fn attempts(&self, of: Instance) -> &[&'a Stretch] {
        self.attempts.get(&self.id(of)).map_or(&[], Vec::as_slice)
    }

    pub fn was_skipped(&self, of: Instance) -> bool {
        self.skipped.contains_key(&self.id(of))
    }

    /// [`Time::NEVER`] if its needs never held.
    pub fn ready(&self, of: Instance<'a>, bound: Bound) -> Time {
        of.task
            .needs
            .as_ref()
            .and_then(|need| self.holds(need, of, bound))
            .unwrap_or(Time::MIN)
            .max(self.cycle(of))
    }

    fn cycle(&self, of: Instance) -> Time {
        self.zero + Span::HOUR * of.hour
    }

    /// `None` for a need that drops out, being on a value before the first. One that is waived holds at once.
    fn holds(&self, need: &Need, owner: Instance<'a>, bound: Bound) -> Option<Time> {
        match need {
            Need::And(needs) => needs.iter().filter_map(|need| self.holds(need, owner, bound)).max(),
            Need::Or(needs) => needs.iter().filter_map(|need| self.holds(need, owner, bound)).min(),
            Need::Input(input, suffix) => Some(self.settles(owner, *input, suffix)),
            Need::Task(target, signal) => {
                let signal = match signal {
                    Signal::MeterAtOwnValue => Signal::MeterAt(owner.value.unwrap()),
                    other => *other,
                };
                let is_waived = target.earlier && owner.flow.cycle_hours().next() == Some(owner.hour);
                let has_no_partner =
                    matches!(target.pick, Pick::Previous) && owner.value == Some(0) && !is_waived;
                let times = self.targets(target, owner).into_iter().map(|of| self.gives(of, signal));
                times.max().or((!has_no_partner).then_some(Time::MIN))
            }
            Need::Quorum { count, task, first } => {
                let task = &owner.flow.tasks[*task];
                let members = || task.values().into_iter().map(|value| Instance { task, value, ..owner });
                let mut successes: Vec<_> = members().map(|of| self.gives(of, Signal::Succeeded)).collect();
                successes.sort();
                let waits = !first && bound == Bound::MustStart;
                let ends = members().filter(|_| waits).map(|of| self.gives(of, Signal::Ended));
                ends.chain([successes[count - 1]]).max()
            }
        }
    }

    fn settles(&self, owner: Instance, input: usize, suffix: &str) -> Time {
        let id =
            format!("{}/{}/{}", owner.flow.name, self.cycle(owner).compact(), owner.flow.inputs[input].name);
        let settled = self.history.inputs.iter().find(|settled| settled.input.to_string() == id);
        let as_asked =
            settled.filter(|settled| suffix.is_empty() || settled.arrived == (suffix == ".arrived"));
        as_asked.map_or(Time::NEVER, |settled| settled.at)
    }

    /// None on a cold start, or before a parameter's first value.
    fn targets(&self, target: &Target, owner: Instance) -> Vec<Instance<'a>> {
        let flow = &self.flows[target.flow];
        let task = &flow.tasks[target.task];
        let latest = owner.hour - if target.earlier { owner.flow.every_hours } else { 0 };
        let Some(hour) = flow.cycle_hours().filter(|&hour| hour <= latest).last() else { return Vec::new() };
        let is_picked = |&value: &Option<i64>| match target.pick {
            Pick::Bare => task.each != owner.task.each || value == owner.value,
            Pick::Value(picked) => value == Some(picked),
            Pick::Previous => value == owner.value.map(|own| own - 1),
        };
        task.values()
            .into_iter()
            .filter(is_picked)
            .map(|value| Instance { flow, hour, task, value })
            .collect()
    }

    /// When a task first gave a signal.
    fn gives(&self, of: Instance, signal: Signal) -> Time {
        let attempts = self.attempts(of);
        let ends = |ending| {
            attempts.iter().filter(move |stretch| stretch.ending == ending).map(|stretch| stretch.end)
        };
        let part_way = |part: i64, whole: i64| {
            attempts.iter().zip(1..).find_map(|(stretch, try_number)| {
                let takes = self.world.course(stretch.task().unwrap(), try_number).takes;
                let at = stretch.start + (takes * part + Span::from_millis(whole - 1)) / whole;
                (at <= stretch.end).then_some(at)
            })
        };
        let time = match signal {
            Signal::Succeeded => ends(Ending::Finished).next(),
            Signal::Started => attempts.first().map(|stretch| stretch.start),
            Signal::Failed => ends(Ending::Failed).nth(of.task.retries as usize),
            Signal::Ended => {
                let ended = self.gives(of, Signal::Succeeded).min(self.gives(of, Signal::Failed));
                self.skipped.get(&self.id(of)).copied().or(Some(ended))
            }
            Signal::Event => part_way(1, 2),
            Signal::MeterAt(value) => part_way(value, METER_END),
            Signal::MeterAtOwnValue => unreachable!("the caller puts the value in"),
        };
        time.unwrap_or(Time::NEVER)
    }
}
