//! The start and end of the process, and changes of thread names.

use std::ffi::{c_char, c_int};

use crate::loader::next::call_next;
use crate::process;

#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = process::ensure_started;

#[used]
#[unsafe(link_section = ".fini_array")]
static FINISH: extern "C" fn() = process::stamp_exit;

#[unsafe(no_mangle)]
unsafe extern "C" fn _exit(status: c_int) -> ! {
    process::ensure_started();
    process::stamp_exit();
    super::exit::hold(status, || {});
    // SAFETY: it is the program's call, passed on.
    unsafe { call_next!(EXIT(status) -> !) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_setname_np(thread: libc::pthread_t, name: *const c_char) -> c_int {
    process::ensure_started();
    // SAFETY: it is the program's call, passed on.
    let result = unsafe { call_next!(PTHREAD_SETNAME(thread, name) -> c_int) };
    process::refresh_threads();
    result
}
