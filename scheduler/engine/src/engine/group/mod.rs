//! Several pools as one site: jobs that move between them, workflows that switch, and the copies that both need.
//!
//! A waiting job does not leave one queue for another. It joins the other once its files are there, and starts in
//! whichever has room first. So a move that fails costs it nothing, and there is nothing to bounce between.

mod backups;
mod balance;
mod compare;
mod ferries;
mod orders;
mod roamers;
mod standby;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use isotach_workflow::{Span, Time};

pub use compare::{Bar, Destination, Timing};
pub use orders::SwitchOrder;
pub use standby::Standby;

use super::Engine;
use crate::{Cargo, JobId, Note, PoolId, Setback};

#[derive(Default)]
pub(super) struct Moves {
    /// For each pool, the waiting jobs that may come and have not, by their number of nodes.
    outsiders: BTreeMap<PoolId, BTreeSet<(u32, JobId)>>,
    /// Those with a trip under way, and the jobs that can do nothing until they have made one.
    travellers: BTreeSet<Cargo>,
    trips_begun: u64,
    balanced: Option<Time>,
    surveyed: Option<Time>,
    balance_due: Option<Time>,
    retry_due: Option<Time>,
}

/// What there is to tell of a job's or a workflow's moves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MoveNews {
    /// The job now waits there too.
    Joined {
        pool: Arc<str>,
    },
    /// The job is told to save its work, which it should finish so much sooner there.
    Uprooted {
        to: Arc<str>,
        gain: Span,
    },
    Copying {
        from: Arc<str>,
        to: Arc<str>,
    },
    Copied {
        to: Arc<str>,
    },
    CopyFailed(Setback),
    Switched {
        to: Arc<str>,
        lost: Option<Arc<str>>,
        tasks_rerun: usize,
    },
    /// The workflow stays where it is, for want of its restart files.
    SwitchFailed {
        to: Arc<str>,
    },
}

impl Moves {
    pub fn due(&self) -> Option<Time> {
        self.balance_due.into_iter().chain(self.retry_due).min()
    }

    fn retry_at(&mut self, time: Time) {
        self.retry_due = Some(self.retry_due.map_or(time, |due| due.min(time)));
    }
}

impl Engine {
    /// Takes each trip and each switch as far as it can go.
    pub(super) fn review_moves(&mut self) {
        self.moves.retry_due = None;
        if self.may_launch() {
            self.review_trips();
            self.review_stays();
        }
    }

    pub(crate) fn is_in_group(&self, pool: PoolId) -> bool {
        let group = &self.settings.group;
        group.pools.len() > 1 && group.pool(&self.pool_names[pool.index()]).is_some()
    }

    fn tell_of_move(&mut self, of: Cargo, news: MoveNews) {
        self.note(Note::Move { of, news });
    }
}
