//! Change notification, which makes a look come sooner and tells a rename from a write.
//!
//! This is inotify itself, since adding a watch can hang with its mount and so has to happen on the
//! thread that makes the look. Whatever is lost here, polling finds.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

/// Not `MODIFY`, which would wake us for every write in the folder.
const EVENTS: WatchFlags = WatchFlags::CREATE
    .union(WatchFlags::CLOSE_WRITE)
    .union(WatchFlags::MOVED_TO)
    .union(WatchFlags::MOVED_FROM)
    .union(WatchFlags::DELETE)
    .union(WatchFlags::MOVE_SELF)
    .union(WatchFlags::ONLYDIR);

/// A name in a watched folder: the awaited file, or the first missing folder on the way to it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Entry {
    folder: i32,
    name: OsString,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    FileRenamedHere,
    FolderRenamedHere,
    FolderMade,
    Closed,
    Other,
}

pub struct Notice {
    folder: i32,
    /// `None` if the folder itself has gone.
    name: Option<OsString>,
    pub change: Change,
}

impl Entry {
    pub fn names(&self, path: &Path) -> bool {
        path.file_name() == Some(&self.name)
    }
}

impl Notice {
    /// Whether it is about the last part of `path`, and not about a link on the way there.
    pub fn names(&self, path: &Path) -> bool {
        self.name.as_deref() == path.file_name()
    }
}

/// The kernel's side, shared by every thread. It is inert if the account has no inotify instance left.
#[derive(Clone)]
pub struct Inotify(Option<Arc<OwnedFd>>);

impl Inotify {
    pub fn open() -> Inotify {
        let fd = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).inspect_err(|error| {
            tracing::warn!("inputs are found by polling alone, as inotify failed: {error}")
        });
        Inotify(fd.ok().map(Arc::new))
    }

    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.0.as_ref().map(|fd| fd.as_fd())
    }

    /// Watches the deepest folder that exists on the way to `path`, and returns it. Each entry is passed
    /// to `subscribe` before it is examined, so that nothing can appear unnoticed in between.
    pub fn approach<'a>(&self, path: &'a Path, mut subscribe: impl FnMut(Entry)) -> Option<&'a Path> {
        let mut step = path;
        loop {
            let parent = step.parent()?;
            match inotify::add_watch(self.fd()?, parent, EVENTS) {
                Ok(folder) => {
                    subscribe(Entry { folder, name: step.file_name()?.to_owned() });
                    if step == path || !step.is_dir() {
                        return Some(parent);
                    }
                    step = path;
                }
                Err(Errno::NOENT | Errno::NOTDIR) => step = parent,
                Err(_) => return None,
            }
        }
    }

    /// The notices that are waiting, or the first few thousand of them.
    pub fn read(&self) -> Vec<Notice> {
        let Some(fd) = self.fd() else { return Vec::new() };
        let mut buffer = [MaybeUninit::uninit(); 16 * 1024];
        let mut reader = inotify::Reader::new(fd, &mut buffer);
        let mut notices = Vec::new();
        while (notices.len() < 4096 || !reader.is_buffer_empty())
            && let Ok(event) = reader.next()
        {
            let change = match event.events() {
                flags if flags.contains(ReadFlags::CLOSE_WRITE) => Change::Closed,
                flags if flags.contains(ReadFlags::CREATE | ReadFlags::ISDIR) => Change::FolderMade,
                flags if !flags.contains(ReadFlags::MOVED_TO) => Change::Other,
                flags if flags.contains(ReadFlags::ISDIR) => Change::FolderRenamedHere,
                _ => Change::FileRenamedHere,
            };
            let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()).to_owned());
            notices.push(Notice { folder: event.wd(), name, change });
        }
        notices
    }
}

/// Files that were lately renamed into place while nobody asked for them, as a glob's are.
#[derive(Default)]
pub struct Unclaimed {
    /// The newer first.
    generations: [HashSet<Entry>; 2],
}

impl Unclaimed {
    const MOST: usize = 20_000;

    pub fn note(&mut self, notice: &Notice, is_claimed: bool) {
        let Some(name) = notice.name.clone().filter(|_| notice.change != Change::Closed) else { return };
        let entry = Entry { folder: notice.folder, name };
        self.claim(&entry);
        if notice.change == Change::FileRenamedHere && !is_claimed && self.generations[0].len() < Self::MOST {
            self.generations[0].insert(entry);
        }
    }

    pub fn claim(&mut self, entry: &Entry) -> bool {
        self.generations[0].remove(entry) | self.generations[1].remove(entry)
    }

    pub fn forget_older(&mut self) {
        self.generations[1] = std::mem::take(&mut self.generations[0]);
    }
}

/// Who wants to hear of which entry.
pub struct Subscriptions<S> {
    folders: HashMap<i32, HashMap<OsString, BTreeSet<S>>>,
}

impl<S: Copy + Ord> Subscriptions<S> {
    pub fn new() -> Self {
        Subscriptions { folders: HashMap::new() }
    }

    pub fn note_folder(&mut self, entry: &Entry) {
        self.folders.entry(entry.folder).or_default();
    }

    pub fn add(&mut self, entry: &Entry, subscriber: S) {
        self.folders
            .entry(entry.folder)
            .or_default()
            .entry(entry.name.clone())
            .or_default()
            .insert(subscriber);
    }

    pub fn remove(&mut self, entry: &Entry, subscriber: S) {
        if let Some(names) = self.folders.get_mut(&entry.folder)
            && let Some(subscribers) = names.get_mut(&entry.name)
            && subscribers.remove(&subscriber)
            && subscribers.is_empty()
        {
            names.remove(&entry.name);
        }
    }

    pub fn concerned_by(&self, notice: &Notice) -> Vec<S> {
        let Some(names) = self.folders.get(&notice.folder) else { return Vec::new() };
        match &notice.name {
            Some(name) => names.get(name).into_iter().flatten().copied().collect(),
            None => names.values().flatten().copied().collect(),
        }
    }

    /// Gives back the kernel's watches on folders that no longer interest anyone.
    pub fn prune(&mut self, inotify: &Inotify) {
        let Some(fd) = inotify.fd() else { return };
        for (folder, _) in self.folders.extract_if(|_, names| names.is_empty()) {
            // This fails only if the watch went with its folder.
            let _ = inotify::remove_watch(fd, folder);
        }
    }
}
