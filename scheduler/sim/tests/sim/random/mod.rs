//! Seeded random scenarios, judged by checkers that share no logic with the engine.
//!
//! `ISOTACH_SEEDS=1..5000` runs more of them, and `ISOTACH_SEEDS=17` runs one and prints its schedule.

mod checks;
mod draw;
mod model;
mod readiness;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};

use isotach_engine::{InputRef, Policy, TaskRef};
use isotach_sim::{AsDeclared, Chance, Course, Figures, History, Outage, Scenario, World, simulate};
use isotach_workflow::{Span, Time};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::support::{schedule, workflow};
use checks::Verdict;
use model::Flow;
use readiness::Facts;

const QUICK_SEEDS: &str = "1..20";

struct Case {
    seed: u64,
    flows: Vec<Flow>,
    policy: &'static str,
    scenario: Scenario,
}

impl Case {
    /// A small machine, on which tasks often have to queue, under any policy.
    fn cramped(seed: u64) -> Case {
        Case::draw(seed, Policy::NAMES, |dice, _| dice.random_range(draw::WIDEST_TASK..=12))
    }

    /// The same, for a period that need not see everything finish.
    fn brief(seed: u64) -> Case {
        let mut case = Case::cramped(seed);
        case.scenario.period = Some(Span::HOUR * 10);
        case
    }

    /// A machine on which tasks alone would not queue, under the default policy.
    fn roomy(seed: u64) -> Case {
        Case::draw(seed, &["isotach"], |dice, ample| {
            let stretches = simulate(ample, &Calm(seed)).stretches;
            let held_at = |time| {
                stretches
                    .iter()
                    .filter(|s| (s.start..s.end).contains(&time))
                    .map(|s| s.request.nodes)
                    .sum::<u32>()
            };
            stretches.iter().map(|stretch| held_at(stretch.start)).max().unwrap_or(0)
                + dice.random_range(1..=4)
        })
    }

    fn draw(seed: u64, policies: &[&'static str], size: impl Fn(&mut Pcg64Mcg, &Scenario) -> u32) -> Case {
        let dice = &mut Pcg64Mcg::seed_from_u64(seed);
        let flows = draw::flows(dice);
        let ample = Scenario {
            workflows: flows.iter().map(|flow| workflow(&flow.yaml(&flows))).collect(),
            period: Some(Span::DAY * 5),
            records_placement: true,
            ..Scenario::on(1000, draw::NODE)
        };
        let (nodes, policy) = (size(dice, &ample), draw::one_of(dice, policies));
        let scenario = Scenario {
            nodes,
            policy: Policy::named(policy).unwrap(),
            jobs: draw::jobs(dice, nodes),
            saturate: dice.random_bool(0.5).then_some(10),
            ..ample
        };
        Case { seed, flows, policy, scenario }
    }

    fn rough(&self, fails_for_good: bool) -> Rough {
        let figures = Figures {
            runtime_sigma: 0.4,
            failure_chance: 0.15,
            late_chance: 0.2,
            node_mtbf: Some(Span::HOUR * 20),
            ..Figures::default()
        };
        Rough { chance: Chance { seed: self.seed, figures, zero: self.scenario.zero }, fails_for_good }
    }

    /// Runs it, and applies the checks that hold in any world before those of `more`.
    fn check(&self, world: &dyn World, more: impl Fn(&History, &Facts) -> Verdict) -> Verdict {
        let history = simulate(&self.scenario, world);
        if seeds().count() == 1 {
            println!("{}", schedule(&self.scenario, &history).join("\n"));
        }
        let facts = Facts::new(&self.flows, self.scenario.zero, &history, world);
        checks::nothing_is_overbooked(&self.scenario, &history)?;
        checks::no_task_starts_early_or_twice(&facts)?;
        checks::jobs_are_treated_as_their_kind_allows(&self.scenario, &history)?;
        more(&history, &facts)
    }
}

/// Wide scatter, late data, failing tasks, and for each node up to one failure.
struct Rough {
    chance: Chance,
    /// Otherwise only an attempt that has a retry behind it fails.
    fails_for_good: bool,
}

impl World for Rough {
    fn course(&self, task: &TaskRef, try_number: u32) -> Course {
        let course = self.chance.course(task, try_number);
        let may_fail = self.fails_for_good || try_number <= task.graph.template(task.key.task).retries;
        Course { fails_after: course.fails_after.filter(|_| may_fail), ..course }
    }

    fn arrival(&self, input: &InputRef) -> Option<Time> {
        self.chance.arrival(input)
    }

    fn outage(&self, node: u32, so_far: u32) -> Option<Outage> {
        self.chance.outage(node, so_far).filter(|_| so_far == 0)
    }
}

/// Every run time and arrival is within 5% of what is declared.
struct Calm(u64);

impl Calm {
    fn vary(&self, declared: Span, subject: String) -> Span {
        let mut hasher = DefaultHasher::new();
        (self.0, subject).hash(&mut hasher);
        declared.scaled(Pcg64Mcg::seed_from_u64(hasher.finish()).random_range(0.95..1.05))
    }
}

impl World for Calm {
    fn course(&self, task: &TaskRef, _: u32) -> Course {
        Course { takes: self.vary(Course::declared(task).takes, task.to_string()), fails_after: None }
    }

    fn arrival(&self, input: &InputRef) -> Option<Time> {
        let cycle = input.key.cycle.time;
        AsDeclared.arrival(input).map(|expected| cycle + self.vary(expected - cycle, input.to_string()))
    }
}

fn seeds() -> impl Iterator<Item = u64> {
    let range = std::env::var("ISOTACH_SEEDS").unwrap_or(QUICK_SEEDS.into());
    let (first, last) = range.split_once("..").unwrap_or((&range, &range));
    let seed =
        |text: &str| text.parse::<u64>().expect("ISOTACH_SEEDS is a number, or a range such as 1..5000");
    seed(first)..=seed(last)
}

/// Fails with a line for each seed that did, and the workflows of the first.
fn for_each_seed(draw: fn(u64) -> Case, test: fn(&Case) -> Verdict) {
    let (mut failures, mut workflows) = (Vec::new(), None);
    for seed in seeds() {
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let case = draw(seed);
            test(&case).map_err(|breach| {
                workflows.get_or_insert_with(|| {
                    case.flows.iter().map(|flow| flow.yaml(&case.flows)).collect::<String>()
                });
                format!("under {} on {} nodes, {breach}", case.policy, case.scenario.nodes)
            })
        }));
        if let Err(breach) = outcome.unwrap_or(Err("it panicked".into())) {
            failures.push(format!("ISOTACH_SEEDS={seed}: {breach}"));
        }
    }
    assert!(failures.is_empty(), "{}\n\n{}", failures.join("\n"), workflows.unwrap_or_default());
}

#[test]
fn everything_finishes_in_order_despite_late_data_retries_and_failed_nodes() {
    for_each_seed(Case::cramped, |case| {
        case.check(&case.rough(false), |history, facts| {
            checks::every_cycle_finishes(facts, history)?;
            checks::every_job_finishes(&case.scenario, history)
        })
    });
}

#[test]
fn tasks_that_fail_for_good_break_no_rule() {
    for_each_seed(Case::brief, |case| case.check(&case.rough(true), |_, _| Ok(())));
}

#[test]
fn the_same_seed_gives_the_same_run() {
    for_each_seed(Case::brief, |case| {
        let run = |case: &Case| schedule(&case.scenario, &simulate(&case.scenario, &case.rough(true)));
        (run(case) == run(&Case::brief(case.seed))).then_some(()).ok_or("two runs differ".into())
    });
}

#[test]
fn while_all_keeps_to_its_window_no_task_waits_for_a_job_that_cannot_be_evicted() {
    for_each_seed(Case::roomy, |case| {
        case.check(&Calm(case.seed), |history, facts| {
            checks::every_cycle_finishes(facts, history)?;
            checks::every_job_finishes(&case.scenario, history)?;
            checks::no_task_waits_for_a_job_that_cannot_be_evicted(&case.scenario, history, facts)
        })
    });
}
