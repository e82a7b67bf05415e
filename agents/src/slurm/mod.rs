//! The adapter for Slurm 22.05 and later. It speaks only through Slurm's own commands.

mod commands;
mod replies;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::env;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use isotach_proto::agent::Bid;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::bridge::system::{
    Access, Allocation, BatchSystem, Change, Failure, Job, Machine, State, Submission,
};
use crate::clock::wall_ms;

/// Slurm's commands give up by themselves well before this, unless they hang.
const PATIENCE: Duration = Duration::from_secs(120);
/// They would change what a query prints, or whom a command acts on.
const MEDDLING: [&str; 6] = ["SQUEUE_", "SINFO_", "SACCT_", "SCANCEL_", "SCONTROL_", "SLURM_CLUSTERS"];
/// They stand for options that would cut a job off from the bridge.
const NOT_FOR_JOBS: [&str; 8] = [
    "ISOTACH_",
    "SBATCH_WAIT",
    "SBATCH_ARRAY",
    "SBATCH_EXPORT",
    "SBATCH_GET_USER_ENV",
    "SBATCH_CLUSTERS",
    "SBATCH_ERROR",
    "SBATCH_INPUT",
];
/// All that a command needs of our environment when it runs as another account.
const FOR_ANYONE: [&str; 5] = ["PATH", "LANG", "LD_LIBRARY_PATH", "SLURM_CONF", "SLURM_CONF_SERVER"];

#[derive(Clone, Debug, Default)]
pub struct Slurm {
    partition: String,
    longest_minutes: Option<u64>,
    /// The partitions whose jobs ours preempt.
    outranked: Vec<String>,
    /// For every `sbatch`.
    options: Vec<String>,
}

impl Slurm {
    /// Takes `preferred` if there is such a partition, and else `partition` or Slurm's default. Blocks.
    pub fn open(preferred: Option<&str>, partition: Option<&str>, options: Vec<String>) -> Result<Slurm> {
        let all = replies::partitions(&query(&commands::partitions()).context("cannot reach Slurm")?);
        let named = |name: &str| all.iter().find(|own| own.name == name);
        let chosen = preferred.and_then(named).or_else(|| match partition {
            Some(name) => named(name),
            None => all.iter().find(|own| own.is_default),
        });
        let Some(chosen) = chosen else {
            let names: BTreeSet<&str> = all.iter().map(|own| &*own.name).collect();
            let lack =
                partition.map_or("no default partition".into(), |name| format!("no partition `{name}`"));
            bail!("Slurm has {lack}: give --partition one of {}", Vec::from_iter(names).join(", "));
        };
        let mut outranked: Vec<String> = all
            .iter()
            .filter(|own| own.tier < chosen.tier && own.is_preemptible)
            .map(|own| own.name.clone())
            .collect();
        if !outranked.is_empty() && !replies::preempts_by_partition(&query(&commands::configuration())?) {
            outranked.clear();
        }
        Ok(Slurm {
            partition: chosen.name.clone(),
            longest_minutes: chosen.longest_minutes,
            outranked,
            options,
        })
    }

    /// Whether every job is to run in a reservation that someone else has made.
    pub fn has_reservation(&self) -> bool {
        self.given_reservation().is_some()
    }

    fn given_reservation(&self) -> Option<&str> {
        commands::value_of(&self.options, &["--reservation"])
    }

    /// From inside a job.
    pub fn allocation() -> Result<Allocation> {
        let variable =
            |name| env::var(name).with_context(|| format!("only a Slurm job runs this: {name} is not set"));
        Ok(Allocation {
            job: variable("SLURM_JOB_ID")?,
            hosts: replies::hosts(&variable("SLURM_JOB_NODELIST")?),
            cores: variable("SLURM_CPUS_ON_NODE").ok().and_then(|count| count.parse().ok()),
            owns_variable: commands::describes_allocation,
            tells_of_memory: replies::tells_of_memory,
        })
    }
}

impl BatchSystem for Slurm {
    fn name(&self) -> &'static str {
        "Slurm"
    }

    fn machine(&self) -> Result<Machine, Failure> {
        let nodes = replies::nodes(&query(&commands::nodes(&self.partition))?)?;
        if nodes.is_empty() {
            return Err(Failure::Unsure(format!("partition {} has no nodes", self.partition)));
        }
        let mut jobs = Vec::new();
        for (mut job, partitions) in replies::jobs(&query(&commands::all_jobs())?)? {
            let competes =
                partitions.split(',').any(|own| own == self.partition) && replies::waits_for_nodes(&job);
            job.gives_way = self.outranked.contains(&partitions);
            jobs.extend((job.state != State::Waiting || competes).then_some(job));
        }
        let mut reservations = replies::reservations(&query(&commands::reservations())?, &nodes);
        reservations.retain(|reservation| Some(&*reservation.name) != self.given_reservation());
        Ok(Machine { nodes, jobs, reservations })
    }

    fn jobs(&self, users: &BTreeSet<String>) -> Result<Vec<Job>, Failure> {
        Ok(replies::jobs(&query(&commands::jobs_of(users))?)?.into_iter().map(|(job, _)| job).collect())
    }

    fn past_jobs(&self, ids: &[String], since_ms: i64) -> Result<Vec<Job>, Failure> {
        match query(&commands::past_jobs(ids, since_ms)) {
            // There is no database, or none for us.
            Err(Failure::Refused(_) | Failure::Forbidden(_)) => Ok(Vec::new()),
            reply => Ok(replies::past_jobs(&reply?)),
        }
    }

    fn submit(&self, submission: &Submission) -> Result<String, Failure> {
        let mut command = command(&commands::submit(self, submission));
        command.current_dir(&submission.folder);
        let is_own = submission.is_own();
        let passes = |name: &str| match is_own {
            true => {
                !commands::describes_allocation(name) && !NOT_FOR_JOBS.iter().any(|it| name.starts_with(it))
            }
            false => FOR_ANYONE.contains(&name),
        };
        command.env_clear().envs(env::vars_os().filter(|(name, _)| name.to_str().is_some_and(passes)));
        submission.run_as_owner(command.as_std_mut())?;
        replies::submitted(&run(command, &commands::script(submission))?)
    }

    fn redirect(&self, id: &str, bid: &Bid, access: &Access) -> Result<(), Failure> {
        commands::redirect(self, id, bid, access).map_or(Ok(()), |words| query(&words).map(drop))
    }

    fn cancel(&self, ids: &[String]) -> Result<(), Failure> {
        query(&commands::cancel(ids)).map(drop)
    }

    fn change(&self, change: &Change) -> Result<(), Failure> {
        match (query(&commands::change(change, wall_ms())), change) {
            (Err(Failure::Refused(why)), Change::Remove(name)) if why.contains("in use") => {
                // Its nodes go back all the same. If it has not begun, this fails, and there is no hurry.
                query(&commands::end_soon(name)).ok();
                Err(Failure::Refused(why))
            }
            (Err(failure), Change::Remove(_)) if failure.to_string().contains("reservation is invalid") => {
                Ok(())
            }
            (result, _) => result.map(drop),
        }
    }
}

fn command(words: &[String]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

fn query(words: &[String]) -> Result<String, Failure> {
    let mut command = command(words);
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| MEDDLING.iter().any(|prefix| name.starts_with(prefix))) {
            command.env_remove(name);
        }
    }
    // Times then mean the same in any zone, and on the night when clocks change.
    command.env("TZ", "UTC").env("SLURM_TIME_FORMAT", "%s");
    run(command, "")
}

/// In a process group of its own, so that Ctrl-C does not cut a submission short.
fn run(mut command: Command, input: &str) -> Result<String, Failure> {
    let name = command.as_std().get_program().to_string_lossy().into_owned();
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .kill_on_drop(true);
    let finish = async {
        let mut child = command.spawn()?;
        if let Some(mut stdin) = child.stdin.take() {
            // A command that fails at once does not read it.
            stdin.write_all(input.as_bytes()).await.ok();
        }
        tokio::time::timeout(PATIENCE, child.wait_with_output()).await?
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let output =
        runtime.and_then(|runtime| runtime.block_on(finish)).map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound => Failure::Refused(format!("`{name}` is not on the PATH")),
            _ => Failure::Unsure(format!("{name}: {error}")),
        })?;
    let (out, err) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    match output.status.code() {
        Some(0) => Ok(out.into_owned()),
        Some(_) => Err(replies::failure(if err.trim().is_empty() { &out } else { &err })),
        None => Err(Failure::Unsure(format!("{name} was killed"))),
    }
}
