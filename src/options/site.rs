//! The files that describe a site: the site file and the pools file.

use std::path::{Path, PathBuf};

use isotach_server::Site;
use isotach_workflow::{Group, quoted};

use crate::{Usage, output};

#[derive(clap::Args)]
pub struct SiteOption {
    /// A YAML file that says where alerts go and how nodes are powered. Without it, alarms are only shown and logged
    #[arg(long, env = "ISOTACH_SITE", value_name = "FILE")]
    site: Option<PathBuf>,
}

impl SiteOption {
    pub fn load(&self) -> Result<Site, Usage> {
        Ok(self.site.as_deref().map(load).transpose()?.unwrap_or_default())
    }

    /// As it would be typed again, after a space. Empty if it was not given.
    pub fn spelled(&self) -> String {
        self.site.iter().map(|file| format!(" --site {}", quoted(&file.to_string_lossy()))).collect()
    }
}

pub fn load(file: &Path) -> Result<Site, Usage> {
    Site::load(file).map_err(|problems| {
        output::problems(&problems);
        Usage(format!("{} is not a valid site file", file.display()))
    })
}

/// The pools file, for `serve` and `simulate`.
pub fn load_group(path: &Path) -> Result<Group, Usage> {
    Group::load(path).map_err(|problems| Usage::of_problems(&problems))
}
