//! What the store is asked for an input's history.

use anyhow::Result;
use isotach_engine::{CycleRecord, InputRecord};
use isotach_workflow::Time;

use super::Reader;

impl Reader<'_> {
    pub fn latest_cycles(self, workflow: &str, count: u32) -> Result<Vec<CycleRecord>> {
        self.values(
            "SELECT record FROM cycles WHERE workflow = ? ORDER BY cycle DESC LIMIT ?",
            (workflow, count),
        )
    }

    pub fn inputs_of_cycle(self, workflow: &str, cycle: Time) -> Result<Vec<InputRecord>> {
        self.values("SELECT record FROM inputs WHERE workflow = ? AND cycle = ?", (workflow, cycle.millis()))
    }
}
