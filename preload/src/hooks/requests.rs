//! Keeps the [log](heaptrace_shared::mapping_log) of who has asked for which memory. It is kept in
//! every mode, and before the library has started.

use std::ffi::c_int;
use std::ops::Range;

use heaptrace_shared::mapping_log::Requester;

use crate::session::MAPPING_LOG;
use crate::sys::{self, INTERNAL, RECORDING, local};

pub const FAILED: usize = usize::MAX;
/// The site of a call that a wrapper may have made for anyone.
pub const NO_SITE: usize = 0;

fn requester(site: usize) -> Requester {
    let busy = local().busy.get();
    // A hook further down the stack than this variable has been left by a `longjmp`.
    let is_running = (&raw const busy as usize) < busy;
    Requester::new(site as u64, is_running && busy != INTERNAL && busy & RECORDING == 0)
}

fn pages(address: usize, length: usize) -> Range<u64> {
    let end = address.saturating_add(length).checked_next_multiple_of(sys::page_size());
    address as u64..end.unwrap_or(address) as u64
}

/// Follows a call of `mmap` that has returned `address`.
pub fn mapped(address: usize, length: usize, flags: c_int, site: usize) {
    if address == FAILED {
        return;
    }
    let (range, new) = (pages(address, length), requester(site));
    let is_anonymous = flags & libc::MAP_ANONYMOUS != 0;
    // This is how an allocator commits and decommits parts of its reservation.
    let is_part =
        || MAPPING_LOG.requester_of(&range).is_some_and(|old| old.is_nested() || !new.is_nested());
    if flags & libc::MAP_FIXED != 0 && is_anonymous && is_part() {
        return;
    }
    MAPPING_LOG.remove(range.clone());
    if is_anonymous || new.is_nested() {
        MAPPING_LOG.insert(range, new);
    }
}

/// Comes before a call of `munmap`.
pub fn unmapping(address: usize, length: usize) {
    if address.is_multiple_of(sys::page_size()) {
        MAPPING_LOG.remove(pages(address, length));
    }
}

/// Makes the `call` of `mremap`.
pub fn remap(old: usize, from: usize, to: usize, call: impl FnOnce() -> usize) -> usize {
    let requester = MAPPING_LOG.requester_of(&pages(old, from)).filter(|_| from != 0);
    unmapping(old, from);
    let new = call();
    let range = if new == FAILED { pages(old, from) } else { pages(new, to) };
    if range.start.is_multiple_of(sys::page_size() as u64) {
        MAPPING_LOG.remove(range.clone());
        requester.into_iter().for_each(|it| MAPPING_LOG.insert(range.clone(), it));
    }
    new
}

pub fn break_moved(old: usize, new: usize, site: usize) {
    if new != old {
        MAPPING_LOG.move_break(old as u64, new as u64, requester(site));
    }
}
