//! Keeping alarms from the channels for a while. They are still raised, shown and logged.

use isotach_workflow::Time;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatchPattern;

use super::{Alarm, Board, Word};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Silence {
    /// An alarm's key, kind or workflow, in which `*` stands for any text.
    pub pattern: String,
    pub until: Time,
    pub word: Word,
}

impl Silence {
    pub fn covers(&self, alarm: &Alarm) -> bool {
        let trouble = &alarm.trouble;
        let names = [Some(&*trouble.key), Some(trouble.kind.name()), trouble.workflow.as_deref()];
        // `?` stands only for itself.
        let pattern = WildMatchPattern::<'*', '\0'>::new(&self.pattern);
        names.into_iter().flatten().any(|name| pattern.matches(name))
    }
}

impl Board {
    pub fn silences(&self) -> &[Silence] {
        &self.silences
    }

    pub fn silence_of(&self, now: Time, alarm: &Alarm) -> Option<&Silence> {
        self.silences.iter().filter(|it| it.until > now && it.covers(alarm)).max_by_key(|it| it.until)
    }

    /// It replaces one with the same pattern.
    pub fn silence(&mut self, silence: Silence) {
        self.silences.retain(|other| other.pattern != silence.pattern);
        self.silences.push(silence);
        self.silences_unsaved = true;
    }

    /// What is still open is then told.
    pub fn unsilence(&mut self, now: Time, pattern: &str) -> Option<()> {
        self.silences.iter_mut().find(|silence| silence.pattern == pattern)?.until = now;
        self.end_silences(now);
        self.address(now);
        Some(())
    }

    pub(super) fn end_silences(&mut self, now: Time) {
        self.silences_unsaved |= self.silences.extract_if(.., |silence| silence.until <= now).count() > 0;
    }
}
