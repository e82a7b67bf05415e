//! Drives the real binary from outside.

mod agents;
mod check;
mod support;
mod usage;
