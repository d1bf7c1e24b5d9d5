//! What a copy of a process is made from: the process itself, or its core file.

use std::io;
use std::ops::Range;

use super::maps::Mapping;
use super::memory::{LiveMemory, Memory};
use super::modules::{FoundFile, MappedModule};
use super::page_map::PageMap;

/// Gives the parts of a range of a mapping that the program may have written to.
pub type UsedPages<'a> = Box<dyn FnMut(&Mapping, Range<u64>) -> Vec<Range<u64>> + 'a>;

pub trait Source: Memory {
    /// Reads up to the first page that can't be read, and returns the number of bytes.
    fn read_some(&self, address: u64, buffer: &mut [u8]) -> io::Result<usize>;

    fn used_pages(&self) -> UsedPages<'_>;

    /// The file of the module that has this mapping. Its `build_id` is empty if it has none.
    fn module_file(&self, mapping: &Mapping, build_id: Vec<u8>) -> FoundFile;
}

impl Source for LiveMemory {
    fn read_some(&self, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(Self::read_some(*self, address, buffer)?)
    }

    fn used_pages(&self) -> UsedPages<'_> {
        let mut page_map = PageMap::open(self.0);
        Box::new(move |mapping, range| page_map.used(mapping, range))
    }

    fn module_file(&self, mapping: &Mapping, build_id: Vec<u8>) -> FoundFile {
        let mut module =
            MappedModule::new(self.0, mapping.range.start, mapping.name.as_bytes(), build_id);
        FoundFile { file: module.open(), root: module.root(), identity: module.identity }
    }
}
