//! What every command shares.

use crate::support::Sandbox;

#[test]
fn an_unknown_command_exits_2() {
    Sandbox::new().run(&["forecast"]).expect_code(2).expect_stderr("forecast");
}

#[test]
fn the_version_is_printed() {
    Sandbox::new().run(&["--version"]).expect_code(0).expect_stdout(env!("CARGO_PKG_VERSION"));
}
