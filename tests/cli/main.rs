//! Drives the real binary from outside.

mod agents;
mod arrival;
mod check;
mod plan;
mod simulate;
mod suites;
mod support;
mod truth;
mod usage;
