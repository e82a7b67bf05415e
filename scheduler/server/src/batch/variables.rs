//! The variables that a script expects of the batch system for which it was written.

use std::collections::BTreeMap;

use isotach_engine::{Indices, Job};
use isotach_proto::client::JobSetting;

use super::{PBS, SLURM};

/// Where and how a try runs.
pub struct Allotment<'a> {
    pub job: &'a Job,
    pub setting: &'a JobSetting,
    /// Those of its array.
    pub indices: Option<&'a Indices>,
    pub hosts: &'a [&'a str],
    /// On each node.
    pub cores: u32,
    pub restarts: u32,
}

/// Whether a submitter has this variable only from a job that they are submitting from.
pub fn is_of_enclosing_job(name: &str) -> bool {
    let prefixes = ["ISOTACH_ARRAY_", "ISOTACH_TASKS", "ISOTACH_CORES_PER_TASK", "SLURM_", "PBS_"];
    prefixes.iter().any(|prefix| name.starts_with(prefix)) && !["SLURM_CONF", "PBS_CONF_FILE"].contains(&name)
}

/// What PBS tells a job of the submitter's environment.
pub fn pbs_origin(env: &BTreeMap<String, String>) -> Vec<(String, String)> {
    let names = ["HOME", "LANG", "LOGNAME", "MAIL", "PATH", "SHELL", "TZ"];
    names.iter().filter_map(|&name| Some((format!("PBS_O_{name}"), env.get(name)?.clone()))).collect()
}

#[derive(Default)]
struct Variables(Vec<(&'static str, String)>);

impl Variables {
    /// `names` are separated by spaces.
    fn set(&mut self, names: &'static str, value: impl ToString) {
        self.0.extend(names.split(' ').map(|name| (name, value.to_string())));
    }

    fn set_any(&mut self, names: &'static str, value: Option<impl ToString>) {
        value.into_iter().for_each(|value| self.set(names, value));
    }
}

/// A job's tasks in all, given that its nodes may have been changed since it was submitted. Zero if it has none.
pub fn tasks_on(setting: &JobSetting, nodes: u32) -> u32 {
    let room = setting.tasks_per_node.saturating_mul(nodes);
    if setting.tasks_follow_nodes { room } else { setting.tasks.max(nodes).min(room) }
}

impl Allotment<'_> {
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let (mut all, element) = (Variables::default(), self.job.element());
        all.set("ISOTACH_JOB_NAME", &self.job.spec.name);
        all.set_any("ISOTACH_ARRAY_ID", element.map(|element| element.array));
        all.set_any("ISOTACH_ARRAY_INDEX", element.map(|element| element.index));
        if self.setting.tasks > 0 {
            all.set("ISOTACH_TASKS", self.tasks_by_node().iter().sum::<u32>());
            all.set("ISOTACH_TASKS_PER_NODE", self.setting.tasks_per_node);
            all.set("ISOTACH_CORES_PER_TASK", self.setting.cores_per_task);
        }
        match &*self.setting.dialect {
            SLURM => self.slurm(&mut all),
            PBS => self.pbs(&mut all),
            _ => {}
        }
        all.0
    }

    /// For `PBS_NODEFILE`: a line for each process. Empty for other jobs.
    pub fn node_file(&self) -> String {
        let counts = self.hosts.iter().zip(self.tasks_by_node()).filter(|_| self.setting.dialect == PBS);
        counts.map(|(host, count)| format!("{host}\n").repeat(count as usize)).collect()
    }

    /// As evenly as can be, with more on the first nodes.
    fn tasks_by_node(&self) -> Vec<u32> {
        let nodes = self.hosts.len() as u32;
        let tasks = tasks_on(self.setting, nodes).max(nodes);
        (0..nodes).map(|nth| tasks / nodes + u32::from(nth < tasks % nodes)).collect()
    }

    fn slurm(&self, all: &mut Variables) {
        let (job, spec, setting, tasks) = (self.job, &self.job.spec, self.setting, self.tasks_by_node());
        let above_zero = |count: u32| Some(count).filter(|&count| count > 0);
        all.set("SLURM_JOB_ID SLURM_JOBID", job.id);
        all.set("SLURM_JOB_NAME", &spec.name);
        all.set("SLURM_JOB_USER", &spec.user);
        all.set("SLURM_CLUSTER_NAME", "isotach");
        all.set("SLURM_JOB_PARTITION", spec.pool.as_deref().unwrap_or("default"));
        all.set_any("SLURM_JOB_ACCOUNT", spec.project.as_ref());
        all.set("SLURM_SUBMIT_DIR", &setting.submitted_from);
        all.set("SLURM_JOB_NODELIST SLURM_NODELIST", self.hosts.join(","));
        all.set("SLURM_JOB_NUM_NODES SLURM_NNODES", self.hosts.len());
        all.set_any("SLURMD_NODENAME", self.hosts.first());
        all.set("SLURM_NODEID SLURM_PROCID SLURM_LOCALID", 0);
        all.set("SLURM_CPUS_ON_NODE", self.cores);
        all.set("SLURM_JOB_CPUS_PER_NODE", run_lengths(&vec![self.cores; self.hosts.len()]));
        all.set("SLURM_TASKS_PER_NODE", run_lengths(&tasks));
        all.set_any("SLURM_MEM_PER_NODE", above_zero(spec.request.each.memory_mib));
        all.set_any("SLURM_GPUS_ON_NODE", above_zero(spec.request.each.gpus));
        all.set_any("SLURM_RESTART_COUNT", above_zero(self.restarts));
        if setting.tasks > 0 {
            all.set("SLURM_NTASKS SLURM_NPROCS", tasks.iter().sum::<u32>());
            all.set("SLURM_NTASKS_PER_NODE", setting.tasks_per_node);
            all.set("SLURM_CPUS_PER_TASK", setting.cores_per_task);
        }
        if let (Some(element), Some(indices)) = (job.element(), self.indices) {
            let (lowest, highest, step) = indices.bounds();
            all.set("SLURM_ARRAY_JOB_ID", element.array);
            all.set("SLURM_ARRAY_TASK_ID", element.index);
            all.set("SLURM_ARRAY_TASK_COUNT", indices.count());
            all.set("SLURM_ARRAY_TASK_MIN", lowest);
            all.set("SLURM_ARRAY_TASK_MAX", highest);
            all.set("SLURM_ARRAY_TASK_STEP", step);
        }
    }

    fn pbs(&self, all: &mut Variables) {
        let (job, spec, tasks) = (self.job, &self.job.spec, self.tasks_by_node());
        match job.element() {
            Some(element) => {
                all.set("PBS_JOBID", format!("{}[{}].isotach", element.array, element.index));
                all.set("PBS_ARRAY_ID", format!("{}[].isotach", element.array));
                all.set("PBS_ARRAY_INDEX PBS_ARRAYID", element.index);
            }
            None => all.set("PBS_JOBID", format!("{}.isotach", job.id)),
        }
        all.set("PBS_JOBNAME", &spec.name);
        all.set("PBS_ENVIRONMENT", "PBS_BATCH");
        all.set("PBS_QUEUE PBS_O_QUEUE", spec.pool.as_deref().unwrap_or("default"));
        all.set_any("PBS_ACCOUNT", spec.project.as_ref());
        all.set("PBS_O_WORKDIR", &self.setting.submitted_from);
        all.set("PBS_JOBDIR", &self.setting.workdir);
        all.set("PBS_NODENUM", 0);
        all.set("PBS_TASKNUM", 1);
        all.set("PBS_NUM_NODES", self.hosts.len());
        all.set("PBS_NUM_PPN", self.setting.tasks_per_node.max(1));
        all.set("PBS_NP", tasks.iter().sum::<u32>());
        all.set("NCPUS OMP_NUM_THREADS", self.setting.cores_per_task.max(1));
    }
}

/// `3(x2),2` for 3, 3 and 2.
fn run_lengths(counts: &[u32]) -> String {
    let runs = counts.chunk_by(|a, b| a == b).map(|run| match run {
        [one] => one.to_string(),
        _ => format!("{}(x{})", run[0], run.len()),
    });
    runs.collect::<Vec<_>>().join(",")
}
