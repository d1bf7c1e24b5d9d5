//! The slow path's workplace: one thread at a time, with signals blocked, on a stack of our own.
//!
//! So slow work needs next to none of the program's stack, no handler can interrupt it or see it,
//! and nothing in it waits for a lock of the program's or the loader's. It has a scratch heap that
//! is emptied on each entry; nothing else in the library allocates.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use heaptrace_shared::futex::{wait, wake};

use crate::arch::{self, Pages};
use crate::local::{INTERNAL, local};
use crate::process::{Connection, UNFORKED};
use crate::sys;
use crate::thread::Threads;
use crate::unwind::{self, Modules};

/// What only the thread inside may touch. All zeros is its empty state.
pub struct State {
    pub connection: Connection,
    pub threads: Threads,
    pub modules: Modules,
}

const STACK_BYTES: usize = 256 << 10;
const HEAP_BYTES: usize = 128 << 10;

struct Guarded<T>(UnsafeCell<T>);

// SAFETY: the lock guards every one of them.
unsafe impl<T> Sync for Guarded<T> {}

// SAFETY: zeros are a valid State.
static STATE: Guarded<State> = Guarded(UnsafeCell::new(unsafe { std::mem::zeroed() }));
static STACK: Guarded<Pages<[u8; STACK_BYTES]>> = Guarded(UnsafeCell::new(Pages([0; STACK_BYTES])));
static HEAP: Guarded<Pages<[u8; HEAP_BYTES]>> = Guarded(UnsafeCell::new(Pages([0; HEAP_BYTES])));
static HEAP_USED: AtomicUsize = AtomicUsize::new(0);

/// Unlike the lock, this survives `fork`: it tells the child that `STATE` is half changed.
static OCCUPIED: AtomicBool = AtomicBool::new(false);

#[inline(never)]
pub fn exclusive<R>(work: impl FnOnce(&mut State) -> R) -> R {
    let (mut work, mut result) = (Some(work), None);
    enter(&mut |state| result = work.take().map(|work| work(state)));
    // SAFETY: `enter` calls its argument once.
    unsafe { result.unwrap_unchecked() }
}

fn enter(mut work: &mut dyn FnMut(&mut State)) {
    extern "C" fn run(work: *mut ()) {
        // SAFETY: `enter` passes its closure, and holds the lock.
        let (work, state) =
            unsafe { (&mut *work.cast::<&mut dyn FnMut(&mut State)>(), &mut *STATE.0.get()) };
        if OCCUPIED.swap(true, SeqCst) {
            // SAFETY: zeros are a valid State.
            unsafe { std::ptr::write_bytes(state, 0, 1) };
            unwind::forget_rules(0..usize::MAX);
        }
        HEAP_USED.store(0, Relaxed);
        sys::keeping_errno(|| work(state));
        OCCUPIED.store(false, SeqCst);
    }

    let mask = sys::swap_signal_mask(u64::MAX);
    let busy = local().busy.replace(INTERNAL);
    lock(&UNFORKED.0.lock);
    // SAFETY: the lock makes the stack ours.
    unsafe { arch::call_on_stack((&raw mut work).cast(), run, STACK.0.get().add(1).cast()) };
    if UNFORKED.0.lock.swap(FREE, Release) == CONTENDED {
        wake(&UNFORKED.0.lock);
    }
    local().busy.set(busy);
    sys::swap_signal_mask(mask);
}

const FREE: u32 = 0;
const HELD: u32 = 1;
const CONTENDED: u32 = 2;

fn lock(word: &AtomicU32) {
    if word.compare_exchange(FREE, HELD, Acquire, Relaxed).is_err() {
        while word.swap(CONTENDED, Acquire) != FREE {
            wait(word, CONTENDED, None);
        }
    }
}

struct ScratchHeap;

#[global_allocator]
static ALLOCATOR: ScratchHeap = ScratchHeap;

// SAFETY: blocks are disjoint and aligned, and none outlives the call of `exclusive` that made it.
unsafe impl GlobalAlloc for ScratchHeap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let start = HEAP_USED.load(Relaxed).next_multiple_of(layout.align());
        if start + layout.size() > HEAP_BYTES {
            return std::ptr::null_mut();
        }
        HEAP_USED.store(start + layout.size(), Relaxed);
        HEAP.0.get().cast::<u8>().wrapping_add(start)
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}
