//! What a seed draws before anything happens: nodes, workflows and ways of fencing.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use isotach_engine::Settings;
use isotach_workflow::{Span, Time, Workflow};
use rand::RngExt;
use rand_pcg::Pcg64Mcg;

pub const BEGINNING: Time = Time::from_secs(1_798_761_600);
pub const PERIOD: Span = Span::from_secs(120);
pub const CYCLES: i64 = 3;
pub const CORES: u32 = 2;

const SUITE: &str = "
name: suite
cycles: {every: 2m, start: '2027-01-01T00:00:00Z', end: '2027-01-01T00:04:00Z'}
retries: 1
grace: 3s
inputs:
  obs: {file: 'obs{cycle:%M}', expected: 10s, cutoff: 25s, on_cutoff: proceed}
tasks:
  prep: {run: x, needs: obs, runtime: 10s, backoff: 4s}
  model:
    run: x
    needs: [prep, 'model[-2m]']
    resources: {nodes: 2}
    meters: {step: 2}
    runtime: 30s
    time_limit: 40s
    deadline: 100s
  post: {run: x, each: {step: 1..2}, needs: model.step >= step, limit: 1, runtime: 8s}
  member: {run: x, each: {m: 1..3}, needs: obs, runtime: 50s, retries: 0}
  mean: {run: x, needs: 2 of member, runtime: 5s, deadline: 115s}
  rescue: {run: x, needs: mean.failed, runtime: 5s}
";

const NEST: &str = "
name: nest
cycles: {every: 2m, start: '2027-01-01T00:00:00Z', end: '2027-01-01T00:04:00Z'}
tasks:
  regional: {run: x, needs: 'suite:model', resources: {nodes: 1}, runtime: 20s}
";

/// Keys to add to the suite, and whether they let a cycle go unrun.
const EDITIONS: [(&str, bool); 5] = [
    ("", false),
    ("max_active: 1", false),
    ("missed: newest_first", false),
    ("missed: skip", true),
    ("expiry: 150s", true),
];

static SUITES: LazyLock<[Arc<Workflow>; 5]> =
    LazyLock::new(|| EDITIONS.map(|(keys, _)| parse(&format!("{SUITE}{keys}"))));
static NESTED: LazyLock<Arc<Workflow>> = LazyLock::new(|| parse(NEST));

pub struct Site {
    pub nodes: usize,
    pub workflows: Vec<Arc<Workflow>>,
    pub may_drop_cycles: bool,
    pub settings: Settings,
    /// When each cycle's observations come, if ever.
    pub arrivals: Vec<Option<Time>>,
}

impl Site {
    pub fn draw(rng: &mut Pcg64Mcg) -> Site {
        let edition = rng.random_range(0..EDITIONS.len());
        let may_drop_cycles = EDITIONS[edition].1;
        let nest = (!may_drop_cycles && rng.random_bool(0.3)).then(|| NESTED.clone());
        let settings = Settings {
            lost_after: Span::from_secs(10),
            has_fence_command: rng.random_bool(0.4),
            lease: rng.random_bool(0.3).then_some(Span::from_secs(40)),
            restart_cost: Span::SECOND,
            ..Settings::default()
        };
        let arrival = |cycle| {
            let at = BEGINNING + PERIOD * cycle + Span::from_millis(rng.random_range(0..45_000));
            rng.random_bool(0.9).then_some(at)
        };
        Site {
            arrivals: (0..CYCLES).map(arrival).collect(),
            nodes: rng.random_range(2..=5),
            workflows: [SUITES[edition].clone()].into_iter().chain(nest).collect(),
            may_drop_cycles,
            settings,
        }
    }
}

/// The task of the same cycle that must have succeeded first, written apart from the engine's reading of `needs`.
pub fn predecessor(task: &str) -> Option<&'static str> {
    match task {
        "model" => Some("prep"),
        "regional" => Some("model"),
        _ => None,
    }
}

fn parse(text: &str) -> Arc<Workflow> {
    Arc::new(Workflow::parse(Path::new("faults.yaml"), text).unwrap_or_else(|why| panic!("{why}")).workflow)
}
