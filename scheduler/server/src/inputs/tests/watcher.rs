use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use isotach_workflow::{InputFile, Span, Time};
use tempfile::TempDir;

use super::{grib2, input};
use crate::inputs::{Sighting, Watcher};

/// A `settle` that no test outlasts: what arrives under it did not arrive by settling.
const NEVER_SETTLES: Span = Span::HOUR;
const SOON: Span = Span::from_millis(50);

struct Site {
    folder: TempDir,
    watcher: Watcher<u32>,
    sightings: Receiver<(u32, Sighting)>,
}

impl Site {
    fn new() -> Site {
        let (sender, sightings) = mpsc::channel();
        let watcher = Watcher::start(move |key, sighting| drop(sender.send((key, sighting)))).unwrap();
        Site { folder: tempfile::tempdir().unwrap(), watcher, sightings }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Passes over other reasons, and fails on an arrival.
    #[track_caller]
    fn expect_pending(&self, words: &str) {
        loop {
            match self.next() {
                (_, Sighting::Pending(why)) if why.contains(words) => return,
                (_, Sighting::Pending(_)) => {}
                other => panic!("expected a wait for {words:?}, got {other:?}"),
            }
        }
    }

    #[track_caller]
    fn outcome(&self) -> (u32, Sighting) {
        loop {
            match self.next() {
                (_, Sighting::Pending(_)) => {}
                outcome => return outcome,
            }
        }
    }

    #[track_caller]
    fn expect_arrival(&self) -> Time {
        match self.outcome() {
            (0, Sighting::Arrived { at }) => at,
            other => panic!("expected an arrival, got {other:?}"),
        }
    }

    #[track_caller]
    fn expect_absence(&self, words: &str) {
        let outcome = self.outcome();
        assert!(matches!(&outcome, (0, Sighting::Absent(why)) if why.contains(words)), "{outcome:?}");
    }

    #[track_caller]
    fn next(&self) -> (u32, Sighting) {
        self.sightings.recv_timeout(Duration::from_secs(60)).expect("a sighting")
    }
}

fn append(path: &Path, bytes: &[u8]) {
    File::options().create(true).append(true).open(path).unwrap().write_all(bytes).unwrap();
}

/// Writes a file some ticks of the file system's clock before it is needed.
fn stage(path: PathBuf) -> PathBuf {
    fs::write(&path, grib2(100)).unwrap();
    thread::sleep(Duration::from_millis(30));
    path
}

#[test]
fn a_file_renamed_into_place_arrives_without_settling() {
    let site = Site::new();
    let path = site.path("a.grib");
    site.watcher.watch(0, input(&path, NEVER_SETTLES));
    append(&path, b"");
    site.expect_pending("is empty");
    fs::write(site.path("a.part"), grib2(100)).unwrap();
    fs::rename(site.path("a.part"), path).unwrap();
    site.expect_arrival();
}

#[test]
fn a_rename_counts_in_a_folder_that_did_not_exist() {
    let site = Site::new();
    let path = site.path("2027/01/a.grib");
    site.watcher.watch(0, input(&path, NEVER_SETTLES));
    let staged = stage(site.path("a.part"));
    fs::create_dir_all(site.path("2027/01")).unwrap();
    fs::rename(staged, path).unwrap();
    site.expect_arrival();
}

#[test]
fn a_file_written_in_place_in_a_new_folder_has_to_settle() {
    let site = Site::new();
    site.watcher.watch(0, input(site.path("2027/01/a.grib"), NEVER_SETTLES));
    fs::create_dir_all(site.path("2027/01")).unwrap();
    append(&site.path("2027/01/a.grib"), &grib2(100));
    site.expect_pending("is settling");
}

#[test]
fn a_rename_counts_without_notice_of_it() {
    let site = Site::new();
    fs::rename(stage(site.path("a.part")), site.path("a.grib")).unwrap();
    site.watcher.watch(0, input(site.path("a.grib"), NEVER_SETTLES));
    site.expect_arrival();
}

#[test]
fn a_folder_renamed_into_place_brings_its_files() {
    let site = Site::new();
    for folder in ["cycle", "cycle.part"] {
        fs::create_dir(site.path(folder)).unwrap();
    }
    fs::write(site.path("cycle.part/a.grib"), grib2(100)).unwrap();
    append(&site.path("cycle/a.grib"), b"");
    site.watcher.watch(0, input(site.path("cycle/a.grib"), NEVER_SETTLES));
    site.expect_pending("is empty");
    fs::rename(site.path("cycle"), site.path("cycle.old")).unwrap();
    site.expect_pending("does not exist");
    fs::rename(site.path("cycle.part"), site.path("cycle")).unwrap();
    site.expect_arrival();
}

#[test]
fn a_link_renamed_into_place_does_not_vouch_for_its_file() {
    let site = Site::new();
    append(&site.path("a.grib"), b"");
    site.watcher.watch(0, input(site.path("a.grib"), NEVER_SETTLES));
    site.expect_pending("is empty");
    std::os::unix::fs::symlink(stage(site.path("elsewhere")), site.path("link")).unwrap();
    fs::rename(site.path("link"), site.path("a.grib")).unwrap();
    site.expect_pending("is settling");
}

#[test]
fn a_fresh_copy_with_an_old_date_has_to_settle() {
    let site = Site::new();
    let path = site.path("a.grib");
    // Asking for the folder's times makes the kernel stamp it more finely than the new file.
    fs::metadata(site.folder.path()).unwrap();
    append(&path, &grib2(100));
    File::open(&path).unwrap().set_modified(UNIX_EPOCH).unwrap();
    site.watcher.watch(0, input(path, NEVER_SETTLES));
    site.expect_pending("is settling");
}

#[test]
fn a_file_cut_short_says_so_and_arrives_when_completed() {
    let site = Site::new();
    let (path, bytes) = (site.path("a.bin"), grib2(100).repeat(2));
    append(&path, &bytes[..102]);
    site.watcher.watch(0, input(&path, SOON));
    site.expect_pending("a.bin is incomplete: it is cut short inside GRIB message 2");
    let before = Time::from(SystemTime::now());
    append(&path, &bytes[102..]);
    assert!(site.expect_arrival() >= before - SOON);
}

#[test]
fn a_writer_that_pauses_between_messages_is_waited_for_and_a_reader_is_not() {
    let site = Site::new();
    let path = site.path("a.grib");
    let mut writer = File::create(&path).unwrap();
    let _reader = File::open(&path).unwrap();
    writer.write_all(&grib2(100)).unwrap();
    site.watcher.watch(0, input(&path, SOON));
    site.expect_pending("is still being written");
    drop(writer);
    site.expect_arrival();
}

#[test]
fn a_marker_in_another_folder_releases_the_file() {
    let site = Site::new();
    let marker = site.path("flags/done");
    site.watcher
        .watch(0, InputFile { marker: Some(marker.clone()), ..input(stage(site.path("a.grib")), SOON) });
    site.expect_pending("waits for its marker");
    fs::create_dir(site.path("flags")).unwrap();
    append(&marker, b"");
    site.expect_arrival();
}

#[test]
fn polling_finds_what_notification_cannot() {
    let site = Site::new();
    let path = site.path("a.grib");
    // Writes are not notified, and the file is never closed.
    let mut writer = File::create(&path).unwrap();
    writer.write_all(&grib2(100)).unwrap();
    site.watcher.watch(0, InputFile { messages: Some(2), ..input(path, NEVER_SETTLES) });
    site.expect_pending("holds 1 of 2 messages");
    writer.write_all(&grib2(100)).unwrap();
    site.expect_arrival();
}

#[test]
fn a_named_pipe_is_refused_without_being_opened() {
    let site = Site::new();
    rustix::fs::mkfifoat(rustix::fs::CWD, site.path("pipe"), 0o600.into()).unwrap();
    site.watcher.watch(1, input(site.path("pipe"), SOON));
    site.expect_pending("is not a regular file");
    site.watcher.watch(0, input(stage(site.path("a.grib")), SOON));
    site.expect_arrival();
}

#[test]
fn a_file_that_never_came_is_reported_only_at_the_last_look() {
    let site = Site::new();
    site.watcher.watch(0, input(site.path("a.grib"), NEVER_SETTLES));
    site.watcher.last_look(0);
    assert_eq!(
        site.next(),
        (0, Sighting::Absent(format!("{} does not exist", site.path("a.grib").display())))
    );
}

#[test]
fn the_last_look_waits_for_a_fresh_file_to_settle() {
    let site = Site::new();
    site.watcher.watch(0, input(stage(site.path("a.grib")), Span::from_millis(300)));
    site.watcher.last_look(0);
    site.expect_arrival();
}

#[test]
fn the_last_look_ends_although_the_file_keeps_growing() {
    let site = Site::new();
    let path = stage(site.path("a.grib"));
    site.watcher.watch(0, input(&path, NEVER_SETTLES));
    site.watcher.last_look(0);
    let (stop, stopped) = mpsc::channel::<()>();
    let writer = thread::spawn(move || {
        while stopped.recv_timeout(Duration::from_millis(10)) == Err(mpsc::RecvTimeoutError::Timeout) {
            append(&path, &grib2(100));
        }
    });
    site.expect_absence("is still being written");
    drop(stop);
    writer.join().unwrap();
}

#[test]
fn a_watch_that_was_ended_or_replaced_reports_nothing() {
    let site = Site::new();
    site.watcher.watch(1, input(site.path("a.grib"), Span::ZERO));
    site.watcher.watch(0, input(site.path("a.grib"), Span::ZERO));
    site.watcher.unwatch(1);
    site.watcher.watch(0, input(site.path("b.grib"), Span::ZERO));
    site.watcher.watch(2, input(site.path("."), Span::ZERO));
    site.expect_pending("is not a regular file");
    stage(site.path("a.grib"));
    site.watcher.last_look(1);
    site.watcher.last_look(0);
    site.expect_absence("b.grib does not exist");
}
