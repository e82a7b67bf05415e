//! The part of the ledger that survives its supervisor: a value that changes only by [`Record`]s.
//!
//! Of a forgotten attempt it keeps the id, which is enough to refuse a second launch. A scheduler that goes back
//! to a backup needs the rest too, and that is read from the book's history: the records that were applied to it.

use std::collections::BTreeMap;

use isotach_proto::agent::{AttemptId, Forget, FromAgent, Held, Hello, Recall, Welcome, from_agent};
use prost::{Message, Oneof};

/// How many forgotten attempts can be recalled one by one. Lower ones are refused wholesale.
pub(super) const REMEMBERED: usize = 10_000;
/// Fewer are if they are large, so that a Hello can hold them.
const RECALLED_BYTES: usize = 8 << 20;

#[derive(Clone, PartialEq, Message)]
pub struct Record {
    #[prost(oneof = "Change", tags = "1, 2, 3, 4, 5, 6")]
    pub change: Option<Change>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum Change {
    /// The id of the spool folder.
    #[prost(string, tag = 1)]
    Spool(String),
    #[prost(message, tag = 2)]
    Welcomed(Welcome),
    #[prost(message, tag = 3)]
    Accepted(Entry),
    #[prost(message, tag = 4)]
    Progressed(FromAgent),
    #[prost(message, tag = 5)]
    Forgot(Forget),
    #[prost(message, tag = 6)]
    Floor(AttemptId),
}

#[derive(Clone, PartialEq, Message)]
pub struct Entry {
    #[prost(message, required, tag = 1)]
    pub held: Held,
    /// See [`Keys::mark`](super::Keys::mark).
    #[prost(fixed64, tag = 2)]
    pub mark: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Book {
    pub(super) spool: String,
    pub(super) store: String,
    pub(super) incarnation: u64,
    pub(super) entries: BTreeMap<AttemptId, Entry>,
    /// With the length in bytes of the entry that each had.
    forgotten: BTreeMap<AttemptId, u32>,
    forgotten_bytes: usize,
    /// Ids up to this one may have been launched and forgotten.
    pub(super) floor: Option<AttemptId>,
}

impl Book {
    pub fn apply(&mut self, record: &Record) {
        match &record.change {
            Some(Change::Spool(id)) => self.spool.clone_from(id),
            Some(Change::Welcomed(welcome)) => {
                if welcome.store != self.store {
                    *self =
                        Self { spool: self.spool.clone(), store: welcome.store.clone(), ..Self::default() };
                }
                self.incarnation = welcome.incarnation;
            }
            Some(Change::Accepted(entry)) => {
                self.entries.insert(entry.held.id.unwrap_or_default(), entry.clone());
            }
            Some(Change::Progressed(progress)) => {
                self.progress(progress);
            }
            Some(Change::Forgot(forget)) => self.forget(&forget.ids),
            Some(Change::Floor(id)) => self.floor = self.floor.max(Some(*id)),
            None => {}
        }
    }

    fn progress(&mut self, progress: &FromAgent) -> Option<()> {
        use from_agent::Message::*;
        match progress.message.as_ref()? {
            Started(started) => self.held(started.id)?.started_ms = Some(started.at_ms),
            Event(event) => self.held(event.id)?.events.push(event.name.clone()),
            Meter(meter) => _ = self.held(meter.id)?.meters.insert(meter.name.clone(), meter.value),
            Label(label) => _ = self.held(label.id)?.labels.insert(label.name.clone(), label.text.clone()),
            Ended(ended) => self.held(ended.id)?.ended = Some(ended.clone()),
            Cleared(cleared) => self.held(cleared.id)?.ended.as_mut()?.cleared = true,
            _ => {}
        }
        Some(())
    }

    fn held(&mut self, id: Option<AttemptId>) -> Option<&mut Held> {
        Some(&mut self.entries.get_mut(&id?)?.held)
    }

    fn forget(&mut self, ids: &[AttemptId]) {
        for id in ids {
            let entry = self.entries.remove(id);
            self.forgotten.entry(*id).or_insert_with(|| {
                let bytes = entry.as_ref().map_or(0, Message::encoded_len) as u32;
                self.forgotten_bytes += bytes as usize;
                bytes
            });
        }
        while (self.forgotten.len() > REMEMBERED || self.forgotten_bytes > RECALLED_BYTES)
            && let Some((id, bytes)) = self.forgotten.pop_first()
        {
            self.floor = self.floor.max(Some(id));
            self.forgotten_bytes -= bytes as usize;
        }
    }

    /// Each as it stood when it was forgotten. No more are held at once than the book then held.
    fn forgotten_entries(&self, history: impl Iterator<Item = Record>) -> impl Iterator<Item = Entry> {
        let mut past = Book::default();
        history.flat_map(move |record| {
            match &record.change {
                Some(Change::Forgot(forget)) => {
                    return forget.ids.iter().filter_map(|id| past.entries.remove(id)).collect();
                }
                Some(Change::Accepted(entry))
                    if past.store != self.store
                        || !self.forgotten.contains_key(&entry.held.id.unwrap_or_default()) => {}
                _ => past.apply(&record),
            }
            Vec::new()
        })
    }

    /// A shorter history that rebuilds this book. It names every forgotten id, whatever `history` lacks.
    pub fn records(&self, history: impl Iterator<Item = Record>) -> impl Iterator<Item = Record> {
        let scheduler =
            Welcome { store: self.store.clone(), incarnation: self.incarnation, ..Welcome::default() };
        let forget = |ids| Change::Forgot(Forget { ids });
        // Each is forgotten at once, so that no reader holds them all.
        let kept = self.forgotten_entries(history).flat_map(move |entry| {
            let id = entry.held.id.unwrap_or_default();
            [Change::Accepted(entry), forget(vec![id])]
        });
        [Change::Spool(self.spool.clone()), Change::Welcomed(scheduler)]
            .into_iter()
            .chain(kept)
            .chain([forget(self.forgotten.keys().copied().collect())])
            .chain(self.floor.map(Change::Floor))
            .chain(self.entries.values().cloned().map(Change::Accepted))
            .map(|change| Record { change: Some(change) })
    }

    /// The supervisor's part of a Hello.
    pub fn listing(&self) -> Hello {
        Hello {
            spool: self.spool.clone(),
            store: self.store.clone(),
            incarnation: self.incarnation,
            attempts: self.entries.values().map(|entry| entry.held.clone()).collect(),
            ..Hello::default()
        }
    }

    /// If `history` is cut short, the attempts that it lacks count as beyond recall.
    pub fn recall(&self, history: impl Iterator<Item = Record>) -> Recall {
        let mut found = BTreeMap::new();
        for Entry { held, .. } in self.forgotten_entries(history) {
            found.entry(held.id.unwrap_or_default()).or_insert(held);
        }
        let last_missing = self.forgotten.keys().copied().rfind(|id| !found.contains_key(id));
        Recall { attempts: found.into_values().collect(), beyond: self.floor.max(last_missing) }
    }

    /// `None` once it is forgotten.
    pub fn attempt(&self, id: AttemptId) -> Option<&Held> {
        self.entries.get(&id).map(|entry| &entry.held)
    }

    pub fn knows(&self, id: AttemptId) -> bool {
        self.entries.contains_key(&id) || self.forgotten.contains_key(&id)
    }

    /// Whether it may have been launched and forgotten.
    pub fn is_too_old(&self, id: AttemptId) -> bool {
        Some(id) <= self.floor
    }

    pub fn ids(&self) -> impl Iterator<Item = AttemptId> {
        self.entries.keys().copied()
    }
}
