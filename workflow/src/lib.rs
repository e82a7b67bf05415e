//! Reads workflow files into a checked model and each cycle's graph.

mod resources;
mod time;

pub use resources::{Amount, Request};
pub use time::{Span, Time};
