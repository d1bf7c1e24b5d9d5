//! The program's own calls of `mmap` and its kin, for `--mmap`.
//!
//! Addresses are given up before the real call, as another thread may get them at once, and an
//! event afterwards tells what became of them.

use std::ffi::{c_int, c_void};

use heaptrace_shared::event::{Head, Kind};
use heaptrace_shared::layout::mode;

use super::protection;
use crate::arch::Caller;
use crate::loader::next::{self, Next};
use crate::recorder::{Hook, is_recording};
use crate::{process, sys};

const FAILED: usize = usize::MAX;

// The hooks have too many arguments for a naked entry point, so their stacks begin in our own
// frames, which the collector leaves out.
export_with_caller!("heaptrace_private_mapping", 1, with_caller);
std::arch::global_asm!(".hidden heaptrace_private_mapping");

unsafe extern "C" {
    fn heaptrace_private_mapping(work: *mut c_void);
}

unsafe extern "C" fn with_caller(work: *mut &mut dyn FnMut(Caller), caller: Caller) {
    // SAFETY: `tell` passes its closure.
    unsafe { (*work)(caller) }
}

#[inline(never)]
fn tell(kind: Kind, address: usize, length: usize) {
    let head = Head { kind, address: address as u64, value: length as u64, detail: 0 };
    let mut work: &mut dyn FnMut(Caller) = &mut |caller| match (Hook::enter(caller), kind) {
        (Some(hook), Kind::Map | Kind::Remap) => hook.mapped(head, next::MALLOC.address()),
        (Some(hook), _) => hook.send(head, std::iter::empty()),
        (None, _) => {}
    };
    // SAFETY: the closure outlives the call.
    unsafe { heaptrace_private_mapping((&raw mut work).cast()) }
}

/// An allocator may call us as it starts up, which is no moment to start the library.
#[inline(always)]
fn is_wanted() -> bool {
    matches!(process::mode(), mode::EXACT | mode::SAMPLING | mode::STARTING)
        && (process::mode() != mode::STARTING || is_recording())
        && process::session().is_some_and(|session| session.mappings)
}

/// Every glibc has these functions. `F` is the pointer type.
pub(super) fn real<F: Copy>(next: &Next, name: &str) -> F {
    next.get().unwrap_or_else(|| {
        let address = next::find(name).map_or(0, |(_, address)| address);
        // SAFETY: a function pointer is an address.
        unsafe { std::mem::transmute_copy(&address) }
    })
}

fn whole_pages(length: usize) -> usize {
    length.checked_next_multiple_of(sys::page_size()).unwrap_or(0)
}

fn give_up(address: usize, length: usize, real: impl FnOnce() -> bool) {
    tell(Kind::UnmapBegin, address, length);
    tell(if real() { Kind::Unmapped } else { Kind::UnmapFailed }, 0, 0);
}

type Mmap = unsafe extern "C" fn(usize, usize, c_int, c_int, c_int, i64) -> usize;

macro_rules! mmap {
    ($($name:ident = $next:ident),*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            hint: usize, length: usize, access: c_int, flags: c_int, file: c_int, offset: i64,
        ) -> usize {
            let real: Mmap = real(&next::$next, stringify!($name));
            // SAFETY: it is the program's call, passed on.
            let address = unsafe { real(hint, length, access, flags, file, offset) };
            if flags & libc::MAP_FIXED != 0 {
                protection::changed(hint, length);
            }
            if is_wanted() { mapped(address, length, flags) } else { address }
        }
    )*};
}

mmap!(mmap = MMAP, mmap64 = MMAP64);

fn mapped(address: usize, length: usize, flags: c_int) -> usize {
    if address != FAILED && flags & libc::MAP_ANONYMOUS != 0 {
        tell(Kind::Map, address, whole_pages(length));
    } else if address != FAILED && flags & libc::MAP_FIXED != 0 {
        give_up(address, whole_pages(length), || true);
    }
    address
}

#[unsafe(no_mangle)]
unsafe extern "C" fn munmap(address: usize, length: usize) -> c_int {
    let real: unsafe extern "C" fn(usize, usize) -> c_int = real(&next::MUNMAP, "munmap");
    // SAFETY: it is the program's call, passed on.
    let unmap = || unsafe { real(address, length) };
    let call = || {
        let result = unmap();
        protection::changed(address, length);
        result
    };
    if !is_wanted() {
        return call();
    }
    let mut result = 0;
    give_up(address, whole_pages(length), || {
        result = call();
        result == 0
    });
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mremap(old: usize, from: usize, to: usize, flags: c_int, at: usize) -> usize {
    let real: unsafe extern "C" fn(usize, usize, usize, c_int, ...) -> usize =
        real(&next::MREMAP, "mremap");
    // SAFETY: it is the program's call, passed on; integers travel alike with and without `...`.
    let call = || unsafe { real(old, from, to, flags, at) };
    if !is_wanted() {
        return call();
    }
    // An old size of 0 asks for a second view. Its first page shows whether the mapping is known.
    tell(Kind::UnmapBegin, old, whole_pages(from.max(1)));
    let new = call();
    if new == FAILED {
        tell(Kind::UnmapFailed, 0, 0);
    } else {
        tell(Kind::Remap, new, whole_pages(to));
        let stays = from == 0 || flags & libc::MREMAP_DONTUNMAP != 0;
        tell(if stays { Kind::UnmapFailed } else { Kind::Unmapped }, 0, 0);
    }
    new
}

unsafe fn real_sbrk(change: isize) -> usize {
    // SAFETY: the caller may move the break.
    unsafe { real::<unsafe extern "C" fn(isize) -> usize>(&next::SBRK, "sbrk")(change) }
}

fn break_moved(old: usize, new: usize) {
    if new > old {
        tell(Kind::Map, old, new - old);
    } else if new < old {
        give_up(new, old - new, || true);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sbrk(change: isize) -> usize {
    // SAFETY: it is the program's call, passed on.
    let old = unsafe { real_sbrk(change) };
    if old != FAILED && is_wanted() {
        break_moved(old, old.wrapping_add_signed(change));
    }
    old
}

#[unsafe(no_mangle)]
unsafe extern "C" fn brk(end: usize) -> c_int {
    let real: unsafe extern "C" fn(usize) -> c_int = real(&next::BRK, "brk");
    // SAFETY: it is the program's call, passed on, and two that move nothing.
    unsafe {
        if !is_wanted() {
            return real(end);
        }
        let (old, result) = (real_sbrk(0), real(end));
        if result == 0 && old != FAILED {
            // It also succeeds, without moving, for an address below the heap.
            break_moved(old, real_sbrk(0));
        }
        result
    }
}
