//! A sender's word, by command and by webhook, and what `isotach inputs` shows.

use std::io::{Read, Write};
use std::net::TcpStream;

use rustix::process::Signal;

use crate::arrival::bufr;
use crate::cluster::Cluster;
use crate::support::wait_until;

const OBS: &str = "w/2026010100/obs";

/// Serves one cycle, at `time`, whose task counts its runs in `taken`.
fn serve(input: &str, time: &str) -> Cluster {
    let mut cluster = Cluster::new();
    let workflow = format!(
        "name: w
cycles: {{every: 1h, start: {time}, end: {time}}}
inputs: {{obs: {input}}}
tasks: {{take: {{needs: obs, run: echo once >> ../taken}}}}"
    );
    cluster.sandbox.write("suite/w.yaml", workflow);
    cluster.serve(&["suite", "--cores", "1", "--listen", "127.0.0.1:0"]);
    cluster.wait_for_log("listening on");
    cluster
}

#[track_caller]
fn expect_shown(cluster: &Cluster, words: &str) {
    wait_until(&format!("`inputs` says `{words}`"), || cluster.run(&["inputs"]).stdout.contains(words));
}

fn post(cluster: &Cluster, token: &str, body: &str) -> String {
    let log = cluster.server.as_ref().unwrap().output();
    let address = log.split("listening on http://").nth(1).unwrap().split_whitespace().next().unwrap();
    let (mut http, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    let head = format!("Authorization: Bearer {token}\r\nContent-Length: {}", body.len());
    http.write_all(format!("POST /api/v1/arrived HTTP/1.0\r\n{head}\r\n\r\n{body}").as_bytes()).unwrap();
    http.read_to_string(&mut answer).unwrap();
    answer
}

#[test]
fn the_word_spares_a_file_its_settling_but_not_its_check() {
    let cluster = serve("{file: obs.bufr, settle: 1h, expected: 1h}", "2026010100");
    cluster.sandbox.write("suite/obs.bufr", &bufr(1)[..500]);
    cluster.run(&["arrived", "--file", "suite/obs.bufr"]).expect_code(0).expect_stdout("obs is announced");
    expect_shown(&cluster, "cut short inside BUFR message 1");
    assert_eq!(cluster.sandbox.read("taken"), "");
    cluster.sandbox.write("suite/obs.bufr", bufr(1));
    cluster.wait_for_file("taken");
}

#[test]
fn a_repeated_word_changes_nothing_and_a_correction_is_only_shown() {
    let cluster = serve("{push: true}", "2026010100");
    expect_shown(&cluster, "its sender has not said");
    cluster.run(&["arrived", OBS]).expect_code(0);
    cluster.wait_for_log("is done");
    cluster.run(&["arrived", OBS]).expect_code(0).expect_stdout("has arrived already");
    cluster.run(&["arrived", OBS, "--correction", "two stations were wrong"]).expect_code(0);
    expect_shown(&cluster, "corrected since: two stations were wrong");
    assert_eq!(cluster.sandbox.read("taken"), "once\n");
    assert_eq!(cluster.json(&["inputs"])["histories"][0]["arrivals"][0]["outcome"], "arrived");
    cluster.run(&["arrived", "w/2026010100/ob"]).expect_code(1).expect_stderr("has no input `ob`");
}

#[test]
fn the_word_for_a_cycle_to_come_outlives_a_crash() {
    let mut cluster = serve("{push: true}", "2200010100");
    cluster.run(&["arrived", "w/2200010100/obs"]).expect_code(0).expect_stdout("for when its cycle opens");
    cluster.stop(Signal::KILL);
    cluster.serve(&["suite"]);
    cluster.run(&["arrived", "w/2200010100/obs"]).expect_code(0).expect_stdout("was announced already");
}

#[test]
fn the_webhook_takes_the_word_only_from_an_operators_token() {
    let cluster = serve("{push: true}", "2026010100");
    let token =
        |role| cluster.run(&["tokens", "create", "--role", role]).expect_code(0).stdout.trim().to_owned();
    let (body, operator) = (format!(r#"{{"input": "{OBS}"}}"#), token("operator"));
    for (token, body, status) in
        [("wrong", &*body, "401"), (&token("viewer"), &body, "403"), (&operator, "{", "400")]
    {
        let answer = post(&cluster, token, body);
        assert!(answer.starts_with(&format!("HTTP/1.0 {status}")), "{answer}");
    }
    expect_shown(&cluster, "its sender has not said");
    assert!(post(&cluster, &operator, &body).contains(r#""changed":true"#));
    cluster.wait_for_file("taken");
    cluster.run(&["audit"]).expect_stdout("announce input w/");
}
