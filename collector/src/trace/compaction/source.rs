//! The records that a rewrite reads.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use anyhow::{Result, bail};

use crate::system::files::descriptor_path;
use crate::trace::{GraphInfo, ReadStop, Reader, Record};

/// The start of a file that may go on growing, and then the blocks that are not in it yet.
pub struct Source {
    pub(super) file: File,
    pub(super) length: u64,
    pub(super) pending: Vec<u8>,
}

impl Source {
    /// All that the file holds now.
    pub fn new(file: &File) -> io::Result<Self> {
        Ok(Self { file: file.try_clone()?, length: file.metadata()?.len(), pending: Vec::new() })
    }

    pub(super) fn size(&self) -> u64 {
        self.length + self.pending.len() as u64
    }

    /// Reads the file and then the pending blocks, without moving the position of `file`.
    pub(super) fn bytes_from(&self, start: u64) -> io::Result<impl Read> {
        let mut file = File::open(descriptor_path(&self.file))?;
        file.seek(SeekFrom::Start(start))?;
        let pending = &self.pending[start.saturating_sub(self.length) as usize..];
        Ok(file.take(self.length.saturating_sub(start)).chain(pending))
    }

    /// Fails at any damage, as a rewrite would lose all that follows it.
    pub fn each(&self, mut visit: impl FnMut(Record) -> Result<()>) -> Result<()> {
        let mut reader = Reader::new(self.bytes_from(0)?)?;
        loop {
            match reader.next_record() {
                Ok(record) => visit(record)?,
                Err(ReadStop::EndOfFile) => return Ok(()),
                Err(ReadStop::Damaged { offset, cause }) => {
                    bail!("it is damaged: {cause} near byte {offset}")
                }
            }
        }
    }

    /// Visits every record but those of the graphs that fail `keeps`.
    pub(super) fn each_with_graphs(
        &self,
        mut keeps: impl FnMut(&GraphInfo) -> bool,
        mut visit: impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        let mut parts = Vec::new();
        self.each(|record| {
            match &record {
                Record::GraphPart(_) => parts.push(record),
                Record::Graph(info) if !keeps(info) => parts.clear(),
                Record::Graph(_) => parts.drain(..).chain([record]).try_for_each(&mut visit)?,
                _ => visit(record)?,
            }
            Ok(())
        })
    }
}
