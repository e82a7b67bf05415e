//! A cgroup (v2) for each running attempt, beneath the supervisor's own.
//!
//! Making and removing a cgroup costs a good part of a launch, so empty ones are used again.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::Access;
use rustix::process::Pid;

use crate::spool::Spool;

const MOUNTS: [&str; 2] = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"];
const PREFIX: &str = "isotach-";

pub struct Cgroups {
    root: PathBuf,
    empty: Vec<PathBuf>,
    named: u64,
}

impl Cgroups {
    /// `None` where the supervisor's cgroup is not ours to divide.
    pub fn create(spool: &Spool, name: &str) -> Option<Self> {
        let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
        let own = memberships.lines().find_map(|line| line.strip_prefix("0::/"))?;
        let mount = MOUNTS.iter().map(Path::new).find(|mount| mount.join("cgroup.controllers").exists())?;
        rustix::fs::access(mount.join(own).join("cgroup.procs"), Access::WRITE_OK).ok()?;
        let root = mount.join(own).join(format!("{PREFIX}{name}"));
        fs::write(spool.cgroup_note(), root.as_os_str().as_bytes()).ok()?;
        fs::create_dir(&root).ok()?;
        Some(Self { root, empty: Vec::new(), named: 0 })
    }

    /// Kills and removes whatever an earlier supervisor of this spool folder left.
    pub fn clear_predecessor(spool: &Spool) {
        let Ok(note) = fs::read(spool.cgroup_note()) else { return };
        let root = PathBuf::from(OsString::from_vec(note));
        if root.file_name().is_some_and(|name| name.as_bytes().starts_with(PREFIX.as_bytes())) {
            kill(&root);
            remove_patiently(&root);
        }
    }

    pub fn take(&mut self) -> Option<PathBuf> {
        self.empty.pop().or_else(|| {
            self.named += 1;
            let cgroup = self.root.join(self.named.to_string());
            fs::create_dir(&cgroup).is_ok().then_some(cgroup)
        })
    }

    /// Takes back an empty cgroup. One that was killed is not used again, because some kernels go on to
    /// kill the next process that is cloned into it.
    pub fn give_back(&mut self, cgroup: PathBuf, killed: bool) {
        if killed {
            remove_patiently(&cgroup);
        } else {
            self.empty.push(cgroup);
        }
    }
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        remove_patiently(&self.root);
    }
}

/// The processes in `cgroup` and in any that they made beneath it.
pub fn members(cgroup: &Path) -> Vec<Pid> {
    let listed = fs::read_to_string(cgroup.join("cgroup.procs")).unwrap_or_default();
    let own = listed.lines().filter_map(|line| Pid::from_raw(line.parse().ok()?));
    own.chain(children(cgroup).flat_map(|child| members(&child))).collect()
}

/// Outruns any fork, from Linux 5.14 on. Before that it does nothing.
pub fn kill(cgroup: &Path) {
    fs::write(cgroup.join("cgroup.kill"), "1").ok();
}

/// A process keeps its cgroup busy for a moment after it has died.
fn remove_patiently(cgroup: &Path) {
    children(cgroup).for_each(|child| remove_patiently(&child));
    for _ in 0..50 {
        match fs::remove_dir(cgroup) {
            Err(error) if error.raw_os_error() == Some(libc::EBUSY) => {
                std::thread::sleep(Duration::from_millis(2))
            }
            _ => break,
        }
    }
}

fn children(cgroup: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(cgroup).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path())
}
