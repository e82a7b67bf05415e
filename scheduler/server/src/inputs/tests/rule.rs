use isotach_workflow::{InputFile, Span, Time};

use super::input;
use crate::inputs::rule::{Arrival, Facts, Observation, Reason, Renamed, Stamp, Verdict};
use crate::inputs::wmo::{Content, Format};

/// One file with the default `settle` of 10 s, on a virtual clock that counts seconds.
struct Story {
    input: InputFile,
    arrival: Arrival,
    cut_off: bool,
    has_writer: bool,
}

impl Story {
    fn of(name: &str) -> Story {
        Story {
            input: input(name, Span::from_secs(10)),
            arrival: Arrival::default(),
            cut_off: false,
            has_writer: false,
        }
    }

    fn observe(&mut self, at: i64, seen: Observation) -> Verdict {
        self.arrival.judge(&self.input, Time::from_secs(at), seen, self.cut_off, || self.has_writer)
    }

    fn see(&mut self, at: i64, facts: Facts) -> Verdict {
        self.observe(at, Observation::File(facts))
    }
}

fn messages(count: u32, age: i64) -> Facts {
    Facts {
        stamp: Stamp { size: u64::from(count) * 100, ..Stamp::default() },
        age: Span::from_secs(age),
        content: Content::Messages(count),
        renamed: Renamed::No,
        marker_age: None,
    }
}

fn arrived(ago: i64) -> Verdict {
    Verdict::Arrived { ago: Span::from_secs(ago) }
}

fn settling(left: i64) -> Verdict {
    Verdict::Settling { left: Span::from_secs(left) }
}

#[test]
fn each_change_starts_the_settling_again_and_arrival_dates_from_the_last() {
    let mut story = Story::of("a.grib");
    assert_eq!(story.see(0, messages(1, 0)), settling(10));
    assert_eq!(story.see(9, messages(2, 1)), settling(9));
    assert_eq!(story.see(17, messages(2, 9)), settling(1));
    assert_eq!(story.see(18, messages(2, 10)), arrived(10));
}

#[test]
fn a_file_that_came_while_nobody_watched_arrives_at_the_first_look() {
    assert_eq!(Story::of("a.grib").see(0, messages(3, 3600)), arrived(3600));
}

#[test]
fn a_writer_that_pauses_with_the_file_open_is_waited_for() {
    let mut story = Story { has_writer: true, ..Story::of("a.grib") };
    assert_eq!(story.see(0, messages(1, 60)), Verdict::Waiting(Reason::BeingWritten));
    story.has_writer = false;
    assert_eq!(story.see(1, messages(1, 61)), arrived(61));
}

#[test]
fn a_rename_spares_the_settling() {
    assert_eq!(Story::of("a.grib").see(0, Facts { renamed: Renamed::Yes, ..messages(1, 0) }), arrived(0));
}

#[test]
fn a_probable_rename_shortens_the_settling_until_the_file_changes() {
    let probably = Facts { renamed: Renamed::Probably, ..messages(1, 0) };
    for (next, verdict) in [(messages(1, 1), arrived(1)), (messages(2, 1), settling(9))] {
        let mut story = Story::of("a.grib");
        assert_eq!(story.see(0, probably), settling(1));
        assert_eq!(story.see(1, next), verdict);
    }
}

#[test]
fn a_file_servers_wrong_clock_neither_hurries_nor_stalls_a_file() {
    let mut behind = Story::of("a.grib");
    behind.observe(0, Observation::Missing);
    assert_eq!(behind.see(1, messages(1, 3600)), settling(9));

    let mut ahead = Story::of("a.grib");
    assert_eq!(ahead.see(0, messages(1, -3600)), settling(10));
    assert_eq!(ahead.see(10, messages(1, -3590)), arrived(10));
}

#[test]
fn nothing_releases_a_file_that_is_not_whole() {
    let vouched_for = Facts { renamed: Renamed::Yes, marker_age: Some(Span::HOUR), ..messages(1, 3600) };
    let format = Format::Bufr;
    for (facts, reason) in [
        (Facts { stamp: Stamp::default(), content: Content::Other, ..vouched_for }, Reason::Empty),
        (Facts { content: Content::Other, ..vouched_for }, Reason::NoMessage(format)),
        (
            Facts { content: Content::CutShort { format, message: 9 }, ..vouched_for },
            Reason::CutShort { format, message: 9 },
        ),
        (
            Facts { content: Content::Damaged { format, message: 9 }, ..vouched_for },
            Reason::Damaged { format, message: 9 },
        ),
    ] {
        for marker in [None, Some("a.done".into())] {
            let mut story = Story::of("a.bufr");
            story.input.marker = marker;
            assert_eq!(story.see(0, facts), Verdict::Waiting(reason.clone()));
        }
    }
}

#[test]
fn a_declared_marker_or_count_replaces_renaming_and_settling() {
    let mut story = Story::of("a.grib");
    (story.input.marker, story.input.messages) = (Some("a.done".into()), Some(3));
    let Verdict::Waiting(reason) = story.see(0, Facts { renamed: Renamed::Yes, ..messages(2, 3600) }) else {
        panic!("released without a sign from the writer")
    };
    assert_eq!(reason.to_string(), "holds 2 of 3 messages and waits for its marker a.done");
    assert_eq!(story.see(5, Facts { marker_age: Some(Span::SECOND), ..messages(2, 3605) }), arrived(1));
    assert_eq!(story.see(6, messages(3, 0)), arrived(0));
}

#[test]
fn the_last_look_lets_a_file_settle_but_not_grow() {
    let mut finished = Story { cut_off: true, ..Story::of("a.grib") };
    assert_eq!(finished.see(0, messages(1, 2)), settling(8));
    assert_eq!(finished.see(8, messages(1, 10)), arrived(10));

    let mut growing = Story { cut_off: true, ..Story::of("a.grib") };
    assert_eq!(growing.see(0, messages(1, 2)), settling(8));
    assert_eq!(growing.see(1, messages(2, 0)), Verdict::Waiting(Reason::BeingWritten));
}

#[test]
fn an_empty_file_counts_only_where_that_is_declared_and_never_as_grib() {
    let verdict = |name, min_size| {
        let mut story = Story::of(name);
        story.input.min_size = min_size;
        story.see(0, Facts { content: Content::Other, ..messages(0, 60) })
    };
    assert_eq!(verdict("flag", None), Verdict::Waiting(Reason::Empty));
    assert_eq!(verdict("flag", Some(0)), arrived(60));
    assert_eq!(verdict("a.grib", Some(0)), Verdict::Waiting(Reason::NoMessage(Format::Grib)));
}
