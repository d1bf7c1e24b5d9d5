//! The calls with which a program may put a guard page into the stack that it runs on, as it does
//! for a coroutine whose stack is a local array. The hooks of `mmap` and `munmap` report here too.

use std::ffi::c_int;

use crate::loader::next::call_next;
use crate::record::thread;
use crate::sys::local;

/// `MADV_GUARD_INSTALL` and `MADV_GUARD_REMOVE`.
const GUARD_ADVICE: [c_int; 2] = [102, 103];

/// These addresses may have become unreadable, or readable again.
pub fn changed(address: usize, length: usize) {
    if local().busy.get() == 0 {
        // SAFETY: it is this thread's, and no hook is at work on this thread.
        if let Some(thread) = unsafe { thread::current().as_mut() } {
            thread.stack.protection_changed(address..address.saturating_add(length));
        }
    }
}

macro_rules! protectors {
    ($($name:ident($($more:ident),*) = $next:ident, $may_protect:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(address: usize, length: usize, $($more: c_int),*) -> c_int {
            // SAFETY: it is the program's call, passed on.
            let result = unsafe { call_next!(early $next(address, length, $($more),*) -> c_int) };
            if $may_protect {
                changed(address, length);
            }
            result
        }
    )*};
}

protectors! {
    mprotect(access) = MPROTECT, true;
    pkey_mprotect(access, key) = PKEY_MPROTECT, true;
    madvise(advice) = MADVISE, GUARD_ADVICE.contains(&advice);
}
