//! What makes a plain `mpirun` start its ranks on an attempt's nodes, through `isotach rsh`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, chown};
use std::path::{Path, PathBuf};
use std::{env, io};

use isotach_proto::agent::Launch;
use rustix::process::Pid;

use crate::script;

/// The name under which `isotach` acts as `isotach rsh`. Some launchers take no arguments with it.
pub const RSH: &str = "isotach-rsh";
/// Within a spool's `bin`, the folder in which `isotach` goes by the name `srun`.
pub(crate) const STAND_INS: &str = "stand-ins";
pub const NODE: &str = "ISOTACH_NODE";
const SCRATCH: &str = "ISOTACH_SCRATCH";
pub(crate) const GPUS: &str = "CUDA_VISIBLE_DEVICES";
// Open MPI 4 reads OMPI_MCA_*, the launcher of Open MPI 5 PRTE_MCA_*, and MPICH HYDRA_*.
const HOSTFILES: [&str; 4] = [
    "ISOTACH_HOSTFILE",
    "OMPI_MCA_orte_default_hostfile",
    "PRTE_MCA_prte_default_hostfile",
    "HYDRA_HOST_FILE",
];
const HELPERS: [&str; 3] = ["OMPI_MCA_plm_rsh_agent", "PRTE_MCA_plm_ssh_agent", "HYDRA_LAUNCHER_EXEC"];
const DEFAULT_SLOTS: [&str; 2] = ["OMPI_MCA_orte_set_default_slots", "PRTE_MCA_prte_set_default_slots"];
const BINDINGS: [&str; 2] = ["OMPI_MCA_hwloc_base_binding_policy", "PRTE_MCA_hwloc_default_binding_policy"];
/// A larger count is a mistake, and would make a huge host file.
const MOST_SLOTS: usize = 4096;

const SETTINGS: [(&str, &str); 17] = [
    // A batch script's SLURM_* and PBS_* variables would send the launchers to those systems.
    ("OMPI_MCA_plm", "rsh"),
    ("OMPI_MCA_ras", "^slurm,tm,gridengine,lsf"),
    ("PRTE_MCA_plm", "ssh"),
    ("PRTE_MCA_ras", "^slurm,tm,pbs,gridengine,lsf"),
    ("HYDRA_RMK", "user"),
    ("HYDRA_LAUNCHER", "rsh"),
    // The daemons then detach, and need nothing of ours once they run.
    ("OMPI_MCA_plm_rsh_no_tree_spawn", "1"),
    ("OMPI_MCA_plm_rsh_num_concurrent", "32"),
    ("PRTE_MCA_plm_ssh_no_tree_spawn", "1"),
    ("PRTE_MCA_plm_ssh_num_concurrent", "32"),
    // Variables travel with the command. Passed on again, they would override those that differ by node.
    ("OMPI_MCA_plm_rsh_pass_environ_mca_params", "0"),
    ("PRTE_MCA_plm_ssh_pass_environ_mca_params", "0"),
    ("HYDRA_ENV", "none"),
    // A node's name need not be a host's, so it is neither shortened, abbreviated nor looked up.
    ("OMPI_MCA_orte_keep_fqdn_hostnames", "1"),
    ("PRTE_MCA_prte_keep_fqdn_hostnames", "1"),
    ("OMPI_MCA_regx", "naive"),
    ("OMPI_MCA_if_base_do_not_resolve", "1"),
];

/// As the kernel names them. They answer a signal by killing their ranks within a second or two, or by passing
/// it on to ranks that have had it.
const LAUNCHERS: [&str; 7] = ["mpirun", "mpiexec", "orterun", "orted", "prterun", "prted", "hydra_pmi_proxy"];

/// Whether the process is to be spared the signal that begins an attempt's grace.
pub(crate) fn is_launcher(pid: Pid) -> bool {
    let name = fs::read_to_string(format!("/proc/{}/comm", pid.as_raw_pid())).unwrap_or_default();
    name.trim_end().split('.').next().is_some_and(|stem| stem == RSH || LAUNCHERS.contains(&stem))
}

/// In memory, since Open MPI maps files there. It is removed with the attempt's last process.
pub(crate) fn scratch_folder(mark: u64) -> PathBuf {
    format!("/dev/shm/isotach.{mark:x}").into()
}

/// The variables for a launch, and the files that they name.
pub(crate) fn prepare(
    launch: &Launch,
    bin: &Path,
    mark: u64,
    owner: Option<u32>,
) -> io::Result<Vec<(&'static str, OsString)>> {
    let given = |name: &str| launch.env.iter().rfind(|it| it.name == name).map(|it| &*it.value);
    let count = |name| given(name)?.trim().parse().ok().filter(|count| (1..=MOST_SLOTS).contains(count));
    let slots = count("ISOTACH_TASKS_PER_NODE").or_else(|| count("ISOTACH_CORES")).unwrap_or(1);
    let hosts = given("ISOTACH_HOSTS").unwrap_or_default();
    // Open MPI splits the helper's name at spaces. The bare name is found on PATH.
    let helper = if bin.to_string_lossy().contains(' ') { RSH.into() } else { bin.join(RSH) };

    let mut variables: Vec<_> = SETTINGS.map(|(name, value)| (name, OsString::from(value))).into();
    variables.extend(HELPERS.map(|name| (name, helper.clone().into())));
    variables.push((NODE, launch.node.clone().into()));
    // For a node with no host file, and also for one that has a single line there.
    let default_slots = if hosts.contains(',') { 1 } else { slots };
    variables.extend(DEFAULT_SLOTS.map(|name| (name, default_slots.to_string().into())));
    // Each mpirun on a shared node would bind its ranks to the same first cores.
    if launch.most_cores > 0 && BINDINGS.iter().all(|name| given(name).is_none()) {
        variables.extend(BINDINGS.map(|name| (name, "none".into())));
    }
    if hosts.contains(',') {
        let (folder, file) = (scratch_folder(mark), scratch_folder(mark).join("hosts"));
        DirBuilder::new().mode(0o700).create(&folder)?;
        fs::write(&file, host_file(hosts, slots, given("ISOTACH_TASKS").and_then(|it| it.parse().ok())))?;
        chown(&file, owner, None)?;
        chown(&folder, owner, None)?;
        variables.extend(HOSTFILES.map(|name| (name, file.clone().into())));
        variables.push((SCRATCH, folder.into()));
    }
    Ok(variables)
}

/// A line for each slot. A job that has asked for fewer `tasks` than would fill them has those, spread evenly.
fn host_file(hosts: &str, slots: usize, tasks: Option<usize>) -> String {
    let nodes = hosts.split(',').count();
    let tasks = tasks.unwrap_or(usize::MAX).clamp(nodes, nodes * slots);
    let lines =
        |(place, host)| format!("{host}\n").repeat(tasks / nodes + usize::from(place < tasks % nodes));
    hosts.split(',').enumerate().map(lines).collect()
}

/// Whether the variable names a file of an attempt, and so must not be inherited by a job that it submits.
pub(crate) fn is_stale(name: &str, value: &str) -> bool {
    name == SCRATCH || HOSTFILES.contains(&name) && value.starts_with("/dev/shm/isotach.")
}

/// Open MPI names its files after the host, so nodes that share one need folders of their own. These are only
/// for its daemons: `mpirun` would hand its own to every rank.
pub(crate) fn private_folders() -> Vec<(OsString, OsString)> {
    let names = [
        "OMPI_MCA_orte_tmpdir_base",
        "OMPI_MCA_btl_vader_backing_directory",
        "OMPI_MCA_osc_sm_backing_directory",
        "OMPI_MCA_osc_rdma_backing_directory",
    ];
    env::var_os(SCRATCH)
        .into_iter()
        .flat_map(|folder| names.map(|name| (name.into(), folder.clone())))
        .collect()
}

/// A caller's variables, with ours in place of those that hold only on its own node.
pub(crate) fn on_this_node(mut variables: BTreeMap<OsString, OsString>) -> BTreeMap<OsString, OsString> {
    let own = [
        NODE,
        SCRATCH,
        GPUS,
        script::BIN,
        script::OWN_PATH,
        script::CREDENTIAL,
        script::SUPERVISOR,
        "HOSTNAME",
    ];
    for name in own.into_iter().chain(HOSTFILES).chain(HELPERS) {
        match env::var_os(name) {
            Some(value) => variables.insert(name.into(), value),
            None => variables.remove(&OsString::from(name)),
        };
    }
    variables.extend(private_folders());
    if let (Some(bin), Some(path)) = (env::var_os(script::BIN), variables.get_mut(&OsString::from("PATH"))) {
        *path = [bin.as_os_str(), path].join(":".as_ref());
    }
    variables
}

#[cfg(test)]
mod tests {
    use super::host_file;

    #[test]
    fn a_job_has_no_more_slots_than_the_tasks_that_it_asked_for() {
        assert_eq!(host_file("a,b", 2, None), "a\na\nb\nb\n");
        assert_eq!(host_file("a,b", 2, Some(3)), "a\na\nb\n");
    }
}
