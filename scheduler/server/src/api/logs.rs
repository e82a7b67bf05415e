//! Finding attempts, and reading their logs from the nodes that hold them.

use std::time::Duration;

use isotach_engine::{AttemptId, AttemptRecord, Cargo, OwnerName};
use isotach_proto::agent::{LogChunk, ReadLog};
use isotach_proto::client::{AttemptList, LogPiece, LogRequest};
use isotach_workflow::Time;

use super::checks::parse;
use super::{Api, Error, Source, jobs};
use crate::access::{Caller, Role};
use crate::driver::Message;
use crate::protocol::wire_id;
use crate::store::Reader;
use crate::views;

const NODE_PATIENCE: Duration = Duration::from_secs(20);

impl Api {
    /// Of a job, of a task, or the one with this id.
    pub async fn attempts(&self, of: String) -> Result<AttemptList, Error> {
        let caller = self.caller().clone();
        let records = self.read(move |store| find_attempts(store, &caller, &of));
        Ok(AttemptList { attempts: records.await?.iter().map(views::attempt).collect() })
    }

    pub async fn log(&self, request: LogRequest) -> Result<LogPiece, Error> {
        let id = parse(&request.attempt)?;
        // Read before the log, so that a complete piece lacks nothing that was written last.
        let caller = self.caller().clone();
        let (attempt, file) = self
            .read(move |store| {
                let attempt = find_attempt(store, &caller, id)?;
                let file = super::job_files::log_file(store, &attempt, request.errors)?;
                Ok((attempt, file.map(Box::new)))
            })
            .await?;
        if matches!(attempt.owner, OwnerName::Task { .. } | OwnerName::Copy(Cargo::Workflow(_), _))
            && self.caller().role < Role::Operator
        {
            return Err(Error::Denied("reading a task's log needs the role operator".into()));
        }
        let (offset, tail) = (request.offset.unwrap_or(0), request.offset.is_none());
        let wanted =
            ReadLog { request: 0, id: Some(wire_id(id)), offset, tail, max_bytes: request.max_bytes, file };
        let mut chunk = self.chunk(&attempt, wanted).await?;
        // Not in a job's log, where it would let a researcher test guesses.
        if matches!(attempt.owner, OwnerName::Task { .. }) {
            self.mask(&attempt, &mut chunk).await?;
        }
        match chunk.error.is_empty() {
            true => {
                let complete = attempt.cleared;
                Ok(LogPiece { offset: chunk.offset, data: chunk.data, size: chunk.size, complete })
            }
            // The launch is still on its way.
            false if attempt.ended.is_none() && self.is_running() => Ok(LogPiece::default()),
            false => Err(Error::NotFound(chunk.error)),
        }
    }

    /// A secret may lie across either end of the chunk, so what is beside it is read too.
    /// While the log can still grow, it is given as ending before what could be the start of one.
    async fn mask(&self, attempt: &AttemptRecord, chunk: &mut LogChunk) -> Result<(), Error> {
        let margin = self.registry().secrets.values().map(String::len).max().unwrap_or(0) as u64;
        let beside = |from: u64, to: u64| async move {
            if from >= to {
                return Ok::<_, Error>(Vec::new());
            }
            let (id, max_bytes) = (Some(wire_id(attempt.id)), (to - from) as u32);
            Ok(self
                .chunk(attempt, ReadLog { request: 0, id, offset: from, tail: false, max_bytes, file: None })
                .await?
                .data)
        };
        let (start, end) = (chunk.offset, chunk.offset + chunk.data.len() as u64);
        let before = beside(start.saturating_sub(margin), start).await?;
        let after = beside(end, chunk.size.min(end + margin)).await?;
        let mut whole = [&before[..], &chunk.data, &after].concat();
        let may_go_on = !attempt.cleared && end + after.len() as u64 >= chunk.size;
        let held = if may_go_on { self.unfinished_secret(&whole) } else { 0 };
        self.mask_secrets(&mut whole);
        chunk.data = whole[before.len()..whole.len() - after.len()].to_vec();
        chunk.data.truncate(chunk.data.len().saturating_sub(held.saturating_sub(after.len())));
        chunk.size = chunk.size.saturating_sub(held as u64);
        Ok(())
    }

    pub(super) async fn chunk(&self, attempt: &AttemptRecord, request: ReadLog) -> Result<LogChunk, Error> {
        let node = attempt.nodes.first().cloned().unwrap_or_default();
        let (chunk, obstacle) = match &self.source {
            Source::Stopped(logs) => (logs(&node, request).ok(), "and no scheduler is running to fetch it"),
            Source::Running(_) => {
                let asked = self.ask(|answer| Message::ReadLog { node: node.clone(), request, answer });
                (
                    tokio::time::timeout(NODE_PATIENCE, asked).await.ok().and_then(Result::ok),
                    "which does not answer",
                )
            }
        };
        chunk.ok_or_else(|| {
            Error::Unavailable(format!("the log of attempt {} is on node {node}, {obstacle}", attempt.id))
        })
    }
}

pub(super) fn find_attempts(store: Reader, caller: &Caller, of: &str) -> Result<Vec<AttemptRecord>, Error> {
    match (of.parse(), of.parse()) {
        (Ok(job), _) => Ok(store.attempts_of_job(jobs::find_named(store, caller, job)?.id)?),
        (_, Ok(attempt)) => Ok(vec![find_attempt(store, caller, attempt)?]),
        _ => attempts_of_task(store, of),
    }
}

fn find_attempt(store: Reader, caller: &Caller, id: AttemptId) -> Result<AttemptRecord, Error> {
    let attempt = store.attempt(id)?.ok_or_else(|| Error::NotFound(format!("there is no attempt {id}")))?;
    if let OwnerName::Job(job) | OwnerName::Copy(Cargo::Job(job), _) = attempt.owner {
        jobs::find(store, caller, job)?;
    }
    Ok(attempt)
}

/// A task's own name may hold `/`, so `path` is read in every way that it can be.
fn attempts_of_task(store: Reader, path: &str) -> Result<Vec<AttemptRecord>, Error> {
    let mut found = Vec::new();
    for (workflow, _) in store.workflow_files()? {
        let within = path.strip_prefix(&workflow).and_then(|rest| rest.strip_prefix('/'));
        for name in within.into_iter().chain([path]) {
            let dated =
                name.split_once('/').and_then(|(cycle, task)| Some((cycle.parse::<Time>().ok()?, task)));
            let latest =
                || Ok::<_, Error>(store.last_cycle_of_task(&workflow, name)?.map(|cycle| (cycle, name)));
            if let Some((cycle, task)) = if dated.is_some() { dated } else { latest()? } {
                found.push(store.attempts_of_task(&workflow, cycle, task)?);
            }
        }
    }
    found.retain(|attempts| !attempts.is_empty());
    if found.len() > 1 {
        let ids: Vec<_> = found.iter().map(|attempts| views::attempt(&attempts[0]).owner).collect();
        return Err(Error::Refused(format!("`{path}` could be {}", ids.join(" or "))));
    }
    found.pop().ok_or_else(|| {
        Error::NotFound(format!(
            "no task `{path:.200}` has started. `isotach status --all` gives each task's state, and its name with \
             any parameters, as in 'post[step=6]'"
        ))
    })
}
