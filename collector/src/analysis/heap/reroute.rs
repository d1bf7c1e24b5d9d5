//! Searches a graph a second time, so that no path walks sideways along one of its `lists`, and
//! none takes one of the `cursors` while there is another way.
//!
//! Each block stays in its wave. The links of a registry become weak, and shortcuts take their
//! place between the members that have no owner.

use std::collections::VecDeque;

use hashbrown::HashMap;

use super::ancestry::Ancestry;
use super::cursors::Cursors;
use super::kinds::Kind;
use super::lists::{Entry, List, Lists};
use super::reach::{Arrival, NO_ARRIVAL, Reach, Search, Source};
use crate::trace::{Edge, NodeId, Strength, Table};

impl Reach {
    /// Changes paths and what retains, but not what is leaked.
    pub(super) fn reroute(&mut self, kind: impl Fn(NodeId) -> Kind) -> (Lists, Cursors) {
        let ancestry = Ancestry::new(self);
        let (lists, cursors) =
            (Lists::new(self, &ancestry, &kind), Cursors::new(self, &ancestry, &kind));
        drop(ancestry);
        if !lists.all.is_empty() || !cursors.is_empty() {
            self.search_again(&lists, &cursors);
        }
        (lists, cursors)
    }

    fn search_again(&mut self, lists: &Lists, cursors: &Cursors) {
        let mut search = Rerouting {
            reach: self,
            lists,
            cursors,
            postponed: VecDeque::new(),
            arrivals: vec![NO_ARRIVAL; self.graph.nodes.len()].into(),
            order: Vec::with_capacity(self.reachable().len()),
            ends: HashMap::new(),
            shortcuts: Vec::new(),
        };
        for (root, _) in self.graph.roots.entries() {
            search.start(root);
        }
        search.exhaust(0);
        // What is left has owners that only it leads to, or is on a list whose head does.
        for &node in self.reachable() {
            if search.arrivals[node] == NO_ARRIVAL {
                let first = search.order.len();
                match lists.of(node).filter(|it| search.ends.contains_key(&it.0)) {
                    Some((index, list)) => search.walk(index, list, true),
                    None => search.arrive(node, self.arrivals[node]),
                }
                search.exhaust(first);
            }
        }
        let Rerouting { arrivals, order, shortcuts, .. } = search;
        order.iter().for_each(|&node| self.arrivals[node] = arrivals[node]);
        self.order[..order.len()].copy_from_slice(&order);
        shortcuts.into_iter().for_each(|(from, edge)| self.add_shortcut(from, edge));
        lists.all.values().filter(|it| it.is_registry).for_each(|it| self.weaken(lists, it));
        lists.all.values().for_each(|it| self.weaken_stale_link(it));
    }

    fn weaken_stale_link(&mut self, list: &List) {
        let (Some(from), first) = (list.taken_off, list.head.edge.to) else { return };
        if self.arrival(first).is_some_and(|it| it.0 != Source::Block(from)) {
            for edge in self.graph.edges.of_mut(from).iter_mut().filter(|it| it.to == first) {
                edge.strength = edge.strength.max(Strength::Weak);
            }
        }
    }

    fn weaken(&mut self, lists: &Lists, list: &List) {
        let head = match list.head.from {
            Source::Root(root) => self.graph.root_edges.of_mut(root),
            Source::Block(node) => self.graph.edges.of_mut(node),
        };
        head[list.head.position].strength = Strength::Weak;
        for &(member, _) in &list.members {
            for edge in self.graph.edges.of_mut(member) {
                if lists.chains.is_link(Source::Block(member), edge.to) {
                    edge.strength = edge.strength.max(Strength::Weak);
                }
            }
        }
    }
}

struct Rerouting<'a> {
    reach: &'a Reach,
    lists: &'a Lists,
    cursors: &'a Cursors,
    /// The cursors that the search has come to.
    postponed: VecDeque<(NodeId, Arrival)>,
    arrivals: Table<NodeId, Arrival>,
    order: Vec<NodeId>,
    /// For each list whose head has been reached, the last member that the list holds itself.
    ends: HashMap<usize, Source>,
    shortcuts: Vec<(Source, Edge)>,
}

impl Search for Rerouting<'_> {
    fn order(&self) -> &[NodeId] {
        &self.order
    }

    fn follow(&mut self, from: Source, is_taken: impl Fn(&Edge) -> bool) {
        let (reach, lists) = (self.reach, self.lists);
        for (position, (edge, retains)) in reach.edges(from).enumerate() {
            if !retains || !is_taken(&edge) {
                continue;
            }
            match lists.of(edge.to) {
                Some((index, list)) if (list.head.from, list.head.position) == (from, position) => {
                    let is_first_visit = self.ends.try_insert(index, from).is_ok();
                    if is_first_visit {
                        self.walk(index, list, false);
                    }
                }
                Some((_, list)) if !list.is_registry || lists.chains.is_link(from, edge.to) => {}
                _ if self.cursors.has(from, edge) && reach.is_firmly_reached(edge.to) => {
                    self.postponed.push_back((edge.to, reach.arrival_at(from, position)));
                }
                _ if !edge.is_firm() || reach.is_firmly_reached(edge.to) => {
                    self.arrive(edge.to, reach.arrival_at(from, position));
                }
                _ => {}
            }
        }
    }
}

impl Rerouting<'_> {
    /// Spreads, and takes a cursor each time that nothing else leads further.
    fn exhaust(&mut self, first: usize) {
        self.spread(first);
        while let Some((node, arrival)) = self.postponed.pop_front() {
            let first = self.order.len();
            self.arrive(node, arrival);
            self.spread(first);
        }
    }

    fn arrive(&mut self, node: NodeId, arrival: Arrival) {
        if self.arrivals[node] == NO_ARRIVAL {
            self.arrivals[node] = arrival;
            self.order.push(node);
        }
    }

    /// Gives a list the members that have no owner, or `all` that are not yet reached.
    fn walk(&mut self, index: usize, list: &List, all: bool) {
        let (mut previous, mut end) = (None, self.ends[&index]);
        for &(member, is_owned) in &list.members {
            let before = previous.replace(member);
            if is_owned && !all || self.arrivals[member] != NO_ARRIVAL {
                continue;
            }
            let link = before.and_then(|it| self.link(it, member)).unwrap_or(list.head);
            let arrival = if list.is_registry {
                let edge = if end == list.head.from { list.head.edge } else { link.edge };
                self.shortcuts.push((end, Edge { to: member, ..edge }));
                self.reach.arrival_by_shortcut(end, self.shortcuts.len() - 1)
            } else {
                self.reach.arrival_at(link.from, link.position)
            };
            self.arrive(member, arrival);
            end = Source::Block(member);
        }
        self.ends.insert(index, end);
    }

    fn link(&self, from: NodeId, to: NodeId) -> Option<Entry> {
        let from = Source::Block(from);
        let mut edges = self.reach.edges(from).enumerate();
        let (position, (edge, _)) = edges.find(|(_, (edge, retains))| *retains && edge.to == to)?;
        Some(Entry { from, position, edge })
    }
}
