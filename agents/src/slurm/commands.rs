//! Slurm's command lines, as words.

use std::collections::BTreeSet;

use isotach_proto::agent::Bid;

use super::Slurm;
use crate::bridge::system::{Access, Change, Reservation, Submission};
use crate::bridge::utc;

/// The folder comes last, since it may hold the separator.
const JOB_FIELDS: &str = "--Format=JobID:|,UserID:|,State:|,exit_code:|,PreemptTime:|,SubmitTime:|,StartTime:|,\
                          TimeLimit:|,NumCPUs:|,NodeList:|,Partition:|,Reason:|,WorkDir:";
/// FLEX frees a job from its reservation's time and nodes, OVERLAP from our other reservations, and
/// NO_HOLD_JOBS_AFTER from its end.
const FLAGS: &str = "Flags=FLEX,OVERLAP,IGNORE_JOBS,NO_HOLD_JOBS_AFTER";
/// Options that would cut the job off from the bridge, or that the scheduler has seen to already.
const RESERVED: [&str; 21] = [
    "--array",
    "-a",
    "--dependency",
    "-d",
    "--hold",
    "-H",
    "--wait",
    "-W",
    "--wrap",
    "--test-only",
    "--export",
    "--export-file",
    "--get-user-env",
    "--input",
    "-i",
    "--error",
    "-e",
    "--external",
    "--cluster",
    "--clusters",
    "-M",
];
/// A research job's pool, nodes, times and warning are the scheduler's to keep.
const RESERVED_IN_SCRIPTS: [&str; 9] =
    ["--nodes", "-N", "--signal", "--partition", "-p", "--time", "-t", "--begin", "-b"];
/// The letters that take no value, and so may have another option run on to them.
const SWITCHES: [char; 6] = ['H', 'O', 'Q', 's', 'v', 'W'];
const DAY_MS: i64 = 86_400_000;

fn words(line: &str) -> Vec<String> {
    line.split(' ').map(String::from).collect()
}

fn list<'a>(items: impl IntoIterator<Item = &'a String>) -> String {
    items.into_iter().map(String::as_str).collect::<Vec<_>>().join(",")
}

pub fn partitions() -> Vec<String> {
    words("sinfo --noheader --all --format=%P|%l|%p|%M")
}

pub fn configuration() -> Vec<String> {
    words("scontrol show config")
}

pub fn nodes(partition: &str) -> Vec<String> {
    let fields = "--Format=NodeList:|,CPUsState:|,Memory:|,StateLong:|,Available:|,Gres:|,Features:|,Reason:";
    words(&format!("sinfo --noheader --Node --partition={partition} {fields}"))
}

pub fn reservations() -> Vec<String> {
    words("scontrol --oneliner show reservation")
}

/// Of all partitions, since others may share our nodes.
pub fn all_jobs() -> Vec<String> {
    words(&format!("squeue --noheader --all {JOB_FIELDS}"))
}

pub fn jobs_of(users: &BTreeSet<String>) -> Vec<String> {
    words(&format!("squeue --noheader --all --states=all --user={} {JOB_FIELDS}", list(users)))
}

/// Without a range, some queries of `sacct` begin at midnight. This one allows a day for clocks that differ.
pub fn past_jobs(ids: &[String], since_ms: i64) -> Vec<String> {
    words(&format!(
        "sacct --noheader --parsable2 --allocations --allusers --duplicates --starttime={} --endtime=now \
         --jobs={} --format=JobIDRaw,State,ExitCode,WorkDir",
        utc(since_ms - DAY_MS),
        list(ids)
    ))
}

pub fn cancel(ids: &[String]) -> Vec<String> {
    [words("scancel --quiet"), ids.to_vec()].concat()
}

/// Of two options the later wins: first the resources, then the site's options, the work's own, and ours.
pub fn submit(slurm: &Slurm, submission: &Submission) -> Vec<String> {
    let Submission { bid, access, folder, output, .. } = submission;
    let mut line = words(&format!("sbatch --partition={} --nodes={}", slurm.partition, bid.nodes));
    let name: String = bid.name.chars().map(|c| if c.is_control() { ' ' } else { c }).take(200).collect();
    line.push(format!("--job-name={name}"));
    // Slurm would multiply these with the work's own way of saying the same, or refuse the two together.
    let given = given(slurm, bid);
    let says = |names: &[&str]| given.iter().any(|word| names.iter().any(|name| word.starts_with(name)));
    let has_layout = bid.whole
        || says(&["--ntasks", "--tasks-per-node", "--cpus-per", "-n", "-c"])
        || given.iter().any(|word| word.starts_with("--tres-per-task") && word.contains("cpu"));
    line.extend(bid.whole.then(|| "--exclusive".into()));
    line.extend((!has_layout).then(|| format!("--ntasks-per-node={}", bid.cores)));
    line.extend((has_layout && bid.cores > 1).then(|| format!("--mincpus={}", bid.cores)));
    line.extend((bid.memory_mib > 0 && !says(&["--mem-per"])).then(|| format!("--mem={}M", bid.memory_mib)));
    line.extend((bid.gpus > 0 && !says(&["--gpus", "-G"])).then(|| format!("--gres=gpu:{}", bid.gpus)));
    line.extend((!bid.features.is_empty()).then(|| format!("--constraint={}", bid.features.join("&"))));
    let minutes =
        (bid.length_ms + bid.idle_ms).div_ceil(60_000).min(slurm.longest_minutes.unwrap_or(u64::MAX));
    line.extend((bid.length_ms > 0).then(|| format!("--time={minutes}")));
    // `R:` is what lets a job borrow reserved nodes. The signal itself does nothing.
    line.extend(bid.evictable.then(|| "--signal=R:CONT@1".into()));
    let place = place(&given, access);
    line.extend(given);
    if let Some((reservation, excluded)) = place {
        line.extend(reservation.map(|name| format!("--reservation={name}")));
        line.extend((!excluded.is_empty()).then(|| format!("--exclude={excluded}")));
    }
    // A retry is a new attempt, and the scheduler's to make.
    line.extend(words("--parsable --no-requeue --open-mode=append"));
    line.push(format!("--chdir={}", folder.display()));
    line.push(format!("--output={}", output.to_string_lossy().replace('%', "%%")));
    line
}

pub fn script(submission: &Submission) -> String {
    let quoted =
        |path: &std::path::Path| shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned();
    let (program, folder) = (quoted(&submission.program), quoted(&submission.folder));
    format!("#!/bin/sh\nexec {program} slurm-job {folder} {}\n", submission.bid.idle_ms)
}

/// `None` for a job that has its own idea of where to run.
pub fn redirect(slurm: &Slurm, id: &str, bid: &Bid, access: &Access) -> Option<Vec<String>> {
    let (reservation, excluded) = place(&given(slurm, bid), access)?;
    let name = reservation.unwrap_or_default();
    Some(words(&format!("scontrol update JobId={id} ReservationName={name} ExcNodeList={excluded}")))
}

pub fn change(change: &Change, now_ms: i64) -> Vec<String> {
    let terms = |it: &Reservation| {
        let (end, hosts, users) = (utc(it.until_ms + 999), list(&it.hosts), list(&it.users));
        format!("ReservationName={} EndTime={end} Nodes={hosts} Users={users}", it.name)
    };
    let start = |it: &Reservation| if it.from_ms < now_ms + 2000 { "now".into() } else { utc(it.from_ms) };
    words(&match change {
        Change::Create(new) => {
            format!(
                "scontrol create reservation {} StartTime={} {FLAGS} MaxStartDelay=1",
                terms(new),
                start(new)
            )
        }
        Change::Update { to, has_begun: true } => format!("scontrol update {}", terms(to)),
        Change::Update { to, .. } => format!("scontrol update {} StartTime={}", terms(to), start(to)),
        Change::Remove(name) => format!("scontrol delete ReservationName={name}"),
    })
}

/// Slurm refuses an end that is not still to come.
pub fn end_soon(name: &str) -> Vec<String> {
    words(&format!("scontrol update ReservationName={name} EndTime=now+2"))
}

/// Whether Slurm sets this variable to tell a job of its allocation.
pub fn describes_allocation(name: &str) -> bool {
    // The last three are the scheduler's to set, for a job that was submitted to it.
    const SETTINGS: [&str; 10] = [
        "SLURM_CONF",
        "SLURM_JWT",
        "SLURM_MPI_TYPE",
        "SLURM_CPU_BIND",
        "SLURM_HINT",
        "SLURM_EXPORT_ENV",
        "SLURM_KILL_BAD_EXIT",
        "SLURM_ARRAY_",
        "SLURM_SUBMIT_DIR",
        "SLURM_RESTART_COUNT",
    ];
    const DEVICES: [&str; 4] =
        ["CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"];
    DEVICES.contains(&name) || name.starts_with("SLURM") && !SETTINGS.iter().any(|own| name.starts_with(own))
}

/// The site's options, then the work's own, some of which may be whole `#SBATCH` lines.
fn given(slurm: &Slurm, bid: &Bid) -> Vec<String> {
    let mut given = without(slurm.options.clone(), &RESERVED);
    for directive in &bid.directives {
        let options = match directive.strip_prefix("#SBATCH") {
            Some(line) => without(shlex::split(line).unwrap_or_default(), &RESERVED_IN_SCRIPTS),
            None => vec![directive.clone()],
        };
        given.extend(without(options, &RESERVED));
    }
    given
}

/// A word with no dash belongs to the option before it. On its own, `sbatch` would take it for the script.
fn without(words: Vec<String>, unwanted: &[&str]) -> Vec<String> {
    let (mut kept, mut takes_value) = (Vec::new(), false);
    for word in words.into_iter().flat_map(taken_apart) {
        if word.starts_with('-') {
            let (name, value) = name_and_value(&word);
            let is_wanted = name != "--" && !is_one_of(name, unwanted);
            takes_value = is_wanted && value.is_none() && !name[1..].starts_with(SWITCHES);
            kept.extend(is_wanted.then_some(word));
        } else if std::mem::take(&mut takes_value) {
            kept.push(word);
        }
    }
    kept
}

/// `-vHt5` is `-v -H -t5`.
fn taken_apart(word: String) -> Vec<String> {
    let Some(letters) = word.strip_prefix('-').filter(|it| it.starts_with(SWITCHES)) else {
        return vec![word];
    };
    let (switches, rest) =
        letters.split_at(letters.find(|c| !SWITCHES.contains(&c)).unwrap_or(letters.len()));
    let last = (!rest.is_empty()).then(|| format!("-{rest}"));
    switches.chars().map(|letter| format!("-{letter}")).chain(last).collect()
}

/// Of `--name=a`, `--name`, `-na` or `-n`.
fn name_and_value(option: &str) -> (&str, Option<&str>) {
    let parts = match option.starts_with("--") {
        true => option.split_once('='),
        false => option.split_at_checked(2).filter(|(_, value)| !value.is_empty()),
    };
    parts.map_or((option, None), |(name, value)| (name, Some(value)))
}

/// A long option may be cut short. None of those that we look for begins with the whole name of one that we do not.
fn is_one_of(name: &str, names: &[&str]) -> bool {
    names.iter().any(|full| *full == name || name.len() > 2 && full.starts_with(name))
}

/// The reservation to name, and the nodes to exclude.
fn place<'a>(given: &[String], access: &'a Access) -> Option<(Option<&'a str>, String)> {
    if value_of(given, &["--reservation", "--partition", "-p"]).is_some() {
        return None;
    }
    let own = value_of(given, &["--exclude", "-x"]).map(String::from);
    Some((access.reservation.as_deref(), list(own.iter().chain(&access.shunned))))
}

/// The last value given under one of `names`, in any of the forms `--name=a`, `--name a`, `-na` and `-n a`.
pub fn value_of<'a>(words: &'a [String], names: &[&str]) -> Option<&'a str> {
    words.iter().enumerate().rev().find_map(|(at, word)| {
        let (name, value) = name_and_value(word);
        value.or(words.get(at + 1).map(String::as_str)).filter(|_| is_one_of(name, names))
    })
}
