//! What a copy of a process is made from: the process itself, or its core file.

use std::io;
use std::ops::Range;

use super::maps::Mapping;
use super::memory::Memory;
use super::modules::FoundFile;

/// Gives the parts of a range of a mapping that the program may have written to.
pub type UsedPages<'a> = Box<dyn FnMut(&Mapping, Range<u64>) -> Vec<Range<u64>> + 'a>;

pub trait Source: Memory {
    /// Reads up to the first page that can't be read, and returns the number of bytes.
    fn read_some(&self, address: u64, buffer: &mut [u8]) -> io::Result<usize>;

    fn used_pages(&self) -> UsedPages<'_>;

    /// The file of the module that has this mapping. Its `build_id` is empty if it has none.
    fn module_file(&self, mapping: &Mapping, build_id: Vec<u8>) -> FoundFile;
}
