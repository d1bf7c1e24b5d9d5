//! Calls a shared jemalloc, tcmalloc or mimalloc by its own names, as their crates do.

use std::alloc::{GlobalAlloc, Layout};
use std::hint::black_box;

#[allow(dead_code)]
extern "C" {
    fn mallocx(size: usize, flags: i32) -> *mut u8;
    fn tc_memalign(align: usize, size: usize) -> *mut u8;
    fn mi_malloc_aligned(size: usize, align: usize) -> *mut u8;
    fn dallocx(block: *mut u8, flags: i32);
    fn tc_free(block: *mut u8);
    fn mi_free(block: *mut u8);
}

struct Shared;

unsafe impl GlobalAlloc for Shared {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        #[cfg(jemalloc)]
        return mallocx(layout.size(), layout.align().trailing_zeros() as i32);
        #[cfg(tcmalloc)]
        return tc_memalign(layout.align(), layout.size());
        #[cfg(mimalloc)]
        return mi_malloc_aligned(layout.size(), layout.align());
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        #[cfg(jemalloc)]
        dallocx(block, 0);
        #[cfg(tcmalloc)]
        tc_free(block);
        #[cfg(mimalloc)]
        mi_free(block);
    }
}

#[cfg(bare)]
#[global_allocator]
static ALLOCATOR: Shared = Shared;

#[cfg(wrapped)]
#[global_allocator]
static ALLOCATOR: heaptrace_api::Traced<Shared> = heaptrace_api::Traced::new(Shared);

#[inline(never)]
fn site_kept() {
    for _ in 0..1000 {
        let mut grown = black_box(Vec::<u8>::with_capacity(10));
        grown.reserve_exact(50_000);
        std::mem::forget(black_box(grown));
    }
}

fn main() {
    site_kept();
}
