use std::path::Path;

use isotach_fuzz::fuzz;
use isotach_sim::Trace;

const TRACE: &str = "; MaxProcs: 64
; MaxNodes: 32
1 0 5 3600 8 -1 -1 8 7200 -1 1 3 1 -1 1 -1 -1 -1
2 90 0 12.5 -1 -1 -1 16 -1 -1 0 4 1 -1 1 -1 -1 -1
3 400 -1 60 1 -1 -1 1 30 -1 5 3 1 -1 1 -1 2 10
";

#[test]
fn fuzzed_traces() {
    fuzz(&[TRACE], &[";", "; MaxProcs: ", " ", "\n", "inf", "-0"], |bytes| {
        if let Ok(trace) = Trace::read(Path::new("fuzzed.swf"), bytes) {
            trace.clean(64, false);
            trace.clean(u32::MAX, true);
        }
    });
}
