//! Memory that has recorded blocks in it, though no allocator is known to have asked for it: a static
//! array, or a mapping that was made ahead or by a direct system call.
//!
//! The program may keep other things in the same variable or mapping. So only the stretch that has
//! been given out is the allocator's: from the lowest block to the highest, and on to the first page
//! that was never used.

use std::ops::Range;

use super::allocator::StoppedProcess;
use super::ranges::Ranges;
use super::requests::Requests;
use crate::process::maps::mapping_at;
use crate::process::{LoadedModule, page_size};
use crate::trace::Node;

/// The addresses of the variable that lies at an address of a module.
pub type VariableAt<'a> = &'a mut dyn FnMut(&LoadedModule, u64) -> Option<Range<u64>>;

pub struct Arena {
    pub given_out: Range<u64>,
    /// All that may belong to it.
    pub whole: Range<u64>,
    pub bounds: Bounds,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Bounds {
    /// It is one variable, or what one call has mapped.
    Exact,
    /// It lies among a module's variables, which have no symbols.
    Variables,
    /// It lies in a mapping of the kernel's, which may be several that were merged.
    Mapping,
}

/// The arenas of `nodes`, which are in order. `once_used` are addresses that blocks have had.
pub fn find<'a>(
    process: &StoppedProcess,
    requests: &Requests,
    nodes: impl Iterator<Item = &'a Node>,
    once_used: &[u64],
    variable_at: VariableAt,
) -> Vec<Arena> {
    let variables = process.modules.iter().flat_map(LoadedModule::data);
    let anothers = Ranges::from_iter(variables.chain(requests.of_others.iter().cloned()));
    let mut around = |address| {
        if let Some(mapped) = requests.other_around(address) {
            return Some((mapped, Bounds::Exact));
        }
        if let Some(module) = process.modules.at(address)
            && let Some(data) = module.data().find(|it| it.contains(&address))
        {
            let variable = variable_at(module, address);
            return Some(variable.map_or((data, Bounds::Variables), |it| (it, Bounds::Exact)));
        }
        let mut parts = anothers.outside(mapping_at(process.mappings, address)?.range.clone());
        Some((parts.find(|it| it.contains(&address))?, Bounds::Mapping))
    };
    let mut arenas = Vec::<Arena>::new();
    for node in nodes {
        if let Some(last) = arenas.last_mut().filter(|it| it.whole.contains(&node.address)) {
            last.given_out.end = node.range().end;
        } else if let Some((whole, bounds)) = around(node.address) {
            arenas.push(Arena { given_out: node.range(), whole, bounds });
        }
    }
    arenas.iter_mut().for_each(|arena| arena.widen(process, once_used));
    arenas
}

impl Arena {
    /// Takes in the blocks that have been freed. `once_used` are in order.
    fn widen(&mut self, process: &StoppedProcess, once_used: &[u64]) {
        let Self { given_out: Range { start, end }, whole, .. } = self;
        let place = |address| once_used.partition_point(|&it| it < address);
        for &address in &once_used[place(whole.start)..place(whole.end)] {
            (*start, *end) = (address.min(*start), address.max(*end));
        }
        let page = page_size();
        loop {
            let next = (*end / page + 1).saturating_mul(page).min(whole.end);
            let rest = *end..end.saturating_add(page).min(whole.end);
            // The last bytes may be a member that follows the array.
            if rest.end == whole.end || process.memory.words(rest).all(|it| it.1 == 0) {
                break;
            }
            *end = next;
        }
        if self.bounds == Bounds::Variables {
            self.whole = self.given_out.clone();
        }
    }
}
