//! Tells whether a NetCDF or HDF5 file is as long as its header says.
//!
//! The layouts are those of the NetCDF classic format specification (CDF-1, CDF-2 and CDF-5) and of the
//! HDF5 superblock, versions 0 to 3. NetCDF-4 is HDF5.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use super::wmo::Content;

const HDF5_SIGNATURE: &[u8] = b"\x89HDF\r\n\x1a\n";
/// A user block may come before the superblock. Its size is a power of two, from 512.
const SUPERBLOCK_PLACES: [u64; 5] = [0, 512, 1024, 2048, 4096];

/// `None` if the file is neither.
pub fn content(file: &File, size: u64) -> io::Result<Option<Content>> {
    let mut start = [0; 4096 + HDF5_SIGNATURE.len()];
    let count = file.read_at(&mut start, 0)?;
    let start = &start[..count];
    let superblock = SUPERBLOCK_PLACES
        .into_iter()
        .find(|&at| start.get(at as usize..).is_some_and(|it| it.starts_with(HDF5_SIGNATURE)));
    let mut header = Header { bytes: BufReader::new(file), size };
    let (format, stated) = match (start, superblock) {
        ([b'C', b'D', b'F', version @ (1 | 2 | 5), ..], _) => {
            ("NetCDF", header.classic_length(*version).map(Some))
        }
        (_, Some(at)) => ("HDF5", header.hdf5_length(at)),
        ([0x89, _, ..], _) if HDF5_SIGNATURE.starts_with(start) => {
            ("HDF5", Err(ErrorKind::UnexpectedEof.into()))
        }
        _ => return Ok(None),
    };
    Ok(Some(match stated {
        Ok(Some(stated)) if size >= stated => Content::Dataset,
        Ok(Some(stated)) => Content::ShortOfHeader { format, stated: Some(stated) },
        Ok(None) => Content::Unclosed,
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
            Content::ShortOfHeader { format, stated: None }
        }
        Err(error) => return Err(error),
    }))
}

/// Every read past the end of the file is `UnexpectedEof`, which bounds the work on a header of nonsense.
struct Header<'f> {
    bytes: BufReader<&'f File>,
    size: u64,
}

struct Variable {
    begin: u64,
    /// Of one record, if it has them.
    length: u64,
    has_records: bool,
}

impl Header<'_> {
    /// `None` if its writer has not closed it.
    fn hdf5_length(&mut self, superblock: u64) -> io::Result<Option<u64>> {
        const OPEN_FOR_WRITING: u8 = 0b101;
        let mut bytes = [0; 8];
        self.bytes.seek(SeekFrom::Start(superblock + 8))?;
        self.bytes.read_exact(&mut bytes)?;
        let (addresses, width) = match bytes[0] {
            0 => (24, bytes[5]),
            1 => (28, bytes[5]),
            // Earlier versions have these flags too, but writers did not always clear them.
            3 if bytes[3] & OPEN_FOR_WRITING != 0 => return Ok(None),
            _ => (12, bytes[1]),
        };
        // The end of the file is the third address, and counts from the start of the user block.
        self.bytes.seek(SeekFrom::Start(superblock + addresses + 2 * u64::from(width)))?;
        let mut end = [0; 8];
        self.bytes.read_exact(&mut end[..usize::from(width).min(8)])?;
        Ok(Some(u64::from_le_bytes(end)))
    }

    fn classic_length(&mut self, version: u8) -> io::Result<u64> {
        let (count_width, offset_width) =
            (if version == 5 { 8 } else { 4 }, if version == 1 { 4 } else { 8 });
        self.bytes.seek(SeekFrom::Start(4))?;
        let records = self.number(count_width)?;
        // All ones: a streaming writer leaves the count to follow from the length.
        let records = if records == u64::MAX >> (64 - 8 * count_width) { 0 } else { records };
        let mut dimensions = Vec::new();
        for _ in 0..self.list(count_width)? {
            self.skip_values(count_width, 1)?;
            dimensions.push(self.number(count_width)?);
        }
        self.skip_attributes(count_width)?;
        let mut variables = Vec::new();
        for _ in 0..self.list(count_width)? {
            variables.push(self.variable(&dimensions, count_width, offset_width)?);
        }

        let slabs: Vec<_> = variables.iter().filter(|it| it.has_records).map(|it| it.length).collect();
        // A lone record variable is not padded.
        let record = if let [only] = slabs[..] {
            only
        } else {
            slabs.into_iter().map(padded).fold(0, u64::saturating_add)
        };
        let end = |it: &Variable| match (it.has_records, records) {
            (true, 0) => 0,
            (true, _) => {
                it.begin.saturating_add(record.saturating_mul(records - 1)).saturating_add(it.length)
            }
            (false, _) => it.begin.saturating_add(it.length),
        };
        Ok(variables.iter().map(end).max().unwrap_or(0))
    }

    fn variable(
        &mut self,
        dimensions: &[u64],
        count_width: usize,
        offset_width: usize,
    ) -> io::Result<Variable> {
        self.skip_values(count_width, 1)?;
        let (mut values, mut has_records) = (1_u64, false);
        for _ in 0..self.count(count_width)? {
            match dimensions.get(self.number(count_width)? as usize) {
                Some(0) => has_records = true,
                length => values = values.saturating_mul(length.copied().unwrap_or(u64::MAX)),
            }
        }
        self.skip_attributes(count_width)?;
        let length = values.saturating_mul(self.type_size()?);
        // The stated size overflows past 4 GiB, so it is worked out from the shape.
        self.number(count_width)?;
        Ok(Variable { begin: self.number(offset_width)?, length, has_records })
    }

    fn skip_attributes(&mut self, count_width: usize) -> io::Result<()> {
        for _ in 0..self.list(count_width)? {
            self.skip_values(count_width, 1)?;
            let each = self.type_size()?;
            self.skip_values(count_width, each)?;
        }
        Ok(())
    }

    fn skip_values(&mut self, count_width: usize, each: u64) -> io::Result<()> {
        let count = self.count(count_width)?;
        self.bytes.seek_relative(padded(count * each) as i64)
    }

    fn type_size(&mut self) -> io::Result<u64> {
        Ok(match self.number(4)? {
            3 | 8 => 2,
            4 | 5 | 9 => 4,
            6 | 10 | 11 => 8,
            _ => 1,
        })
    }

    /// The number of items in the list that begins here, after its tag.
    fn list(&mut self, count_width: usize) -> io::Result<u64> {
        const MOST_ITEMS: u64 = 1 << 22;
        self.number(4)?;
        Some(self.count(count_width)?)
            .filter(|&count| count <= MOST_ITEMS)
            .ok_or(ErrorKind::UnexpectedEof.into())
    }

    fn count(&mut self, width: usize) -> io::Result<u64> {
        Some(self.number(width)?).filter(|&count| count <= self.size).ok_or(ErrorKind::UnexpectedEof.into())
    }

    fn number(&mut self, width: usize) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.bytes.read_exact(&mut bytes[8 - width..])?;
        Ok(u64::from_be_bytes(bytes))
    }
}

fn padded(length: u64) -> u64 {
    length.saturating_add(3) & !3
}
