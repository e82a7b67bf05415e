//! The options that turn an agent into a bridge to Slurm, for `agent` and `run`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use isotach_agents::{Slurm, bridge};
use isotach_workflow::{Span, quoted};

/// The name of a bridge, unless it is given another.
pub const NAME: &str = "slurm";
const POLL: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(next_help_heading = "Slurm")]
pub struct Options {
    /// Send the work to Slurm
    #[arg(long, conflicts_with_all = ["cores", "memory", "gpus", "features"])]
    pub slurm: bool,
    /// The partition [default: the one named like the pool, else SBATCH_PARTITION, else Slurm's default]
    #[arg(long, requires = "slurm", value_name = "NAME")]
    partition: Option<String>,
    /// The Slurm account to charge
    #[arg(long, requires = "slurm", value_name = "NAME")]
    account: Option<String>,
    /// The quality of service
    #[arg(long, requires = "slurm", value_name = "NAME")]
    qos: Option<String>,
    /// Any other option for every sbatch, as in --sbatch=--constraint=ib. May be repeated
    #[arg(long, requires = "slurm", value_name = "OPTION", allow_hyphen_values = true, value_parser = option)]
    sbatch: Vec<String>,
    /// Make no reservations, even with the right to
    #[arg(long, requires = "slurm")]
    no_reservations: bool,
    /// How often our jobs are listed. The whole partition is read a third as often [default: 5s]
    #[arg(long, requires = "slurm", value_name = "DURATION", value_parser = poll)]
    poll: Option<Duration>,
}

impl Options {
    /// Asks Slurm about the partition, and so blocks.
    pub fn bridge(&self, pool: &str) -> Result<bridge::Config> {
        let preferred = Some(pool).filter(|_| self.partition.is_none());
        let partition = self.partition.clone().or_else(|| std::env::var("SBATCH_PARTITION").ok());
        let slurm = Slurm::open(preferred, partition.as_deref(), self.for_sbatch())?;
        let reserves = !self.no_reservations && !slurm.has_reservation();
        Ok(bridge::Config { system: Arc::new(slurm), reserves, poll: self.poll.unwrap_or(POLL) })
    }

    /// As they would be typed again, each after a space.
    pub fn spelled(&self) -> String {
        let mut words: Vec<String> = self.slurm.then(|| "--slurm".into()).into_iter().collect();
        words.extend(self.partition.iter().map(|name| format!("--partition={name}")));
        words.extend(self.for_sbatch().iter().map(|option| format!("--sbatch={option}")));
        words.extend(self.no_reservations.then(|| "--no-reservations".into()));
        words.extend(self.poll.map(|poll| format!("--poll={}ms", poll.as_millis())));
        words.iter().map(|word| format!(" {}", quoted(word))).collect()
    }

    fn for_sbatch(&self) -> Vec<String> {
        let named = [("account", &self.account), ("qos", &self.qos)];
        let named =
            named.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value.as_ref()?)));
        named.chain(self.sbatch.iter().cloned()).collect()
    }
}

fn option(text: &str) -> Result<String, &'static str> {
    match text.strip_prefix("--") {
        Some(rest) if rest.starts_with("partition") => Err("give the partition with --partition"),
        Some(rest) if !rest.split('=').next().unwrap_or_default().contains(' ') => Ok(text.into()),
        _ => Err("write it as --name=value, as in --sbatch=--constraint=ib"),
    }
}

fn poll(text: &str) -> Result<Duration, String> {
    let span = text.parse::<Span>().map_err(|error| error.to_string())?;
    match span.millis() {
        millis @ 100..=3_600_000 => Ok(Duration::from_millis(millis as u64)),
        _ => Err("it must be from 100ms to 1h".into()),
    }
}
