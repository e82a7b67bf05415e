//! `isotach restore`: make a state from a backup.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use isotach_server::backup::{self, Restore, Restored};
use isotach_server::wall_time;
use isotach_workflow::{counted, load_folder};

use crate::output::{self, wording};

/// Make a scheduler's state from a backup, and put back the restart files that are missing
///
/// A scheduler that is started on it replaces the one that was backed up: agents that have worked for it
/// refuse the old one.
#[derive(clap::Args)]
pub struct Args {
    /// The folder of backups
    folder: PathBuf,
    /// The state folder to make
    #[arg(long, env = "ISOTACH_STATE", value_name = "DIR")]
    state: PathBuf,
    /// Which backup, as `backup --list` numbers them [default: the newest]
    #[arg(long, value_name = "N")]
    backup: Option<String>,
    /// Move aside a state that is already there
    #[arg(long)]
    replace: bool,
    /// The old nodes and their files are gone: forget the nodes, and run unfinished cycles and jobs from their start
    #[arg(long)]
    new_cluster: bool,
    /// The folder of the workflows, if it is not where it was. Restart files go beside them
    #[arg(long, value_name = "FOLDER")]
    workflows: Option<PathBuf>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let found = args.workflows.as_deref().map(load_folder);
    found.iter().for_each(|found| output::problems(&found.problems));
    let order = Restore {
        from: &args.folder,
        backup: args.backup.as_deref(),
        state: &args.state,
        replace: args.replace,
        new_cluster: args.new_cluster,
        workflows: found.as_ref().map(|found| &*found.workflows),
    };
    let restored = backup::restore(&order, wall_time())?;
    output::answer(args.json, &restored, || report(&args, &restored).join("\n"))?;
    Ok(ExitCode::SUCCESS)
}

fn report(args: &Args, restored: &Restored) -> Vec<String> {
    let Restored { backup, files_written, nodes_awaited, .. } = restored;
    let mut lines = vec![format!(
        "restored backup {} of {} into {}, and put back {files_written} of {}",
        backup.name,
        wording::to_second(&backup.taken),
        args.state.display(),
        counted(backup.files, "file"),
    )];
    let differing = restored.files_differing.iter();
    lines.extend(
        differing.map(|path| format!("{} differs from the backup's, and was left as it is", path.display())),
    );
    lines.extend(
        restored.set_aside.iter().map(|path| format!("the state that was there is in {}", path.display())),
    );
    let fate = if args.new_cluster { "will begin again" } else { "will carry on" };
    lines.extend(restored.unfinished_cycles.iter().map(|cycle| format!("{cycle} {fate}")));
    if !nodes_awaited.is_empty() {
        lines.push(format!(
            "nothing will start until these nodes have said what they ran since, or been fenced: {}",
            wording::nodes(nodes_awaited)
        ));
    }
    lines.push("submissions, commands and revocations since the backup are not in it".into());
    lines.push(format!(
        "next: stop the old scheduler, and run `isotach serve FOLDER --state {}`",
        args.state.display()
    ));
    lines
}
