//! The engine's state and records as the messages of `isotach.proto`, which every front end shows.

mod alarms;
mod board;
mod changes;
mod chart;
mod cycles;
mod deadlines;
pub mod fairness;
mod happenings;
pub mod inputs;
mod lanes;
pub mod moves;
pub mod node_search;
mod nodes;
pub mod pool_use;
mod report;
mod reservations;
mod risks;
mod task;
pub mod usage;
pub mod why;
mod work;

pub use alarms::{alarm, alarm_entry, alarm_news, alarm_on, silence};
pub use board::board;
pub use changes::{Edit, change};
pub use chart::{Baseline, lanes};
pub use cycles::{Detail, Parts, cycle, stored_summary, summary};
pub use happenings::happening;
pub use nodes::Scene;
pub use report::Tally;
pub use reservations::{Stretch, booking, reservations, reserved_amount};
pub use risks::risk;
pub use task::task_detail;
pub use work::{attempt, job, node_silence};

use isotach_workflow::Time;

fn time(time: Option<Time>) -> Option<String> {
    time.map(|time| time.to_string())
}

pub fn cycle_id(workflow: &str, cycle: Time) -> String {
    format!("{workflow}/{}", cycle.compact())
}
