//! A node as the engine knows it.

use std::sync::Arc;

use isotach_workflow::{Span, Time};

use crate::{AttemptId, NodeId, NodeSpec, PoolId};

#[derive(Clone, Debug)]
pub struct Node {
    pub spec: NodeSpec,
    pub pool: PoolId,
    pub presence: Presence,
    /// Why it takes no new work.
    pub drained: Option<String>,
    /// What is wrong with its shared file systems. It takes no new work until that is mended.
    pub fault: Option<Arc<str>>,
    /// Why the fence command last failed in its latest spell of silence.
    pub(crate) fence_error: Option<Arc<str>>,
    /// The only account whose work it can run.
    pub only_for: Option<Arc<str>>,
    /// The bridge to the batch system that it belongs to. Such a node has no agent, and is not stored.
    pub behind: Option<NodeId>,
    /// Attempts below this id were given up when it was last fenced, and are never adopted.
    pub(crate) written_off: Option<AttemptId>,
    /// The longest lease that its work may be running under.
    pub(crate) lease: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Connected,
    /// Suspect. Its work may well be running still.
    Silent {
        since: Time,
    },
    /// Silent for too long. Its work waits until it returns or is fenced.
    Lost {
        since: Time,
    },
    /// Known to run nothing.
    Fenced,
}

impl Presence {
    /// A lost node is still silent. A fenced one is not, since it is known to run nothing.
    pub(crate) fn silent_since(self) -> Option<Time> {
        match self {
            Presence::Silent { since } | Presence::Lost { since } => Some(since),
            Presence::Connected | Presence::Fenced => None,
        }
    }
}

impl Node {
    pub(crate) fn is_usable(&self) -> bool {
        self.presence == Presence::Connected && self.drained.is_none() && self.fault.is_none()
    }
}
