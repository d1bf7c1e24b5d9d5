//! Whose each mapping of a running process is, as far as its name, first words, flags and
//! neighbours tell. Each allocator marks its own, and the rest is sorted here.

use std::ops::Range;

use super::allocator::{Areas, OwnedArea, Owner, RunningProcess};
use super::cuts::{mark_arrays, mark_requested, mark_unreserved};
use super::detect::loaded;
use super::glibc::{HEADER, mark_by_place};
use super::internals::Internals;
use super::requests::Requests;
use crate::process::{self, Area, LoadedModule, Modules, Role, page_size};
use crate::trace::Amount;

/// What an allocator may add to a block for its header and by rounding.
const OVERHEAD_PER_BLOCK: u64 = 32;
const HUGE_PAGE: u64 = 2 << 20;
const LARGEST_GUARD: u64 = 64 << 10;
/// A larger mapping after a library's data is taken for the program's, not for its variables.
const LARGEST_VARIABLES: u64 = 8 << 20;

/// Where our library lies in a process.
pub struct Library {
    pub range: Range<u64>,
    pub mapping_log: u64,
}

/// `None` if the process is gone or closed to us, or once `go_on` says no. It `has_unknown_blocks`
/// if the recording does not know all that are live.
pub fn owned_areas(
    pid: u32,
    Library { range: library, mapping_log }: &Library,
    has_unknown_blocks: bool,
    go_on: impl Fn() -> bool,
) -> Option<Areas> {
    let (mut areas, memory) = process::areas(pid, &go_on)?;
    // The kernel merges the library's last variables with a mapping that the program makes above them.
    let end = library.end.checked_next_multiple_of(page_size())?;
    let straddles = |area: &Area| area.mapping.range.start < end && end < area.mapping.range.end;
    if let Some(index) = areas.iter().position(straddles) {
        let variables = areas[index].take_below(end);
        areas.insert(index, variables);
    }
    let mappings = Vec::from_iter(areas.iter().map(|area| area.mapping.clone()));
    let modules = Modules::find(memory.tid, &mappings);
    let unmarked = |area| OwnedArea { area, owner: Owner::Program, shrinks_at_end: false };
    let mut areas = Vec::from_iter(areas.into_iter().map(unmarked));
    let process = RunningProcess { memory: &memory, has_unknown_blocks, go_on: &go_on };
    // Memory that is closed to us shows no modules.
    if modules.is_empty() {
        areas = mark_by_place(areas);
    }
    let allocators = loaded(&modules);
    let mut has_unmarked = false;
    for (allocator, host) in &allocators {
        let before = marked_size(&areas);
        areas = allocator.mark_areas(areas, &process, host)?;
        has_unmarked |= host.is_library_of(allocator.name())
            && Internals::of(allocator.name()).maps_unreserved
            && marked_size(&areas) == before;
    }
    let requests = Requests::read(&memory, *mapping_log, &modules, &allocators);
    areas = mark_requested(areas, &requests);
    let is_unknown =
        |it: &&LoadedModule| !allocators.iter().any(|(_, host)| host.module.range == it.range);
    for module in modules.iter().filter(|it| it.role == Role::Program).filter(is_unknown) {
        if ["malloc", "_Znwm"].iter().any(|name| module.symbol(&memory, name).is_some()) {
            areas = mark_arrays(areas, module);
        }
    }
    if has_unmarked && has_unknown_blocks {
        mark_unreserved(&mut areas);
    }
    let executable = areas.iter().position(|it| it.area.mapping.name.starts_with('/'));
    for index in 0..areas.len() {
        let executable = executable.map(|it| &areas[it].area.mapping.name);
        areas[index].owner = match library.contains(&areas[index].area.mapping.range.start) {
            true => Owner::Profiler,
            false => owner(&areas[index], areas[..index].last(), executable),
        };
    }
    Some(areas)
}

fn marked_size(areas: &[OwnedArea]) -> u64 {
    areas.iter().filter(|it| it.owner == Owner::Allocator).map(|it| it.area.size()).sum()
}

fn owner(owned: &OwnedArea, before: Option<&OwnedArea>, executable: Option<&String>) -> Owner {
    let area @ Area { mapping, .. } = &owned.area;
    let starts = |prefixes: &[&str]| prefixes.iter().any(|it| mapping.name.starts_with(it));
    let below = before.filter(|it| it.area.mapping.range.end == mapping.range.start);
    let is_guard = |OwnedArea { area, .. }: &OwnedArea| {
        area.mapping.is_anonymous() && !area.mapping.readable && area.size() <= LARGEST_GUARD
    };
    // Any other module's zeroed variables are an anonymous mapping just after its data.
    let is_data = |it: &&OwnedArea| {
        let data = &it.area.mapping;
        (it.owner != Owner::Profiler && data.writable && data.name.starts_with('/'))
            && (area.size() <= LARGEST_VARIABLES || Some(&data.name) == executable)
    };
    if starts(&["/memfd:heaptrace"]) {
        Owner::Profiler
    } else if owned.owner != Owner::Program {
        owned.owner
    } else if starts(&["[stack"]) {
        Owner::Stack
    } else if starts(&["/dev/zero", "/dev/shm/", "/memfd:", "/SYSV"]) {
        Owner::Program
    } else if !mapping.is_anonymous() {
        Owner::File
    } else if area.starts_with_guard || below.is_some_and(is_guard) {
        Owner::Stack
    } else {
        below.filter(is_data).map_or(Owner::Program, |data| data.owner)
    }
}

impl OwnedArea {
    /// Whether live blocks from `address` on show this to be an allocator's heap. `size` is that of
    /// the block, if it is only one.
    pub fn is_heap_with(&self, address: u64, size: Option<u64>) -> bool {
        // The kernel merges a mapping that glibc makes for one block with the program's own.
        let page = page_size();
        let is_alone = size.is_some_and(|it| it >= page) || [0, HEADER].contains(&(address % page));
        self.area.mapping.is_anonymous()
            && (self.area.unreserved || self.area.is_undivided || !is_alone)
    }
}

/// The most memory that an allocator needs for these blocks.
pub fn with_overhead(blocks: Amount) -> u64 {
    blocks.bytes.saturating_add(blocks.count.saturating_mul(OVERHEAD_PER_BLOCK))
}

/// How much of the `brk` heap the program has taken itself, at least: glibc can't have touched more
/// of it than was ever `allocated`, with headers and a last huge page. Another allocator can.
pub fn taken_with_sbrk(areas: &[OwnedArea], allocated: Amount) -> u64 {
    let of_glibc = areas.iter().filter(|it| it.shrinks_at_end && it.area.mapping.name == "[heap]");
    let resident: u64 = of_glibc.map(|it| it.area.resident).sum();
    resident.saturating_sub(with_overhead(allocated).saturating_add(HUGE_PAGE))
}
