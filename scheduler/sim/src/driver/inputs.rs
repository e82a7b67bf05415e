//! Stands in for the input watchers.

use isotach_engine::{Event, InputKey, InputRef, Sighting};

use super::Driver;
use crate::Settled;
use crate::agenda::Happening;

impl Driver<'_> {
    pub(super) fn watch(&mut self, input: InputRef) {
        let arrival = self.world.arrival(&input);
        if let Some(at) = arrival {
            self.agenda.book(at.max(self.now), Happening::Arrives(input.key));
        }
        self.watched.insert(input.key, (input, arrival));
    }

    /// At its arrival or its cut-off: ends the wait, one way or the other.
    pub(super) fn look(&mut self, key: InputKey) {
        let Some((input, arrival)) = self.watched.remove(&key) else { return };
        let arrived = arrival.filter(|&at| at <= self.now);
        self.history.inputs.push(Settled { input, at: self.now, arrived: arrived.is_some() });
        let sighting = match arrived {
            Some(at) => Sighting::Arrived { at },
            None => Sighting::Absent("it has not come".into()),
        };
        self.tell(Event::Sighted { input: key, sighting });
    }
}
