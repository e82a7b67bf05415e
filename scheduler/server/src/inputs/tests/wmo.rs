use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::{bufr, grib1, grib2, message, three_bytes};
use crate::inputs::wmo::{Content, Format, Scan};

fn file_of(bytes: &[u8]) -> File {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    file
}

fn content(bytes: &[u8]) -> Content {
    Scan::default().resume(&file_of(bytes), bytes.len() as u64, false).unwrap()
}

#[test]
fn fuzzed_files_scan_alike_whole_and_as_they_grow() {
    let bulletin = [&b"\x01\r\r\nISMD10 EDZW\r\r\n"[..], &bufr(40), b"\r\r\n\x03"].concat();
    let samples = [grib1(60).repeat(2), [grib2(50), bufr(30), grib1(40)].concat(), bulletin];
    let file = file_of(&[]);
    isotach_fuzz::fuzz(&samples, &["GRIB", "BUFR", "7777", "\0\0\0\x02", "\0\0\0\x01"], |bytes| {
        file.write_all_at(bytes, 0).unwrap();
        let (size, mut growing) = (bytes.len() as u64, Scan::default());
        growing.resume(&file, size / 2, true).unwrap();
        let whole = Scan::default().resume(&file, size, true).unwrap();
        assert_eq!(growing.resume(&file, size, true).unwrap(), whole);
        Scan::default().resume(&file, size, false).unwrap();
    });
}

#[test]
fn a_file_is_cut_short_at_every_byte_inside_a_message_and_whole_between_them() {
    let wrappings: [(&[u8], &[u8]); 4] = [
        (b"", b""),
        (b"", &[0; 150]),
        (b"****0000000120****\nYGAB00 KWBN 292156\r\r\n", b""),
        (b"0000012000\x01\r\r\n336\r\r\nISMD10 EDZW 161200\r\r\n", b"\r\r\n\x03"),
    ];
    for (format, one) in [(Format::Grib, grib1(90)), (Format::Grib, grib2(700)), (Format::Bufr, bufr(61))] {
        for (before, after) in wrappings {
            let wrapped = [before, &one, after].concat();
            let file = file_of(&wrapped.repeat(3));
            let mut growing = Scan::default();
            for size in 1..=wrapped.len() * 3 {
                let (earlier, into) = ((size / wrapped.len()) as u32, size % wrapped.len());
                let expected = match into.saturating_sub(before.len()) {
                    0 if earlier == 0 => Content::Other,
                    0 => Content::Messages(earlier),
                    written if written < one.len() => Content::CutShort { format, message: earlier + 1 },
                    _ => Content::Messages(earlier + 1),
                };
                assert_eq!(
                    Scan::default().resume(&file, size as u64, false).unwrap(),
                    expected,
                    "{size} bytes"
                );
                assert_eq!(growing.resume(&file, size as u64, false).unwrap(), expected, "grown to {size}");
            }
        }
    }
}

#[test]
fn fortran_record_marks_and_trailing_bytes_are_passed_over() {
    let record = [&[0, 0, 0, 64][..], &bufr(64), &[0, 0, 0, 64]].concat();
    assert_eq!(content(&record.repeat(2)), Content::Messages(2));
    let debris = [&grib2(80)[..], &[0x99; 5000], b"GRIB is not a message, nor is a last G"].concat();
    assert_eq!(content(&debris), Content::Messages(1));
}

#[test]
fn grib1_past_8_mib_is_measured_in_either_convention() {
    let sections = [&three_bytes(28)[..], &[0, 0, 0, 0, 0x80], &[0; 20], &three_bytes(32), &[0; 29]].concat();
    let in_units = message(
        &[b"GRIB", &three_bytes(0x80_0000 + 150_000), b"\x01", &sections, &three_bytes(50)],
        17_999_954,
    );
    let in_bytes =
        message(&[b"GRIB", &three_bytes(9_000_000), b"\x01", &sections, &three_bytes(8_999_928)], 9_000_000);
    for large in [in_units, in_bytes] {
        let file = file_of(&large);
        let content = |size: usize| Scan::default().resume(&file, size as u64, false).unwrap();
        assert_eq!(content(large.len()), Content::Messages(1));
        for size in (1..100).chain([large.len() - 1]) {
            assert_eq!(content(size), Content::CutShort { format: Format::Grib, message: 1 }, "{size} bytes");
        }
    }
}

#[test]
fn a_message_that_never_ends_spoils_the_file_even_with_others_after_it() {
    let damaged = Content::Damaged { format: Format::Grib, message: 2 };
    assert_eq!(content(&[&grib2(100)[..], &grib2(100)[..50], &grib2(100)].concat()), damaged);
    assert_eq!(content(&[&grib2(100)[..], &grib2(100)[..50], &[0; 50]].concat()), damaged);
    assert_eq!(content(&[&grib2(100)[..], b"GRIB\0\0\0\x01 with no length"].concat()), damaged);
    let endless = [b"GRIB\0\0\0\x02", &[0xff; 8][..], b"\0\0\0\x15\x01"].concat();
    assert_eq!(content(&endless), Content::CutShort { format: Format::Grib, message: 1 });
}

#[test]
fn files_that_only_mention_or_carry_grib_are_other_files() {
    let tar = [&[b'x'; 257][..], b"ustar", &[0; 250], &grib2(100)[..60], &[0; 452]].concat();
    let others: [&[u8]; 7] = [
        b"GRIB\n",
        b"GRIB files are listed below\n",
        b"converted from\nGRIB",
        b"plan B",
        b"CDF\x01\0\0\0\x04GRIB\0\0\0\x01\0\0\0\x01",
        b"\x89HDF\r\n\x1a\nBUFR\0\x10\0\x04",
        &tar,
    ];
    for bytes in others {
        assert_eq!(content(bytes), Content::Other, "{}", bytes.escape_ascii());
    }
}

#[test]
fn a_scan_resumes_after_the_last_whole_message_unless_that_has_gone() {
    let file = file_of(&grib2(100).repeat(3));
    let mut scan = Scan::default();
    assert_eq!(scan.resume(&file, 200, true).unwrap(), Content::Messages(2));
    // Were the first message read again, it would be missed.
    file.write_all_at(&[0; 96], 0).unwrap();
    assert_eq!(scan.resume(&file, 300, true).unwrap(), Content::Messages(3));
    file.write_all_at(&grib2(450), 0).unwrap();
    assert_eq!(scan.resume(&file, 450, true).unwrap(), Content::Messages(1));
}

#[test]
fn a_name_promises_messages_only_by_its_last_real_extension() {
    let named = |name| Format::named_by(Path::new(name));
    for name in ["a.grib", "a.GRB2", "gfs.t00z.pgrb2.0p25.f006", "a.grib2.2027010100"] {
        assert_eq!(named(name), Some(Format::Grib), "{name}");
    }
    for name in ["a.bufr", "gdas.t00z.prepbufr", "gdas.t00z.satwnd.tm00.bufr_d"] {
        assert_eq!(named(name), Some(Format::Bufr), "{name}");
    }
    for name in ["a.grib2.idx", "a.grib2.bz2", "a.grib.7z", "grib_list.txt", "grib", "a.grib/ready", "a.bin"]
    {
        assert_eq!(named(name), None, "{name}");
    }
}
