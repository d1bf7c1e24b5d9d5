//! Sorts blocks that have no stacks by their holder, and by their type or else their size. Each group
//! becomes an origin, so every command can name and compare them as it does sites.
//!
//! A block goes to the nearest of the most lasting roots that lead to it. The reading commands
//! search more closely, and also tell who shares it.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::Result;
use hashbrown::HashMap;
use itertools::Itertools;

use crate::graph::progress::Progress;
use crate::trace::{
    Amount, Edge, Graph, Id, NodeId, OriginId, Root, RootKind, SIZE_CLASSES, Strength, TypeId,
    size_class,
};

/// Larger blocks without a type go by their size class, as most are buffers and strings of any size.
const LARGEST_EXACT_SIZE: u64 = 256;
/// The same for those without a holder, whose size is the only clue.
const LARGEST_EXACT_LEAK: u64 = 4096;
/// After so many groups, new holders are taken together.
const MOST_GROUPS: usize = 100_000;
/// During the search, a node's origin is the index of its holder's name. These two come first.
const NO_HOLDER: OriginId = OriginId(0);
const OTHER_HOLDERS: OriginId = OriginId(1);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Shape {
    Type(TypeId),
    Size(u64),
    SizeClass(usize),
}

pub struct Group {
    /// `None` if no root leads to its blocks.
    pub holder: Option<Arc<str>>,
    pub shape: Shape,
    pub amount: Amount,
    /// How many of its blocks are in each size class.
    pub sizes: [u64; SIZE_CLASSES],
}

/// Makes the index of each node's group its origin, which must be 0 so far. The largest is first.
pub fn assign(graph: &mut Graph, progress: &Progress) -> Result<Vec<Group>> {
    progress.report("finding holders")?;
    let holders = mark_holders(graph);
    let (mut groups, mut known) = (Vec::new(), HashMap::new());
    for id in (0..graph.nodes.len()).map(NodeId::from_index) {
        let node = &mut graph.nodes[id];
        let exact = if node.origin == NO_HOLDER { LARGEST_EXACT_LEAK } else { LARGEST_EXACT_SIZE };
        let shape = match node.type_id {
            TypeId::UNKNOWN if node.size <= exact => Shape::Size(node.size),
            TypeId::UNKNOWN => Shape::SizeClass(size_class(node.size)),
            id => Shape::Type(id),
        };
        let mut key = (node.origin, shape);
        if groups.len() >= MOST_GROUPS && key.0 != NO_HOLDER && !known.contains_key(&key) {
            key.0 = OTHER_HOLDERS;
        }
        node.origin = *known.entry(key).or_insert_with(|| {
            let holder = (key.0 != NO_HOLDER).then(|| holders[key.0.index()].clone());
            groups.push(Group { holder, shape, amount: Amount::ZERO, sizes: [0; SIZE_CLASSES] });
            OriginId::from_index(groups.len() - 1)
        });
        let group = &mut groups[node.origin.index()];
        group.amount += Amount { count: 1, bytes: node.size };
        group.sizes[size_class(node.size)] += 1;
    }
    let mut groups = Vec::from_iter(groups.into_iter().enumerate());
    groups.sort_by_key(|it| Reverse(it.1.amount.bytes));
    let mut places = vec![NO_HOLDER; groups.len()];
    (0..).zip(&groups).for_each(|(place, it)| places[it.0] = OriginId(place));
    for id in (0..graph.nodes.len()).map(NodeId::from_index) {
        graph.nodes[id].origin = places[graph.nodes[id].origin.index()];
    }
    Ok(groups.into_iter().map(|it| it.1).collect())
}

/// Returns the names of the holders.
fn mark_holders(graph: &mut Graph) -> Vec<Arc<str>> {
    let (mut names, mut known) = (vec!["".into(), "other roots".into()], HashMap::new());
    let roots = graph.roots.entries().map(|(id, root)| {
        let holder = *known.entry(name(root)).or_insert_with_key(|name: &String| {
            names.push(name.as_str().into());
            OriginId::from_index(names.len() - 1)
        });
        (root.rank(), id, holder)
    });
    let mut roots = Vec::from_iter(roots);
    roots.sort_unstable();
    let mut search = Search { graph, marked: 0, pending: VecDeque::new(), inside: VecDeque::new() };
    for strength in [Strength::Firm, Strength::Weak, Strength::Doubtful] {
        if search.marked == search.graph.nodes.len() {
            break;
        }
        for node in (0..search.graph.nodes.len()).map(NodeId::from_index) {
            if strength != Strength::Firm && search.graph.nodes[node].origin != NO_HOLDER {
                search.follow(node, strength);
            }
        }
        search.spread(strength);
        for alike in roots.chunk_by(|a, b| a.0 == b.0) {
            for &(_, root, holder) in alike {
                for position in search.graph.root_edges.range(root) {
                    search.take(search.graph.root_edges.all()[position], holder, strength);
                }
            }
            search.spread(strength);
        }
    }
    names
}

/// Breadth first. It enters a block in its middle only where no pointer to a start leads on.
struct Search<'a> {
    graph: &'a mut Graph,
    marked: usize,
    pending: VecDeque<NodeId>,
    inside: VecDeque<(NodeId, OriginId)>,
}

impl Search<'_> {
    fn take(&mut self, edge: Edge, holder: OriginId, weakest: Strength) {
        if edge.strength <= weakest && self.graph.nodes[edge.to].origin == NO_HOLDER {
            match edge.interior {
                true => self.inside.push_back((edge.to, holder)),
                false => self.mark(edge.to, holder),
            }
        }
    }

    fn mark(&mut self, node: NodeId, holder: OriginId) {
        self.graph.nodes[node].origin = holder;
        self.marked += 1;
        if !self.graph.edges.of(node).is_empty() {
            self.pending.push_back(node);
        }
    }

    fn follow(&mut self, node: NodeId, weakest: Strength) {
        let holder = self.graph.nodes[node].origin;
        for position in self.graph.edges.range(node) {
            self.take(self.graph.edges.all()[position], holder, weakest);
        }
    }

    fn spread(&mut self, weakest: Strength) {
        while !self.pending.is_empty() || !self.inside.is_empty() {
            // Once only one holder is left, the order makes no difference. Depth first stays among
            // nearby blocks, where breadth first passes over all pages once for each level.
            let (mut steps, mut has_rivals) = (0usize, true);
            while let Some(node) =
                if has_rivals { self.pending.pop_front() } else { self.pending.pop_back() }
            {
                self.follow(node, weakest);
                steps += 1;
                if has_rivals && steps.is_power_of_two() {
                    let mut holders = self.pending.iter().map(|&it| self.graph.nodes[it].origin);
                    has_rivals = !holders.all_equal();
                }
            }
            while let Some((node, holder)) = self.inside.pop_front() {
                if self.graph.nodes[node].origin == NO_HOLDER {
                    self.mark(node, holder);
                }
            }
        }
    }
}

/// It is the same from one inspection to the next.
fn name(Root { kind, name, .. }: &Root) -> String {
    match kind {
        RootKind::Register => format!("{}()", name.rsplit_once(" (").map_or(&**name, |it| it.0)),
        // Otherwise it is a description, such as "outer frames".
        RootKind::Stack if !name.contains(' ') || name.contains('<') => format!("{name}()"),
        RootKind::Task => format!("{name} tasks"),
        _ => name.clone(),
    }
}
