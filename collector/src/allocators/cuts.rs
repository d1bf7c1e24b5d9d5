//! Cuts a running process's mappings where the kernel has merged the memory of different owners, and
//! no walk tells them apart.

use std::collections::BTreeSet;
use std::ops::Range;

use super::allocator::{Areas, OwnedArea, Owner};
use super::ranges::Ranges;
use super::requests::Requests;
use crate::process::LoadedModule;
use crate::symbols::{SymbolKind, SymbolTables};
use crate::system::descriptors;

/// A smaller variable is not worth telling from its neighbours.
const SMALLEST_ARRAY: u64 = 256 << 10;

/// Cuts where the library's log of mappings does, and marks the allocators' parts.
pub fn mark_requested(areas: Areas, requests: &Requests) -> Areas {
    let theirs = Ranges::from_iter(requests.of_allocators.values().flat_map(|it| it.to_vec()));
    let mut areas = mark_allocators(cut(areas, requests.of_others.iter()), &theirs);
    for OwnedArea { area, .. } in &mut areas {
        area.is_undivided = requests.other_around(area.mapping.range.start).is_some();
    }
    areas
}

/// Cuts these ranges out, and marks them as an allocator's.
pub fn mark_allocators(areas: Areas, ranges: &Ranges) -> Areas {
    let mut areas = cut(areas, ranges.iter());
    for it in areas.iter_mut().filter(|it| ranges.holds(it.area.mapping.range.start)) {
        (it.owner, it.shrinks_at_end) = (Owner::Allocator, false);
    }
    areas
}

/// Cuts out the large variables of a module that has an allocator of its own. Live blocks will show
/// which of them is its arena.
pub fn mark_arrays(areas: Areas, module: &LoadedModule) -> Areas {
    let has_room = |it: &Range<u64>| it.end - it.start >= SMALLEST_ARRAY;
    let data = Ranges::from_iter(module.data().filter(has_room));
    let file = module.file.as_ref().filter(|_| !data.is_empty());
    let Some(file) = file.and_then(|it| descriptors::opened(it.try_clone())) else { return areas };
    let mut symbols = SymbolTables::new(&module.identity, Some(file), module.root.clone());
    let placed =
        |it: Range<u64>| module.bias.wrapping_add(it.start)..module.bias.wrapping_add(it.end);
    let arrays = Vec::from_iter(symbols.ranges(SymbolKind::Variable).filter(has_room).map(placed));
    let mut areas = cut(areas, arrays.iter().chain(data.iter()));
    for OwnedArea { area, owner, .. } in &mut areas {
        let start = area.mapping.range.start;
        if data.holds(start) && *owner == Owner::Program {
            *owner = Owner::File;
            area.is_undivided = arrays.iter().any(|it| it.contains(&start));
        }
    }
    areas
}

/// A guess, for an allocator whose mappings may be older than the log. Allocators reserve address
/// space with `MAP_NORESERVE`, which few programs do.
pub fn mark_unreserved(areas: &mut [OwnedArea]) {
    for OwnedArea { area, owner, shrinks_at_end } in areas {
        *shrinks_at_end = false;
        if area.unreserved && area.mapping.is_anonymous() && !area.is_undivided {
            *owner = Owner::Allocator;
        }
    }
}

/// At both ends of each range.
fn cut<'a>(areas: Areas, ranges: impl Iterator<Item = &'a Range<u64>>) -> Areas {
    let places = BTreeSet::from_iter(ranges.flat_map(|it| [it.start, it.end]));
    let mut parts = Areas::new();
    for OwnedArea { mut area, owner, shrinks_at_end } in areas {
        let Range { start, end } = area.mapping.range;
        for &place in places.range(start + 1..end.max(start + 1)) {
            parts.push(OwnedArea { area: area.take_below(place), owner, shrinks_at_end });
        }
        parts.push(OwnedArea { area, owner, shrinks_at_end });
    }
    parts
}
