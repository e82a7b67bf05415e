//! Groups of options, and the values that they take.

pub mod consent;
pub mod equipment;
pub mod imagined;
pub mod listen;
pub mod output_file;
pub mod place;
pub mod roaming;
pub mod site;
pub mod slurm;
pub mod values;
