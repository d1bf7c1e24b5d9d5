//! `dlopen` and `dlmopen`. The real functions go by their caller's search path, so we jump to them.

use heaptrace_shared::layout::mode;

use super::export::Detour;
use crate::loader::{next, redirect};
use crate::record::ensure_started;
use crate::session::sandbox::{self, Work};
use crate::session::{self, obstacles};
use crate::sys::critical_section;

export_with_detour!("dlopen", dlopen);
export_with_detour!("dlmopen", dlmopen);

/// A deep-bound library looks in its own dependencies first, and would find the C library's
/// `malloc` before ours.
extern "C" fn dlopen(_: usize, flags: usize) -> Detour {
    ensure_started();
    let is_deep = flags & libc::RTLD_DEEPBIND as usize != 0;
    if is_deep && session::mode() != mode::OFF && sandbox::allows(Work::Record) {
        critical_section(|_| redirect::later_lookups());
    }
    Detour::to(next::DLOPEN.find_late())
}

extern "C" fn dlmopen(namespace: usize) -> Detour {
    ensure_started();
    if namespace != libc::LM_ID_BASE as usize {
        obstacles::note_new_namespace();
    }
    Detour::to(next::DLMOPEN.find_late())
}
