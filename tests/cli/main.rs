//! Drives the real binary from outside.

mod agents;
mod arrival;
mod check;
mod cluster;
mod crashes;
mod demo;
mod fencing;
mod import;
mod jobs;
mod operating;
mod plan;
mod readme;
mod remote;
mod run;
mod secrets;
mod serve;
mod simulate;
mod suites;
mod support;
mod truth;
mod usage;
