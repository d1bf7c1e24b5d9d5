//! The loader's list of objects: the executable and its libraries.

use std::ffi::{CStr, c_char, c_int};

use super::musl;
use crate::sys::{self, is_musl};

const DT_DEBUG: usize = 21;

/// The public start of the loader's `struct link_map`.
#[repr(C)]
pub struct Object {
    /// What the loader added to the addresses in the file.
    pub bias: usize,
    name: *const c_char,
    pub(super) dynamic: *const [usize; 2],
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
    static _DYNAMIC: [usize; 2];
}

/// glibc's.
fn debug() -> Option<&'static Debug> {
    // SAFETY: the loader sets it before any code of ours runs.
    unsafe { sys::weak_imports().debug.cast::<Debug>().as_ref() }.filter(|_| !is_musl())
}

/// The loaded objects, in the order in which symbols are searched.
pub fn objects() -> impl Iterator<Item = &'static Object> + Clone {
    let first = debug().map_or_else(|| musl::first().cast(), |it| it.first);
    // SAFETY: see the comment of the folder.
    std::iter::successors(unsafe { first.as_ref() }, |object| unsafe {
        object.of_musl().map_or(object.next, |it| musl::after(it).cast()).as_ref()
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

/// An address inside the code of glibc's loader, or 0. musl's is a part of its C library.
pub(super) fn inside_loader() -> usize {
    debug().map_or(0, |it| it.breakpoint)
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Object {
    /// The address of the loader's entry, which it frees when it unloads the object.
    pub fn id(&self) -> usize {
        std::ptr::from_ref(self) as usize
    }

    pub(super) fn of_musl(&self) -> Option<&musl::Entry> {
        // SAFETY: each of musl's entries is that long.
        is_musl().then(|| unsafe { &*(self.id() as *const musl::Entry) })
    }

    /// With glibc it is empty for the executable, and with musl for the vDSO.
    pub fn name(&self) -> &[u8] {
        // SAFETY: the loader keeps the name as long as the object.
        if self.name.is_null() { b"" } else { unsafe { CStr::from_ptr(self.name) }.to_bytes() }
    }

    pub fn dynamic_address(&self) -> usize {
        self.dynamic as usize
    }

    pub fn is_own(&self) -> bool {
        std::ptr::eq(self.dynamic, &raw const _DYNAMIC)
    }

    /// The value of an entry of the dynamic section.
    pub fn entry(&self, tag: usize) -> Option<usize> {
        (!self.dynamic.is_null()).then_some(())?;
        // SAFETY: the section is mapped, and ends with a zero tag.
        let entries = (0..).map(|index| unsafe { *self.dynamic.add(index) });
        Some(entries.take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag)?[1])
    }

    /// The table that such an entry points to.
    pub fn table<T>(&self, tag: usize) -> Option<*const T> {
        let address = self.entry(tag)?;
        // The loader relocates these entries only where the section is writable.
        Some(if address < self.bias { address.wrapping_add(self.bias) } else { address } as *const T)
    }

    pub fn is_executable(&self) -> bool {
        objects().next().is_some_and(|first| first == self)
    }
}
