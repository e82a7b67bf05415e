//! Looking for trouble, twice a second, and showing an outside monitor that this goes on.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use isotach_engine::alarms::{Kind, Severity, Trouble, troubles};
use isotach_engine::{Presence, Snapshot};
use isotach_proto::client::Happening;
use isotach_workflow::{Span, Time};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use super::Message;
use crate::api::{Api, Error, Shared};
use crate::clock::wall_time;
use crate::journal::Follower;
use crate::site::Site;

const PAUSE: Duration = Duration::from_millis(500);
/// After a look the thread rests this many times as long as it took.
const REST_FACTOR: u32 = 9;
const LONGEST_REST: Duration = Duration::from_secs(3);
/// How often the scheduler is asked what is wrong with itself.
const SELF_CHECK: Duration = Duration::from_secs(5);
/// A scheduler that takes this long to answer hangs.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long the scheduler's own faults must be gone to count as mended, so that a disk on the brink pages once.
const CALM: Span = Span::from_secs(30);
/// How long the alarm for a single event stays open, unless an operator clears it.
const EVENT_LASTS: Span = Span::HOUR;
/// How long after the start agents have to join, before deadlines are judged without them.
const JOINING: Duration = Duration::from_secs(30);
/// Journal entries at the level of an alarm whose lasting effects are seen in other ways.
const SEEN_OTHERWISE: [&str; 7] = [
    "task_failed",
    "task_awaits_fallback",
    "cycle_stalled",
    "node_lost",
    "fence_failed",
    "store_failing",
    "alarm_",
];

pub struct Lookout {
    api: Api,
    shared: Arc<Shared>,
    site: Arc<Site>,
    journal: Follower,
    /// Those of the last look that succeeded. A look that fails clears nothing.
    seen: Vec<Trouble>,
    own_faults: Vec<String>,
    began: Instant,
    next_self_check: Instant,
    /// By key, with when each stops counting.
    events: BTreeMap<String, (Time, Trouble)>,
    next_beat: Instant,
    beat: Option<JoinHandle<Result<(), String>>>,
    missed_beats: Option<(u32, String)>,
}

impl Lookout {
    pub fn new(api: Api, shared: Arc<Shared>, site: Arc<Site>) -> Lookout {
        let open_events = |board: &isotach_engine::alarms::Board| {
            let events = board.alarms().filter(|it| it.is_open() && it.trouble.key.starts_with("event:"));
            events.map(|it| (it.trouble.key.clone(), (it.raised + EVENT_LASTS, it.trouble.clone()))).collect()
        };
        let events = open_events(&shared.desk.board());
        Lookout {
            journal: api.follower(Some(0)),
            events,
            api,
            shared,
            site,
            seen: Vec::new(),
            own_faults: Vec::new(),
            began: Instant::now(),
            next_self_check: Instant::now(),
            next_beat: Instant::now(),
            beat: None,
            missed_beats: None,
        }
    }

    pub async fn watch(&mut self) -> Infallible {
        let mut rest = PAUSE;
        loop {
            sleep(rest).await;
            let began = Instant::now();
            if self.look().await && self.api.is_healthy() {
                self.beat().await;
            }
            rest = (began.elapsed() * REST_FACTOR).clamp(PAUSE, LONGEST_REST);
        }
    }

    pub async fn take_a_last_look(&mut self) {
        self.look().await;
        self.shared.desk.board().conclude(wall_time());
    }

    /// Says whether the scheduler could be seen.
    async fn look(&mut self) -> bool {
        let hung = || Error::Unavailable(format!("it has not answered for {} s", PATIENCE.as_secs()));
        let blindness = timeout(PATIENCE, self.survey()).await.unwrap_or_else(|_| Err(hung())).err();
        let (now, mut found) = (wall_time(), self.seen.clone());
        found.extend(self.own_troubles(now));
        found.extend(blindness.as_ref().map(|error| {
            own("scheduler:unseen".into(), format!("the scheduler cannot be watched: {error:#}"))
        }));
        let mut board = self.shared.desk.board();
        found.extend(board.channel_troubles());
        board.observe(now, found);
        self.shared.desk.changed.notify_one();
        blindness.is_none()
    }

    async fn survey(&mut self) -> Result<(), Error> {
        let snapshot = self.api.snapshot().await?;
        let is_early = self.began.elapsed() < JOINING && awaits_agents(&snapshot);
        let risks = if is_early { Arc::default() } else { self.shared.risks.borrow().clone() };
        let surveyed = tokio::task::spawn_blocking(move || troubles(&snapshot, &risks));
        let seen = surveyed.await?;
        self.seen = if is_early { self.standing_threats() } else { Vec::new() };
        self.seen.extend(seen);
        if Instant::now() >= self.next_self_check {
            let faults = self.api.other_faults().await?;
            (self.own_faults, self.next_self_check) = (faults, Instant::now() + SELF_CHECK);
        }
        Ok(())
    }

    /// Keeps their alarms as they were while deadlines cannot be judged.
    fn standing_threats(&self) -> Vec<Trouble> {
        let board = self.shared.desk.board();
        let standing = board.alarms().filter(|it| it.is_open() || it.dismissed).map(|it| &it.trouble);
        standing
            .filter(|it| it.kind.is_about_time())
            .map(|it| Trouble { faint: true, ..it.clone() })
            .collect()
    }

    fn own_troubles(&mut self, now: Time) -> Vec<Trouble> {
        for trouble in self.journal.take().into_iter().filter_map(event) {
            self.events.insert(trouble.key.clone(), (now + EVENT_LASTS, trouble));
        }
        self.events.retain(|_, (until, _)| *until > now);
        let mut found: Vec<_> = self.events.values().map(|(_, trouble)| trouble.clone()).collect();

        found.extend(self.api.store_failure().borrow().clone().map(|text| Trouble {
            kind: Kind::StoreFailing,
            remedy: "Free space on the state folder's disk, or mend it. Running work carries on.".into(),
            ..own("store".into(), text)
        }));
        found.extend(self.own_faults.iter().map(|text| {
            // The counts and times in a fault's text may change while it lasts.
            let words: Vec<_> =
                text.split(|c: char| !c.is_alphabetic()).filter(|it| !it.is_empty()).collect();
            own(format!("scheduler:{:.200}", words.join("-")), text.clone())
        }));
        found.extend(self.missed_beats.iter().filter(|(count, _)| *count >= 3).map(|(_, error)| Trouble {
            severity: Severity::Warning,
            ..own("heartbeat".into(), format!("the heartbeat does not reach its monitor: {error}"))
        }));
        found
    }

    async fn beat(&mut self) {
        if let Some(Ok(result)) = async { Some(self.beat.take_if(|beat| beat.is_finished())?.await) }.await {
            let count = self.missed_beats.as_ref().map_or(0, |(count, _)| *count);
            self.missed_beats = result.err().map(|error| (count + 1, error));
        }
        let Some(heartbeat) = self.site.heartbeat.clone() else { return };
        if self.beat.is_none() && Instant::now() >= self.next_beat {
            self.next_beat = Instant::now() + heartbeat.every.to_duration();
            let message = Message::heartbeat(&self.site);
            self.beat = Some(tokio::spawn(async move { heartbeat.destination.send(&message).await }));
        }
    }
}

fn awaits_agents(snapshot: &Snapshot) -> bool {
    let mut expected = snapshot.nodes.iter().filter(|node| node.drained.is_none());
    snapshot.nodes.is_empty() || expected.any(|node| matches!(node.presence, Presence::Silent { .. }))
}

fn own(key: String, text: String) -> Trouble {
    Trouble { calm: CALM, ..Trouble::new(key, Kind::Scheduler, Severity::Critical, text) }
}

fn event(Happening { kind, level, subject, text, .. }: Happening) -> Option<Trouble> {
    let is_new = level == "alarm" && !SEEN_OTHERWISE.iter().any(|seen| kind.starts_with(seen));
    is_new.then(|| Trouble {
        parts: [subject.clone()].into(),
        calm: Span::ZERO,
        ..own(format!("event:{kind}"), format!("{subject} {text}"))
    })
}
