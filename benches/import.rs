//! How long `isotach import` takes over an ensemble, at a large centre's size and at ten times that.

use std::process::{Command, Stdio};
use std::time::Instant;

const ROUNDS: usize = 3;
const STEPS: usize = 100;

fn ecflow(members: usize) -> String {
    let post = |step| format!("task post_f{step:03}\nedit FHR {step:03}\ntrigger forecast:step >= {step}\n");
    let posts: String = (1..STEPS).map(post).collect();
    let member = |n| format!("family m{n:04}\ntask forecast\nmeter step 0 {STEPS}\n{posts}endfamily\n");
    format!("suite ensemble\n{}endsuite\n", (0..members).map(member).collect::<String>())
}

fn rocoto(members: usize) -> String {
    let values = |count| (0..count).map(|n| format!("{n:04} ")).collect::<String>();
    format!(
        "<workflow realtime='T' scheduler='slurm'><cycledef>0 0 * * * *</cycledef>
           <metatask><var name='m'>{}</var><metatask mode='serial'><var name='f'>{}</var>
             <task name='m#m#_f#f#' maxtries='2'><command>post #m# #f#</command></task>
           </metatask></metatask>
         </workflow>",
        values(members),
        values(STEPS)
    )
}

fn main() {
    println!("`isotach import`, with its files written, best of {ROUNDS}");
    for members in [130, 1300] {
        for (name, text) in [("ensemble.def", ecflow(members)), ("ensemble.xml", rocoto(members))] {
            let folder = tempfile::tempdir().unwrap();
            std::fs::write(folder.path().join(name), text).unwrap();
            let mut import = Command::new(env!("CARGO_BIN_EXE_isotach"));
            import.args(["import", name, "--output", "out"]).current_dir(folder.path()).stdout(Stdio::null());
            let round = |_| {
                let began = Instant::now();
                assert!(import.status().unwrap().success());
                began.elapsed()
            };
            let best = (0..ROUNDS).map(round).min().unwrap();
            println!("{name} {:>7} tasks {best:>10.2?}", members * STEPS);
        }
    }
}
