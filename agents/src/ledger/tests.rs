use isotach_proto::agent::from_agent::Message;

use super::*;

const EXIT_0: Fact = Fact::Exited { exit_code: Some(0), signal: None, interrupted: false, cleared: true };

/// A ledger on a virtual clock, and a record of all that it has asked for.
struct Node {
    ledger: Ledger,
    now: Now,
    saved: Book,
    spawned: Vec<u64>,
    signals: Vec<(u64, i32)>,
    reports: Vec<Message>,
}

fn id(serial: u64) -> AttemptId {
    AttemptId { incarnation: 1, serial }
}

impl Node {
    fn new() -> Self {
        let now = Now { wall_ms: 0, steady_ms: 0 };
        let ledger = Ledger::recover(now, Book::default(), "spool".into());
        Self { ledger, now, saved: Book::default(), spawned: vec![], signals: vec![], reports: vec![] }
    }

    fn settle(&mut self) {
        for effect in self.ledger.take_effects() {
            match effect {
                Effect::Save(record) => self.saved.apply(&record),
                Effect::Spawn(launch, _) => {
                    assert!(self.saved.ids().any(|id| Some(id) == launch.id), "spawned before it was saved");
                    self.spawned.push(launch.id.unwrap().serial);
                }
                Effect::Signal(_, signal) | Effect::Warn(_, Warning { signal, .. }) => {
                    self.signals.push((self.now.steady_ms, signal))
                }
                Effect::Report(report) => self.reports.extend(report.message),
                Effect::Clear(..) | Effect::SetLogsAside => {}
            }
        }
    }

    fn launch(&mut self, serial: u64, time_limit_ms: u64) {
        let events = vec!["ready".into()];
        let launch =
            Launch { id: Some(id(serial)), time_limit_ms, grace_ms: 30, events, ..Launch::default() };
        self.ledger.launch(self.now, launch, Keys { credential: format!("key {serial}"), mark: serial });
        self.learn(serial, Fact::Started { at_ms: 0 });
    }

    fn stop(&mut self, serial: u64, signal: &str, grace_ms: u64) {
        self.ledger.stop(self.now, &Stop { id: Some(id(serial)), signal: signal.into(), grace_ms });
        self.settle();
    }

    fn learn(&mut self, serial: u64, fact: Fact) {
        self.ledger.learn(self.now, id(serial), fact);
        self.settle();
    }

    fn forget(&mut self, serial: u64) {
        self.ledger.forget(vec![id(serial)]);
        self.settle();
    }

    fn wait(&mut self) {
        while let Some(due_ms) = self.ledger.next_wake_ms() {
            self.now.steady_ms = due_ms;
            self.ledger.tick(self.now);
            self.settle();
        }
    }

    fn replace_supervisor(&mut self) {
        let mut rewritten = Book::default();
        self.saved.records(std::iter::empty()).for_each(|record| rewritten.apply(&record));
        self.ledger = Ledger::recover(self.now, rewritten, "another".into());
        self.settle();
    }

    fn cause(&self, serial: u64) -> Option<Cause> {
        Some(self.saved.entries.get(&id(serial))?.held.ended.as_ref()?.outcome.as_ref()?.cause())
    }
}

#[test]
fn an_id_launches_once_whether_running_ended_forgotten_or_inherited() {
    let mut node = Node::new();
    node.launch(1, 0);
    node.launch(1, 0);
    node.learn(1, EXIT_0);
    node.launch(1, 0);
    node.forget(1);
    node.launch(1, 0);
    node.replace_supervisor();
    node.launch(1, 0);
    assert_eq!(node.spawned, [1]);
    assert_eq!(node.saved.listing(), Hello { spool: "spool".into(), ..Hello::default() });
}

#[test]
fn an_id_older_than_all_remembered_ones_is_refused() {
    let mut node = Node::new();
    for serial in 0..=book::REMEMBERED as u64 {
        node.launch(serial, 0);
        node.learn(serial, EXIT_0);
        node.forget(serial);
    }
    node.replace_supervisor();
    node.launch(0, 0);
    assert_eq!((node.spawned.len(), node.cause(0)), (book::REMEMBERED + 1, Some(Cause::NotStarted)));
}

#[test]
fn a_stop_that_overtakes_its_launch_prevents_it() {
    let mut node = Node::new();
    node.stop(1, "", 0);
    node.launch(1, 0);
    assert_eq!((node.spawned.len(), node.cause(1)), (0, Some(Cause::Stopped)));
}

#[test]
fn a_repeated_stop_signals_once_and_can_only_hasten_the_kill() {
    let mut node = Node::new();
    node.launch(1, 0);
    node.stop(1, "sigusr1", 500);
    node.stop(1, "TERM", 200);
    node.stop(1, "TERM", 900);
    node.wait();
    assert_eq!(node.signals, [(0, libc::SIGUSR1), (200, SIGKILL)]);
}

#[test]
fn a_script_that_ended_before_the_signal_keeps_its_own_outcome() {
    let mut node = Node::new();
    node.launch(1, 0);
    node.stop(1, "", 500);
    node.learn(1, EXIT_0);
    assert_eq!(node.cause(1), Some(Cause::Exited));
}

#[test]
fn a_time_limit_signals_then_kills_and_stays_the_cause() {
    let mut node = Node::new();
    node.launch(1, 1000);
    node.wait();
    node.stop(1, "", 0);
    node.learn(1, Fact::Exited { exit_code: None, signal: Some(SIGKILL), interrupted: true, cleared: true });
    assert_eq!(node.signals, [(1000, SIGTERM), (1030, SIGKILL)]);
    assert_eq!(node.cause(1), Some(Cause::TimeLimit));
}

#[test]
fn children_keep_the_whole_grace_when_their_script_dies_at_once() {
    let mut node = Node::new();
    node.launch(1, 0);
    node.stop(1, "USR1", 5000);
    node.learn(1, Fact::Exited { exit_code: None, signal: Some(10), interrupted: true, cleared: false });
    node.wait();
    assert_eq!(node.signals, [(0, libc::SIGUSR1), (5000, SIGKILL)]);
    let outcome = node.saved.entries[&id(1)].held.ended.clone().unwrap().outcome.unwrap();
    assert_eq!((outcome.cause(), outcome.signal), (Cause::Stopped, Some(SIGKILL)));
}

#[test]
fn an_attempt_is_not_forgotten_until_it_has_ended_and_its_leftovers_are_gone() {
    let mut node = Node::new();
    node.launch(1, 0);
    node.forget(1);
    node.learn(1, Fact::Exited { exit_code: Some(0), signal: None, interrupted: false, cleared: false });
    node.forget(1);
    node.wait();
    assert_eq!(node.signals, [(LINGER_MS, SIGTERM), (LINGER_MS + 30, SIGKILL)]);
    assert_eq!(node.cause(1), Some(Cause::Exited));

    node.learn(1, Fact::Cleared);
    assert_eq!(node.reports.last(), Some(&Message::Cleared(Cleared { id: Some(id(1)) })));
    assert_eq!(node.cause(1), None);
}

#[test]
fn a_new_supervisor_loses_what_ran_and_keeps_what_had_ended() {
    let mut node = Node::new();
    node.launch(1, 0);
    node.launch(2, 0);
    node.learn(1, EXIT_0);
    node.replace_supervisor();
    assert_eq!((node.cause(1), node.cause(2)), (Some(Cause::Exited), Some(Cause::Lost)));
    assert!(!node.ledger.is_idle());
    node.learn(2, Fact::Cleared);
    assert!(node.ledger.is_idle());
}

#[test]
fn a_credential_reports_on_its_own_attempt_and_only_while_that_runs() {
    let mut node = Node::new();
    node.launch(1, 0);
    node.launch(2, 0);
    let note =
        |node: &mut Node, credential| node.ledger.note(node.now, id(1), credential, "ready".into(), None);
    assert!(note(&mut node, "key 2").is_err());
    assert_eq!((note(&mut node, "key 1"), note(&mut node, "key 1")), (Ok(()), Ok(())));
    node.learn(1, EXIT_0);
    assert!(note(&mut node, "key 1").is_err());
    assert_eq!(node.saved.listing().attempts[0].events, ["ready"]);
}

#[test]
fn a_launch_during_shutdown_leaves_no_trace() {
    let mut node = Node::new();
    node.ledger.close(node.now, None);
    node.launch(1, 0);
    assert_eq!((node.spawned.len(), node.saved.ids().count()), (0, 0));
}

#[test]
fn work_is_killed_before_its_lease_ends_and_none_starts_until_it_is_renewed() {
    let mut node = Node::new();
    node.ledger.welcome(Welcome { lease_ms: 1000, ..Welcome::default() });
    node.launch(1, 0);
    node.now.steady_ms = 800;
    node.ledger.renew(Heartbeat { sent_ms: 500 });
    node.ledger.renew(Heartbeat { sent_ms: 100 });
    node.wait();
    assert_eq!(node.signals, [(1400, SIGKILL)]);
    node.launch(2, 0);
    node.ledger.renew(Heartbeat { sent_ms: 1400 });
    node.launch(3, 0);
    assert_eq!(node.spawned, [1, 3]);
}

#[test]
fn a_recorded_floor_never_lowers_the_one_that_forgetting_has_raised() {
    let ids = (1..=book::REMEMBERED as u64 + 2).map(id).collect();
    let mut book = Book::default();
    for change in [Change::Forgot(Forget { ids }), Change::Floor(id(1))] {
        book.apply(&Record { change: Some(change) });
    }
    assert!(book.is_too_old(id(2)));
}
