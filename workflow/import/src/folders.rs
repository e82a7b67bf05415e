//! The folders that an import was given. No other file is read on the source's word.

use std::path::{Path, PathBuf};

use isotach_workflow::Problem;
use isotach_workflow::source::Place;

const MOST_FILES: usize = 1_000_000;

pub(crate) struct Folders {
    /// The source's own.
    pub home: PathBuf,
    pub given: Vec<PathBuf>,
}

impl Folders {
    pub fn new(source: &Path, given: &[PathBuf]) -> Result<Folders, Problem> {
        let real = |path: &Path| match path.canonicalize() {
            Ok(folder) if folder.is_dir() => Ok(folder),
            Ok(_) => Err(Place::file(path).error(format!("{} is not a folder", path.display()))),
            Err(error) => Err(Place::file(path).error(format!("cannot read {}: {error}", path.display()))),
        };
        let home = source.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        Ok(Folders {
            home: real(home)?,
            given: given.iter().map(|path| real(path)).collect::<Result<_, _>>()?,
        })
    }

    /// The real path, if that is a plain file within the folders. A relative path counts from the source.
    pub fn admit(&self, path: impl AsRef<Path>) -> Option<PathBuf> {
        let real = Some(self.home.join(path)).filter(|path| path.is_file())?.canonicalize().ok()?;
        let is_within = self.given.iter().chain([&self.home]).any(|folder| real.starts_with(folder));
        is_within.then_some(real)
    }

    /// Every file under the given folders, in order. Links to folders and hidden folders are not followed.
    pub fn list(&self) -> Vec<PathBuf> {
        let (mut files, mut open) = (Vec::new(), self.given.clone());
        while let Some(folder) = open.pop().filter(|_| files.len() < MOST_FILES) {
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    true if entry.file_name().as_encoded_bytes().starts_with(b".") => {}
                    true => open.push(entry.path()),
                    false => files.push(entry.path()),
                }
            }
        }
        files.sort();
        files.dedup();
        files
    }
}
