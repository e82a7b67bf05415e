//! The terms on which a job is submitted, and changes to one that waits.

use std::sync::Arc;

use super::Engine;
use crate::{
    Amendment, Array, Holder, Indices, Job, JobId, JobSpec, JobState, Refusal, Terms, TiedJob, Ties,
};

impl Engine {
    pub(super) fn submit_tied(&mut self, asked: TiedJob) -> Result<JobId, Refusal> {
        let mut job = self.new_job(asked.spec, asked.indices.as_ref().map_or(1, Indices::count))?;
        job.ties_mut().runs_once = asked.runs_once;
        job.ties_mut().array = asked.indices.map(|indices| Box::new(Array { indices, ..Array::default() }));
        self.set_terms(&mut job, &asked.terms)?;
        Ok(self.take_in(job))
    }

    /// Changes all that is asked, or nothing. For an array that takes in its elements that wait.
    pub(super) fn amend(&mut self, id: JobId, amendment: &Amendment) -> Result<(), Refusal> {
        self.draw(id);
        let job = self.jobs.get(&id).ok_or(Refusal::UnknownJob(id))?;
        if job.state != JobState::Waiting {
            return Err(Refusal::Impossible(format!(
                "job {id} is running, and only one that waits can be changed"
            )));
        }
        let mut changed = vec![self.amended(job, amendment)?];
        let of_elements =
            Amendment { terms: Terms { at_once: None, ..amendment.terms.clone() }, ..amendment.clone() };
        let waits = |element: &&Job| element.state == JobState::Waiting && !element.is_coming_home();
        for element in self.live_elements(id).map(|id| &self.jobs[&id]).filter(waits) {
            changed.push(self.amended(element, &of_elements)?);
        }
        if changed[0].spec != self.jobs[&id].spec {
            self.charge_to_project(&mut JobSpec::clone(&changed[0].spec), 0)?;
        }
        for job in changed {
            // An array that can now never start has taken its elements with it.
            if self.jobs.contains_key(&job.id) {
                self.stop_looking(job.id);
                self.unqueue_job(job.id);
                self.put_job(job);
            }
        }
        Ok(())
    }

    fn amended(&self, job: &Job, change: &Amendment) -> Result<Job, Refusal> {
        job.check_change(change.pool.as_deref())?;
        let mut spec = JobSpec::clone(&job.spec);
        spec.name = change.name.clone().unwrap_or(spec.name);
        spec.pool = change.pool.clone().or(spec.pool);
        spec.time_limit = change.time_limit.unwrap_or(spec.time_limit);
        spec.eviction = change.eviction.unwrap_or(spec.eviction);
        let request = &mut spec.request;
        request.nodes = change.nodes.unwrap_or(request.nodes);
        request.whole &= change.cores.is_none();
        request.each.cores = change.cores.unwrap_or(request.each.cores);
        request.each.memory_mib = change.memory_mib.unwrap_or(request.each.memory_mib);
        request.each.gpus = change.gpus.unwrap_or(request.each.gpus);

        let mut job = job.clone();
        // Ties that are made only now must not make it seem to have come free only now.
        let free_since = Some(job.submitted);
        job.ties.get_or_insert_with(|| Box::new(Ties { free_since, ..Ties::default() }));
        if spec != *job.spec {
            self.check_job(&spec)?;
            if spec.time_limit <= job.kept {
                return Err(Refusal::Impossible(format!("job {} has already run for {}", job.id, job.kept)));
            }
            // Or a small job could wait its way to the front, and grow there.
            let (new, old) = (spec.request, job.spec.request);
            if spec.time_limit > job.spec.time_limit || new.nodes > old.nodes || !old.each.covers(new.each) {
                job.ties_mut().free_since = None;
            }
            job.outlasted = job.outlasted.min(spec.time_limit);
            job.spec = Arc::new(spec);
        }
        self.set_terms(&mut job, &change.terms)?;
        Ok(job)
    }

    fn set_terms(&self, job: &mut Job, terms: &Terms) -> Result<(), Refusal> {
        if let Some(dependencies) = &terms.dependencies {
            self.depend(job, dependencies)?;
        }
        let (id, ties) = (job.id, job.ties_mut());
        if terms.release == Some(Holder::Owner) && ties.held == Some(Holder::Operator) {
            return Err(Refusal::Impossible(format!(
                "an operator has held job {id}, and only one can release it"
            )));
        }
        ties.held = ties.held.max(terms.hold).filter(|_| terms.release.is_none());
        ties.not_before = terms.not_before.or(ties.not_before);
        match (terms.at_once, &mut ties.array) {
            (None, _) => {}
            (Some(most @ 1..), Some(array)) => array.at_once = Some(most),
            _ => {
                return Err(Refusal::Impossible(
                    "only an array runs so many at once, and at least one".into(),
                ));
            }
        }
        if ties.holding(self.now).is_some() {
            ties.free_since = None;
        }
        Ok(())
    }
}
