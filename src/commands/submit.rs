//! `isotach submit`: hands a job to the scheduler.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::process::ExitCode;

use anyhow::{Context, Result};
use isotach_engine::Eviction;
use isotach_proto::client::{JobOptions, MAX_SCRIPT_BYTES, Program, Submission, Submitted};
use isotach_server::with_subject;
use isotach_workflow::{Span, Time, counted, parse_memory_mib};

use super::{jobs, logs, wait};
use crate::client::Target;
use crate::output::{self, wording};
use crate::{Usage, environment};

/// Submit a job
///
/// It runs in this folder, with this environment. The script is copied now, so later edits do not reach it.
/// Its #SBATCH or #PBS lines are honoured, and options here override them.
#[derive(clap::Args)]
#[command(override_usage = "isotach submit [OPTIONS] SCRIPT [ARGS]...
       isotach submit [OPTIONS] -- COMMAND [ARGS]...
       isotach submit [OPTIONS] --template NAME [PARAMETER=VALUE]...")]
pub struct Args {
    /// The script, which need not be executable, and its arguments. Put `--` before any that start with `-`
    #[arg(value_name = "SCRIPT", required_unless_present_any = ["command", "template"])]
    script: Vec<String>,
    /// Without a script: a program and its arguments
    #[arg(last = true)]
    command: Vec<String>,
    /// Run one of the site's applications, which `isotach templates` lists
    #[arg(long, value_name = "NAME", conflicts_with = "command")]
    template: Option<String>,
    /// Whole nodes, unless cores or tasks are given
    #[arg(long, short = 'N', value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    nodes: Option<u32>,
    /// Cores on each node [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    cores: Option<u32>,
    /// Memory on each node, such as 4G
    #[arg(long, visible_alias = "mem", value_name = "SIZE", value_parser = parse_memory_mib)]
    memory: Option<u32>,
    /// GPUs on each node
    #[arg(long, value_name = "N")]
    gpus: Option<u32>,
    /// Parallel processes, on as few nodes as will hold them
    #[arg(long, short = 'n', visible_alias = "ntasks", value_name = "N")]
    tasks: Option<u32>,
    /// Parallel processes on each node
    #[arg(long, alias = "ntasks-per-node", value_name = "N")]
    tasks_per_node: Option<u32>,
    /// Cores for each of them [default: 1]
    #[arg(long, short = 'c', visible_alias = "cpus-per-task", value_name = "N")]
    cores_per_task: Option<u32>,
    /// Share its nodes with nothing else
    #[arg(long)]
    exclusive: bool,
    /// Run only on nodes that have this feature. Several must all hold
    #[arg(long = "feature", value_name = "NAME", value_delimiter = ',')]
    features: Vec<String>,
    /// So many of a resource that the site counts, such as matlab=2 for licences
    #[arg(long = "count", value_name = "NAME=N", value_delimiter = ',', value_parser = isotach_workflow::parse_count)]
    counts: Vec<(String, u32)>,
    /// The time limit. A shorter one fits more gaps [default: the site's]
    #[arg(long, short = 't', value_name = "DURATION")]
    time: Option<Span>,
    /// What happens if a cycle needs its nodes: none, requeue or checkpoint [default: the site's]
    #[arg(long, value_name = "KIND")]
    preemptible: Option<Eviction>,
    /// From the signal to the kill [default: the site's]
    #[arg(long, value_name = "DURATION")]
    grace: Option<Span>,
    /// The signal that announces an eviction
    #[arg(long, default_value = "TERM", value_parser = parse_signal)]
    signal: String,
    /// Its name in lists [default: the script's or program's]
    #[arg(long, short = 'J', alias = "job-name")]
    name: Option<String>,
    /// The project to charge [default: your own, if you have one]
    #[arg(long, short = 'A', visible_alias = "account", value_name = "NAME")]
    project: Option<String>,
    /// The pool to run in. The job then moves to no other
    #[arg(long, short = 'p', alias = "partition")]
    pool: Option<String>,
    /// Run in the nodes of this fixed reservation
    #[arg(long, value_name = "NAME")]
    booking: Option<String>,
    /// Run it once for each index, as in 1-100, 1,5,9 or 0-99:3%5, in which at most 5 run at once
    #[arg(long, short = 'a', value_name = "INDICES")]
    array: Option<String>,
    /// Such as afterok:12:13, afternotok:12, afterany:12, after:12, aftercorr:12 or singleton
    #[arg(long, short = 'd', value_name = "LIST")]
    dependency: Option<String>,
    /// Start no sooner than a time in UTC, or a delay such as +2h
    #[arg(long, value_name = "TIME", value_parser = crate::options::values::parse_time)]
    begin: Option<Time>,
    /// Keep it from starting until `isotach release`
    #[arg(long)]
    hold: bool,
    /// Write its output here. %j is the job, %x its name, %A its array and %a its index
    #[arg(long, short = 'o', value_name = "FILE")]
    output: Option<String>,
    /// Write its standard error here [default: with the output]
    #[arg(long, short = 'e', value_name = "FILE")]
    error: Option<String>,
    /// Run in this folder
    #[arg(long, value_name = "DIR")]
    chdir: Option<String>,
    /// Take the script's #SBATCH and #PBS lines for comments
    #[arg(long)]
    ignore_directives: bool,
    /// If you have submitted a job with this key before, answer with that one and make no other
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    /// Return when it has ended, and exit 0 only if it succeeded
    #[arg(long)]
    wait: bool,
    /// As --wait, and show its output meanwhile
    #[arg(long, conflicts_with_all = ["json", "parsable"])]
    follow: bool,
    /// Print only the job's id
    #[arg(long, conflicts_with = "json")]
    parsable: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    roaming: crate::options::roaming::RoamingArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let submitted = args.target.submit(args.submission()?)?;
    submitted.warnings.iter().for_each(|warning| output::warn(format_args!("warning: {warning}")));
    match (args.json, args.parsable, args.follow) {
        (true, ..) => output::json(&submitted)?,
        (_, true, _) => output::line(submitted.id)?,
        (.., true) => output::warn(answer(&submitted)),
        _ => output::line(answer(&submitted))?,
    }
    if args.follow {
        args.target.with_client(async |client| logs::follow_job(client, submitted.id).await)?;
    }
    if !args.wait && !args.follow {
        return Ok(ExitCode::SUCCESS);
    }
    let job = wait::until_ended(&args.target, &[submitted.id.to_string()], None)?.swap_remove(0);
    output::warn(wait::ending(&job));
    Ok(ExitCode::from(u8::from(job.state != "done")))
}

impl Args {
    fn submission(&self) -> Result<Submission> {
        let (words, values) = match self.template {
            Some(_) => (Vec::new(), parameters(&self.script)?),
            None => ([&self.script[..], &self.command].concat(), BTreeMap::new()),
        };
        let script = self.script.first().filter(|_| self.template.is_none());
        Ok(Submission {
            name: self.name.clone().unwrap_or_default(),
            program: Some(Program { signal: self.signal.clone(), ..program(words, script.is_some())? }),
            script_name: script.cloned().unwrap_or_default(),
            template: self.template.clone().unwrap_or_default(),
            values,
            resources: None,
            options: Some(JobOptions {
                nodes: self.nodes,
                cores: self.cores,
                memory_mib: self.memory,
                gpus: self.gpus,
                tasks: self.tasks,
                tasks_per_node: self.tasks_per_node,
                cores_per_task: self.cores_per_task,
                exclusive: self.exclusive,
                array: self.array.clone(),
                indices: Vec::new(),
                dependency: self.dependency.clone(),
                begin: self.begin.map(|time| time.to_string()),
                hold: self.hold,
                output: self.output.clone(),
                error: self.error.clone(),
                chdir: self.chdir.clone(),
                ignore_directives: self.ignore_directives,
            }),
            project: self.project.clone(),
            features: self.features.clone(),
            counts: self.counts.iter().cloned().collect(),
            roaming: self.roaming.roaming(),
            pool: self.pool.clone(),
            booking: self.booking.clone(),
            time_limit_s: self.time.map(Span::as_secs_f64),
            preemptible: self.preemptible.map(|kind| kind.name().into()),
            grace_s: self.grace.map(Span::as_secs_f64),
            idempotency_key: self.idempotency_key.clone().unwrap_or_default(),
            explain: !self.parsable,
        })
    }
}

fn parameters(words: &[String]) -> Result<BTreeMap<String, String>, Usage> {
    let mut values = BTreeMap::new();
    for word in words {
        let (name, value) =
            word.split_once('=').ok_or_else(|| Usage(format!("write `{word}` as PARAMETER=VALUE")))?;
        if values.insert(name.to_owned(), value.to_owned()).is_some() {
            return Err(Usage(format!("`{name}` is given twice")));
        }
    }
    Ok(values)
}

fn answer(submitted: &Submitted) -> String {
    let verb = if submitted.repeated { "already submitted as" } else { "submitted" };
    let mut text = format!("{verb} job {}", submitted.id);
    let Some(job) = &submitted.job else { return text };
    if let Some(array) = &job.array {
        let count = array.waiting + array.running + array.done + array.failed;
        text += &format!(", an array of {}", counted(count as usize, "element"));
    }
    let nodes = job.attempt.as_ref().map(|attempt| format!(" on {}", wording::nodes(&attempt.nodes)));
    let fate = match (&*job.state, jobs::expected_start(job)) {
        ("waiting", Some(start)) => format!("expected to start {start}"),
        ("waiting", None) => "no start can be foreseen yet".into(),
        ("cancelled", _) => "it is cancelled".into(),
        _ => format!("it has started{}", nodes.unwrap_or_default()),
    };
    let reason = job.waiting.as_deref().filter(|_| job.state == "waiting").map(with_subject);
    let parts: Vec<_> = [Some(fate), reason, job.note.clone()].into_iter().flatten().collect();
    format!("{text}\n{}", wording::without_todays_date(&parts.join(": ")))
}

fn program(mut argv: Vec<String>, is_file: bool) -> Result<Program> {
    let here = std::env::current_dir().context("cannot tell which folder this is")?;
    let workdir = here.to_str().ok_or_else(|| Usage("this folder's name is not UTF-8".into()))?.to_owned();
    let script = if is_file { read_script(&argv[0])? } else { None };
    if script.is_some() {
        argv.remove(0);
    } else if is_file {
        argv[0] = here.join(&argv[0]).to_string_lossy().into_owned();
    }
    Ok(Program { argv, script, env: environment::variables(), workdir, signal: String::new() })
}

/// `None` for a compiled program, which is run where it lies.
fn read_script(path: &str) -> Result<Option<Vec<u8>>, Usage> {
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(MAX_SCRIPT_BYTES as u64 + 1).read_to_end(&mut bytes));
    let refuse = |why: &str| Err(Usage(format!("cannot submit {path}: {why}")));
    match read {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            refuse(&format!("there is no such file. To run a command, write `isotach submit -- {path}`"))
        }
        Err(error) => refuse(&error.to_string()),
        Ok(_) if bytes.starts_with(b"\x7fELF") => Ok(None),
        Ok(0) => refuse("it is empty"),
        Ok(size) if size > MAX_SCRIPT_BYTES => {
            refuse(&format!("it is larger than the limit of {} MiB", MAX_SCRIPT_BYTES >> 20))
        }
        Ok(_) if bytes.iter().take(80).any(|&byte| byte == 0) => {
            refuse("it is not plain text: save it as UTF-8")
        }
        Ok(_) => Ok(Some(bytes)),
    }
}

fn parse_signal(name: &str) -> Result<String, &'static str> {
    isotach_agents::signal_number(name)
        .map(|_| name.into())
        .ok_or("name a signal such as TERM, INT, USR1 or USR2")
}
