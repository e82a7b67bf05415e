//! What is known of an input beyond its state: which alternative was taken, and which files came.

use std::sync::Arc;

use isotach_workflow::InputIx;
use serde::{Deserialize, Serialize};

use super::{Change, Cycle};

/// Decided once and stored, so that every member and every retry is told the same.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Delivery {
    /// Its sender has said that it is complete.
    pub announced: bool,
    /// An operator has had it count as arrived, so nothing need have come.
    pub by_order: bool,
    /// An operator has brought its cut-off forward, and would not have the cycle wait for it.
    pub skipped: bool,
    /// Which entry of `else` was taken, from 1. The input's own source is 0.
    pub alternative: u16,
    /// The file that was taken, or the set's folder.
    pub path: Option<String>,
    /// Where it was fetched from.
    pub from: Option<String>,
    /// Of a set.
    pub files: Option<Vec<String>>,
    pub missing: Vec<String>,
    /// Why the cycle is degraded by it.
    pub shortfall: Option<String>,
    /// What its sender has changed since it was taken.
    pub corrections: Vec<String>,
}

impl Cycle {
    /// `None` for a plain file.
    pub fn delivery(&self, input: InputIx) -> Option<&Delivery> {
        self.deliveries.get(&input).map(|delivery| &**delivery)
    }

    /// Why an input that has arrived degrades the cycle.
    pub fn shortfall(&self, input: InputIx) -> Option<&str> {
        self.delivery(input)?.shortfall.as_deref()
    }

    pub(crate) fn was_skipped(&self, input: InputIx) -> bool {
        self.delivery(input).is_some_and(|delivery| delivery.skipped)
    }

    pub fn has_deliveries(&self) -> bool {
        !self.deliveries.is_empty()
    }

    pub(super) fn has_shortfall(&self) -> bool {
        self.deliveries.values().any(|delivery| delivery.shortfall.is_some())
    }

    pub(crate) fn amend_delivery(&mut self, input: InputIx, amend: impl FnOnce(&mut Delivery)) {
        amend(Arc::make_mut(self.deliveries.entry(input).or_default()));
        self.changes.push(Change::Input(input));
    }

    /// For an input that is awaited anew. Its sender's word still stands.
    pub(super) fn forget_delivery(&mut self, input: InputIx) {
        if self.deliveries.remove(&input).is_some_and(|delivery| delivery.announced) {
            self.deliveries.insert(input, Arc::new(Delivery { announced: true, ..Delivery::default() }));
        }
    }
}
