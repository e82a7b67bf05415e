//! One try at a task or job, from its dispatch until its nodes are free.

use isotach_workflow::{Request, Span, Time};

use crate::{AttemptId, JobId, NodeId, NodeSet, Outcome, OwnerName, PoolId, StopReason, TaskKey};

#[derive(Clone, Debug)]
pub struct Attempt {
    pub id: AttemptId,
    pub owner: Owner,
    pub try_number: u32,
    pub pool: PoolId,
    pub nodes: NodeSet,
    /// The node that holds its process and its log.
    pub head: NodeId,
    pub request: Request,
    /// When it was dispatched.
    pub started: Time,
    /// When its time limit and grace will have run out.
    pub must_end: Option<Time>,
    pub stop: Option<(Time, StopReason)>,
    pub ended: Option<(Time, Outcome)>,
    pub(crate) grace: Span,
    /// When its process began, by its node's clock.
    pub(crate) began: Option<Time>,
    /// What its end added to its job's `kept`, while the processes that are to save that may yet be killed.
    pub(crate) promised: Span,
}

impl Attempt {
    /// Under which its pool lists it, if it is a tenant.
    pub(crate) fn tenant_key(&self) -> (Time, AttemptId) {
        (self.must_end.unwrap_or(Time::NEVER), self.id)
    }

    pub(crate) fn is_leaving(&self) -> bool {
        self.stop.is_some() || self.ended.is_some()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    Task(TaskKey),
    Job(JobId),
    /// A leg of a trip. It mostly waits for the network, so it runs beside other work and holds no nodes.
    Copy(Box<(crate::Cargo, crate::Leg)>),
    /// Work that has been tried again since, or is no longer defined. The attempt only holds its nodes.
    Unknown(Box<OwnerName>),
}
