//! Whose each mapping is, as far as its name, first words, flags and neighbours tell.

use crate::process::Area;
use crate::record::anonymous::with_overhead;
use crate::trace::Amount;

/// glibc aligns the heaps of its arenas to this, and keeps their unused ends inaccessible.
const ARENA: u64 = 64 << 20;
const HUGE_PAGE: u64 = 2 << 20;
const LARGEST_GUARD: u64 = 64 << 10;
/// A larger mapping after a library's data is taken for the program's, not for its variables.
const LARGEST_VARIABLES: u64 = 8 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Allocator,
    Program,
    File,
    Stack,
    Profiler,
}

/// Whether a library has taken the place of glibc's `malloc`.
pub fn has_other_allocator(areas: &[Area]) -> bool {
    let names = ["/libjemalloc", "/libtcmalloc", "/libmimalloc"];
    areas.iter().any(|area| names.iter().any(|name| area.mapping.name.contains(name)))
}

/// How much of the `brk` heap the program has taken itself, at least: glibc can't have touched more
/// of it than was ever `allocated`, with headers and a last huge page.
pub fn own_break(areas: &[Area], allocated: Amount) -> u64 {
    let heap = areas.iter().filter(|area| area.mapping.name == "[heap]").map(|area| area.resident);
    let most = with_overhead(allocated).saturating_add(HUGE_PAGE);
    if has_other_allocator(areas) { 0 } else { heap.sum::<u64>().saturating_sub(most) }
}

/// Whether it lies where glibc puts a heap. An allocator that is linked in has its own places.
pub fn may_be_glibc_heap(area: &Area) -> bool {
    area.mapping.name == "[heap]"
        || area.is_mallocs
        || area.mapping.range.start.is_multiple_of(ARENA)
}

pub fn owners(areas: &[Area]) -> Vec<Owner> {
    let other_allocator = has_other_allocator(areas);
    let executable = areas.iter().map(|it| &it.mapping.name).find(|name| name.starts_with('/'));
    let is_closed = |area: &Area| area.mapping.is_anonymous() && !area.mapping.readable;
    let mut owners: Vec<Owner> = Vec::new();
    for (index, area) in areas.iter().enumerate() {
        let (name, range) = (&area.mapping.name, &area.mapping.range);
        let starts = |prefixes: &[&str]| prefixes.iter().any(|it| name.starts_with(it));
        let below = areas[..index].last().filter(|it| it.mapping.range.end == range.start);
        let above = areas.get(index + 1).filter(|it| it.mapping.range.start == range.end);
        // Where its header can't be read, a heap's place must do. A full one has no unused end.
        let is_full = area.unreserved && range.end.is_multiple_of(ARENA);
        let is_arena = range.start.is_multiple_of(ARENA)
            && (is_full
                || above
                    .is_some_and(|it| is_closed(it) && it.mapping.range.end.is_multiple_of(ARENA)));
        let holds_variables = |data: &Area| {
            let Area { mapping: data, .. } = data;
            (data.writable && data.name.starts_with('/'))
                && (area.size() <= LARGEST_VARIABLES || Some(&data.name) == executable)
        };
        owners.push(if starts(&["/memfd:heaptrace"]) || name.contains("libheaptrace") {
            Owner::Profiler
        } else if name == "[heap]" {
            Owner::Allocator
        } else if starts(&["[stack"]) {
            Owner::Stack
        } else if starts(&["/dev/zero", "/dev/shm/", "/memfd:", "/SYSV"]) {
            Owner::Program
        } else if !area.mapping.is_anonymous() {
            Owner::File
        } else if area.is_mallocs || is_arena || (area.unreserved && other_allocator) {
            Owner::Allocator
        } else if area.starts_with_guard
            || below.is_some_and(|it| is_closed(it) && it.size() <= LARGEST_GUARD)
        {
            Owner::Stack
        } else if below.is_some_and(holds_variables) {
            owners[index - 1]
        } else {
            Owner::Program
        });
    }
    owners
}
