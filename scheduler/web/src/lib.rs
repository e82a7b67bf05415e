//! Charts, and what the scheduler serves over HTTP.

pub mod amounts;
mod aside;
pub mod charts;
mod failure;
pub mod http;
mod listen;
mod metrics;
mod portal;
mod rest;
