//! Uses a jemalloc that is linked in under prefixed names, as tikv-jemallocator's is.

use std::alloc::{GlobalAlloc, Layout};
use std::hint::black_box;

extern "C" {
    fn _rjem_mallocx(size: usize, flags: i32) -> *mut u8;
    fn _rjem_rallocx(block: *mut u8, size: usize, flags: i32) -> *mut u8;
    fn _rjem_dallocx(block: *mut u8, flags: i32);
}

#[allow(dead_code)]
struct Jemalloc;

unsafe impl GlobalAlloc for Jemalloc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        _rjem_mallocx(layout.size(), layout.align().trailing_zeros() as i32)
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        _rjem_rallocx(block, size, layout.align().trailing_zeros() as i32)
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        _rjem_dallocx(block, 0)
    }
}

#[cfg(bare)]
#[global_allocator]
static ALLOCATOR: Jemalloc = Jemalloc;

#[cfg(wrapped)]
#[global_allocator]
static ALLOCATOR: heaptrace_api::Traced<Jemalloc> = heaptrace_api::Traced::new(Jemalloc);

#[cfg(system)]
#[global_allocator]
static ALLOCATOR: heaptrace_api::Traced<std::alloc::System> =
    heaptrace_api::Traced::new(std::alloc::System);

#[inline(never)]
fn site_kept() {
    for _ in 0..1000 {
        drop(black_box(vec![0u8; 8]));
        let mut grown = black_box(Vec::<u8>::with_capacity(10));
        grown.reserve_exact(5000);
        std::mem::forget(black_box(grown));
    }
}

#[cfg(not(bare))]
#[inline(never)]
fn site_pooled() {
    let pool = black_box([0u8; 64]);
    heaptrace_api::alloc(&pool[0], 16);
    heaptrace_api::alloc(&pool[16], 11);
    heaptrace_api::moved(&pool[0], &pool[32]);
    heaptrace_api::snapshot(c"both");
    heaptrace_api::free(&pool[32]);
}

fn main() {
    site_kept();
    #[cfg(not(bare))]
    site_pooled();
}
