//! What is left in the program's stdio buffers at its exit.

use std::ffi::c_int;
use std::os::fd::BorrowedFd;

use crate::sys;

/// The public start of glibc's `FILE`.
#[repr(C)]
struct Stream {
    buffers: [usize; 13],
    next: *const Stream,
    descriptor: c_int,
}

unsafe extern "C" {
    static stdout: *const Stream;
    static stderr: *const Stream;
    fn __fpending(stream: *const Stream) -> usize;
}

/// Whether the flush that ends the exit has to wait for a reader.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flush {
    Immediate,
    MayBlock,
    Blocks,
}

/// The process has one thread.
pub fn last_flush() -> Flush {
    if sys::is_musl() {
        // It keeps its list of streams to itself, so any other may be one that blocks.
        // SAFETY: it never frees these two.
        return unsafe { flush(stdout, 1).max(flush(stderr, 2)) }.max(Flush::MayBlock);
    }
    // SAFETY: no other thread changes the list, and glibc is about to walk it too.
    unsafe {
        let first = (*sys::weak_imports().streams).cast::<Stream>().as_ref();
        let streams = std::iter::successors(first, |stream| stream.next.as_ref());
        streams.map(|it| flush(it, it.descriptor)).fold(Flush::Immediate, Ord::max)
    }
}

/// # Safety
/// The stream has not been freed.
unsafe fn flush(stream: *const Stream, descriptor: c_int) -> Flush {
    // SAFETY: the caller's promise.
    match unsafe { __fpending(stream) } {
        pending if pending == 0 || descriptor < 0 => Flush::Immediate,
        _ if !is_writable(descriptor) => Flush::Blocks,
        ..=libc::PIPE_BUF => Flush::Immediate,
        _ => Flush::MayBlock,
    }
}

fn is_writable(descriptor: c_int) -> bool {
    // SAFETY: it is not negative, and the call only fails if it is closed.
    !sys::poll_for_writing(unsafe { BorrowedFd::borrow_raw(descriptor) }).is_empty()
}
