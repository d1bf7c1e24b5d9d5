//! Clears what a new block's memory held before, if heap graphs are being taken.
//!
//! A struct that is freed without its members keeps pointing to them from inside whichever block
//! takes its place, until that overwrites it. A scan would take the leak for that block's own.

use std::slice;

use crate::session::current_session;

/// Larger blocks are mostly fresh mappings, which reading would only fault in.
const LIMIT: usize = 1 << 20;
const STRETCH: usize = 256;

/// # Safety
/// The allocator has just returned `block` for `size` bytes, and the program has not seen it yet.
#[inline(always)]
pub unsafe fn clear(block: *mut u8, size: usize) {
    if current_session().is_some_and(|session| session.takes_graphs) && size <= LIMIT {
        // SAFETY: the bytes are the caller's alone.
        clear_used(unsafe { slice::from_raw_parts_mut(block, size) });
    }
}

/// Writing to a page that was never used would make it resident.
#[inline(never)]
fn clear_used(bytes: &mut [u8]) {
    for stretch in bytes.chunks_mut(STRETCH) {
        if stretch.iter().fold(0, |any, byte| any | byte) != 0 {
            stretch.fill(0);
        }
    }
}
