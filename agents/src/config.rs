//! What an agent offers, and where it works.

use std::path::PathBuf;

use anyhow::{Context, Result};
use isotach_proto::Address;

#[derive(Clone, Debug)]
pub struct Config {
    pub name: String,
    pub pool: String,
    pub cores: u32,
    pub memory_mib: u64,
    pub gpus: u32,
    /// Holds outcomes and logs. Each agent needs its own, and the same one after a restart.
    pub spool: PathBuf,
    pub scheduler: Address,
    /// The `isotach` binary, which becomes the supervisor and is put on the scripts' `PATH`.
    pub program: PathBuf,
    /// Whether to give each attempt a cgroup where the host allows it.
    pub cgroups: bool,
}

impl Config {
    /// An agent that offers this whole host, under its name.
    pub fn new(scheduler: Address, spool: PathBuf) -> Result<Self> {
        let host = rustix::system::sysinfo();
        Ok(Self {
            name: host_name(),
            pool: "default".into(),
            cores: std::thread::available_parallelism()
                .context("cannot count the cores")?
                .get()
                .try_into()?,
            memory_mib: (host.totalram as u64 * u64::from(host.mem_unit)) >> 20,
            gpus: 0,
            spool,
            scheduler,
            program: std::env::current_exe().context("cannot find the isotach binary")?,
            cgroups: true,
        })
    }
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
