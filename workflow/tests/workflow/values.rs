//! Times, durations, schedules and amounts.

use isotach_workflow::{Schedule, Span, Time, Workflow, parse_memory_mib};

use crate::support::*;

fn schedule(cycles: &str) -> Schedule {
    let text = format!("name: w\ncycles: {cycles}\ntasks: {{a: {{run: x}}}}");
    Workflow::parse("w.yaml".as_ref(), &text).unwrap().workflow.cycles.unwrap()
}

#[test]
fn a_time_can_be_spelt_in_the_usual_ways() {
    for text in [
        "20270101T06Z",
        "2027010106",
        "202701010600",
        "2027-01-01 06:00",
        "20270101T0600Z",
        "2027-01-01T07:00+01:00",
    ] {
        assert_eq!(at(text).to_string(), "2027-01-01T06:00:00Z", "{text}");
    }
    for text in ["2027023006", "01/02/2027", "202701016", "2027-1-1", ""] {
        assert!(text.parse::<Time>().is_err(), "{text}");
    }
    assert_eq!(
        [at("2027010106").compact(), at("20270101060005").compact()],
        ["20270101T0600Z", "20270101T060005Z"]
    );
}

#[test]
fn a_duration_can_be_spelt_in_the_usual_ways() {
    for text in ["1h30m", "90m", "5400s", "1.5h", "1h 30m", "1H30M", "PT1H30M", "01:30:00", "90 min"] {
        assert_eq!(span(text).to_string(), "1h30m", "{text}");
    }
    assert_eq!(
        ["P1D", "-6h", "250ms", "0s", "7d"].map(|text| span(text).to_string()),
        ["24h", "-6h", "0.25s", "0s", "7d"]
    );
    assert!(["90", "12:00", "P1M", "soon", "999999d"].iter().all(|text| text.parse::<Span>().is_err()));
}

#[test]
fn a_negative_duration_rounds_to_its_nearest_second() {
    let rounded = ["-6h", "-1.4s", "-0.6s", "1.5s"].map(|text| span(text).nearest_second().to_string());
    assert_eq!(rounded, ["-6h", "-1s", "-1s", "2s"]);
}

#[test]
fn memory_is_in_powers_of_1024_and_needs_a_unit() {
    assert_eq!(["512M", "4GB", "1.5 GiB"].map(|text| parse_memory_mib(text).unwrap()), [512, 4096, 1536]);
    assert!(["4", "-1G", "4 cows", "99999T"].iter().all(|text| parse_memory_mib(text).is_err()));
}

#[test]
fn nodes_are_whole_unless_cores_are_given() {
    let graph = graph(&[
        "a",
        "b: resources: {nodes: 4}",
        "c: resources: {cores: 2, memory: 4G}",
        "d: resources: {nodes: 2, cores: 8, gpus: 1}",
    ]);
    let requests: Vec<String> = graph.templates.iter().map(|template| template.request.to_string()).collect();
    assert_eq!(requests, ["1 core", "4 nodes", "2 cores, 4 GiB", "8 cores, 1 GPU on each of 2 nodes"]);
}

#[test]
fn backoff_is_fixed_listed_or_growing() {
    let graph = graph(&["a", "b: backoff: 1m", "c: backoff: [1s, 5s]", "d: backoff: {first: 10s, max: 1m}"]);
    let pauses: Vec<_> =
        graph.templates.iter().map(|t| [1, 2, 9999].map(|n| t.backoff(n).millis() / 1000)).collect();
    assert_eq!(pauses, [[0, 0, 0], [60, 60, 60], [1, 5, 5], [10, 20, 60]]);
}

#[test]
fn every_counts_from_the_start_and_stops_at_the_end() {
    let schedule = schedule("{every: 5h, start: 2027010101, end: 2027010111}");
    assert_eq!(schedule.after(Time::EPOCH), Some(at("2027010101")));
    assert_eq!(schedule.after(at("2027010106")), Some(at("2027010111")));
    assert_eq!(schedule.after(at("2027010111")), None);
    assert_eq!(schedule.at_or_before(at("2030010100")), Some(at("2027010111")));
    assert_eq!(schedule.at_or_before(at("2027010100")), None);
}

#[test]
fn cron_has_crontab_s_meaning() {
    let after = |line: &str, t| schedule(&format!("{{cron: '{line}'}}")).after(at(t)).unwrap().compact();
    assert_eq!(after("0 0/6 * * *", "20270101055959"), "20270101T0600Z");
    assert_eq!(after("0 0 * * 1", "2027010100"), "20270104T0000Z");
    assert_eq!(after("0 0 15 * 1", "2027010100"), "20270104T0000Z");
    assert_eq!(after("0 0 */2 * 1", "2027010100"), "20270111T0000Z");
    assert_eq!(after("0 0 31 * *", "2027013100"), "20270331T0000Z");
    let late_start = schedule("{cron: '0 0,12 * * *', start: 2027010103}");
    assert_eq!(late_start.start(), Some(at("2027010112")));
    assert!(!late_start.contains(at("2027010100")) && !late_start.contains(at("20270101120001")));
}

#[test]
fn an_offset_must_name_a_cycle_on_every_day() {
    let load = |offset| {
        let text =
            format!("name: w\ncycles: {{cron: 0 0 * * 1-5}}\ntasks: {{a: {{run: x, needs: 'a[{offset}]'}}}}");
        Workflow::parse("w.yaml".as_ref(), &text)
    };
    assert_one(&load("-24h").unwrap_err(), &["names no cycle", "[<=-24h]"]);
    assert!(load("<=-24h").is_ok());
}
