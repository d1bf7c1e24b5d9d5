//! The trace file: a header, then checksummed blocks of compressed records.
//!
//! A block is written with one call and never changed, so a reader can follow a growing file, and
//! a file that was cut anywhere is good up to its last whole block.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, bail, ensure};

use super::{End, LimitEvent, Record, Start};

const MAGIC: &[u8; 8] = b"HEAPTRC\n";
const VERSION: u32 = 4;
const FILE_HEADER: usize = 12;
const BLOCK_HEADER: usize = 8;

/// A block is closed once its records reach this size.
const BLOCK_TARGET: usize = 1 << 20;
/// No block is larger, packed or unpacked.
const BLOCK_LIMIT: u64 = 256 << 20;
/// A reader unpacks at most this much, plus `EXPANSION_LIMIT` times what it has read. Real traces
/// expand less than tenfold.
const EXPANSION_ALLOWANCE: u64 = 16 << 20;
const EXPANSION_LIMIT: u64 = 64;

pub struct Writer<W> {
    output: W,
    pending: Vec<u8>,
    compressor: zstd::bulk::Compressor<'static>,
}

impl<W: Write> Writer<W> {
    pub fn new(mut output: W) -> io::Result<Self> {
        output.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
        Ok(Self { output, pending: Vec::new(), compressor: zstd::bulk::Compressor::new(3)? })
    }

    pub fn write(&mut self, record: &Record) -> io::Result<()> {
        postcard::to_io(record, &mut self.pending).map_err(io::Error::other)?;
        if self.pending.len() >= BLOCK_TARGET { self.flush() } else { Ok(()) }
    }

    pub fn output(&mut self) -> &mut W {
        &mut self.output
    }

    /// Closes the current block, which makes its records visible to readers.
    pub fn flush(&mut self) -> io::Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let mut packed = self.compressor.compress(&self.pending)?;
        // Padding keeps even the most repetitive trace within what a reader agrees to unpack.
        packed.resize(packed.len().max(self.pending.len().div_ceil(EXPANSION_LIMIT as usize)), 0);
        self.pending.clear();
        let length = (packed.len() as u32).to_le_bytes();
        let checksum = crc32fast::hash(&packed).to_le_bytes();
        self.output.write_all(&[&length[..], &checksum, &packed].concat())
    }
}

/// Why a reader has no next record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReadStop {
    /// No further whole block is there. If the file grows, reading can go on.
    EndOfFile,
    /// The block at this offset can't be used.
    Damaged { offset: u64, cause: String },
}

/// Where a record lies in its file.
#[derive(Clone, Copy, Debug, Default)]
pub struct Position {
    payload: Payload,
    /// Within the block's content.
    position: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Payload {
    offset: u64,
    length: u32,
    checksum: u32,
}

/// A block that a [`Reader`] has been through, read again.
pub(super) struct Block {
    payload: Payload,
    records: Vec<u8>,
}

impl Block {
    pub fn read(file: &File, Position { payload, .. }: Position) -> Result<Self> {
        let mut packed = vec![0; payload.length as usize];
        match file.read_exact_at(&mut packed, payload.offset) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => bail!("it has shrunk"),
            result => result?,
        }
        ensure!(crc32fast::hash(&packed) == payload.checksum, "it has been overwritten");
        let records = unpack(&packed, BLOCK_LIMIT).context("a block can't be unpacked")?;
        Ok(Self { payload, records })
    }

    pub fn holds(&self, place: Position) -> bool {
        self.payload == place.payload
    }

    pub fn record(&self, place: Position) -> Result<Record> {
        let bytes = self.records.get(place.position as usize..).unwrap_or_default();
        postcard::from_bytes(bytes).context("a record can't be decoded")
    }
}

pub struct Reader<R> {
    input: R,
    /// Where the block in `packed` starts.
    offset: u64,
    /// As much of the next block as has been read, with its header.
    packed: Vec<u8>,
    records: Vec<u8>,
    position: usize,
    allowance: u64,
    last: Position,
}

impl<R: Read> Reader<R> {
    pub fn new(mut input: R) -> Result<Self> {
        let mut header = Vec::new();
        input.by_ref().take(FILE_HEADER as u64).read_to_end(&mut header)?;
        ensure!(!header.is_empty(), "it is empty, not a heaptrace trace");
        let Some(version) = header.strip_prefix(MAGIC).and_then(<[u8]>::first_chunk) else {
            bail!("it is not a heaptrace trace");
        };
        let version = u32::from_le_bytes(*version);
        ensure!(
            version <= VERSION,
            "its format version {version} is newer than this heaptrace's {VERSION}; upgrade heaptrace"
        );
        Ok(Self {
            input,
            offset: FILE_HEADER as u64,
            packed: Vec::new(),
            records: Vec::new(),
            position: 0,
            allowance: EXPANSION_ALLOWANCE,
            last: Position::default(),
        })
    }

    /// How many bytes of the file lie in the blocks read so far.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Where the last record lies.
    pub(super) fn place(&self) -> Position {
        self.last
    }

    pub fn next_record(&mut self) -> Result<Record, ReadStop> {
        while self.position == self.records.len() {
            self.next_block()?;
        }
        let (record, rest) = postcard::take_from_bytes(&self.records[self.position..])
            .map_err(|_| self.damaged("a record can't be decoded"))?;
        self.last.position = self.position as u32;
        self.position = self.records.len() - rest.len();
        Ok(record)
    }

    fn next_block(&mut self) -> Result<(), ReadStop> {
        self.fill(BLOCK_HEADER)?;
        let (words, _) = self.packed.as_chunks();
        let (length, checksum) = (u32::from_le_bytes(words[0]), u32::from_le_bytes(words[1]));
        if u64::from(length) > BLOCK_LIMIT {
            return Err(self.damaged("a block is too large"));
        }
        self.fill(BLOCK_HEADER + length as usize)?;
        let packed = &self.packed[BLOCK_HEADER..];
        if crc32fast::hash(packed) != checksum {
            return Err(self.damaged("a checksum is wrong"));
        }
        let allowance = self.allowance + u64::from(length) * EXPANSION_LIMIT;
        let records = unpack(packed, allowance.min(BLOCK_LIMIT))
            .ok_or_else(|| self.damaged("a block can't be unpacked within the size limit"))?;
        self.allowance = allowance - records.len() as u64;
        self.last.payload = Payload { offset: self.offset + BLOCK_HEADER as u64, length, checksum };
        self.offset += self.packed.len() as u64;
        self.packed.clear();
        (self.records, self.position) = (records, 0);
        Ok(())
    }

    fn fill(&mut self, length: usize) -> Result<(), ReadStop> {
        let missing = length.saturating_sub(self.packed.len());
        match self.input.by_ref().take(missing as u64).read_to_end(&mut self.packed) {
            Ok(read) if read == missing => Ok(()),
            Ok(_) => Err(ReadStop::EndOfFile),
            Err(error) => Err(self.damaged(&error.to_string())),
        }
    }

    fn damaged(&self, cause: &str) -> ReadStop {
        ReadStop::Damaged { offset: self.offset, cause: cause.to_owned() }
    }
}

/// The first record of a trace.
pub fn read_start(mut file: &File) -> Option<Start> {
    file.rewind().ok()?;
    match Reader::new(file).ok()?.next_record() {
        Ok(Record::Start(start)) => Some(start),
        _ => None,
    }
}

/// The end, read without unpacking earlier blocks, and with the ending that a witness has added.
/// `None` if the trace is cut off or damaged.
pub fn read_end(file: &File) -> Option<End> {
    let (mut input, mut header) = (BufReader::new(file), [0; FILE_HEADER]);
    input.rewind().and_then(|()| input.read_exact(&mut header)).ok()?;
    let (mut blocks, mut next, mut block) = (Vec::new(), FILE_HEADER as u64, [0; BLOCK_HEADER]);
    while input.read_exact(&mut block).is_ok() {
        let length = u32::from_le_bytes(*block.first_chunk()?);
        input.seek_relative(length.into()).ok()?;
        blocks.push(next);
        next += BLOCK_HEADER as u64 + u64::from(length);
    }
    let mut late = None;
    for start in blocks.into_iter().rev() {
        input.seek(SeekFrom::Start(start)).ok()?;
        let length = std::mem::replace(&mut next, start) - start;
        let mut reader = Reader::new(header.chain(input.by_ref().take(length))).ok()?;
        let records = Vec::from_iter(std::iter::from_fn(|| reader.next_record().ok()));
        records.first()?;
        for record in records.into_iter().rev() {
            match record {
                Record::Limit(LimitEvent::LateEnd(_, ending)) => late = Some(ending),
                Record::Limit(_) => {}
                Record::End(end) => return Some(End { ending: late.unwrap_or(end.ending), ..end }),
                _ => return None,
            }
        }
    }
    None
}

/// Adds records to a trace that nobody else writes, in place of a last block that was cut off.
pub fn append_records(file: &File, records: &[Record]) -> io::Result<()> {
    let (size, mut end, mut length) = (file.metadata()?.len(), FILE_HEADER as u64, [0; 4]);
    while file.read_exact_at(&mut length, end).is_ok() {
        match end + BLOCK_HEADER as u64 + u64::from(u32::from_le_bytes(length)) {
            next if next <= size => end = next,
            _ => break,
        }
    }
    let mut writer = Writer::new(Vec::new())?;
    records.iter().try_for_each(|record| writer.write(record))?;
    writer.flush()?;
    file.set_len(end)?;
    file.write_all_at(&writer.output[FILE_HEADER..], end)
}

pub(super) fn unpack(packed: &[u8], limit: u64) -> Option<Vec<u8>> {
    let frame = &packed[..zstd::zstd_safe::find_frame_compressed_size(packed).ok()?];
    let size = zstd::zstd_safe::get_frame_content_size(frame).ok()??;
    (size <= limit).then(|| zstd::bulk::decompress(frame, size as usize).ok())?
}
