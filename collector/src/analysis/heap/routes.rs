//! Builds the holders and routes of a graph from its owners and steps.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use hashbrown::HashMap;

use super::dominators::Dominators;
use super::holders::{Holder, Holders, Inner, Route};
use super::kinds::RuntimePaths;
use super::links::clip;
use super::owners::{Owner, Owners};
use super::steps::{Start, Step, StepId, Steps};
use super::{Graphs, Heap};
use crate::analysis::SiteId;
use crate::trace::{Amount, Graph, NodeId, RootId, RootKind, Table};

impl Graphs<'_> {
    /// The holders of the chosen blocks, or only of those of a site. `retained` also finds what each
    /// route retains, which takes a dominator tree.
    pub fn holders(&self, site: Option<SiteId>, retained: bool) -> Result<Holders> {
        let (mut found, paths) = (Holders::default(), RuntimePaths::new(self.selection.profile));
        for heap in self.heaps() {
            found.add(&heap?, &paths, site, retained);
        }
        found.holders.sort_by(|a, b| (b.retained.bytes, &a.name).cmp(&(a.retained.bytes, &b.name)));
        Ok(found)
    }
}

impl Holders {
    fn add(&mut self, heap: &Heap, paths: &RuntimePaths, site: Option<SiteId>, retained: bool) {
        let graph = &heap.reach.graph;
        let wanted = |node| heap.counts(node) && site.is_none_or(|site| site == heap.site(node));
        let lost = if heap.info.proves_leaks() { &mut self.leaked } else { &mut self.unreached };
        for &node in heap.reach.leaks().flatten().filter(|&&node| wanted(node)) {
            *lost.entry(heap.site(node)).or_default() += heap.amount(node);
        }

        let dominators = retained.then(|| Dominators::new(&heap.reach));
        let owners = Owners::new(&heap.reach);
        let steps = Steps::new(&heap.reach, &owners, paths.kinds(heap), wanted);
        let size = |node: NodeId| if wanted(node) { heap.amount(node).bytes } else { 0 };
        let retained =
            dominators.map(|it| it.retained_by(size, |node| steps.of(node))).unwrap_or_default();
        let mut sums = HashMap::<(StepId, SiteId), Amount>::new();
        for (node, _) in graph.nodes.entries().filter(|&(node, _)| wanted(node)) {
            if let Some(step) = steps.of(node) {
                *sums.entry((step, heap.site(node))).or_default() += heap.amount(node);
            }
        }

        let base = self.routes.len();
        let index = |step: StepId| base + step.0 as usize;
        for (id, step) in steps.all.entries() {
            let retained_bytes = retained.get(&id).copied().unwrap_or(0);
            self.routes.push(Route { retained_bytes, ..route(heap, &steps.all, step, base) });
        }
        for ((step, site), amount) in sums {
            let route = &mut self.routes[index(step)];
            route.sites.push((site, amount));
            route.own += amount;
        }

        // For each owner and root, the bytes whose path begins at that root.
        let mut nearest = HashMap::<_, u64>::new();
        for (id, step) in steps.all.entries() {
            let bytes = self.routes[index(id)].own.bytes;
            *nearest.entry((step.owner, step.root)).or_default() += bytes;
        }
        let mut holders = BTreeMap::new();
        for (id, step) in steps.all.entries().rev() {
            let nearest_bytes = |root| nearest.get(&(step.owner, root)).copied();
            let new = || holder(heap, &owners.all[step.owner], nearest_bytes);
            let holder = holders.entry(step.owner).or_insert_with(new);
            let mut children = std::mem::take(&mut self.routes[index(id)].children);
            children.sort_by_key(|&id| (Reverse(self.routes[id].total.bytes), id));
            let route = &mut self.routes[index(id)];
            route.children = children;
            route.sites.sort_unstable_by_key(|&(site, amount)| (Reverse(amount.bytes), site));
            route.total += route.own;
            holder.retained += route.own;
            holder.routes.extend((route.own.count > 0).then_some(index(id)));
            let total = route.total;
            match step.start {
                Start::Step(parent) if steps.all[parent].owner == step.owner => {
                    self.routes[index(parent)].total += total;
                    self.routes[index(parent)].children.push(index(id));
                }
                _ => holder.firsts.push(index(id)),
            }
        }
        for mut holder in holders.into_values().filter(|it| it.retained.count > 0) {
            holder.routes.sort_by_key(|&id| (Reverse(self.routes[id].own.bytes), id));
            holder.firsts.sort_by_key(|&id| (Reverse(self.routes[id].total.bytes), id));
            self.holders.push(holder);
        }
    }
}

fn holder(heap: &Heap, owner: &Owner, nearest_bytes: impl Fn(RootId) -> Option<u64>) -> Holder {
    let graph = &heap.reach.graph;
    let first = &graph.roots[owner.roots[0]];
    let alone = owner.roots.len() == 1 && !owner.has_many_roots;
    let mut roots = owner.roots.clone();
    roots.sort_by_key(|&id| (Reverse(nearest_bytes(id)), &graph.roots[id].name));
    let mut names: Vec<_> = roots.iter().map(|&id| clip(&graph.roots[id].name)).collect();
    names.extend(owner.has_many_roots.then_some("others"));
    Holder {
        process: heap.info.process,
        name: names.join(" + "),
        kind: alone.then_some(first.kind),
        thread: first.thread.as_deref().filter(|_| alone).map(|name| clip(name).into()),
        ..Holder::default()
    }
}

/// A route without its blocks. `first` is the index of the route of the first step.
fn route(heap: &Heap, steps: &Table<StepId, Step>, step: &Step, first: usize) -> Route {
    let graph = &heap.reach.graph;
    let (parent, root, entry, link) = match step.start {
        Start::Step(id) => {
            let entry = step.entry.name(graph, &heap.short_name(steps[id].class));
            (Some(first + id.0 as usize), None, entry, step.entry.name(graph, ""))
        }
        Start::Root(root) => {
            let (root, link) = first_hops(graph, root, step);
            let is_new = step.entry.has_fields() && link != root;
            let entry = if is_new { link.clone() } else { String::new() };
            (None, Some(root), entry, link)
        }
    };
    let inner = || Inner {
        entry: step.inner.name(graph, &heap.short_name(step.class)),
        link: step.inner.name(graph, ""),
        repeats: step.repeats,
    };
    Route {
        parent,
        root,
        entry,
        link,
        inner: (!step.inner.is_empty()).then(inner),
        nested: step.nested,
        cut: step.cut,
        doubtful: step.doubtful,
        class: step.class,
        own: Amount::ZERO,
        sites: Vec::new(),
        children: Vec::new(),
        total: Amount::ZERO,
        retained_bytes: 0,
    }
}

/// The root's name and the pointers from it. Only in a variable does an offset mean something, and
/// it is then part of the name too.
fn first_hops(graph: &Graph, root: RootId, step: &Step) -> (String, String) {
    let (root, link) = (&graph.roots[root], step.entry.name(graph, ""));
    let is_variable = matches!(root.kind, RootKind::Global | RootKind::ThreadLocal);
    let has_offset = is_variable && !step.entry.has_fields() && link != "+0";
    let name = match root.kind {
        RootKind::Stack => format!("frame of {}", clip(&root.name)),
        RootKind::Register => format!("register of {}", clip(&root.name)),
        // The fields of a variable begin with its name.
        _ if step.entry.has_fields() && link.starts_with(clip(&root.name)) => link.clone(),
        _ => format!("{}{}", clip(&root.name), if has_offset { &link } else { "" }),
    };
    (name, if has_offset || step.entry.has_fields() { link } else { String::new() })
}
