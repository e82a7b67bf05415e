//! Drives the engine for real: store, gRPC and input watchers.
//!
//! ```text
//! agents ── grpc ──┐                  ┌─> store ─> sync thread
//! inputs ──────────┼─> driver[engine] ┼─> agents, inputs, planner thread
//! clients ─ grpc ─ api                └─> journal
//!                   └── views, built from snapshots and the store
//! ```
//!
//! [`Server::start`] runs a scheduler. [`Api`] is all that can be asked of one.

mod access;
mod accounts;
pub mod alerts;
mod api;
mod authors;
pub mod backup;
mod batch;
mod catalog;
mod clock;
mod config;
mod driver;
mod grpc;
pub mod http;
pub mod inputs;
mod journal;
mod measures;
mod owner;
pub mod parcel;
mod power;
mod process_group;
pub mod protocol;
mod server;
mod site;
mod store;
mod views;
mod wildcards;

pub use access::rules::least_role;
pub use access::{Caller, Role, Via};
pub use api::{Api, Error};
pub use authors::load_as_authors;
pub use batch::check_parameter;
pub use catalog::file_errors;
pub use clock::wall_time;
pub use config::{Cluster, Config, JobDefaults, Mode};
pub use grpc::{Seats, client_service, largest_request, or_pause};
pub use isotach_engine::JobId;
pub use journal::Follower;
pub use server::Server;
pub use site::{Channel, Site};
pub use store::{Repair, Retention, check as check_state, repair};
pub use views::reserved_amount;
pub use views::why::with_subject;
