//! Applies one image's events to its heap. This is the collector's innermost loop.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use hashbrown::HashMap;
use heaptrace_shared::event::{Event, Kind, ModuleEvent, StackChange};
use heaptrace_shared::ring::Corrupt;

use super::catalog::Catalog;
use super::memory::RingReader;
use super::stacks::{Path, Stacks, pseudo_stack};
use super::timebase::Timebase;
use crate::aging::{AccountId, Block, Heap, Ledger};
use crate::trace::{Module, Origin, ProcessId, Pseudo, StackId, ThreadId};

/// No address space is larger.
const MAX_SIZE: u64 = 1 << 57;

/// What all images write to.
pub struct Books {
    pub ledger: Ledger,
    pub catalog: Catalog,
    pub timebase: Timebase,
}

/// A ring, and what its events so far have set up.
pub struct Lane {
    pub reader: RingReader,
    thread: Option<ThreadId>,
    path: Path,
    /// The block that the thread has given to `realloc`. It is out of the table, as another thread
    /// may get its address, but live until the outcome is known.
    reallocating: Option<(u64, Block)>,
}

impl Lane {
    pub fn new(reader: RingReader) -> Self {
        Self { reader, thread: None, path: Path::default(), reallocating: None }
    }

    #[inline(always)]
    pub fn next_stamp(&self) -> Option<u64> {
        Event::stamp(self.reader.consumer.unread())
    }
}

/// What is known of a process image that is in the trace.
pub struct Tracker {
    pub heap: Heap,
    pid: u32,
    stacks: Stacks,
    accounts: HashMap<(StackId, ThreadId), AccountId>,
    pub wrong_stacks: u64,
}

impl Tracker {
    pub fn new(process: ProcessId, pid: u32) -> Self {
        Self {
            heap: Heap::new(process),
            pid,
            stacks: Stacks::new(process),
            accounts: HashMap::new(),
            wrong_stacks: 0,
        }
    }

    pub fn has_allocated(&self) -> bool {
        !self.accounts.is_empty()
    }

    /// Applies the lane's events up to the stamp `last`, or until the open bucket is over.
    #[inline(always)]
    pub fn drain(&mut self, lane: &mut Lane, last: u64, books: &mut Books) -> Result<(), Corrupt> {
        loop {
            let words = lane.reader.consumer.unread();
            let Some(stamp) = Event::stamp(words).filter(|&stamp| stamp <= last) else {
                return Ok(());
            };
            if !books.ledger.advance(books.timebase.time_of(stamp)) {
                return Ok(());
            }
            let event = Event::read(words)?;
            self.apply(&event, lane, books)?;
            lane.reader.consumer.advance(event.words);
            if lane.reader.consumer.held() >= lane.reader.consumer.ring.capacity / 4 {
                lane.reader.release();
            }
        }
    }

    #[inline(always)]
    fn apply(
        &mut self,
        event: &Event<'_>,
        lane: &mut Lane,
        books: &mut Books,
    ) -> Result<(), Corrupt> {
        let head = event.head;
        if head.kind == Kind::Free {
            self.heap.free(&mut books.ledger, head.address);
        } else if matches!(head.kind, Kind::Allocate | Kind::Reallocate) {
            if head.kind == Kind::Reallocate {
                self.finish_realloc(lane, &mut books.ledger);
            }
            let change = StackChange::from_detail(head.detail);
            let stack =
                self.stacks.follow(&mut lane.path, change, event.payload, &mut books.catalog)?;
            let thread = lane.thread.filter(|_| head.value < MAX_SIZE).ok_or(Corrupt)?;
            let account = match self.accounts.get(&(stack, thread)) {
                Some(&account) => account,
                None => self.open_account(stack, thread, &mut books.catalog),
            };
            self.heap.allocate(&mut books.ledger, head.address, head.value, account);
        } else {
            return self.apply_other(event, lane, books);
        }
        Ok(())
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
                self.finish_realloc(lane, &mut books.ledger);
                lane.reallocating = self.heap.blocks.remove(address).map(|block| (address, block));
            }
            Kind::ReallocFreed => self.finish_realloc(lane, &mut books.ledger),
            Kind::ReallocFailed => self.cancel_realloc(lane, &mut books.ledger),
            Kind::WrongStack => self.wrong_stacks += 1,
            Kind::Thread => {
                let name: Vec<u8> = event.payload_bytes().take_while(|&byte| byte != 0).collect();
                lane.thread =
                    Some(books.catalog.thread(String::from_utf8_lossy(&name).into_owned()));
            }
            Kind::Module => {
                let place = ModuleEvent::from_head(event.head);
                let mut bytes = event.payload_bytes();
                let build_id = bytes.by_ref().take(place.build_id_length.into()).collect();
                let path: Vec<u8> = bytes.take_while(|&byte| byte != 0).collect();
                let module = Module { path: String::from_utf8_lossy(&path).into_owned(), build_id };
                let id = books.catalog.module(
                    module,
                    OsStr::from_bytes(&path).as_ref(),
                    self.pid,
                    place.start,
                );
                self.stacks.add_module(place, id);
            }
            Kind::Free | Kind::Allocate | Kind::Reallocate => return Err(Corrupt),
        }
        Ok(())
    }

    #[inline(never)]
    fn open_account(
        &mut self,
        stack: StackId,
        thread: ThreadId,
        catalog: &mut Catalog,
    ) -> AccountId {
        let named = if stack == StackId::ROOT {
            pseudo_stack(Pseudo::OutOfContext, catalog)
        } else {
            stack
        };
        let account = self.heap.open_account(catalog.origin(Origin {
            process: self.heap.process,
            thread,
            stack: named,
        }));
        self.accounts.insert((stack, thread), account);
        account
    }

    fn finish_realloc(&mut self, lane: &mut Lane, ledger: &mut Ledger) {
        if let Some((_, block)) = lane.reallocating.take() {
            self.heap.bury_rarely(ledger, block);
        }
    }

    /// The `realloc` failed or never returned, so its block stays.
    pub fn cancel_realloc(&mut self, lane: &mut Lane, ledger: &mut Ledger) {
        if let Some((address, block)) = lane.reallocating.take()
            && let Some(newer) = self.heap.blocks.insert(address, block)
        {
            // Another thread was given the address, so the block was freed after all.
            self.heap.blocks.insert(address, newer);
            self.heap.bury_rarely(ledger, block);
        }
    }
}
