//! Decides who holds the members of a list that is entered in more than one place.
//!
//! A pointer to a member holds that member, and not its neighbours. So a list is walked from its
//! head, whatever cursors point into it. But if most members have an owner of their own, such as a
//! queue or a table, then the list is a *registry*: it holds only those that have none.

use hashbrown::{HashMap, HashSet};

use super::ancestry::Ancestry;
use super::chains::{Chain, Chains};
use super::kinds::Kind;
use super::reach::{Reach, Source};
use crate::trace::{Edge, FieldId, NodeId};

/// So many like pointers into one list belong to owners. Fewer are its head, its tail or cursors.
const MANY: usize = 4;
/// A container's pointers to its first node and to its buckets lie within so many bytes.
const CONTAINER_SIZE: u32 = 32;
/// How many pointers may lie between a member and the buckets of its own table.
const INDEX_DISTANCE: usize = 3;

/// A pointer into a list from outside.
#[derive(Clone, Copy)]
pub struct Entry {
    pub from: Source,
    /// Among the edges of `from`.
    pub position: usize,
    pub edge: Edge,
}

pub struct List {
    pub head: Entry,
    /// From the head on, each with whether it has an owner.
    pub members: Vec<(NodeId, bool)>,
    /// Some of its members have owners, or most.
    pub has_owners: bool,
    pub is_registry: bool,
}

pub struct Lists {
    pub chains: Chains,
    /// By the index of its chain, each list for which the shortest paths may be the wrong ones.
    pub all: HashMap<usize, List>,
}

impl Lists {
    pub fn new(reach: &Reach, ancestry: &Ancestry, kind: impl Fn(NodeId) -> Kind) -> Self {
        let chains = Chains::new(reach, &kind);
        let mut entries = vec![Vec::new(); chains.all.len()];
        for from in reach.sources().take_while(|_| !chains.all.is_empty()) {
            for (position, (edge, retains)) in reach.edges(from).enumerate() {
                if let Some((chain, _)) = chains.place(edge.to)
                    && retains
                    && !chains.is_link(from, edge.to)
                    && !ancestry.leads_back(from, edge.to)
                {
                    entries[chain].push(Entry { from, position, edge });
                }
            }
        }
        let contested = entries.iter().enumerate().filter(|it| it.1.len() > 1);
        let all = contested.filter_map(|(index, entries)| {
            Some((index, Contest { reach, chains: &chains, index, entries }.settle(&kind)?))
        });
        Self { all: all.collect(), chains }
    }

    /// The list that a block is on, with the index of its chain.
    pub fn of(&self, node: NodeId) -> Option<(usize, &List)> {
        let (index, _) = self.chains.place(node)?;
        Some((index, self.all.get(&index)?))
    }
}

/// A chain and its entries, the nearest to the roots first.
struct Contest<'a> {
    reach: &'a Reach,
    chains: &'a Chains,
    index: usize,
    entries: &'a [Entry],
}

impl Contest<'_> {
    fn settle(&self, kind: impl Fn(NodeId) -> Kind) -> Option<List> {
        let like = |entry: &Entry| match entry.from {
            Source::Block(from) if entry.edge.field == FieldId::NONE => {
                Some((kind(from), FieldId::NONE, entry.edge.offset))
            }
            Source::Block(from) => Some((kind(from), entry.edge.field, 0)),
            Source::Root(_) => None,
        };
        let (mut alike, mut beside) = (HashMap::<_, usize>::new(), HashMap::<_, usize>::new());
        for entry in self.entries {
            *alike.entry(like(entry)).or_default() += usize::from(like(entry).is_some());
            *beside.entry((entry.from, entry.edge.field)).or_default() += 1;
        }
        let is_in_table = |entry: &&Entry| beside[&(entry.from, entry.edge.field)] >= MANY;
        let (owners, few): (Vec<&Entry>, Vec<_>) =
            self.entries.iter().partition(|it| is_in_table(it) || alike[&like(it)] >= MANY);
        let (head, order) = self.head(&few)?;

        let tables = || owners.iter().copied().filter(is_in_table);
        if tables().any(|it| self.is_beside(it.from, head)) {
            return None;
        }
        let mut is_owned = vec![false; order.len()];
        owners.iter().for_each(|it| is_owned[self.position(it.edge.to)] = true);
        let is_registry = is_owned.iter().filter(|&&it| it).count() * 2 > order.len()
            && !tables().any(|it| self.is_behind_member(it.from));
        let others = few.iter().filter(|it| (it.from, it.position) != (head.from, head.position));
        others.for_each(|it| is_owned[self.position(it.edge.to)] = true);
        let member = |it: NodeId| (it, is_registry && is_owned[self.position(it)]);
        let members = order.into_iter().map(member).collect();
        Some(List { head, members, has_owners: !owners.is_empty(), is_registry })
    }

    fn position(&self, member: NodeId) -> usize {
        self.chains.place(member).map_or(0, |it| it.1)
    }

    /// The best of the entries from which the whole list can be walked, and the order of that walk.
    fn head(&self, entries: &[&Entry]) -> Option<(Entry, Vec<NodeId>)> {
        let Chain { members, is_ring } = &self.chains.all[self.index];
        let leads = |from, to| self.reach.retained_from(Source::Block(from)).any(|it| it == to);
        let is_double = members.windows(2).all(|pair| leads(pair[1], pair[0]));
        let (first, last) = (members[0], members[members.len() - 1]);
        let can_walk = |to| *is_ring || to == first || is_double && to == last;
        let sources = |end| entries.iter().filter(move |it| it.edge.to == end).map(|it| it.from);
        let [at_first, at_last] = [first, last].map(|end| HashSet::<_>::from_iter(sources(end)));
        let head = **entries.iter().filter(|it| can_walk(it.edge.to)).min_by_key(|it| {
            let has_both_ends = at_first.contains(&it.from) && at_last.contains(&it.from);
            (!has_both_ends, it.edge.field == FieldId::NONE)
        })?;
        let mut order = members.clone();
        match self.position(head.edge.to) {
            position if *is_ring || position == 0 => order.rotate_left(position),
            _ => order.reverse(),
        }
        Some((head, order))
    }

    /// Whether a table is part of the container that has the head, as in `std::unordered_map`.
    fn is_beside(&self, table: Source, head: Entry) -> bool {
        let Source::Block(table) = table else { return false };
        self.reach.arrival(table).is_some_and(|(from, edge)| {
            from == head.from
                && edge.field == head.edge.field
                && edge.offset.abs_diff(head.edge.offset) <= CONTAINER_SIZE
        })
    }

    /// Whether a table is reached through the members that it points to, as in uthash.
    fn is_behind_member(&self, table: Source) -> bool {
        let before = |source: &Source| match *source {
            Source::Block(node) => Some(self.reach.arrival(node)?.0),
            Source::Root(_) => None,
        };
        let mut path = std::iter::successors(Some(table), before).take(INDEX_DISTANCE + 1);
        path.any(|source| self.chains.has(self.index, source))
    }
}
