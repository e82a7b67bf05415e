//! Totals over a pool: what a timeline counts.

use std::ops::{Add, AddAssign, Neg, Sub, SubAssign};

use isotach_workflow::Amount;

/// `nodes` counts in parts of [`Load::NODE`]. It keeps a plan from promising cores that exist only as
/// fragments: work that needs several cores side by side takes a part of a wholly free node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Load {
    pub nodes: i64,
    pub cores: i64,
    pub memory_mib: i64,
    pub gpus: i64,
}

impl Load {
    pub const NODE: i64 = 1 << 20;
    pub const ZERO: Load = Load { nodes: 0, cores: 0, memory_mib: 0, gpus: 0 };

    /// So much on each of `count` nodes, without a claim on the nodes themselves.
    pub fn shares(each: Amount, count: u32) -> Load {
        let total = |amount: u32| i64::from(amount) * i64::from(count);
        Load {
            nodes: 0,
            cores: total(each.cores),
            memory_mib: total(each.memory_mib),
            gpus: total(each.gpus),
        }
    }

    pub fn whole(capacity: Amount, count: u32) -> Load {
        Load::shares(capacity, count) + Load::bare_nodes(count)
    }

    pub fn bare_nodes(count: u32) -> Load {
        Load { nodes: i64::from(count) * Load::NODE, ..Load::ZERO }
    }

    pub fn scaled(self, factor: f64) -> Load {
        self.zip(self, |own, _| (own as f64 * factor) as i64)
    }

    /// Rounded up.
    pub fn node_count(self) -> u32 {
        ((self.nodes + Load::NODE - 1) / Load::NODE) as u32
    }

    #[inline]
    pub fn within(self, limit: Load) -> bool {
        (self.nodes <= limit.nodes)
            & (self.cores <= limit.cores)
            & (self.memory_mib <= limit.memory_mib)
            & (self.gpus <= limit.gpus)
    }

    /// The most that may be in use for this load still to fit. What it does not use cannot stop it.
    #[inline]
    pub fn ceiling(self, capacity: Load) -> Load {
        self.zip(capacity, |own, all| if own > 0 { all - own } else { i64::MAX })
    }

    #[inline]
    pub fn min(self, other: Load) -> Load {
        self.zip(other, i64::min)
    }

    #[inline]
    pub fn max(self, other: Load) -> Load {
        self.zip(other, i64::max)
    }

    #[inline]
    fn zip(self, other: Load, join: impl Fn(i64, i64) -> i64) -> Load {
        Load {
            nodes: join(self.nodes, other.nodes),
            cores: join(self.cores, other.cores),
            memory_mib: join(self.memory_mib, other.memory_mib),
            gpus: join(self.gpus, other.gpus),
        }
    }
}

impl Add for Load {
    type Output = Load;

    #[inline]
    fn add(self, other: Load) -> Load {
        self.zip(other, i64::add)
    }
}

impl Sub for Load {
    type Output = Load;

    #[inline]
    fn sub(self, other: Load) -> Load {
        self.zip(other, i64::sub)
    }
}

impl Neg for Load {
    type Output = Load;

    #[inline]
    fn neg(self) -> Load {
        Load::ZERO - self
    }
}

impl AddAssign for Load {
    #[inline]
    fn add_assign(&mut self, other: Load) {
        *self = *self + other;
    }
}

impl SubAssign for Load {
    #[inline]
    fn sub_assign(&mut self, other: Load) {
        *self = *self - other;
    }
}
