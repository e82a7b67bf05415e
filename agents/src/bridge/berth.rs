//! One batch job, from the bid that it is submitted for until it has left the queue.

use std::time::{Duration, Instant};

use isotach_proto::agent::{AttemptId, Cause, Ended, Outcome, Standing, Stop};

use super::folder::{Arrival, Card, Folder};
use super::system::{Access, End, Failure, Job, State};
use crate::ledger::outcome;

/// After a submit command whose fate is unknown, the job is looked for this long before another is run.
const DOUBT: Duration = Duration::from_secs(10);
/// A job that is in no listing has gone only once its pilot has been quiet for three signs of life.
const QUIET: Duration = super::pilot::SIGN_OF_LIFE.saturating_mul(3);
/// How long the pilot's own account of a failure waits for the batch system's, which knows more causes.
const SECOND_OPINION: Duration = Duration::from_secs(60);

pub struct Berth {
    pub folder: Folder,
    pub card: Card,
    pub uid: u32,
    /// How far its reports have been read.
    pub offset: u64,
    /// A command for it is under way.
    pub is_busy: bool,
    /// When its submit command returned. Listings that began earlier say nothing of it.
    pub submitted: Instant,
    /// How that failed, while it is unknown whether there is a job.
    pub doubt: Option<Failure>,
    /// Why it has not been submitted.
    pub obstacle: Option<String>,
    pub tries: u32,
    pub access: Option<Access>,
    pub listed: Option<Job>,
    /// When the last listing that had it began.
    pub listed_at: Instant,
    /// How many listings in a row have lacked it.
    pub missed: u32,
    pub arrival: Option<Arrival>,
    pub heard: Instant,
    pub has_left: bool,
    /// Its pilot has been given the launch.
    pub is_ordered: bool,
    /// The pilot's word on how the attempt ended.
    pub ending: Option<Ended>,
    /// With when the attempt should be gone, and whether the pilot has been told.
    pub stop: Option<(Stop, Instant, bool)>,
    pub cancelled: Option<Instant>,
    /// Set once.
    pub verdict: Option<Verdict>,
}

/// Why there is no job, or no longer.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Refused(String),
    Ended(End),
    /// The batch system has no record of it.
    Vanished,
}

impl Berth {
    pub fn new(folder: Folder, card: Card, uid: u32) -> Berth {
        let is_in_doubt = card.is_submitted && card.job.is_none();
        Berth {
            is_ordered: folder.has_orders(),
            folder,
            card,
            uid,
            offset: 0,
            is_busy: false,
            submitted: Instant::now(),
            doubt: is_in_doubt.then(|| Failure::Unsure("the bridge stopped while it was submitting".into())),
            obstacle: None,
            tries: 0,
            access: None,
            listed: None,
            listed_at: Instant::now(),
            missed: 0,
            arrival: None,
            heard: Instant::now(),
            has_left: false,
            ending: None,
            stop: None,
            cancelled: None,
            verdict: None,
        }
    }

    /// The attempt that it has yet to end.
    pub fn attempt(&self) -> Option<AttemptId> {
        self.card.launch.as_ref().filter(|_| !self.card.is_retired)?.id
    }

    pub fn is_bid(&self) -> bool {
        self.card.launch.is_none() && !self.card.is_retired
    }

    /// Whether the batch system has, or may have, a job for it that has not ended.
    pub fn may_have_job(&self) -> bool {
        self.verdict.is_none() && (self.is_busy || self.card.job.is_some() || self.doubt.is_some())
    }

    pub fn is_to_submit(&self) -> bool {
        self.verdict.is_none() && !self.may_have_job() && !self.card.is_retired
    }

    pub fn runs_here(&self) -> bool {
        self.card.job.as_deref() == Some(super::errand::ID)
    }

    /// No listing has an errand, so it goes by its pilot's word or silence.
    pub fn review_errand(&mut self) {
        let is_over = self.ending.is_some() || self.has_left || self.card.is_retired;
        if self.runs_here() && (is_over || self.heard.max(self.submitted).elapsed() > QUIET) {
            self.verdict.get_or_insert(Verdict::Vanished);
        }
    }

    /// Whether something waits for the next listing.
    pub fn needs_listing(&self) -> bool {
        let has_failed = self.ending.is_some() && self.attempt().is_some();
        let is_first_look = self.doubt.is_some() && self.missed == 0;
        self.verdict.is_none() && (has_failed || is_first_look || self.has_left && self.attempt().is_some())
    }

    /// Takes what a listing that `began` then has of it.
    pub fn take_listing(&mut self, job: Option<Job>, began: Instant) {
        if self.verdict.is_some() || self.runs_here() {
            return;
        }
        if let Some(job) = job {
            self.verdict = if let State::Ended(end) = job.state { Some(Verdict::Ended(end)) } else { None };
            self.card.job = Some(job.id.clone());
            (self.listed, self.listed_at, self.doubt, self.missed) = (Some(job), began, None, 0);
            return;
        }
        if self.is_busy || began < self.submitted || !self.may_have_job() {
            return;
        }
        self.missed += 1;
        match self.doubt.clone() {
            Some(Failure::Refused(why) | Failure::Forbidden(why)) => {
                self.verdict = Some(Verdict::Refused(why))
            }
            Some(Failure::Unsure(why)) if began > self.submitted + DOUBT * self.tries.clamp(1, 6) => {
                (self.doubt, self.obstacle, self.missed) = (None, Some(why), 0);
            }
            Some(Failure::Unsure(_)) => {}
            None if self.card.is_retired => self.verdict = Some(Verdict::Vanished),
            None => {}
        }
    }

    /// The id to ask the accounts about.
    pub fn missing_job(&self) -> Option<&String> {
        self.card.job.as_ref().filter(|_| self.missed > 0 && self.verdict.is_none() && !self.runs_here())
    }

    /// "Cannot ask" never comes here, and "no record" counts only once the job shows no other sign.
    pub fn take_record(&mut self, record: Option<State>) {
        let is_over =
            self.ending.is_some() || self.has_left || self.missed > 2 && self.heard.elapsed() > QUIET;
        self.verdict = self.verdict.take().or(match record {
            Some(State::Ended(end)) => Some(Verdict::Ended(end)),
            _ => is_over.then_some(Verdict::Vanished),
        });
    }

    /// How the attempt ended, if that is known. For one whose pilot had the launch.
    pub fn outcome(&self) -> Option<Outcome> {
        let own = self.ending.as_ref().and_then(|ended| ended.outcome.clone());
        let is_certain = own.as_ref().is_some_and(|own| match own.cause() {
            Cause::Exited => own.exit_code == Some(0),
            Cause::Stopped | Cause::TimeLimit | Cause::NotStarted => true,
            _ => false,
        });
        let is_own_doing = own.as_ref().is_some_and(|own| own.cause() != Cause::Cancelled);
        if is_certain || self.verdict.is_none() && is_own_doing && self.heard.elapsed() > SECOND_OPINION {
            return own;
        }
        let told = self.verdict.as_ref()?.outcome();
        // A controller that has lost its state gives ids out again, and takes an old job's end for the new one's.
        let is_unexplained = matches!(self.verdict, Some(Verdict::Vanished | Verdict::Ended(End::Exited(0))));
        let outcome = match (told.cause(), own) {
            _ if is_unexplained && !is_own_doing => Verdict::Vanished.outcome(),
            (cause, Some(own)) if is_unexplained || matches!(cause, Cause::Exited | Cause::Signalled) => own,
            _ => told,
        };
        let is_ours = self.stop.is_some() && outcome.cause() == Cause::Cancelled;
        Some(if is_ours { Outcome { cause: Cause::Stopped.into(), ..outcome } } else { outcome })
    }

    /// Whether its job went without running anything, and through no fault of the work.
    pub fn is_void(&self) -> bool {
        let is_blameless = matches!(
            self.verdict,
            Some(
                Verdict::Vanished
                    | Verdict::Ended(End::Preempted | End::NodeFailed | End::TimedOut | End::Exited(0))
            )
        );
        self.has_left || !self.is_ordered && is_blameless
    }

    pub fn standing(&self, system: &str, now_ms: i64) -> Standing {
        let waits = self.listed.as_ref().filter(|job| job.state == State::Waiting && self.arrival.is_none());
        let reason = waits.map(|job| &job.reason).filter(|reason| !reason.is_empty());
        let start = waits.and_then(|job| job.start_ms).filter(|&at| at > now_ms);
        let trouble = self.doubt.as_ref().map(Failure::to_string).or(self.obstacle.clone());
        let place = match (&self.card.job, trouble) {
            (Some(job), _) => {
                let reason = reason.map_or(String::new(), |reason| format!(" ({reason})"));
                let start = start.map_or(String::new(), |at| {
                    format!(", which expects to start it by {}Z", super::utc(at))
                });
                format!("as job {job}{reason} in the queue of {system}{start}")
            }
            (None, Some(trouble)) => format!("to be submitted to {system}: {trouble}"),
            (None, None) => format!("to be submitted to {system}"),
        };
        let waited = |arrival: &Arrival| (arrival.at_ms.min(now_ms) - self.card.since_ms).max(0) as u64;
        Standing {
            key: self.card.bid.key.clone(),
            since_ms: self.card.since_ms,
            waited_ms: self.arrival.as_ref().map(waited),
            failed: self.verdict.is_some(),
            place,
        }
    }
}

impl Verdict {
    pub fn outcome(&self) -> Outcome {
        match *self {
            Verdict::Refused(ref why) => outcome(Cause::NotStarted, why),
            Verdict::Vanished => outcome(Cause::Lost, "the batch system has no record of its job"),
            Verdict::Ended(End::Exited(code)) => {
                Outcome { exit_code: Some(code), ..outcome(Cause::Exited, "") }
            }
            Verdict::Ended(End::Signalled(signal)) => {
                Outcome { signal: Some(signal), ..outcome(Cause::Signalled, "") }
            }
            Verdict::Ended(End::Preempted) => outcome(Cause::Preempted, ""),
            Verdict::Ended(End::TimedOut) => outcome(Cause::TimeLimit, ""),
            Verdict::Ended(End::OutOfMemory) => outcome(Cause::OutOfMemory, ""),
            Verdict::Ended(End::NodeFailed) => outcome(Cause::Lost, "one of its nodes failed"),
            Verdict::Ended(End::Cancelled) => outcome(Cause::Cancelled, ""),
        }
    }
}
