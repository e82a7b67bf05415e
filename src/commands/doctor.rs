//! `isotach doctor`: what this host supports, and what to put right.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use isotach_agents::{Account, Support};
use rustix::process::{Resource, getrlimit};
use serde::Serialize;

use crate::output;

/// Each agent, client and open log costs the scheduler a descriptor or two.
const ENOUGH_FILES: u64 = 4096;
const DELEGATE: &str = "under systemd with Delegate=yes and DelegateSubgroup=agent.leaf";

/// Say what this host supports, and what is unsafe
///
/// Run it as the user, and in the way, that the agent or the scheduler runs. It exits 1 if it finds a problem.
#[derive(clap::Args)]
pub struct Args {
    /// Also check this state or spool folder
    #[arg(long, env = "ISOTACH_STATE", value_name = "DIR")]
    state: Option<PathBuf>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    /// ok, limited or problem
    verdict: &'static str,
    text: String,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut findings = of_host()?;
    findings.extend(args.state.as_deref().into_iter().flat_map(of_state));
    if args.json {
        output::json(&serde_json::json!({ "findings": findings }))?;
    } else {
        let row = |it: &Finding| vec![it.check.into(), it.verdict.into(), it.text.clone()];
        output::line(output::table(&[], 0..0, findings.iter().map(row).collect()))?;
    }
    Ok(ExitCode::from(u8::from(findings.iter().any(|it| it.verdict == "problem"))))
}

fn of_host() -> Result<Vec<Finding>> {
    let (account, cgroups, program) = (Account::own(), Support::probe(), std::env::current_exe()?);
    let has_bash = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .any(|it| it.join("bash").exists());
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let remedy = format!("run the agent {}{DELEGATE}", if account.uid == 0 { "" } else { "as root, or " });
    let lacks = |holds: bool, otherwise: String| (!holds).then_some(otherwise);
    Ok(vec![
        limit(
            "accounts",
            "work runs as the account that it belongs to",
            lacks(
                account.uid == 0,
                format!("an agent here takes only {}'s work: run it as root to serve others", account.name),
            ),
        ),
        limit(
            "processes",
            "each attempt has a cgroup",
            lacks(cgroups.tracks, format!("tracked without cgroups: {remedy}")),
        ),
        limit(
            "cores",
            "attempts are held to their cores",
            lacks(cgroups.limits_cores, format!("not limited: {remedy}")),
        ),
        limit(
            "memory",
            "attempts are held to the memory that they ask for",
            lacks(cgroups.limits_memory, format!("not limited: {remedy}")),
        ),
        limit(
            "open files",
            "the limit is high enough",
            lacks(
                files >= ENOUGH_FILES,
                format!("the limit is {files}: raise it to {ENOUGH_FILES} or more for a large cluster"),
            ),
        ),
        limit(
            "program",
            "other accounts can run it",
            closed_folder(&program).map(|it| {
                format!(
                    "other accounts' tasks cannot report events or meters: they cannot enter {}",
                    it.display()
                )
            }),
        ),
        problem("bash", "it is on PATH", lacks(has_bash, "it is not on PATH, and scripts need it".into())),
    ])
}

fn of_state(state: &Path) -> Vec<Finding> {
    let state = match state.canonicalize() {
        Ok(state) => state,
        Err(error) => return vec![problem("state", "", Some(format!("{}: {error}", state.display())))],
    };
    let has = |path: &Path, bits| fs::metadata(path).is_ok_and(|it| it.mode() & bits != 0);
    let private = ["isotach.db", "isotach.db-wal", "membership"].map(|name| state.join(name));
    let open = private.iter().find(|file| has(file, 0o077));
    let writable = state.ancestors().find(|it| has(it, 0o002) && (*it == state || !has(it, 0o1000)));
    vec![
        problem(
            "keys",
            "only their owner can read them",
            open.map(|it| format!("others can read or change {}: chmod 600 it", it.display())),
        ),
        problem(
            "state",
            "no stranger can replace it",
            writable.map(|it| {
                format!("anyone can change {}: keep the state where only its owner can", it.display())
            }),
        ),
        limit(
            "socket",
            "other accounts can reach it",
            closed_folder(&state.join("socket"))
                .map(|it| format!("other accounts cannot reach it: `chmod o+x {}` lets them", it.display())),
        ),
    ]
}

/// The first folder on the way to `path` that others may not enter.
fn closed_folder(path: &Path) -> Option<PathBuf> {
    let is_closed = |folder: &&Path| fs::metadata(folder).is_ok_and(|it| it.mode() & 0o001 == 0);
    path.ancestors().skip(1).filter(is_closed).last().map(Into::into)
}

fn limit(check: &'static str, well: &str, lack: Option<String>) -> Finding {
    Finding {
        check,
        verdict: if lack.is_some() { "limited" } else { "ok" },
        text: lack.unwrap_or(well.into()),
    }
}

fn problem(check: &'static str, well: &str, fault: Option<String>) -> Finding {
    Finding { verdict: if fault.is_some() { "problem" } else { "ok" }, ..limit(check, well, fault) }
}
