//! Applies the events that don't come from `malloc`: the calls of `heaptrace.h`, and mappings.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use hashbrown::{HashMap, HashSet};
use heaptrace_shared::event::{Event, Kind, StackChange};
use heaptrace_shared::ring::Corrupt;

use super::Books;
use super::events::{Lane, MAX_SIZE, Tracker};
use super::stacks::Path;
use crate::aging::{Block, CounterId, Heap};
use crate::graph::Label;
use crate::trace::{Notice, Origin, Record};

/// What the program has said of its blocks.
#[derive(Default)]
pub struct Labels {
    /// By address, and whether the block is a pool's. `free` does not look here, so the label of
    /// one of `malloc`'s blocks may outlast it, and is known by its time of birth.
    of: HashMap<(u64, bool), Label>,
    names: HashSet<Arc<str>>,
    /// How many were left by the last sweep.
    swept: usize,
}

impl Labels {
    /// A pool's block comes before the block of `malloc` that begins at the same address.
    fn entry(&mut self, heap: &mut Heap, address: u64) -> Option<&mut Label> {
        if self.of.len() > 2 * self.swept + 1024 {
            self.of.retain(|&(address, pooled), label| {
                pooled || heap.blocks.get(address).is_some_and(|block| block.born == label.born)
            });
            self.names.retain(|name| Arc::strong_count(name) > 1);
            self.swept = self.of.len();
        }
        let pooled = heap.pooled.get(&address).copied();
        let Block { born, size, .. } = pooled.or_else(|| heap.blocks.get(address))?;
        let label = self.of.entry((address, pooled.is_some())).or_default();
        if (label.born, label.size) != (born, size) {
            *label = Label { born, size, ..Label::default() };
        }
        Some(label)
    }

    pub fn list(&self) -> Vec<(u64, Label)> {
        self.of.iter().map(|(&(address, _), label)| (address, label.clone())).collect()
    }
}

fn text(event: &Event<'_>) -> String {
    let bytes: Vec<u8> = event.payload_bytes().take_while(|&byte| byte != 0).collect();
    String::from_utf8_lossy(&bytes).into_owned()
}

impl Tracker {
    pub(super) fn apply_reported(
        &mut self,
        event: &Event<'_>,
        lane: &mut Lane,
        books: &mut Books,
    ) -> Result<(), Corrupt> {
        let (address, value) = (event.head.address, event.head.value);
        let range = address..address.saturating_add(value);
        self.heap.flush(&mut books.timeline);
        match event.head.kind {
            Kind::PoolAllocate => {
                let counter = self.counter(event, lane, books)?;
                if value < self.size_limit {
                    self.labels.of.remove(&(address, true));
                    let block = Block { size: value, counter, born: books.timeline.now() };
                    self.heap.allocate_pooled(&mut books.timeline, address, block);
                }
            }
            Kind::PoolFree => {
                while let Some((&address, &block)) = self.heap.pooled.range(range.clone()).next() {
                    self.heap.pooled.remove(&address);
                    self.labels.of.remove(&(address, true));
                    self.heap.count_death(&mut books.timeline, block);
                }
            }
            Kind::PoolMove => {
                let Some(block) = self.heap.pooled.remove(&address) else { return Ok(()) };
                self.heap.place_pooled(&mut books.timeline, value, block);
                match self.labels.of.remove(&(address, true)) {
                    Some(label) => self.labels.of.insert((value, true), label),
                    None => self.labels.of.remove(&(value, true)),
                };
                if let Some(moves) = &mut self.moves {
                    moves.note((address, block.born), (value, block.born));
                }
            }
            Kind::Type => {
                let name = self.labels.names.get_or_insert(text(event).into()).clone();
                if let Some(label) = self.labels.entry(&mut self.heap, address) {
                    label.type_name = Some(name).filter(|name| !name.is_empty());
                }
            }
            Kind::Weak => {
                let label = self.labels.entry(&mut self.heap, address);
                if let (Some(label), Ok(offset)) = (label, u32::try_from(value)) {
                    label.weak.insert(offset);
                }
            }
            Kind::Snapshot => {
                let time = books.timeline.split();
                books.timeline.advance(time);
                let name = Some(text(event)).filter(|name| !name.is_empty());
                let snapshot = books.catalog.snapshot(name, time);
                books.catalog.after_bucket.push(Record::Snapshot(snapshot));
                self.awaited.extend((value != 0).then_some(time));
            }
            Kind::Pause => {
                self.size_limit = if value == 0 { MAX_SIZE } else { 0 };
                if value != 0 && !std::mem::replace(&mut books.catalog.has_paused, true) {
                    let text = "the program paused the recording itself, so the numbers leave out \
                                what it allocated meanwhile";
                    books.catalog.sink.write(Record::Notice(Notice::Warning(text.into())));
                }
            }
            Kind::Map | Kind::Remap => {
                let counter = self.mapping_counter(event, lane, books)?;
                // Otherwise it maps a file, or is older than the recording.
                let is_known = event.head.kind == Kind::Map || !lane.unmapping.is_empty();
                let counter = counter.filter(|_| is_known && value < self.size_limit);
                if event.head.kind == Kind::Remap {
                    lane.remapped = Some((range, counter));
                } else {
                    self.heap.map(&mut books.timeline, range, counter);
                }
            }
            Kind::UnmapBegin => lane.unmapping.extend(self.heap.mappings.take(range)),
            Kind::Unmapped | Kind::UnmapFailed => {
                let pieces = std::mem::take(&mut lane.unmapping);
                if event.head.kind == Kind::Unmapped {
                    self.heap.unmap(&mut books.timeline, pieces);
                } else {
                    self.heap.keep_mapped(&mut books.timeline, pieces);
                }
                // Only now, or the peak would hold the old mapping and the new.
                if let Some((range, counter)) = lane.remapped.take() {
                    self.heap.map(&mut books.timeline, range, counter);
                }
            }
            _ => return Err(Corrupt),
        }
        Ok(())
    }

    /// The counter of the event's stack below `[mmap]`. `None` if the allocator made the call.
    fn mapping_counter(
        &mut self,
        event: &Event<'_>,
        lane: &mut Lane,
        books: &mut Books,
    ) -> Result<Option<CounterId>, Corrupt> {
        let (malloc, frames) = event.payload.split_last().ok_or(Corrupt)?;
        let change = StackChange::from_detail(event.head.detail);
        let thread = lane.thread.filter(|_| change.keep == 0).ok_or(Corrupt)?;
        // The thread's next stack builds on this one.
        self.stacks.walk(&mut lane.path, change, frames, false, &mut books.catalog)?;
        if self.stacks.is_called_beside(frames, malloc.load(Relaxed)) {
            return Ok(None);
        }
        let stack =
            self.stacks.walk(&mut Path::default(), change, frames, true, &mut books.catalog)?;
        let origin = Origin { process: self.heap.process, thread, stack };
        let open = || self.heap.add_counter(books.catalog.origin(origin), thread);
        Ok(Some(*self.counters.entry((stack, thread)).or_insert_with(open)))
    }
}
