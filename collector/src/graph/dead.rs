//! Erases, in the copy, what lies in blocks that glibc holds but that hold nothing of the program.

use std::ops::Range;

use super::copy::ProcessCopy;
use super::heaps::node_containing;
use crate::process::Descriptor;
use crate::process::Role;
use crate::trace::Node;

/// The loader's tables of modules start with their links to each other.
const TABLE_LINKS: u64 = 16;

/// `nodes` are in the order of their addresses.
pub fn erase(copy: &mut ProcessCopy, threads: &[Descriptor], nodes: &[Node]) {
    let locals = threads.iter().flat_map(|thread| thread.dead_locals(&copy.memory));
    let mut dead: Vec<_> = locals.filter_map(|it| node_containing(nodes, it)).map(bytes).collect();
    dead.extend(left_by_attach(copy, nodes).into_iter().flatten());
    dead.into_iter().for_each(|range| copy.memory.erase(range));
}

/// To load our library, the loader has taken blocks that the program had freed, and has not filled
/// them. They hold only its name and pointers to modules, which are held anyway.
fn left_by_attach(copy: &ProcessCopy, nodes: &[Node]) -> Option<Vec<Range<u64>>> {
    let maps: Vec<_> = copy.modules.link_maps(&copy.memory).collect();
    let &(own, _) = maps.iter().find(|it| it.1.is_some_and(|module| module.role == Role::Own))?;
    let older = |address: u64| {
        let block = node_containing(nodes, address).filter(|node| node.born.0 == 0).map(bytes)?;
        (!maps.iter().any(|(map, _)| block.contains(map))).then_some(block)
    };
    let words = |range: Range<u64>| copy.memory.words(range).map(|(_, word)| word);
    let of_library = words(bytes(node_containing(nodes, own)?))
        .filter_map(|word| older(word).filter(|block| block.start == word));
    let loader = copy.modules.iter().filter(|module| module.role == Role::Loader);
    let tables = (loader.flat_map(|module| module.data()).flat_map(words))
        .filter_map(|word| older(word).map(|block| word + TABLE_LINKS..block.end))
        .filter(|table| !table.is_empty() && words(table.clone()).any(|word| word == own));
    Some(of_library.chain(tables).collect())
}

fn bytes(node: &Node) -> Range<u64> {
    node.address..node.address + node.size
}
