//! Tells whether a GRIB or BUFR file is whole, by stepping from message to message.
//!
//! A message opens with `GRIB` or `BUFR` and its length, and closes with `7777`. Anything may lie
//! between messages: bulletin headers, GTS envelopes, Fortran record marks, padding.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

const END_MARK: &[u8] = b"7777";
/// Enough of a message to tell it from the same four letters by chance.
const HEAD: usize = 21;
/// How far in the first message may begin, unless the file is expected to hold messages.
const LEAD_IN: u64 = 64 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Grib,
    Bufr,
}

impl Format {
    pub fn word(self) -> &'static str {
        match self {
            Format::Grib => "GRIB",
            Format::Bufr => "BUFR",
        }
    }

    /// The format that a file's name promises: `x.grib2`, `gdas.t00z.prepbufr` and
    /// `gfs.t00z.pgrb2.0p25.f006` promise one, `x.grib2.idx` and `grib_list.txt` do not.
    pub fn named_by(path: &Path) -> Option<Format> {
        let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
        let is_grid_or_time = |part: &str| {
            let number = part.strip_prefix('f').or(part.strip_prefix("tm")).unwrap_or(part);
            part == "anl" || (part != "7z" && number.starts_with(|c: char| c.is_ascii_digit()))
        };
        let extension = name.split_once('.')?.1.rsplit('.').find(|part| !is_grid_or_time(part))?;
        match extension.trim_end_matches(|c: char| c.is_ascii_digit()) {
            "grib" | "grb" | "pgrb" => Some(Format::Grib),
            "bufr" | "bfr" | "bufr_d" | "prepbufr" => Some(Format::Bufr),
            _ => None,
        }
    }
}

/// What a file holds. Messages are numbered from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// No GRIB or BUFR message begins in it.
    Other,
    /// This many messages, all of which end.
    Messages(u32),
    CutShort {
        format: Format,
        message: u32,
    },
    /// The message's stated length does not lead to its end mark.
    Damaged {
        format: Format,
        message: u32,
    },
    /// NetCDF or HDF5, as long as its header says.
    Dataset,
    /// `stated` is `None` if it stops inside its header.
    ShortOfHeader {
        format: &'static str,
        stated: Option<u64>,
    },
    /// HDF5, marked as open for writing.
    Unclosed,
}

impl Content {
    pub fn messages(self) -> u32 {
        if let Content::Messages(count) = self { count } else { 0 }
    }
}

/// The whole messages found so far, so that a growing file is read only once.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scan {
    messages: u32,
    /// Just past the last of them.
    end: u64,
}

impl Scan {
    pub fn has_begun(&self) -> bool {
        self.messages > 0
    }

    /// Carries on through the first `size` bytes of `file`. `expected` says that it should hold messages.
    pub fn resume(&mut self, file: &File, size: u64, expected: bool) -> io::Result<Content> {
        let mut bytes = Window { file, size, start: 0, held: Vec::new() };
        if self.end > 0 && !bytes.has_end_mark_before(self.end)? {
            *self = Scan::default();
        }
        if self.end == 0 && is_container(bytes.at(0, 262)?) {
            return Ok(Content::Other);
        }
        loop {
            let known = expected || self.messages > 0;
            let Some(Opening { format, end }) = bytes.next_opening(self.end, known)? else {
                return Ok(if self.messages == 0 {
                    Content::Other
                } else {
                    Content::Messages(self.messages)
                });
            };
            let message = self.messages.saturating_add(1);
            let Some(end) = end.filter(|&end| end <= size) else {
                return Ok(Content::CutShort { format, message });
            };
            if !bytes.has_end_mark_before(end)? {
                return Ok(Content::Damaged { format, message });
            }
            *self = Scan { messages: message, end };
        }
    }
}

/// NetCDF, HDF5, zip, gzip and tar, any of which may quote or carry a message without being one.
fn is_container(start: &[u8]) -> bool {
    let magic: [&[u8]; 6] = [b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF", b"PK\x03\x04", b"\x1f\x8b\x08"];
    magic.iter().any(|magic| start.starts_with(magic)) || start.get(257..262) == Some(b"ustar")
}

struct Opening {
    format: Format,
    /// Where the message will end, unless the file stops before saying so.
    end: Option<u64>,
}

/// A buffer over part of a file. It starts small because most reads are a hop to the next message.
struct Window<'a> {
    file: &'a File,
    size: u64,
    start: u64,
    held: Vec<u8>,
}

impl Window<'_> {
    /// `count` bytes from `offset`, or as many as there are.
    fn at(&mut self, offset: u64, count: usize) -> io::Result<&[u8]> {
        let left = self.size.saturating_sub(offset);
        let count = left.min(count as u64) as usize;
        if offset < self.start || offset + count as u64 > self.start + self.held.len() as u64 {
            self.start = offset;
            self.held.resize(left.min(count.max(512) as u64) as usize, 0);
            self.file.read_exact_at(&mut self.held, offset)?;
        }
        Ok(&self.held[(offset - self.start) as usize..][..count])
    }

    fn has_end_mark_before(&mut self, end: u64) -> io::Result<bool> {
        Ok(self.at(end - END_MARK.len() as u64, END_MARK.len())? == END_MARK)
    }

    /// The first message that begins at or after `gap`. `known` says that this is a file of messages.
    fn next_opening(&mut self, gap: u64, known: bool) -> io::Result<Option<Opening>> {
        let limit = if known { self.size } else { self.size.min(LEAD_IN) };
        let mut offset = gap;
        while offset < limit {
            let stride = (offset - gap).clamp(128, 256 * 1024) as usize;
            let chunk = self.at(offset, stride + 3)?;
            let found = (0..stride.min(chunk.len())).find_map(|i| Some((i, opening_word(&chunk[i..])?)));
            let Some((skipped, format)) = found else {
                offset += stride as u64;
                continue;
            };
            offset += skipped as u64;
            if let Some(opening) = self.opening_at(offset, format, gap, known)? {
                return Ok(Some(opening));
            }
            offset += 1;
        }
        Ok(None)
    }

    fn opening_at(
        &mut self,
        start: u64,
        format: Format,
        gap: u64,
        known: bool,
    ) -> io::Result<Option<Opening>> {
        let head = self.at(start, HEAD)?;
        let length = match (format, head.get(7)) {
            (_, None) => {
                return Ok(self.is_stub(start, gap, known)?.then_some(Opening { format, end: None }));
            }
            (Format::Grib, Some(1)) => self.grib1_length(start)?,
            // Section 1 follows the length, and gives its own number in its fifth byte.
            (Format::Grib, Some(2)) if head.get(20).is_none_or(|&section| section == 1) => {
                head.get(8..16).map(big_endian)
            }
            (Format::Bufr, Some(2..=4)) => Some(big_endian(&head[4..7])),
            _ => return Ok(None),
        };
        // A length too small to be true, as from a writer that fills it in last, must not stall the scan.
        Ok(Some(Opening { format, end: length.map(|length| start.saturating_add(length.max(8))) }))
    }

    /// Whether the file's last few bytes, from `start`, are a message cut off before its edition number
    /// and not a chance `G` or the end of a text. What comes before them decides.
    fn is_stub(&mut self, start: u64, gap: u64, known: bool) -> io::Result<bool> {
        const RECORD_MARKS: u64 = 16;
        let after_word = self.at(start, HEAD)?.get(4..);
        let whole_word = after_word.is_some();
        let text_follows = after_word.is_some_and(|rest| {
            !rest.is_empty() && rest.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
        });
        let lead = (start - gap).min(RECORD_MARKS);
        let before = self.at(start - lead, lead as usize)?;
        let after_header_or_padding = before.ends_with(b"\r\r\n") || before.iter().all(|&byte| byte == 0);
        Ok(if known {
            whole_word || after_header_or_padding || start - gap <= RECORD_MARKS || before.ends_with(b"\n")
        } else {
            after_header_or_padding && !text_follows
        })
    }

    /// GRIB 1 has three bytes for its length. Past 8 MiB, ECMWF's convention sets the top bit, counts
    /// in units of 120 bytes, and puts the excess where the data section's length would be.
    fn grib1_length(&mut self, start: u64) -> io::Result<Option<u64>> {
        const LARGE: u64 = 0x80_0000;
        const UNIT: u64 = 120;
        let stated = big_endian(&self.at(start, 8)?[4..7]);
        if stated & LARGE == 0 {
            return Ok(Some(stated));
        }
        let Some(&flags) = self.at(start + 15, 1)?.first() else { return Ok(None) };
        let sections_before_data = 1 + (flags & 0b1100_0000).count_ones();
        let mut section = start + 8;
        for _ in 0..sections_before_data {
            section += big_endian(self.at(section, 3)?);
        }
        let Some(excess) = self.at(section, 3)?.get(..3).map(big_endian) else { return Ok(None) };
        Ok(Some(if excess < UNIT { ((stated - LARGE) * UNIT + 4).saturating_sub(excess) } else { stated }))
    }
}

/// The format whose word `bytes` start with, or are the start of.
fn opening_word(bytes: &[u8]) -> Option<Format> {
    let format = match bytes[0] {
        b'G' => Format::Grib,
        b'B' => Format::Bufr,
        _ => return None,
    };
    format.word().bytes().zip(bytes).all(|(letter, &byte)| letter == byte).then_some(format)
}

fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}
