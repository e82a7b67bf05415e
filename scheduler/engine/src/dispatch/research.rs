//! Tasks at research priority: they start only in what operations leave, and evict nothing.

use isotach_workflow::{Request, Span};

use super::Pass;
use super::headroom::Headroom;
use crate::NodeSet;
use crate::pool::Standing;

impl Pass<'_> {
    /// Free nodes that no reservation wants for `length`.
    pub(super) fn find_unreserved(&self, request: Request, length: Span) -> Option<NodeSet> {
        if !self.engine.planning.covers_all(&self.engine.plan) {
            return None;
        }
        let nodes = self.find(request, &self.engine.booked_within(self.pool, length))?;
        let spare = Headroom::new(self.engine, self.pool, self.now, self.reserved(), |tenant| {
            matches!(tenant.standing, Standing::Secure | Standing::OnLoan)
        });
        spare.admits(self.state().occupancy.sizes().load_of(request)?, length).then_some(nodes)
    }
}
