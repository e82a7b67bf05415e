//! Which channel is owed which message, and when to try again.
//!
//! A channel is owed only the latest news of each alarm, so one that was down gets no backlog of stale news.

use std::sync::Arc;

use isotach_workflow::{Span, Time};
use serde::{Deserialize, Serialize};

use super::{Alarm, Board, Kind, News, Severity, Trouble};

const LONGEST_PAUSE: Span = Span::MINUTE;
/// After so many failures a channel is itself a trouble.
const TOLERATED_FAILURES: u32 = 3;
/// How long after an alarm has cleared that is still worth telling.
const WORTH_TELLING_FOR: Span = Span::DAY;

/// What a channel wants to hear of.
#[derive(Clone, Debug, Default)]
pub struct Route {
    pub channel: String,
    pub least: Severity,
    /// Empty means all. An alarm that belongs to no workflow goes to every channel.
    pub workflows: Vec<Arc<str>>,
    /// Empty means all.
    pub kinds: Vec<Kind>,
    /// It hears only of alarms that nobody has acknowledged for this long.
    pub after: Span,
    /// How often it is reminded of an alarm that nobody has acknowledged.
    pub repeat: Option<Span>,
    /// It drops an alarm of which it is not reminded, so it is reminded of acknowledged ones too.
    pub forgets: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Post {
    pub news: News,
    /// Counts this channel's messages about the alarm.
    pub serial: u32,
    /// When the channel last took any of them.
    pub delivered: Option<Time>,
    /// `None` once it needs no more tries.
    pub next_try: Option<Time>,
    pub failures: u32,
    pub error: Option<String>,
}

/// A message to send. Say how that went with [`Board::sent`].
#[derive(Clone, Debug)]
pub struct Notice {
    pub channel: String,
    pub news: News,
    pub serial: u32,
    pub alarm: Alarm,
}

impl Route {
    fn wants(&self, now: Time, alarm: &Alarm) -> bool {
        let Trouble { key, workflow, kind, severity, .. } = &alarm.trouble;
        let has_waited = alarm.escalated.is_some() || now - alarm.unheeded_since >= self.after;
        *severity >= self.least
            && (self.kinds.is_empty() || self.kinds.contains(kind))
            && (self.workflows.is_empty() || workflow.as_ref().is_none_or(|it| self.workflows.contains(it)))
            && has_waited
            && alarm.acknowledged.is_none()
            && *key != channel_key(&self.channel)
    }

    fn wants_reminder(&self, now: Time, alarm: &Alarm, post: &Post) -> bool {
        let is_time = post.delivered.zip(self.repeat).is_some_and(|(at, every)| now - at >= every);
        is_time && post.next_try.is_none() && (self.forgets || alarm.acknowledged.is_none())
    }
}

impl Post {
    fn new(now: Time, news: News) -> Post {
        Post { news, serial: 1, delivered: None, next_try: Some(now), failures: 0, error: None }
    }

    pub(super) fn renew(&mut self, now: Time, news: News) {
        (self.news, self.next_try) = (news, Some(now));
        self.serial += 1;
    }
}

impl Board {
    /// The message that `channel` has been owed longest. Send one at a time to each channel.
    pub fn next_notice(&self, now: Time, channel: &str) -> Option<Notice> {
        let owed = self.alarms().filter_map(|alarm| {
            let post = alarm.posts.get(channel)?;
            let since = post.next_try.filter(|&time| time <= now)?;
            let is_hushed =
                self.silence_of(now, alarm).is_some() && (alarm.is_open() || post.delivered.is_none());
            (!is_hushed).then_some((since, alarm, post))
        });
        let (_, alarm, post) = owed.min_by_key(|&(since, ..)| since)?;
        let news = match post.news {
            News::Worsened | News::Acknowledged if post.delivered.is_none() => News::Raised,
            news => news,
        };
        Some(Notice { channel: channel.into(), news, serial: post.serial, alarm: alarm.clone() })
    }

    pub fn sent(&mut self, now: Time, notice: &Notice, result: Result<(), String>) {
        let Some(alarm) = self.alarms.get_mut(&notice.alarm.id) else { return };
        let Some(post) = alarm.posts.get_mut(&notice.channel) else { return };
        match result {
            Ok(()) => {
                (post.delivered, post.failures, post.error) = (Some(now), 0, None);
                post.next_try = post.next_try.filter(|_| post.serial != notice.serial);
            }
            Err(error) => {
                let pause = (Span::SECOND * (1 << post.failures.min(10))).min(LONGEST_PAUSE);
                let is_stale = alarm.cleared.as_ref().is_some_and(|word| now - word.at > WORTH_TELLING_FOR);
                (post.next_try, post.error) = ((!is_stale).then_some(now + pause), Some(error));
                post.failures += 1;
            }
        }
        self.unsaved.insert(alarm.id);
    }

    /// One for each channel that keeps failing, to be told through the others.
    pub fn channel_troubles(&self) -> Vec<Trouble> {
        let of_route = |Route { channel, .. }: &Route| {
            // Were these counted, two broken channels would keep each other's alarms open for ever.
            let alarms = self.alarms().filter(|alarm| !alarm.trouble.key.starts_with(&channel_key("")));
            let mut posts = alarms.filter_map(|alarm| alarm.posts.get(channel));
            let post = posts.find(|post| post.failures >= TOLERATED_FAILURES && post.next_try.is_some())?;
            let text = format!("alerts do not reach `{channel}`: {}", post.error.as_deref()?);
            Some(Trouble {
                remedy:
                    "They are tried again each minute. `isotach alarms test` tries the site file's channels."
                        .into(),
                ..Trouble::new(channel_key(channel), Kind::Scheduler, Severity::Critical, text)
            })
        };
        self.routes.iter().filter_map(of_route).collect()
    }

    /// Owes each open alarm to the channels that have come to want it, or a reminder of it.
    pub(super) fn address(&mut self, now: Time) {
        let audible = self.alarms().filter(|alarm| alarm.is_open() && self.silence_of(now, alarm).is_none());
        for id in audible.map(|alarm| alarm.id).collect::<Vec<_>>() {
            let alarm = self.alarms.get_mut(&id).expect("it was just listed");
            for route in &self.routes {
                let post = match alarm.posts.get(&route.channel).cloned() {
                    Some(mut post) if route.wants_reminder(now, alarm, &post) => {
                        post.renew(now, News::Repeated);
                        post
                    }
                    None if route.wants(now, alarm) => {
                        Post::new(now, if route.after > Span::ZERO { News::Escalated } else { News::Raised })
                    }
                    _ => continue,
                };
                alarm.posts.insert(route.channel.clone(), post);
                self.unsaved.insert(id);
            }
        }
    }

    pub(super) fn drop_posts_without_a_route(&mut self) {
        for alarm in self.alarms.values_mut() {
            let count = alarm.posts.len();
            alarm.posts.retain(|channel, _| self.routes.iter().any(|route| route.channel == *channel));
            if alarm.posts.len() < count {
                self.unsaved.insert(alarm.id);
            }
        }
    }
}

fn channel_key(channel: &str) -> String {
    format!("channel:{channel}")
}
