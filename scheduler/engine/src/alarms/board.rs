//! The life of an alarm: raised, worse, acknowledged, escalated, cleared.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use isotach_workflow::Time;

use super::{Alarm, News, Route, Severity, Silence, Trouble, Word};

#[derive(Default)]
pub struct Board {
    /// Those that are not past, or not yet saved as past.
    pub(super) alarms: BTreeMap<u64, Alarm>,
    pub(super) silences: Vec<Silence>,
    pub(super) routes: Vec<Route>,
    last_id: u64,
    /// Since when each trouble that has no alarm has lasted.
    suspected: BTreeMap<String, Time>,
    /// Since when each alarm's trouble has been gone.
    gone: BTreeMap<u64, Time>,
    pub(super) unsaved: BTreeSet<u64>,
    pub(super) silences_unsaved: bool,
    log: Vec<(News, Alarm)>,
}

/// What a restart would otherwise lose.
#[derive(Clone, Debug, Default)]
pub struct Unsaved {
    pub alarms: Vec<Alarm>,
    /// All of them, if any has changed.
    pub silences: Option<Vec<Silence>>,
}

impl Board {
    /// Carries on from the stored alarms that are not past. No alarm has had an id above `last_id`.
    pub fn new(routes: Vec<Route>, alarms: Vec<Alarm>, silences: Vec<Silence>, last_id: u64) -> Board {
        let alarms = alarms.into_iter().map(|alarm| (alarm.id, alarm)).collect();
        let mut board = Board { alarms, silences, routes, last_id, ..Board::default() };
        board.drop_posts_without_a_route();
        board
    }

    pub fn alarms(&self) -> impl Iterator<Item = &Alarm> {
        self.alarms.values()
    }

    /// Takes in all that is wrong at `now`.
    pub fn observe(&mut self, now: Time, troubles: Vec<Trouble>) {
        let mut troubles = self.by_alarm_key(troubles);
        let watched: Vec<u64> = self.watched().map(|alarm| alarm.id).collect();
        for id in watched {
            match troubles.remove(&self.alarms[&id].trouble.key) {
                Some(trouble) => self.update(now, id, trouble),
                None => self.fade(now, id),
            }
        }
        let mut suspected = take(&mut self.suspected);
        for (key, trouble) in troubles.into_iter().filter(|(_, trouble)| !trouble.faint) {
            match suspected.remove(&key).unwrap_or(now) {
                since if now - since >= trouble.confirm => self.raise(now, trouble),
                since => drop(self.suspected.insert(key, since)),
            }
        }
        self.end_silences(now);
        self.address(now);
    }

    /// Clears the alarms whose troubles had gone at the last look, for a scheduler that will not look again.
    pub fn conclude(&mut self, now: Time) {
        take(&mut self.gone).into_keys().for_each(|id| self.close(now, id));
    }

    /// Someone is dealing with it, so nobody else is called unless it gets worse.
    pub fn acknowledge(&mut self, id: u64, word: Word) -> Option<()> {
        let now = word.at;
        self.open(id)?.acknowledged = Some(word);
        self.announce(now, id, News::Acknowledged);
        Some(())
    }

    /// Tells at once the channels that would have waited.
    pub fn escalate(&mut self, id: u64, word: Word) -> Option<()> {
        let (now, alarm) = (word.at, self.open(id)?);
        (alarm.escalated, alarm.acknowledged) = (Some(word), None);
        alarm.trouble.severity = Severity::Critical;
        self.announce(now, id, News::Escalated);
        self.address(now);
        Some(())
    }

    /// The same trouble raises no new alarm unless it gets worse, or goes and comes back.
    pub fn clear(&mut self, id: u64, word: Word) -> Option<()> {
        let (now, alarm) = (word.at, self.open(id)?);
        (alarm.cleared, alarm.dismissed) = (Some(word), true);
        self.announce(now, id, News::Cleared);
        Some(())
    }

    /// What has become of alarms since the last call.
    pub fn take_log(&mut self) -> Vec<(News, Alarm)> {
        take(&mut self.log)
    }

    /// Hand it back to [`Board::saved`], whether or not it could be saved.
    pub fn take_unsaved(&mut self) -> Option<Unsaved> {
        let alarms: Vec<_> = take(&mut self.unsaved).iter().map(|id| self.alarms[id].clone()).collect();
        let silences = take(&mut self.silences_unsaved).then(|| self.silences.clone());
        (!alarms.is_empty() || silences.is_some()).then_some(Unsaved { alarms, silences })
    }

    pub fn saved(&mut self, unsaved: Unsaved, succeeded: bool) {
        self.silences_unsaved |= !succeeded && unsaved.silences.is_some();
        for alarm in unsaved.alarms {
            if !succeeded {
                self.unsaved.insert(alarm.id);
            } else if alarm.is_past() && !self.unsaved.contains(&alarm.id) {
                self.alarms.remove(&alarm.id);
            }
        }
    }

    fn open(&mut self, id: u64) -> Option<&mut Alarm> {
        self.alarms.get_mut(&id).filter(|alarm| alarm.is_open())
    }

    fn watched(&self) -> impl Iterator<Item = &Alarm> {
        self.alarms().filter(|alarm| alarm.is_open() || alarm.dismissed)
    }

    /// A threat to products that some alarm already names joins that alarm. So when the blame moves from one
    /// slow task to the next, or on to a tight deadline, nobody is called twice.
    fn by_alarm_key(&self, troubles: Vec<Trouble>) -> BTreeMap<String, Trouble> {
        let watched: BTreeSet<&str> = self.watched().map(|alarm| &*alarm.trouble.key).collect();
        let (strays, settled): (Vec<_>, Vec<_>) =
            troubles.into_iter().partition(|it| it.kind.is_about_time() && !watched.contains(&*it.key));
        let mut by_key: BTreeMap<_, _> = settled.into_iter().map(|it| (it.key.clone(), it)).collect();
        for stray in strays {
            let mut hosts = self.watched().map(|alarm| &alarm.trouble).chain(by_key.values());
            let key = hosts.find(|host| host.shares_a_product_with(&stray)).unwrap_or(&stray).key.clone();
            match by_key.get_mut(&key) {
                Some(host) if stray.faint => host.calm = host.calm.max(stray.calm),
                Some(host) if !host.faint => host.threaten(stray.products),
                host => {
                    let suspects = host.map(|host| take(&mut host.suspects)).unwrap_or_default();
                    by_key.insert(key.clone(), Trouble { key, suspects, ..stray });
                }
            }
        }
        by_key
    }

    fn raise(&mut self, now: Time, trouble: Trouble) {
        self.last_id += 1;
        self.alarms.insert(self.last_id, Alarm::new(self.last_id, now, trouble));
        self.announce(now, self.last_id, News::Raised);
    }

    fn update(&mut self, now: Time, id: u64, trouble: Trouble) {
        self.gone.remove(&id);
        let alarm = self.alarms.get_mut(&id).expect("it is watched");
        let told = alarm.told_parts.len();
        alarm.told_parts.retain(|part| trouble.parts.contains(part) || trouble.suspects.contains(part));
        self.unsaved.extend((alarm.told_parts.len() < told).then_some(id));
        if trouble.faint {
            if trouble.kind.is_about_time() && !alarm.trouble.kind.is_about_time() {
                // Only the time that the fault cost is left. Another kind would change who is told.
                (alarm.trouble.text, alarm.trouble.remedy) = (trouble.text, trouble.remedy);
            }
            return;
        }
        // Someone who has dealt with all that they were told of need not have acknowledged it.
        let is_heeded = alarm.acknowledged.is_some() || alarm.dismissed || alarm.told_parts.is_empty();
        let has_spread = is_heeded && !trouble.parts.is_subset(&alarm.told_parts);
        let is_graver = trouble.severity > alarm.trouble.severity || has_spread;
        let is_worse = is_graver || trouble.threat() > alarm.worst_threat;
        if alarm.dismissed {
            if is_worse {
                self.close(now, id);
                self.raise(now, trouble);
            }
            return;
        }
        alarm.worst_threat = alarm.worst_threat.max(trouble.threat());
        alarm.trouble = Trouble { severity: alarm.trouble.severity.max(trouble.severity), ..trouble };
        if is_graver && alarm.acknowledged.take().is_some() {
            alarm.unheeded_since = now;
        }
        if is_worse {
            self.announce(now, id, News::Worsened);
        }
    }

    fn fade(&mut self, now: Time, id: u64) {
        if now - *self.gone.entry(id).or_insert(now) >= self.alarms[&id].trouble.calm {
            self.close(now, id);
        }
    }

    fn close(&mut self, now: Time, id: u64) {
        self.gone.remove(&id);
        self.unsaved.insert(id);
        let alarm = self.alarms.get_mut(&id).expect("it is watched");
        if !take(&mut alarm.dismissed) {
            alarm.cleared = Some(Word { at: now, by: None, reason: String::new() });
            self.announce(now, id, News::Cleared);
        }
    }

    /// To the log, and to each channel that has been told of the alarm.
    fn announce(&mut self, now: Time, id: u64, news: News) {
        let alarm = self.alarms.get_mut(&id).expect("it is on the board");
        alarm.told_parts.clone_from(&alarm.trouble.parts);
        alarm.posts.values_mut().for_each(|post| post.renew(now, news));
        self.unsaved.insert(id);
        self.log.push((news, alarm.clone()));
    }
}
