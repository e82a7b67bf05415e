//! Drives the real binary from outside.

mod agents;
mod support;
mod usage;
