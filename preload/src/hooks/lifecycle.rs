//! The start and the end of the process, and a thread's name and signal stack.

use std::ffi::{c_char, c_int};

use libc::stack_t;

use super::export::Detour;
use crate::loader::next::{self, call_address, call_next};
use crate::record::{ensure_started, thread};
use crate::session::exit;
use crate::sys;

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn constructor() {
        ensure_started();
        exit::notice_return_from_main();
    }
    constructor
};

/// Every library calls this just before its constructors. Those may come before ours, and may call
/// an allocator that is yet to be patched.
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    ensure_started();
}

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = exit::prepare_end;

/// AddressSanitizer would end the program on finding a library loaded before its own.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}

export_with_detour!("exit", begin_exit);

extern "C" fn begin_exit() -> Detour {
    ensure_started();
    exit::begin();
    Detour::to(next::EXIT.address())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _exit(status: c_int) -> ! {
    ensure_started();
    exit::exit_now();
    // SAFETY: it is the program's call, passed on.
    unsafe { call_next!(EXIT_NOW(status) -> !) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_setname_np(thread: libc::pthread_t, name: *const c_char) -> c_int {
    ensure_started();
    let result = match next::PTHREAD_SETNAME.find_late() {
        0 => libc::ENOSYS,
        // SAFETY: it is the program's call, passed on.
        real => unsafe { call_address!(real, (thread, name) -> c_int) },
    };
    sys::next_epoch();
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaltstack(new: *const stack_t, old: *mut stack_t) -> c_int {
    // SAFETY: it is the program's call, passed on. If that succeeds, the kernel could read `new`.
    unsafe {
        let result = call_next!(early SIGALTSTACK(new, old) -> c_int);
        if result == 0 && !new.is_null() {
            thread::note_signal_stack(new.read_unaligned());
        }
        result
    }
}
