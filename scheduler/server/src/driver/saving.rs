//! The order between writing, syncing and acting.
//!
//! | This | waits until its records are |
//! |---|---|
//! | a launch, a stop, any other action | written; synced if one of them, or an earlier one, must be |
//! | an answer to a user, a Forget | synced |

use std::collections::{BTreeMap, VecDeque};
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use isotach_engine::{AttemptId, Reply};
use isotach_proto::agent::Forget;
use isotach_workflow::{Time, Workflow};
use tokio::time::Instant;

use super::effects::Action;
use super::{Answer, Outbox};
use crate::api::Error;
use crate::protocol;
use crate::store::{Commit, Haste, Reader, Retention, Store, Syncer, Write};

const RETRY: Duration = Duration::from_secs(1);

pub struct Saving {
    // Dropped before the store, whose lock must outlast every connection that writes.
    syncer: Syncer,
    store: Store,
    unwritten: Batch,
    failure: Option<(String, Instant)>,
    synced: Commit,
    /// In the order of their decision, each with the commit that must be synced first.
    actions: VecDeque<(Commit, Vec<Action>)>,
    acknowledgements: VecDeque<(Commit, Acknowledgement)>,
}

#[derive(Default)]
struct Batch {
    writes: Vec<Write>,
    must_sync: bool,
    actions: Vec<Action>,
    answers: Vec<(Reply, Answer)>,
    forgets: Vec<(Outbox, AttemptId)>,
}

enum Acknowledgement {
    Answer(Reply, Answer),
    Forget(Outbox, AttemptId),
}

impl Saving {
    pub fn new(store: Store, syncer: Syncer) -> Saving {
        Saving {
            syncer,
            synced: store.latest(),
            store,
            unwritten: Batch::default(),
            failure: None,
            actions: VecDeque::new(),
            acknowledgements: VecDeque::new(),
        }
    }

    pub fn add(&mut self, write: Write) {
        self.unwritten.must_sync |= matches!(&write, Write::Record(record) if record.must_sync());
        self.unwritten.writes.push(write);
    }

    pub fn unwritten(&self) -> &[Write] {
        &self.unwritten.writes
    }

    pub fn act_when_written(&mut self, action: Action) {
        self.unwritten.actions.push(action);
    }

    pub fn answer_when_durable(&mut self, reply: Reply, answer: Answer) {
        self.unwritten.answers.push((reply, answer));
    }

    pub fn forget_when_durable(&mut self, outbox: Outbox, attempt: AttemptId) {
        self.unwritten.forgets.push((outbox, attempt));
    }

    /// Commits all that was added. If that fails, the batch is kept and tried again.
    pub fn write(&mut self) {
        if self.next_retry().is_some_and(|retry| Instant::now() < retry) {
            return;
        }
        let wrote = !self.unwritten.writes.is_empty();
        if wrote && let Err(error) = self.store.commit(&self.unwritten.writes) {
            return self.fail(&error);
        }
        self.failure = None;

        let Batch { must_sync, actions, answers, forgets, .. } = take(&mut self.unwritten);
        let commit = self.store.latest();
        let haste = if must_sync || !answers.is_empty() { Haste::Now } else { Haste::Soon };
        if commit > self.synced && (wrote || haste == Haste::Now) {
            self.syncer.request(commit, haste);
        }
        if must_sync || !actions.is_empty() {
            self.actions.push_back((if must_sync { commit } else { self.synced }, actions));
        }
        let answers = answers.into_iter().map(|(reply, answer)| Acknowledgement::Answer(reply, answer));
        let forgets = forgets.into_iter().map(|(outbox, attempt)| Acknowledgement::Forget(outbox, attempt));
        self.acknowledgements.extend(answers.chain(forgets).map(|it| (commit, it)));
        self.acknowledge();
    }

    fn fail(&mut self, error: &anyhow::Error) {
        let failure = format!("cannot write its state, and starts nothing until it can: {error}");
        for (_, answer) in self.unwritten.answers.drain(..) {
            let text = format!(
                "the scheduler {failure}. This request is not saved, but takes effect if writing recovers"
            );
            let _ = answer.send(Err(Error::Unavailable(text)));
        }
        self.failure = Some((failure, Instant::now() + RETRY));
    }

    pub fn synced(&mut self, commit: Commit) {
        self.synced = self.synced.max(commit);
        self.acknowledge();
    }

    fn acknowledge(&mut self) {
        let mut forgets = BTreeMap::new();
        while let Some((_, due)) = self.acknowledgements.pop_front_if(|(commit, _)| *commit <= self.synced) {
            match due {
                Acknowledgement::Answer(reply, answer) => drop(answer.send(Ok(reply))),
                Acknowledgement::Forget(outbox, attempt) => {
                    forgets
                        .entry(outbox.serial())
                        .or_insert((outbox, Vec::new()))
                        .1
                        .push(protocol::wire_id(attempt));
                }
            }
        }
        forgets.into_values().for_each(|(outbox, ids)| outbox.send(Forget { ids }));
    }

    /// The oldest actions that have no more to wait for.
    pub fn next_actions(&mut self) -> Option<Vec<Action>> {
        self.actions.pop_front_if(|(commit, _)| *commit <= self.synced).map(|(_, actions)| actions)
    }

    /// Reads on from "the scheduler".
    pub fn failure(&self) -> Option<&str> {
        self.failure.as_ref().map(|(failure, _)| &**failure)
    }

    pub fn next_retry(&self) -> Option<Instant> {
        self.failure.as_ref().map(|&(_, retry)| retry)
    }

    /// See [`Store::prune`].
    pub fn prune(&mut self, keep: Retention, workflows: &[Arc<Workflow>], now: Time) -> Result<bool> {
        let pruned = self.failure.is_none() && self.store.prune(keep, workflows, now)?;
        if pruned {
            self.syncer.request(self.store.latest(), Haste::Soon);
        }
        Ok(pruned)
    }

    pub fn reader(&self) -> Reader<'_> {
        self.store.reader()
    }

    pub fn close(self) -> Result<()> {
        if let Some(failure) = self.failure() {
            bail!("the scheduler {failure}");
        }
        drop(self.syncer);
        self.store.close()?;
        for (_, due) in self.acknowledgements {
            if let Acknowledgement::Answer(reply, answer) = due {
                let _ = answer.send(Ok(reply));
            }
        }
        Ok(())
    }
}
