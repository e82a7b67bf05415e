//! Arrays, dependencies, holds, and the starts that are foreseen.

use crate::capacity::booking;
use crate::world::*;

pub fn after(dependencies: &[(After, JobId)]) -> Terms {
    let after = dependencies.iter().map(|&(on, job)| Dependency { on, job }).collect();
    Terms { dependencies: Some(Dependencies { after, ..Dependencies::default() }), ..Terms::default() }
}

fn at_once(most: u32) -> Terms {
    Terms { at_once: Some(most), ..Terms::default() }
}

impl World {
    pub fn submit_on(&mut self, job: JobPlan, indices: Option<&str>, terms: Terms) -> JobId {
        self.script(&job.spec.name, [job.act]);
        let indices = indices.map(|indices| indices.parse().unwrap());
        match self.order(Command::SubmitTied(Box::new(TiedJob {
            spec: job.spec,
            terms,
            indices,
            runs_once: false,
        }))) {
            Reply::Job(id) => id,
            other => panic!("{other:?} names no job"),
        }
    }

    fn amend(&mut self, id: JobId, terms: Terms) -> Result<Reply, Refusal> {
        self.try_order(Command::Amend(id, Box::new(Amendment { terms, ..Amendment::default() })))
    }
}

#[test]
fn each_kind_of_dependency_is_met_or_ends_its_job_across_a_restart() {
    let mut world = World::with_nodes(8);
    let first = world.submit(job("first", 1, "1h").that(fails_after("10m")));
    let kinds =
        [("start", After::Start), ("ok", After::Success), ("notok", After::Failure), ("any", After::End)];
    let [_, ok, ..] =
        kinds.map(|(name, on)| world.submit_on(job(name, 1, "5m"), None, after(&[(on, first)])));
    let further = world.submit_on(job("further", 1, "5m"), None, after(&[(After::Success, ok)]));
    world.run_until("00:05");
    assert_eq!(world.engine.tie_of(ok).unwrap().to_string(), "waits for job 1 to succeed");
    world.restart();
    world.run_until("01:00");
    assert_eq!(
        ["start", "notok", "any"].map(|name| world.start_of(name)),
        times(["00:00", "00:10", "00:10"])
    );
    for (id, cause) in [(ok, first), (further, ok)] {
        assert_eq!(world.end_of_job(id), Some(JobEnd::Cancelled));
        assert_eq!(world.stored_job(id).ties.as_ref().unwrap().unmet.unwrap().job, cause);
    }
}

#[test]
fn a_singleton_waits_for_all_its_earlier_namesakes() {
    let mut world = World::with_nodes(4);
    world.submit(job("same", 1, "10m"));
    let terms = after(&[(After::Namesakes, JobId(0))]);
    let [second, ..] = [(); 3].map(|()| world.submit_on(job("same", 1, "10m"), None, terms.clone()));
    world.order(Command::Cancel(second));
    world.run_until("01:00");
    assert_eq!(world.starts_of("same"), times(["00:00", "00:10", "00:20"]));
}

#[test]
fn a_huge_array_holds_few_jobs_and_still_fills_the_machine() {
    let mut world = World::with_nodes(20);
    let array =
        world.submit_on(job("a", 1, "10m").asking(Request::cores(1)), Some("1-100000"), Terms::default());
    let last =
        world.submit_on(job("last", 1, "1m"), None, after(&[(After::Failure, JobId(array.0 + 100_000))]));
    world.run_until("00:01");
    assert_eq!((world.runs.len(), last), (160, JobId(100_002)));
    assert!(world.engine.jobs(JobId(0)).count() < 200);
    world.order(Command::Cancel(array));
    world.run_until("00:05");
    assert_eq!([array, last].map(|id| world.end_of_job(id)), [Some(JobEnd::Cancelled), Some(JobEnd::Done)]);
    assert_eq!(world.engine.jobs(JobId(0)).count(), 0);
}

#[test]
fn an_array_keeps_its_limit_and_runs_each_element_once_through_a_power_cut() {
    let mut world = World::with_nodes(4);
    let array = world.submit_on(job("a", 1, "10m"), Some("0-9:2"), at_once(2));
    world.submit_on(job("then", 1, "1m"), None, after(&[(After::Success, array)]));
    world.run_until("00:15");
    world.lose_power();
    world.restart();
    world.run_until("01:00");
    assert_eq!(world.starts_of("a"), times(["00:00", "00:00", "00:10", "00:10", "00:20"]));
    assert_eq!(world.start_of("then"), at("00:30"));
}

#[test]
fn elements_follow_their_partners() {
    let mut world = World::with_nodes(4);
    let first = world.submit_on(job("a", 1, "10m"), Some("1-3"), at_once(1));
    world.order(Command::Cancel(JobId(first.0 + 2)));
    let partners = after(&[(After::Partner, first)]);
    let second = world.submit_on(job("b", 1, "1m"), Some("1-3"), partners.clone());
    let late =
        world.submit_on(job("c", 1, "1m"), Some("2-3"), Terms { not_before: Some(at("00:40")), ..partners });
    world.run_until("01:00");
    assert_eq!(world.starts_of("b"), times(["00:10", "00:20"]));
    assert_eq!(world.starts_of("c"), times(["00:40"]));
    assert_eq!([first, second, late].map(|id| world.end_of_job(id)), [Some(JobEnd::Failed); 3]);
}

#[test]
fn only_an_operator_lifts_an_operators_hold() {
    let mut world = World::with_nodes(2);
    let id = world.submit_on(job("a", 1, "10m"), Some("1-3"), at_once(1));
    world.run_until("00:05");
    world.amend(id, Terms { hold: Some(Holder::Operator), ..Terms::default() }).unwrap();
    world.run_until("00:30");
    world.restart();
    assert!(world.amend(id, Terms { release: Some(Holder::Owner), ..Terms::default() }).is_err());
    world.amend(id, Terms { release: Some(Holder::Operator), ..at_once(2) }).unwrap();
    world.run_until("01:00");
    assert_eq!(world.starts_of("a"), times(["00:00", "00:30", "00:30"]));
}

#[test]
fn only_a_job_that_asks_for_more_begins_its_wait_afresh() {
    let none = Amendment::default;
    for (change, since) in [
        (Amendment { name: Some("renamed".into()), ..none() }, "00:01"),
        (Amendment { time_limit: Some(span("30m")), nodes: Some(1), ..none() }, "00:01"),
        (Amendment { time_limit: Some(span("2h")), ..none() }, "00:30"),
        (Amendment { nodes: Some(3), ..none() }, "00:30"),
    ] {
        let mut world = World::with_nodes(3);
        world.submit(job("busy", 3, "1h"));
        world.run_until("00:01");
        let id = world.submit(job("waiting", 2, "1h"));
        world.run_until("00:30");
        world.order(Command::Amend(id, Box::new(change.clone())));
        let ties = world.engine.job(id).unwrap().ties.as_ref().unwrap();
        assert_eq!(ties.free_since, Some(at(since)), "{change:?}");
    }
}

#[test]
fn a_booking_that_is_removed_leaves_no_job_waiting_for_it() {
    let mut world = World::with_nodes(1);
    world.order(Command::Book(booking("course", Booked::Count(1), "00:00", "9h")));
    let pupil = |name| job(name, 1, "1h").in_booking("course");
    let array = world.submit_on(pupil("a"), Some("1-100"), Terms::default());
    let held = world.submit_on(pupil("held"), None, Terms { hold: Some(Holder::Owner), ..Terms::default() });
    world.run_until("00:10");
    world.order(Command::Unbook { name: "course".into() });
    world.run_until("00:20");
    world.switch_off("n0");
    world.reconnect("n0");
    world.run_until("02:00");
    assert_eq!(world.starts_of("a"), times(["00:00", "00:20"]));
    let ends = [array, JobId(array.0 + 1), held].map(|id| world.end_of_job(id));
    assert_eq!(ends, [JobEnd::Cancelled, JobEnd::Done, JobEnd::Cancelled].map(Some));
}

#[test]
fn urgency_reaches_an_arrays_queued_elements_and_one_that_is_far_behind() {
    let mut world = World::with_nodes(1);
    let array = world.submit_on(job("a", 1, "1h"), Some("1-100"), Terms::default());
    world.run_until("00:01");
    let [queued, last] = [2, 100].map(|index| JobId(array.0 + index));
    world.order(Command::SetUrgency { job: array, percent: Some(50) });
    world.order(Command::SetUrgency { job: last, percent: Some(90) });
    assert_eq!([queued, last].map(|id| world.engine.job(id).unwrap().spec.urgency), [Some(50), Some(90)]);
}

#[test]
fn a_job_depends_only_on_earlier_ones() {
    let mut world = World::with_nodes(1);
    let [first, second] = ["a", "b"].map(|name| world.submit(job(name, 1, "10m")));
    for other in [first, second, JobId(99)] {
        assert!(world.amend(first, after(&[(After::End, other)])).is_err());
    }
}

#[test]
fn starts_and_gaps_are_foreseen_around_a_reservation() {
    let mut world = World::with_nodes(4);
    world.arrives("obs", "1h");
    world.start(
        "
        name: w
        inputs:
          obs: {file: obs, expected: 1h}
        tasks:
          forecast: {~ needs: obs, resources: {nodes: 3}, runtime: 50m, deadline: 2h}",
    );
    world.run_until("00:01");
    let gaps = world.engine.queues(world.now).prospects().gaps();
    assert_eq!(
        Vec::from_iter(gaps.iter().map(|gap| (gap.request.nodes, gap.until.is_some()))),
        [(4, true), (1, false)]
    );
    assert!((at("00:45")..=at("01:00")).contains(&gaps[0].until.unwrap()));

    let long = world.submit(job("long", 2, "3h"));
    world.run_until("00:02");
    let prospect = world.engine.queues(world.now).prospects().of(long).unwrap();
    world.run_until("03:00");
    let error = prospect.start.unwrap() - world.start_of("long");
    assert_eq!(prospect.position, Some(1));
    assert!((Span::ZERO..span("30m")).contains(&error), "{error}");
}
