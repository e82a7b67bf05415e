//! How long a large workflow takes to load, and how much memory it then holds.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use isotach_workflow::Workflow;

const ROUNDS: usize = 7;

static HELD: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Counting;

// SAFETY: every call is passed on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HELD.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promises are the ones that `System` asks for.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size(), Relaxed);
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn with_each(tasks: usize) -> String {
    format!("name: w\ntasks:\n  t:\n    each: {{n: 1..{tasks}}}\n    needs: t[n-1]\n    run: 'true'\n")
}

fn written_out(tasks: usize) -> String {
    let rest = (1..tasks).map(|n| format!("  t{n}:\n    needs: t{}\n    run: 'true'\n", n - 1));
    format!("name: w\ntasks:\n  t0:\n    run: 'true'\n{}", rest.collect::<String>())
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("chain.yaml");
    println!("`isotach check` of a chain, best of {ROUNDS}, and the heap that the loaded workflow holds");
    for tasks in [10_000, 100_000, 1_000_000] {
        for (form, text) in [("each", with_each(tasks)), ("written out", written_out(tasks))] {
            std::fs::write(&path, text).unwrap();
            let check = |_| {
                let began = Instant::now();
                let output = std::process::Command::new(env!("CARGO_BIN_EXE_isotach"))
                    .arg("check")
                    .arg(&path)
                    .output();
                assert!(output.unwrap().status.success());
                began.elapsed()
            };
            let best = (0..ROUNDS).map(check).min().unwrap().as_secs_f64();
            let before = HELD.load(Relaxed);
            let _loaded = Workflow::load(&path).unwrap();
            let held = (HELD.load(Relaxed) - before) as f64 / 1e6;
            println!("{tasks:>9} tasks, {form:<11} {best:7.3} s {held:7.1} MB");
        }
    }
}
