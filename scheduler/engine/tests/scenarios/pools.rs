//! Jobs that move between pools, and workflows that switch to their backup.

use std::path::Path;
use std::sync::Arc;

use isotach_workflow::Group;

use crate::ties::after;
use crate::world::*;

/// One node in each pool: `n0`, `far0` and `twin0`. Each leg of a copy takes a minute.
fn site(far_speed: f64) -> World {
    site_under(far_speed, "10m", Policy::default())
}

/// Jobs take any idle node at once, and are overdue after five minutes.
fn impatient_site() -> World {
    let mut policy = Policy::default();
    ["patience", "most_patience"].iter().for_each(|key| policy.set(key, "5m").unwrap());
    site_under(1.0, "1s", policy)
}

fn site_under(far_speed: f64, patience: &str, policy: Policy) -> World {
    let text = format!(
        "pools:\n  default: {{file_system: home, copy: x}}\n  twin: {{file_system: home}}\n  \
         far: {{speed: {far_speed}, folder: '/far/{{user}}', copy: x}}\nmoves: {{patience: {patience}}}\n"
    );
    let group = Arc::new(Group::parse(Path::new("pools.yaml"), &text).unwrap());
    let mut world = World::with_settings(1, Settings { group, policy, ..Settings::default() });
    world.add_node_to("far", "far0", NODE);
    world
}

fn with_files(mut plan: JobPlan) -> JobPlan {
    plan.spec.roaming = Some(Arc::new(Roaming { files: vec!["data".into()], ..Roaming::default() }));
    plan
}

fn pinned(mut plan: JobPlan, pool: &str) -> JobPlan {
    plan.spec.pool = Some(pool.into());
    plan
}

/// Fills the default pool for ten hours, and submits `plan` a minute later.
fn behind_a_hog(world: &mut World, plan: JobPlan) -> JobId {
    world.submit(pinned(job("hog", 1, "10h"), "default"));
    world.run_until("00:01");
    world.submit(plan)
}

fn nodes_of(world: &World, name: &str) -> Vec<String> {
    world.runs_of(name).iter().map(|run| run.nodes[0].clone()).collect()
}

fn bar(world: &World, id: JobId, pool: &str) -> Option<Bar> {
    world.engine.destinations(world.now, id).iter().find(|row| &*row.pool == pool).unwrap().timing.err()
}

#[test]
fn a_waiting_job_follows_its_files_and_ends_only_when_they_are_home() {
    let mut world = site(1.0);
    let id = behind_a_hog(&mut world, with_files(job("study", 1, "1h")));
    world.run_until("01:04");
    assert_eq!((world.start_of("study"), nodes_of(&world, "study")), (at("00:03"), vec!["far0".into()]));
    assert_eq!(world.end_of_job(id), None);
    world.run_until("01:06");
    assert_eq!(world.end_of_job(id), Some(JobEnd::Done));
    assert_eq!(nodes_of(&world, "send"), ["n0", "far0"]);
    assert_eq!(nodes_of(&world, "receive"), ["far0", "n0"]);
    assert_eq!((nodes_of(&world, "clear"), world.start_of("clear")), (vec!["far0".into()], at("01:05")));
}

#[test]
fn a_job_whose_results_are_given_up_keeps_its_folder() {
    let mut world = site(1.0);
    world.script("send", [takes("1m"), fails_after("1m")]);
    let id = behind_a_hog(&mut world, with_files(job("study", 1, "1h")));
    world.run_until("02:00");
    world.order(Command::Cancel(id));
    world.run_until("03:00");
    assert!(world.end_of_job(id).is_some() && world.runs_of("clear").is_empty());
}

#[test]
fn a_job_that_declares_no_files_keeps_to_its_file_system() {
    let mut world = site(1.0);
    let free = behind_a_hog(&mut world, job("free", 1, "1h"));
    let tied = world.submit(pinned(job("tied", 1, "1h"), "default"));
    world.run_until("02:00");
    assert_eq!(world.runs.len(), 1);
    assert_eq!(bar(&world, free, "far"), Some(Bar::FilesUndeclared));

    world.add_node_to("twin", "twin0", NODE);
    world.run_until("05:00");
    assert_eq!(nodes_of(&world, "free"), ["twin0"]);
    assert_eq!(bar(&world, tied, "twin"), Some(Bar::NotAllowed));
    assert!(world.runs_of("tied").is_empty() && world.runs_of("send").is_empty());
}

#[test]
fn a_job_waits_a_little_for_its_own_pool_rather_than_go_to_a_slow_one() {
    let mut world = site(0.25);
    world.submit(pinned(job("brief", 1, "5m"), "default"));
    world.run_until("00:01");
    world.submit(with_files(job("long", 1, "10h")));
    world.run_until("01:00");
    assert_eq!((world.start_of("long"), nodes_of(&world, "long")), (at("00:05"), vec!["n0".into()]));
    assert!(world.runs_of("send").is_empty());
}

#[test]
fn a_slower_pool_lengthens_the_time_limit_and_a_faster_one_does_not_shorten_it() {
    for (speed, limit) in [(0.5, "2h"), (2.0, "1h")] {
        let mut world = site(speed);
        behind_a_hog(&mut world, with_files(job("study", 1, "1h")));
        world.run_until("00:30");
        assert_eq!(world.run_of("study").time_limit, Some(span(limit)));
    }
}

#[test]
fn a_job_too_large_for_its_own_pool_goes_where_the_memory_is() {
    let mut world = site(1.0);
    world.add_node_to("far", "big0", Amount { memory_mib: 65_536, ..NODE });
    let request = Request { each: Amount { memory_mib: 32_768, ..Amount::cores(1) }, ..Request::default() };
    let id = world.submit(with_files(job("study", 1, "1h").asking(request)));
    assert_eq!(bar(&world, id, "default"), Some(Bar::TooSmall(request)));
    world.run_until("00:30");
    assert_eq!(nodes_of(&world, "study"), ["big0"]);
}

#[test]
fn a_job_from_another_pool_keeps_clear_of_the_reservations_there() {
    let mut world = site(1.0);
    world.load("name: w\ncycles: {every: 24h}\ninputs: {obs: {file: obs, expected: 30m}}\ntasks: {forecast: {~ needs: obs, runtime: 1h, deadline: 100m, resources: {nodes: 1, pool: far}}}");
    world.arrives("obs", "30m");
    behind_a_hog(&mut world, with_files(job("study", 1, "1h")));
    world.run_until("03:00");
    assert_eq!((world.start_of("forecast"), world.start_of("study")), (at("00:30"), at("01:30")));
}

#[test]
fn a_running_job_checkpoints_and_moves_once_to_a_faster_pool() {
    let mut world = site(3.0);
    let id = world.submit(with_files(job("study", 1, "12h").evictable(Eviction::Checkpoint, "1m")));
    world.run_until("14:00");
    assert_eq!(nodes_of(&world, "study"), ["n0", "far0"]);
    assert_eq!(world.starts_of("study"), times(["00:00", "00:33"]));
    assert_eq!(world.end_of_job(id), Some(JobEnd::Done));
}

#[test]
fn a_job_whose_move_fails_carries_on_from_its_checkpoint_where_it_was() {
    for leg in ["send", "receive"] {
        let mut world = site(3.0);
        world.script(leg, [fails_after("1m")]);
        let id = world.submit(with_files(job("study", 1, "12h").evictable(Eviction::Checkpoint, "1m")));
        world.run_until("13:00");
        assert!(nodes_of(&world, "study").iter().all(|node| node == "n0"));
        assert!((2..=5).contains(&world.runs_of("study").len()), "each try waits twice as long");
        assert_eq!(world.end_of_job(id), Some(JobEnd::Done));
    }
}

#[test]
fn a_move_outlives_the_scheduler_at_any_point() {
    for (down, up) in
        [("00:01:30", "00:01:40"), ("00:01:30", "00:02:30"), ("00:02:30", "00:04"), ("01:03:30", "01:10")]
    {
        for loses_power in [false, true] {
            let mut world = site(1.0);
            let id = behind_a_hog(&mut world, with_files(job("study", 1, "1h")));
            world.run_until(down);
            if loses_power {
                world.lose_power();
            }
            world.outage_until(up);
            world.run_until("02:00");
            assert_eq!(
                (nodes_of(&world, "study"), world.end_of_job(id)),
                (vec!["far0".into()], Some(JobEnd::Done))
            );
            assert_eq!((world.runs_of("send").len(), world.runs_of("receive").len()), (2, 2));
        }
    }
}

#[test]
fn a_job_keeps_its_place_at_home_when_the_node_that_copies_it_is_lost() {
    let mut world = site(1.0);
    let id = behind_a_hog(&mut world, with_files(job("study", 1, "1h")));
    world.run_until("00:02:30");
    world.switch_off("far0");
    world.run_until("12:00");
    assert_eq!((world.start_of("study"), world.end_of_job(id)), (at("10:00"), Some(JobEnd::Done)));
}

#[test]
fn results_are_sent_home_until_that_works() {
    let mut world = site(1.0);
    world.script("send", [takes("1m"), fails_after("1m"), fails_after("1m"), takes("1m")]);
    let id = behind_a_hog(&mut world, with_files(job("study", 1, "1h")));
    world.run_until("02:00");
    assert_eq!((world.runs_of("study").len(), world.runs_of("send").len()), (1, 4));
    assert_eq!(world.end_of_job(id), Some(JobEnd::Done));
}

#[test]
fn the_files_of_a_held_job_that_is_cancelled_come_home_across_a_restart() {
    let mut world = site(1.0);
    let id = behind_a_hog(&mut world, with_files(job("study", 1, "1h")));
    world.script("study", [Act { outcome: Outcome::Preempted, ..takes("20m") }]);
    world.run_until("00:10");
    world.order(Command::Drain { node: "far0".into(), reason: String::new() });
    world.run_until("00:23");
    let terms = Terms { hold: Some(Holder::Owner), ..Terms::default() };
    world.order(Command::Amend(id, Box::new(Amendment { terms, ..Amendment::default() })));
    world.order(Command::Cancel(id));
    world.run_until("00:23:30");
    world.restart();
    world.run_until("01:00");
    assert_eq!(world.end_of_job(id), Some(JobEnd::Cancelled));
    assert_eq!(nodes_of(&world, "receive"), ["far0", "n0"]);
}

#[test]
fn no_folder_is_cleared_while_the_scheduler_recovers_or_halts() {
    for halts in [false, true] {
        let mut world = site(1.0);
        world.add_node_to("twin", "twin0", NODE);
        world.submit(pinned(job("other", 1, "10h"), "twin"));
        world.script("receive", [fails_after("1m")]);
        let id = behind_a_hog(&mut world, with_files(job("study", 1, "1h")));
        world.run_until("00:10");
        if halts {
            world.order(Command::Halt);
        } else {
            world.cut_off("twin0");
            world.restore(world.back_up());
        }
        world.order(Command::Cancel(id));
        world.run_until("00:20");
        assert_eq!(world.engine.is_recovering(), !halts);
        assert_eq!((world.end_of_job(id), world.runs_of("clear").len()), (Some(JobEnd::Cancelled), 0));
    }
}

#[test]
fn a_lost_node_that_holds_only_a_copy_is_fenced_and_the_files_come_home() {
    let mut world = site(1.0);
    world.settings.has_fence_command = true;
    world.restart();
    let id = behind_a_hog(&mut world, with_files(job("study", 1, "1h")));
    world.run_until("00:30");
    world.order(Command::Cancel(JobId(id.0 - 1)));
    world.run_until("01:04:30");
    world.switch_off("n0");
    world.add_node("n1", NODE);
    world.run_until("01:10");
    assert_eq!(world.fence_orders.len(), 1);
    world.answer_fence_order(0, Ok(()));
    world.run_until("02:00");
    assert_eq!(world.end_of_job(id), Some(JobEnd::Done));
    assert_eq!(nodes_of(&world, "receive"), ["far0", "n0", "n1"]);
}

#[test]
fn an_order_to_an_array_passes_over_an_element_whose_results_are_coming_home() {
    let rename = Box::new(Amendment { name: Some("renamed".into()), ..Amendment::default() });
    let array = JobId(2);
    for order in [Command::Cancel(array), Command::Amend(array, rename)] {
        let mut world = site(1.0);
        world.submit(pinned(job("hog", 1, "10h"), "default"));
        world.run_until("00:01");
        assert_eq!(world.submit_on(with_files(job("study", 1, "1h")), Some("1"), Terms::default()), array);
        world.run_until("01:03:30");
        world.order(order);
        world.run_until("02:00");
        assert_eq!(world.end_of_job(JobId(3)), Some(JobEnd::Done));
        assert_eq!(nodes_of(&world, "receive"), ["far0", "n0"]);
    }
}

#[test]
fn a_dependency_that_fails_does_not_give_up_files_that_are_coming_home() {
    let mut world = site(1.0);
    let id = behind_a_hog(&mut world, with_files(job("study", 1, "1h")));
    let hog = JobId(id.0 - 1);
    world.script("study", [Act { outcome: Outcome::Preempted, ..takes("20m") }]);
    world.run_until("00:10");
    world.order(Command::Drain { node: "far0".into(), reason: String::new() });
    world.run_until("00:23");
    let terms = after(&[(After::Success, hog)]);
    world.order(Command::Amend(id, Box::new(Amendment { terms, ..Amendment::default() })));
    world.order(Command::Cancel(id));
    world.order(Command::Cancel(hog));
    world.run_until("01:00");
    assert_eq!(world.end_of_job(id), Some(JobEnd::Cancelled));
    assert_eq!(nodes_of(&world, "receive"), ["far0", "n0"]);
}

const CYCLING: &str = "
    name: w
    cycles: {every: 6h}
    backup: {pool: far, folder: /far/w}
    restart_files: 'out/{cycle-6h:%H}'
    tasks:
      analysis: {~ needs: 'forecast[-6h]', runtime: 30m}
      forecast: {~ needs: analysis, runtime: 1h}";

fn switch(world: &mut World, back: bool, at_once: bool) -> Result<Reply, Refusal> {
    world.try_order(Command::Switch(SwitchOrder { workflow: "w".into(), back, at_once }))
}

fn alarms(world: &World) -> Vec<String> {
    world.engine.standbys().iter().filter_map(|it| it.trouble()).map(|trouble| trouble.key).collect()
}

#[test]
fn a_planned_switch_lets_the_cycle_end_copies_its_files_and_repeats_nothing() {
    let mut world = site(1.0);
    world.load(CYCLING);
    world.run_until("00:45");
    switch(&mut world, false, false).unwrap();
    world.run_until("00:46");
    world.outage_until("00:50");
    world.run_until("08:00");
    assert_eq!(alarms(&world), ["backup:w/away"]);
    world.restart();
    switch(&mut world, true, false).unwrap();
    world.run_until("14:00");
    assert_eq!(nodes_of(&world, "analysis"), ["n0", "far0", "n0"]);
    assert_eq!(nodes_of(&world, "forecast"), ["n0", "far0", "n0"]);
    assert_eq!(world.starts_of("analysis"), times(["00:00", "06:00", "12:00"]));
    assert!(alarms(&world).is_empty());
}

#[test]
fn the_loss_of_the_primary_moves_the_cycle_but_no_task_runs_beside_its_old_attempt() {
    let mut world = site(1.0);
    world.load(CYCLING);
    world.run_until("06:45");
    world.cut_off("n0");
    world.run_until("07:20");
    assert_eq!(nodes_of(&world, "06:00 analysis"), ["n0", "far0"]);
    assert_eq!(nodes_of(&world, "06:00 forecast"), ["n0"]);
    world.fence("n0");
    world.run_until("09:00");
    assert_eq!(world.starts_of("06:00 forecast"), times(["06:30", "07:20"]));

    world.reconnect("n0");
    world.run_until("14:00");
    assert_eq!(nodes_of(&world, "12:00 forecast"), ["far0"], "only an operator brings it back");
    assert_eq!(world.endings(), [CycleEnd::Done; 3]);
}

#[test]
fn a_workflow_is_not_switched_unasked_to_a_pool_that_lacks_its_restart_files() {
    let mut world = site(1.0);
    world.script("send", [takes("1m"), fails_after("1m")]);
    world.load(CYCLING);
    world.run_until("05:00");
    assert_eq!(alarms(&world), ["backup:w/behind"]);
    switch(&mut world, false, false).unwrap();
    world.run_until("08:00");
    assert_eq!(nodes_of(&world, "analysis"), ["n0", "n0"], "the switch fails, and holds nothing up");

    world.switch_off("n0");
    world.run_until("12:30");
    assert_eq!(alarms(&world), ["backup:w/stranded"]);
    assert!(switch(&mut world, false, false).unwrap_err().to_string().contains("--now"));
    switch(&mut world, false, true).unwrap();
    world.run_until("13:00");
    assert_eq!(nodes_of(&world, "12:00 analysis"), ["far0"]);
}

#[test]
fn a_reload_that_takes_the_backup_away_calls_off_a_switch() {
    let mut world = site(1.0);
    world.load(CYCLING);
    world.run_until("00:45");
    switch(&mut world, false, false).unwrap();
    world.load(&CYCLING.replace("backup: {pool: far, folder: /far/w}", ""));
    world.run_until("08:00");
    assert_eq!(nodes_of(&world, "analysis"), ["n0", "n0"]);
}

#[test]
fn on_one_file_system_a_cycle_goes_on_from_where_it_is() {
    let mut world = site(1.0);
    world.add_node_to("twin", "twin0", NODE);
    world.load(&CYCLING.replace("{pool: far, folder: /far/w}", "twin"));
    world.run_until("00:10");
    switch(&mut world, false, false).unwrap();
    world.run_until("02:00");
    assert_eq!(
        (nodes_of(&world, "analysis"), nodes_of(&world, "forecast")),
        (vec!["n0".into()], vec!["twin0".into()])
    );
    assert!(world.runs_of("send").is_empty());
}

/// The pool `far` is a batch system's.
fn site_with_a_bridge() -> World {
    let mut world = site(3.0);
    world.switch_off("far0");
    world.fence("far0");
    world.batch = std::mem::take(&mut World::with_batch_nodes(2, true).batch);
    world.add_node_to("far", "slurm", Amount::NONE);
    world
}

#[test]
fn no_job_is_stopped_for_a_pool_whose_bridge_is_drained() {
    let mut world = site_with_a_bridge();
    world.order(Command::Drain { node: "slurm".into(), reason: String::new() });
    let id = world.submit(with_files(job("study", 1, "12h").evictable(Eviction::Checkpoint, "1m")));
    world.run_until("02:00");
    assert_eq!((world.runs.len(), bar(&world, id, "far")), (1, Some(Bar::NoBridge)));
}

#[test]
fn a_batch_pool_is_lost_with_its_bridge_also_across_a_restart() {
    for restarts in [false, true] {
        let mut world = site_with_a_bridge();
        world.load(
            &CYCLING.replace("backup: {pool: far,", "resources: {pool: far}\n    backup: {pool: default,"),
        );
        world.run_until("03:00");
        world.cut_off("slurm");
        if restarts {
            world.restart();
        }
        world.run_until("04:00");
        if restarts {
            world.fence("slurm");
        }
        world.run_until("08:00");
        assert_eq!(nodes_of(&world, "analysis"), ["slurm", "n0"]);
    }
}

/// Two pools of two nodes each have one idle. A job of two nodes waits from 00:01, and two of one from 00:12.
fn wide_then_narrow(mut world: World) -> World {
    world.add_node("n1", NODE);
    ["twin0", "twin1"].iter().for_each(|name| world.add_node_to("twin", name, NODE));
    world.submit(pinned(job("slow", 1, "100m"), "default"));
    world.submit(pinned(job("brief", 1, "50m"), "twin"));
    world.run_until("00:01");
    world.submit(job("wide", 2, "1h"));
    world.run_until("00:12");
    world.submit(job("narrow", 1, "3h"));
    world.submit(job("second", 1, "4h"));
    world.run_until("12:00");
    world
}

#[test]
fn only_one_pool_keeps_nodes_idle_for_an_overdue_job() {
    let world = wide_then_narrow(impatient_site());
    assert!(world.start_of("narrow") <= at("00:23"), "{:#?}", world.runs);
    assert!(
        world.start_of("wide") <= at("01:40") && world.start_of("second") > at("00:30"),
        "{:#?}",
        world.runs
    );
}

#[test]
fn no_nodes_are_kept_from_a_job_that_has_waited_for_one_that_is_not_overdue() {
    let world = wide_then_narrow(site(1.0));
    assert!(world.start_of("narrow").max(world.start_of("second")) <= at("00:23"), "{:#?}", world.runs);
}

#[test]
fn behind_a_long_queue_of_jobs_that_may_move_a_gap_goes_to_the_widest() {
    for (may_move, first) in [(true, "wide"), (false, "narrow")] {
        let mut world = site(1.0);
        world.add_node("n1", NODE);
        world.submit(pinned(job("hog", 2, "1h"), "default"));
        world.submit(pinned(job("blocker", 1, "40h"), "far"));
        world.run_until("00:01");
        for plan in [job("narrow", 1, "2h"), job("wide", 2, "12h")] {
            world.submit(if may_move { with_files(plan) } else { pinned(plan, "default") });
        }
        world.run_until("01:30");
        assert_eq!(
            (world.start_of(first), world.runs.iter().filter(|run| run.start == at("01:00")).count()),
            (at("01:00"), 1)
        );
    }
}

#[test]
fn each_move_doubles_a_stay_that_holds_even_against_overdue_jobs() {
    let mut world = impatient_site();
    world.add_node_to("twin", "twin0", NODE);
    world.submit(job("study", 1, "24h").evictable(Eviction::Checkpoint, "1m"));
    for minute in (10..20 * 60).step_by(20) {
        world.run_until(&format!("{:02}:{:02}", minute / 60, minute % 60));
        let pool = if nodes_of(&world, "study").last().unwrap() == "n0" { "default" } else { "twin" };
        world.submit(pinned(job("chaser", 1, "15m"), pool));
    }
    let runs = world.runs_of("study");
    let arrivals = runs.windows(2).filter(|pair| pair[0].nodes != pair[1].nodes).map(|pair| pair[1]);
    let stays: Vec<_> = arrivals.map(|run| run.signalled.map(|stopped| stopped - run.start)).collect();
    let doubling = ["30m", "1h", "2h", "4h", "8h"].map(|stay| Some(span(stay)));
    assert_eq!(stays.len(), 6, "{stays:?}");
    assert!(
        stays.iter().zip(doubling).all(|(&stay, least)| stay >= least) && stays[5].is_none(),
        "{stays:?}"
    );
}
