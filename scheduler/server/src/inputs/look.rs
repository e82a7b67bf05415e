//! One look at one file: gathers the facts and puts them to the rule. Any call here may hang.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use isotach_workflow::{InputFile, Span, Time};
use rustix::fs::{Mode, OFlags};

use super::netcdf;
use super::rule::{Arrival, Facts, Observation, Renamed, Stamp, Verdict};
use super::wmo::{Content, Format, Scan};
use super::writers::Writers;
use crate::owner::Owner;

/// The coarsest step of a file system's clock. A younger file can change and keep its stamp.
const STAMP_GRAIN: Span = Span::from_secs(2);
/// The longest tick of the kernel's clock: how far apart two times from one system call can lie.
const TICK: Duration = Duration::from_millis(10);

/// What the kernel has told us, since the previous look, of how the file came.
#[derive(Clone, Copy, Debug)]
pub enum Origin {
    Renamed,
    /// A folder on the way to the file was renamed into place at this time.
    FolderRenamed(SystemTime),
    /// A folder on the way was made, and whatever has happened in it since went unnoticed.
    FolderMade,
}

/// A watched file, and what is remembered of it from look to look.
pub struct Subject {
    pub input: InputFile,
    owner: Option<Arc<Owner>>,
    arrival: Arrival,
    scan: Scan,
    scanned: Stamp,
    /// What the scan found, if that holds for as long as the stamp does.
    content: Option<Content>,
}

impl Subject {
    pub fn new(input: InputFile, owner: Option<Arc<Owner>>) -> Subject {
        Subject {
            input,
            owner,
            arrival: Arrival::default(),
            scan: Scan::default(),
            scanned: Stamp::default(),
            content: None,
        }
    }

    pub fn look(
        &mut self,
        clock: impl Fn() -> Time,
        origin: Option<Origin>,
        cut_off: bool,
        writers: &Writers,
    ) -> Verdict {
        let (file, metadata, marker_age) = match self.open() {
            Ok(opened) => opened,
            Err(error) => {
                return self.arrival.judge(&self.input, clock(), failure(&error), cut_off, || false);
            }
        };
        // Taken before the scan, so that time spent reading does not pass for time without change.
        let (now, age) = (clock(), age(&metadata));
        let content = self.content(&file, stamp(&metadata), age);
        let path = &self.input.path;
        let has_writer =
            || writers.have_open(path, &metadata, changed(&metadata).elapsed().unwrap_or_default());
        let seen = match content {
            Ok(content) => {
                let rename_matters =
                    matches!(content, Content::Other | Content::Messages(_) | Content::Dataset)
                        && !self.input.vouched_for
                        && self.input.marker.is_none()
                        && self.input.messages.is_none();
                let renamed = if rename_matters {
                    came_by_rename(path, &metadata, origin, has_writer)
                } else {
                    Renamed::No
                };
                Observation::File(Facts { stamp: stamp(&metadata), age, content, renamed, marker_age })
            }
            Err(error) => failure(&error),
        };
        self.arrival.judge(&self.input, now, seen, cut_off, has_writer)
    }

    /// The file, its metadata and its marker's age.
    fn open(&self) -> io::Result<(File, Metadata, Option<Span>)> {
        let _rights = self.owner.as_deref().map(Owner::rights).transpose()?;
        // Merely opening a named pipe would release its writer.
        if !fs::metadata(&self.input.path)?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        // The marker first: it vouches only for what is read after it.
        let marker = self.input.marker.as_ref().and_then(|marker| fs::metadata(marker).ok());
        // On NFS, `stat` answers from a cache and `open` asks the server.
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(&self.input.path, flags, Mode::empty())?);
        let metadata = file.metadata()?;
        Ok((file, metadata, marker.as_ref().map(age)))
    }

    fn content(&mut self, file: &File, stamp: Stamp, age: Span) -> io::Result<Content> {
        if stamp != self.scanned {
            let has_grown = stamp.inode == self.scanned.inode && stamp.size > self.scanned.size;
            if !has_grown {
                self.scan = Scan::default();
            }
            (self.scanned, self.content) = (stamp, None);
        }
        if let Some(content) = self.content {
            return Ok(content);
        }
        let content = content_of(file, stamp.size, &self.input, &mut self.scan)?;
        self.content = (age > STAMP_GRAIN).then_some(content);
        Ok(content)
    }
}

/// What the first `size` bytes of `file` hold, carrying on from `scan`.
pub fn content_of(file: &File, size: u64, input: &InputFile, scan: &mut Scan) -> io::Result<Content> {
    if !scan.has_begun()
        && let Some(content) = netcdf::content(file, size)?
    {
        return Ok(content);
    }
    scan.resume(file, size, input.messages.is_some() || Format::named_by(&input.path).is_some())
}

fn failure(error: &io::Error) -> Observation {
    match error.kind() {
        ErrorKind::NotFound => Observation::Missing,
        ErrorKind::UnexpectedEof => Observation::Unreadable("it shrank during the look".into()),
        _ => Observation::Unreadable(error.to_string()),
    }
}

fn came_by_rename(
    path: &Path,
    file: &Metadata,
    told: Option<Origin>,
    has_writer: impl Fn() -> bool,
) -> Renamed {
    // `ln -sf` renames a link into place, which says nothing of the file behind it.
    if path.is_symlink() {
        return Renamed::No;
    }
    match told {
        Some(Origin::Renamed) => Renamed::Yes,
        Some(Origin::FolderRenamed(at)) if changed(file) <= at && !has_writer() => Renamed::Yes,
        _ => {
            let folder_is_new = matches!(told, Some(Origin::FolderMade));
            rename_by_times(path, file, folder_is_new, has_writer).unwrap_or(Renamed::No)
        }
    }
}

/// Recognises a rename of which no notice came: on a network file system, or into a folder made an
/// instant before. A rename changes the file's status and its folder together, after the last write.
/// A file made in place changes its folder at its birth, which may be stamped one tick earlier.
fn rename_by_times(
    path: &Path,
    file: &Metadata,
    folder_is_new: bool,
    has_writer: impl Fn() -> bool,
) -> Option<Renamed> {
    let folder = path.parent()?.metadata().ok()?;
    let (entered, written) = (folder.modified().ok()?, file.modified().ok()?);
    let (first, second) = (entered.min(changed(file)), entered.max(changed(file)));
    let born = file.created().ok();
    if second > first + TICK || written > first || born >= Some(first) {
        return None;
    }
    if born.is_some() && born < folder.created().ok() {
        return Some(Renamed::Yes);
    }
    // A copy that sets the modification time back hides when it was last written.
    let written_before = written < first && born.is_none_or(|born| born <= written || born + TICK < first);
    if written_before {
        return (!has_writer()).then_some(Renamed::Yes);
    }
    let alone = || path.parent()?.read_dir().ok()?.nth(1).is_none().then_some(Renamed::Probably);
    if folder_is_new && born.is_some() { alone() } else { None }
}

fn stamp(file: &Metadata) -> Stamp {
    Stamp { inode: file.ino(), size: file.len(), changed: (file.ctime(), file.ctime_nsec()) }
}

fn changed(file: &Metadata) -> SystemTime {
    UNIX_EPOCH + Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32)
}

fn age(file: &Metadata) -> Span {
    Time::from(SystemTime::now()) - Time::from(changed(file))
}
