//! What tells the queue policies apart.

use crate::world::*;

const QUEUES: [&str; 8] =
    ["fcfs", "priority", "first-fit", "best-fit", "easy", "conservative", "rb-fift", "blprb"];

fn under(policy: Policy, nodes: u32) -> World {
    World::with_settings(nodes, Settings { policy, ..Settings::default() })
}

/// A name, then any settings.
fn tuned(text: &str) -> Policy {
    let mut words = text.split(' ');
    let mut policy = Policy::named(words.next().unwrap()).unwrap();
    words.filter_map(|word| word.split_once('=')).for_each(|(key, value)| policy.set(key, value).unwrap());
    policy
}

/// On 16 nodes, of which `busy` are taken for the first hour, the jobs come a minute apart. Returns their starts.
fn starts<const N: usize>(policy: &str, busy: u32, jobs: [(u32, &str); N]) -> [Time; N] {
    let mut world = under(tuned(policy), 16);
    world.submit(job("busy", busy, "1h"));
    for (index, (nodes, length)) in jobs.into_iter().enumerate() {
        world.run_until(&format!("00:{:02}", index + 1));
        world.submit(job(&format!("j{index}"), nodes, length));
    }
    world.run_until("24:00");
    std::array::from_fn(|index| world.start_of(&format!("j{index}")))
}

#[test]
fn strict_queues_let_no_job_pass() {
    for policy in ["fcfs", "priority"] {
        assert_eq!(starts(policy, 10, [(12, "1h"), (2, "10m")]), times(["01:00", "01:00"]), "{policy}");
    }
}

#[test]
fn first_fit_lets_a_job_delay_the_first_and_easy_does_not() {
    let jobs = [(12, "1h"), (6, "3h")];
    assert_eq!(starts("first-fit", 10, jobs), times(["03:02", "00:02"]));
    assert_eq!(starts("easy", 10, jobs), times(["01:00", "02:00"]));
}

#[test]
fn best_fit_starts_the_job_that_leaves_least_idle() {
    let jobs = [(9, "1h"), (15, "1h")];
    assert_eq!(starts("best-fit", 16, jobs), times(["02:00", "01:00"]));
    assert_eq!(starts("first-fit", 16, jobs), times(["01:00", "02:00"]));
}

#[test]
fn easy_lets_a_job_delay_the_second_and_conservative_does_not() {
    let jobs = [(12, "1h"), (16, "1h"), (4, "3h"), (2, "30m")];
    assert_eq!(starts("easy", 10, jobs), times(["01:00", "03:03", "00:03", "00:04"]));
    assert_eq!(starts("conservative", 10, jobs), times(["01:00", "02:00", "03:00", "00:04"]));
}

#[test]
fn rb_fift_promises_a_start_to_a_job_once_it_has_been_passed() {
    let jobs = [(16, "1h"), (2, "2h"), (2, "5h"), (2, "1h")];
    assert_eq!(starts("rb-fift", 10, jobs), times(["02:02", "00:02", "03:02", "00:04"]));
    assert_eq!(starts("first-fit", 10, jobs)[0], at("05:03"));
}

#[test]
fn blprb_promises_a_start_only_to_big_jobs() {
    let jobs = [(12, "1h"), (6, "3h")];
    assert_eq!(starts("blprb big=0.75", 10, jobs), times(["01:00", "02:00"]));
    assert_eq!(starts("blprb big=0.8", 10, jobs), times(["03:02", "00:02"]));
}

#[test]
fn every_queue_protects_the_cycles_as_the_daemon_runs_it() {
    let forecast_start = |policy: Policy| {
        let mut world = under(policy, 4);
        world.arrives("obs", "1h");
        world.start(
            "
            name: w
            inputs:
              obs: {file: obs, expected: 1h}
            tasks:
              forecast: {~ needs: obs, resources: {nodes: 4}, runtime: 50m, deadline: 2h}",
        );
        world.submit(job("long", 2, "5h"));
        world.run_until("08:00");
        assert_eq!(world.runs_of("long").len(), 1);
        world.start_of("forecast")
    };
    for name in QUEUES {
        assert_eq!(forecast_start(tuned(name)), at("05:00"), "{name}");
        assert_eq!(forecast_start(tuned(name).protecting_cycles()), at("01:00"), "{name}");
        assert_eq!(forecast_start(tuned(&format!("{name} protect=true"))), at("01:00"), "{name}");
    }
}

#[test]
fn a_setting_is_finite_and_a_chance_is_at_most_one() {
    let takes = |key, value| Policy::default().set(key, value).is_ok();
    assert!(takes("confidence", "1") && takes("odds", "2"));
    for (key, value) in [("odds", "inf"), ("odds", "NaN"), ("odds", "-1"), ("confidence", "90")] {
        assert!(!takes(key, value), "{key}={value}");
    }
}
