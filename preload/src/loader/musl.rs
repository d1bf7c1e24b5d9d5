//! The part of musl's list of objects that is safe to read.
//!
//! musl never unloads an object. But a `dlopen` that fails takes back the entries that it has
//! added, and frees them without passing our hooks. So a walk stops at the last entry that is known to
//! stay. A `dlopen` runs no code of the new objects before that is so.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicPtr};

use crate::sys;

/// The start of `struct dso`, which is a `struct link_map` with the program headers after it.
#[repr(C)]
pub struct Entry {
    bias: usize,
    name: usize,
    dynamic: usize,
    next: AtomicPtr<Entry>,
    previous: usize,
    pub headers: *const libc::Elf64_Phdr,
    pub header_count: c_int,
}

#[repr(C)]
struct Debug {
    version: c_int,
    first: *mut Entry,
    breakpoint: usize,
    /// 0 unless a `dlopen` is at work.
    state: AtomicI32,
}

static LAST_TO_STAY: AtomicPtr<Entry> = AtomicPtr::new(null_mut());

fn debug() -> &'static Debug {
    // SAFETY: this file is used only under musl, which has filled it in before any code of ours runs.
    unsafe { &*(*sys::weak_imports().musl_debug).cast() }
}

pub fn first() -> *const Entry {
    debug().first
}

/// Also returns the value that stands for it in [`LAST_TO_STAY`].
fn last_to_stay() -> (*mut Entry, &'static Entry) {
    let known = LAST_TO_STAY.load(SeqCst);
    // SAFETY: such entries are never freed, and there is always a first one.
    (known, unsafe { known.as_ref().unwrap_or(&*first()) })
}

/// It never moves back.
fn advance(known: *mut Entry, later: *mut Entry) {
    _ = LAST_TO_STAY.compare_exchange(known, later, SeqCst, SeqCst);
}

/// The entry after this one, or null if that is not known to stay. `entry` is known to.
pub fn after(entry: &Entry) -> *const Entry {
    let (known, last) = last_to_stay();
    let next = entry.next.load(SeqCst);
    if next.is_null() || !std::ptr::eq(entry, last) {
        return next;
    }
    // It stays if it is listed while no `dlopen` is at work. The two can't be read at once, but no
    // run of failing calls keeps step with every one of these readings.
    let stays = (0..4).all(|_| debug().state.load(SeqCst) == 0 && entry.next.load(SeqCst) == next);
    if stays {
        advance(known, next);
    }
    if stays { next } else { null_mut() }
}

/// For code that is running while another thread is in `dlopen`: its object stays, and so do those
/// before it.
pub fn note_running(code: usize) {
    let (known, last) = last_to_stay();
    let mut next = last.next.load(SeqCst);
    // An entry that has been freed meanwhile may lead anywhere.
    for _ in 0..16384 {
        let ends = [next as usize, (next as usize).wrapping_add(size_of::<Entry>() - 8)];
        if next.is_null() || !next.is_aligned() || !ends.into_iter().all(sys::is_readable) {
            return;
        }
        // SAFETY: it has just been seen to be readable.
        let entry = unsafe { &*next };
        if (entry.bias..entry.dynamic).contains(&code) {
            return advance(known, next);
        }
        next = entry.next.load(SeqCst);
    }
}

/// Waits for a `dlopen` that is at work, so that all objects which were begun before are listed. It
/// takes the loader's lock, and so is not for hooks or the critical section.
pub fn wait_for_loading() {
    extern "C" fn count(_: *mut libc::dl_phdr_info, _: usize, total: *mut libc::c_void) -> c_int {
        // SAFETY: it is the variable below.
        unsafe { *total.cast::<usize>() += 1 };
        0
    }
    let mut total = 0usize;
    // SAFETY: the callback fits its argument.
    unsafe { libc::dl_iterate_phdr(Some(count), (&raw mut total).cast()) };
    let ((known, last), mut entry, mut is_later) = (last_to_stay(), debug().first, false);
    for _ in 1..total {
        is_later |= std::ptr::eq(entry, last);
        // SAFETY: `dl_iterate_phdr` has visited this entry and the next, so they stay.
        entry = unsafe { (*entry).next.load(SeqCst) };
    }
    if is_later {
        advance(known, entry);
    }
}
