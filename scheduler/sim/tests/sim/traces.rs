//! Reading and cleaning SWF.

use std::io::Write;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use isotach_sim::{Dropped, Trace};

/// Each job is its number, submit time, run time, allocated size, requested size and estimate.
fn swf(jobs: &[[i64; 6]]) -> String {
    let line = |[number, submit, run, allocated, requested, estimate]: &[i64; 6]| {
        format!(
            "{number} {submit} -1 {run} {allocated} 1.5 -1 {requested} {estimate} -1 0 3 -1 -1 -1 -1 -1 -1\n"
        )
    };
    jobs.iter().map(line).collect()
}

fn read(text: impl AsRef<[u8]>) -> Result<Trace, String> {
    Trace::read(Path::new("log.swf"), text.as_ref()).map_err(|error| error.to_string())
}

fn numbers(trace: &Trace, nodes: u32, saturated: bool) -> Vec<u64> {
    trace.clean(nodes, saturated).jobs.iter().map(|job| job.number).collect()
}

#[test]
fn cleaning_drops_what_cannot_run_and_cuts_overruns() {
    let jobs = [
        [1, 0, 90, 4, 2, 60],
        [2, 0, 10, 3, -1, 60],
        [3, 0, 10, -1, 0, 60],
        [4, 0, 10, 9, 2, 60],
        [5, 0, 0, 1, 1, 60],
        [6, 0, 10, 1, 1, -1],
        [7, -1, 10, 1, 1, 60],
    ];
    let cleaned = read(swf(&jobs)).unwrap().clean(8, false);
    let kept: Vec<_> =
        cleaned.jobs.iter().map(|job| (job.number, job.request.nodes, job.run.as_secs_f64())).collect();
    assert_eq!(kept, [(1, 2, 60.0), (2, 3, 10.0)]);
    let once_each = Dropped {
        no_size: 1,
        wider_than_machine: 1,
        no_run_time: 1,
        no_estimate: 1,
        no_submit_time: 1,
        wider_than_quarter: 0,
    };
    assert_eq!((cleaned.dropped, cleaned.cut), (once_each, 1));
}

#[test]
fn run_times_stand_in_where_a_trace_has_no_estimates_at_all() {
    let cleaned = read(swf(&[[1, 0, 90, 1, -1, -1]])).unwrap().clean(8, false);
    assert_eq!(cleaned.jobs[0].estimate.as_secs_f64(), 90.0);
}

#[test]
fn jobs_enter_by_submit_time_or_when_saturated_by_number_and_only_up_to_a_quarter_of_the_machine() {
    let trace = read(swf(&[[3, 5, 1, 2, 2, 1], [2, 5, 1, 3, 3, 1], [1, 9, 1, 1, 1, 1]])).unwrap();
    assert_eq!(numbers(&trace, 8, false), [2, 3, 1]);
    assert_eq!(numbers(&trace, 8, true), [1, 3]);
}

#[test]
fn the_machine_is_max_procs_and_else_max_nodes() {
    let machine = |header: &str| read(format!("{header}\n{}", swf(&[[1, 0, 1, 1, 1, 1]]))).unwrap().machine;
    assert_eq!(machine("; MaxNodes: 4\n; MaxProcs: 32"), Some(32));
    assert_eq!(machine(";MaxProcs: -1\n;  MaxNodes:  4 (two racks)"), Some(4));
    assert_eq!(machine("; Note: MaxProcs: 7 was wrong"), None);
}

#[test]
fn a_trace_reads_the_same_however_it_was_saved() {
    let clean = swf(&[[1, 0, 10, 1, 1, 60], [2, 5, 20, 2, 2, 60]]);
    let windows = format!("\u{feff}; MaxProcs: 8\r\n \r\n{}", clean.replace('\n', "\r\n").replace(' ', "\t"));
    let latin = [b"; \xc5ke\n", clean.trim_end().as_bytes()].concat();
    let jobs = |text: &[u8]| read(text).unwrap().clean(8, false).jobs;
    assert_eq!(jobs(windows.as_bytes()), jobs(clean.as_bytes()));
    assert_eq!(jobs(&latin), jobs(clean.as_bytes()));
}

#[test]
fn an_error_names_the_line_and_the_field() {
    let good = swf(&[[1, 0, 10, 1, 1, 60]]);
    let error = |second: &str| read(format!("{good}{second}")).unwrap_err();
    assert_eq!(
        error(&good.replace(" 10 ", " ten ")),
        "log.swf:2: field 4 (run time) is `ten`, which is not a number"
    );
    assert!(error(&good.replace(" 60 ", " 1e300 ")).contains(":2: field 9"));
    assert!(error("2 0 -1 10").contains(":2: a job has 18 fields"));
    assert!(error(&"7".repeat(100_000)).contains(":2: this line is over"));
    assert_eq!(read("; only a header\n").unwrap_err(), "log.swf holds no jobs");
}

#[test]
fn gzip_is_known_by_content_and_must_be_whole() {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(swf(&[[1, 0, 10, 1, 1, 60]]).as_bytes()).unwrap();
    let (bytes, file) = (encoder.finish().unwrap(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, &bytes).unwrap();
    assert_eq!(numbers(&Trace::load(file.path()).unwrap(), 8, false), [1]);
    std::fs::write(&file, &bytes[..bytes.len() - 6]).unwrap();
    assert!(Trace::load(file.path()).unwrap_err().to_string().contains("cut short"));
}
