//! Inputs with a `url`, against a server that follows a script.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::arrival::{bufr, expect_held_back, start_cycle};
use crate::support::{Sandbox, wait_until};

/// Answers each request as `script` says, given its number from 0 and its head in lower case.
struct Server {
    url: String,
    requests: Arc<Mutex<Vec<(Instant, String)>>>,
}

impl Server {
    fn start(script: impl Fn(usize, &str) -> Vec<u8> + Send + 'static) -> Server {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let log = requests.clone();
        let answer = move |mut stream: TcpStream| {
            let lines =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let head = lines.collect::<Vec<_>>().join("\n").to_lowercase();
            let mut log = log.lock().unwrap();
            log.push((Instant::now(), head.clone()));
            let _ = stream.write_all(&script(log.len() - 1, &head));
        };
        std::thread::spawn(move || listener.incoming().flatten().for_each(answer));
        Server { url, requests }
    }

    fn requests(&self) -> Vec<(Instant, String)> {
        self.requests.lock().unwrap().clone()
    }
}

fn reply(status: u16, headers: &str, body: &[u8]) -> Vec<u8> {
    let head = format!(
        "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n{headers}\r\n",
        body.len()
    );
    [head.as_bytes(), body].concat()
}

fn cut(mut reply: Vec<u8>, bytes: usize) -> Vec<u8> {
    reply.truncate(reply.len() - bytes);
    reply
}

/// Runs the cycle to its end, and checks that it took `data` and left nothing else in the folder.
#[track_caller]
fn expect_fetched(keys: &str, data: &[u8]) {
    let sandbox = Sandbox::new();
    start_cycle(&sandbox, keys).wait().expect_code(0);
    assert_eq!(fs::read(sandbox.path("taken")).unwrap(), data);
    assert_eq!(fs::read_dir(sandbox.path("in")).unwrap().count(), 1);
}

#[test]
fn nothing_but_the_whole_file_is_taken_for_data() {
    let server = Server::start(|nth, head| match nth {
        _ if head.starts_with("get /page") => reply(200, "Content-Type: text/html\r\n", b"Over the limit"),
        0 => reply(404, "", b"no"),
        1 => reply(500, "", b"no"),
        2 => reply(200, "", b"\n<!DOCTYPE html><p>Sorry"),
        3 => reply(200, "", b""),
        4 => reply(200, "", &bufr(3)[..2500]),
        5 => cut(reply(200, "", &bufr(3)), 1000),
        6 => reply(200, "", &bufr(2)),
        7 => reply(302, "Location: /page\r\n", b""),
        _ => reply(200, "", &bufr(3)),
    });
    expect_fetched(&format!("url: '{}/{{cycle:%Y}}', poll: 0.05s, messages: 3", server.url), &bufr(3));
    assert_eq!(server.requests().len(), 10);
    assert!(server.requests()[0].1.starts_with("get /2026 "));
}

#[test]
fn a_fragment_of_a_page_is_neither_data_nor_a_marker_but_mislabelled_data_is_data() {
    let html = |body: &[u8]| reply(200, "Content-Type: text/html\r\n", body);
    let server = Server::start(move |nth, _| match nth {
        0 => html(b"<title>No such file</title>"),
        2 => html(b"Sorry, we are <b>closed</b>"),
        _ => html(b"station,t\n1,<5\n"),
    });
    let keys = format!("url: '{}/obs', marker: '{{url}}.ok', poll: 0.05s", server.url);
    expect_fetched(&keys, b"station,t\n1,<5\n");
    let asks_marker = server.requests().into_iter().map(|(_, head)| head.starts_with("get /obs.ok"));
    assert_eq!(asks_marker.collect::<Vec<_>>(), [true, true, false, true, false]);
}

#[test]
fn a_broken_download_is_resumed_even_after_the_cut_off() {
    let server = Server::start(|_, head| {
        match head.contains("range: bytes=1700-") && head.contains("if-range: \"1\"") {
            true => reply(206, "ETag: \"1\"\r\nContent-Range: bytes 1700-2999/3000\r\n", &bufr(3)[1700..]),
            false => cut(reply(200, "ETag: \"1\"\r\n", &bufr(3)), 1300),
        }
    });
    expect_fetched(&format!("url: '{}/obs', cutoff: 1h", server.url), &bufr(3));
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn two_versions_of_a_file_are_never_spliced() {
    let server = Server::start(|nth, _| match nth {
        0 => cut(reply(200, "ETag: \"1\"\r\n", b"old old"), 3),
        1 => reply(206, "ETag: \"2\"\r\nContent-Range: bytes 4-6/7\r\n", b"new"),
        _ => reply(200, "ETag: \"2\"\r\n", b"new new"),
    });
    expect_fetched(&format!("url: '{}/obs', poll: 0.05s", server.url), b"new new");
}

#[test]
fn a_server_gets_the_pause_that_it_asks_for_and_the_declared_rate() {
    let server = Server::start(|nth, _| match nth {
        0 => reply(429, "Retry-After: 2\r\n", b""),
        1..5 => reply(404, "", b""),
        _ => reply(200, "", b"data"),
    });
    expect_fetched(&format!("url: '{}/obs', poll: 0.01s, rate: 5/s", server.url), b"data");
    let times: Vec<_> = server.requests().iter().map(|(at, _)| *at).collect();
    assert!(times[1] - times[0] >= Duration::from_secs(2));
    assert!(times[5] - times[0] >= Duration::from_millis(2800));
}

#[test]
fn credentials_go_to_no_other_host_by_a_redirect_or_a_marker() {
    let other = Server::start(|_, _| reply(200, "", b"data"));
    let location = format!("Location: {}/there\r\n", other.url);
    let first = Server::start(move |_, _| reply(302, &location, b""));
    let sandbox = Sandbox::new();
    let input = format!(
        "{{file: obs, url: '{}/obs', marker: '{}/ok', auth: {{header: X-Key, secret: KEY}}}}",
        first.url, other.url
    );
    sandbox.write(
        "w.yaml",
        format!("name: w\ninputs: {{obs: {input}}}\ntasks: {{t: {{needs: obs, run: 'true'}}}}"),
    );
    let mut run = sandbox.command(&["run", "w.yaml"]);
    run.env("KEY", "sesame");
    sandbox.start_command(run).wait().expect_code(0);
    assert!(first.requests()[0].1.contains("x-key: sesame"));
    assert_eq!(other.requests().iter().filter(|(_, head)| !head.contains("sesame")).count(), 2);
}

#[test]
fn requests_go_through_the_proxy_that_the_environment_names() {
    let (server, sandbox) = (Server::start(|_, _| reply(404, "", b"")), Sandbox::new());
    let proxy = Server::start(|_, _| reply(200, "", b"data"));
    let input = format!("{{file: obs, url: '{}/obs', cutoff: 0s}}", server.url);
    sandbox.write(
        "w.yaml",
        format!("name: w\ninputs: {{obs: {input}}}\ntasks: {{t: {{needs: obs, run: 'true'}}}}"),
    );
    let mut run = sandbox.command(&["run", "w.yaml"]);
    run.env("http_proxy", &proxy.url).env_remove("no_proxy").env_remove("NO_PROXY");
    sandbox.start_command(run).wait().expect_code(0);
    assert!(proxy.requests()[0].1.starts_with(&format!("get {}/obs ", server.url)));
    assert!(server.requests().is_empty());
}

#[test]
fn a_mirror_serves_when_the_first_server_does_not() {
    let server =
        Server::start(|_, head| reply(if head.starts_with("get /mirror") { 200 } else { 403 }, "", b"data"));
    expect_fetched(&format!("url: ['{0}/main', '{0}/mirror'], cutoff: 1h", server.url), b"data");
}

#[test]
fn a_marker_on_the_server_is_awaited_before_the_file_is_asked_for() {
    let server = Server::start(|nth, _| reply(if nth < 2 { 404 } else { 200 }, "", b"data"));
    expect_fetched(&format!("url: '{0}/obs', marker: '{{url}}.idx', poll: 0.05s", server.url), b"data");
    let asks_marker = server.requests().into_iter().map(|(_, head)| head.starts_with("get /obs.idx"));
    assert_eq!(asks_marker.collect::<Vec<_>>(), [true, true, true, false]);
}

#[test]
fn a_file_that_the_server_lacks_is_cut_off_with_the_reason() {
    let (server, sandbox) = (Server::start(|_, _| reply(404, "", b"")), Sandbox::new());
    let run = start_cycle(&sandbox, &format!("url: '{}/obs', cutoff: 1h", server.url)).wait().expect_code(1);
    run.expect_output("/obs is not there yet (404)");
    assert!(!sandbox.path("in/obs.bin").exists());
}

#[test]
fn a_file_brought_by_hand_ends_the_polling() {
    let (server, sandbox) = (Server::start(|_, _| reply(404, "", b"")), Sandbox::new());
    let run = start_cycle(&sandbox, &format!("url: '{}/obs', poll: 1h, settle: 0s", server.url));
    expect_held_back(&sandbox, "is not there yet (404)");
    fs::rename(sandbox.write("in/by-hand", "data"), sandbox.path("in/obs.bin")).unwrap();
    run.wait().expect_code(0);
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_server_that_hangs_delays_no_other_input() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let (server, sandbox) = (Server::start(|_, _| reply(200, "", b"data")), Sandbox::new());
    let workflow = format!(
        "name: w
inputs:
  hung: {{each: {{n: 1..20}}, file: 'hung{{n}}', url: 'http://{}/{{n}}'}}
  good: {{file: good, url: '{}/good'}}
tasks:
  never: {{needs: hung, run: 'true'}}
  take: {{needs: good, run: cp good taken}}",
        silent.local_addr().unwrap(),
        server.url
    );
    sandbox.write("w.yaml", workflow);
    let _run = sandbox.start(&["run", "w.yaml", "--state", "state"]);
    wait_until("the good input is taken", || sandbox.read("taken") == "data");
    let status = sandbox.run(&["status", "--state", "state"]);
    assert!(!status.stdout.contains("does not answer"), "it came only after the others had timed out");
}

#[test]
fn a_busy_server_is_given_time_between_the_tries_at_the_cut_off() {
    let server = Server::start(|nth, _| if nth < 3 { reply(503, "", b"") } else { reply(200, "", b"data") });
    expect_fetched(&format!("url: '{}/obs', cutoff: 1h", server.url), b"data");
    let times: Vec<_> = server.requests().iter().map(|(at, _)| *at).collect();
    // The first request may have come before the cut-off was known.
    assert!(times[2] - times[1] >= Duration::from_secs(1));
    assert!(times[3] - times[2] >= Duration::from_secs(2));
}

#[test]
fn a_download_past_the_limit_is_refused() {
    let server = Server::start(|_, _| b"HTTP/1.1 200 X\r\nContent-Length: 200000000000\r\n\r\ndata".to_vec());
    let sandbox = Sandbox::new();
    let _run = start_cycle(&sandbox, &format!("url: '{}/obs'", server.url));
    expect_held_back(&sandbox, "larger than the limit of 128 GiB");
}
