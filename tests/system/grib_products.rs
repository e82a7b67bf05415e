//! `workflows/grib-products`, with the real ecCodes and CDO.

use std::fs;
use std::process::Command;

use crate::support::Sandbox;

const RUN: [&str; 6] = ["run", "a suite/grib-products.yaml", "--cycle", "2026010106", "--state", "state"];
/// The cycle is long past its deadlines.
const DONE_BUT_LATE: i32 = 3;

/// A copy of the suite, with every step of its sample delivered.
fn suite_with_sample() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy_suite("grib-products", &["grib-products.yaml", "grid.txt", "make-sample"], "a suite");
    let mut make_sample = Command::new(sandbox.path("a suite/make-sample"));
    make_sample.arg("2026010106");
    sandbox.start_command(make_sample).wait().expect_code(0);
    sandbox
}

#[test]
fn the_sample_forecast_gives_the_extremes_that_were_put_into_it() {
    let sandbox = suite_with_sample();
    sandbox.run(&RUN).expect_code(DONE_BUT_LATE);
    assert_eq!(
        sandbox.read("a suite/output/2026010106/summary.txt"),
        "2026-01-01T06:00:00Z + 24 h: up to 20.0 degC and 38.9 kt, down to 980.0 hPa\n"
    );
}

#[test]
fn a_step_that_is_cut_short_gives_no_product_and_spares_the_others() {
    let sandbox = suite_with_sample();
    let last_step = sandbox.path("a suite/incoming/2026010106/step024.grib2");
    let whole = fs::read(&last_step).unwrap();
    fs::write(last_step, &whole[..whole.len() - 100]).unwrap();

    let run = sandbox.run(&RUN).expect_code(1);
    run.expect_output("cut short inside GRIB message 4");
    assert!(sandbox.path("a suite/output/2026010106/surface018.nc").exists());
    assert!(!sandbox.path("a suite/output/2026010106/fields024.grib2").exists());
}
