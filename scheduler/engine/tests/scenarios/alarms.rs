//! One alarm for each cause, and what becomes of it.

use isotach_engine::alarms::{
    Alarm, Board, Kind, News, Route, Severity, Silence, Threat, Trouble, Word, troubles,
};

use crate::world::*;

const REGIONAL: &str = "
    name: w
    inputs:
      obs: {file: obs, expected: 20m}
    tasks:
      member: {~ needs: obs, each: {number: 1..3}, runtime: 30m}
      post: {~ needs: member, each: {step: 1..4}, runtime: 10m, deadline: 2h}";

/// Someone who looks once a minute, and has one channel that takes everything.
struct Desk {
    board: Board,
    /// With the minute at which each was sent.
    sent: Vec<(i64, News, Alarm)>,
    minute: i64,
}

fn route(channel: &str) -> Route {
    Route { channel: channel.into(), ..Route::default() }
}

impl Desk {
    fn new() -> Desk {
        Desk {
            board: Board::new(vec![route("duty")], Vec::new(), Vec::new(), 0),
            sent: Vec::new(),
            minute: 0,
        }
    }

    fn watch(&mut self, world: &mut World, minutes: i64) {
        for _ in 0..minutes {
            self.minute += 1;
            world.run_until(&format!("00:{}", self.minute));
            let snapshot = world.snapshot();
            self.board.observe(world.now, troubles(&snapshot, &assess(&snapshot)));
            while let Some(notice) = self.board.next_notice(world.now, "duty") {
                self.board.sent(world.now, &notice, Ok(()));
                self.sent.push((self.minute, notice.news, notice.alarm));
            }
        }
    }

    fn news(&self) -> Vec<(u64, News)> {
        self.sent.iter().map(|(_, news, alarm)| (alarm.id, *news)).collect()
    }
}

#[test]
fn a_cycle_that_goes_well_raises_nothing_though_it_evicts_a_job() {
    let (mut world, mut desk) = (World::with_nodes(1), Desk::new());
    world.submit(job("climate", 1, "5h").evictable(Eviction::Checkpoint, "1m"));
    world.arrives("obs", "22m");
    world.start(REGIONAL);
    desk.watch(&mut world, 150);
    assert!(world.notes.iter().any(|note| matches!(note, Note::Evicting { .. })));
    assert_eq!(desk.news(), []);
}

#[test]
fn data_that_never_comes_is_one_alarm_that_names_its_products_long_before_they_are_late() {
    let (mut world, mut desk) = (World::with_nodes(1), Desk::new());
    world.start(REGIONAL);
    desk.watch(&mut world, 180);
    assert_eq!(desk.news(), [(1, News::Raised), (1, News::Worsened), (1, News::Worsened)]);

    let (minute, _, first) = &desk.sent[0];
    assert_eq!(
        (*minute, first.trouble.kind, first.trouble.severity),
        (25, Kind::InputOverdue, Severity::Warning)
    );
    let product = &first.trouble.products[0];
    assert_eq!((&*product.task, product.alike), ("w/20261231T0000Z/post[step=1]", 3));
    let (minute, _, second) = &desk.sent[1];
    assert!(*minute <= 90, "{minute}");
    assert_eq!((second.worst_threat, second.trouble.severity), (Threat::AtRisk, Severity::Critical));
    assert_eq!(desk.sent[2].2.worst_threat, Threat::Late);
}

#[test]
fn late_data_that_comes_in_time_clears_its_alarm() {
    let (mut world, mut desk) = (World::with_nodes(1), Desk::new());
    world.arrives("obs", "30m");
    world.start(REGIONAL);
    desk.watch(&mut world, 150);
    assert_eq!(desk.news(), [(1, News::Raised), (1, News::Cleared)]);
}

#[test]
fn members_that_fail_alike_are_one_alarm_with_the_stall_and_the_later_cycles_that_they_block() {
    let (mut world, mut desk) = (World::with_nodes(1), Desk::new());
    (1..=3).for_each(|number| world.script(&format!("00:00 member[number={number}]"), [fails_after("5m")]));
    world.load(
        "
         name: w
         cycles: {every: 1h, start: 2026123100}
         tasks:
           member: {~ each: {number: 1..3}, runtime: 10m}
           post: {~ needs: 'member and post[-1h]', runtime: 1m, deadline: 50m}",
    );
    desk.watch(&mut world, 200);
    assert!(desk.board.alarms().next().unwrap().trouble.products.len() >= 4);
    assert!(desk.sent.iter().all(|(.., alarm)| alarm.id == 1), "{:#?}", desk.sent);
    let first = &desk.sent[0].2.trouble;
    assert_eq!((first.kind, first.parts.len()), (Kind::Failed, 3));
}

#[test]
fn a_failure_that_is_retried_in_good_time_calls_nobody() {
    let (mut world, mut desk) = (World::with_nodes(1), Desk::new());
    world.script("a", [fails_after("5m"), takes("10m")]);
    world.start("{name: w, tasks: {a: {~ runtime: 10m, retries: 1, deadline: 2h}}}");
    desk.watch(&mut world, 30);
    assert_eq!(desk.news(), []);
}

#[test]
fn a_stall_names_what_blocks_it() {
    let (mut world, mut desk) = (World::with_nodes(1), Desk::new());
    world.start("{name: w, tasks: {a: {~ needs: operator}}}");
    desk.watch(&mut world, 5);
    let trouble = &desk.sent[0].2.trouble;
    assert_eq!(trouble.kind, Kind::Stalled);
    assert!(trouble.text.contains("a needs operator"), "{}", trouble.text);
}

#[test]
fn nodes_that_are_lost_together_are_one_alarm_until_they_are_fenced() {
    let (mut world, mut desk) = (World::with_nodes(3), Desk::new());
    desk.watch(&mut world, 1);
    ["n0", "n1"].iter().for_each(|node| world.switch_off(node));
    desk.watch(&mut world, 5);
    assert_eq!(desk.sent[0].2.trouble.text, "2 nodes are lost: n0, n1");
    ["n0", "n1"].iter().for_each(|node| world.fence(node));
    desk.watch(&mut world, 1);
    assert_eq!(desk.news(), [(1, News::Raised), (1, News::Cleared)]);
}

#[test]
fn a_lost_node_is_critical_and_names_the_product_that_depends_on_it() {
    let (mut world, mut desk) = (World::with_nodes(1), Desk::new());
    world.start("{name: w, tasks: {a: {~ runtime: 1h, deadline: 9h}}}");
    desk.watch(&mut world, 1);
    world.cut_off("n0");
    desk.watch(&mut world, 5);
    let trouble = &desk.sent[0].2.trouble;
    assert_eq!((trouble.kind, trouble.severity), (Kind::NodeLost, Severity::Critical));
    assert_eq!(trouble.products[0].task, "w/20261231T0000Z/a");
}

#[test]
fn a_second_loss_is_told_though_the_first_still_threatens_a_product() {
    let (mut world, mut desk) = (World::with_nodes(2), Desk::new());
    world.start("{name: w, tasks: {a: {~ resources: {nodes: 1}, runtime: 1h, deadline: 70m}}}");
    desk.watch(&mut world, 20);
    world.switch_off("n0");
    desk.watch(&mut world, 5);
    world.fence("n0");
    desk.watch(&mut world, 5);
    world.switch_off("n1");
    desk.watch(&mut world, 5);
    let (_, news, alarm) = desk.sent.last().unwrap();
    assert_eq!((alarm.id, *news, &*alarm.trouble.text), (1, News::Worsened, "node n1 is lost"));
}

#[test]
fn a_lost_node_is_not_told_again_after_a_restart() {
    let (mut world, mut desk) = (World::with_nodes(2), Desk::new());
    world.start("{name: w, tasks: {a: {~ resources: {nodes: 1}, runtime: 1h, deadline: 9h}}}");
    desk.watch(&mut world, 1);
    world.switch_off("n0");
    desk.watch(&mut world, 5);
    world.outage_until("00:06:50");
    desk.board = Board::new(vec![route("duty")], desk.board.take_unsaved().unwrap().alarms, Vec::new(), 1);
    desk.watch(&mut world, 5);
    assert_eq!(desk.news(), [(1, News::Raised)]);
}

#[test]
fn the_loss_of_any_of_a_task_s_nodes_names_its_product() {
    let (mut world, mut desk) = (World::with_nodes(2), Desk::new());
    world.start("{name: w, tasks: {a: {~ resources: {nodes: 2}, runtime: 1h, deadline: 9h}}}");
    desk.watch(&mut world, 1);
    world.cut_off("n1");
    desk.watch(&mut world, 5);
    let trouble = &desk.sent[0].2.trouble;
    assert_eq!((&*trouble.text, trouble.severity), ("node n1 is lost", Severity::Critical));
    assert_eq!(trouble.products[0].task, "w/20261231T0000Z/a");
}

const WITH_FALLBACK: &str =
    "{name: w, tasks: {a: {run: full, runtime: 1h, deadline: 3h, fallback: {run: short, runtime: 10m}}}}";

#[test]
fn a_failure_that_awaits_its_fallback_is_one_alarm_until_the_product_is_out() {
    let (mut world, mut desk) = (World::with_nodes(1), Desk::new());
    world.script("a", [fails_after("5m"), takes("10m")]);
    world.start(WITH_FALLBACK);
    desk.watch(&mut world, 190);
    assert_eq!(desk.news(), [(1, News::Raised), (1, News::Cleared)]);
    let (trouble, cleared) = (&desk.sent[0].2.trouble, desk.sent[1].0);
    let times = "will fall back at 2026-12-31T02:48:59Z; a rerun is on time only until 2026-12-31T02:00:00Z";
    assert!(trouble.text.ends_with(times), "{}", trouble.text);
    assert_eq!(
        (trouble.kind, trouble.products.len(), trouble.workflow.as_deref()),
        (Kind::Failed, 1, Some("w"))
    );
    assert!(cleared > 170, "{cleared}");
}

#[test]
fn a_failure_that_falls_back_at_once_is_told_too() {
    let (mut world, mut desk) = (World::with_nodes(1), Desk::new());
    world.script("a", [fails_after("79m"), takes("10m")]);
    world.start(&WITH_FALLBACK.replace("3h", "90m"));
    desk.watch(&mut world, 110);
    let failures: Vec<_> = desk.sent.iter().filter(|it| it.2.trouble.kind == Kind::Failed).collect();
    assert!(failures[0].2.trouble.text.ends_with("has failed, and has fallen back"), "{failures:#?}");
    assert!(desk.board.alarms().all(|alarm| !alarm.is_open()));
}

#[test]
fn a_fallback_that_fails_too_is_told() {
    let (mut world, mut desk) = (World::with_nodes(1), Desk::new());
    world.script("a", [fails_after("5m"), fails_after("2m")]);
    world.start(WITH_FALLBACK);
    desk.watch(&mut world, 175);
    assert_eq!(desk.news(), [(1, News::Raised), (1, News::Worsened)]);
    assert!(desk.sent[1].2.trouble.text.ends_with("has failed, after 2 tries"));
}

#[test]
fn a_rerun_that_fails_between_two_looks_is_told() {
    for workflow in [WITH_FALLBACK, "{name: w, tasks: {a: {~ runtime: 1h}}}"] {
        let (mut world, mut desk) = (World::with_nodes(1), Desk::new());
        world.script("a", [fails_after("5m"), fails_after("1s")]);
        world.start(workflow);
        desk.watch(&mut world, 10);
        world.operate(RERUN, "a");
        desk.watch(&mut world, 10);
        assert_eq!(desk.news(), [(1, News::Raised), (1, News::Worsened)]);
    }
}

#[test]
fn hindsight_blames_the_greatest_loss_of_time() {
    for (arrival, member, blame) in [
        ("100m", "35m", "obs came 1h20m late"),
        ("25m", "2h", "member[number=3] took 1h30m longer than declared"),
    ] {
        let mut world = World::with_nodes(1);
        world.arrives("obs", arrival);
        world.script("member[number=3]", [takes(member)]);
        world.start(&REGIONAL.replace("2h}", "2h}\n      last: {~ needs: operator}"));
        world.run_until("03:00");
        let post = "post[step=1]";
        assert_eq!(hindsight(world.cycle_of(post), world.key_of(post).task).text, blame);
    }
}

mod board {
    use super::*;

    fn trouble(severity: Severity) -> Trouble {
        Trouble::new("task:w/1/a".into(), Kind::Failed, severity, "a has failed".into())
    }

    fn word(clock: &str) -> Word {
        Word { at: at(clock), by: Some("ann".into()), reason: String::new() }
    }

    fn board(routes: impl Into<Vec<Route>>) -> Board {
        Board::new(routes.into(), Vec::new(), Vec::new(), 0)
    }

    /// Observes, and delivers what `channel` is then owed.
    fn step(board: &mut Board, clock: &str, troubles: &[Trouble], channel: &str) -> Option<News> {
        board.observe(at(clock), troubles.into());
        let notice = board.next_notice(at(clock), channel)?;
        board.sent(at(clock), &notice, Ok(()));
        Some(notice.news)
    }

    #[test]
    fn a_trouble_that_comes_and_goes_raises_nothing_or_once() {
        let mut board = board([route("duty")]);
        let unsteady = [Trouble { confirm: span("90s"), calm: span("5m"), ..trouble(Severity::Warning) }];
        let told: Vec<_> = (0..)
            .zip("x.x.xx.xxx.x..x...x.......".chars())
            .filter_map(|(minute, mark)| {
                let present = &unsteady[..usize::from(mark == 'x')];
                Some((minute, step(&mut board, &format!("00:{minute}"), present, "duty")?))
            })
            .collect();
        assert_eq!(told, [(9, News::Raised), (24, News::Cleared)]);
    }

    #[test]
    fn the_next_in_line_is_called_only_if_nobody_acknowledges_or_it_gets_worse() {
        let mut board = board([Route { after: span("15m"), ..route("chief") }]);
        let (mild, grave) = ([trouble(Severity::Warning)], [trouble(Severity::Critical)]);
        assert_eq!(step(&mut board, "00:00", &mild, "chief"), None);
        board.acknowledge(1, word("00:10")).unwrap();
        assert_eq!(step(&mut board, "00:30", &mild, "chief"), None);
        assert_eq!(step(&mut board, "00:40", &grave, "chief"), None);
        assert_eq!(step(&mut board, "00:54", &grave, "chief"), None);
        assert_eq!(step(&mut board, "00:55", &grave, "chief"), Some(News::Escalated));
        assert_eq!(step(&mut board, "02:00", &grave, "chief"), None);
    }

    #[test]
    fn an_unacknowledged_alarm_is_told_again_only_once_all_that_it_named_is_mended() {
        let mut board = board([route("duty")]);
        let told = ["a", "ab", "abc", "bc", "bcd", "d", "d"].map(|parts| {
            let parts = parts.chars().map(String::from).collect();
            step(&mut board, "00:00", &[Trouble { parts, ..trouble(Severity::Critical) }], "duty")
        });
        let again = Some(News::Worsened);
        assert_eq!(told, [Some(News::Raised), None, None, again, None, again, None]);
    }

    #[test]
    fn an_alarm_that_only_a_risk_keeps_open_no_longer_names_its_fault_and_tells_of_its_return() {
        let mut board = board([route("duty")]);
        let fault = [Trouble { parts: ["a".into()].into(), ..trouble(Severity::Critical) }];
        let text = "a has had to be tried again";
        let risk =
            [Trouble { kind: Kind::AtRisk, text: text.into(), faint: true, ..trouble(Severity::Critical) }];
        step(&mut board, "00:00", &fault, "duty");
        assert_eq!(step(&mut board, "00:01", &risk, "duty"), None);
        assert_eq!(board.alarms().next().unwrap().trouble.text, text);
        assert_eq!(step(&mut board, "00:02", &fault, "duty"), Some(News::Worsened));
    }

    #[test]
    fn a_silence_holds_an_alarm_back_until_it_ends() {
        for pattern in ["*", "failed", "task:w/*", "*/a", "task:*/1/*", "task:w/1/a"] {
            let mut board = board([route("duty")]);
            board.silence(Silence { pattern: pattern.into(), until: at("01:00"), word: word("00:00") });
            assert_eq!(step(&mut board, "00:10", &[trouble(Severity::Critical)], "duty"), None, "{pattern}");
            assert_eq!(step(&mut board, "01:00", &[trouble(Severity::Critical)], "duty"), Some(News::Raised));
        }
        let alarm = Alarm::new(1, at("00:00"), trouble(Severity::Warning));
        for pattern in ["task", "late", "*/b", "task:w/1/a*a"] {
            assert!(
                !Silence { pattern: pattern.into(), until: at("01:00"), word: word("00:00") }.covers(&alarm)
            );
        }
    }

    #[test]
    fn what_an_operator_has_cleared_returns_only_if_it_gets_worse_or_comes_back() {
        let mut board = board([route("duty")]);
        let (mild, grave) = ([trouble(Severity::Warning)], [trouble(Severity::Critical)]);
        step(&mut board, "00:00", &mild, "duty");
        board.clear(1, word("00:01")).unwrap();
        assert_eq!(step(&mut board, "00:02", &mild, "duty"), Some(News::Cleared));
        assert_eq!(step(&mut board, "00:03", &mild, "duty"), None);
        assert_eq!(step(&mut board, "00:04", &grave, "duty"), Some(News::Raised));
        board.clear(2, word("00:05")).unwrap();
        assert_eq!(step(&mut board, "00:06", &[], "duty"), Some(News::Cleared));
        assert_eq!(step(&mut board, "00:07", &mild, "duty"), Some(News::Raised));
    }

    #[test]
    fn a_failing_channel_is_tried_less_often_and_reported_through_the_others() {
        let mut board = board([route("pager"), route("mail")]);
        let mut tries = Vec::new();
        for second in 0..200 {
            let now = at("00:00") + Span::from_secs(second);
            board.observe(now, [vec![trouble(Severity::Critical)], board.channel_troubles()].concat());
            if let Some(notice) = board.next_notice(now, "pager") {
                board.sent(now, &notice, Err("refused".into()));
                tries.push(second);
            }
        }
        assert_eq!(tries, [0, 1, 3, 7, 15, 31, 63, 123, 183]);
        let about_pager = board.alarms().nth(1).unwrap();
        assert_eq!(about_pager.trouble.text, "alerts do not reach `pager`: refused");
        assert_eq!(about_pager.posts.keys().collect::<Vec<_>>(), ["mail"]);
    }

    #[test]
    fn a_restart_repeats_no_message_and_loses_none() {
        let routes = || vec![route("told"), route("owed")];
        let (mut board, present) = (board(routes()), [trouble(Severity::Critical)]);
        step(&mut board, "00:00", &present, "told");
        let mut board = Board::new(routes(), board.take_unsaved().unwrap().alarms, Vec::new(), 1);
        assert_eq!(step(&mut board, "00:05", &present, "told"), None);
        assert_eq!(step(&mut board, "00:05", &present, "owed"), Some(News::Raised));
    }

    #[test]
    fn a_fault_that_was_mended_before_a_restart_is_told_when_it_returns() {
        let fault = [Trouble { parts: ["a".into()].into(), ..trouble(Severity::Critical) }];
        let mut board = board([route("duty")]);
        step(&mut board, "00:00", &fault, "duty");
        board.take_unsaved();
        step(&mut board, "00:01", &[Trouble { kind: Kind::AtRisk, ..trouble(Severity::Critical) }], "duty");
        let mut board = Board::new(vec![route("duty")], board.take_unsaved().unwrap().alarms, Vec::new(), 1);
        assert_eq!(step(&mut board, "00:05", &fault, "duty"), Some(News::Worsened));
    }

    #[test]
    fn a_faint_risk_takes_no_alarm_out_of_its_silence() {
        let mut board = board([route("duty")]);
        board.silence(Silence { pattern: "failed".into(), until: at("01:00"), word: word("00:00") });
        let risk = Trouble { kind: Kind::AtRisk, faint: true, ..trouble(Severity::Critical) };
        assert_eq!(step(&mut board, "00:01", &[trouble(Severity::Critical)], "duty"), None);
        assert_eq!(step(&mut board, "00:02", &[risk], "duty"), None);
    }

    #[test]
    fn an_alarm_leaves_memory_once_it_is_cleared_told_and_saved() {
        let mut board = board([route("duty")]);
        step(&mut board, "00:00", &[trouble(Severity::Critical)], "duty");
        step(&mut board, "00:01", &[], "duty");
        for succeeded in [false, true] {
            assert_eq!(board.alarms().count(), 1);
            let unsaved = board.take_unsaved().unwrap();
            board.saved(unsaved, succeeded);
        }
        assert_eq!(board.alarms().count(), 0);
    }
}

#[test]
fn one_outage_raises_nothing_for_later_cycles_once_it_is_mended() {
    let (mut world, mut desk) = (World::with_nodes(4), Desk::new());
    let outage = || [fails_after("1s"), fails_after("1s"), takes("1m")];
    (1..=4).for_each(|n| world.script(&format!("00:00 member[n={n}]"), outage()));
    world.script("00:00 post", outage());
    world.load(
        "
         name: w
         cycles: {every: 1h}
         tasks:
           member: {~ each: {n: 1..4}, runtime: 1m, retries: 1}
           post: {~ needs: member, runtime: 1m, retries: 1, deadline: 30m}",
    );
    for failed in ["member", "post"] {
        desk.watch(&mut world, 3);
        world.operate(Action::Rerun { downstream: false, in_full: false }, failed);
    }
    desk.watch(&mut world, 50);
    let raised = desk.sent.iter().filter(|(_, news, _)| *news == News::Raised);
    assert_eq!(raised.map(|(.., alarm)| alarm.trouble.kind).collect::<Vec<_>>(), [Kind::Failed; 2]);
    let (_, risk) = world.risk_of("01:00 post");
    assert!(risk.chance_late < 0.2, "{risk:?}");
}

#[test]
fn a_task_that_always_fails_is_one_trouble_for_all_the_cycles_to_come() {
    let mut world = World::with_nodes(1);
    world.script("model", [fails_after("1m")]);
    world.load("{name: w, cycles: {every: 1h}, expiry: 50m, tasks: {model: {~ runtime: 5m, deadline: 30m}}}");
    world.run_until("09:55");
    let snapshot = world.snapshot();
    let [trouble] = &troubles(&snapshot, &assess(&snapshot))[..] else { panic!("not one trouble") };
    assert_eq!(trouble.key, "task:w/model");
    assert!(trouble.text.starts_with("w/model has failed in"), "{}", trouble.text);
}
