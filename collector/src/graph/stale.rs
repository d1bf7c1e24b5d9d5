//! Erases leftovers in the copy. Some blocks belong to the C library or the loader, and are in use,
//! but the pointers in them are stale: they would hide leaks.

use std::ops::Range;

use super::copy::ProcessCopy;
use crate::process::{Descriptor, Role};
use crate::trace::Node;

/// The loader's tables of modules start with their links to each other.
const TABLE_LINKS: u64 = 16;

/// `nodes` are in the order of their addresses.
pub fn erase(copy: &mut ProcessCopy, threads: &[Descriptor], nodes: &[Node]) {
    let locals = threads.iter().flat_map(|thread| thread.dead_locals(&copy.memory));
    let mut stale: Vec<_> =
        locals.filter_map(|it| Node::containing(nodes, it)).map(Node::range).collect();
    stale.extend(left_by_attach(copy, nodes).into_iter().flatten());
    stale.into_iter().for_each(|range| copy.memory.erase(range));
}

/// To load our library, the loader has taken blocks that the program had freed, and has not filled
/// them. They hold only its name and pointers to modules, which are held anyway.
fn left_by_attach(copy: &ProcessCopy, nodes: &[Node]) -> Option<Vec<Range<u64>>> {
    let maps: Vec<_> = copy.modules.link_maps(&copy.memory).collect();
    let &(own, _) = maps.iter().find(|it| it.1.is_some_and(|module| module.role == Role::Own))?;
    let older = |address: u64| {
        let block =
            Node::containing(nodes, address).filter(|node| node.is_older()).map(Node::range)?;
        (!maps.iter().any(|(map, _)| block.contains(map))).then_some(block)
    };
    let words = |range: Range<u64>| copy.memory.words(range).map(|(_, word)| word);
    let of_library = words(Node::containing(nodes, own)?.range())
        .filter_map(|word| older(word).filter(|block| block.start == word));
    let loader = copy.modules.iter().filter(|module| module.role == Role::Loader);
    let tables = (loader.flat_map(|module| module.data()).flat_map(words))
        .filter_map(|word| older(word).map(|block| word + TABLE_LINKS..block.end))
        .filter(|table| !table.is_empty() && words(table.clone()).any(|word| word == own));
    Some(of_library.chain(tables).collect())
}
