//! The searches against naive ones, on random graphs and on very long ones.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::kinds::Kind;
use super::leaks::cycles;
use super::owners::Owners;
use super::steps::Steps;
use super::{Class, Reach, Source};
use crate::trace::Strength::{Doubtful, Firm, Weak};
use crate::trace::{Edge, Graph, Node, NodeId, Root, RootId, RootKind, Strength, TypeId};

/// A pointer from a block or root to a block, and its strength.
type Pointer = (u32, u32, Strength);

fn graph(count: u32, kinds: &[RootKind], held: &[Pointer], edges: &[Pointer]) -> Graph {
    let mut graph = Graph::default();
    for n in 0..count {
        graph.nodes.push(Node { size: 1 << n, ..Node::default() });
        graph.ids.push(u64::from(n * 7 % 41));
    }
    for (n, &kind) in (0..).zip(kinds) {
        graph.roots.push(Root { kind, name: format!("root {n}"), thread: None, address: n });
    }
    let sorted = |pointers: &[Pointer], sources: u32| {
        let all = pointers.iter().map(|&(from, to, it)| (from % sources, to % count, it));
        let edge = |to, strength| Edge { to: NodeId(to), strength, ..Edge::default() };
        BTreeSet::from_iter(all).into_iter().map(move |(from, to, it)| (from, edge(to, it)))
    };
    sorted(held, kinds.len() as u32).for_each(|(from, it)| graph.root_edges.push(RootId(from), it));
    sorted(edges, count).for_each(|(from, it)| graph.edges.push(NodeId(from), it));
    graph
}

fn graphs() -> impl Strategy<Value = Graph> {
    use RootKind::{Global, Register, Stack};
    let strength = || prop_oneof![12 => Just(Firm), 1 => Just(Weak), 1 => Just(Doubtful)];
    let pointers = |most| prop::collection::vec((0..99u32, 0..99u32, strength()), 0..most);
    let kinds =
        prop::collection::vec(prop::sample::select(&[Global, Global, Stack, Register][..]), 1..8);
    (1..40u32, kinds, pointers(10), pointers(90))
        .prop_map(|(count, kinds, held, edges)| graph(count, &kinds, &held, &edges))
}

/// The blocks that `next` leads to from `starts`, as a mask. A block's size is its bit.
fn flood(starts: impl Iterator<Item = NodeId>, next: impl Fn(NodeId) -> Vec<NodeId>) -> u64 {
    let (mut seen, mut pending) = (0, Vec::from_iter(starts));
    while let Some(node) = pending.pop() {
        if seen & bit(node) == 0 {
            seen |= bit(node);
            pending.extend(next(node));
        }
    }
    seen
}

fn bit(node: NodeId) -> u64 {
    1 << node.0
}

fn nodes(reach: &Reach) -> impl Iterator<Item = NodeId> + use<> {
    (0..reach.graph.nodes.len() as u32).map(NodeId)
}

fn mask(nodes: &[NodeId]) -> u64 {
    nodes.iter().copied().map(bit).sum()
}

/// What can no longer be reached without the blocks of a mask.
fn lost_without(reach: &Reach, gone: u64) -> u64 {
    let roots =
        reach.graph.roots.entries().flat_map(|(id, _)| reach.retained_from(Source::Root(id)));
    let is_left = |&node: &NodeId| gone & bit(node) == 0;
    let starts = roots.chain(reach.leaks().map(|leak| leak[0])).filter(is_left);
    let next = |node| reach.retained_from(Source::Block(node)).filter(is_left).collect();
    nodes(reach).map(bit).sum::<u64>() & !flood(starts, next)
}

/// A graph in which most blocks are on one of three lists, through the pointers at offsets 8 and 16.
fn graphs_with_lists() -> impl Strategy<Value = Graph> {
    (graphs(), any::<bool>(), any::<bool>()).prop_map(|(mut graph, is_double, is_ring)| {
        let (others, count) = (std::mem::take(&mut graph.edges), graph.nodes.len() as u32);
        for node in 0..count {
            for &edge in others.of(NodeId(node)) {
                graph.edges.push(NodeId(node), Edge { interior: node % 3 == 0, ..edge });
            }
            let first = node / 12 * 12;
            let next = Some(node + 1).filter(|it| it % 12 > 0).or(is_ring.then_some(first));
            let previous = (is_double && node > first).then(|| node - 1);
            for (offset, to) in [(8, next), (16, previous)] {
                let edge = to.filter(|&it| it < count).map(NodeId);
                let edge = edge.map(|to| Edge { to, offset, ..Edge::default() });
                edge.into_iter().for_each(|it| graph.edges.push(NodeId(node), it));
            }
        }
        graph
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_group_retains_what_is_lost_without_it(graph in prop_oneof![graphs(), graphs_with_lists()]) {
        let mut reach = Reach::new(graph);
        reach.reroute(|node| Kind(Class::Type(TypeId(node.0 / 12)), 0));
        for groups in [3, 11, 40] {
            for (group, retained) in reach.retained_by(bit, |node| Some(node.0 % groups)) {
                let members = nodes(&reach).filter(|node| node.0 % groups == group).map(bit).sum();
                prop_assert_eq!(retained, lost_without(&reach, members));
            }
        }
    }

    #[test]
    fn rerouting_leaves_every_block_a_true_path(graph in graphs_with_lists()) {
        let mut reach = Reach::new(graph);
        let (held, mut seen) = (mask(reach.reachable()), 0);
        reach.reroute(|node| Kind(Class::Type(TypeId(node.0 / 12)), 0));
        let next = |node| reach.graph.edges.of(node).iter().map(|edge| edge.to).collect();
        for &node in reach.reachable() {
            let (from, edge) = reach.arrival(node).unwrap();
            prop_assert!(edge.to == node && reach.retained_from(from).any(|it| it == node));
            if let Source::Block(from) = from {
                prop_assert!(seen & bit(from) != 0 && flood([from].into_iter(), next) & bit(node) != 0);
            }
            seen += bit(node);
        }
        prop_assert_eq!(seen, held);
    }

    #[test]
    fn with_globals_alone_the_firm_pointers_and_no_others_retain_what_they_lead_to(mut graph in graphs()) {
        (0..graph.roots.len() as u32).for_each(|id| graph.roots[RootId(id)].kind = RootKind::Global);
        let reach = Reach::new(graph);
        let firm = |edges: &[Edge]| Vec::from_iter(edges.iter().filter(|it| it.is_firm()).map(|it| it.to));
        let held = flood(firm(reach.graph.root_edges.all()).into_iter(), |it| firm(reach.graph.edges.of(it)));
        for node in nodes(&reach) {
            for (edge, retains) in reach.edges(Source::Block(node)).filter(|it| held & bit(it.0.to) != 0) {
                prop_assert_eq!(retains, edge.is_firm() && held & bit(node) != 0);
            }
        }
    }

    #[test]
    fn a_leak_begins_where_only_its_own_cycle_points(graph in graphs()) {
        let reach = Reach::new(graph);
        let graph = &reach.graph;
        let next = |node| graph.edges.of(node).iter().map(|edge| edge.to).collect();
        let held = flood(graph.root_edges.all().iter().map(|edge| edge.to), next);
        prop_assert_eq!(mask(reach.reachable()), held);

        let strong = |node| graph.edges.of(node).iter().filter(|it| it.is_firm()).map(|it| it.to).collect();
        let leads = |from, to| flood([from].into_iter(), strong) & bit(to) != 0;
        let lost: Vec<_> = nodes(&reach).filter(|&node| held & bit(node) == 0).collect();
        prop_assert_eq!(reach.leaks().map(mask).sum::<u64>(), mask(&lost));
        let in_cycle = cycles(&reach);
        for &node in &lost {
            let sources: Vec<_> = lost.iter().copied().filter(|&from| leads(from, node)).collect();
            let first = sources.iter().all(|&from| leads(node, from));
            let oldest = sources.iter().all(|&from| graph.ids[node] <= graph.ids[from]);
            prop_assert_eq!(reach.leaks().any(|leak| leak[0] == node), first && oldest);
            prop_assert_eq!(in_cycle[node], first && sources.len() > 1);
        }
    }

    #[test]
    fn a_block_is_owned_by_the_roots_that_lead_to_it(graph in graphs()) {
        let reach = Reach::new(graph);
        let owners = Owners::new(&reach);
        let next = |node| reach.retained_from(Source::Block(node)).collect();
        for &node in reach.reachable() {
            let roots: Vec<_> = (reach.graph.roots.entries().map(|(id, _)| id))
                .filter(|&id| flood(reach.retained_from(Source::Root(id)), next) & bit(node) != 0)
                .collect();
            let owner = &owners.all[owners.of_node[node]];
            prop_assert_eq!(owner.has_many_roots, roots.len() > 3);
            prop_assert!(owner.roots == roots || owner.has_many_roots && roots.contains(&owner.roots[0]));
        }
    }
}

#[test]
fn a_pointer_from_a_stack_takes_nothing_from_a_global() {
    let kinds = [RootKind::Stack, RootKind::Global];
    let reach =
        Reach::new(graph(3, &kinds, &[(0, 1, Firm), (1, 0, Firm)], &[(0, 1, Firm), (1, 2, Firm)]));
    assert_eq!(reach.retained_by(bit, Some)[&NodeId(0)], 0b111);
}

/// A climb from the end of the list for each shared block would take hours.
#[test]
fn a_long_list_that_ends_in_many_shared_blocks_is_quick() {
    const HALF: u32 = 200_000;
    let mut graph = graph(1, &[RootKind::Global], &[(0, 0, Firm)], &[]);
    let edge = |to| Edge { to: NodeId(to), ..Edge::default() };
    for n in 1..2 * HALF {
        graph.nodes.push(Node::default());
        graph.ids.push(n.into());
        graph.edges.push(NodeId((n - 1).min(HALF - 1)), edge(n));
    }
    (HALF..2 * HALF).for_each(|to| graph.root_edges.push(RootId(0), edge(to)));
    let retained = Reach::new(graph).retained_by(|_| 1, |it| Some(it.0 < HALF));
    assert_eq!([retained[&true], retained[&false]], [u64::from(HALF); 2]);
}

#[test]
fn a_list_of_ten_million_blocks_is_one_step_and_a_lost_ring_is_one_leak() {
    const LIST: u32 = 10_000_000;
    const RING: u32 = 500_000;
    let mut graph = graph(1, &[RootKind::Global], &[(0, 0, Firm)], &[]);
    for n in 1..LIST + RING {
        graph.nodes.push(Node { size: 1, ..Node::default() });
        graph.ids.push(n.into());
    }
    for n in (0..LIST + RING).filter(|&n| n != LIST - 1) {
        let to = NodeId(if n == LIST + RING - 1 { LIST } else { n + 1 });
        graph.edges.push(NodeId(n), Edge { to, ..Edge::default() });
    }
    let reach = Reach::new(graph);
    assert!(reach.leaks().map(<[_]>::len).eq([RING as usize]));
    assert_eq!(cycles(&reach).iter().filter(|&&it| it).count(), RING as usize);
    let retained = reach.retained_by(|_| 1, |it| (it.0 == 5).then_some(()));
    assert_eq!(retained[&()], u64::from(LIST) - 5);
    let kind = |_| Kind(Class::Type(TypeId(1)), 0);
    let owners = Owners::new(&reach);
    let steps = Steps::new(&reach, &owners, kind, |_| true);
    assert!(steps.all.iter().map(|step| step.repeats).eq([LIST - 1]));
}
