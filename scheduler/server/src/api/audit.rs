//! The audit log: who changed what, and why.

use std::sync::atomic::Ordering;
use std::time::Instant;

use isotach_engine::Command;
use isotach_proto::client::{AuditList, AuditRequest};
use isotach_workflow::Time;

use super::calls::Call;
use super::checks::{LONGEST_TEXT, parse};
use super::{Api, Error};
use crate::access::Deed;
use crate::clock::wall_time;
use crate::store::Write;

const AUDIT_PAGE: u32 = 10_000;

impl Api {
    /// The same, with the caller's reason for the audit log. An empty one leaves any that was given before.
    pub fn because(&self, reason: &str) -> Api {
        if reason.is_empty() {
            return self.clone();
        }
        let reason = reason[..reason.floor_char_boundary(LONGEST_TEXT)].into();
        Api { call: Call { reason, ..self.call.clone() }, ..self.clone() }
    }

    /// Records a change that is not a [`Command`], and returns once the entry is on disk.
    pub async fn audit(&self, what: impl Into<String>, failure: Option<&Error>) {
        let (deed, failure) = (self.deed(what.into()), failure.map(Error::to_string));
        if failure.is_none() || self.shared.door.audited_failures.take(&deed.caller.name, Instant::now()) {
            // A store that cannot write raises its own alarm.
            let _ = self.save(vec![Write::Deed(wall_time(), deed, failure)]).await;
        }
    }

    /// Says that this call, such as a dry run, changes nothing and needs no entry.
    pub(super) fn changes_nothing(&self) {
        self.call.audited.store(true, Ordering::Relaxed);
    }

    pub async fn audit_log(&self, request: AuditRequest) -> Result<AuditList, Error> {
        let since = request.since.as_deref().map_or(Ok(Time::EPOCH), parse)?;
        let limit = if request.limit == 0 { AUDIT_PAGE } else { request.limit.min(AUDIT_PAGE) };
        self.read(move |store| Ok(store.audit(&request, since, limit)?)).await
    }

    /// The taker must write it to the store.
    pub(super) fn deed(&self, mut what: String) -> Deed {
        self.call.audited.store(true, Ordering::Relaxed);
        what.truncate(what.floor_char_boundary(LONGEST_TEXT));
        Deed { caller: self.caller().clone(), what, reason: self.call.reason.clone() }
    }

    pub(super) fn deed_of(&self, command: &Command) -> Deed {
        self.deed(match command {
            Command::Load { workflow, .. } => format!("load workflow {}", workflow.name),
            Command::StartCycle { workflow, time, .. } => format!("start cycle {workflow}/{time}"),
            Command::Operate(order) => order.to_string(),
            Command::Announce { workflow, time, input, correction } => {
                let deed = if correction.is_some() { "correct" } else { "announce" };
                format!("{deed} input {workflow}/{}/{input}", time.compact())
            }
            Command::Submit(spec) => format!("submit {}", spec.name),
            Command::SubmitTied(asked) => format!("submit {}", asked.spec.name),
            Command::Amend(job, it) if it.terms.hold.is_some() => format!("hold job {job}"),
            Command::Amend(job, it) if it.terms.release.is_some() => format!("release job {job}"),
            Command::Amend(job, _) => format!("change job {job}"),
            Command::Cancel(job) => format!("cancel job {job}"),
            Command::Drain { node, .. } => format!("drain node {node}"),
            Command::Resume { node } => format!("resume node {node}"),
            Command::Fence { node } => format!("fence node {node}"),
            Command::PoweredOff { node, .. } => format!("fence node {node}, whose power is off"),
            Command::Book(it) => format!("book {} from {} for {}", it.name, it.start, it.length),
            Command::Unbook { name } => format!("remove booking {name}"),
            Command::Switch(order) => super::moves::words(order),
            Command::Halt => "halt".into(),
            other => format!("{} {other:?}", self.call.rule.map_or("", |rule| rule.rpc)),
        })
    }
}
