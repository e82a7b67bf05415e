//! A world of random run times, arrivals and failures.
//!
//! Every subject has a generator of its own, seeded from the seed and the subject's name. So no draw
//! depends on the order of events, on the policy, or on what else is simulated.

use std::str::FromStr;

use isotach_engine::{Eviction, InputRef, TaskRef};
use isotach_workflow::{Span, Time};
use rand::{RngExt, SeedableRng};
use rand_distr::{Exp1, StandardNormal};
use rand_pcg::Pcg64Mcg;

use crate::{Course, Outage, World};

/// Chances run from 0 to 1.
#[derive(Clone, Debug, PartialEq)]
pub struct Figures {
    /// Of the log-normal factor, with median 1, on a task's `runtime`.
    pub runtime_sigma: f64,
    pub slow_chance: f64,
    pub slow_factor: f64,
    pub failure_chance: f64,
    /// An input comes this long before `expected`, plus its delay.
    pub input_lead: Span,
    /// The mean of that delay, which is exponential.
    pub input_delay: Span,
    pub late_chance: f64,
    pub late_by: Span,
    /// The mean of a node's time between failures, which is exponential.
    pub node_mtbf: Option<Span>,
    pub node_repair: Span,
    pub mix: Mix,
}

impl Default for Figures {
    fn default() -> Figures {
        Figures {
            runtime_sigma: 0.08,
            slow_chance: 0.01,
            slow_factor: 1.4,
            failure_chance: 0.0,
            input_lead: Span::MINUTE * 2,
            input_delay: Span::MINUTE * 4,
            late_chance: 0.02,
            late_by: Span::MINUTE * 30,
            node_mtbf: None,
            node_repair: Span::HOUR,
            mix: Mix([1.0, 0.0, 0.0]),
        }
    }
}

/// The weights of the kinds of job, in the order of [`Eviction::ALL`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mix([f64; 3]);

impl FromStr for Mix {
    type Err = String;

    fn from_str(text: &str) -> Result<Mix, String> {
        let mut weights = [None; 3];
        for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            let (kind, weight) = part.split_once('=').unwrap_or((part, "1"));
            let kind: Eviction = kind.parse()?;
            let weight = weight.trim().parse().ok().filter(|weight| (0.0..=1e12).contains(weight));
            let weight =
                weight.ok_or_else(|| format!("in `{part}`, the weight must be a number, 0 or more"))?;
            if weights[kind as usize].replace(weight).is_some() {
                return Err(format!("`{}` is given twice", kind.name()));
            }
        }
        let weights = weights.map(|weight| weight.unwrap_or(0.0));
        if weights == [0.0; 3] {
            return Err("some kind needs a weight above 0, as in none=1,requeue=1,checkpoint=1".into());
        }
        Ok(Mix(weights))
    }
}

impl Mix {
    /// The kind at `share` of the way through the weights, for `share` in [0, 1).
    fn kind_at(self, share: f64) -> Eviction {
        let [none, requeue, checkpoint] = self.0;
        match share * (none + requeue + checkpoint) {
            point if point < none => Eviction::None,
            point if point < none + requeue => Eviction::Requeue,
            _ => Eviction::Checkpoint,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Chance {
    pub seed: u64,
    pub figures: Figures,
    /// Cycles are told apart by their distance from this, so that the date does not change the draws.
    pub zero: Time,
}

impl Chance {
    pub fn job_kind(&self, number: u64) -> Eviction {
        self.figures.mix.kind_at(self.generator(&["job"], [number, 0]).random())
    }

    /// Hashes with FNV-1a, because the standard hasher may change between releases of Rust.
    fn generator(&self, names: &[&str], numbers: [u64; 2]) -> Pcg64Mcg {
        let names = names.iter().flat_map(|name| name.bytes().chain([0]));
        let numbers = numbers.into_iter().flat_map(u64::to_le_bytes);
        let bytes = self.seed.to_le_bytes().into_iter().chain(names).chain(numbers);
        let hash = bytes.fold(0xcbf2_9ce4_8422_2325, |hash: u64, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
        });
        Pcg64Mcg::seed_from_u64(hash)
    }

    fn since_zero(&self, cycle: Time) -> u64 {
        (cycle - self.zero).millis().cast_unsigned()
    }
}

impl World for Chance {
    fn course(&self, task: &TaskRef, try_number: u32) -> Course {
        let numbers = [self.since_zero(task.key.cycle.time), try_number.into()];
        let mut draws = self.generator(&["task", &task.workflow, &task.name()], numbers);
        let mut factor = (self.figures.runtime_sigma * draws.sample::<f64, _>(StandardNormal)).exp();
        if draws.random::<f64>() < self.figures.slow_chance {
            factor *= self.figures.slow_factor;
        }
        let takes = Course::declared(task).takes.scaled(factor);
        let fails = draws.random::<f64>() < self.figures.failure_chance;
        Course { takes, fails_after: fails.then(|| takes.scaled(draws.random())) }
    }

    fn arrival(&self, input: &InputRef) -> Option<Time> {
        let cycle = input.key.cycle.time;
        let Some(expected) = input.graph[input.key.input].expected else { return Some(cycle) };
        let mut draws =
            self.generator(&["input", &input.workflow, &input.name()], [self.since_zero(cycle), 0]);
        let mut delay = self.figures.input_delay.scaled(draws.sample(Exp1));
        if draws.random::<f64>() < self.figures.late_chance {
            delay += self.figures.late_by;
        }
        Some(cycle + expected - self.figures.input_lead + delay)
    }

    fn outage(&self, node: u32, so_far: u32) -> Option<Outage> {
        let mean = self.figures.node_mtbf?;
        let after = mean.scaled(self.generator(&["node"], [node.into(), so_far.into()]).sample(Exp1));
        Some(Outage { after: after.max(Span::SECOND), lasts: self.figures.node_repair })
    }
}
