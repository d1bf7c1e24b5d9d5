//! Makes the index of a module's `.eh_frame` that `musl-gcc` leaves out. Only for musl, under which
//! no module is ever unloaded.

use std::slice;

use heaptrace_shared::eh_frame::{self, Entry};
use heaptrace_shared::layout::own_mark;

use crate::loader::Image;
use crate::sys::{self, CriticalSection, Guarded};

/// Further modules go without.
const CAPACITY: usize = 512;

/// Starts a mapping, and is followed by the entries in the order of their functions.
#[repr(C)]
struct Head {
    /// See [`own_mark`].
    mark: u64,
    length: usize,
    padding: u32,
    /// From here on it is an `.eh_frame_hdr`: version 1, with all numbers absolute in 8 bytes.
    format: [u8; 4],
    section: u64,
    count: usize,
}

struct Indexes {
    count: usize,
    /// By [`Object::id`](crate::loader::Object::id).
    list: [(usize, Option<&'static [u8]>); CAPACITY],
}

// SAFETY: zeros are an empty list, and its one user does not call itself.
static INDEXES: Guarded<Indexes> = unsafe { Guarded::zeroed() };

/// `None` if the module has no `.eh_frame`.
pub fn of(section: CriticalSection, image: &Image) -> Option<&'static [u8]> {
    INDEXES.with(section, |Indexes { count, list }| {
        if let Some(known) = list[..*count].iter().find(|it| it.0 == image.object.id()) {
            return known.1;
        }
        let free = list.get_mut(*count)?;
        *free = (image.object.id(), make(image));
        *count += 1;
        free.1
    })
}

fn make(image: &Image) -> Option<&'static [u8]> {
    let is_constant =
        |start| image.is_in_segment(start, libc::PF_R) && !image.is_in_segment(start, libc::PF_W);
    let mut segments = image.segments(libc::PT_LOAD).rev().filter(|it| is_constant(it.start));
    // SAFETY: only aligned words of the segment are asked for.
    let word = |address: u64| Some(unsafe { *(address as *const u32) });
    let entries =
        |it: &std::ops::Range<usize>| eh_frame::entries(it.start as u64..it.end as u64, word);
    let (count, segment) =
        segments.find_map(|it| Some((entries(&it).count(), it)).filter(|it| it.0 > 0))?;
    let length = size_of::<Head>() + count * size_of::<Entry>();
    let head = sys::map(length)?.cast::<Head>();
    // SAFETY: the mapping is new, that long, and never unmapped.
    unsafe {
        let table = slice::from_raw_parts_mut(head.add(1).cast::<Entry>(), count);
        table.iter_mut().zip(entries(&segment)).for_each(|(cell, entry)| *cell = entry);
        table.sort_unstable();
        // Entries refer to each other by distances, so any earlier address can stand for the start.
        let (mark, section) = (own_mark(head as u64), segment.start as u64);
        head.write(Head { mark, length, padding: 0, format: [1, 4, 4, 4], section, count });
        Some(&slice::from_raw_parts(head.cast(), length)[std::mem::offset_of!(Head, format)..])
    }
}
