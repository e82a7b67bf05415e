//! The life of a job that may run in several pools: joining their queues, starting in one, and coming home.

use std::path::Path;
use std::sync::Arc;

use isotach_workflow::Span;

use super::MoveNews;
use crate::history::RunTimes;
use crate::{Cargo, Engine, Eviction, Job, JobEnd, JobId, JobSpec, JobState, Owner, Place, PoolId, Refusal};

const MOST_FILES: usize = 100;
const LONGEST_PATH: usize = 1000;
/// A job's older folders are left to the site's purge.
const MOST_FOLDERS: usize = 100;

impl Engine {
    pub(in crate::engine) fn check_roaming(&self, spec: &JobSpec) -> Result<(), Refusal> {
        let Some(roaming) = &spec.roaming else { return Ok(()) };
        let escapes =
            |path: &&String| path.is_empty() || path.starts_with('/') || path.split('/').any(|it| it == "..");
        let fault = if roaming.files.len() > MOST_FILES
            || roaming.files.iter().any(|it| it.len() > LONGEST_PATH)
        {
            format!(
                "a job declares at most {MOST_FILES} paths of {LONGEST_PATH} bytes: name a folder, or use `*`"
            )
        } else if let Some(path) = roaming.files.iter().find(escapes) {
            format!("`{path}` cannot move with the job: give a path within the folder that it runs in")
        } else if let Some((pool, bar)) =
            roaming.pools.iter().find_map(|it| Some((it, self.ruled_out(spec, it)?)))
        {
            return Err(Refusal::Impossible(format!("the job cannot move to `{pool}`: {bar}")));
        } else {
            return Ok(());
        };
        Err(Refusal::Invalid(fault))
    }

    /// The pools that the job may run in, its own too.
    pub(super) fn open_to<'a>(&'a self, spec: &'a JobSpec) -> impl Iterator<Item = PoolId> + 'a {
        let open = self.settings.group.pools.iter().filter(|pool| self.ruled_out(spec, &pool.name).is_none());
        open.filter_map(|pool| self.pool_id(Some(&pool.name)))
    }

    pub(in crate::engine) fn roams(&self, spec: &JobSpec) -> bool {
        self.open_to(spec).nth(1).is_some()
    }

    pub(in crate::engine) fn fits_elsewhere(&self, spec: &JobSpec) -> bool {
        self.open_to(spec)
            .any(|pool| self.pools[pool.index()].occupancy.sizes().load_of(spec.request).is_some())
    }

    /// How much longer than at home the job is allowed. A faster pool never shortens its time limit, since the
    /// job may not be one that gains.
    pub(in crate::engine) fn allowance(&self, job: &Job, pool: PoolId) -> f64 {
        self.pace_in(job, pool).recip().max(1.0)
    }

    /// Beside the job's own pool.
    pub(in crate::engine) fn pace_in(&self, job: &Job, pool: PoolId) -> f64 {
        self.settings.group.pace(job.spec.home(), &self.pool_names[pool.index()])
    }

    pub(in crate::engine) fn run_times_in(&self, job: &Job, pool: PoolId) -> RunTimes {
        self.history.run_times(job, self.now).at_pace(self.pace_in(job, pool))
    }

    /// The least stay, doubled so many times.
    pub(super) fn stay_after(&self, times: u32) -> Span {
        self.settings.group.least_stay.scaled(2_f64.powi(times.min(16) as i32))
    }

    /// For how long no job and no move stops one that starts in `pool`. One that is displaced goes wherever nodes are
    /// idle, and without this would be chased from pool to pool.
    pub(crate) fn settling_time(&self, job: &Job, pool: PoolId) -> Span {
        let moves = self.moves_on_starting(job, pool);
        moves.checked_sub(1).map_or(Span::ZERO, |earlier| self.stay_after(earlier))
    }

    fn moves_on_starting(&self, job: &Job, pool: PoolId) -> u32 {
        let has_saved = job.spec.eviction == Eviction::Checkpoint && job.evictions > 0;
        let moves = has_saved && *self.pool_names[pool.index()] != *job.pool();
        job.journey.as_ref().map_or(0, |journey| journey.moves) + u32::from(moves)
    }

    /// Its files must travel on after a restart, even while a tie keeps it out of every queue.
    pub(in crate::engine) fn watch_journey(&mut self, job: &Job) {
        self.moves.travellers.extend(job.journey.is_some().then_some(Cargo::Job(job.id)));
    }

    /// Puts a job that waits in each queue where it belongs, and lets the other pools know of it.
    pub(in crate::engine) fn queue_everywhere(&mut self, id: JobId) {
        let job = &self.jobs[&id];
        let (spec, journey) = (job.spec.clone(), job.journey.clone());
        match journey {
            None => {
                let pool = self.pool_or_new(spec.pool.as_ref());
                self.queue_job_in(id, pool);
            }
            Some(journey) => {
                let is_held = journey.ended.is_some() || journey.bound_for.is_some();
                if is_held || journey.ferry.trip.is_some() {
                    self.moves.travellers.insert(Cargo::Job(id));
                }
                if is_held {
                    return;
                }
                for place in journey.places.iter().filter(|place| place.queues) {
                    let pool = self.pool_or_new(Some(&place.pool));
                    self.queue_job_in(id, pool);
                }
            }
        }
        let is_new = |pool: &PoolId| !self.jobs[&id].queues_in(&self.pool_names[pool.index()]);
        for pool in self.open_to(&spec).filter(is_new).collect::<Vec<_>>() {
            self.moves.outsiders.entry(pool).or_default().insert((spec.request.nodes, id));
        }
    }

    pub(in crate::engine) fn stop_looking(&mut self, id: JobId) {
        for outsiders in self.moves.outsiders.values_mut() {
            outsiders.remove(&(self.jobs[&id].spec.request.nodes, id));
        }
    }

    /// From now on its files are up to date only in `pool`. The caller saves the job.
    pub(in crate::engine) fn settle_in(&mut self, id: JobId, pool: PoolId) {
        self.stop_looking(id);
        if self.jobs[&id].journey.is_none() {
            return;
        }
        self.unqueue_job(id);
        self.abandon_trip(&Cargo::Job(id));
        let place = self.place_in(&self.jobs[&id], &self.pool_names[pool.index()]);
        let moves = self.moves_on_starting(&self.jobs[&id], pool);
        let journey = self.journey_of(id);
        journey.bound_for = None;
        if let Some(place) = place {
            journey.moves = moves;
            journey.places = vec![place];
        }
    }

    /// Where the job would run in `pool`, if its files are on that file system.
    pub(super) fn place_in(&self, job: &Job, pool: &Arc<str>) -> Option<Place> {
        let shares = |other: &str| self.settings.group.share_files(other, pool);
        let folder = match &job.journey {
            Some(journey) => journey.places.iter().find(|place| shares(&place.pool))?.folder.clone(),
            None => shares(job.spec.home()).then_some(None)?,
        };
        Some(Place { pool: pool.clone(), folder, queues: true })
    }

    /// Has the job join the queue of `pool`, after a copy if it needs one.
    pub(super) fn send_to(&mut self, id: JobId, pool: Arc<str>) {
        if let Some(place) = self.place_in(&self.jobs[&id], &pool) {
            return self.files_arrived(id, place);
        }
        let (label, group, spec) =
            (self.new_label(), self.settings.group.clone(), self.jobs[&id].spec.clone());
        let folder = match group.pool(&pool).and_then(|pool| pool.folder.as_ref()) {
            _ if group.share_files(spec.home(), &pool) => None,
            Some(root) => {
                Some(Path::new(&root.replace("{user}", &spec.user)).join(format!("job-{id}-{label}")))
            }
            // The pools file has changed since the job was stopped.
            None => return self.stay_put(id),
        };
        let journey = self.journey_of(id);
        journey.folders.extend(folder.clone().map(|folder| (pool.clone(), folder)));
        journey.folders.drain(..journey.folders.len().saturating_sub(MOST_FOLDERS));
        let from = journey.places[0].clone();
        self.begin_trip(&Cargo::Job(id), from, Place { pool, folder, queues: true }, label);
    }

    /// Begins the trip that a job is held for, when it can. Returns whether the job is still held.
    pub(super) fn send_on(&mut self, id: JobId) -> bool {
        let job = self.jobs.get(&id).filter(|job| job.state == JobState::Waiting);
        let Some((job, journey)) = job.and_then(|job| Some((job, job.journey.as_ref()?))) else {
            return false;
        };
        let home = journey.ended.map(|_| job.spec.home().into());
        let Some(to) = home.or_else(|| journey.bound_for.clone()) else { return false };
        if !self.lingers(&Owner::Job(id)) && self.may_retry(&Cargo::Job(id)) {
            self.send_to(id, to);
            self.wake_for_retry(&Cargo::Job(id));
        }
        true
    }

    pub(super) fn files_arrived(&mut self, id: JobId, place: Place) {
        let (now, pool) = (self.now, place.pool.clone());
        let journey = self.journey_of(id);
        if journey.bound_for.take().is_some() {
            // Or it would start again at once, on the nodes that it was stopped in order to leave.
            journey.places.iter_mut().for_each(|place| place.queues = false);
        }
        match journey.places.iter_mut().find(|known| known.pool == pool) {
            Some(known) => known.queues = true,
            None => journey.places.push(place),
        }
        if let Some(end) = journey.ended {
            return self.end_job(id, end, now);
        }
        self.save_job(id);
        self.stop_looking(id);
        self.queue_job(id);
        self.tell_of_move(Cargo::Job(id), MoveNews::Joined { pool });
    }

    /// After a failed trip, a job that was stopped for it carries on where its files are.
    pub(super) fn stay_put(&mut self, id: JobId) {
        if self.journey_of(id).bound_for.take().is_some() {
            self.queue_job(id);
        }
    }

    /// Returns whether the job's end must wait until its files are in the folder that it was submitted from.
    /// To end a job that waits for that already is to give up on them.
    pub(in crate::engine) fn sends_home(&mut self, id: JobId, end: JobEnd) -> bool {
        let Some(job) = self.jobs.get(&id) else { return false };
        let may_be_away = job.journey.as_ref().is_some_and(|journey| {
            journey.ended.is_none() && journey.places.iter().all(|place| place.folder.is_some())
        });
        self.stop_looking(id);
        self.abandon_trip(&Cargo::Job(id));
        if may_be_away {
            self.job_mut(id).state = JobState::Waiting;
            let journey = self.journey_of(id);
            (journey.ended, journey.bound_for, journey.ferry.setback) = (Some(end), None, None);
            self.moves.travellers.insert(Cargo::Job(id));
            self.save_job(id);
        }
        may_be_away
    }

    pub(super) fn journey_of(&mut self, id: JobId) -> &mut crate::Journey {
        self.job_mut(id).journey_mut()
    }
}
