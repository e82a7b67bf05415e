//! Drives the real binary together with outside programs. Run these with `tests/system/run`.

mod accounts;
mod api;
#[allow(dead_code)]
#[path = "../cli/api_client.rs"]
mod api_client;
mod browser;
mod clock;
#[allow(dead_code)]
#[path = "../cli/cluster.rs"]
mod cluster;
mod ecflow;
mod fetching;
mod frozen_agent;
mod frozen_scheduler;
mod full_disk;
mod grib_products;
mod limits;
mod machines;
#[path = "../cli/moving.rs"]
mod moving;
mod mpi;
mod package;
#[allow(dead_code)]
#[path = "../cli/manual/page.rs"]
mod page;
mod partition;
mod portal;
mod portal_work;
mod schema;
mod servers;
mod slurm;
#[allow(dead_code)]
#[path = "../cli/support.rs"]
mod support;
mod wis2;

/// Runs a program that sets the scene, such as `mount`.
#[track_caller]
fn system(words: &[&str]) {
    let status = std::process::Command::new(words[0]).args(&words[1..]).status();
    assert!(status.is_ok_and(|status| status.success()), "{words:?} failed; it needs root");
}
