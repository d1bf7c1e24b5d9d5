//! The part of a thread's own stack that can be read without a check.
//!
//! It lies within the bounds that the thread was given, so no mapping next to it is taken for the
//! stack. And each page has been seen to be readable, as a program may put guard pages anywhere.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use heaptrace_shared::musl::thread::STACK;
use rustix::process::{Resource, getrlimit};

use super::arch::{MOST_ABOVE_HANDLE, STACK_FIELDS};
use crate::sys::{self, MIN_PAGE};

static MAIN_BOTTOM: AtomicUsize = AtomicUsize::new(0);

/// The kernel keeps other mappings out of this much below the main stack, up to its limit.
const MAIN_RESERVE: u64 = 128 << 20;

pub fn find_main_stack() {
    let size = getrlimit(Resource::Stack).current.unwrap_or(MAIN_RESERVE).min(MAIN_RESERVE);
    MAIN_BOTTOM.store(sys::stack_end() - size as usize, Relaxed);
}

#[derive(Default)]
pub struct OwnStack {
    /// From a stack pointer in here, everything up to the end is readable.
    known: Range<usize>,
    /// The page below this is not.
    floor: usize,
    /// Empty for the main thread, and for one that the C library has not made.
    bounds: Range<usize>,
}

impl OwnStack {
    pub fn new(handle: usize) -> Self {
        let bounds = if sys::is_musl() { stack_under_musl(handle) } else { stack_of(handle) };
        Self { bounds: bounds.unwrap_or_default(), ..Self::default() }
    }

    /// The top of the stack, if `sp` is on it.
    #[inline(always)]
    pub fn top(&mut self, sp: usize) -> Option<usize> {
        (self.known.contains(&sp) || self.explore(sp)).then_some(self.known.end)
    }

    #[cold]
    #[inline(never)]
    fn explore(&mut self, sp: usize) -> bool {
        let main = MAIN_BOTTOM.load(Relaxed)..sys::stack_end();
        let Some(stack) = [&self.bounds, &main].into_iter().find(|it| it.contains(&sp)) else {
            return false;
        };
        if self.known.end != stack.end {
            (self.known, self.floor) = (stack.end..stack.end, 0);
        }
        let first = sp & !(MIN_PAGE - 1);
        if first >= self.floor {
            match (first..self.known.start).step_by(MIN_PAGE).find(|&it| !sys::is_readable(it)) {
                Some(closed) => self.floor = closed + MIN_PAGE,
                None => self.known.start = first.max(stack.start),
            }
        }
        self.known.contains(&sp)
    }

    /// The protection of these addresses has changed. Returns whether that matters here.
    pub fn forget(&mut self, changed: Range<usize>) -> bool {
        let lowest = if self.floor == 0 { self.known.start } else { self.floor - MIN_PAGE };
        let matters = changed.start < self.known.end && changed.end > lowest;
        if matters {
            (self.known, self.floor) = (0..0, 0);
        }
        matters
    }
}

fn stack_under_musl(handle: usize) -> Option<Range<usize>> {
    // SAFETY: the handle is the calling thread's.
    let [top, size] = [0, 8].map(|it| unsafe { sys::musl_thread_field(handle, STACK + it) });
    Some(top.checked_sub(size)?..top)
}

/// The stack below a thread's handle, which glibc puts near the top of the stack's memory.
///
/// `pthread_getattr_np` would tell, but deadlocks if the program is inside it. The handle points to
/// a `struct pthread`, which in every glibc has the start and the size of that memory in a row.
fn stack_of(handle: usize) -> Option<Range<usize>> {
    const WORD: usize = size_of::<usize>();
    const SMALLEST_ADDRESS: usize = 64 << 10;
    const SIZES: Range<usize> = 8 << 10..1 << 40;
    let word = |address: usize| {
        // SAFETY: it is readable, and the thread's own.
        sys::is_readable(address).then(|| unsafe { (address as *const usize).read_volatile() })
    };
    let mut start = 0;
    STACK_FIELDS.step_by(WORD).map_while(|offset| word(handle + offset)).find_map(|size| {
        let start = std::mem::replace(&mut start, size);
        let above = start.checked_add(size)?.checked_sub(handle)?;
        ((SMALLEST_ADDRESS..handle).contains(&start)
            && SIZES.contains(&size)
            && above < MOST_ABOVE_HANDLE)
            .then_some(start..handle)
    })
}
