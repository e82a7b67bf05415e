//! `/metrics`, for Prometheus: the views that people read, as numbers.
//!
//! No label names a cycle, job or node, so the number of series stays the same from year to year.

use std::sync::atomic::AtomicU64;

use axum::Router;
use axum::http::{HeaderMap, header};
use axum::routing::get;
use isotach_proto::client::{Cycle, NodeList, Overview, StatusRequest};
use isotach_server::Api;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::failure::Failure;
use crate::rest::bearer;

/// The most cycles of a workflow, and products of a cycle, that are looked at.
const MOST_ROWS: u32 = 1000;
/// These are counted from zero, so that `increase` sees the first of each.
const ALWAYS_COUNTED: [&str; 4] = ["task_started", "task_failed", "job_started", "job_evicting"];

type Labels = Vec<(&'static str, String)>;
type Happenings = Family<Labels, Counter>;

/// Made anew for each scrape, so that a series ends with what it describes.
struct Gauges {
    names: &'static [&'static str],
    family: Family<Labels, Gauge<f64, AtomicU64>>,
}

pub fn routes(api: Api) -> Router {
    let happenings = count_happenings(&api);
    let scrape = async move |headers: HeaderMap| {
        let views = api.call(bearer(&api, &headers)?, "GetStatus", async |api| {
            let request = StatusRequest { limit: MOST_ROWS, ..Default::default() };
            Ok((api.status(request).await?, api.nodes().await?))
        });
        let (overview, nodes) = views.await?;
        let mut registry = Registry::with_prefix("isotach");
        registry.register("happenings", "What has happened since the scheduler started", happenings);
        scheduler(&mut registry, &overview, api.is_healthy());
        cycles(&mut registry, &overview);
        capacity(&mut registry, &overview, &nodes);
        let mut text = String::new();
        prometheus_text::encode(&mut text, &registry).expect("a string takes any text");
        Ok::<_, Failure>(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
    };
    Router::new().route("/metrics", get(move |headers| scrape.clone()(headers)))
}

fn count_happenings(api: &Api) -> Happenings {
    let (counts, mut follower) = (Happenings::default(), api.follower(Some(0)));
    ALWAYS_COUNTED.iter().for_each(|&kind| drop(counts.get_or_create(&vec![("kind", kind.into())])));
    let shared = counts.clone();
    tokio::spawn(async move {
        loop {
            for happening in follower.next().await {
                shared.get_or_create(&vec![("kind", happening.kind)]).inc();
            }
        }
    });
    counts
}

fn scheduler(registry: &mut Registry, overview: &Overview, is_healthy: bool) {
    Gauges::new(registry, "healthy", "1 if the scheduler runs and can write its state", &[])
        .add(&[], is_healthy);
    let faults =
        Gauges::new(registry, "faults", "Faults of the scheduler itself, such as a broken workflow", &[]);
    faults.add(&[], overview.alarms.len() as f64);
    let alarms =
        Gauges::new(registry, "alarms", "Alarms that are not cleared", &["kind", "severity", "state"]);
    overview
        .open_alarms
        .iter()
        .for_each(|alarm| alarms.add(&[&alarm.kind, &alarm.severity, &alarm.state], 1));
    let jobs = Gauges::new(registry, "jobs", "Research jobs that have not ended", &["state"]);
    jobs.add(&["waiting"], overview.jobs_waiting as f64);
    jobs.add(&["running"], overview.jobs_running as f64);
}

fn cycles(registry: &mut Registry, overview: &Overview) {
    const PRODUCT: &[&str] = &["workflow", "product"];
    let cycles = Gauges::new(registry, "cycles", "Cycles that are open or stalled", &["workflow", "state"]);
    let tasks = Gauges::new(registry, "tasks", "Tasks of those cycles", &["workflow", "state"]);
    let chance =
        Gauges::new(registry, "late_chance_ratio", "A product's highest chance of being late", PRODUCT);
    let spare =
        Gauges::new(registry, "spare_seconds", "A product's least time to spare, as expected", PRODUCT);
    let overdue =
        Gauges::new(registry, "inputs_overdue", "Inputs awaited past their usual time", &["workflow"]);
    for workflow in &overview.workflows {
        ["open", "stalled"].iter().for_each(|state| cycles.add(&[&workflow.name, state], 0));
        overdue.add(&[&workflow.name], 0);
    }
    for cycle in &overview.cycles {
        let Cycle { workflow, state, .. } = cycle;
        if state == "open" || state == "stalled" {
            cycles.add(&[workflow, state], 1);
            cycle.counts.iter().for_each(|(state, &count)| tasks.add(&[workflow, state], count));
            let awaited = cycle.inputs.iter().filter(|input| input.state == "awaited");
            awaited
                .filter(|input| input.expected.as_ref().is_some_and(|expected| *expected < overview.now))
                .for_each(|input| overdue.add(&[workflow], input.alike + 1));
        }
        for deadline in &cycle.deadlines {
            let Some(risk) = &deadline.risk else { continue };
            let product = [workflow, deadline.task.split('[').next().unwrap_or_default()];
            chance.keep(&product, risk.chance_late, f64::max);
            deadline.spare_s.into_iter().for_each(|spare_s| spare.keep(&product, spare_s, f64::min));
        }
    }
}

fn capacity(registry: &mut Registry, overview: &Overview, list: &NodeList) {
    let nodes = Gauges::new(registry, "nodes", "Nodes", &["pool", "state"]);
    list.nodes.iter().for_each(|node| nodes.add(&[&node.pool, &node.state], 1));
    let cores = Gauges::new(registry, "cores", "Cores", &["pool"]);
    let in_use = Gauges::new(registry, "cores_in_use", "Cores that tasks and jobs hold", &["pool"]);
    for pool in &overview.pools {
        cores.add(&[&pool.name], pool.cores as f64);
        in_use.add(&[&pool.name], pool.cores_in_use as f64);
    }
}

impl Gauges {
    fn new(registry: &mut Registry, name: &str, help: &str, names: &'static [&'static str]) -> Gauges {
        let family = Family::default();
        registry.register(name, help, family.clone());
        Gauges { names, family }
    }

    fn add(&self, labels: &[&str], value: impl Into<f64>) {
        self.keep(labels, value.into(), |so_far, value| so_far + value);
    }

    fn keep(&self, labels: &[&str], value: f64, merge: fn(f64, f64) -> f64) {
        let labels = self.names.iter().zip(labels).map(|(&name, &label)| (name, label.to_owned())).collect();
        let so_far = self.family.get(&labels).map(|gauge| gauge.get());
        self.family.get_or_create(&labels).set(so_far.map_or(value, |so_far| merge(so_far, value)));
    }
}
