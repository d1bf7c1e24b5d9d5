//! Turns one call of the program into events.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::compiler_fence;

use heaptrace_shared::event::{Head, Kind, StackChange};
use heaptrace_shared::layout::mode;

use crate::arch::Caller;
use crate::exclusive::exclusive;
use crate::local::{INTERNAL, RECORDING, local};
use crate::thread::{self, STALE, Thread};
use crate::{output, process, sampler, sys, unwind};

/// Whether to record an allocation. Afterwards the real functions are known.
#[inline(always)]
pub fn takes_allocation(size: usize) -> bool {
    process::mode() == mode::EXACT || takes(|| local().countdown.takes(size))
}

/// Whether to record a free. Afterwards the real functions are known.
#[inline(always)]
pub fn takes_free(address: usize) -> bool {
    process::mode() == mode::EXACT || takes(|| sampler::remove(address))
}

/// Whether to record what is never sampled.
#[inline(always)]
pub fn is_recording() -> bool {
    match process::mode() {
        mode::EXACT | mode::SAMPLING => true,
        mode::PAUSED | mode::OFF => false,
        _ => takes(|| true),
    }
}

#[cold]
#[inline(never)]
fn takes(sampled: impl FnOnce() -> bool) -> bool {
    process::ensure_started();
    // A new header's mode is 0 for an instant.
    if matches!(process::mode(), mode::STARTING | 0) {
        crate::attach::wake();
    }
    match process::mode() {
        mode::EXACT => true,
        mode::SAMPLING => sampled(),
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
                if let Some(session) = process::session() {
                    if session.sample_bytes != 0 {
                        sampler::insert(address);
                    }
                    if session.verify && written && !unwind::matches_reference(&thread.stack) {
                        thread.output.short(Head::short(Kind::WrongStack, address as u64));
                    }
                }
                written
            },
        );
    }

    #[inline(always)]
    pub fn note(&self, kind: Kind, address: usize) {
        self.record(
            #[inline(always)]
            |thread| thread.output.short(Head::short(kind, address as u64)),
        );
    }

    /// A long event without a stack.
    pub fn send(&self, head: Head, payload: impl ExactSizeIterator<Item = u64>) {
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
            thread
                .output
                .long(Head { detail: StackChange { keep: 0, ..change }.detail(), ..head }, payload)
        });
    }

    #[cold]
    pub fn realloc_failed(&self, address: usize) {
        if process::mode() == mode::SAMPLING {
            sampler::insert(address);
        }
        self.note(Kind::ReallocFailed, address);
    }

    #[inline(always)]
    fn record(&self, write: impl FnOnce(&mut Thread) -> bool) {
        let local = local();
        local.busy.set(self.caller.sp() | RECORDING);
        // A signal handler on this thread must see the mark for as long as it applies.
        compiler_fence(SeqCst);
        // SAFETY: it is this thread's, and no other hook is at work on this thread.
        let current =
            unsafe { local.thread.get().as_mut() }.filter(|it| it.epoch == process::epoch());
        if let Some(thread) = current.or_else(refresh)
            && !write(thread)
        {
            thread.epoch = STALE;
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

#[cold]
#[inline(never)]
fn is_nested(caller: Caller) -> bool {
    let busy = local().busy.get();
    if busy == INTERNAL {
        return true;
    }
    // A mark from further down this stack is that of a hook which a `longjmp` left.
    if caller.sp() >= busy & !RECORDING && !sys::on_alternate_stack() {
        if busy & RECORDING != 0 {
            process::refresh_threads();
        }
        return false;
    }
    if busy & RECORDING != 0 {
        process::header().lost.fetch_add(1, Relaxed);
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
    process::ensure_image(false);
    let session = process::session().filter(|_| process::is_open())?;
    let thread = (!output::is_stalled())
        .then(|| exclusive(|state| thread::refresh(state, session)))
        .flatten();
    if thread.is_none() {
        // SAFETY: as in `Hook::record`.
        match unsafe { local().thread.get().as_ref() } {
            Some(thread) => thread.output.count_lost(),
            None => _ = process::header().lost.fetch_add(1, Relaxed),
        }
    }
    thread
}
