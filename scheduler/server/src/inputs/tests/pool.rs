use std::sync::{Arc, RwLock, mpsc};
use std::time::{Duration, Instant};

use crate::inputs::pool::{Pool, STALL};

#[test]
fn work_that_hangs_does_not_hold_up_the_work_behind_it() {
    let pool = Pool::new(|| ());
    let mount = Arc::new(RwLock::new(()));
    let _hung = mount.write().unwrap();
    for _ in 0..40 {
        let mount = mount.clone();
        pool.add(Box::new(move || drop(mount.read())), false);
    }
    let (done, finished) = mpsc::channel();
    pool.add(Box::new(move || done.send(()).unwrap()), false);

    let give_up = Instant::now() + Duration::from_secs(60);
    while finished.recv_timeout(STALL).is_err() {
        pool.tend();
        assert!(Instant::now() < give_up, "the last piece of work never ran");
    }
}
