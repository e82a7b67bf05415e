//! `isotach arrived`: a sender's word that data has come.

use std::path::{PathBuf, absolute};
use std::process::ExitCode;

use anyhow::Result;
use isotach_proto::client::Announcement;

use crate::client::{Target, reply};
use crate::output;

/// Say that an input's data is complete, as LDM or Sarracenia would
///
/// Its files then need not settle, but must still be whole. Saying it twice changes nothing.
#[derive(clap::Args)]
pub struct Args {
    /// WORKFLOW/CYCLE/INPUT
    #[arg(required_unless_present = "file", conflicts_with = "file")]
    input: Option<String>,
    /// Name the input by its `file`
    #[arg(long, value_name = "PATH")]
    file: Option<PathBuf>,
    /// Say what has changed in data that was delivered before. It is shown, and nothing is rerun
    #[arg(long, value_name = "TEXT")]
    correction: Option<String>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let file = args.file.map(absolute).transpose()?.map(|path| path.to_string_lossy().into_owned());
    let request = Announcement { input: args.input, file, correction: args.correction };
    let answer = args.target.with_inputs(async |client| reply(client.arrived(request).await))?;
    if args.json {
        output::json(&answer)?;
    } else {
        answer
            .inputs
            .iter()
            .try_for_each(|input| output::line(format_args!("{} {}", input.id, input.text)))?;
    }
    Ok(ExitCode::SUCCESS)
}
