//! The default queue: what it learns of users, whom it serves first, and how long it lets a job wait.

use crate::world::*;

/// On one node, with a time limit of two hours.
fn submit(world: &mut World, user: &str, numbers: std::ops::Range<u32>, length: &str) {
    for number in numbers {
        let mut plan = job(&format!("{user}{number}"), 1, "2h").that(takes(length));
        plan.spec.user = user.into();
        world.submit(plan);
    }
}

/// Three jobs of each have run on the one node, which is now busy until 13:00.
fn knowing(users: [(&str, &str); 2]) -> World {
    let mut world = World::with_nodes(1);
    users.into_iter().for_each(|(user, length)| submit(&mut world, user, 0..3, length));
    world.run_until("12:00");
    world.submit(job("busy", 1, "1h"));
    world.run_until("12:01");
    world
}

#[test]
fn of_two_jobs_with_one_limit_the_user_whose_jobs_were_short_goes_first() {
    let mut world = knowing([("slow", "90m"), ("quick", "1m")]);
    submit(&mut world, "slow", 3..4, "1m");
    submit(&mut world, "quick", 3..4, "90m");
    world.run_until("18:00");
    assert_eq!([world.start_of("quick3"), world.start_of("slow3")], times(["13:00", "14:30"]));
}

#[test]
fn a_burst_is_probed_and_goes_ahead_once_it_proves_short() {
    let mut world = knowing([("burst", "110m"), ("steady", "1h")]);
    submit(&mut world, "steady", 3..4, "1h");
    submit(&mut world, "burst", 3..123, "5s");
    world.run_until("18:00");
    assert_eq!([world.start_of("burst3"), world.start_of("steady3")], times(["13:00", "13:10"]));
}

#[test]
fn a_burst_that_proves_long_does_not_keep_the_pool() {
    let mut world = World::with_nodes(4);
    submit(&mut world, "steady", 0..3, "1h");
    world.run_until("02:00");
    world.submit(job("busy", 4, "1h"));
    world.run_until("02:01");
    submit(&mut world, "burst", 0..100, "2h");
    submit(&mut world, "steady", 3..4, "1h");
    world.run_until("08:00");
    assert!(world.start_of("steady3") <= at("05:00"));
    assert!(world.runs_of("burst20").is_empty());
}

#[test]
fn a_wide_job_starts_although_small_ones_never_stop_coming() {
    let wide_start = |policy: &str| {
        let policy = Policy::named(policy).unwrap();
        let mut world = World::with_settings(4, Settings { policy, ..Settings::default() });
        for number in 0..180 {
            submit(&mut world, "small", number..number + 1, "25m");
            world.run_until(&format!("{:02}:{}0", (number + 1) / 6, (number + 1) % 6));
            if number == 0 {
                world.submit(job("wide", 4, "5h"));
            }
        }
        world.run_until("60:00");
        world.start_of("wide")
    };
    assert!(wide_start("first-fit") > at("30:00"));
    assert!(wide_start("isotach") < at("24:00"));
}

#[test]
fn a_long_job_that_checkpoints_gives_way_to_a_short_one_after_its_trial() {
    let mut world = World::with_nodes(2);
    let climate = world.submit(job("climate", 2, "20h").evictable(Eviction::Checkpoint, "1m"));
    world.run_until("00:02");
    world.submit(job("plot", 2, "5m").evictable(Eviction::Checkpoint, "1m").that(takes("4m")));
    world.run_until("24:00");
    assert_eq!(world.start_of("plot"), at("00:11"));
    assert_eq!(world.starts_of("climate"), times(["00:00", "00:15"]));
    assert_eq!(world.end_of_job(climate), Some(JobEnd::Done));
}

#[test]
fn a_checkpoint_that_outlasts_its_grace_uses_up_none_of_the_time_limit() {
    use Outcome::{Killed, Stopped};
    for (outcomes, kept) in [(&[Stopped][..], "10m"), (&[Killed], "0s"), (&[Stopped, Killed, Killed], "0s")] {
        let mut world = World::with_nodes(1);
        let climate = world.submit(job("climate", 1, "20h").evictable(Eviction::Checkpoint, "1m"));
        world.run_until("00:02");
        world.submit(job("plot", 1, "5m").evictable(Eviction::Checkpoint, "1m"));
        world.run_until("00:10:30");
        let run = world.runs[0].clone();
        for outcome in outcomes.iter().cloned() {
            world.report(&run, Report::Ended { at: world.now, outcome, cleared: false });
        }
        world.report(&run, Report::Cleared);
        let job = world.engine.job(climate).unwrap();
        assert_eq!((job.evictions, job.kept), (1, span(kept)));
    }
}

#[test]
fn like_jobs_keep_their_order_when_some_are_cancelled() {
    let mut world = World::with_nodes(1);
    let busy = world.submit(job("busy", 1, "1h"));
    world.run_until("00:01");
    submit(&mut world, "like", 0..4, "10m");
    [1, 3].into_iter().for_each(|nth| drop(world.order(Command::Cancel(JobId(busy.0 + nth)))));
    world.run_until("03:00");
    assert_eq!([world.start_of("like1"), world.start_of("like3")], times(["01:00", "01:10"]));
    assert_eq!(world.runs.len(), 3);
}
