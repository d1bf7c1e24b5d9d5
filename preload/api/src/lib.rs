//! Tells heaptrace about memory that `malloc` does not see: the calls of `heaptrace.h`, and
//! [`Traced`] for a global allocator that is linked in.
//!
//! While nobody records, a call costs one call of an empty function in the C library. Without
//! glibc it compiles to nothing. No pointer is read through, and null is ignored.

#![no_std]

use core::alloc::{GlobalAlloc, Layout};
use core::ffi::CStr;

type Entry = unsafe extern "C" fn(call: usize, first: usize, second: usize) -> usize;

/// glibc's `memfrob` returns the key, and touches nothing as the length is 0. While heaptrace
/// records, its own answers instead, with the address to call.
#[inline(always)]
fn entry() -> Option<Entry> {
    #[cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))]
    {
        const KEY: usize = 0x6865_6170_7472_6331;
        unsafe extern "C" {
            fn memfrob(bytes: *mut u8, length: usize) -> *mut u8;
        }
        // SAFETY: see above.
        unsafe {
            let answer = memfrob(KEY as *mut u8, 0);
            if answer as usize != KEY {
                return Some(core::mem::transmute::<*mut u8, Entry>(answer));
            }
        }
    }
    None
}

#[inline(always)]
fn call(number: usize, first: usize, second: usize) {
    if let Some(entry) = entry() {
        // SAFETY: these calls only read names, which come from a `CStr`.
        let result = unsafe { entry(number, first, second) };
        // A tail call would take the caller off the stack.
        core::hint::black_box(result);
    }
}

/// A pool has given out `size` bytes at `block`.
#[inline(always)]
pub fn alloc<T: ?Sized>(block: *const T, size: usize) {
    call(1, block.addr(), size);
}

/// A pool takes `block` back. Call it before another thread can be given the address.
#[inline(always)]
pub fn free<T: ?Sized>(block: *const T) {
    call(2, block.addr(), 0);
}

/// A pool takes back all its blocks that start within these bytes, as when an arena is reset.
#[inline(always)]
pub fn free_range<T: ?Sized>(start: *const T, size: usize) {
    call(3, start.addr(), size);
}

/// A pool has moved a block. It keeps its identity, size, stack, age, type and weak references.
#[inline(always)]
pub fn moved<T: ?Sized>(from: *const T, to: *const T) {
    call(4, from.addr(), to.addr());
}

/// Names the type of a block, from a pool or from the heap. The first 255 bytes are copied.
#[inline(always)]
pub fn set_type<T: ?Sized>(block: *const T, name: &CStr) {
    call(5, block.addr(), name.as_ptr() as usize);
}

/// The pointer that is stored at `field`, inside `block`, does not keep its target alive.
#[inline(always)]
pub fn weak<T: ?Sized, F: ?Sized>(block: *const T, field: *const F) {
    call(6, block.addr(), field.addr());
}

/// Names this moment, for `--at` and `diff`, and waits while resident memory is measured. With an
/// empty name it is numbered.
#[inline(always)]
pub fn snapshot(name: &CStr) {
    call(7, 0, name.as_ptr() as usize);
}

/// Leaves the whole process's new blocks out until [`resume`]. Frees still count. It does not nest.
#[inline(always)]
pub fn pause() {
    call(8, 0, 0);
}

/// Ends a [`pause`].
#[inline(always)]
pub fn resume() {
    call(9, 0, 0);
}

/// A global allocator whose blocks are traced as if they came from `malloc`. Whatever the allocator
/// itself gets from `malloc` or `mmap` is not counted again.
///
/// ```ignore
/// #[global_allocator]
/// static ALLOCATOR: Traced<Jemalloc> = Traced::new(Jemalloc);
/// ```
#[derive(Debug, Default)]
pub struct Traced<A>(A);

impl<A> Traced<A> {
    pub const fn new(allocator: A) -> Self {
        Self(allocator)
    }

    pub const fn inner(&self) -> &A {
        &self.0
    }
}

/// The allocator's work, which the library runs once, between its events.
#[repr(C)]
struct Work<F> {
    run: unsafe extern "C" fn(*const Self) -> *mut u8,
    /// Of the new block, or 0 for none.
    size: usize,
    work: F,
}

/// `work` frees `old` unless that is null, and returns a block unless `size` is 0.
#[inline(always)]
fn exchange<F: Fn() -> *mut u8>(old: *mut u8, size: usize, work: F) -> *mut u8 {
    unsafe extern "C" fn run<F: Fn() -> *mut u8>(work: *const Work<F>) -> *mut u8 {
        // SAFETY: the library passes back what it was given below.
        unsafe { ((*work).work)() }
    }
    let Some(entry) = entry() else { return work() };
    let work = Work { run: run::<F>, size, work };
    // SAFETY: `work` outlives the call.
    unsafe { entry(10, old as usize, &raw const work as usize) as *mut u8 }
}

// SAFETY: each call is passed on once, and its result returned.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Traced<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: it is the caller's call, as are those below.
        exchange(core::ptr::null_mut(), layout.size(), move || unsafe { self.0.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`.
        let work = move || unsafe { self.0.alloc_zeroed(layout) };
        exchange(core::ptr::null_mut(), layout.size(), work)
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as in `alloc`.
        exchange(block, size, move || unsafe { self.0.realloc(block, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        exchange(block, 0, move || {
            // SAFETY: as in `alloc`.
            unsafe { self.0.dealloc(block, layout) };
            core::ptr::null_mut()
        });
    }
}
