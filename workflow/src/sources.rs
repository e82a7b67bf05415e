//! The text that a workflow was loaded from, so that it can be loaded again whatever becomes of its files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::problem::{Place, Problem};
use crate::yaml::read_text;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sources {
    /// The absolute path of the main file.
    pub path: String,
    /// By path from the main file's folder, as the includes spell it. The main file is among them.
    pub texts: BTreeMap<String, String>,
}

/// Where included files come from, and those that have been read.
pub(crate) struct Files<'k> {
    kept: Option<&'k Sources>,
    /// The name in [`Sources::texts`] of each included file.
    names: BTreeMap<PathBuf, PathBuf>,
    texts: BTreeMap<String, String>,
}

impl Sources {
    pub(crate) fn main_text(&self) -> String {
        self.texts.get(&file_name(Path::new(&self.path))).cloned().unwrap_or_default()
    }
}

impl<'k> Files<'k> {
    pub fn on_disk() -> Files<'k> {
        Files { kept: None, names: BTreeMap::new(), texts: BTreeMap::new() }
    }

    pub fn kept(sources: &'k Sources) -> Files<'k> {
        Files { kept: Some(sources), ..Files::on_disk() }
    }

    /// The file at `path`, which the file at `includer` calls `written`.
    pub fn read(&mut self, path: &Path, includer: &Path, written: &str) -> Result<String, Problem> {
        let folder = self.names.get(includer).and_then(|name| name.parent());
        let name = folder.unwrap_or(Path::new("")).join(written);
        let key = name.to_string_lossy().into_owned();
        let text = match self.kept {
            None => read_text(path)?,
            Some(kept) => {
                kept.texts.get(&key).cloned().ok_or_else(|| Place::file(path).error("no copy was kept"))?
            }
        };
        self.names.insert(path.to_owned(), name);
        self.texts.insert(key, text.clone());
        Ok(text)
    }

    pub fn into_sources(mut self, main: &Path, text: String) -> Sources {
        self.texts.insert(file_name(main), text);
        Sources { path: main.to_string_lossy().into_owned(), texts: self.texts }
    }
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
