//! Reads much of a live process without costing it memory.
//!
//! `process_vm_readv` pins the pages that it reads, and from Linux 5.19 the kernel first gives a
//! process its own copy of a pinned page that it shares with a fork. The slower file `mem` pins
//! nothing, so such pages are read through that.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use nix::libc;
use parking_lot::Mutex;

use super::maps::{Mapping, page_size};
use super::memory::{LiveMemory, Memory};
use super::modules::{FoundFile, MappedModule};
use super::page_map::PageMap;
use super::procfs;
use super::source::{Source, UsedPages};

pub struct LiveSource {
    /// Any of its threads that is alive.
    pub tid: u32,
    page_map: Mutex<PageMap>,
    file: io::Result<File>,
}

impl LiveSource {
    pub fn open(tid: u32) -> Self {
        let file = File::open(procfs::path(tid, "mem"));
        Self { tid, page_map: Mutex::new(PageMap::open(tid)), file }
    }

    fn read_unpinned(&self, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
        match self.file.as_ref().map_err(io::Error::kind)?.read_at(buffer, address) {
            Err(error) if error.raw_os_error() == Some(libc::EIO) => Ok(0),
            result => result,
        }
    }
}

impl Source for LiveSource {
    fn read_some(&self, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let end = address.checked_add(buffer.len() as u64);
        let Some((end, last)) =
            end.zip(end.and_then(|it| it.checked_next_multiple_of(page_size())))
        else {
            return Ok(0);
        };
        let shared = self.page_map.lock().shared_with_forks(address - address % page_size()..last);
        let runs = shared.into_iter().flat_map(|run| [(run.start, false), (run.end, true)]);
        let mut done = 0;
        for (until, is_shared) in runs.chain([(end, false)]) {
            let until = (until.clamp(address, end) - address) as usize;
            let (at, part) = (address + done as u64, &mut buffer[done..until]);
            done += match is_shared {
                _ if part.is_empty() => 0,
                true => self.read_unpinned(at, part)?,
                false => LiveMemory(self.tid).read_some(at, part)?,
            };
            if done < until {
                break;
            }
        }
        Ok(done)
    }

    fn used_pages(&self) -> UsedPages<'_> {
        Box::new(|mapping, range| self.page_map.lock().used(mapping, range))
    }

    fn module_file(&self, mapping: &Mapping, build_id: Vec<u8>) -> FoundFile {
        let mut module =
            MappedModule::new(self.tid, mapping.range.start, mapping.name.as_bytes(), build_id);
        FoundFile { file: module.open(), root: module.root(), identity: module.identity }
    }
}

impl Memory for LiveSource {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        (self.read_some(address, buffer).ok()? == buffer.len()).then_some(())
    }

    fn touched(&self, ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
        LiveMemory(self.tid).touched(ranges)
    }
}
