//! Tests of the input watcher, and the messages that they are made from.

mod netcdf;
mod pool;
mod rule;
mod watcher;
mod wmo;

use std::path::PathBuf;

use isotach_workflow::{InputFile, Span};

fn input(path: impl Into<PathBuf>, settle: Span) -> InputFile {
    InputFile { path: path.into(), settle, ..InputFile::default() }
}

/// Fills `head` out to `length` with data that holds the very words a scanner looks for.
fn message(head: &[&[u8]], length: usize) -> Vec<u8> {
    let mut bytes = head.concat();
    bytes.extend(b"7777GRIB\0\0\0\x01BUFR".iter().cycle().take(length - 4 - bytes.len()));
    bytes.extend(b"7777");
    bytes
}

fn three_bytes(number: usize) -> Vec<u8> {
    (number as u32).to_be_bytes()[1..].to_vec()
}

fn grib1(length: usize) -> Vec<u8> {
    message(&[b"GRIB", &three_bytes(length), b"\x01"], length)
}

fn grib2(length: usize) -> Vec<u8> {
    message(&[b"GRIB\0\0\0\x02", &(length as u64).to_be_bytes(), b"\0\0\0\x15\x01"], length)
}

fn bufr(length: usize) -> Vec<u8> {
    message(&[b"BUFR", &three_bytes(length), b"\x04"], length)
}
