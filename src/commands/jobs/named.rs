//! Finding the jobs that a command names, and acting on each.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use futures_util::{StreamExt, stream};
use isotach_proto::client::{Job, JobsRequest};

use crate::client::{Client, Target, reply};
use crate::output;

/// Changes that reach the scheduler together share one write to its disk.
const CALLS_AT_ONCE: usize = 256;

/// Without why it waits.
pub async fn find(client: &mut Client, name: &str) -> Result<Job> {
    let request = JobsRequest { names: vec![name.into()], brief: true, ..Default::default() };
    Ok(reply(client.list_jobs(request).await)?.jobs.swap_remove(0))
}

/// One that runs something itself.
pub async fn find_single(client: &mut Client, name: &str) -> Result<Job> {
    let job = find(client, name).await?;
    ensure!(job.array.is_none(), "job {0} is an array: name one of its elements, as in {0}_INDEX", job.id);
    Ok(job)
}

/// Does `act` to each job, also after a failure, and says that they are `done`.
pub fn each_job(
    target: &Target,
    names: &[String],
    done: &str,
    json: bool,
    act: impl AsyncFn(&mut Client, &Job) -> Result<()>,
) -> Result<ExitCode> {
    target.with_client(async |client| {
        let (client, act, mut ids) = (&*client, &act, Vec::new());
        let found = stream::iter(names).map(async |name| (name, find(&mut client.clone(), name).await));
        let acted = found.buffered(CALLS_AT_ONCE).map(async |(name, job): (_, Result<Job>)| {
            let acted = async {
                let job = job?;
                act(&mut client.clone(), &job).await.map(|()| job.id)
            };
            (name, acted.await)
        });
        let mut acted = acted.buffered(CALLS_AT_ONCE);
        while let Some((name, acted)) = acted.next().await {
            match acted {
                Ok(id) => {
                    ids.push(id);
                    if !json {
                        // Output that cannot be written is no reason to leave the other jobs out.
                        let _ = output::line(format_args!("{done} job {name}"));
                    }
                }
                Err(error) => output::warn(format_args!("error: {error}")),
            }
        }
        if json {
            output::json(&serde_json::json!({ done: ids }))?;
        }
        Ok(ExitCode::from(u8::from(ids.len() < names.len())))
    })
}
