//! The memory that a process has got from `mmap` and `sbrk`, and who asked for it. That tells an
//! allocator's memory from the program's, though the kernel has merged them.
//!
//! The log lies in the library's variables, so a child inherits it, and it is kept before and
//! between recordings. It takes no lock. An entry is made after the real call and removed before it,
//! so the log may lack memory, but never lists what has become another's.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const SLOTS: usize = 1 << 14;
/// Only calls from inside an allocator fill more slots. Every call searches all that are in use.
const SLOTS_FOR_ANYONE: usize = 1 << 11;
const BREAKS: usize = 256;

/// A slot has its mapping's first page, and below that its number of pages.
const PAGE: u64 = 4096;
const LENGTH_BITS: u32 = 28;
const FREE: u64 = 0;
/// It has no pages.
const RESERVED: u64 = 1 << LENGTH_BITS;

/// Who has asked for memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Requester(u64);

impl Requester {
    const NESTED: u64 = 1 << 63;

    pub fn new(site: u64, is_nested: bool) -> Self {
        Self(site & !Self::NESTED | if is_nested { Self::NESTED } else { 0 })
    }

    /// The return address of the call. It is 0 after `syscall` and `__sbrk`, which a wrapper of
    /// `mmap` or `sbrk` calls for anyone.
    pub fn site(self) -> u64 {
        self.0 & !Self::NESTED
    }

    /// Whether the call came from inside a recorded call of an allocator.
    pub fn is_nested(self) -> bool {
        self.0 & Self::NESTED != 0
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub range: Range<u64>,
    pub requester: Requester,
}

/// All zeros is an empty log.
#[repr(C)]
pub struct MappingLog {
    /// How many slots have ever been in use, and how many breaks are.
    slot_count: AtomicU64,
    break_count: AtomicU64,
    /// A start, an end and a requester, in the order of their addresses.
    breaks: [[AtomicU64; 3]; BREAKS],
    slots: [AtomicU64; SLOTS],
    requesters: [AtomicU64; SLOTS],
}

fn pack(range: &Range<u64>) -> Option<u64> {
    let (first, count) = (range.start / PAGE, range.end.saturating_sub(range.start).div_ceil(PAGE));
    (first >> (64 - LENGTH_BITS) == 0 && (1..RESERVED).contains(&count))
        .then_some(first << LENGTH_BITS | count)
}

fn unpack(slot: u64) -> Range<u64> {
    let first = slot >> LENGTH_BITS;
    first * PAGE..(first + slot % RESERVED) * PAGE
}

impl MappingLog {
    fn used(&self) -> impl Iterator<Item = (&AtomicU64, &AtomicU64)> {
        self.slots.iter().zip(&self.requesters).take(self.slot_count.load(Relaxed) as usize)
    }

    /// Who has mapped all of `range`, if that was one call.
    pub fn requester_of(&self, range: &Range<u64>) -> Option<Requester> {
        let covers = |it: Range<u64>| it.start <= range.start && range.end <= it.end;
        let (_, requester) = self.used().find(|it| covers(unpack(it.0.load(Acquire))))?;
        Some(Requester(requester.load(Relaxed)))
    }

    /// `range` is in no entry. Without room, it is left out.
    pub fn insert(&self, range: Range<u64>, requester: Requester) {
        let Some(packed) = pack(&range) else { return };
        let limit = if requester.is_nested() { SLOTS } else { SLOTS_FOR_ANYONE };
        let reserve = |slot: &AtomicU64| {
            slot.load(Relaxed) == FREE
                && slot.compare_exchange(FREE, RESERVED, Relaxed, Relaxed).is_ok()
        };
        if let Some(index) = self.slots[..limit].iter().position(reserve) {
            self.slot_count.fetch_max(index as u64 + 1, Relaxed);
            self.requesters[index].store(requester.0, Relaxed);
            // Pairs with the loads that come before those of the requester.
            self.slots[index].store(packed, Release);
        }
    }

    /// Cuts `range`, which is whole pages, out of all entries.
    pub fn remove(&self, range: Range<u64>) {
        for (slot, requester) in self.used() {
            loop {
                let packed = slot.load(Acquire);
                let old = unpack(packed);
                if old.start.max(range.start) >= old.end.min(range.end) {
                    break;
                }
                let requester = Requester(requester.load(Relaxed));
                let (below, above) = (pack(&(old.start..range.start)), range.end..old.end);
                let rest = below.or(pack(&above)).unwrap_or(FREE);
                if slot.compare_exchange(packed, rest, Relaxed, Relaxed).is_ok() {
                    if below.is_some() {
                        self.insert(above, requester);
                    }
                    break;
                }
            }
        }
    }

    /// The break has moved. Like `sbrk` itself, this is for one thread at a time.
    pub fn move_break(&self, old: u64, new: u64, requester: Requester) {
        let (kept, count) = (old.min(new), self.break_count.load(Relaxed) as usize);
        let stay = self.breaks.iter().take(count).take_while(|it| it[0].load(Relaxed) < kept);
        let count = stay.count();
        self.break_count.store(count as u64, Relaxed);
        if let Some([_, end, other]) = self.breaks[..count].last() {
            let other = Requester(other.load(Relaxed));
            let is_alike = other == requester || (other.is_nested() && requester.is_nested());
            if end.fetch_min(kept, Relaxed) >= kept && is_alike {
                return end.store(new, Relaxed);
            }
        }
        if let Some(next) = self.breaks.get(count).filter(|_| new > old) {
            next.iter().zip([old, new, requester.0]).for_each(|(to, it)| to.store(it, Relaxed));
            self.break_count.store(count as u64 + 1, Release);
        }
    }

    /// For when calls have passed the hooks by.
    pub fn clear(&self) {
        self.used().for_each(|(slot, _)| slot.store(FREE, Relaxed));
        self.break_count.store(0, Relaxed);
    }

    /// The entries of the log that another process has at `address`. `words` reads its memory. Unlike
    /// the rest of this crate, it is only for the collector.
    pub fn read(
        address: u64,
        words: impl Fn(u64, usize) -> Option<Vec<u64>>,
    ) -> Option<impl Iterator<Item = Entry>> {
        use std::mem::offset_of;
        let field = |offset: usize, count| words(address.checked_add(offset as u64)?, count);
        let count = |offset, most: usize| Some(most.min(*field(offset, 1)?.first()? as usize));
        let slot_count = count(offset_of!(Self, slot_count), SLOTS)?;
        let break_count = count(offset_of!(Self, break_count), BREAKS)?;
        let breaks = field(offset_of!(Self, breaks), 3 * break_count)?;
        let slots = field(offset_of!(Self, slots), slot_count)?;
        let requesters = field(offset_of!(Self, requesters), slot_count)?;
        let breaks = (0..break_count)
            .map(move |it| (breaks[3 * it]..breaks[3 * it + 1], breaks[3 * it + 2]));
        let all = slots.into_iter().map(unpack).zip(requesters).chain(breaks);
        let entries =
            all.map(|(range, requester)| Entry { range, requester: Requester(requester) });
        Some(entries.filter(|it| !it.range.is_empty()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(change: impl FnOnce(&MappingLog)) -> Vec<(Range<u64>, u64)> {
        // SAFETY: it holds only atomics.
        let log: Box<MappingLog> = Box::new(unsafe { std::mem::zeroed() });
        change(&log);
        // SAFETY: `read` asks only for words of the log.
        let words =
            |at, count| Some(unsafe { std::slice::from_raw_parts(at as _, count) }.to_vec());
        let entries = MappingLog::read(&raw const *log as u64, words).unwrap();
        let mut entries = Vec::from_iter(entries.map(|it| (it.range, it.requester.site())));
        entries.sort_by_key(|it| it.0.start);
        entries
    }

    #[test]
    fn unmapping_trims_splits_and_removes_entries() {
        let pages = |range: Range<u64>| range.start * PAGE..range.end * PAGE;
        let found = entries(|log| {
            for (site, range) in [10..20, 20..22, 22..30, 40..50].into_iter().enumerate() {
                log.insert(pages(range), Requester::new(site as u64, false));
            }
            log.remove(pages(18..24));
            log.remove(pages(44..45));
        });
        let expected = [(10..18, 0), (24..30, 2), (40..44, 3), (45..50, 3)];
        assert_eq!(found, expected.map(|(range, site)| (pages(range), site)));
    }

    #[test]
    fn the_break_is_divided_by_who_moved_it() {
        let found = entries(|log| {
            let moves = [(100, 110, 1), (110, 125, 1), (125, 140, 2), (150, 160, 2), (160, 130, 3)];
            for (old, new, site) in moves {
                log.move_break(old, new, Requester::new(site, false));
            }
        });
        assert_eq!(found, [(100..125, 1), (125..130, 2)]);
    }
}
