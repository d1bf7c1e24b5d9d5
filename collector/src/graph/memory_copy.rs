//! A copy of the memory in which a process may keep pointers. It never leaves the collector.
//!
//! Left out are untouched pages, pages that are still as their file has them, and long stretches
//! without any address. So buffers full of data cost no room. Where memory is short, long text is
//! left out too.

use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::long_text;
use super::progress::Progress;
use crate::allocators::{Heaps, may_be_heap};
use crate::process::maps::{Mapping, mapping_at, mappings};
use crate::process::page_map::pieces;
use crate::process::{LiveSource, Memory, Modules, Source, arch, page_size};
use crate::system::spill::Buffer;

/// How much is read with one call, and kept or left out as a whole.
const BATCH: u64 = Buffer::BATCH as u64;
/// How much of the page map is read with one call.
const PAGE_MAP_BATCH: u64 = 256 << 20;
/// Progress is reported each time that room for so much has been made.
const STRIDE: usize = 16 << 20;

pub struct MemoryCopy {
    buffer: Buffer,
    /// In the order of their addresses. No two touch.
    runs: Vec<Run>,
}

struct Run {
    range: Range<u64>,
    /// Where it starts in `buffer`.
    at: usize,
}

impl Memory for MemoryCopy {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.bytes(address, buffer.len()).map(|bytes| buffer.copy_from_slice(bytes))
    }

    fn word(&self, address: u64) -> Option<u64> {
        Some(u64::from_ne_bytes(*self.bytes(address, 8)?.first_chunk()?))
    }

    fn words(&self, range: Range<u64>) -> Box<dyn Iterator<Item = (u64, u64)> + '_> {
        Box::new(self.words(range))
    }

    fn page_heads(&self, range: Range<u64>) -> Box<dyn Iterator<Item = (u64, [u64; 2])> + '_> {
        let size = page_size() as usize;
        let pages = self.parts(range).flat_map(move |(start, bytes)| {
            let first = start.next_multiple_of(size as u64);
            let bytes = bytes.get((first - start) as usize..).unwrap_or_default();
            (first..).step_by(size).zip(bytes.chunks(size))
        });
        Box::new(pages.filter_map(|(at, page)| {
            Some((at, page.as_chunks().0.first_chunk()?.map(u64::from_ne_bytes)))
        }))
    }
}

impl MemoryCopy {
    fn with_capacity(capacity: usize) -> Result<Self> {
        Ok(Self { buffer: Buffer::with_capacity(capacity)?, runs: Vec::new() })
    }

    /// How many bytes were copied.
    pub fn length(&self) -> usize {
        self.buffer.bytes().len()
    }

    /// Memory was too short for it.
    pub fn is_on_disk(&self) -> bool {
        self.buffer.is_on_disk()
    }

    /// An empty copy with room for the heaps of a running process. Having the kernel supply the
    /// pages takes longer than filling them, and this way the program need not wait for it.
    pub fn prepare(pid: u32, progress: &Progress) -> Result<Self> {
        let mappings = mappings(pid)?;
        let is_heap = may_be_heap(&Modules::find(pid, &mappings));
        let used = used_pages(&LiveSource::open(pid), &mappings, progress)?;
        let (total, heaps) = (size(&used), size(used.iter().filter(|it| is_heap(it.0))));
        let mut memory = Self::with_capacity(total + total / 4)?;
        let length = if heaps <= memory.buffer.limit() { heaps } else { 0 };
        for at in (0..length).step_by(STRIDE) {
            progress.report_share("making room", at, length)?;
            memory.buffer.populate(at..length.min(at + STRIDE));
        }
        Ok(memory)
    }

    /// A live `source` is stopped.
    pub fn copy(
        source: &dyn Source,
        mappings: &[Mapping],
        heaps: &Heaps,
        prepared: Option<Self>,
        progress: &Progress,
    ) -> Result<Self> {
        let wanted = used_pages(source, mappings, progress)?;
        let total = size(&wanted);
        let prepared = prepared.filter(|it| it.buffer.capacity() >= total);
        let mut memory = prepared.map_or_else(|| Self::with_capacity(total), Ok)?;
        let (addresses, is_short) = (Addresses::of(mappings), total > memory.buffer.limit());
        let (mut done, mut reported) = (0, 0);
        for (mapping, range) in &wanted {
            // The process is released if the reports stall, so they go by bytes.
            if done - reported >= Buffer::BATCH {
                progress.report_share("copying memory", done, total)?;
                reported = done;
            }
            done += (range.end - range.start) as usize;
            let is_small = mapping.range.end - mapping.range.start <= BATCH;
            let mut at = range.start;
            while at < range.end {
                let buffer = memory.buffer.batch((range.end - at) as usize);
                let read = source.read_some(at, buffer).context("can't read its memory")?;
                let copied = &buffer[..read];
                let parts = match is_short && !is_small {
                    true => long_text::parts_outside(copied),
                    false => Vec::from_iter(std::iter::once(0..read)),
                };
                let has_address = || parts.iter().any(|it| addresses.are_in(&copied[it.clone()]));
                if read > 0 && (is_small || heaps.need(mapping, at, copied) || has_address()) {
                    memory.keep(at, &parts)?;
                }
                // A read ends at a page that can't be read, such as a guard.
                at += (read + page_size() as usize) as u64;
            }
            ensure!(
                !(memory.is_on_disk() && progress.is_pause_too_long()),
                "memory is short, and copying up to {} MiB to a disk would stop it for too long",
                total >> 20
            );
        }
        Ok(memory)
    }

    /// A copy that has only these words, each after its address.
    pub fn of_words(mut words: Vec<(u64, u64)>) -> Result<Self> {
        words.sort_unstable();
        let mut memory = Self::with_capacity(8 * words.len().max(1))?;
        for (address, word) in words {
            if address < 1 << 60 && memory.runs.last().is_none_or(|run| run.range.end <= address) {
                memory.buffer.batch(8).copy_from_slice(&word.to_ne_bytes());
                memory.keep(address, std::slice::from_ref(&(0..8)))?;
            }
        }
        Ok(memory)
    }

    /// Keeps these parts of the buffer's batch, which was read from `address`.
    fn keep(&mut self, address: u64, parts: &[Range<usize>]) -> Result<()> {
        let mut kept = 0;
        for part in parts {
            self.add_run(address + part.start as u64, part.len(), self.length() + kept);
            if part.start != kept {
                self.buffer.batch(part.end).copy_within(part.clone(), kept);
            }
            kept += part.len();
        }
        self.buffer.keep(kept)
    }

    fn add_run(&mut self, address: u64, length: usize, at: usize) {
        let end = address + length as u64;
        match self.runs.last_mut().filter(|run| run.range.end == address) {
            Some(run) => run.range.end = end,
            None => self.runs.push(Run { range: address..end, at }),
        }
    }

    /// Fills `range` with zeros, in the copy.
    pub fn erase(&mut self, range: Range<u64>) {
        let first = self.runs.partition_point(|run| run.range.end <= range.start);
        for run in self.runs[first..].iter().take_while(|run| run.range.start < range.end) {
            let place = |address: u64| {
                run.at + (address.clamp(run.range.start, run.range.end) - run.range.start) as usize
            };
            self.buffer.erase(place(range.start)..place(range.end));
        }
    }

    /// The parts of `range` that were copied, each with its address.
    pub fn parts(&self, range: Range<u64>) -> impl Iterator<Item = (u64, &[u8])> {
        let first = self.runs.partition_point(|run| run.range.end <= range.start);
        self.runs[first..].iter().map_while(move |run| {
            let (start, end) = (run.range.start.max(range.start), run.range.end.min(range.end));
            let at = run.at + (start - run.range.start) as usize;
            (start < end).then(|| (start, &self.buffer.bytes()[at..at + (end - start) as usize]))
        })
    }

    /// `None` unless all of them were copied.
    #[inline]
    pub fn bytes(&self, address: u64, length: usize) -> Option<&[u8]> {
        let run = self.runs.get(self.runs.partition_point(|run| run.range.end <= address))?;
        let at = run.at + address.checked_sub(run.range.start)? as usize;
        (length > 0 && length as u64 <= run.range.end - address)
            .then(|| &self.buffer.bytes()[at..at + length])
    }

    /// The aligned words in `range` that were copied, each after its address. Unlike the trait's
    /// iterator, this one can be inlined into the scan.
    pub fn words(&self, range: Range<u64>) -> impl Iterator<Item = (u64, u64)> {
        self.parts(range.start.saturating_add(7) & !7..range.end).flat_map(|(start, bytes)| {
            let words = bytes.as_chunks().0.iter().enumerate();
            words.map(move |(index, word)| (start + 8 * index as u64, u64::from_ne_bytes(*word)))
        })
    }
}

type Batch<'a> = (&'a Mapping, Range<u64>);

fn used_pages<'a>(
    source: &dyn Source,
    mappings: &'a [Mapping],
    progress: &Progress,
) -> Result<Vec<Batch<'a>>> {
    let (mut used_in, mut batches) = (source.used_pages(), Vec::new());
    for mapping in mappings.iter().filter(|mapping| mapping.may_hold_pointers()) {
        for part in pieces(mapping.range.clone(), PAGE_MAP_BATCH) {
            progress.report("finding the pages in use")?;
            let used = used_in(mapping, part).into_iter();
            batches.extend(used.flat_map(|used| pieces(used, BATCH)).map(|it| (mapping, it)));
        }
    }
    Ok(batches)
}

fn size<'a>(batches: impl IntoIterator<Item = &'a Batch<'a>>) -> usize {
    batches.into_iter().map(|(_, range)| (range.end - range.start) as usize).sum()
}

/// A quick and generous test for words that point into a process's mappings.
struct Addresses<'a> {
    mappings: &'a [Mapping],
    range: Range<u64>,
    /// Which stretches of 4 GiB have a mapping, by the low bits of their number.
    stretches: Vec<bool>,
}

impl<'a> Addresses<'a> {
    fn of(mappings: &'a [Mapping]) -> Self {
        let ranges = || mappings.iter().map(|it| &it.range).filter(|it| it.end < 1 << 57);
        let mut stretches = vec![false; 1 << 16];
        for number in ranges().flat_map(|range| range.start >> 32..=range.end >> 32) {
            stretches[number as u16 as usize] = true;
        }
        let (first, last) = (ranges().next(), ranges().next_back());
        let range = first.map_or(0, |it| it.start)..last.map_or(0, |it| it.end);
        Self { mappings, range, stretches }
    }

    fn are_in(&self, bytes: &[u8]) -> bool {
        let mut words = bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
        words.any(|word| {
            self.is_near(word)
                || arch::untagged(word).is_some_and(|it| self.is_near(it) && self.is_writable(it))
        })
    }

    fn is_near(&self, word: u64) -> bool {
        self.range.contains(&word) && self.stretches[(word >> 32) as u16 as usize]
    }

    /// Without their high bits, too many words of other data are near.
    fn is_writable(&self, address: u64) -> bool {
        mapping_at(self.mappings, address).is_some_and(|it| it.writable)
    }
}
