//! What is sent to bridges, and who may join beside one.

use std::collections::HashMap;

use anyhow::Result;
use isotach_engine::{Bid, JobId, Wants};
use isotach_proto::agent::{self, Hello, Refused};

use super::{Driver, Outbox};
use crate::batch::sbatch_lines;
use crate::protocol::batch;

/// Past this many submissions, what has been read of their scripts is dropped.
const MOST_REMEMBERED: usize = 4096;

/// The `#SBATCH` lines of the submissions that are bid for, since every list of wants repeats them.
#[derive(Default)]
pub struct Directives(HashMap<JobId, Vec<String>>);

impl Driver {
    pub(super) fn ask(&mut self, wants: Wants, outbox: &Outbox) {
        if self.directives.0.len() > MOST_REMEMBERED {
            self.directives.0.clear();
        }
        for bid in &wants.bids {
            if let Some(submission) = self.submission_of(bid)
                && !self.directives.0.contains_key(&submission)
            {
                let lines = self.stored_directives(submission).unwrap_or_default();
                self.directives.0.insert(submission, lines);
            }
        }
        outbox.send(agent::Wants {
            bids: wants.bids.iter().map(|bid| self.bid(bid)).collect(),
            windows: wants.windows.iter().map(batch::window).collect(),
            users: wants.users.iter().map(|user| user.to_string()).collect(),
        });
    }

    pub(super) fn bid_of_launch(&self, bid: &Bid, user: &str) -> agent::Bid {
        agent::Bid { user: user.into(), ..self.bid(bid) }
    }

    pub(super) fn refusal_to_share_pool(&self, hello: &Hello) -> Option<Refused> {
        let rival = self.engine.rival_of(&hello.node, &hello.pool, hello.survey.is_some())?;
        let reason = format!(
            "{} is in pool {}, and a bridge needs a pool to itself: choose another with --pool",
            rival.name, rival.pool
        );
        Some(Refused { reason, is_final: true, ..Refused::default() })
    }

    fn bid(&self, bid: &Bid) -> agent::Bid {
        let mut message = batch::bid(bid);
        let lines = self.submission_of(bid).and_then(|submission| self.directives.0.get(&submission));
        message.directives.extend(lines.into_iter().flatten().cloned());
        message
    }

    /// The script of an array's element is kept under the array.
    fn submission_of(&self, bid: &Bid) -> Option<JobId> {
        Some(self.engine.job(bid.job?)?.submission())
    }

    fn stored_directives(&self, submission: JobId) -> Result<Vec<String>> {
        let store = self.saving.reader();
        let script = store.program(submission)?.script.unwrap_or_default();
        Ok(sbatch_lines(&script, &store.setting(submission)?))
    }
}
