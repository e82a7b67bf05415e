//! The schedule file: a CSV row for each stretch of running, in the order of launch.

use std::io;

use crate::{History, Scenario, Who};

pub fn write_schedule(scenario: &Scenario, history: &History, to: impl io::Write) -> io::Result<()> {
    let mut file = csv::Writer::from_writer(to);
    file.write_record(["kind", "id", "start_s", "end_s", "nodes", "useful_s"])?;
    for stretch in &history.stretches {
        let (kind, id) = match &stretch.who {
            Who::Task(task) => ("task", task.to_string()),
            Who::Job { index, .. } => ("job", scenario.jobs[*index].number.to_string()),
        };
        // Display, unlike the CSV writer's own form, leaves `.0` off whole numbers.
        let [start, end, nodes, useful] = [
            scenario.on_trace_clock(stretch.start).as_secs_f64(),
            scenario.on_trace_clock(stretch.end).as_secs_f64(),
            scenario.share(stretch.request),
            stretch.useful.as_secs_f64(),
        ]
        .map(|number| number.to_string());
        file.write_record([kind, &id, &start, &end, &nodes, &useful])?;
    }
    file.flush()
}
