//! The bridges of `run --slurm`: one for each pool that the workflow names.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use isotach_agents::{Config, bridge};
use isotach_proto::Address;
use isotach_workflow::{DEFAULT_POOL, Time, Workflow};

use crate::host;
use crate::options::slurm;

pub struct Bridges(Vec<(String, bridge::Config)>);

impl Bridges {
    /// None without `--slurm`. Blocks.
    pub fn open(options: &slurm::Options, workflow: &Workflow, time: Time) -> Result<Bridges> {
        if !options.slurm {
            return Ok(Bridges(Vec::new()));
        }
        let graphs = [false, true].map(|cold_start| workflow.graph(time, cold_start));
        let templates = graphs.iter().flat_map(|graph| &graph.templates);
        let mut pools: BTreeSet<&str> =
            templates.map(|it| it.pool.as_deref().unwrap_or(DEFAULT_POOL)).collect();
        pools.extend(pools.is_empty().then_some(DEFAULT_POOL));
        pools
            .into_iter()
            .map(|pool| Ok((pool.into(), options.bridge(pool)?)))
            .collect::<Result<_>>()
            .map(Bridges)
    }

    /// Compute nodes must reach a bridge's spool folder, and seldom reach the state folder. So it is made
    /// beside the workflow file, where scripts work, and the state folder holds a link to it.
    pub fn agents(&self, state: &Path, workflow_file: &Path) -> Result<Vec<Config>> {
        let agent = |(pool, bridge): &(String, bridge::Config)| {
            let (name, link) = (name(pool), host::spool(state, &name(pool)));
            if !link.exists() {
                let beside = std::path::absolute(workflow_file)?.parent().map(Path::to_owned);
                let places = [beside, std::env::home_dir(), Some(std::path::absolute(state)?)];
                let made = places.into_iter().flatten().find_map(|place| new_folder(&place));
                fs::create_dir_all(state.join("agents"))?;
                fs::remove_file(&link).ok();
                symlink(made.context("cannot make a folder for the compute nodes to share")?, &link)?;
            }
            let host = Config::new(Address::of_state(state), link)?;
            Ok(Config { name, pool: pool.clone(), ..host }.into_bridge(bridge.clone()))
        };
        self.0.iter().map(agent).collect()
    }

    /// Those that are outside the state folder, and must go along with it.
    pub fn folders(&self, state: &Path) -> impl Iterator<Item = PathBuf> {
        self.0.iter().filter_map(move |(pool, _)| fs::read_link(host::spool(state, &name(pool))).ok())
    }
}

fn name(pool: &str) -> String {
    if pool == DEFAULT_POOL { slurm::NAME.into() } else { format!("{}-{pool}", slurm::NAME) }
}

fn new_folder(place: &Path) -> Option<PathBuf> {
    let passage = fs::Permissions::from_mode(0o711);
    Some(tempfile::Builder::new().prefix(".isotach-").permissions(passage).tempdir_in(place).ok()?.keep())
}
