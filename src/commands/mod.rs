//! One module for each command, with its `Args` and a `run` that takes them.

mod agent;
mod check;
mod event;
mod imagined;
mod meter;
mod plan;
mod simulate;
mod supervise;

use std::process::ExitCode;

/// Declares each command once. Its help text is the doc comment of its `Args`.
macro_rules! commands {
    ($($(#[$attribute:meta])* $variant:ident => $module:ident,)*) => {
        #[derive(clap::Subcommand)]
        pub enum Command {
            $($(#[$attribute])* $variant($module::Args),)*
        }

        impl Command {
            pub fn run(self) -> anyhow::Result<ExitCode> {
                match self {
                    $(Command::$variant(args) => $module::run(args),)*
                }
            }
        }
    };
}

// In the order of `--help`, as in `Check => check,`. Each also has its `mod` line above.
commands! {
    Check => check,
    Plan => plan,
    Simulate => simulate,
    Agent => agent,
    Event => event,
    Meter => meter,
    #[command(hide = true)]
    Supervise => supervise,
}
