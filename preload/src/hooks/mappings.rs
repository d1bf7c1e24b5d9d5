//! The program's own calls of `mmap` and its kin, for `--mmap` and for [`requests`].
//!
//! Addresses are given up before the real call, as another thread may get them at once, and an
//! event afterwards tells what became of them.

use std::ffi::{c_int, c_void};

use heaptrace_shared::event::{Head, Kind};
use heaptrace_shared::layout::mode;

use super::protection;
use super::requests::{self, FAILED, NO_SITE};
use crate::loader::next::{self, call_next};
use crate::record::{Hook, should_record};
use crate::session::{self, current_session};
use crate::sys;
use crate::unwind::Caller;

// The hooks have too many arguments for a naked entry point, so their stacks begin in our own
// frames, which the collector leaves out.
export_with_caller!("heaptrace_private_mapping", 1, with_caller);
std::arch::global_asm!(".hidden heaptrace_private_mapping");

unsafe extern "C" {
    fn heaptrace_private_mapping(work: *mut c_void);
}

unsafe extern "C" fn with_caller(work: *mut &mut dyn FnMut(Caller), caller: Caller) {
    // SAFETY: `record` passes its closure.
    unsafe { (*work)(caller) }
}

#[inline(never)]
fn record(kind: Kind, address: usize, length: usize) {
    let head = Head { kind, address: address as u64, value: length as u64, detail: 0 };
    let mut work: &mut dyn FnMut(Caller) = &mut |caller| match (Hook::enter(caller), kind) {
        (Some(hook), Kind::Map | Kind::Remap) => hook.mapped(head, next::real_malloc()),
        (Some(hook), _) => hook.long(head, std::iter::empty()),
        (None, _) => {}
    };
    // SAFETY: the closure outlives the call.
    unsafe { heaptrace_private_mapping((&raw mut work).cast()) }
}

/// An allocator may call these hooks while it sets itself up, so they must not start the library.
#[inline(always)]
fn is_wanted() -> bool {
    matches!(session::mode(), mode::EXACT | mode::SAMPLING | mode::STARTING)
        && (session::mode() != mode::STARTING || should_record())
        && current_session().is_some_and(|session| session.mappings)
}

fn whole_pages(length: usize) -> usize {
    length.checked_next_multiple_of(sys::page_size()).unwrap_or(0)
}

fn record_unmap(address: usize, length: usize, real: impl FnOnce() -> c_int) -> c_int {
    record(Kind::UnmapBegin, address, length);
    let result = real();
    record(if result == 0 { Kind::Unmapped } else { Kind::UnmapFailed }, 0, 0);
    result
}

macro_rules! mmap {
    ($($symbol:literal $name:ident = $next:ident),*) => {$(
        export_with_site!($symbol, $name);

        unsafe extern "C" fn $name(
            hint: usize, length: usize, access: c_int, flags: c_int, file: c_int, offset: i64,
            site: usize,
        ) -> usize {
            // SAFETY: it is the program's call, passed on.
            let address = unsafe {
                call_next!(early $next(hint, length, access, flags, file, offset) -> usize)
            };
            if flags & libc::MAP_FIXED != 0 {
                protection::changed(hint, length);
            }
            requests::mapped(address, length, flags, site);
            if is_wanted() { mapped(address, length, flags) } else { address }
        }
    )*};
}

mmap!("mmap" mmap = MMAP, "mmap64" mmap64 = MMAP64);

fn mapped(address: usize, length: usize, flags: c_int) -> usize {
    if address != FAILED && flags & libc::MAP_ANONYMOUS != 0 {
        record(Kind::Map, address, whole_pages(length));
    } else if address != FAILED && flags & libc::MAP_FIXED != 0 {
        record_unmap(address, whole_pages(length), || 0);
    }
    address
}

#[unsafe(no_mangle)]
unsafe extern "C" fn munmap(address: usize, length: usize) -> c_int {
    requests::unmapping(address, length);
    let call = || {
        // SAFETY: it is the program's call, passed on.
        let result = unsafe { call_next!(early MUNMAP(address, length) -> c_int) };
        protection::changed(address, length);
        result
    };
    if is_wanted() { record_unmap(address, whole_pages(length), call) } else { call() }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mremap(old: usize, from: usize, to: usize, flags: c_int, at: usize) -> usize {
    // SAFETY: it is the program's call, passed on; integers travel alike with and without `...`.
    let real = || unsafe { call_next!(early MREMAP(old, from, to, flags, at) -> usize) };
    let call = || requests::remap(old, from, to, real);
    if !is_wanted() {
        return call();
    }
    // An old size of 0 asks for a second view. Its first page shows whether the mapping is known.
    record(Kind::UnmapBegin, old, whole_pages(from.max(1)));
    let new = call();
    if new == FAILED {
        record(Kind::UnmapFailed, 0, 0);
    } else {
        record(Kind::Remap, new, whole_pages(to));
        let stays = from == 0 || flags & libc::MREMAP_DONTUNMAP != 0;
        record(if stays { Kind::UnmapFailed } else { Kind::Unmapped }, 0, 0);
    }
    new
}

unsafe fn real_sbrk(change: isize) -> usize {
    // SAFETY: the caller may move the break.
    unsafe { call_next!(early SBRK(change) -> usize) }
}

fn break_moved(old: usize, new: usize, site: usize) {
    requests::break_moved(old, new, site);
    if !is_wanted() {
        return;
    }
    if new > old {
        record(Kind::Map, old, new - old);
    } else if new < old {
        record_unmap(new, old - new, || 0);
    }
}

export_with_site!("sbrk", sbrk);
export_with_site!("brk", brk);

type Unused = std::mem::MaybeUninit<usize>;

unsafe extern "C" fn sbrk(
    change: isize,
    _: Unused,
    _: Unused,
    _: Unused,
    _: Unused,
    _: Unused,
    site: usize,
) -> usize {
    // SAFETY: it is the program's call, passed on.
    let old = unsafe { real_sbrk(change) };
    if old != FAILED {
        break_moved(old, old.wrapping_add_signed(change), site);
    }
    old
}

/// Up to version 2.15, tcmalloc wraps `sbrk`, and reaches the C library's by this name.
#[unsafe(no_mangle)]
unsafe extern "C" fn __sbrk(change: isize) -> usize {
    // SAFETY: it is the program's call, passed on.
    let old = unsafe { call_next!(early INNER_SBRK(change) -> usize) };
    let new = old.wrapping_add_signed(change);
    match old {
        FAILED => {}
        // An attach goes by addresses, and may have led calls of `sbrk` here.
        _ if next::SBRK.find_early() == next::INNER_SBRK.find_early() => {
            break_moved(old, new, NO_SITE)
        }
        _ => requests::break_moved(old, new, NO_SITE),
    }
    old
}

unsafe extern "C" fn brk(
    end: usize,
    _: Unused,
    _: Unused,
    _: Unused,
    _: Unused,
    _: Unused,
    site: usize,
) -> c_int {
    // SAFETY: it is the program's call, passed on, and two that move nothing.
    unsafe {
        let (old, result) = (real_sbrk(0), call_next!(early BRK(end) -> c_int));
        if result == 0 && old != FAILED {
            // It also succeeds, without moving, for an address below the heap.
            break_moved(old, real_sbrk(0), site);
        }
        result
    }
}
