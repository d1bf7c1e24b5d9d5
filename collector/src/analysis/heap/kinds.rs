//! Which blocks are alike, so that the paths through them read as one.

use hashbrown::{HashMap, HashSet};

use super::reach::{Reach, Source};
use super::{Class, Heap};
use crate::analysis::{Profile, Role};
use crate::trace::{NodeId, OriginId, Table, size_class};

/// Links between the nodes of a structure are looked for this far into a block.
const NODE_SIZE: u32 = 256;
/// The most different links that are remembered.
const MAX_LINKS: usize = 50_000;
/// Fewer links among the blocks of a kind may be chance, as between structs of one size.
const LEAST_RUN: u32 = 4;
/// An allocator adds less than this to a small block, or else less than a quarter.
const ROUNDING: u64 = 16;

/// A class, and a number that tells apart the untyped blocks of one site.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Kind(pub Class, pub u32);

/// The numbers from here on stand for sizes.
const FIRST_SIZE: u32 = 2;

impl Kind {
    /// Only their size makes its blocks alike, so they may well be of different types.
    pub fn is_by_size(self) -> bool {
        self.1 >= FIRST_SIZE
    }
}

/// For each origin, a number for the path of calls from its site through other code.
pub struct RuntimePaths(Table<OriginId, u32>);

impl RuntimePaths {
    pub fn new(profile: &Profile) -> Self {
        const DEPTH: usize = 32;
        let (calls, mut known) = (&profile.calls, HashMap::new());
        let paths = profile.trace.origins.iter().map(|origin| {
            let inner = calls.stack(origin.stack).take_while(|&id| calls[id].role != Role::Own);
            let inner: Vec<_> = inner.take(DEPTH).map(|id| calls[id].function_id).collect();
            let next = known.len() as u32;
            *known.entry(inner).or_insert(next)
        });
        Self(paths.collect())
    }

    /// One line can allocate both the nodes of a map and the text of its strings, so the paths
    /// whose blocks hold no pointers are a kind of their own. Blocks that are older than the
    /// recording all have one site, and go by their size.
    pub fn kinds(&self, heap: &Heap) -> impl Fn(NodeId) -> Kind + use<> {
        let graph = &heap.reach.graph;
        let path = |node: NodeId| (heap.site(node), self.0[graph.nodes[node].origin]);
        let nodes = graph.nodes.entries().filter(|&(node, _)| !graph.edges.of(node).is_empty());
        let mut pointing = HashSet::new();
        nodes.for_each(|(node, _)| _ = pointing.insert(path(node)));
        let (mut all, mut known) = (Vec::new(), HashMap::new());
        let is_inspected = heap.selection.trace.inspection.is_some();
        let of_node = graph.nodes.entries().map(|(node, _)| {
            let class = match heap.class(node) {
                // The sites of an inspection only name blocks, and must not part those that are alike.
                Class::Site(_) if is_inspected => Class::Site(heap.site(NodeId(0))),
                class => class,
            };
            let number = match (class, graph.nodes[node].size) {
                (Class::Type(_), _) => 0,
                _ if !heap.is_anonymous(class) => pointing.contains(&path(node)).into(),
                (_, size) if size <= NODE_SIZE.into() => FIRST_SIZE + size as u32,
                (_, size) => FIRST_SIZE + NODE_SIZE + size_class(size) as u32,
            };
            *known.entry(Kind(class, number)).or_insert_with_key(|&kind| {
                all.push(kind);
                all.len() as u32 - 1
            })
        });
        // Searches visit blocks in no order, and a small table misses the cache far less.
        let of_node: Table<NodeId, u32> = of_node.collect();
        move |node| all[of_node[node] as usize]
    }
}

/// Sets of kinds that play the same part in a structure, like the nodes of a list that come from two sites.
#[derive(Default)]
pub struct Families {
    /// A forest in which each kind points to a lower one.
    parents: HashMap<Kind, Kind>,
}

impl Families {
    /// Two kinds are of a family if one field leads from each to the other, or leads from one to
    /// the other and often from each to itself.
    ///
    /// That happens by chance among kinds that go by size. So their blocks must also be about as
    /// large, unless they lie on one long run of that field.
    pub fn new(reach: &Reach, kind: impl Fn(NodeId) -> Kind) -> Self {
        let (nodes, mut seen) = (&reach.graph.nodes, HashMap::<_, u32>::new());
        let mut runs: Table<NodeId, u8> = vec![0; nodes.len()].into();
        for &node in reach.reachable() {
            if let Some((Source::Block(from), edge)) = reach.arrival(node)
                && edge.offset < NODE_SIZE
                && seen.len() < MAX_LINKS
            {
                let goes_on = reach.arrival(from).is_some_and(|it| it.1.offset == edge.offset);
                runs[node] = if goes_on { runs[from].saturating_add(1) } else { 0 };
                let (a, b, size) = (kind(from), kind(node), nodes[node].size);
                if !a.is_by_size() && !b.is_by_size()
                    || size.abs_diff(nodes[from].size) < ROUNDING.max(size / 4)
                    || u32::from(runs[node]) > 2 * LEAST_RUN
                {
                    *seen.entry((a, edge.offset, b)).or_default() += 1;
                }
            }
        }
        let mut families = Self::default();
        for &(a, offset, b) in seen.keys() {
            let links = |from, to| seen.get(&(from, offset, to)).copied().unwrap_or(0);
            let are_two_sizes = a.is_by_size() && b.is_by_size();
            let is_mutual = links(b, a) >= if are_two_sizes { LEAST_RUN } else { 1 };
            if a != b && (is_mutual || !are_two_sizes && links(a, a).min(links(b, b)) >= LEAST_RUN)
            {
                let (a, b) = (families.of(a), families.of(b));
                families.parents.extend((a != b).then_some((a.max(b), a.min(b))));
            }
        }
        families
    }

    pub fn of(&mut self, mut kind: Kind) -> Kind {
        while let Some(&parent) = self.parents.get(&kind) {
            let next = self.parents.get(&parent).copied().unwrap_or(parent);
            self.parents.insert(kind, next);
            kind = next;
        }
        kind
    }
}
