//! Drives the real binary together with outside programs. Run these with `tests/system/run`.

mod accounts;
#[allow(dead_code)]
#[path = "../cli/cluster.rs"]
mod cluster;
mod ecflow;
mod fetching;
mod grib_products;
mod limits;
mod servers;
#[allow(dead_code)]
#[path = "../cli/support.rs"]
mod support;
mod wis2;
