//! Applies one image's events to its heap. This is the collector's innermost loop.

use std::ops::Range;
use std::sync::atomic::AtomicU64;

use hashbrown::HashMap;
use heaptrace_shared::event::{Event, Kind, ModuleEvent, StackChange};
use heaptrace_shared::ring::Corrupt;

use super::Books;
use super::catalog::Catalog;
use super::memory::RingReader;
use super::reported::Labels;
use super::stacks::{Path, Stacks, pseudo_stack};
use crate::aging::{Block, CounterId, Heap, Piece, Timeline};
use crate::graph::Moves;
use crate::process::modules::MappedModule;
use crate::trace::{Origin, ProcessId, Pseudo, StackId, ThreadId, Time};

/// No address space is larger.
pub const MAX_SIZE: u64 = 1 << 57;

/// How many words are applied before the clock is read to see whether a heartbeat is due.
pub const WORDS_PER_STEP: u64 = 1 << 12;

/// A ring, and what its events so far have set up.
pub struct Lane {
    pub reader: RingReader,
    /// See [`turns`](super::turns).
    pub turn_end: Time,
    pub(super) thread: Option<ThreadId>,
    pub(super) path: Path,
    /// What the thread has given to `munmap` or `mremap`, and what the latter has made of it.
    pub(super) unmapping: Vec<Piece>,
    pub(super) remapped: Option<(Range<u64>, Option<CounterId>)>,
    /// The block that the thread has given to `realloc`. It is out of the table, as another thread
    /// may get its address, but live until the outcome is known.
    pub reallocating: Option<(u64, Block)>,
    /// Its address, also if it is older than the recording.
    realloc_of: u64,
    /// The same where no other event comes between, so that it can stay in the table.
    replacing: Option<u64>,
}

impl Lane {
    pub fn new(reader: RingReader) -> Self {
        Self {
            reader,
            turn_end: Time(0),
            thread: None,
            path: Path::default(),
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

/// Whether `words` begin with the end of a `realloc` that is stamped up to `last`.
#[inline(always)]
fn is_uninterrupted_realloc(words: &[AtomicU64], last: u64) -> bool {
    Event::stamp(words).is_some_and(|stamp| stamp <= last)
        && Event::read(words).is_ok_and(|event| event.head.kind == Kind::Reallocate)
}

/// What is known of a process image that is in the trace.
pub struct Tracker {
    pub heap: Heap,
    pid: u32,
    pub(super) stacks: Stacks,
    pub(super) counters: HashMap<(StackId, ThreadId), CounterId>,
    /// Only smaller blocks are counted. It is 0 while the program has paused the recording.
    pub(super) size_limit: u64,
    pub labels: Labels,
    /// The snapshots at which the program waits for its resident memory to be measured.
    pub(super) awaited: Vec<Time>,
    pub wrong_stacks: u64,
    /// Since the last heap graph, if there has been one.
    pub moves: Option<Moves>,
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
        }
    }

    /// Queues the lane's events up to the stamp `last`, or until the open bucket is over.
    #[inline(always)]
    pub fn drain(&mut self, lane: &mut Lane, last: u64, books: &mut Books) -> Result<(), Corrupt> {
        let mut words = lane.reader.consumer.unread();
        let unread = words.len();
        // The thread gets its room back in between.
        let step = WORDS_PER_STEP.min(lane.reader.consumer.ring.capacity / 8);
        let stretch = lane.reader.consumer.before_wrap().min(step);
        let rest = unread.saturating_sub(stretch as usize);
        while words.len() > rest {
            let Some(stamp) = Event::stamp(words).filter(|&stamp| stamp <= last) else { break };
            if !books.timeline.advance(books.timebase.time_of(stamp)) {
                break;
            }
            let event = Event::read(words)?;
            words = &words[event.words..];
            let head = event.head;
            if head.kind == Kind::Free {
                self.heap.free(&mut books.timeline, head.address);
            } else if head.kind == Kind::Allocate {
                self.allocate(&event, lane, books)?;
            } else if head.kind == Kind::ReallocBegin
                && self.moves.is_none()
                && words.len() > rest
                && is_uninterrupted_realloc(words, last)
            {
                lane.replacing = Some(head.address);
            } else {
                self.apply_other(&event, lane, books)?;
            }
        }
        lane.reader.consumer.advance(unread - words.len());
        if lane.reader.consumer.unreleased() >= lane.reader.consumer.ring.capacity / 8 {
            lane.reader.release();
        }
        Ok(())
    }

    #[inline(always)]
    fn allocate(
        &mut self,
        event: &Event<'_>,
        lane: &mut Lane,
        books: &mut Books,
    ) -> Result<(), Corrupt> {
        let head = event.head;
        let counter = self.counter(event, lane, books)?;
        if head.value >= self.size_limit {
            return if head.value < MAX_SIZE { Ok(()) } else { Err(Corrupt) };
        }
        self.heap.allocate(&mut books.timeline, head.address, head.value, counter);
        Ok(())
    }

    /// Follows the event's stack.
    #[inline(always)]
    pub(super) fn counter(
        &mut self,
        event: &Event<'_>,
        lane: &mut Lane,
        books: &mut Books,
    ) -> Result<CounterId, Corrupt> {
        let thread = lane.thread.ok_or(Corrupt)?;
        let open = |stack: StackId, catalog: &mut Catalog| {
            *self.counters.entry((stack, thread)).or_insert_with(|| {
                let stack = if stack == StackId::ROOT {
                    pseudo_stack(Pseudo::OutOfContext, catalog)
                } else {
                    stack
                };
                let origin = Origin { process: self.heap.process, thread, stack };
                self.heap.add_counter(catalog.origin(origin), thread)
            })
        };
        let change = (StackChange::from_detail(event.head.detail), event.payload);
        self.stacks.follow(&mut lane.path, change, thread, &mut books.catalog, open)
    }

    #[inline(never)]
    fn apply_other(
        &mut self,
        event: &Event<'_>,
        lane: &mut Lane,
        books: &mut Books,
    ) -> Result<(), Corrupt> {
        let address = event.head.address;
        match event.head.kind {
            Kind::ReallocBegin => {
                self.finish_realloc(lane, &mut books.timeline);
                self.heap.flush(&mut books.timeline);
                lane.reallocating = self.heap.blocks.remove(address).map(|block| (address, block));
                lane.realloc_of = address;
            }
            Kind::Reallocate => {
                if let Some(moves) = &mut self.moves {
                    let born = lane.reallocating.map_or(Time(0), |(_, block)| block.born);
                    moves.note((lane.realloc_of, born), (address, books.timeline.now()));
                }
                lane.replacing
                    .take()
                    .into_iter()
                    .for_each(|old| self.heap.free(&mut books.timeline, old));
                self.finish_realloc(lane, &mut books.timeline);
                self.allocate(event, lane, books)?;
            }
            Kind::ReallocFreed => self.finish_realloc(lane, &mut books.timeline),
            Kind::ReallocFailed => self.cancel_realloc(lane, &mut books.timeline),
            Kind::WrongStack => self.wrong_stacks += 1,
            Kind::Thread => {
                let name: Vec<u8> = event.payload_bytes().take_while(|&byte| byte != 0).collect();
                lane.thread =
                    Some(books.catalog.thread(String::from_utf8_lossy(&name).into_owned()));
            }
            Kind::Module => {
                let place = ModuleEvent::from_head(event.head);
                let payload = Vec::from_iter(event.payload_bytes());
                let mapped = MappedModule::announced(self.pid, place, &payload).ok_or(Corrupt)?;
                self.stacks.add_module(place, books.catalog.module(mapped));
            }
            _ => self.apply_reported(event, lane, books)?,
        }
        Ok(())
    }

    fn finish_realloc(&mut self, lane: &mut Lane, timeline: &mut Timeline) {
        if let Some((_, block)) = lane.reallocating.take() {
            self.heap.count_death(timeline, block);
        }
    }

    /// The `realloc` failed or never returned, so its block stays.
    pub fn cancel_realloc(&mut self, lane: &mut Lane, timeline: &mut Timeline) {
        self.heap.flush(timeline);
        if let Some((address, block)) = lane.reallocating.take()
            && let Some(newer) = self.heap.blocks.insert(address, block)
        {
            // Another thread was given the address, so the block was freed after all.
            self.heap.blocks.insert(address, newer);
            self.heap.count_death(timeline, block);
        }
    }
}
