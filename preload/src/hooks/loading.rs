//! `dlopen` and `dlmopen`. The real functions go by their caller's search path, so we jump to them.

use heaptrace_shared::layout::mode;

use super::export::Detour;
use crate::loader::next::{self, call_next};
use crate::loader::redirect;
use crate::record::ensure_started;
use crate::session::sandbox::{self, Work};
use crate::session::{self, obstacles};
use crate::sys::{self, critical_section};
use crate::unwind::files;

export_with_detour!("dlopen", dlopen);
export_with_detour!("dlmopen", dlmopen);

/// A deep-bound library looks in its own dependencies first, and would find the C library's
/// `malloc` before ours.
extern "C" fn dlopen(_: usize, flags: usize) -> Detour {
    ensure_started();
    if sys::is_musl() {
        return Detour::to(dlopen_of_musl as *const () as usize);
    }
    let is_deep = flags & libc::RTLD_DEEPBIND as usize != 0;
    if is_deep && session::mode() != mode::OFF && sandbox::allows(Work::Record) {
        critical_section(|_| redirect::later_lookups());
    }
    Detour::to(next::DLOPEN.find_late())
}

/// musl ignores its caller, and allocates nothing through our hooks that would show the new objects.
unsafe extern "C" fn dlopen_of_musl(path: usize, flags: usize) -> usize {
    files::notice_loading();
    // SAFETY: it is the program's call, passed on.
    let handle = unsafe { call_next!(DLOPEN(path, flags) -> usize) };
    files::notice_loading();
    handle
}

extern "C" fn dlmopen(namespace: usize) -> Detour {
    ensure_started();
    if namespace != libc::LM_ID_BASE as usize {
        obstacles::note_new_namespace();
    }
    Detour::to(next::DLMOPEN.find_late())
}
