//! Copies between file systems. Each leg of a trip is an attempt, so it runs once and outlives the scheduler.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use isotach_workflow::{Request, Span};

use super::MoveNews;
use crate::engine::attempts::Dispatch;
use crate::{
    Attempt, AttemptId, Cargo, Engine, Ferry, JobId, Journey, Leg, NodeId, Outcome, Owner, Place, Presence,
    Setback, StopReason, Trip, Work,
};

const FIRST_RETRY: Span = Span::from_secs(5);
const LONGEST_RETRY: Span = Span::from_secs(1800);
const GRACE: Span = Span::from_secs(5);

impl Engine {
    /// Differs from every other, also after a restart.
    pub(super) fn new_label(&mut self) -> Arc<str> {
        self.moves.trips_begun += 1;
        format!("{}.{}", self.now.millis(), self.moves.trips_begun).into()
    }

    pub(super) fn begin_trip(&mut self, cargo: &Cargo, from: Place, to: Place, label: Arc<str>) {
        let news = MoveNews::Copying { from: from.pool.clone(), to: to.pool.clone() };
        let Some(ferry) = self.ferry_mut(cargo) else { return };
        ferry.trip = Some(Trip { from, to, label, leg: Leg::Send, attempt: None });
        self.moves.travellers.insert(cargo.clone());
        self.save_cargo(cargo);
        self.tell_of_move(cargo.clone(), news);
        self.review_trip(cargo);
    }

    pub(super) fn review_trips(&mut self) {
        for cargo in self.moves.travellers.iter().cloned().collect::<Vec<_>>() {
            self.review_trip(&cargo);
            if self.ferry(&cargo).is_none_or(|ferry| ferry.trip.is_none())
                && !matches!(cargo, Cargo::Job(job) if self.send_on(job))
            {
                self.moves.travellers.remove(&cargo);
            }
        }
    }

    fn review_trip(&mut self, cargo: &Cargo) {
        let Some(trip) = self.ferry(cargo).and_then(|ferry| ferry.trip.as_ref()) else { return };
        let Some(attempt) = trip.attempt else { return self.launch_leg(cargo, trip.clone()) };
        match self.attempts.get(&attempt).map(|attempt| self.node(attempt.head)) {
            Some(node) if !matches!(node.presence, Presence::Lost { .. }) => {}
            Some(node) => self.fail_trip(cargo, format!("node {} was lost", node.spec.name)),
            None => self.fail_trip(cargo, "the copy is no longer known".into()),
        }
    }

    fn launch_leg(&mut self, cargo: &Cargo, trip: Trip) {
        let name = if trip.leg == Leg::Send { trip.from.pool.clone() } else { trip.to.pool.clone() };
        if trip.leg == Leg::Receive && self.is_receiving(cargo) {
            let why = "an earlier copy may still be writing, on a node that has not been fenced";
            return self.fail_trip(cargo, why.into());
        }
        let Some(node) = self.porter(&name, cargo) else {
            // After a restart every node is silent for a moment.
            if !self.agents_in(&name).any(|(_, node)| matches!(node.presence, Presence::Silent { .. })) {
                self.fail_trip(cargo, format!("no node of {name} that can do it is up"));
            }
            return;
        };
        let work = Work::Copy { cargo: cargo.clone(), trip: Box::new(trip.clone()) };
        let attempt = Some(self.launch_on(node, cargo, trip.leg, work));
        self.ferry_mut(cargo).expect("it has a trip").trip = Some(Trip { attempt, ..trip });
        self.save_cargo(cargo);
    }

    fn launch_on(&mut self, node: NodeId, cargo: &Cargo, leg: Leg, work: Work) -> AttemptId {
        let dispatch = Dispatch {
            owner: Owner::Copy(Box::new((cargo.clone(), leg))),
            try_number: 1,
            pool: self.node(node).pool,
            nodes: [node].into_iter().collect(),
            request: Request::default(),
            time_limit: Some(self.settings.group.copy_time_limit),
            grace: GRACE,
            work,
        };
        self.launch(dispatch).id
    }

    /// Has the copies of an ending job's files removed, if the newest are at home. It is tried once: to fail
    /// costs only room. Sooner would not be safe, since a crash may lose the record of where the job went next.
    /// For that reason they are also left during a recovery.
    pub(in crate::engine) fn clear_folders(&mut self, id: JobId) {
        if !self.may_launch() {
            return;
        }
        let is_home = |journey: &&Journey| journey.places.iter().any(|place| place.folder.is_none());
        let Some(journey) = self.jobs.get(&id).and_then(|job| job.journey.as_deref()).filter(is_home) else {
            return;
        };
        let mut by_pool = BTreeMap::<Arc<str>, Vec<PathBuf>>::new();
        for (pool, folder) in journey.folders.iter().cloned() {
            by_pool.entry(pool).or_default().push(folder);
        }
        for (pool, folders) in by_pool {
            if let Some(node) = self.porter(&pool, &Cargo::Job(id)) {
                let work = Work::Clear { user: self.jobs[&id].spec.user.clone(), folders };
                self.launch_on(node, &Cargo::Job(id), Leg::Clear, work);
            }
        }
    }

    /// Takes turns among the nodes, so that a bad one fails only one trip. A drained one will do if no other is up.
    fn porter(&self, pool: &str, cargo: &Cargo) -> Option<NodeId> {
        let account = match cargo {
            Cargo::Job(job) => Some(&self.jobs.get(job)?.spec.user),
            Cargo::Workflow(name) => self.workflow(name)?.runs_as.get(),
        };
        let barred = self.bar(account, Default::default());
        let able = self
            .agents_in(pool)
            .filter(|(id, node)| node.presence == Presence::Connected && !barred.contains(*id));
        let (usable, drained): (Vec<_>, Vec<_>) = able.partition(|(_, node)| node.is_usable());
        let nodes = if usable.is_empty() { drained } else { usable };
        nodes.get((self.moves.trips_begun as usize).checked_rem(nodes.len())?).map(|&(id, _)| id)
    }

    /// The nodes of a pool, or the bridge that stands for them.
    pub(super) fn agents_in<'a>(
        &'a self,
        pool: &str,
    ) -> impl Iterator<Item = (NodeId, &'a crate::Node)> + use<'a> {
        let pool = self.pool_id(Some(pool));
        let nodes = (0..).map(NodeId).zip(self.nodes.iter());
        nodes.filter(move |(_, node)| Some(node.pool) == pool && node.behind.is_none())
    }

    /// Whether some attempt, even one that was given up, may yet put files in place.
    pub(super) fn is_receiving(&self, cargo: &Cargo) -> bool {
        self.attempts()
            .any(|it| matches!(&it.owner, Owner::Copy(own) if own.0 == *cargo && own.1 == Leg::Receive))
    }

    /// Call once the attempt's processes have gone.
    pub(in crate::engine) fn leg_ended(&mut self, cargo: &Cargo, attempt: &Attempt) {
        let Some(ferry) = self.ferry_mut(cargo) else { return };
        let Some(trip) = ferry.trip.as_mut().filter(|trip| trip.attempt == Some(attempt.id)) else { return };
        match (attempt.ended.as_ref().map_or(&Outcome::Lost, |(_, outcome)| outcome), trip.leg) {
            (&Outcome::SUCCESS, Leg::Send) => {
                (trip.leg, trip.attempt) = (Leg::Receive, None);
                self.save_cargo(cargo);
            }
            (&Outcome::SUCCESS, Leg::Receive) => {
                let to = trip.to.clone();
                *ferry = Ferry::default();
                self.tell_of_move(cargo.clone(), MoveNews::Copied { to: to.pool.clone() });
                match cargo {
                    Cargo::Job(job) => self.files_arrived(*job, to),
                    Cargo::Workflow(name) => self.restart_files_arrived(name, to),
                }
            }
            (outcome, Leg::Send) => self.fail_trip(cargo, format!("sending {outcome}")),
            (outcome, _) => self.fail_trip(cargo, format!("the check on arrival {outcome}")),
        }
    }

    fn fail_trip(&mut self, cargo: &Cargo, why: String) {
        let (now, Some(trip)) = (self.now, self.abandon_trip(cargo)) else { return };
        let ferry = self.ferry_mut(cargo).expect("it had a trip");
        let earlier = ferry.setback.as_ref().map_or(0, |setback| setback.in_a_row);
        let retry_at = now + FIRST_RETRY.scaled(2_f64.powi(earlier.min(16) as i32)).min(LONGEST_RETRY);
        let setback =
            Setback { to: trip.to.pool, why, attempt: trip.attempt, in_a_row: earlier + 1, retry_at };
        ferry.setback = Some(setback.clone());
        self.tell_of_move(cargo.clone(), MoveNews::CopyFailed(setback.clone()));
        match cargo {
            Cargo::Job(job) => self.stay_put(*job),
            Cargo::Workflow(name) => self.restart_files_failed(name, setback.to),
        }
        self.save_cargo(cargo);
    }

    /// The caller saves the change.
    pub(super) fn abandon_trip(&mut self, cargo: &Cargo) -> Option<Trip> {
        let trip = self.ferry_mut(cargo)?.trip.take()?;
        if let Some(attempt) = trip.attempt {
            self.stop(attempt, StopReason::Cancelled);
        }
        Some(trip)
    }

    /// Whether the pause after a failed trip is over. If not, the engine wakes when it is.
    pub(super) fn may_retry(&mut self, cargo: &Cargo) -> bool {
        let setback = self.ferry(cargo).and_then(|ferry| ferry.setback.as_ref());
        let later = setback.map(|setback| setback.retry_at).filter(|&at| at > self.now);
        later.inspect(|&at| self.moves.retry_at(at)).is_none()
    }

    /// Call after beginning a trip that must be tried until it works, since it may have failed at once.
    pub(super) fn wake_for_retry(&mut self, cargo: &Cargo) {
        self.may_retry(cargo);
    }

    pub(super) fn ferry(&self, cargo: &Cargo) -> Option<&Ferry> {
        Some(match cargo {
            Cargo::Job(job) => &self.jobs.get(job)?.journey.as_ref()?.ferry,
            Cargo::Workflow(name) => &self.calendars[self.workflow_id(name)?.index()].stay.as_ref()?.ferry,
        })
    }

    fn ferry_mut(&mut self, cargo: &Cargo) -> Option<&mut Ferry> {
        Some(match cargo {
            Cargo::Job(job) => &mut self.jobs.get_mut(job)?.journey.as_mut()?.ferry,
            Cargo::Workflow(name) => &mut self.stay_mut(name)?.ferry,
        })
    }

    pub(super) fn save_cargo(&mut self, cargo: &Cargo) {
        match cargo {
            Cargo::Job(job) if self.jobs.contains_key(job) => self.save_job(*job),
            Cargo::Job(_) => {}
            Cargo::Workflow(name) => {
                let id = self.workflow_id(name).expect("a workflow is never unloaded");
                self.save_calendar(id);
            }
        }
    }
}
