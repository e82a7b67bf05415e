//! Input files as they really come: slowly, cut short, or not at all.

use std::fs::{self, File};
use std::io::Write;

use crate::cluster::Cluster;
use crate::support::{Background, Sandbox, wait_until};

const MESSAGE_LENGTH: usize = 1000;

pub fn bufr(messages: usize) -> Vec<u8> {
    let length = (MESSAGE_LENGTH as u16).to_be_bytes();
    [&b"BUFR\0"[..], &length, &[4], &[0; MESSAGE_LENGTH - 12], b"7777"].concat().repeat(messages)
}

/// Runs a cycle whose one task copies its input, `in/obs.bin`, to `taken`.
pub fn start_cycle(sandbox: &Sandbox, input_keys: &str) -> Background {
    let workflow = format!(
        "name: arrival
inputs:
  obs: {{file: in/obs.bin, {input_keys}}}
tasks:
  take:
    needs: obs
    run: |
      if [ -z $ISOTACH_MISSING_INPUTS ]; then cp in/obs.bin taken
      else echo missing: $ISOTACH_MISSING_INPUTS > taken; fi
"
    );
    sandbox.write("arrival.yaml", workflow);
    sandbox.start(&["run", "arrival.yaml", "--cycle", "2026010100", "--state", "state"])
}

#[track_caller]
pub fn expect_held_back(sandbox: &Sandbox, reason: &str) {
    wait_until(&format!("the status says `{reason}`"), || {
        let mut status = sandbox.command(&["status"]);
        status.env("ISOTACH_STATE", sandbox.path("state"));
        sandbox.start_command(status).wait().stdout.contains(reason)
    });
    assert!(!sandbox.path("taken").exists());
}

#[test]
fn a_file_written_slowly_releases_its_task_only_after_the_last_byte() {
    let sandbox = Sandbox::new();
    let mut writer = File::create(sandbox.write("in/obs.bin", "")).unwrap();
    let run = start_cycle(&sandbox, "settle: 1s");
    expect_held_back(&sandbox, "is empty");

    let bytes = bufr(2);
    let mut written = 0;
    for (up_to, reason) in [
        (2, "cut short inside BUFR message 1"),
        (MESSAGE_LENGTH, "is still being written"),
        (bytes.len() - 1, "cut short inside BUFR message 2"),
    ] {
        writer.write_all(&bytes[written..up_to]).unwrap();
        written = up_to;
        expect_held_back(&sandbox, reason);
    }
    writer.write_all(&bytes[written..]).unwrap();
    drop(writer);

    run.wait().expect_code(0);
    assert_eq!(fs::read(sandbox.path("taken")).unwrap(), bytes);
}

#[test]
fn a_file_cut_short_waits_until_a_whole_one_is_renamed_over_it() {
    let sandbox = Sandbox::new();
    let path = sandbox.write("in/obs.bin", &bufr(3)[..2500]);
    let run = start_cycle(&sandbox, "settle: 1h");
    expect_held_back(&sandbox, "cut short inside BUFR message 3");

    fs::rename(sandbox.write("in/obs.part", bufr(3)), path).unwrap();
    run.wait().expect_code(0);
    assert_eq!(fs::read(sandbox.path("taken")).unwrap(), bufr(3));
}

#[test]
fn a_past_cycle_lets_the_file_that_is_there_settle() {
    let sandbox = Sandbox::new();
    sandbox.write("in/obs.bin", bufr(1));
    start_cycle(&sandbox, "settle: 1s, cutoff: 1h").wait().expect_code(0);
    assert_eq!(fs::read(sandbox.path("taken")).unwrap(), bufr(1));
}

#[test]
fn a_file_cut_short_at_the_cut_off_fails_the_cycle_and_says_why() {
    let sandbox = Sandbox::new();
    sandbox.write("in/obs.bin", &bufr(1)[..500]);
    let run = start_cycle(&sandbox, "cutoff: 1h").wait().expect_code(1);
    run.expect_output("cut short inside BUFR message 1");
    assert!(!sandbox.path("taken").exists());
}

#[test]
fn a_task_that_proceeds_without_its_input_is_told_so() {
    let sandbox = Sandbox::new();
    start_cycle(&sandbox, "cutoff: 1h, on_cutoff: proceed").wait().expect_code(0);
    assert_eq!(sandbox.read("taken"), "missing: obs\n");
}

#[test]
fn a_file_that_is_rewritten_after_it_arrived_is_shown_and_reruns_nothing() {
    let mut cluster = Cluster::new();
    let file = cluster.sandbox.write("flows/obs", "first");
    let body = "inputs: {obs: {file: obs, settle: 0s}}\ntasks: {t: {needs: obs, run: echo ran >> runs}}";
    cluster.schedule_one_cycle(0, &body.replace("file: obs", &format!("file: '{}'", file.display())));
    cluster.serve(&["flows", "--cores", "1"]);
    cluster.wait_for_log("is done");
    fs::write(file, "corrected").unwrap();
    cluster.wait_for_log("was found rewritten");
    cluster.run(&["inputs"]).expect_stdout("was found rewritten");
    assert_eq!(cluster.sandbox.read("runs"), "ran\n");
}

#[test]
fn an_input_that_an_operator_has_satisfied_is_not_shown_as_data_that_came() {
    let mut cluster = Cluster::new();
    cluster
        .schedule_one_cycle(0, "inputs: {obs: {file: obs, expected: 1h}}\ntasks: {t: {needs: obs, run: x}}");
    cluster.serve(&["flows"]);
    cluster.wait_for_log("opened");
    cluster.run(&["satisfy", "flow", "obs", "--yes"]).expect_code(0);
    let shown = cluster.json(&["inputs"]);
    assert_eq!([&shown["inputs"][0]["state"], &shown["inputs"][0]["means"]], ["arrived", "operator"]);
    assert!(shown["inputs"][0]["delay_s"].is_null(), "{shown}");
    assert_eq!(shown["histories"][0]["arrivals"][0]["outcome"], "arrived", "{shown}");
    assert!(shown["histories"][0]["median_delay_s"].is_null());
}

#[test]
fn a_rewritten_member_of_a_set_or_alternative_is_shown_too() {
    let mut cluster = Cluster::new();
    let [member, spare] = ["in/a.h5", "in/spare"].map(|name| cluster.sandbox.write(name, "first"));
    let folder = member.parent().unwrap().display();
    let body = format!(
        "inputs:
  radar: {{files: '{folder}/*.h5', at_least: 1, settle: 0s}}
  lbc: {{file: '{folder}/lbc', cutoff: 1s, else: [{{file: '{folder}/spare', settle: 0s}}]}}
tasks: {{t: {{needs: [radar, lbc], run: echo ran >> runs}}}}"
    );
    cluster.schedule_one_cycle(0, &body);
    cluster.serve(&["flows", "--cores", "1"]);
    wait_until("the task has run", || cluster.sandbox.path("runs").exists());
    for (file, name) in [(&member, "a.h5"), (&spare, "spare")] {
        let mut writer = File::options().append(true).open(file).unwrap();
        wait_until(&format!("{name} is shown as rewritten"), || {
            writer.write_all(b"more").unwrap();
            cluster.log().contains(&format!("{name} was found rewritten"))
        });
    }
}
