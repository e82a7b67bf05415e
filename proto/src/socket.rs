//! Unix sockets at paths of any length.
//!
//! A socket address holds 107 bytes, and a state folder may lie deeper than that. Such a socket is
//! named through an open descriptor of its folder.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

const LONGEST_ADDRESS: usize = 107;

/// Listens at `path`, replacing what an earlier owner left there. The caller must hold the folder's lock.
pub fn bind(path: &Path) -> io::Result<UnixListener> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => by_short_name(path, |name| UnixListener::bind(name)),
    }
}

/// Connects to the socket at `path`, in blocking mode.
pub fn connect(path: &Path) -> io::Result<UnixStream> {
    by_short_name(path, |name| UnixStream::connect(name))
}

fn by_short_name<T>(path: &Path, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if path.as_os_str().len() > LONGEST_ADDRESS => {
            let folder = File::open(folder)?;
            open(&Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name))
        }
        _ => open(path),
    }
}
