//! What the events of one process image, and of each of its threads, have built up so far.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use hashbrown::HashMap;
use heaptrace_shared::event::{Event, Kind, StackChange};
use heaptrace_shared::ring::Corrupt;

use super::interner::Interner;
use super::labels::Labels;
use super::shared_memory::RingReader;
use super::stacks::{LastStack, Stacks};
use super::state::RecordingState;
use crate::aging::{Block, CounterId, Heap, Piece, Timeline};
use crate::graph::Moves;
use crate::trace::{Origin, ProcessId, Pseudo, StackId, ThreadId, Time};

/// No address space is larger.
pub const MAX_SIZE: u64 = 1 << 57;
const FIRST_BLOCKS: usize = 1024;

/// A thread's ring, and what its events so far have set up.
pub struct ThreadRing {
    pub reader: RingReader,
    /// See [`super::backpressure`].
    pub turn_end: Time,
    pub thread: Option<ThreadId>,
    pub stack: LastStack,
    /// What the thread has given to `munmap` or `mremap`, and what the latter has made of it.
    pub unmapping: Vec<Piece>,
    pub remapped: Option<(Range<u64>, Option<CounterId>)>,
    /// The block that the thread has given to `realloc`. It is out of the table, as another thread
    /// may get its address, but live until the outcome is known.
    pub reallocating: Option<(u64, Block)>,
    /// The address that was given to `realloc`, even if its block is older than the recording.
    pub realloc_of: u64,
    /// That address, if no other event comes before the outcome, so that its block stays in the table.
    pub replacing: Option<u64>,
}

impl ThreadRing {
    pub fn new(reader: RingReader) -> Self {
        Self {
            reader,
            turn_end: Time(0),
            thread: None,
            stack: LastStack::default(),
            reallocating: None,
            realloc_of: 0,
            unmapping: Vec::new(),
            remapped: None,
            replacing: None,
        }
    }

    #[inline(always)]
    pub fn next_stamp(&self) -> Option<u64> {
        Event::stamp(self.reader.consumer.unread())
    }
}

/// What is known of a process image that is in the trace.
pub struct Tracker {
    pub heap: Heap,
    pub pid: u32,
    pub stacks: Stacks,
    pub counters: HashMap<(StackId, ThreadId), CounterId>,
    /// Only smaller blocks are counted. It is 0 while the program has paused the recording.
    pub size_limit: u64,
    pub labels: Labels,
    /// The snapshots at which the program waits for its resident memory to be measured.
    pub awaited: Vec<Time>,
    pub wrong_stacks: u64,
    /// The blocks that have moved since the last heap graph, if there has been one.
    pub moves: Option<Moves>,
    /// The address of the first block of each stack, for the earliest stacks. They show where an
    /// arena begins, also once its first blocks are freed.
    pub first_blocks: Vec<u64>,
}

impl Tracker {
    pub fn new(process: ProcessId, pid: u32) -> Self {
        Self {
            heap: Heap::new(process),
            pid,
            stacks: Stacks::new(process),
            counters: HashMap::new(),
            size_limit: MAX_SIZE,
            labels: Labels::default(),
            awaited: Vec::new(),
            wrong_stacks: 0,
            moves: None,
            first_blocks: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn allocate(
        &mut self,
        event: &Event<'_>,
        ring: &mut ThreadRing,
        state: &mut RecordingState,
    ) -> Result<(), Corrupt> {
        let head = event.head;
        let counter = self.counter(event, ring, state)?;
        if head.value >= self.size_limit {
            return if head.value < MAX_SIZE { Ok(()) } else { Err(Corrupt) };
        }
        self.heap.allocate(&mut state.timeline, head.address, head.value, counter);
        Ok(())
    }

    /// Follows the event's stack, and returns the counter of that stack and thread.
    #[inline(always)]
    pub fn counter(
        &mut self,
        event: &Event<'_>,
        ring: &mut ThreadRing,
        state: &mut RecordingState,
    ) -> Result<CounterId, Corrupt> {
        let thread = ring.thread.ok_or(Corrupt)?;
        let open = |stack: StackId, interner: &mut Interner| {
            *self.counters.entry((stack, thread)).or_insert_with(|| {
                if self.first_blocks.len() < FIRST_BLOCKS && event.head.kind != Kind::PoolAllocate {
                    self.first_blocks.push(event.head.address);
                }
                let stack = if stack == StackId::ROOT {
                    interner.pseudo_stack(Pseudo::OutOfContext)
                } else {
                    stack
                };
                let origin = Origin { process: self.heap.process, thread, stack };
                self.heap.counters.add(interner.origin(origin), thread)
            })
        };
        let change = (StackChange::from_detail(event.head.detail), event.payload);
        self.stacks.follow(&mut ring.stack, change, thread, &mut state.interner, open)
    }

    /// The counter of the event's stack below `[mmap]`. `None` if the allocator made the call.
    pub fn mapping_counter(
        &mut self,
        event: &Event<'_>,
        ring: &mut ThreadRing,
        interner: &mut Interner,
    ) -> Result<Option<CounterId>, Corrupt> {
        let (malloc, frames) = event.payload.split_last().ok_or(Corrupt)?;
        let change = StackChange::from_detail(event.head.detail);
        let thread = ring.thread.filter(|_| change.keep == 0).ok_or(Corrupt)?;
        // The thread's next stack builds on this one.
        self.stacks.walk(&mut ring.stack, change, frames, false, interner)?;
        if self.stacks.is_called_beside(frames, malloc.load(Relaxed)) {
            return Ok(None);
        }
        let stack = self.stacks.walk(&mut LastStack::default(), change, frames, true, interner)?;
        let origin = Origin { process: self.heap.process, thread, stack };
        let open = || self.heap.counters.add(interner.origin(origin), thread);
        Ok(Some(*self.counters.entry((stack, thread)).or_insert_with(open)))
    }

    pub fn finish_realloc(&mut self, ring: &mut ThreadRing, timeline: &mut Timeline) {
        if let Some((_, block)) = ring.reallocating.take() {
            self.heap.count_death(timeline, block);
        }
    }

    /// The `realloc` failed or never returned, so its block stays.
    pub fn cancel_realloc(&mut self, ring: &mut ThreadRing, timeline: &mut Timeline) {
        self.heap.flush(timeline);
        if let Some((address, block)) = ring.reallocating.take()
            && let Some(newer) = self.heap.blocks.insert(address, block)
        {
            // Another thread was given the address, so the block was freed after all.
            self.heap.blocks.insert(address, newer);
            self.heap.count_death(timeline, block);
        }
    }
}
