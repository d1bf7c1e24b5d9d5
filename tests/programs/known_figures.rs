//! Makes the blocks of `known_figures.c`, through Rust's global allocator.
#![allow(non_upper_case_globals)]

use std::alloc::{alloc, alloc_zeroed, dealloc, realloc, Layout};
use std::hint::black_box;
use std::io::{stdin, Read};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

#[cfg(jemalloc)]
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

#[cfg(mimalloc)]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const MEGABYTE: usize = 1 << 20;
const NONE: AtomicPtr<u8> = AtomicPtr::new(null_mut());

static g_old: AtomicPtr<u8> = NONE;
static g_cache: AtomicPtr<u8> = NONE;
static g_zeroed: [AtomicPtr<u8>; 100] = [NONE; 100];
static g_grown: [AtomicPtr<u8>; 50] = [NONE; 50];
static HANDED: [AtomicPtr<u8>; 300] = [NONE; 300];

fn words(size: usize) -> Layout {
    Layout::from_size_align(size, 8).unwrap()
}

/// Clears a block, so that it holds no pointer of an earlier one, and links it to another.
#[inline(never)]
unsafe fn linked(block: *mut u8, size: usize, next: *mut u8) -> *mut u8 {
    block.write_bytes(0, size);
    block.cast::<*mut u8>().write(next);
    black_box(block)
}

#[inline(never)]
unsafe fn site_old() {
    for _ in 0..200 {
        g_old.store(linked(alloc(words(512)), 512, g_old.load(Relaxed)), Relaxed);
    }
}

#[inline(never)]
unsafe fn site_churn() {
    for i in 0..7000 {
        let layout = words(16 + i % 7 * 40);
        dealloc(linked(alloc(layout), 16, null_mut()), layout);
    }
}

#[inline(never)]
unsafe fn site_zeroed() {
    for slot in black_box(&g_zeroed) {
        slot.store(alloc_zeroed(words(320)), Relaxed);
    }
}

#[inline(never)]
unsafe fn site_grown() {
    for slot in black_box(&g_grown) {
        let small = black_box(alloc(words(16)));
        slot.store(linked(realloc(small, words(16), 5000), 5000, null_mut()), Relaxed);
    }
}

#[inline(never)]
unsafe fn site_aligned() {
    let layout = Layout::from_size_align(768, 256).unwrap();
    for _ in 0..20 {
        dealloc(linked(alloc(layout), 768, null_mut()), layout);
    }
}

#[inline(never)]
unsafe fn site_cache() {
    for _ in 0..500 {
        g_cache.store(linked(alloc(words(1000)), 1000, g_cache.load(Relaxed)), Relaxed);
    }
}

#[inline(never)]
unsafe fn site_handed() {
    for slot in &HANDED {
        slot.store(linked(alloc(words(72)), 72, null_mut()), Relaxed);
    }
}

/// Between the lost blocks lie freed ones that pointed to them.
#[inline(never)]
unsafe fn site_lost() {
    for _ in 0..30 {
        let lost = linked(alloc(words(120)), 120, linked(alloc(words(48)), 48, null_mut()));
        let freed = linked(alloc(words(120)), 120, null_mut());
        freed.cast::<*mut u8>().add(5).write_volatile(lost);
        dealloc(freed, words(120));
    }
}

#[inline(never)]
unsafe fn site_lost_large() {
    black_box(linked(alloc(words(3 * MEGABYTE)), 3 * MEGABYTE, null_mut()));
}

#[inline(never)]
unsafe fn site_peak() {
    let mut blocks = [null_mut(); 8];
    for block in &mut blocks {
        *block = linked(alloc(words(2 * MEGABYTE)), 8, null_mut());
    }
    for block in blocks {
        dealloc(block, words(2 * MEGABYTE));
    }
}

fn stand(line: &str) {
    println!("{line}");
    _ = stdin().read(&mut [0]).unwrap();
}

fn main() {
    black_box([&g_old, &g_cache]);
    unsafe {
        site_old();
        stand("ready");
        (site_churn(), site_zeroed(), site_grown(), site_aligned());
        // A thread that ends leaves no stale pointer in a stack or a register.
        let work = || (site_cache(), site_handed(), site_lost(), site_lost_large());
        std::thread::spawn(work).join().unwrap();
        for slot in &HANDED {
            dealloc(slot.swap(null_mut(), Relaxed), words(72));
        }
        site_peak();
    }
    stand("done");
}
