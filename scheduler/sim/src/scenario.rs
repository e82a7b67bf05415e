//! What is simulated: a machine, the work that it is given, and the policy that shares it out.

use std::sync::Arc;

use isotach_engine::fairness::{Draw, EVERYONE, Rules};
use isotach_engine::{Eviction, Policy};
use isotach_workflow::{Amount, DEFAULT_POOL, Request, Span, Time, Workflow};

#[derive(Clone, Debug)]
pub struct Scenario {
    pub nodes: u32,
    /// What each node has.
    pub node: Amount,
    /// Without it, the machine is one pool.
    pub site: Option<crate::Site>,
    pub policy: Policy,
    /// Projects, quotas and priorities. A quota of waiting jobs has no effect: jobs wait either way.
    pub fairness: Option<Arc<Rules>>,
    /// One without `cycles` runs once, at time zero.
    pub workflows: Vec<Arc<Workflow>>,
    /// In the order in which they enter.
    pub jobs: Vec<Job>,
    /// Ignore submit times, and let jobs in so that this many are always waiting.
    pub saturate: Option<u32>,
    /// Where the period begins.
    pub zero: Time,
    /// What the trace's clock reads at time zero.
    pub trace_clock: Span,
    /// Without one, the period ends with the last job and the last workflow that runs once.
    pub period: Option<Span>,
    /// How long a checkpointing job takes to save its work.
    pub notice: Span,
    /// How long it takes to pick its work up again.
    pub restart: Span,
    /// Decide after each of an instant's events, in the order of the pyss simulator, and not once for all.
    pub in_turn: bool,
    /// Whether each stretch names its nodes, which takes much memory on a large, fragmented machine.
    pub records_placement: bool,
    /// Whether the risk of each deadline is read as it nears.
    pub records_risk: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub number: u64,
    pub user: Arc<str>,
    pub group: Option<Arc<str>>,
    /// On the trace's clock.
    pub submit: Span,
    pub request: Request,
    pub estimate: Span,
    /// The work that it needs, which the engine is never told.
    pub run: Span,
    pub kind: Eviction,
}

impl Scenario {
    /// An empty machine under the default policy.
    pub fn on(nodes: u32, node: Amount) -> Scenario {
        Scenario {
            nodes,
            node,
            site: None,
            policy: Policy::default(),
            fairness: None,
            workflows: Vec::new(),
            jobs: Vec::new(),
            saturate: None,
            zero: crate::time_zero(&[]),
            trace_clock: Span::ZERO,
            period: None,
            notice: Span::MINUTE,
            restart: Span::MINUTE,
            in_turn: false,
            records_placement: false,
            records_risk: false,
        }
    }

    /// How many nodes a request counts as. One that shares its nodes counts by its cores.
    pub fn share(&self, request: Request) -> f64 {
        let of_each =
            if request.whole { 1.0 } else { f64::from(request.each.cores) / f64::from(self.node.cores) };
        f64::from(request.nodes) * of_each
    }

    pub fn has_pool(&self, name: &str) -> bool {
        self.site.as_ref().map_or(name == DEFAULT_POOL, |site| site.group.pool(name).is_some())
    }

    /// How many times as fast the job goes in this pool as in its own.
    pub(crate) fn pace(&self, job: usize, pool: u8) -> f64 {
        self.site.as_ref().map_or(1.0, |site| site.pace(job, pool))
    }

    pub fn on_trace_clock(&self, time: Time) -> Span {
        time - self.zero + self.trace_clock
    }

    pub(crate) fn submit_time(&self, job: &Job) -> Time {
        self.zero + (job.submit - self.trace_clock)
    }

    pub(crate) fn longest_estimate(&self) -> Span {
        self.jobs.iter().map(|job| job.estimate).max().unwrap_or(Span::ZERO)
    }
}

/// Under rules of fairness.
impl Scenario {
    /// A trace's groups stand for themselves, so nobody is turned away from a project.
    pub(crate) fn rules_open_to_all(&self) -> Option<Rules> {
        let mut rules = self.fairness.as_deref()?.clone();
        rules.projects.values_mut().for_each(|project| project.members = [EVERYONE.into()].into());
        Some(rules)
    }

    /// The project that is named as the job's group, or else its user's own.
    pub(crate) fn project_of(&self, job: &Job) -> Option<Arc<str>> {
        let rules = self.fairness.as_ref()?;
        let named = job.group.as_ref().and_then(|group| rules.find_project(group));
        named.map(|(name, _)| name.clone()).or_else(|| rules.project_for(&job.user, None).ok()?)
    }

    /// How long a quota of node-hours can hold a job.
    pub(crate) fn longest_quota_period(&self) -> Span {
        let quotas =
            self.fairness.iter().flat_map(|rules| rules.quotas()).filter(|it| it.node_hours.is_some());
        let periods = quotas.map(|quota| quota.period.unwrap_or_default().around(self.zero));
        periods.map(|(start, end)| end - start).max().unwrap_or_default()
    }

    /// Whether the job alone is more than a quota allows, so that the scheduler would refuse it.
    pub fn refuses(&self, job: &Job) -> bool {
        let Some(rules) = &self.fairness else { return false };
        let draw = Draw::of_job(self.share(job.request), job.estimate);
        let of_project = self.project_of(job).map(|name| rules.projects[&name].quota);
        of_project
            .into_iter()
            .chain([rules.user(&job.user).quota])
            .any(|quota| quota.rules_out(draw).is_some())
    }
}
