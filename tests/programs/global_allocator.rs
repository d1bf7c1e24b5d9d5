//! Has a global allocator that cuts its blocks from an array, or with `--cfg system` one that
//! counts its calls and passes them on.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const SIZE: usize = 1 << 20;
static mut ARRAY: [u128; SIZE / 16] = [0; SIZE / 16];
static USED: AtomicUsize = AtomicUsize::new(0);

struct Own;

// SAFETY: each block is fresh, and the program asks for no alignment above 128.
unsafe impl GlobalAlloc for Own {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let offset = USED.fetch_add(layout.size().next_multiple_of(128) + 128, Relaxed);
        if cfg!(system) {
            // SAFETY: the caller's promises are passed on.
            return unsafe { System.alloc(layout) };
        }
        let block = (&raw mut ARRAY).cast::<u8>().wrapping_add(offset);
        block.wrapping_add(block.align_offset(layout.align()))
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

#[global_allocator]
static ALLOCATOR: Own = Own;

fn main() {
    let rows = std::thread::spawn(|| (0..100).map(|_| vec![1u8; 1000]).collect::<Vec<_>>());
    println!("{}", std::hint::black_box(rows.join().unwrap()).len());
}
