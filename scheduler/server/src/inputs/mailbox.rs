//! A channel whose reader can wait for a message and for a file descriptor at once.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};

pub struct Address<T> {
    messages: mpsc::Sender<T>,
    bell: Arc<OwnedFd>,
}

pub struct Mailbox<T> {
    messages: mpsc::Receiver<T>,
    bell: Arc<OwnedFd>,
}

pub fn open<T>() -> io::Result<(Address<T>, Mailbox<T>)> {
    let bell = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
    let (sender, receiver) = mpsc::channel();
    Ok((Address { messages: sender, bell: bell.clone() }, Mailbox { messages: receiver, bell }))
}

impl<T> Address<T> {
    pub fn send(&self, message: T) {
        self.leave(message);
        self.ring();
    }

    /// Leaves a message for when the reader next wakes. A reader that has stopped needs none.
    pub fn leave(&self, message: T) {
        let _ = self.messages.send(message);
    }

    pub fn ring(&self) {
        let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
    }
}

impl<T> Clone for Address<T> {
    fn clone(&self) -> Self {
        Address { messages: self.messages.clone(), bell: self.bell.clone() }
    }
}

impl<T> Mailbox<T> {
    /// Returns when the bell has rung, `other` is readable or `timeout` has passed; or sooner.
    pub fn wait(&self, other: Option<BorrowedFd>, timeout: Duration) {
        let mut sources = vec![PollFd::new(&self.bell, PollFlags::IN)];
        sources.extend(other.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)));
        let _ = poll(&mut sources, Timespec::try_from(timeout).ok().as_ref());
        let _ = rustix::io::read(&self.bell, &mut [0; 8]);
    }

    pub fn messages(&self) -> impl Iterator<Item = T> {
        self.messages.try_iter()
    }
}
