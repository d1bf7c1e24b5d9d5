//! What the dynamic loader has loaded, read from its own structures.
//!
//! `dlsym` allocates and clears `dlerror`, and `dl_iterate_phdr` takes a lock that the program may
//! hold, so neither can be called from a hook. Walking the list without the loader's lock is safe
//! inside [`exclusive`](crate::exclusive): the loader frees an entry through our hook, which waits.

mod image;
mod lock;
pub mod next;
mod symbols;
mod tables;

use std::ffi::{CStr, c_char, c_int};
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

pub use image::Image;
pub use lock::holds_lock;

const DT_DEBUG: usize = 21;

/// The public start of the loader's `struct link_map`.
#[repr(C)]
pub struct Object {
    /// What the loader added to the addresses in the file.
    pub bias: usize,
    name: *const c_char,
    dynamic: *const [usize; 2],
    next: *const Object,
}

#[repr(C)]
struct Debug {
    /// 2 once there is a second namespace.
    version: c_int,
    first: *const Object,
    /// A function inside the loader.
    breakpoint: usize,
}

unsafe extern "C" {
    static _r_debug: Debug;
    static _DYNAMIC: [usize; 2];
}

/// The loaded objects, in the order in which symbols are searched.
pub fn objects() -> impl Iterator<Item = &'static Object> + Clone {
    // SAFETY: see the module's comment.
    std::iter::successors(unsafe { _r_debug.first.as_ref() }, |object| unsafe {
        object.next.as_ref()
    })
}

/// Whether `dlmopen` has made a second list of objects. Before glibc 2.35 the loader does not say.
pub fn has_other_namespace() -> bool {
    // An executable may have a copy of `_r_debug`, which stays as it was at the start.
    let debug = objects().next().and_then(|executable| executable.entry(DT_DEBUG));
    // SAFETY: the loader keeps the address of its structure there, or 0.
    let debug = debug.and_then(|address| unsafe { (address as *const Debug).as_ref() });
    debug.is_some_and(|debug| debug.version >= 2)
}

impl Object {
    /// Empty for the executable.
    pub fn name(&self) -> &[u8] {
        // SAFETY: the loader keeps the name as long as the object.
        if self.name.is_null() { b"" } else { unsafe { CStr::from_ptr(self.name) }.to_bytes() }
    }

    pub fn is_own(&self) -> bool {
        std::ptr::eq(self.dynamic, &raw const _DYNAMIC)
    }

    pub fn is_c_library(&self) -> bool {
        self.symbol("gnu_get_libc_version").is_some() && self.symbol("__libc_malloc").is_some()
    }

    pub fn is_executable(&self) -> bool {
        objects().next().is_some_and(|first| std::ptr::eq(first, self))
    }
}

static LOADER_START: AtomicUsize = AtomicUsize::new(0);
static LOADER_LENGTH: AtomicUsize = AtomicUsize::new(0);

fn find_loader() {
    // SAFETY: the loader sets it before any code of ours runs.
    let inside = unsafe { _r_debug.breakpoint };
    let Some(image) = Image::at(inside) else { return };
    lock::find(image.object);
    // On aarch64 the vDSO may lie in the gap between its code and its data.
    if let Some(code) = image.segments(libc::PT_LOAD).find(|it| it.contains(&inside)) {
        let Range { start, end } = image.range().start..code.end;
        LOADER_START.store(start, Relaxed);
        LOADER_LENGTH.store(end - start, Relaxed);
    }
}

#[inline(always)]
pub fn is_loader_code(address: usize) -> bool {
    address.wrapping_sub(LOADER_START.load(Relaxed)) < LOADER_LENGTH.load(Relaxed)
}
