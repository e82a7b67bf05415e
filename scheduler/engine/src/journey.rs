//! Where a job or a workflow is, among pools that may not share their files, and the copies that take it further.
//!
//! A copy only ever adds a place. Until it has been checked on arrival, the work stays where it was.

use std::path::PathBuf;
use std::sync::Arc;

use isotach_workflow::{DEFAULT_POOL, Time};
use serde::{Deserialize, Serialize};

use crate::{AttemptId, Job, JobEnd, JobId, JobSpec, JobWaiting, Refusal};

/// A job's leave to run in other pools than its own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Roaming {
    /// All that it reads and writes in its folder. Without any, it stays on its file system.
    pub files: Vec<String>,
    pub size_mib: u32,
    /// None stands for every pool.
    pub pools: Vec<Arc<str>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Journey {
    /// The pools that have its files as they now are. The first is where it last ran, or else its own.
    pub places: Vec<Place>,
    /// Those that have been made for it away from home, each after its pool.
    pub folders: Vec<(Arc<str>, PathBuf)>,
    pub ferry: Ferry,
    /// It was stopped in order to go there.
    pub bound_for: Option<Arc<str>>,
    /// How often that has happened.
    pub uprooted: u32,
    /// How often it has carried on from a checkpoint in another pool, for that or any other reason.
    pub moves: u32,
    /// How it ended, while its files are still to come home.
    pub ended: Option<JobEnd>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub pool: Arc<str>,
    /// `None` is the work's own folder.
    pub folder: Option<PathBuf>,
    /// Whether the job is in that pool's queue whenever it waits.
    pub queues: bool,
}

/// Whose files are copied.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cargo {
    Job(JobId),
    /// Its restart files.
    Workflow(Arc<str>),
}

/// Carries one cargo, a trip at a time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ferry {
    pub trip: Option<Trip>,
    /// Of the last trip, if that failed.
    pub setback: Option<Setback>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trip {
    pub from: Place,
    pub to: Place,
    /// No other trip has it, so one that was given up cannot spoil a later one.
    pub label: Arc<str>,
    pub leg: Leg,
    pub attempt: Option<AttemptId>,
}

/// Each is an attempt of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Leg {
    /// On a node where the files are: list them, and run the site's copy command.
    Send,
    /// On a node where they went: check them, and put them in place.
    Receive,
    /// On a node where they went, once the job has ended: remove them.
    Clear,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setback {
    pub to: Arc<str>,
    pub why: String,
    /// Whose log says more.
    pub attempt: Option<AttemptId>,
    pub in_a_row: u32,
    pub retry_at: Time,
}

/// Where a workflow that has a backup pool runs, and how far its restart files have been copied to the other one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stay {
    /// `None` while it is on its primary.
    pub away: Option<Away>,
    pub switch: Option<Switch>,
    pub cycles_ended: u64,
    /// How many had ended when the trip that is under way began.
    pub sending: u64,
    pub copied: Option<Copied>,
    pub ferry: Ferry,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Away {
    pub at: Place,
    pub primary: Arc<str>,
    pub since: Time,
    pub for_loss: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Switch {
    /// Cycles up to this one end where they are, and later ones wait. `None` waits for no cycle.
    pub after: Option<Time>,
    /// Whether it goes only with restart files that are up to date.
    pub copies_first: bool,
    pub for_loss: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Copied {
    pub to: Place,
    pub cycles_ended: u64,
    pub at: Time,
}

impl Place {
    pub fn own(pool: Arc<str>) -> Place {
        Place { pool, folder: None, queues: true }
    }
}

impl JobSpec {
    /// The pool whose nodes see the folder that it was submitted from.
    pub fn home(&self) -> &str {
        self.pool.as_deref().unwrap_or(DEFAULT_POOL)
    }
}

impl Job {
    /// Where it runs or last ran. `None` if it has never looked beyond its own pool.
    pub fn place(&self) -> Option<&Place> {
        self.journey.as_ref()?.places.first()
    }

    pub fn pool(&self) -> &str {
        self.place().map_or(self.spec.home(), |place| &place.pool)
    }

    /// It has ended, and waits only for its files. To cancel it now is to give up on them.
    pub(crate) fn is_coming_home(&self) -> bool {
        self.journey.as_ref().is_some_and(|journey| journey.ended.is_some())
    }

    /// Its own pool is where its results go, so that is fixed once its files have begun to travel.
    pub(crate) fn check_change(&self, pool: Option<&str>) -> Result<(), Refusal> {
        let fault = match &self.journey {
            Some(_) if self.is_coming_home() => "has ended, and waits only for its files",
            Some(_) if pool.is_some_and(|pool| pool != self.spec.home()) => {
                "has begun to move, so its pool cannot be changed"
            }
            _ => return Ok(()),
        };
        Err(Refusal::Impossible(format!("job {} {fault}", self.id)))
    }

    pub(crate) fn held_for_files(&self) -> Option<JobWaiting> {
        let journey = self.journey.as_ref()?;
        let returning = journey.ended.map(|_| JobWaiting::ForFilesHome { from: self.pool().into() });
        returning.or_else(|| Some(JobWaiting::Moving { to: journey.bound_for.clone()? }))
    }

    pub(crate) fn queues_in(&self, pool: &str) -> bool {
        match &self.journey {
            Some(journey) => journey.places.iter().any(|place| place.queues && *place.pool == *pool),
            None => self.spec.home() == pool,
        }
    }

    pub(crate) fn journey_mut(&mut self) -> &mut Journey {
        self.journey.get_or_insert_with(|| {
            let places = vec![Place::own(self.spec.home().into())];
            Box::new(Journey {
                places,
                folders: Vec::new(),
                ferry: Ferry::default(),
                bound_for: None,
                uprooted: 0,
                moves: 0,
                ended: None,
            })
        })
    }
}

impl std::fmt::Display for Cargo {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Cargo::Job(job) => write!(f, "job {job}"),
            Cargo::Workflow(name) => f.write_str(name),
        }
    }
}

/// Reads on from "the files".
impl std::fmt::Display for Setback {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "could not be copied to {}: {}", self.to, self.why)?;
        self.attempt.map_or(Ok(()), |attempt| write!(f, " (see `isotach logs {attempt}`)"))
    }
}
