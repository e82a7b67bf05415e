//! Drives the real binary from outside.

mod support;
mod usage;
