//! A file that an option such as `--svg` names, for a command to write.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::Usage;

pub struct OutputFile {
    path: PathBuf,
    file: File,
}

impl OutputFile {
    /// Empties what is at `path`, unless that is one of the command's `inputs`.
    pub fn create<'a>(path: &Path, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<OutputFile> {
        let mut inputs = inputs.into_iter().filter_map(|input| input.canonicalize().ok());
        if path.canonicalize().is_ok_and(|path| inputs.any(|input| input == path)) {
            let why = format!("{} is an input of this run, and is not overwritten", path.display());
            return Err(Usage(why).into());
        }
        let file = File::create(path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(OutputFile { path: path.into(), file })
    }

    pub fn fill(self, write: impl FnOnce(File) -> io::Result<()>) -> Result<()> {
        write(self.file).with_context(|| format!("cannot write {}", self.path.display()))
    }
}
