//! Gives chunks (the blocks of one origin that were born and died together) the types that their
//! process's last graph saw.
//!
//! A graph is ready only after its blocks may have died, so the recording can't type its chunks.
//! But a chunk that was born before the graph and dies after it consists of blocks of that graph.

use std::collections::BTreeMap;

use hashbrown::{HashMap, HashSet};

use crate::trace::{Amount, Chunk, Graph, OriginId, Time, TypeId};

pub struct TypeAttribution {
    time: Time,
    /// By origin, the group's first time of birth, and type.
    groups: BTreeMap<(OriginId, Time, TypeId), Group>,
}

/// Blocks of one type that were born in one bucket.
struct Group {
    /// What has not been seen to die. It may be more than is still live, but never less.
    left: Amount,
    smallest: u64,
    largest: u64,
}

impl TypeAttribution {
    /// `bucket` gives a number for the bucket of a time.
    pub fn new(graph: &Graph, time: Time, bucket: impl Fn(Time) -> u64) -> Self {
        let typed = graph.nodes.iter().filter(|node| node.type_id != TypeId::UNKNOWN);
        let mut origins = HashSet::new();
        typed.for_each(|node| _ = origins.insert(node.origin));
        let mut groups = HashMap::new();
        for node in graph.nodes.iter().filter(|node| origins.contains(&node.origin)) {
            let empty = Group { left: Amount::ZERO, smallest: u64::MAX, largest: 0 };
            let key = (node.origin, bucket(node.born), node.type_id);
            let (born, group) = groups.entry(key).or_insert((node.born, empty));
            *born = node.born.min(*born);
            group.left += Amount { count: 1, bytes: node.size };
            group.smallest = group.smallest.min(node.size);
            group.largest = group.largest.max(node.size);
        }
        let groups = groups.into_iter().map(|(key, (born, group))| ((key.0, born, key.2), group));
        Self { time, groups: groups.collect() }
    }

    /// Divides a chunk by type. It stays as it is unless its origin, birth and amount tell the types.
    pub fn divide(&mut self, chunk: Chunk) -> Vec<Chunk> {
        let key = |time: Time| (chunk.origin, time, TypeId::UNKNOWN);
        let range = key(chunk.born.start)..key(chunk.born.end.max(chunk.born.start));
        let groups = self.groups.range_mut(range).map(|(key, group)| (key.2, group));
        let mut groups = Vec::from_iter(groups.filter(|(_, group)| group.left.count > 0));
        if groups.iter().map(|(_, group)| group.left).sum::<Amount>() == chunk.amount
            && !groups.is_empty()
        {
            let part = |(type_id, group): (TypeId, &mut Group)| Chunk {
                type_id,
                amount: std::mem::replace(&mut group.left, Amount::ZERO),
                ..chunk
            };
            return groups.into_iter().map(part).collect();
        }
        // If the average is the least or the greatest size, all blocks have that size.
        let is_average =
            |size: &u64| size.checked_mul(chunk.amount.count) == Some(chunk.amount.bytes);
        let least = groups.iter().map(|(_, group)| group.smallest).min().filter(is_average);
        let greatest = groups.iter().map(|(_, group)| group.largest).max().filter(is_average);
        if let Some(size) = least.or(greatest) {
            groups.retain(|(_, group)| (group.smallest..=group.largest).contains(&size));
        }
        let Some(type_id) = groups.first().map(|it| it.0) else { return vec![chunk] };
        if chunk.born.end > self.time || groups.iter().any(|it| it.0 != type_id) {
            return vec![chunk];
        }
        if let [(_, Group { left, .. })] = &mut groups[..]
            && left.count > chunk.amount.count
            && left.bytes >= chunk.amount.bytes
        {
            *left -= chunk.amount;
        }
        vec![Chunk { type_id, ..chunk }]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::{Node, Span};

    #[test]
    fn types_of_one_origin_are_told_apart_only_where_that_is_certain() {
        let node =
            |(size, id)| Node { size, type_id: TypeId(id), born: Time(5), ..Node::default() };
        let nodes = [(8, 1), (8, 1), (16, 2), (24, 3), (24, 3)].into_iter().map(node).collect();
        let mut types = TypeAttribution::new(&Graph { nodes, ..Graph::default() }, Time(10), |_| 0);
        let mut divide = |end, count, bytes| {
            let (born, amount) = (Span { start: Time(0), end: Time(end) }, Amount { count, bytes });
            let chunk = Chunk { origin: OriginId(0), born, type_id: TypeId::UNKNOWN, amount };
            Vec::from_iter(types.divide(chunk).iter().map(|it| (it.type_id.0, it.amount.count)))
        };
        assert_eq!(divide(10, 2, 32), [(0, 2)]);
        assert_eq!(divide(20, 1, 24), [(0, 1)]);
        assert_eq!(divide(10, 1, 24), [(3, 1)]);
        assert_eq!(divide(10, 4, 56), [(1, 2), (2, 1), (3, 1)]);
    }
}
