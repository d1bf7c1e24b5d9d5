//! The collector's global allocator: that of the C library, but for large blocks over the budget.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use super::budget::Budget;
use super::disks::{self, Access, NoRoom};
use super::{pager, regions};

/// A smaller block is never in a file.
pub const LARGE: usize = 256 << 10;

thread_local! {
    /// Why a block is in memory though it does not fit.
    pub static FAILURE: Cell<Option<NoRoom>> = const { Cell::new(None) };
}

pub struct Allocator;

// SAFETY: a block is the C library's or a region, and `is_region` tells which. A region is aligned
// to a page, starts as zeros and is as long as was asked.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        spilled(layout, layout.size()).unwrap_or_else(|| unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        spilled(layout, layout.size()).unwrap_or_else(|| unsafe { System.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller gives the block up.
        unsafe {
            match is_region(block, layout) {
                true => regions::remove(block),
                false => System.dealloc(block, layout),
            }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller gives the block up, and promises that the new layout is valid. The
        // copy stays within both blocks.
        unsafe {
            let new_layout = Layout::from_size_align_unchecked(size, layout.align());
            let new = if is_region(block, layout) {
                if size >= LARGE {
                    let (moved, failure) = regions::resize(block, size);
                    FAILURE.set(FAILURE.get().or(failure));
                    if let Some(moved) = moved {
                        return moved;
                    }
                }
                self.alloc(new_layout)
            } else {
                let more = size.checked_sub(layout.size());
                match more.and_then(|more| spilled(new_layout, more)) {
                    Some(region) => region,
                    None => return System.realloc(block, layout, size),
                }
            };
            if !new.is_null() {
                new.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            new
        }
    }
}

#[inline(always)]
fn is_region(block: *mut u8, layout: Layout) -> bool {
    layout.size() >= LARGE && regions::has(block)
}

/// A new region, unless the block belongs in memory, where it would add `more` bytes.
#[inline(always)]
fn spilled(layout: Layout, more: usize) -> Option<*mut u8> {
    if layout.size() >= LARGE && layout.align() <= 4096 { spill(layout.size(), more) } else { None }
}

#[cold]
fn spill(size: usize, more: usize) -> Option<*mut u8> {
    let budget = Budget::current().filter(|it| !it.admits(size, more))?;
    let region = disks::find(size, Access::Map).and_then(|disk| regions::allocate(disk, size));
    if let Err(failure) = region
        && !budget.can_bear(more)
    {
        FAILURE.set(Some(failure));
    }
    region.ok().inspect(|_| pager::start())
}
