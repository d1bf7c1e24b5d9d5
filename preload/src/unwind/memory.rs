//! Reads stack slots without ever faulting, and without a signal handler.
//!
//! The thread's own stack and the page of its stack pointer are read in place. Anything else, such
//! as the rest of a coroutine's stack or wherever a bad frame pointer leads, may be unmapped by
//! another thread at any moment. So the kernel copies it, a page at a time. Where a seccomp filter
//! might kill the program for that call, the page is only probed before it is read.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::session::header;
use crate::session::sandbox::{self, Work};
use crate::sys::{self, MIN_PAGE};

const WORD: usize = size_of::<usize>();

pub type PageCopy = [u8; MIN_PAGE];

/// A window of readable memory that moves with one walk.
pub struct StackMemory<'a> {
    start: usize,
    /// The offset of the last word in the window.
    last: usize,
    /// Where the window's bytes are: at `start`, or in `copy`.
    bytes: usize,
    copy: &'a mut PageCopy,
    /// The window has stayed on the thread's own stack.
    pub own: bool,
}

impl<'a> StackMemory<'a> {
    /// `inside` is the address of a word that is in use.
    #[inline(always)]
    pub fn new(inside: usize, own_top: Option<usize>, copy: &'a mut PageCopy) -> Self {
        let end = own_top.unwrap_or((inside | (MIN_PAGE - 1)) + 1);
        let last = (end - inside).saturating_sub(WORD);
        Self { start: inside, last, bytes: inside, copy, own: own_top.is_some() }
    }

    #[inline(always)]
    pub fn read(&mut self, address: usize) -> Option<usize> {
        if address.wrapping_sub(self.start) > self.last {
            self.move_to(address)?;
        }
        // SAFETY: it is in the window.
        Some(unsafe { ((self.bytes + (address - self.start)) as *const usize).read_unaligned() })
    }

    #[cold]
    #[inline(never)]
    fn move_to(&mut self, address: usize) -> Option<()> {
        /// An emulator may lack the call.
        static CANNOT_COPY: AtomicBool = AtomicBool::new(false);
        let page = address & !(MIN_PAGE - 1);
        address.is_multiple_of(WORD).then_some(())?;
        let may_copy = header().may_copy.load(Relaxed) != 0 && sandbox::allows(Work::CopyMemory);
        let copied =
            (may_copy && !CANNOT_COPY.load(Relaxed)).then(|| sys::copy_own_memory(page, self.copy));
        let bytes = match copied {
            Some(Ok(())) => self.copy.as_ptr() as usize,
            Some(Err(libc::EFAULT)) => return None,
            _ => {
                if copied.is_some() {
                    CANNOT_COPY.store(true, Relaxed);
                }
                sys::is_readable(address).then_some(page)?
            }
        };
        (self.start, self.last, self.bytes, self.own) = (page, MIN_PAGE - WORD, bytes, false);
        Some(())
    }
}
