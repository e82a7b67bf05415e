//! How stated chances of being late compare with what then happened.

use isotach_engine::TaskKey;
use isotach_workflow::{Span, Time};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Ending, History, Reading};

/// How long before a deadline a warning is judged.
const NOTICE: Span = Span::from_secs(15 * 60);
const WARNS_FROM: f64 = 0.5;

#[derive(Clone, Debug, Default)]
pub struct Calibration {
    /// By tenths of stated chance.
    pub bins: [Bin; 10],
    squared_error: f64,
    late_products: usize,
    warned_late: usize,
    warned_on_time: usize,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Bin {
    pub count: usize,
    stated: f64,
    late: usize,
}

impl Calibration {
    /// Adds a run. Deadlines after its end are left out, and so are tasks that were skipped.
    pub fn add(&mut self, history: &History, chance: impl Fn(&Reading) -> f64) {
        let finished = history.stretches.iter().filter(|stretch| stretch.ending == Ending::Finished);
        let ends: FxHashMap<TaskKey, Time> =
            finished.filter_map(|stretch| Some((stretch.task()?.key, stretch.end))).collect();
        let skipped: FxHashSet<TaskKey> = history.skipped.iter().map(|(task, _)| task.key).collect();
        let is_judged =
            |reading: &&Reading| reading.deadline <= history.end && !skipped.contains(&reading.task.key);
        for reading in history.readings.iter().filter(is_judged) {
            let late = ends.get(&reading.task.key).is_none_or(|&end| end > reading.deadline);
            let stated = chance(reading);
            let bin = &mut self.bins[((stated * 10.0) as usize).min(9)];
            *bin =
                Bin { count: bin.count + 1, stated: bin.stated + stated, late: bin.late + usize::from(late) };
            self.squared_error += (stated - f64::from(late)).powi(2);
            if reading.deadline - reading.at == NOTICE {
                self.late_products += usize::from(late);
                self.warned_late += usize::from(late && stated >= WARNS_FROM);
                self.warned_on_time += usize::from(!late && stated >= WARNS_FROM);
            }
        }
    }

    pub fn readings(&self) -> usize {
        self.bins.iter().map(|bin| bin.count).sum()
    }

    /// Between stated chance and observed frequency, over the bins, weighted by count.
    pub fn gap(&self) -> f64 {
        self.bins.iter().map(|bin| (bin.stated - bin.late as f64).abs()).sum::<f64>() / self.readings() as f64
    }

    pub fn brier_score(&self) -> f64 {
        self.squared_error / self.readings() as f64
    }

    /// The share of late products that stood at 0.5 or more, 15 minutes before their deadline.
    pub fn caught(&self) -> f64 {
        self.warned_late as f64 / self.late_products as f64
    }

    /// The share of those that stood so and were then on time.
    pub fn false_alarms(&self) -> f64 {
        self.warned_on_time as f64 / (self.warned_late + self.warned_on_time) as f64
    }
}

impl Bin {
    pub fn stated(&self) -> f64 {
        self.stated / self.count as f64
    }

    pub fn observed(&self) -> f64 {
        self.late as f64 / self.count as f64
    }
}
