//! The types and weak pointers that a program has given its blocks through `heaptrace.h`.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use crate::aging::{Block, Heap};
use crate::graph::Label;

#[derive(Default)]
pub struct Labels {
    /// By address, and whether the block is a pool's. `free` does not look here, so the label of
    /// one of `malloc`'s blocks may outlast it, and is known by its time of birth.
    pub of: HashMap<(u64, bool), Label>,
    pub names: HashSet<Arc<str>>,
    /// How many labels were left by the last sweep.
    swept: usize,
}

impl Labels {
    /// A pool's block comes before the block of `malloc` that begins at the same address.
    pub fn entry(&mut self, heap: &mut Heap, address: u64) -> Option<&mut Label> {
        if self.of.len() > 2 * self.swept + 1024 {
            self.of.retain(|&(address, pooled), label| {
                pooled || heap.blocks.get(address).is_some_and(|block| block.born == label.born)
            });
            self.names.retain(|name| Arc::strong_count(name) > 1);
            self.swept = self.of.len();
        }
        let pooled = heap.pooled.get(&address).copied();
        let Block { born, size, .. } = pooled.or_else(|| heap.blocks.get(address))?;
        let label = self.of.entry((address, pooled.is_some())).or_default();
        if (label.born, label.size) != (born, size) {
            *label = Label { born, size, ..Label::default() };
        }
        Some(label)
    }

    pub fn list(&self) -> Vec<(u64, Label)> {
        self.of.iter().map(|(&(address, _), label)| (address, label.clone())).collect()
    }
}
