use std::io::Write;

use crate::inputs::netcdf;
use crate::inputs::wmo::Content;

fn content(bytes: &[u8]) -> Option<Content> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    netcdf::content(&file, bytes.len() as u64).unwrap()
}

/// One variable of shorts along the unlimited dimension, which has `records` of them.
fn classic(records: u32) -> Vec<u8> {
    let name = u32::from_be_bytes(*b"t\0\0\0");
    let (dimensions, no_attributes) = ([10, 1, 1, name, 0], [0, 0]);
    let variables = [11, 1, 1, name, 1, 0, 0, 0, 3, 4, 80];
    let words = [records].into_iter().chain(dimensions).chain(no_attributes).chain(variables);
    let header = b"CDF\x01".iter().copied().chain(words.flat_map(u32::to_be_bytes));
    header.chain([7; 6]).collect()
}

fn hdf5(flags: u8) -> Vec<u8> {
    let mut bytes = [&b"\x89HDF\r\n\x1a\n"[..], &[3, 8, 8, flags], &[0; 16], &100_u64.to_le_bytes()].concat();
    bytes.resize(100, 0);
    bytes
}

#[test]
fn a_dataset_is_whole_at_its_stated_length_and_at_no_shorter_one() {
    for whole in [classic(3), hdf5(0)] {
        assert_eq!(content(&whole), Some(Content::Dataset));
        for length in 4..whole.len() {
            assert!(matches!(content(&whole[..length]), Some(Content::ShortOfHeader { .. })), "at {length}");
        }
    }
}

#[test]
fn a_streaming_writer_states_no_count_of_records() {
    assert_eq!(content(&classic(u32::MAX)), Some(Content::Dataset));
}

#[test]
fn an_hdf5_file_that_is_open_for_writing_is_not_whole() {
    assert_eq!(content(&hdf5(1)), Some(Content::Unclosed));
}

#[test]
fn no_damaged_byte_of_a_header_makes_the_look_fail() {
    for whole in [classic(3), hdf5(0)] {
        for at in 8..whole.len() {
            let mut damaged = whole.clone();
            damaged[at] = 0xff;
            assert!(content(&damaged).is_some());
        }
    }
}
