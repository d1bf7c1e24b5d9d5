//! The first and the last record of a stored trace, read without unpacking what lies between.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};

use super::file::{BLOCK_HEADER, FILE_HEADER};
use super::{End, Reader, Record, Start};

/// Reads from the start of the file.
pub fn read_start(mut file: &File) -> Option<Start> {
    file.rewind().ok()?;
    match Reader::new(file).ok()?.next_record() {
        Ok(Record::Start(start)) => Some(start),
        _ => None,
    }
}

/// `None` if the trace is cut off or damaged.
pub fn read_end(file: &File) -> Option<End> {
    let (mut input, mut header) = (BufReader::new(file), [0; FILE_HEADER]);
    input.rewind().and_then(|()| input.read_exact(&mut header)).ok()?;
    let (mut last, mut next, mut block) = (None, FILE_HEADER as u64, [0; BLOCK_HEADER]);
    while input.read_exact(&mut block).is_ok() {
        let length = u32::from_le_bytes(*block.first_chunk()?);
        input.seek_relative(length.into()).ok()?;
        (last, next) = (Some(next), next + BLOCK_HEADER as u64 + u64::from(length));
    }
    input.seek(SeekFrom::Start(last?)).ok()?;
    let mut reader = Reader::new(header.chain(input)).ok()?;
    std::iter::from_fn(|| reader.next_record().ok()).find_map(|record| match record {
        Record::End(end) => Some(end),
        _ => None,
    })
}
