//! Sets of nodes as ranges, so that a job on 10,000 nodes costs no more than one on a few.

use std::ops::Range;

use smallvec::SmallVec;

use crate::NodeId;

/// The ranges are sorted, not empty, and do not touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeSet {
    ranges: SmallVec<[Range<u32>; 2]>,
    len: u32,
}

impl NodeSet {
    pub fn one(node: NodeId) -> NodeSet {
        let mut set = NodeSet::default();
        set.push(node.0..node.0 + 1);
        set
    }

    pub fn len(&self) -> u32 {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn first(&self) -> Option<NodeId> {
        self.ranges.first().map(|range| NodeId(range.start))
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = NodeId> + '_ {
        self.ranges.iter().cloned().flatten().map(NodeId)
    }

    pub fn contains(&self, node: NodeId) -> bool {
        let at = self.ranges.partition_point(|range| range.end <= node.0);
        self.ranges.get(at).is_some_and(|range| range.start <= node.0)
    }

    pub(crate) fn insert(&mut self, node: NodeId) {
        self.insert_range(node.0..node.0 + 1);
    }

    pub(crate) fn remove(&mut self, node: NodeId) {
        self.remove_range(node.0..node.0 + 1);
    }

    pub(crate) fn add(&mut self, other: &NodeSet) {
        other.ranges.iter().for_each(|range| self.insert_range(range.clone()));
    }

    pub(crate) fn subtract(&mut self, other: &NodeSet) {
        other.ranges.iter().for_each(|range| self.remove_range(range.clone()));
    }

    pub(crate) fn without(&self, other: &NodeSet) -> NodeSet {
        let mut rest = self.clone();
        rest.subtract(other);
        rest
    }

    /// Costs least when `self` has the fewer ranges.
    pub(crate) fn intersection(&self, other: &NodeSet) -> NodeSet {
        let mut common = NodeSet::default();
        for range in &self.ranges {
            for theirs in &other.ranges[other.overlapping(range)] {
                common.push(range.start.max(theirs.start)..range.end.min(theirs.end));
            }
        }
        common
    }

    /// The `count` lowest nodes, or all if there are fewer.
    pub(crate) fn lowest(&self, count: u32) -> NodeSet {
        let mut taken = NodeSet::default();
        for range in &self.ranges {
            if taken.len == count {
                break;
            }
            taken.push(range.start..range.end.min(range.start.saturating_add(count - taken.len)));
        }
        taken
    }

    /// The `count` highest nodes, or all if there are fewer.
    pub(crate) fn highest(&self, count: u32) -> NodeSet {
        self.without(&self.lowest(self.len.saturating_sub(count)))
    }

    fn push(&mut self, range: Range<u32>) {
        self.len += range.end - range.start;
        self.ranges.push(range);
    }

    fn overlapping(&self, range: &Range<u32>) -> Range<usize> {
        let first = self.ranges.partition_point(|own| own.end <= range.start);
        first..first + self.ranges[first..].partition_point(|own| own.start < range.end)
    }

    fn insert_range(&mut self, mut range: Range<u32>) {
        let touching = self.overlapping(&(range.start.saturating_sub(1)..range.end + 1));
        if !touching.is_empty() {
            range.start = range.start.min(self.ranges[touching.start].start);
            range.end = range.end.max(self.ranges[touching.end - 1].end);
        }
        self.replace(touching, &[range]);
    }

    fn remove_range(&mut self, range: Range<u32>) {
        let cut = self.overlapping(&range);
        if !cut.is_empty() {
            let ends = [self.ranges[cut.start].start..range.start, range.end..self.ranges[cut.end - 1].end];
            self.replace(cut, &ends);
        }
    }

    /// Overwrites where it can, since that moves none of the later ranges.
    fn replace(&mut self, mut old: Range<usize>, new: &[Range<u32>]) {
        self.len -= self.ranges[old.clone()].iter().map(|range| range.end - range.start).sum::<u32>();
        for range in new.iter().filter(|range| !range.is_empty()) {
            self.len += range.end - range.start;
            if old.is_empty() {
                self.ranges.insert(old.start, range.clone());
                old.end += 1;
            } else {
                self.ranges[old.start] = range.clone();
            }
            old.start += 1;
        }
        if !old.is_empty() {
            self.ranges.drain(old);
        }
    }
}

impl FromIterator<NodeId> for NodeSet {
    fn from_iter<I: IntoIterator<Item = NodeId>>(nodes: I) -> NodeSet {
        let mut set = NodeSet::default();
        nodes.into_iter().for_each(|node| set.insert(node));
        set
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn ranges_behave_as_a_plain_set() {
        let mut rng = rand_pcg::Pcg32::seed_from_u64(1);
        let set = |nodes: &BTreeSet<u32>| nodes.iter().copied().map(NodeId).collect::<NodeSet>();
        for _ in 0..500 {
            let [a, b]: [BTreeSet<u32>; 2] =
                [0.7, 0.4].map(|p| (0..40).filter(|_| rng.random_bool(p)).collect());
            assert!(set(&a).iter().map(|node| node.0).eq(a.iter().copied()));
            let mut union = set(&a);
            union.add(&set(&b));
            assert_eq!(union, set(&(&a | &b)));
            assert_eq!(set(&a).without(&set(&b)), set(&(&a - &b)));
            assert_eq!(set(&a).intersection(&set(&b)), set(&(&a & &b)));
            assert_eq!(set(&a).lowest(9), set(&a.iter().copied().take(9).collect()));
            assert_eq!(set(&a).highest(9), set(&a.iter().copied().rev().take(9).collect()));
            assert_eq!(set(&a).contains(NodeId(7)), a.contains(&7));
        }
    }
}
