//! Where the slow path runs: one thread at a time, with signals blocked, on a stack of our own.
//!
//! So slow work needs next to none of the program's stack, no handler can interrupt it or see it,
//! and nothing in it waits for a lock of the program's or the loader's. It has a scratch heap that
//! is emptied on each entry; nothing else in the library allocates. It must not be entered twice.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use heaptrace_shared::futex::{wait, wake};

use super::arch::{self, Pages};
use super::calls::{keeping_errno, swap_signal_mask};
use super::fork::WIPED;
use super::local::{INTERNAL, local};

/// Proof that the calling thread is in the critical section.
#[derive(Clone, Copy)]
pub struct CriticalSection<'a>(PhantomData<&'a mut ()>);

/// A value that only the thread in the critical section may touch. All zeros is its empty state.
pub struct Guarded<T> {
    /// Unlike the lock, this survives `fork`, and so tells a child that the value is half changed.
    in_use: AtomicBool,
    value: Locked<T>,
}

impl<T> Guarded<T> {
    /// # Safety
    /// Zeros are a valid `T`, and no `work` that is given to [`Self::with`] calls that again.
    pub const unsafe fn zeroed() -> Self {
        // SAFETY: the caller's promise.
        unsafe { std::mem::zeroed() }
    }

    /// Whether the process was forked while another thread was changing the value.
    pub fn is_torn(&self, _: CriticalSection) -> bool {
        self.in_use.load(SeqCst)
    }

    /// A torn value is emptied first.
    pub fn with<R>(&self, _: CriticalSection, work: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: no other thread is in the critical section, and see `zeroed`.
        let result = work(unsafe {
            if self.in_use.swap(true, SeqCst) {
                self.value.0.get().write_bytes(0, 1);
            }
            &mut *self.value.0.get()
        });
        self.in_use.store(false, SeqCst);
        result
    }
}

struct Locked<T>(UnsafeCell<T>);

// SAFETY: the lock guards every one of them.
unsafe impl<T> Sync for Locked<T> {}

const STACK_BYTES: usize = 256 << 10;
const HEAP_BYTES: usize = 128 << 10;

static STACK: Locked<Pages<[u8; STACK_BYTES]>> = Locked(UnsafeCell::new(Pages([0; STACK_BYTES])));
static HEAP: Locked<Pages<[u8; HEAP_BYTES]>> = Locked(UnsafeCell::new(Pages([0; HEAP_BYTES])));
static HEAP_USED: AtomicUsize = AtomicUsize::new(0);

#[inline(never)]
pub fn critical_section<R>(work: impl FnOnce(CriticalSection) -> R) -> R {
    let (mut work, mut result) = (Some(work), None);
    enter(&mut || result = work.take().map(|work| work(CriticalSection(PhantomData))));
    // SAFETY: `enter` calls its argument once.
    unsafe { result.unwrap_unchecked() }
}

fn enter(mut work: &mut dyn FnMut()) {
    extern "C" fn run(work: *mut ()) {
        HEAP_USED.store(0, Relaxed);
        // SAFETY: `enter` passes its closure.
        keeping_errno(unsafe { &mut *work.cast::<&mut dyn FnMut()>() });
    }

    let mask = swap_signal_mask(u64::MAX);
    let busy = local().busy.replace(INTERNAL);
    lock(&WIPED.0.lock);
    // SAFETY: the lock makes the stack ours.
    unsafe { arch::call_on_stack((&raw mut work).cast(), run, STACK.0.get().add(1).cast()) };
    if WIPED.0.lock.swap(FREE, Release) == CONTENDED {
        wake(&WIPED.0.lock);
    }
    local().busy.set(busy);
    swap_signal_mask(mask);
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

// SAFETY: blocks are disjoint and aligned, and none outlives the critical section that made it.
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
