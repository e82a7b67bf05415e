//! Drives the engine on a virtual clock.
//!
//! [`simulate`] runs a [`Scenario`] in a [`World`] and returns the [`History`] of what ran when, from which
//! every figure is computed. The simulator stands in for agents, watchers and researchers; it makes no
//! scheduling decision. A [`Study`] builds scenarios from a trace, over many seeds, policies and sizes.

mod agenda;
mod calendar;
mod calibration;
mod chance;
mod csv_files;
mod driver;
mod group;
mod history;
mod node_use;
mod projects;
mod running;
mod scenario;
mod sizing;
mod study;
mod summary;
mod trace;
mod world;

pub use calendar::{cycles_between, time_zero};
pub use calibration::{Bin, Calibration};
pub use chance::{Chance, Figures, Mix};
pub use csv_files::{write_risks, write_schedule};
pub use driver::simulate;
pub use group::{GroupSummary, PoolSummary, Site};
pub use history::{Ending, History, JobFate, Reading, Settled, Stretch, Who};
pub use node_use::NodesInUse;
pub use projects::ProjectSummary;
pub use scenario::{Job, Scenario};
pub use sizing::{Probe, Sizing, fewest_nodes};
pub use study::{Study, Trial};
pub use summary::Summary;
pub use trace::{Cleaned, Dropped, JobMemory, Trace, TraceError};
pub use world::{AsDeclared, Course, Outage, World};
