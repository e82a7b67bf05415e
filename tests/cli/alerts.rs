//! Alarms, and their way to a webhook, a mail server and a command.

use rustix::process::Signal;
use serde_json::Value;

use crate::cluster::Cluster;
use crate::receivers::Receiver;
use crate::support::{Sandbox, wait_until};

const FAILING: &str =
    "tasks: {forecast: {run: exit 1}, chart: {run: exit 0, needs: forecast, deadline: 30m}}";

/// A scheduler whose one cycle fails at once.
fn failing_under(site: &str) -> Cluster {
    let mut cluster = Cluster::new();
    cluster.sandbox.write("site.yaml", site);
    cluster.schedule_one_cycle(0, FAILING);
    serve(&mut cluster);
    cluster
}

fn serve(cluster: &mut Cluster) {
    cluster.serve(&["flows", "--cores", "1", "--site", "site.yaml"]);
}

fn alarms(cluster: &Cluster) -> Vec<Value> {
    cluster.json(&["alarms", "--all"])["alarms"].as_array().unwrap().clone()
}

#[test]
fn an_input_that_never_comes_raises_exactly_one_alarm_and_the_fallback_is_on_time() {
    let (webhook, mail) = (Receiver::webhook(), Receiver::mail_server());
    let mut cluster = Cluster::new();
    let site = format!(
        "alerts:\n  hook: {{webhook: '{}'}}\n  mail: {{email: duty@example.org, smtp: '127.0.0.1:{}'}}",
        webhook.url(),
        mail.port
    );
    cluster.sandbox.write("site.yaml", site);
    cluster.schedule_one_cycle(
        2,
        "inputs: {obs: {file: obs.bufr, expected: 2s}}
tasks:
  forecast:
    needs: obs
    run: exit 0
    runtime: 40s
    deadline: 55s
    fallback: {run: touch persistence, runtime: 35s, needs: []}",
    );
    serve(&mut cluster);
    webhook.wait_for_event("cleared");
    mail.wait_for("cleared");

    let cycle = cluster.json(&["status"])["cycles"][0].take();
    assert_eq!((&cycle["deadlines"][0]["prospect"], &cycle["degraded"]), (&"met".into(), &true.into()));
    assert!(cluster.sandbox.path("persistence").exists());
    assert_eq!(alarms(&cluster).len(), 1, "{}", cluster.log());
    assert_eq!(webhook.events(), ["raised", "cleared"], "{}", cluster.log());
    let raised = &webhook.bodies()[0];
    assert_eq!(raised["alarm"]["kind"], "input_overdue");
    assert!(raised["text"].as_str().unwrap().contains("forecast falls back at"), "{raised}");
    let product = &raised["alarm"]["products"][0];
    assert!(product["task"].as_str().unwrap().ends_with("/forecast"));
    assert!(raised["time"].as_str() < product["due"].as_str());
    let letters = mail.taken();
    assert_eq!(letters.len(), 2);
    assert!(letters[0].0.contains("obs has not come") && letters[0].1.contains("/forecast"), "{letters:?}");
}

#[test]
fn with_no_configuration_an_alarm_is_in_the_status_and_the_log_and_outlasts_the_scheduler() {
    let mut cluster = Cluster::new();
    cluster.schedule_one_cycle(0, FAILING);
    cluster.serve(&["flows", "--cores", "1"]);
    cluster.wait_for_log("alarm 1 is raised");
    let board = cluster.start(&["status", "--watch"]);
    wait_until("the board shows it", || board.output().contains("ALARM 1 (critical"));
    cluster.run(&["alarms", "ack", "1", "2"]).expect_code(1).expect_stderr("alarm 2 is not open");
    cluster.run(&["alarms", "ack", "1", "--reason", "on it"]).expect_code(0);
    wait_until("the board follows", || board.output().contains("Alarm 1 (acknowledged by"));
    cluster.run(&["audit"]).expect_stdout("acknowledge alarm 1").expect_stdout("on it");

    cluster.stop(Signal::KILL);
    wait_until("the board says that it is stale", || board.output().contains("no scheduler is running"));
    cluster.run(&["alarms"]).expect_stdout("forecast has failed").expect_stdout("/chart (due");
    cluster.run(&["alarms", "clear", "1"]).expect_code(1).expect_stderr("no scheduler is running");
}

#[test]
fn delivery_is_retried_across_a_crash_and_happens_once() {
    let webhook = Receiver::webhook();
    webhook.set_down(true);
    let mut cluster = failing_under(&format!("alerts: {{hook: {{webhook: '{}/secret'}}}}", webhook.url()));
    wait_until("it has been tried twice", || webhook.refused() >= 2);
    let shown = cluster.run(&["alarms", "show", "1"]).expect_stdout("failing: it answered 503");
    assert!(!shown.stdout.contains("secret"));

    cluster.stop(Signal::KILL);
    webhook.set_down(false);
    serve(&mut cluster);
    webhook.wait_for_event("raised");
    cluster.stop(Signal::TERM).expect_code(0);
    serve(&mut cluster);
    cluster.run(&["alarms", "clear", "1"]).expect_code(0);
    webhook.wait_for_event("cleared");
    assert_eq!(webhook.events(), ["raised", "cleared"]);
}

#[test]
fn slack_alertmanager_and_a_command_each_get_their_form_with_text_kept_as_text() {
    let (slack, alertmanager) = (Receiver::webhook(), Receiver::webhook());
    let cluster = failing_under(&format!(
        "alerts:
  chat: {{webhook: '{}', format: slack}}
  prometheus: {{webhook: '{}', format: alertmanager, repeat: 1s, headers: {{X-Token: abc}}}}
  pager:
    command: cat > $ISOTACH_ALARM_EVENT.json; echo \"$ISOTACH_ALARM_TEXT\" > $ISOTACH_ALARM_EVENT.txt",
        slack.url(),
        alertmanager.url()
    ));
    slack.wait_for("forecast has failed");
    cluster.wait_for_file("raised.txt");
    assert_eq!(
        serde_json::from_str::<Value>(&cluster.sandbox.read("raised.json")).unwrap()["alarm"]["id"],
        1
    );

    let reason = "<!channel> $(touch ran) \"café\"\nBcc: x";
    cluster.run(&["alarms", "ack", "1", "--reason", reason]).expect_code(0);
    slack.wait_for("&lt;!channel&gt;");
    wait_until("the command has run", || cluster.sandbox.read("acknowledged.txt").contains("Bcc"));
    assert!(cluster.sandbox.read("acknowledged.txt").contains(&reason.replace('\n', " ")));
    assert!(!cluster.sandbox.path("ran").exists());

    let reminded = alertmanager.taken().len() + 2;
    wait_until("Alertmanager is reminded", || alertmanager.taken().len() > reminded);
    cluster.run(&["alarms", "clear", "1"]).expect_code(0);
    alertmanager.wait_for("\"state\":\"cleared\"");
    let (head, bodies) = (alertmanager.taken().remove(0).0, alertmanager.bodies());
    assert!(head.starts_with("POST /api/v2/alerts ") && head.contains("x-token: abc"), "{head}");
    assert!(bodies.iter().all(|body| body[0]["labels"] == bodies[0][0]["labels"]));
    assert_eq!(bodies.last().unwrap()[0]["endsAt"], alarms(&cluster)[0]["cleared"]["at"]);
}

#[test]
fn a_silence_outlasts_a_restart_and_escalating_calls_those_who_would_have_waited() {
    let (duty, chief) = (Receiver::webhook(), Receiver::webhook());
    let mut cluster = Cluster::new();
    let site = format!(
        "alerts: {{duty: {{webhook: '{}'}}, chief: {{webhook: '{}', after: 1h}}}}",
        duty.url(),
        chief.url()
    );
    cluster.sandbox.write("site.yaml", site);
    cluster.serve(&[]);
    cluster.run(&["alarms", "silence", "flow", "--for", "2h"]).expect_stdout("`flow` is silenced until");
    cluster.stop(Signal::KILL);
    cluster.schedule_one_cycle(0, FAILING);
    serve(&mut cluster);
    cluster.wait_for_log("alarm 1 is raised");
    let alarm = alarms(&cluster).remove(0);
    assert_eq!((&alarm["state"], &alarm["deliveries"]), (&"silenced".into(), &Value::Array(Vec::new())));

    cluster.run(&["alarms", "unsilence", "flow"]).expect_code(0);
    duty.wait_for_event("raised");
    assert!(chief.taken().is_empty());
    cluster.run(&["alarms", "escalate", "1"]).expect_code(0);
    chief.wait_for_event("escalated");
}

#[test]
fn run_alerts_before_it_exits_and_clears_the_alarm_when_the_cycle_is_mended() {
    let (sandbox, webhook) = (Sandbox::new(), Receiver::webhook());
    sandbox.write("site.yaml", "\u{feff}alerts:\r\n  hook:\r\n    webhook: {file: address.txt}\r\n");
    sandbox.write("address.txt", webhook.url() + "\r\n");
    let run = |state| {
        sandbox.run(&["run", "w.yaml", "--cycle", "2020010100", "--state", state, "--site", "site.yaml"])
    };
    sandbox.write("w.yaml", "{name: w, tasks: {a: {run: test -e mended}}}");
    run("state").expect_code(1);
    assert_eq!(webhook.events(), ["raised"]);
    sandbox.write("mended", "");
    run("state").expect_code(0);
    assert_eq!(webhook.events(), ["raised", "cleared"]);

    sandbox.write("w.yaml", "{name: w, tasks: {a: {run: exit 0, deadline: 1h}}}");
    run("other").expect_code(3);
    assert_eq!(webhook.bodies()[2]["alarm"]["kind"], "late");
}

#[test]
fn the_heartbeat_goes_on_for_as_long_as_the_scheduler_does() {
    let (mut cluster, monitor) = (Cluster::new(), Receiver::webhook());
    cluster.sandbox.write("site.yaml", format!("heartbeat: {{webhook: '{}', every: 1s}}", monitor.url()));
    cluster.serve(&["--site", "site.yaml"]);
    wait_until("it has beaten twice", || monitor.events().len() >= 2);
    assert_eq!(monitor.events()[0], "heartbeat");
    monitor.set_down(true);
    cluster.wait_for_log("the heartbeat does not reach its monitor");
}

#[test]
fn the_manuals_site_file_loads() {
    let (sandbox, manual) = (Sandbox::new(), include_str!("../../docs/alerts.md"));
    sandbox.write("site.yaml", manual.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap());
    sandbox.write("slack-address.txt", "https://chat.example.org/hook");
    let refused = sandbox.run(&["alarms", "test", "--site", "site.yaml", "nobody"]).expect_code(2);
    refused.expect_stderr("the file has chat, prometheus, duty, chief");
}

#[test]
fn a_site_file_has_all_its_errors_told_at_once_and_its_channels_can_be_tried() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "site.yaml",
        "alerts:
  a: {webhok: x}
  b: {webhook: example.org/hook, format: slak, after: 15}
  c: {email: nobody, password: {env: NO_SUCH_VARIABLE}}
  d: {command: 'true', email: a@example.org}
",
    );
    let mut refused = sandbox.run(&["serve", "--state", "state", "--site", "site.yaml"]).expect_code(2);
    for told in [
        "site.yaml:2:7",
        "did you mean `webhook`?",
        "not a web address",
        "did you mean `slack`?",
        "site.yaml:3:55",
        "`nobody` is not an email address",
        "`user` and `password` go together",
        "cannot share a channel",
    ] {
        refused = refused.expect_stderr(told);
    }

    sandbox.write(
        "site.yaml",
        "alerts: {good: {command: [touch, told]}, bad: {command: echo no modem >&2; exit 4}}",
    );
    let tried = sandbox.run(&["alarms", "test", "--site", "site.yaml"]).expect_code(1);
    tried.expect_stdout("good  delivered").expect_stdout("failed: the command exited with 4: no modem");
    assert!(sandbox.path("told").exists());
}

#[test]
fn deadlines_raise_no_alarm_while_agents_have_yet_to_join() {
    let mut cluster = Cluster::new();
    cluster.schedule_one_cycle(0, "tasks: {forecast: {run: exit 0, runtime: 1s, deadline: 25s}}");
    cluster.serve(&["flows"]);
    // Long enough for the risk to be assessed and confirmed.
    std::thread::sleep(std::time::Duration::from_secs(4));
    assert_eq!(alarms(&cluster), Vec::<Value>::new());
}

#[test]
fn the_alarm_for_a_cut_off_input_allows_for_a_fallback() {
    let mut cluster = Cluster::new();
    let body = "inputs: {obs: {file: obs, cutoff: 1s}, sst: {file: sst, cutoff: 1s}}
tasks:
  ocean: {needs: sst, run: exit 0}
  forecast:
    needs: obs
    run: exit 0
    runtime: 10m
    deadline: 50m
    fallback: {run: exit 0, runtime: 1m, needs: []}";
    cluster.schedule_one_cycle(0, body);
    cluster.serve(&["flows", "--cores", "1"]);
    wait_until("each alarm says what follows", || {
        let told = Value::from(alarms(&cluster)).to_string();
        told.contains("obs was cut off, and what needs it waits or falls back")
            && told.contains("sst was cut off, and the cycle cannot do without it")
    });
}
