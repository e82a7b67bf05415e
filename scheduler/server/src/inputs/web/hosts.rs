//! What is kept for each host, whichever inputs ask of it: a client, a pace, and a pause that it asked for.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use reqwest::{Client, Url, redirect};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

const AT_ONCE: usize = 8;
const DEFAULT_GAP: Duration = Duration::from_millis(20);
/// NOMADS allows 120 requests a minute, and blocks an address that makes more.
const KNOWN_GAPS: [(&str, Duration); 2] = [
    ("nomads.ncep.noaa.gov", Duration::from_millis(600)),
    ("ftpprd.ncep.noaa.gov", Duration::from_millis(600)),
];
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Hosts(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// By scheme.
    clients: HashMap<String, Client>,
    /// By name and port.
    hosts: HashMap<String, Arc<Host>>,
}

pub struct Host {
    pub client: Client,
    places: Arc<Semaphore>,
    /// Requests go in the order in which they ask for this.
    line: tokio::sync::Mutex<()>,
    default_gap: Duration,
    pace: Mutex<Pace>,
}

struct Pace {
    /// The longest that any input has declared.
    gap: Option<Duration>,
    previous: Option<Instant>,
    paused_until: Instant,
    /// Refusals since the last ordinary answer.
    refusals: u32,
}

impl Hosts {
    pub fn of(&self, url: &Url, gap: Option<Duration>) -> reqwest::Result<Arc<Host>> {
        let Known { clients, hosts } = &mut *self.0.lock().unwrap();
        if !clients.contains_key(url.scheme()) {
            let client = crate::http::client_for(url).redirect(redirect::Policy::none()).build()?;
            clients.insert(url.scheme().to_owned(), client);
        }
        let host = hosts.entry(url.origin().ascii_serialization()).or_insert_with(|| {
            let known = KNOWN_GAPS.iter().find(|(name, _)| url.host_str() == Some(name));
            Arc::new(Host {
                client: clients[url.scheme()].clone(),
                places: Arc::new(Semaphore::new(AT_ONCE)),
                line: tokio::sync::Mutex::default(),
                default_gap: known.map_or(DEFAULT_GAP, |&(_, gap)| gap),
                pace: Mutex::new(Pace {
                    gap: None,
                    previous: None,
                    paused_until: Instant::now(),
                    refusals: 0,
                }),
            })
        });
        let mut pace = host.pace.lock().unwrap();
        pace.gap = pace.gap.max(gap);
        Ok(host.clone())
    }
}

impl Host {
    /// Waits until a request may be made. The place is held for as long as its answer is read.
    pub async fn turn(&self) -> OwnedSemaphorePermit {
        let place = self.places.clone().acquire_owned().await.expect("it is never closed");
        let _first_in_line = self.line.lock().await;
        while let Some(at) = self.not_before() {
            tokio::time::sleep_until(at).await;
        }
        place
    }

    /// `None` takes the turn.
    fn not_before(&self) -> Option<Instant> {
        let (mut pace, now) = (self.pace.lock().unwrap(), Instant::now());
        let gap = pace.gap.unwrap_or(self.default_gap);
        let at = pace.previous.map_or(now, |previous| previous + gap).max(pace.paused_until);
        if at <= now {
            pace.previous = Some(now);
        }
        (at > now).then_some(at)
    }

    pub fn pause_left(&self) -> Duration {
        self.pace.lock().unwrap().paused_until.saturating_duration_since(Instant::now())
    }

    /// Keeps away for as long as it `asked`, or else for a `step` more after each refusal in a row.
    pub fn back_off(&self, asked: Option<Duration>, step: Duration) {
        const LONGEST_UNASKED: Duration = Duration::from_secs(120);
        let mut pace = self.pace.lock().unwrap();
        pace.refusals = pace.refusals.saturating_add(1);
        let pause = asked.unwrap_or(step.saturating_mul(pace.refusals).min(LONGEST_UNASKED));
        pace.paused_until = pace.paused_until.max(Instant::now() + pause.min(LONGEST_PAUSE));
    }

    pub fn note_answer(&self) {
        self.pace.lock().unwrap().refusals = 0;
    }
}
