//! From what a researcher hands in to what the engine and the agents are told: a script's `#SBATCH` or `#PBS`
//! lines, an application template, and the options that override both.

mod directives;
pub mod output;
mod parameters;
mod pbs;
mod size;
mod slurm;
mod template;
#[cfg(test)]
mod tests;
mod values;
pub mod variables;
mod wishes;

pub use directives::sbatch_lines;
pub use parameters::check as check_parameter;
pub use template::Templates;
pub use values::{Depends, JobName};
pub use wishes::{Prepared, Wishes, prepare};

/// As [`JobSetting::dialect`](isotach_proto::client::JobSetting::dialect) names them.
const SLURM: &str = "slurm";
const PBS: &str = "pbs";

/// A shell takes the byte-order mark and line ends of another system for parts of its commands.
fn as_unix_text(bytes: &[u8]) -> Vec<u8> {
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    if !bytes.contains(&b'\n') {
        return bytes.iter().map(|&byte| if byte == b'\r' { b'\n' } else { byte }).collect();
    }
    let lines = || bytes.split_inclusive(|&byte| byte == b'\n');
    if !lines().next().is_some_and(|first| first.ends_with(b"\r\n")) {
        return bytes.to_vec();
    }
    lines()
        .flat_map(|line| line.strip_suffix(b"\r\n").map_or([line, b""], |line| [line, b"\n"]))
        .flatten()
        .copied()
        .collect()
}
