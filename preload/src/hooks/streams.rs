//! What is left in the program's stdio buffers at its exit.

use std::ffi::c_int;
use std::os::fd::BorrowedFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{AtFlags, FileType, statat};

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

/// Whether the flush that ends the exit may have to wait for a reader. The process has one thread.
pub fn flush_may_block() -> bool {
    // SAFETY: no other thread changes the list, and glibc is about to walk it too.
    let mut streams = std::iter::successors(unsafe { _IO_list_all.as_ref() }, |stream| unsafe {
        stream.next.as_ref()
    });
    streams.any(|stream| {
        // SAFETY: it is an open stream.
        let pending = unsafe { __fpending(stream) };
        pending > 0 && stream.descriptor >= 0 && !has_room(stream.descriptor, pending)
    })
}

fn has_room(descriptor: c_int, bytes: usize) -> bool {
    // SAFETY: it is not negative, and the calls only fail if it is closed.
    let file = unsafe { BorrowedFd::borrow_raw(descriptor) };
    if bytes <= libc::PIPE_BUF {
        return poll(&mut [PollFd::new(&file, PollFlags::OUT)], Some(&Timespec::default()))
            == Ok(1);
    }
    statat(file, c"", AtFlags::EMPTY_PATH)
        .is_ok_and(|status| FileType::from_raw_mode(status.st_mode) == FileType::RegularFile)
}
