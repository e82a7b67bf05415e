//! Tasks at research priority: they start only in what operations leave, and evict nothing.

use isotach_workflow::{Request, Span};

use super::Pass;
use super::headroom::Headroom;
use crate::pool::Standing;
use crate::{NodeSet, TaskKey};

impl Pass<'_> {
    /// Free nodes that no reservation wants for `length`.
    pub(super) fn find_unreserved(&self, task: TaskKey, request: Request, length: Span) -> Option<NodeSet> {
        if !self.engine.planning.covers_all(&self.engine.plan) {
            return None;
        }
        let nodes = self.find(request, &self.closed_to_task(task, length))?;
        let spare = Headroom::new(self.engine, self.pool, self.now, self.reserved(), |tenant| {
            matches!(tenant.standing, Standing::Secure | Standing::OnLoan)
        });
        spare.admits(self.state().occupancy.sizes().load_of(request)?, length).then_some(nodes)
    }
}
