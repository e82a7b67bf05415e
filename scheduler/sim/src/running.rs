//! An attempt on its nodes: when it reports, and what its time was worth once it ends.

use isotach_engine::{Eviction, NodeId, NodeSet};
use isotach_workflow::{Span, Time};

use crate::{Ending, Stretch};

/// A meter with more steps than this reports in strides, each at most a thousandth of the run.
const MOST_METER_REPORTS: u64 = 1000;

pub(crate) struct Running {
    /// Its place in the history.
    pub stretch: usize,
    pub nodes: NodeSet,
    /// What a task's meters and events are spread over.
    pub takes: Span,
    pub ends: Time,
    pub ending: Ending,
}

impl Running {
    /// The node that speaks for it.
    pub fn head(&self) -> NodeId {
        self.nodes.first().expect("an attempt has a node")
    }

    /// How long after its start it has done `part` of `whole`. Rounds up, so that no report comes early.
    pub fn reaches(&self, part: i64, whole: i64) -> Span {
        let millis = (self.takes.millis() as u128 * part as u128).div_ceil(whole as u128);
        Span::from_millis(millis as i64)
    }
}

/// The value that a meter reports after `value`. Its end is left out, since success sets that.
pub(crate) fn next_reading(value: i64, end: i64) -> Option<i64> {
    let stride = end.unsigned_abs().div_ceil(MOST_METER_REPORTS).cast_signed();
    value.checked_add(stride).filter(|&next| next < end)
}

/// Ends a stretch and shares its length out. A task counts as a job that cannot be evicted.
pub(crate) fn close(stretch: &mut Stretch, at: Time, ending: Ending, kind: Eviction) {
    stretch.end = at;
    stretch.ending = ending;
    let checkpoints = kind == Eviction::Checkpoint;
    let works_until = stretch.notice.filter(|_| checkpoints).unwrap_or(at);
    stretch.saving = at - works_until;
    stretch.restarting = stretch.restarting.min(works_until - stretch.start);
    let kept = match ending {
        Ending::Finished | Ending::StillRunning => true,
        Ending::Evicted => checkpoints,
        Ending::Failed | Ending::NodeFailed => false,
    };
    stretch.useful = if kept { stretch.length() - stretch.checkpoint_cost() } else { Span::ZERO };
}
