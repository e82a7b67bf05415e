//! What a user is told about a wrong file.

use crate::support::*;

#[test]
fn an_error_shows_the_place_the_line_the_cause_and_the_fix() {
    let problems = try_load("tasks:\n  a:\n    run: x\n    retrys: 1").unwrap_err();
    let expected = "\
error: `retrys` is not a key of a task or group
 --> /suite/w.yaml:6:5
  |
6 |     retrys: 1
  |     ^^^^^^
  |
  = help: did you mean `retries`?";
    assert_eq!(problems.to_string(), expected);
}

#[test]
fn all_errors_come_in_one_go_even_past_missing_quotes() {
    let tasks =
        ["a: needs: [b, a[-6h]]", "b: runtime: 5", "c: needs: nobody", "d: needs: d", "e: needs: a[-5h]"];
    let problems = try_load(&with_tasks(&tasks)).unwrap_err();
    let lines: Vec<usize> = problems.iter().map(|problem| problem.line_and_column().unwrap().0).collect();
    assert_eq!(lines, [4, 5, 6, 7, 8, 8], "{problems}");
}

#[test]
fn a_mistake_in_a_thousand_instances_is_one_error() {
    assert_error(
        &with_tasks(&["a: each: {n: 0..999/2}", "b: each: {n: 0..999}, needs: a"]),
        &["no `a[n=1]`", "0, 2, 4, ..., 998"],
    );
}

#[test]
fn a_misspelt_key_causes_no_further_errors() {
    assert_error("tasks:\n  a: {run: x, meter: {step: 6}}\n  b: {run: x, needs: a.step >= 1}", &["`meters`"]);
    assert_error("tasks:\n  a: {script: x}", &["did you mean `run`?"]);
}

#[test]
fn unquoted_brackets_show_the_quoted_form() {
    for (written, quoted) in [
        ("needs: [a, a[-6h]]", r#"needs: [a, "a[-6h]"]"#),
        ("needs: [a[-6h, n=1].started, a] # why", r#"needs: ["a[-6h, n=1].started", a] # why"#),
        ("workdir: {cycle:%Y}/out", r#"workdir: "{cycle:%Y}/out""#),
        ("workdir: {cycle:%Y}", r#""{cycle:%Y}""#),
        ("env: {DAY: d{cycle:%d}}", r#"env: {DAY: "d{cycle:%d}"}"#),
        ("setup: [ -d \"$x\" ] || exit", "setup: '[ -d \"$x\" ] || exit'"),
    ] {
        assert_error(
            &format!("tasks:\n  a: {{run: x, each: {{n: [1]}}}}\n  b:\n    run: x\n    {written}\n"),
            &[quoted],
        );
    }
}

#[test]
fn a_loop_is_shown_as_a_path() {
    assert_error(
        &with_tasks(&["a: needs: c", "b: needs: a.started", "c: skip_if: b", "d: needs: c"]),
        &["a -> c -> b -> a"],
    );
    assert_error(&with_tasks(&["a: each: {n: 1..500}, needs: a"]), &["a[n=1] -> a[n=1]"]);
}

#[test]
fn a_loop_across_cycles_warns_unless_there_is_a_way_out() {
    let warnings = |a: &str, b: &str| {
        let tasks = with_tasks(&[&format!("a: needs: '{a}'"), &format!("b: needs: '{b}'"), "c"]);
        try_load(&tasks).unwrap().warnings
    };
    assert_one(&warnings("b[+6h] and c", "a[-6h]"), &["across cycles: a -> b (6h later) -> a"]);
    assert_eq!(warnings("b[+6h]", "a[-12h]").len(), 0);
    assert_eq!(warnings("b[+6h] or c", "a[-6h]").len(), 0);
}

#[test]
fn wrong_conditions_say_why() {
    for (condition, words) in [
        ("a and a or a", "needs parentheses"),
        ("(a and a", "never closed"),
        ("a && a", "as words"),
        ("forcast", "did you mean `forecast`?"),
        ("a.redy", "did you mean `ready`?"),
        ("a.step", "a.step >= 6"),
        ("a.step >= lead", "`t` has no parameter `lead`"),
        ("a[n=1]", "`a` has no parameter `n`"),
        ("a[6h]", "needs a sign"),
        ("a[-5h]", "names no cycle"),
        ("4 of forecast", "has only 3"),
        ("forecast[n=0]", "no `forecast[n=0]`"),
    ] {
        let needing = format!("t: needs: '{condition}'");
        assert_error(
            &with_tasks(&["a: events: [ready], meters: {step: 6}", "forecast: each: {n: 1..3}", &needing]),
            &[words],
        );
    }
}

#[test]
fn wrong_settings_say_why() {
    for (keys, words) in [
        ("run: y", "given twice"),
        ("runtime: 90", "needs a unit"),
        ("runtime: 12:00", "hours or minutes"),
        ("each: {n: [0..6, 6..12]}", "value 6 twice"),
        ("each: {n: 6..0}", "runs backwards"),
        ("hours: [24]", "from 0 to 23"),
        ("events: [failed]", "a state"),
        ("deadline: {first: 1h, last: 2h}", "need an `each`"),
        ("each: {x: 1..2, y: 1..2}, deadline: {first: 1h, last: 2h}", "over: y"),
        ("workdir: '{step}'", "no parameter `step`"),
        ("nodes: 4", "resources: {nodes"),
        ("limit: tape", "no limit called"),
        ("fallback: {run: y}", "its own `runtime`"),
        ("fallback: {runtime: 1m}", "its own `run`"),
        ("fallback: ./short", "fallback: {run"),
        ("fallback: {run: y, runtime: 1m, deadline: 1h}", "not a key of a fallback"),
        ("fallback: {run: y, runtime: 1m, needs: nothing}", "no task, group or input"),
        ("fallback: {run: y, runtime: 1m, needs: t}", "form a loop"),
        ("meters: {step: 6}, fallback: {run: y, runtime: 1m, meters: {step: 9}}", "ends at 6"),
        ("meters: {step: 6}, fallback: {run: y, runtime: 1m, meters: {steps: 3}}", "no meter `steps`"),
        ("setup: !include x", "as a tag"),
    ] {
        assert_error(&with_tasks(&[&format!("t: {keys}")]), &[words]);
    }
}

#[test]
fn inputs_and_tasks_share_one_set_of_names() {
    assert_error("inputs: {a: {file: f}}\ntasks: {a: {run: x}}", &["used twice", "w.yaml:3:10"]);
}

#[test]
fn a_deadline_that_cannot_be_met_warns_with_its_critical_path() {
    let workflow = |deadline: &str| {
        let post = format!(
            "post: each: {{step: [24, 48]}}, needs: fc.step >= step, runtime: 5m, deadline: {deadline}"
        );
        let tasks = with_tasks(&["fc: needs: obs, runtime: 1h, meters: {step: 48}", &post]);
        try_load(&format!("inputs: {{obs: {{file: f, expected: 1h}}}}\n{tasks}")).unwrap()
    };
    assert!(workflow("{first: 1h35m, last: 2h5m}").warnings.is_empty());
    let path = "obs at 1h -> fc.step >= 24 at 1h30m -> post[step=24] at 1h35m";
    assert_one(&workflow("{first: 1h30m, last: 2h5m}").warnings, &["warning", "5m late", path]);
}

#[test]
fn a_threshold_beyond_a_meter_s_end_warns() {
    let loaded = try_load(&with_tasks(&[
        "fc: meters: {step: 24}",
        "post: each: {step: 0..48}, needs: fc.step >= step",
    ]));
    assert_one(&loaded.unwrap().warnings, &["waits for 25", "ends at 24"]);
}

#[test]
fn no_cut_or_slip_in_a_file_panics() {
    let page = include_str!("../../../docs/workflow-file.md");
    for example in page.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next()) {
        for (at, slip) in
            (0..example.len()).zip(["é", "[", "{", "'", "-", ":", "\n", "", "}", "0", "\t"].iter().cycle())
        {
            for text in [example[..at].to_owned(), [&example[..at], slip, &example[at + 1..]].concat()] {
                if let Err(problems) = isotach_workflow::Workflow::parse("w.yaml".as_ref(), &text) {
                    assert!(problems.to_string().contains("w.yaml:"), "{problems}");
                }
            }
        }
    }
}

#[test]
fn what_is_written_as_for_another_tool_warns() {
    let task = |keys: &str| try_load(&format!("tasks:\n  a: {{{keys}}}")).unwrap().warnings;
    let input = |file: &str| {
        try_load(&format!("inputs: {{obs: {{file: '{file}'}}}}\ntasks: {{a: {{run: x, needs: obs}}}}"))
            .unwrap()
            .warnings
    };
    assert_one(&task("each: {n: 1..4}, run: './model {n}'"), &["not filled in", "`$n`"]);
    assert_one(&task("each: {n: 1..4}, shell: login, run: './model {n:02} $name'"), &["`$n`"]);
    assert_one(&task("run: 'ls {cycle:%Y}'"), &["$ISOTACH_YMDH"]);
    assert_one(&task("each: {n: 1-4}, run: x"), &["a range is 1..4"]);
    assert_one(&task("workdir: ~/work, run: x"), &["no shell"]);
    assert_one(&input("$HOME/obs"), &["no shell"]);
    assert_one(&input("obs/%Y%m%d%H.txt"), &["between braces"]);
    for sound in [
        task("each: {n: 1..4}, run: 'echo ${n} {m} {1..3}'"),
        task("each: {n: 1..4}, run: 'jq \"{n: .x}\" f # was {n}'"),
        task("run: 'sed s/{cycle}/$ISOTACH_CYCLE/'"),
        task("each: {n: 1..4}, run: 'sed s/{n}/$n/'"),
        task("each: {n: 1..4}, shell: python3, run: 'print(f\"{n}\")'"),
        task("each: {hours: [0-6], month: 2027-01}, run: x"),
        input("obs/{cycle:%Y%m%d}/a%20b_{cycle:%H}"),
    ] {
        assert!(sound.is_empty(), "{sound}");
    }
}
