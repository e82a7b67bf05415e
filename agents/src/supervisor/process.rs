//! The supervisor's own process: what it sheds of its parent's, its heap, and how it hears of signals.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd};
use std::ptr;

/// Keeps inherited descriptors, such as the end of a caller's pipe, from living on here and in scripts.
/// Call before opening anything.
pub fn close_inherited_files() -> io::Result<()> {
    let entries = fs::read_dir("/proc/self/fd")?.flatten();
    let open: Vec<i32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|&descriptor| descriptor > libc::STDERR_FILENO) {
        // SAFETY: nothing in this process owns a descriptor yet.
        unsafe { libc::close(descriptor) };
    }
    Ok(())
}

/// Left to itself, glibc gives each starter a heap of its own, and each keeps the most that it has ever used.
/// It also gives back only the first large block of a size, such as the list of logs to prune, unless its threshold
/// for those is fixed. Call before any thread starts.
pub fn keep_heap_small() {
    // SAFETY: this only sets numbers, under the allocator's own lock.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10);
    }
}

/// Signals as something to read.
pub struct Signals(File);

impl Signals {
    /// Call before any thread starts. Signals are blocked and never ignored, since scripts would inherit that.
    pub fn take_over() -> io::Result<Self> {
        // SAFETY: the set is initialised before use, no handler is installed, and the new descriptor is ours.
        unsafe {
            let mut set = std::mem::zeroed();
            libc::sigemptyset(&mut set);
            for signal in
                [libc::SIGCHLD, libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGPIPE, libc::SIGXFSZ]
            {
                libc::sigaddset(&mut set, signal);
            }
            libc::sigprocmask(libc::SIG_SETMASK, &set, ptr::null_mut());
            for signal in 1..=libc::SIGRTMAX() {
                libc::signal(signal, libc::SIG_DFL);
            }
            match libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) {
                -1 => Err(io::Error::last_os_error()),
                descriptor => Ok(Self(File::from_raw_fd(descriptor))),
            }
        }
    }

    /// Takes the pending signals, and returns whether one of them asks the supervisor to end.
    pub fn take(&mut self) -> bool {
        const RECORD: usize = size_of::<libc::signalfd_siginfo>();
        let mut records = [0; 8 * RECORD];
        let length = self.0.read(&mut records).unwrap_or(0);
        let mut numbers = records[..length].chunks(RECORD).filter_map(|record| record.first_chunk().copied());
        numbers.any(|number| matches!(i32::from_ne_bytes(number), libc::SIGTERM | libc::SIGINT))
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
