//! Asks the allocator how much of the heap is in use before recording begins.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::transmute;
use std::ptr::null_mut;

use crate::exclusive::exclusive;
use crate::loader::next;

/// 0 if the allocator can't tell. glibc walks all its free blocks for this, so it is asked only
/// if `may_walk`.
pub fn bytes_in_use(may_walk: bool) -> u64 {
    let [jemalloc, tcmalloc, glibc] = exclusive(|_| {
        let allocator = next::find("malloc").map(|(object, _)| object);
        ["mallctl", "MallocExtension_GetNumericProperty", "mallinfo"]
            .map(|name| allocator?.definition(name))
    });
    // SAFETY: each function has the type that its allocator documents.
    let bytes = unsafe {
        match (jemalloc, tcmalloc, glibc) {
            (Some(control), ..) => from_jemalloc(transmute::<usize, Control>(control)),
            (_, Some(property), _) => {
                let (property, mut bytes) = (transmute::<usize, Property>(property), 0);
                property(c"generic.current_allocated_bytes".as_ptr(), &mut bytes);
                bytes
            }
            (.., Some(information)) if may_walk => {
                let heap = transmute::<usize, Information>(information)();
                heap.uordblks as u32 as usize + heap.hblkhd as u32 as usize
            }
            _ => 0,
        }
    };
    bytes as u64
}

type Control =
    unsafe extern "C" fn(*const c_char, *mut c_void, *mut usize, *mut c_void, usize) -> c_int;
type Property = unsafe extern "C" fn(*const c_char, *mut usize) -> c_int;
type Information = unsafe extern "C" fn() -> libc::mallinfo;

unsafe fn from_jemalloc(control: Control) -> usize {
    let (mut epoch, mut bytes, mut length) = (1u64, 0usize, size_of::<usize>());
    let name: &CStr = c"stats.allocated";
    // SAFETY: the values have the sizes given. Writing the epoch renews the statistics.
    unsafe {
        control(c"epoch".as_ptr(), null_mut(), null_mut(), (&raw mut epoch).cast(), 8);
        control(name.as_ptr(), (&raw mut bytes).cast(), &mut length, null_mut(), 0);
    }
    bytes
}
