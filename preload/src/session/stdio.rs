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
    static _IO_list_all: *const Stream;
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
    // SAFETY: no other thread changes the list, and glibc is about to walk it too.
    let streams = std::iter::successors(unsafe { _IO_list_all.as_ref() }, |stream| unsafe {
        stream.next.as_ref()
    });
    let flush = |stream: &Stream| {
        // SAFETY: it is an open stream.
        match unsafe { __fpending(stream) } {
            pending if pending == 0 || stream.descriptor < 0 => Flush::Immediate,
            _ if !is_writable(stream.descriptor) => Flush::Blocks,
            ..=libc::PIPE_BUF => Flush::Immediate,
            _ => Flush::MayBlock,
        }
    };
    streams.map(flush).fold(Flush::Immediate, Ord::max)
}

fn is_writable(descriptor: c_int) -> bool {
    // SAFETY: it is not negative, and the call only fails if it is closed.
    !sys::poll_for_writing(unsafe { BorrowedFd::borrow_raw(descriptor) }).is_empty()
}
