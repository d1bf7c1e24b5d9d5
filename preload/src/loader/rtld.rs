//! The dynamic loader itself: where its code is, and whether this thread holds its lock.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};

use heaptrace_shared::loader_lock;

use super::image::Image;
use super::object::{Object, inside_loader};
use crate::sys;

/// The start of a `pthread_mutex_t`.
#[repr(C)]
struct Mutex {
    /// The futex, and above it how often the owner has locked it.
    state: AtomicU64,
    owner: AtomicU32,
}

static LOCK: AtomicPtr<Mutex> = AtomicPtr::new(std::ptr::null_mut());
static CODE_START: AtomicUsize = AtomicUsize::new(0);
static CODE_LENGTH: AtomicUsize = AtomicUsize::new(0);

pub fn find_loader() {
    let Some(image) = Image::at(inside_loader()).filter(|_| !sys::is_musl()) else { return };
    find_lock(image.object);
    // On aarch64 the vDSO may lie in the gap between its code and its data.
    if let Some(code) = image.segment_at(inside_loader()) {
        CODE_START.store(image.range().start, Relaxed);
        CODE_LENGTH.store(code.end - image.range().start, Relaxed);
    }
}

#[inline(always)]
pub fn is_loader_code(address: usize) -> bool {
    address.wrapping_sub(CODE_START.load(Relaxed)) < CODE_LENGTH.load(Relaxed)
}

fn find_lock(loader: &Object) {
    let Some(symbol) = loader.symbol(loader_lock::STATE_SYMBOL) else { return };
    let state = loader.bias.wrapping_add(symbol.st_value as usize) as *const u64;
    // SAFETY: the loader's variable is that long, and stays mapped.
    let words = unsafe { std::slice::from_raw_parts(state, symbol.st_size as usize / 8) };
    if let Some(offset) = loader_lock::offset(words) {
        LOCK.store(state.wrapping_byte_add(offset).cast_mut().cast(), Relaxed);
    }
}

/// If this thread does, no library can be unloaded under it.
pub fn holds_lock() -> bool {
    // SAFETY: it is null or the loader's mutex.
    let Some(lock) = (unsafe { LOCK.load(Relaxed).as_ref() }) else { return false };
    let state = lock.state.load(Relaxed);
    let (is_taken, count) = (state as u32 != 0, state >> 32);
    // Before glibc 2.34, a program without threads only counts.
    count > 0 && (!is_taken || lock.owner.load(Relaxed) == sys::tid())
}
