//! Sets of files, alternatives and probes.

use std::fs;

use crate::arrival::{bufr, expect_held_back};
use crate::support::{Background, Sandbox};

/// Runs a past cycle whose task writes to `taken` what it is told of its input, without folders.
fn start_cycle(sandbox: &Sandbox, input: &str) -> Background {
    let workflow = format!(
        r#"name: w
inputs:
  obs: {input}
tasks:
  take:
    needs: obs
    retries: 1
    run: |
      told=$(echo ${{ISOTACH_INPUT_OBS_FILES-$ISOTACH_INPUT_OBS}} / $ISOTACH_INPUT_OBS_MISSING)
      echo "${{told//$ISOTACH_WORKFLOW_DIR\//}}" >> taken
      [ ! -e second-try.sh -o $ISOTACH_TRY = 2 ] || {{ sh second-try.sh; exit 1; }}
"#
    );
    sandbox.write("w.yaml", workflow);
    sandbox.start(&["run", "w.yaml", "--cycle", "2026010100", "--state", "state"])
}

fn with_files(names: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    names.iter().for_each(|name| drop(sandbox.write(name, bufr(1))));
    sandbox
}

#[track_caller]
fn expect_taken(sandbox: &Sandbox, run: Background, told: &str, is_degraded: bool) {
    run.wait().expect_code(0);
    assert_eq!(sandbox.read("taken").trim_end(), told);
    let status = sandbox.run(&["status", "--state", "state", "--json"]).json();
    assert_eq!(status["cycles"][0]["degraded"], is_degraded);
    assert_eq!(sandbox.run(&["status", "--state", "state"]).stdout.contains("  degraded "), is_degraded);
}

#[test]
fn one_old_file_out_of_two_does_not_release_a_set() {
    let sandbox = with_files(&["a"]);
    let run = start_cycle(&sandbox, "{files: [a, b], messages: 1}");
    expect_held_back(&sandbox, "has 1 of 2 files");
    sandbox.write("b", bufr(1));
    expect_taken(&sandbox, run, "a b /", false);
}

#[test]
fn a_set_that_has_enough_holds_all_that_is_whole() {
    let sandbox = with_files(&["in/a", "in/b", "in/c", "in/.hidden", "in/d.part", "in/folder/e"]);
    sandbox.write("in/short", &bufr(1)[..500]);
    let run = start_cycle(&sandbox, "{files: 'in/*', at_least: 2, messages: 1}");
    expect_taken(&sandbox, run, "in/a in/b in/c / in/short", false);
}

#[test]
fn a_glob_is_complete_when_its_marker_comes() {
    let sandbox = with_files(&["in/x/a", "in/y/a"]);
    let run = start_cycle(&sandbox, "{files: 'in/*/a', marker: done, poll: 0.05s}");
    expect_held_back(&sandbox, "waits for its marker");
    sandbox.write("in/z/a", bufr(1));
    sandbox.write("done", "");
    expect_taken(&sandbox, run, "in/x/a in/y/a in/z/a /", false);
}

#[test]
fn files_renamed_into_a_globs_folder_need_not_settle() {
    let sandbox = with_files(&["a", "b"]);
    sandbox.write("in/empty", "");
    let run = start_cycle(&sandbox, "{files: 'in/*', at_least: 2, settle: 1h}");
    expect_held_back(&sandbox, "is empty");
    for name in ["a", "b"] {
        fs::rename(sandbox.path(name), sandbox.path("in").join(name)).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(30));
    }
    fs::remove_file(sandbox.path("in/empty")).unwrap();
    expect_taken(&sandbox, run, "in/a in/b /", false);
}

#[test]
fn a_list_too_long_for_one_variable_comes_in_several() {
    let sandbox = Sandbox::new();
    (0..700).for_each(|nth| drop(sandbox.write(&format!("in/{nth:0200}"), bufr(1))));
    let run = "echo ${ISOTACH_INPUT_OBS_FILES-} $ISOTACH_INPUT_OBS_FILES_01 $ISOTACH_INPUT_OBS_FILES_02 | wc -w > taken";
    let input = "{files: 'in/*', at_least: 1, messages: 1}";
    sandbox.write(
        "w.yaml",
        format!("name: w\ninputs: {{obs: {input}}}\ntasks: {{t: {{needs: obs, run: '{run}'}}}}"),
    );
    sandbox.run(&["run", "w.yaml"]).expect_code(0);
    assert_eq!(sandbox.read("taken"), "700\n");
}

#[test]
fn fewer_files_do_at_the_cut_off_and_a_retry_is_told_the_same() {
    let sandbox = with_files(&["a", "spare"]);
    sandbox.write("second-try.sh", "mv spare b");
    let run = start_cycle(&sandbox, "{files: [a, b], at_cutoff: 1, cutoff: 1h, messages: 1}");
    expect_taken(&sandbox, run, "a / b\na / b", true);
}

#[test]
fn too_few_files_at_the_cut_off_fail_the_cycle_or_are_passed_on() {
    let set = "files: [a, b], min_size: 1.5K, cutoff: 1h, settle: 0s";
    let sandbox = with_files(&["b"]);
    sandbox.write("a", bufr(2));
    let run = start_cycle(&sandbox, &format!("{{{set}}}")).wait().expect_code(1);
    run.expect_output("b is too small: it has 1000 of at least 1536 bytes");

    fs::remove_dir_all(sandbox.path("state")).unwrap();
    expect_taken(&sandbox, start_cycle(&sandbox, &format!("{{{set}, on_cutoff: proceed}}")), "a / b", true);
}

#[test]
fn a_past_cycle_takes_the_best_alternative_and_not_the_quickest() {
    let input =
        "{file: own, cutoff: 2h, else: [{file: slow, settle: 1s, after: 1h}, {file: quick, messages: 1}]}";
    let sandbox = with_files(&["slow", "quick"]);
    expect_taken(&sandbox, start_cycle(&sandbox, input), "slow /", true);
}

#[test]
fn an_input_is_still_awaited_beside_its_alternative() {
    let sandbox = Sandbox::new();
    let run = start_cycle(&sandbox, "{file: own, messages: 1, else: {file: spare, after: 1h}}");
    expect_held_back(&sandbox, "own does not exist");
    sandbox.write("own", bufr(1));
    expect_taken(&sandbox, run, "own /", false);
}

#[test]
fn the_choice_of_an_alternative_outlives_a_restart() {
    let input = "{file: own, messages: 1, cutoff: 1h, else: {file: '{cycle-6h:%H}', messages: 1}}";
    let sandbox = with_files(&["18"]);
    sandbox.write("second-try.sh", "cp 18 own; while [ ! -e go ]; do sleep 0.05; done");
    let first = start_cycle(&sandbox, input);
    crate::support::wait_until("the first try runs", || sandbox.path("own").exists());
    drop(first);
    sandbox.write("go", "");
    expect_taken(&sandbox, start_cycle(&sandbox, input), "18 /\n18 /", true);
}

#[test]
fn a_probe_is_run_until_it_succeeds_and_its_last_line_is_the_reason() {
    let sandbox = Sandbox::new();
    let probe = "test -e ready || { echo hello; echo no tape for $ISOTACH_YMDH; exit 1; }; echo data > got";
    let run = start_cycle(&sandbox, &format!("{{probe: '{probe}', poll: 0.05s, file: got, settle: 1h}}"));
    expect_held_back(&sandbox, "its probe says: no tape for 2026010100");
    sandbox.write("ready", "");
    expect_taken(&sandbox, run, "got /", false);
}

#[test]
fn a_probe_that_hangs_is_stopped() {
    let sandbox = Sandbox::new();
    let run = start_cycle(&sandbox, "{probe: sleep 600, time_limit: 0.2s, cutoff: 1h}").wait().expect_code(1);
    run.expect_output("its probe was stopped after");
}

#[test]
fn a_source_that_cannot_work_is_refused_with_the_reason() {
    let wis2 = "broker: 'mqtts://b', topic: t";
    for (input, reason) in [
        ("{url: 'http://h/a'}", "has no `file`"),
        ("{file: a, url: 'ftp://h/a'}", "must begin with https://"),
        ("{file: a, url: 'https://me:pass@h/a'}", "cannot hold a password"),
        ("{file: a, url: 'https://h/a', rate: 120}", "like 120/m"),
        ("{file: a, url: 'https://h/a', probe: x}", "cannot stand together"),
        ("{files: 'a/*'}", "nothing says when all"),
        ("{files: [a, b], at_least: 3}", "1 to 2"),
        ("{file: a, at_least: 3}", "does nothing without `files`"),
        ("{file: a, else: {file: b}}", "would never be tried"),
        (&format!("{{file: a, wis2: {{{wis2}}}}}"), "has no `hosts`"),
        (&format!("{{files: '*/a', at_least: 1, wis2: {{{wis2}, hosts: h}}}}"), "one `*` in its last part"),
    ] {
        start_cycle(&Sandbox::new(), input).wait().expect_code(2).expect_stderr(reason);
    }
}
