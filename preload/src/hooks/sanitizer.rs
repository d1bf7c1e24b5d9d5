//! A sanitizer checks every use of memory, ours included, and must own the heap. So where one is
//! loaded all the same, as under plain preloading, the library only passes calls on.

use std::ffi::c_char;

use crate::loader::objects;

pub fn has_sanitizer() -> bool {
    objects().any(|object| object.definition("__sanitizer_get_allocated_size").is_some())
}

/// AddressSanitizer would end the program on finding a library loaded before its own.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}
