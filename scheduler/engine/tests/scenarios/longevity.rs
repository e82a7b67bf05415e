//! A scheduler runs for years, so it must hold only what is live.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use crate::world::*;

thread_local! {
    static FREED_BYTES: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every call goes on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those that `System` asks for.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        FREED_BYTES.set(FREED_BYTES.get() + layout.size());
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// What dropping the engine frees, after so many days of cycles, failures, jobs and lost nodes.
fn engine_bytes_after(days: u32) -> usize {
    let mut world = World::with_settings(4, Settings { lease: Some(span("5m")), ..Settings::default() });
    world.arrives("obs", "25m");
    world.script("member[m=1]", [fails_after("1m")]);
    world.load(
        "
        name: global
        cycles: {every: 6h}
        expiry: 12h
        inputs:
          obs: {file: 'obs{cycle:%d%H}', expected: 20m, cutoff: 1h}
        tasks:
          forecast: {~ needs: [obs, 'forecast[-6h]'], resources: {nodes: 3}, runtime: 1h, deadline: 2h}
          member: {~ each: {m: 1..3}, needs: forecast, limit: 2, retries: 1, backoff: 1m, runtime: 10m}
          mean: {~ needs: 2 of member, deadline: 3h}",
    );
    world.load("name: nest\ncycles: {every: 6h}\ntasks:\n  a: {~ needs: 'global:forecast'}");
    for day in 0..days {
        for _ in 0..4 {
            world.submit(job("saves", 2, "3h").evictable(Eviction::Checkpoint, "1m").that(takes("2h")));
            world.submit(job("brief", 1, "1h"));
        }
        world.run_until(&format!("{}:00", day * 24 + 3));
        world.switch_off("n0");
        world.run_until(&format!("{}:00", day * 24 + 4));
        world.reconnect("n0");
        world.run_until(&format!("{}:00", day * 24 + 23));
        assert_eq!(world.endings().len(), 8);
        world.drop_history();
    }
    let engine = std::mem::replace(&mut world.engine, Engine::new(Settings::default(), Start::default()));
    let before = FREED_BYTES.get();
    drop(engine);
    FREED_BYTES.get() - before
}

#[test]
fn a_year_leaves_the_engines_memory_flat() {
    // By then the learned run times have filled their windows.
    let (spring, year) = (engine_bytes_after(120), engine_bytes_after(365));
    println!("{spring} bytes after 120 days, {year} after 365");
    assert!(year < spring + spring / 20, "{spring} bytes grew to {year}");
}
