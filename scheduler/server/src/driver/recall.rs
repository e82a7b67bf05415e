//! Catching up after a restore or a repair.
//!
//! The store then lacks outcomes that nodes have long been told to forget, and their work would run again. So each
//! node is first asked for those too, and the engine adopts them as it does any dispatch that it has no record of.

use isotach_proto::agent::{Hello, Refused};
use isotach_workflow::Time;

use super::Driver;
use crate::journal::{Entry, Level};
use crate::protocol;

impl Driver {
    /// Adds what the node recalls to the attempts of `hello`, or else asks for it.
    pub(super) fn gather_recalled(&mut self, now: Time, hello: &mut Hello) -> Result<(), Refused> {
        let Some(newest) = self.recalling_after.filter(|_| self.recovering) else { return Ok(()) };
        let Some(recall) = hello.recall.take() else {
            let reason = "its state was restored, and it must hear what has run since".into();
            return Err(Refused { reason, wants_recall: true, ..Refused::default() });
        };
        if recall.beyond > Some(protocol::wire_id(newest)) {
            let text = "has run more since the backup than it recalls, so some of that work will run again";
            let node = format_args!("node {}", hello.node);
            self.shared.journal.add(now, Entry::said("recall_incomplete", Level::Alarm, node, text));
        }
        hello.attempts.extend(recall.attempts);
        Ok(())
    }
}
