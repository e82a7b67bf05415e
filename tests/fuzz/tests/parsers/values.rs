use isotach_fuzz::fuzz_text;
use isotach_workflow::{Span, Time, parse_memory_mib};

#[test]
fn fuzzed_times_read_back_as_they_are_written() {
    let samples =
        ["2027-01-01T06:00:00Z", "20270101T06Z", "2027010106", "2027-12-31 23:59:59.5+01:00", "202701010630"];
    fuzz_text(&samples, &["T", "Z", "-", ":", "+", ".", "24", "60", "[UTC]"], |text| {
        if let Ok(time) = text.parse::<Time>() {
            assert_eq!(time.to_string().parse::<Time>().ok(), Some(time));
            assert!(!time.compact().is_empty());
        }
    });
}

#[test]
fn fuzzed_durations_read_back_as_they_are_written() {
    let samples =
        ["90s", "1h30m", "PT1H30M", "01:30:00", "2d 12h", "P1DT6H", "1.5h", "250ms", "1-12:00:00", "-6h"];
    fuzz_text(&samples, &["d", "w", "h", "m", "s", "ms", "P", "T", ":", ".", "-", " "], |text| {
        if let Ok(span) = text.parse::<Span>() {
            assert_eq!(span.to_string().parse::<Span>().ok(), Some(span));
        }
    });
}

#[test]
fn fuzzed_amounts_of_memory() {
    fuzz_text(&["512M", "4GB", "1.5 TiB"], &["K", "G", "iB", ".", "e", "inf"], |text| {
        drop(parse_memory_mib(text))
    });
}
