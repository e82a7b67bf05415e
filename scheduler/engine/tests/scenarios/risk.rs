//! The chance that a product is late, its cause, and what if.

use std::sync::Arc;

use crate::world::*;

/// Usually done at 01:50, with 70 minutes to spare.
const SUITE: &str = "
    name: w
    cycles: {every: 6h}
    inputs:
      obs: {file: obs, expected: 20m}
    tasks:
      analysis: {~ needs: obs, runtime: 20m, resources: {nodes: 2}}
      forecast: {~ needs: analysis, runtime: 1h, resources: {nodes: 4}, meters: {step: 12}}
      post: {~ each: {step: [6, 12]}, needs: forecast.step >= step, runtime: 10m, deadline: 3h}";
const LAST: &str = "post[step=12]";

fn world_with(yaml: &str, obs_after: Option<&str>) -> World {
    let mut world = World::with_nodes(5);
    obs_after.into_iter().for_each(|after| world.arrives("obs", after));
    world.load(yaml);
    world
}

impl World {
    pub fn risk_of(&self, name: &str) -> (Level, Risk) {
        let risks = assess(&self.snapshot());
        let risk = risks.get(self.key_of(name)).expect("it has no risk");
        (risks.level(risk, self.now), risk.clone())
    }

    fn threat_to(&self, name: &str) -> (Level, String) {
        let (level, risk) = self.risk_of(name);
        (level, risk.cause.map(|cause| cause.key()).unwrap_or_default())
    }

    fn chance_if(&self, name: &str, supposition: Supposition) -> (f64, f64) {
        let (before, after) = what_if(&self.snapshot(), &[supposition]);
        let chance = |risks: Risks| risks.get(self.key_of(name)).unwrap().chance_late;
        (chance(before), chance(after))
    }
}

#[test]
fn a_cycle_with_time_to_spare_is_on_track_and_says_when_it_has_seen_enough() {
    let mut world = world_with(SUITE, Some("20m"));
    world.run_until("00:30");
    let (level, risk) = world.risk_of(LAST);
    assert_eq!((level, risk.enough_history, risk.cause.is_none()), (Level::OnTrack, false, true));
    assert!(risk.likely.0 < Some(at("01:50")) && Some(at("01:50")) < risk.likely.1, "{risk:?}");

    world.run_until("180:30");
    let (_, risk) = world.risk_of("180:00 post[step=12]");
    assert_eq!((risk.enough_history, risk.expected_end), (true, Some(at("181:50"))));
}

#[test]
fn an_input_that_never_comes_warns_of_every_product_under_one_cause_while_it_could_still_be_saved() {
    let mut world = world_with(SUITE, None);
    world.run_until("00:22");
    assert_eq!(world.threat_to(LAST).0, Level::OnTrack);
    for clock in ["01:20", "02:00", "02:59"] {
        world.run_until(clock);
        assert_eq!(world.threat_to(LAST), (Level::AtRisk, "input:w/20261231T0000Z/obs".to_owned()));
    }
    assert_eq!(world.threat_to("post[step=6]"), world.threat_to(LAST));
    world.run_until("03:01");
    assert_eq!(world.threat_to(LAST).0, Level::Late);
}

#[test]
fn an_input_that_has_always_been_punctual_still_warns_when_it_fails_to_come() {
    let mut world = world_with(SUITE, Some("20m"));
    world.arrives("300:00 obs", "24h");
    world.run_until("301:10");
    let (level, risk) = world.risk_of("300:00 post[step=12]");
    assert!(level == Level::AtRisk && matches!(risk.cause, Some(RootCause::LateInput { .. })), "{risk:?}");
}

#[test]
fn an_input_that_will_be_done_without_threatens_nothing() {
    let mut world =
        world_with(&SUITE.replace("expected: 20m", "expected: 20m, cutoff: 50m, on_cutoff: proceed"), None);
    world.run_until("00:49");
    assert_eq!(world.threat_to(LAST).0, Level::OnTrack);
}

#[test]
fn a_meter_gives_a_slow_forecast_away_before_its_usual_time_is_up() {
    let mut world = world_with(SUITE, Some("20m"));
    world.script("forecast", [takes("3h")]);
    world.run_until("01:25");
    let run = world.run_of("forecast").clone();
    world.report(&run, Report::Meter { name: "step".into(), value: 3 });
    world.run_until("01:26");
    assert_eq!(world.threat_to(LAST), (Level::AtRisk, "task:w/20261231T0000Z/forecast".to_owned()));
}

#[test]
fn a_task_that_hangs_comes_to_threaten_what_follows_it() {
    let mut world = world_with(SUITE, Some("20m"));
    world.script("analysis", [takes("9h")]);
    world.run_until("01:30");
    assert_eq!(world.threat_to(LAST), (Level::AtRisk, "task:w/20261231T0000Z/analysis".to_owned()));
}

#[test]
fn a_failure_in_one_cycle_is_the_cause_in_the_next() {
    let chained = SUITE.replace("needs: obs,", "needs: [obs, 'forecast[-6h]'],");
    let mut world = world_with(&chained, Some("20m"));
    world.script("00:00 forecast", [fails_after("5m")]);
    world.run_until("03:30");
    let (level, risk) = world.risk_of("06:00 post[step=6]");
    assert_eq!((level, risk.chance_late, risk.expected_end), (Level::AtRisk, 1.0, None));
    assert_eq!(risk.cause.unwrap().to_string(), "w/20261231T0000Z/forecast has failed");
}

#[test]
fn a_task_that_often_fails_is_a_risk_before_it_has_failed_again() {
    let mut world = World::with_nodes(1);
    (0..24).step_by(2).for_each(|hour| world.script(&format!("{hour}:00 model"), [fails_after("1m")]));
    world.load("{name: w, cycles: {every: 1h}, expiry: 50m, tasks: {model: {~ runtime: 5m, deadline: 30m}}}");
    world.run_until("23:55");
    let (_, risk) = world.risk_of("24:00 model");
    assert!((0.35..0.65).contains(&risk.chance_late), "{risk:?}");
    assert!(matches!(risk.cause, Some(RootCause::UnreliableTask { .. })), "{risk:?}");
}

#[test]
fn a_quorum_does_not_fear_its_straggler() {
    let mut world = World::with_nodes(4);
    world.script("member[n=3]", [takes("9h")]);
    world.start(
        "name: w
tasks:
  member: {~ each: {n: 1..3}, runtime: 10m}
  most: {~ needs: 2 of member, runtime: 5m, deadline: 1h}
  all: {~ needs: member, runtime: 5m, deadline: 1h}",
    );
    world.run_until("00:45");
    assert!(world.threat_to("most").0 < Level::AtRisk);
    assert_eq!(world.threat_to("all"), (Level::AtRisk, "task:w/20261231T0000Z/member[n=3]".to_owned()));
}

#[test]
fn too_few_nodes_and_an_impossible_deadline_are_told_apart() {
    let mut world = World::with_nodes(1);
    world.start(
        "{name: w, tasks: {member: {~ each: {n: 1..3}, runtime: 30m, resources: {nodes: 1}, deadline: 75m}}}",
    );
    world.run_until("00:01");
    assert_eq!(world.threat_to("member[n=3]"), (Level::AtRisk, "nodes:default".to_owned()));

    let mut world = world_with(&SUITE.replace("deadline: 3h", "deadline: 90m"), Some("20m"));
    world.run_until("00:01");
    assert_eq!(world.risk_of(LAST).1.cause.unwrap().to_string(), "usual times miss the deadline by 20m");
}

#[test]
fn stale_knowledge_never_shows_as_on_track() {
    let mut world = world_with(SUITE, Some("20m"));
    world.run_until("00:45");
    let risks = assess(&world.snapshot());
    let risk = risks.get(world.key_of(LAST)).unwrap();
    assert_eq!(
        [at("00:45:30"), at("00:47")].map(|now| risks.level(risk, now)),
        [Level::OnTrack, Level::Unknown]
    );

    let node = world.run_of("forecast").nodes[0].clone();
    world.cut_off(&node);
    // It is suspect at first, and then lost.
    for clock in ["00:45:01", "00:47"] {
        world.run_until(clock);
        let (level, cause) = world.threat_to(LAST);
        assert!(level >= Level::Unknown, "at {clock}");
        assert_eq!(cause, format!("node:{node}"));
    }
}

#[test]
fn a_hold_is_named_and_a_fallback_is_counted_on_but_watched() {
    let mut world = world_with(SUITE, Some("20m"));
    world.run_until("00:05");
    world.operate(Action::Hold, "forecast");
    world.run_until("00:06");
    assert!(matches!(world.risk_of(LAST).1.cause, Some(RootCause::HeldTask { started: false, .. })));

    let mut world = World::with_nodes(1);
    world.start(
        "name: w
inputs: {obs: {file: obs, expected: 20m}}
tasks:
  model: {~ needs: obs, runtime: 1h, deadline: 2h, fallback: {run: short, runtime: 10m, needs: []}}",
    );
    world.run_until("01:10");
    assert!(world.risk_of("model").1.by_fallback);
    assert_eq!(world.threat_to("model"), (Level::Watch, "input:w/20261231T0000Z/obs".to_owned()));
}

#[test]
fn a_task_that_runs_only_on_failure_owes_nothing() {
    let mut world = World::with_nodes(1);
    world.start(
        "{name: w, tasks: {a: {~ runtime: 1h}, mend: {~ needs: a.failed, runtime: 1m, deadline: 2h}}}",
    );
    world.run_until("00:10");
    assert_eq!(world.risk_of("mend").1.chance_late, 0.0);
}

#[test]
fn each_kind_of_what_if_moves_the_chance_and_leaves_the_state_alone() {
    let mut world = world_with(SUITE, Some("20m"));
    world.run_until("00:05");
    let input = world.cycle_of(LAST).input_key(isotach_workflow::InputIx(0));
    let hog = "{name: hog, priority: 9, tasks: {all: {run: x, runtime: 2h, resources: {nodes: 5}, deadline: 130m}}}";
    let hog = Arc::new(Workflow::parse("hog.yaml".as_ref(), hog).unwrap().workflow);
    let unchanged = world.risk_of(LAST).1.chance_late;
    for supposition in [
        Supposition::LateInput { input, by: span("90m") },
        Supposition::SlowerTask { task: world.key_of("forecast"), factor: 3.0 },
        Supposition::LostNodes { pool: PoolId::DEFAULT, count: 2 },
        Supposition::Workflow(hog),
    ] {
        let (before, after) = world.chance_if(LAST, supposition.clone());
        assert!(before < 0.1 && after > 0.9, "{before} to {after} with {supposition:?}");
    }
    let (_, after) = world.chance_if(LAST, Supposition::LateInput { input, by: span("10m") });
    assert!(after < 0.1);
    assert_eq!(world.risk_of(LAST).1.chance_late, unchanged);
}
