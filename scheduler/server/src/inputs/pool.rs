//! Threads for work that may hang. A pool has one thread until its work stalls, and then grows.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

/// Work has stalled when none has been taken up for this long.
pub const STALL: Duration = Duration::from_millis(5);
/// The most threads that one hung file system can hold.
const MAX_THREADS: usize = 128;
/// A spare thread ends after this long without work.
const SPARE_LIFE: Duration = Duration::from_secs(10);

pub type Work = Box<dyn FnOnce() + Send>;

pub struct Pool {
    shared: Arc<Shared>,
}

struct Shared {
    state: Mutex<State>,
    work_added: Condvar,
    on_idle: Box<dyn Fn() + Send + Sync>,
}

struct State {
    queue: VecDeque<Work>,
    threads: usize,
    busy: usize,
    last_progress: Instant,
    closed: bool,
}

impl Pool {
    /// `on_idle` is called whenever a thread finishes some work and finds no more.
    pub fn new(on_idle: impl Fn() + Send + Sync + 'static) -> Pool {
        let state = State {
            queue: VecDeque::new(),
            threads: 0,
            busy: 0,
            last_progress: Instant::now(),
            closed: false,
        };
        let shared =
            Shared { state: Mutex::new(state), work_added: Condvar::new(), on_idle: Box::new(on_idle) };
        Pool { shared: Arc::new(shared) }
    }

    /// Queues `work`, which starts once `tend` has been called.
    pub fn add(&self, work: Work, urgent: bool) {
        let queue = &mut self.shared.lock().queue;
        if urgent { queue.push_front(work) } else { queue.push_back(work) }
    }

    /// Sets threads to the queued work. Returns whether it should be called again after [`STALL`].
    pub fn tend(&self) -> bool {
        let mut state = self.shared.lock();
        if state.queue.is_empty() {
            return false;
        }
        if state.busy < state.threads {
            drop(state);
            self.shared.work_added.notify_one();
            return true;
        }
        if state.threads == 0 || state.last_progress.elapsed() >= STALL {
            // Doubling gets past a long run of hung files in a few steps.
            for _ in 0..state.threads.clamp(1, state.queue.len()).min(MAX_THREADS - state.threads) {
                let shared = self.shared.clone();
                match thread::Builder::new().name("inputs-look".into()).spawn(move || shared.serve()) {
                    Ok(_) => state.threads += 1,
                    Err(error) => tracing::warn!("cannot start a thread to look at inputs: {error}"),
                }
            }
        }
        state.busy < MAX_THREADS
    }
}

impl Drop for Pool {
    /// Waits for no thread, since some may never return.
    fn drop(&mut self) {
        self.shared.lock().closed = true;
        self.shared.work_added.notify_all();
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("work runs outside the lock")
    }

    fn serve(&self) {
        let mut state = self.lock();
        while !state.closed {
            if let Some(work) = state.queue.pop_front() {
                state.busy += 1;
                state.last_progress = Instant::now();
                drop(state);
                work();
                if self.lock().queue.is_empty() {
                    (self.on_idle)();
                }
                state = self.lock();
                state.busy -= 1;
                continue;
            }
            let waited;
            (state, waited) =
                self.work_added.wait_timeout(state, SPARE_LIFE).expect("work runs outside the lock");
            if waited.timed_out() && state.queue.is_empty() && state.threads > state.busy + 1 {
                break;
            }
        }
        state.threads -= 1;
    }
}
