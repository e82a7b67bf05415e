//! The report on past cycles, read from the store.

use isotach_proto::client::{Report, ReportRequest};

use super::{Api, Error, ensure_valid, parse};
use crate::clock::wall_time;
use crate::driver::engine_of;
use crate::views::Tally;

impl Api {
    pub async fn report(&self, request: ReportRequest) -> Result<Report, Error> {
        let (since, until) = (parse(&request.since)?, parse(&request.until)?);
        ensure_valid(since < until, "the period must end after it begins")?;
        self.with_present(move |present, store| {
            let (now, mut tally) = (wall_time(), Tally::default());
            for workflow in present.chosen_workflows(request.workflow.as_deref())? {
                for time in store.cycles_between(&workflow.name, since, until)? {
                    let records = store.cycle_records(&workflow.name, time)?;
                    let snapshot = engine_of(std::slice::from_ref(workflow), records, now)?.snapshot(now);
                    let cycles = snapshot.cycles.iter().filter(|cycle| cycle.key.time == time);
                    cycles.for_each(|cycle| tally.add(cycle, now));
                }
            }
            Ok(tally.report(since, until))
        })
        .await
    }
}
