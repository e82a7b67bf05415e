//! Where a state may be kept.
//!
//! SQLite's write-ahead log needs shared memory and locks that network file systems do not reliably give.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::lock::Lock;

const OVERRIDE: &str = "ISOTACH_ALLOW_NETWORK_STATE";

/// By the number that `statfs` gives.
const NETWORK_FILE_SYSTEMS: [(u32, &str); 13] = [
    (0x0000_6969, "NFS"),
    (0x0BD0_0BD0, "Lustre"),
    (0x4750_4653, "GPFS"),
    (0x1983_0326, "BeeGFS"),
    (0x00C3_6400, "CephFS"),
    (0xAAD7_AAEA, "PanFS"),
    (0x0000_517B, "SMB"),
    (0xFE53_4D42, "SMB"),
    (0xFF53_4D42, "SMB"),
    (0x5346_414F, "AFS"),
    (0x6B41_4653, "AFS"),
    (0x0116_1970, "GFS2"),
    (0x7461_636F, "OCFS2"),
];

/// Makes `folder` if need be, and keeps everyone else from writing a state there.
pub(super) fn claim(folder: &Path) -> Result<Lock> {
    // Other users may reach the socket. Every other file in it is private.
    (DirBuilder::new().recursive(true).mode(0o711).create(folder))
        .with_context(|| format!("cannot make the state folder {}", folder.display()))?;
    if std::env::var_os(OVERRIDE).is_none_or(|value| value != "1") {
        let found =
            rustix::fs::statfs(folder).with_context(|| format!("cannot read {}", folder.display()))?;
        check(folder, found.f_type as u32)?;
    }
    Lock::take(folder)
}

fn check(folder: &Path, file_system: u32) -> Result<()> {
    if let Some((_, name)) = NETWORK_FILE_SYSTEMS.iter().find(|(number, _)| *number == file_system) {
        bail!(
            "{} is on {name}, where the state can be damaged without warning: choose a --state on a local disk, \
             and keep a copy on {name} with `isotach backup`. To take the risk, set {OVERRIDE}=1",
            folder.display()
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn network_file_systems_are_refused_by_name_and_local_ones_are_taken() {
        let refusal = check(Path::new("/home/nwp"), libc::NFS_SUPER_MAGIC as u32).unwrap_err().to_string();
        assert!(refusal.contains("/home/nwp is on NFS") && refusal.contains("local disk"), "{refusal}");
        for local in [libc::EXT4_SUPER_MAGIC, libc::XFS_SUPER_MAGIC, libc::TMPFS_MAGIC] {
            check(Path::new("/var/lib/isotach"), local as u32).unwrap();
        }
    }
}
