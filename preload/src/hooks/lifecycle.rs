//! The start of the process, and changes of thread names.

use std::ffi::{c_char, c_int};
use std::mem::transmute;

use crate::loader::next;
use crate::process;

#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = {
    extern "C" fn constructor() {
        process::ensure_started();
        super::exit::notice_return_from_main();
    }
    constructor
};

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_setname_np(thread: libc::pthread_t, name: *const c_char) -> c_int {
    process::ensure_started();
    type SetName = unsafe extern "C" fn(libc::pthread_t, *const c_char) -> c_int;
    let address = next::PTHREAD_SETNAME.or_find("pthread_setname_np");
    // SAFETY: it is that function's address or 0, and the program's call is passed on.
    let result = unsafe {
        transmute::<usize, Option<SetName>>(address).map_or(libc::ENOSYS, |it| it(thread, name))
    };
    process::refresh_threads();
    result
}
