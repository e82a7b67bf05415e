//! The resources and time limit in a script's Slurm, PBS and LSF directives.

use isotach_workflow::{Span, parse_memory_mib};

use crate::suite::Resources;

pub(super) const PREFIXES: [&str; 3] = ["#SBATCH", "#PBS", "#BSUB"];

#[derive(Default)]
pub(super) struct Directives {
    pub resources: Resources,
    pub time_limit: Option<Span>,
    /// Requests for resources whose values make no sense.
    pub unread: Vec<String>,
    /// Whether there are others, such as a queue or an account.
    pub has_others: bool,
    threads: Option<u64>,
    memory_per_core: Option<u64>,
}

impl Directives {
    pub fn read(lines: impl Iterator<Item = String>) -> Directives {
        let mut directives = Directives::default();
        for line in lines {
            let mut words = line.split_whitespace().peekable();
            let system = words.next().unwrap_or_default();
            while let Some(word) = words.next().filter(|word| !word.starts_with('#')) {
                let (option, value) = match word.split_once('=').filter(|_| word.starts_with("--")) {
                    Some(pair) => pair,
                    None if has_value_attached(word) => word.split_at(2),
                    None => (word, words.next_if(|next| !next.starts_with('-')).unwrap_or_default()),
                };
                if directives.take(system, option, value.trim_matches(['"', '\''])).is_none() {
                    directives.unread.push(format!("{system} {option} {value}"));
                }
            }
        }
        let (resources, threads) = (&mut directives.resources, directives.threads.unwrap_or(1));
        resources.cores_per_node = resources.cores_per_node.map(|tasks| tasks * threads);
        resources.cores = resources
            .cores
            .or(directives.threads.and(resources.nodes.or(Some(1))))
            .map(|tasks| tasks * threads);
        let cores = resources
            .cores_per_node
            .or(resources.cores.map(|cores| cores.div_ceil(resources.nodes.unwrap_or(1))));
        resources.memory_mib = resources
            .memory_mib
            .or(directives.memory_per_core.map(|mib| mib.saturating_mul(cores.unwrap_or(1))));
        directives
    }

    /// `None` if the value makes no sense.
    fn take(&mut self, system: &str, option: &str, value: &str) -> Option<()> {
        let resources = &mut self.resources;
        match (system, option) {
            ("#SBATCH", "-N" | "--nodes") | ("#BSUB", "-nnodes") => {
                resources.nodes = Some(count(value.split('-').next()?)?)
            }
            ("#SBATCH", "-n" | "--ntasks") | ("#BSUB", "-n") => resources.cores = Some(count(value)?),
            ("#SBATCH", "--ntasks-per-node" | "--tasks-per-node") => {
                resources.cores_per_node = Some(count(value)?)
            }
            ("#SBATCH", "-c" | "--cpus-per-task") => self.threads = Some(count(value)?),
            ("#SBATCH", "--mem") => resources.memory_mib = Some(memory(value)?),
            ("#SBATCH", "--mem-per-cpu") => self.memory_per_core = Some(memory(value)?),
            ("#SBATCH", "--gpus-per-node") => resources.gpus = Some(count(value.rsplit(':').next()?)?),
            ("#SBATCH", "--gres") if value.starts_with("gpu") => {
                resources.gpus = count(value.rsplit(':').next()?).or(Some(1))
            }
            ("#SBATCH", "--exclusive") | ("#BSUB", "-x") => resources.exclusive = true,
            ("#SBATCH", "-t" | "--time") => self.time_limit = Some(slurm_time(value)?),
            ("#BSUB", "-W") => self.time_limit = Some(sexagesimal(value, &[60, 3600])?),
            ("#BSUB", "-R") if let Some((_, rest)) = value.split_once("ptile=") => {
                resources.cores_per_node = Some(count(rest.split(']').next()?)?)
            }
            ("#PBS", "-l") => {
                value.split(',').map(|request| self.pbs(request)).fold(Some(()), Option::and)?
            }
            _ => self.has_others = true,
        }
        Some(())
    }

    fn pbs(&mut self, request: &str) -> Option<()> {
        if let Some(time) = request.strip_prefix("walltime=") {
            return sexagesimal(time, &[1, 60, 3600]).map(|limit| self.time_limit = Some(limit));
        }
        let resources = &mut self.resources;
        let chunks = request.strip_prefix("select=").or(request.strip_prefix("nodes="));
        for chunk in chunks.unwrap_or(request).split('+') {
            for (position, part) in chunk.split(':').enumerate() {
                match part.split_once('=') {
                    None if chunks.is_some() && position == 0 => {
                        *resources.nodes.get_or_insert(0) += count(part)?
                    }
                    Some(("ncpus" | "ppn", cores)) => {
                        resources.cores_per_node = resources.cores_per_node.max(Some(count(cores)?))
                    }
                    Some(("mem", amount)) => {
                        resources.memory_mib = resources.memory_mib.max(Some(memory(amount)?))
                    }
                    Some(("ngpus", gpus)) => resources.gpus = Some(count(gpus)?),
                    _ if part.contains("excl") => resources.exclusive = true,
                    _ => self.has_others = true,
                }
            }
        }
        Some(())
    }
}

/// As `-N4` has. LSF's `-nnodes` is one option, and not `-n` with a value.
fn has_value_attached(word: &str) -> bool {
    !word.starts_with("--") && word != "-nnodes" && word.len() > 2 && word.is_char_boundary(2)
}

fn count(text: &str) -> Option<u64> {
    text.parse().ok().filter(|count| (1..=1_000_000).contains(count))
}

fn memory(text: &str) -> Option<u64> {
    text.parse::<u32>().ok().or_else(|| parse_memory_mib(text).ok()).map(u64::from)
}

fn slurm_time(text: &str) -> Option<Span> {
    match (text.split_once('-'), text.matches(':').count()) {
        (Some((days, rest)), colons @ 0..=2) => {
            sexagesimal(&format!("{days}:{rest}"), &[1, 60, 3600, 86_400][2 - colons..])
        }
        (None, 0) => sexagesimal(text, &[60]),
        _ => sexagesimal(text, &[1, 60, 3600]),
    }
}

fn sexagesimal(text: &str, units: &[i64]) -> Option<Span> {
    crate::suite::colon_time(text, units).filter(|&limit| limit > Span::ZERO)
}
