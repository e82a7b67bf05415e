//! The ledger's records on disk: one file that is appended to, and rewritten when it has grown.
//!
//! Appends are not synced. They survive the supervisor, and a host that crashes takes its attempts with it.
//! The file is also the only place that keeps the outcomes of forgotten attempts.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use isotach_proto::agent::Recall;

use crate::ledger::{Book, Record};
use crate::wire::Frames;

const GROWTH_BEFORE_REWRITE: u64 = 4 << 20;
/// While the file cannot be written. Attempts that are forgotten past this keep only their ids.
const MOST_UNWRITTEN: usize = 2 << 20;

pub struct Journal {
    path: PathBuf,
    file: File,
    /// Of the file's whole records.
    length: u64,
    /// Something else may follow those, so the file must be rewritten before it is appended to.
    is_torn: bool,
    unwritten: Frames,
    rewrite_at: u64,
}

impl Journal {
    /// Reads as far as the records are whole, and also returns how many bytes lay beyond that.
    pub fn open(path: PathBuf) -> io::Result<(Self, Book, u64)> {
        let file = open_to_append(&path)?;
        let (mut book, mut reader) = (Book::default(), Reader::new(&file));
        while let Some(record) = reader.read()? {
            book.apply(&record);
        }
        let length = reader.length;
        let damaged = file.metadata()?.len().saturating_sub(length);
        let journal = Self {
            path,
            file,
            length,
            is_torn: damaged > 0,
            unwritten: Frames::default(),
            rewrite_at: GROWTH_BEFORE_REWRITE,
        };
        Ok((journal, book, damaged))
    }

    pub fn append(&mut self, record: &Record) {
        if !self.is_torn || self.unwritten.bytes().len() < MOST_UNWRITTEN {
            self.unwritten.push(record);
        }
    }

    /// Brings the file up to `book`, which holds everything appended. After a failure, the next call
    /// makes up for what was missed.
    pub fn write(&mut self, book: &Book) -> io::Result<()> {
        let length = self.length + self.unwritten.bytes().len() as u64;
        let written = if self.is_torn || length >= self.rewrite_at {
            self.rewrite(book)
        } else {
            self.file.write_all(self.unwritten.bytes()).map(|()| length)
        };
        self.is_torn = written.is_err();
        self.length = written?;
        self.unwritten = Frames::default();
        Ok(())
    }

    /// The forgotten attempts of `book`, which holds everything appended. This reads the whole file.
    pub fn recall(&self, book: &Book) -> Recall {
        book.recall(self.history())
    }

    /// Returns the new length.
    fn rewrite(&mut self, book: &Book) -> io::Result<u64> {
        let draft = self.path.with_extension("draft");
        let mut writer = BufWriter::new(open_to_append(&draft)?);
        writer.get_ref().set_len(0)?;
        for record in book.records(self.history()) {
            let mut frame = Frames::default();
            frame.push(&record);
            writer.write_all(frame.bytes())?;
        }
        let file = writer.into_inner()?;
        // Otherwise a crash could swap outcomes that reached the disk long ago for an empty file.
        file.sync_data()?;
        let length = file.metadata()?.len();
        fs::rename(draft, &self.path)?;
        self.file = file;
        self.rewrite_at = 2 * length + GROWTH_BEFORE_REWRITE;
        Ok(length)
    }

    /// All that was appended, as far as it can be read. A bad disk then costs outcomes, but stops no rewrite.
    fn history(&self) -> impl Iterator<Item = Record> {
        let mut file = &self.file;
        let mut reader =
            file.rewind().map(|()| Reader::new(file.take(self.length).chain(self.unwritten.bytes()))).ok();
        std::iter::from_fn(move || reader.as_mut()?.read().ok()?)
    }
}

fn open_to_append(path: &Path) -> io::Result<File> {
    File::options().create(true).read(true).append(true).open(path)
}

/// Takes one record at a time, since the file is larger than all else that a supervisor holds.
struct Reader<R> {
    source: R,
    frames: Frames,
    /// Of the records so far.
    length: u64,
}

impl<R: Read> Reader<R> {
    fn new(source: R) -> Self {
        Self { source, frames: Frames::default(), length: 0 }
    }

    /// `None` at the end, and at the first damage.
    fn read(&mut self) -> io::Result<Option<Record>> {
        loop {
            let before = self.frames.bytes().len();
            let Ok(record) = self.frames.pop() else { return Ok(None) };
            if record.is_some() {
                self.length += (before - self.frames.bytes().len()) as u64;
                return Ok(record);
            }
            match self.frames.fill(|chunk| self.source.read(chunk)) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
                filled => filled?,
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use isotach_proto::agent::{AttemptId, Ended, Forget, Held, Welcome};

    use super::*;
    use crate::ledger::{Change, Entry};

    fn save(journal: &mut Journal, book: &mut Book, change: Change) -> io::Result<()> {
        let record = Record { change: Some(change) };
        book.apply(&record);
        journal.append(&record);
        journal.write(book)
    }

    fn id(serial: u64) -> AttemptId {
        AttemptId { incarnation: 1, serial }
    }

    fn accepted(serial: u64) -> Change {
        let held = Held { id: Some(id(serial)), ticket: vec![7; 10_000], ..Held::default() };
        Change::Accepted(Entry { held, mark: serial })
    }

    /// An attempt from its launch until it is forgotten, whether or not that can be written.
    fn come_and_go(journal: &mut Journal, book: &mut Book, serial: u64, at_ms: i64) {
        let ended = Ended { id: Some(id(serial)), at_ms, ..Ended::default() };
        let forget = Forget { ids: vec![id(serial)] };
        for change in [accepted(serial), Change::Progressed(ended.into()), Change::Forgot(forget)] {
            save(journal, book, change).ok();
        }
    }

    /// When each recalled attempt ended, and the serial up to which there may have been others.
    fn recalled(journal: &Journal, book: &Book) -> (Vec<i64>, Option<u64>) {
        let Recall { attempts, beyond } = journal.recall(book);
        (attempts.into_iter().map(|held| held.ended.unwrap().at_ms).collect(), beyond.map(|id| id.serial))
    }

    #[test]
    fn outcomes_are_recalled_through_rewrites_and_restarts_but_not_for_another_store() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        let (mut journal, mut book, _) = Journal::open(path.clone()).unwrap();
        come_and_go(&mut journal, &mut book, 1, -1);
        let welcome = Welcome { store: "another".into(), ..Welcome::default() };
        save(&mut journal, &mut book, Change::Welcomed(welcome)).unwrap();
        (1..=500).for_each(|serial| come_and_go(&mut journal, &mut book, serial, serial as i64));
        assert!(journal.rewrite_at > GROWTH_BEFORE_REWRITE);
        assert_eq!(recalled(&journal, &book), ((1..=500).collect(), None));

        come_and_go(&mut journal, &mut book, 501, 501);
        let (journal, book, _) = Journal::open(path).unwrap();
        assert_eq!(recalled(&journal, &book), ((1..=501).collect(), None));
    }

    #[test]
    fn a_long_failure_costs_the_later_outcomes_and_no_id() {
        let folder = tempfile::tempdir().unwrap();
        let (path, draft) = (folder.path().join("journal"), folder.path().join("journal.draft"));
        let (mut journal, mut book, _) = Journal::open(path.clone()).unwrap();
        journal.file = File::open(&path).unwrap();
        fs::create_dir(&draft).unwrap();
        (1..=300).for_each(|serial| come_and_go(&mut journal, &mut book, serial, serial as i64));
        let (ends, beyond) = recalled(&journal, &book);
        assert!((200..300).contains(&ends.len()) && beyond == Some(300), "{ends:?} {beyond:?}");

        fs::remove_dir(draft).unwrap();
        journal.write(&book).unwrap();
        let (journal, book, _) = Journal::open(path).unwrap();
        assert!((1..=300).all(|serial| book.knows(id(serial))));
        assert_eq!(recalled(&journal, &book), (ends, beyond));
    }

    #[test]
    fn a_supervisor_starts_on_any_fuzzed_journal() {
        use isotach_proto::agent::{Cleared, Event, Meter, Started};

        use crate::ledger::{Ledger, Now};

        let mut sample = Frames::default();
        for serial in 1..4 {
            let own = Some(id(serial));
            let changes = [
                Change::Accepted(Entry { held: Held { id: own, ..Held::default() }, mark: serial }),
                Change::Progressed(Started { id: own, at_ms: 5 }.into()),
                Change::Progressed(Event { id: own, name: "ready".into() }.into()),
                Change::Progressed(Meter { id: own, name: "step".into(), value: 6 }.into()),
                Change::Progressed(Ended { id: own, ..Ended::default() }.into()),
                Change::Progressed(Cleared { id: own }.into()),
                Change::Forgot(Forget { ids: vec![id(serial - 1)] }),
            ];
            changes.into_iter().for_each(|change| sample.push(&Record { change: Some(change) }));
        }
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        isotach_fuzz::fuzz(&[sample.bytes()], &[], |bytes| {
            fs::write(&path, bytes).unwrap();
            let (journal, book, _) = Journal::open(path.clone()).unwrap();
            let ledger = Ledger::recover(Now { wall_ms: 9, steady_ms: 9 }, book, "spool".into());
            let mut rebuilt = Book::default();
            ledger.book().records(journal.history()).for_each(|record| rebuilt.apply(&record));
            assert_eq!(rebuilt.listing(), ledger.book().listing());
        });
    }

    #[test]
    fn a_torn_last_record_costs_only_itself() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        let (mut journal, mut book, _) = Journal::open(path.clone()).unwrap();
        save(&mut journal, &mut book, accepted(1)).unwrap();
        save(&mut journal, &mut book, accepted(2)).unwrap();
        File::options().write(true).open(&path).unwrap().set_len(15_000).unwrap();

        let (mut journal, mut book, damaged) = Journal::open(path.clone()).unwrap();
        assert!(damaged > 0);
        save(&mut journal, &mut book, accepted(3)).unwrap();
        let (_, book, damaged) = Journal::open(path).unwrap();
        assert_eq!((book.ids().collect(), damaged), (vec![id(1), id(3)], 0));
    }

    #[test]
    fn a_failed_write_is_made_up_for_by_the_next() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        let (mut journal, mut book, _) = Journal::open(path.clone()).unwrap();
        journal.file = File::open(&path).unwrap();
        assert!(save(&mut journal, &mut book, accepted(1)).is_err());
        save(&mut journal, &mut book, accepted(2)).unwrap();
        assert_eq!(Journal::open(path).unwrap().1, book);
    }

    #[test]
    fn the_file_stays_bounded_as_attempts_come_and_go() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        let (mut journal, mut book, _) = Journal::open(path.clone()).unwrap();
        for serial in 1..3000 {
            save(&mut journal, &mut book, accepted(serial)).unwrap();
            save(&mut journal, &mut book, Change::Forgot(Forget { ids: vec![id(serial - 1)] })).unwrap();
        }
        assert!(fs::metadata(&path).unwrap().len() < 21 << 20);
        assert_eq!(Journal::open(path).unwrap().1, book);
    }
}
