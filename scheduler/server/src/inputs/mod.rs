//! Says when each input has arrived. The rules are in `docs/inputs.md` and `docs/sources.md`.
//!
//! `sources` is the way in. It fetches through `web` and `wis2`, and leaves local files to the [`Watcher`].
//!
//! For those, one thread keeps the list of `watches` and never touches a watched file system, which may hang.
//! It hands each `look` to a `pool`, on a timer or when `notices` has news. A look gathers facts,
//! from `wmo`, `netcdf` and `writers` among others, and `rule` alone draws the conclusion.

mod look;
mod mailbox;
mod netcdf;
mod notices;
mod pool;
mod revisions;
mod rule;
mod sources;
#[cfg(test)]
mod tests;
mod watches;
mod web;
mod wis2;
mod wmo;
mod writers;

use std::hash::Hash;
use std::sync::Arc;
use std::{io, thread};

use isotach_workflow::{InputFile, Time};

use self::mailbox::Address;
pub(crate) use self::sources::{Arrivals, Setting};
use self::watches::{Message, Watches};
use crate::owner::Owner;

/// News of a watched file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sighting {
    /// Why the file is not accepted yet, as a sentence. Sent when the reason changes, and not at all
    /// for a file that has never been there.
    Pending(String),
    /// The file is whole and its writer is done. Ends the watch.
    Arrived {
        /// When the file became complete, which may be long before it was looked at.
        at: Time,
    },
    /// Why the last look did not accept the file. Ends the watch.
    Absent(String),
}

/// Watches files under keys of the caller's choice, until it is dropped. No method blocks.
pub struct Watcher<K> {
    watches: Address<Message<K>>,
}

impl<K: Copy + Eq + Hash + Ord + Send + 'static> Watcher<K> {
    /// `report` is called on the watcher's own thread, one sighting at a time, and should be quick.
    pub fn start(report: impl Fn(K, Sighting) + Send + Sync + 'static) -> io::Result<Self> {
        let (address, mailbox) = mailbox::open()?;
        let watches = Watches::new(address.clone(), Box::new(report));
        thread::Builder::new().name("inputs".into()).spawn(move || watches.run(&mailbox))?;
        Ok(Watcher { watches: address })
    }

    /// Starts to watch `file`, in place of any other watch under `key`.
    pub fn watch(&self, key: K, file: InputFile) {
        self.watches.send(Message::Watch(key, file, None));
    }

    /// The same, and reads it only as `owner` could.
    fn watch_as(&self, key: K, file: InputFile, owner: Arc<Owner>) {
        self.watches.send(Message::Watch(key, file, Some(owner)));
    }

    /// The cut-off has come: makes one complete look, settling included, and reports `Arrived` or
    /// `Absent`. Does nothing if the watch has already ended.
    pub fn last_look(&self, key: K) {
        self.watches.send(Message::LastLook(key));
    }

    /// Ends a watch. A sighting that is already on its way may still be reported.
    pub fn unwatch(&self, key: K) {
        self.watches.send(Message::Unwatch(key));
    }
}

impl<K> Drop for Watcher<K> {
    fn drop(&mut self) {
        self.watches.send(Message::Stop);
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Sixteen characters that stand for `parts`, and are the same at every start.
fn fingerprint(parts: &[&str]) -> String {
    hex(&ring::digest::digest(&ring::digest::SHA256, parts.join("\0").as_bytes()).as_ref()[..8])
}
