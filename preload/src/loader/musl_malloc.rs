//! Stand-ins for the functions that musl builds on `malloc` and `aligned_alloc`.
//!
//! musl's own would call those by way of our hooks, which would count a block twice when sampling.
//! And its `calloc`, once it finds `malloc` replaced, reads every page of a fresh mapping.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::sys::{self, MIN_PAGE};

type Block = *mut c_void;

static MALLOC: AtomicUsize = AtomicUsize::new(0);
static ALIGNED_ALLOC: AtomicUsize = AtomicUsize::new(0);
/// `malloc` is musl's own.
static IS_MUSLS: AtomicBool = AtomicBool::new(false);

/// From this size on, each block is a fresh mapping.
const MAPPING_THRESHOLD: usize = 131_052;

/// A function that musl has, or that another object has in its place.
#[derive(Clone, Copy)]
pub struct Definition {
    pub address: usize,
    pub is_musls: bool,
}

/// The stand-ins by name, for those of musl's functions that are in use.
pub fn stand_ins(
    malloc: Definition,
    aligned_alloc: Definition,
) -> impl Iterator<Item = (&'static str, usize)> {
    // musl refuses to align a block for another's `free`. It can't tell once we replace both.
    let must_refuse = aligned_alloc.is_musls && !malloc.is_musls;
    let aligned_alloc =
        if must_refuse { refuse as *const () as usize } else { aligned_alloc.address };
    MALLOC.store(malloc.address, Relaxed);
    ALIGNED_ALLOC.store(aligned_alloc, Relaxed);
    IS_MUSLS.store(malloc.is_musls, Relaxed);
    [
        ("calloc", calloc as *const () as usize),
        ("aligned_alloc", aligned_alloc),
        ("memalign", aligned_alloc),
        ("posix_memalign", posix_memalign as *const () as usize),
        ("valloc", valloc as *const () as usize),
    ]
    .into_iter()
}

extern "C" fn refuse() -> Block {
    // SAFETY: the location is the calling thread's own.
    unsafe { *libc::__errno_location() = libc::ENOMEM };
    null_mut()
}

unsafe extern "C" fn calloc(count: usize, size: usize) -> Block {
    let Some(size) = count.checked_mul(size) else { return refuse() };
    // SAFETY: it is `malloc`, and the block is ours until it is returned.
    unsafe {
        let malloc: extern "C" fn(usize) -> Block = std::mem::transmute(MALLOC.load(Relaxed));
        let block = malloc(size);
        if block.is_null() || (size >= MAPPING_THRESHOLD && has_own_mapping(block as usize)) {
            return block;
        }
        // Writing to a page that was never used would make it resident.
        for part in std::slice::from_raw_parts_mut(block.cast::<u8>(), size).chunks_mut(MIN_PAGE) {
            if size < MIN_PAGE || part.iter().fold(0, |any, byte| any | byte) != 0 {
                part.fill(0);
            }
        }
        block
    }
}

/// Whether mallocng has made a mapping for this block alone. musl can be built with other allocators.
///
/// Such a mapping starts with a pointer to its record, which points back, and has the size class 63.
unsafe fn has_own_mapping(block: usize) -> bool {
    let Some(before) = block.checked_sub(16).filter(|_| IS_MUSLS.load(Relaxed)) else {
        return false;
    };
    // SAFETY: each of musl's allocators has a header before a block. The rest is probed.
    unsafe {
        let start = before / MIN_PAGE * MIN_PAGE;
        let record = *(start as *const *const usize);
        let is_readable = |index: usize| sys::is_readable(record.wrapping_add(index) as usize);
        usize::from(*((block - 2) as *const u16)) * 16 == before - start
            && record.is_aligned()
            && [2, 4].into_iter().all(is_readable)
            && *record.add(2) == start
            && *record.add(4) >> 6 & 63 == 63
    }
}

unsafe fn aligned_alloc(alignment: usize, size: usize) -> Block {
    // SAFETY: it is that function, or one that ignores its arguments.
    let function: extern "C" fn(usize, usize) -> Block =
        unsafe { std::mem::transmute(ALIGNED_ALLOC.load(Relaxed)) };
    function(alignment, size)
}

unsafe extern "C" fn posix_memalign(out: *mut Block, alignment: usize, size: usize) -> c_int {
    if alignment < size_of::<Block>() {
        return libc::EINVAL;
    }
    // SAFETY: it is the program's call, carried out.
    unsafe {
        let block = aligned_alloc(alignment, size);
        if block.is_null() {
            return *libc::__errno_location();
        }
        *out = block;
    }
    0
}

unsafe extern "C" fn valloc(size: usize) -> Block {
    // SAFETY: it is the program's call, carried out.
    unsafe { aligned_alloc(sys::page_size(), size) }
}
