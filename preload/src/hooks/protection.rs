//! The calls with which a program may put a guard page into the stack that it runs on, as it does
//! for a coroutine whose stack is a local array. The hooks of `mmap` and `munmap` report here too.

use std::ffi::c_int;

use super::mappings::real;
use crate::loader::next;
use crate::local::local;

/// `MADV_GUARD_INSTALL` and `MADV_GUARD_REMOVE`.
const GUARD_ADVICE: [c_int; 2] = [102, 103];

/// These addresses may have become unreadable, or readable again.
pub fn changed(address: usize, length: usize) {
    if local().busy.get() == 0 {
        // SAFETY: it is this thread's, and no hook is at work on this thread.
        if let Some(thread) = unsafe { local().thread.get().as_mut() } {
            thread.stack.protection_changed(address..address.saturating_add(length));
        }
    }
}

type OnRange = unsafe extern "C" fn(usize, usize, c_int) -> c_int;

#[unsafe(no_mangle)]
unsafe extern "C" fn mprotect(address: usize, length: usize, access: c_int) -> c_int {
    // SAFETY: it is the program's call, passed on.
    let result = unsafe { real::<OnRange>(&next::MPROTECT, "mprotect")(address, length, access) };
    changed(address, length);
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn madvise(address: usize, length: usize, advice: c_int) -> c_int {
    // SAFETY: it is the program's call, passed on.
    let result = unsafe { real::<OnRange>(&next::MADVISE, "madvise")(address, length, advice) };
    if GUARD_ADVICE.contains(&advice) {
        changed(address, length);
    }
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pkey_mprotect(
    address: usize,
    length: usize,
    access: c_int,
    key: c_int,
) -> c_int {
    let real: unsafe extern "C" fn(usize, usize, c_int, c_int) -> c_int =
        real(&next::PKEY_MPROTECT, "pkey_mprotect");
    // SAFETY: it is the program's call, passed on.
    let result = unsafe { real(address, length, access, key) };
    changed(address, length);
    result
}
