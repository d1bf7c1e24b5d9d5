//! Reads stack slots without ever faulting, and without a signal handler.
//!
//! A thread's own stack is known to be readable. Any other memory, such as a coroutine's stack or
//! wherever a bad frame pointer leads, is first probed with a system call, once per page and walk.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rustix::process::{Resource, getrlimit};

use crate::process;
use crate::sys::{self, MIN_PAGE};

static MAIN_BOTTOM: AtomicUsize = AtomicUsize::new(0);

/// The kernel keeps other mappings out of this much below the main stack, up to its limit.
const MAIN_RESERVE: u64 = 128 << 20;

pub fn find_main_stack() {
    let size = getrlimit(Resource::Stack).current.unwrap_or(MAIN_RESERVE).min(MAIN_RESERVE);
    MAIN_BOTTOM.store(process::stack_end() - size as usize, Relaxed);
}

/// What is known of the extent of a thread's own stack.
pub struct OwnStack {
    /// From a stack pointer in here, everything up to the end is readable.
    known: Range<usize>,
    /// The page below `known` is not.
    complete: bool,
}

impl OwnStack {
    /// glibc puts a thread's handle at the top of its stack, except for the main thread.
    /// `pthread_getattr_np` would tell the rest, but deadlocks if the program is inside it.
    pub fn new(handle: usize) -> Self {
        Self { known: handle..handle, complete: false }
    }

    /// The top of the stack, if `sp` is on it.
    #[inline(always)]
    pub fn top(&mut self, sp: usize) -> Option<usize> {
        (self.known.contains(&sp) || self.explore(sp)).then_some(self.known.end)
    }

    #[cold]
    #[inline(never)]
    fn explore(&mut self, sp: usize) -> bool {
        let main = MAIN_BOTTOM.load(Relaxed)..process::stack_end();
        if main.contains(&sp) {
            *self = Self { known: main, complete: true };
        }
        let near = self.known.end.wrapping_sub(sp) <= MAIN_RESERVE as usize;
        while near && !self.complete && sp < self.known.start {
            let page = (self.known.start - 1) & !(MIN_PAGE - 1);
            if sys::is_readable(page) {
                self.known.start = page;
            } else {
                self.complete = true;
            }
        }
        self.known.contains(&sp)
    }
}

const WORD: usize = size_of::<usize>();

/// A window of readable memory that moves with one walk.
#[derive(Clone, Copy)]
pub struct StackMemory {
    start: usize,
    /// The offset of the last word in the window.
    last: usize,
    /// The window has stayed on the thread's own stack.
    pub own: bool,
}

impl StackMemory {
    /// `inside` is the address of a word that is in use.
    #[inline(always)]
    pub fn new(inside: usize, own_top: Option<usize>) -> Self {
        let end = own_top.unwrap_or((inside | (MIN_PAGE - 1)) + 1);
        Self { start: inside, last: (end - inside).saturating_sub(WORD), own: own_top.is_some() }
    }

    #[inline(always)]
    pub fn read(&mut self, address: usize) -> Option<usize> {
        if address.wrapping_sub(self.start) > self.last {
            probe(address)?;
            *self = Self { start: address & !(MIN_PAGE - 1), last: MIN_PAGE - WORD, own: false };
        }
        // SAFETY: it is in the window.
        Some(unsafe { (address as *const usize).read_unaligned() })
    }
}

#[cold]
#[inline(never)]
fn probe(address: usize) -> Option<()> {
    (address.is_multiple_of(WORD) && sys::is_readable(address)).then_some(())
}
