//! The portal in real Chromium, as duty staff use it.

use rustix::process::Signal;

use crate::browser::{Browser, ENTER, TAB};
use crate::cluster::{Cluster, HOLD};
use crate::support::wait_until;

const MARKUP: &str = "<img src=x onerror=alert(1)><b>bold</b>";

/// Its forecast fails until the file `mended` exists.
fn centre_with_a_failed_forecast() -> Cluster {
    let mut cluster = Cluster::new();
    let tasks = format!(
        "tasks:
  analysis: {{run: 'true', runtime: 1s}}
  forecast:
    needs: analysis
    runtime: 1s
    run: |
      isotach label note '{MARKUP}'
      echo 'CFL violated {MARKUP}'
      test -e mended
      echo 'stepping again'
      {HOLD}
  charts: {{needs: forecast, each: {{step: 0..48/6}}, run: 'true', runtime: 1s, deadline: 30m}}"
    );
    cluster.schedule_one_cycle(0, &tasks);
    cluster.serve(&["flows", "--cores", "2", "--listen", "127.0.0.1:0"]);
    cluster
}

#[test]
fn a_duty_operator_goes_from_an_alarm_to_its_cause_a_rerun_and_green() {
    let cluster = centre_with_a_failed_forecast();
    cluster.run(&["users", "set", "duty", "operator"]).expect_code(0);
    let browser = Browser::signed_in(&cluster, &["--user", "duty"]);
    browser.wait_for("#verdict.bad", "1 product blocked");
    browser.wait_for("#coming", "forecast has failed");
    browser.wait_for("#alarms", "forecast has failed");

    browser.click("#alarms", "Acknowledge");
    browser.wait_for("#alarms", "acknowledged by duty");
    browser.click("#alarms", "Go to the cause");
    browser.wait_for("#why", "failed at");
    browser.wait_for("#log", &format!("CFL violated {MARKUP}"));
    browser.wait_for("#facts", MARKUP);

    cluster.sandbox.write("mended", "");
    browser.click("header.page", "Rerun");
    browser.wait_for("#preview", "forecast");
    browser.fill("[name=reason]", "shorter time step");
    browser.click("#preview", "Rerun: change 1");
    browser.wait_for("#notice", "1 changed");
    browser.wait_for("#log", "stepping again");
    assert_eq!(browser.count("main img, main b"), 0);

    browser.click("header.top", "Deadlines");
    browser.wait_for("#verdict.good", "All products on time");
    cluster.release();
    browser.wait_for("#finished", "9 of 9 made");
    browser.wait_for("#alarms", "None.");
    cluster.run(&["audit", "--user", "duty"]).expect_stdout("shorter time step");
    assert_eq!(browser.errors(), [""; 0]);
}

#[test]
fn a_page_says_loudly_when_the_scheduler_hangs_or_has_gone_and_recovers_by_itself() {
    let mut cluster = Cluster::new();
    cluster.serve(&["--listen", "127.0.0.1:0"]);
    let browser = Browser::signed_in(&cluster, &["--role", "viewer"]);
    browser.wait_for("#verdict", "Nothing is due");
    let has_recovered = || wait_until("the warning has gone", || browser.text("#lost").is_empty());

    cluster.server.as_ref().unwrap().signal(Signal::STOP);
    browser.wait_for("#lost", "No contact with the scheduler");
    cluster.server.as_ref().unwrap().signal(Signal::CONT);
    has_recovered();

    let address = browser.evaluate("return location.host", ());
    cluster.stop(Signal::KILL);
    browser.wait_for("#lost", "This page is out of date");
    cluster.serve(&["--listen", address.as_str().unwrap(), "--cores", "1"]);
    browser.wait_for("#pools", "1 node");
    has_recovered();

    cluster
        .run(&["tokens", "revoke", cluster.json(&["tokens"])["tokens"][0]["id"].as_str().unwrap()])
        .expect_code(0);
    browser.wait_for("#lost", "You are signed out");
}

#[test]
fn the_keyboard_reaches_an_alarm_and_typing_outlives_updates_and_every_page_fits_a_phone() {
    let cluster = centre_with_a_failed_forecast();
    let browser = Browser::signed_in(&cluster, &[]);
    browser.wait_for("#alarms", "forecast has failed");
    wait_until("Tab has reached the alarm", || {
        browser.press(TAB);
        browser.text(":focus") == "Alarm 1"
    });
    browser.press(ENTER);
    browser.fill("[name=reason]", "half a thou");
    cluster.run(&["alarms", "escalate", "1"]).expect_code(0);
    browser.wait_for("#history", "Escalated");
    assert_eq!(browser.evaluate("return document.activeElement.value", ()), "half a thou");

    browser.resize(360, 700);
    for (within, link, shown) in [
        ("header.top", "Deadlines", "Coming products"),
        ("header.top", "Alarms", "forecast has failed"),
        ("header.top", "Capacity", "operations"),
        ("header.top", "What if", "Suppose that"),
        ("header.top", "Cycles", "1 failed"),
        (".cycles", "", "critical path"),
        ("#chart", "Graph", "Arrows that others imply"),
        ("#lists", "forecast", "Attempts"),
        ("header.page", "Mark done", "What it would change"),
    ] {
        browser.click(within, link);
        browser.wait_for("main", shown);
        assert_eq!(browser.evaluate("return document.documentElement.scrollWidth", ()), 360, "{shown}");
    }
    assert_eq!(browser.errors(), [""; 0]);
}
