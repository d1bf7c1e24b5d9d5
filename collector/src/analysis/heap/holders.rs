//! Who holds the memory: holders, and the routes from each to its blocks.

use std::cmp::Reverse;

use anyhow::Result;
use hashbrown::HashMap;

use super::dominators::Dominators;
use super::kinds::RuntimePaths;
use super::links::clip;
use super::owners::{Owner, Owners};
use super::steps::{Start, Step, StepId, Steps};
use super::{Class, Graphs, Heap};
use crate::analysis::SiteId;
use crate::trace::{Amount, Graph, NodeId, ProcessId, RootId, RootKind, Table};

/// The most routes that a path is written with.
const MAX_ROUTES: usize = 64;

/// Every chosen block is under one holder, or else unreachable.
#[derive(Default)]
pub struct Holders {
    /// Largest first.
    pub holders: Vec<Holder>,
    /// Each after its parent.
    pub routes: Vec<Route>,
    /// The unreachable blocks of the graphs that prove leaks, by site.
    pub leaked: HashMap<SiteId, Amount>,
    /// Those of the other graphs.
    pub unreached: HashMap<SiteId, Amount>,
}

/// A root, or several that share their blocks.
pub struct Holder {
    pub process: ProcessId,
    /// The names of several roots are joined by ` + `, with the nearest to most blocks first.
    pub name: String,
    /// `None` for several roots.
    pub kind: Option<RootKind>,
    pub thread: Option<String>,
    pub retained: Amount,
    /// Its routes that have chosen blocks of their own, largest first.
    pub routes: Vec<usize>,
    /// The routes at which its blocks begin, largest first.
    pub firsts: Vec<usize>,
}

/// Blocks that are held in the same way.
pub struct Route {
    /// The route that leads to it. It has another holder if the blocks are shared from here on.
    pub parent: Option<usize>,
    /// The root that it starts from, if it has no parent.
    pub root: Option<String>,
    /// The pointers that lead into it. It may be empty after a root.
    pub entry: String,
    /// The same, without the name of what they start from.
    pub link: String,
    pub inner: Option<Inner>,
    /// Paths come back to it from later routes.
    pub nested: bool,
    /// It also has all that lies beyond it.
    pub cut: bool,
    pub class: Class,
    pub own: Amount,
    /// Largest first.
    pub sites: Vec<(SiteId, Amount)>,
    /// The later routes of the same holder, largest first.
    pub children: Vec<usize>,
    /// With those, and theirs.
    pub total: Amount,
    /// The chosen bytes that its blocks dominate. Only [`Graphs::retainers`] finds them.
    pub retained_bytes: u64,
}

/// The pointers among the blocks of a route.
pub struct Inner {
    pub entry: String,
    pub link: String,
    /// The most that a path takes in a row.
    pub repeats: u32,
}

impl Holder {
    pub fn kind_name(&self) -> &'static str {
        self.kind.map_or("shared", RootKind::name)
    }
}

impl Route {
    /// Its part of a path. `count` writes a number.
    pub fn hops(&self, count: fn(u64) -> String) -> Vec<String> {
        let mut hops: Vec<_> = self.root.iter().cloned().collect();
        hops.extend((!self.entry.is_empty()).then(|| self.entry.clone()));
        hops.extend(self.inner.iter().map(|Inner { entry: name, repeats, .. }| match repeats {
            1 => name.clone(),
            _ => format!("{name} (x{})", count(u64::from(*repeats))),
        }));
        hops.last_mut().filter(|_| self.nested).into_iter().for_each(|it| *it += " (nested)");
        hops.extend(self.cut.then(|| "…".into()));
        hops
    }
}

impl Holders {
    /// Like `g_entries`, `entry.next (x1,499)`, `entry.payload`.
    pub fn path(&self, route: usize, count: fn(u64) -> String) -> Vec<String> {
        let routes: Vec<_> = self.towards_root(route).collect();
        let cut = routes[routes.len() - 1].parent.map(|_| "…".into());
        cut.into_iter().chain(routes.iter().rev().flat_map(|route| route.hops(count))).collect()
    }

    /// What is the same in two paths that differ only in how long their lists are.
    pub fn shape(&self, route: usize) -> Vec<(Option<&str>, &str)> {
        self.towards_root(route).map(|route| (route.root.as_deref(), &*route.entry)).collect()
    }

    fn towards_root(&self, route: usize) -> impl Iterator<Item = &Route> {
        let routes = std::iter::successors(Some(route), |&id| self.routes[id].parent);
        routes.take(MAX_ROUTES).map(|id| &self.routes[id])
    }
}

impl Graphs<'_> {
    /// The holders of the chosen blocks, or only of those of a site.
    pub fn holders(&self, site: Option<SiteId>) -> Result<Holders> {
        self.find_holders(site, false)
    }

    /// The same, with what each route retains.
    pub fn retainers(&self, site: Option<SiteId>) -> Result<Holders> {
        self.find_holders(site, true)
    }

    fn find_holders(&self, site: Option<SiteId>, retained: bool) -> Result<Holders> {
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
            self.routes.push(Route { retained_bytes, ..route(heap, &steps.all, step, index) });
        }
        for ((step, site), amount) in sums {
            let route = &mut self.routes[index(step)];
            route.sites.push((site, amount));
            route.own += amount;
        }

        let mut nearest = HashMap::<_, u64>::new();
        for (id, step) in steps.all.entries() {
            *nearest.entry((step.owner, step.root)).or_default() +=
                self.routes[index(id)].own.bytes;
        }
        let mut holders = HashMap::new();
        for (id, step) in steps.all.entries().rev() {
            let holder = (holders.entry(step.owner)).or_insert_with(|| {
                holder(heap, &owners.all[step.owner], |root| {
                    nearest.get(&(step.owner, root)).copied()
                })
            });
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
        let mut holders: Vec<_> =
            holders.into_iter().filter(|it| it.1.retained.count > 0).collect();
        holders.sort_unstable_by_key(|&(owner, _)| owner);
        for (_, mut holder) in holders {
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
        retained: Amount::ZERO,
        routes: Vec::new(),
        firsts: Vec::new(),
    }
}

/// A route without its blocks.
fn route(
    heap: &Heap,
    steps: &Table<StepId, Step>,
    step: &Step,
    index: impl Fn(StepId) -> usize,
) -> Route {
    let graph = &heap.reach.graph;
    let (parent, root, entry, link) = match step.start {
        Start::Step(id) => {
            let entry = step.entry.name(graph, &heap.short_name(steps[id].class));
            (Some(index(id)), None, entry, step.entry.name(graph, ""))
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
