//! `isotach completions`: a completion script for a shell.

use std::process::ExitCode;

/// Print the script that completes commands and options in a shell
///
/// For bash, put `source <(isotach completions bash)` in ~/.bashrc.
#[derive(clap::Args)]
pub struct Args {
    /// The shell that will read it
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    // The generator panics if it cannot write, as on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::help::public(), "isotach", &mut script);
    crate::output::raw(&script)?;
    Ok(ExitCode::SUCCESS)
}
