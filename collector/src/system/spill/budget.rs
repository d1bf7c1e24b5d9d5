//! How much memory the work on a graph may take.
//!
//! Of what is free, the work takes half for blocks in memory, and three quarters with the pages of
//! its files. The rest is for the program, and for what we take between two measurements.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, getrlimit};

use super::regions;
use super::usage::Usage;

/// For how long a measurement of the free memory is good.
const FRESH_FOR: Duration = Duration::from_millis(100);
/// With less, the work would make no headway. The kernel can usually reclaim as much.
const LEAST_FREE: usize = 4 << 20;
/// A block of up to this part of the free memory always stays in memory. Few are live at once.
const TRIFLE: usize = 64;

static LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);

/// Tells how much more memory we can take before the kernel starts to kill.
pub type FreeBytes = fn() -> Option<u64>;

thread_local! {
    /// `None` outside a scope.
    pub static FREE_BYTES: Cell<Option<FreeBytes>> = const { Cell::new(None) };
    static BUDGET: Cell<Option<Budget>> = const { Cell::new(None) };
}

/// Counts as free no more than what the collector has left of so many bytes.
pub fn set_limit(bytes: u64) {
    LIMIT.store(bytes as usize, Relaxed);
}

/// It can only shrink during a scope. Otherwise each page that we drop would count as newly free.
#[derive(Clone, Copy)]
pub struct Budget {
    measured: Instant,
    free: usize,
    /// The anonymous memory up to which large blocks are added to it.
    for_blocks: usize,
    /// The most anonymous memory and pages of our files together.
    in_all: usize,
    /// The same as `for_blocks`, in what `RLIMIT_DATA` counts: also pages that were never touched.
    for_data: usize,
}

impl Budget {
    pub fn forget() {
        regions::without_pager(|| BUDGET.set(None));
    }

    /// As it was last measured. A signal handler may ask.
    pub fn latest() -> Option<Self> {
        BUDGET.get()
    }

    /// `None` outside a scope.
    pub fn current() -> Option<Self> {
        let (free_bytes, old) = (FREE_BYTES.get()?, BUDGET.get());
        if old.is_some_and(|it| it.measured.elapsed() < FRESH_FOR) {
            return old;
        }
        // What the measurement allocates is outside the scope.
        FREE_BYTES.set(None);
        let budget = Self::measure(free_bytes(), old);
        FREE_BYTES.set(Some(free_bytes));
        regions::without_pager(|| BUDGET.set(Some(budget)));
        Some(budget)
    }

    fn measure(free: Option<u64>, old: Option<Self>) -> Self {
        let usage = Usage::now();
        let held = usage.anonymous + regions::cached_bytes();
        let data_limit = getrlimit(Resource::RLIMIT_DATA).map_or(u64::MAX, |it| it.0) as usize;
        let data_left = data_limit.saturating_sub(usage.data);
        let free = (free.unwrap_or(1 << 60) as usize)
            .min(LIMIT.load(Relaxed).saturating_sub(held))
            .max(LEAST_FREE);
        let new = Self {
            measured: Instant::now(),
            free: free.min(data_left),
            for_blocks: held + free / 2,
            in_all: held + free / 4 * 3,
            for_data: usage.data + data_left / 2,
        };
        old.map_or(new, |old| Self {
            measured: new.measured,
            free: old.free,
            for_blocks: old.for_blocks.min(new.for_blocks),
            in_all: old.in_all.min(new.in_all),
            for_data: old.for_data,
        })
    }

    /// How many more bytes of large blocks may be in memory.
    pub fn left_for_blocks(&self) -> usize {
        let usage = Usage::now();
        self.for_blocks
            .saturating_sub(usage.anonymous)
            .min(self.for_data.saturating_sub(usage.data))
    }

    /// Whether a block of `size` belongs in memory, where it adds `more`. One block takes at most
    /// half of what is left, as the smaller ones that follow gain more from being there.
    pub fn admits(&self, size: usize, more: usize) -> bool {
        size <= self.free / TRIFLE || size.saturating_add(more) <= self.left_for_blocks()
    }

    /// Whether so many more bytes may be in memory if no disk takes them.
    pub fn can_bear(&self, more: usize) -> bool {
        let usage = Usage::now();
        usage.anonymous.saturating_add(more) <= self.in_all
            && usage.data.saturating_add(more) <= self.for_data.saturating_add(self.free / 4)
    }

    /// How many bytes of our files may be in memory.
    pub fn for_files(&self, usage: &Usage) -> usize {
        self.in_all.saturating_sub(usage.anonymous).max(self.free / 8)
    }
}
