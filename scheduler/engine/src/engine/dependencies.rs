//! Jobs that wait for other jobs. News of a job is passed on in the same `decide`, so both are stored together.

use std::collections::{BTreeSet, VecDeque};

use super::{Engine, Timer};
use crate::ties::Fate;
use crate::{
    After, Dependencies, Dependency, Effect, Job, JobEnd, JobId, JobState, Note, Record, Refusal, Tie,
};

const MOST_DEPENDENCIES: usize = 1000;

#[derive(Default)]
pub(super) struct Followers {
    /// The job that is awaited, and the one that waits. May list some that no longer do.
    links: BTreeSet<(JobId, JobId)>,
    /// A queue rather than a recursion, since a failure can run down a chain of any length.
    news: VecDeque<(JobId, Fate)>,
}

impl Followers {
    pub fn tell(&mut self, job: JobId, fate: Fate) {
        if self.of(job, job).next().is_some() {
            self.news.push_back((job, fate));
        }
    }

    /// The links to the jobs from `first` to `last`.
    pub fn of(&self, first: JobId, last: JobId) -> impl Iterator<Item = (JobId, JobId)> {
        self.links.range((first, JobId(0))..=(last, JobId(u64::MAX))).copied()
    }
}

impl Job {
    fn fate(&self) -> Option<Fate> {
        match self.state {
            JobState::Ended { end, .. } => Some(Fate::Ended { well: end == JobEnd::Done }),
            _ => (self.tries > 0).then_some(Fate::Started),
        }
    }
}

impl Engine {
    /// `None` unless the job waits outside the queue.
    pub fn tie_of(&self, id: JobId) -> Option<Tie> {
        if let Some(element) = self.undrawn(id) {
            return element.ties?.holding(self.now).or(Some(Tie::InArray { at_once: None }));
        }
        let job = self.jobs.get(&id).filter(|job| job.state == JobState::Waiting)?;
        job.ties.as_ref()?.holding(self.now).or_else(|| self.tie_to_array(job))
    }

    /// Whether nothing keeps this waiting job out of the queue. Whatever does will bring it back here.
    pub(super) fn comes_free(&mut self, id: JobId) -> bool {
        let Some(ties) = &self.jobs[&id].ties else { return true };
        let (is_free, was_free) = (ties.holding(self.now).is_none(), ties.free_since.is_some());
        if !self.has_turn_in_array(id, is_free) {
            return false;
        }
        if !was_free {
            self.job_mut(id).ties_mut().free_since = Some(self.now);
            self.save_job(id);
        }
        true
    }

    /// Arranges to hear of all that the job waits for.
    pub(super) fn watch_ties(&mut self, job: &Job) {
        let Some(ties) = &job.ties else { return };
        self.followers.links.extend(ties.after.iter().map(|dependency| (dependency.job, job.id)));
        if let Some(at) = ties.not_before.filter(|&at| at > self.now) {
            self.set_timer(at, Timer::Job(job.id));
        }
        self.note_array_of(job);
    }

    pub(super) fn queue_if_waiting(&mut self, id: JobId) {
        if self.jobs.get(&id).is_some_and(|job| job.state == JobState::Waiting) {
            self.queue_job(id);
        }
    }

    /// Gives `job` those of the dependencies that are still open, or marks it as never to start.
    pub(super) fn depend(&self, job: &mut Job, asked: &Dependencies) -> Result<(), Refusal> {
        let refuse = |why: String| Err(Refusal::Impossible(why));
        if asked.after.len() > MOST_DEPENDENCIES {
            return Err(Refusal::Invalid(format!("a job has at most {MOST_DEPENDENCIES} dependencies")));
        }
        (job.ties_mut().after, job.ties_mut().any) = (Vec::new(), asked.any);
        let mut verdicts = Vec::new();
        for &dependency in &asked.after {
            if dependency.on == After::Namesakes {
                verdicts.push(self.behind_namesake(job, job.submission()));
                continue;
            }
            let Some(other) = self.record_of(dependency.job, &asked.ended) else {
                return Err(Refusal::NothingNamed(format!(
                    "there is no job {} to depend on",
                    dependency.job
                )));
            };
            // So that no loop can be made.
            if other.submission() >= job.submission() {
                return refuse("a job can depend only on jobs that were submitted before it".into());
            }
            if dependency.on != After::Partner {
                verdicts.push((dependency, other.fate().and_then(|fate| dependency.on.is_met_by(fate))));
                continue;
            }
            if asked.any {
                return refuse("`aftercorr` cannot be joined by `?`".into());
            }
            let (Some(own), Some(theirs)) = (&mut job.ties_mut().array, other.array()) else {
                let single =
                    if other.array().is_none() { format!("job {}", other.id) } else { "this job".into() };
                return refuse(format!("`aftercorr` ties one array to another, and {single} is no array"));
            };
            own.ended_partners.extend(other.fate().map(|_| (other.id, theirs.clone())));
            verdicts.push((dependency, None));
        }
        take_verdicts(job, verdicts);
        Ok(())
    }

    /// A job that has ended since the last `decide` is only in the effects.
    fn record_of(&self, id: JobId, ended: &[Job]) -> Option<Job> {
        let unsaved = self.effects.iter().rev().filter_map(|effect| match effect {
            Effect::Save(Record::Job(job)) => Some(job),
            _ => None,
        });
        let given_up = |array: &Job| array.undrawn_element(id).filter(|_| array.fate().is_some());
        (self.jobs.get(&id).cloned())
            .or_else(|| self.undrawn(id))
            .or_else(|| unsaved.clone().chain(ended).find(|job| job.id == id).cloned())
            .or_else(|| unsaved.clone().find_map(given_up))
            .or_else(|| self.given_up(id))
    }

    /// The dependency on the latest namesake below `before`, which is met if there is none.
    fn behind_namesake(&self, job: &Job, before: JobId) -> (Dependency, Option<bool>) {
        let is_namesake = |other: &&Job| {
            other.spec.name == job.spec.name && other.spec.user == job.spec.user && other.element().is_none()
        };
        let found = self.jobs.range(..before).rev().map(|(_, other)| other).find(is_namesake);
        let dependency = Dependency { on: After::Namesakes, job: found.map_or(job.id, |other| other.id) };
        (dependency, found.is_none().then_some(true))
    }

    /// Passes on the end of a job, which has been taken out of `jobs`.
    pub(super) fn announce_end(&mut self, job: &Job) {
        job.fate().into_iter().for_each(|fate| self.followers.tell(job.id, fate));
        if let Some(ties) = &job.ties {
            ties.after
                .iter()
                .for_each(|dependency| _ = self.followers.links.remove(&(dependency.job, job.id)));
            self.leave_array(job);
        }
    }

    /// Acts on all news of jobs. Returns whether there was any.
    pub(super) fn settle_jobs(&mut self) -> bool {
        let mut any = false;
        loop {
            if let Some((job, fate)) = self.followers.news.pop_front() {
                for link @ (_, follower) in self.followers.of(job, job).collect::<Vec<_>>() {
                    self.followers.links.remove(&link);
                    self.hear_of(follower, job, fate);
                }
            } else if !self.tend_an_array() {
                return any;
            }
            any = true;
        }
    }

    fn hear_of(&mut self, id: JobId, other: JobId, fate: Fate) {
        let concerns = |job: &&Job| job.ties.iter().flat_map(|ties| &ties.after).any(|it| it.job == other);
        let follower = self.jobs.get(&id).filter(|job| !job.is_coming_home());
        let Some(mut job) = follower.filter(concerns).cloned() else { return };
        let awaited = std::mem::take(&mut job.ties_mut().after);
        let verdicts = awaited.into_iter().map(|dependency| match (dependency.on, fate) {
            _ if dependency.job != other => (dependency, None),
            (After::Partner, _) => (dependency, None),
            (After::Namesakes, Fate::Ended { .. }) => self.behind_namesake(&job, other),
            (on, _) => (dependency, on.is_met_by(fate)),
        });
        let verdicts = verdicts.collect();
        take_verdicts(&mut job, verdicts);
        self.put_job(job);
    }

    /// Stores a job that is new or changed, and queues it if it is free, or ends it if it never can be.
    pub(super) fn put_job(&mut self, job: Job) {
        let (id, unmet) = (job.id, job.ties.as_ref().and_then(|ties| ties.unmet));
        self.save(|_| Record::Job(job.clone()));
        self.insert_job(job);
        if let Some(dependency) = unmet {
            self.note(Note::JobStranded { job: id, dependency });
            let _ = self.cancel(id);
        }
    }
}

/// Each dependency comes with whether it is met, if that is decided.
pub(super) fn take_verdicts(job: &mut Job, verdicts: Vec<(Dependency, Option<bool>)>) {
    let ties = job.ties_mut();
    let with = |verdict: Option<bool>| verdicts.iter().filter(move |it| it.1 == verdict).map(|it| it.0);
    let is_met = ties.any && with(Some(true)).next().is_some();
    ties.after = with(None).filter(|_| !is_met).collect();
    ties.unmet = with(Some(false)).next().filter(|_| !ties.any || !is_met && ties.after.is_empty());
}
