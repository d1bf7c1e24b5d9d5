//! `mprotect`, with which a program may put a guard page into the stack that it runs on, as it does
//! for a coroutine whose stack is a local array.

use std::ffi::c_int;

use super::mappings::real;
use crate::loader::next;
use crate::local::local;

#[unsafe(no_mangle)]
unsafe extern "C" fn mprotect(address: usize, length: usize, access: c_int) -> c_int {
    let real: unsafe extern "C" fn(usize, usize, c_int) -> c_int =
        real(&next::MPROTECT, "mprotect");
    // SAFETY: it is the program's call, passed on.
    let result = unsafe { real(address, length, access) };
    if local().busy.get() == 0 {
        // SAFETY: it is this thread's, and no hook is at work on this thread.
        if let Some(thread) = unsafe { local().thread.get().as_mut() } {
            thread.stack.protection_changed(address..address.saturating_add(length));
        }
    }
    result
}
