//! Notices the return from `main` under musl, which then calls its own `exit` and has no handler that
//! runs before the program's.

use std::ffi::c_int;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::export::Detour;
use crate::loader::next::{self, call_address};
use crate::session::exit;
use crate::sys::{self, Strings};

static MAIN: AtomicUsize = AtomicUsize::new(0);

export_with_other_first!("__libc_start_main", start_main);

/// Under glibc it changes nothing.
extern "C" fn start_main(main: usize) -> Detour {
    MAIN.store(main, Relaxed);
    let main = if sys::is_musl() { around_main as *const () as usize } else { main };
    Detour::with_first(main, next::START_MAIN.find_early())
}

unsafe extern "C" fn around_main(count: c_int, arguments: Strings, environment: Strings) -> c_int {
    // SAFETY: it is musl's call, passed on.
    let status =
        unsafe { call_address!(MAIN.load(Relaxed), (count, arguments, environment) -> c_int) };
    exit::begin();
    status
}
