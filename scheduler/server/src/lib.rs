//! Drives the engine for real: store, gRPC and input watchers.

pub mod inputs;
