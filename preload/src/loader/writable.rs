//! Changes a word of a loaded object, also where the loader has made it read-only.

use std::ffi::c_void;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use rustix::mm::{MprotectFlags, mprotect};

use super::image::Image;
use crate::sys;

/// Puts `new` at `address` if `old` is there. False if the page can't be made writable.
///
/// # Safety
/// `address` is an aligned, readable word of `image`, and the loader has finished relocating it.
pub unsafe fn replace(image: &Image, address: usize, old: usize, new: usize) -> bool {
    // SAFETY: the caller's promise.
    let word = unsafe { AtomicUsize::from_ptr(address as *mut usize) };
    if is_writable(address) {
        _ = word.compare_exchange(old, new, SeqCst, SeqCst);
        return true;
    }
    let mut usual = MprotectFlags::READ;
    // Older linkers put the symbol table on the pages of the code, which other threads are running.
    usual.set(MprotectFlags::EXEC, image.is_in_segment(address, libc::PF_X));
    let size = sys::page_size();
    let page = (address & !(size - 1)) as *mut c_void;
    // SAFETY: the page loses no right, and ends up as it was.
    unsafe {
        if mprotect(page, size, usual | MprotectFlags::WRITE).is_err() {
            return false;
        }
        _ = word.compare_exchange(old, new, SeqCst, SeqCst);
        _ = mprotect(page, size, usual);
    }
    true
}

/// Has the kernel add zero to the word, which fails where a write of ours would crash.
fn is_writable(address: usize) -> bool {
    let (nobody, operation) = (0u32, libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG);
    let add_zero = libc::FUTEX_OP(libc::FUTEX_OP_ADD, 0, libc::FUTEX_OP_CMP_EQ, 0);
    let call = [&raw const nobody as usize, operation as usize, 0, 0, address, add_zero as usize];
    // SAFETY: the addition is atomic and changes nothing, and nobody waits on either word.
    unsafe { sys::syscall(libc::SYS_futex, call) }.is_ok()
}
