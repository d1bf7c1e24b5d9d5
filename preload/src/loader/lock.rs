//! Whether this thread holds the loader's lock. If it does, no library can go away under it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use heaptrace_shared::loader_lock;

use super::Object;

/// The start of a `pthread_mutex_t`.
#[repr(C)]
struct Mutex {
    /// The futex, and above it how often the owner has locked it.
    state: AtomicU64,
    owner: AtomicU32,
}

static LOCK: AtomicPtr<Mutex> = AtomicPtr::new(std::ptr::null_mut());

pub(super) fn find(loader: &Object) {
    let Some(symbol) = loader.symbol(loader_lock::STATE_SYMBOL) else { return };
    let state = loader.bias.wrapping_add(symbol.st_value as usize) as *const u64;
    // SAFETY: the loader's variable is that long, and stays mapped.
    let words = unsafe { std::slice::from_raw_parts(state, symbol.st_size as usize / 8) };
    if let Some(offset) = loader_lock::offset(words) {
        LOCK.store(state.wrapping_byte_add(offset).cast_mut().cast(), Relaxed);
    }
}

pub fn holds_lock() -> bool {
    // SAFETY: it is null or the loader's mutex.
    let Some(lock) = (unsafe { LOCK.load(Relaxed).as_ref() }) else { return false };
    let state = lock.state.load(Relaxed);
    let (is_taken, count) = (state as u32 != 0, state >> 32);
    // Before glibc 2.34, a program without threads only counts.
    count > 0
        && (!is_taken || lock.owner.load(Relaxed) == rustix::thread::gettid().as_raw_pid() as u32)
}
