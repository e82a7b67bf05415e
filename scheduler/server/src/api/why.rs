//! Why a job, task or input stands as it does, and what threatens a cycle.

use std::sync::Arc;

use isotach_engine::{Cycle, Engine, InputState, JobId, Risks, Snapshot, TaskState};
use isotach_proto::client::{Explanation, Explanations};
use isotach_workflow::{InputIx, TaskIx};

use super::paths::{Found, find, is_whole};
use super::stories::LatestStories;
use super::{Api, Error};
use crate::batch::JobName;
use crate::views;

impl Api {
    pub async fn why(&self, of: String) -> Result<Explanations, Error> {
        let name = of.strip_prefix("job ").unwrap_or(&of);
        if name.parse::<JobName>().is_ok() {
            return self.why_job(name).await;
        }
        let path = of.trim_end_matches('/').to_owned();
        let (risks, stories) = (self.risks_for(path.clone()).await?, self.shared.stories.clone());
        let mut explanations =
            self.ponder(move |snapshot| explain(snapshot, &risks, &stories, &path)).await?;
        self.add_standbys(&of, &mut explanations).await?;
        Ok(Explanations { explanations, ..Default::default() })
    }

    async fn why_job(&self, name: &str) -> Result<Explanations, Error> {
        let (job, cause) = self.job_and_cause(name).await?;
        let (id, mut explanation) = (JobId(job.id), views::why::job(&job, cause.as_ref()));
        if job.state == "waiting" {
            explanation.text.extend(self.unfit_nodes(job.pool).await);
            explanation.priority = self.priority_of(id).await?;
        }
        Ok(Explanations { explanations: vec![explanation], destinations: self.destinations(id).await? })
    }

    /// To say that nothing threatens a cycle takes an assessment that has seen it, so this waits for one.
    async fn risks_for(&self, of: String) -> Result<Arc<Risks>, Error> {
        let asks_threats =
            move |engine: &Engine| of.is_empty() || engine.cycles().any(|it| is_whole(it, &of));
        let epoch = self.inspect(move |engine, _| asks_threats(engine).then(|| engine.epoch())).await?;
        Ok(self.risks_once(|risks| Some(risks.epoch) >= epoch).await)
    }
}

fn explain(
    snapshot: &Snapshot,
    risks: &Risks,
    stories: &LatestStories,
    of: &str,
) -> Result<Vec<Explanation>, Error> {
    let is_whole = |cycle: &Cycle| is_whole(cycle, of);
    if of.is_empty() || snapshot.cycles.iter().any(|cycle| is_whole(cycle)) {
        if risks.is_stale(snapshot.now) && risks.iter().next().is_none() {
            return Err(Error::Unavailable("the deadlines have not been assessed yet: try again".into()));
        }
        let chosen = |risk: &isotach_engine::Risk| snapshot.cycle(risk.task.key.cycle).is_some_and(is_whole);
        let is_named = |cycle: &&Arc<Cycle>| of.contains('/') && is_whole(cycle);
        let late =
            snapshot.cycles.iter().find(is_named).and_then(|it| views::why::first_late(snapshot, risks, it));
        return Ok(views::why::threats(snapshot, risks, chosen).into_iter().chain(late).collect());
    }
    let found = find(snapshot, of)?;
    let is_open = |found: &&Found| {
        found.tasks.iter().any(|&task| found.cycle.task(task).state.is_owed())
            || found
                .inputs
                .iter()
                .any(|&input| !matches!(found.cycle.input(input), InputState::Arrived { .. }))
    };
    let mut under_way = found.iter().filter(|found| found.cycle.is_open());
    let live = under_way.clone().find(is_open).or(under_way.next_back());
    let live = live.or_else(|| found.iter().find(|found| found.cycle.is_live()));
    let Found { cycle, tasks, inputs } = live.unwrap_or(&found[found.len() - 1]);
    let worry = |task: &&TaskIx| {
        let state = cycle.task(**task).state;
        let safety =
            risks.of(cycle, **task).map_or(u32::MAX, |risk| ((1.0 - risk.chance_late) * 100.0) as u32);
        (state != TaskState::Failed, !state.is_owed(), safety)
    };
    let has_come = |input: &&InputIx| matches!(cycle.input(**input), InputState::Arrived { .. });
    let task = tasks.iter().min_by_key(worry).map(|&task| {
        let story = cycle.task(task).state.is_owed().then(|| stories.tell(snapshot, cycle.key.task(task)));
        views::why::task(snapshot, risks, cycle, task, story.flatten())
    });
    let input =
        inputs.iter().min_by_key(has_come).map(|&input| views::why::input(snapshot, risks, cycle, input));
    Ok(task.into_iter().chain(input).collect())
}
