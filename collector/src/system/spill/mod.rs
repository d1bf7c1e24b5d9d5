//! Bounds the memory that work on a heap graph takes, by keeping its large blocks in files.
//!
//! A thread does such work inside a [`Scope`]. There, a large block that does not fit the budget
//! is a mapping of a file, whatever `Vec` or table it belongs to. With enough memory, no file is
//! made. Other threads are never affected, unless they use such a block.
//!
//! An allocation can't fail gracefully. So one that finds no room is served from memory, and the
//! work learns from its next [`check`] that it must give up.
//!
//! | Module | Job |
//! |---|---|
//! | `usage` | How much memory the collector has |
//! | `disks` | Finds a disk, and makes the files |
//! | `region`, `regions` | The mapped files. Writes their pages out and drops them. |
//! | `budget` | How much memory the work may take |
//! | `pager` | Makes a thread keep its files' pages to that |
//! | `read_ahead` | Whether the kernel should read more than is asked for |
//! | `allocator` | The collector's global allocator |
//! | `buffer` | Bytes that are appended and then read, for the copy of a process |

mod allocator;
mod budget;
mod buffer;
mod disks;
mod pager;
mod read_ahead;
mod region;
mod regions;
mod usage;

use std::marker::PhantomData;

pub use allocator::Allocator;
use allocator::FAILURE;
use anyhow::Result;
pub use budget::set_limit;
use budget::{Budget, FREE_BYTES, FreeBytes};
pub use buffer::Buffer;
pub use disks::offer_folder;
use disks::{Access, NoRoom};

/// Until this is dropped, the thread's large blocks keep to the budget.
pub struct Scope {
    outer: Option<FreeBytes>,
    of_one_thread: PhantomData<*const ()>,
}

pub fn enter(free_bytes: FreeBytes) -> Scope {
    Budget::forget();
    FAILURE.set(None);
    let outer = FREE_BYTES.replace(Some(free_bytes));
    if regions::exist() && Budget::current().is_some() {
        pager::start();
    }
    Scope { outer, of_one_thread: PhantomData }
}

impl Drop for Scope {
    fn drop(&mut self) {
        FREE_BYTES.set(self.outer);
        if self.outer.is_none() {
            pager::stop();
        }
    }
}

/// Fails if the work must give up. Called often, it also lets the budget follow a growing program.
pub fn check() -> Result<()> {
    if let Some(failure) = FAILURE.take() {
        return Err(failure.into());
    }
    if regions::exist() && Budget::current().is_some() {
        pager::trim();
    }
    verify()
}

/// Whether the next [`check`] will fail for lack of room.
pub fn is_out_of_room() -> bool {
    FAILURE.get().is_some()
}

/// Fails if a disk has not kept what was written to it.
pub fn verify() -> Result<()> {
    regions::fault().map_or(Ok(()), |errno| Err(NoRoom::Refused(errno).into()))
}

/// Fails unless memory or a disk has room for large blocks of so many bytes. It is for work that
/// will fill them before it can [`check`].
pub fn ensure_room(bytes: usize) -> Result<()> {
    if bytes >= allocator::LARGE && Budget::current().is_some_and(|it| !it.can_bear(bytes)) {
        disks::find(bytes, Access::Map)?;
    }
    Ok(())
}

/// Whether the block that starts with these items is in a file.
pub fn is_on_disk<T>(items: &[T]) -> bool {
    regions::has(items.as_ptr().cast_mut().cast())
}
