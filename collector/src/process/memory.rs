//! The memory of another process: the trait through which all of it is read, and access to a
//! process that is alive. The program controls every byte, so whatever is read may be garbage.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use object::pod::{Pod, bytes_of_slice_mut, slice_from_bytes};

use super::maps::{Mapping, page_size};
use super::page_map::{PageMap, pieces};
use super::procfs::{self, pid};

/// No table that is read as an array is nearly as long.
const LONGEST_ARRAY: usize = 4 << 20;
/// How much of the page map is read with one call.
const PAGE_MAP_BATCH: u64 = 256 << 20;

/// Memory to read, by the addresses that it has in its process. It may have holes.
///
/// Only `read` is required. Memory that lies in the collector overrides the others to use slices.
pub trait Memory {
    /// `None` unless the whole buffer could be filled.
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()>;

    fn word(&self, address: u64) -> Option<u64> {
        let mut word = [0; 8];
        self.read(address, &mut word).map(|()| u64::from_ne_bytes(word))
    }

    /// The aligned words in `range` that can be read, each after its address.
    fn words(&self, range: Range<u64>) -> Box<dyn Iterator<Item = (u64, u64)> + '_> {
        let addresses = (range.start.div_ceil(8)..range.end / 8).map(|index| index * 8);
        Box::new(addresses.filter_map(|at| Some((at, self.word(at)?))))
    }

    /// The first two words of each page that can be read, after its address. `range` starts with
    /// a page.
    fn page_heads(&self, range: Range<u64>) -> Box<dyn Iterator<Item = (u64, [u64; 2])> + '_> {
        let pages = range.step_by(page_size() as usize);
        Box::new(pages.filter_map(|at| Some((at, [self.word(at)?, self.word(at + 8)?]))))
    }

    /// The parts of `ranges`, which are whole pages, that may have been written to. A search keeps
    /// to these, as reading any other page of a live process costs it memory for page tables.
    fn touched(&self, ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
        ranges
    }
}

impl dyn Memory + '_ {
    /// Consecutive words, such as the first fields of a structure.
    pub fn fields<const N: usize>(&self, address: u64) -> Option<[u64; N]> {
        let mut words = [0; N];
        self.read(address, bytes_of_slice_mut(&mut words)).map(|()| words)
    }

    pub fn value<T: Pod>(&self, address: u64) -> Option<T> {
        self.array(address, 1)?.pop()
    }

    pub fn array<T: Pod>(&self, address: u64, count: usize) -> Option<Vec<T>> {
        let length = count.checked_mul(size_of::<T>()).filter(|&it| it <= LONGEST_ARRAY)?;
        // Words, for their alignment.
        let mut words = vec![0u64; length.div_ceil(8)];
        let bytes = &mut bytes_of_slice_mut(&mut words)[..length];
        self.read(address, bytes)?;
        Some(slice_from_bytes(bytes, count).ok()?.0.to_vec())
    }
}

/// The memory of the process that has this thread, running or stopped. Under its pid, a process
/// whose main thread has ended shows no memory.
#[derive(Clone, Copy)]
pub struct LiveMemory(pub u32);

impl LiveMemory {
    /// Reads up to the first page that can't be read, and returns the number of bytes.
    pub fn read_some(self, address: u64, buffer: &mut [u8]) -> nix::Result<usize> {
        let remote = [RemoteIoVec { base: address as usize, len: buffer.len() }];
        match process_vm_readv(pid(self.0), &mut [IoSliceMut::new(buffer)], &remote) {
            Err(Errno::EFAULT | Errno::EIO) => Ok(0),
            result => result,
        }
    }

    /// Fails where a write by the program itself would. Unlike ptrace, it spares a guard page.
    pub fn write(self, address: u64, bytes: &[u8]) -> Option<()> {
        let remote = [RemoteIoVec { base: address as usize, len: bytes.len() }];
        let written = process_vm_writev(pid(self.0), &[IoSlice::new(bytes)], &remote);
        (written == Ok(bytes.len())).then_some(())
    }
}

impl Memory for LiveMemory {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        (self.read_some(address, buffer) == Ok(buffer.len())).then_some(())
    }

    fn touched(&self, ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
        let (mut page_map, any) =
            (PageMap::open(self.0), Mapping { shared: true, ..Mapping::default() });
        let batches = ranges.into_iter().flat_map(|range| pieces(range, PAGE_MAP_BATCH));
        batches.flat_map(|batch| page_map.used(&any, batch)).collect()
    }
}

/// The same memory through its file in `/proc`. That is slower, but stays tied to one program:
/// after an `exec`, every read fails.
pub struct MemoryFile(pub File);

impl MemoryFile {
    pub fn open(tid: u32) -> io::Result<Self> {
        File::options().read(true).write(true).open(procfs::path(tid, "mem")).map(Self)
    }
}

impl Memory for MemoryFile {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.0.read_exact_at(buffer, address).ok()
    }
}
