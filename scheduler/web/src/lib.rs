//! Charts, and what the scheduler serves over HTTP.

pub mod charts;
pub mod http;
mod webhook;
