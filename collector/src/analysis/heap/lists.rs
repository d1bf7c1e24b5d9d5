//! Decides who holds the members of a list that is entered in more than one place.
//!
//! A pointer to a member holds that member, and not its neighbours. So a list is walked from its
//! head, whatever cursors point into it. But if most members have an owner of their own, such as a
//! queue or a table, then the list is a *registry*: it holds only those that have none.
//!
//! A block that was taken off the front often keeps its link. So the head may be a little way along.

use hashbrown::{HashMap, HashSet};

use super::ancestry::Ancestry;
use super::chains::{Chain, Chains, MOST_POINTERS};
use super::kinds::Kind;
use super::reach::{Reach, Source};
use crate::trace::variable_names::words;
use crate::trace::{Edge, FieldId, NodeId, RootKind};

/// So many like pointers into one list belong to owners. Fewer are its head, its tail or cursors.
const MANY: usize = 4;
/// A container's pointers to its first node and to its buckets lie within so many bytes.
const CONTAINER_SIZE: u32 = 32;
/// How many pointers may lie between a member and the buckets of its own table.
const INDEX_DISTANCE: usize = 3;
/// No more than one part in so many of a chain lies before its head.
const TAKEN_OFF: usize = 8;
const HEADS: [&str; 3] = ["head", "first", "front"];

fn is_head(word: &impl AsRef<str>) -> bool {
    HEADS.contains(&word.as_ref())
}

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
    /// A block that has left the list, and still points to its first member.
    pub taken_off: Option<NodeId>,
}

pub struct Lists {
    pub chains: Chains,
    /// By the index of its chain, each list for which the shortest paths may be the wrong ones.
    pub all: HashMap<usize, List>,
}

impl Lists {
    pub fn new(reach: &Reach, ancestry: &Ancestry, kind: impl Fn(NodeId) -> Kind) -> Self {
        let mut chains = Chains::new(reach, &kind);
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
        let mut all = HashMap::new();
        for (index, entries) in entries.iter_mut().enumerate().filter(|it| it.1.len() > 1) {
            let start = Contest { reach, chains: &chains, index, entries }.start(&kind);
            let taken_off = start.checked_sub(1).map(|it| chains.all[index].members[it]);
            if start > 0 {
                chains.trim(index, start);
                entries.retain(|it| chains.place(it.edge.to).is_some());
            }
            let list = Contest { reach, chains: &chains, index, entries }.settle(&kind);
            all.extend(list.map(|list| (index, List { taken_off, ..list })));
        }
        Self { all, chains }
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
    /// The entries from tables, the other ones of owners, and the rest.
    fn divide(&self, kind: impl Fn(NodeId) -> Kind) -> [Vec<&Entry>; 3] {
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
        let (tables, rest): (Vec<&Entry>, Vec<_>) =
            self.entries.iter().partition(|it| beside[&(it.from, it.edge.field)] >= MANY);
        let (owners, few) = rest.into_iter().partition(|it| alike[&like(it)] >= MANY);
        [tables, owners, few]
    }

    /// The position of the first member that is still on the list. A head is known by its name, or
    /// by the pointer to the tail that lies beside it.
    fn start(&self, kind: impl Fn(NodeId) -> Kind) -> usize {
        let Chain { members, is_ring } = &self.chains.all[self.index];
        let near = 0..=members.len() / TAKEN_OFF;
        let is_late = |it: &Entry| (1..=*near.end()).contains(&self.position(it.edge.to));
        if *is_ring || !self.entries.iter().any(is_late) || self.is_double() {
            return 0;
        }
        let [.., few] = self.divide(kind);
        let at_last = few.iter().filter(|it| Some(&it.edge.to) == members.last());
        let at_last = HashSet::<_>::from_iter(at_last.map(|it| it.from));
        // One such as `first_unsent` is a cursor.
        let is_only_head = |it: &Entry| self.name(it).last().is_some_and(is_head);
        let heads = few.iter().filter(|it| at_last.contains(&it.from) || is_only_head(it));
        heads.map(|it| self.position(it.edge.to)).filter(|it| near.contains(it)).min().unwrap_or(0)
    }

    fn is_double(&self) -> bool {
        let leads = |from, to| self.reach.retained_from(Source::Block(from)).any(|it| it == to);
        self.chains.all[self.index].members.windows(2).all(|pair| leads(pair[1], pair[0]))
    }

    /// The words of its field or variable.
    fn name(&self, entry: &Entry) -> Vec<String> {
        let graph = &self.reach.graph;
        let name = match (entry.from, entry.edge.field) {
            (Source::Root(root), FieldId::NONE) if graph.roots[root].kind == RootKind::Global => {
                &graph.roots[root].name
            }
            (_, field) => &graph.fields[field],
        };
        words(name.rsplit(['.', ':']).next().unwrap_or_default())
    }

    fn settle(&self, kind: impl Fn(NodeId) -> Kind) -> Option<List> {
        let [tables, owners, few] = self.divide(kind);
        let (head, order) = self.head(&few)?;
        if tables.iter().any(|it| self.is_beside(it.from, head)) {
            return None;
        }
        let mut is_owned = vec![false; order.len()];
        tables.iter().chain(&owners).for_each(|it| is_owned[self.position(it.edge.to)] = true);
        let is_registry = is_owned.iter().filter(|&&it| it).count() * 2 > order.len()
            && !tables.iter().any(|it| self.is_behind_member(it.from));
        let others = few.iter().filter(|it| (it.from, it.position) != (head.from, head.position));
        others.for_each(|it| is_owned[self.position(it.edge.to)] = true);
        let member = |it: NodeId| (it, is_registry && is_owned[self.position(it)]);
        let members = order.into_iter().map(member).collect();
        let has_owners = !tables.is_empty() || !owners.is_empty();
        Some(List { head, members, has_owners, is_registry, taken_off: None })
    }

    fn position(&self, member: NodeId) -> usize {
        self.chains.place(member).map_or(0, |it| it.1)
    }

    /// The best of the entries from which the whole list can be walked, and the order of that walk.
    fn head(&self, entries: &[&Entry]) -> Option<(Entry, Vec<NodeId>)> {
        let Chain { members, is_ring } = &self.chains.all[self.index];
        let is_double = self.is_double();
        let (first, last) = (members[0], members[members.len() - 1]);
        let can_walk = |to| *is_ring || to == first || is_double && to == last;
        let sources = |end| entries.iter().filter(move |it| it.edge.to == end).map(|it| it.from);
        let [at_first, at_last] = [first, last].map(|end| HashSet::<_>::from_iter(sources(end)));
        let head = **entries.iter().filter(|it| can_walk(it.edge.to)).min_by_key(|it| {
            let has_both_ends = at_first.contains(&it.from) && at_last.contains(&it.from);
            (!has_both_ends, !self.name(it).iter().any(is_head), it.edge.field == FieldId::NONE)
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

    /// Whether a table is reached through the members that it points to, as in uthash, where each
    /// of them leads to it. A table that is merely in one member is an owner like any other.
    fn is_behind_member(&self, table: Source) -> bool {
        let before = |source: &Source| match *source {
            Source::Block(node) => Some(self.reach.arrival(node)?.0),
            Source::Root(_) => None,
        };
        let path = || std::iter::successors(Some(table), before).take(INDEX_DISTANCE + 1);
        let members = &self.chains.all[self.index].members;
        let leads_there = |&member: &NodeId| {
            let edges = self.reach.graph.edges.of(member).iter().take(MOST_POINTERS);
            let mut outward = edges.filter(|it| !self.chains.is_link(Source::Block(member), it.to));
            outward.any(|edge| path().any(|it| it == Source::Block(edge.to)))
        };
        path().any(|source| self.chains.has(self.index, source))
            && members[members.len() / 2 - 1..][..2].iter().all(leads_there)
    }
}
