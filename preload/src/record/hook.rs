//! Turns one call of the program into events.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::compiler_fence;

use heaptrace_shared::event::{Head, Kind, StackChange};
use heaptrace_shared::layout::mode;

use super::start::{ensure_started, follow_any_fork};
use super::thread::{self, Thread};
use super::{sampler, switch};
use crate::session::{self, current_session, header, heartbeat, sampled};
use crate::sys::{self, INTERNAL, RECORDING, STALE_EPOCH, critical_section, local};
use crate::unwind::{self, Caller};

/// Whether to record an allocation. The library has started when this returns.
#[inline(always)]
pub fn should_record_allocation(size: usize) -> bool {
    session::mode() == mode::EXACT || decide(|| sampler::takes(size))
}

/// Whether to record a free. The library has started when this returns.
#[inline(always)]
pub fn should_record_free(address: usize) -> bool {
    session::mode() == mode::EXACT || decide(|| sampled::remove(address))
}

/// Whether to record what is never sampled.
#[inline(always)]
pub fn should_record() -> bool {
    match session::mode() {
        mode::EXACT | mode::SAMPLING => true,
        mode::PAUSED | mode::OFF => false,
        _ => decide(|| true),
    }
}

#[cold]
#[inline(never)]
fn decide(is_sampled: impl FnOnce() -> bool) -> bool {
    ensure_started();
    // A new header's mode is 0 for an instant.
    if matches!(session::mode(), mode::STARTING | 0) {
        switch::end_pause();
    }
    match session::mode() {
        mode::EXACT => true,
        mode::SAMPLING => is_sampled(),
        _ => false,
    }
}

/// A call that is being recorded. Calls nested in it, such as an allocator's own, are not.
pub struct Hook {
    caller: Caller,
}

impl Hook {
    #[inline(always)]
    pub fn enter(caller: Caller) -> Option<Self> {
        if local().busy.get() != 0 && is_nested(caller) {
            return None;
        }
        local().busy.set(caller.sp());
        Some(Self { caller })
    }

    #[inline(always)]
    pub fn allocated(self, kind: Kind, address: usize, size: usize) {
        self.record(
            #[inline(always)]
            |thread| {
                let head = Head { kind, address: address as u64, value: size as u64, detail: 0 };
                let written = thread.stack.send(head, self.caller.registers(), &mut thread.output);
                if let Some(session) = current_session() {
                    if session.sample_bytes != 0 {
                        sampled::insert(address);
                    }
                    if session.verify && written && !unwind::matches_reference(&thread.stack) {
                        thread.output.short(Head::short(Kind::WrongStack, address as u64));
                    }
                }
                written
            },
        );
    }

    /// Records a free even if it is nested in another call. One of an unknown block does no harm.
    #[cold]
    pub fn free_at_any_depth(caller: Caller, block: usize) {
        let busy = local().busy.get();
        if busy == INTERNAL || busy & RECORDING != 0 {
            Self::enter(caller).inspect(|hook| hook.short(Kind::Free, block));
        } else {
            Self { caller }.short(Kind::Free, block);
            local().busy.set(busy);
        }
    }

    /// Records a `realloc`, which `real` carries out, for whichever of its two blocks are wanted.
    #[inline(always)]
    pub fn reallocate(
        self,
        old: (usize, bool),
        new: (usize, bool),
        real: impl FnOnce() -> usize,
    ) -> usize {
        self.replace(old, new, || Some(real()).filter(|&block| block != 0 || new.0 == 0))
    }

    /// The same, where `real` gives `None` if the old block stays.
    #[inline(always)]
    pub fn replace(
        self,
        (old, wants_old): (usize, bool),
        (size, wants_new): (usize, bool),
        real: impl FnOnce() -> Option<usize>,
    ) -> usize {
        // Another thread may be given the old address before the real call returns.
        if wants_old {
            self.short(Kind::ReallocBegin, old);
        }
        let Some(block) = real() else {
            if wants_old {
                self.realloc_failed(old);
            }
            return 0;
        };
        if wants_new && block != 0 {
            self.allocated(if wants_old { Kind::Reallocate } else { Kind::Allocate }, block, size);
        } else if wants_old {
            self.short(Kind::ReallocFreed, old);
        }
        block
    }

    /// An event with nothing but an address.
    #[inline(always)]
    pub fn short(&self, kind: Kind, address: usize) {
        self.record(
            #[inline(always)]
            |thread| thread.output.short(Head::short(kind, address as u64)),
        );
    }

    /// A long event without a stack.
    pub fn long(&self, head: Head, payload: impl ExactSizeIterator<Item = u64>) {
        self.record(|thread| thread.output.long(head, payload));
    }

    /// See [`Kind::Map`].
    pub fn mapped(&self, head: Head, malloc: usize) {
        self.record(|thread| {
            let Some(change) = thread.stack.unwind(self.caller.registers(), 0, &mut thread.output)
            else {
                return false;
            };
            let mut frames = thread.stack.frames_from(0);
            let payload = (0..frames.len() + 1).map(|_| frames.next().unwrap_or(malloc as u64));
            let detail = StackChange { keep: 0, ..change }.detail();
            thread.output.long(Head { detail, ..head }, payload)
        });
    }

    #[cold]
    fn realloc_failed(&self, address: usize) {
        if session::mode() == mode::SAMPLING {
            sampled::insert(address);
        }
        self.short(Kind::ReallocFailed, address);
    }

    #[inline(always)]
    fn record(&self, write: impl FnOnce(&mut Thread) -> bool) {
        let local = local();
        local.busy.set(self.caller.sp() | RECORDING);
        // A signal handler on this thread must see the flag for as long as it applies.
        compiler_fence(SeqCst);
        // SAFETY: it is this thread's, and no other hook is at work on this thread.
        let current = unsafe { thread::current().as_mut() }.filter(|it| it.epoch == sys::epoch());
        if let Some(thread) = current.or_else(refresh)
            && !write(thread)
        {
            thread.epoch = STALE_EPOCH;
            thread.output.count_lost();
        }
        compiler_fence(SeqCst);
        local.busy.set(self.caller.sp());
    }
}

impl Drop for Hook {
    #[inline(always)]
    fn drop(&mut self) {
        local().busy.set(0);
    }
}

/// For a hook that finds its thread busy with another. Counts the event as lost if it is one.
#[cold]
#[inline(never)]
fn is_nested(caller: Caller) -> bool {
    let busy = local().busy.get();
    if busy == INTERNAL {
        return true;
    }
    // A hook further down this same stack can't be running any more: a `longjmp` has left it.
    if caller.sp() >= busy & !RECORDING && !sys::on_alternate_stack() {
        if busy & RECORDING != 0 {
            sys::next_epoch();
        }
        return false;
    }
    if busy & RECORDING != 0 {
        header().lost.fetch_add(1, Relaxed);
    } else if busy.wrapping_sub(caller.sp()) >= LEAST_SIGNAL_FRAME {
        count_if_in_handler(caller, busy);
    }
    true
}

/// No signal frame is smaller, on any processor.
const LEAST_SIGNAL_FRAME: usize = 1024;

/// A call from inside the allocator is its own, unless a signal has come in between. A handler's
/// call can't be recorded, as it may lie between the two events of a `realloc`, so it is lost.
fn count_if_in_handler(caller: Caller, busy: usize) {
    Hook { caller }
        .record(|thread| !thread.stack.is_in_handler(caller.registers(), busy, &mut thread.output));
    local().busy.set(busy);
}

/// Readies the thread after anything has changed. If it can't record, counts the event as lost.
#[cold]
#[inline(never)]
fn refresh() -> Option<&'static mut Thread> {
    follow_any_fork(false);
    let session = current_session().filter(|_| session::is_recording())?;
    let thread = (!heartbeat::is_stalled())
        .then(|| critical_section(|section| thread::refresh(section, session)))
        .flatten();
    if thread.is_none() {
        // SAFETY: as in `Hook::record`.
        match unsafe { thread::current().as_ref() } {
            Some(thread) => thread.output.count_lost(),
            None => _ = header().lost.fetch_add(1, Relaxed),
        }
    }
    thread
}
