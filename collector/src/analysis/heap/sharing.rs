//! The other ways in which blocks are held, besides the best path to them.
//!
//! Where several owners point to the members of a collection, each gets the steps that it would
//! have if it were the only one. All that lies behind a member is shared in the same way. A single
//! block does not count, as a whole program's state often hangs on one that many point to.

use hashbrown::{HashMap, HashSet};
use itertools::Itertools;

use super::ancestry::Ancestry;
use super::cursors::Cursors;
use super::kinds::Kind;
use super::lists::Lists;
use super::reach::Source;
use super::steps::{Start, Step, StepId, Steps};
use crate::trace::{Edge, FieldId, NodeId, Table};

/// So many like blocks make a collection.
pub const COLLECTION: u32 = 4;
/// The most other ways that are kept for a block.
const MOST_WAYS: usize = 3;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct OtherWays {
    /// The steps that the block would be in.
    pub steps: Vec<StepId>,
    /// The step at the head of the registry that lists it, or a block on the path to it.
    pub registry: Option<StepId>,
    /// The first step after the last block at which another way has joined, a library's aside.
    pub joint: Option<StepId>,
}

pub struct Sharing {
    /// The first is empty.
    pub all: Vec<OtherWays>,
    /// Indexes into `all`.
    pub of_node: Table<NodeId, u32>,
}

impl Sharing {
    pub fn new<K: Fn(NodeId) -> Kind>(
        steps: &mut Steps<K>,
        lists: &Lists,
        cursors: &Cursors,
    ) -> Self {
        let reach = steps.reach;
        let entries = other_entries(steps, lists, cursors);
        let (mut all, mut known) = (vec![OtherWays::default()], HashMap::new());
        let mut of_node: Table<NodeId, u32> = vec![0; reach.graph.nodes.len()].into();
        if entries.is_empty() && !lists.all.values().any(|list| list.is_registry) {
            return Self { all, of_node };
        }
        for &node in reach.reachable() {
            let Some((own, (from, edge))) = steps.of(node).zip(reach.arrival(node)) else {
                continue;
            };
            // What holds one member of a list does not hold the next, unless it is a second head.
            let along = lists.of(node).filter(|it| lists.chains.has(it.0, from));
            let inherited = match (along, from) {
                (Some((_, list)), _) if !list.has_owners => {
                    &all[of_node[list.members[0].0] as usize]
                }
                (None, Source::Block(from)) => &all[of_node[from] as usize],
                _ => &all[0],
            };
            let mut ways = OtherWays { registry: inherited.registry, ..OtherWays::default() };
            match entries.get(&node) {
                Some(entries) => ways.steps.clone_from(entries),
                None => {
                    let onward = |&it: &StepId| steps.other(Start::Step(it), from, edge);
                    ways.steps.extend(inherited.steps.iter().filter_map(onward));
                    if !ways.steps.is_empty() {
                        let is_hop = steps.start(from) == steps.all[own].start
                            && !reach.graph.is_library(edge.field);
                        ways.joint = inherited.joint.or(is_hop.then_some(own));
                    }
                }
            }
            ways.steps.retain(|&step| step != own);
            ways.steps.sort_unstable();
            ways.steps.dedup();
            if let Some((_, list)) = lists.of(node).filter(|it| it.1.is_registry) {
                let start = steps.start(list.head.from);
                let head = steps.other(start, list.head.from, Edge { to: node, ..list.head.edge });
                ways.registry = head.filter(|&step| step != own);
            }
            if ways != all[0] {
                of_node[node] = *known.entry(ways).or_insert_with_key(|ways| {
                    all.push(ways.clone());
                    all.len() as u32 - 1
                });
            }
        }
        Self { all, of_node }
    }
}

/// For the members of collections, the steps of the pointers to them that are on no best path.
fn other_entries<K: Fn(NodeId) -> Kind>(
    steps: &mut Steps<K>,
    lists: &Lists,
    cursors: &Cursors,
) -> HashMap<NodeId, Vec<StepId>> {
    let (reach, mut ancestry) = (steps.reach, None);
    // Blocks of one size may be of any type, so those count together only within a step.
    let mut blocks = HashMap::<_, u32>::new();
    steps.all.iter().for_each(|step| *blocks.entry(step.family).or_default() += step.blocks);
    let count =
        |step: &Step| if step.family.is_by_size() { step.blocks } else { blocks[&step.family] };
    let is_collection = Vec::from_iter(steps.all.iter().map(|step| count(step) >= COLLECTION));
    let (mut entries, mut are_within) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
    for from in reach.sources() {
        for (edge, retains) in reach.edges(from) {
            let Some((own, best)) = steps.of(edge.to).zip(reach.arrival(edge.to)) else { continue };
            let is_copy =
                matches!(from, Source::Root(_)) && best.0 == from && edge.field == FieldId::NONE;
            if !retains && !reach.holds_from_later_wave(from, edge)
                || is_copy
                || is_collection.get(own.0 as usize) != Some(&true)
                || best == (from, edge)
                || cursors.has(from, edge)
                || lists
                    .of(edge.to)
                    .is_some_and(|it| !it.1.has_owners && it.1.members[0].0 != edge.to)
                || lists.chains.is_link(from, edge.to)
                || entries.get(&edge.to).is_some_and(|it| it.len() == MOST_WAYS)
            {
                continue;
            }
            // A handle may point to its data twice, as to a buffer and to its count of references.
            let ancestry = ancestry.get_or_insert_with(|| Ancestry::new(reach));
            let is_same_owner = matches!(best.0, Source::Block(handle)
                if steps.all[own].entered > 1 && ancestry.leads_back(from, handle));
            if is_same_owner || ancestry.leads_back(from, edge.to) {
                continue;
            }
            let start = steps.start(from);
            let is_within = || is_cross_reference(steps, own, start);
            if !*are_within.entry((own, start)).or_insert_with(is_within)
                && let Some(step) = steps.other(start, from, edge).filter(|&step| step != own)
            {
                let known = entries.entry(edge.to).or_default();
                known.extend((!known.contains(&step)).then_some(step));
            }
        }
    }
    entries
}

/// Whether the pointers from `start` to the blocks of a step stay within one collection, and so are
/// no other owner's. Only the names of fields can tell two owners apart in a collection's members.
fn is_cross_reference<K: Fn(NodeId) -> Kind>(steps: &Steps<K>, own: StepId, start: Start) -> bool {
    let Start::Step(start) = start else { return false };
    let other_path = HashSet::<_>::from_iter(steps.towards_root(start));
    let mut forks =
        steps.towards_root(own).tuple_windows().filter(|(_, fork)| other_path.contains(fork));
    other_path.contains(&own)
        || forks.next().is_some_and(|(branch, fork)| {
            let Step { field, ref entry, .. } = steps.all[branch];
            field == FieldId::NONE && (steps.all[fork].blocks >= COLLECTION || entry.is_array())
        })
}
