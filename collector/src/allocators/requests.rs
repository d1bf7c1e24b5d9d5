//! Which of the memory that a process has mapped an allocator asked for, by the library's log. This
//! needs no knowledge of the allocator's structures, so it holds for any version.
//!
//! A request is an allocator's if it came from inside a recorded call of one. A known allocator also
//! maps memory in its constructor, in its own threads and in calls that are not recorded. Such a
//! request is known by its site: in the allocator's own library, in one of its functions, or the
//! very site of a request that is the allocator's.

use std::collections::BTreeMap;
use std::ops::Range;

use hashbrown::HashSet;
use heaptrace_shared::mapping_log::{Entry, MappingLog};

use super::allocator::Allocator;
use super::host::Host;
use super::internals::Internals;
use super::ranges::Ranges;
use crate::process::{Memory, Modules, Role};
use crate::symbols::SymbolKind;

#[derive(Default)]
pub struct Requests {
    /// The allocators' memory, by the first address of the module that asked for it, or else by 0.
    pub of_allocators: BTreeMap<u64, Ranges>,
    /// What each other call has got, in order. An allocator may have been given it later.
    pub of_others: Vec<Range<u64>>,
}

impl Requests {
    /// `log` is the address of the library's log. `allocators` are as `detect::loaded` lists them.
    pub fn read(
        memory: &dyn Memory,
        log: u64,
        modules: &Modules,
        allocators: &[(&dyn Allocator, Host)],
    ) -> Self {
        let entries = MappingLog::read(log, |address, count| memory.array(address, count));
        let entries = Vec::from_iter(entries.into_iter().flatten());
        let known = || allocators.iter().filter(|it| it.1.module.role == Role::Program);
        let hosts_at = |site| known().filter(move |it| it.1.module.holds(site));
        let nested = entries.iter().map(|it| it.requester).filter(|it| it.is_nested());
        let nested_sites: HashSet<u64> = nested.map(|it| it.site()).collect();
        let is_allocators = |Entry { requester, .. }: &&Entry| {
            let site = requester.site();
            requester.is_nested()
                || hosts_at(site).any(|(allocator, host)| {
                    host.is_library_of(allocator.name())
                        || nested_sites.contains(&site)
                        || is_in_mapper(site, *allocator, host)
                })
        };
        let (theirs, others): (Vec<_>, Vec<_>) = entries.iter().partition(is_allocators);
        let mut of_others = Vec::from_iter(others.into_iter().map(|it| it.range.clone()));
        of_others.sort_unstable_by_key(|it| it.start);
        // Entries overlap only if memory was unmapped unseen. It then counts as the program's.
        let disputed = Ranges::from_iter(of_others.iter().cloned());
        let mut by_module = BTreeMap::<u64, Vec<_>>::new();
        for Entry { range, requester } in theirs {
            let module = modules.at(requester.site()).map_or(0, |it| it.range.start);
            by_module.entry(module).or_default().extend(disputed.outside(range.clone()));
        }
        let of_allocators = by_module.into_iter().map(|(at, it)| (at, Ranges::from_iter(it)));
        Self { of_allocators: of_allocators.collect(), of_others }
    }

    /// What one call that was no allocator's has got around `address`.
    pub fn other_around(&self, address: u64) -> Option<Range<u64>> {
        let before = &self.of_others[..self.of_others.partition_point(|it| it.start <= address)];
        before.last().filter(|it| it.contains(&address)).cloned()
    }
}

fn is_in_mapper(site: u64, allocator: &dyn Allocator, host: &Host) -> bool {
    let mappers = Internals::of(allocator.name()).mappers.iter();
    // The compiler may have made several copies of one.
    mappers.flat_map(|end| host.all(SymbolKind::Function, end)).any(|it| it.contains(&site))
}
