//! What the store has to say to a submission. It is asked here, where no write can come between question and use.

use anyhow::Result;
use isotach_engine::{Command, JobId, JobState};

use super::Driver;
use crate::api::Error;
use crate::store::{Filing, Write};

impl Driver {
    /// The job that was already submitted under this one's key.
    pub(super) fn earlier_job(&self, filing: Option<&Filing>) -> Result<Option<JobId>, Error> {
        let Some(key) = filing.and_then(|filing| filing.key.as_ref()) else { return Ok(None) };
        let unwritten = self.saving.unwritten().iter().find_map(|write| match write {
            Write::Filing(job, other) => {
                let same = other.key.as_ref().filter(|other| other.key == key.key && other.user == key.user);
                same.map(|other| (*job, other.digest))
            }
            _ => None,
        });
        match unwritten.or(self.saving.reader().job_with(key)?) {
            Some((job, digest)) if digest != key.digest => {
                Err(Error::Refused(format!("job {job} has this idempotency key, and was another submission")))
            }
            found => Ok(found.map(|(job, _)| job)),
        }
    }

    /// Adds the records of the ended jobs that a command depends on.
    pub(super) fn add_ended_jobs(&self, command: &mut Command) -> Result<()> {
        let terms = match command {
            Command::SubmitTied(asked) => &mut asked.terms,
            Command::Amend(_, amendment) => &mut amendment.terms,
            _ => return Ok(()),
        };
        let Some(asked) = &mut terms.dependencies else { return Ok(()) };
        for dependency in asked.after.iter().filter(|it| self.engine.job(it.job).is_none()) {
            let job = self.saving.reader().job_or_element(dependency.job)?;
            asked.ended.extend(job.filter(|job| matches!(job.state, JobState::Ended { .. })));
        }
        Ok(())
    }
}
