//! A run's history as CSV files, with times on the trace's clock.

use std::io;

use crate::{History, Scenario, Who};

/// A row for each stretch of running, in the order of launch.
pub fn write_schedule(scenario: &Scenario, history: &History, to: impl io::Write) -> io::Result<()> {
    let mut file = csv::Writer::from_writer(to);
    file.write_record(["kind", "id", "start_s", "end_s", "nodes", "useful_s"])?;
    for stretch in &history.stretches {
        let (kind, id) = match &stretch.who {
            Who::Task(task) => ("task", task.to_string()),
            Who::Job { index } => ("job", scenario.jobs[*index].number.to_string()),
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

/// A row for each reading, in the order of time.
pub fn write_risks(scenario: &Scenario, history: &History, to: impl io::Write) -> io::Result<()> {
    let mut file = csv::Writer::from_writer(to);
    file.write_record(["id", "at_s", "deadline_s", "chance_late"])?;
    for reading in &history.readings {
        let seconds = |time| scenario.on_trace_clock(time).as_secs_f64().to_string();
        let (at, deadline) = (seconds(reading.at), seconds(reading.deadline));
        file.write_record([reading.task.to_string(), at, deadline, reading.chance_late.to_string()])?;
    }
    file.flush()
}
