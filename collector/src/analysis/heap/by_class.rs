//! The histogram of what blocks are called, with retained sizes.

use std::cmp::Reverse;

use anyhow::Result;
use hashbrown::HashMap;

use super::kinds::RuntimePaths;
use super::{Class, Graphs};
use crate::trace::Amount;

pub struct ClassTotal {
    pub name: String,
    /// The first of the classes that have this name.
    pub class: Class,
    pub live: Amount,
    /// Its blocks and all that is reached only through them.
    pub retained_bytes: u64,
}

impl Graphs<'_> {
    /// The chosen blocks by name, those that retain most first.
    pub fn classes(&self) -> Result<Vec<ClassTotal>> {
        let mut totals = HashMap::<String, ClassTotal>::new();
        let paths = RuntimePaths::new(self.selection.profile);
        for heap in self.heaps() {
            let mut heap = heap?;
            heap.reach.reroute(paths.kinds(&heap));
            let names = heap.class_names();
            let name = |node| heap.counts(node).then(|| names.of_node[node] as usize);
            let size = |node| if heap.counts(node) { heap.amount(node).bytes } else { 0 };
            let mut live = vec![Amount::ZERO; names.all.len()];
            for (node, _) in names.of_node.entries() {
                name(node).into_iter().for_each(|name| live[name] += heap.amount(node));
            }
            for (index, retained) in heap.reach.retained_by(size, name) {
                let (name, class) = names.all[index].clone();
                let new =
                    ClassTotal { name: name.clone(), class, live: Amount::ZERO, retained_bytes: 0 };
                let total = totals.entry(name).or_insert(new);
                total.live += live[index];
                total.retained_bytes = total.retained_bytes.saturating_add(retained);
            }
        }
        let mut totals: Vec<_> = totals.into_values().collect();
        totals.sort_by_key(|it| (Reverse((it.retained_bytes, it.live.bytes)), it.class));
        Ok(totals)
    }
}
