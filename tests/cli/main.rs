//! Drives the real binary from outside.

mod agents;
mod check;
mod plan;
mod simulate;
mod support;
mod truth;
mod usage;
