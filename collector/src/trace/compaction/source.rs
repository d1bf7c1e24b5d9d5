//! The records that a rewrite reads.

use std::fs::File;
use std::io::Read;

use anyhow::{Result, bail};

use crate::system::files::descriptor_path;
use crate::trace::{Reader, Record, Stop};

/// The start of a file that may go on growing, and then the blocks that are not in it yet.
pub struct Source {
    pub(super) file: File,
    pub(super) length: u64,
    pub(super) pending: Vec<u8>,
}

impl Source {
    /// All that the file holds now.
    pub fn new(file: &File) -> std::io::Result<Self> {
        Ok(Self { file: file.try_clone()?, length: file.metadata()?.len(), pending: Vec::new() })
    }

    pub(super) fn size(&self) -> u64 {
        self.length + self.pending.len() as u64
    }

    /// Fails at any damage, as a rewrite would lose all that follows it.
    pub(super) fn each(&self, mut visit: impl FnMut(Record) -> Result<()>) -> Result<()> {
        let file = File::open(descriptor_path(&self.file))?;
        let mut reader = Reader::new(file.take(self.length).chain(&self.pending[..]))?;
        loop {
            match reader.next_record() {
                Ok(record) => visit(record)?,
                Err(Stop::EndOfFile) => return Ok(()),
                Err(Stop::Damaged { offset, cause }) => {
                    bail!("it is damaged: {cause} near byte {offset}")
                }
            }
        }
    }
}
