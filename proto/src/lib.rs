//! The gRPC messages and services, generated from the `.proto` files beside this crate, and the way to reach them.

pub mod agent;
mod base64_text;
pub mod client;
mod dial;
pub mod one_call;
pub mod socket;
pub mod tls;

pub use dial::{Address, host_and_port, node_name, socket_of_state};

/// The descriptors of every service, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
