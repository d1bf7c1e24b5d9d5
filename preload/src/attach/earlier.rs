//! Asks the allocator how much of the heap is in use before recording begins.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use crate::loader::next::{self, call_address};
use crate::sys::critical_section;

/// 0 if the allocator can't tell. glibc walks all its free blocks for this, so it is asked only
/// if `may_walk`.
pub fn bytes_in_use(may_walk: bool) -> u64 {
    let [jemalloc, tcmalloc, glibc] = critical_section(|_| {
        let allocator = next::allocator();
        ["mallctl", "MallocExtension_GetNumericProperty", "mallinfo"]
            .map(|name| allocator?.definition(name))
    });
    let mut bytes = 0u64;
    // SAFETY: each function has the type that its allocator documents.
    unsafe {
        match (jemalloc, tcmalloc, glibc) {
            (Some(control), ..) => {
                let (mut epoch, mut length, none) = (1u64, size_of::<u64>(), null_mut::<c_void>());
                // Writing the epoch renews the statistics.
                let name = c"epoch".as_ptr();
                call_address!(control, (name, none, none, &raw mut epoch, length) -> c_int);
                let name = c"stats.allocated".as_ptr();
                call_address!(control, (name, &raw mut bytes, &raw mut length, none, 0usize) -> c_int);
            }
            (_, Some(property), _) => {
                let name = c"generic.current_allocated_bytes".as_ptr();
                call_address!(property, (name, &raw mut bytes) -> c_int);
            }
            (.., Some(information)) if may_walk => {
                let heap = call_address!(information, () -> libc::mallinfo);
                bytes = u64::from(heap.uordblks as u32) + u64::from(heap.hblkhd as u32);
            }
            _ => {}
        }
    }
    bytes
}
