//! Leaves the bulk of a large trace in its file, and reads it again when it is needed.
//!
//! Buckets and graph parts stay in memory until they fill [`HELD_BYTES`], so a small trace is read
//! once. Of the later ones, only the position in the file is kept. That position stays valid unless
//! someone overwrites the file: blocks never change, and compaction leaves an open file as it is.

use std::borrow::Cow;
use std::fs::File;
use std::sync::OnceLock;

use anyhow::{Result, anyhow};

use super::Record;
use super::file::{Block, Position};

const HELD_BYTES: usize = 64 << 20;

#[derive(Clone, Debug)]
pub enum Stored<T> {
    Held(T),
    InFile(Position),
}

#[derive(Debug, Default)]
pub(super) struct Backing {
    /// `None` for a pipe, whose records all stay in memory.
    file: Option<File>,
    held_bytes: usize,
    /// Why a record could not be read again.
    failure: OnceLock<String>,
}

impl Backing {
    pub fn new(file: Option<File>) -> Self {
        let file = file.filter(|file| file.metadata().is_ok_and(|it| it.is_file()));
        Self { file, ..Self::default() }
    }

    pub fn is_full(&self) -> bool {
        self.held_bytes >= HELD_BYTES
    }

    /// `bytes` is what `item` takes in memory.
    pub fn store<T>(&mut self, item: T, bytes: usize, place: Option<Position>) -> Stored<T> {
        match place.filter(|_| self.is_full() && self.file.is_some()) {
            Some(place) => Stored::InFile(place),
            None => {
                self.held_bytes += bytes;
                Stored::Held(item)
            }
        }
    }

    pub fn rereader(&self) -> Rereader<'_> {
        Rereader { backing: self, block: None }
    }

    pub fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |cause| Err(unreadable(cause)))
    }
}

/// Reads records in the order of the file, and unpacks each of their blocks once.
pub(super) struct Rereader<'b> {
    backing: &'b Backing,
    block: Option<Block>,
}

impl Rereader<'_> {
    /// `from_record` takes the item out of its record. [`Backing::check`] repeats any failure.
    pub fn get<'s, T: Clone>(
        &mut self,
        stored: &'s Stored<T>,
        from_record: impl FnOnce(Record) -> Option<T>,
    ) -> Result<Cow<'s, T>> {
        match stored {
            Stored::Held(item) => Ok(Cow::Borrowed(item)),
            &Stored::InFile(place) => (self.read(place))
                .and_then(|record| from_record(record).ok_or_else(|| anyhow!("it has changed")))
                .map(Cow::Owned)
                .map_err(|error| {
                    unreadable(self.backing.failure.get_or_init(|| error.to_string()))
                }),
        }
    }

    fn read(&mut self, place: Position) -> Result<Record> {
        let block = match self.block.take().filter(|block| block.holds(place)) {
            Some(block) => block,
            None => Block::read(self.backing.file.as_ref().expect("a place has a file"), place)?,
        };
        self.block.insert(block).record(place)
    }
}

fn unreadable(cause: &str) -> anyhow::Error {
    anyhow!("can't read the trace a second time: {cause}")
}
