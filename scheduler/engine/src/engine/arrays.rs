//! Feeding an array's elements to the queue, a few at a time.

use std::collections::{BTreeMap, BTreeSet};

use super::Engine;
use super::dependencies::take_verdicts;
use crate::ties::Fate;
use crate::{After, Array, Dependency, Job, JobEnd, JobId, JobState, Tie};

/// The most elements of one array that are in the queue. More follow as these start, in the same `decide`.
const QUEUED: usize = 32;
/// How many elements may be drawn that cannot be queued, in the search for some that can.
const LOOK_AHEAD: usize = 256;

#[derive(Default)]
pub(super) struct Arrays {
    broods: BTreeMap<JobId, Brood>,
    due: BTreeSet<JobId>,
}

/// The drawn elements of an array that have not ended.
#[derive(Default)]
struct Brood {
    parked: BTreeSet<JobId>,
    queued: BTreeSet<JobId>,
    running: BTreeSet<JobId>,
}

impl Brood {
    fn remove(&mut self, id: JobId) {
        for set in [&mut self.parked, &mut self.queued, &mut self.running] {
            set.remove(&id);
        }
    }

    fn has_room(&self, array: &Array) -> bool {
        let active = self.queued.len() + self.running.len();
        self.queued.len() < QUEUED && array.at_once.is_none_or(|most| active < most as usize)
    }
}

impl Engine {
    /// The first of an array's elements that is in the queue.
    pub fn first_queued_of(&self, array: JobId) -> Option<JobId> {
        self.arrays.broods.get(&array)?.queued.first().copied()
    }

    /// Takes note of an array, or of an element's state.
    pub(super) fn note_array_of(&mut self, job: &Job) {
        if job.array().is_some() {
            self.next_job = self.next_job.max(JobId(job.last_id().0 + 1));
        } else if job.element().is_none() {
            return;
        }
        let brood = self.brood_of(job.submission());
        if matches!(job.state, JobState::Running { .. }) {
            brood.remove(job.id);
            brood.running.insert(job.id);
        }
    }

    /// Also marks the array as wanting a look.
    fn brood_of(&mut self, array: JobId) -> &mut Brood {
        self.arrays.due.insert(array);
        self.arrays.broods.entry(array).or_default()
    }

    /// Whether a waiting job that is otherwise free, or not, goes into the queue. An array itself never does.
    pub(super) fn has_turn_in_array(&mut self, id: JobId, is_free: bool) -> bool {
        let job = &self.jobs[&id];
        let (submission, is_array) = (job.submission(), job.array().is_some());
        if is_array {
            self.brood_of(id);
        }
        if submission == id {
            return is_free && !is_array;
        }
        let brood = self.brood_of(submission);
        let has_turn = is_free && brood.queued.contains(&id);
        if !has_turn {
            brood.remove(id);
            brood.parked.insert(id);
        }
        has_turn
    }

    pub(super) fn tie_to_array(&self, job: &Job) -> Option<Tie> {
        let (id, array) = (job.submission(), self.jobs.get(&job.submission())?.array()?);
        let brood = self.arrays.broods.get(&id)?;
        let at_once = array.at_once.filter(|&most| brood.queued.len() + brood.running.len() >= most as usize);
        match brood.parked.first() {
            _ if job.id != id => brood.parked.contains(&job.id).then_some(Tie::InArray { at_once }),
            _ if !brood.queued.is_empty() => None,
            Some(&first) => self.tie_of(first),
            None => (array.undrawn() > 0).then_some(Tie::InArray { at_once }),
        }
    }

    /// Counts the end of an element, or hands an ended array to those that follow it element by element.
    pub(super) fn leave_array(&mut self, job: &Job) {
        if let Some(element) = job.element() {
            self.brood_of(element.array).remove(job.id);
            let position = self.jobs.get(&element.array).and_then(|array| array.position_of(job.id));
            let failed = !matches!(job.state, JobState::Ended { end: JobEnd::Done, .. });
            if let Some(position) = position.filter(|_| failed) {
                self.array_mut(element.array).failed.add(position, position + 1);
                self.save_job(element.array);
            }
        }
        let Some(array) = job.array() else { return };
        self.arrays.broods.remove(&job.id);
        for (_, follower) in self.followers.of(job.id, job.id).collect::<Vec<_>>() {
            let lacks_it = |array: &Array| array.ended_partners.iter().all(|(id, _)| *id != job.id);
            if self.jobs.get(&follower).and_then(Job::array).is_some_and(lacks_it) {
                let summary = Array { ended_partners: Vec::new(), ..array.clone() };
                self.array_mut(follower).ended_partners.push((job.id, summary));
                self.save_job(follower);
            }
        }
    }

    /// Queues what one array has room for, or ends it. Returns whether any was due.
    pub(super) fn tend_an_array(&mut self) -> bool {
        let Some(id) = self.arrays.due.pop_first() else { return false };
        let Some(ties) = self.jobs.get(&id).and_then(|job| job.ties.as_ref()) else {
            self.arrays.broods.remove(&id);
            return true;
        };
        let (may_draw, mut drew) = (ties.holding(self.now).is_none(), 0);
        // Bounded, so that a long run of elements whose partners have failed does not stall the engine.
        while drew < LOOK_AHEAD {
            let (Some(array), Some(brood)) = (self.jobs[&id].array(), self.arrays.broods.get(&id)) else {
                break;
            };
            if !brood.has_room(array) {
                break;
            }
            let is_free =
                |id: &JobId| self.jobs[id].ties.as_ref().is_some_and(|it| it.holding(self.now).is_none());
            if let Some(element) = brood.parked.iter().copied().find(is_free) {
                let brood = self.brood_of(id);
                brood.remove(element);
                brood.queued.insert(element);
                self.queue_job(element);
            } else if let Some(next) =
                array.next_undrawn().filter(|_| may_draw && brood.parked.len() < LOOK_AHEAD)
            {
                self.draw_unsaved(self.jobs[&id].id_at(next));
                drew += 1;
            } else {
                break;
            }
        }
        self.arrays.due.remove(&id);
        if drew > 0 {
            self.save_job(id);
        }
        if drew == LOOK_AHEAD {
            self.set_timer(self.now + isotach_workflow::Span::from_millis(1), super::Timer::Job(id));
        }
        self.review_array(id);
        true
    }

    fn review_array(&mut self, id: JobId) {
        let Some(array) = self.jobs[&id].array().filter(|array| array.undrawn() == 0) else { return };
        let end = match array.failures() {
            0 => JobEnd::Done,
            _ if array.cancelled => JobEnd::Cancelled,
            _ => JobEnd::Failed,
        };
        if self.live_elements(id).next().is_none() {
            self.end_unstarted(id, end);
        } else if self.arrays.broods.get(&id).is_some_and(|it| it.parked.is_empty() && it.queued.is_empty()) {
            self.followers.tell(id, Fate::Started);
        }
    }

    pub(super) fn live_elements(&self, array: JobId) -> impl Iterator<Item = JobId> {
        self.jobs.range(array..=self.jobs[&array].last_id()).skip(1).map(|(&id, _)| id)
    }

    pub(super) fn cancel_array(&mut self, id: JobId) {
        self.cancel_undrawn(id);
        let unfinished = self.live_elements(id).filter(|element| !self.jobs[element].is_coming_home());
        for element in unfinished.collect::<Vec<_>>() {
            let _ = self.cancel(element);
        }
    }

    /// The array ends when its drawn elements have.
    pub(super) fn cancel_undrawn(&mut self, id: JobId) {
        self.enrol(&self.jobs[&id].spec.clone(), -self.jobs[&id].stands_for());
        for (from, to) in self.array_mut(id).give_up() {
            let array = &self.jobs[&id];
            for (element, _) in self.followers.of(array.id_at(from), array.id_at(to - 1)).collect::<Vec<_>>()
            {
                self.followers.tell(element, Fate::Ended { well: false });
            }
        }
        self.save_job(id);
        self.brood_of(id);
    }

    /// The live array that has this number, and the number's place in it.
    fn place_in_array(&self, id: JobId) -> Option<(&Job, &Array, u32)> {
        let job = self.jobs.get(&self.jobs.range(..id).next_back()?.1.submission())?;
        Some((job, job.array()?, job.position_of(id)?))
    }

    pub(super) fn undrawn(&self, id: JobId) -> Option<Job> {
        let (job, array, position) = self.place_in_array(id)?;
        job.undrawn_element(id).filter(|_| !array.drawn.contains(position))
    }

    /// An element of a live array that was cancelled before it was drawn, and so has no record.
    pub(super) fn given_up(&self, id: JobId) -> Option<Job> {
        let state = JobState::Ended { end: JobEnd::Cancelled, at: self.now };
        Some(Job { state, ..self.place_in_array(id)?.0.undrawn_element(id)? })
    }

    /// Makes an element a job of its own, if that is what the number stands for.
    pub(super) fn draw(&mut self, id: JobId) {
        if let Some(array) = self.draw_unsaved(id) {
            self.save_job(array);
        }
    }

    fn draw_unsaved(&mut self, id: JobId) -> Option<JobId> {
        let mut job = self.undrawn(id)?;
        let element = job.element()?;
        let position = self.jobs[&element.array].position_of(id)?;
        self.array_mut(element.array).drawn.add(position, position + 1);
        self.enrol(&job.spec, -1);
        let awaited = std::mem::take(&mut job.ties_mut().after);
        job.ties_mut().free_since =
            (awaited.is_empty() && job.ties_mut().holding(self.now).is_none()).then_some(self.now);
        let verdicts = awaited.into_iter().map(|dependency| match dependency.on {
            After::Partner => self.partner(element.array, dependency.job, element.index),
            _ => (dependency, None),
        });
        take_verdicts(&mut job, verdicts.collect());
        self.put_job(job);
        Some(element.array)
    }

    /// The dependency of one of `own`'s elements on its like in `other`, or on all of `other` if it has none.
    fn partner(&self, own: JobId, other: JobId, index: u32) -> (Dependency, Option<bool>) {
        let live = self.jobs.get(&other).and_then(Job::array);
        let mut ended = self.jobs[&own].array().into_iter().flat_map(|own| &own.ended_partners);
        let whole = Dependency { on: After::Success, job: other };
        let Some(array) = live.or_else(|| ended.find(|it| it.0 == other).map(|it| &it.1)) else {
            return (whole, Some(false));
        };
        let Some(position) = array.indices.position_of(index) else {
            return (whole, live.is_none().then(|| array.failures() == 0));
        };
        let job = JobId(other.0 + 1 + u64::from(position));
        let has_ended = array.drawn.contains(position) && !self.jobs.contains_key(&job);
        (Dependency { job, ..whole }, has_ended.then(|| !array.failed.contains(position)))
    }

    fn array_mut(&mut self, id: JobId) -> &mut Array {
        self.job_mut(id).ties_mut().array.as_mut().expect("the job is an array")
    }
}
