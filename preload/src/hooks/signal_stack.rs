//! `sigaltstack`. The kernel may have the only pointer to a signal stack, and shows it to nobody but
//! the thread itself. So a copy is kept among the thread's variables, where a heap graph finds it.

use std::ffi::c_int;

use libc::stack_t;

use super::mappings::real;
use crate::loader::next;
use crate::local::local;
use crate::sys;

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaltstack(new: *const stack_t, old: *mut stack_t) -> c_int {
    let real: unsafe extern "C" fn(*const stack_t, *mut stack_t) -> c_int =
        real(&next::SIGALTSTACK, "sigaltstack");
    // SAFETY: it is the program's call, passed on. If that succeeds, the kernel could read `new`.
    unsafe {
        let result = real(new, old);
        if result == 0 && !new.is_null() {
            note(new.read_unaligned());
        }
        result
    }
}

/// Notes the stack that the calling thread may have installed before the hooks were in place.
pub fn notice_signal_stack_after_attach() {
    if !next::is_preloaded() {
        note(sys::signal_stack());
    }
}

fn note(stack: stack_t) {
    let is_installed = stack.ss_flags & libc::SS_DISABLE == 0;
    local().signal_stack.set(if is_installed { stack.ss_sp as usize } else { 0 });
}
