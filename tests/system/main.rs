//! Drives the real binary together with outside programs. Run these with `tests/system/run`.

mod ecflow;
mod grib_products;
#[allow(dead_code)]
#[path = "../cli/support.rs"]
mod support;
