//! WIS2, against a real mosquitto over TLS and a real nginx as its caches.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::servers::{Server, answers, expect_shown, grib, isotach, publish_file, shell};
use crate::support::{Background, Sandbox, wait_until};

const RUN: [&str; 6] = ["run", "w.yaml", "--cycle", "2026010100", "--state", "state"];

struct Network {
    broker: Server,
    cache: Server,
    sandbox: Sandbox,
}

impl Network {
    /// With a workflow whose task adds the steps that it is given to `taken`.
    fn new(keys: &str) -> Network {
        let sandbox = Sandbox::new();
        let (broker, cache) = (Server::mosquitto(&sandbox), Server::nginx(&sandbox));
        let workflow = format!(
            "name: w
cycles: {{every: 1h, start: 2026010100, end: 2026010100}}
inputs:
  obs:
    {keys}
    poll: 0.2s
    wis2:
      broker: mqtts://127.0.0.1:{}
      topic: cache/a/wis2/+/data/#
      hosts: 127.0.0.1:{}
      window: [-3h, 3h]
tasks:
  take:
    needs: obs
    run: grib_get -p step ${{ISOTACH_INPUT_OBS_FILES-$ISOTACH_INPUT_OBS}} | sort -n | xargs >> taken",
            broker.secure, cache.plain
        );
        sandbox.write("w.yaml", workflow);
        Network { broker, cache, sandbox }
    }

    fn start(&self, args: &[&str]) -> Background {
        let scheduler = isotach(&self.sandbox, args);
        expect_shown(&self.sandbox, "has announced nothing");
        scheduler
    }

    /// Puts the GRIB message of `step` on the cache at `path`, and returns its notification.
    fn offer(&self, id: &str, path: &str, step: u32) -> Value {
        let data = grib(&self.sandbox, step);
        publish_file(&self.sandbox, path, &data);
        let checksum = shell(&self.sandbox, "openssl dgst -sha512 -binary made.grib2 | base64 -w0");
        let href = format!("http://127.0.0.1:{}/{path}", self.cache.plain);
        json!({
            "properties": {
                "data_id": id,
                "datetime": "2025-12-31T23:00:00Z",
                "pubtime": "2026-01-01T00:05:00.123456Z",
                "integrity": {"method": "sha512", "value": checksum},
            },
            "links": [{"rel": "canonical", "href": href, "length": data.len()}],
        })
    }

    fn announce(&self, message: impl ToString) {
        self.sandbox.write("message", message.to_string());
        let port = self.broker.plain;
        shell(
            &self.sandbox,
            &format!("mosquitto_pub -h 127.0.0.1 -p {port} -q 1 -t cache/a/wis2/xx/data/core -f message"),
        );
    }

    fn files(&self) -> usize {
        fs::read_dir(self.sandbox.path("in")).map_or(0, Iterator::count)
    }
}

/// The notification as a later one, with another `rel`.
fn later(mut message: Value, rel: &str) -> Value {
    message["properties"]["pubtime"] = json!("2026-01-01T00:10:00Z");
    message["links"][0]["rel"] = json!(rel);
    message
}

#[test]
fn each_piece_of_data_is_taken_once_in_its_newest_version() {
    let network = Network::new("files: in/*.grib2\n    at_least: 3");
    let run = network.start(&RUN);
    let (first, withdrawn) = (network.offer("../../a", "one/a", 1), network.offer("b", "one/b", 2));
    network.announce(&first);
    network.announce(&withdrawn);
    expect_shown(&network.sandbox, "has 2 of 3 files");

    let mut of_another_cycle = network.offer("c", "one/c", 3);
    of_another_cycle["properties"]["datetime"] = json!("2026-01-01T03:00:00Z");
    network.announce(of_another_cycle);
    network.announce(network.offer("../../a", "two/a", 1));
    network.announce("{not json");
    network.announce(" ".repeat(1 << 20));
    network.announce(later(withdrawn.clone(), "deletion"));
    network.announce(later(network.offer("../../a", "one/a2", 4), "update"));
    network.announce(first);
    network.announce(withdrawn);
    expect_shown(&network.sandbox, "has 1 of 3 files");
    wait_until("the update is fetched", || answers(&network.sandbox, "200 /one/a2") == 1);

    let mut inline = network.offer("d", "one/d", 5);
    let packed = shell(&network.sandbox, "gzip < made.grib2 | base64 -w0");
    inline["properties"]["content"] = json!({"encoding": "gzip", "value": packed});
    network.announce(inline);
    let mut in_hex = network.offer("e", "one/e", 6);
    let checksum = shell(&network.sandbox, "openssl dgst -sha3-256 -r made.grib2 | cut -d' ' -f1");
    in_hex["properties"]["integrity"] = json!({"method": "sha3-256", "value": checksum});
    network.announce(in_hex);

    run.wait().expect_code(0);
    assert_eq!(network.sandbox.read("taken"), "4 5 6\n");
    assert_eq!((network.sandbox.read("access.log").lines().count(), network.files()), (4, 3));
}

#[test]
fn a_wrong_checksum_or_a_host_that_is_not_allowed_gives_a_status_until_a_good_cache_answers() {
    let network = Network::new("file: in/obs.grib2");
    let run = network.start(&RUN);
    let mut elsewhere = network.offer("a", "elsewhere", 1);
    elsewhere["links"][0]["href"] = json!(format!("https://127.0.0.1:{}/elsewhere", network.cache.secure));
    network.announce(elsewhere);
    expect_shown(&network.sandbox, "which is not among the `hosts`");
    let corrupt = network.offer("a", "corrupt", 1);
    publish_file(&network.sandbox, "corrupt", &grib(&network.sandbox, 2));
    network.announce(corrupt);
    expect_shown(&network.sandbox, "does not have the checksum that was announced");
    assert!(!network.sandbox.path("in/obs.grib2").exists());

    network.announce(network.offer("a", "good", 1));
    run.wait().expect_code(0);
    assert_eq!(network.sandbox.read("taken"), "1\n");
    assert_eq!(answers(&network.sandbox, "200 /elsewhere"), 0);
}

#[test]
fn nothing_is_lost_across_restarts_of_the_broker_and_of_the_scheduler() {
    let mut network = Network::new("files: in/*.grib2\n    at_least: 3");
    let run = network.start(&RUN);
    network.announce(network.offer("fetched", "a", 1));
    let late = network.offer("acknowledged", "b", 2);
    fs::rename(network.sandbox.path("www/b"), network.sandbox.path("b")).unwrap();
    network.announce(late);
    expect_shown(&network.sandbox, "/b is not there yet");
    expect_shown(&network.sandbox, "has 1 of 3 files");

    network.broker.stop(Signal::TERM);
    expect_shown(&network.sandbox, "cannot be heard");
    network.broker.start(&network.sandbox);
    wait_until("it has reconnected", || network.broker.log().contains("as isotach"));
    drop(run);
    network.announce(network.offer("unheard", "c", 3));
    fs::rename(network.sandbox.path("b"), network.sandbox.path("www/b")).unwrap();

    isotach(&network.sandbox, &RUN).wait().expect_code(0);
    assert_eq!(network.sandbox.read("taken"), "1 2 3\n");
    assert_eq!(answers(&network.sandbox, "200 /a"), 1);
}

#[test]
fn an_update_after_the_cycle_has_run_is_shown_and_changes_nothing() {
    let network = Network::new("file: in/obs.grib2");
    let scheduler = network.start(&["serve", ".", "--cores", "1"]);
    network.announce(network.offer("a", "a", 1));
    wait_until("the cycle is done", || scheduler.output().contains("is done"));
    network.announce(later(network.offer("a", "a2", 2), "update"));
    expect_shown(&network.sandbox, "corrected since: a was updated");
    assert_eq!(network.sandbox.read("taken"), "1\n");
    assert_eq!(answers(&network.sandbox, "200 /a2"), 0);
}
